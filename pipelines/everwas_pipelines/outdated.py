"""Words what has ended in a record, and what it replaced, so that no prompt gives an ended claim as current.

Hooks use it, so it takes a record as the API's JSON, and imports nothing slow.
"""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

from everwas.days import local_day
from everwas.text import one_line

JSON = Mapping[str, Any]

_MOST_OUTDATED = 4
_MOST_REPLACED = 2
_QUOTED_CHARACTERS = 160


def marked_text(record: JSON, utc_offset: int) -> str:
    """The record's text, with each ended claim in brackets that say so first, so that a cut cannot lose that."""
    text: str = record["text"]
    pieces = []
    done = 0
    for each in sorted(filter(_has_span, _ended_parts(record)), key=lambda each: each["start"]):
        if each["start"] >= done:
            words = text[each["start"] : each["end"]]
            pieces += [text[done : each["start"]], f"[outdated since {_day(each['valid_to'], utc_offset)}: {words}]"]
            done = each["end"]
    return "".join(pieces) + text[done:]


def notes(record: JSON, utc_offset: int) -> list[str]:
    """A line for what replaced each ended part of the record, and for each thing that it replaced."""
    lines = []
    for each in _ended_parts(record)[:_MOST_OUTDATED]:
        if each["kind"] != "document" and not _has_span(each):
            words = one_line(each["text"], _QUOTED_CHARACTERS)
            lines.append(f"outdated: {words} held until {_day(each['valid_to'], utc_offset)}")
        if each.get("successor"):
            lines.append(f"replaced by: {_dated(each['successor'], utc_offset)}")
    lines += [f"replaces: {_dated(each, utc_offset)}" for each in record.get("replaced", ())[:_MOST_REPLACED]]
    return list(dict.fromkeys(lines))


def _ended_parts(record: JSON) -> list[JSON]:
    """A memory that is its one claim has ended as a whole, and its own dates say so."""
    return [each for each in record.get("outdated", ()) if each.get("claim") != record["id"]]


def _has_span(outdated: JSON) -> bool:
    return outdated.get("start") is not None and outdated.get("end") is not None


def _dated(other: JSON, utc_offset: int) -> str:
    start = _day(other["valid_from"], utc_offset)
    period = f"{start} until {_day(other['valid_to'], utc_offset)}" if other.get("valid_to") else f"since {start}"
    return f'({period}) "{one_line(other["text"], _QUOTED_CHARACTERS)}"'


def _day(time: str, utc_offset: int) -> date:
    return local_day(datetime.fromisoformat(time), default=utc_offset)
