"""What a caller has stored, what is still owed for it, and whether the service can serve."""

import time
from functools import partial
from importlib.metadata import version

from everwas.errors import Unavailable
from everwas.models.status import Health, Retried, ScopePage, Status
from everwas.selection import EVER, Selection
from everwas.vector_index import VectorIndex
from everwas_graph import census, outbox
from everwas_graph.census import Counts
from everwas_graph.handles import Reader, Tenant
from everwas_graph.outbox import Backlog
from everwas_graph.system import System
from everwas_services.paging import Paging
from everwas_services.spaces import Spaces
from everwas_services.work.workers import Workers

VERSION = version("everwas")
_LARGE, _LONGEST = 2000, 10


class Census:
    """Counting a large store is slow, and whoever waits for an ingest asks all the time.

    So while work is pending, its counts stand for twenty times as long as they took, up to ten seconds.
    """

    def __init__(self) -> None:
        self._slow: dict[Selection, tuple[float, Backlog, Counts]] = {}

    def take(self, reader: Reader) -> tuple[Backlog, Counts]:
        began = time.monotonic()
        self._slow = {each: kept for each, kept in self._slow.copy().items() if kept[0] > began}
        if (kept := self._slow.get(reader.selection)) and outbox.any_pending(reader):
            return kept[1:]
        # The backlog is read first, so that when it is empty the counts that follow are final.
        backlog, counts = outbox.backlog(reader), census.counts(reader)
        if backlog.pending and counts.records >= _LARGE:
            self._slow[reader.selection] = began + min(20 * (time.monotonic() - began), _LONGEST), backlog, counts
        return backlog, counts


def status(tenant: Tenant, index: VectorIndex, counter: Census, scope: str | None) -> Status:
    reader = tenant.reader(scope)
    backlog, counts = counter.take(reader)
    try:
        indexed = index.count(reader.at(EVER).selection)
        if backlog.unindexed:
            # A record that could not be embedded has a point all the same, for its keywords.
            indexed = min(indexed, max(0, counts.records - backlog.unindexed))
    except Unavailable:
        indexed = None
    return Status(
        pending=backlog.pending,
        failed=backlog.failed,
        errors=backlog.errors,
        indexed=indexed,
        llm=census.usage(reader),
        **counts._asdict(),
    )


def retry(tenant: Tenant, workers: Workers, scope: str | None) -> Retried:
    tenant.access.require_write()
    scopes = outbox.backlog(tenant.reader(scope)).scopes
    retried = sum(tenant.writer(each).transaction(outbox.retry_failed) for each in scopes)
    workers.wake()
    return Retried(retried=retried)


def scopes(tenant: Tenant, paging: Paging) -> ScopePage:
    found, cursor = paging.page(partial(census.scopes, tenant.by_id()), lambda scope: [scope.name])
    return ScopePage(scopes=found, next_cursor=cursor)


def health(system: System, spaces: Spaces) -> Health:
    """Raises `Unavailable` without Neo4j. An embedder that is switched off is no fault."""
    (pending, failed), space = system.backlog(), spaces.serving
    try:
        space.index.is_empty()
        down = ["dense"] if space.embeddings and not space.embeddings.working else []
        degraded = list(dict.fromkeys([*down, *spaces.degraded(space)]))
    except Unavailable:
        degraded = ["dense", "sparse"]
    return Health(
        status="degraded" if degraded else "ok", version=VERSION, degraded=degraded, pending=pending, failed=failed
    )
