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
    pattern_message,
)
from everwas.models.records import DatedClaim, Record, StoredClaim

BATCH_SECONDS = 30
"""How long the reply to a batch waits for the verdicts on it."""

LinkType = Literal["leads_to", "supports", "contradicts", "derived_from", "supersedes", "related_to"]
Predicate = Annotated[
    str,
    Field(pattern=r"^[a-z][a-z0-9_]*$", max_length=100),
    pattern_message("use lower-case words joined by underscores, such as works_at"),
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
    claims: list[StoredClaim] = Field(default_factory=list)
    """Its claims, if it makes several. It holds for as long as any of them does."""


class MemoryPage(Page):
    memories: list[Memory]


class MemoryOptions(Request):
    """The fields of a new memory, apart from what it says."""

    occurred_at: LocalTime | None = None
    """When it happened or was said. "Yesterday" in the text counts from it."""
    author: Name | None = None
    """Who says it, and so who "I" is. By default, the key's name."""
    source_id: SourceId | None = None
    """Your own id for it."""
    tags: Tags = Field(default_factory=list)
    """To filter by. A `key:value` tag is a label, like a metadata key."""
    metadata: Metadata = Field(default_factory=dict)
    """To filter by. Each key is a label: memories with different values for one do not retire each other."""
    kind: Kind | None = None
    """If left out, it follows from the memory's claims."""
    importance: Importance = 3
    """Higher ranks a little higher, and 5 never decays."""
    confidence: Share = 1
    """A memory retires none that is much more certain. Under 0.5, it is a guess."""
    valence: Valence = "neutral"
    """Anything but `neutral` ranks a little higher."""
    pinned: bool = False
    """Every new session is told of it, and it never decays."""
    open_item: bool = False
    """Something to be done. Every new session is told of it until it is closed."""
    category: Name | None = None
    """One of the scope's categories. If left out, the best fitting one."""
    ongoing: bool | None = None
    """Whether what it says still goes on. Detected from the text if left out."""
    supersedes: Annotated[list[Name], Field(max_length=100)] = Field(default_factory=list)
    """The ids of memories that it replaces, whatever the judge says."""
    auto_retire: bool = True
    """If false, it reports a conflict wherever it would have retired something."""


class NewMemory(MemoryOptions):
    """A memory to store."""

    text: Text
    """Best one or two self-contained sentences."""


class MemoryInput(NewMemory):
    """A memory to store, and where."""

    model_config = example(scope="team", text="billing-api depends on Postgres.")

    scope: Name | None = None
    route_personal: bool = False
    """Store it in `@me` instead, if it is only about its author's life or own way of working, and
    the key may write there."""


class MemoriesInput(Request):
    """Memories to store, all or none."""

    model_config = example(scope="team", memories=[{"text": "Backups run at night."}, {"text": "We ship on Fridays."}])

    scope: Name | None = None
    memories: Annotated[list[NewMemory], Field(min_length=1, max_length=1000)]
    once: bool = False
    """Skip each whose `source_id` was stored with `once` before, even if it has since been deleted."""


class FactInput(MemoryOptions):
    """A memory to store that states exactly one fact."""

    model_config = example(scope="team", subject="billing-api", predicate="depends_on", object="Postgres")

    scope: Name | None = None
    subject: EntityName
    predicate: Predicate
    """Lower snake case, such as `works_at`."""
    object: EntityName


class Outcome(Reply):
    """What storing one statement did."""

    memory: Memory
    """For a duplicate, the memory that it repeats."""
    outcome: Literal["created", "duplicate"]
    stored_as: str
    """The id of the statement itself. A duplicate has one too, by which it can be reinstated."""
    retired: list[str] = Field(default_factory=list)
    """The ids of the memories that it replaces."""
    outdated: list[DatedClaim] = Field(default_factory=list)
    """The claims that it replaces in memories which otherwise still hold."""
    conflicts: list[str] = Field(default_factory=list)
    """The ids of the records that it may contradict."""
    judged: bool = True
    """False while it has yet to be compared with the other memories."""


class MemoryReply(Outcome, Redacting):
    """What storing or changing a memory did."""


class MemoriesReply(Redacting):
    """What storing each memory of a batch did, in the order sent."""

    memories: list[Outcome]
    known: dict[str, str] = Field(default_factory=dict)
    """With `once`, the skipped memories, which are not in `memories`: each one's id, by its `source_id`."""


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
    """The memories to make one of."""

    ids: Annotated[list[Name], Field(min_length=2, max_length=100)]
    text: Text | None = None
    """The new memory's text. By default, their texts in the order given, without the claims that have ended."""


class InvalidateInput(Request):
    """When and why a memory stopped being true."""

    at: Time | None = None
    """When it stopped, or will stop, being true. The default is now."""
    reason: Reason | None = None


class SupersedeInput(Request):
    """What replaces a memory."""

    by: Name
    """The id of the memory that replaces it."""
    reason: Reason | None = None


class LinkInput(Request):
    """A link to another memory of the same scope."""

    target: Name
    """The id of the other memory."""
    type: LinkType = "related_to"
    """`supersedes` also retires the target, and `contradicts` opens a conflict."""
    weight: Share = 1
    """How strongly search follows it, in either direction."""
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


Description = Annotated[str, Field(min_length=1, max_length=2000), NotBlank]
Icon = Annotated[
    str,
    Field(pattern=r"^[a-z0-9]+(-[a-z0-9]+)*$", max_length=64),
    pattern_message("use the name of a Lucide icon, in lower case with hyphens, such as map-pin"),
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
    """A category to make. A scope can have 200."""

    model_config = example(scope="team", name="Operations", description="Servers, deploys and outages", icon="server")

    scope: Name | None = None
    name: Name
    """Unique within the scope, whatever its case."""
    description: Description
    """What belongs in it. Memories are sorted by this."""
    icon: Icon | None = None
    """The name of an icon from https://lucide.dev."""


class CategoryUpdate(Request):
    """The fields of a category to change."""

    name: Name | None = None
    description: Description | None = None
    icon: Icon | None = None


class SortInput(Request):
    """Which memories to sort into categories again."""

    model_config = example(scope="team", which="unsorted")

    scope: Name | None = None
    which: Literal["unsorted", "automatic", "all"] = "unsorted"
    """`automatic` is every memory but those whose category was chosen by hand."""


class Queued(Reply):
    """How much background work was queued. It is done once `pending` is 0."""

    queued: int
