"""The models that a service uses."""

from typing import Annotated, Literal

from pydantic import Field

from everwas._models.base import Name, Reply, Request, example

Role = Literal["embedding", "extraction", "categorisation"]


class ModelChoice(Request):
    model_config = example(provider="openai", model="nomic-embed-text", base_url="http://localhost:11434/v1")

    provider: Name
    """One of the role's `providers`."""
    model: Annotated[str, Field(min_length=1, max_length=1024)] | None = None
    base_url: Annotated[str, Field(min_length=1, max_length=2048)] | None = None
    dimensions: Annotated[int, Field(ge=1, le=65_536)] | None = None
    """Only for embedding, with `openai`."""


class ModelState(Reply):
    """The model in one role. No credential is ever part of it."""

    role: Role
    name: str | None
    """What does the work. Null if nothing does."""
    provider: str
    model: str | None = None
    base_url: str | None = None
    """Only the admin key is told."""
    dimensions: int | None = None
    providers: list[str]
    """Those that the admin may choose."""
    chosen: bool
    """Whether the admin's choice stands in for the service's environment."""
    answers: bool | None
    """Whether it answered a trial within the last minute. Null if nothing does the work."""
    problem: str | None = None
    checking: bool = False
    """Whether a trial is still waiting for its answer. Ask again for the outcome."""


class Models(Reply):
    models: list[ModelState]
