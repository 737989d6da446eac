"""The git learner."""

import subprocess
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from everwas import Client, Learner, Memory, NewMemory, Pattern
from everwas.errors import InvalidInput
from everwas.selection import digest
from everwas_pipelines import commits
from everwas_pipelines.commits import Commit, find_deprecation
from everwas_pipelines.readers.decoding import decode_name
from everwas_pipelines.transcripts.messages import iso_time
from everwas_services import workspace
from everwas_services.agents.learning.state import Job, Tally

# The user's own settings must not change what is printed, or have git run other programs.
_LOG = (
    *("-c", "log.follow=false", "--literal-pathspecs", "log", "--no-merges", "--reverse", "--no-show-signature"),
    *("--no-renames", "--no-relative", "--encoding=UTF-8", "--name-only", "-z", "--ignore-missing"),
    "--format=%x00%H%x00%aN%x00%aI%x00%B",
)


class GitLearner:
    source = "git"

    def fetch(self, path: Path, since: datetime) -> Iterator[Commit]:
        """The current branch's commits. A path inside a repository gives those that touch it."""
        folder = path if path.is_dir() else path.parent
        found = workspace.find(folder)
        only = [] if path == found.root or (path / "objects").is_dir() else [str(path)]
        # What has been merged since counts, however long ago it was written.
        start = max(int(since.timestamp()), 0)
        base = _git(
            folder, "rev-list", "-1", "--first-parent", "--ignore-missing", f"--min-age={start - 1}", "HEAD", "--"
        )
        log = _git(folder, *_LOG, "HEAD", *(f"^{each}" for each in base.decode().split() if start), "--", *only)
        # Only the NUL that starts a commit leaves an empty field after the four fixed ones.
        fields = map(decode_name, log.split(b"\0")[1:])
        while len(head := list(islice(fields, 4))) == 4:
            hash, author, at, message = head
            files = [name.removeprefix("\n") for name in takewhile(bool, fields)]
            authored_at = datetime.fromisoformat(iso_time(at) or "1970-01-01T00:00Z")
            yield Commit(found.scope or found.root.name, hash, author, authored_at, message, files)

    def extract(self, item: Commit) -> Iterable[NewMemory]:
        memory = commits.memory_from_commit(item)
        return [memory] if memory else []

    def detect_patterns(self, memories: Sequence[NewMemory]) -> Iterable[Pattern]:
        return commits.repeated_fixes(memories)


def deprecating_commits(found: Iterable[Commit]) -> list[dict[str, object]]:
    """Those that give something up, as `Client.weaken` takes them."""
    subjects = ((each.message.strip().partition("\n")[0][:1000], each.authored_at) for each in found)
    return [{"message": subject, "at": at} for subject, at in subjects if find_deprecation(subject)][-10_000:]


def _git(folder: Path, *arguments: str) -> bytes:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    except OSError as error:
        raise InvalidInput(f"git could not be run ({error.strerror}). Check that it is installed.") from None
    if done.returncode:
        said = " ".join(decode_name(done.stderr).split()).removeprefix("fatal: ")
        raise InvalidInput(f"git says: {said}. Give the path of a repository that you can read.")
    return done.stdout


# Runs a `Learner`: stores its memories once each, and keeps its patterns up to date.


WINDOW = timedelta(days=7)
_BATCH = 100
_BOTH_HAPPENED = "Both were learnt from the same history, in which each happened."


def learn(job: Job, learner: Learner[Any]) -> None:
    path, tally = job.path or Path.cwd(), job.tally
    if not (scope := job.scope_for(path if path.is_dir() else path.parent)):
        tally.counts.skipped["opted out"] += 1
        return
    tally.scopes.add(scope)
    mark = digest(learner.source, str(path), scope)
    # The window overlaps the last run's, as a pull brings commits older than that run.
    last = job.state.fetched.get(mark, job.now)
    since = job.since or last - WINDOW
    items = list[Any]()
    with tally.attempt(path):
        items.extend(learner.fetch(path, since))
    memories = _extracted(job, learner, items)
    if job.client:
        marks = [digest(learner.source, scope, each.source_id) for each in memories]
        new = [each for each, its in zip(memories, marks, strict=True) if its not in job.state.taught]
        tally.counts.unchanged["memory"] += len(memories) - len(new)
        _Store(job.client, tally, learner, scope).keep(new)
        job.state.taught.update(marks)
        if isinstance(learner, GitLearner) and (commits := deprecating_commits(items)):
            tally.counts.updated["outdated memory"] += job.client.weaken(commits=commits, scope=scope).counts.get(
                "weakened", 0
            )
        if not tally.counts.failed and since <= last:
            job.state.fetched[mark] = job.now
        return
    for memory in memories:
        tally.would_send("memory", scope, f"[{memory.kind}] {memory.text}" if memory.kind else memory.text)
    for pattern in learner.detect_patterns(memories):
        tally.would_send("pattern", scope, pattern.text)


def _extracted(job: Job, learner: Learner[Any], items: Sequence[Any]) -> list[NewMemory]:
    """Oldest first, one for each source id."""
    found, tally = dict[str, NewMemory](), job.tally
    for done, item in enumerate(items):
        tally.progress(done, len(items), "items")
        with tally.attempt(str(item)[:200]):
            memories = [_checked(each) for each in learner.extract(item)]
            for memory in memories:
                found.setdefault(memory.source_id or "", memory)
            if not memories:
                tally.counts.skipped["with nothing to remember"] += 1
    return sorted(found.values(), key=lambda each: each.occurred_at or job.now)


def _checked(memory: object) -> NewMemory:
    if not (isinstance(memory, NewMemory) and memory.source_id):
        raise InvalidInput("`extract` must give everwas.NewMemory objects, each with a `source_id`.")
    return memory


class _Store:
    """One learner's memories in one scope. Their source ids start with its name, so that none clash."""

    def __init__(self, client: Client, tally: Tally, learner: Learner[Any], scope: str) -> None:
        self._client, self._tally, self._learner, self._scope = client, tally, learner, scope
        self._cases, self._patterns = f"{learner.source}/", f"{learner.source}-pattern/"

    def keep(self, memories: Sequence[NewMemory]) -> None:
        counts = self._tally.counts
        for start in range(0, len(memories), _BATCH):
            self._tally.progress(start, len(memories), "memories")
            batch = [self._named(each, self._cases) for each in memories[start : start + _BATCH]]
            reply = self._client.remember_many(batch, scope=self._scope, once=True)
            counts.added["memory"] += len(reply.memories)
            counts.unchanged["memory"] += len(reply.known)
            self._tally.redacted.update(reply.redacted)
        stored = sorted(self._client.memories(scope=self._scope, include_retired=True), key=_when)
        cases, patterns = _by_name(stored, self._cases), _by_name(stored, self._patterns)
        for pattern in self._learner.detect_patterns([_as_extracted(name, each) for name, each in cases.items()]):
            if shown := [cases[name] for name in dict.fromkeys(pattern.cases) if name in cases]:
                self._keep_pattern(pattern, shown, patterns.get(pattern.id))

    def _keep_pattern(self, pattern: Pattern, cases: Sequence[Memory], old: Memory | None) -> None:
        client, counts, latest = self._client, self._tally.counts, max(map(_when, cases))
        linked = {link.target for link in client.links(old.id) if link.type == "derived_from"} if old else set()
        new = [each for each in cases if each.id not in linked]
        if old:
            id = old.id
            (counts.updated if new else counts.unchanged)["pattern"] += 1
            if new:
                client.update(id, text=pattern.text, occurred_at=latest)
        else:
            memory = NewMemory(
                text=pattern.text, kind="observation", source_id=pattern.id, occurred_at=latest, tags=["pattern"]
            )
            reply = client.remember_many([self._named(memory, self._patterns)], scope=self._scope, once=True)
            if not reply.memories:
                counts.skipped["forgotten pattern"] += 1
                return
            id = reply.memories[0].stored_as
            counts.added["pattern"] += 1
        for case in new:
            client.link(id, case.id, type="derived_from")

    def _named(self, memory: NewMemory, prefix: str) -> NewMemory:
        """Events that look alike are still separate: none retires another, and the metadata keeps them from merging."""
        source, id = self._learner.source, f"{prefix}{memory.source_id}"
        tags, metadata = list(dict.fromkeys([source, *memory.tags])), memory.metadata | {"learned": id}
        return memory.model_copy(update={"source_id": id, "tags": tags, "metadata": metadata, "auto_retire": False})


def dismiss_conflicts(client: Client, scope: str, sources: Sequence[str]) -> None:
    """Close the conflicts that the judge saw among learnt memories. One with any other memory is for a person."""
    prefixes = tuple(f"{source}{kind}/" for source in sources for kind in ("", "-pattern"))
    for conflict in list(client.conflicts(scope=scope)):
        sides = conflict.older, conflict.newer
        if all(each.type == "memory" and (each.source_id or "").startswith(prefixes) for each in sides):
            client.resolve(conflict.id, keep="both", reason=_BOTH_HAPPENED)


def _when(memory: Memory) -> datetime:
    return memory.occurred_at or memory.recorded_at


def _by_name(memories: Sequence[Memory], prefix: str) -> dict[str, Memory]:
    named = ((each.source_id or "", each) for each in memories)
    return {name.removeprefix(prefix): each for name, each in named if name.startswith(prefix)}


def _as_extracted(name: str, memory: Memory) -> NewMemory:
    return NewMemory(**memory.model_dump(include=set(NewMemory.model_fields)) | {"source_id": name})
