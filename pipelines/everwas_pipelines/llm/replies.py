"""The shapes that a model must reply in. Their names and docstrings are sent to it."""

from functools import lru_cache
from typing import Literal

from pydantic import BaseModel, Field, create_model

from everwas.models.base import Kind

ENTITY_TYPES = (
    *("person", "organisation", "place", "event", "tool", "concept"),
    *("goal", "obstacle", "domain", "strategy", "emotion"),
)
LESSON_KINDS: tuple[Kind, ...] = ("preference", "decision", "fact")
Verdict = Literal["replaces", "duplicate", "coexists", "unsure"]


class Entity(BaseModel):
    name: str
    # Offered but not enforced: one odd type must not cost the whole reply.
    type: str = Field(json_schema_extra={"enum": [*ENTITY_TYPES]})


class Date(BaseModel):
    words: str
    date: str


class Fact(BaseModel):
    evidence: str
    subject: str
    predicate: str
    object: str
    since: Date | None = None
    until: Date | None = None


class Findings(BaseModel):
    """The entities that the text names and the facts that it states."""

    entities: list[Entity]
    facts: list[Fact]


class Settlement(BaseModel):
    """What the newer statement does to the older."""

    verdict: Verdict


class Choice(BaseModel):
    category: str | None


class CitedAnswer(BaseModel):
    """The answer, and the numbers of the records that it rests on."""

    answer: str
    cited: list[int]


class Checkpoint(BaseModel):
    """The summary of the chat so far."""

    summary: str


class OpenItem(BaseModel):
    text: str
    turn: int


class Lesson(BaseModel):
    text: str
    turn: int
    kind: str = Field(json_schema_extra={"enum": [*LESSON_KINDS]})
    importance: int = 3


class Debrief(BaseModel):
    """What the session leaves behind."""

    summary: str
    what: str
    next: list[OpenItem]
    blockers: list[OpenItem]
    artifacts: list[str]
    memories: list[Lesson]
    closed: list[int]


@lru_cache(maxsize=64)
def choice_of(names: tuple[str, ...]) -> type[Choice]:
    """A `Choice` whose schema lists the names, for servers that constrain a model to its schema."""
    offered = Field(json_schema_extra={"anyOf": [{"type": "string", "enum": [*names]}, {"type": "null"}]})
    return create_model(
        "Choice", __base__=Choice, __doc__="The category that fits the text.", category=(str | None, offered)
    )
