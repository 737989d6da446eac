from typing import Any

from fastapi import Request
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from everwas.models.base import Name
from everwas.models.maintenance import (
    JSON_LINES,
    Chores,
    Erased,
    EraseInput,
    ExportKind,
    Imported,
    IndexState,
    Purged,
    RebuildInput,
)
from everwas_services.api.gate import Caller, NameFilter, Wired, router
from everwas_services.api.uploads import TAKES_A_FILE, received
from everwas_services.custody import erasing, exporting, importing

routes = router("export, import and erase")
admin_routes = router("the whole instance (admin)", admin=True)

_LINES: dict[int | str, dict[str, Any]] = {
    200: {"description": "It is whole only if its last line is `end`.", "content": {JSON_LINES: {}}}
}


@routes.get("/export", response_class=StreamingResponse, responses=_LINES)
def export(
    caller: Caller, services: Wired, scope: NameFilter = None, kind: ExportKind | None = None
) -> StreamingResponse:
    """All that the key may read, or one scope or kind of it, with history and links, as JSON Lines."""
    return StreamingResponse(exporting.export(caller, scope, kind, services.data), media_type=JSON_LINES)


@routes.post("/import", openapi_extra=TAKES_A_FILE)
async def load(
    request: Request, caller: Caller, services: Wired, scope: NameFilter = None, dry_run: bool = False
) -> Imported:
    """Add what an export holds and this owner lacks. It can be searched for once `pending` is 0."""
    importing.check_key(caller, scope)
    async with received(request, services) as file:
        return await run_in_threadpool(importing.load, caller, file, scope, services.data, dry_run=dry_run)


@routes.post("/erase")
def erase(body: EraseInput, caller: Caller, services: Wired) -> Erased:
    """Remove a memory, message, document, session or scope for good, with all that was derived from it."""
    erased = erasing.erase(caller, services.keeper, body)
    if not body.dry_run:
        services.backups.scrub_soon()
    return erased


@admin_routes.get("/backup", response_class=StreamingResponse, responses=_LINES)
def backup(services: Wired) -> StreamingResponse:
    """Every owner's data, keys, grants, schedules and folders, and the choices of models, as JSON Lines."""
    return StreamingResponse(exporting.backup(services.owners, services.data), media_type=JSON_LINES)


@admin_routes.post("/restore", openapi_extra=TAKES_A_FILE)
async def restore_backup(request: Request, services: Wired, dry_run: bool = False) -> Imported:
    """Add what a backup holds and this instance lacks."""
    async with received(request, services) as file:
        restored = await run_in_threadpool(importing.restore, services.owners, file, services.data, dry_run=dry_run)
    await run_in_threadpool(services.folders.resume)
    return restored


@admin_routes.delete("/owners/{id:path}")
def erase_owner(id: Name, services: Wired, dry_run: bool = False) -> Erased:
    """Remove an owner for good, with its keys."""
    erased = erasing.owner(services.owners, services.folders, services.backups, id, dry_run=dry_run)
    if not dry_run:
        services.backups.scrub_soon()
    return erased


@admin_routes.post("/purge")
def purge(services: Wired) -> Purged:
    """Remove the bytes of all that has been erased from the data folder now. Other requests wait meanwhile."""
    return services.purger.purge()


@admin_routes.get("/chores")
def list_chores(services: Wired) -> Chores:
    """How the backups, reindexing and retention that the settings schedule last went."""
    return services.scheduler.chores()


@admin_routes.get("/index")
def get_index(services: Wired) -> IndexState:
    return services.audit.state()


@admin_routes.post("/index/rebuild")
def rebuild_index(body: RebuildInput, services: Wired) -> IndexState:
    """Build the vector index again from Neo4j alone, in the background, while searches go on."""
    if not body.dry_run:
        services.workers.pace(body.batch_size, body.concurrency)
    return services.audit.rebuild(dry_run=body.dry_run)
