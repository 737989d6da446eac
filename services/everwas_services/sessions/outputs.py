"""Stores what a session leaves behind: its handoff, durable memories and open items."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from everwas.models.base import Kind
from everwas.models.handoffs import Handoff, HandoffText
from everwas.models.memories import MemoryOptions
from everwas.selection import digest
from everwas_graph import records, verdicts
from everwas_graph.handles import Transaction
from everwas_graph.records import Draft
from everwas_graph.sessions import handoffs
from everwas_graph.sessions.log import SessionState
from everwas_graph.verdicts import MemoryEdge
from everwas_services.records.memories import memory_draft, new_id, wording_key
from everwas_services.records.write import Write

By = Literal["user", "rules", "llm"]

_OPEN_ITEMS_READ = 1000


@dataclass(frozen=True)
class Finding:
    """A memory to be made from a session."""

    text: str
    kind: Kind
    author: str
    at: datetime
    importance: int = 3
    open_item: bool = False
    source: str | None = None
    """The id of the message that it comes from."""
    by_assistant: bool = False
    """Whether the assistant said it, so that it neither retires nor confirms anything."""
    tags: Sequence[str] = ()
    metadata: Mapping[str, JsonValue] = field(default_factory=dict)
    """The metadata of its message that says whom or what it is about."""


def store_findings(tx: Write, state: SessionState, findings: Sequence[Finding], by: By) -> list[str]:
    """Store findings as the session's memories, and return the new ids. An item that is open already is shared."""
    has_items = any(each.open_item for each in findings)
    items = handoffs.flagged_memories(tx, "open_item", _OPEN_ITEMS_READ) if has_items else []
    open_ids = {wording_key(tx.scope, each.text): each.id for each in items}
    drafts: list[Draft] = []
    origins = []
    shared = []
    for each in findings:
        id = new_id()
        if each.open_item:
            open_id = open_ids.setdefault(wording_key(tx.scope, each.text), id)
            if open_id != id:
                shared.append(open_id)
                continue
        drafts.append(_draft(tx, state, id, each, sequence=len(drafts)))
        if each.source:
            origins.append(MemoryEdge(id, "derived_from", each.source, "llm" if by == "llm" else "rule"))
    ids = [each.id for each in drafts]
    tx.put(drafts)
    verdicts.add(tx, origins)
    handoffs.add_distilled(tx, state.id, [*ids, *shared])
    return ids


def store_personal_findings(tx: Write, state: SessionState, findings: Sequence[Finding]) -> list[str]:
    """Like `store_findings`, in another scope than the session's, and safe to repeat.

    No edge may cross scopes, so each names its message by `source_id` and `learned_in`.
    """
    by_id = {digest("personal", each.source, each.text): each for each in findings}
    stored = records.by_id(tx, list(by_id))
    drafts = [
        replace(_draft(tx, state, id, each, learned_in=state.scope), source_id=each.source)
        for id, each in by_id.items()
        if id not in stored
    ]
    tx.put(drafts, priority="live")
    return [each.id for each in drafts]


def store_handoff(
    tx: Transaction, state: SessionState, text: HandoffText, by: By, author: str, at: datetime
) -> Handoff:
    """Make this the session's handoff. `text` must have been redacted."""
    fields = text.model_dump(include=set(HandoffText.model_fields))
    handoff = Handoff(id=new_id(), scope=tx.scope, session=state.name, by=by, author=author, created_at=at, **fields)
    handoffs.put_handoff(tx, state.id, handoff)
    return handoff


def _draft(tx: Write, state: SessionState, id: str, finding: Finding, **overrides: object) -> Draft:
    options = MemoryOptions(
        author=finding.author,
        occurred_at=finding.at,
        kind=finding.kind,
        importance=finding.importance,
        open_item=finding.open_item,
        auto_retire=not finding.by_assistant,
    )
    draft = memory_draft(tx, id, finding.text, options, None, **overrides)
    role = "assistant" if finding.by_assistant else None
    return replace(draft, session=state.name, role=role, tags=finding.tags, metadata=finding.metadata)
