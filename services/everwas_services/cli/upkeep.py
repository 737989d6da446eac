"""`everwas feedback`, `everwas upkeep` and `everwas schedules`."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, cast

import typer

from everwas import Client, Schedule, UpkeepReport
from everwas.errors import InvalidInput
from everwas.models.maintenance import ITEMS_REPORTED, JobName
from everwas_pipelines.pack import one_line
from everwas_services.cli.custody import Kind
from everwas_services.cli.help import Command, Group
from everwas_services.cli.names import note_unknown
from everwas_services.cli.options import AnyScope, DryRun, given, scope_or_workspace
from everwas_services.cli.output import AsJson, if_slow, say, show, show_list
from everwas_services.cli.records import second

jobs = typer.Typer(cls=Group, help="Keep memory useful as it ages.", no_args_is_help=True)
schedules = typer.Typer(cls=Group, help="List and remove the jobs that `upkeep --every` has set.", no_args_is_help=True)

Every = Annotated[
    float | None, typer.Option("--every", metavar="HOURS", help="Have the service run it, now and at this interval.")
]
UnusedDays = Annotated[float, typer.Option(metavar="DAYS", help="How long a memory must have gone unused.")]
MinUses = Annotated[int, typer.Option(metavar="N", help="A memory that has been recalled this often stays.")]

_NAMED_BY = ("scope", "pattern", "folder", "kind")
_UNITS = {"expire": "sessions", "export": "lines"}
_UNDONE_BY = {
    "archived": "To bring one back: everwas memories restore ID",
    "merged": "To bring a source back: everwas memories reinstate ID",
    "weakened": "To undo it for one: everwas memories reinstate ID",
    "conflict": "To settle one: everwas conflicts resolve ID --keep older|newer|both",
}


def register(app: typer.Typer) -> None:
    app.command(cls=Command)(feedback)
    app.add_typer(jobs, name="upkeep")
    app.add_typer(schedules, name="schedules")


def feedback(
    verdict: Annotated[str, typer.Argument(metavar="VERDICT", help="good or bad.")],
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID...", help="By default, the hits of this key's last search.")
    ] = None,
    search: Annotated[str | None, typer.Option(metavar="ID", help="A search, by the id in its reply.")] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Say that a search's hits, or some records, were good or bad. Later searches rank them higher or lower."""
    with Client() as client:
        reply = client.feedback(cast(Literal["good", "bad"], verdict), ids or None, search=search, dry_run=dry_run)
    lines = [
        f"[{each.id}] strength {each.strength:.2f}{'' if each.counted else ', already said today'}: {each.text}"
        for each in reply.ratings
    ]
    show(
        reply, "\n".join([*(lines or ["That search had no hits."]), *["Dry run: nothing changed."] * dry_run]), as_json
    )


@jobs.command(cls=Command)
def decay(
    scope: AnyScope = None,
    unused_days: UnusedDays = 90,
    min_uses: MinUses = 3,
    dry_run: DryRun = False,
    every: Every = None,
    as_json: AsJson = False,
) -> None:
    """Archive the memories that nobody uses."""
    options = given(scope=scope, unused_days=unused_days, min_uses=min_uses, dry_run=dry_run)
    _run("decay", lambda client: client.decay(**options), options, every, as_json)


@jobs.command(cls=Command)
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
    options = given(
        scope=scope, similarity=similarity, decay=decay, unused_days=unused_days, min_uses=min_uses, dry_run=dry_run
    )
    _run("consolidate", lambda client: client.consolidate(**options), options, every, as_json)


@jobs.command(cls=Command)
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
    if (git is None) != bool(pattern and reason) or (git and pattern):
        raise InvalidInput("Give a PATTERN and its --reason, or else --git DIR.")
    options = given(pattern=pattern, reason=reason, before=before, scope=scope, dry_run=dry_run)
    if git is not None:
        from everwas_services.agents.learning.git import GitLearner, deprecating_commits
        from everwas_services.agents.learning.run import moment
        from everwas_services.code.files import existing_folder

        folder, now = existing_folder(git), datetime.now(UTC)
        if every is None:
            commits = deprecating_commits(GitLearner().fetch(folder, moment(since, now)))
            options |= given(commits=commits, scope=scope_or_workspace(scope, folder))
        else:
            days = max((now - moment(since, now)) / timedelta(days=1), 2 * every / 24)
            options |= {"folder": str(folder), "days": days}
            with Client() as client:
                # A folder that is not registered is named now, rather than in the first run's report.
                client.weaken(folder=str(folder), days=0, scope=scope, dry_run=True)
    _run("invalidate", lambda client: client.weaken(**options), options, every, as_json)


@jobs.command(cls=Command)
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
    options = given(days=days, scope=scope, keep_memories=keep_memories, dry_run=dry_run)
    _run("expire", lambda client: client.expire(**options), options, every, as_json)


@jobs.command(cls=Command)
def export(
    scope: AnyScope = None,
    kind: Kind = None,
    kept: Annotated[int | None, typer.Option(metavar="N", help="Delete all but N of this scope and kind.")] = None,
    dry_run: DryRun = False,
    every: Every = None,
    as_json: AsJson = False,
) -> None:
    """Have the service write an export into its backup folder."""
    options = given(scope=scope, kind=kind, kept=kept, dry_run=dry_run)
    _run("export", lambda client: client.save_export(**options), options, every, as_json)


@schedules.command("list", cls=Command)
def list_schedules(as_json: AsJson = False) -> None:
    """List the scheduled jobs, with how each one's last run went."""
    with Client() as client:
        show_list("schedules", client.schedules(), _described, as_json)


@schedules.command(cls=Command)
def remove(name: Annotated[str, typer.Argument(metavar="NAME", help="As `schedules list` shows it.")]) -> None:
    """Stop running a job."""
    with Client() as client:
        client.delete_schedule(name)
    say(f"Removed {one_line(name, 256)}.")


def _run(
    job: JobName, now: Callable[[Client], UpkeepReport], options: dict[str, Any], every: float | None, as_json: bool
) -> None:
    with Client() as client:
        if every is not None:
            parts = [job, options.get("dry_run") and "dry-run", *map(options.get, _NAMED_BY)]
            note_unknown(client, [options["scope"]] if options.get("scope") else [])
            name = ":".join(filter(None, parts))[:256]
            schedule = client.set_schedule(name, job, every_hours=every, options=options)
            return show(schedule, f"Scheduled {_described(schedule)}", as_json)
        with if_slow("Working. A large store takes a while."):
            report = now(client)
        if options.get("scope") and not report.examined:
            note_unknown(client, [options["scope"]])
    return show(report, _told(report, _UNITS.get(job, "memories")), as_json)


def _told(report: UpkeepReport, unit: str) -> str:
    lines = []
    for each in report.items:
        lines.append(
            f"{each.action} {f'[{one_line(each.id, 256)}] ' if each.id else ''}in {one_line(each.scope)}: {each.text}"
        )
        lines += [f"   from {', '.join(each.related)}"] if each.action == "merged" else []
    counts = ", ".join(f"{count:,} {action}" for action, count in report.counts.items()) or "nothing to do"
    lines.append(f"Looked at {report.examined:,} {unit}: {counts}.")
    if len(report.items) < sum(report.counts.values()):
        lines.append(f"Only the first {ITEMS_REPORTED} of each are listed.")
    hints = ["Dry run: nothing changed."] if report.dry_run else [_UNDONE_BY.get(each, "") for each in report.counts]
    return "\n".join([*lines, *filter(None, hints)])


def _described(schedule: Schedule) -> str:
    when = f"every {schedule.every_hours:g} h, next at {second(schedule.next_at)}"
    head = f"{one_line(schedule.name, 256)}  {schedule.job}, {when}"
    if not schedule.last_at:
        return head
    counts = ", ".join(f"{count:,} {action}" for action, count in (schedule.counts or {}).items()) or "nothing to do"
    return f"{head}\n   {second(schedule.last_at)}: {one_line(schedule.error or counts, 600)}"
