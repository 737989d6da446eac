"""The embedder in use: checks on what it returns, and which of the index's vectors are its own."""

import logging
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

import numpy as np

from everwas.errors import EverwasError, InvalidInput, Unavailable
from everwas.protocols import Embedder
from everwas.vector_index import VectorIndex, Vectors
from everwas_graph.handles import refuse_under_lock
from everwas_services.telemetry import operation

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 3.0
_LOAD_SECONDS = 120
_SAMPLE_LENGTH = 256


class Embeddings:
    """Stands between the service and its embedder. It checks what comes back, and knows when the embedder is down.

    While it is down, calls fail at once, and a background thread probes it until it is back.
    """

    def __init__(self, embedder: Embedder, index: VectorIndex) -> None:
        self.name = embedder.name
        self.fault: str | None = "The embedder is still starting."
        """Why it is down, or None while it works."""
        self.sample: list[float] | None = None
        """The start of its vector for a fixed text, as of the last probe."""
        self._embedder = embedder
        self._index = index
        self._dimensions: int | None = None
        self._probed = threading.Event()
        self._closed = threading.Event()
        self._needs_probe = threading.Event()
        self._needs_probe.set()
        threading.Thread(target=self._probe_while_down, name="embedder-watch", daemon=True).start()

    @property
    def working(self) -> bool:
        return self.fault is None

    def wait_until_tried(self, seconds: float) -> None:
        """Wait for the first probe to end, after which `fault` tells how it went."""
        self._probed.wait(seconds)

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        """One row for each text. It waits for an embedder that is still loading, and raises if that is down."""
        self.wait_until_tried(_LOAD_SECONDS)
        return self._embed_unless_down(texts, query=False)

    def embed_query(self, query: str) -> Vectors | None:
        """One row, or None if the search must do without."""
        try:
            return self._embed_unless_down([query], query=True)
        except EverwasError:
            return None

    def close(self) -> None:
        self._closed.set()
        self._needs_probe.set()

    def _embed_unless_down(self, texts: Sequence[str], *, query: bool) -> Vectors:
        refuse_under_lock()
        if fault := self.fault:
            raise Unavailable(fault)
        try:
            return self._embed(texts, query=query)
        except Unavailable as error:
            self._mark_down(error)
            raise
        except EverwasError:
            # The fault is these texts' own only if the embedder can still do another.
            if not self._probe():
                raise Unavailable(self.fault) from None
            raise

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
        if self._dimensions not in (None, rows.shape[1]):
            raise InvalidInput(
                f"The embedder {self.name} gave a vector of {rows.shape[1]} numbers, where it used to give "
                f"{self._dimensions}. A different model needs a different name, so that every record is embedded again."
            )
        return rows

    def _probe(self) -> bool:
        """Embed a fixed text, and return whether that worked."""
        with suppress(Unavailable):
            self._dimensions = self._dimensions or self._index.dense_size()
        try:
            (vector,) = self._embed(["ready"], query=False)
        except EverwasError as error:
            self._mark_down(error)
            return False
        self._dimensions = len(vector)
        self.sample = vector[:_SAMPLE_LENGTH].tolist()
        return True

    def _mark_down(self, error: EverwasError) -> None:
        if str(error) != self.fault:
            log.warning("Searching without the embedder for now. %s", error)
        self.fault = str(error)
        self._needs_probe.set()

    def _probe_while_down(self) -> None:
        while self._needs_probe.wait() and not self._closed.is_set():
            if self._probe():
                self._needs_probe.clear()
                self.fault = None
            self._probed.set()
            self._closed.wait(_RECHECK_SECONDS)


@dataclass(frozen=True)
class EmbeddingSpace:
    """An embedder, if there is one, and the view of the index that has its vectors."""

    index: VectorIndex
    embeddings: Embeddings | None

    @classmethod
    def of(cls, embedder: Embedder | None, index: VectorIndex, stack: ExitStack) -> "EmbeddingSpace":
        """The space of this embedder, which `stack` will close."""
        view = index.for_model(embedder.name if embedder else None)
        return cls(view, stack.enter_context(closing(Embeddings(embedder, view))) if embedder else None)

    @property
    def model(self) -> str | None:
        return self.embeddings.name if self.embeddings else None


@dataclass
class EmbeddingSpaces:
    """The spaces in use: one, or two while the embedder is being changed. `jobs.rebuild` keeps this up to date."""

    new: EmbeddingSpace
    old: EmbeddingSpace | None = None
    changing: bool = False
    """Whether some records have yet to get the new model's vectors."""
    gaps: bool = False
    """Whether the index lacks records altogether, and is being refilled."""
    keeps_embeddings: bool = False
    """Whether the rebuild under way keeps the embeddings that the index has."""

    @property
    def serving(self) -> EmbeddingSpace:
        """The one to search. Take it once for each piece of work, so that query and vectors come from one model."""
        old = self.old
        return old if old and old.embeddings and old.embeddings.working else self.new

    def degraded(self, space: EmbeddingSpace) -> list[str]:
        """What a search of this space would miss, though it gets an answer."""
        incomplete = {"dense": self.changing and space is self.new, "index": self.gaps}
        return [name for name, is_incomplete in incomplete.items() if is_incomplete]


def same_model(one: Sequence[float], other: Sequence[float]) -> bool:
    """Whether two samples come from one model, give or take its rounding on another processor."""
    return len(one) == len(other) and np.dot(one, other) >= 0.95 * np.linalg.norm(one) * np.linalg.norm(other)
