"""Starting, listing, reading, ending and clearing sessions."""

import logging
import threading
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial
from itertools import islice

from everwas.errors import InvalidInput, NotFound, Unavailable
from everwas.models.handoffs import Distilled, EndInput, Recap, StartContext, StartInput
from everwas.models.memories import BATCH_SECONDS, Memory
from everwas.models.search import AnnotatedRecord
from everwas.models.sessions import EventPage, MessagePage, ReplyWithEvents, SessionPage
from everwas.selection import Moment
from everwas_graph import hits, jobs, records
from everwas_graph.handles import Reader, Source, Tenant, Transaction
from everwas_graph.jobs import Priority
from everwas_graph.sessions import handoffs
from everwas_graph.sessions import log as sessions_log
from everwas_graph.sessions.log import SessionState
from everwas_graph.system import System
from everwas_pipelines import briefing, distilling
from everwas_pipelines.chat import Count
from everwas_pipelines.distilling.echoes import without
from everwas_pipelines.pack import marked_text
from everwas_services.jobs.workers import Workers
from everwas_services.memories import profile
from everwas_services.models.reading import BoundedReader, CachedReader
from everwas_services.paging import BAD_CURSOR, Paging, cursor_time_and_id
from everwas_services.records.memories import store_summary
from everwas_services.records.redaction import Redactor
from everwas_services.records.validity import update_validity
from everwas_services.records.write import Write, write
from everwas_services.search.annotation import annotations
from everwas_services.sessions.handoffs import redact_handoff, store_user_handoff
from everwas_services.sessions.material import read_material

log = logging.getLogger(__name__)

_READING_SECONDS = 30
_DISTILLING_SECONDS = 60
_LONGEST_PAUSE = 60
_QUIET_BATCH = 500


_UNDISTILLED_READ = 600
_SESSIONS_READ = 100
_READ_TOKENS = 3000
"""How much a start context reads of the turns that were not read as they arrived."""
_PAGE = 20
_SHORTEST_ITEM = 10
_MAX_ARTIFACTS = 8


def require_session(source: Source, name: str) -> SessionState:
    """Return the session of this name, or raise `NotFound`."""
    if state := sessions_log.get_session(source, sessions_log.session_id(source.scope, name)):
        return state
    raise NotFound(f"There is no such session in the scope {source.scope!r}.")


def list_sessions(tenant: Tenant, scope: str | None, paging: Paging) -> SessionPage:
    """Return a page of sessions, the most recently active first."""
    reader = tenant.reader(scope)
    found, cursor = paging.page(
        lambda after, limit: sessions_log.list_sessions(reader, cursor_time_and_id(after), limit),
        lambda state: [state.active_at.isoformat(), state.id],
    )
    return SessionPage(sessions=[state.to_model() for state in found], next_cursor=cursor)


def list_messages(tenant: Tenant, session: str, scope: str | None, paging: Paging, moment: Moment) -> MessagePage:
    """Return a page of a session's messages as they stood at a moment, oldest first."""
    reader = tenant.one_scope(scope).at(moment)
    start = _position(paging)
    state = require_session(reader, session)
    if not moment.known_at:
        start = max(start, state.start)
    found = sessions_log.history(reader, state.id, start, paging.limit + 1)
    page = found[: paging.limit]
    rest = found[paging.limit :]
    return MessagePage(
        messages=[message for message, _ in page],
        entries=[entry for _, entry in page],
        next_cursor=str(rest[0][1].position) if rest else None,
    )


def list_events(tenant: Tenant, session: str, scope: str | None, paging: Paging) -> EventPage:
    """Return a page of a session's events, oldest first."""
    reader = tenant.one_scope(scope)
    start = _position(paging)
    state = require_session(reader, session)
    stop = start + paging.limit
    found = sessions_log.list_events(reader, state.id, start, stop)
    return EventPage(events=found, next_cursor=str(stop) if stop < state.events else None)


def clear_session(tenant: Tenant, workers: Workers, session: str, scope: str | None) -> ReplyWithEvents:
    """Empty a session. Its checkpoints lapse with its messages, and what was distilled from it stays."""

    def empty(tx: Transaction) -> ReplyWithEvents:
        old = require_session(tx, session)
        ids = sessions_log.message_ids_from(tx, old.id, old.start)
        handoffs.hand_over_facts(tx, ids)
        records.retract(tx, ids, "bulk")
        update_validity(tx, ids)
        state = SessionState(old.id, old.name, old.scope, old.created_at, old.active_at, old.format, events=old.events)
        state.length = state.start = state.read_to = state.harvested = state.distilled = old.length
        state.clears = old.clears + 1
        state.personal = old.personal
        state.summary = old.summary
        state.erased = old.erased
        event = state.event(tx.now, "session_cleared", messages=len(ids))
        sessions_log.save(tx, state, [event])
        return ReplyWithEvents(events=[event])

    writer = tenant.writer(scope)
    workers.wait_for(writer, [sessions_log.session_id(writer.scope, session)], ["learn"], _READING_SECONDS)
    return writer.transaction(empty)


def end_session(tenant: Tenant, workers: Workers, session: str, request: EndInput) -> tuple[Distilled, bool]:
    """Have a session distilled, and return the result and whether all is done. It can go on, and be ended again."""
    writer = tenant.writer(request.scope)
    redactor = Redactor()
    author = tenant.access.name
    summary = redactor(request.summary)
    handoff = request.handoff and redact_handoff(request.handoff, redactor)

    def begin(tx: Write) -> SessionState:
        state = sessions_log.get_or_new_session(tx, session) if summary or handoff else require_session(tx, session)
        if summary or handoff:
            state.active_at = tx.now
        _enqueue_distilling(tx, state, "live")
        if summary:
            state.summarised_at = tx.now
            store_summary(tx, state, summary, author)
            sessions_log.save(tx, state)
        if handoff:
            store_user_handoff(tx, state, handoff, author)
        return state

    state = write(writer, begin, redactor)
    reader = writer.reader()
    done = False
    if request.wait and not workers.wait_for(writer, [state.id], ["distil"], _DISTILLING_SECONDS):
        ids = [memory.id for memory in handoffs.distilled_from(reader, state.id)]
        done = not workers.wait_for(writer, ids, ["judge", "index"], BATCH_SECONDS)
    state = require_session(reader, session)
    memories = handoffs.distilled_from(reader, state.id)
    reply = Distilled(
        session=state.to_model(),
        summary=next((memory for memory in memories if memory.id == state.summary), None),
        handoff=handoffs.session_handoff(reader, state.id),
        memories=[memory for memory in memories if memory.kind != "session_summary"],
        redacted=redactor.found,
    )
    return reply, done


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
                found = self._system.quiet_sessions(self._seconds, _QUIET_BATCH)
                for writer, id in found:
                    writer.transaction(partial(self._end, id))
            except Exception as error:
                found = []
                if not (isinstance(error, Unavailable) or self._closed.is_set()):
                    log.exception("Could not look for quiet sessions")
            if len(found) < _QUIET_BATCH:
                self._closed.wait(min(_LONGEST_PAUSE, max(self._seconds / 4, 0.25)))

    def _end(self, id: str, tx: Transaction) -> None:
        state = sessions_log.get_session(tx, id)
        if state and state.written_at and state.written_at <= tx.now - timedelta(seconds=self._seconds):
            _enqueue_distilling(tx, state, "bulk")


def start_context(tenant: Tenant, count: Count, claim_reader: CachedReader, request: StartInput) -> StartContext:
    """Return what a new session should know: the profile, instructions, recent sessions and what is open."""
    reader = tenant.reader(request.scope)
    limit = min(1000, request.max_tokens // _SHORTEST_ITEM)
    recaps: dict[str, Recap] = {}
    bounded = BoundedReader(claim_reader, _READ_TOKENS)
    for state in islice(_recent_sessions(reader), _SESSIONS_READ if request.sessions else 0):
        # Some have nothing to tell, or the same as another.
        if recap := _recap(reader, bounded, state):
            recaps.setdefault(recap.summary, recap)
        if len(recaps) == request.sessions:
            break
    pinned = handoffs.flagged_memories(reader, "pinned", limit)
    confirmed = filter(_is_trusted, handoffs.flagged_memories(reader, "confirmed", limit))
    knowledge = list({memory.id: memory for memory in (*pinned, *confirmed) if not memory.open_item}.values())
    items = handoffs.flagged_memories(reader, "open_item", limit)
    user = request.subject or tenant.access.name
    material = briefing.Material(
        user=user,
        about_user=profile.person_claims(reader, user, request.max_tokens),
        work_rules=profile.work_claims(reader, ["rule"], request.max_tokens),
        work_facts=profile.work_claims(reader, ["state", "change", "plan"], request.max_tokens),
        recaps=list(recaps.values()),
        open_items=items,
        knowledge=knowledge,
        marked=_marked_texts(reader, knowledge, tenant.utc_offset),
    )
    return briefing.build_start_context(material, request.max_tokens, count, tenant.utc_offset)


def _marked_texts(reader: Reader, memories: Sequence[Memory], utc_offset: int) -> dict[str, str]:
    """By id, the texts of those that make several claims, with the ended ones marked."""
    several = [memory for memory in memories if memory.standing is None]
    if not several:
        return {}
    loaded = hits.load(reader, [memory.id for memory in several])
    return {each.id: marked_text(AnnotatedRecord(**annotations(each, loaded)), utc_offset) for each in several}


def _position(paging: Paging) -> int:
    cursor = paging.cursor or "0"
    if not (cursor.isdecimal() and len(cursor) < 15):
        raise InvalidInput(BAD_CURSOR)
    return int(cursor)


def _enqueue_distilling(tx: Transaction, state: SessionState, priority: Priority) -> None:
    state.written_at = None
    sessions_log.save(tx, state)
    if state.is_behind:
        jobs.enqueue(tx, [state.id], ["distil"], priority)


def _is_trusted(memory: Memory) -> bool:
    return not memory.weakened and (memory.feedback or 0) >= 0


def _recent_sessions(reader: Reader) -> Iterator[SessionState]:
    after = None
    while page := sessions_log.list_sessions(reader, after, _PAGE):
        yield from page
        after = page[-1].active_at, page[-1].id


def _recap(reader: Reader, claim_reader: BoundedReader, state: SessionState) -> Recap | None:
    """What a new session is told of an earlier one. None if there is nothing to tell."""
    handoff = handoffs.session_handoff(reader, state.id)
    draft = _distil_provisionally(reader, claim_reader, state)
    stored = records.valid_by_id(reader, [state.summary]).get(state.summary) if state.summary else None
    text = stored.text if stored else ""
    if draft and draft.summary:
        text = draft.summary
    lines = [text]
    artifacts = list(draft.artifacts) if draft else []
    if handoff:
        artifacts += handoff.artifacts
        if handoff.by == "user" and handoff.what.split() != text.split():
            lines.insert(0, f"Handoff: {handoff.what}")
    if draft:
        lines += [f"Open: {item.text}" for item in (*draft.blockers, *draft.next) if item.text not in draft.summary]
    if not any(lines):
        return None
    ended = handoffs.ended_texts(reader, state.id) if state.harvested or handoff else []
    summary = without("\n".join(filter(None, lines)), ended)
    if not summary:
        return None
    if artifacts:
        summary += f"\nArtifacts: {', '.join(list(dict.fromkeys(artifacts))[:_MAX_ARTIFACTS])}"
    return Recap(
        session=state.name,
        scope=state.scope,
        active_at=state.active_at,
        utc_offset=state.utc_offset,
        summary=summary,
        provisional=bool(draft),
    )


def _distil_provisionally(
    reader: Reader, claim_reader: BoundedReader, state: SessionState
) -> distilling.Distillate | None:
    """Distil the last turns of a session that crashed or still runs, and store nothing."""
    if not state.last or state.distilled >= state.length:
        return None
    messages = sessions_log.latest_messages(reader, state.id, state.distilled, _UNDISTILLED_READ, results=False)
    material = read_material(reader, state, messages)
    if not material.turns or (state.summarised_at and not material.asked_after(state.summarised_at)):
        return None
    return distilling.distil(material.turns, claim_reader, previous=material.previous, known=material.known)
