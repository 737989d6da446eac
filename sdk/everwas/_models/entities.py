"""Entities and the facts between them."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from everwas._models.base import Name, Page, Reply, Request
from everwas._models.memories import EntityName


class Entity(Reply):
    """A person, place, tool or other named thing. It belongs to one scope."""

    id: str
    scope: str
    name: str
    type: str
    aliases: list[str] = Field(default_factory=list)
    mentions: int
    """How many records name it. With no `as_of` or `known_at`, retired memories count too."""


class Relation(Reply):
    """A fact between two entities, as one record states it."""

    id: str
    subject: str
    predicate: str
    object: str
    subject_id: str
    object_id: str
    source: str
    """The id of the record that states it."""
    evidence: str
    author: str
    valid_from: datetime
    valid_to: datetime | None = None
    superseded_by: str | None = None
    """The id of the record that ended it."""
    reason: str | None = None
    """Why it ended."""
    recorded_at: datetime
    retracted_at: datetime | None = None


class EntityPage(Page):
    entities: list[Entity]


class RelationPage(Page):
    relations: list[Relation]


class Neighbour(Entity):
    hops: int
    """How many facts away it is."""


class Neighbourhood(Reply):
    """The entities within some facts of one entity, nearest first, and the facts that lead to them."""

    entity: Entity
    neighbours: list[Neighbour]
    relations: list[Relation]
    truncated: bool
    """Whether the limit left some out."""


class AliasInput(Request):
    name: EntityName


class EntityMergeInput(Request):
    into: Name
    """The id of the entity that remains."""


class EntitySplitInput(Request):
    name: EntityName
    """The new entity's name. Without `records`, one of this entity's aliases."""
    records: Annotated[list[Name], Field(max_length=1000)] = Field(default_factory=list)
    """The ids of the records that mean the new entity where they now name this one."""
