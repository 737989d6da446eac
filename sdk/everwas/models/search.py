"""Searches and their context packs."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from everwas.models.base import (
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

OneOrMore = Name | Annotated[list[Name], Field(min_length=1, max_length=1000)]


class Query(Request):
    """What to look for, and where."""

    model_config = example(query="What does billing-api depend on?")

    query: Text
    scope: OneOrMore | None = None
    """Left out, the search covers every scope that the key may read."""
    types: Annotated[list[RecordType], Field(min_length=1)] | None = None
    """The default is all but `code`."""
    limit: Annotated[int, Field(ge=1, le=100)] = 10
    """For a search of code alone, the default is a setting of the service."""
    hops: Annotated[int, Field(ge=0, le=3)] = 1
    """How far to walk the graph from the best hits. 0 uses no graph."""
    asked_at: LocalTime | None = None
    """The day that "last week" in the query counts from. Its offset says when days begin. The default is now."""
    as_of: LocalTime | None = None
    """Search what was true then, rather than now."""
    known_at: Time | None = None
    """Search what Everwas believed then. Without `as_of`, what it then held to be current."""
    include_retired: bool = False
    collection: OneOrMore | None = None
    session: OneOrMore | None = None
    """With `collection` too, a record may be in either."""
    tags: Tags = Field(default_factory=list)
    """A record must have all of them."""
    metadata: Metadata = Field(default_factory=dict)
    """A record must have each key with this value, or with a list that holds it."""
    since: LocalTime | None = None
    """The earliest `occurred_at`. A record that has none counts from when it was stored."""
    until: LocalTime | None = None
    """The end of that range, itself excluded."""
    kinds: Annotated[list[Kind], Field(min_length=1)] | None = None
    """This and the next three admit only memories."""
    category: OneOrMore | None = None
    min_importance: Importance | None = None
    min_confidence: Share | None = None
    recent: bool = False
    """Like `since`, 30 days before `asked_at`, `as_of`, `known_at` or now."""
    max_tokens: Annotated[int, Field(ge=50, le=1_000_000)] = 2000
    """The budget for the pack as text."""
    explain: bool = False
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
    """Its rank, from 1, in each list that held it."""
    factors: dict[str, float]
    """The priors that scaled its score."""
    path: list[PathStep]
    """How the graph reached it. Empty if it did not."""


class Hit(Record):
    """A record that a search found."""

    score: float
    """Orders the hits of one search. It cannot be compared across searches."""
    outdated: list[Relation] = Field(default_factory=list)
    """The facts that it states and that a later record has ended."""
    missing_files: list[str] = Field(default_factory=list)
    """The files that a memory names and that are gone from its scope's indexed code."""
    explanation: Explanation | None = None


class SearchReply(Redacting):
    """A context pack."""

    id: str | None = None
    """By which feedback can name this search, for a day."""
    query: str
    hits: list[Hit]
    entities: list[Entity] = Field(default_factory=list)
    """The entities that the hits name."""
    relations: list[Relation] = Field(default_factory=list)
    """The facts that the hits state."""
    memories: list[Record] = Field(default_factory=list)
    """Memories that are not hits themselves, but are linked to one or name the same entities."""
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
    """How a search came to its reply."""

    pack: SearchReply
    """As `format: text` gives it, with every hit explained."""
    hits: list[Hit]
    """All that were found, with those for which `max_tokens` left no room in `pack`."""
    shares: dict[str, dict[str, float]]
    """By hit, the part of its score that is due to each list. The parts add up to 1."""
    lists: dict[str, list[IndexLine]]
    """The first 20 of each list that was fused. A line's `score` is its fused one."""
    milliseconds: dict[str, float]
    """By stage. `search` is the whole, and `search.rank.seed` a part of `search.rank`."""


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
