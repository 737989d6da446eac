"""Notes of erasures, by which what was erased is purged from the stores' files and kept out of backups.

A note commits with its erasure. It holds digests and no names, so it can stay for good.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from everwas.selection import digest
from everwas_graph import receipts
from everwas_graph.database import Database
from everwas_graph.handles import Transaction
from everwas_graph.projections import to_time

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

DUE = """
RETURN EXISTS { (:Untracked) } OR EXISTS { (e:Unpurged) WHERE e.at <= datetime.realtime() - $delay } AS due
"""

PURGED = """
MATCH (e:Unpurged) WHERE e.id IN $ids
REMOVE e:Unpurged
FOREACH (edge IN [(e)-[w:WAITS_FOR]->() | w] | DELETE edge)
FOREACH (_ IN CASE e.keys WHEN [] THEN [1] ELSE [] END | DELETE e)
"""

UNTRACKED = "MATCH (e:Untracked) RETURN e.id"
TRACKED = "MATCH (e:Untracked) SET e:Unpurged REMOVE e:Untracked"


class Erasure(NamedTuple):
    id: str
    at: datetime
    keys: list[str]


def key(owner: str, *thing: str) -> str:
    """For an owner, for one of its things by id, or for a scope as `"scope", name`."""
    return digest("erased", owner, *thing)


def note(tx: Transaction, ids: Sequence[str], *, parts: Sequence[str] = (), scope: bool = False) -> None:
    """Call it last in a transaction that erases or rewrites the things with these ids, or any of the `scope`.

    `parts` are the ids of records that go with them. The purge waits until the index has dropped all of them.
    """
    keys = [key(tx.owner, id) for id in dict.fromkeys(ids)] + [key(tx.owner, "scope", tx.scope)] * scope
    tx.rows(NOTE, keys=keys, records=list({*ids, *parts}))
    receipts.drop_replies(tx)


class Erasures:
    """The notes of all owners."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, keys: Sequence[str]) -> None:
        self._database.write(_CREATE, {"keys": list(keys)})

    def since(self, moment: datetime, known: Sequence[str] = ()) -> list[Erasure]:
        rows = self._database.read(SINCE, {"since": moment, "known": list(known)})
        return [Erasure(row["id"], to_time(row["at"]), row["keys"]) for row in rows]

    def unpurged(self) -> dict[str, bool]:
        """By id, whether the vector index has caught up with each."""
        return {row["id"]: row["ready"] for row in self._database.read(UNPURGED)}

    def any_due(self, delay: timedelta) -> bool:
        """Whether one has waited this long for its purge."""
        return bool(self._database.read(DUE, {"delay": delay})[0]["due"])

    def mark_purged(self, ids: Sequence[str]) -> None:
        self._database.write(PURGED, {"ids": list(ids)})

    def any_untracked(self) -> bool:
        """Whether the erasures of a release that left no notes have yet to be finished."""
        return bool(self._database.read(UNTRACKED))

    def mark_tracked(self) -> None:
        self._database.write(TRACKED)
