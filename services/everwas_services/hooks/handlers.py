"""What each event leads to."""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from everwas.errors import EverwasError
from everwas_services import workspace
from everwas_services.hooks import recall, service, spool
from everwas_services.hooks.capture import capture, turned_off
from everwas_services.hooks.cursor import Cursor
from everwas_services.hooks.delivery import deliver
from everwas_services.hooks.events import CAPTURING, Event
from everwas_services.hooks.service import Refused, Service

_MOST_BYTES = 4 << 20
_CATCH_UP_SECONDS = 0.4
_DELIVERY_SECONDS = 0.7


class Outcome(NamedTuple):
    context: str = ""
    """For the model."""
    notice: str = ""
    """For the user."""
    unfinished: bool = False
    """Whether work is left for a process in the background."""


def handle(event: Event, until: float) -> Outcome:
    if event.agent_id:
        return Outcome()
    if event.hook_event_name in CAPTURING:
        return _send(event)
    query = recall.query_of(event.prompt) if event.hook_event_name == "UserPromptSubmit" else None
    if not (query or event.hook_event_name == "SessionStart") or not (found := _workspace(event)):
        return Outcome()
    if found.alias:
        # A key that is limited to some scopes may be refused this one.
        with suppress(Refused):
            return _recall(event, query, [*found.scopes, found.alias], until)
    return _recall(event, query, found.scopes, until)


def _recall(event: Event, query: str | None, scopes: list[str], until: float) -> Outcome:
    if query is None:
        return _start(event, scopes, until)
    return Outcome(recall.bearing_on(event, query, Service.find(), scopes, _left(until)), unfinished=_backlog())


def _send(event: Event) -> Outcome:
    """To the spool first, since Claude Code may kill a hook at any moment."""
    names = service.names()
    captured = capture(event, names[0], _MOST_BYTES)
    with suppress(EverwasError):
        deliver(Service.find(), names, _DELIVERY_SECONDS)
    return Outcome(unfinished=not captured or bool(spool.queued(names) or spool.unredacted()))


def _start(event: Event, scopes: list[str], until: float) -> Outcome:
    found = Service.find()
    # What the last session left behind belongs in this one's context.
    with suppress(EverwasError, OSError):
        deliver(found, service.names(), _CATCH_UP_SECONDS)
    context = recall.start_context(event, found, scopes, _left(until))
    return Outcome(context, _trouble(), _backlog())


def _workspace(event: Event) -> workspace.Workspace | None:
    """None where Everwas is off."""
    cursor = Cursor()
    with suppress(OSError):
        cursor = Cursor.of(event.transcript)
    return None if turned_off(event, cursor) else workspace.find(Path(cursor.cwd or event.cwd))


def _backlog() -> bool:
    with suppress(OSError):
        return spool.waiting() > 0 and bool(spool.queued(service.names()) or spool.unredacted())
    return False


def _trouble() -> str:
    with suppress(OSError):
        if spool.full():
            return "Everwas's spool is full, so sessions are not being saved. See `everwas spool`."
        if spool.refused():
            return "Everwas refused part of an earlier session. `everwas spool` says why."
    return ""


def _left(until: float) -> float:
    return max(until - time.monotonic(), 0.05)
