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
from everwas_services.agents.learning import git, memory_files, transcripts
from everwas_services.agents.learning.git import GitLearner
from everwas_services.agents.learning.state import Job, State, Tally, state_file
from everwas_services.agents.learning.transcripts import Importer
from everwas_services.documents import ingest

_AGENTS = {
    "claude-code": transcripts.claude_code_logs,
    "codex": transcripts.codex_logs,
    "opencode": transcripts.opencode_logs,
}
BUILT_IN = (*_AGENTS, "git")

Chosen = dict[str, Learner[Any] | None]
"""By name. None stands for an agent's transcripts."""


def learn(names: str, path: str | None, tally: Tally, *, scope: str | None, since: str | None, dry_run: bool) -> None:
    """`names` is `all`, or learners joined by commas."""
    chosen = choose(names, os.environ.get("EVERWAS_LEARNERS", ""))
    if scope is not None and not (scope.strip() and len(scope) <= 256):
        raise InvalidInput("--scope takes a name of 1 to 256 characters.")
    job = Job(None, tally, _existing(path, len(chosen)), scope, moment(since, datetime.now(UTC)) if since else None)
    if dry_run:
        _run_each(job, chosen, asked_for=names != "all")
        return
    with Client(local_days=True) as client, _remembering(job, client):
        job.client = client
        _run_each(job, chosen, asked_for=names != "all")
        _wait(job, client, [name for name, learner in chosen.items() if learner])


def choose(names: str, setting: str) -> Chosen:
    enabled, wanted = _listed(setting) or list(BUILT_IN), _listed(names)
    if wanted == ["all"]:
        return dict(_made(each, "EVERWAS_LEARNERS") for each in enabled)
    own: Chosen = {}
    if any(name not in BUILT_IN and ":" not in name for name in wanted):
        own = dict(_made(each, "EVERWAS_LEARNERS") for each in enabled if ":" in each)
    return dict((name, own[name]) if name in own else _made(name, "The command", list(own)) for name in wanted or [""])


def moment(text: str, now: datetime) -> datetime:
    """A date, or a span back from now such as `30d`."""
    try:
        if span := re.fullmatch(r"(\d+) ?(h|d|w|hours?|days?|weeks?)", text.strip()):
            return now - int(span[1]) * timedelta(hours={"h": 1, "d": 24, "w": 168}[span[2][0]])
        return parse_utc_time(text.strip())
    except (ValueError, OverflowError):
        raise InvalidInput(f"--since takes a date such as 2025-03-01, or a span such as 30d, not {text!r}.") from None


def _listed(text: str) -> list[str]:
    return [name for name in re.split(r"[,\s]+", text) if name]


def _made(name: str, where: str, others: Sequence[str] = ()) -> tuple[str, Learner[Any] | None]:
    if name in BUILT_IN:
        return name, None if name in _AGENTS else GitLearner()
    if ":" not in name:
        choices = ", ".join([*BUILT_IN, *others])
        raise InvalidInput(f"{where} names {name!r}, but a learner is one of {choices}, or package.module:factory.")
    try:
        made = pkgutil.resolve_name(name)()
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise InvalidInput(f"The learner {name} could not be made ({cause}). Is it on PYTHONPATH?") from error
    if not isinstance(made, Learner):
        raise InvalidInput(f"{name} is not an everwas.Learner: it needs source, fetch, extract and detect_patterns.")
    if not re.fullmatch(r"[\w.-]{1,64}", str(made.source)) or made.source in (*BUILT_IN, "all"):
        raise InvalidInput(f"The source of {name} must be one short word, and not the name of a built-in learner.")
    return made.source, made


def _existing(path: str | None, learners: int) -> Path | None:
    if path is None:
        return None
    if learners > 1:
        raise InvalidInput("A path is for one learner. Name it, as in `everwas learn codex PATH`.")
    try:
        return Path(path).expanduser().resolve(strict=True)
    except (OSError, RuntimeError) as error:
        raise InvalidInput(f"{path} cannot be read ({getattr(error, 'strerror', error)}). Check the path.") from None


@contextmanager
def _remembering(job: Job, client: Client) -> Iterator[None]:
    """The state is saved even if the run is cut short."""
    file = state_file(*find_service(client.url, None), job.scope)
    if job.scope:
        # A key that may not write there is refused now, rather than once for each file.
        client.retry(job.scope)
    job.state = State.load(file)
    try:
        yield
    finally:
        try:
            job.state.save(file)
        except OSError as error:
            job.tally.note(f"{file} cannot be written ({error.strerror}), so the next run will read everything again")


def _run_each(job: Job, chosen: Chosen, *, asked_for: bool) -> None:
    for name, learner in chosen.items():
        job.tally.begin(name)
        with job.tally.stage(name), job.tally.attempt(name):
            if name == "git" and not (asked_for or job.path or job.workspace(Path.cwd()).in_repository):
                job.tally.note("git: this folder is not in a repository")
            elif learner:
                git.learn(job, learner)
            else:
                if job.scope and not job.path:
                    job.tally.note(f"{name}: with --scope and no path, every project's sessions go to {job.scope}")
                importer = Importer(job)
                importer.run(_AGENTS[name](job))
                if name == "claude-code":
                    memory_files.learn(job, importer.folders)


def _wait(job: Job, client: Client, sources: Sequence[str]) -> None:
    for scope in sorted(job.tally.scopes):
        with job.tally.attempt(scope):
            if ingest.resume(client, scope, job.tally, dry_run=False):
                ingest.wait(client, scope, [], job.tally, whole_scope=True)
            if sources:
                git.dismiss_conflicts(client, scope, sources)
    if job.tally.scopes and not job.scope:
        with suppress(Forbidden):
            client.wait(PERSONAL_SCOPE)
