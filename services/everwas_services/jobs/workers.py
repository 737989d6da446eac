"""The threads that work through the job queue.

A write commits a job for each step that its records need, so an acknowledged write survives a crash, a dead index or
a failing model. `everwas_graph.jobs` keeps the queue, and has its rules for leases and retries.

Each step has a queue for each priority, and each queue has its own threads, which are called lanes. So a small write
never waits behind a bulk ingest or a rebuild of the index. A lane leases a batch of jobs and runs the step on it.
A batch that fails is halved until the bad record is alone.

To add a step, name it in `everwas_graph.jobs.StepName`, give `app.wire` a `Step` for it, and enqueue it in a write.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from everwas.errors import EverwasError, Unavailable
from everwas_graph import jobs
from everwas_graph.handles import Transaction, Writer
from everwas_graph.jobs import Job, Leases, Priority, StepName, queue_name
from everwas_pipelines.redaction import redact
from everwas_services.records.write import Write, write
from everwas_services.telemetry import loggable, operation

log = logging.getLogger(__name__)

WAIT_SECONDS = 3.0
"""How long a write waits to be indexed and linked before it is answered all the same."""

_POLL_SECONDS = 1.0
_HUNG_SECONDS = 1800
_PAUSE_SECONDS_PER_RECORD = 0.0003
"""Asking after a thousand records whenever any batch ends would take a core from the work that is waited for."""
_YIELD_SECONDS: Mapping[Priority, float] = {"live": 0.5, "bulk": 30}
_REBUILD: tuple[StepName, Priority] = ("index", "rebuild")


@dataclass(frozen=True)
class Step:
    """How the jobs of one name are done."""

    run: Callable[[Writer, Sequence[str]], None]
    """Does the step for some records of one scope. It must be safe to repeat."""
    batch_size: int
    lanes: int = 1
    costly: bool = False
    """Whether each attempt is paid for, so that only an outage is retried unasked."""
    yields_to: StepName | None = None
    """A step that goes first: a lane waits, for a while, until this process's lanes of that step are idle."""


class Workers:
    """One process's lanes. Several processes may share the queue."""

    def __init__(self, leases: Leases, steps: Mapping[StepName, Step], rebuild: Step, *, bulk: bool) -> None:
        """`rebuild` is the `index` step for a rebuild of the index. Without `bulk`, only small writes' work is done."""
        self._leases = leases
        self._does_bulk = bulk
        self._steps = {_REBUILD: rebuild}
        self._steps_lock = threading.Lock()
        self._threads: list[threading.Thread] = []
        self._wakeups = defaultdict[str, list[threading.Event]](list)
        """By queue, one for each of its lanes."""
        self._idle: set[threading.Event] = set()
        """Those of the lanes that found no job when they last looked."""
        self._leased_at: dict[str, float] = {}
        """By lease, when each batch in hand was taken."""
        self._batch_ended = threading.Condition()
        self._batches_ended = 0
        self._stopping = threading.Event()
        self.replace_steps(steps)

    def start(self) -> None:
        """Free the jobs that this process held when it last stopped, and start the lanes."""
        self._leases.release_all()
        for name, priority in self._steps:
            self._start_lanes(name, priority)
        self._leases.listen(self._wake_queues)
        self._start_thread("job-poll", self._poll)
        self._start_thread("lease-renewal", self._renew_leases)

    def stop(self, seconds: float = 10) -> None:
        """Let the batches in hand finish, for a while. One that does not is done again at the next start."""
        self._stopping.set()
        self.wake()
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def wake(self) -> None:
        """Have every lane look for jobs now."""
        self._wake_queues(self._wakeups)

    def replace_steps(self, steps: Mapping[StepName, Step]) -> None:
        """Do these steps in another way from now on."""
        with self._steps_lock:
            for name, step in steps.items():
                for priority in ("live", "bulk"):
                    self._steps[name, priority] = step
                    if self._threads:
                        self._start_lanes(name, priority)

    def set_rebuild_pace(self, batch_size: int | None, lanes: int | None) -> None:
        """Change how fast the index is rebuilt. None leaves a value as it is."""
        with self._steps_lock:
            step = self._steps[_REBUILD]
            self._steps[_REBUILD] = replace(step, batch_size=batch_size or step.batch_size, lanes=lanes or step.lanes)
            self._start_lanes(*_REBUILD)

    def write(self, writer: Writer, work: Callable[[Write], Sequence[str]]) -> None:
        """Commit `work`, and give the records whose ids it returns a moment to be brought up to date."""
        self.wait_for(writer, write(writer, work), ("index", "link", "judge"))

    def wait_for(
        self, writer: Writer, ids: Sequence[str], steps: Sequence[StepName], seconds: float = WAIT_SECONDS
    ) -> set[StepName]:
        """Wait until these steps are done for the records, or have failed once. Return those that are not done."""
        deadline = time.monotonic() + seconds
        while True:
            batches_seen = self._batches_ended
            failures_by_step = jobs.unfinished_steps(writer.reader(), ids, steps)
            seconds_left = deadline - time.monotonic()
            if all(failures_by_step.values()) or seconds_left <= 0 or self._stopping.is_set():
                return set(failures_by_step)
            self._stopping.wait(min(seconds_left, len(ids) * _PAUSE_SECONDS_PER_RECORD))
            with self._batch_ended:
                if self._batches_ended == batches_seen:
                    # Another process may do the work, and it cannot notify this one.
                    self._batch_ended.wait(min(deadline - time.monotonic(), 0.5))

    def _start_lanes(self, name: StepName, priority: Priority) -> None:
        """Start the lanes that a queue lacks. One that it has too many takes no more jobs."""
        if priority != "live" and not self._does_bulk:
            return
        wakeups = self._wakeups[queue_name(name, priority)]
        for lane in range(len(wakeups), self._steps[name, priority].lanes):
            wakeup = threading.Event()
            wakeups.append(wakeup)
            self._start_thread(f"{name}-{priority}", partial(self._run_lane, name, priority, lane, wakeup))

    def _start_thread(self, name: str, target: Callable[[], None]) -> None:
        thread = threading.Thread(target=target, name=name, daemon=True)
        self._threads.append(thread)
        thread.start()

    def _wake_queues(self, queues: Iterable[str]) -> None:
        for queue in queues:
            for wakeup in self._wakeups.get(queue, ()):
                wakeup.set()

    def _poll(self) -> None:
        """Notice jobs that other processes add, and those that come due again."""
        while not self._stopping.wait(_POLL_SECONDS):
            with _surviving_errors("look for jobs"):
                self._wake_queues(self._leases.due(list(self._wakeups)))

    def _renew_leases(self) -> None:
        """Renewing lets leases be short, so that a dead process's work is soon taken up. A hung batch is given up."""
        interval = self._leases.seconds / 4
        while not self._stopping.wait(interval):
            now = time.monotonic()
            slow = [lease for lease, since in self._leased_at.copy().items() if interval < now - since < _HUNG_SECONDS]
            if slow:
                with _surviving_errors("renew leases"):
                    self._leases.renew(slow)

    def _run_lane(self, name: StepName, priority: Priority, lane: int, wakeup: threading.Event) -> None:
        while not self._stopping.is_set():
            self._idle.discard(wakeup)
            step = self._steps[name, priority]
            if step.yields_to:
                self._yield_to(step.yields_to, priority)
            wakeup.clear()
            batch: list[Job] = []
            if lane < step.lanes:
                with _surviving_errors(f"take {name} jobs"):
                    batch = self._leases.take(name, priority, step.batch_size)
            if batch:
                self._run_leased(step, batch)
            elif not self._stopping.is_set():
                self._idle.add(wakeup)
                wakeup.wait()

    def _yield_to(self, name: StepName, priority: Priority) -> None:
        deadline = time.monotonic() + _YIELD_SECONDS[priority]
        while any(lane.is_set() or lane not in self._idle for lane in self._wakeups[queue_name(name, priority)]):
            if time.monotonic() > deadline or self._stopping.wait(0.02):
                return

    def _run_leased(self, step: Step, batch: Sequence[Job]) -> None:
        by_scope = defaultdict[tuple[str, str], list[Job]](list)
        for job in batch:
            by_scope[job.owner, job.scope].append(job)
        self._leased_at[batch[0].lease] = time.monotonic()
        for scope_jobs in by_scope.values():
            self._run_batch(step, scope_jobs)
        del self._leased_at[batch[0].lease]

    def _run_batch(self, step: Step, batch: Sequence[Job]) -> None:
        """Run a step on jobs of one scope, and record how each ended."""
        writer = self._leases.writer(batch[0])
        try:
            with operation(f"step.{batch[0].step}", records=len(batch)):
                step.run(writer, [job.record for job in batch])
        except Exception as error:
            if self._stopping.is_set():
                return
            is_outage = isinstance(error, Unavailable)
            if is_outage or len(batch) == 1:
                log.warning("Could not %s %d record(s). %s", batch[0].step, len(batch), loggable(error))
                cause = describe_failure(error)
                is_final = step.costly and not is_outage
                self._end_batch(writer, lambda tx: jobs.fail(tx, batch, cause, is_outage=is_outage, is_final=is_final))
            else:
                half = len(batch) // 2
                self._run_batch(step, batch[:half])
                self._run_batch(step, batch[half:])
        else:
            self._end_batch(writer, lambda tx: jobs.clear(tx, batch))

    def _end_batch(self, writer: Writer, record_outcome: Callable[[Transaction], None]) -> None:
        """Commit a batch's outcome, outlasting a Neo4j outage so that its lease need not run out."""
        while True:
            try:
                writer.transaction(record_outcome)
            except Unavailable:
                if not self._stopping.wait(_POLL_SECONDS):
                    continue
            except Exception:
                log.exception("Could not record the end of a batch")
            break
        with self._batch_ended:
            self._batches_ended += 1
            self._batch_ended.notify_all()


def describe_failure(error: Exception) -> str:
    """A short account of a failure that is safe to store."""
    cause = str(error) if isinstance(error, EverwasError) else f"{type(error).__name__}: {error}"
    redacted, _ = redact(cause)
    return redacted[:500].encode(errors="replace").decode()


@contextmanager
def _surviving_errors(action: str) -> Iterator[None]:
    """Keep a thread alive whatever goes wrong. An outage is not logged, as it would be every second."""
    try:
        yield
    except Unavailable:
        pass
    except Exception:
        log.exception("Could not %s", action)
