"""Find the period that a search query names."""

import re
from datetime import UTC, datetime

from everwas_pipelines.dates.mentions import (
    FROM_MONTH,
    HINT,
    JOINED,
    Mention,
    compiled,
    date_range,
    find_mentions,
    has_year,
    plain,
)
from everwas_pipelines.dates.periods import (
    COUNT,
    DAY,
    LENGTHS,
    MONTHS,
    ORDINALS,
    UNIT,
    UNITS,
    WEEKDAY,
    WEEKDAYS,
    Period,
    any_of,
    containing,
    count_range,
    months,
)
from everwas_pipelines.dates.relative import RELATIVE
from everwas_pipelines.dates.written import DAY_OF_MONTH, WRITTEN

# A long query is mostly pasted material, with the question at one end.
_EDGE = 200
_EARLIEST = datetime(1000, 1, 1, tzinfo=UTC)
_RELATIVE = compiled(RELATIVE)
_RULES = compiled([*WRITTEN, DAY_OF_MONTH]) + _RELATIVE
_THE = r"(?: the| dem| der| des| den)?"
_BESIDE = re.compile(
    rf"\b(?:(?P<count>{COUNT}) )?(?P<unit>{UNIT}|{WEEKDAY}) (?:(?P<before>before|prior to|vor)"
    rf"|after|nach){_THE} $"
)
_NTH = re.compile(
    rf"\b(?P<nth>{any_of(ORDINALS)}|last|final|letzte)[ns]? (?:(?P<count>{COUNT}) )?"
    rf"(?P<unit>{UNIT}|half|hälfte)(?: of| in| im| von)?{_THE} $"
)
_THIRD = re.compile(
    r"\b(?:(?P<early>early|beginning of|start of|anfang)|(?P<late>late|end of|ende)|mid|middle of|mitte)"
    rf"{_THE}[ -]$"
)
_AROUND = re.compile(rf"\b(?:(?P<week>week of|woche vom)|around|circa|um den){_THE} $")
_OPEN = re.compile(
    rf"\b(?:(?P<since>since|after|seit|nach|ab)|before|prior to|as of|until|till|vor|bis(?: zum)?){_THE} $"
)


def named_period(query: str, asked_at: datetime) -> tuple[datetime, datetime] | None:
    """The days that an English or German query names, as a half-open range of UTC midnights. Never raises.

    They count from the day of `asked_at` in its own zone. A date without a year is the latest such date.
    Approximate phrases get some slack. Of several periods that form no range, one with a year wins, and then the
    shortest.
    """
    text = _edges(query)
    if not HINT.search(text):
        return None
    try:
        now = asked_at.replace(tzinfo=UTC)
        periods = _periods(text, find_mentions(text, now, _RULES), now)
    except (ValueError, OverflowError):
        return None
    lasting = (period for period in periods if period.start < period.end)
    return min(lasting, key=lambda period: period.end - period.start, default=None)


def counts_from_today(query: str, asked_at: datetime) -> bool:
    """Whether it has a phrase such as "yesterday" or "last week"."""
    return bool(find_mentions(_edges(query), asked_at.replace(tzinfo=UTC), _RELATIVE))


def without_dates(query: str, asked_at: datetime) -> str:
    text = _edges(query)
    for start, end, _ in reversed(find_mentions(text, asked_at.replace(tzinfo=UTC), _RULES)):
        text = text[:start] + text[end:]
    return text


def _edges(query: str) -> str:
    if len(query) > 2 * _EDGE:
        query = f"{query[:_EDGE].rpartition(' ')[0]} … {query[-_EDGE:].partition(' ')[2]}"
    return plain(query)


def _periods(text: str, mentions: list[Mention], now: datetime) -> list[Period]:
    """What each date or range of dates means. Those that name a year are surer than the rest, and win."""
    periods: list[tuple[Period, bool]] = []
    done = 0
    for start, end, period in mentions:
        before, written = text[max(done, start - 50) : start], text[start:end]
        if periods and JOINED.fullmatch(before):
            earlier, dated = periods.pop()
            period = date_range(earlier, period, dated, written)
        elif first := FROM_MONTH.search(before):
            period, dated = date_range(months(now.year, MONTHS[first[1]]), period, False, written), False
        else:
            period, dated = _qualified(before, period, now), False
        periods.append((period, dated or has_year(written)))
        done = end
    return [period for period, dated in periods if dated] or [period for period, _ in periods]


def _qualified(before: str, period: Period, now: datetime) -> Period:
    """Apply the words in front of a date: "the week before", "early", "since"."""
    if match := _BESIDE.search(before):
        return _beside(match, period)
    if match := _NTH.search(before):
        period = _nth(match, period)
    elif match := _THIRD.search(before):
        third = (period.end - period.start) / 3
        start = period.start + (0 if match["early"] else 2 if match["late"] else 1) * third
        period = _whole_days(Period(start, start + third).widened(third / 5)) if third > DAY else period
    elif match := _AROUND.search(before):
        return period.widened((6 if match["week"] else 3) * DAY)
    if side := _OPEN.search(before[: match.start()].removesuffix("the ") if match else before):
        today = containing(now, "day")
        return Period(period.start, max(today.end, period.end)) if side["since"] else Period(_EARLIEST, period.end)
    return period


def _whole_days(period: Period) -> Period:
    return Period(containing(period.start, "day").start, containing(period.end, "day").end)


def _beside(match: re.Match[str], period: Period) -> Period:
    """The range reaches to the date itself, which is often when the event was told."""
    if match["unit"] in WEEKDAYS:
        ahead = WEEKDAYS[match["unit"]] - period.start.weekday()
        reach = ((-ahead if match["before"] else ahead) % 7 or 7) * DAY
    else:
        unit = UNITS[match["unit"]]
        count = count_range(match["count"] or ("few" if match["unit"].endswith("s") else "1"))[1]
        reach = LENGTHS[unit] * (count + (0 if unit in ("day", "weekend") else 0.5))
    if match["before"]:
        return Period(containing(period.start - reach, "day").start, period.start + DAY)
    return Period(period.end - DAY, containing(period.end - DAY + reach, "day").end)


def _nth(match: re.Match[str], period: Period) -> Period:
    whole = period.end - period.start
    unit = UNITS.get(match["unit"])
    length = LENGTHS[unit] * count_range(match["count"] or "1")[1] if unit else whole / 2
    if length >= whole:
        return period
    nth = ORDINALS.get(match["nth"])
    start = period.start + (nth - 1) * length if nth else period.end - length
    return _whole_days(Period(start, start + length - DAY).widened(min(2 * DAY, length - DAY)))
