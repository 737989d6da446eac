"""Memories, their links and their categories."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from everwas.models.base import (
    Importance,
    Kind,
    LocalTime,
    Metadata,
    Name,
    NotBlank,
    Page,
    Reason,
    Redacting,
    Reply,
    Request,
    Share,
    SourceId,
    Tags,
    Text,
    Time,
    Valence,
    example,
    in_words,
)
from everwas.models.records import Record

# Memories, and what can be done to them.


BATCH_SECONDS = 30
"""How long the reply to a batch waits for the verdicts on it."""

LinkType = Literal["leads_to", "supports", "contradicts", "derived_from", "supersedes", "related_to"]
Predicate = Annotated[
    str,
    Field(pattern=r"^[a-z][a-z0-9_]*$", max_length=100),
    in_words("use lower-case words joined by underscores, such as works_at"),
]
EntityName = Annotated[str, Field(min_length=1, max_length=200), NotBlank]


class Memory(Record):
    """A statement that was stored on purpose."""

    kind: Kind
    importance: int
    confidence: float
    valence: Valence
    pinned: bool
    confirmed: bool = False
    open_item: bool = False
    ongoing: bool
    access_count: int


class MemoryPage(Page):
    memories: list[Memory]


class Particulars(Request):
    """All about a new memory but what it says."""

    occurred_at: LocalTime | None = None
    """When it happened or was said. "Yesterday" in the text counts from it."""
    author: Name | None = None
    source_id: SourceId | None = None
    tags: Tags = Field(default_factory=list)
    metadata: Metadata = Field(default_factory=dict)
    kind: Kind | None = None
    """Detected from the text if left out."""
    importance: Importance = 3
    confidence: Share = 1
    valence: Valence = "neutral"
    pinned: bool = False
    open_item: bool = False
    """Something to be done. Every new session is told of it until it is closed."""
    category: Name | None = None
    """One of the scope's categories. If left out, the best fitting one."""
    ongoing: bool | None = None
    """Detected from the text if left out."""
    supersedes: Annotated[list[Name], Field(max_length=100)] = Field(default_factory=list)
    """The ids of memories that it replaces, whatever the judge says."""
    auto_retire: bool = True
    """If false, it reports a conflict wherever it would have retired something."""


class NewMemory(Particulars):
    text: Text


class MemoryInput(NewMemory):
    model_config = example(scope="team", text="billing-api depends on Postgres.")

    scope: Name | None = None


class MemoriesInput(Request):
    model_config = example(scope="team", memories=[{"text": "Backups run at night."}, {"text": "We ship on Fridays."}])

    scope: Name | None = None
    memories: Annotated[list[NewMemory], Field(min_length=1, max_length=1000)]
    once: bool = False
    """Pass over each whose `source_id` was stored in this way before, even if it has since been deleted."""


class FactInput(Particulars):
    model_config = example(scope="team", subject="billing-api", predicate="depends_on", object="Postgres")

    scope: Name | None = None
    subject: EntityName
    predicate: Predicate
    """Lower snake case, such as `works_at`."""
    object: EntityName


class Outcome(Reply):
    """What became of a statement."""

    memory: Memory
    """For a duplicate, the memory that it repeats."""
    outcome: Literal["created", "duplicate"]
    stored_as: str
    """The id of the statement itself. A duplicate has one too, by which it can be reinstated."""
    retired: list[str] = Field(default_factory=list)
    """The ids of the memories that it replaces."""
    conflicts: list[str] = Field(default_factory=list)
    """The ids of the records that it may contradict."""
    judged: bool = True
    """False while it has yet to be compared with the other memories."""


class MemoryReply(Outcome, Redacting):
    """What became of a new or changed memory."""


class MemoriesReply(Redacting):
    """What became of each memory of a batch, in the order sent."""

    memories: list[Outcome]
    known: dict[str, str] = Field(default_factory=dict)
    """With `once`, those passed over, which are not in `memories`: each one's `source_id`, and its memory's id."""


class MemoryUpdate(Request):
    """The fields to correct. Only `category` can be set to null."""

    model_config = example(importance=5)

    text: Text | None = None
    kind: Kind | None = None
    importance: Importance | None = None
    confidence: Share | None = None
    valence: Valence | None = None
    pinned: bool | None = None
    confirmed: bool | None = None
    open_item: bool | None = None
    ongoing: bool | None = None
    occurred_at: LocalTime | None = None
    category: Name | None = None
    tags: Tags | None = None
    metadata: Metadata | None = None


class MergeInput(Request):
    ids: Annotated[list[Name], Field(min_length=2, max_length=100)]
    text: Text | None = None
    """By default, their texts in the order given."""


class InvalidateInput(Request):
    at: Time | None = None
    """When it stopped, or will stop, being true. The default is now."""
    reason: Reason | None = None


class SupersedeInput(Request):
    by: Name
    """The id of the memory that replaces it."""
    reason: Reason | None = None


class LinkInput(Request):
    target: Name
    type: LinkType = "related_to"
    weight: Share = 1
    reason: Reason | None = None


class Link(Reply):
    """An edge from one memory to another. `repeats` and `coexists` record verdicts, and search ignores them."""

    source: str
    target: str
    type: LinkType | Literal["repeats", "coexists"]
    weight: float
    by: Literal["user", "judge", "rule", "llm"]
    reason: str | None = None
    recorded_at: datetime


class Links(Reply):
    links: list[Link]


# The categories into which a scope's memories are sorted.


Description = Annotated[str, Field(min_length=1, max_length=2000), NotBlank]
Icon = Annotated[
    str,
    Field(pattern=r"^[a-z0-9]+(-[a-z0-9]+)*$", max_length=64),
    in_words("use the name of a Lucide icon, in lower case with hyphens, such as map-pin"),
]


class Category(Reply):
    """A named group of memories."""

    id: str
    scope: str
    name: str
    description: str
    icon: str | None = None
    memories: int
    """How many current memories are in it."""


class CategoryPage(Page):
    categories: list[Category]
    sorted_by_llm: bool = False
    """Whether sorting a memory takes a call to a language model."""


class CategoryInput(Request):
    model_config = example(scope="team", name="Operations", description="Servers, deploys and outages", icon="server")

    scope: Name | None = None
    name: Name
    """Unique within the scope, whatever its case."""
    description: Description
    """What belongs in it. Memories are sorted by this."""
    icon: Icon | None = None
    """The name of a Lucide icon."""


class CategoryUpdate(Request):
    name: Name | None = None
    description: Description | None = None
    icon: Icon | None = None


class SortInput(Request):
    model_config = example(scope="team", which="unsorted")

    scope: Name | None = None
    which: Literal["unsorted", "automatic", "all"] = "unsorted"
    """`automatic` is every memory but those whose category was chosen by hand."""


class Queued(Reply):
    """Work that is done once `pending` is 0."""

    queued: int
