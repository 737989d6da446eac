"""Rulings: what a person or an LLM decides about retirement. Each outranks the judge, and can itself be undone."""

from collections.abc import Sequence, Set
from datetime import datetime
from typing import Literal

from everwas.errors import InvalidInput
from everwas.models.records import Record
from everwas.models.timeline import Conflict
from everwas_graph import records, verdicts
from everwas_graph.entities import facts
from everwas_graph.handles import Transaction
from everwas_graph.verdicts import VERDICT_TYPES, MemoryEdge
from everwas_services.records.memories import quoted
from everwas_services.records.validity import update_validity

RuledBy = Literal["user", "llm"]


def invalidate(tx: Transaction, memory: Record, at: datetime, reason: str) -> list[str]:
    """End a memory and its duplicates, with no successor. Like every ruling, it returns the ids that change."""
    ids = _with_duplicates(tx, memory)
    records.amend(tx, {id: {"invalidated_at": at, "invalidated_because": reason} for id in ids})
    return update_validity(tx, ids)


def supersede(tx: Transaction, winner: Record, loser: Record, by: RuledBy, reason: str | None) -> list[str]:
    """Have one record replace another, with all their duplicates. If the winner is older, the loser never held."""
    winners = _with_duplicates(tx, winner)
    losers = _with_duplicates(tx, loser)
    if set(winners) & set(losers):
        raise InvalidInput("A memory cannot supersede itself, or one that it repeats.")
    shown = records.by_id(tx, winners[:1])[winners[0]]
    if shown.valid_to and shown.valid_to <= loser.valid_from and shown.superseded_by not in losers:
        raise InvalidInput(f"{quoted(winner)} had itself been retired by then. Reinstate it first.")
    reason = reason or "It was superseded by hand."
    edges = [MemoryEdge(winner.id, "supersedes", id, by, reason=reason) for id in losers]
    _replace_verdicts(tx, losers, set(winners), edges)
    return update_validity(tx, [*winners, *losers])


def resolve(tx: Transaction, conflict: Conflict, keep: str, by: RuledBy, reason: str | None) -> list[str]:
    """Close a conflict by keeping the `older` side, the `newer` one, or `both`."""
    older = conflict.older
    newer = conflict.newer
    if keep == "both":
        both_hold = MemoryEdge(newer.id, "coexists", older.id, by, reason=reason)
        _replace_verdicts(tx, [older.id], {newer.id}, [both_hold])
        return update_validity(tx, [older.id, newer.id])
    winner, loser = (newer, older) if keep == "newer" else (older, newer)
    return supersede(tx, winner, loser, by, reason or "A conflict was settled against it.")


def reinstate(tx: Transaction, record: Record) -> list[str]:
    """Undo whatever retired a record, ended its facts, weakened it, or took it for a duplicate."""
    if record.duplicate_of:
        ids = [record.id]
        against = [edge for edge in verdicts.edges_of(tx, ids) if edge.type == "repeats"]
    else:
        ids = _with_duplicates(tx, record)
        against = [edge for edge in verdicts.edges_of(tx, ids) if edge.type == "supersedes" and edge.target in ids]
    others = {id for edge in against for id in edge.pair} - set(ids)
    _replace_verdicts(tx, ids, others, [MemoryEdge(other, "coexists", own, "user") for other in others for own in ids])

    statements = verdicts.graph_around(tx, ids).statements
    lifted = {"invalidated_at": None, "invalidated_because": None}
    records.amend(tx, {id: lifted for id in ids if statements[id].invalidated_at})
    if record.weakened:
        records.amend(tx, {record.id: {"weakened": None}})
    changed = update_validity(tx, [*ids, *others])
    _reinstate_facts(tx, record.id, others)
    return changed


def _reinstate_facts(tx: Transaction, id: str, overruled: set[str]) -> None:
    """Once one rival no longer ends a fact the next may, so go on until none does."""
    while True:
        successors = {fact.validity.superseded_by for fact in facts.affected(tx, [id], ())}
        rivals = {each for each in successors if each} - overruled
        if not rivals:
            return
        overruled = overruled | rivals
        verdicts.add(tx, [MemoryEdge(rival, "coexists", id, "user") for rival in rivals], replacing=True)
        update_validity(tx, [id])


def _with_duplicates(tx: Transaction, record: Record) -> list[str]:
    """The ids of all that say the same as a record. The one that is shown for them comes first."""
    shown = record.duplicate_of or record.id
    return [shown, *verdicts.duplicates_of(tx, shown)]


def _replace_verdicts(tx: Transaction, ids: Sequence[str], others: Set[str], new: Sequence[MemoryEdge]) -> None:
    """Put these verdicts in place of all between the two groups of records."""
    old = [edge for edge in verdicts.edges_of(tx, ids) if edge.type in VERDICT_TYPES and edge.pair & others]
    verdicts.retract(tx, old)
    verdicts.add(tx, new)
