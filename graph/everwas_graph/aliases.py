"""Aliases. One lasts while a current record states it, and its coming or going relinks what it bears on."""

from collections.abc import Sequence
from dataclasses import dataclass

from everwas_graph import outbox
from everwas_graph.handles import Transaction

# Alias `a` of entity `e` decides what its own key stands for, and makes e's key stand for e.
_SWAYED = """
COLLECT {
    MATCH (same:Entity {owner: $owner, head: a.head, scope: $scope}) USING INDEX same:Entity(owner, head, scope)
    WHERE same.key = a.key
    RETURN same AS other
    UNION
    UNWIND [a, e] AS name
    MATCH (rival:Alias {owner: $owner, head: name.head, scope: $scope})-[:ALIAS_OF]->(other)
    USING INDEX rival:Alias(owner, head, scope)
    WHERE rival.key = name.key AND other <> e
    RETURN other
}
"""

STATE = f"""
UNWIND $aliases AS alias
MATCH (e:Entity {{owner: $owner, id: alias.entity}})
MATCH (r:Record {{owner: $owner, id: alias.source}})
MERGE (e)<-[:ALIAS_OF]-(a:Alias {{owner: $owner, scope: $scope, key: alias.key}})
ON CREATE SET a.name = alias.name, a.head = alias.head, a.recorded_at = $now
MERGE (r)-[:STATES]->(a)
WITH DISTINCT a, e WHERE a.recorded_at = $now
UNWIND {_SWAYED} AS other
MATCH (other)<-[:MENTIONS]-(r)
RETURN collect(DISTINCT r.id) AS swayed
"""

WITHDRAW = f"""
UNWIND $ids AS id
MATCH (:Record {{owner: $owner, id: id}})-[states:STATES]->(a)-[:ALIAS_OF]->(e)
WHERE NOT [id, e.id, a.key] IN $keep
DELETE states
WITH collect(DISTINCT [a, e]) AS pairs
UNWIND pairs AS pair
WITH pair[0] AS a, pair[1] AS e WHERE NOT EXISTS {{ (a)<-[:STATES]-() }}
WITH collect([a, {_SWAYED} + e]) AS gone
FOREACH (a IN [each IN gone | each[0]] | DETACH DELETE a)
WITH gone UNWIND gone AS each UNWIND each[1] AS other
MATCH (other)<-[:MENTIONS]-(r)
RETURN collect(DISTINCT r.id) AS swayed
"""


@dataclass(frozen=True)
class NewAlias:
    entity: str
    name: str
    key: str
    head: str
    source: str


def state(tx: Transaction, aliases: Sequence[NewAlias]) -> None:
    """Note that records state these aliases. Call it before writing those records' mentions."""
    if aliases:
        _relink(tx, tx.rows(STATE, aliases=[vars(alias) for alias in aliases])[0]["swayed"])


def withdraw(tx: Transaction, records: Sequence[str], keep: Sequence[NewAlias] = ()) -> None:
    """These records no longer state their aliases, but for those in `keep`."""
    kept = [[alias.source, alias.entity, alias.key] for alias in keep]
    _relink(tx, tx.rows(WITHDRAW, ids=list(records), keep=kept)[0]["swayed"])


def _relink(tx: Transaction, records: Sequence[str]) -> None:
    outbox.owe(tx, records, ["link"], outbox.priority_for(len(records)))
