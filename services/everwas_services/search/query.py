"""What a query asks for: its terms, its vector, and the people, things and dates that it names."""

import re
from collections import deque
from collections.abc import Callable, Mapping, Sequence, Set
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import Generic, NamedTuple, TypeVar

from everwas.days import day_start, is_bare, local_time, own_offset
from everwas.models.search import Query
from everwas.selection import Selection, trait, wanted_facets
from everwas.vector_index import Card, Vectors
from everwas_graph import records, search
from everwas_graph.handles import Reader, Tenant
from everwas_graph.search import NamedEntity
from everwas_pipelines.dates import counts_from_today, named_period, without_dates
from everwas_pipelines.names import NameMatcher, NameSet, Occurrence
from everwas_pipelines.tone import QueryIntent, detect_intent
from everwas_services.models.embeddings import Embeddings
from everwas_services.search.config import SearchConfig
from everwas_services.telemetry import operation
from everwas_vectors.terms import Identifier, query_identifiers, query_terms

# The days that a query names, and which records fall in them.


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


# Lets a search wait for two things at once, where the second depends on the first but is easy to guess.


A = TypeVar("A")
T = TypeVar("T")

_THREADS = ThreadPoolExecutor(8, thread_name_prefix="ahead")


class Ahead(Generic[A, T]):
    """A function that only reads. A wrong guess at its argument wastes work, and changes no result."""

    def __init__(self, function: Callable[[A], T]) -> None:
        self._function = function
        self._begun: tuple[A, Future[T]] | None = None

    def expect(self, argument: A) -> None:
        self._begun = argument, _THREADS.submit(copy_context().run, self._function, argument)

    def __call__(self, argument: A) -> T:
        if self._begun:
            expected, result = self._begun
            # One that still waits for a thread is quicker done here.
            if not result.cancel() and argument == expected:
                return result.result()
        return self._function(argument)


_READ_CLOSELY = 2000
"""Names, dates and the vector come from this many characters. Keywords come from the whole query."""

_RECORD_ID = re.compile(r"\b[0-9a-f]{24}\b")
_NO_WISH = detect_intent("")


class _Speaker(NamedTuple):
    key: str
    name: str
    author: str


@dataclass(frozen=True)
class Question:
    words: Sequence[Mapping[int, float]]
    vector: Vectors | None
    entities: Sequence[NamedEntity]
    speakers: Set[str]
    period: NamedPeriod | None
    wish: QueryIntent = _NO_WISH
    identifiers: Sequence[Identifier] = ()

    def covers(self, card: Card) -> bool:
        """Whether the record falls in the period that it names."""
        return bool(self.period and self.period.covers(card))

    def terms(self, *, without: Set[int] = frozenset()) -> dict[int, float]:
        """The sparse query, less the words that have a term in `without`."""
        terms: dict[int, float] = {}
        for word in self.words:
            if without.isdisjoint(word):
                terms |= {term: max(weight, terms.get(term, 0)) for term, weight in word.items()}
        return terms


@operation("search.understand")
def understand(
    query: str, asked_at: datetime, utc_offset: int, reader: Reader, embeddings: Embeddings | None, recipe: SearchConfig
) -> Question:
    start = query[:_READ_CLOSELY]
    text = NameMatcher(start)
    heads, embed = text.heads(any_case=True), Ahead(embeddings.embed_query) if embeddings else None
    lately = _lately_named(reader.selection.owner, reader.selection.scopes)
    if embed:
        embed.expect(_topic(start, text, text.names_in_query(NameSet(tuple(lately)))))
    entities, authors = search.find_names(reader, heads, " ".join(text.words), recipe.per_node)
    speakers = text.names_in_query(NameSet(_Speaker(key, author.title(), author) for key, author in authors))
    lately.extend({found.named for found in speakers}.difference(tuple(lately)))
    return Question(
        words=query_terms(query),
        vector=embed(_topic(start, text, speakers)) if embed else None,
        entities=[found.named for found in text.names_in_query(NameSet(entities))],
        speakers={found.named.author for found in speakers},
        period=period_of(start, asked_at, utc_offset),
        wish=detect_intent(start),
        identifiers=query_identifiers(_without_duplicates(start, reader)),
    )


def _without_duplicates(query: str, reader: Reader) -> str:
    """A duplicate is out of sight, so its id is replaced by that of the memory which it repeats."""
    ids = _RECORD_ID.findall(query)
    for each in records.by_id(reader, ids).values() if ids else ():
        query = query.replace(each.id, each.duplicate_of or each.id)
    return query


def _topic(start: str, text: NameMatcher, speakers: Sequence[Occurrence[_Speaker]]) -> str:
    """Speakers seldom say their own names, so a name would pull the vector towards turns that address them."""
    topic = text.without(speakers)
    return topic if len(topic) > 3 else start


@lru_cache(maxsize=1024)
def _lately_named(owner: str, scopes: tuple[str, ...] | None) -> deque[_Speaker]:
    """The speakers that queries have asked about there, so that embedding need not wait for Neo4j to name them."""
    return deque(maxlen=8)


# From a query's fields to the selection that the stores apply.


RECENT = timedelta(days=30)


def asker_offset(tenant: Tenant, wanted: Query) -> int:
    """How many minutes the asker's clock is ahead of UTC, or 0 if nothing says."""
    return own_offset(wanted.asked_at) or own_offset(wanted.as_of) or tenant.utc_offset


def asked_at(wanted: Query, utc_offset: int = 0) -> datetime:
    moment = wanted.asked_at or wanted.as_of or wanted.known_at or datetime.now(UTC)
    return moment if is_bare(moment) else local_time(moment, utc_offset)


def filtered(selection: Selection, wanted: Query, utc_offset: int) -> Selection:
    groups = {
        "kind": wanted.kinds or (),
        "category": _listed(wanted.category),
        "importance": range(wanted.min_importance, 6) if wanted.min_importance else (),
        "confidence": range(int(10 * wanted.min_confidence), 11) if wanted.min_confidence is not None else (),
    }
    earliest = datetime.min.replace(tzinfo=UTC) + RECENT
    offset = own_offset(wanted.since) or own_offset(wanted.until) or utc_offset
    since, until = (each and day_start(each, offset) for each in (wanted.since, wanted.until))
    starts = [since, max(asked_at(wanted), earliest) - RECENT if wanted.recent else None]
    return replace(
        selection,
        types=tuple(wanted.types or ("memory", "message", "chunk")),
        collections=_listed(wanted.collection),
        sessions=_listed(wanted.session),
        tags=tuple(wanted.tags),
        facets=wanted_facets(wanted.metadata),
        since=max(filter(None, starts), default=None),
        until=until,
        utc_offset=offset,
        traits=tuple(tuple(trait(name, value) for value in values) for name, values in groups.items() if values),
        min_confidence=wanted.min_confidence or 0,
    )


def _listed(names: str | list[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())
