"""The parts that users can replace from settings. All are synchronous and may be called from any thread."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, runtime_checkable

if TYPE_CHECKING:
    from everwas.models.memories import NewMemory

Item = TypeVar("Item")


@runtime_checkable
class Embedder(Protocol):
    """Turns texts into vectors that are compared by cosine."""

    @property
    def name(self) -> str:
        """Identifies the vector space. When it changes, every record is embedded again."""

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Sequence[Sequence[float]]:
        """Return one vector for each text, in order. Raise `Unavailable` to be tried again later."""


@runtime_checkable
class Reranker(Protocol):
    """Judges how well each text answers a query."""

    def score(self, query: str, texts: Sequence[str]) -> Sequence[float]:
        """Return one score from 0 to 1 for each text, in order. Higher is better."""


@dataclass(frozen=True, slots=True)
class Lead:
    """A way from one of a search's best hits to another record."""

    seed: str
    record: str
    weight: float
    """From 0 to 1. A record about a rare entity that the seed names gets about 0.8, and a mere mention 0.4."""
    edge: str = "LEADS_TO"
    """What `explain` calls the step."""


class GraphReader(Protocol):
    def __call__(self, statement: str, /, **parameters: Any) -> list[dict[str, Any]]:
        """Run a reading Cypher statement. It must use `$owner`, which is bound to the caller's."""


@runtime_checkable
class GraphExpander(Protocol):
    """Adds ways through the graph to those that Everwas knows."""

    def expand(self, seeds: Sequence[str], read: GraphReader) -> Iterable[Lead]:
        """Called once a hop, with a few record ids. A record that the search may not show is dropped afterwards."""


@runtime_checkable
class Judge(Protocol):
    """Judges what a newer statement does to an older one."""

    def compare(self, pairs: Sequence[tuple[str, str]]) -> Sequence[Sequence[float]]:
        """For each (older, newer), the probabilities that the newer replaces it, repeats it, or coexists with it."""


@dataclass(frozen=True, slots=True)
class Passage:
    """A record's text, with what is needed to resolve its pronouns."""

    text: str
    author: str | None = None
    """Who "I" is. None when "I" should yield no fact, as in an assistant's turn."""
    title: str | None = None
    """The title of the document that it comes from."""


@dataclass(frozen=True, slots=True)
class ExtractedEntity:
    """Something that a passage names."""

    name: str
    type: str = "concept"
    """person, organisation, place, event, tool, concept, goal, obstacle, domain, strategy or emotion.

    Anything else is stored as concept.
    """
    aliases: tuple[str, ...] = ()
    """Other names that the passage gives it and that are safe to use across the whole scope."""


@dataclass(frozen=True, slots=True)
class ExtractedFact:
    """A relation that a passage states between two entities, given by name."""

    subject: str
    predicate: str
    """Lower snake case, such as `works_at`."""
    object: str
    evidence: str = ""
    """The sentence that states it."""
    since: datetime | None = None
    """When it began to hold, if the passage says. Timezone-aware."""
    until: datetime | None = None
    """When it stopped holding, if the passage says."""


@dataclass(frozen=True, slots=True)
class Extraction:
    """All that was found in one passage."""

    entities: tuple[ExtractedEntity, ...] = ()
    facts: tuple[ExtractedFact, ...] = ()


@runtime_checkable
class Extractor(Protocol):
    """Finds entities and facts."""

    def extract(self, passages: Sequence[Passage]) -> Sequence[Extraction]:
        """Return one extraction for each passage, in order."""


@runtime_checkable
class TokenCounter(Protocol):
    """Counts tokens as the model that reads a prompt would."""

    def count(self, text: str) -> int:
        """The number of tokens in a text."""


@dataclass(frozen=True, slots=True)
class Turn:
    """What one chat message says, whatever its provider's format, without secrets or recalled context."""

    role: Literal["user", "assistant", "tool"]
    text: str
    author: str | None = None
    """The speaker's name, if the message gave one."""
    calls: tuple[tuple[str, str], ...] = ()
    """The tools that it calls: each one's name, and its arguments as JSON."""


@runtime_checkable
class Summariser(Protocol):
    """Writes the summary that stands in a prompt for a chat's older turns."""

    def summarise(self, previous: str | None, turns: Sequence[Turn], max_tokens: int) -> str:
        """Fold the turns into the summary of those before them. There may be any number, or none."""


@dataclass(frozen=True, slots=True)
class Pattern:
    """Something seen repeatedly. It is stored as one observation, linked to its cases."""

    id: str
    """The same on every run, so that new cases update the observation."""
    text: str
    cases: Sequence[str]
    """The `source_id` of each memory that shows it."""


@runtime_checkable
class Learner(Protocol[Item]):
    """Turns what happened somewhere into memories. Items are whatever suits it, such as commits or files.

    It runs in `everwas learn`, so it may read the user's files.
    """

    @property
    def source(self) -> str:
        """A short name, such as `git`. It tags the memories, and picks the learner on the command line."""

    def fetch(self, path: Path, since: datetime) -> Iterable[Item]:
        """What has happened since then, in the file or folder given. It may repeat what an earlier run fetched."""

    def extract(self, item: Item) -> Iterable["NewMemory"]:
        """The memories in one item. Each needs a lasting `source_id`, by which it is stored only once."""

    def detect_patterns(self, memories: Sequence["NewMemory"]) -> Iterable[Pattern]:
        """What recurs in all that the scope holds from this source, oldest first. Earlier runs count too."""
