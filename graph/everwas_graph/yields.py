"""The memories that sessions yield, and those that a new session is told of."""

from collections.abc import Sequence
from typing import Literal

from everwas.models.memories import Memory
from everwas_graph.handles import Source, Transaction, visible, within
from everwas_graph.moments import holds
from everwas_graph.projections import record_map, to_memory

ADD = """
MATCH (s:Session {owner: $owner, id: $id})
UNWIND $ids AS id
MATCH (r:Record {owner: $owner, id: id})
MERGE (s)-[y:YIELDED]->(r) ON CREATE SET y.recorded_at = $now
"""

REMOVE = """
MATCH (r:Record {owner: $owner, id: $memory})<-[y:YIELDED]-(s) WHERE s.id = $id DELETE y
"""

OF_SESSION = f"""
MATCH (:Session {{owner: $owner, id: $id}})-[:YIELDED]->(y) WHERE y.retracted_at IS NULL AND {visible("y")}
MATCH (r:Record {{owner: $owner, id: coalesce(y.duplicate_of, y.id)}}) WHERE {holds("r")}
WITH DISTINCT r
RETURN {record_map("r")} AS memory ORDER BY r.first_recorded_at, r.sequence
"""

WITHDRAW = """
UNWIND $messages AS id
MATCH (:Record {owner: $owner, id: id})<-[:DERIVED_FROM]-(r)<-[y:YIELDED]-(s)
WHERE s.id = $id AND r.retracted_at IS NULL
DELETE y
RETURN DISTINCT r.id AS id
"""

PERSONAL = """
MATCH (r:Memory {owner: $owner, scope: $scope, session: $name}) USING INDEX r:Memory(owner, scope, session)
WHERE r.source_id IN $left OR r.source_id IN $revived
RETURN collect(CASE WHEN r.source_id IN $left AND r.retracted_at IS NULL THEN r.id END) AS standing,
       collect(CASE WHEN r.source_id IN $revived AND r.reason = $reason THEN r.id END) AS withdrawn
"""

# One that was superseded is left out, since a value can come back.
WORDINGS = """
MATCH (:Session {owner: $owner, id: $id})-[:YIELDED]->(y)
MATCH (r:Record {owner: $owner, id: coalesce(y.duplicate_of, y.id)}) WHERE r.superseded_by IS NULL
RETURN collect(y.wording) AS wordings
"""

LAPSED = f"""
MATCH (:Session {{owner: $owner, id: $id}})-[:YIELDED]->(y) WHERE {visible("y")} AND y.kind <> 'session_summary'
MATCH (r:Record {{owner: $owner, id: coalesce(y.duplicate_of, y.id)}})
WITH y, r, {holds("r")} AS holding
WITH collect(CASE WHEN NOT holding THEN y.text END) AS lapsed, collect(CASE WHEN holding THEN y.text END) AS holding
RETURN [text IN lapsed WHERE NOT text IN holding] AS texts
"""

SESSIONS_OF = """
UNWIND $ids AS id
MATCH (:Record {owner: $owner, id: id})<-[:YIELDED]-(s)
RETURN DISTINCT s.name AS name
"""

# By name too, as the session may have expired.
EVER = """
CALL () {
    MATCH (:Session {owner: $owner, id: $id})-[:YIELDED]->(r) RETURN r
    UNION
    MATCH (r:Memory {owner: $owner, scope: $scope, session: $name}) USING INDEX r:Memory(owner, scope, session)
    RETURN r
}
RETURN r.id AS id
"""

SUMMARIES = """
RETURN head(COLLECT {
    MATCH (r:Memory {owner: $owner, wording: $wording}) USING INDEX r:Memory(owner, wording)
    WHERE r.live AND r.valid_to IS NULL AND r.kind = 'session_summary' RETURN r.id LIMIT 1
}) AS same, head(COLLECT {
    MATCH (r:Record {owner: $owner, id: $own}) WHERE r.live AND r.valid_to IS NULL
    RETURN COUNT { (r)<-[:YIELDED]-() } = 1
}) AS alone
"""

Flag = Literal["pinned", "confirmed", "open_item"]

FLAGGED = {
    flag: f"""
MATCH (s:Scope) USING INDEX s:Scope(owner, scope) WHERE {within("s")}
MATCH (r:Memory {{owner: $owner, scope: s.scope, {flag}: true}}) USING INDEX r:Memory(owner, scope, {flag})
WHERE {holds("r")}
WITH r ORDER BY r.importance DESC, r.valid_from DESC, r.sequence LIMIT $limit
RETURN {record_map("r")} AS memory
"""
    for flag in ("pinned", "confirmed", "open_item")
}


def add(tx: Transaction, session: str, ids: Sequence[str]) -> None:
    if ids:
        tx.rows(ADD, id=session, ids=list(ids))


def remove(tx: Transaction, session: str, memory: str) -> None:
    tx.rows(REMOVE, id=session, memory=memory)


def of_session(source: Source, session: str) -> list[Memory]:
    """Those that still hold, oldest first. A repeat gives the memory that it repeats."""
    return [to_memory(row["memory"]) for row in source.rows(OF_SESSION, id=session)]


def withdraw(tx: Transaction, session: str, messages: Sequence[str]) -> list[str]:
    """Stop counting what came from these messages among the session's yield, and return its ids."""
    return [row["id"] for row in tx.rows(WITHDRAW, id=session, messages=list(messages))] if messages else []


def personal(
    tx: Transaction, name: str, left: Sequence[str], revived: Sequence[str], reason: str
) -> tuple[list[str], list[str]]:
    """In a personal scope: what stands of the messages `left`, and what was withdrawn of the `revived` for `reason`."""
    (row,) = tx.rows(PERSONAL, name=name, left=list(left), revived=list(revived), reason=reason)
    return row["standing"], row["withdrawn"]


def wordings(tx: Transaction, session: str) -> set[str]:
    """Of what the session has yielded, even if it has since been closed or deleted."""
    return set(tx.rows(WORDINGS, id=session)[0]["wordings"])


def lapsed(source: Source, session: str) -> list[str]:
    """The texts of what the session yielded that has been retired, closed or deleted."""
    return list(source.rows(LAPSED, id=session)[0]["texts"])


def sessions_of(tx: Transaction, ids: Sequence[str]) -> list[str]:
    """The names of the sessions that yielded these memories."""
    return [row["name"] for row in tx.rows(SESSIONS_OF, ids=list(ids))]


def ever(tx: Transaction, session: str, name: str) -> list[str]:
    """The ids of all that it has yielded, summaries included."""
    return [row["id"] for row in tx.rows(EVER, id=session, name=name)]


def summaries(tx: Transaction, wording: str, own: str | None) -> tuple[str | None, bool]:
    """The id of a current summary with this wording, and whether `own` is current and only one session's."""
    (row,) = tx.rows(SUMMARIES, wording=wording, own=own)
    return row["same"], bool(row["alone"])


def flagged(source: Source, flag: Flag, limit: int) -> list[Memory]:
    """The current memories with a flag set: the most important first, then the newest."""
    return [to_memory(row["memory"]) for row in source.rows(FLAGGED[flag], limit=limit)]
