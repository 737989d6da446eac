"""Checks a date that a model gives against the words that it took the date from."""

import re
from collections.abc import Iterator
from datetime import datetime

from everwas_pipelines.dates import named_period
from everwas_pipelines.dates.periods import COUNT, LENGTHS, MONTH, UNIT, WEEKDAY, Period, day, months

_ISO = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d)(?:[T ].*)?)?)?")
_LEAD = re.compile(r"^(?:(?:since|from|until|till|to|after|before|as of|by|in|on|seit|ab|von|vom|bis|zum|im|am) )+")
_DURATION = re.compile(rf"(?:for )?(?:the (?:last|past) )?(?:about |almost |over )?({COUNT} {UNIT})(?: now)?")
_YEARLESS = re.compile(rf"(?:the )?(?:\d\d?\S* (?:of )?)?{MONTH}(?: \d\d?[a-z]*)?")


def supported_date(date: str, words: str, said_at: datetime) -> datetime | None:
    """The start of the date, if the words can mean it. It is never more exact than they are."""
    if (claimed := _period(date)) is None:
        return None
    for named in _meanings(words, said_at):
        if claimed.start < named.end and named.start < claimed.end:
            whole_months = named.start.day == named.end.day == 1
            return named.start if whole_months else max(claimed.start, named.start)
    return None


def _period(date: str) -> Period | None:
    if not (match := _ISO.fullmatch(date.strip())):
        return None
    year, month, number = int(match[1]), int(match[2] or 1), int(match[3] or 1)
    try:
        first = day(year, month, number)
        return first if match[3] else months(year, month, 1 if match[2] else 12)
    except (ValueError, OverflowError):
        return None


def _meanings(words: str, said_at: datetime) -> Iterator[Period]:
    bare = _LEAD.sub("", " ".join(words.lower().split()).strip(".,;:"))
    if duration := _DURATION.fullmatch(bare):
        bare = f"{duration[1]} ago"
    # The parser reads a lone year, month or weekday only after a preposition, and takes the latest one.
    weekday = re.fullmatch(WEEKDAY, bare)
    anchors = [said_at]
    if weekday or _YEARLESS.fullmatch(bare):
        anchors.append(said_at + LENGTHS["week" if weekday else "year"])
    for anchor in anchors:
        if found := named_period(f"{'on' if weekday else 'in'} {bare}", anchor):
            yield Period(*found)
        elif year := re.search(r"(?<!\d)(?:1\d|20)\d\d(?!\d)", bare):
            yield months(int(year[0]), 1, 12)
