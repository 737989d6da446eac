"""`everwas serve`."""

import os
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from everwas import Client
from everwas.discovery import LOCAL_KEY_FILE, Instance, Starting, as_json
from everwas.errors import EverwasError
from everwas_pipelines.pack import one_line
from everwas_services.cli.interrupts import importing
from everwas_services.cli.output import say, show_search


def serve(
    data: Annotated[Path | None, typer.Option(metavar="FOLDER", help="The folder that holds all state.")] = None,
    port: Annotated[int | None, typer.Option(metavar="PORT", min=1, max=65535, help="By default, 8765.")] = None,
    host: Annotated[
        str | None, typer.Option(metavar="HOST", help="The address to listen on. By default, 127.0.0.1.")
    ] = None,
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
        _withdraw(starting)
        _welcome(instance, public_url=settings.public_url, demo=demo)

    try:
        _announce(starting)
        with importing(cleanup=lambda: _withdraw(starting)):
            from everwas_services import server as serving
        serving.serve(settings, on_ready)
    finally:
        _withdraw(starting)


def _announce(starting: Starting) -> None:
    """Let clients tell a service that is starting from none. With no writable home they cannot."""
    with suppress(OSError):
        starting.announcement.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        starting.announcement.write_text(as_json(starting), "utf-8")


def _withdraw(starting: Starting) -> None:
    with suppress(OSError):
        starting.announcement.unlink()


def _welcome(instance: Instance, *, public_url: str | None, demo: bool) -> None:
    key_file, command = instance.data / LOCAL_KEY_FILE, _own_command()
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
        with Client(url, key) as client:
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
    """How to call this program from another terminal."""
    return "everwas" if shutil.which("everwas") else shlex.quote(sys.argv[0])
