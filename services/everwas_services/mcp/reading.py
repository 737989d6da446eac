"""The tools that only read. Docstrings and field descriptions are what the model is told."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from everwas import Forbidden, Memory
from everwas.days import day_here
from everwas.selection import PERSONAL_SCOPE
from everwas_services.mcp.caller import Caller, MemoryId, ReadScope
from everwas_services.mcp.replies import (
    MAX_TOKENS,
    block,
    full_entry,
    handoff_entry,
    heading,
    index_entry,
    quoted,
)

T = TypeVar("T")

Limit = Annotated[int, Field(ge=1, le=50)]

_TEXT_TOKENS = MAX_TOKENS * 3 // 4
_CODE_TOKENS = 200
_VERSION_TOKENS = 400


async def start_context(caller: Caller, scope: ReadScope = None) -> str:
    """Get what a new session should know: recent sessions, open items with their ids, and confirmed knowledge.
    Call it once at the start, unless an <everwas-context> block is already there."""
    context = await caller.client.start_context(caller.reading(scope))
    return context.text or "Nothing has carried over yet."


async def search(
    caller: Caller,
    query: Annotated[str, Field(description="A question or topic, in plain words.")],
    scope: ReadScope = None,
    as_of: Annotated[str | None, Field(description="An ISO 8601 date: what was true then, rather than now.")] = None,
    include_retired: Annotated[bool, Field(description="Also what no longer holds.")] = False,
    limit: Limit = 10,
) -> str:
    """Search memories, past conversations and documents, by meaning and keyword. Use it before asking the user
    something they may have said, or revisiting a decision. Gives the closest hits, which may not be relevant:
    an id, a date and one line each. `fetch` gives whole texts."""
    reply = await caller.client.search(
        query, scope=caller.reading(scope), as_of=as_of, include_retired=include_retired, limit=limit
    )
    found = block([index_entry(hit, caller.project) for hit in reply.hits]) if reply.hits else "Nothing was found."
    return found + _degraded(reply.degraded)


async def search_code(
    caller: Caller,
    query: Annotated[str, Field(description="What the code does, in plain words, or a symbol's name.")],
    scope: ReadScope = None,
    limit: Limit | None = None,
) -> str:
    """Search indexed source code. Gives each hit's path, lines, symbol and first lines, as of the last indexing."""
    reply = await caller.client.search(
        query, scope=caller.reading(scope), types=["code"], collection=await caller.repositories(scope), limit=limit
    )
    if not reply.hits:
        return "No code was found. `overview` shows what is indexed; `everwas code index DIR` adds a repository."
    return block([full_entry(hit, caller.project, _CODE_TOKENS) for hit in reply.hits]) + _degraded(reply.degraded)


async def fetch(
    caller: Caller,
    ids: Annotated[list[str], Field(min_length=1, max_length=20)],
    offset: Annotated[int, Field(ge=0, description="Where to go on in a text that was cut short.")] = 0,
) -> str:
    """Read whole records, by the ids that other tools gave."""
    records = await caller.client.fetch(dict.fromkeys(ids))
    return block([full_entry(each, caller.project, _TEXT_TOKENS // len(records), offset) for each in records])


async def history(caller: Caller, id: MemoryId) -> str:
    """Show how a memory changed: what it replaced, what replaced it and why, and its earlier wordings."""
    past = await caller.client.history(id)
    entries = [_with_reason(each, caller.project) for each in reversed(past.chain)]
    wordings = {each.text: each for each in reversed(past.versions) if each.text != past.versions[-1].text}
    entries += [
        f"Earlier wording, {day_here(each.recorded_at)}: {full_entry(each, caller.project, _VERSION_TOKENS)}"
        for each in wordings.values()
    ]
    entries += [f"Restated: {heading(each, caller.project)}" for each in past.duplicates]
    return block(entries)


async def recent(
    caller: Caller,
    what: Literal["memories", "open_items", "handoffs"] = "memories",
    scope: ReadScope = None,
    category: Annotated[str | None, Field(description="Only the memories in this category.")] = None,
    limit: Limit = 10,
) -> str:
    """List the newest memories, open items or handoffs. To take over earlier work, read the latest handoff."""
    if what == "handoffs":
        entries = list(map(handoff_entry, await first(caller.client.handoffs(caller.reading_one(scope)), limit)))
    else:
        memories = await _newest(caller, scope, category, limit, open_items=what == "open_items")
        entries = [index_entry(each, caller.project) for each in memories]
    return block(entries) if entries else f"There are no {what.replace('_', ' ')}."


async def first(items: AsyncIterator[T], limit: int) -> list[T]:
    taken = []
    async for item in items:
        taken.append(item)
        if len(taken) == limit:
            break
    return taken


async def _newest(
    caller: Caller, scope: str | None, category: str | None, limit: int, *, open_items: bool
) -> list[Memory]:
    async def of(one: str | None) -> list[Memory]:
        return await first(caller.client.memories(scope=one, category=category, open_items=open_items), limit)

    found = await of(named := caller.reading_one(scope))
    if named:
        with suppress(Forbidden):
            found += await of(PERSONAL_SCOPE)
        found = sorted({each.id: each for each in found}.values(), key=lambda each: each.recorded_at, reverse=True)
    return found[:limit]


def _with_reason(memory: Memory, project: str | None) -> str:
    entry = full_entry(memory, project, _VERSION_TOKENS)
    return f"{entry}\nRetired because:\n{quoted(memory.reason)}" if memory.reason else entry


def _degraded(channels: list[str]) -> str:
    return f"\nHits may be missing: {' and '.join(channels)} search is unavailable." if channels else ""
