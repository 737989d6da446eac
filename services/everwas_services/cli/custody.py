"""`everwas export`, `import`, `backup`, `restore`, `erase`, `purge` and `reindex`."""

import sys
import time
from collections.abc import Mapping
from typing import Annotated, cast, get_args

import typer

from everwas import Client, Erased, Imported, IndexState
from everwas.errors import InvalidInput
from everwas.models.maintenance import Erasable, ExportKind
from everwas_services.cli.help import Command
from everwas_services.cli.options import AnyScope, DryRun, scope_or_workspace
from everwas_services.cli.output import AsJson, if_slow, say, show

_ADMIN = "For the service's operator"
_ERASABLE = (*get_args(Erasable), "owner")

Target = Annotated[str, typer.Argument(metavar="FILE", help="The file to write. End its name in .gz to compress it.")]
Source = Annotated[str, typer.Argument(metavar="FILE", help="The file to read, compressed or not.")]
OnlyCheck = Annotated[
    bool, typer.Option("--dry-run", "--validate", help="Only check the file, and count what it holds.")
]
Kind = Annotated[str | None, typer.Option("--kind", metavar="KIND", help="Only memories, documents, sessions or code.")]
Wait = Annotated[bool, typer.Option("--wait/--no-wait", help="Wait until all can be searched for.")]


def register(app: typer.Typer) -> None:
    app.command(cls=Command)(export)
    app.command("import", cls=Command)(load)
    app.command(cls=Command)(erase)
    for each in (backup, restore, purge, reindex):
        app.command(cls=Command, rich_help_panel=_ADMIN)(each)


def export(
    file: Target,
    scope: AnyScope = None,
    kind: Kind = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Write what is stored to a file, with its history and links."""
    with Client() as client, if_slow("Exporting."):
        if scope and not scope.startswith("@") and all(each.name != scope for each in client.scopes()):
            raise InvalidInput(f"This key can see no scope {scope!r}, so nothing was written.")
        lines = client.export_to(None if dry_run else file, scope=scope, kind=cast(ExportKind | None, kind))
    _show_written(file, lines, dry_run, as_json)


def backup(file: Target, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Write every owner's data and keys to a file, while the service runs."""
    with Client() as client, if_slow("Backing up."):
        lines = client.back_up(None if dry_run else file)
    _show_written(file, lines, dry_run, as_json)


def load(
    file: Source,
    scope: Annotated[str | None, typer.Option(metavar="SCOPE", help="Only this one of the file's scopes.")] = None,
    dry_run: OnlyCheck = False,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Add what an export holds and is missing here. Nothing that is here is changed."""
    with Client() as client:
        with if_slow("Importing. If this is cut short, run it again."):
            report = client.import_from(file, scope=scope, dry_run=dry_run)
        show(report, _told(report), as_json)
        if wait and not dry_run:
            with if_slow("Indexing. Ctrl-C leaves that to the service."):
                status = client.wait(scope)
            _fail_if(status.failed, "; ".join(status.errors))


def restore(file: Source, dry_run: OnlyCheck = False, wait: Wait = True, as_json: AsJson = False) -> None:
    """Add what a backup holds and is missing here, keys included."""
    with Client() as client:
        with if_slow("Restoring. If this is cut short, run it again."):
            report = client.restore_backup(file, dry_run=dry_run)
        show(report, _told(report), as_json)
        with if_slow("Indexing. Ctrl-C leaves that to the service."):
            while wait and not dry_run and client.health().pending:
                time.sleep(0.5)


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

    with Client() as client:
        report = run(dry_run=True)
        if report.counts and not dry_run:
            if not (yes or sys.stdin.isatty()):
                raise InvalidInput(f"This would erase {_listed(report.counts)} for good. Add --yes to go ahead.")
            if not (yes or typer.confirm(f"Erase {_listed(report.counts)} for good?", err=True)):
                raise typer.Exit(1)
            with if_slow("Erasing. If this is cut short, run it again."):
                report = run(dry_run=False)
    verb = "Would erase" if dry_run else "Erased"
    show(report, f"{verb} {_listed(report.counts)}." if report.counts else f"There is no such {kind}.", as_json)


def purge(as_json: AsJson = False) -> None:
    """Remove the bytes of all that has been erased from the data folder now."""
    with Client() as client, if_slow("Purging. Other requests wait meanwhile."):
        report = client.purge()
    words = "Purged all that was erased." if report.purged else "Nothing has been erased since the last purge."
    if report.unmanaged:
        words += f" Everwas does not manage the files of {' and '.join(report.unmanaged)}: see docs/erasing.md."
    show(report, words, as_json)


def reindex(
    batch_size: Annotated[int | None, typer.Option(metavar="N", help="Records to embed at once.")] = None,
    concurrency: Annotated[int | None, typer.Option(metavar="N", help="Batches to embed at the same time.")] = None,
    dry_run: DryRun = False,
    wait: Annotated[bool, typer.Option("--wait/--no-wait", help="Wait until it is done.")] = True,
    as_json: AsJson = False,
) -> None:
    """Build the vector index again from Neo4j, while searches go on. If that is under way, follow it."""
    with Client() as client:
        began = state = client.rebuild_index(batch_size=batch_size, concurrency=concurrency, dry_run=dry_run)
        if wait and not dry_run:
            state = _followed(client, began).model_copy(update={"queued": began.queued})
    model = state.model or "no embedder"
    if state.rebuilding:
        words = f"Indexing with {model}: {state.pending:,} records to go."
    else:
        words = f"{'Would index' if dry_run else 'Indexed'} {state.queued or began.pending:,} records with {model}."
    show(state, words, as_json)
    _fail_if(
        state.failed or state.stalled * state.pending, "; ".join(state.errors) or "the service's log has the cause"
    )


def _followed(client: Client, state: IndexState) -> IndexState:
    """Until it ends, or all that is left is failing."""
    from everwas_services.documents.report import Report

    report, total = Report(), state.pending
    with report.stage("Indexing"):
        while state.rebuilding and not state.stalled:
            report.progress(max(0, total - state.pending), total, "records")
            time.sleep(0.5)
            state = client.index_state()
    return state


def _fail_if(failed: int, cause: str) -> None:
    if failed:
        say(
            f"{failed:,} steps failed ({cause}). The records are safe: `everwas status --retry` tries again.",
            error=True,
        )
        raise typer.Exit(1)


def _show_written(file: str, lines: int, dry_run: bool, as_json: bool) -> None:
    report = {"dry_run": dry_run, "file": file, "lines": lines}
    show(report, f"{'Would write' if dry_run else 'Wrote'} {lines:,} lines to {file}.", as_json)


def _told(report: Imported) -> str:
    scopes = _listed({"scope": report.scopes})
    if report.dry_run:
        return f"The file is valid, in format {report.format}. In {scopes} it holds {_listed(report.added)}."
    lines = [f"Added {_listed(report.added)}, in {scopes}."]
    lines += [f"Already here: {_listed(report.unchanged)}."] * bool(report.unchanged)
    left = f"Here in another state, and left so: {_listed(report.differing)}. To take the file's, erase them first."
    lines += [f"Secrets redacted: {sum(report.redacted.values()):,}."] * bool(report.redacted)
    return "\n".join(lines + [left] * bool(report.differing))


def _listed(counts: Mapping[str, int]) -> str:
    def plural(kind: str) -> str:
        special = {"code": "code chunks", "alias": "aliases", "key": "keys"}
        return special.get(kind) or (f"{kind[:-1]}ies" if kind.endswith("y") else f"{kind}s")

    return ", ".join(f"{n:,} {kind if n == 1 else plural(kind)}" for kind, n in counts.items()) or "nothing"
