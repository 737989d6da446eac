"""What reading a transcript gives."""

from collections import Counter
from collections.abc import Set
from typing import Any, NamedTuple

Message = dict[str, Any]


class Transcript(NamedTuple):
    """One session's speech and tool calls, without tool results, reasoning or injected context."""

    session: str
    """Such as `claude-code/<id>`."""
    cwd: str | None
    """The folder that the session began in."""
    messages: list[Message]
    """In OpenAI's format, each with a `source_id`, and with `occurred_at` if its record has a time."""
    skipped: Counter[str]
    """How many records were left out, by reason."""
    folders: Set[str] = frozenset()
    """Any others that it worked in."""
    undone: Set[str] = frozenset()
    """The `source_id` of each message that was taken back, and so is not among `messages`."""
    copied: int = 0
    """At most this many of its first messages were copied from the session that it is a fork of."""
