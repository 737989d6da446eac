"""Dates that fill a whole field: a table's cell, a key of front matter, a file's property. dateutil reads them."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cached_property
from typing import Any, Literal

from dateutil import parser

from everwas.days import BARE
from everwas.errors import InvalidInput
from everwas.models.base import parse_time
from everwas_pipelines.dates.written import MONTHS, WEEKDAYS, any_of, numbered

DateOrder = Literal["dmy", "mdy"]

_LONGEST = 200
# A two-digit year is in the past unless it is this close, as a due date would be.
_YEARS_AHEAD = 5
_AMERICAN_ZONES = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONE_HOURS = {"UT": 0, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, **_AMERICAN_ZONES}
_MONTHS = MONTHS | numbered(
    """enero ene janvier janv janeiro, febrero février fevrier févr fevereiro fev, marzo mars março marco,
    abril abr avril avr, mayo maio, junio juin junho, julio juillet juil julho, agosto ago août aout,
    septiembre setiembre septembre setembro set, octubre octobre outubro out, noviembre novembre novembro,
    diciembre dic décembre decembre déc dezembro""",
    1,
)

_ISO = re.compile(r"(?:\d{4}-\d\d-\d\d|\d{4}-W\d\d-\d|(?:19|20)\d{6})(?:T[\d:.,]+(?:Z|[-+][\d:]+)?| \d\d:[\d:.]+)?")
_UNIX_TIME = re.compile(r"(\d{9,10})(?:\d{3}|\d{6}|\d{9}|\.\d+)?")
# A cell that lost its date format shows days since 1900. These are the years 1982 to 2064.
_EXCEL_DAY = re.compile(r"[345]\d{4}(?:[.,]\d+)?")
_EXCEL_EPOCH = datetime(1899, 12, 30, tzinfo=BARE)
_YEAR_FIRST = re.compile(r"(?<![\d:./-])\d{4}([./-]) ?\d\d?\1 ?\d")
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?![\d:])")
_MONTH_NAME = re.compile(rf"(?i)(?<![^\W\d]){any_of(_MONTHS)}(?![^\W\d])")
_CHINESE = re.compile(r"(\d{4}) ?年 ?(\d\d?) ?月 ?(\d\d?) ?[日号]")
_MISLEADING = re.compile(
    r"""
      \( [^()]* \)                      # a remark, as JavaScript adds
    | \b (?:GMT|UTC) (?=[-+]\d)         # dateutil takes GMT+0100 for the opposite offset
    | (?<=[-+]\d{4}) \s [A-Z]{3,4} $    # a zone's name after its offset, as Go writes
    | (?<=/\d{4}) :                     # between date and time in a web server's log
    """,
    re.VERBOSE,
)


def parse_date(text: str, order: DateOrder | None = None) -> datetime | None:
    """The time in a field, with its offset or else in UTC. None unless the field gives one whole date.

    `order` settles `01/02/2024`. Without it that is no date, and `01.02.2024` is read day first.
    """
    text = " ".join(text.split())
    if len(text) > _LONGEST:
        return None
    text = _CHINESE.sub(r"\1/\2/\3 ", text).strip()
    if unix_time := _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(int(unix_time[1]), UTC)
    if _EXCEL_DAY.fullmatch(text):
        return _excel_time(float(text.replace(",", ".")))
    try:
        return parse_time(text if _ISO.fullmatch(text) else _parse_written(text, order))
    except (ValueError, OverflowError):
        return None


class DateColumn:
    """Reads the dates of one column, in the order of day and month that the user gave or that the column proves."""

    def __init__(self, order: DateOrder | None, all_values: Callable[[], Iterable[str]]) -> None:
        """`all_values` may cost a second pass over a file, so it is called only once a date is ambiguous."""
        self._given_order = order
        self._all_values = all_values
        self._examples: dict[str, str] = {}

    def parse(self, text: str, place: str) -> datetime | None:
        """Like `parse_date`, but raises `InvalidInput` if the date is ambiguous. `place` is for the notes."""
        example = f"{text[:80]!r} on {place}"
        numbers = _YEAR_LAST.search(text[:_LONGEST])
        order = None
        if numbers and _is_ambiguous(numbers):
            order = self._order
            if order is None and numbers[2] != ".":
                raise InvalidInput(f"the date {text!r} is ambiguous; pass --date-order dmy or --date-order mdy")
            if order is None:
                self._examples.setdefault("without --date-order, dates with dots are read day first", example)
        moment = parse_date(text, order)
        if moment and moment.year < 2000 and not re.search(r"\d{4}", text):
            self._examples.setdefault("a two-digit year that would lie far ahead is read as 19xx", example)
        return moment

    def notes(self) -> list[str]:
        """The guesses made so far, each with its first example."""
        return [f"{guess}, such as {example}" for guess, example in self._examples.items()]

    @cached_property
    def _order(self) -> DateOrder | None:
        if self._given_order:
            return self._given_order
        matches = (_YEAR_LAST.search(text[:_LONGEST]) for text in self._all_values())
        proven = {_proven_order(numbers) for numbers in matches if numbers} - {None}
        return proven.pop() if len(proven) == 1 else None


class _ParserInfo(parser.parserinfo):
    """Teaches dateutil other languages, and keeps it from filling in what a field leaves out."""

    JUMP = [*parser.parserinfo.JUMP, "the", "den", "um", "uhr", "de", "del", "le", "er"]  # noqa: RUF012

    def month(self, name: str) -> int | None:
        return _MONTHS.get(name.lower())

    def weekday(self, name: str) -> int | None:
        return WEEKDAYS.get(name.lower(), super().weekday(name))

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        if century_specified or year >= 100:
            return year
        latest = datetime.now(UTC).year + _YEARS_AHEAD
        return latest - (latest - year) % 100

    def validate(self, res: Any) -> bool:
        if res.hour is None and res.tzname is None:
            res.tzname = BARE.tzname(None)
        return super().validate(res) and None not in (res.year, res.month, res.day)


_PARSER = parser.parser(_ParserInfo())


def _parse_written(text: str, order: DateOrder | None) -> datetime:
    """Raises `ValueError` unless the text is a date in which the day can be told from the month."""
    if numbers := _YEAR_LAST.search(text):
        if order is None and _is_ambiguous(numbers) and numbers[2] != ".":
            raise ValueError("day and month could be either way round")
    elif not (_YEAR_FIRST.search(text) or _MONTH_NAME.search(text)):
        raise ValueError("nothing says which number is the month")
    day_first = numbers is not None and order != "mdy"
    return _PARSER.parse(_MISLEADING.sub(" ", text).strip(), dayfirst=day_first, tzinfos=_time_zone)


def _time_zone(name: str | None, offset: int | None) -> tzinfo:
    """Never this machine's own zone, which dateutil would prefer. A name such as IST has several meanings."""
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    if name is None:
        return UTC
    if name == BARE.tzname(None):
        return BARE
    if name not in _ZONE_HOURS:
        raise ValueError("unknown time zone")
    return timezone(timedelta(hours=_ZONE_HOURS[name]))


def _excel_time(days: float) -> datetime:
    moment = _EXCEL_EPOCH + timedelta(seconds=round(days * 86400))
    return moment if days.is_integer() else moment.replace(tzinfo=UTC)


def _is_ambiguous(numbers: re.Match[str]) -> bool:
    first = int(numbers[1])
    second = int(numbers[3])
    return first != second and 0 < first <= 12 and 0 < second <= 12


def _proven_order(numbers: re.Match[str]) -> DateOrder | None:
    """The order that a date such as 25/03/2024 leaves no doubt of."""
    first = int(numbers[1])
    second = int(numbers[3])
    if first > 12 >= second:
        return "dmy"
    return "mdy" if second > 12 >= first else None
