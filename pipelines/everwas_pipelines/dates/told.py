"""The date rules for statements: those of queries without their slack, and phrases that only statements use."""

import re
from datetime import datetime, timedelta

from everwas_pipelines.dates.mentions import compiled
from everwas_pipelines.dates.periods import (
    COUNT,
    DAY,
    MONTH,
    MONTHS,
    SEASON,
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
from everwas_pipelines.dates.relative import RELATIVE
from everwas_pipelines.dates.written import WRITTEN, Reader

_MINUTE = timedelta(minutes=1)
_ABOUT = r"(?:(?:about|around|over|almost|nearly|roughly|more than|etwa|ungefähr|über|fast|knapp|gut|ca\.) )?"
_LENGTH = rf"{_ABOUT}(?P<count>{COUNT}) (?P<unit>{UNIT}|hours?|stunden?|minute[sn]?)"
_YEAR = r"(?P<year>(?:19|20)\d\d)(?![.,:/-]\d)"
_SEASON = re.compile(rf"\b{SEASON}\b")


def _counted(match: re.Match[str], now: datetime, sign: int) -> Period:
    def counted(count: int) -> Period:
        unit = UNITS.get(match["unit"])
        if unit is None:
            step = _MINUTE if match["unit"].startswith("minute") else 60 * _MINUTE
            return Period(now + count * step, now + (count + 1) * step)
        return containing(now, "day", 7 * count) if unit == "week" else containing(now, unit, count)

    first, last = sorted(counted(sign * count) for count in count_range(match["count"]))
    return Period(first.start, last.end)


def _back(match: re.Match[str], now: datetime) -> Period:
    return _counted(match, now, -1)


def _ahead(match: re.Match[str], now: datetime) -> Period:
    return _counted(match, now, 1)


def _days_on(count: int) -> Reader:
    return lambda _match, now: containing(now, "day", count)


def _now(_match: re.Match[str], now: datetime) -> Period:
    return Period(now, now + _MINUTE)


def _year(match: re.Match[str], _now: datetime) -> Period:
    return months(int(match["year"]), 1, 12)


def _month(match: re.Match[str], now: datetime) -> Period:
    return latest(lambda year: months(year, MONTHS[match["month"]]), now)


def _day(match: re.Match[str], now: datetime) -> Period:
    return latest(lambda year: day(year, MONTHS[match["month"]], int(match["day"])), now)


def _weekday(match: re.Match[str], now: datetime) -> Period:
    return containing(now, "day", -((now.weekday() - WEEKDAYS[match["weekday"]]) % 7))


def _without_slack(read: Reader) -> Reader:
    def exact(match: re.Match[str], now: datetime) -> Period:
        period = read(match, now)
        return period.widened(-10 * DAY) if period.start.day != 1 and _SEASON.search(match[0]) else period

    return exact


def _after(words: str) -> str:
    return "(?:" + "|".join(rf"(?<=\b{word} )" for word in words.split(",")) + ")"


_OWN: list[tuple[str, Reader]] = [
    (rf"{_LENGTH} ago", _back),
    (rf"vor {_LENGTH}", _back),
    (rf"(?:seit|for(?: the (?:last|past))?) {_LENGTH}", _back),
    (rf"in {_LENGTH}", _ahead),
    (rf"just now|a moment ago|gerade eben|soeben|{_after('ab,as of')}(?:sofort|jetzt|now)", _now),
    (r"last night|(?:letzte|vergangene) nacht", _days_on(-1)),
    (r"heute morgen", _days_on(0)),
    (r"gestern morgen", _days_on(-1)),
    (r"(?<!\bam )(?<!en )(?<!\bder )morgen", _days_on(1)),
    (r"übermorgen|day after tomorrow", _days_on(2)),
    (rf"{_after('as of,ab,starting,from')}(?P<weekday>{WEEKDAY})", _weekday),
    (rf"{_after('ab,starting,from')}(?P<month>{MONTH})(?<!jan)(?<!mar)", _month),
    (rf"{WEEKDAY},? (?P<day>\d\d?) (?P<month>march|may)(?!,? \d{{4}})", _day),
    (rf"{_after('from,ab')}{_YEAR}", _year),
    # German needs no preposition: "Ich bin 2019 nach Gent gezogen".
    (rf"(?:^|{_after('bin,ist,sind,habe,hat,haben,wurde,zog')}){_YEAR}(?= (?:nach|bei|zu[mr]?|bin|habe|zog) )", _year),
]
RULES = compiled(_OWN + [(pattern, _without_slack(read)) for pattern, read in WRITTEN + RELATIVE])
