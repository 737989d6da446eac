"""Periods that count from the day of asking, such as "yesterday" and "vor zwei Wochen"."""

import re
from datetime import datetime

from everwas_pipelines.dates.periods import (
    COUNT,
    DAY,
    LENGTHS,
    MONTH,
    MONTHS,
    SEASON,
    SEASONS,
    UNIT,
    UNITS,
    WEEKDAY,
    WEEKDAYS,
    Period,
    containing,
    count_range,
    day,
    latest,
    months,
)
from everwas_pipelines.dates.written import Reader

_LAST = r"(?:last|previous|(?:this )?past|letzte[mnrs]?|vergangene[mnrs]?|vorige[mnrs]?)"
_WHICH = (
    rf"(?:(?P<last>{_LAST})|(?P<second_last>vorletzte[mnrs]?)|(?P<next>next|nächste[mnrs]?|kommende[mnrs]?)"
    r"|this|diese[mnrs]?)"
)
_OF_WHICH_YEAR = rf"(?:of )?{_WHICH} (?:year|jahr(?:es)?)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
# "The last day of the trip" does not count from today.
_NOT_OF = r"(?! (?:of|des|der|seines|ihres|meines|before|after)\b)"
_DAYS_AGO = {"day before yesterday": 2, "vorgestern": 2, "yesterday": 1, "gestern": 1, "tomorrow": -1}


def _shift(match: re.Match[str]) -> int:
    return -1 if match["last"] else -2 if match["second_last"] else 1 if match["next"] else 0


def _named_day(match: re.Match[str], now: datetime) -> Period:
    return containing(now, "day", -_DAYS_AGO.get(match[0], 0))


def _calendar_unit(match: re.Match[str], now: datetime) -> Period:
    unit, shift = UNITS[match["unit"]], _shift(match)
    if match["unit"] in ("night", "nacht") and shift == -1:
        return Period(containing(now, "day", -1).start, containing(now, "day").end)
    if unit == "day":
        raise ValueError('"the next day" counts from some other day')
    period = containing(now, unit, shift)
    if unit == "weekend" and shift == 0 and period.start > now:
        return Period(containing(now, unit, -1).start, period.end)
    return period


def _recent(match: re.Match[str], now: datetime) -> Period:
    count = count_range(match["count"])[1] if match["count"] else 5 if match["unit"].endswith(("s", "n")) else 1
    today = containing(now, "day")
    return Period(containing(today.start - count * LENGTHS[UNITS[match["unit"]]], "day").start, today.end)


def _hours(match: re.Match[str], now: datetime) -> Period:
    hours = count_range(match["count"] or "1")[1]
    return Period(containing(now - hours * DAY / 24, "day").start, containing(now, "day").end)


def _ago(match: re.Match[str], now: datetime) -> Period:
    unit, (least, most) = UNITS[match["unit"]], count_range(match["count"])
    if unit == "weekend":
        return Period(containing(now, unit, -most).start, containing(now, unit, -least).end)
    slack = LENGTHS[unit] * (1 if unit == "day" else 0.5)
    first, last = now - most * LENGTHS[unit] - slack, now - least * LENGTHS[unit] + slack
    return Period(containing(first, "day").start, containing(last, "day").end)


def _weekday(match: re.Match[str], now: datetime) -> Period:
    shift, ahead = _shift(match), WEEKDAYS[match["weekday"]] - now.weekday()
    if shift < 0:
        return containing(now, "day", -(-ahead % 7 or 7) + 7 * (shift + 1))
    return containing(now, "day", (ahead % 7 or 7) if shift else ahead)


def _latest_weekday(match: re.Match[str], now: datetime) -> Period:
    return containing(now, "day", -((now.weekday() - WEEKDAYS[match["weekday"]]) % 7))


def _weekday_of_week(match: re.Match[str], now: datetime) -> Period:
    return containing(containing(now, "week", _shift(match)).start, "day", WEEKDAYS[match["weekday"]])


def _yearly(name: str, year: int) -> Period:
    return months(year, MONTHS[name]) if name in MONTHS else months(year, SEASONS[name], 3)


def _with_slack(name: str, period: Period) -> Period:
    return period.widened(10 * DAY) if name in SEASONS else period


def _month_or_season(match: re.Match[str], now: datetime) -> Period:
    name, shift = match["name"], _shift(match)
    following = match.string[match.end() : match.end() + 2]
    if name in ("jan", "mar") or (name == "may" and following[1:].isalpha() and not match["last"]):
        raise ValueError('"this may help" names no month')
    if name == "fall" and match[0].startswith(("diese", "letzte", "nächste", "vor")):
        raise ValueError('"in diesem Fall" names no season')
    begun = latest(lambda year: _yearly(name, year), now)
    running = now < begun.end
    if shift == 0:
        return _with_slack(name, begun if running else _yearly(name, now.year))
    return _with_slack(name, _yearly(name, begun.start.year + shift + (shift < 0 and not running)))


def _part_of_year(match: re.Match[str], now: datetime) -> Period:
    return _with_slack(match["name"], _yearly(match["name"], now.year + _shift(match)))


def _day_of_year(match: re.Match[str], now: datetime) -> Period:
    return day(now.year + _shift(match), MONTHS[match["name"]], int(match["day"]))


RELATIVE: list[tuple[str, Reader]] = [
    (
        r"day before yesterday|(?:vor)?gestern|yesterday|tomorrow|today|tonight|heute"
        r"|this (?:morning|afternoon|evening)",
        _named_day,
    ),
    (rf"(?<!\bthe )(?<!\bmy )(?<!\bhis )(?<!\bher ){_WHICH} (?P<unit>{UNIT})\b{_NOT_OF}", _calendar_unit),
    (
        rf"(?:(?:the|den) {_LAST}|{_LAST}(?= {COUNT} )|past(?! weekend)) (?:(?P<count>{COUNT}) )?"
        rf"(?P<unit>{UNIT})\b{_NOT_OF}",
        _recent,
    ),
    (rf"{_LAST} (?:(?P<count>{COUNT}) )?(?:hours?|stunden?)\b{_NOT_OF}", _hours),
    (rf"(?P<count>{COUNT}) (?P<unit>{UNIT}) ago", _ago),
    (rf"vor (?:etwa |ungefähr |ca\. )?(?P<count>{COUNT}) (?P<unit>{UNIT})", _ago),
    (rf"{_WHICH} (?P<weekday>{WEEKDAY})\b{_NOT_OF}", _weekday),
    (rf"(?:(?<=\bon )|(?<=\bam )|(?<=\bsince )|(?<=\bseit ))(?P<weekday>{WEEKDAY})", _latest_weekday),
    (rf"(?P<weekday>{WEEKDAY}) (?:of )?{_WHICH} (?:week|woche)", _weekday_of_week),
    (rf"{_WHICH} (?:week|woche) (?:on |am )?(?P<weekday>{WEEKDAY})", _weekday_of_week),
    (rf"{_WHICH} (?P<name>{MONTH}|{SEASON})\b(?!,? \d)", _month_or_season),
    (rf"(?P<name>{MONTH}|{SEASON}) {_OF_WHICH_YEAR}", _part_of_year),
    (rf"{_DAY} (?:of )?(?P<name>{MONTH}) {_OF_WHICH_YEAR}", _day_of_year),
    (rf"(?P<name>{MONTH}) {_DAY},? {_OF_WHICH_YEAR}", _day_of_year),
    (rf"{_WHICH} (?:year|jahr) i[nm] (?P<name>{MONTH}|{SEASON})", _part_of_year),
]
