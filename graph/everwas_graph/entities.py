"""Reading entities and the facts between them."""

from collections.abc import Sequence

from everwas._models.entities import Entity, Relation
from everwas_graph.handles import Reader, visible, within
from everwas_graph.projections import current, entity_map, relation_map

_MENTIONED = "COUNT { (e)<-[:MENTIONS]-() } > 0"

GET = f"MATCH (e:Entity {{owner: $owner, id: $id}}) WHERE {visible('e')} RETURN {entity_map('e')} AS entity"

_LISTED = f"{_MENTIONED} AND ($after IS NULL OR [e.scope, e.name, e.id] > $after)"

_PAGE = f"""
WITH DISTINCT e WHERE {_LISTED}
WITH e ORDER BY e.scope, e.name, e.id LIMIT $limit
RETURN {entity_map("e")} AS entity
"""

# A page is read in the index's order, from its cursor on, so it costs the same however long the list is.
LIST = f"""
MATCH (s:Scope) USING INDEX s:Scope(owner, scope) WHERE {within("s")} AND s.scope >= coalesce($after[0], '')
WITH s.scope AS scope, CASE s.scope WHEN $after[0] THEN $after[1] ELSE '' END AS first ORDER BY scope
CALL (scope, first) {{
    MATCH (e:Entity) USING INDEX e:Entity(owner, scope, name)
    WHERE e.owner = $owner AND e.scope = scope AND e.name >= first AND {_LISTED}
    RETURN e ORDER BY e.owner, e.scope, e.name, e.id LIMIT $limit
}}
RETURN {entity_map("e")} AS entity LIMIT $limit
"""

NAMED = f"""
CALL () {{
    MATCH (e:Entity) USING INDEX e:Entity(owner, head, scope)
    WHERE {within("e")} AND e.head = $head AND e.key = $key
    RETURN e
    UNION
    MATCH (a:Alias)-[:ALIAS_OF]->(e) USING INDEX a:Alias(owner, head, scope)
    WHERE {within("a")} AND a.head = $head AND a.key = $key
    RETURN e
}}
{_PAGE}
"""

RELATIONS = f"""
MATCH (e:Entity {{owner: $owner, id: $id}}) WHERE {visible("e")}
MATCH (e)-[f:FACT]-() WHERE {current("f")} AND ($after IS NULL OR [f.predicate, f.id] > $after)
WITH f ORDER BY f.predicate, f.id LIMIT $limit
RETURN {relation_map("f")} AS relation
"""

NEXT_RING = f"""
UNWIND $ring AS id
MATCH (from:Entity {{owner: $owner, id: id}}) WHERE {visible("from")}
MATCH (from)-[f:FACT]-(e) WHERE {current("f")} AND NOT e.id IN $seen
WITH e, collect(f) AS facts ORDER BY size(facts) DESC, e.name LIMIT $limit
RETURN {entity_map("e")} AS entity, [f IN facts[..10] | {relation_map("f")}] AS relations
"""


def get(reader: Reader, entity: str) -> Entity | None:
    rows = reader.rows(GET, id=entity)
    return Entity(**rows[0]["entity"]) if rows else None


def listed(reader: Reader, after: list[str] | None, limit: int) -> list[Entity]:
    return [Entity(**row["entity"]) for row in reader.rows(LIST, after=after, limit=limit)]


def named(reader: Reader, head: str, key: str, after: list[str] | None, limit: int) -> list[Entity]:
    return [Entity(**row["entity"]) for row in reader.rows(NAMED, head=head, key=key, after=after, limit=limit)]


def relations(reader: Reader, entity: str, after: list[str] | None, limit: int) -> list[Relation]:
    return [Relation(**row["relation"]) for row in reader.rows(RELATIONS, id=entity, after=after, limit=limit)]


def next_ring(
    reader: Reader, ring: Sequence[str], seen: Sequence[str], limit: int
) -> list[tuple[Entity, list[Relation]]]:
    """The unseen entities one fact away from the ring, best connected first, with the facts that lead there."""
    rows = reader.rows(NEXT_RING, ring=list(ring), seen=list(seen), limit=limit)
    return [(Entity(**row["entity"]), [Relation(**each) for each in row["relations"]]) for row in rows]
