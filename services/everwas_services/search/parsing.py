"""Stage 1, parse: turn a request into filters, and its query into words, a vector, names and dates."""

import re
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence, Set
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import Generic, NamedTuple, TypeVar

from everwas.days import as_of_time, day_start, is_bare, local_time, own_offset
from everwas.models.search import Query, SearchInput
from everwas.selection import Moment, Selection, trait, wanted_facets
from everwas.vector_index import Card, Vectors
from everwas_graph import records
from everwas_graph.handles import Reader, Tenant
from everwas_graph.search import NamedEntity, find_names
from everwas_pipelines.code.mentions import code_to_words
from everwas_pipelines.dates import counts_from_today, named_period, without_dates
from everwas_pipelines.names import NameMatcher, NameSet, Occurrence
from everwas_pipelines.tone import QueryIntent, detect_intent
from everwas_services.models.embeddings import Embeddings, EmbeddingSpace, EmbeddingSpaces
from everwas_services.records.redaction import Redactor
from everwas_services.search.config import SearchConfig
from everwas_services.telemetry import operation
from everwas_vectors.terms import Identifier, query_identifiers, query_terms

A = TypeVar("A")
T = TypeVar("T")

DAY_SECONDS = 86400

_PARSED_CHARACTERS = 2000
"""Names, dates and the vector come from this much of a query. Keywords come from all of it."""
_DEFAULT_TYPES = ("memory", "message", "chunk")
_RECENT = timedelta(days=30)
_NO_INTENT = detect_intent("")

_RECORD_ID = re.compile(r"\b[0-9a-f]{24}\b")
_DOTTED_NAME = re.compile(r"\w+(?:(?:\.|::)\w+)*")
_NO_PLAIN_WORD = re.compile(r"[_.:]|[^\W_][A-Z]|^[0-9a-f]{24}$")
_FILLER_TERMS = frozenset(
    term
    for word in query_terms(
        "talk discuss chat speak say tell mention ask cover happen do go come up conversation topic "
        "reden geredet sprechen gesprochen besprechen besprochen sagen gesagt passiert machen gemacht thema"
    )
    for term in word
)
"""Words that ask what went on, and so give a query no subject."""

_FARTHEST_ZONE_SECONDS = 14 * 3600
_EARLIEST = datetime(2, 1, 1, tzinfo=UTC).timestamp()
_LATEST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()

_PREFETCH_THREADS = ThreadPoolExecutor(8, thread_name_prefix="prefetch")


@dataclass(frozen=True)
class NamedPeriod:
    """The days that a query names, which begin at another moment in each time zone.

    Days that count from today, as "yesterday" does, go by the asker's clock, else by that of a record's writer.
    A written date goes by the writer's clock, else by the asker's.
    """

    wall_clock_range: Callable[[int], tuple[float, float]]
    """Their start and end on the wall clock, in seconds, for an asker at this offset from UTC."""
    asker_offset: int
    """In minutes, or 0 if it is unknown."""
    counts_from_today: bool
    is_whole_query: bool
    """Whether the query has no other subject, as in "What did we talk about on Monday?"."""
    grace_seconds: float = 0
    """How long after their end a record still counts as theirs."""

    def covers(self, card: Card) -> bool:
        """Whether the record is of those days, or looks back on them, as "yesterday" does on the day after."""
        if not card.dated:
            return False
        start, end = self.wall_clock_range(self.asker_offset or card.utc_offset or 0)
        if start <= card.when + 60 * self._offset_for(card) < end + self.grace_seconds:
            return True
        first, last = card.tells_of or (0, 0)
        overlaps = max(first, start) < min(last, end)
        return overlaps and start - DAY_SECONDS <= first and last <= end + DAY_SECONDS

    def widest_range(self) -> tuple[datetime, datetime]:
        """From when the days begin in the first time zone until they end in the last."""
        start, end = self.wall_clock_range(self.asker_offset)
        # An asker whose zone is unknown may be in the day before UTC's, or the day after.
        slack = DAY_SECONDS if self.counts_from_today and not self.asker_offset else _FARTHEST_ZONE_SECONDS
        return _clamped_time(start - slack), _clamped_time(end + self.grace_seconds + slack)

    def _offset_for(self, card: Card) -> int:
        writer_offset = card.utc_offset or 0
        # A bare date, and a day that was read in a text, are stored as their midnight.
        if card.utc_offset != 0 and (card.when + 60 * writer_offset) % DAY_SECONDS == 0:
            return writer_offset
        if self.counts_from_today:
            return self.asker_offset or writer_offset
        return writer_offset or self.asker_offset


@dataclass(frozen=True)
class ParsedQuery:
    """What a query looks for among the records of `selection`. A query for code has no people, things or dates."""

    selection: Selection
    words: Sequence[Mapping[int, float]]
    """For each word, the weights of its terms: its stems, and the parts of an identifier."""
    vector: Vectors | None
    """None while the embedder is off or failing."""
    entities: Sequence[NamedEntity] = ()
    speakers: Set[str] = frozenset()
    """The authors of messages whom it asks about."""
    period: NamedPeriod | None = None
    intent: QueryIntent = _NO_INTENT
    identifiers: Sequence[Identifier] = ()
    """Its versions, hashes, ids, paths and tags, which are matched exactly."""
    symbols: Sequence[str] = ()
    """The names of the definitions that a query for code may mean."""

    def is_in_period(self, card: Card) -> bool:
        """Whether the query names some days, and the record is of them."""
        return bool(self.period and self.period.covers(card))

    def terms(self, *, without: Set[int] = frozenset()) -> dict[int, float]:
        """The sparse query, less the words that have a term in `without`."""
        terms: dict[int, float] = {}
        for word in self.words:
            if without.isdisjoint(word):
                terms |= {term: max(weight, terms.get(term, 0)) for term, weight in word.items()}
        return terms


@dataclass(frozen=True)
class Search:
    """A parsed request, with the stores to search. Every later stage takes it.

    Code is searched apart from prose, which is every other type of record. So however much code there is, the
    prose keeps its order and scores.
    """

    request: SearchInput
    text: str
    """The query, less any secrets."""
    redacted: Counter[str]
    limit: int
    utc_offset: int
    """The asker's, in minutes."""
    selection: Selection
    prose: ParsedQuery | None
    code: ParsedQuery | None
    reader: Reader
    space: EmbeddingSpace
    """The one of `spaces` that the query was embedded in."""
    spaces: EmbeddingSpaces
    config: SearchConfig


class Prefetch(Generic[A, T]):
    """Starts a slow read in another thread, on a guess at its argument. A wrong guess only wastes work."""

    def __init__(self, read: Callable[[A], T]) -> None:
        self._read = read
        self._started: tuple[A, Future[T]] | None = None

    def start(self, guess: A) -> None:
        self._started = guess, _PREFETCH_THREADS.submit(copy_context().run, self._read, guess)

    def result(self, argument: A) -> T:
        """What the read gives for the real argument."""
        if self._started:
            guess, future = self._started
            # One that still waits for a thread is quicker done here.
            if not future.cancel() and argument == guess:
                return future.result()
        return self._read(argument)


class _Speaker(NamedTuple):
    key: str
    name: str
    author: str


@operation("search.parse")
def parse(tenant: Tenant, request: SearchInput, spaces: EmbeddingSpaces, config: SearchConfig) -> Search:
    """Read a request. Raises `Forbidden` if it names a scope that the key may not read."""
    utc_offset = asker_offset(tenant, request)
    moment = Moment(as_of_time(request.as_of, utc_offset), request.known_at, request.include_retired)
    reader = tenant.reader(request.scope).at(moment)
    selection = _with_filters(reader.selection, request, utc_offset)
    redact = Redactor()
    text = redact(request.query)
    space = spaces.serving

    prose = code = None
    if prose_types := tuple(name for name in selection.types if name != "code"):
        prose_selection = replace(selection, types=prose_types)
        period = _parse_period(text[:_PARSED_CHARACTERS], asked_at(request), utc_offset)
        prose = _parse_prose(text, prose_selection, period, reader, space.embeddings, config)
    if "code" in selection.types:
        code = _parse_code(text, replace(selection, types=("code",)), space.embeddings)

    return Search(
        request=request,
        text=text,
        redacted=redact.found,
        limit=request.limit if prose or "limit" in request.model_fields_set else config.code_limit,
        utc_offset=utc_offset,
        selection=selection,
        prose=prose,
        code=code,
        reader=reader,
        space=space,
        spaces=spaces,
        config=config,
    )


def asker_offset(tenant: Tenant, request: Query) -> int:
    """How many minutes the asker's clock is ahead of UTC, or 0 if nothing says. `Z` says nothing."""
    return own_offset(request.asked_at) or own_offset(request.as_of) or tenant.utc_offset


def asked_at(request: Query, utc_offset: int = 0) -> datetime:
    """The time that "last week" in the query counts from."""
    time = request.asked_at or request.as_of or request.known_at or datetime.now(UTC)
    return time if is_bare(time) else local_time(time, utc_offset)


def _with_filters(selection: Selection, request: Query, utc_offset: int) -> Selection:
    range_offset = own_offset(request.since) or own_offset(request.until) or utc_offset
    starts = [day_start(request.since, range_offset)] if request.since else []
    if request.recent:
        earliest = datetime.min.replace(tzinfo=UTC) + _RECENT
        starts.append(max(asked_at(request), earliest) - _RECENT)
    return replace(
        selection,
        types=tuple(request.types or _DEFAULT_TYPES),
        collections=_as_tuple(request.collection),
        sessions=_as_tuple(request.session),
        tags=tuple(request.tags),
        facets=wanted_facets(request.metadata),
        since=max(starts, default=None),
        until=request.until and day_start(request.until, range_offset),
        utc_offset=range_offset,
        traits=_trait_groups(request),
        min_confidence=request.min_confidence or 0,
    )


def _trait_groups(request: Query) -> tuple[tuple[str, ...], ...]:
    """For each filter on a memory's own fields, the traits that pass it. Confidence is indexed in tenths."""
    allowed = {
        "kind": request.kinds or (),
        "category": _as_tuple(request.category),
        "importance": range(request.min_importance, 6) if request.min_importance else (),
        "confidence": range(int(10 * request.min_confidence), 11) if request.min_confidence is not None else (),
    }
    return tuple(tuple(trait(name, value) for value in values) for name, values in allowed.items() if values)


def _as_tuple(names: str | list[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _parse_prose(
    query: str,
    selection: Selection,
    period: NamedPeriod | None,
    reader: Reader,
    embeddings: Embeddings | None,
    config: SearchConfig,
) -> ParsedQuery:
    opening = query[:_PARSED_CHARACTERS]
    text = NameMatcher(opening)

    # What is embedded depends on the speakers that Neo4j finds. Guessing them lets the two run side by side.
    recent_speakers = _recent_speakers(selection.owner, selection.scopes)
    embedding = Prefetch(embeddings.embed_query) if embeddings else None
    if embedding:
        embedding.start(_topic(opening, text, text.names_in_query(NameSet(tuple(recent_speakers)))))
    entities, authors = find_names(reader, text.heads(any_case=True), " ".join(text.words), config.edges_per_node)
    speakers = text.names_in_query(NameSet(_Speaker(key, author.title(), author) for key, author in authors))
    recent_speakers.extend({found.named for found in speakers}.difference(tuple(recent_speakers)))

    return ParsedQuery(
        selection=selection,
        words=query_terms(query),
        vector=embedding.result(_topic(opening, text, speakers)) if embedding else None,
        entities=[found.named for found in text.names_in_query(NameSet(entities))],
        speakers={found.named.author for found in speakers},
        period=period,
        intent=detect_intent(opening),
        identifiers=query_identifiers(_with_duplicates_resolved(opening, reader)),
    )


@lru_cache(maxsize=1024)
def _recent_speakers(owner: str, scopes: tuple[str, ...] | None) -> deque[_Speaker]:
    """The last few speakers that queries of these scopes asked about. The caller adds to it."""
    return deque(maxlen=8)


def _topic(query: str, text: NameMatcher, speakers: Sequence[Occurrence[_Speaker]]) -> str:
    """The query less its speakers. They seldom say their own names, so a name would favour turns that address them."""
    topic = text.without(speakers)
    return topic if len(topic) > 3 else query


def _with_duplicates_resolved(query: str, reader: Reader) -> str:
    """The query with each duplicate's id replaced by that of the memory it repeats, since search hides duplicates."""
    if ids := _RECORD_ID.findall(query):
        for record in records.by_id(reader, ids).values():
            query = query.replace(record.id, record.duplicate_of or record.id)
    return query


def _parse_period(query: str, now: datetime, utc_offset: int) -> NamedPeriod | None:
    """The days that the query names, if any. `utc_offset` is the asker's, which a bare `now` cannot carry."""
    if named_period(query, now) is None:
        return None

    @cache
    def wall_clock_range(offset: int) -> tuple[float, float]:
        period = named_period(query, now if is_bare(now) else local_time(now, offset))
        return (period[0].timestamp(), period[1].timestamp()) if period else (0, 0)

    other_words = query_terms(without_dates(query, now))
    has_subject = any(_FILLER_TERMS.isdisjoint(word) for word in other_words)
    return NamedPeriod(wall_clock_range, utc_offset, counts_from_today(query, now), is_whole_query=not has_subject)


def _clamped_time(seconds: float) -> datetime:
    return datetime.fromtimestamp(min(max(seconds, _EARLIEST), _LATEST), UTC)


def _parse_code(query: str, selection: Selection, embeddings: Embeddings | None) -> ParsedQuery:
    opening = query[:_PARSED_CHARACTERS]
    names = _DOTTED_NAME.findall(opening)
    return ParsedQuery(
        selection=selection,
        words=query_terms(query),
        vector=embeddings.embed_query(code_to_words(opening) or opening) if embeddings else None,
        # A plain word is taken for a symbol only if it is the whole query.
        symbols=names if len(names) == 1 else [name for name in names if _NO_PLAIN_WORD.search(name)],
    )
