"""Following and retrying ingestion runs, and noting the files that they lack."""

import asyncio
import secrets
import time
from functools import partial

from everwas.errors import InvalidInput, NotFound
from everwas.models.documents import FailuresInput, Run, RunPage
from everwas_graph import runs
from everwas_graph.handles import Tenant, Transaction
from everwas_services.paging import Paging
from everwas_services.redacting import Redactor
from everwas_services.work.workers import Workers


def new_id() -> str:
    """It starts with the time, so that runs sort by age."""
    return f"{time.time_ns():016x}{secrets.token_hex(4)}"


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


def add_failures(tenant: Tenant, wanted: FailuresInput) -> Run:
    writer, clean = tenant.writer(wanted.scope), Redactor()
    if wanted.run and ((run := get(tenant, wanted.run)).scope, run.collection) != (writer.scope, wanted.collection):
        raise InvalidInput(f"This run is of the collection {run.collection!r} in the scope {run.scope!r}. Name those.")
    run_id = wanted.run or new_id()
    causes = {clean(each.source_id): clean(each.cause) for each in wanted.failures}

    def store(tx: Transaction) -> None:
        runs.extend(tx, run_id, wanted.collection, [], [])
        runs.add_unread(tx, run_id, causes)

    writer.transaction(store)
    return get(tenant, run_id)


def listed(tenant: Tenant, scope: str | None, paging: Paging) -> RunPage:
    found, cursor = paging.page(partial(runs.listed, tenant.reader(scope)), lambda run: [run.id])
    return RunPage(runs=found, next_cursor=cursor)
