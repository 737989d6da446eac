"""What people decide about memories: retirements, conflicts, links and a scope's rules."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from everwas.errors import InvalidInput, NotFound
from everwas.models.memories import InvalidateInput, Link, LinkInput, Links, Memory, SupersedeInput
from everwas.models.records import Record
from everwas.models.timeline import Conflict, ConflictPage, ResolveInput, Rules, RulesUpdate
from everwas.selection import Moment
from everwas_graph import records, verdicts
from everwas_graph import verdicts as graph_verdicts
from everwas_graph.entities import facts
from everwas_graph.handles import Tenant, Transaction
from everwas_graph.verdicts import MemoryEdge
from everwas_services.jobs.workers import Workers
from everwas_services.memories.queries import existing, fetch_records, get_memory, quoted
from everwas_services.paging import Paging
from everwas_services.records.redaction import Redactor
from everwas_services.records.validity import single_valued, update_fact_validity, update_validity

# What people decide about retirement. Each ruling outranks the judge, and can itself be undone.


_VERDICTS = graph_verdicts.VERDICTS.lower().split("|")
_NO_CONFLICT = "This key can see no open conflict with this id. It may have been settled already."


def invalidate(tenant: Tenant, workers: Workers, memory_id: str, wanted: InvalidateInput) -> Memory:
    reason = Redactor()(wanted.reason) or "It was invalidated by hand."
    writer = tenant.writer(get_memory(tenant, memory_id).scope)
    workers.write(writer, lambda tx: end(tx, existing(tx, memory_id), wanted.at or tx.now, reason))
    return get_memory(tenant, memory_id)


def close_item(tenant: Tenant, workers: Workers, memory_id: str, wanted: InvalidateInput) -> Memory:
    """Closing it again changes nothing."""

    def work(tx: Transaction) -> list[str]:
        item = existing(tx, existing(tx, memory_id).duplicate_of or memory_id)
        if not item.open_item:
            raise InvalidInput("This memory is not an open item. If it has stopped being true, invalidate it.")
        if item.valid_to and item.valid_to <= tx.now:
            return []
        return end(tx, item, wanted.at or tx.now, Redactor()(wanted.reason) or "It was closed.")

    workers.write(tenant.writer(get_memory(tenant, memory_id).scope), work)
    return get_memory(tenant, get_memory(tenant, memory_id).duplicate_of or memory_id)


def end(tx: Transaction, memory: Record, at: datetime, reason: str) -> list[str]:
    """Have a memory and its duplicates stop holding, with no successor."""
    ids = run_of(tx, memory)
    records.amend(tx, {id: {"invalidated_at": at, "invalidated_because": reason} for id in ids})
    return update_validity(tx, ids)


def supersede(tenant: Tenant, workers: Workers, memory_id: str, wanted: SupersedeInput) -> Memory:
    def work(tx: Transaction) -> list[str]:
        return overrule(tx, existing(tx, wanted.by), existing(tx, memory_id), "user", Redactor()(wanted.reason))

    workers.write(tenant.writer(get_memory(tenant, memory_id).scope), work)
    return get_memory(tenant, memory_id)


def reinstate(tenant: Tenant, workers: Workers, record_id: str) -> Record:
    """Undo whatever retired a record, ended its facts, weakened it, or took it for a duplicate."""

    def work(tx: Transaction) -> list[str]:
        record = existing(tx, record_id, any_type=True)
        ids = [record.id] if record.duplicate_of else run_of(tx, record)
        undone = "repeats" if record.duplicate_of else "supersedes"
        against = [
            t for t in graph_verdicts.edges_of(tx, ids) if t.type == undone and (t.target in ids or record.duplicate_of)
        ]
        others = {id for tie in against for id in tie.pair} - set(ids)
        _rule(tx, ids, others, [MemoryEdge(other, "coexists", own, "user") for other in others for own in ids])
        web = verdicts.graph_around(tx, ids)
        lifted = {"invalidated_at": None, "invalidated_because": None}
        records.amend(tx, {id: lifted for id in ids if web.statements[id].invalidated_at})
        records.amend(tx, {record.id: {"weakened": None}} if record.weakened else {})
        changed = update_validity(tx, [*ids, *others])
        while enders := {each.validity.superseded_by for each in facts.affected(tx, [record.id], ())} - {None, *others}:
            others |= (found := {id for id in enders if id})
            graph_verdicts.add(tx, [MemoryEdge(id, "coexists", record.id, "user") for id in found], replacing=True)
            update_validity(tx, [record.id])
        return changed

    workers.write(tenant.writer(fetch_records(tenant, [record_id]).records[0].scope), work)
    return fetch_records(tenant, [record_id]).records[0]


def conflicts(tenant: Tenant, scope: str | None, record: str | None, paging: Paging, moment: Moment) -> ConflictPage:
    reader = tenant.reader(scope).at(moment)
    found, cursor = paging.page(
        lambda after, limit: graph_verdicts.conflicts(reader, [record] if record else None, after, limit),
        lambda each: [each.id],
    )
    return ConflictPage(conflicts=found, next_cursor=cursor)


def resolve(tenant: Tenant, workers: Workers, conflict_id: str, wanted: ResolveInput) -> Conflict:
    def work(tx: Transaction) -> list[str]:
        if not (still := graph_verdicts.conflict(tx, conflict_id)):
            raise NotFound(_NO_CONFLICT)
        return close(tx, still, wanted.keep, "user", Redactor()(wanted.reason))

    if not (conflict := graph_verdicts.conflict(tenant.by_id(), conflict_id)):
        raise NotFound(_NO_CONFLICT)
    workers.write(tenant.writer(conflict.older.scope), work)
    older, newer = fetch_records(tenant, [conflict.older.id, conflict.newer.id]).records
    return conflict.model_copy(update={"older": older, "newer": newer})


def close(tx: Transaction, conflict: Conflict, keep: str, by: Literal["user", "llm"], reason: str | None) -> list[str]:
    older, newer = conflict.older, conflict.newer
    if keep != "both":
        winner, loser = (newer, older) if keep == "newer" else (older, newer)
        return overrule(tx, winner, loser, by, reason or "A conflict was settled against it.")
    _rule(tx, [older.id], {newer.id}, [MemoryEdge(newer.id, "coexists", older.id, by, reason=reason)])
    return update_validity(tx, [older.id, newer.id])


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
    _rule(tx, losers, set(winners), [MemoryEdge(winner.id, "supersedes", id, by, reason=reason) for id in losers])
    return update_validity(tx, [*winners, *losers])


def run_of(tx: Transaction, record: Record) -> list[str]:
    """The ids of a record and of all that say the same."""
    shown = record.duplicate_of or record.id
    return [shown, *verdicts.duplicates_of(tx, shown)]


def _rule(tx: Transaction, ids: Sequence[str], others: set[str], verdicts: Sequence[MemoryEdge]) -> None:
    """Put these verdicts in place of all between the two groups of records."""
    graph_verdicts.retract(
        tx, [tie for tie in graph_verdicts.edges_of(tx, ids) if tie.type in _VERDICTS and tie.pair & others]
    )
    graph_verdicts.add(tx, verdicts)


# The links that people make between memories.


def connect(tenant: Tenant, workers: Workers, id: str, wanted: LinkInput) -> Link:
    """`supersedes` retires its target, and `contradicts` opens a conflict."""
    reason, made = Redactor()(wanted.reason), list[Link]()

    def add(tx: Transaction) -> list[str]:
        source, target = (existing(tx, existing(tx, each).duplicate_of or each) for each in (id, wanted.target))
        if source.id == target.id:
            raise InvalidInput("A memory cannot be linked to itself.")
        changed = overrule(tx, source, target, "user", reason) if wanted.type == "supersedes" else []
        if wanted.type != "supersedes":
            verdicts.add(
                tx, [MemoryEdge(source.id, wanted.type, target.id, "user", wanted.weight, reason)], replacing=True
            )
        key = source.id, wanted.type, target.id
        made[:] = [link for link in verdicts.links(tx, source.id) if (link.source, link.type, link.target) == key]
        return changed

    workers.write(tenant.writer(get_memory(tenant, id).scope), add)
    return made[0]


def disconnect(tenant: Tenant, workers: Workers, id: str, target: str, link_type: str) -> None:
    def remove(tx: Transaction) -> list[str]:
        found = [
            tie for tie in verdicts.edges_of(tx, [id]) if (tie.source, tie.type, tie.target) == (id, link_type, target)
        ]
        if not found:
            raise NotFound(f"This memory has no {link_type} link to that target.")
        if found[0].by != "user":
            raise InvalidInput("This link is a verdict. Reinstate the retired memory, or resolve the conflict.")
        verdicts.retract(tx, found)
        return update_validity(tx, [id, target])

    workers.write(tenant.writer(get_memory(tenant, id).scope), remove)


def listed(tenant: Tenant, id: str, moment: Moment) -> Links:
    return Links(links=verdicts.links(tenant.by_id().at(moment), get_memory(tenant, id).id))


# A scope's rules of retirement.


def get_rules(tenant: Tenant, scope: str | None) -> Rules:
    auto_retire, declared = verdicts.get_rules(tenant.one_scope(scope))
    return Rules(auto_retire=auto_retire, single_valued=list(single_valued(declared)))


def update_rules(tenant: Tenant, wanted: RulesUpdate) -> Rules:
    def change(tx: Transaction) -> Rules:
        auto_retire = tx.auto_retire if wanted.auto_retire is None else wanted.auto_retire
        declared = tx.single_valued if wanted.single_valued is None else list(dict.fromkeys(wanted.single_valued))
        verdicts.put_rules(tx, auto_retire, declared)
        if differing := set(single_valued(declared)) ^ set(single_valued(tx.single_valued)):
            update_fact_validity(tx, facts.stating(tx, sorted(differing)), single_valued(declared))
        return Rules(auto_retire=auto_retire, single_valued=list(single_valued(declared)))

    return tenant.writer(wanted.scope).transaction(change)
