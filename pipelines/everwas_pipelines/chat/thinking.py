"""Keeps Claude's signed thinking only where the API will take it back.

A block is bound to the instructions and messages that came before it, other thinking and cache marks aside, and is
refused if they have changed. Blocks may be left out, as long as those that stay are an unbroken run.

Each prompt has a digest, which the log keeps with the turn that the prompt ended in. A reply to any other turn is
taken to have seen the history as it was sent.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from everwas_pipelines.chat.parts import (
    JSON,
    Call,
    File,
    Message,
    Other,
    Part,
    Reasoning,
    Result,
    Text,
    canonical,
    is_ours,
)
from everwas_pipelines.chat.reading import Entry, View


class Thinking:
    """Knows, for each of a view's replies, which prompt its thinking is bound to."""

    def __init__(self, view: View) -> None:
        entries = sorted([*view.leading, *view.inline, *view.tail], key=lambda entry: entry.position)
        shown = [*entries, *filter(None, [view.ask])]
        self._secret = {entry.id for entry in shown if _says_more_than_the_log(entry)}
        self._prefixes: dict[str, str] = {}
        """For each reply whose thinking is intact, the digest of what it answered."""
        if not any(thinks(entry.parsed) for entry in view.tail):
            return
        running = hashlib.sha256()
        is_as_sent = view.summary is None
        for entry in entries:
            if is_as_sent:
                self._prefixes[entry.id] = running.hexdigest()
            running.update(self._encoded(entry.parsed))
            is_as_sent = is_as_sent and not entry.redacted
        self._prefixes |= {reply.id: turn.prompted for turn, reply in pairwise(view.tail) if turn.prompted is not None}
        self._prefixes |= {entry.id: "" for entry in view.tail if not _is_intact(entry)}

    def check(self, messages: Sequence[Message]) -> tuple[set[str], str]:
        """The ids of the replies whose thinking can stay in this prompt, and the prompt's digest."""
        running = hashlib.sha256()
        run = set[str]()
        for message in messages:
            if thinks(message) and self._prefixes.get(message.id) == running.hexdigest():
                run.add(message.id)
            elif thinks(message):
                run.clear()
            running.update(self._encoded(message))
        return run, running.hexdigest()

    def _encoded(self, message: Message) -> bytes:
        if message.id in self._secret and not all(map(is_ours, message.parts)):
            # The digest is stored, so it must not confirm a guess at what the log leaves out.
            trimmed = [len(part.text) for part in message.parts if isinstance(part, Result) and part.edited]
            return canonical([message.id, *trimmed]).encode()
        return _content(message).encode()


def thinks(message: Message) -> bool:
    """Whether a message has thinking that is bound to its prompt."""
    return any(map(_is_bound, message.parts))


def without_thinking(message: Message) -> Message:
    return replace(message, parts=tuple(part for part in message.parts if not _is_bound(part)))


def _is_bound(part: Part) -> bool:
    return isinstance(part, Reasoning) and part.bound


def _says_more_than_the_log(entry: Entry) -> bool:
    logged = entry.logged or entry
    return logged.message != entry.message and _content(logged.parsed) != _content(entry.parsed)


def _is_intact(entry: Entry) -> bool:
    """A reply that was logged without its thinking was made while Everwas was out of reach, or has lost words."""
    if entry.redacted or (entry.logged and not thinks(entry.logged.parsed)):
        return False
    return not any(isinstance(part, Reasoning) and "[REDACTED:" in part.text for part in entry.parsed.parts)


def _content(message: Message) -> str:
    """The same however the parts are grouped into messages."""
    role = "user" if message.role == "tool" else message.role
    return "".join(canonical({role: content}) for content in map(_part, message.parts) if content)


def _part(part: Part) -> JSON:
    match part:
        case Text() if part.text.strip():
            return {"text": part.text}
        case File():
            return {"file": part.data or part.link}
        case Call():
            return {"call": part.id, "name": part.name, "input": part.input}
        case Result():
            return {"result": part.id, "stray": part.stray, "content": [*filter(None, map(_part, part.content))]}
        case Other():
            return {key: value for key, value in part.raw.items() if key not in ("cachePoint", "cache_control")}
    return {}
