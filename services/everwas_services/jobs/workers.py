"""The threads that work through the outbox. Small writes have lanes of their own, beside the bulk ones."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from everwas.errors import EverwasError, Unavailable
from everwas_graph import jobs as graph_jobs
from everwas_graph.handles import Transaction, Writer
from everwas_graph.jobs import Job, Leases, Priority, StepName
from everwas_pipelines.redaction import redact
from everwas_services.telemetry import loggable, operation

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 3.0
"""How long a write waits to be indexed and linked before it is answered all the same."""

_IDLE_SECONDS = 1.0
_HUNG_SECONDS = 1800
_REST_SECONDS_PER_RECORD = 0.0003
"""Asking after a thousand records whenever any batch ends would take a core from the work that is waited for."""
_PRIORITIES: tuple[Priority, ...] = ("live", "bulk")
_REBUILD: tuple[StepName, Priority] = ("index", "rebuild")


@dataclass(frozen=True)
class Step:
    do: Callable[[Writer, Sequence[str]], None]
    """Does the step for some records of one scope. It must be safe to repeat."""
    batch: int
    lanes: int = 1
    costly: bool = False
    """Whether each attempt is paid for, so that only a passing fault is tried again unasked."""


class Workers:
    def __init__(self, queue: Leases, steps: Mapping[StepName, Step], rebuild: Step, *, bulk: bool) -> None:
        """`rebuild` is the `index` step for a rebuild of the index. Without `bulk`, only small writes' work is done."""
        self._bulk, self._held = bulk, dict[str, float]()
        self._queue, self._pacing = queue, threading.Lock()
        self._steps = {(name, priority): step for name, step in steps.items() for priority in _PRIORITIES}
        self._steps[_REBUILD] = rebuild
        self._stopping = threading.Event()
        self._progress, self._batches = threading.Condition(), 0
        self._threads: list[threading.Thread] = []
        self._bells = defaultdict[str, list[threading.Event]](list)

    def start(self) -> None:
        self._queue.release_all()
        for name, priority in self._steps:
            self._add_lanes(name, priority)
        self._queue.listen(self._ring)
        self._run("outbox-watch", self._watch)
        self._run("lease-renewal", self._renew)

    def replace_steps(self, steps: Mapping[StepName, Step]) -> None:
        """Do these steps in another way from now on."""
        with self._pacing:
            for name, priority in product(steps, _PRIORITIES):
                self._steps[name, priority] = steps[name]
                if self._threads:
                    self._add_lanes(name, priority)

    def set_rebuild_pace(self, batch: int | None, lanes: int | None) -> None:
        """Change how a rebuild goes about its work."""
        with self._pacing:
            step = self._steps[_REBUILD]
            self._steps[_REBUILD] = replace(step, batch=batch or step.batch, lanes=lanes or step.lanes)
            self._add_lanes(*_REBUILD)

    def stop(self, seconds: float = 10) -> None:
        """Let the batches in hand finish, for a while. One that does not is done again at the next start."""
        self._stopping.set()
        self.wake()
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def wake(self) -> None:
        self._ring(self._bells)

    def write(self, writer: Writer, work: Callable[[Transaction], Sequence[str]]) -> None:
        """Commit `work`, and give the records whose ids it returns a moment to be brought up to date."""
        self.wait_for(writer, writer.transaction(work), ("index", "link", "judge"))

    def wait_for(
        self, writer: Writer, ids: Sequence[str], steps: Sequence[StepName], seconds: float = PATIENCE_SECONDS
    ) -> set[StepName]:
        """Wait until these steps are done for the records, or have failed. Return those still owed."""
        deadline = time.monotonic() + seconds
        while True:
            seen, owed = self._batches, graph_jobs.unfinished_steps(writer.reader(), ids, steps)
            left = deadline - time.monotonic()
            if all(owed.values()) or left <= 0 or self._stopping.is_set():
                return set(owed)
            self._stopping.wait(min(left, len(ids) * _REST_SECONDS_PER_RECORD))
            with self._progress:
                if self._batches == seen:
                    # Another process may do the work, and it cannot notify this one.
                    self._progress.wait(min(deadline - time.monotonic(), 0.5))

    def _add_lanes(self, name: StepName, priority: Priority) -> None:
        if priority != "live" and not self._bulk:
            return
        bells = self._bells[f"{name}:{priority}"]
        for lane in range(len(bells), self._steps[name, priority].lanes):
            bells.append(bell := threading.Event())
            self._run(f"{name}-{priority}", partial(self._work, name, priority, lane, bell))

    def _run(self, name: str, work: Callable[[], None]) -> None:
        self._threads.append(thread := threading.Thread(target=work, name=name, daemon=True))
        thread.start()

    def _ring(self, queues: Iterable[str]) -> None:
        for queue in queues:
            for bell in self._bells.get(queue, ()):
                bell.set()

    def _watch(self) -> None:
        """Notice jobs that other processes add, and those that come due again."""
        while not self._stopping.wait(_IDLE_SECONDS):
            try:
                self._ring(self._queue.due(list(self._bells)))
            except Exception as error:
                if not isinstance(error, Unavailable):
                    log.exception("Could not look for jobs")

    def _renew(self) -> None:
        """So that leases can be short, and a dead process's work is soon taken up. One that hangs is given up."""
        while not self._stopping.wait(pause := self._queue.seconds / 4):
            ages = {lease: time.monotonic() - since for lease, since in self._held.copy().items()}
            try:
                if slow := [lease for lease, age in ages.items() if pause < age < _HUNG_SECONDS]:
                    self._queue.renew(slow)
            except Exception as error:
                if not isinstance(error, Unavailable):
                    log.exception("Could not renew leases")

    def _work(self, step: StepName, priority: Priority, lane: int, bell: threading.Event) -> None:
        while not self._stopping.is_set():
            bell.clear()
            how = self._steps[step, priority]
            try:
                jobs = self._queue.take(step, priority, how.batch) if lane < how.lanes else []
            except Exception as error:
                if not isinstance(error, Unavailable):
                    log.exception("Could not take %s jobs", step)
                jobs = []
            by_scope = defaultdict[tuple[str, str], list[Job]](list)
            for job in jobs:
                by_scope[job.owner, job.scope].append(job)
            if jobs:
                self._held[jobs[0].lease] = time.monotonic()
                for group in by_scope.values():
                    self._do(how, group)
                del self._held[jobs[0].lease]
            elif not self._stopping.is_set():
                bell.wait()

    def _do(self, step: Step, jobs: Sequence[Job]) -> None:
        writer = self._queue.writer(jobs[0])
        try:
            with operation(f"step.{jobs[0].step}", records=len(jobs)):
                step.do(writer, [job.record for job in jobs])
        except Exception as error:
            passing, cause = isinstance(error, Unavailable), describe_failure(error)
            if self._stopping.is_set():
                return
            if passing or len(jobs) == 1:
                log.warning("Could not %s %d record(s). %s", jobs[0].step, len(jobs), loggable(error))
                final = step.costly and not passing
                self._report(writer, lambda tx: graph_jobs.fail(tx, jobs, cause, passing=passing, final=final))
            else:
                # One bad record must not fail the rest of its batch.
                self._do(step, jobs[: len(jobs) // 2])
                self._do(step, jobs[len(jobs) // 2 :])
        else:
            self._report(writer, lambda tx: graph_jobs.clear(tx, jobs))

    def _report(self, writer: Writer, outcome: Callable[[Transaction], None]) -> None:
        """Record how a batch ended, outlasting a Neo4j outage so that its lease need not run out."""
        while True:
            try:
                writer.transaction(outcome)
            except Unavailable:
                if not self._stopping.wait(_IDLE_SECONDS):
                    continue
            except Exception:
                log.exception("Could not record the end of a batch")
            break
        with self._progress:
            self._batches += 1
            self._progress.notify_all()


def describe_failure(error: Exception) -> str:
    """A short account of a failure that is safe to store."""
    cause = str(error) if isinstance(error, EverwasError) else f"{type(error).__name__}: {error}"
    return redact(cause)[0][:500].encode(errors="replace").decode()
