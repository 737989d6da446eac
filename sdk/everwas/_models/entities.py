"""Entities and the facts between them."""

from datetime import datetime

from pydantic import Field

from everwas._models.base import Page, Reply


class Entity(Reply):
    """A person, place, tool or other named thing. It belongs to one scope."""

    id: str
    scope: str
    name: str
    type: str
    aliases: list[str] = Field(default_factory=list)
    mentions: int
    """How many current records name it."""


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
