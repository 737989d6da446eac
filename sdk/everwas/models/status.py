"""The state of the service, of its models and of a caller's data."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from everwas.models.base import Name, Page, Reply, Request, example


class Health(Reply):
    """Whether the service can serve."""

    status: Literal["ok", "degraded"]
    version: str
    degraded: list[str] = Field(default_factory=list)
    """The search channels that are unavailable."""
    pending: int = 0
    """Background jobs that have yet to run, for all owners."""
    failed: int = 0
    """Jobs that failed repeatedly, and wait for a retry."""


class Usage(Reply):
    """The calls to language models that were made for the caller, and their tokens."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class Status(Reply):
    """Counts of the caller's data. While work is pending, those of a large store may lag by some seconds."""

    pending: int
    """Background jobs that have yet to run."""
    failed: int
    """Jobs that failed repeatedly. Their records are safe, and they can be retried."""
    records: int
    """Records that a search can find, retired memories included. System prompts and duplicates are left out."""
    indexed: int | None
    """How many of those are in the vector index, less any that failed. Null while the index cannot be reached."""
    entities: int
    facts: int
    errors: list[str] = Field(default_factory=list)
    """Some of the reasons why jobs failed."""
    llm: Usage = Field(default_factory=Usage)


class Retried(Reply):
    """How many failed jobs were queued again."""

    retried: int


class Scope(Reply):
    """A part of an owner's data. No entity or graph walk crosses from one to another."""

    name: str
    created_at: datetime


class ScopePage(Page):
    scopes: list[Scope]


Role = Literal["embedding", "extraction", "categorisation"]


class ModelChoice(Request):
    """A model for one role, in place of the one that the environment names."""

    model_config = example(provider="openai", model="nomic-embed-text", base_url="http://localhost:11434/v1")

    provider: Name
    """One of the role's `providers`, which `GET /v1/models` lists."""
    model: Annotated[str, Field(min_length=1, max_length=1024)] | None = None
    base_url: Annotated[str, Field(min_length=1, max_length=2048)] | None = None
    dimensions: Annotated[int, Field(ge=1, le=65_536)] | None = None
    """Only for embedding, with `openai`."""


class ModelState(Reply):
    """The model in one role. No credential is ever part of it."""

    role: Role
    name: str | None
    """The name of the model in use. Null if the role is switched off."""
    provider: str
    model: str | None = None
    base_url: str | None = None
    """Shown only to the admin key."""
    dimensions: int | None = None
    providers: list[str]
    """The providers that the admin may choose from."""
    chosen: bool
    """Whether the admin chose it, in place of the one that the environment names."""
    answers: bool | None
    """Whether it answered a trial within the last minute. Null if the role is switched off."""
    problem: str | None = None
    checking: bool = False
    """Whether a trial is still waiting for its answer. Ask again for the outcome."""


class Models(Reply):
    models: list[ModelState]
