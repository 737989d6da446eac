"""What a caller has stored, what is still owed for it, and whether the service can serve."""

from functools import partial
from importlib.metadata import version

from everwas._errors import Unavailable
from everwas._index import VectorIndex
from everwas._models.status import Health, Retried, ScopePage, Status
from everwas._selection import EVER
from everwas_graph import census, outbox
from everwas_graph.handles import Tenant
from everwas_graph.system import System
from everwas_services.paging import Paging
from everwas_services.spaces import Spaces
from everwas_services.work.workers import Workers

VERSION = version("everwas")


def status(tenant: Tenant, index: VectorIndex, scope: str | None) -> Status:
    reader = tenant.reader(scope)
    # The backlog is read first, so that when it is empty the counts that follow are final.
    backlog, counts = outbox.backlog(reader), census.counts(reader)
    try:
        indexed = index.count(reader.at(EVER).selection)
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
