"""OpenCode's sessions: messages made of parts, whichever of its stores they come from."""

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
    Message,
    Record,
    Transcript,
    fingerprint,
    folder_at,
    json_object,
    object_at,
    objects_at,
    of_type,
    session_name,
    speech,
    string_at,
    tool_call,
    without_tags,
)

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


# Where OpenCode has kept its sessions: a tree of JSON files, then one SQLite layout, then another.


_UNREADABLE = "unreadable record"
_MESSAGES_OF = {"session_v2": "session_message", "session": "message"}
"""Newest first, since an upgrade leaves the older tables behind."""


@dataclass(frozen=True)
class Stored:
    id: str
    stamp: str
    """Changes whenever the session does."""
    changed_at: datetime
    read: Callable[[datetime], Transcript]
    """Takes the time now."""


def is_tree(folder: Path) -> bool:
    return (folder / "session").is_dir() and (folder / "message").is_dir()


def sessions(store: Path, skipped: Counter[str]) -> list[Stored]:
    """Those of a tree or a database, which is only read."""
    return list(_in_tree(store, skipped) if store.is_dir() else _in_database(store))


def _in_tree(root: Path, skipped: Counter[str]) -> Iterator[Stored]:
    for file in sorted(root.glob("session/*/*.json")):
        session = json_object(file.read_bytes()) or {}
        if not (id := string_at(session, "id")):
            skipped[_UNREADABLE] += 1
            continue
        changes = [each.stat().st_mtime for each in (file, *_files(root / "message", id))]
        changed_at = datetime.fromtimestamp(max(changes), UTC)
        yield Stored(id, fingerprint(repr(changes)), changed_at, partial(_read_tree, root, session))


def _read_tree(root: Path, session: Record, now: datetime) -> Transcript:
    skipped = Counter[str]()

    def records(kind: str, parent: str) -> list[Record]:
        found = [json_object(each.read_bytes()) for each in _files(root / kind, parent)]
        skipped.update([_UNREADABLE] * found.count(None))
        return [each for each in found if each]

    infos = sorted(records("message", session["id"]), key=lambda each: _created(each) or now)
    return read(session, [Turn(m, records("part", string_at(m, "id") or "")) for m in infos], now, skipped)


def _files(folder: Path, id: str) -> list[Path]:
    """An id comes from a file, so it must not lead out of the folder."""
    return sorted((folder / id).glob("*.json")) if id.replace("_", "").replace("-", "").isalnum() else []


def _created(info: Record) -> datetime | None:
    return moment(object_at(info, "time").get("created"))


def _in_database(file: Path) -> Iterator[Stored]:
    with _opened(file) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        layouts = {sessions: messages for sessions, messages in _MESSAGES_OF.items() if {sessions, messages} <= tables}
        if not layouts:
            raise InvalidInput("it has none of OpenCode's tables. Is it another program's database?")
        for table, messages in layouts.items():
            sizes = f"SELECT count(*), total(length(data)) FROM {messages} WHERE session_id = ?"
            for row in map(dict, database.execute(f"SELECT * FROM {table}").fetchall()):
                session = row | {"parentID": row.get("parent_id"), "revert": json_object(row.get("revert"))}
                stamp = fingerprint(repr([session, *database.execute(sizes, [row["id"]]).fetchone()]))
                changed_at = moment(row.get("time_updated")) or datetime.now(UTC)
                yield Stored(str(row["id"]), stamp, changed_at, partial(_read_database, file, table, session))


def _read_database(file: Path, table: str, session: Record, now: datetime) -> Transcript:
    skipped = Counter[str]()
    with _opened(file) as database:

        def records(query: str) -> Iterator[Record]:
            for row in map(dict, database.execute(query, [session["id"]])):
                if (data := json_object(row.pop("data"))) is None:
                    skipped[_UNREADABLE] += 1
                else:
                    yield {"time": {"created": row.get("time_created")}} | data | row

        if table == "session_v2":
            turns = list(map(Turn.whole, records("SELECT * FROM session_message WHERE session_id = ? ORDER BY seq")))
        else:
            parts = defaultdict[str, list[Record]](list)
            for part in records("SELECT message_id, data FROM part WHERE session_id = ? ORDER BY id"):
                parts[part["message_id"]].append(part)
            infos = records("SELECT id, time_created, data FROM message WHERE session_id = ? ORDER BY time_created, id")
            turns = [Turn(each, parts[each["id"]]) for each in infos]
    return read(session, turns, now, skipped)


@contextmanager
def _opened(file: Path) -> Iterator[sqlite3.Connection]:
    """One snapshot, as OpenCode may be writing."""
    try:
        with closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)) as database:
            database.row_factory, database.text_factory = sqlite3.Row, lambda text: text.decode(errors="replace")
            database.execute("BEGIN")
            yield database
    except sqlite3.Error as error:
        raise InvalidInput(f"it cannot be read as OpenCode's database ({error})") from None
