"""Runs jobs at set intervals: owners' own, and the operator's backups and retention."""

import json
import logging
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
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

_PAUSE_SECONDS = 5
_MOST, _LONGEST_OPTIONS = 100, 20_000


@dataclass(frozen=True)
class UpkeepJob:
    options: type[UpkeepInput]
    run: Callable[[Tenant, Any], UpkeepReport]


@dataclass(frozen=True)
class InstanceJob:
    """One that the settings ask for."""

    every_hours: float
    """0 is never."""
    run: Callable[[], object]


class Scheduler:
    def __init__(
        self, timetable: ScheduleStore, system: System, jobs: Mapping[str, UpkeepJob], chores: Mapping[str, InstanceJob]
    ) -> None:
        self._timetable, self._system, self.jobs, self._chores = timetable, system, jobs, chores
        self._bell, self._closed = threading.Event(), False

    def schedule_instance_jobs(self) -> None:
        for name, chore in self._chores.items():
            if chore.every_hours:
                self._timetable.put(ScheduledRun(INSTANCE, name, name, "{}", None), chore.every_hours)
            else:
                self._timetable.delete(INSTANCE, name)

    def start(self) -> None:
        threading.Thread(target=self._watch, name="schedules", daemon=True).start()

    def put(self, tenant: Tenant, name: str, wanted: ScheduleInput) -> Schedule:
        """A new or changed one runs at once."""
        owner, options = _owner(tenant, writing=True), json.dumps(Redactor()(wanted.options))
        tenant.reader(self._options(wanted.job, options).scope)
        others = [each for each in self._timetable.listed(owner, None, _MOST) if each["name"] != name]
        if len(others) >= _MOST or len(options) > _LONGEST_OPTIONS:
            raise InvalidInput(
                f"An owner may have {_MOST} schedules, with {_LONGEST_OPTIONS:,} characters of options each."
            )
        stored = self._timetable.put(
            ScheduledRun(owner, name, wanted.job, options, tenant.access.key), wanted.every_hours
        )
        self._bell.set()
        return Schedule(**stored)

    def listed(self, tenant: Tenant, paging: Paging) -> SchedulePage:
        owner = _owner(tenant, writing=False)
        rows, cursor = paging.page(lambda after, n: self._timetable.listed(owner, after, n), lambda row: [row["name"]])
        return SchedulePage(schedules=[Schedule(**row) for row in rows], next_cursor=cursor)

    def chores(self) -> Chores:
        return Chores.model_validate({"chores": self._timetable.listed(INSTANCE, None, _MOST)})

    def delete(self, tenant: Tenant, name: str) -> None:
        if not self._timetable.delete(_owner(tenant, writing=True), name):
            raise NotFound("There is no schedule of this name. List them with `everwas schedules list`.")

    def close(self) -> None:
        self._closed = True
        self._bell.set()

    def _options(self, job: str, options: str) -> UpkeepInput:
        try:
            return self.jobs[job].options.model_validate(json.loads(options))
        except ValidationError as error:
            fault = error.errors()[0]
            raise InvalidInput(f"{'.'.join(map(str, ['options', *fault['loc']]))[:200]}: {fault['msg']}.") from None

    def _watch(self) -> None:
        chores = [name for name, chore in self._chores.items() if chore.every_hours]
        while not self._closed:
            self._bell.clear()
            try:
                while not self._closed and (due := self._timetable.claim(chores)):
                    self._attempt(due)
            except Exception as error:
                if not (isinstance(error, Unavailable) or self._closed):
                    log.exception("Could not look for scheduled jobs")
            self._bell.wait(_PAUSE_SECONDS)

    def _attempt(self, due: ScheduledRun) -> None:
        try:
            counts = self._run(due)
        except Exception as error:
            log.warning("The scheduled %s failed. %s", due.job, loggable(error))
            passing = isinstance(error, Unavailable) or not isinstance(error, EverwasError)
            self._timetable.finish(due, None, describe_failure(error), again=passing)
        else:
            self._timetable.finish(due, counts, None, again=False)

    def _run(self, due: ScheduledRun) -> object:
        if due.owner == INSTANCE:
            return self._chores[due.job].run()
        if (tenant := self._system.tenant_by_id(due.key or "")) is None:
            raise Forbidden("The key that set this schedule has been revoked. Set it again with another.")
        return self.jobs[due.job].run(tenant, self._options(due.job, due.options)).counts


def _owner(tenant: Tenant, *, writing: bool) -> str:
    if writing:
        tenant.access.require_write()
    tenant.access.require_every_scope("Schedules belong to the owner as a whole")
    return tenant.access.owner
