"""Records what searches return, for feedback and for memories' strength, without making a search wait for a write."""

import logging
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from everwas.errors import Unavailable
from everwas.models.search import Hit
from everwas.selection import Access, digest
from everwas_graph.memories import Search, UsageStore
from everwas_pipelines.strength import HALF_LIFE, RECALL_DAYS

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 2
_MOST_BUFFERED = 100_000
"""Searches beyond these, as while Neo4j is down, go unrecorded."""


class UsageRecorder:
    """Buffers searches and the uses of memories, and writes them to Neo4j every few seconds."""

    def __init__(self, store: UsageStore, *, shared: bool) -> None:
        """`shared` says that other processes may be recording searches too."""
        self.lag = _FLUSH_SECONDS + 1 if shared else 0
        """The seconds after which a search that another process answered is in Neo4j."""
        self._store = store
        self._uses = Counter[tuple[str, str]]()
        """By owner and memory id."""
        self._searches: dict[str, Search] = {}
        self._buffer_lock = threading.Lock()
        self._flush_lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._flush_regularly, name="usage", daemon=True).start()

    def record(self, access: Access, hits: Sequence[Hit]) -> str:
        """Buffer a search, and return its id. The same hits for the same key give the same id."""
        ids = [hit.id for hit in hits]
        search = Search(access.owner, digest(access.owner, access.key, ids), access.key, ids, datetime.now(UTC))
        with self._buffer_lock:
            if len(self._searches) < _MOST_BUFFERED:
                self._uses.update((access.owner, hit.id) for hit in hits if hit.type == "memory")
                self._uses.update((access.owner, memory.id) for hit in hits for memory in hit.memories)
                self._searches[search.id] = search
        return search.id

    def flush(self) -> None:
        """Write all that was recorded before this call. If Neo4j is down, keep it and raise `Unavailable`."""
        with self._flush_lock:
            with self._buffer_lock:
                uses = self._uses
                searches = self._searches
                self._uses = Counter()
                self._searches = {}
            if not searches:
                return
            try:
                self._store.write(uses, list(searches.values()), half_life=HALF_LIFE, gain=RECALL_DAYS)
            except Unavailable:
                with self._buffer_lock:
                    self._uses += uses
                    self._searches = searches | self._searches
                raise

    def close(self) -> None:
        self._closed.set()
        with suppress(Unavailable):
            self.flush()

    def _flush_regularly(self) -> None:
        while not self._closed.wait(_FLUSH_SECONDS):
            try:
                with suppress(Unavailable):
                    self.flush()
            except Exception:
                log.exception("Could not count uses")
