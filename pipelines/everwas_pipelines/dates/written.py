"""Find the dates that an English or German text writes out.

A rule is a pattern, and a reader that turns its match into a period. `ABSOLUTE_RULES` are for dates such as "3 May" or
"Q2 2021", and `RELATIVE_RULES` for those that count from today, such as "last week". `find_mentions` applies them.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from everwas.text import plain_lower
from everwas_pipelines.dates.periods import (
    DAY,
    LENGTHS,
    Period,
    Unit,
    day_period,
    latest_yearly,
    month_period,
    period_around,
    whole_days,
)
from everwas_pipelines.text.numbers import number_value

DateReader = Callable[[re.Match[str], datetime], Period]
"""Gives the period that a match names at some time. Raises `ValueError` if it names none."""
Rule = tuple[str, DateReader]
CompiledRule = tuple[re.Pattern[str], DateReader]


class DateMention(NamedTuple):
    """The offsets of a date in a text, and the period that it names."""

    start: int
    end: int
    period: Period


def any_of(words: Iterable[str]) -> str:
    """A pattern for any of the words."""
    return f"(?:{'|'.join(sorted(words, key=len, reverse=True))})"


def after_any(*words: str) -> str:
    """A pattern for the position after any of the words and a space or a hyphen."""
    return "(?:" + "|".join(rf"(?<=\b{word}[ -])" for word in words) + ")"


def numbered(names: str, first: int) -> dict[str, int]:
    """Number comma-separated groups of synonyms."""
    return {name: number for number, group in enumerate(names.split(","), first) for name in group.split()}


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

MONTH = any_of(MONTHS)
WEEKDAY = any_of(WEEKDAYS)
SEASON = any_of(SEASONS)
UNIT = any_of(UNITS)
_ONE = r"an?|one|ein(?:e[mnr]?)?"
_VAGUE_COUNT = r"(?:a )?(?:couple(?: of)?|few)|several|some|(?:ein )?paar|einige[nr]?|wenige[nr]?"
COUNT = rf"(?:{_VAGUE_COUNT}|\d{{1,3}}|{_ONE})"
"""Other number words have become digits by the time that this is matched."""
SEASON_SLACK = 10 * DAY
"""People disagree on when a season begins."""

# A text without any of these has no date, and is spared the rules.
HINT = re.compile(
    rf"\d|\b(?:{MONTH}|{WEEKDAY}|{SEASON}|{UNIT}|yesterday|(?:vor)?gestern|to(?:day|night|morrow)|heute"
    r"|morning|afternoon|evening|hours?|stunden?)\b"
)
RANGE_JOINER = re.compile(r",? ?(?:-|to|and|or|through|until|till|bis|und|oder) ?(?:the |zum |dem |in |im |on )?")
# The start of a range that is only a month's name: "from May to" June 2021.
FROM_MONTH = re.compile(rf"\b(?:from|between|in|von|zwischen|im) ({MONTH}){RANGE_JOINER.pattern}$")
# What follows one of these only looks like a date.
_VERSION = re.compile(r"\b(?:version|v|release|build|port) $")
_WORDS_BEFORE_UNIT = re.compile(
    rf"(?<![\w-])(?:[^\W\d_]{{1,30}}[ -]){{0,4}}?[^\W\d_]{{1,30}}(?= (?:{UNIT}|hours?|stunden?|minute[sn]?)\b)"
)

# Parts of the rules for absolute dates.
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
    r"days|weeks|months|years|sekunden|zeichen|zeilen|dateien|schritten?|fällen)\b)"
)
# After one of these, a lone month or year is a date.
_LEADS = (
    *("in", "during", "since", "until", "till", "before", "after", "throughout", "early", "late", "mid"),
    *("seit", "bis", "vor", "nach", "im", "anfang", "mitte", "ende", "between", "zwischen", "end of"),
    *("start of", "beginning of", "middle of", "half of", "as of", "week of", "weekend of", "month of"),
)

# And of those for relative ones.
_LAST = r"(?:last|previous|(?:this )?past|letzte[mnrs]?|vergangene[mnrs]?|vorige[mnrs]?)"
_WHICH = (
    rf"(?:(?P<last>{_LAST})|(?P<second_last>vorletzte[mnrs]?)|(?P<next>next|nächste[mnrs]?|kommende[mnrs]?)"
    r"|this|diese[mnrs]?)"
)
_SHIFTS = {"last": -1, "second_last": -2, "next": 1}
_OF_WHICH_YEAR = rf"(?:of )?{_WHICH} (?:year|jahr(?:es)?)"
# "The last day of the trip" does not count from today.
_NOT_OF = r"(?! (?:of|des|der|seines|ihres|meines|before|after)\b)"
_DAYS_AGO = {"day before yesterday": 2, "vorgestern": 2, "yesterday": 1, "gestern": 1, "tomorrow": -1}


def normalise_for_rules(text: str) -> str:
    """The text as the rules expect it: plain, in lower case, and with digits for a count of days or the like."""
    return _WORDS_BEFORE_UNIT.sub(_with_digits, plain_lower(text))


def compile_rules(rules: Iterable[Rule]) -> list[CompiledRule]:
    """Compile rules so that they match only whole words, outside paths and amounts."""
    return [(re.compile(rf"(?<![\w./#$€])(?:{pattern})(?!\w)"), read) for pattern, read in rules]


def find_mentions(text: str, now: datetime, rules: list[CompiledRule]) -> list[DateMention]:
    """The dates in the text, in order. Of two that overlap, the longer is kept, and then the earlier rule's."""
    found: list[DateMention] = []
    for pattern, read in rules:
        for match in pattern.finditer(text):
            if not _VERSION.search(text, max(0, match.start() - 9), match.start()):
                with suppress(ValueError, OverflowError):
                    found.append(DateMention(match.start(), match.end(), read(match, now)))
    kept: list[DateMention] = []
    for mention in sorted(found, key=lambda mention: mention.start - mention.end):
        if all(mention.end <= other.start or other.end <= mention.start for other in kept):
            kept.append(mention)
    return sorted(kept)


def has_year(text: str) -> bool:
    return bool(re.search(r"\d{4}", text))


def count_range(count: str) -> tuple[int, int]:
    """The least and the most that a match of `COUNT` can mean."""
    if count.isdecimal():
        return int(count), int(count)
    if re.fullmatch(_ONE, count):
        return 1, 1
    return (2, 3) if "couple" in count else (2, 5)


def date_range(first: Period, last: Period, first_has_year: bool, last_text: str) -> Period:
    """The period from one date to another. In "from 3 May to 9 June 2021" the first takes its year from the second."""

    def first_in(year: int) -> Period:
        start = first.start.replace(year=year)
        return Period(start, start + first.length)

    out_of_order = first.start > last.start and re.search(rf"\b{MONTH}\b", last_text)
    if not first_has_year and (has_year(last_text) or out_of_order):
        first = latest_yearly(first_in, last.start)
    return Period(min(first.start, last.start), max(first.end, last.end))


def _with_digits(match: re.Match[str]) -> str:
    """The matched words, with digits for the longest number that they end with."""
    words = match[0].split(" ")
    for start in range(len(words)):
        value = number_value(" ".join(words[start:]), ordinals=False)
        # "In May one day" names no first of May.
        if value is not None and value > 1:
            return " ".join([*words[:start], str(value)])
    return match[0]


# Absolute dates


def _month_number(match: re.Match[str]) -> int:
    return MONTHS.get(match["month"]) or int(match["month"])


def _in_given_or_latest_year(match: re.Match[str], now: datetime, in_year: Callable[[int], Period]) -> Period:
    return in_year(int(match["year"])) if match["year"] else latest_yearly(in_year, now)


def _read_days(match: re.Match[str], now: datetime) -> Period:
    month = _month_number(match)
    first = int(match["day"])
    last = int(match.groupdict().get("last") or first)
    if last < first:
        raise ValueError("not a range")

    def in_year(year: int) -> Period:
        return Period(day_period(year, month, first).start, day_period(year, month, last).end)

    return _in_given_or_latest_year(match, now, in_year)


def _read_days_in_words(match: re.Match[str], now: datetime) -> Period:
    # In "step 3 may fail" and "we march 20 miles" a verb stands beside a number.
    if match["month"] in ("may", "march", "mar", "jan") and not match["year"]:
        before = match.string[max(0, match.start() - 12) : match.start()]
        after_preposition = re.search(
            r"\b(?:on|by|from|since|until|before|after|between|and|to|of|am|vom|seit) $", before
        )
        ends_clause = match[0][-1].isdecimal() and re.match(r"[?.!,]|$", match.string[match.end() : match.end() + 1])
        if not (after_preposition or ends_clause or re.search(rf"\d{_TH}", match[0])):
            raise ValueError("not a month")
    return _read_days(match, now)


def _read_day_of_month(match: re.Match[str], now: datetime) -> Period:
    number = int(match["day"])
    for back in range(3):
        month = month_period(now.year, now.month - back)
        start = month.start + (number - 1) * DAY
        if month.start <= start < month.end and start <= now:
            return Period(start, start + DAY)
    raise ValueError("not a day")


def _read_slashed(match: re.Match[str], _now: datetime) -> Period:
    first = int(match["first"])
    second = int(match["second"])
    if first != second and max(first, second) <= 12:
        raise ValueError("day and month could be either way round")
    return day_period(int(match["year"]), min(first, second), max(first, second))


def _read_month(match: re.Match[str], now: datetime) -> Period:
    month = _month_number(match)
    return _in_given_or_latest_year(match, now, lambda year: month_period(year, month))


def _read_season(match: re.Match[str], now: datetime) -> Period:
    first = SEASONS[match["season"]]
    if first == 12 and match["year"] and not match["next"]:
        # "Winter 2021" may be either end of that year.
        return month_period(int(match["year"]), 0, 15)
    return _in_given_or_latest_year(match, now, lambda year: month_period(year, first, 3)).widened(SEASON_SLACK)


def _read_quarter(match: re.Match[str], _now: datetime) -> Period:
    quarter = ORDINALS.get(match["nth"]) or int(match["q"])
    return month_period(int(match["year"]), 3 * quarter - 2, 3)


def _read_years(match: re.Match[str], _now: datetime) -> Period:
    first = int(match["year"])
    last = int(match.groupdict().get("last") or first)
    if last < first:
        raise ValueError("not a range")
    return month_period(first, 1, 12 * (last - first + 1))


DAY_OF_MONTH_RULE: Rule = (
    rf"{after_any('on the', 'since the', 'am', 'seit dem')}(?P<day>\d\d?){_TH}(?=[?,]|$| about\b)",
    _read_day_of_month,
)
"""For questions, in which "on the 9th" is the latest such day. In a statement it may be the next."""
ABSOLUTE_RULES: list[Rule] = [
    (rf"{_YEAR}(?P<mark>[-/])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?:t\d\d:[\d:.]+z?)?", _read_days),
    (rf"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?{_YEAR}(?!\.\d)", _read_days),
    (rf"(?P<first>\d\d?)(?P<mark>[-/])(?P<second>\d\d?)(?P=mark){_YEAR}", _read_slashed),
    (
        rf"{_DAY}(?:{_THROUGH}(?P<last>\d\d?){_TH}?)?(?:[ -]?| of ){_MONTH}(?:-?{_OF_YEAR})?",
        _read_days_in_words,
    ),
    (
        rf"{_MONTH} ?(?:the )?{_DAY}(?:{_THROUGH}(?P<last>\d\d?){_TH}?(?! {MONTH}\b))?\b"
        rf"(?:{_OF_YEAR})?{_NO_AMOUNT}",
        _read_days_in_words,
    ),
    (rf"{after_any('am', 'vom', 'dem', 'zum')}(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?!\d)(?P<year>)", _read_days),
    (rf"{_MONTH}{_OF_YEAR}{_NO_AMOUNT}", _read_month),
    (rf"{after_any(*_LEADS, 'from', 'for')}{_YEAR}-(?P<month>0[1-9]|1[0-2])(?![.-]\d)", _read_month),
    (rf"{after_any(*_LEADS)}(?P<month>{MONTH})(?<!\bjan)(?<!\bmar)(?!'s|-\w)(?P<year>)", _read_month),
    (rf"(?P<season>{SEASON}){_OF_YEAR}(?P<next>[/-](?:20)?\d\d)?{_NO_AMOUNT}", _read_season),
    (
        rf"{after_any('in the', 'during the', 'over the', 'im')}(?P<season>{SEASON})(?<!fall)"
        r"(?=[?.!,]|$)(?P<year>)(?P<next>)",
        _read_season,
    ),
    (rf"(?:q(?P<q>[1-4])|(?P<nth>{any_of(ORDINALS)})[ns]? (?:quarter|quartal)){_OF_YEAR}", _read_quarter),
    (
        rf"{after_any('in', 'from', 'between', 'during', 'von', 'zwischen')}{_YEAR}{_THROUGH}"
        rf"(?P<last>(?:1[5-9]|20)\d\d){_NO_AMOUNT}",
        _read_years,
    ),
    (rf"{after_any(*_LEADS, 'year', 'jahr', 'jahre', 'jahres')}{_YEAR}{_NO_AMOUNT}", _read_years),
]


# Relative dates


def _shift(match: re.Match[str]) -> int:
    """How many units from now a match of `_WHICH` points: -1 for "last", 0 for "this"."""
    return next((shift for group, shift in _SHIFTS.items() if match[group]), 0)


def _read_named_day(match: re.Match[str], now: datetime) -> Period:
    return period_around(now, "day", -_DAYS_AGO.get(match[0], 0))


def _read_calendar_unit(match: re.Match[str], now: datetime) -> Period:
    unit = UNITS[match["unit"]]
    shift = _shift(match)
    if match["unit"] in ("night", "nacht") and shift == -1:
        return whole_days(now - DAY, now)
    if unit == "day":
        raise ValueError('"the next day" counts from some other day')
    period = period_around(now, unit, shift)
    if unit == "weekend" and shift == 0 and period.start > now:
        return Period(period_around(now, unit, -1).start, period.end)
    return period


def _read_recent_units(match: re.Match[str], now: datetime) -> Period:
    is_plural = match["unit"].endswith(("s", "n"))
    _, count = count_range(match["count"] or ("few" if is_plural else "1"))
    today = period_around(now, "day")
    return whole_days(today.start - count * LENGTHS[UNITS[match["unit"]]], now)


def _read_recent_hours(match: re.Match[str], now: datetime) -> Period:
    _, hours = count_range(match["count"] or "1")
    return whole_days(now - hours * DAY / 24, now)


def _read_ago(match: re.Match[str], now: datetime) -> Period:
    unit = UNITS[match["unit"]]
    least, most = count_range(match["count"])
    if unit == "weekend":
        return Period(period_around(now, unit, -most).start, period_around(now, unit, -least).end)
    slack = LENGTHS[unit] * (1 if unit == "day" else 0.5)
    return whole_days(now - most * LENGTHS[unit] - slack, now - least * LENGTHS[unit] + slack)


def _read_weekday(match: re.Match[str], now: datetime) -> Period:
    shift = _shift(match)
    days_ahead = WEEKDAYS[match["weekday"]] - now.weekday()
    # Said on a Monday, neither "last Monday" nor "next Monday" is today.
    if shift < 0:
        days_back = -days_ahead % 7 or 7
        return period_around(now, "day", 7 * (shift + 1) - days_back)
    if shift > 0:
        return period_around(now, "day", days_ahead % 7 or 7)
    return period_around(now, "day", days_ahead)


def read_latest_weekday(match: re.Match[str], now: datetime) -> Period:
    """The last day with the name in the group `weekday`, which may be today."""
    days_back = (now.weekday() - WEEKDAYS[match["weekday"]]) % 7
    return period_around(now, "day", -days_back)


def _read_weekday_of_week(match: re.Match[str], now: datetime) -> Period:
    monday = period_around(now, "week", _shift(match)).start
    return period_around(monday, "day", WEEKDAYS[match["weekday"]])


def _month_or_season_in(name: str, year: int) -> Period:
    return month_period(year, MONTHS[name]) if name in MONTHS else month_period(year, SEASONS[name], 3)


def _with_slack(name: str, period: Period) -> Period:
    return period.widened(SEASON_SLACK) if name in SEASONS else period


def _read_month_or_season(match: re.Match[str], now: datetime) -> Period:
    name = match["name"]
    shift = _shift(match)
    following = match.string[match.end() : match.end() + 2]
    if name in ("jan", "mar") or (name == "may" and following[1:].isalpha() and not match["last"]):
        raise ValueError('"this may help" names no month')
    if name == "fall" and match[0].startswith(("diese", "letzte", "nächste", "vor")):
        raise ValueError('"in diesem Fall" names no season')
    begun = latest_yearly(lambda year: _month_or_season_in(name, year), now)
    running = now < begun.end
    if shift == 0:
        return _with_slack(name, begun if running else _month_or_season_in(name, now.year))
    # Once it is over, "last May" is the May that began last.
    if shift < 0 and not running:
        shift += 1
    return _with_slack(name, _month_or_season_in(name, begun.start.year + shift))


def _read_part_of_year(match: re.Match[str], now: datetime) -> Period:
    return _with_slack(match["name"], _month_or_season_in(match["name"], now.year + _shift(match)))


def _read_day_of_year(match: re.Match[str], now: datetime) -> Period:
    return day_period(now.year + _shift(match), MONTHS[match["name"]], int(match["day"]))


RELATIVE_RULES: list[Rule] = [
    (
        r"day before yesterday|(?:vor)?gestern|yesterday|tomorrow|today|tonight|heute"
        r"|this (?:morning|afternoon|evening)",
        _read_named_day,
    ),
    (rf"(?<!\bthe )(?<!\bmy )(?<!\bhis )(?<!\bher ){_WHICH} (?P<unit>{UNIT})\b{_NOT_OF}", _read_calendar_unit),
    (
        rf"(?:(?:the|den) {_LAST}|{_LAST}(?= {COUNT} )|past(?! weekend)) (?:(?P<count>{COUNT}) )?"
        rf"(?P<unit>{UNIT})\b{_NOT_OF}",
        _read_recent_units,
    ),
    (rf"{_LAST} (?:(?P<count>{COUNT}) )?(?:hours?|stunden?)\b{_NOT_OF}", _read_recent_hours),
    (rf"(?P<count>{COUNT}) (?P<unit>{UNIT}) ago", _read_ago),
    (rf"vor (?:etwa |ungefähr |ca\. )?(?P<count>{COUNT}) (?P<unit>{UNIT})", _read_ago),
    (rf"{_WHICH} (?P<weekday>{WEEKDAY})\b{_NOT_OF}", _read_weekday),
    (rf"(?:(?<=\bon )|(?<=\bam )|(?<=\bsince )|(?<=\bseit ))(?P<weekday>{WEEKDAY})", read_latest_weekday),
    (rf"(?P<weekday>{WEEKDAY}) (?:of )?{_WHICH} (?:week|woche)", _read_weekday_of_week),
    (rf"{_WHICH} (?:week|woche) (?:on |am )?(?P<weekday>{WEEKDAY})", _read_weekday_of_week),
    (rf"{_WHICH} (?P<name>{MONTH}|{SEASON})\b(?!,? \d)", _read_month_or_season),
    (rf"(?P<name>{MONTH}|{SEASON}) {_OF_WHICH_YEAR}", _read_part_of_year),
    (rf"{_DAY} (?:of )?(?P<name>{MONTH}) {_OF_WHICH_YEAR}", _read_day_of_year),
    (rf"(?P<name>{MONTH}) {_DAY},? {_OF_WHICH_YEAR}", _read_day_of_year),
    (rf"{_WHICH} (?:year|jahr) i[nm] (?P<name>{MONTH}|{SEASON})", _read_part_of_year),
]
