from fastapi import Response

from everwas._models.records import Memory, MemoryInput, MemoryReply
from everwas_services import memories
from everwas_services.api.gate import Caller, Wired, router

routes = router("memories")


@routes.post(
    "/memories",
    status_code=201,
    responses={
        200: {"model": MemoryReply, "description": "The same memory was already there."},
        202: {"model": MemoryReply, "description": "Stored, but indexing is still owed."},
    },
)
def add_memory(body: MemoryInput, caller: Caller, services: Wired, response: Response) -> MemoryReply:
    """Store a statement. After a 200 or 201 it can be searched for."""
    reply, searchable = memories.remember(caller, services.workers, body)
    response.status_code = 202 if not searchable else 201 if reply.outcome == "created" else 200
    return reply


@routes.get("/memories/{id}")
def get_memory(id: str, caller: Caller) -> Memory:
    """Read a memory, deleted or not."""
    return memories.get(caller, id)


@routes.delete("/memories/{id}", status_code=204)
def delete_memory(id: str, caller: Caller, services: Wired, erase: bool = False) -> None:
    """Take a memory and its facts out of search. With `erase`, remove them for good."""
    memories.forget(caller, services.workers, id, erase=erase)
