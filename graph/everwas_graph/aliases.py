"""Entities' aliases, and the corrections that people make to what a name stands for.

An alias lasts while a record states it, unless it was set by hand. When one comes or goes, the records whose names
it bears on are linked again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from everwas_graph import jobs
from everwas_graph.handles import Transaction

# The entities that alias `a` of entity `e` bears on. It decides what its key stands for, and makes e's key mean e.
_AFFECTED_ENTITIES = """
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

ADD_STATED = f"""
UNWIND $aliases AS alias
MATCH (e:Entity {{owner: $owner, id: alias.entity}})
MATCH (r:Record {{owner: $owner, id: alias.source}})
MERGE (e)<-[:ALIAS_OF]-(a:Alias {{owner: $owner, scope: $scope, key: alias.key}})
ON CREATE SET a.name = alias.name, a.head = alias.head, a.recorded_at = $now
MERGE (r)-[:STATES]->(a)
WITH DISTINCT a, e WHERE a.recorded_at = $now
UNWIND {_AFFECTED_ENTITIES} AS other
MATCH (other)<-[:MENTIONS]-(r)
RETURN collect(DISTINCT r.id) AS affected
"""

WITHDRAW_STATED = f"""
UNWIND $ids AS id
MATCH (:Record {{owner: $owner, id: id}})-[states:STATES]->(a)-[:ALIAS_OF]->(e)
WHERE NOT [id, e.id, a.key] IN $keep
DELETE states
WITH collect(DISTINCT [a, e]) AS pairs
UNWIND pairs AS pair
WITH pair[0] AS a, pair[1] AS e WHERE a.by_hand IS NULL AND NOT EXISTS {{ (a)<-[:STATES]-() }}
WITH collect([a, {_AFFECTED_ENTITIES} + e]) AS gone
FOREACH (a IN [each IN gone | each[0]] | DETACH DELETE a)
WITH gone UNWIND gone AS each UNWIND each[1] AS other
MATCH (other)<-[:MENTIONS]-(r)
RETURN collect(DISTINCT r.id) AS affected
"""

# Setting a name by hand replaces all that was said of it before.
CLEAR_NAME = """
MATCH (a:Alias {owner: $owner, head: $head, scope: $scope})-[:ALIAS_OF]->(e) USING INDEX a:Alias(owner, head, scope)
WHERE a.key = $key
DETACH DELETE a
WITH DISTINCT e MATCH (e)<-[:MENTIONS]-(r)
RETURN collect(DISTINCT r.id) AS affected
"""

SET_BY_HAND = f"""
MATCH (e:Entity {{owner: $owner, id: $entity}})
CREATE (e)<-[:ALIAS_OF]-(a:Alias {{owner: $owner, scope: $scope, key: $key, name: $name, head: $head,
                                  by_hand: true, merged: $merged, recorded_at: $now}})
WITH a, e UNWIND {_AFFECTED_ENTITIES} AS other
MATCH (other)<-[:MENTIONS]-(r)
RETURN collect(DISTINCT r.id) AS affected
"""

MOVE_CORRECTIONS = """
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

REDIRECT_MENTIONS = """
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
    """An alias for the entity with this id, which the record `source` states."""

    entity: str
    name: str
    key: str
    head: str
    source: str


def add_aliases(tx: Transaction, aliases: Sequence[NewAlias]) -> None:
    """Note that records state these aliases. Call it before writing those records' mentions."""
    if aliases:
        (row,) = tx.rows(ADD_STATED, aliases=[vars(alias) for alias in aliases])
        relink(tx, row["affected"])


def withdraw_aliases(tx: Transaction, records: Sequence[str], keep: Sequence[NewAlias] = ()) -> None:
    """Note that these records no longer state their aliases, but for those in `keep`."""
    kept = [[alias.source, alias.entity, alias.key] for alias in keep]
    (row,) = tx.rows(WITHDRAW_STATED, ids=list(records), keep=kept)
    relink(tx, row["affected"])


def set_by_hand(tx: Transaction, entity: str, name: str, key: str, head: str, *, merged: bool = False) -> list[str]:
    """Have a name stand for an entity, whatever records say. Return the ids of the records that this relinks."""
    (before,) = tx.rows(CLEAR_NAME, key=key, head=head)
    (after,) = tx.rows(SET_BY_HAND, entity=entity, name=name, key=key, head=head, merged=merged or None)
    return relink(tx, sorted({*before["affected"], *after["affected"]}))


def move_corrections(tx: Transaction, old: str, new: str) -> None:
    """Move what was said of one entity by hand to another."""
    tx.rows(MOVE_CORRECTIONS, old=old, new=new)


def redirect_mentions(tx: Transaction, records: Sequence[str], old: str, new: str) -> list[str]:
    """Have these records mean one entity where they name another. Return those that do name it."""
    (row,) = tx.rows(REDIRECT_MENTIONS, ids=list(records), old=old, new=new)
    return relink(tx, row["moved"])


def relink(tx: Transaction, records: Sequence[str]) -> list[str]:
    """Enqueue the `link` step for these records, and return their ids."""
    jobs.enqueue(tx, records, ["link"], jobs.priority_for(len(records)))
    return list(records)
