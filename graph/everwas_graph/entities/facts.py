"""The validity of facts: reading what it follows from, and versioning those whose validity changes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from pydantic import JsonValue

from everwas_graph.cypher import to_time
from everwas_graph.database import Row
from everwas_graph.handles import Transaction
from everwas_graph.verdicts import Timed

# A turn's fact ends with the memories of that turn which name its object, as a memory's does with its claims.
AFFECTED = """
UNWIND $ids AS given
UNWIND [given] + COLLECT {
    MATCH (s:Record {owner: $owner, id: given}) WHERE s:Memory
    MATCH (s)-[:REPEATS*0..1000000]-(same)
    WITH DISTINCT s, same WHERE same = s OR same.duplicate_of = s.id
    MATCH (same)-[made:DERIVED_FROM]->(turn) WHERE made.span IS NOT NULL RETURN turn.id
} AS id
WITH DISTINCT id
MATCH (a)-[own:FACT {owner: $owner, source: id}]->() WHERE own.retracted_at IS NULL OR own.retracted_at = $now
WITH a, own.predicate AS predicate, collect(own) AS own
UNWIND CASE WHEN predicate IN $rivalling THEN COLLECT { MATCH (a)-[f:FACT]->() WHERE f.predicate = predicate RETURN f }
       ELSE own END AS f
WITH a, f WHERE f.retracted_at IS NULL
MATCH (r:Record {owner: $owner, id: f.source})
WITH a, f, r, r.starts_at.epochMillis = r.valid_from.epochMillis AS own, [
    (r)-[:HAS_CLAIM]->(c)
    WHERE r:Memory AND c.retracted_at IS NULL AND toLower(c.text) CONTAINS toLower(endNode(f).name) | c
] + COLLECT {
    MATCH (r)<-[made:DERIVED_FROM]-(m)
    WHERE made.span IS NOT NULL AND m.retracted_at IS NULL AND toLower(m.text) CONTAINS toLower(endNode(f).name)
    MATCH (c:Record {owner: $owner, id: coalesce(m.repeated_claim, m.duplicate_of, m.id)}) RETURN c
} AS naming
WITH a, f, r, own, [c IN naming | c.id] AS claims,
     CASE WHEN naming <> [] AND all(c IN naming WHERE c.valid_to IS NOT NULL) THEN naming[0] ELSE r END AS ending
RETURN f.id AS id, a.id AS subject, f.predicate AS predicate, endNode(f).id AS object, f.source AS source,
       r.type AS source_type, f.retires AS retires, coalesce(r.position, r.sequence, 0) AS sequence,
       toString(r.first_recorded_at) AS stored_at, toString(coalesce(f.since, r.valid_from)) AS starts_at,
       toString(coalesce(f.vouched_at, CASE WHEN own THEN r.vouched_at END, r.valid_from)) AS vouched_at,
       toString(f.until) AS until, r.utc_offset AS utc_offset, r.tags AS tags, r.metadata AS metadata,
       [r.kind, r.confidence, r.pinned, r.confirmed] AS firmness,
       [toString(coalesce(ending.valid_to, head([(d)-[:HAS_CHUNK]->(r) | d.valid_to]))), ending.superseded_by]
       AS source_end, claims,
       [toString(f.valid_from), toString(f.valid_to), f.superseded_by, f.reason] AS validity
"""

# What was recorded in this same transaction has never been seen, so it needs no version.
REVISE = """
UNWIND $rows AS row
MATCH (a)-[f:FACT {owner: $owner, source: row.source}]->(b) WHERE f.id = row.id AND f.retracted_at IS NULL
FOREACH (_ IN CASE WHEN f.recorded_at < $now THEN [1] ELSE [] END |
    CREATE (a)-[new:FACT]->(b)
    SET new = properties(f) SET new += row, new.version = f.version + 1, new.recorded_at = $now
    SET f.retracted_at = $now)
FOREACH (_ IN CASE WHEN f.recorded_at < $now THEN [] ELSE [1] END | SET f += row)
"""

STATING = """
MATCH ()-[f:FACT {owner: $owner, scope: $scope}]->() USING INDEX f:FACT(owner, scope)
WHERE f.retracted_at IS NULL AND f.predicate IN $predicates
RETURN collect(DISTINCT f.source) AS sources
"""


class Validity(NamedTuple):
    """When a fact holds, and what ended it."""

    valid_from: datetime
    valid_to: datetime | None = None
    superseded_by: str | None = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class StatedFact(Timed):
    """A believed fact, with what its validity follows from."""

    subject: str
    predicate: str
    object: str
    source: str
    source_type: str
    retires: bool
    """Whether it may end another."""
    until: datetime | None
    source_end: tuple[datetime | None, str | None]
    """The `valid_to` and successor of its source, or of the claim in that which names its object."""
    claims: Sequence[str] = field(compare=False)
    """The ids of its source's claims that name its object."""
    validity: Validity
    tags: Sequence[str] = field(compare=False)
    metadata: Mapping[str, JsonValue] = field(compare=False)
    firmness: tuple[str | None, float | None, bool | None, bool | None] = field(compare=False)
    """Its source's kind and confidence, and whether that is pinned and confirmed."""


def affected(tx: Transaction, records: Sequence[str], rivalling: Sequence[str]) -> list[StatedFact]:
    """Return the facts of these records, with all that share their subject and one of the `rivalling` predicates."""
    return [_stated_fact(row) for row in tx.rows(AFFECTED, ids=list(records), rivalling=list(rivalling))]


def revise(tx: Transaction, changes: Mapping[StatedFact, Validity]) -> None:
    """Give facts a new validity, keeping their old versions."""
    if changes:
        rows = [{"id": fact.id, "source": fact.source, **validity._asdict()} for fact, validity in changes.items()]
        tx.rows(REVISE, rows=rows)


def stating(tx: Transaction, predicates: Sequence[str]) -> list[str]:
    """Return the ids of the scope's records that state a fact with one of these predicates."""
    return list(tx.rows(STATING, predicates=list(predicates))[0]["sources"])


def _stated_fact(row: Row) -> StatedFact:
    source_ended_at, source_successor = row["source_end"]
    valid_from, valid_to, successor, reason = row["validity"]
    parsed = {
        **{name: _time(row[name]) for name in ("stored_at", "starts_at", "vouched_at", "until")},
        "source_end": (_time(source_ended_at), source_successor),
        "validity": Validity(to_time(valid_from), _time(valid_to), successor, reason),
        "metadata": json.loads(row["metadata"] or "{}"),
        "firmness": tuple(row["firmness"]),
    }
    return StatedFact(**row | parsed)


def _time(text: str | None) -> datetime | None:
    return to_time(text) if text else None
