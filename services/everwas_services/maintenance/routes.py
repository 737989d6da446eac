"""The routes for exports, backups, erasure, upkeep, schedules, models and status."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any, BinaryIO

from fastapi import HTTPException, Request
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from everwas.errors import Unavailable
from everwas.models.access import KeyLimits
from everwas.models.base import Name
from everwas.models.maintenance import (
    JSON_LINES,
    Chores,
    ConsolidateInput,
    DecayInput,
    Erased,
    EraseInput,
    ExpireInput,
    ExportKind,
    Feedback,
    FeedbackInput,
    Imported,
    IndexState,
    Purged,
    RebuildInput,
    SaveInput,
    Schedule,
    ScheduleInput,
    SchedulePage,
    UpkeepReport,
    WeakenInput,
)
from everwas.models.status import ModelChoice, Models, ModelState, Retried, Role, ScopePage, Status
from everwas_graph.maintenance.erasure_log import watch_for_erasures
from everwas_graph.maintenance.instance import Owners
from everwas_services.access.gate import Caller, IsAdmin, NameFilter, Paged, part, router
from everwas_services.code.folders import Folders
from everwas_services.jobs.rebuild import IndexAuditor
from everwas_services.jobs.workers import Workers
from everwas_services.limits import require_disk_space
from everwas_services.maintenance import erasure, exports, feedback, imports, status
from everwas_services.maintenance.backups import Backups
from everwas_services.maintenance.models import ModelChecker, ModelSwitcher
from everwas_services.maintenance.purge import Purger
from everwas_services.maintenance.schedules import Scheduler
from everwas_services.maintenance.status import StatusService
from everwas_services.models.embeddings import EmbeddingSpaces
from everwas_services.search.usage import UsageRecorder
from everwas_services.settings import Settings

_Backups = Annotated[Backups, part(Backups)]
_Folders = Annotated[Folders, part(Folders)]
_IndexAuditor = Annotated[IndexAuditor, part(IndexAuditor)]
_ModelChecker = Annotated[ModelChecker, part(ModelChecker)]
_ModelSwitcher = Annotated[ModelSwitcher, part(ModelSwitcher)]
_Owners = Annotated[Owners, part(Owners)]
_Purger = Annotated[Purger, part(Purger)]
_Scheduler = Annotated[Scheduler, part(Scheduler)]
_Settings = Annotated[Settings, part(Settings)]
_Spaces = Annotated[EmbeddingSpaces, part(EmbeddingSpaces)]
_StatusService = Annotated[StatusService, part(StatusService)]
_UsageRecorder = Annotated[UsageRecorder, part(UsageRecorder)]
_Workers = Annotated[Workers, part(Workers)]

_TAKES_A_FILE: dict[str, Any] = {
    "requestBody": {"required": True, "content": {JSON_LINES: {"schema": {"type": "string", "format": "binary"}}}}
}
_SENDS_LINES: dict[int | str, dict[str, Any]] = {
    200: {"description": "It is whole only if its last line is `end`.", "content": {JSON_LINES: {}}}
}

routes = router("export, import and erase")
admin_routes = router("the whole instance (admin)", admin=True)
upkeep_routes = router("upkeep")
model_routes = router("status", admin=None)
status_routes = router("status")


async def scrub_after_erasure(backups: _Backups) -> AsyncIterator[None]:
    """A dependency of routes: if the request erased anything, hold its reply until the backups are scrubbed."""
    with watch_for_erasures() as noted:
        yield
    if noted.is_set():
        await run_in_threadpool(backups.scrub_and_wait)


@routes.get("/export", response_class=StreamingResponse, responses=_SENDS_LINES)
def export(
    caller: Caller, settings: _Settings, scope: NameFilter = None, kind: ExportKind | None = None
) -> StreamingResponse:
    """All that the key may read, or one scope or kind of it, with history and links, as JSON Lines."""
    return StreamingResponse(exports.export(caller, scope, kind, settings.data), media_type=JSON_LINES)


@routes.post("/import", openapi_extra=_TAKES_A_FILE)
async def load(
    request: Request, caller: Caller, settings: _Settings, scope: NameFilter = None, dry_run: bool = False
) -> Imported:
    """Add what an export holds and this owner lacks. It can be searched for once `pending` is 0."""
    imports.check_key(caller, scope)
    async with _received_file(request, settings) as file:
        return await run_in_threadpool(imports.import_file, caller, file, scope, settings.data, dry_run=dry_run)


@routes.post("/erase")
def erase(body: EraseInput, caller: Caller, workers: _Workers) -> Erased:
    """Remove a memory, message, document, session or scope for good, with all that was derived from it."""
    return erasure.erase(caller, workers, body)


@admin_routes.get("/backup", response_class=StreamingResponse, responses=_SENDS_LINES)
def backup(owners: _Owners, settings: _Settings) -> StreamingResponse:
    """Every owner's data, keys, grants, schedules and folders, and the choices of models, as JSON Lines."""
    return StreamingResponse(exports.backup(owners, settings.data), media_type=JSON_LINES)


@admin_routes.post("/restore", openapi_extra=_TAKES_A_FILE)
async def restore_backup(
    request: Request, settings: _Settings, owners: _Owners, folders: _Folders, dry_run: bool = False
) -> Imported:
    """Add what a backup holds and this instance lacks."""
    async with _received_file(request, settings) as file:
        restored = await run_in_threadpool(imports.restore_backup, owners, file, settings.data, dry_run=dry_run)
    await run_in_threadpool(folders.resume)
    return restored


@admin_routes.delete("/owners/{id:path}")
def erase_owner(id: Name, owners: _Owners, folders: _Folders, backups: _Backups, dry_run: bool = False) -> Erased:
    """Remove an owner for good, with its keys."""
    return erasure.erase_owner(owners, folders, backups, id, dry_run=dry_run)


@admin_routes.post("/purge")
def purge(purger: _Purger) -> Purged:
    """Remove the bytes of all that has been erased from the data folder now. Other requests wait meanwhile."""
    return purger.purge()


@admin_routes.get("/chores")
def list_chores(scheduler: _Scheduler) -> Chores:
    """How the backups, reindexing and retention that the settings schedule last went."""
    return scheduler.list_instance_jobs()


@admin_routes.get("/index")
def get_index(auditor: _IndexAuditor) -> IndexState:
    """Which embedder the vector index is built for, and how far a rebuild has come."""
    return auditor.state()


@admin_routes.post("/index/rebuild")
def rebuild_index(body: RebuildInput, workers: _Workers, auditor: _IndexAuditor) -> IndexState:
    """Build the vector index again from Neo4j alone, in the background, while searches go on."""
    if not body.dry_run:
        workers.set_rebuild_pace(body.batch_size, body.concurrency)
    return auditor.rebuild(dry_run=body.dry_run)


@upkeep_routes.post("/feedback")
def give_feedback(body: FeedbackInput, caller: Caller, usage: _UsageRecorder) -> Feedback:
    """Say that a search's hits, or some records, were good or bad. Later searches rank them higher or lower."""
    return feedback.give_feedback(caller, usage, body)


@upkeep_routes.post("/upkeep/decay")
def decay(body: DecayInput, caller: Caller, scheduler: _Scheduler) -> UpkeepReport:
    """Archive the memories that nobody uses. They can be restored."""
    return scheduler.jobs["decay"].run(caller, body)


@upkeep_routes.post("/upkeep/consolidate")
def consolidate(body: ConsolidateInput, caller: Caller, scheduler: _Scheduler) -> UpkeepReport:
    """Decay, merge the memories that overlap, and list the open conflicts."""
    return scheduler.jobs["consolidate"].run(caller, body)


@upkeep_routes.post("/upkeep/invalidate")
def weaken(body: WeakenInput, caller: Caller, scheduler: _Scheduler) -> UpkeepReport:
    """Weaken the memories about something that is no longer used. Reinstating one undoes it."""
    return scheduler.jobs["invalidate"].run(caller, body)


@upkeep_routes.post("/upkeep/expire")
def expire(body: ExpireInput, caller: Caller, scheduler: _Scheduler) -> UpkeepReport:
    """Erase old sessions for good."""
    return scheduler.jobs["expire"].run(caller, body)


@upkeep_routes.post("/upkeep/export")
def save_export(body: SaveInput, caller: Caller, scheduler: _Scheduler) -> UpkeepReport:
    """Write an export into the service's backup folder. It is meant to be scheduled: `GET /v1/export` sends one."""
    return scheduler.jobs["export"].run(caller, body)


@upkeep_routes.get("/schedules")
def list_schedules(caller: Caller, scheduler: _Scheduler, paging: Paged) -> SchedulePage:
    """The owner's schedules, each with its last run's counts or error."""
    return scheduler.list_schedules(caller, paging)


@upkeep_routes.put("/schedules/{id:path}")
def set_schedule(id: Name, body: ScheduleInput, caller: Caller, scheduler: _Scheduler) -> Schedule:
    """Have the service run a job, as this key, now and at intervals. `id` is a name of your choice."""
    return scheduler.put(caller, id, body)


@upkeep_routes.delete("/schedules/{id:path}", status_code=204)
def delete_schedule(id: Name, caller: Caller, scheduler: _Scheduler) -> None:
    """Stop running a scheduled job."""
    scheduler.delete(caller, id)


@model_routes.get("/models")
def list_models(admin: IsAdmin, model_checker: _ModelChecker) -> Models:
    """The models in use, and whether each answers. It takes any key."""
    return model_checker.states(admin=admin)


@admin_routes.put("/models/{role}")
def choose_model(
    role: Role, body: ModelChoice, model_switcher: _ModelSwitcher, model_checker: _ModelChecker
) -> ModelState:
    """Use another model from now on, if it answers. A new embedder embeds every record again, in the background."""
    model_switcher.choose(role, body)
    return model_checker.state(role, admin=True)


@admin_routes.delete("/models/{role}")
def reset_model(role: Role, model_switcher: _ModelSwitcher, model_checker: _ModelChecker) -> ModelState:
    """Go back to the model that the service's environment names."""
    model_switcher.choose(role, None)
    return model_checker.state(role, admin=True)


@status_routes.get("/status")
def get_status(caller: Caller, spaces: _Spaces, status_service: _StatusService, scope: NameFilter = None) -> Status:
    """Count the caller's records, entities and facts, and the work still owed for them."""
    return status_service.status(caller, spaces.new.index, scope)


@status_routes.post("/retry")
def retry_failed(caller: Caller, workers: _Workers, scope: NameFilter = None) -> Retried:
    """Try all failed work again."""
    return status.retry_failed(caller, workers, scope)


@status_routes.get("/scopes")
def list_scopes(caller: Caller, paging: Paged) -> ScopePage:
    """The scopes that the key may read and that have been written to."""
    return status.list_scopes(caller, paging)


@status_routes.get("/access")
def get_access(caller: Caller) -> KeyLimits:
    """What this key may do, so that a client need offer nothing else."""
    access = caller.access
    scopes = access.everything().scopes
    return KeyLimits(
        owner=access.owner,
        name=access.name,
        scopes=None if scopes is None else list(scopes),
        read_only=access.read_only,
        scope_required=access.scope_required,
    )


@asynccontextmanager
async def _received_file(request: Request, settings: Settings) -> AsyncIterator[BinaryIO]:
    """Yield a body that is too large to hold in memory. It waits in the data folder, in a file with no name."""

    def append(piece: bytes) -> None:
        require_disk_space(settings.data)
        file.write(piece)

    limit = settings.max_import_bytes
    too_large = HTTPException(413, f"The file is over EVERWAS_MAX_IMPORT_BYTES, {limit:,}. Export one scope at a time.")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise too_large
    with tempfile.TemporaryFile(dir=settings.data) as file:
        try:
            async for piece in request.stream():
                if file.tell() + len(piece) > limit:
                    raise too_large
                await run_in_threadpool(append, piece)
        except ClientDisconnect:
            raise HTTPException(400, "The file did not arrive whole. Nothing was changed.") from None
        except OSError as error:
            raise Unavailable(f"The service cannot hold the file ({error.strerror}). Nothing was changed.") from error
        file.seek(0)
        yield file
