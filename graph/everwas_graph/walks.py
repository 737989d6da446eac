"""What a search asks of the graph. Walks go hop by hop, with a limit at every node, so hubs cost little."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from everwas._models.entities import Entity, Relation
from everwas._models.records import Record
from everwas_graph.handles import Reader, visible, within
from everwas_graph.projections import current, entity_map, record_map, relation_map, to_record

_ABOUT_E = "COLLECT { MATCH (e)<-[:ABOUT]-(r) RETURN r.id LIMIT $per_node }"
_MENTIONS_OF_E = "COUNT { (e)<-[:MENTIONS]-() }"

NAMES = f"""
CALL () {{
    UNWIND $heads AS head
    CALL (head) {{
        MATCH (e:Entity) USING INDEX e:Entity(owner, head, scope) WHERE {within("e")} AND e.head = head
        RETURN e, e AS n
        UNION ALL
        MATCH (n:Alias)-[:ALIAS_OF]->(e) USING INDEX n:Alias(owner, head, scope)
        WHERE {within("n")} AND n.head = head
        RETURN e, n
    }}
    WITH e, n WHERE $words CONTAINS n.key
    WITH e, n LIMIT 500
    RETURN collect([n.key, n.name, e.id, {_MENTIONS_OF_E}, {_ABOUT_E}]) AS entities
}}
RETURN entities, COLLECT {{
    UNWIND $heads AS head
    MATCH (n:Speaker) USING INDEX n:Speaker(owner, head, scope) WHERE {within("n")} AND n.head = head
    RETURN DISTINCT [n.key, n.name]
}} AS speakers
"""

HOP = f"""
UNWIND $seeds AS seed
MATCH (s:Record {{owner: $owner, id: seed}}) WHERE {visible("s")} AND s.live
RETURN seed, coalesce(s.title, '') AS title, s.text AS text,
COLLECT {{
    MATCH (s)-[:MENTIONS]->(e)
    WITH e, {_MENTIONS_OF_E} AS mentions WHERE mentions > 1
    WITH e, mentions ORDER BY mentions LIMIT $per_node
    RETURN [e.id, e.name, mentions, {_ABOUT_E}, COLLECT {{
        WITH e, mentions WHERE mentions <= $hub
        MATCH (e)<-[:MENTIONS]-(r) RETURN r.id
    }}]
}} AS entities,
COLLECT {{
    MATCH (s)-[:ABOUT]->(subject) WHERE COUNT {{ (subject)-[:FACT]-() }} <= 10 * $hub
    MATCH (subject)-[f:FACT]-(e) WHERE {current("f")} AND f.source <> seed AND COUNT {{ (e)<-[:ABOUT]-() }} > 0
    RETURN [subject.id, subject.name, f.predicate, endNode(f) = subject, e.id, e.name, {_MENTIONS_OF_E}, {_ABOUT_E}]
    LIMIT $per_node
}} AS facts,
COLLECT {{
    MATCH (s)<-[:HAS_CHUNK]-(d)
    MATCH (d)-[link:LINKS_TO]-(other)
    WITH other, endNode(link) = d AS backwards ORDER BY backwards LIMIT $per_node
    RETURN [backwards, COUNT {{ (other)-[:LINKS_TO]-() }},
            COLLECT {{ MATCH (other)-[:HAS_CHUNK]->(r) RETURN r.id LIMIT $per_node }}]
}} AS documents
"""

SURROUNDINGS = f"""
CALL () {{
    UNWIND range(0, size($ids) - 1) AS rank
    MATCH (r:Record {{owner: $owner, id: $ids[rank]}}) WHERE {visible("r")}
    MATCH (r)-[:MENTIONS]->(e)
    WITH e, sum(1.0 / (2 + rank)) AS weight ORDER BY weight DESC, e.name LIMIT $limit
    RETURN collect(e) AS named
}}
RETURN [e IN named | {entity_map("e")}] AS entities,
COLLECT {{
    UNWIND $ids AS id
    MATCH ()-[f:FACT {{owner: $owner, source: id}}]->() WHERE {visible("f")} AND {current("f")}
    RETURN {relation_map("f")} LIMIT $limit
}} AS relations,
COLLECT {{
    UNWIND named AS e
    WITH e, {_MENTIONS_OF_E} AS mentions WHERE mentions <= $hub
    MATCH (e)<-[:MENTIONS]-(m:Memory) WHERE NOT m.id IN $ids
    WITH m, sum(1.0 / mentions) AS weight ORDER BY weight DESC, m.recorded_at DESC LIMIT $memories
    RETURN {record_map("m")}
}} AS memories
"""


class NamedEntity(NamedTuple):
    """An entity, under one of its names."""

    key: str
    name: str
    id: str
    mentions: int
    about: list[str]
    """Some of the records that are about it."""


class ViaEntity(NamedTuple):
    id: str
    name: str
    mentions: int
    about: list[str]
    mentioning: list[str]
    """Empty for a hub."""


class ViaFact(NamedTuple):
    """From what the seed is about, along a fact that another record states."""

    subject_id: str
    subject: str
    predicate: str
    backwards: bool
    id: str
    name: str
    mentions: int
    about: list[str]


class ViaLink(NamedTuple):
    backwards: bool
    links: int
    """How many links the other document has, either way."""
    chunks: list[str]


class Hop(NamedTuple):
    """Everything one hop from a seed."""

    seed: str
    title: str
    text: str
    entities: list[ViaEntity]
    facts: list[ViaFact]
    links: list[ViaLink]


class Surroundings(NamedTuple):
    entities: list[Entity]
    relations: list[Relation]
    memories: list[Record]


def names(reader: Reader, heads: Iterable[str], words: str, per_node: int) -> tuple[list[NamedEntity], list[list[str]]]:
    """The entities, and the speakers as (key, name), whose names may be among a query's normalised words."""
    row = reader.rows(NAMES, heads=list(heads), words=words, per_node=per_node)[0]
    return [NamedEntity(*each) for each in row["entities"]], row["speakers"]


def hop(reader: Reader, seeds: Sequence[str], *, hub: int, per_node: int) -> list[Hop]:
    return [
        Hop(
            row["seed"],
            row["title"],
            row["text"],
            [ViaEntity(*each) for each in row["entities"]],
            [ViaFact(*each) for each in row["facts"]],
            [ViaLink(*each) for each in row["documents"]],
        )
        for row in reader.rows(HOP, seeds=list(seeds), hub=hub, per_node=per_node)
    ]


def surroundings(reader: Reader, ids: Sequence[str], *, limit: int, memories: int, hub: int) -> Surroundings:
    """The entities that the hits name, the facts that they state, and other memories about those entities."""
    row = reader.rows(SURROUNDINGS, ids=list(ids), limit=limit, memories=memories, hub=hub)[0]
    return Surroundings(
        [Entity(**each) for each in row["entities"]],
        [Relation(**each) for each in row["relations"]],
        [to_record(each) for each in row["memories"]],
    )
