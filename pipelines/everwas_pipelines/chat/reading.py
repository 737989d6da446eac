"""What a message says, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from everwas.models.sessions import Format
from everwas.protocols import Turn
from everwas.selection import digest
from everwas_pipelines.chat.formats import DIALECTS, responses
from everwas_pipelines.chat.parts import (
    JSON,
    Call,
    File,
    Message,
    Other,
    Part,
    Reasoning,
    Result,
    Role,
    Text,
    as_string,
    dump,
    is_ours,
    parse_json,
    prose_in,
    split_blocks,
    unescape_json,
)

_ROLES: dict[str, Role] = {
    "system": "instructions",
    "developer": "instructions",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}

_UNIQUE_ID = 10
"""Providers' call ids have at least this many characters. Shorter ones are counters, such as `call_0`."""


@dataclass(frozen=True, slots=True)
class Reading:
    """What the log needs to know of a message."""

    role: Role
    """`tool` for any message that holds tool results and is not the assistant's."""
    asks: bool
    """Whether it has the user's own speech or files, and so starts a user turn."""
    text: str
    """What is searched: speech and the text of tool results, without reasoning or Everwas's own blocks."""
    context: str
    """What was in its `<everwas-context>` blocks."""
    ours: bool
    """Whether all of it is something that Everwas had put in a prompt."""
    turns: tuple[Turn, ...]
    """For summarisers. Instructions have none."""
    fingerprint: str
    """The same however a client serialises the message."""


def parse(message: JSON, format: Format, id: str = "") -> Message:
    """Return a provider's message as parts."""
    parts = tuple(DIALECTS[format].parts(message))
    role = _ROLES.get(as_string(message.get("role")) or responses.role_of(message), "user")
    asks = role == "user" and bool(speech(parts))
    if role == "user" and any(isinstance(part, Result) for part in parts):
        role = "tool"
    name = as_string(message.get("name")) if message.get("role") not in ("tool", "function", None) else ""
    return Message(role, parts, id, name, message, asks, piece=(format, role) == ("responses", "assistant"))


def speech(parts: Sequence[Part]) -> str:
    """What was said, with a mark for each file."""
    said = (p.mark if isinstance(p, File) else split_blocks(p.text)[0] for p in parts if isinstance(p, Text | File))
    return "\n".join(filter(None, map(str.strip, said)))


def read(message: JSON, format: Format) -> Reading:
    """Return the reading of a provider's message."""
    return reading_of(parse(message, format))


def reading_of(message: Message) -> Reading:
    parts = [part for part in message.parts if not is_ours(part)]
    split = [split_blocks(_searched(part)) for part in parts]
    # A client may add a cache point to what it resends.
    content = [part for part in parts if not (isinstance(part, Other) and "cachePoint" in part.raw)]
    return Reading(
        role=message.role,
        asks=message.asks,
        text="\n".join(filter(None, (text.strip() for text, _ in split))),
        context="\n".join(block for _, blocks in split for block in blocks),
        ours=len(parts) < len(message.parts) and not content and message.role in ("user", "tool"),
        turns=() if message.role == "instructions" else _turns(message, parts),
        fingerprint=_fingerprint(message, parts),
    )


@dataclass(frozen=True)
class Entry:
    """A logged message."""

    id: str
    position: int
    message: JSON
    format: Format
    redacted: bool = False
    """Whether it no longer says all that it did when it was sent."""
    prompted: str | None = None
    """The digest of the prompt that ended in it. Empty if there were several."""
    logged: "Entry | None" = None
    """The log's copy, if this one is the client's own."""

    @cached_property
    def parsed(self) -> Message:
        return parse(self.message, self.format, self.id)

    @cached_property
    def reading(self) -> Reading:
        return reading_of(self.parsed)


@dataclass(frozen=True, slots=True)
class View:
    """The part of a session's log that a prompt is made from."""

    leading: Sequence[Entry] = ()
    """Instructions that go on top."""
    inline: Sequence[Entry] = ()
    """Instructions that stay at their position while that is within the tail, and otherwise go on top."""
    summary: str | None = None
    """That of the last checkpoint."""
    ask: Entry | None = None
    """The last user turn that the checkpoint covers. It is shown only if the tail has none."""
    tail: Sequence[Entry] = ()
    """The other messages since the checkpoint, oldest first."""


def _searched(part: Part) -> str:
    if isinstance(part, Result):
        return "\n".join(filter(None, map(unescape_json, map(_searched, part.content))))
    if isinstance(part, Other):
        return "\n".join(map(unescape_json, prose_in(part.raw)))
    return part.text if isinstance(part, Text) else ""


def _turns(message: Message, parts: Sequence[Part]) -> tuple[Turn, ...]:
    results = tuple(
        Turn("tool", unescape_json(text)) for p in parts if isinstance(p, Result) and (text := speech(p.content))
    )
    calls = tuple((part.name, dump(part.input)) for part in parts if isinstance(part, Call))
    said = speech(parts)
    author = as_string(message.raw.get("author")) or message.name or None
    if message.role == "assistant":
        return (Turn("assistant", said, author, calls), *results) if said or calls else results
    return (*results, Turn("user", said, author)) if said else results


def _fingerprint(message: Message, parts: Sequence[Part]) -> str:
    """Fingerprints are stored: if this changes, every history that is sent again looks new."""
    # Call ids count, or the result of a regenerated call would answer nothing.
    # Clients resend arguments as their schema parsed them, so those count only where the id may be a reused one.
    calls = [(p.id, p.name, p.input if len(p.id) < _UNIQUE_ID else None) for p in parts if isinstance(p, Call)]
    results = [(p.id, parse_json(_words(p.content)), _files(p.content)) for p in parts if isinstance(p, Result)]
    others = [part.raw for part in parts if isinstance(part, Other)]
    approvals = [(raw["approvalId"], raw["approved"]) for raw in others if {"approvalId", "approved"} <= raw.keys()]
    role = "user" if message.role == "tool" else message.role
    # An item that says nothing, such as reasoning, is known by its id.
    items = [p.raw for p in parts if message.piece and isinstance(p, Reasoning | Other) and p.raw]
    ids = [(item.get("type"), item.get("id") or item.get("encrypted_content")) for item in items]
    return digest(role, message.name, _words(parts), _files(parts), calls, results, approvals, *ids)


def _words(parts: Sequence[Part]) -> str:
    texts = (split_blocks(part.text, ("history",))[0].strip() for part in parts if isinstance(part, Text))
    return "\n".join(filter(None, texts))


def _files(parts: Sequence[Part]) -> list[str]:
    return [part.data or part.link for part in parts if isinstance(part, File)]
