"""Deleting, restoring and erasing memories."""

from collections.abc import Callable, Sequence
from functools import partial

from everwas._models.memories import MemoryReply
from everwas._models.records import Record
from everwas_graph import categories, erasure, records, statements, ties, yields
from everwas_graph.handles import Source, Tenant, Transaction
from everwas_graph.ties import CONSOLIDATED, MERGED
from everwas_services.memories import unsaying
from everwas_services.memories.editing import close_gap
from everwas_services.memories.keeper import Keeper
from everwas_services.memories.reading import get
from everwas_services.timeline.settling import settle


def forget(tenant: Tenant, keeper: Keeper, id: str, *, erase: bool) -> None:
    """Its duplicates go with it, and what it replaced holds again unless something else replaces that."""

    def remove(tx: Transaction) -> list[str]:
        if erase:
            return erase_with_derived(tx, with_all_copies(tx, [id]), retold=True)
        records.retract(tx, ids := _as_one(tx, id), "live")
        return close_gap(tx, ids)

    writer = tenant.writer(get(tenant, id).scope)
    if erase:
        _unsay_elsewhere(tenant, keeper, writer.reader(), id)
    keeper.workers.write(writer, remove)


def restore(tenant: Tenant, keeper: Keeper, id: str) -> tuple[MemoryReply, bool]:
    """From deletion, or from the archive."""

    def bring_back(tx: Transaction) -> list[str]:
        ids, names = _as_one(tx, id), categories.described(tx)
        hidden = [each for each in records.by_id(tx, ids).values() if each.retracted_at or each.archived_at]
        back = {"retracted_at": None, "archived_at": None, "used_at": tx.now}
        records.amend(tx, {e.id: back | {"category": e.category if e.category in names else None} for e in hidden})
        return settle(tx, ids)

    outcome, done = keeper.judged(tenant.writer(get(tenant, id).scope), id, bring_back)
    return MemoryReply(**dict(outcome)), done


def with_all_copies(source: Source, ids: Sequence[str]) -> list[str]:
    """These memories, their duplicates, those that were hidden by being merged into them, and their consolidations."""

    def copies(id: str) -> list[str]:
        merged = [each.id for each in _made_from(source, id, MERGED) if each.retracted_at]
        return [*statements.repeating(source, id, erasing=True), *merged, *_consolidated(source, id)]

    return _with_consolidations(source, _closure(ids, copies))


def erase_with_derived(tx: Transaction, ids: Sequence[str], *, retold: bool = False) -> list[str]:
    """Return the ids of the memories that this changes. A consolidation's other sources hold again.

    With `retold`, they are also cut out of the summaries and handoffs of the sessions that yielded them.
    """
    if not (ids := _with_consolidations(tx, ids)):
        return []
    records.retract(tx, ids, "live")
    changed = close_gap(tx, ids) + _unsay(tx, ids, retold=retold)
    records.erase(tx, ids)
    return changed


def _as_one(tx: Transaction, id: str) -> list[str]:
    """What is deleted and restored together: a memory, its duplicates, and the sources that it consolidates."""
    return _closure([id], lambda each: [*statements.repeating(tx, each), *_consolidated(tx, each, together=True)])


def _consolidated(source: Source, id: str, *, together: bool = False) -> list[str]:
    """The sources that it stands for. With `together`, only those that are deleted if and when it was."""
    found = [each for each in _made_from(source, id, CONSOLIDATED) if each.valid_to]
    own = records.by_id(source, [id]).get(id) if found and together else None
    return [each.id for each in found if not own or each.retracted_at == own.retracted_at]


def _made_from(source: Source, id: str, *hows: str) -> list[Record]:
    ids = [tie.target for tie in ties.touching(source, [id]) if tie.about in hows and tie.source == id]
    return list(records.by_id(source, ids).values()) if ids else []


def _with_consolidations(source: Source, ids: Sequence[str]) -> list[str]:
    """One that has been corrected or has ended stays, or its other sources would hold again."""

    def as_made(id: str) -> bool:
        successor = (made := records.by_id(source, [id])[id]).superseded_by
        taken_in = successor in _made_into(source, id, CONSOLIDATED) and as_made(successor or "")
        return (made.valid_to is None or taken_in) and len(records.texts_ever(source, [id])) == 1

    return _closure(ids, lambda id: list(filter(as_made, _made_into(source, id, CONSOLIDATED))))


def _made_into(source: Source, id: str, *hows: str) -> list[str]:
    return [tie.source for tie in ties.touching(source, [id]) if tie.about in hows and tie.target == id]


def _closure(ids: Sequence[str], beside: Callable[[str], Sequence[str]]) -> list[str]:
    found = list(dict.fromkeys(ids))
    for id in found:
        found.extend(each for each in dict.fromkeys(beside(id)) if each not in found)
    return found


def _unsay(tx: Transaction, ids: Sequence[str], *, retold: bool) -> list[str]:
    """Take what these memories say out of what they were merged into, and if `retold` out of their sessions."""
    gone, changed = [each for each in records.by_id(tx, ids).values() if each.kind != "session_summary"], []
    mergers = [id for id in _closure(ids, lambda id: _made_into(tx, id, MERGED, CONSOLIDATED)) if id not in ids]
    for merged in records.by_id(tx, mergers).values():
        sources = _closure([merged.id], lambda id: [each.id for each in _made_from(tx, id, MERGED, CONSOLIDATED)])
        rest = records.by_id(tx, [id for id in sources if id not in {*ids, *mergers}])
        changed += unsaying.from_merger(tx, merged, gone, list(rest.values()))
    if retold:
        texts = records.texts_ever(tx, [each.id for each in gone])
        for name in sorted({*yields.sessions_of(tx, ids), *(each.session for each in gone if each.session)}):
            changed += unsaying.from_session(tx, name, texts, ids)
    return changed


def _unsay_elsewhere(tenant: Tenant, keeper: Keeper, source: Source, id: str) -> None:
    """A personal memory comes from a session in another scope."""
    copies = with_all_copies(source, [id])
    for scope, name in erasure.origins(source, copies):
        if tenant.access.may_use(scope):
            cut = partial(unsaying.from_session, name=name, texts=records.texts_ever(source, copies))
            keeper.workers.write(tenant.writer(scope), cut)
