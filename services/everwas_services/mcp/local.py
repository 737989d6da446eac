"""The server on stdio: a client of the running service, in the scope of the folder being worked in."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.request import url2pathname

import anyio
from mcp import MCPError
from mcp.server.mcpserver import Context
from mcp.types import ListRootsRequest, ListRootsResult
from pydantic import ValidationError

from everwas import AsyncClient, EverwasError, Forbidden
from everwas_services import workspace
from everwas_services.mcp.caller import Caller
from everwas_services.mcp.server import Server

_ROOTS_SECONDS = 3


def local_server(scope: str | None = None) -> Server:
    """The service and the scope are found anew for each call, so a restart or an opt-out takes effect at once."""
    scope = workspace.expanded(scope)
    started_in = _project(os.environ.get("CLAUDE_PROJECT_DIR")) or _project(".")

    async def identify(context: Context[Any, Any]) -> Caller:
        folder = started_in or await _first_root(context)
        found, client = workspace.find(folder or Path.home()), AsyncClient()
        if found.scope is None:
            raise Forbidden(f"Everwas is {found.why}, so nothing is read or stored here. See `everwas scope`.")
        own = found.scope if folder or found.overridden else None
        alias = found.alias if found.alias and not scope and await _has_records(client, found.alias) else None
        return Caller(client, scope or own, alias=alias, folder=folder)

    return Server(identify)


def _project(path: str | None) -> Path | None:
    """The folder, if it exists and can be a project. Desktop apps name the root or the home folder for any."""
    with suppress(OSError, RuntimeError, ValueError):
        folder = Path(path or "/").expanduser().resolve(strict=True)
        if folder.is_dir() and folder not in (Path(folder.anchor), Path.home().resolve()):
            return folder
    return None


async def _has_records(client: AsyncClient, scope: str) -> bool:
    with suppress(EverwasError):
        return bool((await client.status(scope)).records)
    return False


async def _first_root(context: Context[Any, Any]) -> Path | None:
    if not (context.client_capabilities and context.client_capabilities.roots):
        return None
    with anyio.move_on_after(_ROOTS_SECONDS), suppress(MCPError, ValidationError):
        roots = (await context.session.send_request(ListRootsRequest(), ListRootsResult)).roots
        return next(filter(None, (_project(url2pathname(root.uri.path or "/")) for root in roots)), None)
    return None
