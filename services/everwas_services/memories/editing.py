"""Correcting memories."""

from collections.abc import Sequence
from typing import Any

from everwas.errors import NotFound
from everwas.models.memories import Memory, MemoryReply, MemoryUpdate
from everwas.models.records import Record
from everwas_graph import categories, outbox, records, statements, ties
from everwas_graph.handles import Tenant, Transaction
from everwas_services.memories.drafting import times
from everwas_services.memories.keeper import Keeper, outcomes
from everwas_services.memories.reading import existing, get
from everwas_services.memories.sorting import by_hand
from everwas_services.redacting import Redactor
from everwas_services.timeline.candidates import wording_key
from everwas_services.timeline.restraints import Firmness, labels_of
from everwas_services.timeline.settling import settle


def update(tenant: Tenant, keeper: Keeper, id: str, wanted: MemoryUpdate) -> tuple[MemoryReply, bool]:
    """A correction: the memory is taken always to have said this, and `known_at` shows what it said before."""
    before, clean = get(tenant, id), Redactor()
    writer, given = tenant.writer(before.scope), wanted.model_dump(exclude_none=True, exclude={"category"})
    given |= clean({name: given[name] for name in ("text", "tags", "metadata") if name in given})
    restated = any(
        given.get(name, old) != old for name, old in [("text", before.text), ("occurred_at", before.occurred_at)]
    )

    def change(tx: Transaction) -> list[str]:
        memory = existing(tx, id)
        fields = {name: value for name, value in given.items() if value != getattr(memory, name)}
        if "category" in wanted.model_fields_set:
            fields |= by_hand(categories.described(tx), wanted.category)
        if not restated:
            records.amend(tx, {id: fields} if fields else {})
            return [id, *_reconsider(tx, memory, memory.model_copy(update=fields))]
        return _restate(tx, memory, fields | {name: given[name] for name in ["ongoing"] if name in given})

    if restated:
        outcome, done = keeper.judged(writer, id, change)
    else:
        keeper.workers.write(writer, change)
        if not (found := outcomes(writer.reader(), [id], judged=True)):
            raise NotFound("The memory was deleted just after this change.")
        outcome, done = found[0], True
    return MemoryReply(**dict(outcome), redacted=clean.found), done


def confirm(tenant: Tenant, keeper: Keeper, id: str) -> Memory:
    """Confirming a duplicate confirms the memory that it repeats."""
    return update(tenant, keeper, get(tenant, id).duplicate_of or id, MemoryUpdate(confirmed=True))[0].memory


def _reconsider(tx: Transaction, before: Record, after: Record) -> list[str]:
    """Have a memory judged afresh if it now has other labels, or is more or less certain."""
    old, new = ((labels_of(each), Firmness.of(each).guess, each.confidence) for each in (before, after))
    if old == new or after.kind == "session_summary":
        return []
    automatic = [tie for tie in ties.touching(tx, [after.id]) if tie.by in ("judge", "rule") and not tie.at]
    verdicts = [tie for tie in automatic if tie.type in ("supersedes", "contradicts")]
    ties.retract(tx, verdicts)
    return close_gap(tx, [after.id, *{id for tie in verdicts for id in tie.pair}])


def _restate(tx: Transaction, memory: Record, fields: dict[str, Any]) -> list[str]:
    """The verdicts on its old wording and date no longer count, but what people ruled does."""
    old, text = statements.joined(tx, [memory.id]).statements[memory.id], fields.get("text", memory.text)
    said_at = fields.get("occurred_at", old.said_at and old.said)
    fields = times(text, said_at, old.stored_at, memory.utc_offset or tx.utc_offset) | fields
    repeats = []
    if "text" in fields:
        fields |= {"wording": wording_key(tx.scope, text), "fact": None, "slot": None}
        # They repeat what has just been corrected.
        records.retract(tx, repeats := statements.repeating(tx, memory.id), "live")
    verdicts = [tie for tie in ties.touching(tx, [memory.id]) if tie.by != "user" and tie.type != "derived_from"]
    ties.retract(tx, verdicts)
    records.amend(tx, {memory.id: fields})
    return close_gap(tx, [memory.id, *repeats, *{id for tie in verdicts for id in tie.pair}], skip=memory.id)


def close_gap(tx: Transaction, ids: Sequence[str], skip: str | None = None) -> list[str]:
    """The statements on either side of one that has gone may never have been compared with each other."""
    changed = settle(tx, ids)
    beside = {id for tie in ties.touching(tx, ids) if tie.type in ("supersedes", "repeats") for id in tie.pair}
    found = records.by_id(tx, sorted({*beside, *ids, *changed} - {skip or ""})).values()
    again = [each.id for each in found if each.type == "memory" and not each.retracted_at]
    outbox.owe(tx, again, ["judge"], outbox.priority_for(len(again)))
    return [*changed, *again]
