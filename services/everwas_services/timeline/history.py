"""Reading the past: a memory's chain and versions, and what changed between two dates."""

from datetime import UTC, datetime
from typing import Literal

from everwas.errors import InvalidInput
from everwas.models.memories import Memory
from everwas.models.timeline import Change, ChangePage, History
from everwas.selection import Moment
from everwas_graph import memories, statements
from everwas_graph.handles import Tenant
from everwas_services.memories.reading import get
from everwas_services.paging import Paging, time_in


def of_memory(tenant: Tenant, memory_id: str) -> History:
    memory, reader = get(tenant, memory_id), tenant.by_id()
    placed = sorted(statements.joined(reader, [memory_id]).statements.values(), key=lambda each: each.place)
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
        return memories.changes(reader, axis, time_in(after) if after else since, until, (after or [])[1:], limit)

    found, cursor = paging.page(fetch, lambda each: each[1])
    return ChangePage(changes=[change for change, _ in found], next_cursor=cursor)
