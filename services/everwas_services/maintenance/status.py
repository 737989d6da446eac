"""What a caller has stored, the work that is pending for it, and whether the service can serve."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from prometheus_client import Gauge, generate_latest

from everwas.errors import Unavailable
from everwas.models.status import Health, Retried, ScopePage, Status
from everwas.selection import EVER, Selection
from everwas.vector_index import VectorIndex
from everwas_graph import jobs, scopes
from everwas_graph.handles import Reader, Tenant
from everwas_graph.jobs import Backlog
from everwas_graph.nodes import RECORD_TYPES
from everwas_graph.scopes import Counts
from everwas_graph.system import System
from everwas_services.jobs.workers import Workers
from everwas_services.models.embeddings import EmbeddingSpaces
from everwas_services.paging import Paging
from everwas_services.settings import VERSION

_LARGE_STORE_RECORDS = 2000
_LONGEST_CACHE_SECONDS = 10

_UP = Gauge("everwas_up", "1 if this part of the service works.", ["part"])
_STEPS = Gauge("everwas_steps", "Steps of background work that are owed.", ["state"])


class _Cached(NamedTuple):
    expires: float
    backlog: Backlog
    counts: Counts


class StatusService:
    """Counts what a caller has stored.

    Counting a large store is slow, and whoever waits for an ingest asks all the time. So while work is pending, its
    counts stand for twenty times as long as they took, up to ten seconds.
    """

    def __init__(self) -> None:
        self._cache: dict[Selection, _Cached] = {}

    def status(self, tenant: Tenant, index: VectorIndex, scope: str | None) -> Status:
        reader = tenant.reader(scope)
        backlog, counts = self._count(reader)
        try:
            indexed = index.count(replace(reader.at(EVER).selection, types=RECORD_TYPES))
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
            llm=scopes.llm_usage(reader),
            **counts._asdict(),
        )

    def _count(self, reader: Reader) -> tuple[Backlog, Counts]:
        began = time.monotonic()
        self._cache = {selection: each for selection, each in self._cache.copy().items() if each.expires > began}
        cached = self._cache.get(reader.selection)
        if cached and jobs.any_pending(reader):
            return cached.backlog, cached.counts
        # The backlog is read first, so that when it is empty the counts that follow are final.
        backlog = jobs.backlog(reader)
        counts = scopes.count_current(reader)
        if backlog.pending and counts.records >= _LARGE_STORE_RECORDS:
            lifetime = min(20 * (time.monotonic() - began), _LONGEST_CACHE_SECONDS)
            self._cache[reader.selection] = _Cached(began + lifetime, backlog, counts)
        return backlog, counts


def retry_failed(tenant: Tenant, workers: Workers, scope: str | None) -> Retried:
    """Have the failed jobs of one or all of the key's scopes tried again."""
    tenant.access.require_write()
    with_failures = jobs.backlog(tenant.reader(scope)).scopes
    retried = sum(tenant.writer(name).transaction(jobs.retry_failed) for name in with_failures)
    workers.wake()
    return Retried(retried=retried)


def list_scopes(tenant: Tenant, paging: Paging) -> ScopePage:
    page, cursor = paging.page(partial(scopes.list_scopes, tenant.by_id()), lambda scope: [scope.name])
    return ScopePage(scopes=page, next_cursor=cursor)


def check_health(system: System, spaces: EmbeddingSpaces) -> Health:
    """Tell which parts of search are degraded. Raises `Unavailable` without Neo4j.

    An embedder that is switched off is no fault.
    """
    pending, failed = system.backlog()
    space = spaces.serving
    try:
        # Raises if the index does not answer.
        space.index.is_empty()
        down = ["dense"] if space.embeddings and not space.embeddings.working else []
        degraded = list(dict.fromkeys([*down, *spaces.degraded(space)]))
    except Unavailable:
        degraded = ["dense", "sparse"]
    return Health(
        status="degraded" if degraded else "ok", version=VERSION, degraded=degraded, pending=pending, failed=failed
    )


def render_metrics(system: System, spaces: EmbeddingSpaces) -> bytes:
    """Return the state of the instance in Prometheus's format."""
    health = None
    with suppress(Unavailable):
        health = check_health(system, spaces)
        _STEPS.labels("pending").set(health.pending)
        _STEPS.labels("failed").set(health.failed)
    _UP.labels("neo4j").set(health is not None)
    for part in ("dense", "sparse", "index"):
        _UP.labels(part).set(health is not None and part not in health.degraded)
    return generate_latest()
