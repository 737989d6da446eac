"""OpenCode's sessions: messages made of parts, in an export or in any of the stores that it has had.

Those were a tree of JSON files, then one SQLite layout, then another.
"""

import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

from everwas.errors import InvalidInput
from everwas_pipelines.transcripts.messages import (
    INJECTED,
    JsonObject,
    Message,
    Transcript,
    fingerprint,
    folder_at,
    json_object,
    object_at,
    objects_at,
    session_name,
    string_at,
    text_message,
    tool_call_message,
    unread_type,
    without_tags,
)

_STREAMING = timedelta(minutes=10)
"""An answer that is still unfinished after this long was cut off, and will not grow."""
_FEWEST_MILLISECONDS = 10**11
"""1973 in milliseconds, and the year 5138 in seconds."""
_FORK_TITLE = re.compile(r" \(fork #\d+\)$")
_UNREADABLE = "unreadable record"
_MESSAGE_TABLES = {"session_v2": "session_message", "session": "message"}
"""By the table of sessions. Newest first, since an upgrade leaves the older tables behind."""


@dataclass(frozen=True)
class StoredSession:
    id: str
    stamp: str
    """Changes whenever the session does."""
    changed_at: datetime
    read: Callable[[datetime], Transcript]
    """Takes the time now."""


class _Turn(NamedTuple):
    info: JsonObject
    parts: list[JsonObject]

    @classmethod
    def from_v2(cls, message: JsonObject) -> "_Turn":
        """From 2.0 a message holds its own parts."""
        text = [{"type": "text", "text": message["text"]}] if "text" in message else []
        return cls(message | {"role": message.get("type")}, text + objects_at(message, "content"))


def list_sessions(store: Path, skipped: Counter[str]) -> list[StoredSession]:
    """List the sessions of a tree or a database, which is only read."""
    return list(_list_tree(store, skipped) if store.is_dir() else _list_database(store))


def is_tree(folder: Path) -> bool:
    return (folder / "session").is_dir() and (folder / "message").is_dir()


def read_export(content: bytes, now: datetime) -> Transcript | None:
    """Read what `opencode export` prints, or return None for any other JSON."""
    export = json_object(content)
    if export is None:
        raise InvalidInput("it is not one whole JSON object. Write it again with `opencode export SESSION > FILE`.")
    session = object_at(export, "info")
    if not (string_at(session, "id") and isinstance(export.get("messages"), list)):
        return None
    messages = objects_at(export, "messages")
    turns = [
        _Turn(object_at(message, "info"), objects_at(message, "parts")) if "info" in message else _Turn.from_v2(message)
        for message in messages
    ]
    return _read_session(session, turns, now, Counter())


def _read_session(session: JsonObject, turns: Iterable[_Turn], now: datetime, skipped: Counter[str]) -> Transcript:
    """Read a session's turns, which come in order. An answer that is still being written is left for next time."""
    cwd = folder_at(session, "directory") or folder_at(object_at(session, "location"), "directory")
    transcript = Transcript(session_name("opencode", str(session["id"])), cwd, [], skipped)
    if session.get("parentID"):
        skipped["subagent"] += 1
        return transcript
    turns = list(turns)
    undone_from = string_at(object_at(session, "revert"), "messageID")
    undone = set[str]()
    for number, turn in enumerate(turns):
        if undone_from and turn.info.get("id") == undone_from:
            skipped["rewound"] += len(turns) - number
            undone = {message["source_id"] for later in turns[number:] for message in _messages(later, Counter())}
            break
        if number == len(turns) - 1 and _is_streaming(turn.info, now):
            skipped["unfinished answer"] += 1
        else:
            transcript.messages.extend(_messages(turn, skipped))
    return transcript._replace(undone=undone, copied=_count_copied(session, transcript.messages))


def _messages(turn: _Turn, skipped: Counter[str]) -> Iterator[Message]:
    role = string_at(turn.info, "role")
    began = _created_at(turn.info)
    if role not in ("user", "assistant") or turn.info.get("summary") is True:
        skipped["compact summary" if role == "assistant" else unread_type(role)] += 1
        return
    id = string_at(turn.info, "id") or fingerprint(ascii(turn))
    at = began.isoformat() if began else None
    texts = list[str]()
    calls = list[Message]()
    for part in turn.parts:
        kind = string_at(part, "type")
        if kind == "text" and not (part.get("synthetic") or part.get("ignored")):
            texts.append(without_tags((string_at(part, "text") or "").replace("\0", ""), INJECTED))
        elif kind == "tool":
            name = string_at(part, "tool") or string_at(part, "name") or ""
            calls.append(tool_call_message(name, object_at(part, "state").get("input"), f"{id}/{len(calls)}", at))
        else:
            skipped["injected context" if kind == "text" else unread_type(kind)] += 1
    if text := "\n".join(filter(None, texts)):
        yield text_message(role, text, id, at)
    yield from calls


def _count_copied(session: JsonObject, messages: list[Message]) -> int:
    """Count a fork's copies. They get new ids but keep their times, so they are older than their session."""
    began = _parse_time(object_at(session, "time").get("created") or session.get("time_created"))
    times = [datetime.fromisoformat(message["occurred_at"]) for message in messages if "occurred_at" in message]
    older = sum(time < began for time in times) if began else 0
    is_fork = session.get("fork_session_id") or _FORK_TITLE.search(string_at(session, "title") or "")
    return older or (len(messages) if is_fork else 0)


def _is_streaming(info: JsonObject, now: datetime) -> bool:
    times = object_at(info, "time")
    began = _parse_time(times.get("created"))
    return info.get("role") == "assistant" and not times.get("completed") and bool(began and now - began < _STREAMING)


def _created_at(info: JsonObject) -> datetime | None:
    return _parse_time(object_at(info, "time").get("created"))


def _parse_time(value: object) -> datetime | None:
    """Read a number of milliseconds since 1970, or of seconds if it is too small for that."""
    try:
        number = float(value)  # type: ignore[arg-type]
        seconds = number if number < _FEWEST_MILLISECONDS else number / 1000
        return datetime.fromtimestamp(seconds, UTC) if seconds > 0 else None
    except (TypeError, ValueError, OverflowError, OSError):
        return None


def _list_tree(root: Path, skipped: Counter[str]) -> Iterator[StoredSession]:
    for file in sorted(root.glob("session/*/*.json")):
        session = json_object(file.read_bytes()) or {}
        id = string_at(session, "id")
        if not id:
            skipped[_UNREADABLE] += 1
            continue
        changes = [path.stat().st_mtime for path in (file, *_json_files(root / "message", id))]
        changed_at = datetime.fromtimestamp(max(changes), UTC)
        yield StoredSession(id, fingerprint(repr(changes)), changed_at, partial(_read_tree, root, session))


def _read_tree(root: Path, session: JsonObject, now: datetime) -> Transcript:
    skipped = Counter[str]()

    def records(kind: str, parent: str) -> list[JsonObject]:
        found = [json_object(file.read_bytes()) for file in _json_files(root / kind, parent)]
        skipped.update([_UNREADABLE] * found.count(None))
        return [record for record in found if record]

    infos = sorted(records("message", session["id"]), key=lambda info: _created_at(info) or now)
    return _read_session(
        session, [_Turn(info, records("part", string_at(info, "id") or "")) for info in infos], now, skipped
    )


def _json_files(folder: Path, id: str) -> list[Path]:
    """List the files that are kept under an id. It comes from a file, so it must not lead out of the folder."""
    return sorted((folder / id).glob("*.json")) if id.replace("_", "").replace("-", "").isalnum() else []


def _list_database(file: Path) -> Iterator[StoredSession]:
    with _open_database(file) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        layouts = {
            sessions: messages for sessions, messages in _MESSAGE_TABLES.items() if {sessions, messages} <= tables
        }
        if not layouts:
            raise InvalidInput("it has none of OpenCode's tables. Is it another program's database?")
        for table, messages in layouts.items():
            sizes = f"SELECT count(*), total(length(data)) FROM {messages} WHERE session_id = ?"
            for row in map(dict, database.execute(f"SELECT * FROM {table}").fetchall()):
                session = row | {"parentID": row.get("parent_id"), "revert": json_object(row.get("revert"))}
                stamp = fingerprint(repr([session, *database.execute(sizes, [row["id"]]).fetchone()]))
                changed_at = _parse_time(row.get("time_updated")) or datetime.now(UTC)
                yield StoredSession(str(row["id"]), stamp, changed_at, partial(_read_database, file, table, session))


def _read_database(file: Path, table: str, session: JsonObject, now: datetime) -> Transcript:
    skipped = Counter[str]()
    with _open_database(file) as database:

        def records(query: str) -> Iterator[JsonObject]:
            for row in map(dict, database.execute(query, [session["id"]])):
                data = json_object(row.pop("data"))
                if data is None:
                    skipped[_UNREADABLE] += 1
                else:
                    yield {"time": {"created": row.get("time_created")}} | data | row

        if table == "session_v2":
            turns = list(map(_Turn.from_v2, records("SELECT * FROM session_message WHERE session_id = ? ORDER BY seq")))
        else:
            parts = defaultdict[str, list[JsonObject]](list)
            for part in records("SELECT message_id, data FROM part WHERE session_id = ? ORDER BY id"):
                parts[part["message_id"]].append(part)
            infos = records("SELECT id, time_created, data FROM message WHERE session_id = ? ORDER BY time_created, id")
            turns = [_Turn(info, parts[info["id"]]) for info in infos]
    return _read_session(session, turns, now, skipped)


@contextmanager
def _open_database(file: Path) -> Iterator[sqlite3.Connection]:
    """Open one snapshot for reading, as OpenCode may be writing."""
    try:
        with closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = lambda text: text.decode(errors="replace")
            database.execute("BEGIN")
            yield database
    except sqlite3.Error as error:
        raise InvalidInput(f"it cannot be read as OpenCode's database ({error})") from None
