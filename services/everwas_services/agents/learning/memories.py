"""Running an `everwas.Learner`: its memories are stored once each, and its patterns are kept up to date."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from everwas import Client, Learner, Memory, NewMemory, Pattern
from everwas.errors import InvalidInput
from everwas.selection import digest
from everwas_services.agents.learning.git import GitLearner, deprecating_commits
from everwas_services.agents.learning.state import LearningReport, LearningRun

_WINDOW = timedelta(days=7)
_BATCH = 100
_BOTH_HAPPENED = "Both were learnt from the same history, in which each happened."


def learn(run: LearningRun, learner: Learner[Any]) -> None:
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


def dismiss_conflicts(client: Client, scope: str, sources: Sequence[str]) -> None:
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
