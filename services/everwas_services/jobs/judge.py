"""The `judge` step: compare a memory with its neighbours in time, and record the verdicts.

A request that adds or changes one memory calls this itself. For a batch, or if that fails, a job does.

`prepare` finds a memory's candidates and asks the models, with no lock held. `store_verdicts` finds them again under
the scope's lock, and commits if every pair has its answer. Otherwise `write` asks about the new pairs and tries again.
So the verdicts are those that writers taking turns would have got.
"""

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from everwas.errors import EverwasError, Unavailable
from everwas.models.memories import MemoryOptions
from everwas.models.records import Record
from everwas.selection import EVER, JUDGED, Selection, trait, wanted_facets
from everwas.vector_index import Probe, VectorIndex
from everwas_graph import jobs, records, verdicts
from everwas_graph.handles import Reader, Source, Writer
from everwas_graph.verdicts import MemoryEdge, Statement, Unindexed, VerdictGraph
from everwas_pipelines.labels import Labels, differing_keys, parties_differ, read_labels, select_labels, varying_keys
from everwas_pipelines.names import name_key
from everwas_pipelines.statements import corrects_case, is_first_person, normalise_wording
from everwas_pipelines.verdicts import AuthoredText, Verdict, decide_verdicts
from everwas_services.models.embeddings import EmbeddingSpaces
from everwas_services.models.llms import LanguageModels
from everwas_services.models.understanding import ManagedJudge
from everwas_services.records.memories import slot_key, wording_key
from everwas_services.records.validity import (
    SINGLE_VALUED,
    DuplicateGroup,
    Firmness,
    duplicate_groups,
    labels_of,
    neighbours,
    reason_not_to_retire,
    separate_occasions,
    single_valued,
    update_fact_validity,
    update_memory_validity,
)
from everwas_services.records.write import Answers, Write, write
from everwas_services.search.config import DEFAULT_CONFIG
from everwas_services.search.scoring import best_first, fuse, ranks_of
from everwas_services.telemetry import operation
from everwas_vectors.terms import count_terms

_CANDIDATES_PER_LIST = 8
_CHARACTERS_READ = 2000
_FACTS_PER_SLOT = 4
_ATTEMPTS_PER_JOB = 12
"""More than a request makes, as a job has nobody to leave the work to."""
_USUAL_IMPORTANCE = MemoryOptions().importance
_RETRIED_WITHIN = timedelta(hours=1)


class _Candidates(NamedTuple):
    ids: list[str]
    """Best first."""
    lines: int
    """How many lines of succession to take from them."""


class _Pair(NamedTuple):
    older: Statement
    newer: Statement


class _Comparison(NamedTuple):
    """A statement, all that bears on it, and the verdict on each pair that had none yet."""

    subject: Statement
    graph: VerdictGraph
    groups: Mapping[str, DuplicateGroup]
    """The groups of the other statements, by id."""
    verdicts: Sequence[tuple[_Pair, Verdict]]


@dataclass(frozen=True)
class MemoryJudge:
    spaces: EmbeddingSpaces
    model: ManagedJudge | None
    """With none, only wording and asserted facts are compared."""
    language_models: LanguageModels

    def run(self, writer: Writer, ids: Sequence[str]) -> None:
        """Judge stored memories, one transaction each, so that other writers can get between."""
        reader = writer.reader()
        for record in records.by_id(reader, ids).values():
            if not record.retracted_at:
                answers = self.prepare(reader, record)
                write(writer, partial(self.store_verdicts, id=record.id), answers=answers, attempts=_ATTEMPTS_PER_JOB)

    def load(self) -> None:
        """Start loading the model, as it will soon be needed."""
        if self.model:
            self.model.load()

    @operation("judge.prepare")
    def prepare(self, reader: Reader, record: Record, unstored: Statement | None = None) -> Answers:
        """Ask the models all that `store_verdicts` is likely to need. If one fails, `store_verdicts` raises that."""
        answers = Answers()
        with suppress(EverwasError):
            self._compare(reader, answers, record, SINGLE_VALUED, unstored)
        return answers

    @operation("judge")
    def store_verdicts(self, tx: Write, id: str) -> list[str]:
        """Store the verdicts on a stored memory, and return the ids of the memories that they change.

        If it raises an `EverwasError`, it has written nothing.
        """
        record = records.by_id(tx, [id]).get(id)
        if record is None or record.retracted_at:
            return []
        graph, new = self.find_verdicts(tx, tx.answers, record, single_valued(tx.single_valued))
        verdicts.add(tx, new)
        changed = update_memory_validity(tx, VerdictGraph(graph.statements, graph.edges + new))
        if changed:
            update_fact_validity(tx, changed)
        if any(edge.type == "repeats" for edge in new):
            changed += _absorb_duplicate(tx, id, graph)
        if self.language_models.settling:
            doubted = [edge.source for edge in new if edge.type == "contradicts" and edge.by == "judge"]
            jobs.enqueue(tx, doubted, ["settle"], "live")
        jobs.enqueue(tx, [id], ["index"], "live")
        verdicts.mark_judged(tx, id)
        return changed

    def find_verdicts(
        self, source: Source, answers: Answers, record: Record, single: Sequence[str], unstored: Statement | None = None
    ) -> tuple[VerdictGraph, list[MemoryEdge]]:
        """Return what bears on a statement, and the new verdicts on it. Nothing is written."""
        comparison = self._compare(source, answers, record, single, unstored)
        edges = _unless_ruled_out(_edges(comparison), comparison)
        return _with_twins(source, comparison.graph, comparison.subject, edges)

    def _compare(
        self, source: Source, answers: Answers, record: Record, single: Sequence[str], unstored: Statement | None
    ) -> _Comparison:
        candidates = self._candidates(source, answers, record, single)
        graph = verdicts.graph_around(source, [record.id, *{id for each in candidates for id in each.ids}], unstored)
        subject = graph.statements.get(record.id)
        if subject is None:
            raise Unavailable("The memory was deleted while it was being judged.")
        others = {id: each for id, each in graph.statements.items() if id != subject.id}
        groups = duplicate_groups(VerdictGraph(others, graph.edges))
        pairs = _undecided_pairs(subject, candidates, graph, groups)

        found = [(pair, _verdict_on_facts(pair, single)) for pair in pairs]
        questions = [(_authored(pair.older), _authored(pair.newer)) for pair, verdict in found if verdict is None]
        by_model = iter(answers.ask_many(self._ask_model, questions))
        return _Comparison(subject, graph, groups, [(pair, verdict or next(by_model)) for pair, verdict in found])

    def _ask_model(self, pairs: list[tuple[AuthoredText, AuthoredText]]) -> list[Verdict]:
        embeddings = self.spaces.serving.embeddings
        return decide_verdicts(pairs, self.model, embeddings.cosine if embeddings else None)

    def _candidates(self, source: Source, answers: Answers, record: Record, single: Sequence[str]) -> list[_Candidates]:
        """Find the few memories that a statement could bear on.

        Under the scope's lock none is missed: a job leaves only under that lock, once the index has its memory.
        """
        if self.spaces.gaps:
            raise Unavailable("The vector index is being refilled, so memories are compared later.")
        space = self.spaces.serving
        text = record.text[:_CHARACTERS_READ]
        terms = set(count_terms(text))
        probes = {"keywords": Probe("terms", dict.fromkeys(terms, 1.0), _CANDIDATES_PER_LIST)}
        vector = answers.ask(space.embeddings.embed_query, text) if space.embeddings else None
        if vector is not None:
            probes["dense"] = Probe("dense", vector, _CANDIDATES_PER_LIST)

        slot = slot_key(record.scope, record.fact) if record.fact and record.fact[1] in single else None
        key = wording_key(record.scope, record.text)
        alike, unindexed = verdicts.candidates(source, record, key, slot, _FACTS_PER_SLOT)
        everyones = Selection(source.owner, (record.scope,), traits=((JUDGED,),), moment=EVER)
        return [
            _Candidates(alike, len(alike)),
            *(_Candidates(_nearest(space.index, own, probes), 2) for own in _own_selections(everyones, record)),
            _Candidates(_nearest(space.index, everyones, probes), 3),
            *(_Candidates(ids, 3) for ids in _overlapping(unindexed, terms, labels_of(record))),
        ]


# Choosing the pairs


def _own_selections(everyones: Selection, record: Record) -> set[Selection]:
    """The memories of the same author, or with the same labels, so that other people's cannot crowd them out."""
    selections = set()
    for parties_only in (True, False):
        tags, metadata = select_labels(record.tags, record.metadata, parties=parties_only)
        selections.add(replace(everyones, tags=tuple(tags), facets=wanted_facets(metadata)))
    if is_first_person(record.text):
        selections.add(replace(everyones, traits=((JUDGED,), (trait("author", record.author),))))
    return selections - {everyones}


def _nearest(index: VectorIndex, selection: Selection, probes: Mapping[str, Probe]) -> list[str]:
    ranks = {}
    for name, matches in zip(probes, index.search(selection, list(probes.values())), strict=True):
        ranks[name] = ranks_of({each.card.id: each.score for each in matches}, _CANDIDATES_PER_LIST)
    return best_first(fuse(ranks, DEFAULT_CONFIG))[:_CANDIDATES_PER_LIST]


def _overlapping(unindexed: Sequence[Unindexed], terms: Set[int], own: Labels) -> list[list[str]]:
    """Two lists of the memories that share most terms: all but other parties', and those whose labels agree."""
    theirs = {each.id: read_labels(each.tags, each.metadata) for each in unindexed}
    overlap = {}
    for each in unindexed:
        if not parties_differ(own, theirs[each.id]):
            its_terms = set(count_terms(each.text))
            overlap[each.id] = len(its_terms & terms) / (len(its_terms | terms) or 1)
    ranked = sorted(overlap, key=overlap.__getitem__, reverse=True)
    agreeing = [id for id in ranked if not differing_keys(own, theirs[id])]
    return [ranked[:_CANDIDATES_PER_LIST], agreeing[:_CANDIDATES_PER_LIST]]


def _undecided_pairs(
    subject: Statement, candidates: Sequence[_Candidates], graph: VerdictGraph, groups: Mapping[str, DuplicateGroup]
) -> list[_Pair]:
    """Pair the subject with its neighbours in each candidate's line of succession, unless they have a verdict."""
    others: dict[str, Statement] = {}
    for ids, most in candidates:
        lines: list[list[Statement]] = []
        for id in ids:
            if len(lines) < most and id in groups:
                beside = neighbours(groups, id, subject)
                line = [each for each in beside if _comparable(groups[each.id].canonical, subject)]
                if line and line not in lines:
                    lines.append(line)
        others |= {each.id: each for line in lines for each in line}
    decided = {edge.pair for edge in graph.edges}
    return [
        _in_order(subject, other)
        for other in others.values()
        if not any({subject.id, each.id} in decided for each in (other, groups[other.id].canonical))
    ]


def _comparable(candidate: Statement, subject: Statement) -> bool:
    """Something to be done says nothing of how things are, and one user's memory nothing of another's."""
    if candidate.record.type != "memory" or bool(candidate.record.open_item) != bool(subject.record.open_item):
        return False
    return not parties_differ(labels_of(candidate.record), labels_of(subject.record))


def _in_order(one: Statement, other: Statement) -> _Pair:
    first, second = sorted((one, other), key=lambda each: each.place)
    # Two changes that both give their dates happened in that order, whichever was told first.
    by_dates = first.dated and second.dated and not second.record.ongoing
    return _Pair(second, first) if by_dates and second.starts_at < first.starts_at else _Pair(first, second)


def _authored(statement: Statement) -> AuthoredText:
    return AuthoredText(statement.record.text, statement.record.author)


def _verdict_on_facts(pair: _Pair, single: Sequence[str]) -> Verdict | None:
    """Two asserted facts need no model."""
    older = pair.older.record
    newer = pair.newer.record
    if not (older.fact and newer.fact):
        return None
    old = [name_key(part) for part in older.fact]
    new = [name_key(part) for part in newer.fact]
    if old == new:
        recased = normalise_wording(older.text) == normalise_wording(newer.text) and corrects_case(
            older.text, newer.text
        )
        return Verdict("replaces" if recased else "duplicate", 1.0)
    return Verdict("replaces" if old[:2] == new[:2] and newer.fact[1] in single else "coexists", 1.0)


# From verdicts to edges


def _edges(comparison: _Comparison) -> list[MemoryEdge]:
    def as_canonical(pair: _Pair) -> _Pair:
        """What people see of a duplicate is the memory that it repeats."""
        return _Pair(*(comparison.groups[each.id].canonical if each.id in comparison.groups else each for each in pair))

    related = [(pair, verdict) for pair, verdict in comparison.verdicts if verdict.relation != "coexists"]
    varying = varying_keys(labels_of(each.record) for pair, _ in related for each in as_canonical(pair))
    edges = []
    for pair, verdict in related:
        canonical = as_canonical(pair)
        score = round(verdict.score, 4)
        if verdict.relation == "duplicate":
            if _is_one_memory(pair, canonical):
                edges.append(MemoryEdge(pair.newer.id, "repeats", pair.older.id, "judge", score))
        # Only closing it ends an open item.
        elif not pair.newer.record.open_item:
            may_retire = bool(comparison.subject.auto_retire and pair.newer.auto_retire)
            restrained = _restrained(pair, canonical, score, varying, may_retire=may_retire)
            edges.append(restrained or _replacement(pair, canonical, verdict.relation, score))
    return edges


def _is_one_memory(pair: _Pair, canonical: _Pair) -> bool:
    """Whether two statements with the same meaning also have the same labels and occasion."""
    older = canonical.older.record
    newer = canonical.newer.record
    if any(newer.metadata.get(key, value) != value for key, value in older.metadata.items()):
        return False
    if differing_keys(labels_of(older), labels_of(newer)):
        return False
    return not separate_occasions(*((each.record.text, each.said) for each in pair))


def _restrained(
    pair: _Pair, canonical: _Pair, score: float, varying: Set[str], *, may_retire: bool
) -> MemoryEdge | None:
    """The conflict to report if a rule keeps the newer from retiring the older."""
    newer = canonical.newer
    if may_retire:
        reason = reason_not_to_retire(canonical.older.record, newer.record, varying)
    else:
        reason = "The newer may replace the older, and automatic retirement is off."
    if not reason:
        # A guess is no firmer for repeating what was once firm.
        newer = pair.newer
        reason = reason_not_to_retire(canonical.older.record, newer.record)
    return MemoryEdge(newer.id, "contradicts", canonical.older.id, "rule", score, reason) if reason else None


def _replacement(pair: _Pair, canonical: _Pair, relation: str, score: float) -> MemoryEdge:
    older = pair.older.record
    newer = pair.newer.record
    if relation == "conflict":
        reason = "The newer may replace the older."
        return MemoryEdge(canonical.newer.id, "contradicts", canonical.older.id, "judge", score, reason)
    if normalise_wording(older.text) == normalise_wording(newer.text):
        return MemoryEdge(newer.id, "supersedes", older.id, "rule", score, "A later memory corrects its spelling.")
    if older.fact and newer.fact:
        reason = f"{newer.fact[1]} has one value, and a later memory gives another."
        return MemoryEdge(newer.id, "supersedes", older.id, "rule", score, reason)
    reason = f"The judge found that a later memory replaces it (probability {score:.2f})."
    return MemoryEdge(newer.id, "supersedes", older.id, "judge", score, reason)


def _unless_ruled_out(edges: Sequence[MemoryEdge], comparison: _Comparison) -> list[MemoryEdge]:
    """Someone has said that two memories both hold. Repeating one of them must not undo that."""
    groups = comparison.groups
    other_groups = {edge: groups[edge.other(comparison.subject.id)] for edge in edges}
    repeated = {group for edge, group in other_groups.items() if edge.type == "repeats"}
    rulings = [{groups.get(id) for id in edge.pair} for edge in comparison.graph.edges if edge.type == "coexists"]
    spared = {group for pair in rulings if pair & repeated for group in pair}
    return [edge for edge in edges if edge.type == "repeats" or other_groups[edge] not in spared]


def _with_twins(
    source: Source, graph: VerdictGraph, subject: Statement, edges: list[MemoryEdge]
) -> tuple[VerdictGraph, list[MemoryEdge]]:
    """Memories that differ only in where they came from are replaced together, however many there are."""
    replaced = {edge.target: edge for edge in edges if edge.type == "supersedes" and edge.source == subject.id}
    alike = verdicts.twins(source, list(replaced)) if replaced else []
    own = labels_of(subject.record)
    theirs = {each.id: read_labels(each.tags, each.metadata) for each in alike}
    twin_of = {each.id: each.of for each in alike if not differing_keys(own, theirs[each.id])}
    if not twin_of:
        return graph, edges
    varying = varying_keys([*theirs.values(), *(labels_of(graph.statements[id].record) for id in replaced)])
    graph = verdicts.graph_around(source, [*graph.statements, *twin_of])
    subject = graph.statements.get(subject.id, subject)
    decided = {edge.pair for edge in (*graph.edges, *edges)}
    more = []
    for id, original in twin_of.items():
        twin = graph.statements[id]
        undecided = twin.place < subject.place and {id, subject.id} not in decided
        if undecided and not reason_not_to_retire(twin.record, subject.record, varying):
            more.append(replace(replaced[original], target=id))
    return graph, edges + more


# Duplicates


def _absorb_duplicate(tx: Write, id: str, graph: VerdictGraph) -> list[str]:
    """Give the memory that a duplicate repeats whatever the duplicate adds to it. Return its id if it changes."""
    repeat = records.by_id(tx, [id])[id]
    if not repeat.duplicate_of:
        return []
    canonical = records.by_id(tx, [repeat.duplicate_of])[repeat.duplicate_of]
    more_important = (repeat.importance or 0) > max(_USUAL_IMPORTANCE, canonical.importance or 0)
    stays_archived = canonical.archived_at and repeat.recorded_at < canonical.archived_at
    merged: dict[str, Any] = {
        "tags": list(dict.fromkeys([*canonical.tags, *repeat.tags])),
        "metadata": repeat.metadata | canonical.metadata,
        "importance": repeat.importance if more_important else canonical.importance,
        "pinned": canonical.pinned or repeat.pinned,
        "confirmed": canonical.confirmed or _confirms(graph.statements[id], graph.statements[canonical.id]),
        "category": canonical.category or repeat.category,
        "source_id": canonical.source_id or repeat.source_id,
        "fact": canonical.fact or repeat.fact,
        "archived_at": canonical.archived_at if stays_archived else None,
    }
    if Firmness.of(canonical).weaker_than(Firmness.of(repeat)) and repeat.role != "assistant":
        merged["confidence"] = repeat.confidence
        merged["kind"] = repeat.kind if canonical.kind == "hypothesis" else canonical.kind
    change = {name: value for name, value in merged.items() if value != getattr(canonical, name)}
    if not change:
        return []
    if "fact" in change:
        change["slot"] = slot_key(tx.scope, change["fact"])
    tx.edit({canonical.id: change})
    return [canonical.id]


def _confirms(repeat: Statement, first: Statement) -> bool:
    """Whether something firm was said again in another session or on another day, as a retry never is."""
    both = (repeat.record, first.record)
    if repeat.record.open_item or repeat.record.role == "assistant" or any(Firmness.of(each).guess for each in both):
        return False
    other_day = repeat.said.date() != first.said.date() and abs(repeat.said - first.said) > _RETRIED_WITHIN
    return other_day or len({each.session for each in both} - {None}) > 1
