"""History, conflicts, and the rules of retirement."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from everwas.models.base import LocalTime, Metadata, Name, Page, Reason, Redacting, Reply, Request, Tags, Text, example
from everwas.models.entities import Relation
from everwas.models.memories import Memory, Predicate
from everwas.models.records import Record


class History(Reply):
    """A memory's past on both time axes."""

    chain: list[Memory]
    """The memory, all that it replaced and all that replaced it, oldest first."""
    versions: list[Memory]
    """Its own states as Everwas has held them, oldest first."""
    duplicates: list[Memory]
    """The statements that repeat it."""


class Change(Reply):
    """One thing that happened to a memory or to a fact."""

    at: datetime
    event: Literal["began", "ended", "added", "revised", "deleted"]
    """`began` and `ended` on the axis `valid`; the others on `recorded`."""
    memory: Memory | None = None
    claim: Record | None = None
    """If only one of the memory's claims ended, that claim."""
    fact: Relation | None = None


class ChangePage(Page):
    changes: list[Change]


class Conflict(Reply):
    """Two current records that may not both be true."""

    id: str
    older: Record
    newer: Record
    older_claim: Record | None = None
    """The claim in doubt, if `older` makes several. Settling the conflict leaves the others alone."""
    newer_claim: Record | None = None
    score: float
    reason: str | None = None
    recorded_at: datetime


class ConflictPage(Page):
    conflicts: list[Conflict]


class ResolveInput(Request):
    """How to settle a conflict."""

    keep: Literal["older", "newer", "both"]
    """The side that stays true. The other is retired."""
    reason: Reason | None = None


class CheckInput(Request):
    """A statement to compare with the stored memories, without storing it."""

    model_config = example(scope="team", text="billing-api no longer depends on Postgres.")

    text: Text
    scope: Name | None = None
    """The default is `default`, as for a write."""
    occurred_at: LocalTime | None = None
    author: Name | None = None
    tags: Tags = Field(default_factory=list)
    metadata: Metadata = Field(default_factory=dict)
    """As for a write. With `tags`, it says whose memories the statement bears on."""


class Finding(Reply):
    """How a checked statement bears on one stored memory."""

    memory: Record
    claim: Record | None = None
    """The claim that it bears on, if the memory makes several."""
    relation: Literal["replaces", "replaced_by", "duplicate", "conflict"]
    score: float


class CheckReply(Redacting):
    """What storing a statement would do."""

    contradicts: bool
    """Whether any finding is more than a duplicate."""
    findings: list[Finding]


class Rules(Reply):
    """A scope's rules for retiring memories and facts."""

    auto_retire: bool
    """If false, a conflict opens wherever a memory would have been retired."""
    single_valued: list[str]
    """The predicates for which a subject has one object at a time."""


class RulesUpdate(Request):
    """The rules to change."""

    model_config = example(scope="team", single_valued=["lives_in", "works_at", "deployed_to"])

    scope: Name | None = None
    auto_retire: bool | None = None
    """If false, a conflict opens wherever a memory would have been retired. It applies to what is stored from now
    on."""
    single_valued: Annotated[list[Predicate], Field(max_length=500)] | None = None
    """The predicates for which a later object ends the earlier one. It replaces the list, and applies to the facts
    already stored too."""
