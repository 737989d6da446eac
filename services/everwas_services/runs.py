"""Following and retrying ingestion runs."""

import asyncio
import time
from functools import partial

from everwas._errors import NotFound
from everwas._models.documents import Run, RunPage
from everwas_graph import runs
from everwas_graph.handles import Tenant
from everwas_services.paging import Paging
from everwas_services.work.workers import Workers


def get(tenant: Tenant, run_id: str) -> Run:
    if run := runs.get(tenant.by_id(), run_id):
        return run
    raise NotFound("This key can see no run with this id.")


async def wait(tenant: Tenant, run_id: str, seconds: float) -> Run:
    """Holds no thread while it waits, so any number of callers can."""
    deadline, pause = time.monotonic() + seconds, 0.03
    while (run := await asyncio.to_thread(get, tenant, run_id)).status == "running":
        if (left := deadline - time.monotonic()) <= 0:
            break
        await asyncio.sleep(min(pause, left))
        pause = min(1.3 * pause, 1)
    return run


def retry(tenant: Tenant, workers: Workers, run_id: str) -> Run:
    tenant.writer(get(tenant, run_id).scope).transaction(lambda tx: runs.retry(tx, run_id))
    workers.wake()
    return get(tenant, run_id)


def listed(tenant: Tenant, scope: str | None, paging: Paging) -> RunPage:
    found, cursor = paging.page(partial(runs.listed, tenant.reader(scope)), lambda run: [run.id])
    return RunPage(runs=found, next_cursor=cursor)
