"""A memory as a record: its id, keys and dates, the draft that is stored, and a session's summary."""

import secrets
from collections.abc import Container, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from everwas.days import local_time, stored_offset
from everwas.errors import InvalidInput, NotFound
from everwas.models.claims import Claim
from everwas.models.memories import MemoryOptions
from everwas.models.records import Record
from everwas.selection import digest
from everwas.text import one_line
from everwas_graph import records
from everwas_graph.handles import Transaction
from everwas_graph.records import Draft
from everwas_graph.sessions import handoffs
from everwas_graph.sessions.log import SessionState
from everwas_pipelines.dates import event_time, is_ongoing
from everwas_pipelines.names import name_key
from everwas_pipelines.statements import normalise_wording
from everwas_services.records.validity import beginning
from everwas_services.records.write import Write

_TURN_DIGITS = 14


def new_id() -> str:
    return secrets.token_hex(12)


def learned_id(scope: str, turn: str, text: str) -> str:
    """The id of a memory that is made of a turn. Those of one turn begin alike."""
    return digest("turn", scope, turn)[:_TURN_DIGITS] + digest("claim", scope, turn, text)[_TURN_DIGITS:]


def of_one_turn(one: Record, other: Record) -> bool:
    return bool(one.session and other.session) and one.id[:_TURN_DIGITS] == other.id[:_TURN_DIGITS]


def wording_key(scope: str, text: str) -> str:
    """Return the key that a scope's memories share if they have the same words."""
    return digest(scope, normalise_wording(text))


def slot_key(scope: str, fact: Sequence[str]) -> str:
    """Return the key that a scope's asserted facts share if they have the same subject and predicate."""
    return digest(scope, name_key(fact[0]), fact[1])


def memory_times(text: str, said_at: datetime | None, stored_at: datetime, utc_offset: int) -> dict[str, Any]:
    """Return the properties that say when a memory happened, and when it holds from.

    What is said of the future, or of a finished past, holds once said. `utc_offset` is the caller's, and counts if
    `said_at` has none.
    """
    said = min(said_at or stored_at, stored_at)
    offset = stored_offset(said_at, utc_offset)
    event = event_time(text, local_time(said_at or stored_at, offset))
    starts_at, vouched_at = beginning(event, said) or (said, said)
    return {
        "said_at": said_at,
        "utc_offset": offset,
        "occurred_at": said_at or (event.start if event else None),
        "ongoing": bool(event and event.ongoing) or is_ongoing(text),
        "starts_at": starts_at,
        "vouched_at": vouched_at,
    }


def claim_fields(claim: Claim) -> dict[str, Any]:
    """Return the properties of a record that is this one claim. A memory that has them is not read again."""
    return {"standing": claim.standing, "topic": claim.topic, "subject": claim.subject, "subject_name": claim.name}


def memory_draft(
    tx: Write, id: str, text: str, options: MemoryOptions, fact: list[str] | None = None, **overrides: Any
) -> Draft:
    """Return the draft of a new memory. `options` must have an author, and `overrides` are stored properties."""
    # Its keys are digests of its text, and the digest of a password can be guessed.
    text = tx.redactor.ensure(text)
    times = memory_times(text, options.occurred_at, tx.now, tx.utc_offset)
    return Draft(
        id=id,
        type="memory",
        parent=id,
        text=text,
        author=options.author or "",
        source_id=options.source_id,
        occurred_at=times["occurred_at"],
        tags=options.tags,
        metadata=options.metadata,
        more={
            **times,
            **options.model_dump(include={"importance", "confidence", "valence", "pinned", "open_item"}),
            "confirmed": False,
            "valid_from": times["starts_at"],
            "ongoing": times["ongoing"] if options.ongoing is None else options.ongoing,
            "kind": options.kind or "fact",
            "infer_kind": not (options.kind or fact) or None,
            "auto_retire": options.auto_retire and tx.auto_retire,
            "access_count": 0,
            "sequence": 0,
            "wording": wording_key(tx.scope, text),
            "fact": fact,
            "slot": fact and slot_key(tx.scope, fact),
            **overrides,
        },
    )


def store_summary(tx: Write, head: SessionState, text: str, author: str) -> list[str]:
    """Make this the session's summary, and return the ids of the memories that change. The caller saves `head`.

    Sessions with the same summary share one memory.
    """
    text = tx.redactor.ensure(text)
    key = wording_key(tx.scope, text)
    old = head.summary
    same, old_is_unshared = handoffs.find_summary(tx, key, old)
    if same and same == old:
        return []
    if old and old_is_unshared and not same:
        times = {"occurred_at": head.active_at, "utc_offset": head.utc_offset}
        tx.edit({old: {"text": text, "wording": key, "archived_at": None, **times}})
        return [old]
    if old:
        handoffs.remove_distilled(tx, head.id, old)
        records.retract(tx, [old] if old_is_unshared else [], "live")
    head.summary = same or new_id()
    if not same:
        # One session's summary does not outdate another's, and has no category.
        tx.put([_summary_draft(tx, head, head.summary, text, author)], skip=["judge", "sort"])
    handoffs.add_distilled(tx, head.id, [head.summary])
    return [head.summary]


def require_record(tx: Transaction, id: str, *, types: Container[str] | None = ("memory",)) -> Record:
    """Return a record of the transaction's scope, or raise if it is missing or deleted. None allows any type."""
    record = records.by_id(tx, [id]).get(id)
    if record is None or (types and record.type not in types):
        raise NotFound(f"The scope {tx.scope!r} has no such memory. It may be in another scope, or erased.")
    if record.retracted_at:
        raise InvalidInput(f"{quoted(record)} has been deleted. Restore it first.")
    return record


def quoted(record: Record) -> str:
    """Name a record in an error, by the start of its text."""
    return f'The {record.type} "{one_line(record.text, 60)}"'


def _summary_draft(tx: Write, head: SessionState, id: str, text: str, author: str) -> Draft:
    said_at = local_time(head.active_at, head.utc_offset)
    options = MemoryOptions(author=author, occurred_at=said_at, kind="session_summary", importance=2, auto_retire=False)
    start = dict.fromkeys(("valid_from", "starts_at", "vouched_at"), head.active_at)
    return replace(memory_draft(tx, id, text, options, None, ongoing=False, **start), session=head.name)
