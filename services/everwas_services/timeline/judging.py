"""Compares a memory with its neighbours in time, and records the verdicts."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from everwas.models.memories import Particulars
from everwas.models.records import Record
from everwas.protocols import Judge
from everwas_graph import outbox, records, statements, ties
from everwas_graph.handles import Source, Transaction
from everwas_graph.statements import Statement, Web
from everwas_graph.ties import Tie
from everwas_pipelines.labels import differing, dividing, labels, other_party
from everwas_pipelines.names import name_key
from everwas_pipelines.statements.case import corrects_case
from everwas_pipelines.verdicts import Said, Verdict, decide, wording
from everwas_services.models.lineup import Lineup
from everwas_services.telemetry.operations import operation
from everwas_services.timeline.candidates import Candidates, slot_key
from everwas_services.timeline.dating import separate_occasions
from everwas_services.timeline.facts import settle_facts, single_valued
from everwas_services.timeline.restraints import Firmness, labels_of, restraint
from everwas_services.timeline.runs import Run, neighbours, runs_of
from everwas_services.timeline.settling import apply

_USUAL_IMPORTANCE = Particulars().importance
_RETRIED_WITHIN = timedelta(hours=1)


@dataclass(frozen=True)
class Judging:
    candidates: Candidates
    judge: Judge | None
    lineup: Lineup

    @operation("judge")
    def __call__(self, tx: Transaction, id: str) -> list[str]:
        """Judge a stored memory. Return the ids of the memories that this changes."""
        record = records.by_id(tx, [id]).get(id)
        if record is None or record.retracted_at:
            return []
        web, found = self.weigh(tx, tx.owner, record, single_valued(tx.single_valued))
        ties.add(tx, found)
        changed = apply(tx, Web(web.statements, web.ties + found))
        if changed:
            settle_facts(tx, changed)
        if any(tie.type == "repeats" for tie in found):
            changed += _lend(tx, id, web)
        if self.lineup.settling:
            outbox.owe(tx, [t.source for t in found if (t.type, t.by) == ("contradicts", "judge")], ["settle"], "live")
        outbox.owe(tx, [id], ["index"], "live")
        statements.mark_judged(tx, id)
        return changed

    def weigh(
        self, source: Source, owner: str, record: Record, single: Sequence[str], unstored: Statement | None = None
    ) -> tuple[Web, list[Tie]]:
        """What bears on a statement, and the new verdicts on it. Nothing is written."""
        lists = self.candidates(source, owner, record, single)
        web = statements.joined(source, [record.id, *{id for ids, _ in lists for id in ids}], unstored)
        subject = web.statements[record.id]
        runs = runs_of(Web({id: each for id, each in web.statements.items() if id != subject.id}, web.ties))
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
        divided = dividing(labels_of(each.record) for _, _, shown in weighed for each in shown)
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
        judged = iter(decide(asked, self.judge, embeddings.cosine if embeddings else None))
        return [rule or next(judged) for rule in ruled]


def _comparable(candidate: Statement, subject: Statement) -> bool:
    """Something to be done says nothing of how things are, and one user's memory nothing of another's."""
    one, other = candidate.record, subject.record
    same_sort = one.type == "memory" and bool(one.open_item) == bool(other.open_item)
    return same_sort and not other_party(labels_of(one), labels_of(other))


def _said(statement: Statement) -> Said:
    return Said(statement.record.text, statement.record.author)


def _by_fact(older: Record, newer: Record, single: Sequence[str]) -> Verdict | None:
    """Two asserted facts need no judge."""
    if not (older.fact and newer.fact):
        return None
    old, new = ([name_key(part) for part in each] for each in (older.fact, newer.fact))
    if old == new:
        recased = wording(older.text) == wording(newer.text) and corrects_case(older.text, newer.text)
        return Verdict("replaces" if recased else "duplicate", 1.0)
    return Verdict("replaces" if old[:2] == new[:2] and newer.fact[1] in single else "coexists", 1.0)


def _in_order(one: Statement, other: Statement) -> tuple[Statement, Statement]:
    older, newer = sorted((one, other), key=lambda each: each.place)
    # Two changes that both give their dates happened in that order, whichever was told first.
    by_dates = older.dated and newer.dated and not newer.record.ongoing
    return (newer, older) if by_dates and newer.starts_at < older.starts_at else (older, newer)


def _tie(
    older: Statement, newer: Statement, verdict: Verdict, shown: Sequence[Statement], divided: Set[str], *, retire: bool
) -> Tie | None:
    new, score = newer.record, round(verdict.score, 4)
    match verdict.relation:
        case "duplicate" if _same(older, newer, shown):
            return Tie(newer.id, "repeats", older.id, "judge", score)
        case _ if new.open_item:
            # Only closing it ends an open item.
            return None
        case "replaces" | "conflict" if not retire:
            reason = "The newer may replace the older, and automatic retirement is off."
            return Tie(shown[1].id, "contradicts", shown[0].id, "rule", score, reason)
        case "replaces" | "conflict" if held_back := restraint(shown[0].record, shown[1].record, divided):
            return Tie(shown[1].id, "contradicts", shown[0].id, "rule", score, held_back)
        # A guess is no firmer for repeating what was once firm.
        case "replaces" | "conflict" if held_back := restraint(shown[0].record, newer.record):
            return Tie(newer.id, "contradicts", shown[0].id, "rule", score, held_back)
        case "replaces" if wording(older.record.text) == wording(new.text):
            return Tie(newer.id, "supersedes", older.id, "rule", score, "A later memory corrects its spelling.")
        case "replaces" if older.record.fact and new.fact:
            reason = f"{new.fact[1]} has one value, and a later memory gives another."
            return Tie(newer.id, "supersedes", older.id, "rule", score, reason)
        case "replaces":
            reason = f"The judge found that a later memory replaces it (probability {score:.2f})."
            return Tie(newer.id, "supersedes", older.id, "judge", score, reason)
        case "conflict":
            return Tie(shown[1].id, "contradicts", shown[0].id, "judge", score, "The newer may replace the older.")
    return None


def _same(older: Statement, newer: Statement, shown: Sequence[Statement]) -> bool:
    """Whether two statements with the same meaning are one memory."""
    old, new = (each.record.metadata for each in shown)
    if any(new.get(key, value) != value for key, value in old.items()):
        return False
    said = ((each.record.text, each.said) for each in (older, newer))
    return not differing(*(labels_of(each.record) for each in shown)) and not separate_occasions(*said)


def _unless_ruled_out(found: list[Tie], web: Web, runs: dict[str, Run], subject: str) -> list[Tie]:
    """Someone has said that two memories both hold. Repeating one of them must not undo that."""
    others = {tie: runs[id] for tie in found for id in tie.pair - {subject}}
    repeated = {run for tie, run in others.items() if tie.type == "repeats"}
    rulings = [{runs.get(id) for id in tie.pair} for tie in web.ties if tie.type == "coexists"]
    spared = {run for pair in rulings if pair & repeated for run in pair}
    return [tie for tie in found if tie.type == "repeats" or others[tie] not in spared]


def _with_twins(source: Source, web: Web, subject: Statement, found: list[Tie]) -> tuple[Web, list[Tie]]:
    """Memories that differ only in where they came from are replaced together, however many there are."""
    replaced = {tie.target: tie for tie in found if tie.type == "supersedes" and tie.source == subject.id}
    alike = statements.twins(source, list(replaced)) if replaced else []
    own, theirs = labels_of(subject.record), {each.id: labels(each.tags, each.metadata) for each in alike}
    if not (twins := {each.id: each.of for each in alike if not differing(own, theirs[each.id])}):
        return web, found
    divided = dividing([*theirs.values(), *(labels_of(web.statements[id].record) for id in replaced)])
    web = statements.joined(source, [*web.statements, *twins])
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


def _lend(tx: Transaction, id: str, web: Web) -> list[str]:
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
