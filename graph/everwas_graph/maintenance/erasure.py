"""Removing documents, sessions and scopes for good. Each goes last, so that an erasure cut short can be repeated."""

import json
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime, timedelta
from typing import NamedTuple

from pydantic import JsonValue

from everwas.models.sessions import Format
from everwas.selection import PERSONAL_PREFIX, digest
from everwas_graph import jobs, receipts
from everwas_graph.cypher import to_time
from everwas_graph.database import Database, Row
from everwas_graph.handles import Source, Transaction, visible, within
from everwas_graph.scopes import CONTENTS, drop_if_empty, match_all

# Notes of erasures, by which what was erased is purged from the stores' files and kept out of backups.
#
# A note commits with its erasure. It holds digests and no names, so it can stay for good.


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


def erasure_key(owner: str, *thing: str) -> str:
    """For an owner, for one of its things by id, or for a scope as `"scope", name`."""
    return digest("erased", owner, *thing)


def note_erasure(tx: Transaction, ids: Sequence[str], *, parts: Sequence[str] = (), scope: bool = False) -> None:
    """Call it last in a transaction that erases or rewrites the things with these ids, or any of the `scope`.

    `parts` are the ids of records that go with them. The purge waits until the index has dropped all of them.
    """
    keys = [erasure_key(tx.owner, id) for id in dict.fromkeys(ids)] + [erasure_key(tx.owner, "scope", tx.scope)] * scope
    tx.rows(NOTE, keys=keys, records=list({*ids, *parts}))
    receipts.drop_replies(tx)
    _signal_erasure()


_NOTED: ContextVar[threading.Event | None] = ContextVar("erasure_noted", default=None)


@contextmanager
def watch_for_erasures() -> Iterator[threading.Event]:
    """Yield an event that is set when code in this context, such as one request, notes an erasure."""
    noted = threading.Event()
    token = _NOTED.set(noted)
    try:
        yield noted
    finally:
        _NOTED.reset(token)


def _signal_erasure() -> None:
    if noted := _NOTED.get():
        noted.set()


class Erasures:
    """The notes of all owners."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, keys: Sequence[str]) -> None:
        self._database.write(_CREATE, {"keys": list(keys)})
        _signal_erasure()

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


_DOCUMENT = "MATCH (d:Document {owner: $owner, id: $id})"
_SESSION = "MATCH (s:Session {owner: $owner, id: $id})"

CHUNKS = f"{_DOCUMENT}-[:HAS_CHUNK|HAD_CHUNK]->(r) RETURN r.id AS id LIMIT $limit"

DROP_DOCUMENT = f"""
{_DOCUMENT}
WITH d, d.collection AS name
CALL (d) {{ MATCH (d)-[:WAS]->(v) DETACH DELETE v }}
CALL (d) {{
    MATCH (r:Run {{owner: $owner, scope: $scope}}) WHERE r.collection = d.collection AND r.unread IS NOT NULL
    SET r.unread = [each IN r.unread WHERE NOT each STARTS WITH d.source_id + '\\n']
}}
DETACH DELETE d
WITH name WHERE NOT EXISTS {{
    MATCH (o:Document) USING INDEX o:Document(owner, scope, collection, source_id)
    WHERE o.owner = $owner AND o.scope = $scope AND o.collection = name AND o.source_id IS NOT NULL
}}
CALL (name) {{ MATCH (c:Collection {{owner: $owner, scope: $scope, name: name}}) DETACH DELETE c }}
CALL (name) {{ MATCH (r:Run {{owner: $owner, scope: $scope}}) WHERE r.collection = name DETACH DELETE r }}
"""

MESSAGES = f"{_SESSION}-[:HAS_MESSAGE]->(r) RETURN r.id AS id, r.author AS author LIMIT $limit"

# It may have withdrawn what it once yielded, and may share a summary or an open item with another session.
YIELD = f"""
{_SESSION}
CALL (s) {{
    MATCH (s)-[:YIELDED]->(r) RETURN r
    UNION
    MATCH (r:Memory {{owner: $owner, scope: s.scope, session: s.name}}) USING INDEX r:Memory(owner, scope, session)
    WHERE r.learned_in IS NULL
    RETURN r
}}
WITH s, r WHERE NOT EXISTS {{ (r)<-[:YIELDED]-(other) WHERE other <> s }}
RETURN r.id AS id
"""

LEFT_BY = """
MATCH (r:Memory {owner: $owner, scope: $first_scope, session: $name}) USING INDEX r:Memory(owner, scope, session)
WHERE r.learned_in IS NULL AND NOT EXISTS { (r)<-[:YIELDED]-() }
RETURN r.id AS id
"""

# A personal memory that lacks `learned_in` can still be traced through its message, while that lasts.
_LEARNED_IN = """coalesce(r.learned_in, head(COLLECT {
    MATCH (m:Record {owner: $owner, id: r.source_id}) WHERE m:Message RETURN m.scope
}))"""

PERSONAL_YIELD = {
    named: f"""
MATCH (s:Scope) USING INDEX s:Scope(owner, scope)
WHERE s.owner = $owner AND s.scope STARTS WITH $personal AND s.scope <> $origin AND {visible("s")}
MATCH (r:Memory) USING INDEX r:Memory(owner, scope, session)
WHERE r.owner = $owner AND r.scope = s.scope AND r.session {"= $name" if named else "IS NOT NULL"}
  AND {_LEARNED_IN} = $origin
RETURN r.scope AS scope, collect(r.id) AS ids
"""
    for named in (False, True)
}

ORIGINS = f"""
UNWIND $ids AS id
MATCH (r:Record {{owner: $owner, id: id}}) WHERE {visible("r")} AND r.session IS NOT NULL
WITH r, {_LEARNED_IN} AS scope WHERE scope <> r.scope
RETURN DISTINCT scope, r.session AS name
"""

ERASED_MESSAGES = """
UNWIND $ids AS id
MATCH (m:Record {owner: $owner, id: id})
RETURN m {.prints, .text, .payload, .format, .searchable, .tags, .metadata} AS message
"""

_LOGGED = "RETURN m {.id, .position, .payload, .format, .text, .role, .asks, .follows, .prints} AS message"
LOG = f"{_SESSION}-[:HAS_MESSAGE]->(m) {_LOGGED} ORDER BY m.position"
LOGGED = f"UNWIND $ids AS id MATCH (m:Record {{owner: $owner, id: id}}) {_LOGGED}"

WITH_CONTEXT = f"""
MATCH (m:Message {{owner: $owner, has_context: true}}) USING INDEX m:Message(owner, has_context)
WHERE {visible("m")} AND any(word IN $words WHERE toLower(m.payload) CONTAINS word)
RETURN m.scope AS scope, m.parent AS session, collect(m.id) AS ids
"""

_EACH = "UNWIND $ids AS id MATCH (r:Record {owner: $owner, id: id})"
_IS_A_MERGE = "EXISTS { (r)-[made:DERIVED_FROM]->() WHERE made.about IS NOT NULL }"

# A merge has its sources' links to messages, but was not made from those messages.
SOURCE_MESSAGES = f"""
{_EACH} WHERE NOT {_IS_A_MERGE}
UNWIND [(r)-[t:DERIVED_FROM]->(m) WHERE m:Message AND t.by <> 'user' | m.id]
       + CASE WHEN r.session IS NULL OR r.source_id IS NULL THEN [] ELSE [r.source_id] END AS message
RETURN message, head(COLLECT {{ MATCH (r)-[:WAS]->(v) RETURN v.text ORDER BY v.version }} + r.text) AS memory
"""

DISTILLED_FROM = f"""
MATCH (:Record {{owner: $owner, id: $id}})<-[t:DERIVED_FROM]-(r) WHERE t.by <> 'user' AND NOT {_IS_A_MERGE}
RETURN DISTINCT r.id AS id
"""

MERGE_SOURCES = """
MATCH (:Record {owner: $owner, id: $id})-[t:DERIVED_FROM]->(s) WHERE t.about IS NOT NULL AND t.retracted_at IS NULL
RETURN s.id AS id, CASE t.about WHEN 'merged' THEN s.retracted_at = t.recorded_at
                   ELSE s.retracted_at IS NULL AND s.valid_to IS NOT NULL END AS hidden
"""

FORGET_REASONS = f"""
{_EACH}
MATCH (r)-[:SUPERSEDES]->(old)-[:WAS]->(v) WHERE v.superseded_by = id AND v.reason IS NOT NULL
SET v.reason = null
RETURN old.id AS id
UNION
{_EACH}
MATCH (r)<-[t]-(other:Memory) WHERE t.reason IS NOT NULL
RETURN other.id AS id
"""

DROP_CHECKPOINTS = f"{_SESSION}-[:HAS_CHECKPOINT]->(c) WHERE c.through >= $start DETACH DELETE c"

DROP_HANDOFFS = f"{_SESSION}-[:HANDED_OFF]->(h) WHERE h.live IS NULL OR NOT $keep_live DETACH DELETE h"

# A merge had two sources at least.
HALF_ERASED = """
MATCH (r:Memory) USING INDEX r:Memory(owner, scope, first_recorded_at)
WHERE r.owner = $owner AND r.scope = $first_scope AND r.first_recorded_at IS NOT NULL
WITH r, [(r)-[t:DERIVED_FROM]->(s) WHERE t.about IS NOT NULL | s.text] AS sources
WHERE (size(sources) = 1 AND sources[0] <> r.text)
   OR (r.text = '(erased)' AND r.version > 1 AND NOT EXISTS { (r)-[:WAS]->(v) WHERE v.version = 1 })
RETURN r.id AS id
"""

DROP_SESSION = f"""
{_SESSION}
CALL (s) {{ MATCH (s)-[:HAS_CHECKPOINT|HANDED_OFF]->(n) DETACH DELETE n }}
CALL (s) {{
    MATCH (e:SessionEvent) USING INDEX e:SessionEvent(owner, parent, number)
    WHERE e.owner = $owner AND e.parent = s.id AND e.number IS NOT NULL DELETE e
}}
DETACH DELETE s
"""

DROP_SPEAKERS = """
UNWIND $names AS name
WITH name WHERE NOT EXISTS {
    MATCH (m:Message {owner: $owner, scope: $scope, author: name}) USING INDEX m:Message(owner, scope, author)
}
MATCH (n:Speaker {owner: $owner, scope: $scope, name: name}) USING INDEX n:Speaker(owner, scope, name) DELETE n
"""

IDLE_SESSIONS = """
MATCH (s:Session) USING INDEX s:Session(owner, scope, id)
WHERE s.owner = $owner AND s.scope = $first_scope AND s.id > $after
RETURN s.id AS id, s.active_at < $before AS idle ORDER BY s.owner, s.scope, s.id LIMIT $limit
"""

DROP_SOME = {
    label: f"""
{match_all(label)}
WITH n, n.id AS id LIMIT $limit
{f"CALL (n) {{ MATCH {parts} DETACH DELETE part }}" if parts else ""}
DETACH DELETE n RETURN id
"""
    for label, (_, parts) in CONTENTS.items()
}

COUNTS = f"""
CALL () {{
    {match_all("Record")} RETURN n.type AS kind
    UNION ALL {match_all("Document")} RETURN 'document' AS kind
    UNION ALL {match_all("Session")} RETURN 'session' AS kind
    UNION ALL MATCH (s:Scope) USING INDEX s:Scope(owner, scope) WHERE {within("s")} RETURN 'scope' AS kind
}}
RETURN kind, count(*) AS count
"""

DROP_JOBS = "MATCH (j:Job {owner: $owner, scope: $scope}) WHERE j.step <> 'index' DETACH DELETE j"

FORGET_RULES = "MATCH (s:Scope {owner: $owner, scope: $scope}) REMOVE s.auto_retire, s.single_valued"


class Logged(NamedTuple):
    """A stored message, on any branch."""

    id: str
    position: int
    format: Format
    text: str
    role: str
    asks: bool | None
    follows: str | None
    prints: list[str]
    message: dict[str, JsonValue]


def chunks(source: Source, document: str, limit: int) -> list[str]:
    """The ids of some of all that it ever had."""
    return [row["id"] for row in source.rows(CHUNKS, id=document, limit=limit)]


def drop_document(tx: Transaction, document: str) -> None:
    """It must have been retracted, and have no chunks left."""
    tx.rows(DROP_DOCUMENT, id=document)


def messages(source: Source, session: str, limit: int) -> dict[str, str]:
    """The authors of some of its messages, by id."""
    return {row["id"]: row["author"] for row in source.rows(MESSAGES, id=session, limit=limit)}


def yielded(source: Source, session: str) -> list[str]:
    """The ids of the memories that came from this session alone."""
    return [row["id"] for row in source.rows(YIELD, id=session)]


def left_by(source: Source, name: str) -> list[str]:
    """The ids of the memories that were kept when the session of this name expired."""
    return [row["id"] for row in source.rows(LEFT_BY, name=name)]


def personal_yield(source: Source, scope: str, name: str | None) -> dict[str, list[str]]:
    """By personal scope, the ids of the memories that a scope's sessions gave to it, or the one of this name."""
    rows = source.rows(PERSONAL_YIELD[name is not None], personal=PERSONAL_PREFIX, name=name, origin=scope)
    return {row["scope"]: row["ids"] for row in rows}


def origins(source: Source, ids: Sequence[str]) -> list[tuple[str, str]]:
    """The scopes and names of the sessions that gave these memories to a personal scope."""
    return [(row["scope"], row["name"]) for row in source.rows(ORIGINS, ids=list(ids))]


def erased_messages(tx: Transaction, ids: Sequence[str]) -> dict[str, Row]:
    """What is left of these messages, by each fingerprint that they have had."""
    found = (row["message"] for row in tx.rows(ERASED_MESSAGES, ids=sorted(set(ids))))
    return {fingerprint: each for each in found for fingerprint in each["prints"]}


def with_context(source: Source, words: Sequence[str]) -> list[tuple[str, str, list[str]]]:
    """The messages that carry recalled context and any of these words in lower case, as (scope, session, ids)."""
    return [(row["scope"], row["session"], row["ids"]) for row in source.rows(WITH_CONTEXT, words=list(words))]


def log(tx: Transaction, session: str, ids: Sequence[str] = ()) -> dict[str, Logged]:
    """All of its messages by id, in order, with those that were cleared. Or only those with these `ids`."""
    found = (row["message"] for row in tx.rows(LOGGED if ids else LOG, id=session, ids=list(ids)))
    return {each["id"]: Logged(message=json.loads(each.pop("payload")), **each) for each in found}


def source_messages(source: Source, ids: Sequence[str]) -> list[tuple[str, str]]:
    """The ids of the messages that these memories were distilled from, each with the memory's first wording."""
    return [(row["message"], row["memory"]) for row in source.rows(SOURCE_MESSAGES, ids=list(ids))]


def distilled_from(source: Source, message: str) -> list[str]:
    """The ids of the memories that a message yielded in its own scope."""
    return [row["id"] for row in source.rows(DISTILLED_FROM, id=message)]


def merge_sources(tx: Transaction, id: str) -> dict[str, bool]:
    """By id, the sources of a merge or a consolidation, and whether each is still hidden by it."""
    return {row["id"]: bool(row["hidden"]) for row in tx.rows(MERGE_SOURCES, id=id)}


def forget_reasons(tx: Transaction, ids: Sequence[str]) -> list[str]:
    """Remove from the past of what these memories retired why they did, as that may quote them.

    Return its ids, and those of the memories whose verdicts on them, even undone ones, give a reason.
    """
    return [row["id"] for row in tx.rows(FORGET_REASONS, ids=list(ids))]


def drop_checkpoints(tx: Transaction, session: str, start: int) -> None:
    """Remove those that reach this position. The next prompt that needs one makes it anew."""
    tx.rows(DROP_CHECKPOINTS, id=session, start=start)


def drop_handoffs(tx: Transaction, session: str, *, keep_live: bool) -> None:
    tx.rows(DROP_HANDOFFS, id=session, keep_live=keep_live)


def half_erased(source: Source) -> list[str]:
    """The ids of the merges that outlasted the erasure of a source, and of memories that were left with no text."""
    return [row["id"] for row in source.rows(HALF_ERASED)]


def drop_speakers(tx: Transaction, authors: Sequence[str]) -> None:
    """Those of them who have no message left."""
    tx.rows(DROP_SPEAKERS, names=sorted(set(authors)))


def drop_session(tx: Transaction, session: str) -> None:
    tx.rows(DROP_SESSION, id=session)
    jobs.cancel(tx, [session], ["distil"])


def sessions_after(source: Source, after: str, before: datetime, limit: int) -> dict[str, bool]:
    """One scope's, in the order of their ids: whether each was last active before then."""
    return {row["id"]: row["idle"] for row in source.rows(IDLE_SESSIONS, after=after, before=before, limit=limit)}


def contents(source: Source) -> Counter[str]:
    """Of one scope."""
    return Counter({row["kind"]: row["count"] for row in source.rows(COUNTS)})


def drop_some(tx: Transaction, limit: int) -> bool:
    """Remove part of the scope. True if there may be more. Its name stays until its vectors have gone."""
    for label, statement in DROP_SOME.items():
        if ids := [row["id"] for row in tx.rows(statement, limit=limit)]:
            jobs.enqueue(tx, ids if label == "Record" else [], ["index"], "bulk")
            note_erasure(tx, [], parts=ids if label == "Record" else [], scope=True)
            return True
    note_erasure(tx, [], scope=True)
    tx.rows(DROP_JOBS)
    tx.rows(FORGET_RULES)
    drop_if_empty(tx)
    return False
