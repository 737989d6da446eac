"""A session's messages. They form a tree, and those off its current branch have a `valid_to`.

Positions rise along every branch, so the current one is read from an index, in order.
"""

import json
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from pydantic import JsonValue

from everwas.models.sessions import Format, LogEntry
from everwas_graph.handles import Source, Transaction, visible
from everwas_graph.moments import holds, version
from everwas_graph.projections import projection, to_time

_FROM = f"""
MATCH (m:Message) USING INDEX m:Message(owner, parent, position)
WHERE m.owner = $owner AND m.parent = $id AND m.position >= $start AND {visible("m")}
"""
CURRENT = "m.valid_to IS NULL AND m.retracted_at IS NULL"
_OLDEST_FIRST = "ORDER BY m.owner, m.parent, m.position"
_NEWEST_FIRST = "ORDER BY m.owner DESC, m.parent DESC, m.position DESC"
_TURNS = f"{_FROM} AND {CURRENT} AND m.asks IS NOT NULL"
_MARK = """[m.id, m.position, m.prints, m.source_id, m.asks, m.follows, m.valid_to IS NULL, toString(m.valid_from),
    toString(m.first_recorded_at)]"""

BRANCH = f"""
RETURN COLLECT {{ {_TURNS} RETURN {_MARK} {_NEWEST_FIRST} LIMIT $limit }} AS end,
       COLLECT {{ {_TURNS} RETURN {_MARK} {_OLDEST_FIRST} LIMIT $opening }} AS opening
"""

MARKS = f"UNWIND $ids AS id MATCH (m:Record {{owner: $owner, id: id}}) RETURN {_MARK} AS mark"

TURN = f"""
MATCH (m:Record {{owner: $owner, id: $turn}}) WHERE m.parent = $id AND m.asks IS NOT NULL AND m.retracted_at IS NULL
RETURN {_MARK} AS mark
"""

_SAID = """[m.id, m.position, m.payload, m.format, m.author, toString(m.valid_from),
    coalesce(m.redacted, size(m.prints) > 1, false), m.prompted, m.utc_offset]"""

PROMPTED = """
MATCH (m:Record {owner: $owner, id: $id})
SET m.prompted = CASE WHEN coalesce(m.prompted, $digest) = $digest THEN $digest ELSE '' END
"""

SAID = f"""
UNWIND $ids AS id MATCH (m:Record {{owner: $owner, id: id}}) WHERE {visible("m")} RETURN {_SAID} AS said
"""

ONWARDS = f"{_FROM} AND {CURRENT} RETURN {_SAID} AS said {_OLDEST_FIRST} LIMIT $limit"

TURNS = f"{_TURNS} RETURN {_SAID} AS said {_OLDEST_FIRST}"

BEFORE = f"{_TURNS} AND m.position < $stop RETURN {_SAID} AS said {_NEWEST_FIRST} LIMIT 1"

LATEST = f"""
{_FROM} AND {CURRENT} AND ($results OR m.role <> 'tool' OR m.asks)
RETURN {_SAID} AS said {_NEWEST_FIRST} LIMIT $limit
"""

HISTORY = f"""
{_FROM} AND any(v IN [{version("m")}] WHERE {holds("v")})
WITH m {_OLDEST_FIRST} LIMIT $limit
WITH m, {version("m")} AS v
RETURN m.payload AS payload, {projection("v", LogEntry, position="m.position", current="v.valid_to IS NULL")} AS entry
"""

_MISREAD = "m.text = '' AND m.format <> 'responses' AND m.payload CONTAINS 'put_text\"'"
MISREAD = f"{_FROM} AND m.retracted_at IS NULL AND {_MISREAD} RETURN {_SAID} AS said {_OLDEST_FIRST}"

IDS = f"{_FROM} AND m.retracted_at IS NULL RETURN collect(m.id) AS ids"

# NEXT joins the turns of one branch only, since search spreads along it.
FORK = """
UNWIND $ids AS id
MATCH (a:Record {owner: $owner, id: id})-[next:NEXT]->(b)
CREATE (a)-[:BRANCH]->(b)
DELETE next
"""

REJOIN = """
UNWIND $pairs AS pair
MATCH (:Record {owner: $owner, id: pair[0]})-[branch:BRANCH]->(b) WHERE b.id = pair[1]
DELETE branch
"""


class Mark(NamedTuple):
    """What it takes to know a stored message again."""

    id: str
    position: int
    prints: list[str]
    """The fingerprints by which it is known. A message is redacted before one is made of it."""
    source_id: str | None
    asks: bool | None
    """Whether it starts a user's turn. None for instructions."""
    follows: str | None
    current: bool
    valid_from: str
    arrival: str


class Said(NamedTuple):
    id: str
    position: int
    message: dict[str, JsonValue]
    format: Format
    author: str
    at: datetime
    redacted: bool
    """Whether a secret, or erased words, were taken out of what it says."""
    prompted: str | None
    """The digest of the prompt that ended in it. Empty if there were several."""
    utc_offset: int | None


def branch(tx: Transaction, session: str, start: int, limit: int, opening: int = 0) -> tuple[list[Mark], list[Mark]]:
    """The last `limit` turns of the current branch, and those of its first `opening` that come before them."""
    (row,) = tx.rows(BRANCH, id=session, start=start, limit=limit, opening=opening)
    end = [Mark(*each) for each in reversed(row["end"])]
    return end, [each for each in map(Mark._make, row["opening"]) if each.position < end[0].position]


def marks(tx: Transaction, ids: Sequence[str]) -> dict[str, Mark]:
    return {row["mark"][0]: Mark(*row["mark"]) for row in tx.rows(MARKS, ids=list(ids))} if ids else {}


def turn_of(tx: Transaction, session: str, id: str) -> Mark | None:
    return next((Mark(*row["mark"]) for row in tx.rows(TURN, id=session, turn=id)), None)


def before(source: Source, session: str, start: int, stop: int) -> list[Said]:
    """The current branch's last turn before a position, if there is one."""
    return _said(source, BEFORE, id=session, start=start, stop=stop)


def by_id(source: Source, ids: Sequence[str]) -> dict[str, Said]:
    return {each.id: each for each in _said(source, SAID, ids=list(ids))} if ids else {}


def onwards(source: Source, session: str, start: int, limit: int) -> list[Said]:
    """The current branch from a position, with the instructions given along it."""
    return _said(source, ONWARDS, id=session, start=start, limit=limit)


def turns(source: Source, session: str, start: int) -> list[Said]:
    """The current branch from a position to its end, without instructions."""
    return _said(source, TURNS, id=session, start=start)


def latest(source: Source, session: str, start: int, limit: int, *, results: bool = True) -> list[Said]:
    """Like `onwards`, but the last of them, with or without tool results."""
    return _said(source, LATEST, id=session, start=start, limit=limit, results=results)[::-1]


def history(source: Source, session: str, start: int, limit: int) -> list[tuple[dict[str, JsonValue], LogEntry]]:
    """The messages that hold at the source's moment."""
    rows = source.rows(HISTORY, id=session, start=start, limit=limit)
    return [(json.loads(row["payload"]), LogEntry(**row["entry"])) for row in rows]


def misread(source: Source, session: str) -> list[Said]:
    """Those that may have `input_text` or `output_text` parts, though they are not of the Responses format."""
    return _said(source, MISREAD, id=session, start=0)


def ids_from(tx: Transaction, session: str, start: int) -> list[str]:
    """Of the messages on all branches."""
    return list(tx.rows(IDS, id=session, start=start)[0]["ids"])


def note_prompt(tx: Transaction, id: str, digest: str) -> None:
    """Note the digest of a prompt that ends in this turn."""
    tx.rows(PROMPTED, id=id, digest=digest)


def cut_off(tx: Transaction, run: Sequence[str]) -> None:
    """Leave these turns with no NEXT, so that they can be chained anew."""
    if run:
        tx.rows(FORK, ids=list(run))
        tx.rows(REJOIN, pairs=list(pairwise(run)))


def _said(source: Source, statement: str, **parameters: object) -> list[Said]:
    rows = (row["said"] for row in source.rows(statement, **parameters))
    return [
        Said(id, n, json.loads(payload), format, author, to_time(at), *more)
        for id, n, payload, format, author, at, *more in rows
    ]
