"""Reading and listing memories, their history, and what changed between two dates."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

from everwas.errors import InvalidInput, NotFound
from everwas.models.memories import Memory, MemoryPage
from everwas.models.records import FetchReply, Record
from everwas.models.timeline import Change, ChangePage, History
from everwas.selection import NOW, Moment
from everwas_graph import memories, records, verdicts
from everwas_graph.handles import Tenant, Transaction
from everwas_pipelines.pack import one_line
from everwas_services.paging import BAD_CURSOR, Paging, cursor_time

# Reading and listing memories, and fetching any record by id.


def get_memory(tenant: Tenant, memory_id: str, moment: Moment = NOW) -> Memory:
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


def fetch_records(tenant: Tenant, ids: Sequence[str], moment: Moment = NOW) -> FetchReply:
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
        last = (cursor_time(after), int(after[1]), after[2]) if after else None
        flags = {"unsorted": unsorted, "deleted": deleted, "open_items": open_items, "archived": archived}
        return memories.list_memories(
            reader, last, limit, kind=kind, category=category, words=containing.split(), **flags
        )

    found, cursor = paging.page(page, lambda each: each[1])
    return MemoryPage(memories=[memory for memory, _ in found], next_cursor=cursor)


# Reading the past: a memory's chain and versions, and what changed between two dates.


def of_memory(tenant: Tenant, memory_id: str) -> History:
    memory, reader = get_memory(tenant, memory_id), tenant.by_id()
    placed = sorted(verdicts.graph_around(reader, [memory_id]).statements.values(), key=lambda each: each.place)
    web = {each.id: Memory(**dict(each.record)) for each in placed if each.record.type == "memory"}
    centre = memory.duplicate_of or memory_id
    later = [centre]
    while later[-1] in web and (successor := web[later[-1]].superseded_by) and successor not in later:
        later.append(successor)
    line, ring = set(later), {centre}
    while ring := {id for id, each in web.items() if each.superseded_by in ring} - line:
        line |= ring
    return History(
        chain=[each for each in web.values() if each.id in line] or [memory],
        versions=memories.versions(reader, memory_id),
        duplicates=[each for each in web.values() if each.duplicate_of == centre],
    )


def changes(
    tenant: Tenant,
    scope: str | None,
    axis: Literal["valid", "recorded"],
    period: tuple[datetime, datetime | None],
    known_at: datetime | None,
    paging: Paging,
) -> ChangePage:
    since, until = period[0], period[1] or datetime.max.replace(tzinfo=UTC)
    if since >= until:
        raise InvalidInput("`until` is left out of the range, so it must be later than `since`.")
    if known_at and axis == "recorded":
        raise InvalidInput("`known_at` goes with the axis `valid`. On the axis `recorded`, use `until`.")
    reader = tenant.reader(scope).at(Moment(known_at=known_at, retired=True))

    def fetch(after: list[str] | None, limit: int) -> list[tuple[Change, list[str]]]:
        return memories.changes(reader, axis, cursor_time(after) if after else since, until, (after or [])[1:], limit)

    found, cursor = paging.page(fetch, lambda each: each[1])
    return ChangePage(changes=[change for change, _ in found], next_cursor=cursor)
