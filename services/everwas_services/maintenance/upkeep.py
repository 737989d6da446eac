"""What keeps memory useful as it ages: feedback, decay, consolidation and invalidation."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from everwas.days import local_day
from everwas.errors import NotFound, Unavailable
from everwas.models.maintenance import (
    CommitMessage,
    ConsolidateInput,
    DecayInput,
    Feedback,
    FeedbackInput,
    Rating,
    UpkeepReport,
    WeakenInput,
)
from everwas.models.memories import Memory
from everwas.models.records import Record
from everwas.selection import JUDGED, Selection, digest
from everwas.vector_index import Dense, Probe, VectorIndex
from everwas_graph import memories, records, verdicts
from everwas_graph.handles import Source, Tenant, Transaction, Writer
from everwas_graph.verdicts import CONSOLIDATED
from everwas_pipelines.commits import Deprecation, find_deprecation, headline, mentions_deprecated
from everwas_pipelines.overlap import may_describe_event, merge_texts, overlaps
from everwas_pipelines.pack import one_line
from everwas_pipelines.strength import after_vote, has_decayed
from everwas_pipelines.strength import strength as strength_of
from everwas_services.agents.learning.git import GitLearner, deprecating_commits
from everwas_services.code.folders import Folders, root_of
from everwas_services.maintenance.batches import PAGE, Round
from everwas_services.memories.queries import fetch_records
from everwas_services.memories.service import MemoryService
from everwas_services.models.embeddings import EmbeddingSpaces
from everwas_services.records.redaction import Redactor
from everwas_services.records.validity import Firmness, restraint, separate_occasions
from everwas_services.search.usage import UsageRecorder
from everwas_services.telemetry import operation
from everwas_vectors.terms import count_terms

# Archives the memories that nobody uses.


@operation("upkeep.decay")
def decay(tenant: Tenant, uses: UsageRecorder, wanted: DecayInput) -> UpkeepReport:
    round = Round(tenant, wanted)
    uses.flush()
    for writer in round.scopes():
        for page in round.memories(writer):
            archive(round, writer, page, wanted)
    return round.report


def is_stale(round: Round, memory: Record, wanted: DecayInput) -> bool:
    return has_decayed(memory, round.now, wanted.unused_days, wanted.min_uses)


def archive(round: Round, writer: Writer, page: Sequence[Memory], wanted: DecayInput) -> None:
    stale: Sequence[Record] = [each for each in page if is_stale(round, each, wanted)]

    def work(tx: Transaction) -> list[Record]:
        still = [
            each for each in records.valid_by_id(tx, [e.id for e in stale]).values() if is_stale(round, each, wanted)
        ]
        records.amend(tx, {each.id: {"archived_at": tx.now} for each in still})
        return still

    for each in stale if round.dry_run or not stale else writer.transaction(work):
        round.note("archived", each.scope, each.id, each.text)


# Archives what has decayed, merges what overlaps, and lists what conflicts.


_CANDIDATES, _LARGEST_GROUP, _LONGEST = 8, 5, 1000
_MORE_CANDIDATES, _PROBES_A_TURN = 64, 10
_RELATED_FROM = 0.5
"""Below this cosine a candidate is not read at all."""


@operation("upkeep.consolidate")
def consolidate(
    tenant: Tenant,
    memory_service: MemoryService,
    spaces: EmbeddingSpaces,
    uses: UsageRecorder,
    wanted: ConsolidateInput,
) -> UpkeepReport:
    round = Round(tenant, wanted)
    if spaces.gaps:
        raise Unavailable("The vector index is being refilled. Consolidate once /health says ok.")
    uses.flush()
    for writer in round.scopes():
        finder = _Finder(round, writer, spaces.serving.index, wanted)
        for page in round.memories(writer):
            if wanted.decay:
                archive(round, writer, page, wanted)
            for group in finder.groups(page):
                text = merge_texts([each.text for each in group])
                id = None if round.dry_run else memory_service.consolidate(writer, group, text)
                if id or round.dry_run:
                    round.note("merged", writer.scope, id, text, [each.id for each in group])
        _list_conflicts(round, writer)
    return round.report


@dataclass
class _Finder:
    """The index's keyword lists name a few candidates for each memory, so no two others are ever compared."""

    round: Round
    writer: Writer
    index: VectorIndex
    wanted: ConsolidateInput
    taken: set[str] = field(default_factory=set)

    def groups(self, page: Sequence[Memory]) -> Iterator[list[Record]]:
        """Each has memories that all overlap one another, oldest first."""
        near, found, vectors = self._near([each for each in page if self._is_free(each)], _CANDIDATES)
        for memory in (each for each in page if each.id in near and each.id not in self.taken):
            group = self._group(memory, near[memory.id], found, vectors)
            if len(group) < _LARGEST_GROUP and self.taken.intersection(near[memory.id]):
                # Those just merged are still in the index, and would hide others until the next run.
                more, their_records, their_vectors = self._near([memory], _MORE_CANDIDATES)
                group = self._group(memory, more[memory.id], their_records, their_vectors)
            if len(group) > 1:
                self.taken.update(each.id for each in group)
                yield sorted(group, key=lambda each: (each.valid_from, each.id))

    def _near(
        self, memories: Sequence[Record], limit: int
    ) -> tuple[dict[str, list[str]], dict[str, Record], dict[str, Dense]]:
        """Each one's related candidates by id, their records, and the vectors of all."""
        near = self._candidates(memories, limit)
        vectors = self.index.embeddings(self.writer.owner, list({*near, *(id for ids in near.values() for id in ids)}))
        near = {id: [e for e in ids if _cosine(vectors, id, e, 1) >= _RELATED_FROM] for id, ids in near.items()}
        return (
            near,
            records.valid_by_id(self.writer.reader(), list({id for ids in near.values() for id in ids})),
            vectors,
        )

    def _group(
        self, memory: Record, ids: Sequence[str], found: Mapping[str, Record], vectors: Mapping[str, Dense]
    ) -> list[Record]:
        free = [found[id] for id in ids if id in found and self._is_free(found[id])]
        others = [each for each in free if self._overlap(memory, each, vectors)]
        return self._grown(memory, others, vectors) if others else [memory]

    def _candidates(self, memories: Sequence[Record], limit: int) -> dict[str, list[str]]:
        judged = Selection(self.writer.owner, (self.writer.scope,), traits=((JUDGED,),))
        probes = [Probe("terms", dict.fromkeys(count_terms(each.text), 1.0), limit + 1) for each in memories]
        turns = (probes[start : start + _PROBES_A_TURN] for start in range(0, len(probes), _PROBES_A_TURN))
        lists = (matches for some in turns for matches in self.index.search(judged, some))
        return {
            each.id: [match.card.id for match in matches if match.card.id != each.id]
            for each, matches in zip(memories, lists, strict=True)
        }

    def _is_free(self, memory: Record) -> bool:
        apart = (
            memory.open_item or memory.fact or memory.weakened or memory.valid_to or memory.kind == "session_summary"
        )
        stale = self.wanted.decay and is_stale(self.round, memory, self.wanted)
        new = memory.recorded_at > self.round.now
        return not (apart or stale or new or memory.id in self.taken or len(memory.text) > _LONGEST)

    def _overlap(self, one: Record, other: Record, vectors: Mapping[str, Dense]) -> bool:
        return (
            all(getattr(one, name) == getattr(other, name) for name in ("author", "role", "source_id", "confirmed"))
            and all(other.metadata.get(key, value) == value for key, value in one.metadata.items())
            and not (restraint(one, other) or restraint(other, one))
            and overlaps(one.text, other.text, alike=_cosine(vectors, one.id, other.id, 0) >= self.wanted.similarity)
            and not separate_occasions((one.text, one.valid_from), (other.text, other.valid_from))
            and not _separate_events(one, other)
        )

    def _grown(self, memory: Record, others: Sequence[Record], vectors: Mapping[str, Dense]) -> list[Record]:
        reader, ids = self.writer.reader(), [memory.id, *(each.id for each in others)]
        touching = verdicts.edges_of(reader, ids)
        doubted = {id for each in verdicts.conflicts(reader, ids, None, 1000) for id in (each.older.id, each.newer.id)}
        ruled = {tie.pair for tie in touching if tie.type in ("coexists", "supersedes")}
        merged = {tie.source for tie in touching if tie.about == CONSOLIDATED}
        stored = {id: each.stored_at for id, each in verdicts.graph_around(reader, ids).statements.items()}

        def fits(one: Record, other: Record) -> bool:
            # What a merge has made takes in only newer memories, or every run could go on merging.
            newer = max(one.id, other.id, key=lambda id: (stored.get(id, self.round.now), id))
            free = newer not in merged and {one.id, other.id} not in ruled and not doubted & {one.id, other.id}
            return free and self._overlap(one, other, vectors)

        group = [memory]
        for other in others:
            if len(group) < _LARGEST_GROUP and all(fits(each, other) for each in group):
                group.append(other)
        return group


def _separate_events(one: Record, other: Record) -> bool:
    days = {each.occurred_at and local_day(each.occurred_at, each.utc_offset) for each in (one, other)}
    return len(days) > 1 and (may_describe_event(one.text) or may_describe_event(other.text))


def _cosine(vectors: Mapping[str, Dense], one: str, other: str, unknown: float) -> float:
    """The index keeps its vectors at length 1."""
    return float(np.max(vectors[one].rows @ vectors[other].rows.T)) if one in vectors and other in vectors else unknown


def _list_conflicts(round: Round, writer: Writer) -> None:
    after = None
    while page := verdicts.conflicts(writer.reader(), None, after, PAGE):
        for each in page:
            sides = f"{each.older.text[:140]} | {each.newer.text[:140]}"
            round.note("conflict", writer.scope, each.id, sides, [each.older.id, each.newer.id], each.reason)
        after = [page[-1].id]


# Weakens the memories about something that is no longer used.


class _Cause(NamedTuple):
    gone: Deprecation
    reason: str
    before: datetime

    @property
    def mark(self) -> str:
        return digest(self.gone.pattern.casefold().split())


@operation("upkeep.invalidate")
def invalidate(tenant: Tenant, folders: Folders, wanted: WeakenInput) -> UpkeepReport:
    if wanted.folder:
        folder = folders.owned(tenant, wanted.folder)
        log = GitLearner().fetch(root_of(folder), datetime.now(UTC) - timedelta(days=wanted.days))
        commits = list(map(CommitMessage.model_validate, deprecating_commits(log)))
        wanted = wanted.model_copy(update={"commits": commits, "scope": wanted.scope or folder.scope})
    round = Round(tenant, wanted)
    causes = _causes(wanted, round.now)
    for writer in round.scopes() if causes else ():
        for page in round.memories(writer):
            if struck := {each.id: found for each in page if (found := _bearing_on(each, causes))}:
                work = partial(_weaken, struck)
                reasons = work(writer.reader()) if round.dry_run else writer.transaction(work)
                for each in (each for each in page if each.id in reasons):
                    round.note("weakened", each.scope, each.id, each.text, reason=reasons[each.id])
    return round.report


def _causes(wanted: WeakenInput, now: datetime) -> list[_Cause]:
    clean, latest = Redactor(), wanted.before or now
    if wanted.pattern and wanted.reason:
        return [_Cause(Deprecation(wanted.pattern), clean(wanted.reason), latest)]
    return [
        _Cause(gone, clean(f"A commit of {each.at.date()} says: {headline(each.message)}"), min(each.at, latest))
        for each in wanted.commits or ()
        if (gone := find_deprecation(each.message))
    ]


def _bearing_on(memory: Memory, causes: Sequence[_Cause]) -> list[_Cause]:
    return [each for each in causes if _said_before(memory, each) and mentions_deprecated(memory.text, each.gone)]


def _said_before(memory: Memory, cause: _Cause) -> bool:
    return max(memory.valid_from, memory.occurred_at or memory.valid_from) < cause.before


def _weaken(struck: Mapping[str, Sequence[_Cause]], source: Source) -> dict[str, str]:
    """Only a transaction is written to. Each cause weakens a memory once, so that reinstating it lasts."""
    changes = {
        id: {"weakened": new[0].reason, "weakened_by": sorted({*marks, *(each.mark for each in new)})}
        for id, marks in memories.weakeners(source, list(struck)).items()
        if (new := [each for each in struck[id] if each.mark not in marks])
    }
    if isinstance(source, Transaction):
        records.amend(source, changes)
    return {id: str(change["weakened"]) for id, change in changes.items()}


# Good or bad, said of a search's hits or of given records.


_VOTES_REMEMBERED = 20
_BY_VOTE = "confirmed"
"""Stands among a memory's voters while only votes have confirmed it."""


@operation("feedback")
def give(tenant: Tenant, uses: UsageRecorder, wanted: FeedbackInput) -> Feedback:
    tenant.access.require_write()
    uses.flush()
    subjects, good = _subjects(tenant, wanted, uses.lag), wanted.verdict == "good"
    # Most of a search's hits only came along, and a new session should not be told of them all.
    meant = subjects if wanted.ids else subjects[:1]
    vouched = {each.id for each in meant if each.type == "memory" and not Firmness.of(each).guess}
    vote = _Vote(digest(tenant.access.key, datetime.now(UTC).date()), good, vouched if good else set())
    ratings: dict[str, Rating] = {}
    for scope, group in groupby(sorted(subjects, key=lambda each: each.scope), lambda each: each.scope):
        writer, count = tenant.writer(scope), partial(vote.count, [each.id for each in group])
        ratings |= count(writer.reader()) if wanted.dry_run else writer.transaction(count)
    return Feedback(dry_run=wanted.dry_run, ratings=[ratings[each.id] for each in subjects if each.id in ratings])


def _subjects(tenant: Tenant, wanted: FeedbackInput, lag: float) -> list[Record]:
    """Feedback on a duplicate is feedback on the memory that it repeats."""
    reader = tenant.by_id()
    if (
        lag
        and not wanted.ids
        and (not wanted.search or memories.search_hits(reader, wanted.search, tenant.access.key) is None)
    ):
        # Another replica may have yet to write the search down.
        time.sleep(lag)
    if wanted.ids:
        ids = [each.duplicate_of or each.id for each in fetch_records(tenant, wanted.ids).records]
    elif (hits := memories.search_hits(reader, wanted.search, tenant.access.key)) is not None:
        ids = hits
    else:
        which = "There has been no search with this id" if wanted.search else "This key has made no search"
        raise NotFound(f"{which} in the last day. Give the `ids` of the records instead.")
    found = records.by_id(reader, ids)
    return [found[id] for id in dict.fromkeys(ids) if id in found]


class _Vote:
    def __init__(self, voter: str, good: bool, vouched: set[str]) -> None:
        self._voter, self._good, self._vouched = voter, good, vouched
        self._mark = f"{voter}{'+' if good else '-'}"

    def count(self, ids: Sequence[str], source: Source) -> dict[str, Rating]:
        """Only a transaction is written to. One key's saying the same twice running in a day counts once."""
        found, voters, now = records.by_id(source, ids), memories.voters(source, ids), datetime.now(UTC)
        changes = {id: after_vote(each, good=self._good) for id, each in found.items() if self._mark not in voters[id]}
        after = {id: each.model_copy(update=changes.get(id)) for id, each in found.items()}
        if isinstance(source, Transaction):
            confirmed = {id: True for id in self._vouched & {*found} if not found[id].confirmed}
            confirmed |= {id: False for id in changes if _BY_VOTE in voters[id] and (after[id].feedback or 0) <= 0}
            marks = {
                id: self._marked(voters[id], confirmed.get(id, _BY_VOTE in voters[id])) for id in {*changes, *confirmed}
            }
            memories.rate(source, {id: {**changes.get(id, {}), "voters": each} for id, each in marks.items()})
            records.amend(source, {id: {"confirmed": value} for id, value in confirmed.items()})
        return {
            id: Rating(
                id=id, text=one_line(each.text), counted=id in changes, strength=round(strength_of(each, now), 3)
            )
            for id, each in after.items()
        }

    def _marked(self, marks: Sequence[str], confirmed_by_vote: bool) -> list[str]:
        others = [each for each in marks if not each.startswith((self._voter, _BY_VOTE))]
        return [self._mark, *others][:_VOTES_REMEMBERED] + [_BY_VOTE] * confirmed_by_vote
