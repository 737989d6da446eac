"""Dates as spreadsheets and exports write them, where the order of day and month can be settled."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from everwas_pipelines.dates.written import read_date
from everwas_pipelines.readers.results import DateOrder

_YEAR_LAST = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
_EPOCH = re.compile(r"(\d{9,10})(\d{3}|\d{6}|\d{9}|\.\d+)?")
# A cell that lost its date format shows days since 1900. These are the years 1982 to 2064.
_SERIAL = re.compile(r"[345]\d{4}(?:[.,]\d+)?")
_WEEKDAY = re.compile(r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? (?=\D|\d\d?[./-])")
_SHORT_YEAR = re.compile(r"^(\d\d?[ -][^\W\d]{3}[ -])(\d\d)(?![\d:])")


def evident_order(values: Iterable[str]) -> DateOrder | None:
    """The order of day and month that some of the values prove, as 25/03/2024 does, and none contradicts."""
    orders = {order for value in values if (match := _numeric(value)) and (order := _proven(match))}
    return orders.pop() if len(orders) == 1 else None


def needs_order(value: str) -> bool:
    """Whether the value names two different days, depending on the order of day and month."""
    match = _numeric(value)
    return match is not None and int(match[1]) != int(match[3]) and all(0 < int(match[n]) <= 12 for n in (1, 3))


def is_dotted(value: str) -> bool:
    match = _numeric(value)
    return match is not None and match[2] == "."


def read_cell_date(value: str, order: DateOrder | None = None) -> datetime | None:
    """The time in UTC. None unless the value gives a whole date, and `order` is given if it needs one."""
    value = _tidy(value)
    if epoch := _EPOCH.fullmatch(value):
        return datetime.fromtimestamp(int(epoch[1]), UTC)
    if _SERIAL.fullmatch(value):
        return datetime(1899, 12, 30, tzinfo=UTC) + timedelta(seconds=round(float(value.replace(",", ".")) * 86400))
    if order is None and needs_order(value):
        return None
    if match := _numeric(value):
        month, day = (match[1], match[3]) if (_proven(match) or order) == "mdy" else (match[3], match[1])
        return read_date(f"{_year(match[4])}-{month:0>2}-{day:0>2}{value[match.end() :]}")
    return read_date(_SHORT_YEAR.sub(lambda short: f"{short[1]}{_year(short[2])}", value))


def _tidy(value: str) -> str:
    """Without the weekday and the zone's name in brackets, as JavaScript prints them."""
    return _WEEKDAY.sub("", re.sub(r" \(.*\)$", "", " ".join(value[:200].split())))


def _numeric(value: str) -> re.Match[str] | None:
    return _YEAR_LAST.match(_tidy(value))


def _proven(match: re.Match[str]) -> DateOrder | None:
    first, second = int(match[1]), int(match[3])
    return "dmy" if first > 12 >= second else "mdy" if second > 12 >= first else None


def _year(digits: str) -> int:
    year = int(digits)
    return year if len(digits) > 2 else year + (2000 if year < 69 else 1900)
