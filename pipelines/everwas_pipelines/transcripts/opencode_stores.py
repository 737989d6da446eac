"""Where OpenCode has kept its sessions: a tree of JSON files, then one SQLite layout, then another."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from everwas.errors import InvalidInput
from everwas_pipelines.transcripts import opencode
from everwas_pipelines.transcripts.messages import fingerprint
from everwas_pipelines.transcripts.opencode import Turn
from everwas_pipelines.transcripts.records import Record, json_object, object_at, string_at
from everwas_pipelines.transcripts.results import Transcript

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
    return opencode.read(session, [Turn(m, records("part", string_at(m, "id") or "")) for m in infos], now, skipped)


def _files(folder: Path, id: str) -> list[Path]:
    """An id comes from a file, so it must not lead out of the folder."""
    return sorted((folder / id).glob("*.json")) if id.replace("_", "").replace("-", "").isalnum() else []


def _created(info: Record) -> datetime | None:
    return opencode.moment(object_at(info, "time").get("created"))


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
                changed_at = opencode.moment(row.get("time_updated")) or datetime.now(UTC)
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
    return opencode.read(session, turns, now, skipped)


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
