"""The commands, put together. They import what is heavy only when they run."""

from importlib.metadata import version
from typing import Annotated

import typer

from everwas_services.cli import (
    browser,
    categories,
    code,
    conflicts,
    connect,
    custody,
    entities,
    evaluate,
    ingest,
    keys,
    learn,
    mcp,
    memories,
    page,
    scope,
    search,
    serve,
    sessions,
    statements,
    status,
    timeline,
    upkeep,
    worker,
)
from everwas_services.cli.help import Command, Group
from everwas_services.cli.output import say

app = typer.Typer(cls=Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    serve.serve,
    worker.worker,
    ingest.ingest,
    statements.remember,
    statements.fact,
    statements.check,
    search.search,
    search.ask,
    sessions.context,
    timeline.changes,
    timeline.rules,
    status.status,
    browser.browser,
):
    app.command(cls=Command)(command)
app.command("eval", cls=Command)(evaluate.evaluate)
app.command("open", cls=Command)(page.open_page)
app.add_typer(memories.commands, name="memories")
app.add_typer(sessions.commands, name="sessions")
app.add_typer(conflicts.commands, name="conflicts")
app.add_typer(categories.commands, name="categories")
app.add_typer(entities.commands, name="entities")
app.add_typer(keys.commands, name="keys")
for module in (scope, connect, mcp, learn, code, upkeep, custody):
    module.register(app)


@app.callback(invoke_without_command=True)
def options(
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Long-term memory for AI agents. Commands use EVERWAS_URL and EVERWAS_KEY, else the local instance."""
    if show_version:
        say(version("everwas"))
        raise typer.Exit
