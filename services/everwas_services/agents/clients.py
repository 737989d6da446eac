"""What the module of a coding client declares: where its settings are, how its hooks speak, where its history is.

To add a client, write a module here with a `CLIENT`, and list it in `NAMES`. A hook imports its client's module in a
new process, so neither that module nor this one may import anything slow, `dataclasses` included.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from everwas.errors import InvalidInput
from everwas_pipelines.transcripts.messages import JsonObject, Message, Thread, Transcript

if TYPE_CHECKING:
    from everwas_services.agents.history import HistorySearch, SavedSession

NAMES = ("claude-code", "cursor", "codex", "gemini", "opencode")

Address = tuple[str | int, ...]
"""The keys and list positions that lead to a value in a settings file."""
Syntax = Literal["json", "jsonc", "toml"]
EventKind = Literal["session_start", "prompt", "turn_end", "compaction", "session_end"]


class ServerFormat(NamedTuple):
    """How a client's settings describe an MCP server."""

    tables: tuple[Address, ...] = (("mcpServers",),)
    """Where servers are listed. A new entry goes in the last of these that the file has, else in the first."""
    defaults: Mapping[str, Any] = {}
    """Further fields of a new entry. The user may change them."""
    environment: Mapping[str, str] = {}
    """Further variables for the server."""
    environment_key: str = "env"
    command_as_list: bool = False
    """Whether `command` holds the arguments too, in place of `args`."""
    variable_pattern: str | None = None
    """What the client would replace in a value. None of them has a way to escape it."""


class HooksFormat(NamedTuple):
    """How a client's settings list its hooks: under `hooks`, by event, as commands for a shell."""

    events: tuple[str, ...]
    off_switch: str
    """The setting that turns all hooks off."""


class SettingsFile(NamedTuple):
    """A client's settings file, and what Everwas adds to it."""

    path: Path
    syntax: Syntax
    format: ServerFormat | HooksFormat


class Event(NamedTuple):
    """What a hook was called for, in the same terms for every client."""

    client: str
    kind: EventKind | None = None
    """None for an event that Everwas does not answer."""
    name: str = ""
    """The client's own name for it."""
    session_id: str = ""
    transcript_path: str = ""
    cwd: str = ""
    resumed: bool = False
    """Whether a session that starts still has its earlier context."""
    prompt: str = ""
    """What the user typed, without what the client added."""
    last_answer: str = ""
    """At a turn's end, the answer, which the transcript may not hold yet."""

    @property
    def transcript(self) -> Path:
        return Path(self.transcript_path).expanduser()


class Outcome(NamedTuple):
    """What a hook has to say."""

    context: str = ""
    """For the model."""
    notice: str = ""
    """For the user."""
    unfinished: bool = False
    """Whether work is left for a process in the background."""


class HookAdapter(NamedTuple):
    """Translates between a client's hooks and the core."""

    parse_event: Callable[[JsonObject], Event]
    format_reply: Callable[[Event, Outcome], JsonObject]
    max_context: int
    """The most UTF-16 units that the client injects whole."""
    read_transcript: Callable[[Iterable[bytes], Thread], Transcript | None]
    """Reads on from any line of a transcript."""
    answer_message: Callable[[str, Thread, str], Message | None]
    """Makes of `Event.last_answer` and a time the message that the transcript will give later."""


class CodingClient(NamedTuple):
    name: str
    programs: tuple[str, ...]
    """Its commands. If one is on PATH, or `home` exists, it counts as installed."""
    home: Callable[[], Path]
    settings_files: Callable[[Path | None], list[SettingsFile]]
    """Its files in a project's folder, or with None the user's."""
    project_note: str = ""
    """What the user should know after `connect --project`."""
    hooks: HookAdapter | None = None
    find_sessions: Callable[["HistorySearch"], Iterator["SavedSession"]] | None = None
    """Finds its past sessions for `everwas learn`."""


def load_client(name: str) -> CodingClient:
    """Import the one client with this name, which is among `NAMES`."""
    client: CodingClient = import_module(f"{__package__}.{name.replace('-', '_')}").CLIENT
    return client


def all_clients() -> list[CodingClient]:
    return [load_client(name) for name in NAMES]


def hook_adapter(client: str) -> HookAdapter:
    hooks = load_client(client).hooks
    if hooks is None:
        raise InvalidInput(f"Everwas has no hooks for {client}.")
    return hooks


def user_folder(variable: str, default: str) -> Path:
    """Return the folder that a variable names, else one in the home folder."""
    folder = Path(os.environ.get(variable) or Path.home() / default)
    return Path(os.path.normpath(folder.expanduser().absolute()))
