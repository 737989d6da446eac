"""From what a caller says of a memory to the properties that are stored."""

import secrets
from datetime import datetime
from typing import Any

from everwas.days import local_time, stored_offset
from everwas.models.memories import MemoryOptions
from everwas_graph.handles import Transaction
from everwas_graph.records import Draft
from everwas_pipelines.dates import event_time, is_ongoing
from everwas_pipelines.kinds import detect_kind
from everwas_services.jobs.judge import slot_key, wording_key
from everwas_services.records.validity import beginning


def new_id() -> str:
    return secrets.token_hex(12)


def times(text: str, said_at: datetime | None, stored_at: datetime, utc_offset: int = 0) -> dict[str, Any]:
    """When it happened, and when it holds from. What is said of the future, or of a finished past, holds once said.

    `utc_offset` is the caller's, and counts if `said_at` has none.
    """
    said = min(said_at or stored_at, stored_at)
    offset = stored_offset(said_at, utc_offset)
    event = event_time(text, local_time(said_at or stored_at, offset))
    starts, vouched = beginning(event, said) or (said, said)
    return {
        "said_at": said_at,
        "utc_offset": offset,
        "occurred_at": said_at or (event.start if event else None),
        "ongoing": bool(event and event.ongoing) or is_ongoing(text),
        "starts_at": starts,
        "vouched_at": vouched,
    }


def draft(
    tx: Transaction, id: str, text: str, given: MemoryOptions, fact: list[str] | None = None, **more: Any
) -> Draft:
    """`given` has been redacted, and has an author."""
    when = times(text, given.occurred_at, tx.now, tx.utc_offset)
    return Draft(
        id=id,
        type="memory",
        parent=id,
        text=text,
        author=given.author or "",
        source_id=given.source_id,
        occurred_at=when["occurred_at"],
        tags=given.tags,
        metadata=given.metadata,
        more={
            **when,
            **given.model_dump(include={"importance", "confidence", "valence", "pinned", "open_item"}),
            "confirmed": False,
            "valid_from": when["starts_at"],
            "ongoing": when["ongoing"] if given.ongoing is None else given.ongoing,
            "kind": given.kind or ("fact" if fact else detect_kind(text)),
            "auto_retire": given.auto_retire and tx.auto_retire,
            "access_count": 0,
            "sequence": 0,
            "wording": wording_key(tx.scope, text),
            "fact": fact,
            "slot": fact and slot_key(tx.scope, fact),
            **more,
        },
    )
