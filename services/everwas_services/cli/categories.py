"""`everwas categories`."""

import time
from contextlib import suppress
from typing import Annotated, Literal, cast

import typer

from everwas import Category, Client, Status
from everwas.errors import EverwasError, Forbidden, InvalidInput, NotFound
from everwas.selection import DEFAULT_SCOPE
from everwas.text import one_line
from everwas_services.cli import options
from everwas_services.cli.options import open_client
from everwas_services.cli.output import AsJson, indented, say, show, show_list, warn_unknown_names

_POLL_SECONDS = 0.25
_SECONDS_BETWEEN_REPORTS = 2

NameOrId = Annotated[str, typer.Argument(metavar="CATEGORY", help="Its name or id.")]
Icon = Annotated[str | None, typer.Option(metavar="NAME", help="The name of a Lucide icon.")]

commands = typer.Typer(help="Keep the categories into which memories are sorted.", no_args_is_help=True)


@commands.command("list")
def list_categories(scope: options.AnyScope = None, as_json: AsJson = False) -> None:
    """List categories, each with its number of memories."""
    with open_client() as client:
        if not show_list("categories", client.categories(scope), _describe, as_json) and scope:
            warn_unknown_names(client, [scope])


@commands.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Unique within the scope.")],
    description: Annotated[str, typer.Argument(metavar="DESCRIPTION", help="What belongs in it.")],
    scope: options.OneScope = None,
    icon: Icon = None,
    as_json: AsJson = False,
) -> None:
    """Make a category. New memories are sorted into it; for stored ones, run `sort`."""
    with open_client() as client:
        created = client.create_category(name, description, scope=options.scope_or_workspace(scope), icon=icon)
    show(created, f"Created {_describe(created)}", as_json)


@commands.command()
def update(
    category: NameOrId,
    scope: options.AnyScope = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Its new name.")] = None,
    description: Annotated[str | None, typer.Option(metavar="TEXT", help="What belongs in it.")] = None,
    icon: Icon = None,
    no_icon: Annotated[bool, typer.Option("--no-icon", help="Remove its icon.")] = False,
    as_json: AsJson = False,
) -> None:
    """Change a category's name, description or icon."""
    if no_icon and icon is not None:
        raise InvalidInput("Give --icon or --no-icon, but not both.")
    fields = options.without_none(name=name, description=description, icon=icon)
    if no_icon:
        fields["icon"] = None
    if not fields:
        raise InvalidInput("Say what to change, with --name, --description, --icon or --no-icon.")
    with open_client() as client:
        changed = client.update_category(_find_category(client, category, scope).id, **fields)
    show(changed, f"Updated {_describe(changed)}", as_json)


@commands.command()
def delete(category: NameOrId, scope: options.AnyScope = None, as_json: AsJson = False) -> None:
    """Delete a category. Its memories are kept, unsorted."""
    with open_client() as client:
        found = _find_category(client, category, scope)
        client.delete_category(found.id)
    show({"deleted": found.id}, f"Deleted {one_line(found.name)}. Its memories are kept, unsorted.", as_json)


@commands.command()
def sort(
    scope: options.OneScope = None,
    which: Annotated[
        str, typer.Option(metavar="unsorted|automatic|all", help="automatic is all but those sorted by hand.")
    ] = "unsorted",
    wait: Annotated[bool, typer.Option("--wait/--no-wait", help="Wait until it is done.")] = True,
    as_json: AsJson = False,
) -> None:
    """Sort a scope's memories into its categories again."""
    scope = options.scope_or_workspace(scope)
    within = scope or DEFAULT_SCOPE
    with open_client() as client:
        reply = client.sort_memories(scope=scope, which=cast(Literal["unsorted", "automatic", "all"], which))
        if not (wait and reply.queued):
            show(reply, f"Queued {reply.queued:,} for sorting." if reply.queued else "Nothing to sort.", as_json)
            return
        state = _wait_for_sorting(client, within)
        counts = [f"{category.memories:7,}  {one_line(category.name)}" for category in client.categories(within)]
    show(reply, "\n".join([f"Went through {reply.queued:,}. The categories now hold:", *counts]), as_json)
    if state.failed:
        raise EverwasError(f"{state.failed:,} steps have failed in this scope. `everwas status` says why.")


def _find_category(client: Client, name_or_id: str, scope: str | None) -> Category:
    """Find a category by name or id. Of several with one name, the workspace's is meant."""
    if scope is None:
        with suppress(NotFound, Forbidden, InvalidInput):
            return _find_in_scope(client, name_or_id, options.scope_or_workspace(None))
    return _find_in_scope(client, name_or_id, scope)


def _find_in_scope(client: Client, name_or_id: str, scope: str | None) -> Category:
    folded = name_or_id.casefold()
    matches = [category for category in client.categories(scope) if folded in (category.id, category.name.casefold())]
    return options.only_match(matches, name_or_id, "category", "everwas categories list")


def _wait_for_sorting(client: Client, scope: str) -> Status:
    """Wait for the scope's background work, and say now and then how much is left."""
    reported = None
    next_report = 0.0
    while True:
        state = client.status(scope)
        if not state.pending:
            return state
        if state.pending != reported and time.monotonic() >= next_report:
            say(f"Sorting; steps left: {state.pending:,}", error=True)
            reported = state.pending
            next_report = time.monotonic() + _SECONDS_BETWEEN_REPORTS
        time.sleep(_POLL_SECONDS)


def _describe(category: Category) -> str:
    notes = f"scope {one_line(category.scope)}, memories {category.memories:,}"
    icon = f", icon {category.icon}" if category.icon else ""
    return f"{one_line(category.name)}  [{category.id}]  {notes}{icon}\n{indented(category.description)}"
