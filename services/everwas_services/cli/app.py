"""The Typer app: every command, in the order of `everwas --help`. Commands import what is heavy only when they run."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from everwas_services.cli import (
    access,
    agents,
    categories,
    code,
    documents,
    entities,
    evaluation,
    maintenance,
    memories,
    search,
    server,
    sessions,
)
from everwas_services.cli.options import OPERATOR_PANEL
from everwas_services.cli.output import say

COMMANDS: dict[str, Callable[..., None]] = {
    "serve": server.serve,
    "worker": server.worker,
    "ingest": documents.ingest,
    "remember": memories.remember,
    "fact": memories.fact,
    "check": memories.check,
    "search": search.search,
    "ask": search.ask,
    "profile": sessions.profile,
    "context": sessions.context,
    "changes": memories.changes,
    "rules": memories.rules,
    "status": maintenance.status,
    "browser": server.browser,
    "eval": evaluation.evaluate,
    "open": server.open_page,
    "hook": agents.hook,
    "connect": agents.connect,
    "doctor": agents.doctor,
    "mcp": agents.mcp,
    "learn": agents.learn,
    "feedback": search.feedback,
    "export": maintenance.export,
    "import": maintenance.import_file,
    "erase": maintenance.erase,
}
OPERATOR_COMMANDS: dict[str, Callable[..., None]] = {
    "backup": maintenance.backup,
    "restore": maintenance.restore,
    "purge": maintenance.purge,
    "reindex": maintenance.reindex,
}
GROUPS = {
    "memories": memories.commands,
    "sessions": sessions.commands,
    "documents": documents.commands,
    "conflicts": memories.conflict_commands,
    "categories": categories.commands,
    "entities": entities.commands,
    "keys": access.commands,
    "scope": agents.scope_commands,
    "spool": agents.spool_commands,
    "service": server.service_commands,
    "code": code.commands,
    "upkeep": maintenance.upkeep_commands,
    "schedules": maintenance.schedule_commands,
}


class _Command(TyperCommand):
    """A command whose help shows no Python types."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _hide_types(super().get_params(ctx))

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [piece.replace("{", "").replace("}", "") for piece in super().collect_usage_pieces(ctx)]


class _Group(TyperGroup):
    """A group whose help shows no Python types."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _hide_types(super().get_params(ctx))


def _hide_types(parameters: list[Any]) -> list[Any]:
    """Typer shows a type beside each flag and argument, whatever its metavar."""
    for parameter in parameters:
        if parameter.param_type_name == "argument" or parameter.is_flag:
            parameter.display_type_rich = lambda ctx: None
    return parameters


def _global_options(
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Long-term memory for AI agents. Commands use EVERWAS_URL and EVERWAS_KEY, else the local instance."""
    if show_version:
        say(version("everwas"))
        raise typer.Exit


def _build_app() -> typer.Typer:
    root = typer.Typer(cls=_Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    root.callback(invoke_without_command=True)(_global_options)
    for name, command in COMMANDS.items():
        root.command(name, cls=_Command)(command)
    for name, command in OPERATOR_COMMANDS.items():
        root.command(name, cls=_Command, rich_help_panel=OPERATOR_PANEL)(command)
    for name, group in GROUPS.items():
        for registered in group.registered_commands:
            registered.cls = _Command
        root.add_typer(group, name=name, cls=_Group)
    return root


app = _build_app()
