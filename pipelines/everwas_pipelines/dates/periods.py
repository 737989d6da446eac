"""Calendar periods. Their times are a wall clock's, labelled as UTC."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

Unit = Literal["day", "weekend", "week", "month", "quarter", "year"]

DAY = timedelta(days=1)
LENGTHS: dict[Unit, timedelta] = {
    "day": DAY,
    "weekend": 7 * DAY,
    "week": 7 * DAY,
    "month": 30.44 * DAY,
    "quarter": 91.3 * DAY,
    "year": 365.25 * DAY,
}
"""How long it takes on average until each unit comes round again."""

_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
# 29 February can be eight years away.
_YEARS_TRIED = 9


class Period(NamedTuple):
    """From `start` up to `end`, which is excluded."""

    start: datetime
    end: datetime

    @property
    def length(self) -> timedelta:
        return self.end - self.start

    def widened(self, slack: timedelta) -> "Period":
        """The period with `slack` added at both ends."""
        return Period(self.start - slack, self.end + slack)


def day_period(year: int, month: int, day: int) -> Period:
    """One day. Raises `ValueError` if there is no such date."""
    start = datetime(year, month, day, tzinfo=UTC)
    return Period(start, start + DAY)


def month_period(year: int, month: int, count: int = 1) -> Period:
    """`count` whole months. `month` may lie outside 1 to 12, and then counts on into other years."""
    return Period(_month_start(year, month), _month_start(year, month + count))


def period_around(moment: datetime, unit: Unit, shift: int = 0) -> Period:
    """The calendar unit that holds a moment, or the one `shift` units later. A weekend is that of its week."""
    if count := _MONTHS_IN.get(unit):
        first_month = moment.month - (moment.month - 1) % count
        return month_period(moment.year, first_month + shift * count, count)
    today = day_period(moment.year, moment.month, moment.day).start
    if unit == "day":
        return Period(today + shift * DAY, today + (shift + 1) * DAY)
    monday = today + (7 * shift - today.weekday()) * DAY
    return Period(monday + (5 if unit == "weekend" else 0) * DAY, monday + 7 * DAY)


def whole_days(first: datetime, last: datetime) -> Period:
    """From the start of one moment's day to the end of another's."""
    return Period(period_around(first, "day").start, period_around(last, "day").end)


def latest_yearly(in_year: Callable[[int], Period], now: datetime) -> Period:
    """The last time that a yearly period began. Raises `ValueError` if it never does, as 30 February."""
    for year in range(now.year, now.year - _YEARS_TRIED, -1):
        try:
            period = in_year(year)
        except ValueError:
            continue
        if period.start <= now:
            return period
    raise ValueError("no such date")


def _month_start(year: int, month: int) -> datetime:
    years, months = divmod(month - 1, 12)
    return datetime(year + years, months + 1, 1, tzinfo=UTC)
