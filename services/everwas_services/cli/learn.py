"""`everwas learn`."""

from typing import Annotated

import typer

from everwas_services.cli.help import Command
from everwas_services.cli.interrupts import importing
from everwas_services.cli.output import show


def learn(
    learners: Annotated[
        str,
        typer.Argument(
            metavar="LEARNERS",
            help="claude-code, codex, opencode, git or your own, joined by commas; or all in EVERWAS_LEARNERS.",
        ),
    ] = "all",
    path: Annotated[
        str | None, typer.Argument(metavar="PATH", help="A file or folder. By default, where that tool keeps them.")
    ] = None,
    scope: Annotated[
        str | None, typer.Option(metavar="SCOPE", help="By default, that of the repository each was made in.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="A date, or a span such as 30d. By default all transcripts, and 7d of git."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what is found, without the service.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Learn from coding agents' transcripts and from git history. Run again, it adds only what is new."""
    with importing():
        from everwas_services.agents.learning import run
        from everwas_services.agents.learning.state import Tally

    tally = Tally(dry_run=dry_run)
    run.learn(learners, path, tally, scope=scope, since=since, dry_run=dry_run)
    show(tally.as_json(), "\n".join(tally.lines()), as_json)
    if tally.failed:
        raise typer.Exit(1)


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command(cls=Command)(learn)
