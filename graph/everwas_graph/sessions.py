"""Sessions: append-only logs of messages."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pydantic import JsonValue

from everwas_graph import outbox, records
from everwas_graph.handles import Reader, Transaction, visible
from everwas_graph.moments import holds
from everwas_graph.outbox import Priority
from everwas_graph.records import Draft

OPEN = """
MERGE (s:Session {owner: $owner, id: $id})
ON CREATE SET s.scope = $scope, s.name = $name, s.length = 0, s.tail = [], s.created_at = $now
RETURN s.length AS length, s.tail AS tail,
       COLLECT { UNWIND $ids AS id MATCH (r:Record {owner: $owner, id: id}) RETURN id } AS stored
"""

ATTACH = """
MATCH (s:Session {owner: $owner, id: $id})
SET s.length = s.length + size($ids), s.tail = (s.tail + $ids)[-2..]
WITH s
UNWIND $ids AS id
MATCH (r:Record {owner: $owner, id: id})
CREATE (s)-[:HAS_MESSAGE]->(r)
"""

ADD_SPEAKERS = """
UNWIND $speakers AS speaker
MERGE (n:Speaker {owner: $owner, head: speaker.head, scope: $scope, key: speaker.key, name: speaker.name})
"""

PAYLOADS = f"""
MATCH (s:Session {{owner: $owner, id: $id}}) WHERE {visible("s")}
RETURN s.length AS length, COLLECT {{
    MATCH (m:Message) WHERE m.owner = $owner AND m.parent = $id AND $start <= m.position < $stop AND {holds("m")}
    RETURN m.payload ORDER BY m.position
}} AS payloads
"""


class Speaker(NamedTuple):
    """One of the names by which a query may ask about an author."""

    head: str
    key: str
    name: str


def append(tx: Transaction, drafts: Sequence[Draft], priority: Priority) -> int:
    """Add the messages not yet in their session. Return how many there were."""
    session = drafts[0].parent
    state = tx.rows(OPEN, id=session, name=drafts[0].session, ids=[draft.id for draft in drafts])[0]
    seen, new = set(state["stored"]), list[Draft]()
    for draft in drafts:
        if draft.id not in seen:
            seen.add(draft.id)
            new.append(replace(draft, position=state["length"] + len(new)))
    if not new:
        return 0
    ids = [draft.id for draft in new]
    records.put(tx, new, priority)
    tx.rows(ATTACH, id=session, ids=ids)
    records.chain(tx, [state["tail"][-1:] + ids])
    outbox.owe(tx, state["tail"], ["index"], priority)
    return len(new)


def add_speakers(tx: Transaction, speakers: Sequence[Speaker]) -> None:
    if speakers:
        tx.rows(ADD_SPEAKERS, speakers=[speaker._asdict() for speaker in speakers])


def payloads(reader: Reader, session: str, start: int, stop: int) -> tuple[list[dict[str, JsonValue]], int] | None:
    """A slice of the log and the log's length, or None if there is no such session."""
    for row in reader.rows(PAYLOADS, id=session, start=start, stop=stop):
        return [json.loads(payload) for payload in row["payloads"]], row["length"]
    return None
