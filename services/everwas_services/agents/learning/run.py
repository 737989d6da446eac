"""Picks the learners, runs them, stores their memories and patterns, and waits until all can be searched."""

import os
import pkgutil
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from everwas import Client, Learner, Memory, NewMemory, Pattern
from everwas.discovery import find_service
from everwas.errors import Forbidden, InvalidInput
from everwas.models.base import parse_utc_time
from everwas.selection import PERSONAL_SCOPE, digest
from everwas_services.agents import claude_code
from everwas_services.agents.clients import all_clients
from everwas_services.agents.history import HistorySearch
from everwas_services.agents.learning import memory_files
from everwas_services.agents.learning.git import GitLearner, deprecating_commits
from everwas_services.agents.learning.state import LearnedState, LearningReport, LearningRun, state_file
from everwas_services.agents.learning.transcripts import SessionImporter
from everwas_services.documents import ingest

Learners = dict[str, Learner[Any] | None]
"""By name. None stands for a coding client's past sessions."""

_SESSION_FINDERS = {client.name: client.find_sessions for client in all_clients() if client.find_sessions}
_BUILT_IN = (*_SESSION_FINDERS, GitLearner.source)
_HOURS_PER_UNIT = {"h": 1, "d": 24, "w": 168}
_WINDOW = timedelta(days=7)
_BATCH = 100
_BOTH_HAPPENED = "Both were learnt from the same history, in which each happened."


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
                _run_learner(run, learner)


def _learn_from_client(run: LearningRun, name: str) -> None:
    if run.scope and not run.path:
        run.report.note(f"{name}: with --scope and no path, every project's sessions go to {run.scope}")
    search = HistorySearch(run.path, run.now, run.report.attempt, run.report.counts.skipped)
    importer = SessionImporter(run)
    importer.import_all(_SESSION_FINDERS[name](search))
    if name == claude_code.NAME:
        memory_files.learn(run, search, importer.folders)


def _run_learner(run: LearningRun, learner: Learner[Any]) -> None:
    """Store each of a learner's memories once, and keep its patterns up to date."""
    path = run.path or Path.cwd()
    report = run.report
    scope = run.scope_for(path if path.is_dir() else path.parent)
    if not scope:
        report.counts.skipped["opted out"] += 1
        return
    report.scopes.add(scope)
    key = digest(learner.source, str(path), scope)
    last_run = run.state.fetched.get(key, run.now)
    # The window overlaps the last run's, as a pull brings commits older than that run.
    since = run.since or last_run - _WINDOW
    items = list[Any]()
    with report.attempt(path):
        items.extend(learner.fetch(path, since))
    memories = _extract(run, learner, items)
    if run.client is None:
        for memory in memories:
            report.would_send("memory", scope, f"[{memory.kind}] {memory.text}" if memory.kind else memory.text)
        for pattern in learner.detect_patterns(memories):
            report.would_send("pattern", scope, pattern.text)
        return

    by_fingerprint = {digest(learner.source, scope, memory.source_id): memory for memory in memories}
    new = [memory for fingerprint, memory in by_fingerprint.items() if fingerprint not in run.state.taught]
    report.counts.unchanged["memory"] += len(memories) - len(new)
    store = _LearnerStore(run.client, report, learner, scope)
    store.add_memories(new)
    store.update_patterns()
    run.state.taught.update(by_fingerprint)
    commits = deprecating_commits(items) if isinstance(learner, GitLearner) else []
    if commits:
        weakened = run.client.weaken(commits=commits, scope=scope)
        report.counts.updated["outdated memory"] += weakened.counts.get("weakened", 0)
    if not report.counts.failed and since <= last_run:
        run.state.fetched[key] = run.now


def _wait(run: LearningRun, client: Client, sources: Sequence[str]) -> None:
    """Wait for the background work in each scope, and then close the conflicts among these learners' memories."""
    for scope in sorted(run.report.scopes):
        with run.report.attempt(scope):
            if ingest.resume(client, scope, run.report, dry_run=False):
                ingest.wait(client, scope, [], run.report, whole_scope=True)
            if sources:
                _dismiss_conflicts(client, scope, sources)
    if run.report.scopes and not run.scope:
        with suppress(Forbidden):
            client.wait(PERSONAL_SCOPE)


def _dismiss_conflicts(client: Client, scope: str, sources: Sequence[str]) -> None:
    """Close the conflicts that the judge saw among learnt memories. One with any other memory is for a person."""
    prefixes = tuple(f"{source}{kind}/" for source in sources for kind in ("", "-pattern"))
    for conflict in list(client.conflicts(scope=scope)):
        sides = conflict.older, conflict.newer
        if all(side.type == "memory" and (side.source_id or "").startswith(prefixes) for side in sides):
            client.resolve(conflict.id, keep="both", reason=_BOTH_HAPPENED)


class _LearnerStore:
    """One learner's memories in one scope. Their source ids start with its name, so that none clash."""

    def __init__(self, client: Client, report: LearningReport, learner: Learner[Any], scope: str) -> None:
        self._client = client
        self._report = report
        self._learner = learner
        self._scope = scope
        self._case_prefix = f"{learner.source}/"
        self._pattern_prefix = f"{learner.source}-pattern/"

    def add_memories(self, memories: Sequence[NewMemory]) -> None:
        counts = self._report.counts
        for start in range(0, len(memories), _BATCH):
            self._report.progress(start, len(memories), "memories")
            batch = [self._tagged(memory, self._case_prefix) for memory in memories[start : start + _BATCH]]
            reply = self._client.remember_many(batch, scope=self._scope, once=True)
            counts.added["memory"] += len(reply.memories)
            counts.unchanged["memory"] += len(reply.known)
            self._report.redacted.update(reply.redacted)

    def update_patterns(self) -> None:
        """Have the learner look for patterns in all its stored memories, and link each pattern to its cases."""
        stored = sorted(self._client.memories(scope=self._scope, include_retired=True), key=_occurred_at)
        cases = _by_source_id(stored, self._case_prefix)
        patterns = _by_source_id(stored, self._pattern_prefix)
        for pattern in self._learner.detect_patterns([_as_extracted(id, memory) for id, memory in cases.items()]):
            its_cases = [cases[id] for id in dict.fromkeys(pattern.cases) if id in cases]
            if its_cases:
                self._store_pattern(pattern, its_cases, patterns.get(pattern.id))

    def _store_pattern(self, pattern: Pattern, cases: Sequence[Memory], old: Memory | None) -> None:
        counts = self._report.counts
        latest = max(map(_occurred_at, cases))
        if old:
            id = old.id
            linked = {link.target for link in self._client.links(id) if link.type == "derived_from"}
            cases = [case for case in cases if case.id not in linked]
            if not cases:
                counts.unchanged["pattern"] += 1
                return
            counts.updated["pattern"] += 1
            self._client.update(id, text=pattern.text, occurred_at=latest)
        else:
            memory = NewMemory(
                text=pattern.text, kind="observation", source_id=pattern.id, occurred_at=latest, tags=["pattern"]
            )
            reply = self._client.remember_many(
                [self._tagged(memory, self._pattern_prefix)], scope=self._scope, once=True
            )
            if not reply.memories:
                counts.skipped["forgotten pattern"] += 1
                return
            id = reply.memories[0].stored_as
            counts.added["pattern"] += 1
        for case in cases:
            self._client.link(id, case.id, type="derived_from")

    def _tagged(self, memory: NewMemory, prefix: str) -> NewMemory:
        """Mark a memory as this learner's."""
        id = f"{prefix}{memory.source_id}"
        tags = list(dict.fromkeys([self._learner.source, *memory.tags]))
        # Events that look alike are still separate: none retires another, and the metadata keeps them from merging.
        metadata = memory.metadata | {"learned": id}
        return memory.model_copy(update={"source_id": id, "tags": tags, "metadata": metadata, "auto_retire": False})


def _extract(run: LearningRun, learner: Learner[Any], items: Sequence[Any]) -> list[NewMemory]:
    """Return the items' memories, oldest first and one for each source id."""
    found = dict[str, NewMemory]()
    report = run.report
    for done, item in enumerate(items):
        report.progress(done, len(items), "items")
        with report.attempt(str(item)[:200]):
            memories = [_check_memory(memory) for memory in learner.extract(item)]
            for memory in memories:
                found.setdefault(memory.source_id or "", memory)
            if not memories:
                report.counts.skipped["with nothing to remember"] += 1
    return sorted(found.values(), key=lambda memory: memory.occurred_at or run.now)


def _check_memory(memory: object) -> NewMemory:
    if not (isinstance(memory, NewMemory) and memory.source_id):
        raise InvalidInput("`extract` must give everwas.NewMemory objects, each with a `source_id`.")
    return memory


def _occurred_at(memory: Memory) -> datetime:
    return memory.occurred_at or memory.recorded_at


def _by_source_id(memories: Sequence[Memory], prefix: str) -> dict[str, Memory]:
    """Return those whose source id has the prefix, by the rest of it."""
    return {
        memory.source_id.removeprefix(prefix): memory
        for memory in memories
        if memory.source_id and memory.source_id.startswith(prefix)
    }


def _as_extracted(source_id: str, memory: Memory) -> NewMemory:
    return NewMemory(**memory.model_dump(include=set(NewMemory.model_fields)) | {"source_id": source_id})
