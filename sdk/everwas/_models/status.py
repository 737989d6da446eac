"""The state of the service and of a caller's data."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from everwas._models.base import Page, Reply


class Health(Reply):
    """Whether the service can serve."""

    status: Literal["ok", "degraded"]
    version: str
    degraded: list[str] = Field(default_factory=list)
    """The search channels that are unavailable."""
    pending: int = 0
    """Steps of background work that are owed, for all owners."""
    failed: int = 0
    """Steps that failed repeatedly, and wait for a retry."""


class Usage(Reply):
    """What language models have been asked on the caller's behalf."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class Status(Reply):
    """Counts of the caller's data. While work is pending, those of a large store may lag by some seconds."""

    pending: int
    """Steps of background work that are still owed."""
    failed: int
    """Steps that failed repeatedly. Their records are safe, and they can be retried."""
    records: int
    """Records that a search can find, retired memories included. System prompts and duplicates are left out."""
    indexed: int | None
    """How many of those are in the vector index, less any that failed. Null while the index cannot be reached."""
    entities: int
    facts: int
    errors: list[str] = Field(default_factory=list)
    """Some of the reasons why steps failed."""
    llm: Usage = Field(default_factory=Usage)


class Retried(Reply):
    retried: int


class Scope(Reply):
    """A part of an owner's data. No entity or graph walk crosses from one to another."""

    name: str
    created_at: datetime


class ScopePage(Page):
    scopes: list[Scope]
