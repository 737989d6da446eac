"""Commands that run the service and open its pages: `serve`, `worker`, `service`, `open` and `browser`."""

import os
import shlex
import shutil
import sys
import webbrowser
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated
from urllib.parse import quote, urlencode

import typer

from everwas.discovery import LOCAL_KEY_FILE, Instance, Starting, as_json, find_instance, find_service
from everwas.errors import EverwasError
from everwas.text import one_line
from everwas_services.cli import importing
from everwas_services.cli.options import open_client
from everwas_services.cli.output import notice_if_slow, say, show
from everwas_services.cli.search import show_search

_FIRST_QUERY = "MATCH p = (:Entity)-[f:FACT]->(:Entity) WHERE f.retracted_at IS NULL RETURN p LIMIT 100"
_STARTING = "Everwas is starting. A first start fetches what it needs. See when it is ready with: everwas doctor"
_STOPPING = "Waiting for Everwas to stop..."

DataFolder = Annotated[Path | None, typer.Option(metavar="FOLDER", help="The folder that holds all state.")]
Port = Annotated[int | None, typer.Option(metavar="PORT", min=1, max=65535, help="By default, 8765.")]
Host = Annotated[str | None, typer.Option(metavar="HOST", help="The address to listen on. By default, 127.0.0.1.")]
OpenIt = Annotated[bool, typer.Option("--open/--no-open", help="Open the page, or only print it.")]

service_commands = typer.Typer(help="Keep Everwas running, with systemd or launchd.", no_args_is_help=True)


def serve(
    data: DataFolder = None,
    port: Port = None,
    host: Host = None,
    demo: Annotated[bool, typer.Option("--demo", help="Load a small example and ask it a question.")] = False,
) -> None:
    """Start Everwas with its Neo4j and vector index, fetching what is missing. Stop it with Ctrl-C."""
    with importing():
        from everwas_services import telemetry
        from everwas_services.settings import load_settings

    settings = load_settings(data=data, port=port, host=host)
    telemetry.configure_logging(settings.log_format, settings.log_level)
    starting = Starting(pid=os.getpid(), data=settings.data, port=settings.port)

    def on_ready(instance: Instance) -> None:
        _withdraw_announcement(starting)
        _show_welcome(instance, public_url=settings.public_url, demo=demo)

    try:
        _announce(starting)
        with importing(cleanup=lambda: _withdraw_announcement(starting)):
            from everwas_services import server as serving
        serving.serve(settings, on_ready)
    finally:
        _withdraw_announcement(starting)


def worker() -> None:
    """Do background work and scheduled jobs for services that share a Neo4j and a Qdrant. Stop it with Ctrl-C."""
    with importing():
        from everwas_services import telemetry
        from everwas_services.server import work
        from everwas_services.settings import load_settings

    settings = load_settings()
    telemetry.configure_logging(settings.log_format, settings.log_level)
    work(settings, lambda: say("Everwas is working. Stop it with Ctrl-C."))


def open_page(
    scope: Annotated[str | None, typer.Option(metavar="SCOPE", help="The scope to show. By default, all.")] = None,
    admin: Annotated[bool, typer.Option("--admin", help="Use the admin key too, to change models.")] = False,
    open_it: OpenIt = True,
) -> None:
    """Open the memory page, signed in."""
    url, key = find_service(None, None)
    keys = {"ticket": key}
    if admin:
        _, keys["admin_ticket"] = find_service(url, None, admin=True)
    fields = {"scope": scope} if scope else {}
    for name, its_key in keys.items():
        with open_client(url, its_key) as client:
            fields[name] = client.ticket()
    address = f"{url}/memory#{urlencode(fields)}"
    if open_it and webbrowser.open(address):
        say(f"Opened {url}/memory in your browser.")
    else:
        say(f"Open this within a minute. It works once.\n{address}")


def browser(
    open_it: OpenIt = True,
) -> None:
    """Open the local instance's Neo4j Browser with a first query, and tell the login."""
    instance = find_instance()
    server = instance.bolt_url.replace("://", f"://{instance.neo4j_user}@")
    url = f"{instance.browser_url}?" + urlencode({"dbms": server, "cmd": "edit", "arg": _FIRST_QUERY}, quote_via=quote)
    password = instance.neo4j_password_file
    say(f"Address:  {url}")
    say(f"User:     {instance.neo4j_user}")
    say(f"Password: {password.read_text().strip() if password else 'the one in EVERWAS_NEO4J_PASSWORD'}")
    say("Sign in, then run the query that is waiting. Browser can see and change every owner's data.")
    if open_it:
        webbrowser.open(url)


@service_commands.command()
def install(data: DataFolder = None, port: Port = None, host: Host = None) -> None:
    """Run `everwas serve` now and at every login, with this shell's settings. Run it again to change them."""
    from everwas_services.local import background
    from everwas_services.settings import load_settings

    manager = background.this_manager()
    with notice_if_slow(f"Waiting for {manager.name}..."):
        launch = background.install(manager, load_settings(data=data, port=port, host=host))
    say(f"Installed {manager.file}")
    say(f"Kept in {manager.secrets}: {', '.join(launch.environment)}")
    say(f"{_STARTING}\nIts log: {manager.logs}")
    if advice := manager.advice():
        say(advice)


@service_commands.command()
def status(as_json: Annotated[bool, typer.Option("--json", help="Print the state as JSON.")] = False) -> None:
    """Say whether the service is running. Exits with 1 if it is not."""
    from everwas_services.local import background

    manager = background.this_manager()
    state = background.state(manager)
    text = {
        "running": f"Running, as process {state.pid}.",
        "stopped": "Stopped. Start it with: everwas service start",
        "failed": "Failed. Its log says why.",
    }[state.state]
    at_login = "It starts at login." if state.enabled else "It is disabled. To enable it: everwas service install"
    reply = asdict(state) | {"manager": manager.name, "file": manager.file}
    show(reply, f"{text}\n{at_login}\nIts log: {manager.logs}", as_json)
    if state.state != "running":
        raise typer.Exit(1)


@service_commands.command()
def stop() -> None:
    """Stop the service until `start` or the next login."""
    from everwas_services.local import background

    with notice_if_slow(_STOPPING):
        background.stop(background.this_manager())
    say("Stopped, until the next login or: everwas service start")


@service_commands.command()
def start() -> None:
    """Start the installed service."""
    from everwas_services.local import background

    say(_STARTING if background.start(background.this_manager()) else "It is already running.")


@service_commands.command()
def uninstall() -> None:
    """Stop the service and remove it with its settings. Your data stays."""
    from everwas_services.local import background

    with notice_if_slow(_STOPPING):
        background.uninstall(background.this_manager())
    say("The service is removed. Your data stays.")


def _announce(starting: Starting) -> None:
    """Let clients tell a service that is starting from none. With no writable home they cannot."""
    with suppress(OSError):
        starting.announcement.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        starting.announcement.write_text(as_json(starting), "utf-8")


def _withdraw_announcement(starting: Starting) -> None:
    with suppress(OSError):
        starting.announcement.unlink()


def _show_welcome(instance: Instance, *, public_url: str | None, demo: bool) -> None:
    key_file = instance.data / LOCAL_KEY_FILE
    command = _own_command()
    if demo:
        _show_demo(instance.url, key_file.read_text().strip())
    password = instance.neo4j_password_file
    say(f"\nEverwas is serving at {public_url or instance.url}\n")
    say(f"  Memory page    {public_url or instance.url}/memory")
    say(f"                 To open it signed in, run: {command} open")
    say(f"  API docs       {public_url or instance.url}/docs")
    say(f"                 Press Authorize and paste the key from: cat {shlex.quote(str(key_file))}")
    say(f"  Neo4j Browser  {instance.browser_url}")
    say(
        f"                 Connect to {instance.bolt_url} as {instance.neo4j_user}, with the password from: "
        + (f"cat {shlex.quote(str(password))}" if password else "EVERWAS_NEO4J_PASSWORD")
    )
    say(f"                 Or run: {command} browser")
    first = 'search "Who maintains booking-api?" --scope demo' if demo else "ingest FOLDER --scope notes"
    say(f"  Try            {command} {first}\n\nStop it with Ctrl-C.")


def _show_demo(url: str, key: str) -> None:
    from everwas_services import demo

    try:
        with open_client(url, key) as client:
            reply = demo.load_and_ask(client)
            now, then = demo.ask_now_and_then(client)
    except EverwasError as error:
        say(f"The example could not be loaded. {error}", error=True)
        return
    say(f"\nA made-up example is in the scope `{demo.SCOPE}`. No single record answers this:\n\n{reply.query}\n")
    show_search(reply)
    say(f"\nA later memory has replaced an earlier one, which still answers for its own time:\n\n{now.query}\n")
    for when, answer in (("Now", now), (f"As of {demo.EARLIER}", then)):
        say(f"   {when + ':':18}{one_line(answer.hits[0].text) if answer.hits else 'Nothing found.'}")


def _own_command() -> str:
    """Return how to call this program from another terminal."""
    return "everwas" if shutil.which("everwas") else shlex.quote(sys.argv[0])
