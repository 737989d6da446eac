"""Reads records with what has ended in them and what they replaced, all in one round trip."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel

from everwas.models.base import DocumentStatus
from everwas.models.entities import Relation
from everwas.models.records import Record, StoredClaim
from everwas.models.search import DatedText
from everwas_graph import claims
from everwas_graph.cypher import (
    believed,
    ended,
    record_from_values,
    record_holds,
    relation_map,
    turn_of_origin,
    version_at,
)
from everwas_graph.handles import Reader, visible
from everwas_graph.records import HOLDING


def _dated(document: str) -> str:
    """A map of a `DatedText`'s fields."""
    return f"""{document} {{
        .id, text: coalesce(nullIf({document}.title, ''), {document}.source_id),
        valid_from: toString(coalesce({document}.occurred_at, {document}.first_recorded_at)),
        valid_to: toString({document}.valid_to)
    }}"""


_FACTS = f"""
UNWIND $ids AS id
MATCH ()-[f:FACT {{owner: $owner, source: id}}]->()
WHERE {visible("f")} AND {believed("f")} AND {ended("f")} AND f.superseded_by IS NOT NULL
RETURN {relation_map("f")} ORDER BY f.valid_to, f.id
"""

_CLAIMS = f"""
CALL () {{ {claims.CLAIMS_IN_HITS} }}
RETURN {{id: id, consolidated: consolidated, claim: claim, sources: COLLECT {{
    WITH claim.successor.record AS successor WHERE successor IS NOT NULL
    MATCH (s:Record {{owner: $owner, id: successor}})
    UNWIND [{turn_of_origin("s")}, s.id] + COLLECT {{
        MATCH (s)<-[:REPEATS*0..1]-()-[said:DERIVED_FROM]->(turn:Message) WHERE {believed("said")}
        RETURN turn.id ORDER BY turn.occurred_at LIMIT 3
    }} AS source
    WITH source WHERE source IS NOT NULL RETURN DISTINCT source
}}}}
"""

_DOCUMENTS = f"""
UNWIND $ids AS id
MATCH (r:Record {{owner: $owner, id: id}}) WHERE r.type = 'chunk' AND {visible("r")}
WITH DISTINCT r.parent AS parent
MATCH (d:Document {{owner: $owner, id: parent}})
WITH parent, {version_at("d")} AS v, COLLECT {{
    MATCH (o:Document {{owner: $owner, superseded_by: parent}}) USING INDEX o:Document(owner, superseded_by)
    WITH {version_at("o")} AS old WHERE old.superseded_by = parent AND {believed("old")} AND {ended("old")}
    RETURN {_dated("old")} ORDER BY old.valid_to DESC LIMIT 5
}} AS replaced
WHERE v.status IS NOT NULL OR v.valid_to IS NOT NULL OR replaced <> []
OPTIONAL MATCH (s:Document {{owner: $owner, id: v.superseded_by}})
WITH v, replaced, s, head([state IN [{version_at("s")}] WHERE {believed("state")}]) AS next
RETURN {{
    document: {_dated("v")}, status: v.status, ended: {ended("v")}, reason: v.reason, replaced: replaced,
    successor: {_dated("next")}, successor_chunks: COLLECT {{
        MATCH (s)-[:HAS_CHUNK|HAD_CHUNK]->(chunk) WHERE {record_holds("chunk")}
        RETURN [chunk.id, last(chunk.headings)] ORDER BY chunk.position LIMIT 100
    }}
}}
"""

HITS = f"""
CALL () {{ {HOLDING} }}
RETURN records, COLLECT {{ {_FACTS} }} AS facts, COLLECT {{ {_CLAIMS} }} AS claims,
       COLLECT {{ {_DOCUMENTS} }} AS documents
"""


class DocumentState(BaseModel):
    """How a chunk's document stands at the moment asked about."""

    document: DatedText
    status: DocumentStatus | None
    ended: bool
    reason: str | None
    replaced: list[DatedText]
    successor: DatedText | None
    successor_chunks: list[tuple[str, str | None]]
    """The id and the nearest heading of each of its first chunks."""


class Loaded(NamedTuple):
    """Some records, and how they stand. That is known even for those that did not hold."""

    records: list[Record]
    """Those that held."""
    facts: dict[str, list[Relation]]
    """By record, its facts that another record had ended."""
    claims: dict[str, list[StoredClaim]]
    """By record."""
    successor_sources: dict[str, list[str]]
    """By claim, the records that state its successor. A turn comes before the memory that was made of it."""
    documents: dict[str, DocumentState]
    """By id, those that have a status, an end or a predecessor."""


def load(reader: Reader, ids: Sequence[str]) -> Loaded:
    (row,) = reader.rows(HITS, ids=list(dict.fromkeys(ids)))
    facts = defaultdict[str, list[Relation]](list)
    for fields in row["facts"]:
        facts[fields["source"]].append(Relation(**fields))
    return Loaded(
        records=list(map(record_from_values, row["records"])),
        facts=dict(facts),
        claims=claims.by_record(row["claims"]),
        successor_sources={each["claim"]["id"]: each["sources"] for each in row["claims"]},
        documents={each["document"]["id"]: DocumentState(**each) for each in row["documents"]},
    )
