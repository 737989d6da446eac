"""Taking data out, putting it back, erasing it, and rebuilding its index."""

from typing import Annotated, Literal

from pydantic import Field

from everwas._models.base import Name, Redacting, Reply, Request, example

ExportKind = Literal["memories", "documents", "sessions", "code"]
Erasable = Literal["memory", "message", "document", "session", "scope"]
JSON_LINES = "application/x-ndjson"


class Imported(Redacting):
    """Counts are by the kind of line, such as `memory` or `session`."""

    dry_run: bool
    format: int
    """The file's version."""
    scopes: int
    added: dict[str, int] = Field(default_factory=dict)
    """In a dry run, all that the file holds."""
    unchanged: dict[str, int] = Field(default_factory=dict)
    differing: dict[str, int] = Field(default_factory=dict)
    """What was already here in another state, and was left as it is."""


class EraseInput(Request):
    model_config = example(type="session", id="support-7", scope="team", dry_run=True)

    type: Erasable
    id: Name
    """For a session or a scope, its name."""
    scope: Name | None = None
    """A session's."""
    dry_run: bool = False


class Erased(Reply):
    dry_run: bool
    counts: dict[str, int] = Field(default_factory=dict)
    """By kind, such as `memory`, `message` or `key`. Their versions, facts and vectors go with them."""


class Purged(Reply):
    purged: bool
    """False if nothing had been erased since the last purge."""
    unmanaged: list[str] = Field(default_factory=list)
    """The stores whose files are out of the service's reach: `neo4j`, `vectors` or both."""


class RebuildInput(Request):
    model_config = example(dry_run=True)

    batch_size: Annotated[int, Field(ge=1, le=2048)] | None = None
    """Records to embed at once. Like `concurrency`, it holds until the service stops."""
    concurrency: Annotated[int, Field(ge=1, le=32)] | None = None
    dry_run: bool = False


class IndexState(Reply):
    """The vector index of the whole instance."""

    model: str | None
    """The embedder in the settings."""
    serving: str | None
    """The one that answers searches. It is the one before, until every record has its new vectors."""
    rebuilding: bool
    pending: int
    """Records that the rebuild has yet to index, failed ones included."""
    failed: int
    stalled: bool = False
    """Whether the rebuild has only failing work left. Asking for a rebuild tries that again."""
    errors: list[str] = Field(default_factory=list)
    """Some of the reasons why the index is not complete."""
    queued: int = 0
    """Records that this call added to it, or would."""
