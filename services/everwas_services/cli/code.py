"""`everwas code`. Indexing reads the files here, and sends the service those that have changed."""

import threading
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from everwas import Client, SearchReply
from everwas.client.calls import body
from everwas.errors import EverwasError, InvalidInput, NotFound, Unavailable
from everwas.models.code import CodeInput, CodeOptions, CodeReply, Folder, Repository, split_globs
from everwas.text import one_line
from everwas_pipelines.pack import code_place
from everwas_services import workspace
from everwas_services.cli import importing
from everwas_services.cli.options import OPERATOR_PANEL, AnyScope, open_client, scope_or_workspace, without_none
from everwas_services.cli.output import AsJson, indented, say, show, show_json, show_list, warn_degraded

if TYPE_CHECKING:
    from everwas_services.code.sync import SyncResult
    from everwas_services.documents.report import Report

_LINES_SHOWN = 8
_SETTINGS_PANEL = "What to index (kept for later runs)"
_CHANGES = ("added", "updated", "deleted")
_SECONDS_PER_UNIT = {"d": 86400, "h": 3600, "min": 60}


def _index_setting(name: str, metavar: str, text: str) -> object:
    """Declare an option that the repository keeps for later runs, and that a variable can set too."""
    return typer.Option(
        metavar=metavar, help=text, envvar=f"EVERWAS_CODE_{name.upper()}", rich_help_panel=_SETTINGS_PANEL
    )


Directory = Annotated[str, typer.Argument(metavar="DIR", help="The repository's folder.")]
RepositoryName = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="The repository's name. By default, the folder's.")
]
FolderScope = Annotated[str | None, typer.Option("--scope", metavar="SCOPE", help="By default, the folder's own.")]
Full = Annotated[bool, typer.Option("--full", help="Every file, changed or not.")]
Include = Annotated[
    list[str] | None, _index_setting("include", "GLOB", "Only files that match. Repeatable; '' means all.")
]
Exclude = Annotated[
    list[str] | None, _index_setting("exclude", "GLOB", "Not files that match. Repeatable; '' means none.")
]
FileBytes = Annotated[int | None, _index_setting("max_file_bytes", "N", "Skip larger files.")]
ChunkCharacters = Annotated[int | None, _index_setting("max_chunk_characters", "N", "Split longer definitions.")]

commands = typer.Typer(help="Index and search source code.", no_args_is_help=True)


@commands.command()
def index(
    directory: Directory = ".",
    scope: FolderScope = None,
    name: RepositoryName = None,
    full: Full = False,
    watch: Annotated[bool, typer.Option("--watch", help="Carry on, and index each change.")] = False,
    include: Include = None,
    exclude: Exclude = None,
    max_file_bytes: FileBytes = None,
    max_chunk_characters: ChunkCharacters = None,
) -> None:
    """Index a folder's code, and wait until it can be searched. Run again, it sends only what has changed."""
    with importing():
        from everwas_services.code.files import existing_folder

    root = existing_folder(directory)
    options = _code_options(include, exclude, max_file_bytes, max_chunk_characters)
    request = index_request(root, _scope_for(root, scope), name, options, full)
    with open_client() as client:
        if watch:
            _watch(client, root, request)
        elif not index_folder(client, root, request):
            raise typer.Exit(1)


@commands.command()
def search(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="A question in plain words, or an identifier.")],
    scope: Annotated[
        str | None, typer.Option(metavar="SCOPE", help="By default, this repository's, else all that the key may read.")
    ] = None,
    repository: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this one. Repeatable.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="The most hits. The service has a default.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Show each chunk whole.")] = False,
    as_json: AsJson = False,
) -> None:
    """Find code, with its path, lines and symbol."""
    with importing():
        from everwas_services.code.files import without_other_worktrees

    scope = scope_or_workspace(scope)
    with open_client() as client:
        repository = repository or without_other_worktrees(_indexed_names(client, scope), Path.cwd())
        reply = client.search(query, scope=scope, types=["code"], collection=repository, limit=limit)
        if not reply.hits and not _is_indexed(client, scope, repository):
            where = f" in the scope {scope!r}" if scope else ""
            say(f"No such code is indexed{where}. See `everwas code status`, or run `everwas code index`.", error=True)
    if as_json:
        show_json(reply)
    else:
        _show_hits(reply, full)


@commands.command()
def status(scope: AnyScope = None, as_json: AsJson = False) -> None:
    """List the indexed repositories. The one that you are in is also compared with its files."""
    with open_client() as client:
        show_list("repositories", client.repositories(scope), partial(describe_repository, client), as_json)


@commands.command()
def remove(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The repository's name or id, as `status` shows it.")],
    scope: Annotated[str | None, typer.Option(metavar="SCOPE", help="Needed if several scopes have the name.")] = None,
) -> None:
    """Remove a repository's index. Its files are not touched."""
    with open_client() as client:
        found = [stored for stored in client.repositories(scope) if name in (stored.name, stored.id)]
        if not found:
            raise NotFound(f"There is no repository called {name!r}. List them with `everwas code status`.")
        if len(found) > 1:
            raise InvalidInput(
                f"{name!r} is in the scopes {', '.join(stored.scope for stored in found)}. Give --scope."
            )
        client.delete_repository(found[0].id)
    say(f"Removed the index of {found[0].name}.")
    if found[0].watched:
        say("The service watches its folder, and will index it again: see `everwas code unregister`.", error=True)


@commands.command("register", rich_help_panel=OPERATOR_PANEL)
def register_folder(
    directory: Annotated[str, typer.Argument(metavar="DIR", help="A folder on the service's machine.")],
    scope: FolderScope = None,
    owner: Annotated[str, typer.Option(metavar="OWNER", help="Whose code it is.")] = "local",
    name: RepositoryName = None,
    include: Include = None,
    exclude: Exclude = None,
    max_file_bytes: FileBytes = None,
    max_chunk_characters: ChunkCharacters = None,
) -> None:
    """Have the service index a folder by itself, now and whenever it changes."""
    path = Path(directory).absolute()
    options = _code_options(include, exclude, max_file_bytes, max_chunk_characters)
    with open_client() as client:
        folder = client.register_folder(
            str(path), owner=owner, scope=_scope_for(path, scope), name=name, options=options
        )
    say(f"Registered {_describe_folder(folder)}\nFollow its progress with `everwas code status`.")


@commands.command(rich_help_panel=OPERATOR_PANEL)
def folders(as_json: AsJson = False) -> None:
    """List the registered folders."""
    with open_client() as client:
        show_list("folders", client.folders(), _describe_folder, as_json)


@commands.command(rich_help_panel=OPERATOR_PANEL)
def unregister(folder: Annotated[str, typer.Argument(metavar="FOLDER", help="Its path, name or id.")]) -> None:
    """Stop the service reading a folder. Its index stays."""
    with open_client() as client:
        found = [registered for registered in client.folders() if registered.is_called(_registered_name(folder))]
        if len(found) != 1:
            raise InvalidInput(
                f"{len(found)} folders are registered as {folder!r}. Give an id: `everwas code folders`."
            )
        client.unregister_folder(found[0].id)
    say(f"Unregistered {_describe_folder(found[0])}")


@commands.command(rich_help_panel=OPERATOR_PANEL)
def reindex(
    folder: Annotated[
        str | None, typer.Argument(metavar="FOLDER", help="Its path, name or id. By default, all.")
    ] = None,
    full: Full = False,
    as_json: AsJson = False,
) -> None:
    """Have the service read registered folders now. It embeds what it finds in the background."""
    with open_client() as client:
        results = client.reindex(folder and _registered_name(folder), full=full)
    lines = [
        f"{_describe_folder(result)}\n   {result.added:,} added, {result.updated:,} updated, {result.deleted:,} deleted"
        for result in results
    ]
    show({"folders": results}, "\n".join(lines) or "No folders are registered.", as_json)
    if any(result.error for result in results):
        raise typer.Exit(1)


def index_request(root: Path, scope: str | None, name: str | None, options: CodeOptions, full: bool) -> CodeInput:
    """Return the checked request to index a folder, as yet without files."""
    from everwas_services.code.files import repository_name

    name = repository_name(root) if name is None else name
    return CodeInput.model_validate_json(body(CodeInput, scope=scope, repository=name, options=options, full=full))


def index_folder(client: Client, root: Path, request: CodeInput, *, quietly: bool = False) -> bool:
    """Send what has changed, wait for it, and return whether all went well. `quietly` reports only changes."""
    with importing():
        from everwas_services.code.sync import sync
        from everwas_services.documents.report import Report

    def store(batch: CodeInput) -> CodeReply:
        return client.add_code(**dict(batch))

    report = Report()
    with report.stage("Reading"):
        outcome = sync(root, request, store, client.repository_files, partial(report.progress, unit="files"))
    for path, cause in outcome.failures.items():
        report.failure(path, cause)
    with report.stage("Indexing"):
        outcome.repository = _wait_for_index(client, outcome.repository, report)
    if any(outcome.files[change] for change in _CHANGES) or not quietly:
        _show_summary(outcome, briefly=quietly)
    return not report.failed


def describe_repository(client: Client, repository: Repository) -> str:
    facts = [
        f"{repository.files:,} files",
        f"{repository.chunks:,} chunks",
        repository.pending and f"{repository.pending:,} pending",
        repository.failed and f"{repository.failed:,} failed",
        _describe_age(repository),
        _compare_with_files(client, repository),
        repository.model or "no embedder",
    ]
    heading = one_line(f"{repository.name}, in {repository.scope}", 600)
    return f"{heading}\n   {', '.join(fact for fact in facts if fact)}"


def _watch(client: Client, root: Path, request: CodeInput) -> None:
    """Index each change until interrupted, even if the service or the folder is away for a while."""
    with importing():
        from everwas_services.code.sync import watch_folder

    index_folder(client, root, request)
    say("Watching for changes. Ctrl-C stops.", error=True)
    last_error = None
    was_on = workspace.find(root).scope is not None

    def index_changes() -> bool:
        nonlocal last_error
        found = workspace.find(root)
        if was_on and found.scope is None:
            raise InvalidInput(f"Everwas is now {found.why}, so it is no longer watched.")
        try:
            index_folder(client, root, request.model_copy(update={"full": False}), quietly=True)
        except (Unavailable, InvalidInput) as error:
            if str(error) != last_error:
                say(f"{error} Trying again shortly.", error=True)
            last_error = str(error)
            return False
        last_error = None
        return True

    watch_folder(root, index_changes, threading.Event())


def _wait_for_index(client: Client, repository: Repository, report: "Report") -> Repository:
    if repository.failed:
        client.retry(repository.scope)
        repository = client.repository(repository.id)
    total = repository.pending
    pause = 0.03
    while repository.pending:
        report.progress(max(0, total - repository.pending), total, "chunks")
        time.sleep(pause)
        repository = client.repository(repository.id)
        pause = min(1.3 * pause, 2)
    if repository.failed:
        errors = "; ".join(client.status(repository.scope).errors)
        report.failure("indexing", f"{repository.failed:,} chunks ({errors}). They are stored; run this again to retry")
    return repository


def _show_summary(outcome: "SyncResult", *, briefly: bool) -> None:
    repository = outcome.repository
    counts = ", ".join(f"{outcome.files[name]:,} {name}" for name in (*_CHANGES, "unchanged"))
    say(f"{repository.name}, in {repository.scope}: {counts}; {repository.chunks:,} chunks")
    if outcome.skipped and not briefly:
        say(f"Skipped: {_format_counts(outcome.skipped)}")
    if outcome.redacted:
        say(f"Secrets redacted: {_format_counts(outcome.redacted)}")


def _format_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())


def _describe_age(repository: Repository) -> str:
    if repository.staleness is None:
        return "never indexed in full"
    if repository.watched:
        return "watched by the service"
    for unit, seconds in _SECONDS_PER_UNIT.items():
        if repository.staleness >= 2 * seconds:
            return f"indexed {repository.staleness // seconds:.0f} {unit} ago"
    return f"indexed {int(repository.staleness)} s ago"


def _compare_with_files(client: Client, repository: Repository) -> str | None:
    """Say whether the index is up to date, if it is of the folder that the user is in."""
    with importing():
        from everwas_services.code.files import repository_name
        from everwas_services.code.sync import plan_sync

    with suppress(EverwasError, OSError):
        for root in (workspace.find(Path()).root, Path.cwd()):
            if repository_name(root) == repository.name:
                plan = plan_sync(root, repository.options, client.repository_files(repository.id))
                changed = len(plan.changed) + plan.dropped
                return f"stale: {changed:,} changed here since" if changed else "up to date"
    return None


def _indexed_names(client: Client, scope: str | None) -> set[str]:
    return {repository.name for repository in client.repositories(scope)}


def _is_indexed(client: Client, scope: str | None, names: list[str] | None) -> bool:
    """Return whether one of these repositories is indexed, or with no names any at all."""
    indexed = _indexed_names(client, scope)
    return bool(indexed.intersection(names) if names else indexed)


def _show_hits(reply: SearchReply, full: bool) -> None:
    warn_degraded(reply.degraded)
    several_repositories = len({hit.collection for hit in reply.hits}) > 1
    for number, hit in enumerate(reply.hits, 1):
        repository = f"  [{one_line(hit.collection or '')}]" if several_repositories else ""
        lines = hit.text.split("\n")
        if len(lines) > _LINES_SHOWN and not full:
            lines = [*lines[:_LINES_SHOWN], "…"]
        say(f"{number}. {code_place(hit)}{repository}")
        say(indented("\n".join(lines)))
    if not reply.hits:
        say("Nothing found.")


def _scope_for(folder: Path, scope: str | None) -> str:
    """Return the scope given, else the folder's own: MCP looks there, and no namesake can replace its index."""
    chosen = scope_or_workspace(scope, folder)
    return str(workspace.find(folder).scope) if chosen is None else chosen


def _code_options(
    include: list[str] | None, exclude: list[str] | None, file_bytes: int | None, characters: int | None
) -> CodeOptions:
    globs = {name: split_globs(patterns) for name, patterns in without_none(include=include, exclude=exclude).items()}
    checked = body(CodeOptions, **globs, max_file_bytes=file_bytes, max_chunk_characters=characters)
    return CodeOptions.model_validate_json(checked)


def _registered_name(folder: str) -> str:
    """Make a path that starts with `.` or `..` absolute. Anything else may be a name or an id."""
    return str(Path(folder).resolve()) if folder.partition("/")[0] in (".", "..") else folder


def _describe_folder(folder: Folder) -> str:
    line = one_line(f"{folder.path} as {folder.name}, owner {folder.owner}, scope {folder.scope} [{folder.id}]", 5000)
    return f"{line}\n   error: {one_line(folder.error, 1000)}" if folder.error else line
