"""Entities, the facts between them, and maps of the graph."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from everwas.models.base import Name, Page, Reply, Request, Time, example
from everwas.models.memories import EntityName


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
    """An entity that facts connect to another."""

    hops: int
    """How many facts away it is."""


class Neighbourhood(Reply):
    """The entities near one entity, nearest first, and the facts that lead to them."""

    entity: Entity
    neighbours: list[Neighbour]
    relations: list[Relation]
    truncated: bool
    """Whether the limit left some out."""


class AliasInput(Request):
    """Another name for an entity."""

    name: EntityName


class EntityMergeInput(Request):
    """The entity to merge another into."""

    into: Name
    """The id of the entity that remains."""


class EntitySplitInput(Request):
    """The entity to split off another."""

    name: EntityName
    """The new entity's name. Without `records`, one of this entity's aliases."""
    records: Annotated[list[Name], Field(max_length=1000)] = Field(default_factory=list)
    """The ids of the records that mean the new entity where they now name this one."""


class MapInput(Request):
    """Which part of the graph to draw."""

    model_config = example(scope="team")

    scope: Name | None = None
    around: Name | None = None
    """The id of a record or entity, to get its neighbours. Left out, the map is an overview."""
    shown: Annotated[list[Name], Field(max_length=1000)] = Field(default_factory=list)
    """The ids of the nodes that you have. They are not sent again, but their edges to the new ones are."""
    ids: Annotated[list[Name], Field(max_length=1000)] | None = None
    """Draw just these nodes, as they are now. Any that is deleted, or that nothing names any more, is left out."""
    as_of: Time | None = None
    """Choose among what had begun by then."""
    limit: Annotated[int, Field(ge=1, le=300)] = 100
    """The most nodes to add."""


class MapNode(Reply):
    """A record or an entity."""

    id: str
    kind: Literal["entity", "memory", "message", "chunk"]
    type: str | None = None
    """An entity's type, or a memory's kind."""
    owner: str
    scope: str
    label: str
    """A name or title, or the start of a text."""
    degree: int
    """How many edges it has, drawn or not."""
    valid_from: datetime | None = None
    """For an entity, the earliest among the first 200 records that name it."""
    valid_to: datetime | None = None


class MapEdge(Reply):
    """A fact, a record's mention of an entity, or a link between memories."""

    id: str
    kind: Literal["fact", "mention", "link"]
    label: str
    source: str
    target: str
    valid_from: datetime
    valid_to: datetime | None = None
    record: str | None = None
    """For a fact, the id of the record that states it."""
    evidence: str | None = None
    """The words in which it does."""
    author: str | None = None


class Map(Reply):
    """A part of the graph, with what is retired too. The times of its nodes and edges say how it looked on any day."""

    nodes: list[MapNode]
    edges: list[MapEdge]
    truncated: bool
    """Whether the limit left some nodes out."""
