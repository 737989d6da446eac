"""Sessions: their state and their events. Their messages are in `messages`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import NamedTuple

from everwas.models.sessions import EventType, Format, Session, SessionEvent
from everwas.selection import digest
from everwas_graph.database import Row
from everwas_graph.handles import Reader, Source, Transaction, visible, within
from everwas_graph.moments import END_OF_TIME
from everwas_graph.projections import projection, to_time


@dataclass
class Head:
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
    distilled: int = 0
    """The first position that has yet to be distilled."""
    harvested: int = 0
    """The first that has yet to yield memories. It is ahead of `distilled` while a summary is being redone."""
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

    def event(
        self,
        at: datetime,
        type: EventType,
        *,
        messages: int | None = None,
        tokens: int | None = None,
        cause: str | None = None,
    ) -> SessionEvent:
        self.events += 1
        details = {"messages": messages, "tokens": tokens}
        return SessionEvent(number=self.events - 1, session=self.name, type=type, at=at, cause=cause, **details)

    def described(self) -> Session:
        times = {"created_at": self.created_at, "active_at": self.active_at}
        undistilled = self.distilled < self.length
        return Session(
            id=self.name, scope=self.scope, format=self.format, messages=self.held, undistilled=undistilled, **times
        )


HEAD = (
    "s {"
    + ", ".join(f"{f.name}: toString(s.{f.name})" if f.name.endswith("_at") else f".{f.name}" for f in fields(Head))
    + "}"
)

GET = f"MATCH (s:Session {{owner: $owner, id: $id}}) WHERE {visible('s')} RETURN {HEAD} AS head"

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
RETURN {HEAD} AS head
"""

EVENTS = f"""
MATCH (e:SessionEvent) USING INDEX e:SessionEvent(owner, parent, number)
WHERE e.owner = $owner AND e.parent = $id AND $start <= e.number < $stop AND {visible("e")}
RETURN {projection("e", SessionEvent, at="toString(e.at)")} AS event ORDER BY e.number
"""

ADD_SPEAKERS = """
UNWIND $speakers AS speaker
MERGE (n:Speaker {owner: $owner, head: speaker.head, scope: $scope, key: speaker.key, name: speaker.name})
"""


class Speaker(NamedTuple):
    """One of the names by which a query may ask about an author."""

    head: str
    key: str
    name: str


def id_of(scope: str, name: str) -> str:
    return digest("session", scope, name)


def get(source: Source, id: str) -> Head | None:
    return next((to_head(row["head"]) for row in source.rows(GET, id=id)), None)


def get_or_new(tx: Transaction, name: str) -> Head:
    id = id_of(tx.scope, name)
    return get(tx, id) or Head(id, name, tx.scope, tx.now, tx.now)


def save(tx: Transaction, head: Head, events: Sequence[SessionEvent] = (), attached: Sequence[str] = ()) -> None:
    """Store the state, with the events that it gave out and the ids of its new messages."""
    tx.rows(SAVE, id=head.id, head=vars(head), events=[dict(each) for each in events], attached=list(attached))


def listed(reader: Reader, after: tuple[datetime, str] | None, limit: int) -> list[Head]:
    """The most recently active first."""
    before, last = after or (END_OF_TIME, "")
    return [to_head(row["head"]) for row in reader.rows(LIST, before=before, last=last, limit=limit)]


def events(reader: Reader, id: str, start: int, stop: int) -> list[SessionEvent]:
    return [SessionEvent(**row["event"]) for row in reader.rows(EVENTS, id=id, start=start, stop=stop)]


def add_speakers(tx: Transaction, speakers: Sequence[Speaker]) -> None:
    if speakers:
        tx.rows(ADD_SPEAKERS, speakers=[speaker._asdict() for speaker in speakers])


def to_head(row: Row) -> Head:
    values: Row = {name: to_time(value) if value and name.endswith("_at") else value for name, value in row.items()}
    return Head(**values)
