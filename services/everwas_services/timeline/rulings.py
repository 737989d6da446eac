"""What people decide about retirement. Each ruling outranks the judge, and can itself be undone."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from everwas.errors import InvalidInput, NotFound
from everwas.models.memories import InvalidateInput, Memory, SupersedeInput
from everwas.models.records import Record
from everwas.models.timeline import Conflict, ConflictPage, ResolveInput
from everwas.selection import Moment
from everwas_graph import facts, records, statements, ties
from everwas_graph.handles import Tenant, Transaction
from everwas_graph.ties import Tie
from everwas_services.memories.reading import existing, fetch, get, quoted
from everwas_services.paging import Paging
from everwas_services.redacting import Redactor
from everwas_services.timeline.settling import settle
from everwas_services.work.workers import Workers

_VERDICTS = ties.VERDICTS.lower().split("|")
_NO_CONFLICT = "This key can see no open conflict with this id. It may have been settled already."


def invalidate(tenant: Tenant, workers: Workers, memory_id: str, wanted: InvalidateInput) -> Memory:
    reason = Redactor()(wanted.reason) or "It was invalidated by hand."
    writer = tenant.writer(get(tenant, memory_id).scope)
    workers.write(writer, lambda tx: end(tx, existing(tx, memory_id), wanted.at or tx.now, reason))
    return get(tenant, memory_id)


def close_item(tenant: Tenant, workers: Workers, memory_id: str, wanted: InvalidateInput) -> Memory:
    """Closing it again changes nothing."""

    def work(tx: Transaction) -> list[str]:
        item = existing(tx, existing(tx, memory_id).duplicate_of or memory_id)
        if not item.open_item:
            raise InvalidInput("This memory is not an open item. If it has stopped being true, invalidate it.")
        if item.valid_to and item.valid_to <= tx.now:
            return []
        return end(tx, item, wanted.at or tx.now, Redactor()(wanted.reason) or "It was closed.")

    workers.write(tenant.writer(get(tenant, memory_id).scope), work)
    return get(tenant, get(tenant, memory_id).duplicate_of or memory_id)


def end(tx: Transaction, memory: Record, at: datetime, reason: str) -> list[str]:
    """Have a memory and its duplicates stop holding, with no successor."""
    ids = run_of(tx, memory)
    records.amend(tx, {id: {"invalidated_at": at, "invalidated_because": reason} for id in ids})
    return settle(tx, ids)


def supersede(tenant: Tenant, workers: Workers, memory_id: str, wanted: SupersedeInput) -> Memory:
    def work(tx: Transaction) -> list[str]:
        return overrule(tx, existing(tx, wanted.by), existing(tx, memory_id), "user", Redactor()(wanted.reason))

    workers.write(tenant.writer(get(tenant, memory_id).scope), work)
    return get(tenant, memory_id)


def reinstate(tenant: Tenant, workers: Workers, record_id: str) -> Record:
    """Undo whatever retired a record, ended its facts, weakened it, or took it for a duplicate."""

    def work(tx: Transaction) -> list[str]:
        record = existing(tx, record_id, any_type=True)
        ids = [record.id] if record.duplicate_of else run_of(tx, record)
        undone = "repeats" if record.duplicate_of else "supersedes"
        against = [t for t in ties.touching(tx, ids) if t.type == undone and (t.target in ids or record.duplicate_of)]
        others = {id for tie in against for id in tie.pair} - set(ids)
        _rule(tx, ids, others, [Tie(other, "coexists", own, "user") for other in others for own in ids])
        web = statements.joined(tx, ids)
        lifted = {"invalidated_at": None, "invalidated_because": None}
        records.amend(tx, {id: lifted for id in ids if web.statements[id].invalidated_at})
        records.amend(tx, {record.id: {"weakened": None}} if record.weakened else {})
        changed = settle(tx, [*ids, *others])
        while enders := {each.validity.superseded_by for each in facts.affected(tx, [record.id], ())} - {None, *others}:
            others |= (found := {id for id in enders if id})
            ties.add(tx, [Tie(id, "coexists", record.id, "user") for id in found], replacing=True)
            settle(tx, [record.id])
        return changed

    workers.write(tenant.writer(fetch(tenant, [record_id]).records[0].scope), work)
    return fetch(tenant, [record_id]).records[0]


def conflicts(tenant: Tenant, scope: str | None, record: str | None, paging: Paging, moment: Moment) -> ConflictPage:
    reader = tenant.reader(scope).at(moment)
    found, cursor = paging.page(
        lambda after, limit: ties.conflicts(reader, [record] if record else None, after, limit), lambda each: [each.id]
    )
    return ConflictPage(conflicts=found, next_cursor=cursor)


def resolve(tenant: Tenant, workers: Workers, conflict_id: str, wanted: ResolveInput) -> Conflict:
    def work(tx: Transaction) -> list[str]:
        if not (still := ties.conflict(tx, conflict_id)):
            raise NotFound(_NO_CONFLICT)
        return close(tx, still, wanted.keep, "user", Redactor()(wanted.reason))

    if not (conflict := ties.conflict(tenant.by_id(), conflict_id)):
        raise NotFound(_NO_CONFLICT)
    workers.write(tenant.writer(conflict.older.scope), work)
    older, newer = fetch(tenant, [conflict.older.id, conflict.newer.id]).records
    return conflict.model_copy(update={"older": older, "newer": newer})


def close(tx: Transaction, conflict: Conflict, keep: str, by: Literal["user", "llm"], reason: str | None) -> list[str]:
    older, newer = conflict.older, conflict.newer
    if keep != "both":
        winner, loser = (newer, older) if keep == "newer" else (older, newer)
        return overrule(tx, winner, loser, by, reason or "A conflict was settled against it.")
    _rule(tx, [older.id], {newer.id}, [Tie(newer.id, "coexists", older.id, by, reason=reason)])
    return settle(tx, [older.id, newer.id])


def overrule(
    tx: Transaction, winner: Record, loser: Record, by: Literal["user", "llm"], reason: str | None
) -> list[str]:
    """Have one record replace another, with all their duplicates. If the winner is older, the loser never held."""
    winners, losers = run_of(tx, winner), run_of(tx, loser)
    if set(winners) & set(losers):
        raise InvalidInput("A memory cannot supersede itself, or one that it repeats.")
    shown = records.by_id(tx, winners[:1])[winners[0]]
    if shown.valid_to and shown.valid_to <= loser.valid_from and shown.superseded_by not in losers:
        raise InvalidInput(f"{quoted(winner)} had itself been retired by then. Reinstate it first.")
    reason = reason or "It was superseded by hand."
    _rule(tx, losers, set(winners), [Tie(winner.id, "supersedes", id, by, reason=reason) for id in losers])
    return settle(tx, [*winners, *losers])


def run_of(tx: Transaction, record: Record) -> list[str]:
    """The ids of a record and of all that say the same."""
    shown = record.duplicate_of or record.id
    return [shown, *statements.repeating(tx, shown)]


def _rule(tx: Transaction, ids: Sequence[str], others: set[str], verdicts: Sequence[Tie]) -> None:
    """Put these verdicts in place of all between the two groups of records."""
    ties.retract(tx, [tie for tie in ties.touching(tx, ids) if tie.type in _VERDICTS and tie.pair & others])
    ties.add(tx, verdicts)
