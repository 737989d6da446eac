"""The tools that store and change memories. Docstrings and field descriptions are what the model is told."""

import secrets
from contextlib import suppress
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from everwas import EverwasError, Forbidden, InvalidInput
from everwas.models.base import Importance, Kind, Redacting
from everwas.models.memories import MemoryReply
from everwas.selection import PERSONAL_SCOPE
from everwas_pipelines.kinds import detect_kind, is_personal
from everwas_pipelines.pack import one_line
from everwas_services.mcp.caller import Caller, MemoryId, WriteScope
from everwas_services.mcp.replies import block, index_entry, name

Pinned = Annotated[bool | None, Field(description="Tell every new session of it.")]

_AFFECTED_SHOWN = 20
_HANDOFF_CHARACTERS = 4000


async def remember(
    caller: Caller,
    text: Annotated[str, Field(description="One or two self-contained sentences. A decision keeps its reason.")],
    scope: WriteScope = None,
    kind: Annotated[Kind | None, Field(description="Detected if left out.")] = None,
    importance: Importance = 3,
    pinned: Pinned = None,
    open_item: Annotated[bool, Field(description="Something still to do. It stays until `close_item`.")] = False,
    occurred_at: Annotated[str | None, Field(description="An ISO 8601 date, if it was not just now.")] = None,
    supersedes: Annotated[list[str] | None, Field(description="Ids of memories that it replaces.")] = None,
) -> str:
    """Store a fact, decision, preference or open item for later sessions. What it replaces is retired, and kept as
    history. The reply says what it retired, repeats or conflicts with."""
    store = partial(
        caller.client.remember,
        text,
        kind=kind,
        importance=importance,
        pinned=bool(pinned),
        open_item=open_item,
        occurred_at=occurred_at,
        supersedes=supersedes or None,
    )
    reply = None
    if supersedes and not scope:
        scope = (await caller.client.memory(supersedes[0])).scope
    if caller.project and not (scope or open_item) and _is_personal(text, kind):
        with suppress(Forbidden):
            reply = await store(scope=PERSONAL_SCOPE)
    return await _outcome(caller, "Stored", reply or await store(scope=caller.writing(scope)))


async def update(
    caller: Caller,
    id: MemoryId,
    text: Annotated[str | None, Field(description="The whole corrected text.")] = None,
    kind: Kind | None = None,
    importance: Importance | None = None,
    pinned: Pinned = None,
    confirmed: Annotated[bool | None, Field(description="The user vouches for it; new sessions are told.")] = None,
) -> str:
    """Correct or confirm a memory. Its old wording stays in `history`. If it was right and things have changed
    since, `remember` the new state instead."""
    if all(each is None for each in (text, kind, importance, pinned, confirmed)):
        raise InvalidInput("Give something to change: text, kind, importance, pinned or confirmed.")
    reply = await caller.client.update(
        id, text=text, kind=kind, importance=importance, pinned=pinned, confirmed=confirmed
    )
    return await _outcome(caller, "Updated", reply)


async def merge(
    caller: Caller,
    ids: Annotated[list[str], Field(min_length=2, max_length=100)],
    text: Annotated[str | None, Field(description="The merged wording. By default, their texts joined.")] = None,
) -> str:
    """Make one memory of several in one scope. The originals are deleted, and the user can restore them."""
    return await _outcome(caller, "Merged into", await caller.client.merge(ids, text=text))


async def forget(
    caller: Caller,
    id: MemoryId,
    erase: Annotated[bool, Field(description="Remove it for good. Only if the user asks for that.")] = False,
) -> str:
    """Delete a memory that is wrong or unwanted. The user can restore it, unless it is erased."""
    await caller.client.forget(id, erase=erase)
    return "Erased for good." if erase else f"Forgotten. To undo: everwas memories restore {name(id)}"


async def feedback(
    caller: Caller, verdict: Literal["good", "bad"], ids: Annotated[list[str], Field(min_length=1, max_length=50)]
) -> str:
    """Say which hits helped, or misled. Later searches rank them higher or lower, and new sessions are told of a
    good memory. If a memory is wrong, `update` or `forget` it instead."""
    return f"Noted for {len((await caller.client.feedback(verdict, ids)).ratings)}."


async def close_item(
    caller: Caller, id: MemoryId, reason: Annotated[str | None, Field(description="How it ended.")] = None
) -> str:
    """Close an open item that is done or dropped, so that new sessions are no longer told of it."""
    return f"Closed [{(await caller.client.close_item(id, reason=reason)).id}]."


async def end_session(
    caller: Caller,
    summary: Annotated[str, Field(description="The task, what was done and decided, and where it stands.")],
    next: Annotated[list[str] | None, Field(description="Next steps. Each becomes an open item.")] = None,
    blockers: Annotated[list[str] | None, Field(description="Each becomes an open item.")] = None,
    artifacts: Annotated[list[str] | None, Field(description="Files, branches and links that matter.")] = None,
    session: Annotated[str | None, Field(description="The name from an earlier call, to revise it.")] = None,
    scope: WriteScope = None,
) -> str:
    """Save this session's summary and a handoff, for the next session or another agent. Call it when work ends
    or is passed on. `start_context` then tells of it."""
    session = session or f"mcp/{secrets.token_hex(6)}"
    lists = {"next": next or [], "blockers": blockers or [], "artifacts": artifacts or []}
    handoff = {"what": one_line(summary, _HANDOFF_CHARACTERS), **lists}
    ended = await caller.client.end_session(session, scope=caller.writing(scope), summary=summary, handoff=handoff)
    items = [index_entry(each, ended.session.scope) for each in ended.memories if each.open_item]
    saved = f"Saved as session {name(session)} in {name(ended.session.scope)}.{_redacted(ended)}"
    return f"{saved}\n{block(items)}" if items else saved


def _is_personal(text: str, kind: Kind | None) -> bool:
    return (kind or detect_kind(text)) == "preference" and is_personal(text)


async def _outcome(caller: Caller, verb: str, reply: MemoryReply) -> str:
    lead = "Already known as" if reply.outcome == "duplicate" else verb
    notes = [
        f"{lead} [{reply.memory.id}] in {name(reply.memory.scope)}.{_redacted(reply)}",
        reply.memory.superseded_by and f"The later memory {reply.memory.superseded_by} already replaces it.",
        not reply.judged and "It has yet to be compared with the other memories.",
        reply.retired and f"Retired: {' '.join(reply.retired[:_AFFECTED_SHOWN])}.",
        reply.conflicts and f"May conflict with: {' '.join(reply.conflicts[:_AFFECTED_SHOWN])}. Both still hold.",
    ]
    said = " ".join(note for note in notes if note)
    # The write has gone through, so failing to show these must not look like its failure.
    with suppress(EverwasError):
        if others := await caller.client.fetch([*reply.retired, *reply.conflicts][:_AFFECTED_SHOWN]):
            said += "\n" + block([index_entry(each, reply.memory.scope) for each in others])
    return said


def _redacted(reply: Redacting) -> str:
    return f" Secrets were redacted: {', '.join(reply.redacted)}." if reply.redacted else ""
