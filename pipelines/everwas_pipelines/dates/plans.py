"""When a plan is due."""

from datetime import datetime, timedelta

from everwas_pipelines.dates.event import event_time
from everwas_pipelines.dates.query import named_period

# `named_period` takes a weekday, or a date with no year, for the latest such day. From later on, that is the next.
_LOOKS_AHEAD = (timedelta(0), timedelta(days=6), timedelta(days=364))
_BEGUN_WITHIN = timedelta(days=31)
"""A period that began before this, as "since 2019" did, is not when something is planned for."""


def due_by(text: str, said_at: datetime) -> datetime | None:
    """The end of the coming day or period that an English or German plan names, if it names one."""
    event = event_time(text, said_at)
    periods = [event and (event.start, event.end), *(named_period(text, said_at + ahead) for ahead in _LOOKS_AHEAD)]
    return next(
        (end for start, end in filter(None, periods) if end > said_at and said_at - start < _BEGUN_WITHIN), None
    )
