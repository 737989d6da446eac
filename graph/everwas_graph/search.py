"""What a search asks of the graph: the names in a query, one hop from some records, and what surrounds the hits.

A hop has a limit at every node, so hubs cost little. Each of those statements has a form for the present and a
slower one for the past, and is a dict keyed by `moment.past`.

Neo4j's own text index is here too. It finds earlier wordings, and stands in while the vector index is down.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from everwas.models.entities import Entity, Relation
from everwas.models.records import Record
from everwas_graph.cypher import (
    believed,
    ended,
    entity_map,
    holds,
    record_holds,
    record_map,
    relation_map,
    to_record,
    turn_of_origin,
    version_at,
    was_edge,
)
from everwas_graph.handles import Reader, fulltext_token, visible, within
from everwas_graph.verdicts import FOLLOWED

_MAX_CLAUSES = 400
"""Of words, and of scopes, in a Lucene query."""


def _match_edge(pattern: str, edge: str, past: bool) -> str:
    """A MATCH of a MENTIONS or ABOUT edge, up to its WHERE. Only the past needs a look at each edge."""
    if past:
        return f"MATCH {pattern.format(f'm:{edge}|MENTIONED')} WHERE {was_edge(edge)}"
    return f"MATCH {pattern.format(f':{edge}')} WHERE true"


def _match_records(edge: str, past: bool) -> str:
    """A MATCH of the valid records `r` that have such an edge to the entity `e`."""
    valid = record_holds("r") if past else "($retired OR r.superseded_by IS NULL)"
    return f"{_match_edge('(e)<-[{}]-(r)', edge, past)} AND {valid}"


def _ids_about(past: bool) -> str:
    return f"COLLECT {{ {_match_records('ABOUT', past)} RETURN r.id LIMIT $per_node }}"


def _mention_count(past: bool) -> str:
    return f"COUNT {{ (e)<-[:MENTIONS{'|MENTIONED' * past}]-() }}"


NAMES = {
    past: f"""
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
    RETURN collect([n.key, n.name, e.id, {_mention_count(past)}, {_ids_about(past)}]) AS entities
}}
RETURN entities, COLLECT {{
    UNWIND $heads AS head
    MATCH (n:Speaker) USING INDEX n:Speaker(owner, head, scope) WHERE {within("n")} AND n.head = head
    RETURN DISTINCT [n.key, n.name]
}} AS speakers
"""
    for past in (False, True)
}

HOP = {
    past: f"""
UNWIND $seeds AS seed
MATCH (s:Record {{owner: $owner, id: seed}}) WHERE {visible("s")} AND {record_holds("s") if past else holds("s")}
RETURN seed, coalesce(s.title, '') AS title, s.text AS text,
COLLECT {{
    {_match_edge("(s)-[{}]->(e)", "MENTIONS", past)}
    WITH e, {_mention_count(past)} AS mentions WHERE mentions > 1
    WITH e, mentions ORDER BY mentions LIMIT $per_node
    RETURN [e.id, e.name, mentions, {_ids_about(past)}, COLLECT {{
        WITH e, mentions WHERE mentions <= $hub
        {_match_records("MENTIONS", past)} RETURN r.id
    }}]
}} AS entities,
COLLECT {{
    {_match_edge("(s)-[{}]->(subject)", "ABOUT", past)} AND COUNT {{ (subject)-[:FACT]-() }} <= 10 * $hub
    MATCH (subject)-[f:FACT]-(e) WHERE {holds("f")} AND f.source <> seed
    WITH subject, f, e, {_ids_about(past)} AS about WHERE about <> []
    RETURN [subject.id, subject.name, f.predicate, endNode(f) = subject, e.id, e.name, {_mention_count(past)}, about]
    LIMIT $per_node
}} AS facts,
COLLECT {{
    MATCH (s)<-[:HAS_CHUNK{"|HAD_CHUNK" * past}]-(d)
    MATCH (d)-[link:LINKS_TO]-(other)
    WITH other, endNode(link) = d AS backwards ORDER BY backwards LIMIT $per_node
    RETURN [backwards, COUNT {{ (other)-[:LINKS_TO]-() }}, COLLECT {{
        MATCH (other)-[:HAS_CHUNK{"|HAD_CHUNK" * past}]->(r) WHERE {record_holds("r") if past else "true"}
        RETURN r.id LIMIT $per_node
    }}]
}} AS documents,
COLLECT {{
    WITH s WHERE s:Memory
    MATCH (s)-[t:{FOLLOWED}]-(r) WHERE {believed("t")}
    RETURN [type(t), endNode(t) = s, t.weight, coalesce(r.claim_of, r.id)] ORDER BY t.weight DESC LIMIT $per_node
}} AS memories
"""
    for past in (False, True)
}

SURROUNDINGS = {
    past: f"""
CALL () {{
    UNWIND range(0, size($ids) - 1) AS rank
    MATCH (r:Record {{owner: $owner, id: $ids[rank]}}) WHERE {visible("r")}
    {_match_edge("(r)-[{}]->(e)", "MENTIONS", past)}
    WITH e, sum(1.0 / (2 + rank)) AS weight ORDER BY weight DESC, e.name LIMIT $limit
    RETURN collect(e) AS named
}}
RETURN [e IN named | {entity_map("e", past=past)}] AS entities,
COLLECT {{
    UNWIND $ids AS id
    MATCH ()-[f:FACT {{owner: $owner, source: id}}]->() WHERE {visible("f")} AND {holds("f")}
    RETURN {relation_map("f")} LIMIT $limit
}} AS relations,
COLLECT {{
    CALL (named) {{
        UNWIND named AS e
        WITH e, {_mention_count(past)} AS mentions WHERE mentions <= $hub
        {_match_edge("(e)<-[{}]-(r:Memory)", "MENTIONS", past)}
        RETURN r, 1.0 / mentions AS weight
        UNION ALL
        UNWIND $ids AS id
        MATCH (s:Record {{owner: $owner, id: id}})-[t:{FOLLOWED}]-(r:Memory) WHERE {visible("s")} AND {believed("t")}
        RETURN r, 1 + t.weight AS weight
    }}
    WITH r, sum(weight) AS weight WHERE NOT r.id IN $ids AND NOT coalesce({turn_of_origin("r")}, '') IN $ids
      AND NOT EXISTS {{ (r)-[:HAS_CLAIM]->(part) WHERE {ended("part")} OR part.duplicate_of IS NOT NULL }}
    WITH {version_at("r") if past else "r"} AS v, weight WHERE {holds("v")}
    WITH v, weight ORDER BY weight DESC, v.recorded_at DESC LIMIT $memories
    RETURN {record_map("v")}
}} AS memories
"""
    for past in (False, True)
}

FULLTEXT_SEARCH = f"""
CALL db.index.fulltext.queryNodes('everwas_record_text', $query, {{limit: 2000}}) YIELD node AS r, score
WHERE r.owner = $owner AND {visible("r")} AND r.searchable AND {record_holds("r")}
RETURN r.id AS id, score LIMIT $limit
"""

EARLIER_WORDINGS = f"""
CALL db.index.fulltext.queryNodes('everwas_earlier_text', $query, {{limit: 2000}}) YIELD node AS v, score
WHERE v.owner = $owner AND {visible("v")} AND {holds("v")} AND EXISTS {{ (r)-[:WAS]->(v) WHERE r.text <> v.text }}
RETURN v.id AS id, score LIMIT $limit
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
    """Through an entity that the seed names, to the records that are about it or mention it."""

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
    """Along a link to or from the seed's document, to the chunks of the other one."""

    backwards: bool
    links: int
    """How many links the other document has, either way."""
    chunks: list[str]


class ViaEdge(NamedTuple):
    """Straight to another record, as along a link between two memories."""

    type: str
    backwards: bool
    weight: float
    id: str


class Hop(NamedTuple):
    """Everything one hop from a seed."""

    seed: str
    title: str
    text: str
    entities: list[ViaEntity]
    facts: list[ViaFact]
    links: list[ViaLink]
    edges: list[ViaEdge]


class Surroundings(NamedTuple):
    """What a reply has beside its hits."""

    entities: list[Entity]
    relations: list[Relation]
    memories: list[Record]


def find_names(
    reader: Reader, heads: Iterable[str], words: str, per_node: int
) -> tuple[list[NamedEntity], list[list[str]]]:
    """The entities, and the speakers as (key, name), whose names may be among a query's normalised words."""
    (row,) = reader.rows(NAMES[reader.selection.moment.past], heads=list(heads), words=words, per_node=per_node)
    return [NamedEntity(*values) for values in row["entities"]], row["speakers"]


def one_hop(reader: Reader, seeds: Sequence[str], *, hub: int, per_node: int) -> list[Hop]:
    """What lies one hop from each seed that holds. An entity with more mentions than `hub` is a hub."""
    rows = reader.rows(HOP[reader.selection.moment.past], seeds=list(seeds), hub=hub, per_node=per_node)
    return [
        Hop(
            seed=row["seed"],
            title=row["title"],
            text=row["text"],
            entities=[ViaEntity(*values) for values in row["entities"]],
            facts=[ViaFact(*values) for values in row["facts"]],
            links=[ViaLink(*values) for values in row["documents"]],
            edges=[ViaEdge(*values) for values in row["memories"]],
        )
        for row in rows
    ]


def surroundings(reader: Reader, ids: Sequence[str], *, limit: int, memories: int, hub: int) -> Surroundings:
    """The entities that the hits name, the facts that they state, and other memories about those entities.

    A memory is left out if it was made of one of the hits, or if a part of it may have ended.
    """
    statement = SURROUNDINGS[reader.selection.moment.past]
    (row,) = reader.rows(statement, ids=list(ids), limit=limit, memories=memories, hub=hub)
    return Surroundings(
        entities=[Entity(**fields) for fields in row["entities"]],
        relations=[Relation(**fields) for fields in row["relations"]],
        memories=[to_record(fields) for fields in row["memories"]],
    )


def lucene_query(spaces: Sequence[str], phrases: Sequence[str]) -> str:
    """A Lucene query for any of the phrases, in any of the spaces that `handles.space` names."""
    # Inside quotes only a quote and a backslash have a meaning, so those are dropped.
    quoted = " ".join('"' + phrase.replace("\\", " ").replace('"', " ") + '"' for phrase in phrases)
    return f"+text:({quoted}) +space:({' '.join(spaces)})"


def fulltext_search(reader: Reader, words: Sequence[str], limit: int, *, earlier: bool = False) -> dict[str, float]:
    """The scores, by record id, of records that hold any of the words. Best first, unfiltered.

    With `earlier`, of records that held them at the moment but have been reworded since.
    """
    if not words:
        return {}
    owner = reader.selection.owner
    scopes = reader.selection.scopes or ()
    spaces = (
        [fulltext_token(owner, scope) for scope in scopes]
        if 0 < len(scopes) <= _MAX_CLAUSES
        else [fulltext_token(owner)]
    )
    query = lucene_query(spaces, words[:_MAX_CLAUSES])
    rows = reader.rows(EARLIER_WORDINGS if earlier else FULLTEXT_SEARCH, query=query, limit=limit)
    return {row["id"]: row["score"] for row in rows}
