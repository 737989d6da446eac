"""What a date in a statement means for its place in a timeline."""

from datetime import datetime, timedelta

from everwas_pipelines.dates import EventTime, event_time

_NEWS = timedelta(days=366)
_OCCASION = timedelta(days=8)


def beginning(event: EventTime | None, said: datetime) -> tuple[datetime, datetime] | None:
    """When it began to hold, and the latest time for which it vouches, if its text says.

    Whoever tells of a recent change means that it still stands. An old one may be mere history.
    """
    if not (event and event.begins and event.start <= said):
        return None
    return event.start, said if event.ongoing or said - event.end <= _NEWS else event.end


def separate_occasions(*statements: tuple[str, datetime]) -> bool:
    """Whether two texts, each with when it was said, tell of different days, as "today" can."""
    one, other = (event_time(*each) for each in statements)
    if not (one and other) or any(each.ongoing or each.end - each.start > _OCCASION for each in (one, other)):
        return False
    return one.end <= other.start or other.end <= one.start
