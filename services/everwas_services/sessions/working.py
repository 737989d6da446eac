"""Working memory: a bounded buffer of notes for each scope."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from everwas.models.handoffs import Note, NoteInput, WorkingMemory
from everwas.selection import digest
from everwas_graph import notes, sessions, yields
from everwas_graph.handles import Tenant, Transaction
from everwas_services.redacting import Redactor
from everwas_services.sessions.handoffs import newest

_LOADED = {"Task": 0.95, "Blocker": 0.9, "Next": 0.8, "Artifact": 0.7}
"""The label that each part of a handoff gets as a note, and its importance."""


@dataclass(frozen=True)
class Working:
    capacity: int

    def push(self, tenant: Tenant, wanted: NoteInput) -> WorkingMemory:
        writer, clean = tenant.writer(wanted.scope), Redactor()
        new = {clean(wanted.text): wanted.importance}
        reply = writer.transaction(lambda tx: self._add(tx, new, tenant.access.name))
        return reply.model_copy(update={"redacted": dict(clean.found)})

    def load(self, tenant: Tenant, scope: str | None, session: str | None) -> WorkingMemory:
        def push(tx: Transaction) -> WorkingMemory:
            handoff = newest(tx, session and sessions.id_of(tx.scope, session))
            parts = {
                "Task": [handoff.what],
                "Blocker": handoff.blockers,
                "Next": handoff.next,
                "Artifact": handoff.artifacts,
            }
            closed = yields.lapsed(tx, sessions.id_of(tx.scope, handoff.session))
            new = {
                _labelled(label, text): _LOADED[label]
                for label, texts in parts.items()
                for text in texts
                if text not in closed
            }
            return self._add(tx, new, handoff.author)

        return tenant.writer(scope).transaction(push)

    def read(self, tenant: Tenant, scope: str | None, min_importance: float) -> WorkingMemory:
        found = notes.listed(tenant.one_scope(scope))
        return WorkingMemory(notes=[each for each in found if each.importance >= min_importance])

    def flush(self, tenant: Tenant, scope: str | None) -> WorkingMemory:
        def empty(tx: Transaction) -> WorkingMemory:
            found = notes.listed(tx)
            notes.replace(tx, [])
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
        older = [each for each in notes.listed(tx) if each.text not in new]
        ranked = sorted([*fresh, *older], key=lambda each: -each.importance)
        notes.replace(tx, ranked[: self.capacity])
        return WorkingMemory(notes=ranked[: self.capacity], evicted=ranked[self.capacity :])


def loaded_ids(scope: str, lines: Collection[str]) -> list[str]:
    """The ids that notes loaded from these lines of a handoff would have, whichever part each line is in."""
    return [_note_id(scope, _labelled(label, line)) for label in _LOADED for line in lines]


def _labelled(label: str, line: str) -> str:
    return f"{label}: {line}"


def _note_id(scope: str, text: str) -> str:
    return digest("note", scope, text)
