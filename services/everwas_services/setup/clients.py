"""The coding clients, and where and how each keeps its settings."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from everwas.errors import InvalidInput
from everwas_services.setup.document import Document, Syntax
from everwas_services.setup.entries import Hooks, Server
from everwas_services.setup.launch import folder


@dataclass(frozen=True)
class Target:
    """A settings file, and what goes in it."""

    path: Path
    syntax: Syntax
    entry: Server | Hooks

    def document(self, text: str | None) -> Document:
        return Document(self.path, self.syntax, text)


@dataclass(frozen=True)
class CodingClient:
    name: str
    programs: tuple[str, ...]
    home: Callable[[], Path]
    targets: Callable[[Path | None], list[Target]]
    """Its files in a project, or with None the user's."""
    project_note: str = ""

    @property
    def installed(self) -> bool:
        return self.home().is_dir() or any(map(shutil.which, self.programs))


def _claude_home() -> Path:
    return folder("CLAUDE_CONFIG_DIR", ".claude")


def _claude_code(project: Path | None) -> list[Target]:
    servers = (_claude_home() if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()) / ".claude.json"
    # A project's hooks go in the file that is not shared: they would send a teammate's sessions unasked.
    hooks = project / ".claude/settings.local.json" if project else _claude_home() / "settings.json"
    return [
        Target(project / ".mcp.json" if project else servers, "json", Server(first={"type": "stdio"}, expands=r"\$\{")),
        Target(hooks, "json", Hooks()),
    ]


def _cursor_home() -> Path:
    return Path.home() / ".cursor"


def _cursor(project: Path | None) -> list[Target]:
    # The other clients start a server in the folder that they work in.
    server = Server(workspace="${workspaceFolder}", first={"type": "stdio"}, expands=r"\$\{")
    return [Target((project / ".cursor" if project else _cursor_home()) / "mcp.json", "jsonc", server)]


def _codex_home() -> Path:
    return folder("CODEX_HOME", ".codex")


def _codex(project: Path | None) -> list[Target]:
    # `env_vars` forwards by name what may be secret.
    forwarded = ["EVERWAS_URL", "EVERWAS_KEY", "EVERWAS_SCOPE", "HTTPS_PROXY", "NO_PROXY"]
    server = Server(parent=("mcp_servers",), first={"env_vars": forwarded, "startup_timeout_sec": 30})
    return [Target((project / ".codex" if project else _codex_home()) / "config.toml", "toml", server)]


def _gemini_home() -> Path:
    return folder("GEMINI_CLI_HOME", "") / ".gemini"


def _gemini(project: Path | None) -> list[Target]:
    path = (project / ".gemini" if project else _gemini_home()) / "settings.json"
    return [Target(path, "jsonc", Server(expands=r"\$[\w{]+"))]


def _opencode_home() -> Path:
    return folder("XDG_CONFIG_HOME", ".config") / "opencode"


def _opencode(project: Path | None) -> list[Target]:
    server = Server(parent=("mcp",), first={"type": "local"}, one_list=True, expands=r"\{(env|file):")
    plain, commented = ((project or _opencode_home()) / name for name in ("opencode.json", "opencode.jsonc"))
    # OpenCode merges the two, so an entry that is in the first stays there.
    in_plain = plain.is_file() and os.access(plain, os.R_OK) and b'"everwas"' in plain.read_bytes()
    return [Target(commented if commented.exists() and not in_plain else plain, "jsonc", server)]


CLIENTS = (
    CodingClient("claude-code", ("claude",), _claude_home, _claude_code, "It will ask you to approve the server."),
    CodingClient("cursor", ("cursor", "cursor-agent"), _cursor_home, _cursor),
    CodingClient("codex", ("codex",), _codex_home, _codex, "It reads this file only in a project that you trust."),
    CodingClient("gemini", ("gemini",), _gemini_home, _gemini, "It reads this file only in a folder that you trust."),
    CodingClient("opencode", ("opencode",), _opencode_home, _opencode),
)


def chosen(name: str) -> list[CodingClient]:
    """The client of this name, or for `all` those that are installed."""
    names = ", ".join(client.name for client in CLIENTS)
    found = [client for client in CLIENTS if (client.installed if name == "all" else client.name == name)]
    if not found and name == "all":
        raise InvalidInput(f"No coding client was found on this machine. Name one of: {names}.")
    if not found:
        raise InvalidInput(f"There is no client {name!r}. Choose from: {names}, claude-app, all.")
    return found
