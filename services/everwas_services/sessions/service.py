"""Starting, listing, reading, ending and clearing sessions."""

import logging
import threading
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from itertools import islice

from everwas.errors import InvalidInput, NotFound, Unavailable
from everwas.models.handoffs import Distilled, EndInput, Recap, StartContext, StartInput
from everwas.models.memories import BATCH_SECONDS, Memory
from everwas.models.sessions import EventPage, MessagePage, ReplyWithEvents, SessionPage
from everwas.selection import Moment
from everwas_graph import jobs, records
from everwas_graph.handles import Reader, Source, Tenant, Transaction
from everwas_graph.jobs import Priority
from everwas_graph.sessions import handoffs
from everwas_graph.sessions import log as sessions_log
from everwas_graph.sessions.log import SessionState
from everwas_graph.system import System
from everwas_pipelines import briefing, distilling
from everwas_pipelines.chat import Count
from everwas_pipelines.distilling.sentences import without
from everwas_services.jobs.workers import Workers
from everwas_services.paging import BAD_CURSOR, Paging, cursor_time_and_id
from everwas_services.records.redaction import Redactor
from everwas_services.records.validity import update_validity
from everwas_services.sessions.distiller import read_material
from everwas_services.sessions.handoffs import redact_handoff, store_user_handoff
from everwas_services.sessions.outputs import store_summary

# Listing sessions, reading their messages and events, and clearing them.


def require_session(source: Source, name: str) -> SessionState:
    if head := sessions_log.get_session(source, sessions_log.session_id(source.scope, name)):
        return head
    raise NotFound(f"There is no such session in the scope {source.scope!r}.")


def list_sessions(tenant: Tenant, scope: str | None, paging: Paging) -> SessionPage:
    reader = tenant.reader(scope)
    found, cursor = paging.page(
        lambda after, limit: sessions_log.list_sessions(reader, cursor_time_and_id(after), limit),
        lambda head: [head.active_at.isoformat(), head.id],
    )
    return SessionPage(sessions=[head.to_model() for head in found], next_cursor=cursor)


def list_messages(tenant: Tenant, session: str, scope: str | None, paging: Paging, moment: Moment) -> MessagePage:
    reader = tenant.one_scope(scope).at(moment)
    start = _number(paging)
    head = require_session(reader, session)
    found = sessions_log.history(
        reader, head.id, start if moment.known_at else max(start, head.start), paging.limit + 1
    )
    page = found[: paging.limit]
    rest = found[paging.limit :]
    return MessagePage(
        messages=[message for message, _ in page],
        entries=[entry for _, entry in page],
        next_cursor=str(rest[0][1].position) if rest else None,
    )


def list_events(tenant: Tenant, session: str, scope: str | None, paging: Paging) -> EventPage:
    reader = tenant.one_scope(scope)
    start = _number(paging)
    head = require_session(reader, session)
    stop = start + paging.limit
    found = sessions_log.list_events(reader, head.id, start, stop)
    return EventPage(events=found, next_cursor=str(stop) if stop < head.events else None)


def clear_session(tenant: Tenant, session: str, scope: str | None) -> ReplyWithEvents:
    """Its checkpoints lapse with its messages. What was distilled from it stays."""

    def empty(tx: Transaction) -> ReplyWithEvents:
        old = require_session(tx, session)
        ids = sessions_log.message_ids_from(tx, old.id, old.start)
        records.retract(tx, ids, "bulk")
        update_validity(tx, ids)
        head = SessionState(old.id, old.name, old.scope, old.created_at, old.active_at, old.format, events=old.events)
        head.length = head.start = head.distilled = head.harvested = old.length
        head.clears = old.clears + 1
        head.personal = old.personal
        head.summary = old.summary
        head.erased = old.erased
        event = head.event(tx.now, "session_cleared", messages=len(ids))
        sessions_log.save(tx, head, [event])
        return ReplyWithEvents(events=[event])

    return tenant.writer(scope).transaction(empty)


def _number(paging: Paging) -> int:
    cursor = paging.cursor or "0"
    if not (cursor.isdecimal() and len(cursor) < 15):
        raise InvalidInput(BAD_CURSOR)
    return int(cursor)


# Ending a session: when asked, or once it has gone quiet.


log = logging.getLogger(__name__)

_DISTILLING_SECONDS = 60
_LONGEST_PAUSE = 60
_AT_ONCE = 500


def end_session(tenant: Tenant, workers: Workers, session: str, wanted: EndInput) -> tuple[Distilled, bool]:
    """Also return whether all is done. The session can go on afterwards, and be ended again."""
    writer = tenant.writer(wanted.scope)
    clean = Redactor()
    author = tenant.access.name
    summary = clean(wanted.summary)
    handoff = wanted.handoff and redact_handoff(wanted.handoff, clean)

    def begin(tx: Transaction) -> SessionState:
        head = sessions_log.get_or_new_session(tx, session) if summary or handoff else require_session(tx, session)
        if summary or handoff:
            head.active_at = tx.now
        _owe(tx, head, "live")
        if summary:
            head.summarised_at = tx.now
            store_summary(tx, head, summary, author)
            sessions_log.save(tx, head)
        if handoff:
            store_user_handoff(tx, head, handoff, author)
        return head

    head = writer.transaction(begin)
    reader = writer.reader()
    done = False
    if wanted.wait and not workers.wait_for(writer, [head.id], ["distil"], _DISTILLING_SECONDS):
        ids = [each.id for each in handoffs.distilled_from(reader, head.id)]
        done = not workers.wait_for(writer, ids, ["judge", "index"], BATCH_SECONDS)
    head, memories = require_session(reader, session), handoffs.distilled_from(reader, head.id)
    reply = Distilled(
        session=head.to_model(),
        summary=next((each for each in memories if each.id == head.summary), None),
        handoff=handoffs.session_handoff(reader, head.id),
        memories=[each for each in memories if each.kind != "session_summary"],
        redacted=clean.found,
    )
    return reply, done


def _owe(tx: Transaction, head: SessionState, priority: Priority) -> None:
    head.written_at = None
    sessions_log.save(tx, head)
    if head.distilled < head.length:
        jobs.enqueue(tx, [head.id], ["distil"], priority)


class QuietSessions:
    """Has each session distilled that nobody ended. Its state is in the graph, so a restart misses none."""

    def __init__(self, system: System, seconds: float) -> None:
        self._system = system
        self._seconds = seconds
        self._closed = threading.Event()
        if seconds:
            threading.Thread(target=self._watch, name="quiet-sessions", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.is_set():
            found = []
            try:
                found = self._system.quiet_sessions(self._seconds, _AT_ONCE)
                for writer, id in found:
                    writer.transaction(partial(self._end, id))
            except Exception as error:
                found = []
                if not (isinstance(error, Unavailable) or self._closed.is_set()):
                    log.exception("Could not look for quiet sessions")
            self._closed.wait(0 if len(found) == _AT_ONCE else min(_LONGEST_PAUSE, max(self._seconds / 4, 0.25)))

    def _end(self, id: str, tx: Transaction) -> None:
        head = sessions_log.get_session(tx, id)
        if head and head.written_at and head.written_at <= tx.now - timedelta(seconds=self._seconds):
            _owe(tx, head, "bulk")


# The context that a new session starts with.


_UNDISTILLED_READ = 600
_SESSIONS_READ = 100
_PAGE = 20
_SHORTEST_ITEM = 10
_ARTIFACTS = 8


def start_context(tenant: Tenant, count: Count, wanted: StartInput) -> StartContext:
    reader = tenant.reader(wanted.scope)
    most = min(1000, wanted.max_tokens // _SHORTEST_ITEM)
    recaps: dict[str, Recap] = {}
    for head in islice(_latest(reader), _SESSIONS_READ if wanted.sessions else 0):
        # Some have nothing to tell, or the same as another.
        if recap := _recap(reader, head):
            recaps.setdefault(recap.summary, recap)
        if len(recaps) == wanted.sessions:
            break
    sure = [
        *handoffs.flagged_memories(reader, "pinned", most),
        *(each for each in handoffs.flagged_memories(reader, "confirmed", most) if _trusted(each)),
    ]
    knowledge = list({each.id: each for each in sure if not each.open_item}.values())
    items = handoffs.flagged_memories(reader, "open_item", most)
    return briefing.build_start_context(
        list(recaps.values()), knowledge, items, wanted.max_tokens, count, tenant.utc_offset
    )


def _trusted(memory: Memory) -> bool:
    return not memory.weakened and (memory.feedback or 0) >= 0


def _latest(reader: Reader) -> Iterator[SessionState]:
    after = None
    while page := sessions_log.list_sessions(reader, after, _PAGE):
        yield from page
        after = page[-1].active_at, page[-1].id


def _recap(reader: Reader, head: SessionState) -> Recap | None:
    """A session that crashed, or still runs, has no summary of its last turns yet. The rules give one on the spot."""
    handoff = handoffs.session_handoff(reader, head.id)
    found = None
    if head.last and head.distilled < head.length:
        said = sessions_log.latest_messages(reader, head.id, head.distilled, _UNDISTILLED_READ, results=False)
        read = read_material(reader, head, said)
        if read.turns and (head.summarised_at is None or read.asked_after(head.summarised_at)):
            found = distilling.distil(read.turns, previous=read.previous, known=read.known)
    stored = records.valid_by_id(reader, [head.summary]).get(head.summary) if head.summary else None
    told = found.summary if found and found.summary else stored.text if stored else ""
    adds = handoff and handoff.by == "user" and handoff.what.split() != told.split()
    lines = [f"Handoff: {handoff.what}", told] if handoff and adds else [told]
    if found:
        lines += [f"Open: {each.text}" for each in (*found.blockers, *found.next) if each.text not in found.summary]
    artifacts = list(dict.fromkeys([*(found.artifacts if found else ()), *(handoff.artifacts if handoff else ())]))
    if not any(lines):
        return None
    summary = without(
        "\n".join(filter(None, lines)), handoffs.ended_texts(reader, head.id) if head.harvested or handoff else []
    )
    if not summary:
        return None
    if artifacts:
        summary += f"\nArtifacts: {', '.join(artifacts[:_ARTIFACTS])}"
    return Recap(
        session=head.name,
        scope=head.scope,
        active_at=head.active_at,
        utc_offset=head.utc_offset,
        summary=summary,
        provisional=bool(found),
    )
