"""`everwas mcp`."""

from typing import Annotated

import typer

from everwas_services.cli.help import Command


def register(app: typer.Typer) -> None:
    """Add the commands."""
    app.command(cls=Command)(mcp)


def mcp(
    scope: Annotated[
        str | None, typer.Option("--scope", metavar="SCOPE", help="By default, that of the working folder.")
    ] = None,
) -> None:
    """Run the MCP server on standard input and output. A coding agent starts it; see `everwas connect`."""
    from everwas_services.mcp.server import local_server

    local_server(scope).run()
