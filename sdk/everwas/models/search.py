"""Searches and their context packs."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from everwas.models.base import (
    DocumentStatus,
    Importance,
    Kind,
    LocalTime,
    Metadata,
    Name,
    RecordType,
    Redacting,
    Reply,
    Request,
    Share,
    Tags,
    Text,
    Time,
    example,
)
from everwas.models.entities import Entity, Relation
from everwas.models.records import Record

NameOrNames = Name | Annotated[list[Name], Field(min_length=1, max_length=1000)]


class Query(Request):
    """What to look for, and where."""

    model_config = example(query="What does billing-api depend on?")

    query: Text
    """Plain text. It has no syntax."""
    scope: NameOrNames | None = None
    """Left out, the search covers every scope that the key may read."""
    types: Annotated[list[RecordType], Field(min_length=1)] | None = None
    """The default is all but `code`."""
    limit: Annotated[int, Field(ge=1, le=100)] = 10
    """The most hits. For a search of code alone, the default is `EVERWAS_CODE_RESULTS`."""
    hops: Annotated[int, Field(ge=0, le=3)] = 1
    """How far to walk the graph from the best hits. 0 turns off the walk, and the ranker of passages."""
    asked_at: LocalTime | None = None
    """The day that "last week" in the query counts from. Its offset says when days begin. By default `as_of`,
    `known_at` or now."""
    as_of: LocalTime | None = None
    """Search what was true then, rather than now."""
    known_at: Time | None = None
    """Search what Everwas believed then. Without `as_of`, what it then held to be current."""
    include_retired: bool = False
    """Also search what no longer holds, archived memories, and branches that a chat has left behind."""
    collection: NameOrNames | None = None
    """Only the documents of these collections, or the code of these repositories."""
    session: NameOrNames | None = None
    """Only the records of these sessions. With `collection` too, a record may be in either."""
    tags: Tags = Field(default_factory=list)
    """A record must have all of them."""
    metadata: Metadata = Field(default_factory=dict)
    """A record must have each key with this value, or with a list that holds it."""
    since: LocalTime | None = None
    """The earliest `occurred_at`, or time of storing for a record with none. A bare date is the asker's day. A record
    with a bare date passes if any of its day is in the range."""
    until: LocalTime | None = None
    """The end of that range, itself excluded."""
    kinds: Annotated[list[Kind], Field(min_length=1)] | None = None
    """Only memories of these kinds."""
    category: NameOrNames | None = None
    """Only memories in one of these categories."""
    min_importance: Importance | None = None
    """Only memories of at least this importance."""
    min_confidence: Share | None = None
    """Only memories of at least this confidence."""
    recent: bool = False
    """Only what occurred in the 30 days before `asked_at`, `as_of`, `known_at` or now, or later."""
    max_tokens: Annotated[int, Field(ge=50, le=1_000_000)] = 2000
    """The budget for the pack as text. What does not fit is cut or left out."""
    explain: bool = False
    """Give each hit its ranks, factors and path through the graph."""
    rerank: bool = False
    """Let a cross-encoder reorder the top 30. Slower."""
    only_relevant: bool | None = None
    """True drops each hit that is not close to the query, for recalling unasked. False drops none.

    Left out, a query that nothing seems to answer gets at most three hits."""

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("`until` is left out of the range, so it must be later than `since`")
        return self


class SearchInput(Query):
    """A search, and the format of its reply."""

    format: Literal["pack", "text", "index"] = "pack"
    """`text` adds the pack as text for a prompt. `index` cuts each hit to one line, and sends only hits."""


class PathStep(Reply):
    """One edge on the way from a seed to a hit, and the node that it leads to."""

    edge: str | None = None
    """The relationship's type, or a fact's predicate. Null on the first step."""
    backwards: bool = False
    """Whether the edge points at the step before."""
    kind: Literal["record", "entity"]
    id: str
    name: str


class Explanation(Reply):
    """Why a record is among the hits."""

    ranks: dict[str, int]
    """Its rank, from 1, in each list that held it: `dense`, `dense_context`, `dense_period`, `keywords`,
    `keywords_context`, `about`, `identifier`, `earlier_wording` or `graph`, and for code also `symbol`."""
    factors: dict[str, float]
    """What scaled its score, such as `speaker` and `role` for who said it, `period` for the days that the query
    names, `parent` for how well its session or document matches, `brevity` for a short message, `strength`, and
    `outdated` for a retired document."""
    path: list[PathStep]
    """How the graph reached it. Empty if it did not."""


class DatedText(Reply):
    """A claim, or a document's title, with the time in which it held."""

    id: str
    """Of its memory, chunk or document."""
    text: str
    valid_from: datetime
    valid_to: datetime | None = None


class Outdated(Reply):
    """A part of a record that no longer holds: one of its claims or facts, or the document that it is from."""

    kind: Literal["claim", "fact", "document"]
    text: str
    """The claim's or the fact's words, or the document's title."""
    claim: str | None = None
    """The claim's id, by which it can be reinstated."""
    start: int | None = None
    """Where the claim starts in the record's text, in characters."""
    end: int | None = None
    valid_from: datetime
    valid_to: datetime | None = None
    superseded_by: str | None = None
    """The id of the record or document that ended it."""
    successor: DatedText | None = None
    """The claim or document that replaced it."""
    reason: str | None = None


class OutdatedFact(Relation, Outdated):
    """An ended fact, together with the claim that states it if that has ended too."""


class AnnotatedRecord(Record):
    """A record with what has ended in it, and what it replaced."""

    outdated: list[OutdatedFact | Outdated] = Field(default_factory=list)
    """What it says that no longer holds."""
    replaced: list[DatedText] = Field(default_factory=list)
    """Up to 5 claims or documents that it ended, latest first."""
    memories: list[DatedText] = Field(default_factory=list)
    """For a message, the current memories that were made of it. In a search of both types they share its hit."""
    status: DocumentStatus | None = None
    """For a chunk, its document's."""


class Hit(AnnotatedRecord):
    """A record that a search found."""

    score: float
    """Orders the hits of one search. It cannot be compared across searches."""
    missing_files: list[str] = Field(default_factory=list)
    """The files that a memory names and that are gone from its scope's indexed code."""
    explanation: Explanation | None = None


class SearchReply(Redacting):
    """A context pack: the hits of a search, best first, and what surrounds them in the graph."""

    id: str | None = None
    """Names this search in feedback, for a day."""
    query: str
    hits: list[Hit]
    entities: list[Entity] = Field(default_factory=list)
    """Up to 30 entities that the hits name."""
    relations: list[Relation] = Field(default_factory=list)
    """Up to 30 facts that the hits state."""
    memories: list[Record] = Field(default_factory=list)
    """Up to 5 memories that are not hits, but are linked to one or name the same entities. They obey the filters,
    except `types`, `collection`, and `session` if they come from none."""
    degraded: list[str] = Field(default_factory=list)
    """What was unavailable: `dense`, `sparse`, `graph` or `rerank`, or `index` while that is being refilled."""
    unanswered: bool = False
    """Whether the hits were cut to at most three, because nothing seems to answer the query."""
    text: str | None = None
    tokens: int | None = None
    """An estimate, on the high side, of the tokens in `text`."""


class IndexLine(Reply):
    """A hit, cut to one line. Fetch its id for the whole record."""

    id: str
    type: RecordType
    text: str
    source_id: str | None
    score: float
    superseded_by: str | None = None
    missing_files: list[str] = Field(default_factory=list, exclude_if=lambda files: not files)


class SearchIndex(Redacting):
    """The reply to a search with `format: index`."""

    id: str | None = None
    query: str
    hits: list[IndexLine]
    degraded: list[str]


class Trace(Reply):
    """The lists, shares and timings behind a search's reply."""

    pack: SearchReply
    """As `format: text` gives it, with every hit explained."""
    hits: list[Hit]
    """All that were found, with those for which `max_tokens` left no room in `pack`."""
    shares: dict[str, dict[str, float]]
    """By hit, the part of its score that is due to each list. The parts add up to 1."""
    lists: dict[str, list[IndexLine]]
    """The first 20 of each list that was fused. A line's `score` is its fused one."""
    milliseconds: dict[str, float]
    """By stage: `search.parse`, `search.retrieve`, `search.expand`, `search.rank` and `search.present`. `search` is
    the whole, and `search.rank.load` a part of `search.rank`."""


class Answer(Reply):
    """The answer to a question, and the evidence for it."""

    answer: str | None
    """The LLM's answer, else the best hit's text. Null if nothing was found."""
    answered_by: Literal["llm", "evidence"]
    notice: str | None = None
    """Why no LLM answered."""
    citations: list[str]
    """The ids of the hits that the answer rests on."""
    pack: SearchReply


class FetchInput(Request):
    """The records to read in full."""

    ids: Annotated[list[Name], Field(min_length=1, max_length=500)]
    known_at: Time | None = None
    """Give them as Everwas believed them to be then."""


class FetchReply(Reply):
    records: list[AnnotatedRecord]
    """In the order asked for."""
