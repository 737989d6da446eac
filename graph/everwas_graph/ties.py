"""The edges between memories: links that users make, and verdicts from which timelines follow."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Literal, get_args

from everwas.models.memories import Link, LinkType
from everwas.models.timeline import Conflict
from everwas.selection import digest
from everwas_graph.database import Row
from everwas_graph.handles import Source, Transaction, visible, within
from everwas_graph.moments import believed, record_holds, version
from everwas_graph.projections import projection, record_map, to_record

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
WITH t, {version("a")} AS a, {version("b")} AS b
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
class Tie:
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


def add(tx: Transaction, ties: Iterable[Tie], *, replacing: bool = False) -> None:
    """With `replacing`, an edge of the same type between the same two records gives way."""
    rows = _rows(ties)
    for statement in (RETRACT, ADD)[not replacing :] if rows else ():
        tx.rows(statement, ties=rows)


def retract(tx: Transaction, ties: Iterable[Tie]) -> None:
    if rows := _rows(ties):
        tx.rows(RETRACT, ties=rows)


def touching(source: Source, ids: Sequence[str]) -> list[Tie]:
    return [Tie(*row["tie"]) for row in source.rows(TOUCHING, ids=list(ids))]


def links(source: Source, record: str) -> list[Link]:
    return [Link(**row["link"]) for row in source.rows(LINKS, ids=[record])]


def conflicts(source: Source, records: Sequence[str] | None, after: list[str] | None, limit: int) -> list[Conflict]:
    """The open conflicts: all, or those of some records."""
    statement = CONFLICTS if records is None else CONFLICTS_OF
    return [_conflict(row) for row in source.rows(statement, ids=list(records or ()), after=after, limit=limit)]


def conflict(source: Source, id: str) -> Conflict | None:
    return next(map(_conflict, source.rows(CONFLICT, id=id, limit=1)), None)


def _rows(ties: Iterable[Tie]) -> list[Row]:
    return list({tie.id: asdict(tie) | {"id": tie.id} for tie in ties}.values())


def _conflict(row: Row) -> Conflict:
    return Conflict(**row | {"older": to_record(row["older"]), "newer": to_record(row["newer"])})
