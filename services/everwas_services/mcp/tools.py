"""The MCP tools. Their docstrings and field descriptions are what the model is told."""

import secrets
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from everwas import AsyncClient, Memory
from everwas.days import day_here
from everwas.errors import EverwasError, Forbidden, InvalidInput
from everwas.models.base import Importance, Kind, Redacting
from everwas.models.code import Reindexed, Repository
from everwas.models.memories import MemoryReply
from everwas.selection import PERSONAL_SCOPE
from everwas_pipelines.kinds import detect_kind, is_personal
from everwas_pipelines.pack import one_line
from everwas_services.code.files import without_other_worktrees
from everwas_services.mcp.replies import (
    MAX_TOKENS,
    block,
    full_entry,
    handoff_entry,
    heading,
    index_entry,
    name,
    quoted,
)

# Who is calling a tool, and which scopes they mean when they name none.


EVERY_SCOPE = "*"

ReadScope = Annotated[str | None, Field(description='Another scope than the default, or "*" for all.')]
WriteScope = Annotated[str | None, Field(description='Another scope than the default. "@me" is the user\'s own.')]
MemoryId = Annotated[str, Field(description="The memory's id.")]


@dataclass(frozen=True)
class Caller:
    client: AsyncClient
    project: str | None = None
    """The scope of the folder being worked in, if there is one."""
    fallback: str | None = PERSONAL_SCOPE
    """Where writes go without a project. If None, they must name a scope."""
    alias: str | None = None
    """Another name that the project's records have been stored under."""
    folder: Path | None = None
    """The project's, if it is on this machine."""

    def reading_one(self, scope: str | None) -> str | None:
        """None is all that the key may read."""
        return None if scope == EVERY_SCOPE else scope or self.project

    def reading(self, scope: str | None) -> list[str] | None:
        """With the personal scope, which the service leaves out if the key may not read it."""
        named = self.reading_one(scope)
        alias = [self.alias] if self.alias and named == self.project else []
        return list(dict.fromkeys([named, PERSONAL_SCOPE, *alias])) if named else None

    async def repositories(self, scope: str | None) -> list[str] | None:
        """The code indexes to search, if not all: other worktrees hold other versions of the project's files."""
        if not self.folder or self.reading_one(scope) != self.project:
            return None
        names = {each.name async for each in self.client.repositories(self.project)}
        return without_other_worktrees(names, self.folder)

    def writing(self, scope: str | None) -> str:
        chosen = scope or self.project or self.fallback
        if chosen is None or chosen == EVERY_SCOPE:
            raise InvalidInput("Name one `scope` to write to. The `overview` tool lists those in use.")
        return chosen


# The tools that only read. Docstrings and field descriptions are what the model is told.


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


# The tools that store and change memories. Docstrings and field descriptions are what the model is told.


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


# The tools for scopes, categories and the code index. Docstrings and descriptions are what the model is told.


_LISTED = 100


async def overview(caller: Caller, scope: ReadScope = None) -> str:
    """Show the default scope, the other scopes, the categories, and the status of the index and of each indexed
    repository."""
    client, one = caller.client, caller.reading_one(scope)
    status, scopes = await client.status(one), await first(client.scopes(), _LISTED + 1)
    writes = caller.project or caller.fallback
    lines = [
        f"Default scope: {name(writes)}." if writes else "There is no default scope: name one.",
        f"Searches cover {'it and @me' if caller.project else 'every scope'}, unless they name one.",
        f"In {name(one or 'all scopes')}: {status.records} records,",
        "the index cannot be reached," if status.indexed is None else f"{status.indexed} indexed,",
        f"{status.pending} steps pending, {status.failed} failed.",
    ]
    entries = [_repository(each) for each in await first(client.repositories(one), _LISTED)]
    entries += [f"Scope {name(each.name)}" for each in scopes[:_LISTED]] + ["More scopes…"] * (len(scopes) > _LISTED)
    entries += [
        f"Category {name(each.name)}, in {name(each.scope)}, {each.memories} memories\n> {one_line(each.description)}"
        async for each in client.categories(one)
    ]
    return "\n".join([" ".join(lines), *([block(entries)] if entries else [])])


async def categorise(
    caller: Caller,
    category: Annotated[str | None, Field(description="Its name. Left out, `ids` become unsorted.")] = None,
    description: Annotated[str | None, Field(description="What belongs in it. Creates or redefines it.")] = None,
    ids: Annotated[list[str] | None, Field(max_length=50, description="Memories to put in it.")] = None,
    scope: WriteScope = None,
) -> str:
    """Move memories to a category, or define one. Without `ids`, the scope's memories are sorted again by the
    categories' descriptions, except those that were placed by id. `overview` lists the categories."""
    if description and not category:
        raise InvalidInput("Give the `category` that this description is for.")
    # Every id is looked up first, so that a wrong one changes nothing.
    memories = [await caller.client.memory(id) for id in dict.fromkeys(ids or ())]
    if len(homes := {each.scope for each in memories}) > 1:
        raise InvalidInput("A category belongs to one scope, and these memories are in several. Call once for each.")
    home = homes.pop() if homes else caller.writing(scope)
    if category:
        await _define(caller, home, category, description)
    for each in memories:
        await caller.client.update(each.id, category=category)
    if memories:
        return f"Memories now {f'in {name(category)}' if category else 'unsorted'}: {len(memories)}."
    queued = (await caller.client.sort_memories(scope=home, which="automatic")).queued
    return f"Memories in {name(home)} being sorted again, in the background: {queued}."


async def reindex(
    caller: Caller,
    repository: Annotated[str | None, Field(description="Its name or folder. By default, all.")] = None,
    full: Annotated[bool, Field(description="Also the files that have not changed.")] = False,
) -> str:
    """Bring the code index up to date, for folders that the service's operator has registered. Needs the admin
    key. For any other folder, run `everwas code index DIR`."""
    folders = await caller.client.reindex(repository, full=full)
    return block(list(map(_reindexed, folders))) if folders else "No folder is registered with the service."


async def _define(caller: Caller, scope: str, category: str, description: str | None) -> None:
    known = {each.name.casefold(): each async for each in caller.client.categories(scope)}
    found = known.get(category.casefold())
    if found and description:
        await caller.client.update_category(found.id, description=description)
    elif description:
        await caller.client.create_category(category, description, scope=scope)
    elif not found:
        raise InvalidInput(f"The scope {scope!r} has no category {category!r}. Give a `description` to create it.")


def _repository(repository: Repository) -> str:
    notes = [
        f"Repository {name(repository.name)}, in {name(repository.scope)}: {repository.files} files",
        f"{repository.chunks} chunks",
        repository.pending and f"{repository.pending} pending",
        repository.failed and f"{repository.failed} failed",
        f"last indexed {repository.indexed_at:%Y-%m-%d %H:%M} UTC" if repository.indexed_at else "never fully indexed",
        repository.watched and "watched for changes",
        f"model {name(repository.model or 'none')}",
    ]
    return ", ".join(note for note in notes if note)


def _reindexed(folder: Reindexed) -> str:
    counts = f"{folder.added} added, {folder.updated} updated, {folder.deleted} deleted, {folder.unchanged} unchanged"
    outcome = f"failed\n> {one_line(folder.error, 500)}" if folder.error else f"files {counts}"
    return f"Repository {name(folder.name)}, in {name(folder.scope)}: {outcome}"
