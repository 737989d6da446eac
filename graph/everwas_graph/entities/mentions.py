"""Writing what extraction found: entities, aliases, mentions and facts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from everwas_graph import aliases
from everwas_graph.aliases import NewAlias
from everwas_graph.cypher import turn_of_origin
from everwas_graph.handles import Source, Transaction, fulltext_token
from everwas_graph.nodes import ENTITY_TYPES
from everwas_graph.records import END_MENTION
from everwas_graph.search import lucene_query

_PHRASES_PER_QUERY = 200

KNOWN_NAMES = """
UNWIND $heads AS head
CALL (head) {
    MATCH (e:Entity {owner: $owner, head: head, scope: $scope}) USING INDEX e:Entity(owner, head, scope)
    RETURN [e.key, e.name, e.id, false, EXISTS { (e)<-[:ALIAS_OF]-() }, false] AS name
    UNION ALL
    MATCH (a:Alias {owner: $owner, head: head, scope: $scope})-[:ALIAS_OF]->(e)
    USING INDEX a:Alias(owner, head, scope)
    RETURN [a.key, a.name, e.id, true, false, a.by_hand IS NOT NULL] AS name
}
RETURN collect(name) AS names
"""

LINK_STATES = f"""
UNWIND $ids AS id
MATCH (r:Record {{owner: $owner, id: id}}) WHERE r.live
WITH id, r, {turn_of_origin("r")} AS turn
RETURN id, r.linked IS NOT NULL AS linked, coalesce(r.auto_retire, true) AS auto_retire,
       [(r)-[m:MEANS]->(e) | [m.instead_of, e.id]] AS means,
       r.enriched_from AS enriched_from, r.enrichment AS enrichment,
       r.fact IS NULL AND EXISTS {{ (r)-[:DERIVED_FROM]->(m) WHERE m.id = turn AND m.live }} AS retells
"""

ENRICHED_FROM = "MATCH (r:Record {owner: $owner, id: $id}) RETURN r.enriched_from AS source"

SAVE_ENRICHMENT = "MATCH (r:Record {owner: $owner, id: $id}) SET r.enriched_from = $source, r.enrichment = $enrichment"

TEXTS_NAMING = """
CALL db.index.fulltext.queryNodes('everwas_record_text', $query, {limit: 5000}) YIELD node AS r
WHERE r.owner = $owner AND r.scope = $scope AND r.linked
  AND ($verbatim IS NULL OR any(name IN $verbatim WHERE r.text CONTAINS name))
RETURN r.id AS id, r.text AS text, coalesce(r.headings, []) AS headings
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

UNLINK = f"""
UNWIND $rows AS row
MATCH (r:Record {{owner: $owner, id: row.record}})
CALL (r, row) {{
    MATCH (r)-[m:MENTIONS|ABOUT]->(e) WHERE NOT e.id IN CASE type(m) WHEN 'ABOUT' THEN row.about ELSE row.entities END
    {END_MENTION}
}}
CALL (r) {{
    MATCH ()-[f:FACT {{owner: $owner, source: r.id}}]->()
    WHERE f.retracted_at IS NULL AND NOT f.state IN $keep
    SET f.retracted_at = $now
}}
"""

PUT_MENTIONS = """
UNWIND $rows AS row
MATCH (r:Record {owner: $owner, id: row.record})
SET r.linked = true
WITH r, row, [(r)-[:MENTIONS]->(e) | e.id] AS named, [(r)-[:ABOUT]->(e) | e.id] AS about
UNWIND row.entities AS id
MATCH (e:Entity {owner: $owner, id: id})
FOREACH (_ IN CASE WHEN id IN named THEN [] ELSE [1] END |
    CREATE (r)-[:MENTIONS {recorded_at: $now, by_alias: CASE WHEN id IN row.by_alias THEN true END}]->(e))
FOREACH (_ IN CASE WHEN id IN row.about AND NOT id IN about THEN [1] ELSE [] END |
    CREATE (r)-[:ABOUT {recorded_at: $now}]->(e))
"""

PUT_FACTS = """
UNWIND $facts AS fact
WITH fact, COLLECT {
    MATCH ()-[f:FACT {owner: $owner, source: fact.source}]->() WHERE f.id = fact.id RETURN f.retracted_at IS NULL
} AS earlier
WHERE NOT true IN earlier
MATCH (r:Record {owner: $owner, id: fact.source})
MATCH (a:Entity {owner: $owner, id: fact.subject})
MATCH (b:Entity {owner: $owner, id: fact.object})
CREATE (a)-[:FACT {owner: $owner, scope: $scope, id: fact.id, predicate: fact.predicate, source: r.id,
                   evidence: fact.evidence, author: r.author, version: size(earlier) + 1,
                   state: fact.state, retires: fact.retires, since: fact.since, until: fact.until,
                   vouched_at: fact.vouched_at, valid_from: r.valid_from, recorded_at: $now}]->(b)
"""


class KnownName(NamedTuple):
    """An entity's name or alias."""

    key: str
    name: str
    entity: str
    is_alias: bool = False
    has_aliases: bool = False
    by_hand: bool = False


class LinkState(NamedTuple):
    """What the graph already holds about a record that is to be linked."""

    linked: bool
    auto_retire: bool
    means: list[tuple[str, str]]
    """Pairs of entity ids: where it names the first, someone has said that it means the second."""
    enriched_from: str | None
    """A fingerprint of the passage that the LLM read."""
    enrichment: str | None
    retells: bool
    """Whether it is a memory in the words of a turn that is still there, and that states its facts."""


class Mention(NamedTuple):
    """How a record names an entity."""

    about: bool
    """Whether the entity is what the record is about."""
    by_alias: bool
    """Whether the record never uses the entity's own name."""


@dataclass(frozen=True)
class NewEntity:
    """An entity to store."""

    id: str
    name: str
    key: str
    """Its name, normalised."""
    head: str
    """The start of its key, by which it is looked up."""
    type: str


@dataclass(frozen=True)
class NewFact:
    """A FACT edge to store. `subject` and `object` are entities' ids, and `source` is a record's."""

    id: str
    subject: str
    predicate: str
    object: str
    source: str
    evidence: str
    retires: bool
    """Whether it may end an earlier fact."""
    since: datetime | None
    until: datetime | None
    vouched_at: datetime | None
    """The latest time at which its text shows that it held. None follows the record."""
    state: str
    """A fingerprint of all that would call for a new version."""


@dataclass
class Links:
    """All that one batch adds to the graph. Mentions are by record id, then by entity id."""

    entities: dict[str, NewEntity] = field(default_factory=dict)
    aliases: list[NewAlias] = field(default_factory=list)
    mentions: dict[str, dict[str, Mention]] = field(default_factory=dict)
    facts: dict[str, NewFact] = field(default_factory=dict)


def known_names(tx: Transaction, heads: Iterable[str]) -> list[KnownName]:
    """The scope's names and aliases that have one of these heads."""
    (row,) = tx.rows(KNOWN_NAMES, heads=list(heads))
    return [KnownName(*values) for values in row["names"]]


def link_states(tx: Transaction, ids: Sequence[str]) -> dict[str, LinkState]:
    """By id, the state of those of the records that are neither deleted nor duplicates."""
    return {row.pop("id"): LinkState(**row) for row in tx.rows(LINK_STATES, ids=list(ids))}


def enriched_from(source: Source, id: str) -> str | None:
    """The fingerprint of the passage that the LLM last read of this record, if it has."""
    return next((row["source"] for row in source.rows(ENRICHED_FROM, id=id)), None)


def save_enrichment(tx: Transaction, id: str, source: str, enrichment: str) -> None:
    """Keep what the LLM found, so that linking the record again costs no call."""
    tx.rows(SAVE_ENRICHMENT, id=id, source=source, enrichment=enrichment)


def texts_naming(tx: Transaction, names: Sequence[str], *, verbatim: bool) -> dict[str, tuple[str, list[str]]]:
    """The text and headings, by id, of linked records that may hold one of the names. Call it before writing any."""
    found: dict[str, tuple[str, list[str]]] = {}
    for start in range(0, len(names), _PHRASES_PER_QUERY):
        batch = list(names[start : start + _PHRASES_PER_QUERY])
        possessives = [f"{name}'s" for name in batch]
        query = lucene_query([fulltext_token(tx.owner, tx.scope)], batch + possessives)
        rows = tx.rows(TEXTS_NAMING, query=query, verbatim=batch if verbatim else None)
        found |= {row["id"]: (row["text"], row["headings"]) for row in rows}
    return found


def put_entities(tx: Transaction, entities: Sequence[NewEntity]) -> None:
    if entities:
        tx.rows(PUT_ENTITIES, entities=[vars(entity) for entity in entities])


def put_links(tx: Transaction, links: Links, *, replacing: Sequence[str]) -> None:
    """Write a batch. `replacing` lists the records whose earlier links give way to these, where they differ."""
    rows = {
        record: {
            "record": record,
            "entities": sorted(mentions),
            "about": [id for id, mention in mentions.items() if mention.about],
            "by_alias": [id for id, mention in mentions.items() if mention.by_alias],
        }
        for record, mentions in links.mentions.items()
    }
    if replacing:
        aliases.withdraw_aliases(tx, replacing, keep=links.aliases)
        tx.rows(UNLINK, rows=[rows[record] for record in replacing], keep=[fact.state for fact in links.facts.values()])
    put_entities(tx, list(links.entities.values()))
    aliases.add_aliases(tx, links.aliases)
    tx.rows(PUT_MENTIONS, rows=list(rows.values()))
    if links.facts:
        tx.rows(PUT_FACTS, facts=[vars(fact) for fact in links.facts.values()])
