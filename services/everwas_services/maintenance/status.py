"""What a caller has stored, what is still owed for it, and whether the service can serve."""

import time
from contextlib import suppress
from functools import partial

from prometheus_client import Gauge, generate_latest

from everwas.errors import Unavailable
from everwas.models.status import Health, Retried, ScopePage, Status
from everwas.selection import EVER, Selection
from everwas.vector_index import VectorIndex
from everwas_graph import jobs
from everwas_graph import scopes as graph_scopes
from everwas_graph.handles import Reader, Tenant
from everwas_graph.jobs import Backlog
from everwas_graph.scopes import Counts
from everwas_graph.system import System
from everwas_services.jobs.workers import Workers
from everwas_services.models.embeddings import EmbeddingSpaces
from everwas_services.paging import Paging
from everwas_services.settings import VERSION

_LARGE, _LONGEST = 2000, 10


class StatusService:
    """Counting a large store is slow, and whoever waits for an ingest asks all the time.

    So while work is pending, its counts stand for twenty times as long as they took, up to ten seconds.
    """

    def __init__(self) -> None:
        self._slow: dict[Selection, tuple[float, Backlog, Counts]] = {}

    def take(self, reader: Reader) -> tuple[Backlog, Counts]:
        began = time.monotonic()
        self._slow = {each: kept for each, kept in self._slow.copy().items() if kept[0] > began}
        if (kept := self._slow.get(reader.selection)) and jobs.any_pending(reader):
            return kept[1:]
        # The backlog is read first, so that when it is empty the counts that follow are final.
        backlog, counts = jobs.backlog(reader), graph_scopes.counts(reader)
        if backlog.pending and counts.records >= _LARGE:
            self._slow[reader.selection] = began + min(20 * (time.monotonic() - began), _LONGEST), backlog, counts
        return backlog, counts


def status(tenant: Tenant, index: VectorIndex, counter: StatusService, scope: str | None) -> Status:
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
        llm=graph_scopes.usage(reader),
        **counts._asdict(),
    )


def retry(tenant: Tenant, workers: Workers, scope: str | None) -> Retried:
    tenant.access.require_write()
    scopes = jobs.backlog(tenant.reader(scope)).scopes
    retried = sum(tenant.writer(each).transaction(jobs.retry_failed) for each in scopes)
    workers.wake()
    return Retried(retried=retried)


def scopes(tenant: Tenant, paging: Paging) -> ScopePage:
    found, cursor = paging.page(partial(graph_scopes.scopes, tenant.by_id()), lambda scope: [scope.name])
    return ScopePage(scopes=found, next_cursor=cursor)


def check_health(system: System, spaces: EmbeddingSpaces) -> Health:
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


# The state of the instance, in Prometheus's format.


_UP = Gauge("everwas_up", "1 if this part of the service works.", ["part"])
_STEPS = Gauge("everwas_steps", "Steps of background work that are owed.", ["state"])


def render_metrics(system: System, spaces: EmbeddingSpaces) -> bytes:
    health = None
    with suppress(Unavailable):
        health = check_health(system, spaces)
        _STEPS.labels("pending").set(health.pending)
        _STEPS.labels("failed").set(health.failed)
    _UP.labels("neo4j").set(health is not None)
    for part in ("dense", "sparse", "index"):
        _UP.labels(part).set(health is not None and part not in health.degraded)
    return generate_latest()
