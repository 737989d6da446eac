"""The options and arguments that several commands share."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from everwas.errors import InvalidInput
from everwas_services import workspace

_TIME = "Time"

MemoryId = Annotated[
    str, typer.Argument(metavar="ID", help="The memory's id, as `search` or `memories list` shows it.")
]
OneScope = Annotated[
    str | None, typer.Option("--scope", metavar="SCOPE", help="By default, this repository's, else 'default'.")
]
AnyScope = Annotated[
    str | None, typer.Option("--scope", metavar="SCOPE", help="By default, all that the key may read.")
]
Why = Annotated[str | None, typer.Option("--reason", metavar="TEXT", help="Why. It is kept with the change.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only report what would be done.")]
Limit = Annotated[int, typer.Option("--limit", metavar="N", min=0, help="The most to list. 0 lists all.")]

AsOf = Annotated[str | None, typer.Option("--as-of", metavar="DATE", help="What was true then.", rich_help_panel=_TIME)]
KnownAt = Annotated[
    str | None, typer.Option("--known-at", metavar="DATE", help="What Everwas believed then.", rich_help_panel=_TIME)
]
IncludeRetired = Annotated[
    bool, typer.Option("--include-retired", help="Also what no longer holds.", rich_help_panel=_TIME)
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


def given(**options: object) -> dict[str, Any]:
    """The options that were given, as arguments for the client, which checks their values."""
    return {name: value for name, value in options.items() if value is not None}


def scope_or_workspace(given: str | None, folder: Path | None = None) -> str | None:
    """The scope given, else the folder's if it is in a repository or has one set, else None for the default."""
    if given is not None:
        return given
    found = workspace.find(folder or Path())
    if found.scope is None:
        raise InvalidInput(f"Everwas is {found.why}. Give --scope, or turn it on with `everwas scope reset`.")
    return found.scope if found.in_repository or found.overridden else None


def json_object(metadata: str | None) -> dict[str, object] | None:
    if metadata is None:
        return None
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(metadata), dict):
            return value
    raise InvalidInput("""--metadata takes a JSON object, such as '{"team": "ops"}'.""")
