"""Find the period that a search query names."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from everwas_pipelines.dates.periods import (
    DAY,
    LENGTHS,
    Period,
    month_period,
    period_around,
    whole_days,
)
from everwas_pipelines.dates.written import (
    ABSOLUTE_RULES,
    COUNT,
    DAY_OF_MONTH_RULE,
    FROM_MONTH,
    HINT,
    MONTHS,
    ORDINALS,
    RANGE_JOINER,
    RELATIVE_RULES,
    UNIT,
    UNITS,
    WEEKDAY,
    WEEKDAYS,
    DateMention,
    any_of,
    compile_rules,
    count_range,
    date_range,
    find_mentions,
    has_year,
    normalise_for_rules,
)

# A long query is mostly pasted material, with the question at one end.
_EDGE = 200
_EARLIEST = datetime(1000, 1, 1, tzinfo=UTC)
_RELATIVE = compile_rules(RELATIVE_RULES)
_RULES = compile_rules([*ABSOLUTE_RULES, DAY_OF_MONTH_RULE]) + _RELATIVE

# What may stand before a date: "the week before", "the first half of", "early", "around" and "since".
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
    text = _searched_part(query)
    if not HINT.search(text):
        return None
    try:
        now = asked_at.replace(tzinfo=UTC)
        periods = _periods(text, find_mentions(text, now, _RULES), now)
    except (ValueError, OverflowError):
        return None
    lasting = (period for period in periods if period.start < period.end)
    return min(lasting, key=lambda period: period.length, default=None)


def counts_from_today(query: str, asked_at: datetime) -> bool:
    """Whether the query has a phrase such as "yesterday" or "last week"."""
    return bool(find_mentions(_searched_part(query), asked_at.replace(tzinfo=UTC), _RELATIVE))


def without_dates(query: str, asked_at: datetime) -> str:
    """What is left of the query, in lower case, once its dates are taken out."""
    text = _searched_part(query)
    for start, end, _ in reversed(find_mentions(text, asked_at.replace(tzinfo=UTC), _RULES)):
        text = text[:start] + text[end:]
    return text


def _searched_part(query: str) -> str:
    if len(query) > 2 * _EDGE:
        opening = query[:_EDGE].rpartition(" ")[0]
        ending = query[-_EDGE:].partition(" ")[2]
        query = f"{opening} … {ending}"
    return normalise_for_rules(query)


class _NamedPeriod(NamedTuple):
    period: Period
    has_year: bool


def _periods(text: str, mentions: list[DateMention], now: datetime) -> list[Period]:
    """What each date or range of dates means. Those that name a year are surer than the rest, and win."""
    named: list[_NamedPeriod] = []
    previous_end = 0
    for start, end, period in mentions:
        before = text[max(previous_end, start - 50) : start]
        written = text[start:end]
        dated = has_year(written)
        if named and RANGE_JOINER.fullmatch(before):
            first = named.pop()
            period = date_range(first.period, period, first.has_year, written)
            dated = dated or first.has_year
        elif month := FROM_MONTH.search(before):
            period = date_range(month_period(now.year, MONTHS[month[1]]), period, False, written)
        else:
            period = _qualify(before, period, now)
        named.append(_NamedPeriod(period, dated))
        previous_end = end
    return [period for period, dated in named if dated] or [period for period, _ in named]


def _qualify(before: str, period: Period, now: datetime) -> Period:
    """Apply the words in front of a date: "the week before", "early", "since"."""
    if match := _BESIDE.search(before):
        return _period_beside(match, period)
    if match := _NTH.search(before):
        period = _nth_part(match, period)
    elif match := _THIRD.search(before):
        period = _third_part(match, period)
    elif match := _AROUND.search(before):
        return period.widened((6 if match["week"] else 3) * DAY)
    if match:
        before = before[: match.start()].removesuffix("the ")
    open_end = _OPEN.search(before)
    if not open_end:
        return period
    if open_end["since"]:
        return Period(period.start, max(period_around(now, "day").end, period.end))
    return Period(_EARLIEST, period.end)


def _period_beside(match: re.Match[str], period: Period) -> Period:
    """The time before or after a date. It reaches to the date itself, which is often when the event was told."""
    if match["unit"] in WEEKDAYS:
        days_ahead = WEEKDAYS[match["unit"]] - period.start.weekday()
        days = -days_ahead if match["before"] else days_ahead
        reach = (days % 7 or 7) * DAY
    else:
        unit = UNITS[match["unit"]]
        _, count = count_range(match["count"] or ("few" if match["unit"].endswith("s") else "1"))
        slack = 0 if unit in ("day", "weekend") else 0.5
        reach = LENGTHS[unit] * (count + slack)
    if match["before"]:
        return Period(period_around(period.start - reach, "day").start, period.start + DAY)
    last_day = period.end - DAY
    return Period(last_day, period_around(last_day + reach, "day").end)


def _nth_part(match: re.Match[str], period: Period) -> Period:
    """Such a part as "the second week" or "the last half" of the period, with some slack."""
    if unit := UNITS.get(match["unit"]):
        _, count = count_range(match["count"] or "1")
        length = count * LENGTHS[unit]
    else:
        length = period.length / 2
    if length >= period.length:
        return period
    nth = ORDINALS.get(match["nth"])
    start = period.start + (nth - 1) * length if nth else period.end - length
    slack = min(2 * DAY, length - DAY)
    return whole_days(start - slack, start + length - DAY + slack)


def _third_part(match: re.Match[str], period: Period) -> Period:
    """The early, middle or late part of the period, with some slack."""
    third = period.length / 3
    if third <= DAY:
        return period
    start = period.start
    if not match["early"]:
        start += (2 if match["late"] else 1) * third
    return whole_days(start - third / 5, start + third + third / 5)
