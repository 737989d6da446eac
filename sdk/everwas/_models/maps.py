"""A piece of the graph, for drawing."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from everwas._models.base import Name, Reply, Request, Time, example


class MapInput(Request):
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
    """What is believed today, retired or not. The times say how it looked on any day."""

    nodes: list[MapNode]
    edges: list[MapEdge]
    truncated: bool
    """Whether the limit left some nodes out."""
