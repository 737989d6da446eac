from typing import Annotated, Literal

from fastapi import Query

from everwas.models.base import Time
from everwas.models.memories import InvalidateInput, Memory, SupersedeInput
from everwas.models.records import Record
from everwas.models.timeline import (
    ChangePage,
    CheckInput,
    CheckReply,
    Conflict,
    ConflictPage,
    History,
    ResolveInput,
    Rules,
    RulesUpdate,
)
from everwas_services.api.gate import At, Believed, Caller, NameFilter, Paged, Wired, router
from everwas_services.memories import adding
from everwas_services.timeline import history, rules, rulings

routes = router("time")


@routes.post("/memories/check")
def check_statement(body: CheckInput, caller: Caller, services: Wired) -> CheckReply:
    """Find what a statement would replace, repeat or contradict, without storing it."""
    return adding.check(caller, services.keeper, body)


@routes.get("/memories/{id}/history")
def get_history(id: str, caller: Caller) -> History:
    return history.of_memory(caller, id)


@routes.post("/memories/{id}/invalidate")
def invalidate_memory(id: str, body: InvalidateInput, caller: Caller, services: Wired) -> Memory:
    """Retire a memory that has no successor."""
    return rulings.invalidate(caller, services.workers, id, body)


@routes.post("/memories/{id}/close")
def close_item(id: str, body: InvalidateInput, caller: Caller, services: Wired) -> Memory:
    """Close an open item. Reinstating it opens it again."""
    return rulings.close_item(caller, services.workers, id, body)


@routes.post("/memories/{id}/supersede")
def supersede_memory(id: str, body: SupersedeInput, caller: Caller, services: Wired) -> Memory:
    """Retire a memory from when another begins."""
    return rulings.supersede(caller, services.workers, id, body)


@routes.post("/records/{id}/reinstate")
def reinstate_record(id: str, caller: Caller, services: Wired) -> Record:
    """Undo whatever retired a memory, took it for a duplicate, or ended the facts of any record."""
    return rulings.reinstate(caller, services.workers, id)


@routes.get("/changes")
def list_changes(
    caller: Caller,
    paging: Paged,
    moment: Believed,
    since: Annotated[Time, Query()],
    until: Annotated[Time | None, Query()] = None,
    scope: NameFilter = None,
    axis: Literal["valid", "recorded"] = "valid",
) -> ChangePage:
    """The memories and facts that began or ended between two times, or with `recorded` that were written then."""
    return history.changes(caller, scope, axis, (since, until), moment.known_at, paging)


@routes.get("/conflicts")
def list_conflicts(
    caller: Caller, paging: Paged, moment: At, scope: NameFilter = None, record: NameFilter = None
) -> ConflictPage:
    """The open conflicts, or those of one record."""
    return rulings.conflicts(caller, scope, record, paging, moment)


@routes.post("/conflicts/{id}/resolve")
def resolve_conflict(id: str, body: ResolveInput, caller: Caller, services: Wired) -> Conflict:
    """Keep one side and retire the other, or keep both. Both are returned as they now are."""
    return rulings.resolve(caller, services.workers, id, body)


@routes.get("/rules")
def get_rules(caller: Caller, scope: NameFilter = None) -> Rules:
    """The scope is `default` unless given."""
    return rules.get(caller, scope)


@routes.patch("/rules")
def update_rules(body: RulesUpdate, caller: Caller) -> Rules:
    """Switch automatic retirement, or declare which predicates have one value at a time."""
    return rules.update(caller, body)
