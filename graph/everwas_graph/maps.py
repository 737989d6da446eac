"""Pieces of the graph for drawing. Every read is bounded, so that its cost does not grow with the store."""

from collections.abc import Sequence
from datetime import datetime

from everwas.models.entities import MapEdge, MapNode
from everwas_graph.handles import Reader, visible, within
from everwas_graph.ties import FOLLOWED

_SAMPLE = 2000
"""The best connected entities are chosen among this many."""


def _either(id: str) -> str:
    """Binds `n`. A record that is deleted, or only repeats another, is not drawn."""
    return f"""CALL ({id}) {{
    MATCH (n:Record {{owner: $owner, id: {id}}}) WHERE {visible("n")} AND n.live AND NOT n:Code RETURN n
    UNION ALL
    MATCH (n:Entity {{owner: $owner, id: {id}}}) WHERE {visible("n")} RETURN n
}}"""


STARTS = f"""
RETURN COLLECT {{
    MATCH (s:Scope) USING INDEX s:Scope(owner, scope) WHERE {within("s")}
    WITH s LIMIT 200
    CALL (s) {{
        MATCH (r:Memory) USING INDEX r:Memory(owner, scope, first_recorded_at)
        WHERE r.owner = $owner AND r.scope = s.scope AND r.first_recorded_at IS NOT NULL
          AND r.valid_from <= $until AND r.live
        RETURN r ORDER BY r.owner DESC, r.scope DESC, r.first_recorded_at DESC LIMIT $limit
    }}
    RETURN [r.id] + [(r)-[:MENTIONS]->(e) | e.id][..3] ORDER BY r.first_recorded_at DESC LIMIT $limit
}} AS memories,
COLLECT {{
    MATCH (a)-[f:FACT]->(b) USING INDEX f:FACT(owner, scope)
    WHERE {within("f")} AND f.retracted_at IS NULL AND f.valid_from <= $until
    RETURN [a.id, b.id] LIMIT $limit
}} AS facts,
COLLECT {{
    MATCH (e:Entity) USING INDEX e:Entity(owner, scope, id) WHERE {within("e")} AND e.id IS NOT NULL
    WITH e LIMIT {_SAMPLE}
    WITH e, COUNT {{ (e)<-[:MENTIONS]-() }} AS mentions WHERE mentions > 0
    WITH e ORDER BY mentions DESC LIMIT $limit
    RETURN [e.id] + COLLECT {{ MATCH (e)<-[:MENTIONS]-(r) WHERE r.valid_from <= $until RETURN r.id LIMIT 2 }}
}} AS entities
"""

AROUND = f"""
WITH $id AS id
{_either("id")}
RETURN COLLECT {{
    MATCH (n)-[t:FACT|MENTIONS|{FOLLOWED}]-(m)
    WHERE t.retracted_at IS NULL AND NOT m.id IN $shown AND (m:Entity OR m.live)
      AND coalesce(t.valid_from, m.valid_from, $until) <= $until
    WITH DISTINCT m LIMIT {_SAMPLE}
    RETURN m.id ORDER BY m:Entity DESC, m:Memory DESC, m.valid_from DESC LIMIT $limit
}} AS ids
"""

DRAW = f"""
UNWIND $ids AS id
{_either("id")}
WITH n, id IN $new AS new
RETURN CASE WHEN new THEN {{
    id: n.id, owner: n.owner, scope: n.scope, kind: CASE WHEN n:Entity THEN 'entity' ELSE n.type END,
    type: CASE WHEN n:Entity THEN n.type ELSE n.kind END,
    label: left(coalesce(n.name, CASE WHEN n.title <> '' THEN n.title + ': ' + n.text END, n.text), 200),
    degree: COUNT {{ (n)-[:MENTIONS]-() }}
        + COUNT {{ (n)-[t:FACT|{FOLLOWED}]-(m) WHERE t.retracted_at IS NULL AND (m:Entity OR m.live) }},
    valid_to: toString(n.valid_to),
    valid_from: toString(coalesce(n.valid_from, head(COLLECT {{
        MATCH (n)<-[:MENTIONS]-(r) WITH r LIMIT 200 RETURN r.valid_from ORDER BY r.valid_from LIMIT 1
    }})))
}} END AS node,
COLLECT {{
    MATCH (n)-[t:FACT|MENTIONS|{FOLLOWED}]->(m)
    WHERE t.retracted_at IS NULL AND m.id IN CASE WHEN new THEN $ids ELSE $new END
    WITH n, t, m, CASE type(t) WHEN 'FACT' THEN t ELSE n END AS timed LIMIT 300
    RETURN {{
        id: coalesce(t.id, n.id + ':' + m.id), source: n.id, target: m.id,
        label: coalesce(t.predicate, toLower(type(t))),
        kind: CASE type(t) WHEN 'FACT' THEN 'fact' WHEN 'MENTIONS' THEN 'mention' ELSE 'link' END,
        valid_from: toString(timed.valid_from), valid_to: toString(timed.valid_to),
        record: CASE type(t) WHEN 'FACT' THEN t.source END, evidence: t.evidence, author: t.author
    }}
}} AS edges
"""


def starts(reader: Reader, until: datetime, limit: int) -> list[list[list[str]]]:
    """The latest memories, some facts and the most named entities, each as a few ids that belong together."""
    return list(reader.rows(STARTS, until=until, limit=limit)[0].values())


def around(reader: Reader, id: str, shown: Sequence[str], until: datetime, limit: int) -> list[str] | None:
    """Entities first, then memories. None if there is no such node."""
    rows = reader.rows(AROUND, id=id, shown=list(shown), until=until, limit=limit)
    return rows[0]["ids"] if rows else None


def draw(reader: Reader, new: Sequence[str], shown: Sequence[str]) -> tuple[list[MapNode], list[MapEdge]]:
    """The new nodes, and their edges to each other and to those already shown."""
    rows = reader.rows(DRAW, ids=list({*new, *shown}), new=list(new))
    nodes = [MapNode(**row["node"]) for row in rows if row["node"]]
    drawn = {node.id for node in nodes}.union(shown)
    return nodes, [MapEdge(**edge) for row in rows for edge in row["edges"] if edge["target"] in drawn]
