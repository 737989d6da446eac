"""What carries over between sessions: handoffs, working memory, and distilled memories."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from everwas.models.handoffs import Handoff, Note
from everwas.models.memories import Memory
from everwas.selection import digest
from everwas_graph import jobs
from everwas_graph.cypher import END_OF_TIME, holds, learned_in, projection, record_map, to_memory
from everwas_graph.handles import Source, Transaction, visible, within

# Handoffs. One that is replaced or cleaned up is retracted, and kept.


_HANDOFF = projection("h", Handoff, skip=["redacted"])

PUT_HANDOFF = """
MATCH (s:Session {owner: $owner, id: $id})
FOREACH (old IN [(s)-[:HANDED_OFF]->(h) WHERE h.live | h] | SET old.retracted_at = $now, old.live = null)
CREATE (s)-[:HANDED_OFF]->(h:Handoff)
SET h = $fields, h.owner = $owner, h.live = true, h.recorded_at = $now
"""

SESSION_HANDOFF = f"""
MATCH (:Session {{owner: $owner, id: $id}})-[:HANDED_OFF]->(h) WHERE h.live AND {visible("h")}
RETURN {_HANDOFF} AS handoff
"""

ALL_HANDOFFS = f"MATCH (:Session {{owner: $owner, id: $id}})-[:HANDED_OFF]->(h) RETURN {_HANDOFF} AS handoff"

REWORD_HANDOFF = "MATCH (:Session {owner: $owner, id: $id})-[:HANDED_OFF]->(h) WHERE h.id = $handoff SET h += $fields"

_NEWEST = f"""
MATCH (h:Handoff) USING INDEX h:Handoff(owner, scope, live)
WHERE {within("h")} AND h.live IS NOT NULL AND (h.created_at < $before OR h.created_at = $before AND h.id < $last)
WITH h ORDER BY h.created_at DESC, h.id DESC
"""

LIST_HANDOFFS = f"{_NEWEST} LIMIT $limit RETURN {_HANDOFF} AS handoff"

CLEAN_UP_HANDOFFS = f"{_NEWEST} SKIP $keep SET h.retracted_at = $now, h.live = null RETURN count(h) AS removed"


def put_handoff(tx: Transaction, session: str, handoff: Handoff) -> None:
    """Store a session's handoff. The one before is retracted, and kept."""
    tx.rows(PUT_HANDOFF, id=session, fields=handoff.model_dump(exclude={"redacted"}))


def session_handoff(source: Source, session: str) -> Handoff | None:
    """Return a session's current handoff, if it has one."""
    return next((Handoff(**row["handoff"]) for row in source.rows(SESSION_HANDOFF, id=session)), None)


def all_handoff_lines(tx: Transaction, session: str) -> set[str]:
    """Return every line of a session's handoffs, with those that were replaced or cleaned up."""
    found = (Handoff(**row["handoff"]) for row in tx.rows(ALL_HANDOFFS, id=session))
    return {line for old in found for line in (old.what, *old.next, *old.blockers, *old.artifacts)}


def reword_handoff(tx: Transaction, session: str, handoff: str, fields: Mapping[str, object]) -> None:
    """Change a handoff's text in place, as erasing must."""
    tx.rows(REWORD_HANDOFF, id=session, handoff=handoff, fields=dict(fields))


def list_handoffs(source: Source, after: tuple[datetime, str] | None, limit: int) -> list[Handoff]:
    """Return the current handoffs, newest first."""
    before, last = after or (END_OF_TIME, "")
    return [Handoff(**row["handoff"]) for row in source.rows(LIST_HANDOFFS, before=before, last=last, limit=limit)]


def clean_up_handoffs(tx: Transaction, keep: int) -> int:
    """Retract all but the newest handoffs, and return how many."""
    return int(tx.rows(CLEAN_UP_HANDOFFS, before=END_OF_TIME, last="", keep=keep)[0]["removed"])


# Working memory: a scope's few notes. They are a scratch pad, so one that goes is gone.


LOADED_NOTES = {"Task": 0.95, "Blocker": 0.9, "Next": 0.8, "Artifact": 0.7}
"""The label that each part of a handoff gets as a note, and its importance."""

LIST_NOTES = f"""
MATCH (n:Note) USING INDEX n:Note(owner, scope) WHERE {within("n")}
RETURN {projection("n", Note)} AS note ORDER BY n.place
"""

REPLACE_NOTES = """
CALL () { MATCH (n:Note {owner: $owner, scope: $scope}) DELETE n }
UNWIND range(0, size($notes) - 1) AS place
CREATE (n:Note) SET n = $notes[place], n.owner = $owner, n.place = place
"""


def note_id(scope: str, text: str) -> str:
    return digest("note", scope, text)


def loaded_note_ids(scope: str, lines: Collection[str]) -> list[str]:
    """The ids that notes loaded from these lines of a handoff would have, whichever part each line is in."""
    return [note_id(scope, f"{label}: {line}") for label in LOADED_NOTES for line in lines]


def list_notes(source: Source) -> list[Note]:
    """Return a scope's notes in their stored order."""
    return [Note(**row["note"]) for row in source.rows(LIST_NOTES)]


def replace_notes(tx: Transaction, notes: Sequence[Note]) -> None:
    """Make these the scope's notes, in this order. They are a scratch pad, so the others are gone for good."""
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

MADE_FROM = """
UNWIND $messages AS id
MATCH (:Record {owner: $owner, id: id})<-[:DERIVED_FROM]-(r) WHERE r.live
RETURN DISTINCT r.id AS id
"""

WITHDRAWN = """
UNWIND $messages AS id
MATCH (:Record {owner: $owner, id: id})<-[:DERIVED_FROM]-(r) WHERE r.retracted_at IS NOT NULL AND r.reason = $reason
RETURN DISTINCT r.id AS id
"""

# Withdrawing takes away a memory's YIELDED. A personal one never has that, and is known by its reason.
_NOT_WITHDRAWN = """coalesce(r.reason, '') <> $reason
  AND (r.session IS NULL OR r.source_id IS NOT NULL OR EXISTS { (r)<-[:YIELDED]-() })"""

LEARNED = f"""
MATCH (r:Memory {{owner: $owner, scope: $scope, session: $name}}) USING INDEX r:Memory(owner, scope, session)
WHERE r.kind <> 'session_summary' AND NOT r.open_item AND {_NOT_WITHDRAWN}
WITH r, [(r)-[:DERIVED_FROM]->(m:Message) | m.id] + coalesce(r.source_id, []) AS messages
WHERE r.retracted_at IS NOT NULL OR any(id IN messages WHERE id IN $messages)
UNWIND [r.text] + [(r)-[:WAS]->(v) | v.text] AS text
RETURN DISTINCT text, messages, r.retracted_at IS NOT NULL AS deleted
"""

DELETED_WORDINGS = f"""
UNWIND $claims AS claim
MATCH (r:Memory {{owner: $owner, wording: claim.wording}}) USING INDEX r:Memory(owner, wording)
WHERE r.retracted_at IS NOT NULL AND (r.session = $name OR r.retracted_at > claim.at) AND {_NOT_WITHDRAWN}
RETURN DISTINCT r.wording AS wording
"""

PERSONAL = """
MATCH (r:Memory {owner: $owner, scope: $scope, session: $name}) USING INDEX r:Memory(owner, scope, session)
WHERE r.source_id IN $left OR r.source_id IN $revived
RETURN collect(CASE WHEN r.source_id IN $left AND r.retracted_at IS NULL THEN r.id END) AS standing,
       collect(CASE WHEN r.source_id IN $revived AND r.reason = $reason THEN r.id END) AS withdrawn
"""

# One that was superseded is left out, since a value can come back.
WORDINGS = """
MATCH (:Session {owner: $owner, id: $id})-[:YIELDED]->(y) WHERE y.open_item
MATCH (r:Record {owner: $owner, id: coalesce(y.duplicate_of, y.id)}) WHERE r.superseded_by IS NULL
RETURN collect(y.wording) AS wordings
"""

ENDED_TEXTS = f"""
MATCH (s:Session {{owner: $owner, id: $id}})
{learned_in("s")}
WITH y WHERE {visible("y")} AND y.kind <> 'session_summary'
MATCH (r:Record {{owner: $owner, id: coalesce(y.repeated_claim, y.duplicate_of, y.id)}})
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
ALL_DISTILLED = """
CALL () {
    MATCH (:Session {owner: $owner, id: $id})-[:YIELDED]->(r) RETURN r
    UNION
    MATCH (r:Memory {owner: $owner, scope: $scope, session: $name}) USING INDEX r:Memory(owner, scope, session)
    RETURN r
}
RETURN r.id AS id
"""

FIND_SUMMARY = """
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


class LearnedText(NamedTuple):
    """A wording that a session's memory has or had."""

    text: str
    messages: list[str]
    """The ids of those that it came from."""
    deleted: bool


def add_distilled(tx: Transaction, session: str, ids: Sequence[str]) -> None:
    """Note that these memories were distilled from a session."""
    if ids:
        tx.rows(ADD_DISTILLED, id=session, ids=list(ids))


def remove_distilled(tx: Transaction, session: str, memory: str) -> None:
    """Stop counting a memory among those distilled from a session."""
    tx.rows(REMOVE_DISTILLED, id=session, memory=memory)


def distilled_from(source: Source, session: str) -> list[Memory]:
    """Return a session's distilled memories that still hold, oldest first. A duplicate gives its original."""
    return [to_memory(row["memory"]) for row in source.rows(DISTILLED_FROM, id=session)]


def withdraw_distilled(tx: Transaction, session: str, messages: Sequence[str]) -> list[str]:
    """Detach from a session the memories that were distilled from these messages, and return their ids."""
    return [row["id"] for row in tx.rows(WITHDRAW_DISTILLED, id=session, messages=list(messages))] if messages else []


def hand_over_facts(tx: Transaction, messages: Sequence[str]) -> None:
    """Have the memories of these messages linked again. The messages are about to go, and their facts with them."""
    jobs.enqueue(tx, [row["id"] for row in tx.rows(MADE_FROM, messages=list(messages))], ["link"], "bulk")


def withdrawn_memories(tx: Transaction, messages: Sequence[str], reason: str) -> list[str]:
    """Return the ids of the memories of these messages that were withdrawn for `reason`."""
    return [row["id"] for row in tx.rows(WITHDRAWN, messages=list(messages), reason=reason)] if messages else []


def learned_texts(source: Source, name: str, messages: Sequence[str], reason: str) -> list[LearnedText]:
    """The wordings of a session's memories that came from these messages, or were deleted but not for `reason`."""
    rows = source.rows(LEARNED, scope=source.scope, name=name, messages=list(messages), reason=reason)
    return [LearnedText(**row) for row in rows]


def deleted_wordings(source: Source, name: str, said_at: Mapping[str, datetime], reason: str) -> set[str]:
    """Those of the wording keys with a memory deleted since then, or from this session, and not for `reason`."""
    claims = [{"wording": wording, "at": at} for wording, at in said_at.items()]
    return {row["wording"] for row in source.rows(DELETED_WORDINGS, name=name, claims=claims, reason=reason)}


def personal_memories(
    tx: Transaction, name: str, left: Sequence[str], revived: Sequence[str], reason: str
) -> tuple[list[str], list[str]]:
    """In a personal scope: what stands of the messages `left`, and what was withdrawn of the `revived` for `reason`."""
    (row,) = tx.rows(PERSONAL, name=name, left=list(left), revived=list(revived), reason=reason)
    return row["standing"], row["withdrawn"]


def distilled_wordings(tx: Transaction, session: str) -> set[str]:
    """Return the wording keys of a session's open items, even those since closed or deleted."""
    return set(tx.rows(WORDINGS, id=session)[0]["wordings"])


def ended_texts(source: Source, session: str) -> list[str]:
    """Return the texts of a session's distilled memories that have been retired, closed or deleted."""
    return list(source.rows(ENDED_TEXTS, id=session)[0]["texts"])


def sessions_of(tx: Transaction, ids: Sequence[str]) -> list[str]:
    """Return the names of the sessions from which these memories were distilled."""
    return [row["name"] for row in tx.rows(SESSIONS_OF, ids=list(ids))]


def all_distilled_ids(source: Source, session: str, name: str) -> list[str]:
    """Return the ids of all memories ever distilled from a session, summaries included."""
    return [row["id"] for row in source.rows(ALL_DISTILLED, scope=source.scope, id=session, name=name)]


def find_summary(tx: Transaction, wording: str, own: str | None) -> tuple[str | None, bool]:
    """The id of a current summary with this wording, and whether `own` is current and only one session's."""
    (row,) = tx.rows(FIND_SUMMARY, wording=wording, own=own)
    return row["same"], bool(row["alone"])


def flagged_memories(source: Source, flag: Flag, limit: int) -> list[Memory]:
    """The current memories with a flag set: the most important first, then the newest."""
    return [to_memory(row["memory"]) for row in source.rows(FLAGGED[flag], limit=limit)]
