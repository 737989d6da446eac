"""`everwas connect`, registered with `service` and `doctor`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from everwas.errors import EverwasError, InvalidInput
from everwas_services.cli import doctor, service
from everwas_services.cli.help import Command
from everwas_services.cli.output import say

if TYPE_CHECKING:
    from everwas_services.agents.connect import CodingClient
    from everwas_services.local.launch import Launch

_REMOTE = "A remote service"
_CLAUDE_APP = """\
The Claude app calls Everwas from Anthropic's cloud, so the service needs a public HTTPS address.
1. Serve it behind a proxy or a tunnel, with EVERWAS_PUBLIC_URL set to that address.
2. In the app, open Settings > Connectors, and add a custom connector with the URL {url}/mcp
3. Press Connect, and paste an Everwas key into the page that opens.
See docs/mcp.md."""


def register(app: typer.Typer) -> None:
    """Add the commands."""
    app.command(cls=Command)(connect)
    app.command(cls=Command)(doctor.doctor)
    app.add_typer(service.commands, name="service")


def connect(
    client: Annotated[
        str,
        typer.Argument(
            metavar="CLIENT",
            help="claude-code, cursor, codex, gemini, opencode, claude-app, or all that are installed.",
        ),
    ],
    project: Annotated[bool, typer.Option("--project", help="Change this project's settings, not yours.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Remove what was added.")] = False,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="By default, EVERWAS_URL.", rich_help_panel=_REMOTE)
    ] = None,
    key: Annotated[
        str | None,
        typer.Option("--key", metavar="KEY", help="By default EVERWAS_KEY, else asked for.", rich_help_panel=_REMOTE),
    ] = None,
    local: Annotated[
        bool, typer.Option("--local", help="Forget it, and use this machine's.", rich_help_panel=_REMOTE)
    ] = False,
) -> None:
    """Give a coding agent this memory: add the MCP server to its settings, and for Claude Code the hooks."""
    from everwas_services import workspace
    from everwas_services.agents.connect import chosen
    from everwas_services.local.launch import this_launch

    if (url or key) and (undo or local):
        raise typer.BadParameter("--url and --key do not go with --undo or --local.")
    if client == "claude-app":
        say("Remove the connector in the app, under Settings > Connectors." if undo else _claude_app(url))
        return
    clients, root = chosen(client), workspace.find(Path.cwd()).root if project else None
    if local:
        _forget_remote(dry_run)
    launch = None if undo else this_launch(remote=not local and _keep_remote(url, key, dry_run))
    if [each for each in clients if not _attempt(each, root, launch, dry_run)]:
        raise typer.Exit(1)
    _conclude(project=project, undo=undo, dry_run=dry_run)


def _attempt(client: "CodingClient", root: Path | None, launch: "Launch | None", dry_run: bool) -> bool:
    """With no launch, undo. A client's files are all planned before any is written, and a failure stops no other."""
    from everwas_services.agents import connect as agents_connect

    try:
        targets = client.targets(root)
        changes = [agents_connect.plan(each, launch) if launch else agents_connect.plan_undo(each) for each in targets]
        if not dry_run:
            agents_connect.apply(changes, private=root is None)
    except EverwasError as error:
        say(f"{client.name}: {error}", error=True)
        return False
    for change in changes:
        say(f"{client.name}: {change.summary(done=not dry_run)}")
        for edit in change.edits if dry_run else []:
            say(f"   {edit}")
        if launch and (obstacle := change.target.entry.obstacle(change.target.document(change.after))):
            say(f"   It will not be used while {obstacle} there.")
    if root and client.project_note and launch:
        say(f"   {client.project_note}")
    return True


def _keep_remote(url: str | None, key: str | None, dry_run: bool) -> bool:
    """Return whether one was named. One in the environment is kept too, since a client may not have this shell's."""
    from everwas import discovery
    from everwas_services.agents.connect import try_out

    address, token = url or os.environ.get("EVERWAS_URL"), key or os.environ.get("EVERWAS_KEY")
    if key and not address:
        raise InvalidInput("--key needs --url: give the address of the service that the key is for.")
    if not address or not (url or token):
        return False
    if not token and not sys.stdin.isatty():
        raise InvalidInput("--url needs a key. Give --key, or set EVERWAS_KEY.")
    token = (token or typer.prompt("Key", hide_input=True)).strip()
    for warning in try_out(address, token):
        say(warning, error=True)
    if not dry_run:
        discovery.save_connection(address.rstrip("/"), token)
    say(f"The service's address and key {'would go' if dry_run else 'are'} in {discovery.connection_path()}")
    return True


def _forget_remote(dry_run: bool) -> None:
    from everwas import discovery

    if discovery.connection_path().exists():
        if not dry_run:
            discovery.forget_connection()
        say(f"{'Would forget' if dry_run else 'Forgot'} the remote service's address and key.")


def _conclude(*, project: bool, undo: bool, dry_run: bool) -> None:
    from everwas import discovery

    if dry_run:
        say("\nNothing was written.")
    elif not undo:
        if project:
            say("\nThese files name paths on this machine, so keep them out of version control.")
        say("\nRestart each client, then check the set-up with: everwas doctor")
        say("To add the Claude app: everwas connect claude-app")
    elif discovery.connection_path().exists():
        say("\nThe remote service's address and key are kept. To forget them, add --local.")


def _claude_app(url: str | None) -> str:
    from everwas import discovery

    known = (
        url,
        os.environ.get("EVERWAS_PUBLIC_URL"),
        os.environ.get("EVERWAS_URL"),
        discovery.load_connection().get("url"),
    )
    public = next((each for each in known if each and each.startswith("https://") and "@" not in each), "https://HOST")
    return _CLAUDE_APP.format(url=public.rstrip("/").removesuffix("/mcp"))
