"""The `judge` and `passages` steps: read the claims of a memory or a dated chunk, and judge each of them.

A request that adds or changes one memory calls this itself. For a batch, or if that fails, a job does.

`prepare` reads the claims, finds their candidates and asks the judge, with no lock held. `store_verdicts` finds them
again under the scope's lock, and commits if every pair has its answer. Otherwise `write` asks about the new pairs and
tries again. So the verdicts are those that writers taking turns would have got.
"""

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from everwas.errors import EverwasError, Unavailable
from everwas.models.claims import Claim, Context
from everwas.models.memories import MemoryOptions
from everwas.models.records import Record
from everwas_graph import documents, jobs, records, verdicts
from everwas_graph.handles import Reader, Source, Writer
from everwas_graph.verdicts import MemoryEdge, Statement, VerdictGraph
from everwas_pipelines.labels import differing_keys, read_labels, varying_keys
from everwas_pipelines.names import name_key
from everwas_pipelines.statements import corrects_case, normalise_wording
from everwas_pipelines.verdicts import Assertion, Verdict, decide_verdicts
from everwas_services.jobs.candidates import Candidates, comparable, find_candidates
from everwas_services.models.embeddings import EmbeddingSpaces
from everwas_services.models.llms import LanguageModels
from everwas_services.models.understanding import ManagedJudge, ManagedReader
from everwas_services.records.claims import statements_in, store_claims, utterance_of
from everwas_services.records.memories import slot_key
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
from everwas_services.telemetry import operation

_ATTEMPTS_PER_JOB = 12
"""More than a request makes, as a job has nobody to leave the work to."""
_USUAL_IMPORTANCE = MemoryOptions().importance
_RETRIED_WITHIN = timedelta(hours=1)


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
    reader: ManagedReader
    model: ManagedJudge | None
    """With none, only wording and asserted facts are compared."""
    language_models: LanguageModels

    def run(self, writer: Writer, ids: Sequence[str]) -> None:
        """Judge stored records, one transaction each, so that other writers can get between."""
        reader = writer.reader()
        for record in records.by_id(reader, ids).values():
            if record.retracted_at:
                continue
            if (
                record.type != "chunk"
                or (self.model and utterance_of(record))
                or records.claim_ids(reader, [record.id])
            ):
                answers = self.prepare(reader, Answers(), record)
                write(writer, partial(self.store_verdicts, id=record.id), answers=answers, attempts=_ATTEMPTS_PER_JOB)

    def load(self) -> None:
        """Start loading the models, as they will soon be needed."""
        self.reader.load()
        if self.model:
            self.model.load()

    def read(self, source: Source, answers: Answers, record: Record) -> Sequence[Claim]:
        """Return what the reader finds in a memory or chunk. A proposal claims nothing."""
        if record.document_id and documents.not_in_force(source, [record.document_id]):
            return []
        utterance = utterance_of(record)
        claims = answers.ask_many(self.reader.read, [utterance])[0] if utterance else []
        return [each for each in claims if not _is_field(record, each)] if record.type == "chunk" else claims

    @operation("judge.prepare")
    def prepare(self, reader: Reader, answers: Answers, record: Record, unstored: Statement | None = None) -> Answers:
        """Ask the models all that `store_verdicts` is likely to need. If one fails, `store_verdicts` raises that."""
        with suppress(EverwasError):
            claims = [record] if record.standing else []
            new: list[Statement] = []
            if not claims:
                stored = {record.id: unstored} if unstored else verdicts.graph_around(reader, [record.id]).statements
                whole = stored.get(record.id)
                new = statements_in(whole, self.read(reader, answers, record)) if whole and _is_unread(whole) else []
                claims = [each.record for each in new] or _claims_in(stored, record.id)
            self._compare(reader, answers, claims, SINGLE_VALUED, new)
        return answers

    @operation("judge")
    def store_verdicts(self, tx: Write, id: str) -> list[str]:
        """Store a stored record's claims, if it has yet to be read, and the verdicts on them.

        Return the ids of the records that change. If it raises an `EverwasError`, it has stored no verdict.
        """
        record = records.by_id(tx, [id]).get(id)
        if record is None or record.retracted_at:
            return []
        claims, unsettled = ([record], []) if record.standing else self._stored_claims(tx, record)
        graph, new = self.find_verdicts(tx, tx.answers, claims, single_valued(tx.single_valued))
        verdicts.add(tx, new)
        if record.standing:
            graph = VerdictGraph(graph.statements, graph.edges + new)
        else:
            graph = verdicts.graph_around(tx, [id, *unsettled])
        changed = update_memory_validity(tx, graph)
        if changed or any(edge.type == "contradicts" for edge in new):
            update_fact_validity(tx, [id, *changed])
        judged = [each.id for each in claims]
        if not record.collection:
            judged = list({id, *judged})
            if any(edge.type == "repeats" for edge in new):
                changed += _absorb_duplicate(tx, record.claim_of or id, judged)
            if self.language_models.settling:
                doubted = [edge.source for edge in new if edge.type == "contradicts" and edge.by == "judge"]
                jobs.enqueue(tx, doubted, ["settle"], "live")
        jobs.enqueue(tx, judged, ["index"], "live")
        verdicts.mark_judged(tx, judged)
        # Those that were compared with the whole text are to be compared with its claims.
        jobs.enqueue(tx, [each for each in unsettled if each != id and each in graph.statements], ["judge"], "live")
        return [*changed, *judged]

    def find_verdicts(
        self,
        source: Source,
        answers: Answers,
        claims: Sequence[Record],
        single: Sequence[str],
        unstored: Sequence[Statement] = (),
    ) -> tuple[VerdictGraph, list[MemoryEdge]]:
        """Return what bears on one record's claims, and the new verdicts on them. Nothing is written."""
        comparisons = self._compare(source, answers, claims, single, unstored)
        graph = comparisons[0].graph if comparisons else VerdictGraph({}, [])
        found = []
        for each in comparisons:
            graph, edges = _with_twins(source, graph, each.subject, _unless_ruled_out(_edges(each), each), unstored)
            found += edges
        return graph, found

    def _stored_claims(self, tx: Write, record: Record) -> tuple[list[Record], list[str]]:
        """Return a record's claims, which are stored if need be, and the ids of the records that lose a verdict."""
        statements = verdicts.graph_around(tx, [record.id]).statements
        unsettled = []
        if _is_unread(statements[record.id]):
            unsettled = store_claims(tx, {record.id: self.read(tx, tx.answers, record)})
            statements = verdicts.graph_around(tx, [record.id]).statements
        return _claims_in(statements, record.id), unsettled

    def _compare(
        self,
        source: Source,
        answers: Answers,
        claims: Sequence[Record],
        single: Sequence[str],
        unstored: Sequence[Statement],
    ) -> list[_Comparison]:
        if not claims:
            return []
        if self.spaces.gaps:
            raise Unavailable("The vector index is being refilled, so memories are compared later.")
        candidates = find_candidates(source, self.spaces.serving, answers, claims, single)
        ids = {id for lists in candidates.values() for each in lists for id in each.ids}
        graph = verdicts.graph_around(source, [*candidates, *ids], unstored)
        if not candidates.keys() <= graph.statements.keys():
            raise Unavailable("The memory was deleted while it was being judged.")
        others = {id: each for id, each in graph.statements.items() if id not in candidates}
        groups = duplicate_groups(VerdictGraph(others, graph.edges))
        pairs = {id: _undecided_pairs(graph.statements[id], candidates[id], graph, groups) for id in candidates}

        open_pairs = [pair for each in pairs.values() for pair in each if not _verdict_on_facts(pair, single)]
        contexts = verdicts.contexts(source, (each.record for pair in open_pairs for each in pair))
        questions = [(_assertion(older, contexts), _assertion(newer, contexts)) for older, newer in open_pairs]
        by_model = iter(answers.ask_many(self._ask_model, questions))
        found = {id: [(pair, _verdict_on_facts(pair, single) or next(by_model)) for pair in pairs[id]] for id in pairs}
        return [_Comparison(graph.statements[id], graph, groups, found[id]) for id in found]

    def _ask_model(self, pairs: list[tuple[Assertion, Assertion]]) -> list[Verdict]:
        return decide_verdicts(pairs, self.model)


def _is_field(chunk: Record, claim: Claim) -> bool:
    """Whether it is in a line such as "id: 17", which gives a row's own id or metadata. No other row replaces that."""
    line = chunk.text[chunk.text.rfind("\n", 0, claim.start) + 1 :].partition("\n")[0]
    name, _, value = line.partition(": ")
    return bool(value) and (name in chunk.metadata or value == (chunk.source_id or "").rpartition("#")[2])


def _is_unread(whole: Statement) -> bool:
    """A chunk has a job only when it may have changed."""
    return whole.record.type == "chunk" or not (whole.record.standing or whole.claim_count)


def _claims_in(statements: Mapping[str, Statement], id: str) -> list[Record]:
    found = [each.record for each in statements.values() if id in (each.id, each.record.claim_of)]
    return sorted((each for each in found if each.standing), key=lambda each: each.start or 0)


# Choosing the pairs


def _undecided_pairs(
    subject: Statement, candidates: Sequence[Candidates], graph: VerdictGraph, groups: Mapping[str, DuplicateGroup]
) -> list[_Pair]:
    """Pair the subject with its neighbours in each candidate's line of succession, unless they have a verdict."""

    def with_canonical(statement: Statement) -> tuple[Record, Record]:
        return statement.record, groups[statement.id].canonical.record

    others: dict[str, Statement] = {}
    for ids, most in candidates:
        lines: list[list[Statement]] = []
        for id in ids:
            if len(lines) < most and id in groups:
                beside = neighbours(groups, id, subject)
                line = [each for each in beside if all(comparable(r, subject.record) for r in with_canonical(each))]
                if line and line not in lines:
                    lines.append(line)
        others |= {each.id: each for line in lines for each in line}
    # What people rule between two memories holds for all of their claims.
    ruled = {edge.other(id) for edge in graph.edges for id in edge.pair & {subject.id, subject.record.claim_of or ""}}
    return [
        _in_order(subject, other)
        for other in others.values()
        if ruled.isdisjoint(id for each in with_canonical(other) for id in (each.id, each.claim_of))
    ]


def _in_order(one: Statement, other: Statement) -> _Pair:
    first, second = sorted((one, other), key=lambda each: each.place)
    # Two changes that both give their dates happened in that order, whichever was told first.
    by_dates = first.dated and second.dated and not second.record.ongoing
    return _Pair(second, first) if by_dates and second.starts_at < first.starts_at else _Pair(first, second)


def _assertion(statement: Statement, contexts: Mapping[str, Context]) -> Assertion:
    claim = statement.record
    # To the hour, so that the question is the same before and after the claim is stored.
    said = statement.said.replace(minute=0, second=0, microsecond=0)
    labels = claim.standing, claim.topic, claim.subject, claim.subject_name
    return Assertion(claim.text, claim.author, *labels, said, contexts.get(claim.id))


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
    # Only a memory of its own can stand for an asserted fact.
    if (older.fact or newer.fact) and (older.claim_of or newer.claim_of):
        return False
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
    source: Source, graph: VerdictGraph, subject: Statement, edges: list[MemoryEdge], unstored: Sequence[Statement]
) -> tuple[VerdictGraph, list[MemoryEdge]]:
    """Claims that differ only in where they came from are replaced together, however many there are."""
    replaced = {edge.target: edge for edge in edges if edge.type == "supersedes" and edge.source == subject.id}
    alike = verdicts.twins(source, list(replaced)) if replaced else []
    own = labels_of(subject.record)
    theirs = {each.id: read_labels(each.tags, each.metadata) for each in alike}
    twin_of = {each.id: each.of for each in alike if not differing_keys(own, theirs[each.id])}
    if not twin_of:
        return graph, edges
    varying = varying_keys([*theirs.values(), *(labels_of(graph.statements[id].record) for id in replaced)])
    graph = verdicts.graph_around(source, [*graph.statements, *twin_of], unstored)
    subject = graph.statements[subject.id]
    decided = {edge.pair for edge in (*graph.edges, *edges)}
    more = []
    for id, original in twin_of.items():
        twin = graph.statements[id]
        undecided = twin.place < subject.place and {id, subject.id} not in decided
        undecided = undecided and comparable(twin.record, subject.record)
        if undecided and not reason_not_to_retire(twin.record, subject.record, varying):
            more.append(replace(replaced[original], target=id))
    return graph, edges + more


# Duplicates


def _absorb_duplicate(tx: Write, id: str, claims: Sequence[str]) -> list[str]:
    """Give the memory that a duplicate repeats whatever the duplicate adds to it. Return the ids that change.

    If only some of a memory's `claims` are repeats, what they repeat just leaves the archive.
    """
    statements = verdicts.graph_around(tx, [id]).statements
    repeat = statements[id].record
    repeated = {statements[each].record.duplicate_of or "" for each in claims} - {repeat.duplicate_of or "", ""}
    others = records.by_id(tx, sorted(repeated)).values() if repeated else ()
    archived = [each.id for each in others if each.archived_at and each.archived_at <= repeat.recorded_at]
    records.amend(tx, {each: {"archived_at": None} for each in archived})
    if not repeat.duplicate_of:
        return archived
    first = statements.get(repeat.duplicate_of)
    first = first or verdicts.graph_around(tx, [repeat.duplicate_of]).statements[repeat.duplicate_of]
    canonical = first.record
    more_important = (repeat.importance or 0) > max(_USUAL_IMPORTANCE, canonical.importance or 0)
    stays_archived = canonical.archived_at and repeat.recorded_at < canonical.archived_at
    merged: dict[str, Any] = {
        "tags": list(dict.fromkeys([*canonical.tags, *repeat.tags])),
        "metadata": repeat.metadata | canonical.metadata,
        "importance": repeat.importance if more_important else canonical.importance,
        "pinned": canonical.pinned or repeat.pinned,
        "confirmed": canonical.confirmed or _confirms(statements[id], first),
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
        return archived
    if "fact" in change:
        change["slot"] = slot_key(tx.scope, change["fact"])
    tx.edit({canonical.id: change})
    return [*archived, canonical.id]


def _confirms(repeat: Statement, first: Statement) -> bool:
    """Whether all of something firm was said again in another session or on another day, as a retry never is."""
    both = (repeat.record, first.record)
    if repeat.record.open_item or repeat.record.role == "assistant" or any(Firmness.of(each).guess for each in both):
        return False
    if (repeat.claim_count or 1) < (first.claim_count or 1):
        return False
    other_day = repeat.said.date() != first.said.date() and abs(repeat.said - first.said) > _RETRIED_WITHIN
    return other_day or len({each.session for each in both} - {None}) > 1
