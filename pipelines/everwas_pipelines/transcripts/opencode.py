"""OpenCode's sessions: messages made of parts, whichever of its stores they come from."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from everwas.errors import InvalidInput
from everwas_pipelines.transcripts.messages import (
    INJECTED,
    fingerprint,
    of_type,
    session_name,
    speech,
    tool_call,
    without_tags,
)
from everwas_pipelines.transcripts.records import Record, folder_at, json_object, object_at, objects_at, string_at
from everwas_pipelines.transcripts.results import Message, Transcript

_STREAMING = timedelta(minutes=10)
"""An answer that is still unfinished after this long was cut off, and will not grow."""
_FEWEST_MILLISECONDS = 10**11
"""1973 in milliseconds, and the year 5138 in seconds."""
_FORK_TITLE = re.compile(r" \(fork #\d+\)$")


class Turn(NamedTuple):
    info: Record
    parts: list[Record]

    @classmethod
    def whole(cls, message: Record) -> "Turn":
        """From 2.0 a message holds its own parts."""
        text = [{"type": "text", "text": message["text"]}] if "text" in message else []
        return cls(message | {"role": message.get("type")}, text + objects_at(message, "content"))


def read_export(content: bytes, now: datetime) -> Transcript | None:
    """What `opencode export` prints. None for any other JSON."""
    if (export := json_object(content)) is None:
        raise InvalidInput("it is not one whole JSON object. Write it again with `opencode export SESSION > FILE`.")
    if not (string_at(session := object_at(export, "info"), "id") and isinstance(export.get("messages"), list)):
        return None
    messages = objects_at(export, "messages")
    turns = [Turn(object_at(m, "info"), objects_at(m, "parts")) if "info" in m else Turn.whole(m) for m in messages]
    return read(session, turns, now, Counter())


def read(session: Record, turns: Iterable[Turn], now: datetime, skipped: Counter[str]) -> Transcript:
    """`turns` come in order. An answer that is still being written is left for the next reading."""
    cwd = folder_at(session, "directory") or folder_at(object_at(session, "location"), "directory")
    transcript = Transcript(session_name("opencode", str(session["id"])), cwd, [], skipped)
    if session.get("parentID"):
        skipped["subagent"] += 1
        return transcript
    turns, undone_from = list(turns), string_at(object_at(session, "revert"), "messageID")
    undone = set[str]()
    for number, turn in enumerate(turns):
        if undone_from and turn.info.get("id") == undone_from:
            skipped["rewound"] += len(turns) - number
            undone = {message["source_id"] for each in turns[number:] for message in _messages(each, Counter())}
            break
        if number == len(turns) - 1 and _streaming(turn.info, now):
            skipped["unfinished answer"] += 1
        else:
            transcript.messages.extend(_messages(turn, skipped))
    return transcript._replace(undone=undone, copied=_copied(session, transcript.messages))


def moment(value: object) -> datetime | None:
    """The time of a number of milliseconds since 1970, or of seconds if it is too small for that."""
    try:
        number = float(value)  # type: ignore[arg-type]
        seconds = number if number < _FEWEST_MILLISECONDS else number / 1000
        return datetime.fromtimestamp(seconds, UTC) if seconds > 0 else None
    except (TypeError, ValueError, OverflowError, OSError):
        return None


def _copied(session: Record, messages: list[Message]) -> int:
    """A fork's copies get new ids but keep their times, so they are older than their session."""
    began = moment(object_at(session, "time").get("created") or session.get("time_created"))
    older = sum(datetime.fromisoformat(at) < began for each in messages if began and (at := each.get("occurred_at")))
    is_fork = session.get("fork_session_id") or _FORK_TITLE.search(string_at(session, "title") or "")
    return older or (len(messages) if is_fork else 0)


def _streaming(info: Record, now: datetime) -> bool:
    times = object_at(info, "time")
    began = moment(times.get("created"))
    return info.get("role") == "assistant" and not times.get("completed") and bool(began and now - began < _STREAMING)


def _messages(turn: Turn, skipped: Counter[str]) -> Iterator[Message]:
    role, began = string_at(turn.info, "role"), moment(object_at(turn.info, "time").get("created"))
    if role not in ("user", "assistant") or turn.info.get("summary") is True:
        skipped["compact summary" if role == "assistant" else of_type(role)] += 1
        return
    id, at = string_at(turn.info, "id") or fingerprint(ascii(turn)), began.isoformat() if began else None
    texts, calls = list[str](), list[Message]()
    for part in turn.parts:
        kind = string_at(part, "type")
        if kind == "text" and not (part.get("synthetic") or part.get("ignored")):
            texts.append(without_tags((string_at(part, "text") or "").replace("\0", ""), INJECTED))
        elif kind == "tool":
            name = string_at(part, "tool") or string_at(part, "name") or ""
            calls.append(tool_call(name, object_at(part, "state").get("input"), f"{id}/{len(calls)}", at))
        else:
            skipped["injected context" if kind == "text" else of_type(kind)] += 1
    if text := "\n".join(filter(None, texts)):
        yield speech(role, text, id, at)
    yield from calls
