"""What carries over between sessions: handoffs, working memory, and distilled memories."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal

from everwas.models.handoffs import Handoff, Note
from everwas.models.memories import Memory
from everwas_graph.cypher import END_OF_TIME, holds, projection, record_map, to_memory
from everwas_graph.handles import Source, Transaction, visible, within

# Handoffs. One that is replaced or cleaned up is retracted, and kept.


_HANDOFF = projection("h", Handoff, skip=["redacted"])

PUT = """
MATCH (s:Session {owner: $owner, id: $id})
FOREACH (old IN [(s)-[:HANDED_OFF]->(h) WHERE h.live | h] | SET old.retracted_at = $now, old.live = null)
CREATE (s)-[:HANDED_OFF]->(h:Handoff)
SET h = $fields, h.owner = $owner, h.live = true, h.recorded_at = $now
"""

OF_SESSION = f"""
MATCH (:Session {{owner: $owner, id: $id}})-[:HANDED_OFF]->(h) WHERE h.live AND {visible("h")}
RETURN {_HANDOFF} AS handoff
"""

EVER = f"MATCH (:Session {{owner: $owner, id: $id}})-[:HANDED_OFF]->(h) RETURN {_HANDOFF} AS handoff"

REWORD = "MATCH (:Session {owner: $owner, id: $id})-[:HANDED_OFF]->(h) WHERE h.id = $handoff SET h += $fields"

_NEWEST = f"""
MATCH (h:Handoff) USING INDEX h:Handoff(owner, scope, live)
WHERE {within("h")} AND h.live IS NOT NULL AND (h.created_at < $before OR h.created_at = $before AND h.id < $last)
WITH h ORDER BY h.created_at DESC, h.id DESC
"""

LIST = f"{_NEWEST} LIMIT $limit RETURN {_HANDOFF} AS handoff"

CLEAN_UP = f"{_NEWEST} SKIP $keep SET h.retracted_at = $now, h.live = null RETURN count(h) AS removed"


def put_handoff(tx: Transaction, session: str, handoff: Handoff) -> None:
    tx.rows(PUT, id=session, fields=handoff.model_dump(exclude={"redacted"}))


def session_handoff(source: Source, session: str) -> Handoff | None:
    return next((Handoff(**row["handoff"]) for row in source.rows(OF_SESSION, id=session)), None)


def all_handoff_lines(tx: Transaction, session: str) -> set[str]:
    """Every line of its handoffs, with those that were replaced or cleaned up."""
    found = (Handoff(**row["handoff"]) for row in tx.rows(EVER, id=session))
    return {line for each in found for line in (each.what, *each.next, *each.blockers, *each.artifacts)}


def reword_handoff(tx: Transaction, session: str, handoff: str, fields: Mapping[str, object]) -> None:
    tx.rows(REWORD, id=session, handoff=handoff, fields=dict(fields))


def list_handoffs(source: Source, after: tuple[datetime, str] | None, limit: int) -> list[Handoff]:
    """Newest first."""
    before, last = after or (END_OF_TIME, "")
    return [Handoff(**row["handoff"]) for row in source.rows(LIST, before=before, last=last, limit=limit)]


def clean_up_handoffs(tx: Transaction, keep: int) -> int:
    return int(tx.rows(CLEAN_UP, before=END_OF_TIME, last="", keep=keep)[0]["removed"])


# Working memory: a scope's few notes. They are a scratch pad, so one that goes is gone.


LIST_NOTES = f"""
MATCH (n:Note) USING INDEX n:Note(owner, scope) WHERE {within("n")}
RETURN {projection("n", Note)} AS note ORDER BY n.place
"""

REPLACE_NOTES = """
CALL () { MATCH (n:Note {owner: $owner, scope: $scope}) DELETE n }
UNWIND range(0, size($notes) - 1) AS place
CREATE (n:Note) SET n = $notes[place], n.owner = $owner, n.place = place
"""


def list_notes(source: Source) -> list[Note]:
    return [Note(**row["note"]) for row in source.rows(LIST_NOTES)]


def replace_notes(tx: Transaction, notes: Sequence[Note]) -> None:
    """They are listed in this order."""
    tx.rows(REPLACE_NOTES, notes=[dict(note) for note in notes])


# The memories that sessions yield, and those that a new session is told of.


ADD_DISTILLED = """
MATCH (s:Session {owner: $owner, id: $id})
UNWIND $ids AS id
MATCH (r:Record {owner: $owner, id: id})
MERGE (s)-[y:YIELDED]->(r) ON CREATE SET y.recorded_at = $now
"""

REMOVE_DISTILLED = """
MATCH (r:Record {owner: $owner, id: $memory})<-[y:YIELDED]-(s) WHERE s.id = $id DELETE y
"""

DISTILLED_FROM = f"""
MATCH (:Session {{owner: $owner, id: $id}})-[:YIELDED]->(y) WHERE y.retracted_at IS NULL AND {visible("y")}
MATCH (r:Record {{owner: $owner, id: coalesce(y.duplicate_of, y.id)}}) WHERE {holds("r")}
WITH DISTINCT r
RETURN {record_map("r")} AS memory ORDER BY r.first_recorded_at, r.sequence
"""

WITHDRAW_DISTILLED = """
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
EVER_DISTILLED = """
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


def add_distilled(tx: Transaction, session: str, ids: Sequence[str]) -> None:
    if ids:
        tx.rows(ADD_DISTILLED, id=session, ids=list(ids))


def remove_distilled(tx: Transaction, session: str, memory: str) -> None:
    tx.rows(REMOVE_DISTILLED, id=session, memory=memory)


def distilled_from(source: Source, session: str) -> list[Memory]:
    """Those that still hold, oldest first. A repeat gives the memory that it repeats."""
    return [to_memory(row["memory"]) for row in source.rows(DISTILLED_FROM, id=session)]


def withdraw_distilled(tx: Transaction, session: str, messages: Sequence[str]) -> list[str]:
    """Stop counting what came from these messages among the session's yield, and return its ids."""
    return [row["id"] for row in tx.rows(WITHDRAW_DISTILLED, id=session, messages=list(messages))] if messages else []


def personal_memories(
    tx: Transaction, name: str, left: Sequence[str], revived: Sequence[str], reason: str
) -> tuple[list[str], list[str]]:
    """In a personal scope: what stands of the messages `left`, and what was withdrawn of the `revived` for `reason`."""
    (row,) = tx.rows(PERSONAL, name=name, left=list(left), revived=list(revived), reason=reason)
    return row["standing"], row["withdrawn"]


def distilled_wordings(tx: Transaction, session: str) -> set[str]:
    """Of what the session has yielded, even if it has since been closed or deleted."""
    return set(tx.rows(WORDINGS, id=session)[0]["wordings"])


def ended_texts(source: Source, session: str) -> list[str]:
    """The texts of what the session yielded that has been retired, closed or deleted."""
    return list(source.rows(LAPSED, id=session)[0]["texts"])


def sessions_of(tx: Transaction, ids: Sequence[str]) -> list[str]:
    """The names of the sessions that yielded these memories."""
    return [row["name"] for row in tx.rows(SESSIONS_OF, ids=list(ids))]


def all_distilled_ids(tx: Transaction, session: str, name: str) -> list[str]:
    """The ids of all that it has yielded, summaries included."""
    return [row["id"] for row in tx.rows(EVER_DISTILLED, id=session, name=name)]


def find_summary(tx: Transaction, wording: str, own: str | None) -> tuple[str | None, bool]:
    """The id of a current summary with this wording, and whether `own` is current and only one session's."""
    (row,) = tx.rows(SUMMARIES, wording=wording, own=own)
    return row["same"], bool(row["alone"])


def flagged_memories(source: Source, flag: Flag, limit: int) -> list[Memory]:
    """The current memories with a flag set: the most important first, then the newest."""
    return [to_memory(row["memory"]) for row in source.rows(FLAGGED[flag], limit=limit)]
