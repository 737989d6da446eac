"""Find the period that a search query names."""

import re
from datetime import UTC, datetime

from everwas_pipelines.dates.written import (
    COUNT,
    DAY,
    DAY_OF_MONTH,
    FROM_MONTH,
    HINT,
    JOINED,
    LENGTHS,
    MONTH,
    MONTHS,
    ORDINALS,
    SEASON,
    SEASONS,
    UNIT,
    UNITS,
    WEEKDAY,
    WEEKDAYS,
    WRITTEN,
    Mention,
    Period,
    Reader,
    any_of,
    compiled,
    containing,
    count_range,
    date_range,
    day,
    find_mentions,
    has_year,
    latest,
    months,
    plain,
)

# Periods that count from the day of asking, such as "yesterday" and "vor zwei Wochen".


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
