"""What the rest of Everwas asks of a vector index. Each record is one point."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, runtime_checkable

from everwas.selection import Selection

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Vectors = NDArray[np.float32]
else:
    # The client can be installed without NumPy.
    Vectors = Any
Terms = Mapping[int, float]
"""A sparse vector: a weight for each 32-bit term id. The index adds the IDF."""


class Card(NamedTuple):
    """The little that ranking needs to know about a record, kept beside its vectors."""

    id: str
    type: str
    parent: str
    """The id of its session or document, or its own."""
    speaker: str | None
    """The author of a message."""
    role: str | None
    words: int
    when: float
    """Seconds since the epoch. `Selection.since` and `until` are compared with it."""
    dated: bool
    """Whether `when` was given, rather than being the time of storing."""
    before: Sequence[str]
    """The ids of up to two records before it, nearest first."""
    after: Sequence[str]
    cues: Sequence[int] = ()
    """For a message, some counts in its wording and its place in the session."""
    utc_offset: int | None = None
    """The record's, in minutes."""
    tells_of: Sequence[float] = ()
    """The start and end of the earlier days that its text names, in seconds on its writer's wall clock."""
    origin: str | None = None
    """For a memory that was made of a turn and still has its words, the turn's id."""


@dataclass(frozen=True, slots=True)
class Dense:
    """A record's embedding: one row for each window of its text. The nearest row counts."""

    fingerprint: str
    """Of the text that was embedded, so that an unchanged text is not embedded again."""
    rows: Vectors


@dataclass(frozen=True, slots=True)
class Entry:
    """All that the index holds about one record."""

    owner: str
    scope: str
    card: Card
    current: bool
    """False once retracted. Only a selection with `known_at` sees it then."""
    collection: str | None
    session: str | None
    tags: Sequence[str]
    facets: Sequence[str]
    terms: Terms
    context: Terms
    """Its terms together with its neighbours'. For code, the names of its definition."""
    dense: Dense | None
    traits: Sequence[str] = ()
    ended: bool = False
    """Whether `valid_to` has passed, or it is archived. Only a selection of another time than now sees it then."""
    valid_from: float = 0
    valid_to: float | None = None
    first_recorded: float = 0
    outgoing: tuple[str, Dense] | None = None
    """The name of the model before, and its embedding, while that still answers searches."""


@dataclass(frozen=True, slots=True)
class Probe:
    """One ranked list to ask for."""

    field: Literal["dense", "terms", "context"]
    query: Vectors | Terms
    limit: int
    among: Sequence[str] | None = None
    """Score only the records with these ids."""


class Match(NamedTuple):
    card: Card
    score: float


@runtime_checkable
class VectorIndex(Protocol):
    """Safe to share between threads. Every method raises `Unavailable` when the engine cannot be reached.

    An index is opened for one embedding model, and sees only the dense vectors that were made by it.
    It holds today's belief, so for a selection with `known_at` it admits more than it should.
    """

    def upsert(self, entries: Sequence[Entry]) -> None:
        """Replace these records' points. They are durable and searchable on return."""

    def delete(self, owner: str, ids: Sequence[str]) -> None:
        """Remove these records' points, if they exist."""

    def embeddings(self, owner: str, ids: Sequence[str]) -> dict[str, Dense]:
        """The stored embeddings of those of the records that have one, current or not."""

    def search(self, selection: Selection, probes: Sequence[Probe]) -> list[list[Match]]:
        """One list for each probe, best first. IDF is counted over the selection's owner and scopes."""

    def cards(self, selection: Selection, ids: Sequence[str]) -> list[Card]:
        """The cards of those of the records that the selection admits, in any order."""

    def count(self, selection: Selection) -> int:
        """How many records the selection admits."""

    def dense_size(self) -> int | None:
        """The length of the model's vectors, once one has been stored."""

    def is_empty(self) -> bool:
        """Whether it holds no point of any owner."""

    def for_model(self, model: str | None) -> "VectorIndex":
        """The same index, as one opened for another model would see it. It is closed with this one."""

    def drop_model(self, model: str) -> None:
        """Remove all of a model's vectors."""

    def drop_older(self, than: float) -> None:
        """Remove the points, of any owner, that were last written before this second of the epoch."""

    def openings(self) -> int:
        """A number that changes whenever the index may have lost points."""

    def close(self) -> None: ...
