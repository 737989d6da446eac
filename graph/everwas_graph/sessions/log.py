"""Sessions, their events, their tree of messages, and their checkpoints."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from pydantic import JsonValue

from everwas.models.sessions import Checkpoint, EventType, Format, LogEntry, Session, SessionEvent
from everwas.selection import digest
from everwas_graph.cypher import END_OF_TIME, holds, projection, to_time, version_at
from everwas_graph.database import Row
from everwas_graph.handles import Reader, Source, Transaction, visible, within


@dataclass
class SessionState:
    """A session's state. Change it and `save` it within one transaction."""

    id: str
    name: str
    scope: str
    created_at: datetime
    active_at: datetime
    format: Format = "openai"
    length: int = 0
    """The next position."""
    start: int = 0
    """The first position since it was last cleared."""
    clears: int = 0
    held: int = 0
    branched: bool = False
    last: str | None = None
    """The id of the current branch's last turn."""
    leading: list[str] = field(default_factory=list)
    """The ids of the instructions in force that go on top of a prompt."""
    inline: list[str] = field(default_factory=list)
    """Those that were given between turns."""
    events: int = 0
    read_to: int = 0
    """The first position that has yet to be read for claims."""
    harvested: int = 0
    """No turn from here on has ever yielded memories. An upgrade or a returning branch puts it ahead of `read_to`."""
    distilled: int = 0
    """The first position that the summary and the handoff have yet to cover."""
    outdated: bool = False
    """Whether its summary tells of a branch that has been left."""
    written_at: datetime | None = None
    """When a turn last arrived. It is unset once distilling is owed, so that the schedule passes it by."""
    personal: str | None = None
    """The scope that its standing preferences go to."""
    summary: str | None = None
    """The id of the memory that sums it up."""
    summarised_at: datetime | None = None
    """When a caller gave that summary."""
    utc_offset: int | None = None
    """That of the message which `active_at` is the time of."""
    erased: list[str] | None = None
    """The ids of the messages that words were erased from, once for each erasure."""
    sent_history: bool | None = None
    """Whether the last sync that brought a user's turn had all the earlier ones too."""

    @property
    def is_behind(self) -> bool:
        """Whether it has messages that have yet to be read or distilled."""
        return max(min(self.read_to, self.distilled), self.start) < self.length

    def event(
        self,
        at: datetime,
        type: EventType,
        *,
        messages: int | None = None,
        tokens: int | None = None,
        cause: str | None = None,
    ) -> SessionEvent:
        """Return the session's next event. `save` stores it."""
        self.events += 1
        details = {"messages": messages, "tokens": tokens}
        return SessionEvent(number=self.events - 1, session=self.name, type=type, at=at, cause=cause, **details)

    def to_model(self) -> Session:
        """Return the session as the API shows it."""
        times = {"created_at": self.created_at, "active_at": self.active_at}
        undistilled = self.distilled < self.length
        return Session(
            id=self.name, scope=self.scope, format=self.format, messages=self.held, undistilled=undistilled, **times
        )


STATE = (
    "s {"
    + ", ".join(
        f"{f.name}: toString(s.{f.name})" if f.name.endswith("_at") else f".{f.name}" for f in fields(SessionState)
    )
    + "}"
)

GET = f"MATCH (s:Session {{owner: $owner, id: $id}}) WHERE {visible('s')} RETURN {STATE} AS head"

SAVE = """
MERGE (s:Session {owner: $owner, id: $id})
SET s += $head
FOREACH (event IN $events | CREATE (e:SessionEvent) SET e = event, e.owner = $owner, e.scope = $scope, e.parent = $id)
WITH s
UNWIND $attached AS id
MATCH (r:Record {owner: $owner, id: id})
CREATE (s)-[:HAS_MESSAGE]->(r)
"""

LIST = f"""
MATCH (scope:Scope) USING INDEX scope:Scope(owner, scope) WHERE {within("scope")}
CALL (scope) {{
    MATCH (s:Session) USING INDEX s:Session(owner, scope, active_at)
    WHERE s.owner = $owner AND s.scope = scope.scope AND s.active_at <= $before
      AND (s.active_at < $before OR s.id < $last)
    RETURN s ORDER BY s.owner DESC, s.scope DESC, s.active_at DESC, s.id DESC LIMIT $limit
}}
WITH s ORDER BY s.active_at DESC, s.id DESC LIMIT $limit
RETURN {STATE} AS head
"""

EVENTS = f"""
MATCH (e:SessionEvent) USING INDEX e:SessionEvent(owner, parent, number)
WHERE e.owner = $owner AND e.parent = $id AND $start <= e.number < $stop AND {visible("e")}
RETURN {projection("e", SessionEvent, at="toString(e.at)")} AS event ORDER BY e.number
"""

ADD_SPEAKERS = """
UNWIND $speakers AS speaker
WITH DISTINCT speaker WHERE NOT EXISTS {
    MATCH (n:Speaker {owner: $owner, scope: $scope, name: speaker.name}) USING INDEX n:Speaker(owner, scope, name)
    WHERE n.key = speaker.key AND n.head = speaker.head
}
CREATE (:Speaker {owner: $owner, head: speaker.head, scope: $scope, key: speaker.key, name: speaker.name})
"""


class Speaker(NamedTuple):
    """One of the names by which a query may ask about an author."""

    head: str
    key: str
    name: str


def session_id(scope: str, name: str) -> str:
    return digest("session", scope, name)


def get_session(source: Source, id: str) -> SessionState | None:
    return next((to_session_state(row["head"]) for row in source.rows(GET, id=id)), None)


def get_or_new_session(tx: Transaction, name: str) -> SessionState:
    """Return the session of this name, or a new one that has yet to be saved."""
    id = session_id(tx.scope, name)
    return get_session(tx, id) or SessionState(id, name, tx.scope, tx.now, tx.now)


def save(
    tx: Transaction, state: SessionState, events: Sequence[SessionEvent] = (), attached: Sequence[str] = ()
) -> None:
    """Store the state, with the events that it gave out and the ids of its new messages."""
    tx.rows(SAVE, id=state.id, head=vars(state), events=[dict(each) for each in events], attached=list(attached))


def list_sessions(reader: Reader, after: tuple[datetime, str] | None, limit: int) -> list[SessionState]:
    """Return sessions, the most recently active first."""
    before, last = after or (END_OF_TIME, "")
    return [to_session_state(row["head"]) for row in reader.rows(LIST, before=before, last=last, limit=limit)]


def list_events(reader: Reader, id: str, start: int, stop: int) -> list[SessionEvent]:
    """Return the events numbered from `start` up to `stop`."""
    return [SessionEvent(**row["event"]) for row in reader.rows(EVENTS, id=id, start=start, stop=stop)]


def add_speakers(tx: Transaction, speakers: Sequence[Speaker]) -> None:
    """Store the names by which queries may ask about a session's authors."""
    if speakers:
        tx.rows(ADD_SPEAKERS, speakers=[speaker._asdict() for speaker in speakers])


def to_session_state(row: Row) -> SessionState:
    values: Row = {name: to_time(value) if value and name.endswith("_at") else value for name, value in row.items()}
    return SessionState(**{name: value for name, value in values.items() if value is not None})


# A session's messages. They form a tree, and those off its current branch have a `valid_to`.
#
# Positions rise along every branch, so the current one is read from an index, in order.


_FROM = f"""
MATCH (m:Message) USING INDEX m:Message(owner, parent, position)
WHERE m.owner = $owner AND m.parent = $id AND m.position >= $start AND {visible("m")}
"""
CURRENT = "m.valid_to IS NULL AND m.retracted_at IS NULL"
_OLDEST_FIRST = "ORDER BY m.owner, m.parent, m.position"
_NEWEST_FIRST = "ORDER BY m.owner DESC, m.parent DESC, m.position DESC"
_TURNS = f"{_FROM} AND {CURRENT} AND m.asks IS NOT NULL"
_KEY = """[m.id, m.position, m.prints, m.source_id, m.asks, m.follows, m.valid_to IS NULL, toString(m.valid_from),
    toString(m.first_recorded_at)]"""

BRANCH = f"""
RETURN COLLECT {{ {_TURNS} RETURN {_KEY} {_NEWEST_FIRST} LIMIT $limit }} AS end,
       COLLECT {{ {_TURNS} RETURN {_KEY} {_OLDEST_FIRST} LIMIT $opening }} AS opening
"""

KEYS = f"UNWIND $ids AS id MATCH (m:Record {{owner: $owner, id: id}}) RETURN {_KEY} AS mark"

TURN = f"""
MATCH (m:Record {{owner: $owner, id: $turn}}) WHERE m.parent = $id AND m.asks IS NOT NULL AND m.retracted_at IS NULL
RETURN {_KEY} AS mark
"""

_LOGGED = """[m.id, m.position, m.payload, m.format, m.author, toString(m.valid_from),
    coalesce(m.redacted, size(m.prints) > 1, false), m.prompted, m.utc_offset]"""

PROMPTED = """
MATCH (m:Record {owner: $owner, id: $id})
SET m.prompted = CASE WHEN coalesce(m.prompted, $digest) = $digest THEN $digest ELSE '' END
"""

BY_ID = f"""
UNWIND $ids AS id MATCH (m:Record {{owner: $owner, id: id}}) WHERE {visible("m")} RETURN {_LOGGED} AS said
"""

MESSAGES_FROM = f"{_FROM} AND {CURRENT} RETURN {_LOGGED} AS said {_OLDEST_FIRST} LIMIT $limit"

TURNS = f"{_TURNS} RETURN {_LOGGED} AS said {_OLDEST_FIRST}"

_SPOKEN = f"{_TURNS} AND (m.asks OR m.role = 'assistant' AND m.text <> '')"

SPOKEN = f"{_SPOKEN} RETURN {_LOGGED} AS said {_OLDEST_FIRST} LIMIT $limit"

BEFORE = f"{_SPOKEN} AND m.position < $stop RETURN {_LOGGED} AS said {_NEWEST_FIRST} LIMIT 1"

LATEST = f"""
{_FROM} AND {CURRENT} AND ($results OR m.role <> 'tool' OR m.asks)
RETURN {_LOGGED} AS said {_NEWEST_FIRST} LIMIT $limit
"""

HISTORY = f"""
{_FROM} AND any(v IN [{version_at("m")}] WHERE {holds("v")})
WITH m {_OLDEST_FIRST} LIMIT $limit
WITH m, {version_at("m")} AS v
RETURN m.payload AS payload, {projection("v", LogEntry, position="m.position", current="v.valid_to IS NULL")} AS entry
"""

_MISREAD = "m.text = '' AND m.format <> 'responses' AND m.payload CONTAINS 'put_text\"'"
MISREAD = f"{_FROM} AND m.retracted_at IS NULL AND {_MISREAD} RETURN {_LOGGED} AS said {_OLDEST_FIRST}"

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


class MessageKey(NamedTuple):
    """What it takes to recognise a stored message when it is sent again."""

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


class LoggedMessage(NamedTuple):
    """A stored message with its content."""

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


def branch(
    tx: Transaction, session: str, start: int, limit: int, opening: int = 0
) -> tuple[list[MessageKey], list[MessageKey]]:
    """The last `limit` turns of the current branch, and those of its first `opening` that come before them."""
    (row,) = tx.rows(BRANCH, id=session, start=start, limit=limit, opening=opening)
    end = [MessageKey(*each) for each in reversed(row["end"])]
    return end, [each for each in map(MessageKey._make, row["opening"]) if each.position < end[0].position]


def message_keys(tx: Transaction, ids: Sequence[str]) -> dict[str, MessageKey]:
    """Return the keys of these messages, by id."""
    return {row["mark"][0]: MessageKey(*row["mark"]) for row in tx.rows(KEYS, ids=list(ids))} if ids else {}


def is_in_place(source: Source, session: str, turn: LoggedMessage) -> bool:
    """Whether a turn is still where it was on the current branch. If so, all before it are."""
    return [each.id for each in messages_from(source, session, turn.position, 1)] == [turn.id]


def turn_key(tx: Transaction, session: str, id: str) -> MessageKey | None:
    """Return the key of one of a session's turns, if it has it."""
    return next((MessageKey(*row["mark"]) for row in tx.rows(TURN, id=session, turn=id)), None)


def turn_before(source: Source, session: str, start: int, stop: int) -> list[LoggedMessage]:
    """The current branch's last spoken turn before a position, if there is one."""
    return _read_messages(source, BEFORE, id=session, start=start, stop=stop)


def messages_by_id(source: Source, ids: Sequence[str]) -> dict[str, LoggedMessage]:
    return {each.id: each for each in _read_messages(source, BY_ID, ids=list(ids))} if ids else {}


def messages_from(source: Source, session: str, start: int, limit: int) -> list[LoggedMessage]:
    """The current branch from a position, with the instructions given along it."""
    return _read_messages(source, MESSAGES_FROM, id=session, start=start, limit=limit)


def turns_from(source: Source, session: str, start: int) -> list[LoggedMessage]:
    """The current branch from a position to its end, without instructions."""
    return _read_messages(source, TURNS, id=session, start=start)


def spoken_from(source: Source, session: str, start: int, limit: int) -> list[LoggedMessage]:
    """The turns of the current branch from a position in which a user or the assistant says something."""
    return _read_messages(source, SPOKEN, id=session, start=start, limit=limit)


def latest_messages(
    source: Source, session: str, start: int, limit: int, *, results: bool = True
) -> list[LoggedMessage]:
    """Return the last messages of the current branch, oldest first, with or without tool results."""
    return _read_messages(source, LATEST, id=session, start=start, limit=limit, results=results)[::-1]


def history(source: Source, session: str, start: int, limit: int) -> list[tuple[dict[str, JsonValue], LogEntry]]:
    """The messages that hold at the source's moment."""
    rows = source.rows(HISTORY, id=session, start=start, limit=limit)
    return [(json.loads(row["payload"]), LogEntry(**row["entry"])) for row in rows]


def misread_messages(source: Source, session: str) -> list[LoggedMessage]:
    """Those that may have `input_text` or `output_text` parts, though they are not of the Responses format."""
    return _read_messages(source, MISREAD, id=session, start=0)


def message_ids_from(tx: Transaction, session: str, start: int) -> list[str]:
    """Return the ids of the messages on all branches from a position."""
    return list(tx.rows(IDS, id=session, start=start)[0]["ids"])


def note_prompt(tx: Transaction, id: str, digest: str) -> None:
    """Note the digest of a prompt that ends in this turn."""
    tx.rows(PROMPTED, id=id, digest=digest)


def unlink_turns(tx: Transaction, ids: Sequence[str]) -> None:
    """Leave these turns with no NEXT, so that they can be chained anew."""
    if ids:
        tx.rows(FORK, ids=list(ids))
        tx.rows(REJOIN, pairs=list(pairwise(ids)))


def _read_messages(source: Source, statement: str, **parameters: object) -> list[LoggedMessage]:
    rows = (row["said"] for row in source.rows(statement, **parameters))
    return [
        LoggedMessage(id, n, json.loads(payload), format, author, to_time(at), *more)
        for id, n, payload, format, author, at, *more in rows
    ]


# The summaries that stand in for a session's older messages. One counts while its last message is current.


_LAST_IS_CURRENT = f"MATCH (m:Record {{owner: $owner, id: c.last}}) WHERE {CURRENT} AND m.position = c.through"

LATEST_CHECKPOINTS = f"""
MATCH (c:Checkpoint) USING INDEX c:Checkpoint(owner, parent, through)
WHERE c.owner = $owner AND c.parent = $id AND c.through >= $start AND {visible("c")}
  AND (c.forced OR c.max_tokens >= $at_least) AND EXISTS {{ {_LAST_IS_CURRENT} }}
WITH c ORDER BY c.owner DESC, c.parent DESC, c.through DESC, c.created_at DESC LIMIT $limit
RETURN {projection("c", Checkpoint)} AS checkpoint, c.ask AS ask
"""

ADD_CHECKPOINT = """
MATCH (s:Session {owner: $owner, id: $id})
CREATE (s)-[:HAS_CHECKPOINT]->(c:Checkpoint)
SET c = $fields, c.owner = $owner, c.scope = $scope, c.parent = $id
"""


class StoredCheckpoint(NamedTuple):
    checkpoint: Checkpoint
    ask: str | None
    """The id of the last user's turn that it covers."""


def latest_checkpoints(
    reader: Reader, session: str, start: int, limit: int, *, at_least: float = 0
) -> list[StoredCheckpoint]:
    """Return the checkpoints in force, those that cover most first.

    One that was made unasked for a budget below `at_least` is passed over.
    """
    rows = reader.rows(LATEST_CHECKPOINTS, id=session, start=start, limit=limit, at_least=at_least)
    return [StoredCheckpoint(Checkpoint(**row["checkpoint"]), row["ask"]) for row in rows]


def add_checkpoint(tx: Transaction, session: str, stored: StoredCheckpoint, *, last: str, forced: bool) -> None:
    """Store a checkpoint that covers the messages up to `last`."""
    tx.rows(
        ADD_CHECKPOINT, id=session, fields=dict(stored.checkpoint) | {"ask": stored.ask, "last": last, "forced": forced}
    )
