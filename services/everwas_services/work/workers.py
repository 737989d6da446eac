"""The threads that work through the outbox. Small writes have lanes of their own, beside the bulk ones."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from everwas._errors import EverwasError, Unavailable
from everwas_graph import leases
from everwas_graph.handles import Transaction, Writer
from everwas_graph.leases import Job, Leases
from everwas_graph.outbox import Priority, StepName
from everwas_pipelines.redaction import redact

log = logging.getLogger(__name__)

T = TypeVar("T")
Step = Callable[[Writer, Sequence[str]], None]
"""Does one step for some records of one scope. It must be safe to repeat."""

_BATCH: dict[StepName, int] = {"index": 128, "link": 32}
_IDLE_SECONDS = 1.0
_PRIORITIES: tuple[Priority, ...] = ("live", "bulk")


class Workers:
    def __init__(self, queue: Leases, steps: Mapping[StepName, Step]) -> None:
        self._queue, self._steps = queue, steps
        self._stopping = threading.Event()
        self._progress, self._batches = threading.Condition(), 0
        self._lanes: list[tuple[threading.Thread, threading.Event]] = []

    def start(self) -> None:
        self._queue.release_all()
        for step in self._steps:
            for priority in _PRIORITIES:
                bell = threading.Event()
                lane = threading.Thread(
                    target=self._work, args=(step, priority, bell), name=f"{step}-{priority}", daemon=True
                )
                self._lanes.append((lane, bell))
                lane.start()

    def stop(self, seconds: float = 10) -> None:
        """Let the batches in hand finish, for a while. One that does not is done again at the next start."""
        self._stopping.set()
        self.wake()
        deadline = time.monotonic() + seconds
        for lane, _ in self._lanes:
            lane.join(max(0, deadline - time.monotonic()))

    def wake(self) -> None:
        for _, bell in self._lanes:
            bell.set()

    def wait(self, read: Callable[[], T], finished: Callable[[T], bool], seconds: float) -> T:
        """Read some state after each batch, until it is finished or the time is up. Return the last reading."""
        self.wake()
        deadline = time.monotonic() + seconds
        while True:
            seen, state = self._batches, read()
            left = deadline - time.monotonic()
            if finished(state) or left <= 0 or self._stopping.is_set():
                return state
            with self._progress:
                if self._batches == seen:
                    # Another process may do the work, and it cannot notify this one.
                    self._progress.wait(min(left, 0.5))

    def _work(self, step: StepName, priority: Priority, bell: threading.Event) -> None:
        while not self._stopping.is_set():
            bell.clear()
            try:
                jobs = self._queue.take(step, priority, _BATCH[step])
            except Exception as error:
                if not isinstance(error, Unavailable):
                    log.exception("Could not take %s jobs", step)
                jobs = []
            by_scope = defaultdict[tuple[str, str], list[Job]](list)
            for job in jobs:
                by_scope[job.owner, job.scope].append(job)
            for group in by_scope.values():
                self._do(group)
            if not jobs:
                bell.wait(_IDLE_SECONDS)

    def _do(self, jobs: Sequence[Job]) -> None:
        writer = self._queue.writer(jobs[0])
        try:
            self._steps[jobs[0].step](writer, [job.record for job in jobs])
        except Exception as error:
            passing, cause = isinstance(error, Unavailable), _cause(error)
            if self._stopping.is_set():
                return
            if passing or len(jobs) == 1:
                log.warning("Could not %s %d record(s). %s", jobs[0].step, len(jobs), cause)
                self._report(writer, lambda tx: leases.fail(tx, jobs, cause, passing=passing))
            else:
                # One bad record must not fail the rest of its batch.
                self._do(jobs[: len(jobs) // 2])
                self._do(jobs[len(jobs) // 2 :])
        else:
            self._report(writer, lambda tx: leases.clear(tx, jobs))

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


def _cause(error: Exception) -> str:
    cause = str(error) if isinstance(error, EverwasError) else f"{type(error).__name__}: {error}"
    return redact(cause)[0][:500].encode(errors="replace").decode()
