"""The entry point. Commands import what is heavy only when they run."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from everwas import EverwasError
from everwas_services.cli import browser, ingest, keys, search, serve
from everwas_services.cli.output import say

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (serve.serve, ingest.ingest, search.search, search.status, browser.browser):
    app.command()(command)
app.add_typer(keys.commands, name="keys")


@app.callback(invoke_without_command=True)
def options(
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Long-term memory for AI agents. Commands use EVERWAS_URL and EVERWAS_KEY, else the local instance."""
    if show_version:
        say(version("everwas"))
        raise typer.Exit


def main() -> None:
    try:
        app()
    except EverwasError as error:
        say(str(error), error=True)
        sys.exit(1)
