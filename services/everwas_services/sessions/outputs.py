"""Stores what a session yields: its summary, its handoff, durable memories and open items."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from everwas.days import local_time
from everwas.models.base import Kind
from everwas.models.handoffs import Handoff, HandoffText
from everwas.models.memories import MemoryOptions
from everwas.selection import digest
from everwas_graph import jobs, records, verdicts
from everwas_graph.handles import Transaction
from everwas_graph.records import Draft
from everwas_graph.sessions import handoffs
from everwas_graph.sessions.log import SessionState
from everwas_graph.verdicts import MemoryEdge
from everwas_services.jobs.judge import wording_key
from everwas_services.memories.drafts import draft, new_id

By = Literal["user", "rules", "llm"]

OPEN_ITEMS_READ = 1000


@dataclass(frozen=True)
class Finding:
    """A memory to be made. Its text has been redacted."""

    text: str
    kind: Kind
    author: str
    at: datetime
    importance: int = 3
    open_item: bool = False
    source: str | None = None
    """The id of the message that it comes from."""
    assistants: bool = False
    """Whether the assistant said it, so that it neither retires nor confirms anything."""
    tags: Sequence[str] = ()
    metadata: Mapping[str, JsonValue] = field(default_factory=dict)
    """Those of its message's that say whom or what it is about."""


def store_findings(tx: Transaction, head: SessionState, findings: Sequence[Finding], by: By) -> list[str]:
    """Store them, with their judging owed. Return the new memories' ids."""
    wanted = any(each.open_item for each in findings)
    standing = handoffs.flagged_memories(tx, "open_item", OPEN_ITEMS_READ) if wanted else []
    still_open = {wording_key(tx.scope, each.text): each.id for each in standing}
    drafts, links, repeated = list[Draft](), list[MemoryEdge](), list[str]()
    for each in findings:
        key, id = wording_key(tx.scope, each.text), new_id()
        if each.open_item and still_open.setdefault(key, id) != id:
            repeated.append(still_open[key])
            continue
        drafts.append(_draft(tx, head, id, each, sequence=len(drafts)))
        if each.source:
            links.append(MemoryEdge(id, "derived_from", each.source, "llm" if by == "llm" else "rule"))
    ids = [each.id for each in drafts]
    records.put(tx, drafts, jobs.priority_for(len(ids)))
    jobs.enqueue(tx, ids, ["judge"], jobs.priority_for(len(ids)))
    verdicts.add(tx, links)
    handoffs.add_distilled(tx, head.id, [*ids, *repeated])
    return ids


def keep_personal(tx: Transaction, head: SessionState, findings: Sequence[Finding]) -> list[str]:
    """Like `keep_findings`, in another scope than the session's, and safe to repeat.

    No edge may cross scopes, so each names its message by `source_id` and `learned_in`.
    """
    wanted = {digest("personal", each.source, each.text): each for each in findings}
    stored = records.by_id(tx, list(wanted))
    drafts = [
        replace(_draft(tx, head, id, each, learned_in=head.scope), source_id=each.source)
        for id, each in wanted.items()
        if id not in stored
    ]
    ids = [each.id for each in drafts]
    records.put(tx, drafts, "live")
    jobs.enqueue(tx, ids, ["judge"], "live")
    return ids


def store_summary(tx: Transaction, head: SessionState, text: str, author: str) -> list[str]:
    """Make this the session's summary, and return the ids of the memories that change. The caller saves `head`.

    It is never judged, as one session's summary does not outdate another's. Sessions with the same summary share it.
    """
    wording, old = wording_key(tx.scope, text), head.summary
    same, alone = handoffs.find_summary(tx, wording, old)
    if same and same == old:
        return []
    if old and alone and not same:
        when = {"occurred_at": head.active_at, "utc_offset": head.utc_offset}
        records.amend(tx, {old: {"text": text, "wording": wording, "archived_at": None, **when}})
        return [old]
    if old:
        handoffs.remove_distilled(tx, head.id, old)
        records.retract(tx, [old] if alone else [], "live")
    head.summary = same or new_id()
    if not same:
        start = dict.fromkeys(("valid_from", "starts_at", "vouched_at"), head.active_at)
        finding = Finding(text, "session_summary", author, local_time(head.active_at, head.utc_offset), importance=2)
        records.put(tx, [_draft(tx, head, head.summary, finding, ongoing=False, auto_retire=False, **start)], "live")
    handoffs.add_distilled(tx, head.id, [head.summary])
    return [head.summary]


def store_handoff(tx: Transaction, head: SessionState, text: HandoffText, by: By, author: str, at: datetime) -> Handoff:
    fields = text.model_dump(include=set(HandoffText.model_fields))
    handoff = Handoff(id=new_id(), scope=tx.scope, session=head.name, by=by, author=author, created_at=at, **fields)
    handoffs.put_handoff(tx, head.id, handoff)
    return handoff


def _draft(tx: Transaction, head: SessionState, id: str, found: Finding, **more: object) -> Draft:
    given = MemoryOptions(
        author=found.author,
        occurred_at=found.at,
        kind=found.kind,
        importance=found.importance,
        open_item=found.open_item,
        auto_retire=not found.assistants,
    )
    made = draft(tx, id, found.text, given, None, **more)
    role = "assistant" if found.assistants else None
    return replace(made, session=head.name, role=role, tags=found.tags, metadata=found.metadata)
