"""`everwas categories`."""

import time
from contextlib import suppress
from typing import Annotated, Literal, cast

import typer

from everwas import Category, Client, Status
from everwas.errors import EverwasError, Forbidden, InvalidInput, NotFound
from everwas.selection import DEFAULT_SCOPE
from everwas_pipelines.pack import one_line
from everwas_services.cli import options
from everwas_services.cli.help import Command, Group
from everwas_services.cli.names import find_category, note_unknown
from everwas_services.cli.output import AsJson, indented, say, show, show_list

commands = typer.Typer(cls=Group, help="Keep the categories into which memories are sorted.", no_args_is_help=True)

_POLL_SECONDS = 0.25
_SECONDS_BETWEEN_REPORTS = 2

Which = Annotated[str, typer.Argument(metavar="CATEGORY", help="Its name or id.")]
Icon = Annotated[str | None, typer.Option(metavar="NAME", help="The name of a Lucide icon.")]


@commands.command("list", cls=Command)
def list_categories(scope: options.AnyScope = None, as_json: AsJson = False) -> None:
    """List categories, each with its number of memories."""
    with Client() as client:
        if not show_list("categories", client.categories(scope), _describe, as_json) and scope:
            note_unknown(client, [scope])


@commands.command(cls=Command)
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Unique within the scope.")],
    description: Annotated[str, typer.Argument(metavar="DESCRIPTION", help="What belongs in it.")],
    scope: options.OneScope = None,
    icon: Icon = None,
    as_json: AsJson = False,
) -> None:
    """Make a category. New memories are sorted into it; for stored ones, run `sort`."""
    with Client() as client:
        made = client.create_category(name, description, scope=options.scope_or_workspace(scope), icon=icon)
    show(made, f"Created {_describe(made)}", as_json)


@commands.command(cls=Command)
def update(
    category: Which,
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
    if not (
        fields := options.given(name=name, description=description, icon=icon) | ({"icon": None} if no_icon else {})
    ):
        raise InvalidInput("Say what to change, with --name, --description, --icon or --no-icon.")
    with Client() as client:
        changed = client.update_category(_find(client, category, scope).id, **fields)
    show(changed, f"Updated {_describe(changed)}", as_json)


@commands.command(cls=Command)
def delete(category: Which, scope: options.AnyScope = None, as_json: AsJson = False) -> None:
    """Delete a category. Its memories are kept, unsorted."""
    with Client() as client:
        found = _find(client, category, scope)
        client.delete_category(found.id)
    show({"deleted": found.id}, f"Deleted {one_line(found.name)}. Its memories are kept, unsorted.", as_json)


@commands.command(cls=Command)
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
    with Client() as client:
        reply = client.sort_memories(scope=scope, which=cast(Literal["unsorted", "automatic", "all"], which))
        if not (wait and reply.queued):
            show(reply, f"Queued {reply.queued:,} for sorting." if reply.queued else "Nothing to sort.", as_json)
            return
        state = _follow(client, within)
        counts = [f"{each.memories:7,}  {one_line(each.name)}" for each in client.categories(within)]
    show(reply, "\n".join([f"Went through {reply.queued:,}. The categories now hold:", *counts]), as_json)
    if state.failed:
        raise EverwasError(f"{state.failed:,} steps have failed in this scope. `everwas status` says why.")


def _find(client: Client, category: str, scope: str | None) -> Category:
    """Of several with this name, the workspace's."""
    if scope is None:
        with suppress(NotFound, Forbidden, InvalidInput):
            return find_category(client, category, options.scope_or_workspace(None))
    return find_category(client, category, scope)


def _follow(client: Client, scope: str) -> Status:
    """Wait for the scope's background work, and say now and then how much is left."""
    reported, due = None, 0.0
    while (state := client.status(scope)).pending:
        if state.pending != reported and time.monotonic() >= due:
            say(f"Sorting; steps left: {state.pending:,}", error=True)
            reported, due = state.pending, time.monotonic() + _SECONDS_BETWEEN_REPORTS
        time.sleep(_POLL_SECONDS)
    return state


def _describe(category: Category) -> str:
    notes = f"scope {one_line(category.scope)}, memories {category.memories:,}"
    icon = f", icon {category.icon}" if category.icon else ""
    return f"{one_line(category.name)}  [{category.id}]  {notes}{icon}\n{indented(category.description)}"
