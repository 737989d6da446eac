"""Records, facts and links in words."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from everwas import Client, Link, Record, Relation
from everwas.days import day_here, is_bare, local_time
from everwas.errors import EverwasError
from everwas_pipelines.pack import one_line
from everwas_services.cli.output import indented

_MOST_FETCHED = 500
_LONGEST_REASON = 1000


def look_up(client: Client, ids: Iterable[str], known_at: str | None = None) -> dict[str, Record]:
    """The records that a reply names. They only add to it, so a failure is passed over."""
    with suppress(EverwasError):
        wanted = list(dict.fromkeys(ids))[:_MOST_FETCHED]
        return {record.id: record for record in client.fetch(wanted, known_at=known_at)}
    return {}


def day(time: datetime, of: Record | Relation | None = None) -> str:
    """On the clock of the record's writer if that is known, else on this machine's."""
    offset = of.utc_offset if isinstance(of, Record) else None
    # Its end may be a successor's bare date.
    if of and time == of.valid_to and is_bare(local_time(time, None)):
        offset = None
    return str(day_here(time, offset or None))


def second(time: datetime) -> str:
    return time.isoformat(timespec="seconds").replace("+00:00", "Z")


def brief(record: Record) -> str:
    return f"[{record.id}] {one_line(record.text)}"


def why(reason: str) -> str:
    return one_line(reason, _LONGEST_REASON)


def period(held: Record | Relation) -> str:
    start = day(held.valid_from, held)
    if held.valid_to is None:
        return f"since {start}"
    return "never held" if held.valid_to <= held.valid_from else f"{start} to {day(held.valid_to, held)}"


def summary(record: Record) -> str:
    """A heading, and below it the text cut to one line."""
    return f"{_heading(record)}\n   {one_line(record.text)}"


def in_full(record: Record) -> str:
    fields = {
        "author": record.author,
        "occurred": record.occurred_at and second(record.occurred_at),
        "recorded": f"{second(record.recorded_at)}, version {record.version}",
        "importance": record.importance,
        "confidence": record.confidence,
        "valence": record.valence,
        "source id": record.source_id,
        "tags": ", ".join(record.tags) or None,
        "metadata": record.metadata or None,
        "uses": record.access_count or None,
        "feedback": record.feedback,
        "weakened": record.weakened,
        "replaced by": record.superseded_by,
        "reason": record.reason,
    }
    lines = [f"{name:13}{why(str(value))}" for name, value in fields.items() if value is not None]
    return "\n".join([_heading(record), indented(record.text), *lines])


def fact_line(fact: Relation) -> str:
    return f"{one_line(f'{fact.subject} {fact.predicate} {fact.object}', 500)}  {period(fact)}  [{fact.source}]"


def link_line(link: Link) -> str:
    reason = f": {why(link.reason)}" if link.reason else ""
    return f"[{link.source}] {link.type} [{link.target}], weight {link.weight:.2g}, by {link.by}{reason}"


def _heading(record: Record) -> str:
    notes = [
        record.kind or record.type,
        period(record),
        f"scope {one_line(record.scope)}",
        record.category and f"category {one_line(record.category)}",
        record.pinned and "pinned",
        record.duplicate_of and f"repeats {record.duplicate_of}",
        record.archived_at and f"archived {day(record.archived_at)}",
        record.retracted_at and f"deleted {day(record.retracted_at)}",
    ]
    return f"[{record.id}]  {', '.join(note for note in notes if note)}"
