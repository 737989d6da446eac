"""Commands for memories: `remember`, `fact`, `check`, `changes`, `rules`, `memories` and `conflicts`."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Annotated, Any, Literal, cast

import typer

from everwas import Change, Client, Conflict, Link, MemoriesReply, Memory, MemoryReply, Outcome, Record
from everwas.errors import InvalidInput
from everwas.models.base import Kind
from everwas.models.memories import LinkType
from everwas.text import one_line
from everwas_pipelines.readers.results import DateOrder
from everwas_services.cli import batches, options
from everwas_services.cli.options import MemoryId, OptionGroup, open_client, with_option_group
from everwas_services.cli.output import (
    AsJson,
    fact_line,
    fetch_records,
    format_day,
    format_period,
    format_time,
    indented,
    notice_if_slow,
    record_line,
    say,
    show,
    show_json,
    show_list,
    warn_unknown_names,
)

_LONGEST_REASON = 1000
_FINDINGS = {
    "replaces": "It would replace",
    "replaced_by": "It is already replaced by",
    "duplicate": "It repeats",
    "conflict": "It may contradict",
}

Statement = Annotated[str, typer.Argument(metavar="TEXT", help="One statement, in quotes.")]
Target = Annotated[str, typer.Argument(metavar="TARGET", help="The id of the memory that the link points to.")]
LinkName = Annotated[
    str,
    typer.Option(
        "--type", metavar="TYPE", help="related_to, leads_to, supports, derived_from, contradicts or supersedes."
    ),
]

commands = typer.Typer(help="List, correct, retire and link memories.", no_args_is_help=True)
conflict_commands = typer.Typer(help="List and settle records that may not both be true.", no_args_is_help=True)


@dataclass(frozen=True)
class MemoryOptions(OptionGroup):
    """What `remember` and `fact` both take."""

    scope: options.OneScope = None
    occurred_at: options.OccurredAt = None
    author: options.Author = None
    source_id: options.SourceId = None
    tags: options.Tags = None
    metadata: options.Metadata = None
    kind: options.KindName = None
    importance: options.Importance = None
    confidence: options.Confidence = None
    valence: options.ValenceName = None
    pinned: options.Pinned = None
    category: options.CategoryName = None
    ongoing: options.Ongoing = None
    supersedes: options.Supersedes = None
    auto_retire: options.AutoRetire = True

    def given(self) -> dict[str, Any]:
        scope = options.scope_or_workspace(self.scope)
        return super().given() | options.without_none(scope=scope, metadata=options.parse_metadata(self.metadata))


@with_option_group
def remember(
    text: Statement,
    fields: MemoryOptions,
    open_item: Annotated[bool, typer.Option("--open-item", help="Something to be done, until it is closed.")] = False,
    as_json: AsJson = False,
) -> None:
    """Store a memory, and retire what it replaces."""
    given = fields.given()
    with open_client() as client:
        with _waiting_for_models():
            reply = client.remember(text, open_item=open_item, **given)
        _show_outcome(client, reply, "Remembered", as_json)


@with_option_group
def fact(
    subject: Annotated[str, typer.Argument(metavar="SUBJECT", help="A name, such as Ana.")],
    predicate: Annotated[str, typer.Argument(metavar="PREDICATE", help="In lower snake case, such as lives_in.")],
    object: Annotated[str, typer.Argument(metavar="OBJECT", help="A name, such as Porto.")],
    fields: MemoryOptions,
    as_json: AsJson = False,
) -> None:
    """Store a memory that states exactly this fact."""
    given = fields.given()
    with open_client() as client:
        with _waiting_for_models():
            reply = client.assert_fact(subject, predicate, object, **given)
        _show_outcome(client, reply, "Remembered", as_json)


def check(
    text: Statement,
    scope: options.OneScope = None,
    occurred_at: options.OccurredAt = None,
    author: options.Author = None,
    as_json: AsJson = False,
) -> None:
    """Show what a statement would replace, repeat or contradict, without storing it."""
    with open_client() as client:
        with _waiting_for_models():
            reply = client.check(text, scope=options.scope_or_workspace(scope), occurred_at=occurred_at, author=author)
        if scope and not reply.findings:
            warn_unknown_names(client, [scope])
    if as_json:
        show_json(reply)
        return
    _warn_redacted(reply.redacted)
    for finding in reply.findings:
        say(f"{_FINDINGS[finding.relation]} {record_line(finding.claim or finding.memory)} (score {finding.score:.2f})")
    if not reply.findings:
        say("No stored memory was found that it replaces, repeats or contradicts.")


def changes(
    since: Annotated[str, typer.Option(metavar="DATE", help="The earliest date, as ISO 8601.")],
    until: Annotated[str | None, typer.Option(metavar="DATE", help="The first date to leave out.")] = None,
    scope: options.AnyScope = None,
    axis: Annotated[
        str, typer.Option(metavar="valid|recorded", help="What began or ended then, or what was written then.")
    ] = "valid",
    known_at: options.KnownAt = None,
    limit: options.Limit = 200,
    as_json: AsJson = False,
) -> None:
    """List the memories and facts that changed between two dates."""
    with open_client() as client:
        found = client.changes(
            since, until, scope=scope, axis=cast(Literal["valid", "recorded"], axis), known_at=known_at
        )
        if not show_list("changes", found, _describe_change, as_json, limit) and scope:
            warn_unknown_names(client, [scope])


def rules(
    scope: options.OneScope = None,
    auto_retire: Annotated[
        bool | None,
        typer.Option("--auto-retire/--no-auto-retire", help="Retire what is replaced, or only open conflicts."),
    ] = None,
    single_valued: Annotated[
        list[str] | None, typer.Option(metavar="PREDICATE", help="Allow it one value at a time. Repeatable.")
    ] = None,
    many_valued: Annotated[
        list[str] | None, typer.Option(metavar="PREDICATE", help="Allow it several values. Repeatable.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show how things retire in a scope, or change it."""
    added = single_valued or []
    removed = many_valued or []
    both = sorted({*added} & {*removed})
    if both:
        raise InvalidInput(f"{both[0]} cannot be both single-valued and many-valued.")
    within = options.scope_or_workspace(scope)
    with open_client() as client:
        found = client.rules(within)
        predicates = None
        if added or removed:
            predicates = [name for name in dict.fromkeys([*found.single_valued, *added]) if name not in removed]
        if predicates is not None or auto_retire is not None:
            found = client.set_rules(scope=within, auto_retire=auto_retire, single_valued=predicates)
        elif scope:
            warn_unknown_names(client, [scope])
    lines = [
        f"auto-retire    {'on' if found.auto_retire else 'off'}",
        f"single-valued  {', '.join(found.single_valued) or 'none'}",
    ]
    show(found, "\n".join(lines), as_json)


@commands.command("list")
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
    with open_client() as client:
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
        if not show_list("memories", found, _describe, as_json, limit) and scope:
            warn_unknown_names(client, [scope])


@commands.command("show")
def show_memory(id: MemoryId, known_at: options.KnownAt = None, as_json: AsJson = False) -> None:
    """Show a memory in full, with its links."""
    with open_client() as client:
        memory = client.memory(id, known_at=known_at)
        links = client.links(id, known_at=known_at)
    lines = [_describe_in_full(memory), *(f"{'link':13}{_describe_link(link)}" for link in links)]
    show({**dict(memory), "links": links}, "\n".join(lines), as_json)


@commands.command()
def history(id: MemoryId, as_json: AsJson = False) -> None:
    """Show what a memory replaced and was replaced by, its versions and its duplicates."""
    with open_client() as client:
        past = client.history(id)
    lines = ["Over time:", *map(_describe, past.chain), "\nVersions:"]
    lines += [f"{old.version}. {format_time(old.recorded_at)}  {one_line(old.text)}" for old in past.versions]
    if past.duplicates:
        lines += ["\nDuplicates:", *map(_describe, past.duplicates)]
    show(past, "\n".join(lines), as_json)


@commands.command()
def add(
    file: Annotated[str | None, typer.Argument(metavar="FILE", help="By default, or with -, standard input.")] = None,
    scope: options.OneScope = None,
    jsonl: Annotated[
        bool | None, typer.Option("--jsonl/--lines", help="By default, told from its name and first line.")
    ] = None,
    date_order: Annotated[
        DateOrder | None, typer.Option(metavar="dmy|mdy", help="How to read a date such as 01/02/2024.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Store many memories: one a line, JSON Lines or a JSON array. If any line is bad, none is stored.

    An object has `text`, and may have a memory's other fields, such as `occurred_at` and `importance`.

    Each 1,000 memories are stored all or none. If a later thousand fails, it says how many are in.
    """
    if file is None and sys.stdin.isatty():
        raise InvalidInput("Name a file, or pipe the memories in. To type them, give - as the file.")
    memories = batches.read_memories(file or "-", jsonl=jsonl, date_order=date_order)
    with open_client() as client:
        with _waiting_for_models():
            reply = batches.store_memories(client, memories, options.scope_or_workspace(scope))
        if as_json:
            show_json(reply)
        else:
            _show_outcomes(client, reply)


@commands.command()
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
    fields = options.without_none(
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
        metadata=options.parse_metadata(metadata),
    )
    if no_category:
        fields["category"] = None
    if not fields:
        raise InvalidInput("Say what to change, as with --text or --importance.")
    with open_client() as client:
        with _waiting_for_models():
            reply = client.update(id, **fields)
        _show_outcome(client, reply, "Updated", as_json)


@commands.command()
def merge(
    ids: Annotated[list[str], typer.Argument(metavar="ID", help="Two or more memories.")],
    text: Annotated[
        str | None, typer.Option("--text", metavar="TEXT", help="By default, their texts in this order.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make one memory of several. They are deleted, and can be restored."""
    with open_client() as client:
        with _waiting_for_models():
            reply = client.merge(ids, text=text)
        _show_outcome(client, reply, "Merged into", as_json)


@commands.command()
def delete(
    id: MemoryId,
    erase: Annotated[bool, typer.Option("--erase", help="Remove it for good, with its history.")] = False,
    as_json: AsJson = False,
) -> None:
    """Take a memory out of search. What it replaced holds again."""
    with open_client() as client:
        client.forget(id, erase=erase)
    text = f"Erased [{id}] for good." if erase else f"Deleted [{id}]\n   To undo: everwas memories restore {id}"
    show({"deleted": id, "erased": erase}, text, as_json)


@commands.command()
def restore(id: MemoryId, as_json: AsJson = False) -> None:
    """Undo a deletion."""
    with open_client() as client:
        with _waiting_for_models():
            reply = client.restore(id)
        _show_outcome(client, reply, "Restored", as_json)


@commands.command()
def confirm(id: MemoryId, as_json: AsJson = False) -> None:
    """Vouch for a memory, so that every new session is told of it."""
    with open_client() as client:
        memory = client.confirm(id)
    show(memory, f"Confirmed {record_line(memory)}", as_json)


@commands.command()
def close(id: MemoryId, reason: options.Reason = None, as_json: AsJson = False) -> None:
    """Close an open item. `reinstate` opens it again."""
    with open_client() as client:
        memory = client.close_item(id, reason=reason)
    show(memory, f"Closed {record_line(memory)}", as_json)


@commands.command()
def invalidate(
    id: MemoryId,
    at: Annotated[str | None, typer.Option(metavar="DATE", help="When it stopped being true. By default, now.")] = None,
    reason: options.Reason = None,
    as_json: AsJson = False,
) -> None:
    """Retire a memory that has no successor."""
    with open_client() as client:
        memory = client.invalidate(id, at=at, reason=reason)
    show(memory, _describe_retirement(memory), as_json)


@commands.command()
def supersede(
    id: MemoryId,
    by: Annotated[str, typer.Option(metavar="ID", help="The memory that replaces it.")],
    reason: options.Reason = None,
    as_json: AsJson = False,
) -> None:
    """Retire a memory from when another begins."""
    with open_client() as client:
        memory = client.supersede(id, by=by, reason=reason)
    show(memory, _describe_retirement(memory), as_json)


@commands.command()
def reinstate(id: MemoryId, as_json: AsJson = False) -> None:
    """Undo whatever retired a memory, took it for a duplicate, or ended a record's facts."""
    with open_client() as client:
        record = client.reinstate(id)
    still = f"\nSomething else retires it too.\n{_describe_retirement(record)}" if record.valid_to else ""
    show(record, f"Reinstated {record_line(record)}{still}", as_json)


@commands.command()
def link(
    id: MemoryId,
    target: Target,
    link_type: LinkName = "related_to",
    weight: Annotated[float, typer.Option(metavar="SHARE", help="From 0 to 1.")] = 1,
    reason: options.Reason = None,
    as_json: AsJson = False,
) -> None:
    """Link a memory to another. `supersedes` retires the target, and `contradicts` opens a conflict."""
    with open_client() as client:
        created = client.link(id, target, type=cast(LinkType, link_type), weight=weight, reason=reason)
    show(created, f"Linked {_describe_link(created)}", as_json)


@commands.command()
def unlink(id: MemoryId, target: Target, link_type: LinkName = "related_to", as_json: AsJson = False) -> None:
    """Remove a link that `link` made."""
    with open_client() as client:
        client.unlink(id, target, type=cast(LinkType, link_type))
    removed = {"source": id, "target": target, "type": link_type}
    show({"unlinked": removed}, f"Removed the link [{id}] {link_type} [{target}]", as_json)


@conflict_commands.command("list")
def list_conflicts(
    scope: options.AnyScope = None,
    record: Annotated[str | None, typer.Option(metavar="ID", help="Only those of this record.")] = None,
    as_of: options.AsOf = None,
    known_at: options.KnownAt = None,
    limit: options.Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List the open conflicts."""
    with open_client() as client:
        found = client.conflicts(scope=scope, record=record, as_of=as_of, known_at=known_at)
        if not show_list("conflicts", found, _describe_conflict, as_json, limit):
            warn_unknown_names(client, [scope] if scope else [])
        elif not as_json:
            say("\nTo settle one: everwas conflicts resolve ID --keep older|newer|both")


@conflict_commands.command()
def resolve(
    id: Annotated[str, typer.Argument(metavar="ID", help="As `everwas conflicts list` shows it.")],
    keep: Annotated[str, typer.Option(metavar="older|newer|both", help="The side that is not kept is retired.")],
    reason: options.Reason = None,
    as_json: AsJson = False,
) -> None:
    """Keep one side of a conflict, or both."""
    with open_client() as client:
        closed = client.resolve(id, keep=cast(Literal["older", "newer", "both"], keep), reason=reason)
    sides = {"older": closed.older_claim or closed.older, "newer": closed.newer_claim or closed.newer}
    lines = [
        f"Kept {record_line(record)}" if keep in (side, "both") else _describe_retirement(record)
        for side, record in sides.items()
    ]
    show(closed, "\n".join(lines), as_json)


def _waiting_for_models() -> AbstractContextManager[None]:
    return notice_if_slow("Waiting for the service. It fetches its models on first use, which can take some minutes.")


def _show_outcome(client: Client, reply: MemoryReply, verb: str, as_json: bool) -> None:
    """Say what became of one stored statement."""
    if as_json:
        show_json(reply)
        return
    _warn_redacted(reply.redacted)
    if reply.outcome == "duplicate":
        say(f"Already known as {record_line(reply.memory)}")
        say(f"   This is kept as a duplicate. If it says something else: everwas memories reinstate {reply.stored_as}")
    else:
        say(f"{verb} {record_line(reply.memory)}")
    _show_effects(client, [reply])
    if not reply.judged:
        say("It has yet to be compared with the other memories. `everwas status` shows what is pending.")


def _show_outcomes(client: Client, reply: MemoriesReply) -> None:
    """Say what became of many stored statements."""
    _warn_redacted(reply.redacted)
    repeats = sum(outcome.outcome == "duplicate" for outcome in reply.memories)
    say(f"Stored {len(reply.memories):,}: {len(reply.memories) - repeats:,} new, {repeats:,} already known.")
    _show_effects(client, reply.memories)
    unjudged = sum(not outcome.judged for outcome in reply.memories)
    if unjudged:
        say(f"Up to {unjudged:,} have yet to be compared with the others. `everwas status` shows what is pending.")


def _show_effects(client: Client, outcomes: Sequence[Outcome]) -> None:
    """Say what was retired and what conflicts, and how to undo or settle it."""
    retired_ids = [id for outcome in outcomes for id in (*outcome.retired, *(each.id for each in outcome.outdated))]
    retired_ids += [each.id for one in outcomes if not one.memory.valid_to for each in one.memory.claims if each.ended]
    records = fetch_records(client, [*retired_ids, *(id for outcome in outcomes for id in outcome.conflicts)])
    # A statement about the past can be retired from the start, by a later one that was already there.
    arrived_retired = {outcome.memory.id: outcome.memory for outcome in outcomes if outcome.memory.valid_to}
    records.update(arrived_retired)
    for id in dict.fromkeys([*retired_ids, *arrived_retired]):
        if id in records:
            say(_describe_retirement(records[id]))
        else:
            say(f"Retired [{id}]\n   To undo: everwas memories reinstate {id}")
    for outcome in outcomes:
        for id in outcome.conflicts:
            other = record_line(records[id]) if id in records else f"[{id}]"
            say(f"[{outcome.stored_as}] may contradict {other}")
        if outcome.conflicts:
            say(f"   Both are kept. To settle it, see: everwas conflicts list --record {outcome.stored_as}")


def _warn_redacted(counts: Mapping[str, int]) -> None:
    if counts:
        say(f"Secrets were taken out: {', '.join(f'{count} {kind}' for kind, count in counts.items())}.", error=True)


def _describe(record: Record) -> str:
    """Return a heading, and below it the text cut to one line."""
    return f"{_heading(record)}\n   {one_line(record.text)}"


def _describe_in_full(record: Record) -> str:
    fields = {
        "author": record.author,
        "occurred": record.occurred_at and format_time(record.occurred_at),
        "recorded": f"{format_time(record.recorded_at)}, version {record.version}",
        "importance": record.importance,
        "confidence": record.confidence,
        "valence": record.valence,
        "source id": record.source_id,
        "tags": ", ".join(record.tags) or None,
        "metadata": record.metadata or None,
        "uses": record.access_count or None,
        "feedback": record.feedback,
        "weakened": record.weakened,
        "claim of": record.claim_of,
        "replaced by": record.superseded_by,
        "reason": record.reason,
    }
    lines = [f"{name:13}{_format_reason(str(value))}" for name, value in fields.items() if value is not None]
    for claim in record.claims if isinstance(record, Memory) else ():
        until = f" (until {format_day(claim.valid_to, record)})" if claim.valid_to else ""
        lines.append(f"{'claim':13}[{claim.id}] {one_line(claim.text)}{until}")
    return "\n".join([_heading(record), indented(record.text), *lines])


def _heading(record: Record) -> str:
    notes = [
        record.kind or record.type,
        format_period(record),
        f"scope {one_line(record.scope)}",
        record.category and f"category {one_line(record.category)}",
        record.pinned and "pinned",
        record.duplicate_of and f"repeats {record.duplicate_of}",
        record.archived_at and f"archived {format_day(record.archived_at)}",
        record.retracted_at and f"deleted {format_day(record.retracted_at)}",
    ]
    return f"[{record.id}]  {', '.join(note for note in notes if note)}"


def _describe_retirement(record: Record) -> str:
    """Say that a record is retired, why, and how to undo it."""
    start = f", from {format_day(record.valid_to, record)}" if record.valid_to else ""
    reason = _format_reason(record.reason or "No reason was given.")
    successor = f" Its successor is [{record.superseded_by}]." if record.superseded_by else ""
    return (
        f"Retired {record_line(record)}\n   Why{start}: {reason}{successor}\n"
        f"   To undo: everwas memories reinstate {record.id}"
    )


def _describe_link(link: Link) -> str:
    reason = f": {_format_reason(link.reason)}" if link.reason else ""
    return f"[{link.source}] {link.type} [{link.target}], weight {link.weight:.2g}, by {link.by}{reason}"


def _describe_conflict(conflict: Conflict) -> str:
    reason = f": {_format_reason(conflict.reason)}" if conflict.reason else ""
    lines = [f"Conflict {conflict.id}, score {conflict.score:.2f}{reason}"]
    sides = {"older": conflict.older_claim or conflict.older, "newer": conflict.newer_claim or conflict.newer}
    for side, record in sides.items():
        lines.append(f"   {side}  {format_day(record.valid_from, record)}  {record_line(record)}")
    return "\n".join(lines)


def _describe_change(change: Change) -> str:
    line = f"{format_time(change.at)}  {change.event:8} "
    if change.claim:
        return f"{line}claim  {record_line(change.claim)}"
    if change.memory:
        return f"{line}memory {record_line(change.memory)}"
    return f"{line}fact   {fact_line(change.fact)}" if change.fact else line


def _format_reason(reason: str) -> str:
    return one_line(reason, _LONGEST_REASON)
