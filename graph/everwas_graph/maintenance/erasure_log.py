"""The log of erasures, by which what was erased is purged from the stores' files and kept out of backups.

An entry commits with its erasure. It holds digests and no names, so it can stay for good.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime, timedelta
from typing import NamedTuple

from everwas.selection import digest
from everwas_graph import receipts
from everwas_graph.cypher import to_time
from everwas_graph.database import Database
from everwas_graph.handles import Transaction

_CREATE = "CREATE (e:Erasure:Unpurged {id: randomUUID(), at: datetime.realtime(), keys: $keys})"

NOTE = f"""
{_CREATE}
WITH e UNWIND $records AS id
MATCH (j:Job {{owner: $owner, record: id, step: 'index'}})
CREATE (e)-[:WAITS_FOR]->(j)
"""

SINCE = """
MATCH (e:Erasure) USING INDEX e:Erasure(at) WHERE e.at >= $since AND NOT e.id IN $known
RETURN e.id AS id, toString(e.at) AS at, e.keys AS keys
"""

# A job that has failed has still taken the old entry out of the index, unless the index itself is down.
UNPURGED = "MATCH (e:Unpurged) RETURN e.id AS id, NOT EXISTS { (e)-[:WAITS_FOR]->(j) WHERE j.attempts = 0 } AS ready"

ANY_DUE = """
RETURN EXISTS { (:Untracked) } OR EXISTS { (e:Unpurged) WHERE e.at <= datetime.realtime() - $delay } AS due
"""

MARK_PURGED = """
MATCH (e:Unpurged) WHERE e.id IN $ids
REMOVE e:Unpurged
FOREACH (edge IN [(e)-[w:WAITS_FOR]->() | w] | DELETE edge)
FOREACH (_ IN CASE e.keys WHEN [] THEN [1] ELSE [] END | DELETE e)
"""

UNTRACKED = "MATCH (e:Untracked) RETURN e.id"

MARK_TRACKED = "MATCH (e:Untracked) SET e:Unpurged REMOVE e:Untracked"

_NOTED: ContextVar[threading.Event | None] = ContextVar("erasure_noted", default=None)


class Erasure(NamedTuple):
    id: str
    at: datetime
    keys: list[str]
    """The `erasure_key` of each thing that went or changed."""


def erasure_key(owner: str, *thing: str) -> str:
    """Return the digest for an owner, for one of its nodes by id, or for a scope as `"scope", name`."""
    return digest("erased", owner, *thing)


def note_erasure(tx: Transaction, ids: Sequence[str], *, parts: Sequence[str] = (), scope: bool = False) -> None:
    """Log that this transaction erased or rewrote the nodes with these ids, or any of the `scope`. Call it last.

    `parts` are the ids of records that go with them. The purge waits until the index has dropped all of them.
    """
    keys = [erasure_key(tx.owner, id) for id in dict.fromkeys(ids)]
    if scope:
        keys.append(erasure_key(tx.owner, "scope", tx.scope))
    tx.rows(NOTE, keys=keys, records=list({*ids, *parts}))
    receipts.drop_replies(tx)
    _tell_watcher()


@contextmanager
def watch_for_erasures() -> Iterator[threading.Event]:
    """Yield an event that is set when code in this context, such as one request, notes an erasure."""
    noted = threading.Event()
    token = _NOTED.set(noted)
    try:
        yield noted
    finally:
        _NOTED.reset(token)


class ErasureLog:
    """The erasures of all owners."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def note_owner(self, owner: str) -> None:
        """Log that all of an owner is being erased."""
        self._database.write(_CREATE, {"keys": [erasure_key(owner)]})
        _tell_watcher()

    def since(self, moment: datetime, known: Sequence[str] = ()) -> list[Erasure]:
        """Return those from this moment on, but for the `known` ids."""
        rows = self._database.read(SINCE, {"since": moment, "known": list(known)})
        return [Erasure(row["id"], to_time(row["at"]), row["keys"]) for row in rows]

    def unpurged(self) -> dict[str, bool]:
        """Return those that await a purge, by id, and whether the vector index has caught up with each."""
        return {row["id"]: row["ready"] for row in self._database.read(UNPURGED)}

    def any_due(self, delay: timedelta) -> bool:
        """Tell whether one has waited this long for its purge."""
        return bool(self._database.read(ANY_DUE, {"delay": delay})[0]["due"])

    def mark_purged(self, ids: Sequence[str]) -> None:
        self._database.write(MARK_PURGED, {"ids": list(ids)})

    def any_untracked(self) -> bool:
        """Tell whether the erasures of schema version 1, which kept no log, have yet to be finished."""
        return bool(self._database.read(UNTRACKED))

    def mark_tracked(self) -> None:
        self._database.write(MARK_TRACKED)


def _tell_watcher() -> None:
    if noted := _NOTED.get():
        noted.set()
