"""Rulings: what a person or an LLM decides about retirement. Each outranks the judge, and can itself be undone."""

from collections.abc import Sequence, Set
from datetime import datetime
from typing import Literal

from everwas.errors import InvalidInput
from everwas.models.records import Record
from everwas.models.timeline import Conflict
from everwas_graph import jobs, records, verdicts
from everwas_graph.claims import claims_of
from everwas_graph.entities import facts
from everwas_graph.handles import Transaction
from everwas_graph.verdicts import VERDICT_TYPES, MemoryEdge
from everwas_services.records.memories import quoted, require_record
from everwas_services.records.validity import duplicate_groups, rejudge_around, update_validity

RuledBy = Literal["user", "llm"]


def invalidate(tx: Transaction, memory: Record, at: datetime, reason: str) -> list[str]:
    """End a memory and its duplicates, with no successor. Like every ruling, it returns the ids that change."""
    ids = _with_duplicates(tx, memory)
    statements = verdicts.graph_around(tx, [memory.id]).statements
    # A claim that was invalidated by itself, and earlier, stays so.
    earlier = {id for id, each in statements.items() if each.invalidated_at and each.invalidated_at < at}
    kept = {id for id in earlier if statements[id].invalidated_at != statements[memory.id].invalidated_at}
    ids = [id for id in ids if not (statements[memory.id].claim_count and id in kept)]
    records.amend(tx, {id: {"invalidated_at": at, "invalidated_because": reason} for id in ids})
    # What never held ends nothing, so the statements on either side of it now meet.
    never_held = any(at <= statements[id].starts_at for id in ids)
    return rejudge_around(tx, ids) if never_held else update_validity(tx, ids)


def supersede(tx: Transaction, winner: Record, loser: Record, by: RuledBy, reason: str | None) -> list[str]:
    """Have one record replace another, with all their duplicates. If the winner is older, the loser never held."""
    winners = _with_duplicates(tx, winner, repeats=True)
    losers = _with_duplicates(tx, loser)
    if winner.id in losers or loser.id in (winner.duplicate_of, winner.claim_of) or winner.id == loser.claim_of:
        raise InvalidInput("A memory cannot supersede itself, or one that it repeats.")
    # A claim that both make goes on in the winner.
    own = {loser.id, *records.claim_ids(tx, [loser.id])}
    losers = [id for id in losers if id in own or id not in winners]
    winners = [id for id in winners if id not in losers]
    shown = records.by_id(tx, winners[:1])[winners[0]]
    if shown.valid_to and shown.valid_to <= loser.valid_from and shown.superseded_by not in (*losers, loser.claim_of):
        raise InvalidInput(f"{quoted(winner)} had itself been retired by then. Reinstate it first.")
    reason = reason or "It was superseded by hand."
    edges = [MemoryEdge(winner.id, "supersedes", id, by, reason=reason) for id in losers]
    _replace_verdicts(tx, losers, set(winners), edges)
    return update_validity(tx, [*winners, *losers])


def hand_over(tx: Transaction, whole: Record, sources: Sequence[Record]) -> None:
    """Retire the sources of a consolidation. What they say goes on, so their claims are parted from any repeats."""
    ids = [each.id for each in sources]
    graph = verdicts.graph_around(tx, ids)
    groups = duplicate_groups(graph)
    wholes = {id: each.record.claim_of or id for id, each in graph.statements.items()}
    hidden = {id for each in ids for id in verdicts.duplicates_of(tx, each)}
    ending = {id for id in graph.statements if wholes[id] in {*ids, *hidden}}
    pairs = {(each.id, id) for id in ending for each in groups[id].members if each.id not in ending}
    staying = {id for id, _ in pairs}
    _replace_verdicts(tx, sorted(ending), staying, [MemoryEdge(one, "coexists", other, "rule") for one, other in pairs])
    reason = "It was consolidated into one memory with others that overlap it."
    verdicts.add(tx, [MemoryEdge(whole.id, "supersedes", id, "user", reason=reason) for id in sorted(ending)])
    update_validity(tx, [whole.id, *ids, *staying])
    jobs.enqueue(tx, sorted(staying), ["judge"], jobs.priority_for(len(staying)))


def resolve(tx: Transaction, conflict: Conflict, keep: str, by: RuledBy, reason: str | None) -> list[str]:
    """Close a conflict by keeping the `older` side, the `newer` one, or `both`."""
    older = conflict.older_claim or conflict.older
    newer = conflict.newer_claim or conflict.newer
    if keep == "both":
        both_hold = MemoryEdge(newer.id, "coexists", older.id, by, reason=reason)
        _replace_verdicts(tx, [older.id], {newer.id}, [both_hold])
        return update_validity(tx, [older.id, newer.id])
    winner, loser = (newer, older) if keep == "newer" else (older, newer)
    return supersede(tx, winner, loser, by, reason or "A conflict was settled against it.")


def reinstate(tx: Transaction, record: Record) -> list[str]:
    """Undo whatever retired a record, ended its facts, weakened it, or took it for a duplicate."""
    if record.type == "message":
        for claim in claims_of(tx, [record.id]).get(record.id, ()):
            if claim.ended and (made := records.by_id(tx, [claim.id]).get(claim.id)) and made.scope == tx.scope:
                reinstate(tx, require_record(tx, made.duplicate_of) if made.duplicate_of else made)
    if record.duplicate_of and not record.claim_of:
        ids = [record.id, *records.claim_ids(tx, [record.id])]
        against = [edge for edge in verdicts.edges_of(tx, ids) if edge.type == "repeats"]
    else:
        ids = _with_duplicates(tx, record, repeats=True)
        against = [edge for edge in verdicts.edges_of(tx, ids) if edge.type == "supersedes" and edge.target in ids]
    others = {id for edge in against for id in edge.pair} - set(ids)
    _replace_verdicts(tx, ids, others, [MemoryEdge(other, "coexists", own, "user") for other in others for own in ids])

    statements = verdicts.graph_around(tx, ids).statements
    lifted = {"invalidated_at": None, "invalidated_because": None}
    records.amend(tx, {id: lifted for id in ids if statements[id].invalidated_at})
    if record.weakened:
        records.amend(tx, {record.id: {"weakened": None}})
    changed = update_validity(tx, [*ids, *others])
    _reinstate_facts(tx, record.claim_of or record.id, others)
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


def _with_duplicates(tx: Transaction, record: Record, *, repeats: bool = False) -> list[str]:
    """The ids of a record, its claims, and all that say the same. The one that is shown for them comes first.

    Unless `repeats` is set, a claim that another memory made first is left to that memory.
    """
    graph = verdicts.graph_around(tx, [record.id])
    groups = duplicate_groups(graph)
    claims = [each.record for each in graph.statements.values() if each.record.claim_of == record.id]
    own = [record.id, *(each.id for each in claims if repeats or record.duplicate_of or not each.duplicate_of)]
    members = (each.id for id in own for each in groups[id].members)
    return list(dict.fromkeys([groups[record.id].canonical.id, *members]))


def _replace_verdicts(tx: Transaction, ids: Sequence[str], others: Set[str], new: Sequence[MemoryEdge]) -> None:
    """Put these verdicts in place of all between the two groups of records."""
    old = [edge for edge in verdicts.edges_of(tx, ids) if edge.type in VERDICT_TYPES and edge.pair & others]
    verdicts.retract(tx, old)
    verdicts.add(tx, new)
