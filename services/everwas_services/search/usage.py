"""Notes what searches return, without making a search wait for a write."""

import logging
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from everwas.errors import Unavailable
from everwas.models.records import Record
from everwas.selection import Access, digest
from everwas_graph.memories import Search, UsageStore
from everwas_pipelines.strength import HALF_LIFE, RECALL_DAYS

log = logging.getLogger(__name__)

_EVERY_SECONDS = 2
_MOST_HELD = 100_000


class UsageRecorder:
    def __init__(self, ledger: UsageStore, *, shared: bool) -> None:
        """`shared` says that other processes may be noting searches too."""
        self.lag = _EVERY_SECONDS + 1 if shared else 0
        self._ledger, self._closed = ledger, threading.Event()
        self._lock, self._writing = threading.Lock(), threading.Lock()
        self._counts, self._searches = Counter[tuple[str, str]](), dict[str, Search]()
        threading.Thread(target=self._watch, name="uses", daemon=True).start()

    def note(self, access: Access, hits: Sequence[Record]) -> str:
        """Return the search's id. The same hits for the same key give the same one."""
        ids = [hit.id for hit in hits]
        search = Search(access.owner, digest(access.owner, access.key, ids), access.key, ids, datetime.now(UTC))
        with self._lock:
            if len(self._searches) < _MOST_HELD:
                self._counts.update((access.owner, hit.id) for hit in hits if hit.type == "memory")
                self._searches[search.id] = search
        return search.id

    def flush(self) -> None:
        """Once it returns, all that was noted before is in the graph."""
        with self._writing:
            with self._lock:
                counts, searches, self._counts, self._searches = self._counts, self._searches, Counter(), {}
            try:
                if searches:
                    self._ledger.write(counts, list(searches.values()), half_life=HALF_LIFE, gain=RECALL_DAYS)
            except Unavailable:
                with self._lock:
                    self._counts, self._searches = counts + self._counts, searches | self._searches
                raise

    def close(self) -> None:
        self._closed.set()
        with suppress(Unavailable):
            self.flush()

    def _watch(self) -> None:
        while not self._closed.wait(_EVERY_SECONDS):
            try:
                self.flush()
            except Exception as error:
                if not isinstance(error, Unavailable):
                    log.exception("Could not count uses")
