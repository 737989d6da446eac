"""Reading entities and the facts between them, at any moment."""

from collections.abc import Callable, Sequence

from everwas.models.entities import Entity, Relation
from everwas_graph.handles import Reader, visible, within
from everwas_graph.moments import holds
from everwas_graph.projections import entity_map, mentioning, relation_map

_ONE = f"MATCH (e:Entity {{owner: $owner, id: $id}}) WHERE {visible('e')}"
_LISTED = f"($after IS NULL OR [e.scope, e.name, e.id] > $after) AND EXISTS {{ {mentioning('e')} }}"


def _both(statement: Callable[[str], str]) -> dict[bool, str]:
    """A statement that returns an entity `e`, by whether it reads the past."""
    return {past: statement(entity_map("e", past=past)) for past in (False, True)}


GET = _both(lambda entity: f"{_ONE} RETURN {entity} AS entity")

# A page is read in the index's order, from its cursor on, so it costs the same however long the list is.
LIST = _both(
    lambda entity: (
        f"""
MATCH (s:Scope) USING INDEX s:Scope(owner, scope) WHERE {within("s")} AND s.scope >= coalesce($after[0], '')
WITH s.scope AS scope, CASE s.scope WHEN $after[0] THEN $after[1] ELSE '' END AS first ORDER BY scope
CALL (scope, first) {{
    MATCH (e:Entity) USING INDEX e:Entity(owner, scope, name)
    WHERE e.owner = $owner AND e.scope = scope AND e.name >= first AND {_LISTED}
    RETURN e ORDER BY e.owner, e.scope, e.name, e.id LIMIT $limit
}}
RETURN {entity} AS entity LIMIT $limit
"""
    )
)

NAMED = _both(
    lambda entity: (
        f"""
CALL () {{
    MATCH (e:Entity) USING INDEX e:Entity(owner, head, scope)
    WHERE {within("e")} AND e.head = $head AND e.key = $key
    RETURN e
    UNION
    MATCH (a:Alias)-[:ALIAS_OF]->(e) USING INDEX a:Alias(owner, head, scope)
    WHERE {within("a")} AND a.head = $head AND a.key = $key
    RETURN e
}}
WITH e WHERE {_LISTED}
WITH e ORDER BY e.scope, e.name, e.id LIMIT $limit
RETURN {entity} AS entity
"""
    )
)

RELATIONS = f"""
{_ONE}
MATCH (e)-[f:FACT]-() WHERE {holds("f")} AND ($after IS NULL OR [f.predicate, f.id] > $after)
WITH f ORDER BY f.predicate, f.id LIMIT $limit
RETURN {relation_map("f")} AS relation
"""

TIMELINE = f"""
{_ONE}
MATCH (e)-[f:FACT]-() WHERE {holds("f")} AND ($predicate IS NULL OR f.predicate = $predicate)
    AND ($after IS NULL OR f.valid_from > $after[0] OR (f.valid_from >= $after[0] AND f.id > $after[1]))
WITH f ORDER BY f.valid_from.epochSeconds, f.valid_from.nanosecond, f.id LIMIT $limit
RETURN {relation_map("f")} AS relation
"""

NEXT_RING = _both(
    lambda entity: (
        f"""
UNWIND $ring AS id
MATCH (from:Entity {{owner: $owner, id: id}}) WHERE {visible("from")}
MATCH (from)-[f:FACT]-(e) WHERE {holds("f")} AND NOT e.id IN $seen
WITH e, collect(f) AS facts ORDER BY size(facts) DESC, e.name LIMIT $limit
RETURN {entity} AS entity, [f IN facts[..10] | {relation_map("f")}] AS relations
"""
    )
)


def get(reader: Reader, entity: str) -> Entity | None:
    rows = reader.rows(GET[reader.selection.moment.past], id=entity)
    return Entity(**rows[0]["entity"]) if rows else None


def listed(reader: Reader, after: list[str] | None, limit: int) -> list[Entity]:
    return [
        Entity(**row["entity"]) for row in reader.rows(LIST[reader.selection.moment.past], after=after, limit=limit)
    ]


def named(reader: Reader, head: str, key: str, after: list[str] | None, limit: int) -> list[Entity]:
    rows = reader.rows(NAMED[reader.selection.moment.past], head=head, key=key, after=after, limit=limit)
    return [Entity(**row["entity"]) for row in rows]


def relations(reader: Reader, entity: str, after: list[str] | None, limit: int) -> list[Relation]:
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
    return [(Entity(**row["entity"]), [Relation(**each) for each in row["relations"]]) for row in rows]
