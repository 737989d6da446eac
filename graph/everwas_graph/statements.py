"""What deciding a timeline needs: the statements that verdicts join, and those that a new one may bear on."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from pydantic import JsonValue

from everwas.days import local_time
from everwas.models.records import Record
from everwas_graph.database import Row
from everwas_graph.handles import Source, Transaction, visible
from everwas_graph.ordering import placed_in_days
from everwas_graph.projections import record_map, to_record, to_time
from everwas_graph.ties import TIE, VERDICTS, Tie

# DISTINCT lets the planner walk breadth first and visit each node once.
JOINED = f"""
UNWIND $ids AS id
MATCH (s:Record {{owner: $owner, id: id}}) WHERE {visible("s")}
MATCH (s)-[:SUPERSEDES|REPEATS*0..1000000]-(r)
WITH DISTINCT r WHERE r.retracted_at IS NULL
RETURN {record_map("r")} AS record, r {{
    .sequence, .invalidated_because, .auto_retire,
    starts_at: toString(coalesce(r.starts_at, r.valid_from)),
    vouched_at: toString(coalesce(r.vouched_at, r.valid_from)),
    stored_at: toString(r.first_recorded_at), said_at: toString(r.said_at), invalidated_at: toString(r.invalidated_at)
}} AS times, COLLECT {{ MATCH (r)-[t:{VERDICTS}]->() WHERE t.retracted_at IS NULL RETURN {TIE} }} AS ties
"""

# A judged memory is a candidate by its job until that job has put it in the index.
CANDIDATES = """
RETURN COLLECT {
    MATCH (r:Memory {owner: $owner, wording: $wording}) USING INDEX r:Memory(owner, wording)
    WHERE r.live AND r.judged AND r.id <> $id
    RETURN r.id ORDER BY r.author = $author DESC, r.valid_to IS NULL DESC LIMIT 2
} + COLLECT {
    MATCH (r:Memory {owner: $owner, slot: $slot}) USING INDEX r:Memory(owner, slot)
    WHERE r.live AND r.judged AND r.id <> $id
    RETURN r.id ORDER BY r.valid_to IS NULL DESC LIMIT $slots
} AS alike, COLLECT {
    MATCH (j:Job {owner: $owner, scope: $in_scope, candidate: true}) USING INDEX j:Job(owner, scope, candidate)
    MATCH (r:Record {owner: $owner, id: j.record}) WHERE r.live AND r.id <> $id
    RETURN [r.id, left(r.text, 2000), r.tags, coalesce(r.metadata, '{}')] ORDER BY r.recorded_at DESC LIMIT 500
} AS unindexed
"""

TWINS = """
UNWIND $ids AS id
MATCH (one:Record {owner: $owner, id: id})
MATCH (r:Memory {owner: $owner, wording: one.wording}) USING INDEX r:Memory(owner, wording)
WHERE r.live AND r.valid_to IS NULL AND r.author = one.author AND NOT r.id IN $ids
RETURN r.id AS twin, id, r.tags AS tags, coalesce(r.metadata, '{}') AS metadata
"""

RETIRED = """
UNWIND $ids AS id
MATCH (r:Memory {owner: $owner, superseded_by: id}) USING INDEX r:Memory(owner, superseded_by) WHERE r.live
RETURN id, collect(r.id) AS retired
"""

JUDGED = """
MATCH (r:Record {owner: $owner, id: $id}) SET r.judged = true
WITH r MATCH (j:Job {owner: $owner, record: r.id, step: 'index'}) SET j.candidate = true
"""

REPEATING = """
MATCH (r:Record {owner: $owner, id: $id})
MATCH (r)-[:REPEATS*1..1000000]-(other)
WITH DISTINCT r, other
WHERE other.duplicate_of = r.id
  AND ($erasing OR coalesce(other.retracted_at = r.retracted_at, other.retracted_at IS NULL))
RETURN other.id AS id
"""


@dataclass(frozen=True)
class Statement:
    """A record, with what its place in a timeline follows from."""

    record: Record
    starts_at: datetime
    """When it says that it began to hold."""
    vouched_at: datetime
    """The latest time for which it vouches. For "since 2021" that is when it was said."""
    stored_at: datetime
    said_at: datetime | None = None
    sequence: int | None = None
    """Its place in its batch."""
    auto_retire: bool | None = None
    invalidated_at: datetime | None = None
    invalidated_because: str | None = None
    placed_at: datetime | None = None
    """Where a bare date stands in its day, if not at its midnight."""

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def utc_offset(self) -> int | None:
        return self.record.utc_offset

    @property
    def said(self) -> datetime:
        """When it was said, on its writer's clock."""
        return local_time(self.said_at or self.stored_at, self.utc_offset)

    @property
    def dated(self) -> bool:
        """Whether its text says that it began before it was said."""
        return self.starts_at < self.vouched_at

    @property
    def arrival(self) -> tuple[datetime, int, str]:
        return self.stored_at, self.sequence or 0, self.id

    @property
    def place(self) -> tuple[datetime, tuple[datetime, int, str]]:
        """Orders statements in time. Arrival only breaks ties, and places a bare date in its day."""
        return self.placed_at or self.vouched_at, self.arrival


class Unindexed(NamedTuple):
    """A judged memory that the index may lack."""

    id: str
    text: str
    tags: list[str]
    metadata: dict[str, JsonValue]


class Twin(NamedTuple):
    """A current memory with the wording and author of another."""

    id: str
    of: str
    tags: list[str]
    metadata: dict[str, JsonValue]


@dataclass
class Web:
    """Statements that are not deleted, by id, and the verdicts on them."""

    statements: dict[str, Statement] = field(default_factory=dict)
    ties: list[Tie] = field(default_factory=list)


def joined(source: Source, ids: Sequence[str], unstored: Statement | None = None) -> Web:
    """These records, and all that bear on their timelines. A statement that is only being tried can join them."""
    web = Web({unstored.id: unstored} if unstored else {})
    for row in source.rows(JOINED, ids=list(ids)):
        web.statements[row["record"]["id"]] = Statement(to_record(row["record"]), **_parsed(row["times"]))
        web.ties += [Tie(*tie) for tie in row["ties"]]
    return Web({each.id: each for each in placed_in_days(web.statements.values())}, web.ties)


def candidates(
    source: Source, record: Record, wording: str, slot: str | None, slots: int
) -> tuple[list[str], list[Unindexed]]:
    """The ids of the judged memories with this wording or slot, and the memories that the index may lack."""
    keys = {"wording": wording, "slot": slot, "slots": slots}
    (row,) = source.rows(CANDIDATES, id=record.id, author=record.author, in_scope=record.scope, **keys)
    return row["alike"], [Unindexed(id, text, tags, json.loads(more)) for id, text, tags, more in row["unindexed"]]


def twins(source: Source, ids: Sequence[str]) -> list[Twin]:
    rows = source.rows(TWINS, ids=list(ids))
    return [Twin(row["twin"], row["id"], row["tags"], json.loads(row["metadata"])) for row in rows]


def retired_by(source: Source, ids: Sequence[str]) -> dict[str, list[str]]:
    return {row["id"]: sorted(row["retired"]) for row in source.rows(RETIRED, ids=list(ids))}


def mark_judged(tx: Transaction, id: str) -> None:
    """Make a memory a candidate for later ones. Its `index` job must be owed."""
    tx.rows(JUDGED, id=id)


def repeating(source: Source, id: str, *, erasing: bool = False) -> list[str]:
    """A memory's duplicates: those that are deleted if and when it was, or with `erasing` all of them."""
    return [row["id"] for row in source.rows(REPEATING, id=id, erasing=erasing)]


def _parsed(times: Row) -> Row:
    return {name: to_time(value) if value and name.endswith("_at") else value for name, value in times.items()}
