from typing import Annotated

from fastapi import Query, Response

from everwas.models.base import Name, Share
from everwas.models.handoffs import (
    CleanedUp,
    CleanUpInput,
    Distilled,
    EndInput,
    Handoff,
    HandoffInput,
    HandoffPage,
    NoteInput,
    StartContext,
    StartInput,
    WorkingMemory,
)
from everwas_services.api.gate import Caller, NameFilter, Paged, Wired, router
from everwas_services.sessions import ending, handoffs, starting

routes = router("continuity")


@routes.post("/context")
def start_context(body: StartInput, caller: Caller, services: Wired) -> StartContext:
    """What a new session should know: recent sessions, confirmed knowledge and open items."""
    return starting.start(caller, services.prompter.count, body)


@routes.post(
    "/sessions/{id:path}/end", responses={202: {"model": Distilled, "description": "Some work is still owed."}}
)
def end_session(id: Name, body: EndInput, caller: Caller, services: Wired, response: Response) -> Distilled:
    """Distil what is new in a session into its summary, its handoff and durable memories."""
    reply, done = ending.end(caller, services.workers, id, body)
    response.status_code = 200 if done else 202
    return reply


@routes.post("/handoffs", status_code=201)
def create_handoff(body: HandoffInput, caller: Caller, services: Wired) -> Handoff:
    """Say where a session's work stands."""
    return handoffs.create(caller, services.workers, body)


@routes.get("/handoffs")
def list_handoffs(caller: Caller, paging: Paged, scope: NameFilter = None, session: NameFilter = None) -> HandoffPage:
    """Each session's handoff, newest first."""
    return handoffs.listed(caller, scope, session, paging)


@routes.get("/handoffs/latest")
def latest_handoff(caller: Caller, scope: NameFilter = None) -> Handoff:
    return handoffs.latest(caller, scope)


@routes.post("/handoffs/cleanup")
def clean_up_handoffs(body: CleanUpInput, caller: Caller) -> CleanedUp:
    """Remove all but a scope's newest handoffs. Their open items stay."""
    return handoffs.clean_up(caller, body)


@routes.post("/working-memory", status_code=201)
def push_note(body: NoteInput, caller: Caller, services: Wired) -> WorkingMemory:
    """Add a note. When the buffer is full, the least important goes, then the oldest."""
    return services.working.push(caller, body)


@routes.get("/working-memory")
def read_notes(
    caller: Caller, services: Wired, scope: NameFilter = None, min_importance: Annotated[Share, Query()] = 0
) -> WorkingMemory:
    return services.working.read(caller, scope, min_importance)


@routes.delete("/working-memory")
def flush_notes(caller: Caller, services: Wired, scope: NameFilter = None) -> WorkingMemory:
    """Empty the buffer. `evicted` has what was there."""
    return services.working.flush(caller, scope)


@routes.post("/working-memory/load")
def load_handoff(
    caller: Caller, services: Wired, scope: NameFilter = None, session: NameFilter = None
) -> WorkingMemory:
    """Push the scope's newest handoff, or that of one session."""
    return services.working.load(caller, scope, session)
