"""`everwas service`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from everwas_services.cli.help import Command, Group
from everwas_services.cli.output import if_slow, say, show

commands = typer.Typer(cls=Group, help="Keep Everwas running, with systemd or launchd.", no_args_is_help=True)

_STARTING = "Everwas is starting. A first start fetches what it needs. See when it is ready with: everwas doctor"
_STOPPING = "Waiting for Everwas to stop..."


@commands.command(cls=Command)
def install(
    data: Annotated[Path | None, typer.Option(metavar="FOLDER", help="The folder that holds all state.")] = None,
    port: Annotated[int | None, typer.Option(metavar="PORT", min=1, max=65535, help="By default, 8765.")] = None,
    host: Annotated[
        str | None, typer.Option(metavar="HOST", help="The address to listen on. By default, 127.0.0.1.")
    ] = None,
) -> None:
    """Run `everwas serve` now and at every login, with this shell's settings. Run it again to change them."""
    from everwas_services.local import background
    from everwas_services.settings import load_settings

    manager = background.this_manager()
    with if_slow(f"Waiting for {manager.name}..."):
        launch = background.install(manager, load_settings(data=data, port=port, host=host))
    say(f"Installed {manager.file}")
    say(f"Kept in {manager.secrets}: {', '.join(launch.environment)}")
    say(f"{_STARTING}\nIts log: {manager.logs}")
    if advice := manager.advice():
        say(advice)


@commands.command(cls=Command)
def status(as_json: Annotated[bool, typer.Option("--json", help="Print the state as JSON.")] = False) -> None:
    """Say whether the service is running. Exits with 1 if it is not."""
    from everwas_services.local import background

    manager = background.this_manager()
    state = background.state(manager)
    words = {
        "running": f"Running, as process {state.pid}.",
        "stopped": "Stopped. Start it with: everwas service start",
        "failed": "Failed. Its log says why.",
    }[state.state]
    at_login = "It starts at login." if state.enabled else "It is disabled. To enable it: everwas service install"
    reply = asdict(state) | {"manager": manager.name, "file": manager.file}
    show(reply, f"{words}\n{at_login}\nIts log: {manager.logs}", as_json)
    if state.state != "running":
        raise typer.Exit(1)


@commands.command(cls=Command)
def stop() -> None:
    """Stop the service until `start` or the next login."""
    from everwas_services.local import background

    with if_slow(_STOPPING):
        background.stop(background.this_manager())
    say("Stopped, until the next login or: everwas service start")


@commands.command(cls=Command)
def start() -> None:
    """Start the installed service."""
    from everwas_services.local import background

    say(_STARTING if background.start(background.this_manager()) else "It is already running.")


@commands.command(cls=Command)
def uninstall() -> None:
    """Stop the service and remove it with its settings. Your data stays."""
    from everwas_services.local import background

    with if_slow(_STOPPING):
        background.uninstall(background.this_manager())
    say("The service is removed. Your data stays.")
