"""Compares a memory with its neighbours in time, and records the verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from everwas._models.records import Record
from everwas._protocols import Judge
from everwas_graph import outbox, records, statements, ties
from everwas_graph.handles import Source, Transaction
from everwas_graph.statements import Statement, Web
from everwas_graph.ties import Tie
from everwas_pipelines.names import name_key
from everwas_pipelines.verdicts import Said, Verdict, decide
from everwas_services.timeline.candidates import Candidates
from everwas_services.timeline.facts import settle_facts, single_valued
from everwas_services.timeline.runs import neighbours, runs_of
from everwas_services.timeline.settling import apply

_USUAL_IMPORTANCE = 3


@dataclass(frozen=True)
class Judging:
    candidates: Candidates
    judge: Judge | None
    llm_settles: bool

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
            changed += _lend(tx, id)
        if self.llm_settles:
            outbox.owe(tx, [t.source for t in found if (t.type, t.by) == ("contradicts", "judge")], ["settle"], "live")
        outbox.owe(tx, [id], ["index"], "live")
        statements.mark_judged(tx, id)
        return changed

    def weigh(
        self, source: Source, owner: str, record: Record, single: Sequence[str], unstored: Statement | None = None
    ) -> tuple[Web, list[Tie]]:
        """What bears on a statement, and the new verdicts on it. Nothing is written."""
        lists = self.candidates(source, owner, record, single)
        web = statements.joined(source, [record.id, *{id for ids, _ in lists for id in ids}])
        subject = unstored or web.statements[record.id]
        runs = runs_of(Web({id: each for id, each in web.statements.items() if id != subject.id}, web.ties))
        others: dict[str, Statement] = {}
        for ids, wanted in lists:
            lines: list[list[Statement]] = []
            for id in ids:
                if len(lines) < wanted and id in runs and (line := neighbours(runs, id, subject)) not in lines:
                    lines.append(line)
            others |= {each.id: each for line in lines for each in line if each.record.type == "memory"}
        decided = {tie.pair for tie in web.ties}
        pairs = [
            (other, subject) if other.place < subject.place else (subject, other)
            for other in others.values()
            if not any({subject.id, each.id} in decided for each in (other, runs[other.id].shown))
        ]
        found = []
        for (older, newer), verdict in zip(pairs, self._verdicts(pairs, single), strict=True):
            # A conflict is shown to people, so it joins the memories that they can see.
            shown = [runs[each.id].shown.id if each.id in runs else each.id for each in (newer, older)]
            if tie := _tie(older, newer, verdict, shown, retire=bool(subject.auto_retire and newer.auto_retire)):
                found.append(tie)
        return web, found

    def _verdicts(self, pairs: Sequence[tuple[Statement, Statement]], single: Sequence[str]) -> list[Verdict]:
        ruled = [_by_fact(older.record, newer.record, single) for older, newer in pairs]
        asked = [(_said(older), _said(newer)) for (older, newer), rule in zip(pairs, ruled, strict=True) if not rule]
        judged = iter(decide(asked, self.judge))
        return [rule or next(judged) for rule in ruled]


def _said(statement: Statement) -> Said:
    return Said(statement.record.text, statement.record.author)


def _by_fact(older: Record, newer: Record, single: Sequence[str]) -> Verdict | None:
    """Two asserted facts need no judge."""
    if not (older.fact and newer.fact):
        return None
    old, new = ([name_key(part) for part in each] for each in (older.fact, newer.fact))
    if old == new:
        return Verdict("duplicate", 1.0)
    return Verdict("replaces" if old[:2] == new[:2] and newer.fact[1] in single else "coexists", 1.0)


def _tie(older: Statement, newer: Statement, verdict: Verdict, shown: Sequence[str], *, retire: bool) -> Tie | None:
    old, new, score = older.record, newer.record, round(verdict.score, 4)
    match verdict.relation:
        case "duplicate" if all(new.metadata.get(key, value) == value for key, value in old.metadata.items()):
            return Tie(new.id, "repeats", old.id, "judge", score)
        case "replaces" if not retire:
            reason = "The newer would replace the older, but automatic retirement is off."
            return Tie(shown[0], "contradicts", shown[1], "rule", score, reason)
        case "replaces" if old.fact and new.fact:
            reason = f"{new.fact[1]} has one value, and a later memory gives another."
            return Tie(new.id, "supersedes", old.id, "rule", score, reason)
        case "replaces":
            reason = f"The judge found that a later memory replaces it (probability {score:.2f})."
            return Tie(new.id, "supersedes", old.id, "judge", score, reason)
        case "conflict":
            return Tie(shown[0], "contradicts", shown[1], "judge", score, "The newer may replace the older.")
    return None


def _lend(tx: Transaction, id: str) -> list[str]:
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
        "category": shown.category or repeat.category,
        "source_id": shown.source_id or repeat.source_id,
    }
    if change := {name: value for name, value in merged.items() if value != getattr(shown, name)}:
        records.amend(tx, {shown.id: change})
    return [shown.id] if change else []
