"""Notices when the vector index lacks records, or was built for another model, and queues them again."""

import logging
import threading
from functools import partial

from everwas._errors import Unavailable
from everwas._selection import EVER, Selection
from everwas_graph import outbox
from everwas_graph.system import System
from everwas_vectors.index import VectorIndex

log = logging.getLogger(__name__)

_EVERY_SECONDS = 600


class Audit:
    def __init__(self, system: System, index: VectorIndex) -> None:
        self._system, self._index, self._stopping = system, index, threading.Event()

    def start(self, model: str | None) -> None:
        """Check now, and then from time to time: a Qdrant server can lose its data while Everwas runs."""
        previous = self._system.embedder()
        if model and model != previous and (queued := self._queue_all()):
            log.warning("The embedder changed from %s to %s. Indexing %d records.", previous or "none", model, queued)
        self._system.set_embedder(model)
        self._check()
        threading.Thread(target=self._watch, name="index-audit", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _watch(self) -> None:
        while not self._stopping.wait(_EVERY_SECONDS):
            self._check()

    def _check(self) -> None:
        try:
            owners = self._system.owners().items()
            short = [
                owner for owner, records in owners if self._index.count(Selection(owner, None, moment=EVER)) < records
            ]
            if queued := sum(map(self._queue_missing, short)):
                log.warning("The vector index lacks %d records. Indexing them again in the background.", queued)
        except Unavailable as error:
            log.warning("%s", error)

    def _queue_missing(self, owner: str) -> int:
        queued = 0
        for writer, ids in self._system.live_records(owner):
            settled = outbox.unowed(writer.reader(), ids, "index")
            present = {card.id for card in self._index.cards(writer.reader().at(EVER).selection, settled)}
            if missing := [id for id in settled if id not in present]:
                writer.transaction(partial(outbox.owe, ids=missing, steps=["index"], priority="bulk"))
                queued += len(missing)
        return queued

    def _queue_all(self) -> int:
        queued = 0
        for owner in self._system.owners():
            for writer, ids in self._system.live_records(owner):
                writer.transaction(partial(outbox.owe, ids=ids, steps=["index"], priority="bulk"))
                queued += len(ids)
        return queued
