"""Categories. A memory names its own in a property, so that its versions keep it."""

from collections.abc import Sequence

from everwas.models.memories import Category
from everwas_graph.handles import Source, Transaction, visible, within
from everwas_graph.moments import holds
from everwas_graph.projections import projection

_MEMBERS = (
    "MATCH (r:Memory {owner: $owner, scope: c.scope, category: c.name}) USING INDEX r:Memory(owner, scope, category)"
)
_CATEGORY = projection("c", Category, memories=f"COUNT {{ {_MEMBERS} WHERE {holds('r')} }}")
_IN_SCOPE = f"MATCH (c:Category) USING INDEX c:Category(owner, scope) WHERE {within('c')} AND c.retracted_at IS NULL"
_ANY = f"MATCH (c:Category {{owner: $owner, id: $id}}) WHERE {visible('c')}"
_ONE = f"{_ANY} AND c.retracted_at IS NULL"

PUT = "MERGE (c:Category {owner: $owner, id: $id}) SET c += $fields, c.scope = $scope"
GET = f"{_ANY} AND ($deleted OR c.retracted_at IS NULL) RETURN {_CATEGORY} AS category"
DELETE = f"{_ONE} SET c.retracted_at = $now"
DESCRIBED = f"{_IN_SCOPE} RETURN c.name AS name, c.description AS description ORDER BY name"
MEMBERS = f"{_ONE} {_MEMBERS} RETURN collect(r.id) AS ids"

# Its members are those whose last version before the deletion names it.
RESTORE = f"""
{_ANY} AND c.retracted_at IS NOT NULL
WITH c, c.retracted_at AS deleted
REMOVE c.retracted_at
WITH c, deleted
MATCH (r:Memory) USING INDEX r:Memory(owner, scope, first_recorded_at)
WHERE r.owner = $owner AND r.scope = $scope AND r.first_recorded_at < deleted
  AND r.recorded_at >= deleted AND r.sorted_by_hand IS NULL
WITH c, r, head(COLLECT {{
    MATCH (r)-[:WAS]->(v) WHERE v.recorded_at < deleted RETURN v ORDER BY v.version DESC LIMIT 1
}}) AS was
WHERE was.category = c.name
RETURN r.id AS id, was.sorted_by_hand AS by_hand
"""

LIST = f"""
{_IN_SCOPE} AND ($after IS NULL OR [c.scope, c.name] > $after)
WITH c ORDER BY c.scope, c.name LIMIT $limit
RETURN {_CATEGORY} AS category
"""

# Asking for `all` gives up the choices made by hand.
TO_SORT = """
MATCH (r:Memory) USING INDEX r:Memory(owner, scope, first_recorded_at)
WHERE r.owner = $owner AND r.scope = $scope AND r.first_recorded_at IS NOT NULL AND r.live
  AND CASE $which WHEN 'unsorted' THEN r.category IS NULL WHEN 'automatic' THEN r.sorted_by_hand IS NULL ELSE true END
FOREACH (_ IN CASE WHEN r.sorted_by_hand THEN [1] ELSE [] END | REMOVE r.sorted_by_hand)
RETURN collect(r.id) AS ids
"""

SORTABLE = """
UNWIND $ids AS id
MATCH (r:Record {owner: $owner, id: id}) WHERE r.live AND r.sorted_by_hand IS NULL
RETURN id, r.text AS text, r.category AS category
"""


def put(tx: Transaction, id: str, fields: dict[str, str | None]) -> None:
    tx.rows(PUT, id=id, fields=fields)


def get(source: Source, id: str, *, deleted: bool = False) -> Category | None:
    """With `deleted`, even one that has been deleted."""
    return next((Category(**row["category"]) for row in source.rows(GET, id=id, deleted=deleted)), None)


def delete(tx: Transaction, id: str) -> None:
    tx.rows(DELETE, id=id)


def restore(tx: Transaction, id: str) -> dict[str, bool | None]:
    """Undo a deletion. Return its former members that nobody has placed since, each with its `sorted_by_hand`."""
    return {row["id"]: row["by_hand"] for row in tx.rows(RESTORE, id=id)}


def listed(source: Source, after: list[str] | None, limit: int) -> list[Category]:
    return [Category(**row["category"]) for row in source.rows(LIST, after=after, limit=limit)]


def described(source: Source) -> dict[str, str]:
    """One scope's descriptions, by name."""
    return {row["name"]: row["description"] for row in source.rows(DESCRIBED)}


def members(tx: Transaction, id: str) -> list[str]:
    """The ids of its memories, deleted ones included."""
    return list(tx.rows(MEMBERS, id=id)[0]["ids"])


def to_sort(tx: Transaction, which: str) -> list[str]:
    return list(tx.rows(TO_SORT, which=which)[0]["ids"])


def sortable(source: Source, ids: Sequence[str]) -> dict[str, tuple[str, str | None]]:
    """The text and category of those of the memories whose category nobody has chosen."""
    return {row["id"]: (row["text"], row["category"]) for row in source.rows(SORTABLE, ids=list(ids))}
