"""`everwas changes` and `everwas rules`."""

from typing import Annotated, Literal, cast

import typer

from everwas import Change, Client
from everwas.errors import InvalidInput
from everwas_services.cli import options
from everwas_services.cli.names import note_unknown
from everwas_services.cli.output import AsJson, show, show_list
from everwas_services.cli.records import brief, fact_line, second


def changes(
    since: Annotated[str, typer.Option(metavar="DATE", help="The earliest date, as ISO 8601.")],
    until: Annotated[str | None, typer.Option(metavar="DATE", help="The first date to leave out.")] = None,
    scope: options.AnyScope = None,
    axis: Annotated[
        str, typer.Option(metavar="valid|recorded", help="What began or ended then, or what was written then.")
    ] = "valid",
    known_at: options.KnownAt = None,
    limit: options.Limit = 200,
    as_json: AsJson = False,
) -> None:
    """List the memories and facts that changed between two dates."""
    with Client() as client:
        found = client.changes(
            since, until, scope=scope, axis=cast(Literal["valid", "recorded"], axis), known_at=known_at
        )
        if not show_list("changes", found, _describe, as_json, limit) and scope:
            note_unknown(client, [scope])


def rules(
    scope: options.OneScope = None,
    auto_retire: Annotated[
        bool | None,
        typer.Option("--auto-retire/--no-auto-retire", help="Retire what is replaced, or only open conflicts."),
    ] = None,
    single_valued: Annotated[
        list[str] | None, typer.Option(metavar="PREDICATE", help="Allow it one value at a time. Repeatable.")
    ] = None,
    many_valued: Annotated[
        list[str] | None, typer.Option(metavar="PREDICATE", help="Allow it several values. Repeatable.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show how things retire in a scope, or change it."""
    added, removed = single_valued or [], many_valued or []
    if both := sorted({*added} & {*removed}):
        raise InvalidInput(f"{both[0]} cannot be both single-valued and many-valued.")
    within = options.scope_or_workspace(scope)
    with Client() as client:
        found, predicates = client.rules(within), None
        if added or removed:
            predicates = [each for each in dict.fromkeys([*found.single_valued, *added]) if each not in removed]
        if predicates is not None or auto_retire is not None:
            found = client.set_rules(scope=within, auto_retire=auto_retire, single_valued=predicates)
        elif scope:
            note_unknown(client, [scope])
    lines = [
        f"auto-retire    {'on' if found.auto_retire else 'off'}",
        f"single-valued  {', '.join(found.single_valued) or 'none'}",
    ]
    show(found, "\n".join(lines), as_json)


def _describe(change: Change) -> str:
    what = (
        f"memory {brief(change.memory)}" if change.memory else f"fact   {fact_line(change.fact)}" if change.fact else ""
    )
    return f"{second(change.at)}  {change.event:8} {what}"
