"""`everwas conflicts`."""

from typing import Annotated, Literal, cast

import typer

from everwas import Client, Conflict
from everwas_services.cli import options
from everwas_services.cli.help import Command, Group
from everwas_services.cli.names import note_unknown
from everwas_services.cli.outcomes import retirement
from everwas_services.cli.output import AsJson, say, show, show_list
from everwas_services.cli.records import brief, day, why

commands = typer.Typer(cls=Group, help="List and settle records that may not both be true.", no_args_is_help=True)


@commands.command("list", cls=Command)
def list_conflicts(
    scope: options.AnyScope = None,
    record: Annotated[str | None, typer.Option(metavar="ID", help="Only those of this record.")] = None,
    as_of: options.AsOf = None,
    known_at: options.KnownAt = None,
    limit: options.Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List the open conflicts."""
    with Client() as client:
        found = client.conflicts(scope=scope, record=record, as_of=as_of, known_at=known_at)
        if not show_list("conflicts", found, _describe, as_json, limit):
            note_unknown(client, [scope] if scope else [])
        elif not as_json:
            say("\nTo settle one: everwas conflicts resolve ID --keep older|newer|both")


@commands.command(cls=Command)
def resolve(
    id: Annotated[str, typer.Argument(metavar="ID", help="As `everwas conflicts list` shows it.")],
    keep: Annotated[str, typer.Option(metavar="older|newer|both", help="The side that is not kept is retired.")],
    reason: options.Why = None,
    as_json: AsJson = False,
) -> None:
    """Keep one side of a conflict, or both."""
    with Client() as client:
        closed = client.resolve(id, keep=cast(Literal["older", "newer", "both"], keep), reason=reason)
    sides = {"older": closed.older, "newer": closed.newer}
    lines = [
        f"Kept {brief(record)}" if keep in (side, "both") else retirement(record) for side, record in sides.items()
    ]
    show(closed, "\n".join(lines), as_json)


def _describe(conflict: Conflict) -> str:
    return (
        f"Conflict {conflict.id}, score {conflict.score:.2f}{f': {why(conflict.reason)}' if conflict.reason else ''}\n"
        f"   older  {day(conflict.older.valid_from, conflict.older)}  {brief(conflict.older)}\n"
        f"   newer  {day(conflict.newer.valid_from, conflict.newer)}  {brief(conflict.newer)}"
    )
