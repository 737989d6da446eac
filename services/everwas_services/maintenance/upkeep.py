"""The jobs that keep memory useful as it ages: decay, consolidation and invalidation.

Each goes through its scopes a page of memories at a time, reports what it did, and changes nothing when run again.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

import numpy as np

from everwas.days import local_day
from everwas.errors import Unavailable
from everwas.models.maintenance import (
    ITEMS_REPORTED,
    Action,
    CommitMessage,
    ConsolidateInput,
    DecayInput,
    UpkeepInput,
    UpkeepItem,
    UpkeepReport,
    WeakenInput,
)
from everwas.models.memories import Memory
from everwas.models.records import Record, StoredClaim
from everwas.selection import JUDGED, Selection, digest
from everwas.text import one_line
from everwas.vector_index import Dense, Probe, VectorIndex
from everwas_graph import claims, memories, records, verdicts
from everwas_graph.handles import Source, Tenant, Transaction, Writer
from everwas_graph.scopes import scope_names
from everwas_graph.verdicts import CONSOLIDATED
from everwas_pipelines.commits import Deprecation, find_deprecation, headline, mentions_deprecated
from everwas_pipelines.overlap import ReadText, merge_texts, overlaps
from everwas_pipelines.strength import has_decayed
from everwas_services.agents.learning.git import GitLearner, deprecating_commits
from everwas_services.code.folders import Folders, root_of
from everwas_services.memories.service import MemoryService
from everwas_services.models.embeddings import EmbeddingSpaces
from everwas_services.records.redaction import Redactor
from everwas_services.records.validity import reason_not_to_retire, separate_occasions
from everwas_services.search.usage import UsageRecorder
from everwas_services.telemetry import operation
from everwas_vectors.terms import count_terms

PAGE_SIZE = 200

_CANDIDATES = 8
_MORE_CANDIDATES = 64
_PROBES_A_SEARCH = 10
_LARGEST_GROUP = 5
_LONGEST_MERGED_TEXT = 1000
_LOWEST_COSINE = 0.5
"""Below this a candidate is not read at all."""


class UpkeepRun:
    """One run of a job: the scopes and memories that it covers, and its report."""

    def __init__(self, tenant: Tenant, request: UpkeepInput) -> None:
        tenant.access.require_write()
        self._tenant = tenant
        self._reader = tenant.reader(request.scope)
        self.dry_run = request.dry_run
        self.now = datetime.now(UTC)
        self.report = UpkeepReport(dry_run=request.dry_run)

    def writers(self) -> Iterator[Writer]:
        """Return the writer of each scope that the run covers."""
        return map(self._tenant.writer, scope_names(self._reader))

    def memories(self, writer: Writer) -> Iterator[list[Memory]]:
        """Yield pages of the scope's memories that hold. What is stored meanwhile is left for the next run."""
        for page in memories.current(writer.reader(), self.now, PAGE_SIZE):
            self.report.examined += len(page)
            yield page

    def report_item(
        self,
        action: Action,
        scope: str,
        id: str | None,
        text: str,
        related: Sequence[str] = (),
        reason: str | None = None,
    ) -> None:
        """Count an action, and list it if it is among the first of its kind."""
        counts = self.report.counts
        counts[action] = counts.get(action, 0) + 1
        if counts[action] <= ITEMS_REPORTED:
            self.report.items.append(
                UpkeepItem(
                    action=action, id=id, scope=scope, text=one_line(text, 300), related=[*related], reason=reason
                )
            )


@operation("upkeep.decay")
def decay(tenant: Tenant, usage: UsageRecorder, request: DecayInput) -> UpkeepReport:
    """Archive the memories that nobody uses."""
    run = UpkeepRun(tenant, request)
    usage.flush()
    for writer in run.writers():
        for page in run.memories(writer):
            _archive_stale(run, writer, page, request)
    return run.report


@operation("upkeep.consolidate")
def consolidate(
    tenant: Tenant,
    memory_service: MemoryService,
    spaces: EmbeddingSpaces,
    usage: UsageRecorder,
    request: ConsolidateInput,
) -> UpkeepReport:
    """Archive what has decayed, merge what overlaps, and list the open conflicts. `_OverlapFinder` has the rules."""
    run = UpkeepRun(tenant, request)
    if spaces.gaps:
        raise Unavailable("The vector index is being refilled. Consolidate once /health says ok.")
    usage.flush()
    for writer in run.writers():
        finder = _OverlapFinder(writer, spaces.serving.index, request, run.now)
        for page in run.memories(writer):
            if request.decay:
                _archive_stale(run, writer, page, request)
            for group in finder.groups(page):
                text = merge_texts([finder.read(memory) for memory in group])
                id = None if run.dry_run else memory_service.consolidate(writer, group, text)
                if id or run.dry_run:
                    run.report_item("merged", writer.scope, id, text, [memory.id for memory in group])
        _report_conflicts(run, writer)
    return run.report


@operation("upkeep.invalidate")
def invalidate(tenant: Tenant, folders: Folders, request: WeakenInput) -> UpkeepReport:
    """Weaken the memories about something that is no longer used, as a pattern or commits name it."""
    if request.folder:
        folder = folders.owned(tenant, request.folder)
        git_log = GitLearner().fetch(root_of(folder), datetime.now(UTC) - timedelta(days=request.days))
        commits = [CommitMessage.model_validate(commit) for commit in deprecating_commits(git_log)]
        request = request.model_copy(update={"commits": commits, "scope": request.scope or folder.scope})
    run = UpkeepRun(tenant, request)
    if causes := _causes(request, run.now):
        for writer in run.writers():
            for page in run.memories(writer):
                _weaken_page(run, writer, page, causes)
    return run.report


def _is_stale(memory: Record, request: DecayInput, now: datetime) -> bool:
    return has_decayed(memory, now, request.unused_days, request.min_uses)


def _archive_stale(run: UpkeepRun, writer: Writer, page: Sequence[Memory], request: DecayInput) -> None:
    stale: Sequence[Record] = [memory for memory in page if _is_stale(memory, request, run.now)]
    ids = [memory.id for memory in stale]

    def archive(tx: Transaction) -> list[Record]:
        current = records.valid_by_id(tx, ids).values()
        still_stale = [memory for memory in current if _is_stale(memory, request, run.now)]
        records.amend(tx, {memory.id: {"archived_at": tx.now} for memory in still_stale})
        return still_stale

    if stale and not run.dry_run:
        stale = writer.transaction(archive)
    for memory in stale:
        run.report_item("archived", memory.scope, memory.id, memory.text)


class _Neighbours(NamedTuple):
    ids: dict[str, list[str]]
    """The candidates of each memory, by its id."""
    records: dict[str, Record]
    vectors: dict[str, Dense]

    def cosine(self, one: str, other: str, *, default: float) -> float:
        if one not in self.vectors or other not in self.vectors:
            return default
        # The index keeps its vectors at length 1.
        return float(np.max(self.vectors[one].rows @ self.vectors[other].rows.T))


@dataclass
class _OverlapFinder:
    """Finds groups of up to five memories that all overlap one another.

    The index's keyword lists name a few candidates for each memory, so no two others are ever compared. Two overlap if
    one repeats at least half of the other's sentences, or if their cosine reaches the request's `similarity` and they
    differ in no name or number.

    Left alone are open items, asserted facts, summaries, long texts, memories that are in a conflict or partly
    outdated, and pairs that differ in author, metadata, `key:` tags, `source_id`, certainty or being confirmed. So are
    pairs that name different days, or that occurred on different days if either may tell of an event.
    """

    writer: Writer
    index: VectorIndex
    request: ConsolidateInput
    now: datetime
    merged: set[str] = field(default_factory=set)
    _claims: dict[str, list[StoredClaim]] = field(default_factory=dict)
    """Those of the page in hand, and of its candidates."""

    def read(self, memory: Record) -> ReadText:
        return ReadText(memory.text, self._claims.get(memory.id, ()))

    def groups(self, page: Sequence[Memory]) -> Iterator[list[Record]]:
        """Yield the groups that the page's memories are in, each oldest first."""
        self._claims.clear()
        mergeable = [memory for memory in page if self._is_mergeable(memory)]
        neighbours = self._neighbours(mergeable, _CANDIDATES)
        for memory in mergeable:
            if memory.id in self.merged:
                continue
            group = self._group(memory, neighbours)
            if len(group) < _LARGEST_GROUP and self.merged.intersection(neighbours.ids[memory.id]):
                # Those just merged are still in the index, and would hide others until the next run.
                group = self._group(memory, self._neighbours([memory], _MORE_CANDIDATES))
            if len(group) > 1:
                self.merged.update(member.id for member in group)
                yield sorted(group, key=lambda member: (member.valid_from, member.id))

    def _neighbours(self, memories: Sequence[Record], limit: int) -> _Neighbours:
        candidates = self._keyword_candidates(memories, limit)
        vectors = self.index.embeddings(self.writer.owner, list(set(candidates).union(*candidates.values())))
        near = _Neighbours({}, {}, vectors)
        for id, others in candidates.items():
            near.ids[id] = [other for other in others if near.cosine(id, other, default=1) >= _LOWEST_COSINE]
        near.records.update(records.valid_by_id(self.writer.reader(), list(set[str]().union(*near.ids.values()))))
        paired = [id for id, others in near.ids.items() if others]
        self._claims |= claims.claims_of(self.writer.reader(), [*paired, *near.records])
        return near

    def _keyword_candidates(self, memories: Sequence[Record], limit: int) -> dict[str, list[str]]:
        judged = Selection(self.writer.owner, (self.writer.scope,), ("memory",), traits=((JUDGED,),))
        probes = [Probe("terms", dict.fromkeys(count_terms(memory.text), 1.0), limit + 1) for memory in memories]
        batches = (probes[start : start + _PROBES_A_SEARCH] for start in range(0, len(probes), _PROBES_A_SEARCH))
        results = (matches for batch in batches for matches in self.index.search(judged, batch))
        return {
            memory.id: [match.card.id for match in matches if match.card.id != memory.id]
            for memory, matches in zip(memories, results, strict=True)
        }

    def _group(self, memory: Record, neighbours: _Neighbours) -> list[Record]:
        """Return the memory, and as many of its candidates as all overlap one another."""
        candidates = (neighbours.records[id] for id in neighbours.ids[memory.id] if id in neighbours.records)
        others = [each for each in candidates if self._is_mergeable(each) and self._overlap(memory, each, neighbours)]
        if not others:
            return [memory]
        may_join = self._allowed_by_verdicts([memory.id, *(other.id for other in others)])
        group = [memory]
        for other in others:
            if len(group) == _LARGEST_GROUP:
                break
            if all(may_join(member.id, other.id) and self._overlap(member, other, neighbours) for member in group):
                group.append(other)
        return group

    def _allowed_by_verdicts(self, ids: Sequence[str]) -> Callable[[str, str], bool]:
        """Return the test of whether the edges of two of these memories allow merging them."""
        reader = self.writer.reader()
        edges = verdicts.edges_of(reader, ids)
        conflicts = verdicts.conflicts(reader, ids, None, 1000)
        in_conflict = {memory.id for conflict in conflicts for memory in (conflict.older, conflict.newer)}
        ruled_apart = {edge.pair for edge in edges if edge.type in ("coexists", "supersedes")}
        consolidations = {edge.source for edge in edges if edge.about == CONSOLIDATED}
        stored_at = {id: each.stored_at for id, each in verdicts.graph_around(reader, ids).statements.items()}

        def may_join(one: str, other: str) -> bool:
            # A consolidation takes in only newer memories, or every run could go on merging.
            newer = max(one, other, key=lambda id: (stored_at.get(id, self.now), id))
            pair = frozenset((one, other))
            return newer not in consolidations and pair not in ruled_apart and pair.isdisjoint(in_conflict)

        return may_join

    def _is_mergeable(self, memory: Record) -> bool:
        if memory.open_item or memory.fact or memory.weakened or memory.valid_to or memory.kind == "session_summary":
            return False
        if self.request.decay and _is_stale(memory, self.request, self.now):
            return False
        is_new = memory.recorded_at > self.now
        return not (is_new or memory.id in self.merged or len(memory.text) > _LONGEST_MERGED_TEXT)

    def _overlap(self, one: Record, other: Record, neighbours: _Neighbours) -> bool:
        alike = neighbours.cosine(one.id, other.id, default=0) >= self.request.similarity
        these, those = self.read(one), self.read(other)
        made = [*these.claims, *those.claims]
        days = {each.occurred_at and local_day(each.occurred_at, each.utc_offset) for each in (one, other)}
        return (
            all(getattr(one, name) == getattr(other, name) for name in ("author", "role", "source_id", "confirmed"))
            and all(other.metadata.get(key, value) == value for key, value in one.metadata.items())
            and not (reason_not_to_retire(one, other) or reason_not_to_retire(other, one))
            and not any(claim.valid_to for claim in made)
            and overlaps(these, those, alike=alike)
            and not separate_occasions((one.text, one.valid_from), (other.text, other.valid_from))
            and (len(days) == 1 or all(claim.standing in ("state", "rule") for claim in made))
        )


def _report_conflicts(run: UpkeepRun, writer: Writer) -> None:
    after = None
    while page := verdicts.conflicts(writer.reader(), None, after, PAGE_SIZE):
        for conflict in page:
            sides = " | ".join(
                each.text[:140]
                for each in (conflict.older_claim or conflict.older, conflict.newer_claim or conflict.newer)
            )
            ids = [conflict.older.id, conflict.newer.id]
            run.report_item("conflict", writer.scope, conflict.id, sides, ids, conflict.reason)
        after = [page[-1].id]


class _Cause(NamedTuple):
    """A reason to weaken the memories that name something, if they were said before a time."""

    deprecation: Deprecation
    reason: str
    before: datetime

    @property
    def fingerprint(self) -> str:
        return digest(self.deprecation.pattern.casefold().split())

    def applies_to(self, memory: Memory) -> bool:
        said_at = max(memory.valid_from, memory.occurred_at or memory.valid_from)
        return said_at < self.before and mentions_deprecated(memory.text, self.deprecation)


def _causes(request: WeakenInput, now: datetime) -> list[_Cause]:
    redact = Redactor()
    before = request.before or now
    if request.pattern and request.reason:
        return [_Cause(Deprecation(request.pattern), redact(request.reason), before)]
    causes = []
    for commit in request.commits or ():
        if deprecation := find_deprecation(commit.message):
            reason = f"A commit of {commit.at.date()} says: {headline(commit.message)}"
            causes.append(_Cause(deprecation, redact(reason), min(commit.at, before)))
    return causes


def _weaken_page(run: UpkeepRun, writer: Writer, page: Sequence[Memory], causes: Sequence[_Cause]) -> None:
    applying = {memory.id: [cause for cause in causes if cause.applies_to(memory)] for memory in page}
    affected = {id: found for id, found in applying.items() if found}
    if not affected:
        return
    reasons = _weaken(affected, writer.reader()) if run.dry_run else writer.transaction(partial(_weaken, affected))
    for memory in page:
        if memory.id in reasons:
            run.report_item("weakened", memory.scope, memory.id, memory.text, reason=reasons[memory.id])


def _weaken(causes: Mapping[str, Sequence[_Cause]], source: Source) -> dict[str, str]:
    """Return the reason for each memory that is weakened. Only a transaction is written to.

    Each cause weakens a memory once, so that reinstating it lasts.
    """
    changes = {}
    for id, earlier in memories.weakeners(source, list(causes)).items():
        if new := [cause for cause in causes[id] if cause.fingerprint not in earlier]:
            fingerprints = sorted({*earlier, *(cause.fingerprint for cause in new)})
            changes[id] = {"weakened": new[0].reason, "weakened_by": fingerprints}
    if isinstance(source, Transaction):
        records.amend(source, changes)
    return {id: str(change["weakened"]) for id, change in changes.items()}
