"""Stores what a session leaves behind: its handoff and open items, each with whose it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, cast

from pydantic import JsonValue

from everwas.days import local_time
from everwas.models.base import Kind
from everwas.models.handoffs import Handoff, HandoffText
from everwas.models.memories import MemoryOptions
from everwas.protocols import Turn
from everwas_graph import verdicts
from everwas_graph.handles import Transaction
from everwas_graph.records import Draft
from everwas_graph.sessions import handoffs
from everwas_graph.sessions.log import LoggedMessage, SessionState
from everwas_graph.verdicts import MemoryEdge
from everwas_pipelines.labels import select_labels
from everwas_services.records.memories import memory_draft, new_id, wording_key
from everwas_services.records.write import Write

_OPEN_ITEMS_READ = 1000


@dataclass(frozen=True)
class Origin:
    """What a memory takes from the turn that it comes from."""

    author: str
    at: datetime
    message: str | None = None
    by_assistant: bool = False
    """Whether the assistant said it, so that it neither retires nor confirms anything."""
    tags: Sequence[str] = ()
    metadata: Mapping[str, JsonValue] = field(default_factory=dict)
    """The metadata of its message that says whom or what it is about."""

    @classmethod
    def of(cls, turn: Turn, said: LoggedMessage) -> "Origin":
        by_assistant = turn.role != "user"
        author = (turn.author or "assistant") if by_assistant else said.author
        given = cast(dict[str, Any], said.message)
        tags, metadata = select_labels(given.get("tags") or (), given.get("metadata") or {})
        return cls(author, local_time(said.at, said.utc_offset), said.id, by_assistant, tags, metadata)

    def options(self, **more: Any) -> MemoryOptions:
        return MemoryOptions(author=self.author, occurred_at=self.at, auto_retire=not self.by_assistant, **more)

    def applied_to(self, draft: Draft, session: str) -> Draft:
        """Return the draft with the rest of what it takes, which `options` cannot give."""
        role = "assistant" if self.by_assistant else None
        return replace(draft, session=session, role=role, tags=self.tags, metadata=self.metadata)


@dataclass(frozen=True)
class OpenItem:
    """A next step or a blocker."""

    text: str
    kind: Kind
    origin: Origin
    importance: int = 3


def store_open_items(tx: Write, state: SessionState, items: Sequence[OpenItem]) -> list[str]:
    """Store a session's open items, and return the new ids. One that is open already is shared."""
    standing = handoffs.flagged_memories(tx, "open_item", _OPEN_ITEMS_READ) if items else []
    open_ids = {wording_key(tx.scope, each.text): each.id for each in standing}
    drafts: list[Draft] = []
    sources = []
    shared = []
    for each in items:
        id = new_id()
        open_id = open_ids.setdefault(wording_key(tx.scope, each.text), id)
        if open_id != id:
            shared.append(open_id)
            continue
        options = each.origin.options(kind=each.kind, importance=each.importance, open_item=True)
        draft = memory_draft(tx, id, each.text, options, sequence=len(drafts))
        drafts.append(each.origin.applied_to(draft, state.name))
        if each.origin.message:
            sources.append(MemoryEdge(id, "derived_from", each.origin.message, "rule"))
    ids = [each.id for each in drafts]
    tx.put(drafts)
    verdicts.add(tx, sources)
    handoffs.add_distilled(tx, state.id, [*ids, *shared])
    return ids


def store_handoff(
    tx: Transaction, state: SessionState, text: HandoffText, by: Literal["user", "rules"], author: str, at: datetime
) -> Handoff:
    """Make this the session's handoff. `text` must have been redacted."""
    fields = text.model_dump(include=set(HandoffText.model_fields))
    handoff = Handoff(id=new_id(), scope=tx.scope, session=state.name, by=by, author=author, created_at=at, **fields)
    handoffs.put_handoff(tx, state.id, handoff)
    return handoff
