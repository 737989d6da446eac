"""The tools for scopes, categories and the code index. Docstrings and descriptions are what the model is told."""

from typing import Annotated

from pydantic import Field

from everwas import InvalidInput
from everwas.models.code import Reindexed, Repository
from everwas_pipelines.pack import one_line
from everwas_services.mcp.caller import Caller, ReadScope, WriteScope
from everwas_services.mcp.reading import first
from everwas_services.mcp.replies import block, name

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
