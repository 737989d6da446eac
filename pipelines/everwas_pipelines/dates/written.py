"""Calendar periods, and the dates that a text writes out, in English and German."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Literal, NamedTuple

from everwas.models.base import parse_time

# Calendar periods, and their English and German names. Their times are a wall clock's, labelled as UTC.


Unit = Literal["day", "weekend", "week", "month", "quarter", "year"]
DAY = timedelta(days=1)


class Period(NamedTuple):
    """From `start` up to `end`, which is excluded."""

    start: datetime
    end: datetime

    def widened(self, slack: timedelta) -> "Period":
        return Period(self.start - slack, self.end + slack)


def numbered(names: str, first: int) -> dict[str, int]:
    """Number comma-separated groups of synonyms."""
    return {name: number for number, group in enumerate(names.split(","), first) for name in group.split()}


def any_of(words: Iterable[str]) -> str:
    """A pattern for any of the words."""
    return f"(?:{'|'.join(sorted(words, key=len, reverse=True))})"


MONTHS = numbered(
    """january januar jänner jan, february februar feb, march märz maerz mar mär mrz, april apr, may mai,
    june juni jun, july juli jul, august aug, september sept sep, october oktober oct okt, november nov,
    december dezember dec dez""",
    1,
)
WEEKDAYS = numbered(
    """monday montag, tuesday dienstag, wednesday mittwoch, thursday donnerstag, friday freitag,
    saturday samstag sonnabend, sunday sonntag""",
    0,
)
# The first month of each, in the northern hemisphere.
SEASONS = {
    name: 3 * number
    for name, number in numbered("spring frühling frühjahr, summer sommer, autumn fall herbst, winter", 1).items()
}
ORDINALS = numbered("first 1st erste, second 2nd zweite, third 3rd dritte, fourth 4th vierte, fifth 5th", 1)
_UNIT_NAMES: dict[Unit, str] = {
    "day": "day days night tag tage tagen nacht",
    "weekend": "weekend weekends wochenende wochenenden",
    "week": "week weeks woche wochen",
    "month": "month months monat monate monaten monats",
    "quarter": "quarter quarters quartal quartale quartalen quartals",
    "year": "year years jahr jahre jahren jahres",
}
UNITS = {name: unit for unit, names in _UNIT_NAMES.items() for name in names.split()}
COUNTS = numbered(
    """a an one ein eine einem einen einer, two zwei, three drei, four vier, five fünf, six sechs,
    seven sieben, eight acht, nine neun, ten zehn, eleven elf, twelve zwölf, thirteen, fourteen vierzehn""",
    1,
)
LENGTHS: dict[Unit, timedelta] = {
    "day": DAY,
    "weekend": 7 * DAY,
    "week": 7 * DAY,
    "month": 30.44 * DAY,
    "quarter": 91.3 * DAY,
    "year": 365.25 * DAY,
}

MONTH, WEEKDAY, SEASON, UNIT = any_of(MONTHS), any_of(WEEKDAYS), any_of(SEASONS), any_of(UNITS)
VAGUE_COUNT = r"(?:(?:a )?(?:couple(?: of)?|few)|several|some|(?:ein )?paar|einige[nr]?|wenige[nr]?)"
COUNT = rf"(?:{VAGUE_COUNT}|\d{{1,3}}|{any_of(COUNTS)})"


def count_range(text: str) -> tuple[int, int]:
    """The least and the most that a count can mean."""
    exact = int(text) if text.isdecimal() else COUNTS.get(text)
    return (exact, exact) if exact is not None else (2, 3) if "couple" in text else (2, 5)


def day(year: int, month: int, number: int) -> Period:
    start = datetime(year, month, number, tzinfo=UTC)
    return Period(start, start + DAY)


def months(year: int, month: int, count: int = 1) -> Period:
    """Whole months. `month` may lie outside 1 to 12, and then counts on into other years."""
    first, last = (divmod(12 * year + month - 1 + offset, 12) for offset in (0, count))
    return Period(day(first[0], first[1] + 1, 1).start, day(last[0], last[1] + 1, 1).start)


def containing(moment: datetime, unit: Unit, shift: int = 0) -> Period:
    """The calendar unit around a moment, or one `shift` units later. A weekend is that of its week."""
    if unit in ("month", "quarter", "year"):
        count = {"month": 1, "quarter": 3, "year": 12}[unit]
        return months(moment.year, moment.month - (moment.month - 1) % count + shift * count, count)
    today = day(moment.year, moment.month, moment.day).start
    if unit == "day":
        return Period(today + shift * DAY, today + (shift + 1) * DAY)
    monday = today + (7 * shift - today.weekday()) * DAY
    return Period(monday + (5 if unit == "weekend" else 0) * DAY, monday + 7 * DAY)


def latest(in_year: Callable[[int], Period], now: datetime) -> Period:
    """The last time that a yearly period began. Raises `ValueError` if it never does, as 30 February."""
    for year in range(now.year, now.year - 9, -1):
        try:
            if (period := in_year(year)).start <= now:
                return period
        except ValueError:
            continue
    raise ValueError("no such date")


# Dates that are written out: days, months, seasons, quarters and years.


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
            return parse_time(read(text))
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


# Where the dates stand in a text, and which of them form a range.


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
