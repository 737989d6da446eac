"""Ingestion runs. A run stores only its totals and unread files: its progress is whichever of its jobs remain."""

from collections import Counter
from collections.abc import Mapping, Sequence

from everwas.models.documents import Run, RunFailure, Step
from everwas_graph.database import Row
from everwas_graph.handles import Reader, Transaction, visible, within
from everwas_graph.outbox import FAILED_AFTER, REVIVE, StepName

# It also waits for what earlier runs still owe for the same documents, so "done" always means searchable.
EXTEND = """
MERGE (run:Run {owner: $owner, id: $id})
ON CREATE SET run += {scope: $scope, collection: $collection, created_at: $now,
                      created: 0, updated: 0, unchanged: 0, index: 0, link: 0, enrich: 0}
WITH run
CALL (run) {
    UNWIND $documents AS id
    MATCH (:Document {owner: $owner, id: id})-[:HAS_CHUNK|HAD_CHUNK]->(r)
    UNWIND ['index', 'link', 'enrich'] AS step
    MATCH (j:Job {owner: $owner, record: r.id, step: step})
    CREATE (run)-[:WAITS_FOR]->(j)
    RETURN count(CASE step WHEN 'index' THEN 1 END) AS index, count(CASE step WHEN 'link' THEN 1 END) AS link,
           count(CASE step WHEN 'enrich' THEN 1 END) AS enrich
}
SET run.created = run.created + $created, run.updated = run.updated + $updated,
    run.unchanged = run.unchanged + $unchanged, run.index = run.index + index, run.link = run.link + link,
    run.enrich = run.enrich + enrich
"""

# One step of a record has led to another, so whoever waits for the first waits for the second.
PASS_ON = """
UNWIND $ids AS id
MATCH (run:Run)-[:WAITS_FOR]->(:Job {owner: $owner, record: id, step: $done})
MATCH (j:Job {owner: $owner, record: id, step: $next}) WHERE NOT EXISTS { (run)-[:WAITS_FOR]->(j) }
CREATE (run)-[:WAITS_FOR]->(j)
SET run.enrich = run.enrich + CASE $next WHEN 'enrich' THEN 1 ELSE 0 END
"""

# Each is a source id, a line break, and a cause on one line.
ADD_UNREAD = """
MATCH (run:Run {owner: $owner, id: $id})
SET run.unread = coalesce(run.unread, []) + [each IN $unread WHERE NOT each IN coalesce(run.unread, [])]
"""

_NAMED = 100

_DESCRIBE = f"""
RETURN run {{.id, .scope, .collection, .created, .updated, .unchanged, .index, .link, .enrich,
            created_at: toString(run.created_at)}} AS run,
       COLLECT {{
           MATCH (run)-[:WAITS_FOR]->(j) WHERE j.step IS NOT NULL
           WITH j.step AS step, j.attempts >= {FAILED_AFTER} AS failed, j.error AS error, count(*) AS jobs
           RETURN {{step: step, failed: failed, error: error, jobs: jobs}}
       }} AS owed,
       coalesce(run.unread, [])[..{_NAMED}] AS unread, size(coalesce(run.unread, [])) AS all_unread,
       COLLECT {{
           MATCH (run)-[:WAITS_FOR]->(j) WHERE j.attempts >= {FAILED_AFTER}
           MATCH (r:Record {{owner: $owner, id: j.record}})
           WITH r.source_id AS source_id, min(j.error) AS cause
           RETURN [source_id, coalesce(cause, '')] ORDER BY source_id
       }} AS stuck
"""

GET = f"MATCH (run:Run {{owner: $owner, id: $id}}) WHERE {visible('run')} {_DESCRIBE}"

LIST = f"""
MATCH (run:Run) USING INDEX run:Run(owner, scope)
WHERE {within("run")} AND ($after IS NULL OR run.id < $after[0])
WITH run ORDER BY run.id DESC LIMIT $limit
{_DESCRIBE}
"""

RETRY = f"""
MATCH (:Run {{owner: $owner, id: $id}})-[:WAITS_FOR]->(j) WHERE j.attempts >= {FAILED_AFTER}
SET {REVIVE}
"""


def extend(tx: Transaction, run: str, collection: str, documents: Sequence[str], outcomes: Sequence[str]) -> None:
    """Add documents that this transaction has just handled to a run, making the run if need be."""
    counts = {outcome: outcomes.count(outcome) for outcome in ("created", "updated", "unchanged")}
    tx.rows(EXTEND, id=run, collection=collection, documents=list(documents), **counts)


def add_unread(tx: Transaction, run: str, causes: Mapping[str, str]) -> None:
    """Note the files that a loader could not read or store, with the cause of each by its source id."""
    tx.rows(ADD_UNREAD, id=run, unread=[f"{name}\n{' '.join(cause.split())}" for name, cause in causes.items()])


def pass_on(tx: Transaction, records: Sequence[str], done: StepName, following: StepName) -> None:
    tx.rows(PASS_ON, ids=list(records), done=done, next=following)


def get(reader: Reader, run: str) -> Run | None:
    rows = reader.rows(GET, id=run)
    return _to_run(rows[0]) if rows else None


def listed(reader: Reader, after: list[str] | None, limit: int) -> list[Run]:
    """Newest first, since a run's id starts with its time."""
    return [_to_run(row) for row in reader.rows(LIST, after=after, limit=limit)]


def retry(tx: Transaction, run: str) -> None:
    tx.rows(RETRY, id=run)


def _to_run(row: Row) -> Run:
    owed = Counter[tuple[str, bool]]()
    for group in row["owed"]:
        owed[group["step"], group["failed"]] += group["jobs"]
    steps = {}
    for name in ("index", "link", *(["enrich"] if row["run"]["enrich"] else [])):
        total, pending, failed = row["run"][name], owed[name, False], owed[name, True]
        steps[name] = Step(total=total, done=total - pending - failed, pending=pending, failed=failed)
    running = any(step.pending for step in steps.values())
    status = "running" if running else "failed" if owed.total() or row["all_unread"] else "done"
    errors = sorted({group["error"] for group in row["owed"] if group["error"]})[:5]
    unread = (each.rsplit("\n", 1) for each in row["unread"])
    failures = [RunFailure(source_id=name, cause=cause, stored=False) for name, cause in unread]
    failures += [RunFailure(source_id=name, cause=cause, stored=True) for name, cause in row["stuck"][:_NAMED]]
    failed = row["all_unread"] + len(row["stuck"])
    return Run(**row["run"], status=status, steps=steps, errors=errors, failed=failed, failures=failures[:_NAMED])
