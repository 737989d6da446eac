"""Handoffs, and each scope's bounded buffer of working memory."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from everwas.errors import NotFound
from everwas.models.handoffs import (
    CleanedUp,
    CleanUpInput,
    Handoff,
    HandoffInput,
    HandoffPage,
    HandoffText,
    Note,
    NoteInput,
    WorkingMemory,
)
from everwas_graph.handles import Source, Tenant, Transaction
from everwas_graph.sessions import handoffs, log
from everwas_graph.sessions.log import SessionState
from everwas_services.jobs.workers import Workers
from everwas_services.paging import Paging, cursor_time_and_id
from everwas_services.records.redaction import Redactor
from everwas_services.records.write import Write, write
from everwas_services.sessions.outputs import OpenItem, Origin, store_handoff, store_open_items


def create_handoff(tenant: Tenant, workers: Workers, request: HandoffInput) -> Handoff:
    """Store a caller's handoff, in a session of its own if none is named."""
    writer = tenant.writer(request.scope)
    redactor = Redactor()
    text = redact_handoff(request, redactor)
    session = request.session or f"handoff-{tenant.receipt.id[:12] if tenant.receipt else secrets.token_hex(6)}"

    def store(tx: Write) -> tuple[Handoff, list[str]]:
        state = log.get_or_new_session(tx, session)
        state.active_at = tx.now
        log.save(tx, state)
        return store_user_handoff(tx, state, text, tenant.access.name)

    handoff, items = write(writer, store, redactor)
    workers.wait_for(writer, items, ["index"])
    return handoff.model_copy(update={"redacted": dict(redactor.found)})


def redact_handoff(text: HandoffText, redactor: Redactor) -> HandoffText:
    """Return a handoff's text without secrets."""
    return HandoffText.model_construct(**redactor(text.model_dump(include=set(HandoffText.model_fields))))


def store_user_handoff(tx: Write, state: SessionState, text: HandoffText, author: str) -> tuple[Handoff, list[str]]:
    """Store a caller's handoff for a saved session. Also return the ids of its new open items."""
    origin = Origin(author, tx.now)
    items = [OpenItem(line, "problem", origin, importance=4) for line in text.blockers]
    items += [OpenItem(line, "note", origin) for line in text.next]
    return store_handoff(tx, state, text, "user", author, tx.now), store_open_items(tx, state, items)


def list_handoffs(tenant: Tenant, scope: str | None, session: str | None, paging: Paging) -> HandoffPage:
    """Return a page of handoffs, newest first, or that of one session."""
    if session:
        reader = tenant.one_scope(scope)
        found = handoffs.session_handoff(reader, log.session_id(reader.scope, session))
        return HandoffPage(handoffs=[found] if found else [])
    reader = tenant.reader(scope)
    page, cursor = paging.page(
        lambda after, limit: handoffs.list_handoffs(reader, cursor_time_and_id(after), limit),
        lambda handoff: [handoff.created_at.isoformat(), handoff.id],
    )
    return HandoffPage(handoffs=page, next_cursor=cursor)


def latest_handoff(tenant: Tenant, scope: str | None) -> Handoff:
    """Return the newest handoff, or raise `NotFound`."""
    return require_handoff(tenant.reader(scope))


def require_handoff(source: Source, session_id: str | None = None) -> Handoff:
    """Return a session's handoff, or with no session the newest. Raise `NotFound` if there is none."""
    if session_id:
        found = handoffs.session_handoff(source, session_id)
    else:
        found = next(iter(handoffs.list_handoffs(source, None, 1)), None)
    if found is None:
        raise NotFound("There is no such handoff. One is made when a session ends, or by POST /v1/handoffs.")
    return found


def clean_up_handoffs(tenant: Tenant, request: CleanUpInput) -> CleanedUp:
    """Remove all but a scope's newest handoffs."""
    removed = tenant.writer(request.scope).transaction(lambda tx: handoffs.clean_up_handoffs(tx, request.keep))
    return CleanedUp(removed=removed)


@dataclass(frozen=True)
class WorkingMemoryService:
    """Keeps up to `capacity` notes for each scope. The least important goes first, then the oldest."""

    capacity: int

    def push(self, tenant: Tenant, request: NoteInput) -> WorkingMemory:
        """Add a note."""
        writer = tenant.writer(request.scope)
        redactor = Redactor()
        new = {redactor(request.text): request.importance}
        reply = writer.transaction(lambda tx: self._add(tx, new, tenant.access.name))
        return reply.model_copy(update={"redacted": dict(redactor.found)})

    def load(self, tenant: Tenant, scope: str | None, session: str | None) -> WorkingMemory:
        """Add a note for each line of a handoff that has not been closed since."""

        def push(tx: Transaction) -> WorkingMemory:
            handoff = require_handoff(tx, session and log.session_id(tx.scope, session))
            parts = {
                "Task": [handoff.what],
                "Blocker": handoff.blockers,
                "Next": handoff.next,
                "Artifact": handoff.artifacts,
            }
            closed = handoffs.ended_texts(tx, log.session_id(tx.scope, handoff.session))
            new = {
                f"{label}: {text}": handoffs.LOADED_NOTES[label]
                for label, texts in parts.items()
                for text in texts
                if text not in closed
            }
            return self._add(tx, new, handoff.author)

        return tenant.writer(scope).transaction(push)

    def read(self, tenant: Tenant, scope: str | None, min_importance: float) -> WorkingMemory:
        """Return the notes, the most important first."""
        found = handoffs.list_notes(tenant.one_scope(scope))
        return WorkingMemory(notes=[note for note in found if note.importance >= min_importance])

    def flush(self, tenant: Tenant, scope: str | None) -> WorkingMemory:
        """Remove all notes, and return them as `evicted`."""

        def empty(tx: Transaction) -> WorkingMemory:
            found = handoffs.list_notes(tx)
            handoffs.replace_notes(tx, [])
            return WorkingMemory(notes=[], evicted=found)

        return tenant.writer(scope).transaction(empty)

    def _add(self, tx: Transaction, new: Mapping[str, float], author: str) -> WorkingMemory:
        """`new` maps texts to their importance. A text that is already there is refreshed."""
        fresh = [
            Note(
                id=handoffs.note_id(tx.scope, text),
                scope=tx.scope,
                text=text,
                importance=importance,
                author=author,
                created_at=tx.now,
            )
            for text, importance in new.items()
        ]
        older = [note for note in handoffs.list_notes(tx) if note.text not in new]
        ranked = sorted([*fresh, *older], key=lambda note: -note.importance)
        handoffs.replace_notes(tx, ranked[: self.capacity])
        return WorkingMemory(notes=ranked[: self.capacity], evicted=ranked[self.capacity :])
