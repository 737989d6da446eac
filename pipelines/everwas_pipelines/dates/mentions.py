"""Where the dates stand in a text, and which of them form a range."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from everwas_pipelines.dates.periods import MONTH, SEASON, UNIT, WEEKDAY, Period, latest
from everwas_pipelines.dates.written import Reader

Rules = list[tuple[re.Pattern[str], Reader]]

HINT = re.compile(
    rf"\d|\b(?:{MONTH}|{WEEKDAY}|{SEASON}|{UNIT}|yesterday|(?:vor)?gestern|to(?:day|night|morrow)|heute"
    r"|morning|afternoon|evening|hours?|stunden?)\b"
)
JOINED = re.compile(r",? ?(?:-|to|and|or|through|until|till|bis|und|oder) ?(?:the |zum |dem |in |im |on )?")
FROM_MONTH = re.compile(rf"\b(?:from|between|in|von|zwischen|im) ({MONTH}){JOINED.pattern}$")
_VERSION = re.compile(r"\b(?:version|v|release|build|port) $")


class Mention(NamedTuple):
    start: int
    end: int
    period: Period


def compiled(rules: Iterable[tuple[str, Reader]]) -> Rules:
    return [(re.compile(rf"(?<![\w./#$€])(?:{pattern})(?!\w)"), read) for pattern, read in rules]


def plain(text: str) -> str:
    """The text as the rules expect it."""
    return " ".join(text.lower().replace("–", "-").replace("’", "'").split())


def find_mentions(text: str, now: datetime, rules: Rules) -> list[Mention]:
    """The dates in the text, in order. Of two that overlap, the longer is kept, and then the earlier rule's."""
    found: list[Mention] = []
    for pattern, read in rules:
        for match in pattern.finditer(text):
            if not _VERSION.search(text, max(0, match.start() - 9), match.start()):
                with suppress(ValueError, OverflowError):
                    found.append(Mention(match.start(), match.end(), read(match, now)))
    kept: list[Mention] = []
    for mention in sorted(found, key=lambda mention: mention.start - mention.end):
        if all(mention.end <= other.start or other.end <= mention.start for other in kept):
            kept.append(mention)
    return sorted(kept)


def has_year(text: str) -> bool:
    return bool(re.search(r"\d{4}", text))


def date_range(first: Period, last: Period, first_has_year: bool, last_text: str) -> Period:
    """In "from 3 May to 9 June 2021" the first date takes its year from the second."""
    if not first_has_year and (has_year(last_text) or first.start > last.start):
        length, start = first.end - first.start, first.start
        if has_year(last_text) or re.search(rf"\b{MONTH}\b", last_text):
            first = latest(lambda year: Period(at := start.replace(year=year), at + length), last.start)
    return Period(min(first.start, last.start), max(first.end, last.end))
