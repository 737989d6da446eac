"""`everwas code`."""

from pathlib import Path
from typing import Annotated

import typer

from everwas import Client, SearchReply
from everwas.client.calls import body
from everwas.errors import InvalidInput, NotFound
from everwas.models.code import CodeOptions, Folder, split_globs
from everwas_pipelines.pack import code_place, one_line
from everwas_services import workspace
from everwas_services.cli.help import Command, Group
from everwas_services.cli.interrupts import importing
from everwas_services.cli.options import AnyScope, given, scope_or_workspace
from everwas_services.cli.output import AsJson, indented, say, show, show_json, show_list

_LINES_SHOWN = 8
_KEPT = "What to index (kept for later runs)"
_ADMIN = "For the service's operator"

commands = typer.Typer(cls=Group, help="Index and search source code.", no_args_is_help=True)


def _kept(name: str, metavar: str, text: str) -> object:
    return typer.Option(metavar=metavar, help=text, envvar=f"EVERWAS_CODE_{name.upper()}", rich_help_panel=_KEPT)


Directory = Annotated[str, typer.Argument(metavar="DIR", help="The repository's folder.")]
RepositoryName = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="The repository's name. By default, the folder's.")
]
FolderScope = Annotated[str | None, typer.Option("--scope", metavar="SCOPE", help="By default, the folder's own.")]
Full = Annotated[bool, typer.Option("--full", help="Every file, changed or not.")]
Include = Annotated[list[str] | None, _kept("include", "GLOB", "Only files that match. Repeatable; '' means all.")]
Exclude = Annotated[list[str] | None, _kept("exclude", "GLOB", "Not files that match. Repeatable; '' means none.")]
FileBytes = Annotated[int | None, _kept("max_file_bytes", "N", "Skip larger files.")]
ChunkCharacters = Annotated[int | None, _kept("max_chunk_characters", "N", "Split longer definitions.")]


def register(app: typer.Typer) -> None:
    app.add_typer(commands, name="code")


@commands.command(cls=Command)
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
        from everwas_services.cli import code_index
        from everwas_services.code.files import existing_folder

    root, options = existing_folder(directory), _options(include, exclude, max_file_bytes, max_chunk_characters)
    wanted = code_index.request(root, _scope_for(root, scope), name, options, full)
    with Client() as client:
        if watch:
            code_index.watch(client, root, wanted)
        elif not code_index.send(client, root, wanted):
            raise typer.Exit(1)


@commands.command(cls=Command)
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
    with Client() as client:
        repository = repository or without_other_worktrees(
            {each.name for each in client.repositories(scope)}, Path.cwd()
        )
        reply = client.search(query, scope=scope, types=["code"], collection=repository, limit=limit)
        if not reply.hits and not any(not repository or each.name in repository for each in client.repositories(scope)):
            where = f" in the scope {scope!r}" if scope else ""
            say(f"No such code is indexed{where}. See `everwas code status`, or run `everwas code index`.", error=True)
    if as_json:
        show_json(reply)
    else:
        _show_hits(reply, full)


def _show_hits(reply: SearchReply, full: bool) -> None:
    if reply.degraded:
        say(f"Searched without: {', '.join(reply.degraded)}.", error=True)
    several = len({hit.collection for hit in reply.hits}) > 1
    for number, hit in enumerate(reply.hits, 1):
        lines = hit.text.split("\n")
        say(f"{number}. {code_place(hit)}" + (f"  [{one_line(hit.collection or '')}]" if several else ""))
        say(indented("\n".join(lines if full or len(lines) <= _LINES_SHOWN else [*lines[:_LINES_SHOWN], "…"])))
    if not reply.hits:
        say("Nothing found.")


@commands.command(cls=Command)
def status(scope: AnyScope = None, as_json: AsJson = False) -> None:
    """List the indexed repositories. The one that you are in is also compared with its files."""
    with importing():
        from everwas_services.cli import code_index

    with Client() as client:
        show_list("repositories", client.repositories(scope), lambda each: code_index.describe(client, each), as_json)


@commands.command(cls=Command)
def remove(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The repository's name or id, as `status` shows it.")],
    scope: Annotated[str | None, typer.Option(metavar="SCOPE", help="Needed if several scopes have the name.")] = None,
) -> None:
    """Remove a repository's index. Its files are not touched."""
    with Client() as client:
        found = [each for each in client.repositories(scope) if name in (each.name, each.id)]
        if not found:
            raise NotFound(f"There is no repository called {name!r}. List them with `everwas code status`.")
        if len(found) > 1:
            raise InvalidInput(f"{name!r} is in the scopes {', '.join(each.scope for each in found)}. Give --scope.")
        client.delete_repository(found[0].id)
    say(f"Removed the index of {found[0].name}.")
    if found[0].watched:
        say("The service watches its folder, and will index it again: see `everwas code unregister`.", error=True)


@commands.command("register", cls=Command, rich_help_panel=_ADMIN)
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
    path, options = Path(directory).absolute(), _options(include, exclude, max_file_bytes, max_chunk_characters)
    with Client() as client:
        folder = client.register_folder(
            str(path), owner=owner, scope=_scope_for(path, scope), name=name, options=options
        )
    say(f"Registered {_described(folder)}\nFollow its progress with `everwas code status`.")


@commands.command(cls=Command, rich_help_panel=_ADMIN)
def folders(as_json: AsJson = False) -> None:
    """List the registered folders."""
    with Client() as client:
        show_list("folders", client.folders(), _described, as_json)


@commands.command(cls=Command, rich_help_panel=_ADMIN)
def unregister(folder: Annotated[str, typer.Argument(metavar="FOLDER", help="Its path, name or id.")]) -> None:
    """Stop the service reading a folder. Its index stays."""
    with Client() as client:
        if len(found := [each for each in client.folders() if each.is_called(_as_registered(folder))]) != 1:
            raise InvalidInput(
                f"{len(found)} folders are registered as {folder!r}. Give an id: `everwas code folders`."
            )
        client.unregister_folder(found[0].id)
    say(f"Unregistered {_described(found[0])}")


@commands.command(cls=Command, rich_help_panel=_ADMIN)
def reindex(
    folder: Annotated[
        str | None, typer.Argument(metavar="FOLDER", help="Its path, name or id. By default, all.")
    ] = None,
    full: Full = False,
    as_json: AsJson = False,
) -> None:
    """Have the service read registered folders now. It embeds what it finds in the background."""
    with Client() as client:
        read = client.reindex(folder and _as_registered(folder), full=full)
    lines = [
        f"{_described(each)}\n   {each.added:,} added, {each.updated:,} updated, {each.deleted:,} deleted"
        for each in read
    ]
    show({"folders": read}, "\n".join(lines) or "No folders are registered.", as_json)
    if any(each.error for each in read):
        raise typer.Exit(1)


def _scope_for(folder: Path, given: str | None) -> str:
    """Outside a repository too it is the folder's own, where MCP looks and no namesake can replace its index."""
    chosen = scope_or_workspace(given, folder)
    return str(workspace.find(folder).scope) if chosen is None else chosen


def _options(
    include: list[str] | None, exclude: list[str] | None, file_bytes: int | None, characters: int | None
) -> CodeOptions:
    globs = {name: split_globs(each) for name, each in given(include=include, exclude=exclude).items()}
    checked = body(CodeOptions, **globs, max_file_bytes=file_bytes, max_chunk_characters=characters)
    return CodeOptions.model_validate_json(checked)


def _as_registered(folder: str) -> str:
    return str(Path(folder).resolve()) if folder.partition("/")[0] in (".", "..") else folder


def _described(folder: Folder) -> str:
    line = one_line(f"{folder.path} as {folder.name}, owner {folder.owner}, scope {folder.scope} [{folder.id}]", 5000)
    return f"{line}\n   error: {one_line(folder.error, 1000)}" if folder.error else line
