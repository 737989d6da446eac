"""Reading and listing memories, and fetching any record by id."""

from collections.abc import Sequence

from everwas.errors import InvalidInput, NotFound
from everwas.models.memories import Memory, MemoryPage
from everwas.models.records import FetchReply, Record
from everwas.selection import NOW, Moment
from everwas_graph import memories, records
from everwas_graph.handles import Tenant, Transaction
from everwas_pipelines.pack import one_line
from everwas_services.paging import BAD_CURSOR, Paging, time_in


def get(tenant: Tenant, memory_id: str, moment: Moment = NOW) -> Memory:
    record = records.by_id(tenant.by_id().at(moment), [memory_id]).get(memory_id)
    if record is None or record.type != "memory":
        raise NotFound("This key can see no memory with this id.")
    return Memory(**dict(record))


def existing(tx: Transaction, id: str, *, any_type: bool = False) -> Record:
    """A memory of the transaction's scope that has not been deleted."""
    record = records.by_id(tx, [id]).get(id)
    if record is None or not (any_type or record.type == "memory"):
        raise NotFound(f"The scope {tx.scope!r} has no such memory. It may be in another scope, or erased.")
    if record.retracted_at:
        raise InvalidInput(f"{quoted(record)} has been deleted. Restore it first.")
    return record


def quoted(record: Record) -> str:
    """How an error names a record: by the start of its text."""
    return f'The {record.type} "{one_line(record.text, 60)}"'


def fetch(tenant: Tenant, ids: Sequence[str], moment: Moment = NOW) -> FetchReply:
    found = records.by_id(tenant.by_id().at(moment), ids)
    if missing := [n for n, each in enumerate(ids) if each not in found]:
        place = f"ids.{missing[0]}: " if len(ids) > 1 else ""
        raise NotFound(f"{place}This key can see no such record. It may have been erased.")
    return FetchReply(records=[found[each] for each in ids])


def listed(
    tenant: Tenant,
    scope: str | None,
    paging: Paging,
    moment: Moment,
    *,
    kind: str | None,
    category: str | None,
    unsorted: bool,
    deleted: bool,
    open_items: bool,
    archived: bool,
    containing: str,
) -> MemoryPage:
    reader = tenant.reader(scope).at(moment)

    def page(after: list[str] | None, limit: int) -> list[tuple[Memory, list[str]]]:
        if after is not None and not (len(after) == 3 and after[1].isdecimal() and len(after[1]) < 9):
            raise InvalidInput(BAD_CURSOR)
        last = (time_in(after), int(after[1]), after[2]) if after else None
        flags = {"unsorted": unsorted, "deleted": deleted, "open_items": open_items, "archived": archived}
        return memories.listed(reader, last, limit, kind=kind, category=category, words=containing.split(), **flags)

    found, cursor = paging.page(page, lambda each: each[1])
    return MemoryPage(memories=[memory for memory, _ in found], next_cursor=cursor)
