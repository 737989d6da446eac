"""`everwas memories`."""

import sys
from typing import Annotated, cast

import typer

from everwas import Client
from everwas.errors import InvalidInput
from everwas.models.base import Kind
from everwas.models.memories import LinkType
from everwas_pipelines.pack import one_line
from everwas_services.cli import batches, options
from everwas_services.cli.help import Command, Group
from everwas_services.cli.names import note_unknown
from everwas_services.cli.options import MemoryId
from everwas_services.cli.outcomes import judging, retirement, show_outcome, show_outcomes
from everwas_services.cli.output import AsJson, show, show_json, show_list
from everwas_services.cli.records import brief, in_full, link_line, second, summary

commands = typer.Typer(cls=Group, help="List, correct, retire and link memories.", no_args_is_help=True)

Target = Annotated[str, typer.Argument(metavar="TARGET", help="The id of the memory that the link points to.")]
LinkName = Annotated[
    str,
    typer.Option(
        "--type", metavar="TYPE", help="related_to, leads_to, supports, derived_from, contradicts or supersedes."
    ),
]


@commands.command("list", cls=Command)
def list_memories(
    scope: options.AnyScope = None,
    kind: options.KindName = None,
    category: options.CategoryName = None,
    unsorted: Annotated[bool, typer.Option("--unsorted", help="Only those in no category.")] = False,
    deleted: Annotated[bool, typer.Option("--deleted", help="Only those that can be restored.")] = False,
    open_items: Annotated[bool, typer.Option("--open-items", help="Only what is still to be done.")] = False,
    archived: Annotated[bool, typer.Option("--archived", help="Only those that have decayed.")] = False,
    as_of: options.AsOf = None,
    known_at: options.KnownAt = None,
    include_retired: options.IncludeRetired = False,
    limit: options.Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List memories, the most recently stored first."""
    with Client() as client:
        found = client.memories(
            scope=scope,
            kind=cast(Kind | None, kind),
            category=category,
            unsorted=unsorted,
            deleted=deleted,
            open_items=open_items,
            archived=archived,
            as_of=as_of,
            known_at=known_at,
            include_retired=include_retired,
        )
        if not show_list("memories", found, summary, as_json, limit) and scope:
            note_unknown(client, [scope])


@commands.command("show", cls=Command)
def show_memory(id: MemoryId, known_at: options.KnownAt = None, as_json: AsJson = False) -> None:
    """Show a memory in full, with its links."""
    with Client() as client:
        memory, links = client.memory(id, known_at=known_at), client.links(id, known_at=known_at)
    lines = [in_full(memory), *(f"{'link':13}{link_line(link)}" for link in links)]
    show({**dict(memory), "links": links}, "\n".join(lines), as_json)


@commands.command(cls=Command)
def history(id: MemoryId, as_json: AsJson = False) -> None:
    """Show what a memory replaced and was replaced by, its versions and its duplicates."""
    with Client() as client:
        past = client.history(id)
    lines = ["Over time:", *map(summary, past.chain), "\nVersions:"]
    lines += [f"{each.version}. {second(each.recorded_at)}  {one_line(each.text)}" for each in past.versions]
    if past.duplicates:
        lines += ["\nDuplicates:", *map(summary, past.duplicates)]
    show(past, "\n".join(lines), as_json)


@commands.command(cls=Command)
def add(
    file: Annotated[str | None, typer.Argument(metavar="FILE", help="By default, or with -, standard input.")] = None,
    scope: options.OneScope = None,
    jsonl: Annotated[
        bool | None, typer.Option("--jsonl/--lines", help="By default, told from its name and first line.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Store many memories: one a line, or JSON Lines. If any line is bad, none is stored."""
    if file is None and sys.stdin.isatty():
        raise InvalidInput("Name a file, or pipe the memories in. To type them, give - as the file.")
    memories = batches.read_memories(file or "-", jsonl=jsonl)
    with Client() as client:
        with judging():
            reply = batches.store_memories(client, memories, options.scope_or_workspace(scope))
        if as_json:
            show_json(reply)
        else:
            show_outcomes(client, reply)


@commands.command(cls=Command)
def update(
    id: MemoryId,
    text: Annotated[str | None, typer.Option("--text", metavar="TEXT", help="What it should have said.")] = None,
    occurred_at: options.OccurredAt = None,
    kind: options.KindName = None,
    importance: options.Importance = None,
    confidence: options.Confidence = None,
    valence: options.ValenceName = None,
    pinned: options.Pinned = None,
    ongoing: options.Ongoing = None,
    category: options.CategoryName = None,
    no_category: Annotated[bool, typer.Option("--no-category", help="Take it out of its category.")] = False,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", metavar="TAG", help="Replaces its tags. Repeatable.")
    ] = None,
    no_tags: Annotated[bool, typer.Option("--no-tags", help="Remove its tags.")] = False,
    metadata: options.Metadata = None,
    as_json: AsJson = False,
) -> None:
    """Correct a memory, keeping its old version. For something that has changed since, use `remember`."""
    if (no_category and category is not None) or (no_tags and tags):
        raise InvalidInput("Give --category or --no-category, and --tag or --no-tags, but not both.")
    fields = options.given(
        text=text,
        occurred_at=occurred_at,
        kind=kind,
        importance=importance,
        confidence=confidence,
        valence=valence,
        pinned=pinned,
        ongoing=ongoing,
        category=category,
        tags=[] if no_tags else tags,
        metadata=options.json_object(metadata),
    )
    if no_category:
        fields["category"] = None
    if not fields:
        raise InvalidInput("Say what to change, as with --text or --importance.")
    with Client() as client:
        with judging():
            reply = client.update(id, **fields)
        show_outcome(client, reply, "Updated", as_json)


@commands.command(cls=Command)
def merge(
    ids: Annotated[list[str], typer.Argument(metavar="ID", help="Two or more memories.")],
    text: Annotated[
        str | None, typer.Option("--text", metavar="TEXT", help="By default, their texts in this order.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make one memory of several. They are deleted, and can be restored."""
    with Client() as client:
        with judging():
            reply = client.merge(ids, text=text)
        show_outcome(client, reply, "Merged into", as_json)


@commands.command(cls=Command)
def delete(
    id: MemoryId,
    erase: Annotated[bool, typer.Option("--erase", help="Remove it for good, with its history.")] = False,
    as_json: AsJson = False,
) -> None:
    """Take a memory out of search. What it replaced holds again."""
    with Client() as client:
        client.forget(id, erase=erase)
    words = f"Erased [{id}] for good." if erase else f"Deleted [{id}]\n   To undo: everwas memories restore {id}"
    show({"deleted": id, "erased": erase}, words, as_json)


@commands.command(cls=Command)
def restore(id: MemoryId, as_json: AsJson = False) -> None:
    """Undo a deletion."""
    with Client() as client:
        with judging():
            reply = client.restore(id)
        show_outcome(client, reply, "Restored", as_json)


@commands.command(cls=Command)
def confirm(id: MemoryId, as_json: AsJson = False) -> None:
    """Vouch for a memory, so that every new session is told of it."""
    with Client() as client:
        memory = client.confirm(id)
    show(memory, f"Confirmed {brief(memory)}", as_json)


@commands.command(cls=Command)
def close(id: MemoryId, reason: options.Why = None, as_json: AsJson = False) -> None:
    """Close an open item. `reinstate` opens it again."""
    with Client() as client:
        memory = client.close_item(id, reason=reason)
    show(memory, f"Closed {brief(memory)}", as_json)


@commands.command(cls=Command)
def invalidate(
    id: MemoryId,
    at: Annotated[str | None, typer.Option(metavar="DATE", help="When it stopped being true. By default, now.")] = None,
    reason: options.Why = None,
    as_json: AsJson = False,
) -> None:
    """Retire a memory that has no successor."""
    with Client() as client:
        memory = client.invalidate(id, at=at, reason=reason)
    show(memory, retirement(memory), as_json)


@commands.command(cls=Command)
def supersede(
    id: MemoryId,
    by: Annotated[str, typer.Option(metavar="ID", help="The memory that replaces it.")],
    reason: options.Why = None,
    as_json: AsJson = False,
) -> None:
    """Retire a memory from when another begins."""
    with Client() as client:
        memory = client.supersede(id, by=by, reason=reason)
    show(memory, retirement(memory), as_json)


@commands.command(cls=Command)
def reinstate(id: MemoryId, as_json: AsJson = False) -> None:
    """Undo whatever retired a memory, took it for a duplicate, or ended a record's facts."""
    with Client() as client:
        record = client.reinstate(id)
    still = f"\nSomething else retires it too.\n{retirement(record)}" if record.valid_to else ""
    show(record, f"Reinstated {brief(record)}{still}", as_json)


@commands.command(cls=Command)
def link(
    id: MemoryId,
    target: Target,
    link_type: LinkName = "related_to",
    weight: Annotated[float, typer.Option(metavar="SHARE", help="From 0 to 1.")] = 1,
    reason: options.Why = None,
    as_json: AsJson = False,
) -> None:
    """Link a memory to another. `supersedes` retires the target, and `contradicts` opens a conflict."""
    with Client() as client:
        made = client.link(id, target, type=cast(LinkType, link_type), weight=weight, reason=reason)
    show(made, f"Linked {link_line(made)}", as_json)


@commands.command(cls=Command)
def unlink(id: MemoryId, target: Target, link_type: LinkName = "related_to", as_json: AsJson = False) -> None:
    """Remove a link that `link` made."""
    with Client() as client:
        client.unlink(id, target, type=cast(LinkType, link_type))
    removed = {"source": id, "target": target, "type": link_type}
    show({"unlinked": removed}, f"Removed the link [{id}] {link_type} [{target}]", as_json)
