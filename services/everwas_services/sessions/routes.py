"""The routes for sessions, prompts, handoffs, profiles and working memory."""

from typing import Annotated

from fastapi import Query, Response
from pydantic import TypeAdapter, ValidationError

from everwas.days import as_of_time
from everwas.errors import InvalidInput
from everwas.models.base import LocalTime, Metadata, Name, Share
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
from everwas.models.profile import Profile
from everwas.models.sessions import (
    AppendInput,
    CompactInput,
    CompactReply,
    EventPage,
    MessagePage,
    MessagesReply,
    Prompt,
    PromptInput,
    ReplyWithEvents,
    SessionPage,
    Snapshot,
    SyncInput,
    Tokens,
)
from everwas_services.access.gate import AtMoment, Caller, NameFilter, Paged, part, router
from everwas_services.jobs.workers import Workers
from everwas_services.limits import Limits
from everwas_services.memories import profile
from everwas_services.sessions import handoffs, messages, service
from everwas_services.sessions.handoffs import WorkingMemoryService
from everwas_services.sessions.prompts import PromptService

_Limits = Annotated[Limits, part(Limits)]
_PromptService = Annotated[PromptService, part(PromptService)]
_Workers = Annotated[Workers, part(Workers)]
_WorkingMemoryService = Annotated[WorkingMemoryService, part(WorkingMemoryService)]

routes = router("sessions")


@routes.get("/sessions")
def list_sessions(caller: Caller, paging: Paged, scope: NameFilter = None) -> SessionPage:
    """The most recently active first."""
    return service.list_sessions(caller, scope, paging)


@routes.post("/sessions/{id:path}/messages", status_code=202)
def add_messages(id: Name, body: AppendInput, caller: Caller) -> MessagesReply:
    """Append chat messages to a session, making it if need be."""
    return messages.append(caller, id, body)


@routes.post("/sessions/{id:path}/sync", status_code=202)
def sync_messages(id: Name, body: SyncInput, caller: Caller) -> MessagesReply:
    """Append those of the messages that are new. An edited or regenerated turn starts a branch."""
    return messages.sync(caller, id, body)


@routes.get("/sessions/{id:path}/messages")
def list_messages(id: Name, caller: Caller, paging: Paged, moment: AtMoment, scope: NameFilter = None) -> MessagePage:
    """A session's history, oldest first. `include_retired` adds the branches that were left behind."""
    return service.list_messages(caller, id, scope, paging, moment)


@routes.delete("/sessions/{id:path}/messages")
def clear_session(id: Name, caller: Caller, workers: _Workers, scope: NameFilter = None) -> ReplyWithEvents:
    """Empty a session. Its messages can still be read with `known_at`."""
    return service.clear_session(caller, workers, id, scope)


@routes.post("/sessions/{id:path}/prompt")
def get_prompt(id: Name, body: PromptInput, caller: Caller, limits: _Limits, prompts: _PromptService) -> Prompt:
    """The history, ready for a model, and compacted if need be."""
    if body.messages:
        limits.admit_write(caller)
    return prompts.prompt(caller, id, body)


@routes.post("/sessions/{id:path}/compact")
def compact_session(id: Name, body: CompactInput, caller: Caller, prompts: _PromptService) -> CompactReply:
    """Summarise the older turns in a checkpoint. The log stays as it is."""
    return prompts.compact(caller, id, body)


@routes.get("/sessions/{id:path}/events")
def list_events(id: Name, caller: Caller, paging: Paged, scope: NameFilter = None) -> EventPage:
    """What has happened to a session, oldest first."""
    return service.list_events(caller, id, scope, paging)


@routes.get("/sessions/{id:path}/snapshot")
def get_snapshot(
    id: Name,
    caller: Caller,
    prompts: _PromptService,
    scope: NameFilter = None,
    max_tokens: Annotated[Tokens | None, Query()] = None,
) -> Snapshot:
    """A session's messages, prompt, checkpoints and events. It changes nothing."""
    return prompts.snapshot(caller, id, scope, max_tokens)


handoff_routes = router("continuity")


@handoff_routes.get("/profile")
def get_profile(
    caller: Caller,
    prompts: _PromptService,
    scope: Annotated[list[Name] | None, Query(max_length=1000, description="Repeatable. By default, all.")] = None,
    subject: Annotated[Name | None, Query(description="A person's or system's name. By default, the key's.")] = None,
    as_of: Annotated[LocalTime | None, Query(description="Read what was true then.")] = None,
    max_tokens: Annotated[int, Query(ge=50, le=100_000, description="A hard cap on `text`.")] = 4000,
    tag: Annotated[list[Name] | None, Query(max_length=200, description="A tag that memories must have.")] = None,
    metadata: Annotated[str, Query(description="A JSON object of values that their metadata must have.")] = "{}",
) -> Profile:
    """What holds about someone, by topic: what they said of themselves, and what others said of their name.

    States, changes, standing instructions and coming plans go first, and one-off events as room allows.
    """
    try:
        wanted = TypeAdapter(Metadata).validate_json(metadata)
    except ValidationError:
        raise InvalidInput('metadata: give a JSON object, such as {"user_id": "7"}.') from None
    request = profile.ProfileRequest(
        subject, scope, as_of_time(as_of, caller.utc_offset), max_tokens, tag or (), wanted
    )
    return profile.get_profile(caller, prompts.count, request)


@handoff_routes.post("/context")
def start_context(body: StartInput, caller: Caller, prompts: _PromptService) -> StartContext:
    """What a new session should know: the user's profile, standing instructions, recent sessions and open items."""
    return service.start_context(caller, prompts.count, prompts.reader, body)


@handoff_routes.post(
    "/sessions/{id:path}/end", responses={202: {"model": Distilled, "description": "Some work is still owed."}}
)
def end_session(id: Name, body: EndInput, caller: Caller, workers: _Workers, response: Response) -> Distilled:
    """Distil what is new in a session into its summary and its handoff, and list the memories that it has left."""
    reply, done = service.end_session(caller, workers, id, body)
    response.status_code = 200 if done else 202
    return reply


@handoff_routes.post("/handoffs", status_code=201)
def create_handoff(body: HandoffInput, caller: Caller, workers: _Workers) -> Handoff:
    """Say where a session's work stands."""
    return handoffs.create_handoff(caller, workers, body)


@handoff_routes.get("/handoffs")
def list_handoffs(caller: Caller, paging: Paged, scope: NameFilter = None, session: NameFilter = None) -> HandoffPage:
    """Each session's handoff, newest first."""
    return handoffs.list_handoffs(caller, scope, session, paging)


@handoff_routes.get("/handoffs/latest")
def latest_handoff(caller: Caller, scope: NameFilter = None) -> Handoff:
    """The newest handoff."""
    return handoffs.latest_handoff(caller, scope)


@handoff_routes.post("/handoffs/cleanup")
def clean_up_handoffs(body: CleanUpInput, caller: Caller) -> CleanedUp:
    """Remove all but a scope's newest handoffs. Their open items stay."""
    return handoffs.clean_up_handoffs(caller, body)


@handoff_routes.post("/working-memory", status_code=201)
def push_note(body: NoteInput, caller: Caller, working_memory: _WorkingMemoryService) -> WorkingMemory:
    """Add a note. When the buffer is full, the least important goes, then the oldest."""
    return working_memory.push(caller, body)


@handoff_routes.get("/working-memory")
def read_notes(
    caller: Caller,
    working_memory: _WorkingMemoryService,
    scope: NameFilter = None,
    min_importance: Annotated[Share, Query()] = 0,
) -> WorkingMemory:
    """A scope's notes, the most important first."""
    return working_memory.read(caller, scope, min_importance)


@handoff_routes.delete("/working-memory")
def flush_notes(caller: Caller, working_memory: _WorkingMemoryService, scope: NameFilter = None) -> WorkingMemory:
    """Empty the buffer. `evicted` has what was there."""
    return working_memory.flush(caller, scope)


@handoff_routes.post("/working-memory/load")
def load_handoff(
    caller: Caller, working_memory: _WorkingMemoryService, scope: NameFilter = None, session: NameFilter = None
) -> WorkingMemory:
    """Push the scope's newest handoff, or that of one session."""
    return working_memory.load(caller, scope, session)
