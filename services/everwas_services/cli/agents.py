"""Commands for coding agents: `connect`, `doctor`, `mcp`, `hook`, `learn`, `scope` and `spool`."""

import math
import os
import sys
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from everwas import discovery
from everwas.errors import EverwasError, InvalidInput
from everwas.text import one_line
from everwas_services import workspace
from everwas_services.cli import importing
from everwas_services.cli.output import AsJson, notice_if_slow, say, show

if TYPE_CHECKING:
    from everwas_services.agents.clients import CodingClient
    from everwas_services.local.launch import Launch

_REMOTE_PANEL = "A remote service"
_CLAUDE_APP = """\
The Claude app calls Everwas from Anthropic's cloud, so the service needs a public HTTPS address.
1. Serve it behind a proxy or a tunnel, with EVERWAS_PUBLIC_URL set to that address.
2. In the app, open Settings > Connectors, and add a custom connector with the URL {url}/mcp
3. Press Connect, and paste an Everwas key into the page that opens.
See docs/agents.md."""

scope_commands = typer.Typer(help="Show which scope this folder uses and why, or change it.")
spool_commands = typer.Typer(help="Show, send or clear what hooks could not send.")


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
        str | None, typer.Option("--url", metavar="URL", help="By default, EVERWAS_URL.", rich_help_panel=_REMOTE_PANEL)
    ] = None,
    key: Annotated[
        str | None,
        typer.Option(
            "--key", metavar="KEY", help="By default EVERWAS_KEY, else asked for.", rich_help_panel=_REMOTE_PANEL
        ),
    ] = None,
    local: Annotated[
        bool, typer.Option("--local", help="Forget it, and use this machine's.", rich_help_panel=_REMOTE_PANEL)
    ] = False,
) -> None:
    """Give a coding agent this memory: add the MCP server to its settings, and for Claude Code the hooks.

    Comments and other settings stay as they are. If a file cannot be read, none of that client's files is changed.
    """
    from everwas_services.agents.connect import choose_clients
    from everwas_services.local.launch import this_launch

    if (url or key) and (undo or local):
        raise typer.BadParameter("--url and --key do not go with --undo or --local.")
    if client == "claude-app":
        say("Remove the connector in the app, under Settings > Connectors." if undo else _claude_app_steps(url))
        return
    clients = choose_clients(client)
    root = workspace.find(Path.cwd()).root if project else None
    if local:
        _forget_remote(dry_run)
    launch = None
    if not undo:
        remote = not local and _save_remote(url, key, dry_run)
        launch = this_launch(remote=remote)
    succeeded = [_connect_client(coding_client, root, launch, dry_run) for coding_client in clients]
    if not all(succeeded):
        raise typer.Exit(1)
    _show_next_steps(project=project, undo=undo, dry_run=dry_run)


def doctor(as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False) -> None:
    """Check the service, the key and the coding agents, and say what to fix. Exits with 1 on a fault.

    It also starts the MCP server and a hook, and checks the scope, the spool, autostart, key files and disk space.
    """
    from everwas_services.agents.doctor import run_checks

    findings = run_checks(Path.cwd())
    sound = all(finding.level != "fault" for finding in findings)
    lines = [f"{finding.level:9}{finding.check:13}{' '.join(finding.message.split())}" for finding in findings]
    show({"ok": sound, "findings": findings}, "\n".join(lines), as_json)
    if not sound:
        raise typer.Exit(1)


def mcp(
    scope: Annotated[
        str | None, typer.Option("--scope", metavar="SCOPE", help="By default, that of the working folder.")
    ] = None,
) -> None:
    """Run the MCP server on standard input and output. A coding agent starts it; see `everwas connect`."""
    from everwas_services.mcp.server import local_server

    local_server(scope).run()


def hook() -> None:
    """Answer one of Claude Code's hook events, given as JSON on standard input."""
    from everwas_services.agents.hooks import run

    run("claude-code", time.monotonic())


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
        from everwas_services.agents.learning.state import LearningReport

    report = LearningReport(dry_run=dry_run)
    run.learn(learners, path, report, scope=scope, since=since, dry_run=dry_run)
    show(report.as_json(), "\n".join(report.lines()), as_json)
    if report.failed:
        raise typer.Exit(1)


@scope_commands.callback(invoke_without_command=True)
def show_scope(context: typer.Context, as_json: AsJson = False) -> None:
    if not context.invoked_subcommand:
        _show_scope(as_json)


@scope_commands.command("set")
def set_scope(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Several repositories may share one.")],
    as_json: AsJson = False,
) -> None:
    """Use this scope here. What is stored already stays where it is."""
    workspace.set_scope(Path(), name)
    _show_scope(as_json)


@scope_commands.command()
def off(as_json: AsJson = False) -> None:
    """Have hooks, local MCP and learners leave this repository or folder alone."""
    workspace.set_scope(Path(), None)
    _show_scope(as_json)


@scope_commands.command()
def reset(as_json: AsJson = False) -> None:
    """Undo `set` or `off`."""
    workspace.reset_scope(Path())
    _show_scope(as_json)


@spool_commands.callback(invoke_without_command=True)
def show_spool(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand:
        return
    from everwas_services.agents import spool

    waiting = Counter(str(spool.read_json(path).get("service", "an unknown service")) for path in spool.queued())
    refused = {str(path): str(spool.read_json(path).get("reason")) for path in spool.refused()}
    lines = [f"Waiting for {one_line(name, 300)}: {count:,}" for name, count in waiting.items()]
    lines += [f"Refused: {one_line(reason, 300)}\n   {path}" for path, reason in refused.items()]
    if spool.is_full():
        lines.append("The spool is full. Hooks add nothing until there is room.")
    advice = "`everwas spool send` tries them again, and `everwas spool clear` deletes the refused ones."
    show({"waiting": waiting, "refused": refused}, "\n".join([*lines, advice]) if lines else "Nothing waits.", as_json)


@spool_commands.command()
def send(
    everything: Annotated[bool, typer.Option("--all", help="Also what was meant for another service or key.")] = False,
) -> None:
    """Send what waits for this service, and try again what it refused."""
    from everwas_services.agents import spool
    from everwas_services.agents.hook_client import HookClient

    client = HookClient.find()
    names = None if everything else spool.service_names()
    spool.requeue_refused(names)
    try:
        with notice_if_slow("Sending."):
            sent = spool.deliver(client, names, math.inf, wait=True)
        say(f"Sent {sent:,}.")
    finally:
        spool.redact()
    if others := len(spool.queued()) - len(spool.queued(names)):
        say(f"Meant for another service or key: {others:,}. To send them to this one, add --all.", error=True)
    if refused := len(spool.refused(names)):
        raise EverwasError(f"Refused: {refused:,}. `everwas spool` says why.")


@spool_commands.command()
def clear(everything: Annotated[bool, typer.Option("--all", help="Also what still waits.")] = False) -> None:
    """Delete what was refused."""
    from everwas_services.agents import spool

    paths = spool.refused() + (spool.queued() if everything else [])
    for path in paths:
        path.unlink(missing_ok=True)
    say(f"Deleted {len(paths):,}.")


def _connect_client(client: "CodingClient", root: Path | None, launch: "Launch | None", dry_run: bool) -> bool:
    """Connect one client, or with no launch undo that, and return whether it worked. A failure stops no other."""
    from everwas_services.agents.connect import apply, plan, plan_undo

    try:
        changes = [plan(file, launch) if launch else plan_undo(file) for file in client.settings_files(root)]
        if not dry_run:
            apply(changes, private=root is None)
    except EverwasError as error:
        say(f"{client.name}: {error}", error=True)
        return False
    for change in changes:
        say(f"{client.name}: {change.summary(done=not dry_run)}")
        if dry_run:
            for edit in change.entry.document.edits:
                say(f"   {edit}")
        setting = change.entry.disabled_by()
        if launch and setting:
            say(f"   It will not be used while {setting} there.")
    if root and client.project_note and launch:
        say(f"   {client.project_note}")
    return True


def _save_remote(url: str | None, key: str | None, dry_run: bool) -> bool:
    """Save a remote service's address and key, and return whether one was named."""
    from everwas_services.agents.connect import check_remote

    # One in the environment is saved too, since a client may not have this shell's.
    address = url or os.environ.get("EVERWAS_URL")
    token = key or os.environ.get("EVERWAS_KEY")
    if key and not address:
        raise InvalidInput("--key needs --url: give the address of the service that the key is for.")
    if not address or not (url or token):
        return False
    if not token and not sys.stdin.isatty():
        raise InvalidInput("--url needs a key. Give --key, or set EVERWAS_KEY.")
    token = (token or typer.prompt("Key", hide_input=True)).strip()
    for warning in check_remote(address, token):
        say(warning, error=True)
    if not dry_run:
        discovery.save_connection(address.rstrip("/"), token)
    say(f"The service's address and key {'would go' if dry_run else 'are'} in {discovery.connection_path()}")
    return True


def _forget_remote(dry_run: bool) -> None:
    if discovery.connection_path().exists():
        if not dry_run:
            discovery.forget_connection()
        say(f"{'Would forget' if dry_run else 'Forgot'} the remote service's address and key.")


def _show_next_steps(*, project: bool, undo: bool, dry_run: bool) -> None:
    if dry_run:
        say("\nNothing was written.")
    elif not undo:
        if project:
            say("\nThese files name paths on this machine, so keep them out of version control.")
        say("\nRestart each client, then check the set-up with: everwas doctor")
        say("To add the Claude app: everwas connect claude-app")
    elif discovery.connection_path().exists():
        say("\nThe remote service's address and key are kept. To forget them, add --local.")


def _claude_app_steps(url: str | None) -> str:
    addresses = (
        url,
        os.environ.get("EVERWAS_PUBLIC_URL"),
        os.environ.get("EVERWAS_URL"),
        discovery.load_connection().get("url"),
    )
    public = next(
        (known for known in addresses if known and known.startswith("https://") and "@" not in known), "https://HOST"
    )
    return _CLAUDE_APP.format(url=public.rstrip("/").removesuffix("/mcp"))


def _show_scope(as_json: bool) -> None:
    found = workspace.find(Path())
    lines = [f"{found.scope}\n   {found.why}" if found.scope else f"Everwas is {found.why}."]
    if not (found.in_repository or found.overridden):
        lines.append("   Coding agents use it. Commands such as `remember` use 'default' here.")
    root = str(found.root).encode(errors="replace").decode()
    show({"scope": found.scope, "why": found.why, "root": root}, "\n".join(lines), as_json)
