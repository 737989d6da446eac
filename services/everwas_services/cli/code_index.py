"""Indexing from the command line, which reads the files itself and says how it is going."""

import threading
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

from everwas import Client
from everwas.client.calls import body
from everwas.errors import EverwasError, InvalidInput, Unavailable
from everwas.models.code import CodeInput, CodeOptions, CodeReply, Repository
from everwas_pipelines.pack import one_line
from everwas_services import workspace
from everwas_services.cli.output import say
from everwas_services.code.files import repository_name
from everwas_services.code.sync import SyncResult, plan_sync, sync
from everwas_services.documents.report import Report

_CHANGES = ("added", "updated", "deleted")


def request(root: Path, scope: str | None, name: str | None, options: CodeOptions, full: bool) -> CodeInput:
    name = repository_name(root) if name is None else name
    return CodeInput.model_validate_json(body(CodeInput, scope=scope, repository=name, options=options, full=full))


def send(client: Client, root: Path, wanted: CodeInput, *, quietly: bool = False) -> bool:
    """True if all went well. `quietly` says nothing unless something changed."""

    def store(batch: CodeInput) -> CodeReply:
        return client.add_code(**dict(batch))

    report = Report()
    with report.stage("Reading"):
        outcome = sync(root, wanted, store, client.repository_files, partial(report.progress, unit="files"))
    for path, cause in outcome.failures.items():
        report.failure(path, cause)
    with report.stage("Indexing"):
        outcome.repository = _wait(client, outcome.repository, report)
    if any(outcome.files[change] for change in _CHANGES) or not quietly:
        _summarise(outcome, briefly=quietly)
    return not report.failed


def watch(client: Client, root: Path, wanted: CodeInput) -> None:
    """Until interrupted. It outlasts a service that is away, and a folder that is."""
    from everwas_services.code.sync import watch_folder

    send(client, root, wanted)
    say("Watching for changes. Ctrl-C stops.", error=True)
    fault, was_on = None, workspace.find(root).scope is not None

    def again() -> bool:
        nonlocal fault
        if was_on and (found := workspace.find(root)).scope is None:
            raise InvalidInput(f"Everwas is now {found.why}, so it is no longer watched.")
        try:
            send(client, root, wanted.model_copy(update={"full": False}), quietly=True)
        except (Unavailable, InvalidInput) as error:
            if str(error) != fault:
                say(f"{error} Trying again shortly.", error=True)
            fault = str(error)
            return False
        fault = None
        return True

    watch_folder(root, again, threading.Event())


def describe(client: Client, repository: Repository) -> str:
    facts = [f"{repository.files:,} files", f"{repository.chunks:,} chunks"]
    facts += [f"{count:,} {name}" for name in ("pending", "failed") if (count := getattr(repository, name))]
    facts += [_staleness(repository), *_differences(client, repository), repository.model or "no embedder"]
    return f"{one_line(f'{repository.name}, in {repository.scope}', 600)}\n   {', '.join(facts)}"


def _wait(client: Client, repository: Repository, report: Report) -> Repository:
    if repository.failed:
        client.retry(repository.scope)
        repository = client.repository(repository.id)
    total, pause = repository.pending, 0.03
    while repository.pending:
        report.progress(max(0, total - repository.pending), total, "chunks")
        time.sleep(pause)
        repository, pause = client.repository(repository.id), min(1.3 * pause, 2)
    if repository.failed:
        errors = "; ".join(client.status(repository.scope).errors)
        report.failure("indexing", f"{repository.failed:,} chunks ({errors}). They are stored; run this again to retry")
    return repository


def _summarise(outcome: SyncResult, *, briefly: bool) -> None:
    repository = outcome.repository
    counts = ", ".join(f"{outcome.files[name]:,} {name}" for name in (*_CHANGES, "unchanged"))
    say(f"{repository.name}, in {repository.scope}: {counts}; {repository.chunks:,} chunks")
    if outcome.skipped and not briefly:
        say(f"Skipped: {_listed(outcome.skipped)}")
    if outcome.redacted:
        say(f"Secrets redacted: {_listed(outcome.redacted)}")


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())


def _staleness(repository: Repository) -> str:
    if repository.staleness is None:
        return "never indexed in full"
    if repository.watched:
        return "watched by the service"
    units = {"d": 86400, "h": 3600, "min": 60}
    unit, seconds = next((each for each in units.items() if repository.staleness >= 2 * each[1]), ("s", 1))
    return f"indexed {repository.staleness // seconds:.0f} {unit} ago"


def _differences(client: Client, repository: Repository) -> list[str]:
    """Only the folder that the user is in can be compared."""
    with suppress(EverwasError, OSError):
        for root in (workspace.find(Path()).root, Path.cwd()):
            if repository_name(root) == repository.name:
                plan = plan_sync(root, repository.options, client.repository_files(repository.id))
                changed = len(plan.changed) + plan.dropped
                return [f"stale: {changed:,} changed here since" if changed else "up to date"]
    return []
