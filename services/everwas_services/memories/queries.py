"""Reading and listing memories, their history, and what changed between two dates."""

from collections import defaultdict
from collections.abc import Mapping, Set
from datetime import UTC, datetime
from typing import Literal

from everwas.errors import InvalidInput, NotFound
from everwas.models.memories import Memory, MemoryPage
from everwas.models.timeline import Change, ChangePage, History
from everwas.selection import NOW, Moment
from everwas_graph import memories, records, verdicts
from everwas_graph.claims import as_memories
from everwas_graph.handles import Tenant
from everwas_graph.memories import MemoryFilter
from everwas_services.paging import BAD_CURSOR, Paging, cursor_time
from everwas_services.records.erasure import closure

_LONGEST_SEQUENCE = 8


def get_memory(tenant: Tenant, id: str, moment: Moment = NOW) -> Memory:
    """Return a memory, retired or deleted or not."""
    reader = tenant.by_id().at(moment)
    record = records.by_id(reader, [id]).get(id)
    if record is None or record.type != "memory":
        raise NotFound("This key can see no memory with this id.")
    return as_memories(reader, [record])[0]


def list_memories(tenant: Tenant, scope: str | None, paging: Paging, moment: Moment, only: MemoryFilter) -> MemoryPage:
    """List memories, the most recently stored first."""
    reader = tenant.reader(scope).at(moment)

    def fetch(after: list[str] | None, limit: int) -> list[tuple[Memory, list[str]]]:
        return memories.list_memories(reader, None if after is None else _list_position(after), limit, only)

    found, cursor = paging.page(fetch, lambda each: each[1])
    return MemoryPage(memories=as_memories(reader, [memory for memory, _ in found]), next_cursor=cursor)


def get_history(tenant: Tenant, id: str) -> History:
    """Return the lines of succession of a memory's claims, its versions and its duplicates."""
    memory = get_memory(tenant, id)
    reader = tenant.by_id()
    shown = memory.duplicate_of or id
    statements = verdicts.graph_around(reader, [id, shown]).statements
    wholes = {id: each.record.claim_of or id for id, each in statements.items()}
    successors = {id: each.successor_claim or each.record.superseded_by for id, each in statements.items()}
    own = {
        each.repeated_claim or each.record.duplicate_of or id for id, each in statements.items() if wholes[id] == shown
    }
    line = _with_successors(own, successors) | _with_predecessors(own, successors)
    in_order = sorted(statements.values(), key=lambda each: each.place)
    chain = [wholes[each.id] for each in in_order if each.id in line or wholes[each.id] == shown]
    repeats = [wholes[each.id] for each in in_order if each.record.duplicate_of == shown]
    found = [each for each in records.by_id(reader, [*chain, *repeats]).values() if each.type == "memory"]
    related = {each.id: each for each in as_memories(reader, found)}
    return History(
        chain=[related[id] for id in dict.fromkeys(chain) if id in related and not related[id].duplicate_of]
        or [memory],
        versions=memories.versions(reader, id),
        duplicates=[related[id] for id in dict.fromkeys(repeats) if related[id].duplicate_of],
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


def _with_successors(ids: Set[str], successors: Mapping[str, str | None]) -> set[str]:
    return set(closure(list(ids), lambda id: filter(None, [successors.get(id)])))


def _with_predecessors(ids: Set[str], successors: Mapping[str, str | None]) -> set[str]:
    predecessors = defaultdict[str | None, list[str]](list)
    for id, successor in successors.items():
        predecessors[successor].append(id)
    return set(closure(list(ids), predecessors.__getitem__))
