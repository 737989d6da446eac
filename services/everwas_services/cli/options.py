"""What several commands take: their shared options, the scope that they default to, and the client."""

import inspect
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from everwas import Category, Client, Entity
from everwas.errors import InvalidInput, NotFound
from everwas_services import workspace

Named = TypeVar("Named", Category, Entity)

OPERATOR_PANEL = "For the service's operator"
_TIME_PANEL = "Time"
_CHOICES_SHOWN = 20

MemoryId = Annotated[
    str, typer.Argument(metavar="ID", help="The memory's id, as `search` or `memories list` shows it.")
]
OneScope = Annotated[
    str | None, typer.Option("--scope", metavar="SCOPE", help="By default, this repository's, else 'default'.")
]
AnyScope = Annotated[
    str | None, typer.Option("--scope", metavar="SCOPE", help="By default, all that the key may read.")
]
Reason = Annotated[str | None, typer.Option("--reason", metavar="TEXT", help="Why. It is kept with the change.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only report what would be done.")]
Limit = Annotated[int, typer.Option("--limit", metavar="N", min=0, help="The most to list. 0 lists all.")]

AsOf = Annotated[
    str | None, typer.Option("--as-of", metavar="DATE", help="What was true then.", rich_help_panel=_TIME_PANEL)
]
KnownAt = Annotated[
    str | None,
    typer.Option("--known-at", metavar="DATE", help="What Everwas believed then.", rich_help_panel=_TIME_PANEL),
]
IncludeRetired = Annotated[
    bool, typer.Option("--include-retired", help="Also what no longer holds.", rich_help_panel=_TIME_PANEL)
]

OccurredAt = Annotated[
    str | None, typer.Option("--occurred-at", metavar="DATE", help="When it happened or was said, as ISO 8601.")
]
Author = Annotated[
    str | None, typer.Option("--author", metavar="NAME", help="Who says it. By default, the key's name.")
]
SourceId = Annotated[str | None, typer.Option("--source-id", metavar="ID", help="Your own id for it.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="Repeatable.")]
Metadata = Annotated[str | None, typer.Option("--metadata", metavar="JSON", help="A JSON object to keep with it.")]
KindName = Annotated[
    str | None, typer.Option("--kind", metavar="KIND", help="Such as fact, preference, decision or event.")
]
Importance = Annotated[int | None, typer.Option("--importance", metavar="N", help="From 1 to 5.")]
Confidence = Annotated[float | None, typer.Option("--confidence", metavar="SHARE", help="From 0 to 1.")]
ValenceName = Annotated[
    str | None, typer.Option("--valence", metavar="VALENCE", help="neutral, positive, negative or critical.")
]
Pinned = Annotated[bool | None, typer.Option("--pinned/--no-pinned", help="Whether it is pinned.")]
Ongoing = Annotated[bool | None, typer.Option("--ongoing/--no-ongoing", help="Whether it still goes on.")]
CategoryName = Annotated[str | None, typer.Option("--category", metavar="NAME", help="One of the scope's categories.")]
Supersedes = Annotated[
    list[str] | None, typer.Option("--supersedes", metavar="ID", help="A memory that it replaces. Repeatable.")
]
AutoRetire = Annotated[
    bool, typer.Option("--auto-retire/--no-auto-retire", help="Retire what it replaces, or only open a conflict.")
]

open_client = partial(Client, local_days=True)
"""The client that commands use. Their user sits at this machine, so its time zone says when a day begins."""


class OptionGroup:
    """The base of a dataclass whose fields are options that several commands take."""

    def given(self) -> dict[str, Any]:
        """Return those that were given, for a client's method that takes them by the same names."""
        return without_none(**vars(self))


def with_option_group(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take an `OptionGroup` as one parameter. Typer sees the group's fields in its place."""
    signature = inspect.signature(command)
    parameters = list(signature.parameters.values())
    (group,) = (each for each in parameters if each.annotation in OptionGroup.__subclasses__())
    fields = inspect.signature(group.annotation).parameters
    position = parameters.index(group)
    parameters[position : position + 1] = fields.values()

    @wraps(command)
    def expanded(**values: Any) -> None:
        values[group.name] = group.annotation(**{name: values.pop(name) for name in fields})
        command(**values)

    vars(expanded)["__signature__"] = signature.replace(parameters=parameters)
    expanded.__annotations__ = {each.name: each.annotation for each in parameters}
    return expanded


def without_none(**options: object) -> dict[str, Any]:
    """Return the options that were given, as arguments for the client, which checks their values."""
    return {name: value for name, value in options.items() if value is not None}


def scope_or_workspace(scope: str | None, folder: Path | None = None) -> str | None:
    """Return the scope given, else the folder's if it is in a repository or has one set, else None for the default."""
    if scope is not None:
        return scope
    found = workspace.find(folder or Path())
    if found.scope is None:
        raise InvalidInput(f"Everwas is {found.why}. Give --scope, or turn it on with `everwas scope reset`.")
    return found.scope if found.in_repository or found.overridden else None


def parse_metadata(metadata: str | None) -> dict[str, object] | None:
    if metadata is None:
        return None
    with suppress(ValueError, RecursionError):
        value = json.loads(metadata)
        if isinstance(value, dict):
            return value
    raise InvalidInput("""--metadata takes a JSON object, such as '{"team": "ops"}'.""")


def only_match(matches: Sequence[Named], name: str, kind: str, list_command: str) -> Named:
    """Return the one category or entity that a name matched, or raise an error that helps to name it."""
    if not matches:
        raise NotFound(f"No {kind} has the name or id {name!r}. `{list_command}` shows them.")
    if len(matches) > 1:
        choices = "; ".join(f"{match.id} ({match.name!r} in {match.scope!r})" for match in matches[:_CHOICES_SHOWN])
        raise InvalidInput(f"More than one {kind} is called {name!r}. Add --scope, or give an id: {choices}")
    return matches[0]
