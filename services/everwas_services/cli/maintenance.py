"""Commands that look after the store: `status`, exports and backups, erasing, `reindex`, `upkeep` and `schedules`."""

import sys
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, cast, get_args

import typer

from everwas import Client, Erased, Imported, IndexState, Schedule, UpkeepReport
from everwas.errors import InvalidInput
from everwas.models.maintenance import ITEMS_REPORTED, Erasable, ExportKind, JobName
from everwas.text import one_line
from everwas_services.cli.options import AnyScope, DryRun, open_client, scope_or_workspace, without_none
from everwas_services.cli.output import (
    AsJson,
    format_time,
    notice_if_slow,
    say,
    show,
    show_json,
    show_list,
    warn_unknown_names,
)

_ERASABLE = (*get_args(Erasable), "owner")
_IRREGULAR_PLURALS = {"code": "code chunks", "alias": "aliases", "key": "keys"}
_INDEXING_NOTICE = "Indexing. Ctrl-C leaves that to the service."
_POLL_SECONDS = 0.5
_OPTIONS_IN_SCHEDULE_NAME = ("scope", "pattern", "folder", "kind")
_UNITS = {"expire": "sessions", "export": "lines"}
_UNDO_HINTS = {
    "archived": "To bring one back: everwas memories restore ID",
    "merged": "To bring a source back: everwas memories reinstate ID",
    "weakened": "To undo it for one: everwas memories reinstate ID",
    "conflict": "To settle one: everwas conflicts resolve ID --keep older|newer|both",
}

Target = Annotated[str, typer.Argument(metavar="FILE", help="The file to write. End its name in .gz to compress it.")]
Source = Annotated[str, typer.Argument(metavar="FILE", help="The file to read, compressed or not.")]
OnlyCheck = Annotated[
    bool, typer.Option("--dry-run", "--validate", help="Only check the file, and count what it holds.")
]
Kind = Annotated[str | None, typer.Option("--kind", metavar="KIND", help="Only memories, documents, sessions or code.")]
Wait = Annotated[bool, typer.Option("--wait/--no-wait", help="Wait until all can be searched for.")]
Every = Annotated[
    float | None, typer.Option("--every", metavar="HOURS", help="Have the service run it, now and at this interval.")
]
UnusedDays = Annotated[float, typer.Option(metavar="DAYS", help="How long a memory must have gone unused.")]
MinUses = Annotated[int, typer.Option(metavar="N", help="A memory that has been recalled this often stays.")]

upkeep_commands = typer.Typer(help="Keep memory useful as it ages.", no_args_is_help=True)
schedule_commands = typer.Typer(help="List and remove the jobs that `upkeep --every` has set.", no_args_is_help=True)


def status(
    scope: AnyScope = None,
    retry: Annotated[bool, typer.Option("--retry", help="First try failed work again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Count what is stored, and the work that is pending or has failed."""
    with open_client() as client:
        if retry:
            client.retry(scope)
        state = client.status(scope)
        if scope and not state.records:
            warn_unknown_names(client, [scope])
    if as_json:
        show_json(state)
        return
    for name, count in state.model_dump(exclude={"errors", "llm"}).items():
        say(f"{name:9}{'unknown' if count is None else count}")
    llm = state.llm
    if llm.calls:
        say(f"llm      {llm.calls:,} calls, {llm.input_tokens:,} tokens in, {llm.output_tokens:,} out")
    for error in state.errors:
        say(f"error    {error}")


def export(
    file: Target,
    scope: AnyScope = None,
    kind: Kind = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Write what is stored to a file, with its history and links."""
    with open_client() as client, notice_if_slow("Exporting."):
        if scope and not scope.startswith("@") and all(visible.name != scope for visible in client.scopes()):
            raise InvalidInput(f"This key can see no scope {scope!r}, so nothing was written.")
        lines = client.export_to(None if dry_run else file, scope=scope, kind=cast(ExportKind | None, kind))
    _show_written(file, lines, dry_run, as_json)


def backup(file: Target, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Write every owner's data and keys to a file, while the service runs."""
    with open_client() as client, notice_if_slow("Backing up."):
        lines = client.back_up(None if dry_run else file)
    _show_written(file, lines, dry_run, as_json)


def import_file(
    file: Source,
    scope: Annotated[str | None, typer.Option(metavar="SCOPE", help="Only this one of the file's scopes.")] = None,
    dry_run: OnlyCheck = False,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Add what an export holds and is missing here. Nothing that is here is changed."""
    with open_client() as client:
        with notice_if_slow("Importing. If this is cut short, run it again."):
            report = client.import_from(file, scope=scope, dry_run=dry_run)
        show(report, _describe_import(report), as_json)
        if wait and not dry_run:
            with notice_if_slow(_INDEXING_NOTICE):
                status = client.wait(scope)
            _exit_if_failed(status.failed, "; ".join(status.errors))


def restore(file: Source, dry_run: OnlyCheck = False, wait: Wait = True, as_json: AsJson = False) -> None:
    """Add what a backup holds and is missing here, keys included."""
    with open_client() as client:
        with notice_if_slow("Restoring. If this is cut short, run it again."):
            report = client.restore_backup(file, dry_run=dry_run)
        show(report, _describe_import(report), as_json)
        with notice_if_slow(_INDEXING_NOTICE):
            while wait and not dry_run and client.health().pending:
                time.sleep(_POLL_SECONDS)


def erase(
    kind: Annotated[
        str, typer.Argument(metavar="KIND", help="memory, message, document, session, scope, or for the admin owner.")
    ],
    id: Annotated[str, typer.Argument(metavar="ID", help="Its id or name.")],
    scope: Annotated[
        str | None, typer.Option(metavar="SCOPE", help="A session's. By default, this repository's, else 'default'.")
    ] = None,
    dry_run: DryRun = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove something for good, with all that was derived from it. This cannot be undone."""
    if kind not in _ERASABLE or (scope and kind != "session"):
        raise InvalidInput(f"KIND is one of {', '.join(_ERASABLE)}, and only a session takes --scope.")
    within = scope_or_workspace(scope) if kind == "session" else None

    def run(dry_run: bool) -> Erased:
        if kind == "owner":
            return client.erase_owner(id, dry_run=dry_run)
        return client.erase(cast(Erasable, kind), id, scope=within, dry_run=dry_run)

    with open_client() as client:
        report = run(dry_run=True)
        if report.counts and not dry_run:
            if not (yes or sys.stdin.isatty()):
                raise InvalidInput(f"This would erase {_count_kinds(report.counts)} for good. Add --yes to go ahead.")
            if not (yes or typer.confirm(f"Erase {_count_kinds(report.counts)} for good?", err=True)):
                raise typer.Exit(1)
            with notice_if_slow("Erasing. If this is cut short, run it again."):
                report = run(dry_run=False)
    verb = "Would erase" if dry_run else "Erased"
    show(report, f"{verb} {_count_kinds(report.counts)}." if report.counts else f"There is no such {kind}.", as_json)


def purge(as_json: AsJson = False) -> None:
    """Remove the bytes of all that has been erased from the data folder now."""
    with open_client() as client, notice_if_slow("Purging. Other requests wait meanwhile."):
        report = client.purge()
    text = "Purged all that was erased." if report.purged else "Nothing has been erased since the last purge."
    if report.unmanaged:
        text += f" Everwas does not manage the files of {' and '.join(report.unmanaged)}: see docs/erasing.md."
    show(report, text, as_json)


def reindex(
    batch_size: Annotated[int | None, typer.Option(metavar="N", help="Records to embed at once.")] = None,
    concurrency: Annotated[int | None, typer.Option(metavar="N", help="Batches to embed at the same time.")] = None,
    dry_run: DryRun = False,
    wait: Annotated[bool, typer.Option("--wait/--no-wait", help="Wait until it is done.")] = True,
    as_json: AsJson = False,
) -> None:
    """Build the vector index again from Neo4j, while searches go on. If that is under way, follow it."""
    with open_client() as client:
        started = client.rebuild_index(batch_size=batch_size, concurrency=concurrency, dry_run=dry_run)
        state = started
        if wait and not dry_run:
            state = _wait_for_rebuild(client, started).model_copy(update={"queued": started.queued})
    model = state.model or "no embedder"
    if state.rebuilding:
        text = f"Indexing with {model}: {state.pending:,} records to go."
    else:
        text = f"{'Would index' if dry_run else 'Indexed'} {state.queued or started.pending:,} records with {model}."
    show(state, text, as_json)
    stuck = state.pending if state.stalled else 0
    _exit_if_failed(state.failed or stuck, "; ".join(state.errors) or "the service's log has the cause")


@upkeep_commands.command()
def decay(
    scope: AnyScope = None,
    unused_days: UnusedDays = 90,
    min_uses: MinUses = 3,
    dry_run: DryRun = False,
    every: Every = None,
    as_json: AsJson = False,
) -> None:
    """Archive the memories that nobody uses."""
    options = without_none(scope=scope, unused_days=unused_days, min_uses=min_uses, dry_run=dry_run)
    _run_or_schedule("decay", lambda client: client.decay(**options), options, every, as_json)


@upkeep_commands.command()
def consolidate(
    scope: AnyScope = None,
    similarity: Annotated[float, typer.Option(metavar="COSINE", help="From which two memories may overlap.")] = 0.85,
    decay: Annotated[bool, typer.Option("--decay/--no-decay", help="Archive what nobody uses, too.")] = True,
    unused_days: UnusedDays = 90,
    min_uses: MinUses = 3,
    dry_run: DryRun = False,
    every: Every = None,
    as_json: AsJson = False,
) -> None:
    """Decay, merge the memories that overlap, and list the open conflicts."""
    options = without_none(
        scope=scope, similarity=similarity, decay=decay, unused_days=unused_days, min_uses=min_uses, dry_run=dry_run
    )
    _run_or_schedule("consolidate", lambda client: client.consolidate(**options), options, every, as_json)


@upkeep_commands.command()
def invalidate(
    pattern: Annotated[
        str | None, typer.Argument(metavar="PATTERN", help="Whole words, in any case. * is the rest of a word.")
    ] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why. Each hit shows it.")] = None,
    git: Annotated[
        str | None, typer.Option(metavar="DIR", help="Go by its commits. For --every, it must be registered.")
    ] = None,
    since: Annotated[str, typer.Option(metavar="WHEN", help="For --git: a date, or a span such as 30d.")] = "7d",
    before: Annotated[str | None, typer.Option(metavar="DATE", help="Only what was said before then.")] = None,
    scope: Annotated[
        str | None, typer.Option(metavar="SCOPE", help="By default, with --git the repository's, else all.")
    ] = None,
    dry_run: DryRun = False,
    every: Every = None,
    as_json: AsJson = False,
) -> None:
    """Weaken the memories about something that is no longer used."""
    by_pattern = git is None and pattern and reason
    by_git = git is not None and not pattern
    if not (by_pattern or by_git):
        raise InvalidInput("Give a PATTERN and its --reason, or else --git DIR.")
    options = without_none(pattern=pattern, reason=reason, before=before, scope=scope, dry_run=dry_run)
    if git is not None:
        options |= _git_options(git, since, scope, every)
    _run_or_schedule("invalidate", lambda client: client.weaken(**options), options, every, as_json)


@upkeep_commands.command()
def expire(
    days: Annotated[float, typer.Argument(metavar="DAYS", help="How long ago a session must last have been active.")],
    scope: AnyScope = None,
    keep_memories: Annotated[
        bool, typer.Option("--keep-memories/--erase-memories", help="Its summary, and what was distilled from it.")
    ] = True,
    dry_run: DryRun = False,
    every: Every = None,
    as_json: AsJson = False,
) -> None:
    """Erase old sessions for good."""
    options = without_none(days=days, scope=scope, keep_memories=keep_memories, dry_run=dry_run)
    _run_or_schedule("expire", lambda client: client.expire(**options), options, every, as_json)


@upkeep_commands.command("export")
def save_export(
    scope: AnyScope = None,
    kind: Kind = None,
    kept: Annotated[int | None, typer.Option(metavar="N", help="Delete all but N of this scope and kind.")] = None,
    dry_run: DryRun = False,
    every: Every = None,
    as_json: AsJson = False,
) -> None:
    """Have the service write an export into its backup folder."""
    options = without_none(scope=scope, kind=kind, kept=kept, dry_run=dry_run)
    _run_or_schedule("export", lambda client: client.save_export(**options), options, every, as_json)


@schedule_commands.command("list")
def list_schedules(as_json: AsJson = False) -> None:
    """List the scheduled jobs, with how each one's last run went."""
    with open_client() as client:
        show_list("schedules", client.schedules(), _describe_schedule, as_json)


@schedule_commands.command()
def remove(name: Annotated[str, typer.Argument(metavar="NAME", help="As `schedules list` shows it.")]) -> None:
    """Stop running a job."""
    with open_client() as client:
        client.delete_schedule(name)
    say(f"Removed {one_line(name, 256)}.")


def _wait_for_rebuild(client: Client, state: IndexState) -> IndexState:
    """Follow a rebuild until it ends, or all that is left is failing."""
    from everwas_services.documents.report import Report

    report = Report()
    total = state.pending
    with report.stage("Indexing"):
        while state.rebuilding and not state.stalled:
            report.progress(max(0, total - state.pending), total, "records")
            time.sleep(_POLL_SECONDS)
            state = client.index_state()
    return state


def _exit_if_failed(failed: int, cause: str) -> None:
    if failed:
        say(
            f"{failed:,} steps failed ({cause}). The records are safe: `everwas status --retry` tries again.",
            error=True,
        )
        raise typer.Exit(1)


def _show_written(file: str, lines: int, dry_run: bool, as_json: bool) -> None:
    report = {"dry_run": dry_run, "file": file, "lines": lines}
    show(report, f"{'Would write' if dry_run else 'Wrote'} {lines:,} lines to {file}.", as_json)


def _describe_import(report: Imported) -> str:
    scopes = _count_kinds({"scope": report.scopes})
    if report.dry_run:
        return f"The file is valid, in format {report.format}. In {scopes} it holds {_count_kinds(report.added)}."
    lines = [f"Added {_count_kinds(report.added)}, in {scopes}."]
    if report.unchanged:
        lines.append(f"Already here: {_count_kinds(report.unchanged)}.")
    if report.redacted:
        lines.append(f"Secrets redacted: {sum(report.redacted.values()):,}.")
    if report.differing:
        differing = _count_kinds(report.differing)
        lines.append(f"Here in another state, and left so: {differing}. To take the file's, erase them first.")
    return "\n".join(lines)


def _count_kinds(counts: Mapping[str, int]) -> str:
    """Return such as "1 scope, 2 memories"."""
    parts = [f"{count:,} {kind if count == 1 else _plural(kind)}" for kind, count in counts.items()]
    return ", ".join(parts) or "nothing"


def _plural(kind: str) -> str:
    if kind in _IRREGULAR_PLURALS:
        return _IRREGULAR_PLURALS[kind]
    return f"{kind[:-1]}ies" if kind.endswith("y") else f"{kind}s"


def _git_options(directory: str, since: str, scope: str | None, every: float | None) -> dict[str, Any]:
    """Return the options for `invalidate --git`: the commits for one run, or for a schedule the folder to read."""
    from everwas_services.agents.learning.git import GitLearner, deprecating_commits
    from everwas_services.agents.learning.run import parse_since
    from everwas_services.code.files import existing_folder

    folder = existing_folder(directory)
    now = datetime.now(UTC)
    start = parse_since(since, now)
    if every is None:
        commits = deprecating_commits(GitLearner().fetch(folder, start))
        return without_none(commits=commits, scope=scope_or_workspace(scope, folder))
    with open_client() as client:
        # A folder that is not registered is named now, rather than in the first run's report.
        client.weaken(folder=str(folder), days=0, scope=scope, dry_run=True)
    return {"folder": str(folder), "days": max((now - start) / timedelta(days=1), 2 * every / 24)}


def _run_or_schedule(
    job: JobName, run: Callable[[Client], UpkeepReport], options: dict[str, Any], every: float | None, as_json: bool
) -> None:
    """Run an upkeep job now, or with `every` have the service run it at that interval."""
    scopes = [options["scope"]] if options.get("scope") else []
    with open_client() as client:
        if every is not None:
            warn_unknown_names(client, scopes)
            schedule = client.set_schedule(_schedule_name(job, options), job, every_hours=every, options=options)
            show(schedule, f"Scheduled {_describe_schedule(schedule)}", as_json)
            return
        with notice_if_slow("Working. A large store takes a while."):
            report = run(client)
        if not report.examined:
            warn_unknown_names(client, scopes)
    show(report, _describe_upkeep(report, _UNITS.get(job, "memories")), as_json)


def _schedule_name(job: JobName, options: dict[str, Any]) -> str:
    parts = [job, options.get("dry_run") and "dry-run", *map(options.get, _OPTIONS_IN_SCHEDULE_NAME)]
    return ":".join(filter(None, parts))[:256]


def _describe_upkeep(report: UpkeepReport, unit: str) -> str:
    lines = []
    for item in report.items:
        id = f"[{one_line(item.id, 256)}] " if item.id else ""
        lines.append(f"{item.action} {id}in {one_line(item.scope)}: {item.text}")
        if item.action == "merged":
            lines.append(f"   from {', '.join(item.related)}")
    lines.append(f"Looked at {report.examined:,} {unit}: {_count_actions(report.counts)}.")
    if len(report.items) < sum(report.counts.values()):
        lines.append(f"Only the first {ITEMS_REPORTED} of each are listed.")
    if report.dry_run:
        lines.append("Dry run: nothing changed.")
    else:
        lines += [_UNDO_HINTS[action] for action in report.counts if action in _UNDO_HINTS]
    return "\n".join(lines)


def _describe_schedule(schedule: Schedule) -> str:
    when = f"every {schedule.every_hours:g} h, next at {format_time(schedule.next_at)}"
    head = f"{one_line(schedule.name, 256)}  {schedule.job}, {when}"
    if not schedule.last_at:
        return head
    counts = _count_actions(schedule.counts or {})
    return f"{head}\n   {format_time(schedule.last_at)}: {one_line(schedule.error or counts, 600)}"


def _count_actions(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{count:,} {action}" for action, count in counts.items()) or "nothing to do"
