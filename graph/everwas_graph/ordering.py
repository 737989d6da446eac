"""Where a statement with a bare date stands among those of the same day that have a time."""

from collections.abc import Iterable
from dataclasses import Field, replace
from datetime import datetime, timedelta
from typing import Any, ClassVar, Protocol, TypeVar

from everwas.days import is_bare, local_time

_TICK = timedelta(microseconds=1)


class Vouching(Protocol):
    """A statement or a claim."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @property
    def vouched_at(self) -> datetime: ...
    @property
    def utc_offset(self) -> int | None: ...
    @property
    def arrival(self) -> tuple[datetime, int, str]: ...


T = TypeVar("T", bound=Vouching)


def placed_in_days(statements: Iterable[T]) -> list[T]:
    """The statements, with each bare date's `placed_at` set to its place in its day.

    A date does not say when in the day, so it follows what was stored of that day before it, and precedes what was
    stored after. The day of a statement with a time is that of its writer's clock.
    """
    arrived = sorted(statements, key=lambda each: each.arrival)
    clocks = [local_time(each.vouched_at, each.utc_offset) for each in arrived]
    before, first_of_day = _passed(reversed(clocks), latest=False)
    after, last_of_day = _passed(clocks, latest=True)
    placed = []
    for each, clock, earlier, later in zip(arrived, clocks, after, reversed(before), strict=True):
        at, day = each.vouched_at, clock.toordinal()
        if is_bare(clock):
            at = min([at, *(time - _TICK for time in (later, first_of_day.get(day + 1)) if time and time < at)])
            # The day before may have a bare date of its own, one tick after its last time.
            floors = ((earlier, 1), (last_of_day.get(day - 1), 2))
            at = max([at, *(time + ticks * _TICK for time, ticks in floors if time)])
        placed.append(each if at == each.vouched_at else replace(each, placed_at=at))
    return placed


def _passed(clocks: Iterable[datetime], *, latest: bool) -> tuple[list[datetime | None], dict[int, datetime]]:
    """For each, the latest or earliest time of its day so far. Also that of each day in the end."""
    so_far, by_day = list[datetime | None](), dict[int, datetime]()
    for clock in clocks:
        day = clock.toordinal()
        so_far.append(by_day.get(day))
        if not is_bare(clock):
            by_day[day] = (max if latest else min)(clock, by_day.get(day, clock))
    return so_far, by_day
