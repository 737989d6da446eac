"""Counts how often searches return each memory, without making a search wait for a write."""

import threading
from collections import Counter
from collections.abc import Iterable

from everwas._errors import Unavailable
from everwas_graph.system import System

_EVERY_SECONDS = 2


class Uses:
    def __init__(self, system: System) -> None:
        self._system, self._lock, self._closed = system, threading.Lock(), threading.Event()
        self._counts = Counter[tuple[str, str]]()
        threading.Thread(target=self._watch, name="uses", daemon=True).start()

    def note(self, owner: str, ids: Iterable[str]) -> None:
        with self._lock:
            self._counts.update((owner, id) for id in ids)

    def close(self) -> None:
        self._closed.set()
        self._flush()

    def _watch(self) -> None:
        while not self._closed.wait(_EVERY_SECONDS):
            self._flush()

    def _flush(self) -> None:
        with self._lock:
            counts, self._counts = self._counts, Counter()
        try:
            if counts:
                self._system.count_uses(counts)
        except Unavailable:
            with self._lock:
                self._counts += counts
