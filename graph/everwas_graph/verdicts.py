"""The edges between memories, the statements that they join, and a scope's rules of retirement."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import Field, asdict, dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypeVar, get_args

from pydantic import JsonValue

from everwas.days import is_bare, local_time
from everwas.models.memories import Link, LinkType
from everwas.models.records import Record
from everwas.models.timeline import Conflict
from everwas.selection import digest
from everwas_graph.cypher import believed, projection, record_holds, record_map, to_record, to_time, version_at
from everwas_graph.database import Row
from everwas_graph.handles import Reader, Source, Transaction, visible, within

# The edges between memories: links that users make, and verdicts from which timelines follow.


FOLLOWED = "|".join(name.upper() for name in get_args(LinkType))
MERGED, CONSOLIDATED = "merged", "consolidated"
VERDICTS = "SUPERSEDES|REPEATS|COEXISTS|CONTRADICTS"
_ALL = f"{FOLLOWED}|REPEATS|COEXISTS"

RETRACT = f"""
UNWIND $ties AS tie
MATCH (:Record {{owner: $owner, id: tie.source}})-[t:{_ALL}]->() WHERE t.id = tie.id AND t.retracted_at IS NULL
SET t.retracted_at = $now
"""

ADD = """
UNWIND $ties AS tie
MATCH (a:Record {owner: $owner, id: tie.source})
MATCH (b:Record {owner: $owner, id: tie.target})
WITH a, b, tie, tie {.id, .weight, .by, .reason, .about, .at, owner: $owner, scope: $scope, recorded_at: $now} AS fields
""" + "\n".join(
    f"FOREACH (_ IN CASE tie.type WHEN '{name.lower()}' THEN [1] ELSE [] END | "
    f"CREATE (a)-[t:{name}]->(b) SET t = fields)"
    for name in _ALL.split("|")
)

TIE = "[startNode(t).id, toLower(type(t)), endNode(t).id, t.by, t.weight, t.reason, t.about, t.at]"

_TOUCHING = f"""
UNWIND $ids AS id
MATCH (r:Record {{owner: $owner, id: id}}) WHERE {visible("r")}
MATCH (r)-[t:{_ALL}]-() WHERE {believed("t")}
WITH DISTINCT t ORDER BY t.recorded_at, t.id
"""

TOUCHING = f"{_TOUCHING} RETURN {TIE} AS tie"

_LINK = projection("t", Link, source="startNode(t).id", target="endNode(t).id", type="toLower(type(t))")

LINKS = f"{_TOUCHING} RETURN {_LINK} AS link"

_OPEN = f"""
AND {believed("t")} AND {record_holds("a")} AND {record_holds("b")}
WITH t, a, b ORDER BY t.id LIMIT $limit
WITH t, {version_at("a")} AS a, {version_at("b")} AS b
RETURN t.id AS id, t.weight AS score, t.reason AS reason, toString(t.recorded_at) AS recorded_at,
       {record_map("a")} AS newer, {record_map("b")} AS older
"""

_PAGED = "t.id > coalesce($after[0], '')"

CONFLICTS = (
    f"MATCH (a)-[t:CONTRADICTS]->(b) USING INDEX t:CONTRADICTS(owner, scope) WHERE {within('t')} AND {_PAGED} {_OPEN}"
)

CONFLICTS_OF = f"""
UNWIND $ids AS id
MATCH (r:Record {{owner: $owner, id: id}})-[t:CONTRADICTS]-() WHERE {visible("r")}
WITH DISTINCT t, startNode(t) AS a, endNode(t) AS b WHERE {_PAGED} {_OPEN}
"""

CONFLICT = f"MATCH (a)-[t:CONTRADICTS {{owner: $owner, id: $id}}]->(b) WHERE {visible('t')} {_OPEN}"


@dataclass(frozen=True, slots=True)
class MemoryEdge:
    """An edge. A verdict points from the newer statement to the older."""

    source: str
    type: str
    target: str
    by: Literal["user", "judge", "rule", "llm"]
    weight: float = 1.0
    reason: str | None = None
    about: str | None = None
    """For a conflict between facts, their subject and predicate. `MERGED` or `CONSOLIDATED` for a link to a source."""
    at: str | None = None
    """When its target ends, as ISO 8601, if not where its source begins."""

    @property
    def id(self) -> str:
        return digest("tie", self.source, self.type, self.target)

    @property
    def pair(self) -> frozenset[str]:
        return frozenset((self.source, self.target))


def add(tx: Transaction, ties: Iterable[MemoryEdge], *, replacing: bool = False) -> None:
    """With `replacing`, an edge of the same type between the same two records gives way."""
    rows = _rows(ties)
    for statement in (RETRACT, ADD)[not replacing :] if rows else ():
        tx.rows(statement, ties=rows)


def retract(tx: Transaction, ties: Iterable[MemoryEdge]) -> None:
    if rows := _rows(ties):
        tx.rows(RETRACT, ties=rows)


def edges_of(source: Source, ids: Sequence[str]) -> list[MemoryEdge]:
    return [MemoryEdge(*row["tie"]) for row in source.rows(TOUCHING, ids=list(ids))]


def links(source: Source, record: str) -> list[Link]:
    return [Link(**row["link"]) for row in source.rows(LINKS, ids=[record])]


def conflicts(source: Source, records: Sequence[str] | None, after: list[str] | None, limit: int) -> list[Conflict]:
    """The open conflicts: all, or those of some records."""
    statement = CONFLICTS if records is None else CONFLICTS_OF
    return [_conflict(row) for row in source.rows(statement, ids=list(records or ()), after=after, limit=limit)]


def conflict(source: Source, id: str) -> Conflict | None:
    return next(map(_conflict, source.rows(CONFLICT, id=id, limit=1)), None)


def _rows(ties: Iterable[MemoryEdge]) -> list[Row]:
    return list({tie.id: asdict(tie) | {"id": tie.id} for tie in ties}.values())


def _conflict(row: Row) -> Conflict:
    return Conflict(**row | {"older": to_record(row["older"]), "newer": to_record(row["newer"])})


# Where a statement with a bare date stands among those of the same day that have a time.


_TICK = timedelta(microseconds=1)


class Vouching(Protocol):
    """A statement or a claim."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @property
    def vouched_at(self) -> datetime: ...
    @property
    def utc_offset(self) -> int | None: ...
    @property
    def arrival(self) -> tuple[datetime, int, str]: ...


T = TypeVar("T", bound=Vouching)


def placed_in_days(statements: Iterable[T]) -> list[T]:
    """The statements, with each bare date's `placed_at` set to its place in its day.

    A date does not say when in the day, so it follows what was stored of that day before it, and precedes what was
    stored after. The day of a statement with a time is that of its writer's clock.
    """
    arrived = sorted(statements, key=lambda each: each.arrival)
    clocks = [local_time(each.vouched_at, each.utc_offset) for each in arrived]
    before, first_of_day = _passed(reversed(clocks), latest=False)
    after, last_of_day = _passed(clocks, latest=True)
    placed = []
    for each, clock, earlier, later in zip(arrived, clocks, after, reversed(before), strict=True):
        at, day = each.vouched_at, clock.toordinal()
        if is_bare(clock):
            at = min([at, *(time - _TICK for time in (later, first_of_day.get(day + 1)) if time and time < at)])
            # The day before may have a bare date of its own, one tick after its last time.
            floors = ((earlier, 1), (last_of_day.get(day - 1), 2))
            at = max([at, *(time + ticks * _TICK for time, ticks in floors if time)])
        placed.append(each if at == each.vouched_at else replace(each, placed_at=at))
    return placed


def _passed(clocks: Iterable[datetime], *, latest: bool) -> tuple[list[datetime | None], dict[int, datetime]]:
    """For each, the latest or earliest time of its day so far. Also that of each day in the end."""
    so_far, by_day = list[datetime | None](), dict[int, datetime]()
    for clock in clocks:
        day = clock.toordinal()
        so_far.append(by_day.get(day))
        if not is_bare(clock):
            by_day[day] = (max if latest else min)(clock, by_day.get(day, clock))
    return so_far, by_day


# What deciding a timeline needs: the statements that verdicts join, and those that a new one may bear on.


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
class VerdictGraph:
    """Statements that are not deleted, by id, and the verdicts on them."""

    statements: dict[str, Statement] = field(default_factory=dict)
    ties: list[MemoryEdge] = field(default_factory=list)


def graph_around(source: Source, ids: Sequence[str], unstored: Statement | None = None) -> VerdictGraph:
    """These records, and all that bear on their timelines. A statement that is only being tried can join them."""
    web = VerdictGraph({unstored.id: unstored} if unstored else {})
    for row in source.rows(JOINED, ids=list(ids)):
        web.statements[row["record"]["id"]] = Statement(to_record(row["record"]), **_parsed(row["times"]))
        web.ties += [MemoryEdge(*tie) for tie in row["ties"]]
    return VerdictGraph({each.id: each for each in placed_in_days(web.statements.values())}, web.ties)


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


def duplicates_of(source: Source, id: str, *, erasing: bool = False) -> list[str]:
    """A memory's duplicates: those that are deleted if and when it was, or with `erasing` all of them."""
    return [row["id"] for row in source.rows(REPEATING, id=id, erasing=erasing)]


def _parsed(times: Row) -> Row:
    return {name: to_time(value) if value and name.endswith("_at") else value for name, value in times.items()}


# A scope's rules of retirement. A transaction gets them with its lock.


GET_RULES = f"""
OPTIONAL MATCH (s:Scope) USING INDEX s:Scope(owner, scope) WHERE {within("s")}
RETURN coalesce(s.auto_retire, true) AS auto_retire, s.single_valued AS single_valued
"""

SET_RULES = (
    "MATCH (s:Scope {owner: $owner, scope: $scope}) SET s.auto_retire = $auto_retire, s.single_valued = $single_valued"
)


def get_rules(reader: Reader) -> tuple[bool, list[str] | None]:
    (row,) = reader.rows(GET_RULES)
    return row["auto_retire"], row["single_valued"]


def put_rules(tx: Transaction, auto_retire: bool, single_valued: Sequence[str] | None) -> None:
    tx.rows(SET_RULES, auto_retire=auto_retire, single_valued=single_valued)
