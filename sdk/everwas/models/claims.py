"""Claims, the things that a text asserts, and the reader that finds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, Self, runtime_checkable

from everwas.models.base import Kind

Standing = Literal[
    "state", "change", "event", "rule", "plan", "goal", "next", "blocker", "risk", "done", "passing", "guess"
]
"""How a claim is meant. A `change` begins or ends a `state`, an `event` ends nothing, and a `rule` is a standing
instruction. A `goal` is a question, a request or a wish, and what is `passing` is true only for the moment."""
LASTING: frozenset[Standing] = frozenset({"state", "change", "event", "rule", "plan"})
"""The standings that outlive a session."""

PersonalTopic = Literal[
    "identity",
    "home",
    "job",
    "education",
    "family",
    "partner",
    "friends",
    "pets",
    "health",
    "food",
    "fitness",
    "hobby",
    "media",
    "travel",
    "transport",
    "money",
    "belongings",
    "routine",
    "style",
]
Topic = Literal[
    PersonalTopic,
    "stack",
    "data",
    "infra",
    "config",
    "testing",
    "code",
    "process",
    "team",
    "schedule",
    "business",
    "security",
    "bug",
    "world",
]

Subject = Literal["me", "user", "work", "other"]
"""Whom a claim is about. `me` is its author and what is theirs, `user` is "the user" as an agent writes it, and `work`
is the project that all authors share."""

Role = Literal["user", "assistant", "memory", "document"]


@dataclass(frozen=True, slots=True)
class Utterance:
    """A text to read."""

    text: str
    role: Role
    before: str = ""
    """The turn that it follows. Only its end is read."""


@dataclass(frozen=True, slots=True)
class Claim:
    """One thing that a text asserts."""

    text: str
    """Its words, after any that it borrows to stand alone: a shared subject, or the question that it answers."""
    start: int
    """Its own words are `utterance.text[start:end]`."""
    end: int
    standing: Standing
    topic: Topic
    subject: Subject
    kind: Kind
    name: str | None = None
    """The person or system that it is about, as the text names them."""
    confidence: float = 1.0
    """How likely it is to be a claim that lasts, if its standing does, or else one that does not."""


CONTEXT_CHARACTERS = 180


class Context(NamedTuple):
    """Where a claim stands in its turn."""

    before: str
    """What leads up to it. Only the last `CONTEXT_CHARACTERS` count."""
    words: str
    """Its own words there."""


class ClaimInContext(str):
    """A claim's text, for a judge. The built-in one reads `before` and `words`, as what it borrows may be wrong."""

    before: str
    words: str

    def __new__(cls, text: str, context: Context | None = None) -> Self:
        self = super().__new__(cls, text)
        self.before, self.words = "", text
        # A text that was reworded since stands alone.
        if context and (bare := text.rstrip(".。")).endswith(words := context.words.rstrip(".。")):
            self.before = context.before[-CONTEXT_CHARACTERS:].strip()
            if bare.removesuffix(words).rstrip(": ") in self.before:
                self.words = words
        return self


@runtime_checkable
class ClaimReader(Protocol):
    """Finds the claims of texts."""

    def read(self, utterances: Sequence[Utterance]) -> Sequence[Sequence[Claim]]:
        """Return each one's claims, in order and without overlaps.

        A memory has at least one, and every sentence of it is in one. If there is only one, it is the whole text.
        """
