"""Exports, backups, erasure, feedback, upkeep jobs and their schedules."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from everwas.models.base import Name, NotBlank, Page, Reason, Redacting, Reply, Request, Share, Time, example

# Taking data out, putting it back, erasing it, and rebuilding its index.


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


# Feedback, the jobs that keep memory useful as it ages, and their schedules.


Days = Annotated[float, Field(ge=0, le=36_500)]
Action = Literal["archived", "merged", "weakened", "conflict", "expired", "exported", "deleted"]

ITEMS_REPORTED = 200


class FeedbackInput(Request):
    """With neither `ids` nor `search`, it is about the hits of this key's last search."""

    model_config = example(verdict="good")

    verdict: Literal["good", "bad"]
    ids: Annotated[list[Name], Field(min_length=1, max_length=500)] | None = None
    search: Name | None = None
    """The `id` in a search's reply."""
    dry_run: bool = False

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        if self.ids and self.search:
            raise ValueError("give `ids` or `search`, not both")
        return self


class Rating(Reply):
    id: str
    text: str
    """Its start."""
    counted: bool
    """False if this key has already said the same of it today."""
    strength: float
    """Afterwards. A new memory has about 1."""


class Feedback(Reply):
    dry_run: bool
    ratings: list[Rating]


class UpkeepInput(Request):
    scope: Name | None = None
    """By default, all that the key may use."""
    dry_run: bool = False
    """Only report what would be done."""


class DecayInput(UpkeepInput):
    model_config = example(scope="team", dry_run=True)

    unused_days: Days = 90
    """How long a memory must have been neither recalled nor changed."""
    min_uses: Annotated[int, Field(ge=1, le=10**9)] = 3
    """A memory that has been recalled this often stays."""


class ConsolidateInput(DecayInput):
    decay: bool = True
    similarity: Share = 0.85
    """The cosine from which two memories may overlap."""


class CommitMessage(Request):
    message: Annotated[str, Field(max_length=10_000)]
    at: Time


class WeakenInput(UpkeepInput):
    """One of: a `pattern` with its `reason`, `commits`, or a `folder`."""

    model_config = example(scope="team", pattern="Jenkins", reason="We moved to GitHub Actions.", dry_run=True)

    pattern: Annotated[str, Field(min_length=1, max_length=200), NotBlank] | None = None
    """Whole words, in any case. `*` stands for the rest of a word."""
    reason: Reason | None = None
    before: Time | None = None
    """Only what was said before then. The default is now."""
    commits: Annotated[list[CommitMessage], Field(max_length=10_000)] | None = None
    folder: Annotated[str, Field(min_length=1, max_length=4096)] | None = None
    """The name or path of one of the owner's registered folders, whose commits the service reads itself."""
    days: Days = 7
    """How far back to read the folder's commits."""

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        given = [each for each in (self.pattern, self.commits, self.folder) if each is not None]
        if len(given) != 1 or (self.pattern and not self.reason):
            raise ValueError("give a `pattern` and a `reason`, or else `commits`, or else a `folder`")
        if self.pattern and not any(map(str.isalnum, self.pattern)):
            raise ValueError("a `pattern` needs a letter or a digit")
        return self


class ExpireInput(UpkeepInput):
    model_config = example(scope="team", days=365, dry_run=True)

    days: Days
    """How long ago a session must last have been active."""
    keep_memories: bool = True
    """Whether its summary and the memories distilled from it stay."""


class SaveInput(UpkeepInput):
    model_config = example(scope="team", dry_run=True)

    kind: ExportKind | None = None
    kept: Annotated[int, Field(ge=1, le=1000)] | None = None
    """Once the new one is whole, delete all but this many exports of this scope and kind."""


class UpkeepItem(Reply):
    """Something that a job did or found."""

    action: Action
    id: str | None
    """A memory's, conflict's or session's. Null for an export, and for a merged memory in a dry run."""
    scope: str
    text: str
    """Its start, or an export's path within the backup folder."""
    related: list[str] = Field(default_factory=list)
    """The ids of a merge's sources, or of a conflict's two sides."""
    reason: str | None = None


class UpkeepReport(Reply):
    dry_run: bool
    examined: int = 0
    """Memories; for `expire` sessions, and for `export` lines."""
    counts: dict[Action, int] = Field(default_factory=dict)
    items: list[UpkeepItem] = Field(default_factory=list)
    """The first 200 of each action."""


JobName = Literal["decay", "consolidate", "invalidate", "expire", "export"]


class ScheduleInput(Request):
    model_config = example(job="consolidate", every_hours=24, options={"scope": "team"})

    job: JobName
    every_hours: Annotated[float, Field(ge=0.01, le=100_000)]
    options: dict[str, object] = Field(default_factory=dict)
    """The body of the job's own route."""


class Schedule(Reply):
    """A job that the service runs by itself, as the key that set it."""

    name: str
    job: JobName
    every_hours: float
    options: dict[str, object]
    next_at: datetime
    last_at: datetime | None = None
    counts: dict[Action, int] | None = None
    """From the last run's report."""
    error: str | None = None
    """Why the last run failed."""


class Chore(Reply):
    """A job that the operator's settings schedule."""

    name: str
    every_hours: float
    next_at: datetime
    last_at: datetime | None = None
    error: str | None = None
    """Why the last run failed."""


class Chores(Reply):
    chores: list[Chore]


class SchedulePage(Page):
    schedules: list[Schedule]
