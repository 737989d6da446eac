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
from everwas_graph.scopes import scope_names
from everwas_services.maintenance.backups import Backups
from everwas_services.models.embeddings import EmbeddingSpaces
from everwas_services.records.erasure import erase_with_derived
from everwas_services.telemetry import loggable, operation
from everwas_vectors.embedded import EmbeddedIndex

log = logging.getLogger(__name__)

_INDEX_WAIT_SECONDS = 120
_INDEX_WAIT_SECONDS_AT_A_STOP = 3
_POLL_SECONDS = 60
_RETRY_SECONDS = 900


class ManagedNeo4j(Protocol):
    """A server that the service runs itself, and so can purge."""

    def request_purge(self) -> None:
        """Have it purged at its next clean stop."""

    @property
    def purge_requested(self) -> bool: ...

    def purge(self) -> None:
        """Stop and start it for that now."""


class Purger:
    """Purges on request, a while after an erasure, and as the service stops."""

    def __init__(self, owners: Owners, backups: Backups, spaces: EmbeddingSpaces, neo4j: ManagedNeo4j | None) -> None:
        self._owners = owners
        self._backups = backups
        self._spaces = spaces
        self._neo4j = neo4j
        self._purging = threading.Lock()
        self._closed = threading.Event()

    def start(self, delay: timedelta) -> None:
        """Purge whenever an erasure has waited this long, so that those of a day cost few restarts."""
        threading.Thread(target=self._watch, args=[delay], name="purging", daemon=True).start()

    @operation("purge")
    def purge(self) -> Purged:
        """Purge all that was erased before this call. With nothing to purge, nothing is touched."""
        with self._purging:
            _finish_untracked_erasures(self._owners)
            erasures = self._owners.erasures.unpurged()
            purged = self._purge_index(erasures, _INDEX_WAIT_SECONDS)
            restarts = self._neo4j_needs_purge()
            if self._neo4j and restarts:
                self._neo4j.purge()
            self._backups.scrub()
        if purged < len(erasures):
            raise Unavailable("The vector index has yet to drop some of what was erased. Purge again once it has.")
        managed = {"neo4j": self._neo4j is not None, "vectors": isinstance(self._spaces.new.index, EmbeddedIndex)}
        unmanaged = [store for store, is_managed in managed.items() if not is_managed]
        return Purged(purged=bool(purged or restarts), unmanaged=unmanaged)

    def close(self) -> None:
        """Purge as the service stops, as it may stay stopped. Neo4j's part comes when that stops in turn."""
        self._closed.set()
        if not self._purging.acquire(blocking=False):
            return
        try:
            self._purge_index(self._owners.erasures.unpurged(), _INDEX_WAIT_SECONDS_AT_A_STOP)
            self._backups.scrub()
        except EverwasError as error:
            log.warning("What was erased will be purged after the next start. %s", error)

    def _watch(self, delay: timedelta) -> None:
        pause = 0.0
        while not self._closed.wait(pause):
            pause = min(max(delay.total_seconds() / 2, 1), _POLL_SECONDS)
            try:
                if self._owners.erasures.any_due(delay) or self._neo4j_needs_purge():
                    self.purge()
            except Exception as error:
                pause = _RETRY_SECONDS
                if not self._closed.is_set():
                    log.warning("Could not purge what was erased. %s", loggable(error))

    def _neo4j_needs_purge(self) -> bool:
        return self._neo4j is not None and self._neo4j.purge_requested

    def _purge_index(self, erasures: dict[str, bool], wait_seconds: float) -> int:
        """Purge the vector index, and pass the erasures on to Neo4j. Return how many of them the index had dropped.

        `erasures` says of each whether it has so far.
        """
        deadline = time.monotonic() + wait_seconds
        while not all(erasures.values()) and time.monotonic() < deadline:
            time.sleep(0.2)
            erasures = {id: is_ready for id, is_ready in self._owners.erasures.unpurged().items() if id in erasures}
        if not erasures:
            return 0
        if self._neo4j:
            self._neo4j.request_purge()
        index = self._spaces.new.index
        if isinstance(index, EmbeddedIndex):
            index.purge()
        ready = [id for id, is_ready in erasures.items() if is_ready]
        self._owners.erasures.mark_purged(ready)
        return len(ready)


def _finish_untracked_erasures(owners: Owners) -> None:
    """Erase, once, the merges that the erasures of schema version 1 left behind.

    Backups stay as they are: what the database lacks may have been lost, and not erased.
    """
    if not owners.erasures.any_untracked():
        return
    for tenant in map(owners.tenant, owners.names()):
        for scope in scope_names(tenant.by_id()):
            writer = tenant.writer(scope, exact=True)
            if ids := erasure.half_erased_memories(writer.reader()):
                writer.transaction(partial(erase_with_derived, ids=ids, from_backups=False))
    owners.erasures.mark_tracked()
