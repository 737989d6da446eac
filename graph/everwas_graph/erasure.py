"""Removing documents, sessions and scopes for good. Each goes last, so that an erasure cut short can be repeated."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from everwas._selection import PERSONAL_PREFIX
from everwas_graph import outbox
from everwas_graph.database import Row
from everwas_graph.handles import Source, Transaction, visible, within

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

# Every kind of node that a scope has, with an index that finds it, and the nodes that hang from it.
_CONTENTS = {
    "Record": (["id"], "(n)-[:WAS]->(part)"),
    "Document": (["id"], "(n)-[:WAS]->(part)"),
    "Session": (["id"], "(n)-[:HAS_CHECKPOINT|HANDED_OFF]->(part)"),
    "Entity": (["id"], "(n)<-[:ALIAS_OF]-(part)"),
    **dict.fromkeys(("File", "Collection", "Speaker"), (["name"], "")),
    "Address": (["key"], ""),
    **dict.fromkeys(("SessionEvent", "Repository", "Note", "Category", "Usage", "Run"), (list[str](), "")),
}


def _all(label: str) -> str:
    more = _CONTENTS[label][0]
    conditions = "".join(f" AND n.{each} IS NOT NULL" for each in more)
    index = ", ".join(["owner", "scope", *more])
    found = f"MATCH (n:{label}) USING INDEX n:{label}({index})"
    return f"{found} WHERE n.owner = $owner AND n.scope = $first_scope{conditions}"


DROP_SOME = {
    label: f"""
{_all(label)}
WITH n, n.id AS id LIMIT $limit
{f"CALL (n) {{ MATCH {parts} DETACH DELETE part }}" if parts else ""}
DETACH DELETE n RETURN id
"""
    for label, (_, parts) in _CONTENTS.items()
}

COUNTS = f"""
CALL () {{
    {_all("Record")} RETURN n.type AS kind
    UNION ALL {_all("Document")} RETURN 'document' AS kind
    UNION ALL {_all("Session")} RETURN 'session' AS kind
    UNION ALL MATCH (s:Scope) USING INDEX s:Scope(owner, scope) WHERE {within("s")} RETURN 'scope' AS kind
}}
RETURN kind, count(*) AS count
"""

DROP_JOBS = "MATCH (j:Job {owner: $owner, scope: $scope}) WHERE j.step <> 'index' DETACH DELETE j"

FORGET_RULES = "MATCH (s:Scope {owner: $owner, scope: $scope}) REMOVE s.auto_retire, s.single_valued"

VACATE = f"""
MATCH (s:Scope {{owner: $owner, scope: $scope}}) USING INDEX s:Scope(owner, scope)
WHERE s.auto_retire IS NULL AND s.single_valued IS NULL
  AND NOT EXISTS {{ MATCH (j:Job {{owner: $owner, scope: $scope}}) USING INDEX j:Job(owner, scope) }}
  {" ".join(f"AND NOT EXISTS {{ {_all(label)} }}" for label in _CONTENTS)}
DELETE s
"""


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


def drop_speakers(tx: Transaction, authors: Sequence[str]) -> None:
    """Those of them who have no message left."""
    tx.rows(DROP_SPEAKERS, names=sorted(set(authors)))


def drop_session(tx: Transaction, session: str) -> None:
    tx.rows(DROP_SESSION, id=session)
    outbox.cancel(tx, [session], ["distil"])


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
            outbox.owe(tx, ids if label == "Record" else [], ["index"], "bulk")
            return True
    tx.rows(DROP_JOBS)
    tx.rows(FORGET_RULES)
    vacate(tx)
    return False


def vacate(tx: Transaction) -> None:
    """Forget the scope itself if nothing is left in it. The transaction must do no more."""
    tx.rows(VACATE)
