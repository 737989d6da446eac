"""The job queue, an outbox: jobs are enqueued in the transaction of their record, and leased by workers.

- There is at most one job for a record and step. A further write raises its revision, so whoever holds the job
  cannot clear it, and it is done again.
- After three attempts a job counts as failed, and waits for a retry. If the cause was an outage it also goes on
  trying by itself, at most two minutes apart.
- A process that starts again frees its own leases at once. Those of any other run out when it stops renewing them.
"""

import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Literal, NamedTuple

from everwas_graph import scopes
from everwas_graph.database import Database
from everwas_graph.handles import Reader, Transaction, Writer, within

StepName = Literal["index", "link", "judge", "passages", "sort", "enrich", "settle", "learn", "distil", "header"]
Priority = Literal["live", "bulk", "rebuild"]

_MOST_LIVE_RECORDS = 16

FAILED_AFTER = 3
"""Attempts after which a job counts as failed rather than pending."""

RESET_ATTEMPTS = """
j.attempts = 0, j.error = null, j.due = CASE WHEN j.lease IS NULL THEN timestamp() ELSE j.due END
"""

ENQUEUE = f"""
UNWIND $ids AS id
UNWIND $steps AS step
MERGE (j:Job {{owner: $owner, record: id, step: step}})
SET j.revision = coalesce(j.revision, 0) + 1, j.scope = $scope, {RESET_ATTEMPTS},
    j.queue = coalesce(CASE $priority WHEN 'rebuild' THEN j.queue END, step + ':' + $priority)
"""

WITHOUT_JOB = """
UNWIND $ids AS id
WITH id WHERE NOT EXISTS { (:Job {owner: $owner, record: id, step: $step}) }
RETURN collect(id) AS ids
"""

CANCEL = """
UNWIND $ids AS id
UNWIND $steps AS step
MATCH (j:Job {owner: $owner, record: id, step: step})
DETACH DELETE j
"""

BACKLOG = f"""
MATCH (j:Job) USING INDEX j:Job(owner, scope) WHERE {within("j")}
WITH j.scope AS scope, j.attempts >= {FAILED_AFTER} AS failed, j.error AS error, j.step AS step, j
RETURN count(CASE WHEN NOT failed THEN 1 END) AS pending, count(CASE WHEN failed THEN 1 END) AS failed,
       collect(DISTINCT error)[..5] AS errors, collect(DISTINCT CASE WHEN failed THEN scope END) AS scopes,
       count(CASE WHEN failed AND step = 'index' THEN
           CASE WHEN NOT EXISTS {{ (:Record:Claim {{owner: j.owner, id: j.record}}) }} THEN 1 END
       END) AS unindexed
"""

ANY_PENDING = f"""
MATCH (j:Job) USING INDEX j:Job(owner, scope) WHERE {within("j")} AND j.attempts < {FAILED_AFTER} RETURN 1 LIMIT 1
"""

RETRY = f"""
MATCH (j:Job {{owner: $owner, scope: $scope}}) WHERE j.attempts >= {FAILED_AFTER}
SET j.revision = j.revision + 1, {RESET_ATTEMPTS}
RETURN count(j) AS retried
"""

UNFINISHED_STEPS = """
UNWIND $ids AS id
UNWIND $steps AS step
MATCH (j:Job {owner: $owner, record: id, step: step})
RETURN step, min(j.attempts) AS attempts
"""

# The first SET takes the job's lock; only then is it safe to see whether it is still free.
# A job that is enqueued again during the scan moves in the index, and can be met twice.
TAKE = """
MATCH (j:Job) USING INDEX j:Job(queue, due) WHERE j.queue = $queue AND j.due <= timestamp()
WITH DISTINCT j LIMIT $limit
SET j.revision = j.revision
WITH j WHERE j.due <= timestamp()
SET j.lease = $lease, j.holder = $holder, j.due = timestamp() + $millis
RETURN j.owner AS owner, j.scope AS scope, j.record AS record, j.step AS step,
       j.revision AS revision, j.lease AS lease
"""

DUE = """
UNWIND $queues AS queue
WITH queue WHERE EXISTS { MATCH (j:Job) USING INDEX j:Job(queue, due) WHERE j.queue = queue AND j.due <= timestamp() }
RETURN queue
"""

_HELD = """
UNWIND $jobs AS job
MATCH (j:Job {owner: $owner, record: job.record, step: job.step}) WHERE j.lease = job.lease
"""

CLEAR = f"""
{_HELD}
SET j.lease = null, j.holder = null, j.due = timestamp()
FOREACH (done IN CASE WHEN j.revision = job.revision THEN [j] ELSE [] END | DETACH DELETE done)
WITH collect(job.record) AS held
RETURN held, EXISTS {{
    MATCH (r:Record) USING INDEX r:Record(owner, scope, id)
    WHERE r.owner = $owner AND r.scope = $scope AND r.id IS NOT NULL
}} AS in_use
"""

FAIL = f"""
{_HELD}
WITH j, CASE WHEN $is_final THEN {FAILED_AFTER} ELSE j.attempts + 1 END AS attempts
SET j.lease = null, j.holder = null, j.attempts = attempts, j.error = $error,
    j.due = CASE
        WHEN attempts < {FAILED_AFTER} THEN timestamp() + 1000 * attempts
        WHEN $is_outage THEN timestamp() + 5000 * CASE WHEN attempts < 24 THEN attempts ELSE 24 END
    END
"""

RENEW = """
MATCH (j:Job {holder: $holder}) WHERE j.lease IN $leases
SET j.revision = j.revision
WITH j WHERE j.lease IN $leases
SET j.due = timestamp() + $millis
"""

RELEASE = """
MATCH (j:Job {holder: $holder}) SET j.lease = null, j.holder = null, j.due = timestamp()
"""


@dataclass(frozen=True, slots=True)
class Job:
    """A step to do for a record, as a worker has leased it."""

    owner: str
    scope: str
    record: str
    step: StepName
    revision: int
    lease: str


class Backlog(NamedTuple):
    """The jobs of some scopes that are not done."""

    pending: int
    failed: int
    errors: list[str]
    scopes: list[str]
    """Those with failed work."""
    unindexed: int
    """Records whose `index` step has failed."""


class Leases:
    """Hands out jobs to one process. It spans owners, so no request is ever given it."""

    def __init__(self, database: Database, holder: str, seconds: float = 60) -> None:
        """`holder` stays the same when the process is started again. A lease lasts `seconds` unless it is renewed."""
        self.seconds = seconds
        self._database = database
        self._holder = holder
        self._millis = int(seconds * 1000)

    def take(self, step: StepName, priority: Priority, limit: int) -> list[Job]:
        """Lease up to `limit` of a queue's jobs that are due, all under one new lease."""
        lease = {"lease": secrets.token_hex(8), "holder": self._holder, "millis": self._millis}
        rows = self._database.write(TAKE, lease | {"queue": queue_name(step, priority), "limit": limit})
        return [Job(**row) for row in rows]

    def renew(self, leases: Sequence[str]) -> None:
        self._database.write(RENEW, {"holder": self._holder, "leases": list(leases), "millis": self._millis})

    def due(self, queues: Sequence[str]) -> list[str]:
        """Those of the queues that have a job to take."""
        return [row["queue"] for row in self._database.read(DUE, {"queues": list(queues)})]

    def listen(self, on_enqueued: Callable[[Iterable[str]], None]) -> None:
        """Have this called with the names of the queues that a write of this process adds to, once it commits."""
        self._database.on_enqueued = on_enqueued

    def release_all(self) -> None:
        """Free what this holder had when it last stopped, rather than waiting for the leases to run out."""
        self._database.write(RELEASE, {"holder": self._holder})

    def writer(self, job: Job) -> Writer:
        return Writer(self._database, job.owner, job.scope)


def queue_name(step: StepName, priority: Priority) -> str:
    return f"{step}:{priority}"


def enqueue(tx: Transaction, ids: Sequence[str], steps: Sequence[StepName], priority: Priority) -> None:
    """Add a job for each record and step, or have the one that exists done again."""
    if ids:
        tx.rows(ENQUEUE, ids=list(ids), steps=list(steps), priority=priority)
        tx.queues.update(queue_name(step, priority) for step in steps)


def without_job(reader: Reader, ids: Sequence[str], step: StepName) -> list[str]:
    """Those of the records that have no job for this step."""
    return list(reader.rows(WITHOUT_JOB, ids=list(ids), step=step)[0]["ids"])


def cancel(tx: Transaction, ids: Sequence[str], steps: Sequence[StepName]) -> None:
    tx.rows(CANCEL, ids=list(ids), steps=list(steps))


def backlog(reader: Reader) -> Backlog:
    return Backlog(**reader.rows(BACKLOG)[0])


def any_pending(reader: Reader) -> bool:
    return bool(reader.rows(ANY_PENDING))


def retry_failed(tx: Transaction) -> int:
    """Give the scope's failed jobs fresh attempts, and return how many there are."""
    return int(tx.rows(RETRY)[0]["retried"])


def unfinished_steps(reader: Reader, ids: Sequence[str], steps: Sequence[StepName]) -> dict[StepName, int]:
    """Those of the steps that any of the records has a job for, each with its fewest failed attempts."""
    return {row["step"]: row["attempts"] for row in reader.rows(UNFINISHED_STEPS, ids=list(ids), steps=list(steps))}


def priority_for(records: int) -> Priority:
    """The priority for a write of this many records. Someone is likely to be waiting on a small one."""
    return "live" if records <= _MOST_LIVE_RECORDS else "bulk"


def clear(tx: Transaction, jobs: Sequence[Job]) -> None:
    """Finish one step's jobs. Those whose record has changed meanwhile are freed to be done again."""
    (row,) = tx.rows(CLEAR, jobs=[asdict(job) for job in jobs])
    # Having outlasted its lease, this worker may have overwritten the result of one that came after it.
    if lost := [job.record for job in jobs if job.record not in row["held"]]:
        tx.rows(ENQUEUE, ids=lost, steps=[jobs[0].step], priority="live")
    elif not row["in_use"]:
        scopes.drop_if_empty(tx)


def fail(tx: Transaction, jobs: Sequence[Job], error: str, *, is_outage: bool, is_final: bool) -> None:
    """Count a failed attempt. After an outage the jobs are tried indefinitely; after a final one, only on a retry."""
    tx.rows(FAIL, jobs=[asdict(job) for job in jobs], error=error, is_outage=is_outage, is_final=is_final)
