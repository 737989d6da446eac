"""Records in general, and memories."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from everwas._models.base import (
    Metadata,
    Name,
    NotBlank,
    RecordType,
    Redacting,
    Reply,
    Request,
    SourceId,
    Tags,
    Time,
    example,
)


class Record(Reply):
    """A memory, a chat message or a chunk of a document."""

    id: str
    type: RecordType
    scope: str
    text: str
    source_id: str | None = None
    """The caller's own id. A chunk carries its document's."""
    author: str
    tags: list[str] = Field(default_factory=list)
    metadata: dict[str, JsonValue] = Field(default_factory=dict)
    occurred_at: datetime | None = None
    """When it happened or was said, if that is known."""
    valid_from: datetime
    """When it began to hold: `occurred_at`, or when it was stored if that is unknown or later."""
    valid_to: datetime | None = None
    recorded_at: datetime
    """When Everwas began to believe this version."""
    retracted_at: datetime | None = None
    """When it was deleted, or edited out of its document."""
    version: int = 1
    session: str | None = None
    role: str | None = None
    position: int | None = None
    """Its place in its session or document, from 0."""
    document_id: str | None = None
    collection: str | None = None
    title: str | None = None
    url: str | None = None
    source_type: str | None = None
    headings: list[str] = Field(default_factory=list)
    """The headings above a chunk, outermost first."""
    start: int | None = None
    """Where a chunk starts in its document's text, in characters."""
    end: int | None = None


class FetchInput(Request):
    ids: Annotated[list[Name], Field(min_length=1, max_length=500)]


class FetchReply(Reply):
    records: list[Record]
    """In the order asked for."""


class MemoryInput(Request):
    model_config = example(scope="team", text="billing-api depends on Postgres.")

    text: Annotated[str, Field(min_length=1, max_length=50_000), NotBlank]
    scope: Name | None = None
    occurred_at: Time | None = None
    author: Name | None = None
    source_id: SourceId | None = None
    tags: Tags = Field(default_factory=list)
    metadata: Metadata = Field(default_factory=dict)


class Memory(Record):
    """A statement that was stored on purpose."""

    superseded_by: str | None = None


class MemoryReply(Redacting):
    """What became of a new memory."""

    memory: Memory
    outcome: Literal["created", "duplicate"]
    retired: list[str] = Field(default_factory=list)
    conflicts: list[str] = Field(default_factory=list)
