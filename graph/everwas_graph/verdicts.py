"""The edges between memories, the statements that they join, and a scope's rules of retirement.

An edge is a link that a user made, or a verdict, from which timelines follow.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, TypeVar, get_args

from pydantic import JsonValue

from everwas.days import is_bare, local_time
from everwas.models.claims import CONTEXT_CHARACTERS, Context
from everwas.models.memories import Link, LinkType
from everwas.models.records import DatedClaim, Record
from everwas.models.timeline import Conflict
from everwas.selection import digest
from everwas_graph.cypher import believed, projection, record_holds, record_map, to_record, to_time, version_at
from everwas_graph.database import Row
from everwas_graph.handles import Reader, Source, Transaction, visible, within

FOLLOWED = "|".join(name.upper() for name in get_args(LinkType))
"""The types of edge that a search follows."""
MERGED = "merged"
CONSOLIDATED = "consolidated"
VERDICT_TYPES = ("supersedes", "repeats", "coexists", "contradicts")

_VERDICTS = "|".join(VERDICT_TYPES).upper()
_ALL = f"{FOLLOWED}|REPEATS|COEXISTS"
_TICK = timedelta(microseconds=1)

RETRACT = f"""
UNWIND $edges AS edge
MATCH (:Record {{owner: $owner, id: edge.source}})-[t:{_ALL}]->() WHERE t.id = edge.id AND t.retracted_at IS NULL
SET t.retracted_at = $now
"""

ADD = """
UNWIND $edges AS edge
MATCH (a:Record {owner: $owner, id: edge.source})
MATCH (b:Record {owner: $owner, id: edge.target})
WITH a, b, edge,
     edge {.id, .weight, .by, .reason, .about, .at, .span,
           owner: $owner, scope: $scope, recorded_at: $now} AS fields
""" + "\n".join(
    f"FOREACH (_ IN CASE edge.type WHEN '{name.lower()}' THEN [1] ELSE [] END | "
    f"CREATE (a)-[t:{name}]->(b) SET t = fields)"
    for name in _ALL.split("|")
)

_EDGE = "[startNode(t).id, toLower(type(t)), endNode(t).id, t.by, t.weight, t.reason, t.about, t.at, t.span]"

_EDGES_OF = f"""
UNWIND $ids AS id
MATCH (whole:Record {{owner: $owner, id: id}}) WHERE {visible("whole")}
UNWIND [whole] + [(whole)-[:HAS_CLAIM]->(part) WHERE $claims | part] AS r
MATCH (r)-[t:{_ALL}]-() WHERE {believed("t")}
WITH DISTINCT t ORDER BY t.recorded_at, t.id
"""

EDGES_OF = f"{_EDGES_OF} RETURN {_EDGE} AS edge"

_LINK = projection(
    "t",
    Link,
    source="coalesce(startNode(t).claim_of, startNode(t).id)",
    target="coalesce(endNode(t).claim_of, endNode(t).id)",
    type="toLower(type(t))",
)

LINKS = f"{_EDGES_OF} RETURN {_LINK} AS link"

_OPEN = f"""
AND {believed("t")} AND {record_holds("a")} AND {record_holds("b")}
WITH t, a, b, head([(p)-[:HAS_CLAIM]->(a) | p] + a) AS newer, head([(p)-[:HAS_CLAIM]->(b) | p] + b) AS older
WHERE {record_holds("newer")} AND {record_holds("older")}
WITH t, a, b, newer, older ORDER BY t.id LIMIT $limit
RETURN t.id AS id, t.weight AS score, t.reason AS reason, toString(t.recorded_at) AS recorded_at,
       [state IN [each IN [newer, older, a, b] | {version_at("each")}] | {record_map("state")}] AS records
"""

_PAGED = "t.id > coalesce($after[0], '')"

CONFLICTS = (
    f"MATCH (a)-[t:CONTRADICTS]->(b) USING INDEX t:CONTRADICTS(owner, scope) WHERE {within('t')} AND {_PAGED} {_OPEN}"
)

CONFLICTS_OF = f"""
UNWIND $ids AS id
MATCH (r:Record {{owner: $owner, id: id}})-[:HAS_CLAIM*0..1]->()-[t:CONTRADICTS]-() WHERE {visible("r")}
WITH DISTINCT t, startNode(t) AS a, endNode(t) AS b WHERE {_PAGED} {_OPEN}
"""

CONFLICT = f"MATCH (a)-[t:CONTRADICTS {{owner: $owner, id: $id}}]->(b) WHERE {visible('t')} {_OPEN}"

# DISTINCT lets the planner walk breadth first and visit each node once. A claim brings the rulings on its memory.
JOINED = f"""
UNWIND $ids AS id
MATCH (whole:Record {{owner: $owner, id: id}}) WHERE {visible("whole")}
UNWIND [whole] + [(whole)-[:HAS_CLAIM]->(part) | part] AS s
MATCH (s)-[:SUPERSEDES|REPEATS*0..1000000]-(r)
WITH DISTINCT r WHERE r.retracted_at IS NULL
RETURN {record_map("r")} AS record, r {{
    .id, .utc_offset, .sequence, .invalidated_because, .auto_retire, .claim_count, .infer_kind,
    .successor_claim, .repeated_claim,
    starts_at: toString(coalesce(r.starts_at, r.valid_from)),
    vouched_at: toString(coalesce(r.vouched_at, r.valid_from)),
    stored_at: toString(r.first_recorded_at), said_at: toString(r.said_at), invalidated_at: toString(r.invalidated_at)
}} AS times, COLLECT {{
    MATCH (r)<-[:HAS_CLAIM*0..1]-(from)-[t:{_VERDICTS}]->() WHERE t.retracted_at IS NULL AND (from = r OR t.by = 'user')
    RETURN {_EDGE}
}} AS edges
"""

CONTEXTS = """
UNWIND $ids AS id
MATCH (:Record {owner: $owner, id: id})-[t:DERIVED_FROM]->(turn) WHERE t.span IS NOT NULL AND t.retracted_at IS NULL
RETURN id, right(left(turn.text, t.span[0]), $characters) AS before,
       substring(turn.text, t.span[0], t.span[1] - t.span[0]) AS words
ORDER BY turn.id
"""

_IS_A_CLAIM = "r.standing IS NOT NULL AND r.retracted_at IS NULL AND r.duplicate_of IS NULL"


def _worded(variable: str) -> str:
    """A clause that gives each claim `r` with the `wording` of this variable."""
    matches = (
        f"MATCH (r:{label} {{owner: $owner, wording: {variable}.wording}}) USING INDEX r:{label}(owner, wording) "
        f"WHERE {_IS_A_CLAIM} RETURN r"
        for label in ("Memory", "Claim")
    )
    return f"CALL ({variable}) {{ {' UNION ALL '.join(matches)} }}"


# Until it is indexed, a judged claim is found through its pending index job.
CANDIDATES = f"""
RETURN COLLECT {{
    UNWIND $keys AS key
    RETURN [key.id, COLLECT {{
        {_worded("key")}
        WITH r WHERE r.judged AND r.id <> key.id
        RETURN r.id ORDER BY r.author = key.author DESC, r.valid_to IS NULL DESC LIMIT 2
    }} + COLLECT {{
        MATCH (r:Memory {{owner: $owner, slot: key.slot}}) USING INDEX r:Memory(owner, slot)
        WHERE r.live AND r.judged AND r.id <> key.id
        RETURN r.id ORDER BY r.valid_to IS NULL DESC LIMIT $slots
    }}]
}} AS alike, COLLECT {{
    MATCH (j:Job {{owner: $owner, scope: $in_scope, candidate: true}}) USING INDEX j:Job(owner, scope, candidate)
    MATCH (r:Record {{owner: $owner, id: j.record}}) WHERE {_IS_A_CLAIM} AND (r.collection IS NOT NULL) = $of_chunks
    WITH r ORDER BY r.recorded_at DESC LIMIT 500
    RETURN r {{
        .id, .type, .scope, .author, .tags, .metadata, .standing, .topic, .subject, .claim_of, .collection,
        .open_item, .utc_offset, .fact,
        text: left(r.text, 2000), occurred_at: toString(r.occurred_at), valid_from: toString(r.valid_from),
        recorded_at: toString(r.recorded_at)
    }}
}} AS unindexed
"""

TWINS = f"""
UNWIND $ids AS id
MATCH (one:Record {{owner: $owner, id: id}})
{_worded("one")}
WITH id, one, r WHERE r.valid_to IS NULL AND r.author = one.author AND NOT r.id IN $ids
RETURN r.id AS twin, id, r.tags AS tags, coalesce(r.metadata, '{{}}') AS metadata
"""

RETIRED = """
UNWIND $ids AS id
RETURN id, COLLECT {
    MATCH (r:Memory {owner: $owner, superseded_by: id}) USING INDEX r:Memory(owner, superseded_by) WHERE r.live
    RETURN r.id ORDER BY r.id
} AS memories, COLLECT {
    MATCH (c:Claim {owner: $owner, superseded_by: id}) USING INDEX c:Claim(owner, superseded_by)
    WHERE c.retracted_at IS NULL AND any(r IN [(p)-[:HAS_CLAIM]->(c) | p] WHERE r.live AND r.valid_to IS NULL)
    RETURN c {.id, .text, record: c.claim_of, valid_from: toString(c.valid_from), valid_to: toString(c.valid_to)}
    ORDER BY c.id
} AS claims
"""

JUDGED = """
UNWIND $ids AS id
MATCH (r:Record {owner: $owner, id: id}) SET r.judged = true
WITH r MATCH (j:Job {owner: $owner, record: r.id, step: 'index'}) SET j.candidate = true
"""

REPEATING = """
MATCH (r:Record {owner: $owner, id: $id})
UNWIND [r] + [(r)-[:HAS_CLAIM]->(part) | part] AS s
MATCH (s)-[:REPEATS*1..1000000]-(repeat)
WITH DISTINCT r, repeat WHERE repeat.duplicate_of = r.id
WITH DISTINCT r, head([(p)-[:HAS_CLAIM]->(repeat) | p] + repeat) AS other
WHERE other.duplicate_of IS NOT NULL AND other <> r
  AND ($erasing OR coalesce(other.retracted_at = r.retracted_at, other.retracted_at IS NULL))
RETURN other.id AS id
"""

GET_RULES = f"""
OPTIONAL MATCH (s:Scope) USING INDEX s:Scope(owner, scope) WHERE {within("s")}
RETURN coalesce(s.auto_retire, true) AS auto_retire, s.single_valued AS single_valued
"""

SET_RULES = (
    "MATCH (s:Scope {owner: $owner, scope: $scope}) SET s.auto_retire = $auto_retire, s.single_valued = $single_valued"
)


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
    span: list[int] | None = field(default=None, compare=False)
    """For a memory that is derived from a turn, the start and end of its words there."""

    @property
    def id(self) -> str:
        return digest("tie", self.source, self.type, self.target)

    @property
    def pair(self) -> frozenset[str]:
        return frozenset((self.source, self.target))

    def other(self, id: str) -> str:
        """Return the end that is not this one."""
        return self.target if id == self.source else self.source


class Place(NamedTuple):
    """Orders statements in time. Arrival only breaks ties, and places a bare date in its day."""

    time: datetime
    arrival: tuple[datetime, int, str]


@dataclass(frozen=True, kw_only=True)
class Timed:
    """What the place of a statement or a fact in a timeline follows from."""

    id: str
    starts_at: datetime
    """When it says that it began to hold."""
    vouched_at: datetime
    """The latest time for which it vouches. For "since 2021" that is when it was said."""
    stored_at: datetime
    utc_offset: int | None
    sequence: int | None = None
    """The position in its batch, session or document."""
    placed_at: datetime | None = None
    """Where a bare date stands in its day, if not at its midnight."""

    @property
    def dated(self) -> bool:
        """Whether its text says that it began before it was said."""
        return self.starts_at < self.vouched_at

    @property
    def arrival(self) -> tuple[datetime, int, str]:
        return self.stored_at, self.sequence or 0, self.id

    @property
    def place(self) -> Place:
        return Place(self.placed_at or self.vouched_at, self.arrival)


T = TypeVar("T", bound=Timed)


@dataclass(frozen=True, kw_only=True)
class Statement(Timed):
    """A record in its timeline."""

    record: Record
    said_at: datetime | None = None
    auto_retire: bool | None = None
    invalidated_at: datetime | None = None
    invalidated_because: str | None = None
    claim_count: int | None = None
    """How many records of its claims it has. None if it is its own claim, or has yet to be read."""
    infer_kind: bool | None = None
    """Whether its writer left its kind to the reader."""
    successor_claim: str | None = None
    repeated_claim: str | None = None

    @property
    def said(self) -> datetime:
        """When it was said, on its writer's clock."""
        return local_time(self.said_at or self.stored_at, self.utc_offset)


class Wanted(NamedTuple):
    """The keys by which a claim's candidates are looked up."""

    id: str
    author: str
    wording: str
    slot: str | None


class Retired(NamedTuple):
    """What one memory has ended."""

    memories: list[str]
    claims: list[DatedClaim]
    """Those of memories that otherwise still hold."""


class Twin(NamedTuple):
    """A current claim with the wording and author of another."""

    id: str
    of: str
    tags: list[str]
    metadata: dict[str, JsonValue]


class VerdictGraph(NamedTuple):
    """Statements that are not deleted, by id, and the verdicts on them."""

    statements: dict[str, Statement]
    edges: list[MemoryEdge]


class ScopeRules(NamedTuple):
    """A scope's rules of retirement. A transaction gets them with its lock."""

    auto_retire: bool
    single_valued: list[str] | None


def add(tx: Transaction, edges: Iterable[MemoryEdge], *, replacing: bool = False) -> None:
    """Store edges. With `replacing`, an edge of the same type between the same two records gives way."""
    if rows := _rows(edges):
        if replacing:
            tx.rows(RETRACT, edges=rows)
        tx.rows(ADD, edges=rows)


def retract(tx: Transaction, edges: Iterable[MemoryEdge]) -> None:
    """Stop believing these edges. They are kept, for reads of the past."""
    if rows := _rows(edges):
        tx.rows(RETRACT, edges=rows)


def edges_of(source: Source, ids: Sequence[str], *, claims: bool = False) -> list[MemoryEdge]:
    """Return the edges that lead to or from these records, oldest first. With `claims`, those of their claims too."""
    return [MemoryEdge(*row["edge"]) for row in source.rows(EDGES_OF, ids=list(ids), claims=claims)]


def links(source: Source, record: str) -> list[Link]:
    """Like `edges_of`, as the API shows them: an edge of a claim is one of its memory."""
    found = [Link(**row["link"]) for row in source.rows(LINKS, ids=[record], claims=True)]
    return list({(link.source, link.type, link.target, link.by): link for link in found}.values())


def conflicts(source: Source, records: Sequence[str] | None, after: list[str] | None, limit: int) -> list[Conflict]:
    """Return a page of the open conflicts: all, or those of some records."""
    statement = CONFLICTS if records is None else CONFLICTS_OF
    return [_conflict(row) for row in source.rows(statement, ids=list(records or ()), after=after, limit=limit)]


def conflict(source: Source, id: str) -> Conflict | None:
    """Return a conflict, if it is open."""
    return next(map(_conflict, source.rows(CONFLICT, id=id, limit=1)), None)


def graph_around(source: Source, ids: Sequence[str], unstored: Sequence[Statement] = ()) -> VerdictGraph:
    """Return these records, their claims, and all that bear on their timelines. Unstored statements can join them."""
    statements = {}
    edges = []
    for row in source.rows(JOINED, ids=list(ids)):
        statements[row["record"]["id"]] = Statement(record=to_record(row["record"]), **_with_times(row["times"]))
        edges += [MemoryEdge(*edge) for edge in row["edges"]]
    statements |= {each.id: each for each in unstored}
    return VerdictGraph({each.id: each for each in placed_in_days(statements.values())}, list(dict.fromkeys(edges)))


def contexts(source: Source, claims: Iterable[Record]) -> dict[str, Context]:
    """Return, by id, where those of these claims that were learned from a turn stand in it."""
    ids = list({each.id for each in claims if each.session})
    rows = source.rows(CONTEXTS, ids=ids, characters=CONTEXT_CHARACTERS) if ids else []
    return {row["id"]: Context(row["before"], row["words"]) for row in rows}


def candidates(
    source: Source, wanted: Sequence[Wanted], slots: int, *, of_chunks: bool
) -> tuple[dict[str, list[str]], list[Record]]:
    """Return the ids of the judged claims with each one's wording or slot, and the claims that the index may lack.

    The latter are those of chunks or those of memories, and have only the fields that choosing among them needs.
    """
    keys = [each._asdict() for each in wanted]
    (row,) = source.rows(CANDIDATES, keys=keys, slots=slots, in_scope=source.scope, of_chunks=of_chunks)
    return dict(row["alike"]), [to_record(each) for each in row["unindexed"]]


def twins(source: Source, ids: Sequence[str]) -> list[Twin]:
    """Return the other current claims that have the wording and author of one of these."""
    rows = source.rows(TWINS, ids=list(ids))
    return [Twin(row["twin"], row["id"], row["tags"], json.loads(row["metadata"])) for row in rows]


def retired_by(source: Source, ids: Sequence[str]) -> dict[str, Retired]:
    """Return what each of these memories has ended."""
    rows = source.rows(RETIRED, ids=list(ids))
    return {row["id"]: Retired(row["memories"], [DatedClaim(**each) for each in row["claims"]]) for row in rows}


def mark_judged(tx: Transaction, ids: Sequence[str]) -> None:
    """Make claims candidates for later ones. They must have `index` jobs."""
    tx.rows(JUDGED, ids=list(ids))


def duplicates_of(source: Source, id: str, *, erasing: bool = False) -> list[str]:
    """Return the memories that are hidden as its duplicates: those deleted if and when it was, or all if `erasing`."""
    return [row["id"] for row in source.rows(REPEATING, id=id, erasing=erasing)]


def get_rules(reader: Reader) -> ScopeRules:
    return ScopeRules(**reader.rows(GET_RULES)[0])


def put_rules(tx: Transaction, auto_retire: bool, single_valued: Sequence[str] | None) -> None:
    tx.rows(SET_RULES, auto_retire=auto_retire, single_valued=single_valued)


def placed_in_days(statements: Iterable[T]) -> list[T]:
    """Return the statements, with each bare date's `placed_at` set to its place in its day.

    A date does not say when in the day, so it follows what was stored of that day before it, and precedes what was
    stored after. The day of a statement with a time is that of its writer's clock.
    """
    arrived = sorted(statements, key=lambda each: each.arrival)
    clocks = [local_time(each.vouched_at, each.utc_offset) for each in arrived]
    earliest_stored_later, first_of_day = _running_times(reversed(clocks), min)
    latest_stored_earlier, last_of_day = _running_times(clocks, max)
    earliest_stored_later.reverse()
    placed = []
    for n, (each, clock) in enumerate(zip(arrived, clocks, strict=True)):
        at = each.vouched_at
        if is_bare(clock):
            day = clock.toordinal()
            ceilings = (earliest_stored_later[n], first_of_day.get(day + 1))
            at = min([at, *(time - _TICK for time in ceilings if time and time < at)])
            # The day before may have a bare date of its own, one tick after its last time.
            floors = ((latest_stored_earlier[n], 1), (last_of_day.get(day - 1), 2))
            at = max([at, *(time + ticks * _TICK for time, ticks in floors if time)])
        placed.append(each if at == each.vouched_at else replace(each, placed_at=at))
    return placed


def _running_times(
    clocks: Iterable[datetime], pick: Callable[[datetime, datetime], datetime]
) -> tuple[list[datetime | None], dict[int, datetime]]:
    """For each, the time that `pick` prefers among those of its day so far. Also that of each day in the end."""
    so_far = []
    by_day: dict[int, datetime] = {}
    for clock in clocks:
        day = clock.toordinal()
        so_far.append(by_day.get(day))
        if not is_bare(clock):
            by_day[day] = pick(clock, by_day.get(day, clock))
    return so_far, by_day


def _rows(edges: Iterable[MemoryEdge]) -> list[Row]:
    return list({edge.id: asdict(edge) | {"id": edge.id} for edge in edges}.values())


def _conflict(row: Row) -> Conflict:
    newer, older, *sides = map(to_record, row.pop("records"))
    newer_claim, older_claim = (each if each.claim_of else None for each in sides)
    return Conflict(**row, older=older, newer=newer, older_claim=older_claim, newer_claim=newer_claim)


def _with_times(row: Row) -> Row:
    return {name: to_time(value) if value and name.endswith("_at") else value for name, value in row.items()}
