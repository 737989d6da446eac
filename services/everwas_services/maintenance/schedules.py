"""Runs jobs at set intervals: owners' own, and the operator's backups and retention."""

import json
import logging
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import ValidationError

from everwas.errors import EverwasError, Forbidden, InvalidInput, NotFound, Unavailable
from everwas.models.maintenance import Chores, Schedule, ScheduleInput, SchedulePage, UpkeepInput, UpkeepReport
from everwas_graph.handles import Tenant
from everwas_graph.maintenance.instance import INSTANCE, ScheduledRun, ScheduleStore
from everwas_graph.system import System
from everwas_services.jobs.workers import describe_failure
from everwas_services.paging import Paging
from everwas_services.records.redaction import Redactor
from everwas_services.telemetry import loggable

log = logging.getLogger(__name__)

_POLL_SECONDS = 5
_MOST_SCHEDULES = 100
_LONGEST_OPTIONS = 20_000


@dataclass(frozen=True)
class UpkeepJob:
    """A job that an owner can run or schedule."""

    options: type[UpkeepInput]
    run: Callable[[Tenant, Any], UpkeepReport]


@dataclass(frozen=True)
class InstanceJob:
    """A job that the operator's settings schedule. The API calls these chores."""

    every_hours: float
    """0 is never."""
    run: Callable[[], object]


class Scheduler:
    """Keeps the schedules, and once started runs each job as it falls due."""

    def __init__(
        self,
        store: ScheduleStore,
        system: System,
        jobs: Mapping[str, UpkeepJob],
        instance_jobs: Mapping[str, InstanceJob],
    ) -> None:
        self.jobs = jobs
        self._store = store
        self._system = system
        self._instance_jobs = instance_jobs
        self._wake = threading.Event()
        self._closed = False

    def start(self) -> None:
        threading.Thread(target=self._watch, name="schedules", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        self._wake.set()

    def schedule_instance_jobs(self) -> None:
        """Bring the operator's schedules into line with the settings."""
        for name, job in self._instance_jobs.items():
            if job.every_hours:
                self._store.put(ScheduledRun(INSTANCE, name, name, "{}", None), job.every_hours)
            else:
                self._store.delete(INSTANCE, name)

    def list_instance_jobs(self) -> Chores:
        return Chores.model_validate({"chores": self._store.list_schedules(INSTANCE, None, _MOST_SCHEDULES)})

    def put(self, tenant: Tenant, name: str, request: ScheduleInput) -> Schedule:
        """Store a schedule that runs as this key. A new or changed one runs at once."""
        owner = _owner(tenant, writing=True)
        options = json.dumps(Redactor()(request.options))
        # Refuses a scope that the key may not use.
        tenant.reader(self._parse_options(request.job, options).scope)
        others = [row for row in self._store.list_schedules(owner, None, _MOST_SCHEDULES) if row["name"] != name]
        if len(others) >= _MOST_SCHEDULES or len(options) > _LONGEST_OPTIONS:
            raise InvalidInput(
                f"An owner may have {_MOST_SCHEDULES} schedules, with {_LONGEST_OPTIONS:,} characters of options each."
            )
        run = ScheduledRun(owner, name, request.job, options, tenant.access.key)
        stored = self._store.put(run, request.every_hours)
        self._wake.set()
        return Schedule(**stored)

    def list_schedules(self, tenant: Tenant, paging: Paging) -> SchedulePage:
        owner = _owner(tenant, writing=False)
        rows, cursor = paging.page(partial(self._store.list_schedules, owner), lambda row: [row["name"]])
        return SchedulePage(schedules=[Schedule(**row) for row in rows], next_cursor=cursor)

    def delete(self, tenant: Tenant, name: str) -> None:
        if not self._store.delete(_owner(tenant, writing=True), name):
            raise NotFound("There is no schedule of this name. List them with `everwas schedules list`.")

    def _parse_options(self, job: str, options: str) -> UpkeepInput:
        try:
            return self.jobs[job].options.model_validate(json.loads(options))
        except ValidationError as error:
            fault = error.errors()[0]
            path = ".".join(map(str, ["options", *fault["loc"]]))
            raise InvalidInput(f"{path[:200]}: {fault['msg']}.") from None

    def _watch(self) -> None:
        instance_jobs = [name for name, job in self._instance_jobs.items() if job.every_hours]
        while not self._closed:
            self._wake.clear()
            try:
                while not self._closed:
                    run = self._store.claim(instance_jobs)
                    if run is None:
                        break
                    self._run_and_report(run)
            except Exception as error:
                if not (isinstance(error, Unavailable) or self._closed):
                    log.exception("Could not look for scheduled jobs")
            self._wake.wait(_POLL_SECONDS)

    def _run_and_report(self, run: ScheduledRun) -> None:
        try:
            counts = self._run(run)
        except Exception as error:
            log.warning("The scheduled %s failed. %s", run.job, loggable(error))
            is_transient = isinstance(error, Unavailable) or not isinstance(error, EverwasError)
            self._store.finish(run, None, describe_failure(error), again=is_transient)
        else:
            self._store.finish(run, counts, None, again=False)

    def _run(self, run: ScheduledRun) -> object:
        if run.owner == INSTANCE:
            return self._instance_jobs[run.job].run()
        tenant = self._system.tenant_by_id(run.key or "")
        if tenant is None:
            raise Forbidden("The key that set this schedule has been revoked. Set it again with another.")
        return self.jobs[run.job].run(tenant, self._parse_options(run.job, run.options)).counts


def _owner(tenant: Tenant, *, writing: bool) -> str:
    """Return the key's owner, if the key may read or write its schedules."""
    if writing:
        tenant.access.require_write()
    tenant.access.require_every_scope("Schedules belong to the owner as a whole")
    return tenant.access.owner
