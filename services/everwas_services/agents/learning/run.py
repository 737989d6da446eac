"""Picks the learners, runs them, and waits until what they sent can be searched."""

import os
import pkgutil
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from everwas import Client, Learner
from everwas.discovery import find_service
from everwas.errors import Forbidden, InvalidInput
from everwas.models.base import parse_utc_time
from everwas.selection import PERSONAL_SCOPE
from everwas_services.agents import claude_code
from everwas_services.agents.clients import all_clients
from everwas_services.agents.history import HistorySearch
from everwas_services.agents.learning import memories, memory_files
from everwas_services.agents.learning.git import GitLearner
from everwas_services.agents.learning.state import LearnedState, LearningReport, LearningRun, state_file
from everwas_services.agents.learning.transcripts import SessionImporter
from everwas_services.documents import ingest

Learners = dict[str, Learner[Any] | None]
"""By name. None stands for a coding client's past sessions."""

_SESSION_FINDERS = {client.name: client.find_sessions for client in all_clients() if client.find_sessions}
_BUILT_IN = (*_SESSION_FINDERS, GitLearner.source)
_HOURS_PER_UNIT = {"h": 1, "d": 24, "w": 168}


def learn(
    names: str, path: str | None, report: LearningReport, *, scope: str | None, since: str | None, dry_run: bool
) -> None:
    """Run learners, and count what they do in the report. `names` is `all`, or their names joined by commas."""
    learners = _choose_learners(names, os.environ.get("EVERWAS_LEARNERS", ""))
    if scope is not None and not (scope.strip() and len(scope) <= 256):
        raise InvalidInput("--scope takes a name of 1 to 256 characters.")
    source = _existing_path(path, len(learners))
    start = parse_since(since, datetime.now(UTC)) if since else None
    run = LearningRun(None, report, source, scope, start)
    if dry_run:
        _run_learners(run, learners, by_name=names != "all")
        return
    with Client(local_days=True) as client, _saved_state(run, client):
        run.client = client
        _run_learners(run, learners, by_name=names != "all")
        _wait(run, client, [name for name, learner in learners.items() if learner])


def parse_since(text: str, now: datetime) -> datetime:
    """Read a date, or a span back from now such as `30d`."""
    try:
        if span := re.fullmatch(r"(\d+) ?(h|d|w|hours?|days?|weeks?)", text.strip()):
            return now - int(span[1]) * timedelta(hours=_HOURS_PER_UNIT[span[2][0]])
        return parse_utc_time(text.strip())
    except (ValueError, OverflowError):
        raise InvalidInput(f"--since takes a date such as 2025-03-01, or a span such as 30d, not {text!r}.") from None


def _choose_learners(names: str, setting: str) -> Learners:
    """Make the learners that are named. One of the user's own in the setting can be named by its `source`."""
    enabled = _split_names(setting) or list(_BUILT_IN)
    requested = _split_names(names) or [""]
    if requested == ["all"]:
        return dict(_make_learner(name, "EVERWAS_LEARNERS") for name in enabled)
    own: Learners = {}
    if any(name not in _BUILT_IN and ":" not in name for name in requested):
        own = dict(_make_learner(name, "EVERWAS_LEARNERS") for name in enabled if ":" in name)
    return dict(
        (name, own[name]) if name in own else _make_learner(name, "The command", list(own)) for name in requested
    )


def _split_names(text: str) -> list[str]:
    return [name for name in re.split(r"[,\s]+", text) if name]


def _make_learner(name: str, named_by: str, others: Sequence[str] = ()) -> tuple[str, Learner[Any] | None]:
    """Return a learner with its name. `named_by` and the `others` that could be named are for the error."""
    if name in _BUILT_IN:
        return name, None if name in _SESSION_FINDERS else GitLearner()
    if ":" not in name:
        choices = ", ".join([*_BUILT_IN, *others])
        raise InvalidInput(f"{named_by} names {name!r}, but a learner is one of {choices}, or package.module:factory.")
    try:
        learner = pkgutil.resolve_name(name)()
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise InvalidInput(f"The learner {name} could not be made ({cause}). Is it on PYTHONPATH?") from error
    if not isinstance(learner, Learner):
        raise InvalidInput(f"{name} is not an everwas.Learner: it needs source, fetch, extract and detect_patterns.")
    if not re.fullmatch(r"[\w.-]{1,64}", str(learner.source)) or learner.source in (*_BUILT_IN, "all"):
        raise InvalidInput(f"The source of {name} must be one short word, and not the name of a built-in learner.")
    return learner.source, learner


def _existing_path(path: str | None, learners: int) -> Path | None:
    if path is None:
        return None
    if learners > 1:
        raise InvalidInput("A path is for one learner. Name it, as in `everwas learn codex PATH`.")
    try:
        return Path(path).expanduser().resolve(strict=True)
    except (OSError, RuntimeError) as error:
        raise InvalidInput(f"{path} cannot be read ({getattr(error, 'strerror', error)}). Check the path.") from None


@contextmanager
def _saved_state(run: LearningRun, client: Client) -> Iterator[None]:
    """Load what earlier runs have sent, and save it again even if this run is cut short."""
    file = state_file(*find_service(client.url, None), run.scope)
    if run.scope:
        # A key that may not write there is refused now, rather than once for each file.
        client.retry(run.scope)
    run.state = LearnedState.load(file)
    try:
        yield
    finally:
        try:
            run.state.save(file)
        except OSError as error:
            run.report.note(f"{file} cannot be written ({error.strerror}), so the next run will read everything again")


def _run_learners(run: LearningRun, learners: Learners, *, by_name: bool) -> None:
    for name, learner in learners.items():
        run.report.begin(name)
        with run.report.stage(name), run.report.attempt(name):
            if learner is None:
                _learn_from_client(run, name)
            elif name == GitLearner.source and not (by_name or run.path or run.workspace(Path.cwd()).in_repository):
                run.report.note("git: this folder is not in a repository")
            else:
                memories.learn(run, learner)


def _learn_from_client(run: LearningRun, name: str) -> None:
    if run.scope and not run.path:
        run.report.note(f"{name}: with --scope and no path, every project's sessions go to {run.scope}")
    search = HistorySearch(run.path, run.now, run.report.attempt, run.report.counts.skipped)
    importer = SessionImporter(run)
    importer.import_all(_SESSION_FINDERS[name](search))
    if name == claude_code.NAME:
        memory_files.learn(run, search, importer.folders)


def _wait(run: LearningRun, client: Client, sources: Sequence[str]) -> None:
    """Wait for the background work in each scope, and then close the conflicts among these learners' memories."""
    for scope in sorted(run.report.scopes):
        with run.report.attempt(scope):
            if ingest.resume(client, scope, run.report, dry_run=False):
                ingest.wait(client, scope, [], run.report, whole_scope=True)
            if sources:
                memories.dismiss_conflicts(client, scope, sources)
    if run.report.scopes and not run.scope:
        with suppress(Forbidden):
            client.wait(PERSONAL_SCOPE)
