"""Calendar periods, and their English and German names. Their times are a wall clock's, labelled as UTC."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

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
