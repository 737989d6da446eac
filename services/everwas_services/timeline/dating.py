"""What a date in a statement means for its place in a timeline."""

from datetime import UTC, datetime, timedelta

from everwas.days import is_bare, local_time, own_offset
from everwas_pipelines.dates import EventTime, event_time

_NEWS = timedelta(days=366)
_OCCASION = timedelta(days=8)


def beginning(event: EventTime | None, said: datetime) -> tuple[datetime, datetime] | None:
    """When it began to hold, and the latest time for which it vouches, if its text says.

    Whoever tells of a recent change means that it still stands. An old one may be mere history.
    """
    if not (event and event.begins and event.start <= said):
        return None
    return event.start, said if event.ongoing or said - event.end <= _NEWS else last_moment(event)


def last_moment(event: EventTime) -> datetime:
    """Its `end` belongs to the day after."""
    return event.end - timedelta(microseconds=1)


def separate_occasions(*statements: tuple[str, datetime]) -> bool:
    """Whether two texts, each with when it was said, tell of different days, as "today" can.

    A time with no offset is read in the other's zone.
    """
    offset = next(filter(None, (own_offset(said) for _, said in statements)), 0)
    clocks = [
        (text, said if is_bare(said) else local_time(said, own_offset(said, offset))) for text, said in statements
    ]
    one, other = (event_time(text, said.replace(tzinfo=UTC)) for text, said in clocks)
    if not (one and other) or any(each.ongoing or each.end - each.start > _OCCASION for each in (one, other)):
        return False
    return one.end <= other.start or other.end <= one.start
