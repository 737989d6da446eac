"""Which embedder and which of the index's vectors are in use. While the model changes there are two of each."""

from contextlib import ExitStack, closing
from dataclasses import dataclass

from everwas.protocols import Embedder
from everwas.vector_index import VectorIndex
from everwas_services.embeddings import Embeddings


@dataclass(frozen=True)
class Space:
    index: VectorIndex
    embeddings: Embeddings | None

    @classmethod
    def of(cls, embedder: Embedder | None, index: VectorIndex, stack: ExitStack) -> "Space":
        view = index.for_model(embedder.name if embedder else None)
        return cls(view, stack.enter_context(closing(Embeddings(embedder, view))) if embedder else None)

    @property
    def model(self) -> str | None:
        return self.embeddings.name if self.embeddings else None


@dataclass
class Spaces:
    """Take `serving` once for each piece of work, so that its query and its vectors come from one model."""

    new: Space
    old: Space | None = None
    changing: bool = False
    """Whether some records have yet to get the new model's vectors."""
    gaps: bool = False
    """Whether the index lacks records altogether, and is being refilled."""
    keeping: bool = False
    """Whether a rebuild keeps the embeddings that the index has."""

    @property
    def serving(self) -> Space:
        old = self.old
        return old if old and old.embeddings and old.embeddings.working else self.new

    def degraded(self, space: Space) -> list[str]:
        """What a search of this space would miss, though it gets an answer."""
        return ["dense"] * (self.changing and space is self.new) + ["index"] * self.gaps
