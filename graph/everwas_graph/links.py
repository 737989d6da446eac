"""Writing what extraction found: entities, aliases, mentions and facts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from everwas_graph.fulltext import any_phrase
from everwas_graph.handles import Transaction, space

ENTITY_TYPES = (
    *("person", "organisation", "place", "event", "tool", "concept"),
    *("goal", "obstacle", "domain", "strategy", "emotion"),
)
_PHRASES_PER_QUERY = 200

KNOWN = """
UNWIND $heads AS head
CALL (head) {
    MATCH (e:Entity {owner: $owner, head: head, scope: $scope}) USING INDEX e:Entity(owner, head, scope)
    RETURN [e.key, e.name, e.id] AS name
    UNION ALL
    MATCH (a:Alias {owner: $owner, head: head, scope: $scope})-[:ALIAS_OF]->(e)
    USING INDEX a:Alias(owner, head, scope)
    RETURN [a.key, a.name, e.id] AS name
}
RETURN collect(name) AS names
"""

VERSIONS = """
UNWIND $ids AS id
MATCH (r:Record {owner: $owner, id: id}) WHERE r.live
RETURN id, r.version AS version, r.linked IS NOT NULL AS linked
"""

EARLIER = """
CALL db.index.fulltext.queryNodes('everwas_record_text', $query, {limit: 5000}) YIELD node AS r
WHERE r.owner = $owner AND r.scope = $scope AND r.linked
  AND ($verbatim IS NULL OR any(name IN $verbatim WHERE r.text CONTAINS name))
RETURN r.id AS id, r.text AS text
"""

# "concept" is what an entity is called while nothing better is known, so any other type replaces it.
PUT_ENTITIES = """
UNWIND $entities AS entity
MERGE (e:Entity {owner: $owner, id: entity.id})
ON CREATE SET e.scope = $scope, e.name = entity.name, e.key = entity.key, e.head = entity.head
WITH e, entity WHERE e.type IS NULL OR (e.type = 'concept' AND entity.type <> 'concept')
SET e.type = entity.type
REMOVE e:Concept
""" + "\n".join(
    f"FOREACH (_ IN CASE entity.type WHEN '{kind}' THEN [1] ELSE [] END | SET e:{kind.title()})"
    for kind in ENTITY_TYPES
)

PUT_ALIASES = """
UNWIND $aliases AS alias
MATCH (e:Entity {owner: $owner, id: alias.entity})
MERGE (e)<-[:ALIAS_OF]-(a:Alias {owner: $owner, scope: $scope, key: alias.key})
ON CREATE SET a.name = alias.name, a.head = alias.head, a.sources = [],
              e.aliases = coalesce(e.aliases, []) + alias.name
SET a.sources = [source IN a.sources WHERE source <> alias.source] + alias.source
"""

UNLINK = """
UNWIND $ids AS id
MATCH (r:Record {owner: $owner, id: id})
CALL (r) {
    MATCH (r)-[m:MENTIONS|ABOUT]->(e)
    MERGE (r)-[old:MENTIONED {edge: type(m)}]->(e) SET old.retracted_at = $now
    DELETE m
}
CALL (r) {
    MATCH ()-[f:FACT {owner: $owner, source: r.id}]->() WHERE f.retracted_at IS NULL AND NOT f.id IN $keep
    SET f.retracted_at = $now
}
"""

MENTION = """
UNWIND $rows AS row
MATCH (r:Record {owner: $owner, id: row.record})
SET r.linked = true
WITH r, row, [(r)-[:MENTIONS]->(e) | e.id] AS already
UNWIND [id IN row.entities WHERE NOT id IN already] AS id
MATCH (e:Entity {owner: $owner, id: id})
CREATE (r)-[:MENTIONS]->(e)
FOREACH (_ IN CASE WHEN id IN row.about THEN [1] ELSE [] END | CREATE (r)-[:ABOUT]->(e))
"""

PUT_FACTS = """
UNWIND $facts AS fact
WITH fact WHERE NOT EXISTS { ()-[f:FACT {owner: $owner, source: fact.source}]->() WHERE f.id = fact.id }
MATCH (r:Record {owner: $owner, id: fact.source})
MATCH (a:Entity {owner: $owner, id: fact.subject})
MATCH (b:Entity {owner: $owner, id: fact.object})
CREATE (a)-[:FACT {owner: $owner, scope: $scope, id: fact.id, predicate: fact.predicate, source: r.id,
                   evidence: fact.evidence, author: r.author, version: r.version,
                   valid_from: r.valid_from, recorded_at: $now}]->(b)
"""


class KnownName(NamedTuple):
    """An entity's name or alias."""

    key: str
    name: str
    entity: str


@dataclass(frozen=True)
class NewEntity:
    id: str
    name: str
    key: str
    head: str
    type: str


@dataclass(frozen=True)
class NewAlias:
    entity: str
    name: str
    key: str
    head: str
    source: str


@dataclass(frozen=True)
class NewFact:
    id: str
    subject: str
    predicate: str
    object: str
    source: str
    evidence: str


@dataclass
class Links:
    """All that one batch adds to the graph. Mentions and subjects are entity ids, by record id."""

    entities: dict[str, NewEntity] = field(default_factory=dict)
    aliases: list[NewAlias] = field(default_factory=list)
    mentions: dict[str, set[str]] = field(default_factory=dict)
    about: dict[str, set[str]] = field(default_factory=dict)
    facts: dict[str, NewFact] = field(default_factory=dict)


def known_names(tx: Transaction, heads: Iterable[str]) -> list[KnownName]:
    return [KnownName(*name) for name in tx.rows(KNOWN, heads=list(heads))[0]["names"]]


def versions(tx: Transaction, ids: Sequence[str]) -> dict[str, tuple[int, bool]]:
    """For those of the records that are current: their version, and whether they were linked before."""
    return {row["id"]: (row["version"], row["linked"]) for row in tx.rows(VERSIONS, ids=list(ids))}


def earlier_texts(tx: Transaction, names: Sequence[str], *, verbatim: bool) -> dict[str, str]:
    """The texts, by id, of linked records that may hold one of the names. Call it before writing any."""
    found: dict[str, str] = {}
    for start in range(0, len(names), _PHRASES_PER_QUERY):
        part = list(names[start : start + _PHRASES_PER_QUERY])
        query = any_phrase([space(tx.owner, tx.scope)], [*part, *(f"{name}'s" for name in part)])
        rows = tx.rows(EARLIER, query=query, verbatim=part if verbatim else None)
        found |= {row["id"]: row["text"] for row in rows}
    return found


def put(tx: Transaction, links: Links, *, replacing: Sequence[str]) -> None:
    """Write a batch. `replacing` lists the records whose earlier links give way to these."""
    if replacing:
        tx.rows(UNLINK, ids=list(replacing), keep=list(links.facts))
    if links.entities:
        tx.rows(PUT_ENTITIES, entities=[vars(entity) for entity in links.entities.values()])
    if links.aliases:
        tx.rows(PUT_ALIASES, aliases=[vars(alias) for alias in links.aliases])
    rows = [
        {"record": record, "entities": sorted(entities), "about": sorted(links.about.get(record, ()))}
        for record, entities in links.mentions.items()
    ]
    tx.rows(MENTION, rows=rows)
    if links.facts:
        tx.rows(PUT_FACTS, facts=[vars(fact) for fact in links.facts.values()])
