"""Which day a time falls on. Times are stored in UTC, and a record keeps its writer's offset, in minutes, beside them.

An offset of 0 says nothing of where someone is, as programs everywhere write UTC. The other party's then counts.
Hooks import this, so it uses only the standard library.
"""

import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone

from everwas.errors import InvalidInput

OFFSET_HEADER = "Everwas-UTC-Offset"

BARE = timezone(timedelta(0), "bare date")
"""The zone of a date that came with no time. It begins at UTC's midnight, and is the same day everywhere."""

_MINUTE = timedelta(minutes=1)


def is_bare(moment: datetime) -> bool:
    """Whether a time stands for a date that came with no time of day."""
    return moment.tzname() == BARE.tzname(None)


def own_offset(moment: datetime | None, default: int = 0) -> int:
    """A time's offset from UTC in minutes, or `default` if that is 0."""
    return ((moment and moment.utcoffset()) or timedelta(0)) // _MINUTE or default


def stored_offset(moment: datetime | None, default: int = 0) -> int | None:
    """The `utc_offset` of a record with this `occurred_at`. `default` is the caller's."""
    if moment is None:
        return default or None
    return None if is_bare(moment) else own_offset(moment, default)


def local_time(moment: datetime, utc_offset: int | None, default: int = 0) -> datetime:
    """A stored time as its writer's clock showed it. UTC's midnight with no `utc_offset` is a bare date."""
    if utc_offset is None and moment.timestamp() % 86400 == 0:
        return moment.astimezone(UTC).replace(tzinfo=BARE)
    with suppress(OverflowError):
        return moment.astimezone(timezone((utc_offset or default) * _MINUTE))
    return moment


def local_day(moment: datetime, utc_offset: int | None = None, default: int = 0) -> date:
    """The day of a stored time, as its writer saw it."""
    return local_time(moment, utc_offset, default).date()


def as_of_time(as_of: datetime | None, utc_offset: int) -> datetime | None:
    """In UTC. A bare date is the first moment at which that day has begun both there and for the caller."""
    if as_of is None:
        return None
    return as_of.astimezone(UTC) - (min(utc_offset, 0) if is_bare(as_of) else 0) * _MINUTE


def day_start(moment: datetime, utc_offset: int) -> datetime:
    """The time itself, or for a bare date its midnight at this offset."""
    return moment.replace(tzinfo=timezone(utc_offset * _MINUTE)) if is_bare(moment) else moment


def machine_offset(moment: datetime | None = None) -> int:
    """This machine's offset now, or at that time."""
    with suppress(OverflowError, OSError):
        return time.localtime(moment.timestamp() if moment else None).tm_gmtoff // 60
    return 0


def day_here(moment: datetime, utc_offset: int | None = None) -> date:
    """Like `local_day`, for a reader at this machine."""
    return local_day(moment, utc_offset, machine_offset(moment))


def offset_header() -> dict[str, str]:
    """Tells the service this machine's offset."""
    return {OFFSET_HEADER: time.strftime("%z")}


def read_offset(header: str | None) -> int:
    """The minutes in the header's value."""
    found = re.fullmatch(r"([-+])([01]\d|2[0-3]):?([0-5]\d)", header or "+00:00")
    if not found:
        raise InvalidInput(f"The header {OFFSET_HEADER} must be an offset from UTC, such as +02:00 or -07:00.")
    return int(found[1] + "1") * (60 * int(found[2]) + int(found[3]))
