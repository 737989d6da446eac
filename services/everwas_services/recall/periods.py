"""The days that a query names, and which records fall in them."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

from everwas.days import is_bare, local_time
from everwas.vector_index import Card
from everwas_pipelines.dates import counts_from_today, named_period, without_dates
from everwas_vectors.terms import query_terms

DAY = 86400
_NO_SUBJECT = frozenset(
    term
    for word in query_terms(
        "talk discuss chat speak say tell mention ask cover happen do go come up conversation topic "
        "reden geredet sprechen gesprochen besprechen besprochen sagen gesagt passiert machen gemacht thema"
    )
    for term in word
)
_FARTHEST_ZONE = 14 * 3600
_EARLIEST = datetime(2, 1, 1, tzinfo=UTC).timestamp()
_LATEST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


@dataclass(frozen=True)
class NamedPeriod:
    """Days of the calendar, which begin at another moment in each zone."""

    days: Callable[[int], tuple[float, float]]
    """Their start and end on the wall clock, in seconds, for an asker at this offset."""
    asker: int
    """The asker's offset, or 0 if it is unknown. Each record's own then stands in."""
    relative: bool
    """Whether they count from today, and so are the asker's days. A written date is the writer's."""
    alone: bool
    """Whether the query has no other subject, as "What did we talk about on Monday?"."""
    grace: float = 0
    """Seconds after their end that count too."""

    def covers(self, card: Card) -> bool:
        """Whether the record is of those days, or looks back on them, as "yesterday" does on the day after."""
        if not card.dated:
            return False
        start, end = self.days(self.asker or card.utc_offset or 0)
        if start <= card.when + 60 * self._offset(card) < end + self.grace:
            return True
        first, last = card.tells_of or (0, 0)
        return max(first, start) < min(last, end) and start - DAY <= first and last <= end + DAY

    def anywhere(self) -> tuple[datetime, datetime]:
        """From when they begin in the first zone until they end in the last."""
        start, end = self.days(self.asker)
        # An asker whose zone is unknown may be in the day before UTC's, or the day after.
        slack = DAY if self.relative and not self.asker else _FARTHEST_ZONE
        since, until = (min(max(each, _EARLIEST), _LATEST) for each in (start - slack, end + self.grace + slack))
        return datetime.fromtimestamp(since, UTC), datetime.fromtimestamp(until, UTC)

    def _offset(self, card: Card) -> int:
        own = card.utc_offset or 0
        # A bare date, and a day that was read in a text, are stored as their midnight.
        if card.utc_offset != 0 and (card.when + 60 * own) % DAY == 0:
            return own
        return (self.asker or own) if self.relative else (own or self.asker)


def period_of(query: str, asked_at: datetime, utc_offset: int) -> NamedPeriod | None:
    """`utc_offset` is the asker's, which a bare `asked_at` cannot carry."""
    if named_period(query, asked_at) is None:
        return None

    @cache
    def days(offset: int) -> tuple[float, float]:
        found = named_period(query, asked_at if is_bare(asked_at) else local_time(asked_at, offset))
        return (found[0].timestamp(), found[1].timestamp()) if found else (0, 0)

    alone = not any(map(_NO_SUBJECT.isdisjoint, query_terms(without_dates(query, asked_at))))
    return NamedPeriod(days, utc_offset, counts_from_today(query, asked_at), alone)
