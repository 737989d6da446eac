"""Finds what an erasure reaches, and removes documents, sessions and scopes for good.

A document, session or scope goes after all that it holds, so an erasure that is cut short can be repeated.
"""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from pydantic import JsonValue

from everwas.models.sessions import Format
from everwas.selection import PERSONAL_PREFIX
from everwas_graph import jobs, nodes, scopes
from everwas_graph.database import Row
from everwas_graph.handles import Source, Transaction, visible, within
from everwas_graph.maintenance.erasure_log import note_erasure

_NO_LIMIT = 2**31

_DOCUMENT = "MATCH (d:Document {owner: $owner, id: $id})"
_SESSION = "MATCH (s:Session {owner: $owner, id: $id})"

CHUNK_IDS = f"{_DOCUMENT}-[:HAS_CHUNK|HAD_CHUNK]->(r) RETURN r.id AS id LIMIT $limit"

DROP_DOCUMENT = f"""
{_DOCUMENT}
WITH d, d.collection AS name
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

MESSAGE_AUTHORS = f"{_SESSION}-[:HAS_MESSAGE]->(r) RETURN r.id AS id, r.author AS author LIMIT $limit"

# A session may have withdrawn a memory that it once gave, and may share a summary or an open item with another session.
DISTILLED_ONLY_BY = f"""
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

KEPT_AFTER_EXPIRY = """
MATCH (r:Memory {owner: $owner, scope: $first_scope, session: $name}) USING INDEX r:Memory(owner, scope, session)
WHERE r.learned_in IS NULL AND NOT EXISTS { (r)<-[:YIELDED]-() }
RETURN r.id AS id
"""

# A personal memory that lacks `learned_in` can still be traced through its message, while that lasts.
_LEARNED_IN = """coalesce(r.learned_in, head(COLLECT {
    MATCH (m:Record {owner: $owner, id: r.source_id}) WHERE m:Message RETURN m.scope
}))"""

PERSONAL_MEMORIES = {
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

ORIGIN_SESSIONS = f"""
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

_STORED_MESSAGE = "RETURN m {.id, .position, .payload, .format, .text, .role, .asks, .follows, .prints} AS message"
ALL_MESSAGES = f"{_SESSION}-[:HAS_MESSAGE]->(m) {_STORED_MESSAGE} ORDER BY m.position"
MESSAGES_BY_ID = f"UNWIND $ids AS id MATCH (m:Record {{owner: $owner, id: id}}) {_STORED_MESSAGE}"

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

_SPANS = "MATCH (:Record {owner: $owner, id: id})<-[t:DERIVED_FROM]-() WHERE t.span IS NOT NULL"

CLAIM_SPANS = f"UNWIND $ids AS id {_SPANS} RETURN DISTINCT id, t.span AS span"

MOVE_SPANS = f"""
UNWIND $moves AS move
WITH move, move.id AS id {_SPANS} AND t.span = move.old
WITH collect([t, move.new]) AS found
UNWIND found AS each
WITH each[0] AS t, each[1] AS span
SET t.span = span
"""

MERGE_SOURCES = """
MATCH (:Record {owner: $owner, id: $id})-[t:DERIVED_FROM]->(s) WHERE t.about IS NOT NULL AND t.retracted_at IS NULL
RETURN s.id AS id, CASE t.about WHEN 'merged' THEN s.retracted_at = t.recorded_at
                   ELSE s.retracted_at IS NULL AND s.valid_to IS NOT NULL END AS hidden
"""

DROP_REASONS = f"""
{_EACH}
MATCH (r)-[:HAS_CLAIM*0..1]->()-[:SUPERSEDES]->(ended)<-[:HAS_CLAIM*0..1]-(old)-[:WAS]->(v)
WHERE v.superseded_by = id AND v.reason IS NOT NULL
SET v.reason = null
RETURN coalesce(old.claim_of, old.id) AS id
UNION
{_EACH}
MATCH (r)-[:HAS_CLAIM*0..1]->()<-[t]-(other:Memory|Claim) WHERE t.reason IS NOT NULL
RETURN coalesce(other.claim_of, other.id) AS id
"""

DROP_CHECKPOINTS = f"{_SESSION}-[:HAS_CHECKPOINT]->(c) WHERE c.through >= $start DETACH DELETE c"

DROP_HANDOFFS = f"{_SESSION}-[:HANDED_OFF]->(h) WHERE h.live IS NULL OR NOT $keep_live DETACH DELETE h"

# A merge had two sources at least, so one with a single source has lost the other.
HALF_ERASED = """
MATCH (r:Memory) USING INDEX r:Memory(owner, scope, first_recorded_at)
WHERE r.owner = $owner AND r.scope = $first_scope AND r.first_recorded_at IS NOT NULL
WITH r, [(r)-[t:DERIVED_FROM]->(s) WHERE t.about IS NOT NULL | s.text] AS sources
WHERE (size(sources) = 1 AND sources[0] <> r.text)
   OR (r.text = '(erased)' AND r.version > 1 AND NOT EXISTS { (r)-[:WAS]->(v) WHERE v.version = 1 })
RETURN r.id AS id
"""

# Erasing a session's memory takes the earlier versions of its summary, or all of it.
SHOWS_ERASURE = f"""
{_SESSION} WHERE {visible("s")}
RETURN (s.summary IS NOT NULL AND NOT EXISTS {{ MATCH (r:Record {{owner: $owner, id: s.summary}}) }}) OR EXISTS {{
    MATCH (r:Memory {{owner: $owner, scope: s.scope, session: s.name}}) USING INDEX r:Memory(owner, scope, session)
    WHERE r.kind = 'session_summary' AND r.version > 1 AND NOT EXISTS {{ (r)-[:WAS]->(v) WHERE v.version = 1 }}
}} AS erased
"""

DROP_SESSION = f"{_SESSION} DETACH DELETE s"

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

COUNT_CONTENTS = f"""
CALL () {{
    {nodes.match_in_scope("Record")} AND NOT n:Claim RETURN n.type AS kind
    UNION ALL {nodes.match_in_scope("Document")} RETURN 'document' AS kind
    UNION ALL {nodes.match_in_scope("Session")} RETURN 'session' AS kind
    UNION ALL MATCH (s:Scope) USING INDEX s:Scope(owner, scope) WHERE {within("s")} RETURN 'scope' AS kind
}}
RETURN kind, count(*) AS count
"""

DROP_JOBS = "MATCH (j:Job {owner: $owner, scope: $scope}) WHERE j.step <> 'index' DETACH DELETE j"

DROP_RULES = "MATCH (s:Scope {owner: $owner, scope: $scope}) REMOVE s.auto_retire, s.single_valued"


class StoredMessage(NamedTuple):
    """A message on any branch of a session."""

    id: str
    position: int
    format: Format
    text: str
    role: str
    asks: bool | None
    follows: str | None
    prints: list[str]
    message: dict[str, JsonValue]


# Documents.


def chunk_ids(source: Source, document: str, limit: int = _NO_LIMIT) -> list[str]:
    """Return the ids of the chunks that a document has or ever had."""
    return [row["id"] for row in source.rows(CHUNK_IDS, id=document, limit=limit)]


def drop_document(tx: Transaction, document: str) -> None:
    """Remove a retracted document that has no chunks left, and its collection if that is now empty."""
    tx.rows(nodes.delete_parts_statement("Document"), ids=[document])
    tx.rows(DROP_DOCUMENT, id=document)


# Sessions.


def sessions_idle_since(source: Source, before: datetime, after: str, limit: int) -> dict[str, bool]:
    """Return the ids that follow `after` among a scope's sessions, and whether each was last active before then."""
    return {row["id"]: row["idle"] for row in source.rows(IDLE_SESSIONS, after=after, before=before, limit=limit)}


def message_authors(source: Source, session: str, limit: int = _NO_LIMIT) -> dict[str, str]:
    """Return the author of each of a session's messages, by the message's id."""
    return {row["id"]: row["author"] for row in source.rows(MESSAGE_AUTHORS, id=session, limit=limit)}


def stored_messages(tx: Transaction, session: str, ids: Sequence[str] = ()) -> dict[str, StoredMessage]:
    """Return all of a session's messages by id, in order, even the cleared ones. Or only those with these `ids`."""
    rows = tx.rows(MESSAGES_BY_ID if ids else ALL_MESSAGES, id=session, ids=list(ids))
    messages = (row["message"] for row in rows)
    return {each["id"]: StoredMessage(message=json.loads(each.pop("payload")), **each) for each in messages}


def erased_messages(tx: Transaction, ids: Sequence[str]) -> dict[str, Row]:
    """Return what is left of these messages, by each fingerprint that they have had."""
    messages = (row["message"] for row in tx.rows(ERASED_MESSAGES, ids=sorted(set(ids))))
    return {fingerprint: message for message in messages for fingerprint in message["prints"]}


def messages_with_context(source: Source, words: Sequence[str]) -> list[tuple[str, str, list[str]]]:
    """Return (scope, session, ids) for the messages that carry recalled context and any of these lower-case words."""
    return [(row["scope"], row["session"], row["ids"]) for row in source.rows(WITH_CONTEXT, words=list(words))]


def move_claim_spans(tx: Transaction, texts: Mapping[str, tuple[str, str]]) -> None:
    """Have each claim's span follow its words from a message's old text to its new one. If they are cut, it goes."""
    moves = []
    for row in tx.rows(CLAIM_SPANS, ids=list(texts)):
        old, new = texts[row["id"]]
        words = old[slice(*row["span"])]
        start = new.find(words)
        moves.append({"id": row["id"], "old": row["span"], "new": [start, start + len(words)] if start >= 0 else None})
    if moves:
        tx.rows(MOVE_SPANS, moves=moves)


def drop_checkpoints(tx: Transaction, session: str, start: int) -> None:
    """Remove the checkpoints that reach this position. The next prompt that needs one makes it anew."""
    tx.rows(DROP_CHECKPOINTS, id=session, start=start)


def drop_handoffs(tx: Transaction, session: str, *, keep_live: bool) -> None:
    tx.rows(DROP_HANDOFFS, id=session, keep_live=keep_live)


def drop_speakers(tx: Transaction, authors: Sequence[str]) -> None:
    """Remove those of these speakers who have no message left."""
    tx.rows(DROP_SPEAKERS, names=sorted(set(authors)))


def drop_session(tx: Transaction, session: str) -> None:
    """Remove a session that has no messages left, with its other parts."""
    tx.rows(nodes.delete_parts_statement("Session"), ids=[session])
    tx.rows(DROP_SESSION, id=session)
    jobs.cancel(tx, [session], ["learn", "distil"])


# Memories, and the sessions that they were distilled from.


def distilled_only_by(source: Source, session: str) -> list[str]:
    """Return the ids of the memories that came from this session and no other."""
    return [row["id"] for row in source.rows(DISTILLED_ONLY_BY, id=session)]


def shows_erasure(source: Source, session: str) -> bool:
    """Tell whether a memory that was distilled from this session has been erased, by any release."""
    return any(row["erased"] for row in source.rows(SHOWS_ERASURE, id=session))


def kept_after_expiry(source: Source, name: str) -> list[str]:
    """Return the ids of the memories that were kept when the session of this name expired."""
    return [row["id"] for row in source.rows(KEPT_AFTER_EXPIRY, name=name)]


def personal_memories(source: Source, scope: str, name: str | None) -> dict[str, list[str]]:
    """Return, by personal scope, the ids of the memories from a scope's sessions, or from the one of this name."""
    rows = source.rows(PERSONAL_MEMORIES[name is not None], personal=PERSONAL_PREFIX, name=name, origin=scope)
    return {row["scope"]: row["ids"] for row in rows}


def origin_sessions(source: Source, ids: Sequence[str]) -> list[tuple[str, str]]:
    """Return the scopes and names of the sessions that gave these memories to a personal scope."""
    return [(row["scope"], row["name"]) for row in source.rows(ORIGIN_SESSIONS, ids=list(ids))]


def source_messages(source: Source, ids: Sequence[str]) -> list[tuple[str, str]]:
    """Return the ids of the messages that these memories were distilled from, each with the memory's first wording."""
    return [(row["message"], row["memory"]) for row in source.rows(SOURCE_MESSAGES, ids=list(ids))]


def distilled_from(source: Source, message: str) -> list[str]:
    """Return the ids of the memories in its own scope that were distilled from a message."""
    return [row["id"] for row in source.rows(DISTILLED_FROM, id=message)]


def merge_sources(tx: Transaction, id: str) -> dict[str, bool]:
    """Return the ids of the sources of a merge or a consolidation, and whether it still hides each."""
    return {row["id"]: bool(row["hidden"]) for row in tx.rows(MERGE_SOURCES, id=id)}


def drop_reasons(tx: Transaction, ids: Sequence[str]) -> list[str]:
    """Remove the reason, which may quote these memories, from the versions of those that they retired.

    Return the ids of those, and of the memories whose verdicts on them, even undone ones, give a reason.
    """
    return [row["id"] for row in tx.rows(DROP_REASONS, ids=list(ids))]


def half_erased_memories(source: Source) -> list[str]:
    """Return the ids of what schema version 1 left behind: merges of an erased source, and memories with no text."""
    return [row["id"] for row in source.rows(HALF_ERASED)]


# Scopes.


def count_contents(source: Source) -> Counter[str]:
    """Count one scope's records by type, its documents and sessions, and the scope itself."""
    return Counter({row["kind"]: row["count"] for row in source.rows(COUNT_CONTENTS)})


def drop_scope_batch(tx: Transaction, limit: int) -> bool:
    """Remove up to `limit` of a scope's nodes with their parts, and tell whether there may be more.

    The scope's name stays until its vectors have gone.
    """
    for label in nodes.scope_indexes():
        if rows := tx.rows(drop_batch_statement(label), limit=limit):
            record_ids = [row["id"] for row in rows if label == "Record"]
            jobs.enqueue(tx, record_ids, ["index"], "bulk")
            note_erasure(tx, [], parts=record_ids, scope=True)
            return True
    note_erasure(tx, [], scope=True)
    tx.rows(DROP_JOBS)
    tx.rows(DROP_RULES)
    scopes.drop_if_empty(tx)
    return False


def drop_batch_statement(label: str) -> str:
    return f"""
{nodes.match_in_scope(label)}
WITH n, n.id AS id LIMIT $limit
{nodes.delete_parts(label, "n")}
DETACH DELETE n RETURN id
"""
