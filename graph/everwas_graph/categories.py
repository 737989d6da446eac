"""Categories. A memory names its own in a property, so that its versions keep it."""

from collections.abc import Sequence

from everwas._models.categories import Category
from everwas_graph.handles import Source, Transaction, visible, within
from everwas_graph.moments import holds
from everwas_graph.projections import projection

_MEMBERS = (
    "MATCH (r:Memory {owner: $owner, scope: c.scope, category: c.name}) USING INDEX r:Memory(owner, scope, category)"
)
_CATEGORY = projection("c", Category, memories=f"COUNT {{ {_MEMBERS} WHERE {holds('r')} }}")
_IN_SCOPE = f"MATCH (c:Category) USING INDEX c:Category(owner, scope) WHERE {within('c')}"
_ONE = f"MATCH (c:Category {{owner: $owner, id: $id}}) WHERE {visible('c')}"

PUT = "MERGE (c:Category {owner: $owner, id: $id}) SET c += $fields, c.scope = $scope"
GET = f"{_ONE} RETURN {_CATEGORY} AS category"
DELETE = f"{_ONE} DELETE c"
DESCRIBED = f"{_IN_SCOPE} RETURN c.name AS name, c.description AS description ORDER BY name"
MEMBERS = f"{_ONE} {_MEMBERS} WHERE r.retracted_at IS NULL RETURN collect(r.id) AS ids"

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


def get(source: Source, id: str) -> Category | None:
    return next((Category(**row["category"]) for row in source.rows(GET, id=id)), None)


def delete(tx: Transaction, id: str) -> None:
    tx.rows(DELETE, id=id)


def listed(source: Source, after: list[str] | None, limit: int) -> list[Category]:
    return [Category(**row["category"]) for row in source.rows(LIST, after=after, limit=limit)]


def described(source: Source) -> dict[str, str]:
    """One scope's descriptions, by name."""
    return {row["name"]: row["description"] for row in source.rows(DESCRIBED)}


def members(tx: Transaction, id: str) -> list[str]:
    return list(tx.rows(MEMBERS, id=id)[0]["ids"])


def to_sort(tx: Transaction, which: str) -> list[str]:
    return list(tx.rows(TO_SORT, which=which)[0]["ids"])


def sortable(source: Source, ids: Sequence[str]) -> dict[str, tuple[str, str | None]]:
    """The text and category of those of the memories whose category nobody has chosen."""
    return {row["id"]: (row["text"], row["category"]) for row in source.rows(SORTABLE, ids=list(ids))}
