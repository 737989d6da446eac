from typing import Annotated, Any

from fastapi import Query, Response

from everwas.models.base import Kind, Name
from everwas.models.memories import (
    FactInput,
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
)
from everwas_services.api.gate import At, Believed, Caller, NameFilter, Paged, Wired, router
from everwas_services.memories import adding, editing, forgetting, links, merging, reading

routes = router("memories")

_OWED: dict[int | str, dict[str, Any]] = {
    202: {"model": MemoryReply, "description": "Stored, but indexing or judging is still owed."}
}
_ADDED = _OWED | {200: {"model": MemoryReply, "description": "It repeats a memory that was already there."}}


def _answer(response: Response, result: tuple[MemoryReply, bool], status: int) -> MemoryReply:
    reply, done = result
    response.status_code = 202 if not done else status if reply.outcome == "created" else 200
    return reply


@routes.post("/memories", status_code=201, responses=_ADDED)
def add_memory(body: MemoryInput, caller: Caller, services: Wired, response: Response) -> MemoryReply:
    """Store a statement, and retire what it replaces. After a 200 or 201 it can be searched for."""
    return _answer(response, adding.remember(caller, services.keeper, body), 201)


@routes.post("/memories/batch", status_code=201, responses={202: _OWED[202] | {"model": MemoriesReply}})
def add_memories(body: MemoriesInput, caller: Caller, services: Wired, response: Response) -> MemoriesReply:
    """Store up to 1,000 statements, all or none. The reply waits up to 30 seconds for the verdicts on them."""
    reply, done = adding.remember_many(caller, services.keeper, body)
    response.status_code = 201 if done else 202
    return reply


@routes.post("/facts", status_code=201, responses=_ADDED)
def add_fact(body: FactInput, caller: Caller, services: Wired, response: Response) -> MemoryReply:
    """Store a memory that states exactly this fact."""
    return _answer(response, adding.remember(caller, services.keeper, body), 201)


@routes.post("/memories/merge", status_code=201, responses=_ADDED)
def merge_memories(body: MergeInput, caller: Caller, services: Wired, response: Response) -> MemoryReply:
    """Make one memory of several. They are deleted, and can be restored."""
    return _answer(response, merging.merge(caller, services.keeper, body), 201)


@routes.get("/memories")
def list_memories(
    caller: Caller,
    paging: Paged,
    moment: At,
    scope: NameFilter = None,
    kind: Kind | None = None,
    category: NameFilter = None,
    unsorted: bool = False,
    deleted: bool = False,
    open_items: bool = False,
    archived: bool = False,
    containing: Annotated[str, Query(max_length=1000, description="Words that the text has, in any case.")] = "",
) -> MemoryPage:
    """The most recently stored first. With `deleted` or `archived`, only those that can be restored."""
    return reading.listed(
        caller,
        scope,
        paging,
        moment,
        kind=kind,
        category=category,
        unsorted=unsorted,
        deleted=deleted,
        open_items=open_items,
        archived=archived,
        containing=containing,
    )


@routes.get("/memories/{id}")
def get_memory(id: str, caller: Caller, moment: Believed) -> Memory:
    """Read a memory, retired or deleted or not."""
    return reading.get(caller, id, moment)


@routes.patch("/memories/{id}", responses=_OWED)
def update_memory(id: str, body: MemoryUpdate, caller: Caller, services: Wired, response: Response) -> MemoryReply:
    """Correct a memory, keeping its old version. For something that has changed since, add a new memory."""
    return _answer(response, editing.update(caller, services.keeper, id, body), 200)


@routes.delete("/memories/{id}", status_code=204)
def delete_memory(id: str, caller: Caller, services: Wired, erase: bool = False) -> None:
    """Take a memory and its facts out of search. With `erase`, remove them for good."""
    forgetting.forget(caller, services.keeper, id, erase=erase)
    if erase:
        services.backups.scrub_soon()


@routes.post("/memories/{id}/restore", responses=_OWED)
def restore_memory(id: str, caller: Caller, services: Wired, response: Response) -> MemoryReply:
    """Undo a deletion, or take a memory out of the archive."""
    return _answer(response, forgetting.restore(caller, services.keeper, id), 200)


@routes.post("/memories/{id}/confirm")
def confirm_memory(id: str, caller: Caller, services: Wired) -> Memory:
    """Vouch for a memory, so that every new session is told of it."""
    return editing.confirm(caller, services.keeper, id)


@routes.post("/memories/{id}/links", status_code=201)
def add_link(id: str, body: LinkInput, caller: Caller, services: Wired) -> Link:
    """Link this memory to another, or change that link's weight. Search follows links both ways."""
    return links.connect(caller, services.workers, id, body)


@routes.get("/memories/{id}/links")
def list_links(id: str, caller: Caller, moment: Believed) -> Links:
    return links.listed(caller, id, moment)


@routes.delete("/memories/{id}/links", status_code=204)
def delete_link(id: str, target: Name, caller: Caller, services: Wired, type: LinkType = "related_to") -> None:
    links.disconnect(caller, services.workers, id, target, type)
