"""The work still owed for a record, written in the same transaction as the record.

There is at most one job for a record and step. A further write raises its revision, so whoever holds
the job cannot clear it, and it is done again.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from everwas_graph.handles import Reader, Transaction, within

StepName = Literal["index", "link", "judge", "sort", "enrich", "settle", "distil"]
Priority = Literal["live", "bulk", "rebuild"]

FAILED_AFTER = 3
"""Attempts after which a job counts as failed rather than pending."""

REVIVE = """
j.attempts = 0, j.error = null, j.due = CASE WHEN j.lease IS NULL THEN timestamp() ELSE j.due END
"""

OWE = f"""
UNWIND $ids AS id
UNWIND $steps AS step
MERGE (j:Job {{owner: $owner, record: id, step: step}})
SET j.revision = coalesce(j.revision, 0) + 1, j.scope = $scope, {REVIVE},
    j.queue = coalesce(CASE $priority WHEN 'rebuild' THEN j.queue END, step + ':' + $priority)
"""

UNOWED = """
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
WITH j.scope AS scope, j.attempts >= {FAILED_AFTER} AS failed, j.error AS error, j.step AS step
RETURN count(CASE WHEN NOT failed THEN 1 END) AS pending, count(CASE WHEN failed THEN 1 END) AS failed,
       collect(DISTINCT error)[..5] AS errors, collect(DISTINCT CASE WHEN failed THEN scope END) AS scopes,
       count(CASE WHEN failed AND step = 'index' THEN 1 END) AS unindexed
"""

ANY_PENDING = f"""
MATCH (j:Job) USING INDEX j:Job(owner, scope) WHERE {within("j")} AND j.attempts < {FAILED_AFTER} RETURN 1 LIMIT 1
"""

RETRY = f"""
MATCH (j:Job {{owner: $owner, scope: $scope}}) WHERE j.attempts >= {FAILED_AFTER}
SET j.revision = j.revision + 1, {REVIVE}
RETURN count(j) AS retried
"""

ATTEMPTS = """
UNWIND $ids AS id
UNWIND $steps AS step
MATCH (j:Job {owner: $owner, record: id, step: step})
RETURN step, min(j.attempts) AS attempts
"""


class Backlog(NamedTuple):
    pending: int
    failed: int
    errors: list[str]
    scopes: list[str]
    """Those with failed work."""
    unindexed: int
    """Records whose `index` step has failed."""


def owe(tx: Transaction, ids: Sequence[str], steps: Sequence[StepName], priority: Priority) -> None:
    if ids:
        tx.rows(OWE, ids=list(ids), steps=list(steps), priority=priority)
        tx.queues.update(f"{step}:{priority}" for step in steps)


def unowed(reader: Reader, ids: Sequence[str], step: StepName) -> list[str]:
    """Those of the records that have no job for this step."""
    return list(reader.rows(UNOWED, ids=list(ids), step=step)[0]["ids"])


def cancel(tx: Transaction, ids: Sequence[str], steps: Sequence[StepName]) -> None:
    tx.rows(CANCEL, ids=list(ids), steps=list(steps))


def backlog(reader: Reader) -> Backlog:
    return Backlog(**reader.rows(BACKLOG)[0])


def any_pending(reader: Reader) -> bool:
    return bool(reader.rows(ANY_PENDING))


def retry_failed(tx: Transaction) -> int:
    return int(tx.rows(RETRY)[0]["retried"])


def attempts(reader: Reader, ids: Sequence[str], steps: Sequence[StepName]) -> dict[StepName, int]:
    """Those of the steps that are still owed for any of the records, each with its fewest failed attempts."""
    return {row["step"]: row["attempts"] for row in reader.rows(ATTEMPTS, ids=list(ids), steps=list(steps))}


def priority_for(records: int) -> Priority:
    """Someone is likely waiting on a small write, so it does not queue behind large ones."""
    return "live" if records <= 16 else "bulk"
