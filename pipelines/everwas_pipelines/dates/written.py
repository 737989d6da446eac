"""Dates that are written out: days, months, seasons, quarters and years."""

import re
from collections.abc import Callable
from datetime import datetime
from email.utils import parsedate_to_datetime

from everwas.models.base import given_time
from everwas_pipelines.dates.periods import (
    DAY,
    MONTH,
    MONTHS,
    ORDINALS,
    SEASON,
    SEASONS,
    Period,
    any_of,
    day,
    latest,
    months,
)

Reader = Callable[[re.Match[str], datetime], Period]
"""Gives the period that a match names at some time. Raises `ValueError` if it names none."""

_YEAR = r"(?P<year>(?:1[5-9]|20)\d\d)"
_MONTH = rf"(?P<month>{MONTH})\b\.?"
_TH = r"(?:st|nd|rd|th|\.)"
_DAY = rf"(?P<day>\d\d?){_TH}?"
_THROUGH = r"(?: ?- ?| (?:to|and|through|until|bis(?: zum)?|und(?: dem)?) )"
_OF_YEAR = rf"(?:,? ?| of ){_YEAR}"
# A number that is followed by one of these counts or measures something.
_NO_AMOUNT = (
    r"(?![.,:/-]\d| ?%| (?:ms|[kmg]b|px|rpm|(?:milli)?seconds|bytes|characters|chars|words|lines|rows|files|"
    r"steps|tokens|pixels|records|requests|users|items|cases|times|dollars|euros?|people|miles|met(?:er|re)s|"
    r"sekunden|zeichen|zeilen|dateien|schritten?|fällen)\b)"
)
_LEADS = (
    *("in", "during", "since", "until", "till", "before", "after", "throughout", "early", "late", "mid"),
    *("seit", "bis", "vor", "nach", "im", "anfang", "mitte", "ende", "between", "zwischen", "end of"),
    *("start of", "beginning of", "middle of", "half of", "as of", "week of", "weekend of", "month of"),
)


def _after(*words: str) -> str:
    return "(?:" + "|".join(rf"(?<=\b{word}[ -])" for word in words) + ")"


def _dated(match: re.Match[str], now: datetime, in_year: Callable[[int], Period]) -> Period:
    return in_year(int(match["year"])) if match["year"] else latest(in_year, now)


def _days(match: re.Match[str], now: datetime) -> Period:
    name, first = match["month"], int(match["day"])
    month, last = MONTHS.get(name) or int(name), int(match.groupdict().get("last") or first)
    if last < first:
        raise ValueError("not a range")
    return _dated(match, now, lambda year: Period(day(year, month, first).start, day(year, month, last).end))


def _days_in_words(match: re.Match[str], now: datetime) -> Period:
    """In "step 3 may fail" and "we march 20 miles" a verb stands beside a number."""
    if match["month"] in ("may", "march", "mar", "jan") and not match["year"]:
        before = match.string[max(0, match.start() - 12) : match.start()]
        led = re.search(r"\b(?:on|by|from|since|until|before|after|between|and|to|of|am|vom|seit) $", before)
        ends = match[0][-1].isdecimal() and re.match(r"[?.!,]|$", match.string[match.end() : match.end() + 1])
        if not (led or ends or re.search(rf"\d{_TH}", match[0])):
            raise ValueError("not a month")
    return _days(match, now)


def _day_of_month(match: re.Match[str], now: datetime) -> Period:
    number = int(match["day"])
    for back in range(3):
        month = months(now.year, now.month - back)
        start = month.start + (number - 1) * DAY
        if month.start <= start < month.end and start <= now:
            return Period(start, start + DAY)
    raise ValueError("not a day")


def _slashed(match: re.Match[str], _now: datetime) -> Period:
    first, second = int(match["first"]), int(match["second"])
    if first != second and max(first, second) <= 12:
        raise ValueError("day and month could be either way round")
    return day(int(match["year"]), min(first, second), max(first, second))


def _month(match: re.Match[str], now: datetime) -> Period:
    month = MONTHS.get(match["month"]) or int(match["month"])
    return _dated(match, now, lambda year: months(year, month))


def _season(match: re.Match[str], now: datetime) -> Period:
    first = SEASONS[match["season"]]
    if first == 12 and match["year"] and not match["next"]:
        # "Winter 2021" may be either end of that year.
        return months(int(match["year"]), 0, 15)
    return _dated(match, now, lambda year: months(year, first, 3)).widened(10 * DAY)


def _quarter(match: re.Match[str], _now: datetime) -> Period:
    return months(int(match["year"]), 3 * (ORDINALS.get(match["nth"]) or int(match["q"])) - 2, 3)


def _years(match: re.Match[str], _now: datetime) -> Period:
    first = int(match["year"])
    last = int(match.groupdict().get("last") or first)
    if last < first:
        raise ValueError("not a range")
    return months(first, 1, 12 * (last - first + 1))


_FULL_DAYS: list[tuple[str, Reader]] = [
    (rf"{_YEAR}(?P<mark>[-/])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?:t\d\d:[\d:.]+z?)?", _days),
    (rf"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?{_YEAR}(?!\.\d)", _days),
    (rf"(?P<first>\d\d?)(?P<mark>[-/])(?P<second>\d\d?)(?P=mark){_YEAR}", _slashed),
    (
        rf"{_DAY}(?:{_THROUGH}(?P<last>\d\d?){_TH}?)?(?:[ -]?| of ){_MONTH}(?:-?{_OF_YEAR})?",
        _days_in_words,
    ),
    (
        rf"{_MONTH} ?(?:the )?{_DAY}(?:{_THROUGH}(?P<last>\d\d?){_TH}?(?! {MONTH}\b))?\b"
        rf"(?:{_OF_YEAR})?{_NO_AMOUNT}",
        _days_in_words,
    ),
]
DAY_OF_MONTH: tuple[str, Reader] = (
    rf"{_after('on the', 'since the', 'am', 'seit dem')}(?P<day>\d\d?){_TH}(?=[?,]|$| about\b)",
    _day_of_month,
)
"""For questions, in which "on the 9th" is the latest such day. In a statement it may be the next."""
WRITTEN: list[tuple[str, Reader]] = [
    *_FULL_DAYS,
    (rf"{_after('am', 'vom', 'dem', 'zum')}(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?!\d)(?P<year>)", _days),
    (rf"{_MONTH}{_OF_YEAR}{_NO_AMOUNT}", _month),
    (rf"{_after(*_LEADS, 'from', 'for')}{_YEAR}-(?P<month>0[1-9]|1[0-2])(?![.-]\d)", _month),
    (rf"{_after(*_LEADS)}(?P<month>{MONTH})(?<!\bjan)(?<!\bmar)(?!'s|-\w)(?P<year>)", _month),
    (rf"(?P<season>{SEASON}){_OF_YEAR}(?P<next>[/-](?:20)?\d\d)?{_NO_AMOUNT}", _season),
    (
        rf"{_after('in the', 'during the', 'over the', 'im')}(?P<season>{SEASON})(?<!fall)"
        r"(?=[?.!,]|$)(?P<year>)(?P<next>)",
        _season,
    ),
    (rf"(?:q(?P<q>[1-4])|(?P<nth>{any_of(ORDINALS)})[ns]? (?:quarter|quartal)){_OF_YEAR}", _quarter),
    (
        rf"{_after('in', 'from', 'between', 'during', 'von', 'zwischen')}{_YEAR}{_THROUGH}"
        rf"(?P<last>(?:1[5-9]|20)\d\d){_NO_AMOUNT}",
        _years,
    ),
    (rf"{_after(*_LEADS, 'year', 'jahr', 'jahre', 'jahres')}{_YEAR}{_NO_AMOUNT}", _years),
]

_TIME = re.compile(
    r"(?:,? (?:at |um )?|(?<=\d)t)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d+)?)?) ?(?P<half>[ap]m)?"
    r"(?: uhr)? ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?$"
)


def read_date(text: str) -> datetime | None:
    """The time in a field that holds nothing else, with its offset. None unless its day is certain."""
    text = " ".join(text.split())
    if len(text) > 80:
        return None
    for read in (_iso_date, _written_date, _mail_date):
        try:
            return given_time(read(text))
        except (ValueError, OverflowError):
            continue
    return None


def _iso_date(text: str) -> str:
    if not re.match(r"\d{4}-\d\d-\d\d|(?:19|20)\d{6}(?:T|$)", text):
        raise ValueError("not ISO 8601")
    return text


def _mail_date(text: str) -> datetime:
    if not re.fullmatch(r"\w{3}, \d\d? \w{3} \d{4} [\d:]+ (?:[-+]\d{4}|GMT|UTC?|[ECMP][SD]T)", text):
        raise ValueError("not RFC 5322")
    return parsedate_to_datetime(text)


def _written_date(text: str) -> str:
    text, clock = text.lower(), ""
    if time := _TIME.search(text):
        hour = int(time["hour"]) % 12 + 12 * (time["half"] == "pm") if time["half"] else int(time["hour"])
        offset = f"{time['sign']}{int(time['hours']):02}:{time['minutes'] or '00'}" if time["sign"] else ""
        text, clock = text[: time.start()], f"T{hour:02}{time['rest']}{offset}"
    for pattern, read in _FULL_DAYS:
        match = re.fullmatch(rf"(?:[a-z]+(?:day|tag|woch),? )?{pattern}", text)
        if match and match["year"] and not match.groupdict().get("last"):
            return read(match, months(int(match["year"]), 1).start).start.date().isoformat() + clock
    raise ValueError("not a written date")
