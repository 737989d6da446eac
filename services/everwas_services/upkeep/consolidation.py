"""Archives what has decayed, merges what overlaps, and lists what conflicts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from everwas.days import local_day
from everwas.errors import Unavailable
from everwas.models.maintenance import ConsolidateInput, UpkeepReport
from everwas.models.memories import Memory
from everwas.models.records import Record
from everwas.selection import JUDGED, Selection
from everwas.vector_index import Dense, Probe, VectorIndex
from everwas_graph import records, statements, ties
from everwas_graph.handles import Tenant, Transaction, Writer
from everwas_graph.ties import CONSOLIDATED, Tie
from everwas_pipelines.overlap import combined, may_tell_of_an_event, overlaps
from everwas_services.memories import merging
from everwas_services.memories.drafting import new_id
from everwas_services.memories.keeper import Keeper
from everwas_services.memories.uses import Uses
from everwas_services.spaces import Spaces
from everwas_services.telemetry.operations import operation
from everwas_services.timeline.dating import separate_occasions
from everwas_services.timeline.restraints import restraint
from everwas_services.timeline.rulings import overrule
from everwas_services.upkeep import decay
from everwas_services.upkeep.rounds import PAGE, Round
from everwas_vectors.terms import count_terms

_CANDIDATES, _LARGEST_GROUP, _LONGEST = 8, 5, 1000
_MORE_CANDIDATES, _PROBES_A_TURN = 64, 10
_RELATED_FROM = 0.5
"""Below this cosine a candidate is not read at all."""


@operation("upkeep.consolidate")
def consolidate(tenant: Tenant, keeper: Keeper, spaces: Spaces, uses: Uses, wanted: ConsolidateInput) -> UpkeepReport:
    round = Round(tenant, wanted)
    if spaces.gaps:
        raise Unavailable("The vector index is being refilled. Consolidate once /health says ok.")
    uses.flush()
    for writer in round.scopes():
        finder = _Finder(round, writer, spaces.serving.index, wanted)
        for page in round.memories(writer):
            if wanted.decay:
                decay.archive(round, writer, page, wanted)
            for group in finder.groups(page):
                text = combined([each.text for each in group])
                id = None if round.dry_run else writer.transaction(partial(_merge, keeper, group, text))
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
        return near, records.holding(self.writer.reader(), list({id for ids in near.values() for id in ids})), vectors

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
        stale = self.wanted.decay and decay.is_stale(self.round, memory, self.wanted)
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
        touching = ties.touching(reader, ids)
        doubted = {id for each in ties.conflicts(reader, ids, None, 1000) for id in (each.older.id, each.newer.id)}
        ruled = {tie.pair for tie in touching if tie.type in ("coexists", "supersedes")}
        merged = {tie.source for tie in touching if tie.about == CONSOLIDATED}
        stored = {id: each.stored_at for id, each in statements.joined(reader, ids).statements.items()}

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
    return len(days) > 1 and (may_tell_of_an_event(one.text) or may_tell_of_an_event(other.text))


def _cosine(vectors: Mapping[str, Dense], one: str, other: str, unknown: float) -> float:
    """The index keeps its vectors at length 1."""
    return float(np.max(vectors[one].rows @ vectors[other].rows.T)) if one in vectors and other in vectors else unknown


def _merge(keeper: Keeper, group: Sequence[Record], text: str, tx: Transaction) -> str | None:
    """The sources are retired and not deleted, so that each still answers for the time before."""
    current, id = records.holding(tx, [each.id for each in group]), new_id()
    if any(each.id not in current or current[each.id].version != each.version for each in group):
        return None
    sources = [Memory(**dict(each)) for each in group]
    merging.store(tx, keeper, id, text, sources, sources[0].author)
    links = [each for each in merging.inherited(tx, list(current), id) if each.type != "supersedes"]
    ties.add(tx, [*links, *(Tie(id, "derived_from", each, "user", about=CONSOLIDATED) for each in current)])
    merged = records.by_id(tx, [id])[id]
    for each in sources:
        overrule(tx, merged, each, "user", "It was consolidated into one memory with others that overlap it.")
    statements.mark_judged(tx, id)
    return id


def _list_conflicts(round: Round, writer: Writer) -> None:
    after = None
    while page := ties.conflicts(writer.reader(), None, after, PAGE):
        for each in page:
            sides = f"{each.older.text[:140]} | {each.newer.text[:140]}"
            round.note("conflict", writer.scope, each.id, sides, [each.older.id, each.newer.id], each.reason)
        after = [page[-1].id]
