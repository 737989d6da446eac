"""`everwas spool`, and the entry for `everwas hook` in the help."""

import math
import time
from collections import Counter
from typing import Annotated

import typer

from everwas.errors import EverwasError
from everwas_pipelines.pack import one_line
from everwas_services.cli.help import Command, Group
from everwas_services.cli.output import AsJson, if_slow, say, show

commands = typer.Typer(cls=Group, help="Show, send or clear what hooks could not send.")


def register(app: typer.Typer) -> None:
    app.command(cls=Command)(hook)
    app.add_typer(commands, name="spool")


def hook() -> None:
    """Answer one of Claude Code's hook events, given as JSON on standard input."""
    from everwas_services.agents.claude_code import run

    run(time.monotonic())


@commands.callback(invoke_without_command=True)
def show_spool(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand:
        return
    from everwas_services.agents import spool

    waiting = Counter(str(spool.read(path).get("service", "an unknown service")) for path in spool.queued())
    refused = {str(path): str(spool.read(path).get("reason")) for path in spool.refused()}
    lines = [f"Waiting for {one_line(name, 300)}: {count:,}" for name, count in waiting.items()]
    lines += [f"Refused: {one_line(reason, 300)}\n   {path}" for path, reason in refused.items()]
    lines += ["The spool is full. Hooks add nothing until there is room."] * spool.full()
    advice = "`everwas spool send` tries them again, and `everwas spool clear` deletes the refused ones."
    show({"waiting": waiting, "refused": refused}, "\n".join([*lines, advice]) if lines else "Nothing waits.", as_json)


@commands.command(cls=Command)
def send(
    everything: Annotated[bool, typer.Option("--all", help="Also what was meant for another service or key.")] = False,
) -> None:
    """Send what waits for this service, and try again what it refused."""
    from everwas_services.agents import claude_code, spool
    from everwas_services.agents.spool import deliver

    found, names = spool.Service.find(), None if everything else spool.names()
    spool.restore(names)
    try:
        with if_slow("Sending."):
            say(f"Sent {deliver(found, names, math.inf, wait=True):,}.")
    finally:
        claude_code.redact_spool()
    if others := spool.waiting() - len(spool.queued(names)):
        say(f"Meant for another service or key: {others:,}. To send them to this one, add --all.", error=True)
    if refused := len(spool.refused(names)):
        raise EverwasError(f"Refused: {refused:,}. `everwas spool` says why.")


@commands.command(cls=Command)
def clear(everything: Annotated[bool, typer.Option("--all", help="Also what still waits.")] = False) -> None:
    """Delete what was refused."""
    from everwas_services.agents import spool

    paths = spool.refused() + (spool.queued() if everything else [])
    for path in paths:
        path.unlink(missing_ok=True)
    say(f"Deleted {len(paths):,}.")
