"""Compares a memory with its neighbours in time, and records the verdicts."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from everwas.errors import Unavailable
from everwas.models.memories import MemoryOptions
from everwas.models.records import Record
from everwas.protocols import Judge
from everwas.selection import EVER, JUDGED, Selection, digest, trait, wanted_facets
from everwas.vector_index import Probe, VectorIndex
from everwas_graph import jobs, records, verdicts
from everwas_graph.handles import Source, Transaction
from everwas_graph.verdicts import MemoryEdge, Statement, Unindexed, VerdictGraph
from everwas_pipelines.labels import Labels, differing_keys, parties_differ, read_labels, select_labels, varying_keys
from everwas_pipelines.names import name_key
from everwas_pipelines.statements import corrects_case, is_first_person, normalise_wording
from everwas_pipelines.verdicts import AuthoredText, Verdict, decide_verdicts
from everwas_services.models.embeddings import EmbeddingSpaces
from everwas_services.models.llms import LanguageModels
from everwas_services.records.validity import (
    Firmness,
    Run,
    apply,
    labels_of,
    neighbours,
    restraint,
    runs_of,
    separate_occasions,
    single_valued,
    update_fact_validity,
)
from everwas_services.search.config import DEFAULT_CONFIG
from everwas_services.search.scoring import best_first, fuse, ranks_of
from everwas_services.telemetry import operation
from everwas_vectors.terms import count_terms

# Finds the few memories that a statement could bear on.


_DEPTH = 8
_READ = 2000
_SLOTS = 4


def wording_key(scope: str, text: str) -> str:
    return digest(scope, normalise_wording(text))


def slot_key(scope: str, fact: Sequence[str]) -> str:
    return digest(scope, name_key(fact[0]), fact[1])


@dataclass(frozen=True)
class Candidates:
    spaces: EmbeddingSpaces

    def __call__(
        self, source: Source, owner: str, record: Record, single_valued: Sequence[str]
    ) -> list[tuple[list[str], int]]:
        """Lists of ids, best first, each with how many lines of succession to take from it.

        Under the scope's lock none is missed: a job leaves only under that lock, once the index has its memory.
        """
        if self.spaces.gaps:
            raise Unavailable("The vector index is being refilled, so memories are compared later.")
        space = self.spaces.serving
        index, embeddings = space.index, space.embeddings
        slot = slot_key(record.scope, record.fact) if record.fact and record.fact[1] in single_valued else None
        alike, unindexed = verdicts.candidates(source, record, wording_key(record.scope, record.text), slot, _SLOTS)
        terms = set(count_terms(record.text[:_READ]))
        probes = {"keywords": Probe("terms", dict.fromkeys(terms, 1.0), _DEPTH)}
        if embeddings and (vector := embeddings.embed_query(record.text[:_READ])) is not None:
            probes["dense"] = Probe("dense", vector, _DEPTH)
        anyones = Selection(owner, (record.scope,), traits=((JUDGED,),), moment=EVER)
        return [
            (alike, len(alike)),
            *((_nearest(index, own, probes), 2) for own in _own(anyones, record)),
            (_nearest(index, anyones, probes), 3),
            *((ids, 3) for ids in _overlapping(unindexed, terms, read_labels(record.tags, record.metadata))),
        ]


def _own(anyones: Selection, record: Record) -> set[Selection]:
    """The memories of the same author, or with the same labels, so that other people's cannot crowd them out."""
    found = {
        replace(anyones, tags=tuple(tags), facets=wanted_facets(metadata))
        for tags, metadata in (select_labels(record.tags, record.metadata, parties=only) for only in (True, False))
    }
    if is_first_person(record.text):
        found.add(replace(anyones, traits=((JUDGED,), (trait("author", record.author),))))
    return found - {anyones}


def _overlapping(unindexed: Sequence[Unindexed], terms: set[int], own: Labels) -> list[list[str]]:
    """Those that share most terms: of all that are not another party's, and of those whose labels agree."""
    theirs = {each.id: read_labels(each.tags, each.metadata) for each in unindexed}
    overlap = {
        each.id: len(terms & (its := set(count_terms(each.text)))) / (len(terms | its) or 1)
        for each in unindexed
        if not parties_differ(own, theirs[each.id])
    }
    ranked = sorted(overlap, key=overlap.__getitem__, reverse=True)
    return [ranked[:_DEPTH], [id for id in ranked if not differing_keys(own, theirs[id])][:_DEPTH]]


def _nearest(index: VectorIndex, selection: Selection, probes: dict[str, Probe]) -> list[str]:
    found = zip(probes, index.search(selection, list(probes.values())), strict=True)
    ranks = {name: ranks_of({each.card.id: each.score for each in matches}, _DEPTH) for name, matches in found}
    return best_first(fuse(ranks, DEFAULT_CONFIG))[:_DEPTH]


_USUAL_IMPORTANCE = MemoryOptions().importance
_RETRIED_WITHIN = timedelta(hours=1)


@dataclass(frozen=True)
class MemoryJudge:
    candidates: Candidates
    judge: Judge | None
    language_models: LanguageModels

    @operation("judge")
    def __call__(self, tx: Transaction, id: str) -> list[str]:
        """Judge a stored memory. Return the ids of the memories that this changes."""
        record = records.by_id(tx, [id]).get(id)
        if record is None or record.retracted_at:
            return []
        web, found = self.weigh(tx, tx.owner, record, single_valued(tx.single_valued))
        verdicts.add(tx, found)
        changed = apply(tx, VerdictGraph(web.statements, web.ties + found))
        if changed:
            update_fact_validity(tx, changed)
        if any(tie.type == "repeats" for tie in found):
            changed += _lend(tx, id, web)
        if self.language_models.settling:
            jobs.enqueue(
                tx, [t.source for t in found if (t.type, t.by) == ("contradicts", "judge")], ["settle"], "live"
            )
        jobs.enqueue(tx, [id], ["index"], "live")
        verdicts.mark_judged(tx, id)
        return changed

    def weigh(
        self, source: Source, owner: str, record: Record, single: Sequence[str], unstored: Statement | None = None
    ) -> tuple[VerdictGraph, list[MemoryEdge]]:
        """What bears on a statement, and the new verdicts on it. Nothing is written."""
        lists = self.candidates(source, owner, record, single)
        web = verdicts.graph_around(source, [record.id, *{id for ids, _ in lists for id in ids}], unstored)
        subject = web.statements[record.id]
        runs = runs_of(VerdictGraph({id: each for id, each in web.statements.items() if id != subject.id}, web.ties))
        others: dict[str, Statement] = {}
        for ids, wanted in lists:
            lines: list[list[Statement]] = []
            for id in ids:
                if len(lines) < wanted and id in runs:
                    line = [each for each in neighbours(runs, id, subject) if _comparable(runs[each.id].shown, subject)]
                    if line and line not in lines:
                        lines.append(line)
            others |= {each.id: each for line in lines for each in line}
        decided = {tie.pair for tie in web.ties}
        pairs = [
            _in_order(subject, other)
            for other in others.values()
            if not any({subject.id, each.id} in decided for each in (other, runs[other.id].shown))
        ]
        weighed = [
            # What people see of a duplicate is the memory that it repeats.
            (pair, verdict, [runs[each.id].shown if each.id in runs else each for each in pair])
            for pair, verdict in zip(pairs, self._verdicts(pairs, single), strict=True)
            if verdict.relation != "coexists"
        ]
        divided = varying_keys(labels_of(each.record) for _, _, shown in weighed for each in shown)
        found = []
        for (older, newer), verdict, shown in weighed:
            retire = bool(subject.auto_retire and newer.auto_retire)
            if tie := _tie(older, newer, verdict, shown, divided, retire=retire):
                found.append(tie)
        return _with_twins(source, web, subject, _unless_ruled_out(found, web, runs, subject.id))

    def _verdicts(self, pairs: Sequence[tuple[Statement, Statement]], single: Sequence[str]) -> list[Verdict]:
        ruled = [_by_fact(older.record, newer.record, single) for older, newer in pairs]
        asked = [(_said(older), _said(newer)) for (older, newer), rule in zip(pairs, ruled, strict=True) if not rule]
        embeddings = self.candidates.spaces.serving.embeddings
        judged = iter(decide_verdicts(asked, self.judge, embeddings.cosine if embeddings else None))
        return [rule or next(judged) for rule in ruled]


def _comparable(candidate: Statement, subject: Statement) -> bool:
    """Something to be done says nothing of how things are, and one user's memory nothing of another's."""
    one, other = candidate.record, subject.record
    same_sort = one.type == "memory" and bool(one.open_item) == bool(other.open_item)
    return same_sort and not parties_differ(labels_of(one), labels_of(other))


def _said(statement: Statement) -> AuthoredText:
    return AuthoredText(statement.record.text, statement.record.author)


def _by_fact(older: Record, newer: Record, single: Sequence[str]) -> Verdict | None:
    """Two asserted facts need no judge."""
    if not (older.fact and newer.fact):
        return None
    old, new = ([name_key(part) for part in each] for each in (older.fact, newer.fact))
    if old == new:
        recased = normalise_wording(older.text) == normalise_wording(newer.text) and corrects_case(
            older.text, newer.text
        )
        return Verdict("replaces" if recased else "duplicate", 1.0)
    return Verdict("replaces" if old[:2] == new[:2] and newer.fact[1] in single else "coexists", 1.0)


def _in_order(one: Statement, other: Statement) -> tuple[Statement, Statement]:
    older, newer = sorted((one, other), key=lambda each: each.place)
    # Two changes that both give their dates happened in that order, whichever was told first.
    by_dates = older.dated and newer.dated and not newer.record.ongoing
    return (newer, older) if by_dates and newer.starts_at < older.starts_at else (older, newer)


def _tie(
    older: Statement, newer: Statement, verdict: Verdict, shown: Sequence[Statement], divided: Set[str], *, retire: bool
) -> MemoryEdge | None:
    new, score = newer.record, round(verdict.score, 4)
    match verdict.relation:
        case "duplicate" if _same(older, newer, shown):
            return MemoryEdge(newer.id, "repeats", older.id, "judge", score)
        case _ if new.open_item:
            # Only closing it ends an open item.
            return None
        case "replaces" | "conflict" if not retire:
            reason = "The newer may replace the older, and automatic retirement is off."
            return MemoryEdge(shown[1].id, "contradicts", shown[0].id, "rule", score, reason)
        case "replaces" | "conflict" if held_back := restraint(shown[0].record, shown[1].record, divided):
            return MemoryEdge(shown[1].id, "contradicts", shown[0].id, "rule", score, held_back)
        # A guess is no firmer for repeating what was once firm.
        case "replaces" | "conflict" if held_back := restraint(shown[0].record, newer.record):
            return MemoryEdge(newer.id, "contradicts", shown[0].id, "rule", score, held_back)
        case "replaces" if normalise_wording(older.record.text) == normalise_wording(new.text):
            return MemoryEdge(newer.id, "supersedes", older.id, "rule", score, "A later memory corrects its spelling.")
        case "replaces" if older.record.fact and new.fact:
            reason = f"{new.fact[1]} has one value, and a later memory gives another."
            return MemoryEdge(newer.id, "supersedes", older.id, "rule", score, reason)
        case "replaces":
            reason = f"The judge found that a later memory replaces it (probability {score:.2f})."
            return MemoryEdge(newer.id, "supersedes", older.id, "judge", score, reason)
        case "conflict":
            return MemoryEdge(
                shown[1].id, "contradicts", shown[0].id, "judge", score, "The newer may replace the older."
            )
    return None


def _same(older: Statement, newer: Statement, shown: Sequence[Statement]) -> bool:
    """Whether two statements with the same meaning are one memory."""
    old, new = (each.record.metadata for each in shown)
    if any(new.get(key, value) != value for key, value in old.items()):
        return False
    said = ((each.record.text, each.said) for each in (older, newer))
    return not differing_keys(*(labels_of(each.record) for each in shown)) and not separate_occasions(*said)


def _unless_ruled_out(
    found: list[MemoryEdge], web: VerdictGraph, runs: dict[str, Run], subject: str
) -> list[MemoryEdge]:
    """Someone has said that two memories both hold. Repeating one of them must not undo that."""
    others = {tie: runs[id] for tie in found for id in tie.pair - {subject}}
    repeated = {run for tie, run in others.items() if tie.type == "repeats"}
    rulings = [{runs.get(id) for id in tie.pair} for tie in web.ties if tie.type == "coexists"]
    spared = {run for pair in rulings if pair & repeated for run in pair}
    return [tie for tie in found if tie.type == "repeats" or others[tie] not in spared]


def _with_twins(
    source: Source, web: VerdictGraph, subject: Statement, found: list[MemoryEdge]
) -> tuple[VerdictGraph, list[MemoryEdge]]:
    """Memories that differ only in where they came from are replaced together, however many there are."""
    replaced = {tie.target: tie for tie in found if tie.type == "supersedes" and tie.source == subject.id}
    alike = verdicts.twins(source, list(replaced)) if replaced else []
    own, theirs = labels_of(subject.record), {each.id: read_labels(each.tags, each.metadata) for each in alike}
    if not (twins := {each.id: each.of for each in alike if not differing_keys(own, theirs[each.id])}):
        return web, found
    divided = varying_keys([*theirs.values(), *(labels_of(web.statements[id].record) for id in replaced)])
    web = verdicts.graph_around(source, [*web.statements, *twins])
    subject = web.statements.get(subject.id, subject)
    decided = {tie.pair for tie in (*web.ties, *found)}
    earlier = [id for id in twins if web.statements[id].place < subject.place and {id, subject.id} not in decided]
    free = [id for id in earlier if not restraint(web.statements[id].record, subject.record, divided)]
    return web, found + [replace(replaced[twins[id]], target=id) for id in free]


def _confirms(repeat: Statement, first: Statement) -> bool:
    """Whether something firm was said again in another session or on another day, as a retry never is."""
    records = (repeat.record, first.record)
    if repeat.record.open_item or repeat.record.role == "assistant" or any(Firmness.of(e).guess for e in records):
        return False
    other_day = repeat.said.date() != first.said.date() and abs(repeat.said - first.said) > _RETRIED_WITHIN
    return other_day or len({each.session for each in records} - {None}) > 1


def _lend(tx: Transaction, id: str, web: VerdictGraph) -> list[str]:
    """Give the memory that a duplicate repeats whatever the duplicate adds to it."""
    repeat = records.by_id(tx, [id])[id]
    if not repeat.duplicate_of:
        return []
    shown = records.by_id(tx, [repeat.duplicate_of])[repeat.duplicate_of]
    raised = (repeat.importance or 0) > max(_USUAL_IMPORTANCE, shown.importance or 0)
    merged: dict[str, Any] = {
        "tags": list(dict.fromkeys([*shown.tags, *repeat.tags])),
        "metadata": repeat.metadata | shown.metadata,
        "importance": repeat.importance if raised else shown.importance,
        "pinned": shown.pinned or repeat.pinned,
        "confirmed": shown.confirmed or _confirms(web.statements[id], web.statements[shown.id]),
        "category": shown.category or repeat.category,
        "source_id": shown.source_id or repeat.source_id,
        "fact": shown.fact or repeat.fact,
        "archived_at": shown.archived_at if shown.archived_at and repeat.recorded_at < shown.archived_at else None,
    }
    if Firmness.of(shown).weaker_than(Firmness.of(repeat)) and repeat.role != "assistant":
        merged |= {"confidence": repeat.confidence, "kind": repeat.kind if shown.kind == "hypothesis" else shown.kind}
    if change := {name: value for name, value in merged.items() if value != getattr(shown, name)}:
        slot = {"slot": slot_key(tx.scope, change["fact"])} if "fact" in change else {}
        records.amend(tx, {shown.id: change | slot})
    return [shown.id] if change else []
