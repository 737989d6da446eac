"""Handoffs, and each scope's bounded buffer of working memory."""

import secrets
from collections.abc import Collection, Mapping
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
from everwas.selection import digest
from everwas_graph.handles import Source, Tenant, Transaction
from everwas_graph.sessions import handoffs, log
from everwas_graph.sessions.log import SessionState
from everwas_services.jobs.workers import Workers
from everwas_services.paging import Paging, cursor_time_and_id
from everwas_services.records.redaction import Redactor
from everwas_services.sessions.outputs import Finding, store_findings, store_handoff

# The handoffs that callers write and read.


def create_handoff(tenant: Tenant, workers: Workers, wanted: HandoffInput) -> Handoff:
    writer = tenant.writer(wanted.scope)
    clean = Redactor()
    text = redact_handoff(wanted, clean)
    session = wanted.session or f"handoff-{tenant.receipt.id[:12] if tenant.receipt else secrets.token_hex(6)}"

    def store(tx: Transaction) -> tuple[Handoff, list[str]]:
        head = log.get_or_new_session(tx, session)
        head.active_at = tx.now
        log.save(tx, head)
        return store_user_handoff(tx, head, text, tenant.access.name)

    handoff, items = writer.transaction(store)
    workers.wait_for(writer, items, ["index"])
    return handoff.model_copy(update={"redacted": dict(clean.found)})


def redact_handoff(text: HandoffText, clean: Redactor) -> HandoffText:
    return HandoffText.model_construct(**clean(text.model_dump(include=set(HandoffText.model_fields))))


def store_user_handoff(
    tx: Transaction, head: SessionState, text: HandoffText, author: str
) -> tuple[Handoff, list[str]]:
    """Store a caller's handoff for a saved session. Also return the ids of its new open items."""
    items = [Finding(each, "problem", author, tx.now, importance=4, open_item=True) for each in text.blockers]
    items += [Finding(each, "note", author, tx.now, open_item=True) for each in text.next]
    return store_handoff(tx, head, text, "user", author, tx.now), store_findings(tx, head, items, "user")


def list_handoffs(tenant: Tenant, scope: str | None, session: str | None, paging: Paging) -> HandoffPage:
    if session:
        one = tenant.one_scope(scope)
        found = handoffs.session_handoff(one, log.session_id(one.scope, session))
        return HandoffPage(handoffs=[found] if found else [])
    reader = tenant.reader(scope)
    page, cursor = paging.page(
        lambda after, limit: handoffs.list_handoffs(reader, cursor_time_and_id(after), limit),
        lambda each: [each.created_at.isoformat(), each.id],
    )
    return HandoffPage(handoffs=page, next_cursor=cursor)


def latest_handoff(tenant: Tenant, scope: str | None) -> Handoff:
    return require_handoff(tenant.reader(scope))


def require_handoff(source: Source, session_id: str | None = None) -> Handoff:
    found = (
        handoffs.session_handoff(source, session_id)
        if session_id
        else next(iter(handoffs.list_handoffs(source, None, 1)), None)
    )
    if found is None:
        raise NotFound("There is no such handoff. One is made when a session ends, or by POST /v1/handoffs.")
    return found


def clean_up_handoffs(tenant: Tenant, wanted: CleanUpInput) -> CleanedUp:
    return CleanedUp(
        removed=tenant.writer(wanted.scope).transaction(lambda tx: handoffs.clean_up_handoffs(tx, wanted.keep))
    )


# Working memory: a bounded buffer of notes for each scope.


_LOADED = {"Task": 0.95, "Blocker": 0.9, "Next": 0.8, "Artifact": 0.7}
"""The label that each part of a handoff gets as a note, and its importance."""


@dataclass(frozen=True)
class WorkingMemoryService:
    capacity: int

    def push(self, tenant: Tenant, wanted: NoteInput) -> WorkingMemory:
        writer = tenant.writer(wanted.scope)
        clean = Redactor()
        new = {clean(wanted.text): wanted.importance}
        reply = writer.transaction(lambda tx: self._add(tx, new, tenant.access.name))
        return reply.model_copy(update={"redacted": dict(clean.found)})

    def load(self, tenant: Tenant, scope: str | None, session: str | None) -> WorkingMemory:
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
                _labelled(label, text): _LOADED[label]
                for label, texts in parts.items()
                for text in texts
                if text not in closed
            }
            return self._add(tx, new, handoff.author)

        return tenant.writer(scope).transaction(push)

    def read(self, tenant: Tenant, scope: str | None, min_importance: float) -> WorkingMemory:
        found = handoffs.list_notes(tenant.one_scope(scope))
        return WorkingMemory(notes=[each for each in found if each.importance >= min_importance])

    def flush(self, tenant: Tenant, scope: str | None) -> WorkingMemory:
        def empty(tx: Transaction) -> WorkingMemory:
            found = handoffs.list_notes(tx)
            handoffs.replace_notes(tx, [])
            return WorkingMemory(notes=[], evicted=found)

        return tenant.writer(scope).transaction(empty)

    def _add(self, tx: Transaction, new: Mapping[str, float], author: str) -> WorkingMemory:
        """`new` maps texts to their importance. A text that is already there is refreshed."""
        fresh = [
            Note(
                id=_note_id(tx.scope, text),
                scope=tx.scope,
                text=text,
                importance=importance,
                author=author,
                created_at=tx.now,
            )
            for text, importance in new.items()
        ]
        older = [each for each in handoffs.list_notes(tx) if each.text not in new]
        ranked = sorted([*fresh, *older], key=lambda each: -each.importance)
        handoffs.replace_notes(tx, ranked[: self.capacity])
        return WorkingMemory(notes=ranked[: self.capacity], evicted=ranked[self.capacity :])


def loaded_note_ids(scope: str, lines: Collection[str]) -> list[str]:
    """The ids that notes loaded from these lines of a handoff would have, whichever part each line is in."""
    return [_note_id(scope, _labelled(label, line)) for label in _LOADED for line in lines]


def _labelled(label: str, line: str) -> str:
    return f"{label}: {line}"


def _note_id(scope: str, text: str) -> str:
    return digest("note", scope, text)
