"""Aliases. One lasts while a record states it, unless given by hand. Its coming or going relinks what it bears on."""

from collections.abc import Sequence
from dataclasses import dataclass

from everwas_graph import jobs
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
WITH pair[0] AS a, pair[1] AS e WHERE a.by_hand IS NULL AND NOT EXISTS {{ (a)<-[:STATES]-() }}
WITH collect([a, {_SWAYED} + e]) AS gone
FOREACH (a IN [each IN gone | each[0]] | DETACH DELETE a)
WITH gone UNWIND gone AS each UNWIND each[1] AS other
MATCH (other)<-[:MENTIONS]-(r)
RETURN collect(DISTINCT r.id) AS swayed
"""

# A ruling on a name replaces all that was said of it before.
UNRULE = """
MATCH (a:Alias {owner: $owner, head: $head, scope: $scope})-[:ALIAS_OF]->(e) USING INDEX a:Alias(owner, head, scope)
WHERE a.key = $key
DETACH DELETE a
WITH DISTINCT e MATCH (e)<-[:MENTIONS]-(r)
RETURN collect(DISTINCT r.id) AS swayed
"""

RULE = f"""
MATCH (e:Entity {{owner: $owner, id: $entity}})
CREATE (e)<-[:ALIAS_OF]-(a:Alias {{owner: $owner, scope: $scope, key: $key, name: $name, head: $head,
                                  by_hand: true, merged: $merged, recorded_at: $now}})
WITH a, e UNWIND {_SWAYED} AS other
MATCH (other)<-[:MENTIONS]-(r)
RETURN collect(DISTINCT r.id) AS swayed
"""

HAND_OVER = """
MATCH (old:Entity {owner: $owner, id: $old}), (new:Entity {owner: $owner, id: $new})
CALL (old, new) {
    MATCH (a)-[edge:ALIAS_OF]->(old) WHERE a.by_hand
    DELETE edge CREATE (a)-[:ALIAS_OF]->(new)
}
CALL (old, new) {
    MATCH (r)-[m:MEANS]->(old)
    CREATE (r)-[:MEANS {instead_of: m.instead_of}]->(new) DELETE m
}
"""

MEAN = """
MATCH (old:Entity {owner: $owner, id: $old}), (new:Entity {owner: $owner, id: $new})
UNWIND $ids AS id
MATCH (r:Record {owner: $owner, id: id}) USING INDEX r:Record(owner, id) WHERE EXISTS { (r)-[:MENTIONS]->(old) }
WITH r, new, [(r)-[m:MEANS]->(old) | m] AS earlier, old
FOREACH (id IN [m IN earlier | m.instead_of] + old.id | CREATE (r)-[:MEANS {instead_of: id}]->(new))
FOREACH (m IN earlier | DELETE m)
RETURN collect(r.id) AS moved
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
        relink(tx, tx.rows(STATE, aliases=[vars(alias) for alias in aliases])[0]["swayed"])


def withdraw_aliases(tx: Transaction, records: Sequence[str], keep: Sequence[NewAlias] = ()) -> None:
    """These records no longer state their aliases, but for those in `keep`."""
    kept = [[alias.source, alias.entity, alias.key] for alias in keep]
    relink(tx, tx.rows(WITHDRAW, ids=list(records), keep=kept)[0]["swayed"])


def rule(tx: Transaction, entity: str, name: str, key: str, head: str, *, merged: bool = False) -> list[str]:
    """Have a name stand for an entity, whatever records say. Return the ids of the records that this relinks."""
    (before,) = tx.rows(UNRULE, key=key, head=head)
    (after,) = tx.rows(RULE, entity=entity, name=name, key=key, head=head, merged=merged or None)
    return relink(tx, sorted({*before["swayed"], *after["swayed"]}))


def hand_over(tx: Transaction, old: str, new: str) -> None:
    """Move what was said of one entity by hand to another."""
    tx.rows(HAND_OVER, old=old, new=new)


def mean(tx: Transaction, records: Sequence[str], old: str, new: str) -> list[str]:
    """Have these records mean one entity where they name another. Return those that do name it."""
    return relink(tx, tx.rows(MEAN, ids=list(records), old=old, new=new)[0]["moved"])


def relink(tx: Transaction, records: Sequence[str]) -> list[str]:
    jobs.enqueue(tx, records, ["link"], jobs.priority_for(len(records)))
    return list(records)
