"""Following and retrying ingestion runs."""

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


def wait(tenant: Tenant, workers: Workers, run_id: str, seconds: float) -> Run:
    return workers.wait(lambda: get(tenant, run_id), lambda run: run.status != "running", seconds)


def retry(tenant: Tenant, workers: Workers, run_id: str) -> Run:
    tenant.writer(get(tenant, run_id).scope).transaction(lambda tx: runs.retry(tx, run_id))
    workers.wake()
    return get(tenant, run_id)


def listed(tenant: Tenant, scope: str | None, paging: Paging) -> RunPage:
    found, cursor = paging.page(partial(runs.listed, tenant.reader(scope)), lambda run: [run.id])
    return RunPage(runs=found, next_cursor=cursor)
