"""Exports, backups, erasure, feedback, upkeep jobs and their schedules."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from everwas.models.base import Name, NotBlank, Page, Reason, Redacting, Reply, Request, Share, Time, example

ExportKind = Literal["memories", "documents", "sessions", "code"]
Erasable = Literal["memory", "message", "document", "session", "scope"]
JSON_LINES = "application/x-ndjson"


class Imported(Redacting):
    """What an import or a restore did. Counts are by the kind of line, such as `memory` or `session`."""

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
    """What to remove for good."""

    model_config = example(type="session", id="support-7", scope="team", dry_run=True)

    type: Erasable
    id: Name
    """Its id, or for a session or a scope its name."""
    scope: Name | None = None
    """For a session, the scope that it is in."""
    dry_run: bool = False
    """Only count what would go."""


class Erased(Reply):
    """What an erasure removed, or in a dry run would remove."""

    dry_run: bool
    counts: dict[str, int] = Field(default_factory=dict)
    """By kind, such as `memory`, `message` or `key`. Their versions, facts and vectors go with them."""


class Purged(Reply):
    """What a purge did."""

    purged: bool
    """False if nothing had been erased since the last purge."""
    unmanaged: list[str] = Field(default_factory=list)
    """The stores whose files are out of the service's reach: `neo4j`, `vectors` or both."""


class RebuildInput(Request):
    """How to build the vector index again."""

    model_config = example(dry_run=True)

    batch_size: Annotated[int, Field(ge=1, le=2048)] | None = None
    """Records to embed at once. Like `concurrency`, it holds until the service stops."""
    concurrency: Annotated[int, Field(ge=1, le=32)] | None = None
    """Batches to embed at once."""
    dry_run: bool = False
    """Only count the records that would be indexed."""


class IndexState(Reply):
    """The vector index of the whole instance."""

    model: str | None
    """The embedder in the settings."""
    serving: str | None
    """The embedder that answers searches. After a change it is the old one, until every record has its new vectors."""
    rebuilding: bool
    """True until every record is indexed. One that fails holds it open, until a retry succeeds or the record is
    deleted."""
    pending: int
    """Records that the rebuild has yet to index, failed ones included."""
    failed: int
    stalled: bool = False
    """Whether the rebuild has only failing work left. Asking for a rebuild tries that again."""
    errors: list[str] = Field(default_factory=list)
    """Some of the reasons why the index is not complete."""
    queued: int = 0
    """Records that this call added to the rebuild, or in a dry run would add."""


Days = Annotated[float, Field(ge=0, le=36_500)]
Action = Literal["archived", "merged", "weakened", "conflict", "expired", "exported", "deleted"]

ITEMS_REPORTED = 200


class FeedbackInput(Request):
    """A vote on some records. With neither `ids` nor `search`, it is on the hits of this key's last search."""

    model_config = example(verdict="good")

    verdict: Literal["good", "bad"]
    ids: Annotated[list[Name], Field(min_length=1, max_length=500)] | None = None
    """The records to vote on. Messages, chunks and code take votes too."""
    search: Name | None = None
    """The `id` in a search's reply, which is kept for a day."""
    dry_run: bool = False

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        if self.ids and self.search:
            raise ValueError("give `ids` or `search`, not both")
        return self


class Rating(Reply):
    """The effect of a vote on one record."""

    id: str
    text: str
    """The start of its text."""
    counted: bool
    """False if this key has already given it the same vote today."""
    strength: float
    """Its strength after the vote. A new memory has about 1."""


class Feedback(Reply):
    """The effect of a vote on each record."""

    dry_run: bool
    ratings: list[Rating]


class UpkeepInput(Request):
    """What every upkeep job takes."""

    scope: Name | None = None
    """By default, all that the key may use."""
    dry_run: bool = False
    """Only report what would be done."""


class DecayInput(UpkeepInput):
    """Which memories to archive."""

    model_config = example(scope="team", dry_run=True)

    unused_days: Days = 90
    """How long a memory must have been neither recalled nor changed. Days count from when it was stored, however old
    its date."""
    min_uses: Annotated[int, Field(ge=1, le=10**9)] = 3
    """A memory that has been recalled this often stays."""


class ConsolidateInput(DecayInput):
    """Which memories to archive and merge."""

    decay: bool = True
    """Whether to archive unused memories too."""
    similarity: Share = 0.85
    """The cosine from which two memories may overlap."""


class CommitMessage(Request):
    """A git commit's message and time."""

    message: Annotated[str, Field(max_length=10_000)]
    at: Time


class WeakenInput(UpkeepInput):
    """Which memories to weaken. Give a `pattern` with its `reason`, or `commits`, or a `folder`."""

    model_config = example(scope="team", pattern="Jenkins", reason="We moved to GitHub Actions.", dry_run=True)

    pattern: Annotated[str, Field(min_length=1, max_length=200), NotBlank] | None = None
    """Whole words, in any case. `*` stands for the rest of a word."""
    reason: Reason | None = None
    """Why it is no longer used. Hits show it."""
    before: Time | None = None
    """Only what was said before then. The default is now."""
    commits: Annotated[list[CommitMessage], Field(max_length=10_000)] | None = None
    """A subject such as "Migrate from X to Y" or "Drop X" weakens what was said of X before that commit, unless it also
    names Y."""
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
    """Which sessions to erase."""

    model_config = example(scope="team", days=365, dry_run=True)

    days: Days
    """How long ago a session must last have been active, by its messages' dates."""
    keep_memories: bool = True
    """Whether its summary and the memories distilled from it stay."""


class SaveInput(UpkeepInput):
    """An export for the service to keep, under `exports/OWNER/SCOPE/KIND` in its backup folder."""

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
    """The start of its text, or an export's path within the backup folder."""
    related: list[str] = Field(default_factory=list)
    """The ids of a merge's sources, or of a conflict's two sides."""
    reason: str | None = None


class UpkeepReport(Reply):
    """What an upkeep job did, or in a dry run would do."""

    dry_run: bool
    examined: int = 0
    """How many memories it read: for `expire` sessions, and for `export` lines."""
    counts: dict[Action, int] = Field(default_factory=dict)
    items: list[UpkeepItem] = Field(default_factory=list)
    """The first 200 of each action."""


JobName = Literal["decay", "consolidate", "invalidate", "expire", "export"]


class ScheduleInput(Request):
    """An upkeep job to run at intervals."""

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
    """A job that the operator's settings schedule: backups, reindexing or retention."""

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
