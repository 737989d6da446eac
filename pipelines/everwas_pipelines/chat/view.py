"""The part of a session's log that a prompt is made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from everwas.models.sessions import Format
from everwas_pipelines.chat.parts import Message
from everwas_pipelines.chat.reading import Reading, parse, reading_of
from everwas_pipelines.chat.values import JSON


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
