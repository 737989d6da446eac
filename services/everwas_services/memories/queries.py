"""Reading and listing memories, their history, and what changed between two dates."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Literal

from everwas.errors import InvalidInput, NotFound
from everwas.models.memories import Memory, MemoryPage
from everwas.models.timeline import Change, ChangePage, History
from everwas.selection import NOW, Moment
from everwas_graph import memories, records, verdicts
from everwas_graph.handles import Tenant
from everwas_graph.memories import MemoryFilter
from everwas_services.paging import BAD_CURSOR, Paging, cursor_time

_LONGEST_SEQUENCE = 8


def get_memory(tenant: Tenant, id: str, moment: Moment = NOW) -> Memory:
    """Return a memory, retired or deleted or not."""
    record = records.by_id(tenant.by_id().at(moment), [id]).get(id)
    if record is None or record.type != "memory":
        raise NotFound("This key can see no memory with this id.")
    return Memory(**dict(record))


def list_memories(tenant: Tenant, scope: str | None, paging: Paging, moment: Moment, only: MemoryFilter) -> MemoryPage:
    """List memories, the most recently stored first."""
    reader = tenant.reader(scope).at(moment)

    def fetch(after: list[str] | None, limit: int) -> list[tuple[Memory, list[str]]]:
        return memories.list_memories(reader, None if after is None else _list_position(after), limit, only)

    found, cursor = paging.page(fetch, lambda each: each[1])
    return MemoryPage(memories=[memory for memory, _ in found], next_cursor=cursor)


def get_history(tenant: Tenant, id: str) -> History:
    """Return a memory's line of succession, its versions and its duplicates."""
    memory = get_memory(tenant, id)
    reader = tenant.by_id()
    statements = sorted(verdicts.graph_around(reader, [id]).statements.values(), key=lambda each: each.place)
    related = {each.id: Memory(**dict(each.record)) for each in statements if each.record.type == "memory"}
    shown = memory.duplicate_of or id
    line = _with_successors(shown, related) | _with_predecessors(shown, related)
    return History(
        chain=[each for each in related.values() if each.id in line] or [memory],
        versions=memories.versions(reader, id),
        duplicates=[each for each in related.values() if each.duplicate_of == shown],
    )


def list_changes(
    tenant: Tenant,
    scope: str | None,
    axis: Literal["valid", "recorded"],
    since: datetime,
    until: datetime | None,
    known_at: datetime | None,
    paging: Paging,
) -> ChangePage:
    """List what began or ended between two times, or on the axis `recorded` what was written then."""
    end = until or datetime.max.replace(tzinfo=UTC)
    if since >= end:
        raise InvalidInput("`until` is left out of the range, so it must be later than `since`.")
    if known_at and axis == "recorded":
        raise InvalidInput("`known_at` goes with the axis `valid`. On the axis `recorded`, use `until`.")
    reader = tenant.reader(scope).at(Moment(known_at=known_at, retired=True))

    def fetch(after: list[str] | None, limit: int) -> list[tuple[Change, list[str]]]:
        start = cursor_time(after) if after else since
        return memories.list_changes(reader, axis, start, end, (after or [])[1:], limit)

    found, cursor = paging.page(fetch, lambda each: each[1])
    return ChangePage(changes=[change for change, _ in found], next_cursor=cursor)


def _list_position(cursor: list[str]) -> tuple[datetime, int, str]:
    if len(cursor) != 3 or not cursor[1].isdecimal() or len(cursor[1]) > _LONGEST_SEQUENCE:
        raise InvalidInput(BAD_CURSOR)
    return cursor_time(cursor), int(cursor[1]), cursor[2]


def _with_successors(id: str, related: Mapping[str, Memory]) -> set[str]:
    found: set[str] = set()
    current: str | None = id
    while current and current not in found:
        found.add(current)
        current = related[current].superseded_by if current in related else None
    return found


def _with_predecessors(id: str, related: Mapping[str, Memory]) -> set[str]:
    found: set[str] = set()
    generation = {id}
    while generation:
        found |= generation
        generation = {each.id for each in related.values() if each.superseded_by in generation} - found
    return found
