"""Waiting until what was stored can be searched."""

import time
from collections.abc import Sequence

from everwas import Client
from everwas.models.documents import Run
from everwas_services.ingest.report import Report

_POLL_SECONDS = 1


def resume(client: Client, scope: str, report: Report, *, dry_run: bool) -> bool:
    """Retry the scope's failed work. True if it has work left from before, which no new run will cover."""
    status = client.status(scope)
    if status.failed:
        action = "a real run would retry them" if dry_run else "retrying them"
        report.note(f"{status.failed:,} indexing steps failed earlier ({'; '.join(status.errors)}); {action}")
    if not dry_run:
        # Sent even with nothing to retry: a key that may not write is refused here, before any file is read.
        client.retry(scope)
    return bool(status.pending or status.failed)


def wait(client: Client, scope: str, runs: Sequence[Run], report: Report, *, whole_scope: bool) -> None:
    """Wait for the runs, and if asked for the scope's other work too. Work that failed is a failure."""
    with report.stage("Indexing"):
        runs = _wait_for_runs(client, runs, report)
        failed = sum(step.failed for run in runs for step in run.steps.values())
        errors = sorted({error for run in runs for error in run.errors})
        if whole_scope:
            most = 0
            while (status := client.status(scope)).pending:
                most = max(most, status.pending)
                report.progress(most - status.pending, most, "steps", "earlier work")
                time.sleep(_POLL_SECONDS)
            failed, errors = status.failed, status.errors
    if failed:
        cause = f"{failed:,} steps ({'; '.join(errors[:5])}). The documents are stored; run this again to retry"
        report.failure("indexing", cause)


def _wait_for_runs(client: Client, runs: Sequence[Run], report: Report) -> list[Run]:
    total = sum(max((step.total for step in run.steps.values()), default=0) for run in runs)
    left, ended = sum(map(_pending, runs)), []
    for run in runs:
        left -= _pending(run)
        while run.status == "running":
            report.progress(max(0, total - left - _pending(run)), total, "chunks")
            run = client.run(run.id, wait=_POLL_SECONDS)
        ended.append(run)
    return ended


def _pending(run: Run) -> int:
    """Chunks that are not through yet. Each passes every step, so the slowest step tells."""
    return max((step.pending for step in run.steps.values()), default=0)
