"""Reading entities, the facts between them, and bounded pieces of the graph for drawing."""

from collections.abc import Sequence
from datetime import datetime

from everwas.models.entities import Entity, MapEdge, MapNode, Relation
from everwas_graph.cypher import entity_map, holds, match_mentions, relation_map
from everwas_graph.handles import Reader, visible, within
from everwas_graph.verdicts import FOLLOWED

_MATCH_ENTITY = f"MATCH (e:Entity {{owner: $owner, id: $id}}) WHERE {visible('e')}"
_ON_PAGE = f"($after IS NULL OR [e.scope, e.name, e.id] > $after) AND EXISTS {{ {match_mentions('e')} }}"


_ENTITY_MAPS = {past: entity_map("e", past=past) for past in (False, True)}
"""By whether a read is of the past, as are the statements made from it."""

GET = {past: f"{_MATCH_ENTITY} RETURN {entity} AS entity" for past, entity in _ENTITY_MAPS.items()}

# A page is read in the index's order, from its cursor on, so it costs the same however long the list is.
LIST = {
    past: f"""
MATCH (s:Scope) USING INDEX s:Scope(owner, scope) WHERE {within("s")} AND s.scope >= coalesce($after[0], '')
WITH s.scope AS scope, CASE s.scope WHEN $after[0] THEN $after[1] ELSE '' END AS first ORDER BY scope
CALL (scope, first) {{
    MATCH (e:Entity) USING INDEX e:Entity(owner, scope, name)
    WHERE e.owner = $owner AND e.scope = scope AND e.name >= first AND {_ON_PAGE}
    RETURN e ORDER BY e.owner, e.scope, e.name, e.id LIMIT $limit
}}
RETURN {entity} AS entity LIMIT $limit
"""
    for past, entity in _ENTITY_MAPS.items()
}

FIND_BY_NAME = {
    past: f"""
CALL () {{
    MATCH (e:Entity) USING INDEX e:Entity(owner, head, scope)
    WHERE {within("e")} AND e.head = $head AND e.key = $key
    RETURN e
    UNION
    MATCH (a:Alias)-[:ALIAS_OF]->(e) USING INDEX a:Alias(owner, head, scope)
    WHERE {within("a")} AND a.head = $head AND a.key = $key
    RETURN e
}}
WITH e WHERE {_ON_PAGE}
WITH e ORDER BY e.scope, e.name, e.id LIMIT $limit
RETURN {entity} AS entity
"""
    for past, entity in _ENTITY_MAPS.items()
}

RELATIONS = f"""
{_MATCH_ENTITY}
MATCH (e)-[f:FACT]-() WHERE {holds("f")} AND ($after IS NULL OR [f.predicate, f.id] > $after)
WITH f ORDER BY f.predicate, f.id LIMIT $limit
RETURN {relation_map("f")} AS relation
"""

TIMELINE = f"""
{_MATCH_ENTITY}
MATCH (e)-[f:FACT]-() WHERE {holds("f")} AND ($predicate IS NULL OR f.predicate = $predicate)
    AND ($after IS NULL OR f.valid_from > $after[0] OR (f.valid_from >= $after[0] AND f.id > $after[1]))
WITH f ORDER BY f.valid_from.epochSeconds, f.valid_from.nanosecond, f.id LIMIT $limit
RETURN {relation_map("f")} AS relation
"""

NEXT_RING = {
    past: f"""
UNWIND $ring AS id
MATCH (from:Entity {{owner: $owner, id: id}}) WHERE {visible("from")}
MATCH (from)-[f:FACT]-(e) WHERE {holds("f")} AND NOT e.id IN $seen
WITH e, collect(f) AS facts ORDER BY size(facts) DESC, e.name LIMIT $limit
RETURN {entity} AS entity, [f IN facts[..10] | {relation_map("f")}] AS relations
"""
    for past, entity in _ENTITY_MAPS.items()
}


def get_entity(reader: Reader, entity: str) -> Entity | None:
    rows = reader.rows(GET[reader.selection.moment.past], id=entity)
    return Entity(**rows[0]["entity"]) if rows else None


def list_entities(reader: Reader, after: list[str] | None, limit: int) -> list[Entity]:
    """The entities that some record mentions, by scope, name and id. `after` is those three of the last one seen."""
    rows = reader.rows(LIST[reader.selection.moment.past], after=after, limit=limit)
    return [Entity(**row["entity"]) for row in rows]


def find_by_name(reader: Reader, head: str, key: str, after: list[str] | None, limit: int) -> list[Entity]:
    """Like `list_entities`, for those that have a name or an alias with this key."""
    rows = reader.rows(FIND_BY_NAME[reader.selection.moment.past], head=head, key=key, after=after, limit=limit)
    return [Entity(**row["entity"]) for row in rows]


def list_relations(reader: Reader, entity: str, after: list[str] | None, limit: int) -> list[Relation]:
    """The facts that hold of an entity, by predicate and id. `after` is those two of the last one seen."""
    return [Relation(**row["relation"]) for row in reader.rows(RELATIONS, id=entity, after=after, limit=limit)]


def timeline(
    reader: Reader, entity: str, predicate: str | None, after: Sequence[object] | None, limit: int
) -> list[Relation]:
    """Its facts in the order in which they began. `after` is a time and an id."""
    rows = reader.rows(TIMELINE, id=entity, predicate=predicate, after=after, limit=limit)
    return [Relation(**row["relation"]) for row in rows]


def next_ring(
    reader: Reader, ring: Sequence[str], seen: Sequence[str], limit: int
) -> list[tuple[Entity, list[Relation]]]:
    """The unseen entities one fact away from the ring, best connected first, with the facts that lead there."""
    rows = reader.rows(NEXT_RING[reader.selection.moment.past], ring=list(ring), seen=list(seen), limit=limit)
    return [(Entity(**row["entity"]), [Relation(**fields) for fields in row["relations"]]) for row in rows]


# Maps: pieces of the graph for drawing. Every read is bounded, so that its cost does not grow with the store.

_SAMPLE = 2000
"""The best connected entities are chosen among this many."""


def _match_node(id: str) -> str:
    """A subquery that binds `n` to the entity or record with this id. Code, duplicates and deletions are not drawn."""
    return f"""CALL ({id}) {{
    MATCH (n:Record {{owner: $owner, id: {id}}}) WHERE {visible("n")} AND n.live AND NOT n:Code RETURN n
    UNION ALL
    MATCH (n:Entity {{owner: $owner, id: {id}}}) WHERE {visible("n")} RETURN n
}}"""


MAP_STARTS = f"""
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

MAP_AROUND = f"""
WITH $id AS id
{_match_node("id")}
RETURN COLLECT {{
    MATCH (n)-[t:FACT|MENTIONS|{FOLLOWED}]-(m)
    WHERE t.retracted_at IS NULL AND NOT m.id IN $shown AND (m:Entity OR m.live)
      AND coalesce(t.valid_from, m.valid_from, $until) <= $until
    WITH DISTINCT m LIMIT {_SAMPLE}
    RETURN m.id ORDER BY m:Entity DESC, m:Memory DESC, m.valid_from DESC LIMIT $limit
}} AS ids
"""

DRAW_MAP = f"""
UNWIND $ids AS id
{_match_node("id")}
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


def map_starts(reader: Reader, until: datetime, limit: int) -> list[list[list[str]]]:
    """The latest memories, some facts and the most named entities, each as a few ids that belong together."""
    return list(reader.rows(MAP_STARTS, until=until, limit=limit)[0].values())


def map_around(reader: Reader, id: str, shown: Sequence[str], until: datetime, limit: int) -> list[str] | None:
    """The ids of a node's neighbours that are not shown yet: entities first, then memories. None if it is not found."""
    rows = reader.rows(MAP_AROUND, id=id, shown=list(shown), until=until, limit=limit)
    return rows[0]["ids"] if rows else None


def draw_map(reader: Reader, new: Sequence[str], shown: Sequence[str]) -> tuple[list[MapNode], list[MapEdge]]:
    """The new nodes, and their edges to each other and to those already shown."""
    rows = reader.rows(DRAW_MAP, ids=list({*new, *shown}), new=list(new))
    nodes = [MapNode(**row["node"]) for row in rows if row["node"]]
    drawn = {node.id for node in nodes}.union(shown)
    return nodes, [MapEdge(**edge) for row in rows for edge in row["edges"] if edge["target"] in drawn]
