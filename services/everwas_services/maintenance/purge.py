"""Removes the bytes of what has been erased from the files of the stores that the service manages."""

import logging
import threading
import time
from datetime import timedelta
from functools import partial
from typing import Protocol

from everwas.errors import EverwasError, Unavailable
from everwas.models.maintenance import Purged
from everwas_graph.maintenance import erasure
from everwas_graph.maintenance.instance import Owners
from everwas_services.maintenance.backups import Backups
from everwas_services.maintenance.batches import scopes_of
from everwas_services.models.embeddings import EmbeddingSpaces
from everwas_services.records.erasure import erase_with_derived
from everwas_services.telemetry import loggable, operation
from everwas_vectors.embedded import EmbeddedIndex

# Finishes the erasures of schema version 1, which left merges behind.


def catch_up(owners: Owners) -> None:
    """It runs once, and leaves backups as they are: what the database lacks may have been lost, and not erased."""
    if not owners.erasures.any_untracked():
        return
    for tenant in map(owners.tenant, owners.names()):
        for writer in (tenant.writer(scope, exact=True) for scope in scopes_of(tenant.by_id())):
            if ids := erasure.half_erased(writer.reader()):
                writer.transaction(partial(erase_with_derived, ids=ids, from_backups=False))
    owners.erasures.mark_tracked()


log = logging.getLogger(__name__)

_PATIENCE_SECONDS, _PATIENCE_AT_A_STOP = 120, 3
_LOOK_EVERY_SECONDS, _RETRY_SECONDS = 60, 900


class ManagedNeo4j(Protocol):
    def owe_purge(self) -> None:
        """Have it purged at its next clean stop."""

    @property
    def purge_owed(self) -> bool: ...

    def purge(self) -> None:
        """Stop and start it for that now."""


class Purger:
    def __init__(self, owners: Owners, backups: Backups, spaces: EmbeddingSpaces, neo4j: ManagedNeo4j | None) -> None:
        self._owners, self._backups, self._spaces, self._neo4j = owners, backups, spaces, neo4j
        self._purging, self._closed = threading.Lock(), threading.Event()

    def start(self, delay: timedelta) -> None:
        """Purge whenever an erasure has waited this long, so that those of a day cost few restarts."""
        threading.Thread(target=self._watch, args=[delay], name="purging", daemon=True).start()

    @operation("purge")
    def purge(self) -> Purged:
        """Purge all that was erased before this call. With nothing to purge, nothing is touched."""
        with self._purging:
            catch_up(self._owners)
            owed = self._owners.erasures.unpurged()
            done = self._prepare(owed, _PATIENCE_SECONDS)
            restarts = self._is_neo4j_owed()
            if self._neo4j and restarts:
                self._neo4j.purge()
            self._backups.scrub()
        if done < len(owed):
            raise Unavailable("The vector index has yet to drop some of what was erased. Purge again once it has.")
        managed = {"neo4j": self._neo4j is not None, "vectors": isinstance(self._spaces.new.index, EmbeddedIndex)}
        return Purged(purged=bool(done or restarts), unmanaged=[name for name, own in managed.items() if not own])

    def close(self) -> None:
        """Purge as the service stops, as it may stay stopped. Neo4j's part comes when that stops in turn."""
        self._closed.set()
        if not self._purging.acquire(blocking=False):
            return
        try:
            self._prepare(self._owners.erasures.unpurged(), _PATIENCE_AT_A_STOP)
            self._backups.scrub()
        except EverwasError as error:
            log.warning("What was erased will be purged after the next start. %s", error)

    def _watch(self, delay: timedelta) -> None:
        pause = 0.0
        while not self._closed.wait(pause):
            pause = min(max(delay.total_seconds() / 2, 1), _LOOK_EVERY_SECONDS)
            try:
                if self._owners.erasures.any_due(delay) or self._is_neo4j_owed():
                    self.purge()
            except Exception as error:
                pause = _RETRY_SECONDS
                if not self._closed.is_set():
                    log.warning("Could not purge what was erased. %s", loggable(error))

    def _is_neo4j_owed(self) -> bool:
        return self._neo4j is not None and self._neo4j.purge_owed

    def _prepare(self, owed: dict[str, bool], seconds: float) -> int:
        """Purge the vector index, and pass the erasures on to Neo4j. Return how many of them the index had dropped."""
        deadline = time.monotonic() + seconds
        while not all(owed.values()) and time.monotonic() < deadline:
            time.sleep(0.2)
            owed = {id: ready for id, ready in self._owners.erasures.unpurged().items() if id in owed}
        if not owed:
            return 0
        if self._neo4j:
            self._neo4j.owe_purge()
        if isinstance(index := self._spaces.new.index, EmbeddedIndex):
            index.purge()
        self._owners.erasures.mark_purged(ready := [id for id in owed if owed[id]])
        return len(ready)
