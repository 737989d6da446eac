"""Documents, their collections, and the runs that ingest them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from everwas.models.base import (
    DocumentStatus,
    LocalTime,
    Metadata,
    Name,
    Page,
    Reason,
    Redacting,
    Reply,
    Request,
    SourceId,
    Tags,
    Time,
    UtcOffset,
    example,
)
from everwas.models.records import Record

MAX_DOCUMENT_CHARACTERS = 5_000_000
MAX_DOCUMENTS = 1000
MAX_BODY_BYTES = 32 * 2**20


class DocumentInput(Request):
    """A document to store. Fields left out are taken from the text's front matter, if it has any."""

    source_id: SourceId
    """Names the document within its collection. Sending the same one again replaces the document."""
    title: Annotated[str, Field(max_length=1024)] = ""
    text: Annotated[str, Field(max_length=MAX_DOCUMENT_CHARACTERS)]
    """Markdown or plain text, which may make up to 20,000 chunks."""
    occurred_at: LocalTime | None = None
    """The document's date. By default, the one in its opening lines. Without one, it outdates nothing by itself."""
    url: Annotated[str, Field(max_length=4096)] | None = None
    source_type: Name | None = None
    """Your own name for its kind, such as `ticket`."""
    author: Name | None = None
    tags: Tags = Field(default_factory=list)
    metadata: Metadata = Field(default_factory=dict)
    """A document's tags and metadata, times the number of its chunks, may come to 16 MiB."""
    origin: SourceId | None = None
    """For loaders: the file that it was read from. A change of this alone makes no new version."""
    checksum: Name | None = None
    """For loaders: a fingerprint of that file, to skip it next time. A change of this alone makes no new version."""


class DocumentsInput(Request):
    """Documents to store in one collection."""

    model_config = example(
        scope="team", documents=[{"source_id": "runbook.md", "title": "Runbook", "text": "Restart the queue first."}]
    )

    scope: Name | None = None
    collection: Name = "default"
    documents: Annotated[list[DocumentInput], Field(min_length=1, max_length=MAX_DOCUMENTS)]


class RetireInput(Request):
    """When and why a document stopped being current, and what replaces it."""

    by: Name | None = None
    """The id of its successor, a document in the same scope."""
    at: Time | None = None
    """The default is the successor's date, or else now."""
    reason: Reason | None = None


class DocumentOutcome(Reply):
    """What storing one document did."""

    id: str
    source_id: str
    outcome: Literal["created", "updated", "unchanged"]


class Step(Reply):
    """Counts of chunks in one step of a run."""

    total: int
    done: int
    pending: int
    failed: int


class UnreadFile(Request):
    """A file that a loader could not read, and why."""

    source_id: SourceId
    cause: Reason


class FailuresInput(Request):
    """The files that a loader could not read."""

    model_config = example(scope="team", failures=[{"source_id": "scan.pdf", "cause": "it is not a valid PDF"}])

    scope: Name | None = None
    collection: Name = "default"
    run: Name | None = None
    """The id of the run that stored the other files. Left out, the failures make a run of their own."""
    failures: Annotated[list[UnreadFile], Field(min_length=1, max_length=MAX_DOCUMENTS)]


class RunFailure(Reply):
    """A document that could not be read, or for which a step failed."""

    source_id: str
    cause: str
    stored: bool
    """If true, a later step failed, and can be retried. If false, the file has to be fixed and sent again."""


class Run(Reply):
    """One ingestion, from the commit to the last vector and entity."""

    id: str
    scope: str
    collection: str
    status: Literal["running", "done", "failed"]
    created_at: datetime
    created: int
    updated: int
    unchanged: int
    failed: int = 0
    """How many documents could not be read, or have a failed step."""
    failures: list[RunFailure] = Field(default_factory=list)
    """The first 100 of them."""
    steps: dict[str, Step]
    """`index` writes vectors and keywords; `link` extracts entities and facts; `enrich` asks the LLM, if any."""
    errors: list[str] = Field(default_factory=list)


class RunPage(Page):
    runs: list[Run]


class DocumentsReply(Redacting):
    """What storing each document did, in the order sent, and the run that indexes them."""

    documents: list[DocumentOutcome]
    run: Run


class DocumentSummary(Reply):
    """A document without its text."""

    id: str
    scope: str
    collection: str
    source_id: str
    title: str
    author: str
    occurred_at: datetime | None = None
    utc_offset: UtcOffset | None = None
    """How many minutes `occurred_at` was ahead of UTC as it was given."""
    url: str | None = None
    source_type: str | None = None
    tags: list[str]
    metadata: dict[str, JsonValue]
    origin: str | None = None
    checksum: str | None = None
    status: DocumentStatus | None = None
    """As its front matter, opening lines or Status section give it."""
    valid_to: datetime | None = None
    """When it was retired: by its status, by a document that supersedes it, or by hand. It can still be found."""
    superseded_by: str | None = None
    """The id of the document that replaces it."""
    reason: str | None = None
    """Why it was retired."""
    version: int
    recorded_at: datetime
    retracted_at: datetime | None = None


class Document(DocumentSummary):
    """A document with its text, its current chunks and its links."""

    text: str
    chunks: list[Record]
    links_to: list[str]
    """The ids of the stored documents that it links to."""


class DocumentPage(Page):
    documents: list[DocumentSummary]


class Collection(Reply):
    """A named group of documents in a scope."""

    scope: str
    name: str
    documents: int


class CollectionPage(Page):
    collections: list[Collection]
