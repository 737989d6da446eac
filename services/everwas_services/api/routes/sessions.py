from typing import Annotated

from fastapi import Query

from everwas.models.base import Name
from everwas.models.sessions import (
    AppendInput,
    CompactInput,
    CompactReply,
    Eventful,
    EventPage,
    MessagePage,
    MessagesReply,
    Prompt,
    PromptInput,
    SessionPage,
    Snapshot,
    SyncInput,
    Tokens,
)
from everwas_services.api.gate import At, Caller, NameFilter, Paged, Wired, router
from everwas_services.sessions import appending, log

routes = router("sessions")


@routes.get("/sessions")
def list_sessions(caller: Caller, paging: Paged, scope: NameFilter = None) -> SessionPage:
    """The most recently active first."""
    return log.listed(caller, scope, paging)


@routes.post("/sessions/{id:path}/messages", status_code=202)
def add_messages(id: Name, body: AppendInput, caller: Caller) -> MessagesReply:
    """Append chat messages to a session, making it if need be."""
    return appending.append(caller, id, body)


@routes.post("/sessions/{id:path}/sync", status_code=202)
def sync_messages(id: Name, body: SyncInput, caller: Caller) -> MessagesReply:
    """Append those of the messages that are new. An edited or regenerated turn starts a branch."""
    return appending.sync(caller, id, body)


@routes.get("/sessions/{id:path}/messages")
def list_messages(id: Name, caller: Caller, paging: Paged, moment: At, scope: NameFilter = None) -> MessagePage:
    """A session's history, oldest first. `include_retired` adds the branches that were left behind."""
    return log.history(caller, id, scope, paging, moment)


@routes.delete("/sessions/{id:path}/messages")
def clear_session(id: Name, caller: Caller, scope: NameFilter = None) -> Eventful:
    """Empty a session. Its messages can still be read with `known_at`."""
    return log.clear(caller, id, scope)


@routes.post("/sessions/{id:path}/prompt")
def get_prompt(id: Name, body: PromptInput, caller: Caller, services: Wired) -> Prompt:
    """The history, ready for a model, and compacted if need be."""
    if body.messages:
        services.limits.admit_more(caller)
    return services.prompter.prompt(caller, id, body)


@routes.post("/sessions/{id:path}/compact")
def compact_session(id: Name, body: CompactInput, caller: Caller, services: Wired) -> CompactReply:
    """Summarise the older turns in a checkpoint. The log stays as it is."""
    return services.prompter.compact(caller, id, body)


@routes.get("/sessions/{id:path}/events")
def list_events(id: Name, caller: Caller, paging: Paged, scope: NameFilter = None) -> EventPage:
    """Oldest first."""
    return log.events(caller, id, scope, paging)


@routes.get("/sessions/{id:path}/snapshot")
def get_snapshot(
    id: Name,
    caller: Caller,
    services: Wired,
    scope: NameFilter = None,
    max_tokens: Annotated[Tokens | None, Query()] = None,
) -> Snapshot:
    """A session's messages, prompt, checkpoints and events. It changes nothing."""
    return services.prompter.snapshot(caller, id, scope, max_tokens)
