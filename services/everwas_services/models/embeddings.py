"""The embedder in use, checks on what it returns, and which of the index's vectors are its own."""

import logging
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

import numpy as np

from everwas.errors import EverwasError, InvalidInput, Unavailable
from everwas.protocols import Embedder
from everwas.vector_index import VectorIndex, Vectors
from everwas_services.telemetry import operation

# Stands between the service and its embedder: checks what comes back, and knows when it is down.


log = logging.getLogger(__name__)

_RECHECK_SECONDS = 3.0
_SAMPLE = 256


def same_model(one: Sequence[float], other: Sequence[float]) -> bool:
    """Whether two samples come from one model, give or take its rounding on another processor."""
    return len(one) == len(other) and np.dot(one, other) >= 0.95 * np.linalg.norm(one) * np.linalg.norm(other)


class Embeddings:
    """While the embedder is down, calls fail at once and a background thread waits for it to come back."""

    def __init__(self, embedder: Embedder, index: VectorIndex) -> None:
        self._embedder, self._index, self.name = embedder, index, embedder.name
        self.sample: list[float] | None = None
        """The start of its vector for a fixed text, as of the last time that it was tried."""
        self._size: int | None = None
        self._fault: str | None = "The embedder is still starting."
        self._tried, self._closed, self._down = threading.Event(), threading.Event(), threading.Event()
        self._down.set()
        threading.Thread(target=self._watch, name="embedder-watch", daemon=True).start()

    @property
    def working(self) -> bool:
        return self._fault is None

    @property
    def fault(self) -> str | None:
        return self._fault

    def wait_until_tried(self, seconds: float) -> None:
        self._tried.wait(seconds)

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        """One row for each text."""
        self.wait_until_tried(120)
        return self._guarded(texts, query=False)

    def embed_query(self, query: str) -> Vectors | None:
        """None if the search must do without."""
        try:
            return self._guarded([query], query=True)
        except EverwasError:
            return None

    def cosine(self, one: str, other: str) -> float:
        """1 if it cannot be had now."""
        try:
            a, b = self._guarded([one, other], query=False)
        except EverwasError:
            return 1.0
        return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-9))

    def close(self) -> None:
        self._closed.set()
        self._down.set()

    def _guarded(self, texts: Sequence[str], *, query: bool) -> Vectors:
        if fault := self._fault:
            raise Unavailable(fault)
        try:
            return self._embed(texts, query=query)
        except Unavailable as error:
            self._note(error)
            raise
        except EverwasError:
            # The fault is these texts' own only if the embedder can still do another.
            if not self._probe():
                raise Unavailable(self._fault) from None
            raise

    def _probe(self) -> bool:
        with suppress(Unavailable):
            self._size = self._size or self._index.dense_size()
        try:
            (vector,) = self._embed(["ready"], query=False)
        except EverwasError as error:
            self._note(error)
            return False
        self._size = len(vector)
        self.sample = vector[:_SAMPLE].tolist()
        return True

    def _embed(self, texts: Sequence[str], *, query: bool) -> Vectors:
        try:
            with operation("embed.query" if query else "embed", texts=len(texts)):
                rows = np.asarray(self._embedder.embed(texts, query=query), dtype=np.float32)
        except EverwasError:
            raise
        except Exception as error:
            raise EverwasError(f"The embedder {self.name} raised {type(error).__name__}: {error}") from error
        if rows.ndim != 2 or len(rows) != len(texts) or not rows.size or not np.isfinite(rows).all():
            raise InvalidInput(f"The embedder {self.name} must return one vector of finite numbers for each text.")
        if self._size not in (None, rows.shape[1]):
            raise InvalidInput(
                f"The embedder {self.name} gave a vector of {rows.shape[1]} numbers, where it used to give "
                f"{self._size}. A different model needs a different name, so that every record is embedded again."
            )
        return rows

    def _note(self, error: EverwasError) -> None:
        if str(error) != self._fault:
            log.warning("Searching without the embedder for now. %s", error)
        self._fault = str(error)
        self._down.set()

    def _watch(self) -> None:
        while self._down.wait() and not self._closed.is_set():
            if self._probe():
                self._down.clear()
                self._fault = None
            self._tried.set()
            self._closed.wait(_RECHECK_SECONDS)


# Which embedder and which of the index's vectors are in use. While the model changes there are two of each.


@dataclass(frozen=True)
class EmbeddingSpace:
    index: VectorIndex
    embeddings: Embeddings | None

    @classmethod
    def of(cls, embedder: Embedder | None, index: VectorIndex, stack: ExitStack) -> "EmbeddingSpace":
        view = index.for_model(embedder.name if embedder else None)
        return cls(view, stack.enter_context(closing(Embeddings(embedder, view))) if embedder else None)

    @property
    def model(self) -> str | None:
        return self.embeddings.name if self.embeddings else None


@dataclass
class EmbeddingSpaces:
    """Take `serving` once for each piece of work, so that its query and its vectors come from one model."""

    new: EmbeddingSpace
    old: EmbeddingSpace | None = None
    changing: bool = False
    """Whether some records have yet to get the new model's vectors."""
    gaps: bool = False
    """Whether the index lacks records altogether, and is being refilled."""
    keeping: bool = False
    """Whether a rebuild keeps the embeddings that the index has."""

    @property
    def serving(self) -> EmbeddingSpace:
        old = self.old
        return old if old and old.embeddings and old.embeddings.working else self.new

    def degraded(self, space: EmbeddingSpace) -> list[str]:
        """What a search of this space would miss, though it gets an answer."""
        return ["dense"] * (self.changing and space is self.new) + ["index"] * self.gaps
