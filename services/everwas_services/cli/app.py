"""The commands, put together. They import what is heavy only when they run."""

from importlib.metadata import version
from typing import Annotated

import typer

from everwas_services.cli import browser, ingest, keys, search, serve
from everwas_services.cli.help import Command, Group
from everwas_services.cli.output import say

app = typer.Typer(cls=Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (serve.serve, ingest.ingest, search.search, search.status, browser.browser):
    app.command(cls=Command)(command)
app.add_typer(keys.commands, name="keys")


@app.callback(invoke_without_command=True)
def options(
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Long-term memory for AI agents. Commands use EVERWAS_URL and EVERWAS_KEY, else the local instance."""
    if show_version:
        say(version("everwas"))
        raise typer.Exit
