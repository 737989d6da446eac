"""The categories into which a scope's memories are sorted."""

from typing import Annotated, Literal

from pydantic import Field

from everwas._models.base import Name, NotBlank, Page, Reply, Request, example
from everwas._models.patterns import in_words

Description = Annotated[str, Field(min_length=1, max_length=2000), NotBlank]
Icon = Annotated[
    str,
    Field(pattern=r"^[a-z0-9]+(-[a-z0-9]+)*$", max_length=64),
    in_words("use the name of a Lucide icon, in lower case with hyphens, such as map-pin"),
]


class Category(Reply):
    """A named group of memories."""

    id: str
    scope: str
    name: str
    description: str
    icon: str | None = None
    memories: int
    """How many current memories are in it."""


class CategoryPage(Page):
    categories: list[Category]
    sorted_by_llm: bool = False
    """Whether sorting a memory takes a call to a language model."""


class CategoryInput(Request):
    model_config = example(scope="team", name="Operations", description="Servers, deploys and outages", icon="server")

    scope: Name | None = None
    name: Name
    """Unique within the scope, whatever its case."""
    description: Description
    """What belongs in it. Memories are sorted by this."""
    icon: Icon | None = None
    """The name of a Lucide icon."""


class CategoryUpdate(Request):
    name: Name | None = None
    description: Description | None = None
    icon: Icon | None = None


class SortInput(Request):
    model_config = example(scope="team", which="unsorted")

    scope: Name | None = None
    which: Literal["unsorted", "automatic", "all"] = "unsorted"
    """`automatic` is every memory but those whose category was chosen by hand."""


class Queued(Reply):
    """Work that is done once `pending` is 0."""

    queued: int
