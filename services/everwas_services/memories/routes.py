"""The routes for memories, their timeline and their categories."""

from typing import Annotated, Any, Literal

from fastapi import Query, Response

from everwas.models.base import Kind, Name, Time
from everwas.models.memories import (
    Category,
    CategoryInput,
    CategoryPage,
    CategoryUpdate,
    FactInput,
    InvalidateInput,
    Link,
    LinkInput,
    Links,
    LinkType,
    MemoriesInput,
    MemoriesReply,
    Memory,
    MemoryInput,
    MemoryPage,
    MemoryReply,
    MemoryUpdate,
    MergeInput,
    Queued,
    SortInput,
    SupersedeInput,
)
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
from everwas_graph.memories import MemoryFilter
from everwas_services.access.gate import AtMoment, Caller, KnownAt, NameFilter, Paged, part, router
from everwas_services.jobs.workers import Workers
from everwas_services.memories import categories, conflicts, erasure, queries
from everwas_services.memories.service import MemoryService
from everwas_services.models.llms import LanguageModels

_LanguageModels = Annotated[LanguageModels, part(LanguageModels)]
_MemoryService = Annotated[MemoryService, part(MemoryService)]
_Workers = Annotated[Workers, part(Workers)]

routes = router("memories")
time_routes = router("time")
category_routes = router("categories")

_PENDING: dict[int | str, dict[str, Any]] = {
    202: {"model": MemoryReply, "description": "Stored, but indexing or judging is still to be done."}
}
_ADDED = _PENDING | {200: {"model": MemoryReply, "description": "It repeats a memory that was already there."}}


@routes.post("/memories", status_code=201, responses=_ADDED)
def add_memory(body: MemoryInput, caller: Caller, memories: _MemoryService, response: Response) -> MemoryReply:
    """Store a statement, and retire what it replaces. After a 200 or 201 it can be searched for."""
    return _with_status(response, memories.add(caller, body), 201)


@routes.post("/memories/batch", status_code=201, responses={202: _PENDING[202] | {"model": MemoriesReply}})
def add_memories(body: MemoriesInput, caller: Caller, memories: _MemoryService, response: Response) -> MemoriesReply:
    """Store up to 1,000 statements, all or none. Those with no date count as said in the order given.

    The reply waits up to 30 seconds for the verdicts on them.
    """
    reply, done = memories.add_many(caller, body)
    response.status_code = 201 if done else 202
    return reply


@routes.post("/facts", status_code=201, responses=_ADDED)
def add_fact(body: FactInput, caller: Caller, memories: _MemoryService, response: Response) -> MemoryReply:
    """Store a memory that states exactly this fact."""
    return _with_status(response, memories.add(caller, body), 201)


@routes.post("/memories/merge", status_code=201, responses=_ADDED)
def merge_memories(body: MergeInput, caller: Caller, memories: _MemoryService, response: Response) -> MemoryReply:
    """Make one memory of several. They are deleted, and can be restored.

    It holds from when the last of them did, and inherits their tags, metadata and links, and what they had retired.
    A label on which they differ becomes a list.
    """
    return _with_status(response, memories.merge(caller, body), 201)


@routes.get("/memories")
def list_memories(
    caller: Caller,
    paging: Paged,
    moment: AtMoment,
    scope: NameFilter = None,
    kind: Kind | None = None,
    category: NameFilter = None,
    unsorted: bool = False,
    deleted: bool = False,
    open_items: bool = False,
    archived: bool = False,
    containing: Annotated[str, Query(max_length=1000, description="Words that the text has, in any case.")] = "",
) -> MemoryPage:
    """List memories, the most recently stored first.

    With `deleted` or `archived`, only those that can be restored.
    """
    only = MemoryFilter(kind, category, unsorted, deleted, open_items, archived, containing.split())
    return queries.list_memories(caller, scope, paging, moment, only)


@routes.get("/memories/{id}")
def get_memory(id: str, caller: Caller, moment: KnownAt) -> Memory:
    """Read a memory, retired or deleted or not."""
    return queries.get_memory(caller, id, moment)


@routes.patch("/memories/{id}", responses=_PENDING)
def update_memory(
    id: str, body: MemoryUpdate, caller: Caller, memories: _MemoryService, response: Response
) -> MemoryReply:
    """Correct a memory, keeping its old version. For something that has changed since, add a new memory.

    With a new text, date, certainty or label it is judged afresh. A new text deletes its duplicates.
    """
    return _with_status(response, memories.update(caller, id, body), 200)


@routes.delete("/memories/{id}", status_code=204)
def delete_memory(id: str, caller: Caller, memories: _MemoryService, workers: _Workers, erase: bool = False) -> None:
    """Take a memory, its duplicates and its facts out of search. With `erase`, remove them for good.

    What it had retired holds again.
    """
    if erase:
        erasure.erase_memory(caller, workers, id)
    else:
        memories.delete(caller, id)


@routes.post("/memories/{id}/restore", responses=_PENDING)
def restore_memory(id: str, caller: Caller, memories: _MemoryService, response: Response) -> MemoryReply:
    """Undo a deletion, or take a memory out of the archive."""
    return _with_status(response, memories.restore(caller, id), 200)


@routes.post("/memories/{id}/confirm")
def confirm_memory(id: str, caller: Caller, memories: _MemoryService) -> Memory:
    """Vouch for a memory, so that every new session is told of it."""
    return memories.confirm(caller, id)


@routes.post("/memories/{id}/links", status_code=201)
def add_link(id: str, body: LinkInput, caller: Caller, workers: _Workers) -> Link:
    """Link this memory to another, or change that link's weight. Search follows links both ways."""
    return conflicts.add_link(caller, workers, id, body)


@routes.get("/memories/{id}/links")
def list_links(id: str, caller: Caller, moment: KnownAt) -> Links:
    """List the links and verdicts that lead to or from this memory."""
    return conflicts.list_links(caller, id, moment)


@routes.delete("/memories/{id}/links", status_code=204)
def delete_link(id: str, target: Name, caller: Caller, workers: _Workers, type: LinkType = "related_to") -> None:
    """Remove a link that a user made. To undo a verdict, reinstate the memory or resolve the conflict."""
    conflicts.delete_link(caller, workers, id, target, type)


@time_routes.post("/memories/check")
def check_statement(body: CheckInput, caller: Caller, memories: _MemoryService) -> CheckReply:
    """Find what a statement would replace, repeat or contradict, without storing it."""
    return memories.check(caller, body)


@time_routes.get("/memories/{id}/history")
def get_history(id: str, caller: Caller) -> History:
    """Read a memory's predecessors and successors, its versions and its duplicates."""
    return queries.get_history(caller, id)


@time_routes.post("/memories/{id}/invalidate")
def invalidate_memory(id: str, body: InvalidateInput, caller: Caller, workers: _Workers) -> Memory:
    """Retire a memory that has no successor. With the id of one of its claims, retire only that."""
    return conflicts.invalidate(caller, workers, id, body)


@time_routes.post("/memories/{id}/close")
def close_item(id: str, body: InvalidateInput, caller: Caller, workers: _Workers) -> Memory:
    """Close an open item. Reinstating it opens it again."""
    return conflicts.close_item(caller, workers, id, body)


@time_routes.post("/memories/{id}/supersede")
def supersede_memory(id: str, body: SupersedeInput, caller: Caller, workers: _Workers) -> Memory:
    """Retire a memory from when another begins. With the id of one of its claims, retire only that."""
    return conflicts.supersede(caller, workers, id, body)


@time_routes.post("/records/{id}/reinstate")
def reinstate_record(id: str, caller: Caller, workers: _Workers) -> Record:
    """Undo whatever retired a memory or claim, took it for a duplicate, or ended the facts of any record.

    The pair is not judged again.
    """
    return conflicts.reinstate(caller, workers, id)


@time_routes.get("/changes")
def list_changes(
    caller: Caller,
    paging: Paged,
    moment: KnownAt,
    since: Annotated[Time, Query()],
    until: Annotated[Time | None, Query()] = None,
    scope: NameFilter = None,
    axis: Literal["valid", "recorded"] = "valid",
) -> ChangePage:
    """List the memories and facts that began or ended between two times, or with `recorded` were written then."""
    return queries.list_changes(caller, scope, axis, since, until, moment.known_at, paging)


@time_routes.get("/conflicts")
def list_conflicts(
    caller: Caller, paging: Paged, moment: AtMoment, scope: NameFilter = None, record: NameFilter = None
) -> ConflictPage:
    """List the open conflicts, or those of one record."""
    return conflicts.list_conflicts(caller, scope, record, paging, moment)


@time_routes.post("/conflicts/{id}/resolve")
def resolve_conflict(id: str, body: ResolveInput, caller: Caller, workers: _Workers) -> Conflict:
    """Keep one side and retire the other, or keep both. Both are returned as they now are."""
    return conflicts.resolve(caller, workers, id, body)


@time_routes.get("/rules")
def get_rules(caller: Caller, scope: NameFilter = None) -> Rules:
    """Read a scope's rules of retirement. The scope is `default` unless given."""
    return conflicts.get_rules(caller, scope)


@time_routes.patch("/rules")
def update_rules(body: RulesUpdate, caller: Caller) -> Rules:
    """Switch automatic retirement, or declare which predicates have one value at a time."""
    return conflicts.update_rules(caller, body)


@category_routes.post("/categories", status_code=201)
def create_category(body: CategoryInput, caller: Caller) -> Category:
    """Make a category. New memories are sorted into it. For those already stored, sort them again."""
    return categories.create_category(caller, body)


@category_routes.get("/categories")
def list_categories(caller: Caller, llms: _LanguageModels, paging: Paged, scope: NameFilter = None) -> CategoryPage:
    """List the categories, each with how many memories it has."""
    return categories.list_categories(caller, scope, paging, sorted_by_llm=llms.categoriser is not None)


@category_routes.post("/categories/sort", status_code=202)
def sort_memories(body: SortInput, caller: Caller) -> Queued:
    """Sort a scope's memories again, in the background."""
    return categories.sort_again(caller, body)


@category_routes.patch("/categories/{id}")
def update_category(id: str, body: CategoryUpdate, caller: Caller, workers: _Workers) -> Category:
    """Change a category's name, description or look. Its memories stay in it."""
    return categories.update_category(caller, workers, id, body)


@category_routes.delete("/categories/{id}", status_code=204)
def delete_category(id: str, caller: Caller, workers: _Workers) -> None:
    """Delete a category. Its memories are kept, unsorted."""
    categories.delete_category(caller, workers, id)


@category_routes.post("/categories/{id}/restore")
def restore_category(id: str, caller: Caller, workers: _Workers) -> Category:
    """Undo a deletion. Its memories return to it, except those that have since been placed by hand."""
    return categories.restore_category(caller, workers, id)


def _with_status(response: Response, result: tuple[MemoryReply, bool], status: int) -> MemoryReply:
    """Answer with `status`, with 200 for a duplicate, or with 202 if a search does not reflect the write yet."""
    reply, done = result
    if not done:
        response.status_code = 202
    else:
        response.status_code = status if reply.outcome == "created" else 200
    return reply
