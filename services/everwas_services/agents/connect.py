"""Adds Everwas to each coding client's settings, and takes it out again."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
from pydantic import BaseModel, ValidationError

from everwas import Client
from everwas.errors import InvalidInput, Unavailable
from everwas.selection import digest
from everwas.user_files import state_folder
from everwas_services.agents.config_files import Address, Document, Syntax
from everwas_services.local import launch as local_launch
from everwas_services.local.launch import LOCATIONS, PROGRAM, Launch, folder

# What Everwas adds to a client's settings: an MCP server, and hooks. Each can be added, found and removed.


NAME = "everwas"
EVENTS = ("SessionStart", "UserPromptSubmit", "Stop", "PreCompact", "SessionEnd")
_HOOK_TIMEOUT_SECONDS = 10
_WORKSPACE = "CLAUDE_PROJECT_DIR"
"""Where `everwas mcp` looks for the folder, whichever client starts it."""
_RESTORED = "what it was before"

_PIECE = r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\;&|])"""
_ASSIGNMENT = re.compile(rf"(\w+)=({_PIECE}*)\s+")
_HOOK = re.compile(
    rf"\s*(?P<variables>(?:\w+={_PIECE}*\s+)*)(?P<program>{_PIECE}+)\s+hook"
    rf"(?P<rest>(?:\s+\d?>+\s*&?{_PIECE}+)*(?:\s*\|\|\s*true)?\s*)"
)


@dataclass(frozen=True)
class Server:
    """The MCP server's entry, in one client's dialect."""

    parent: Address = ("mcpServers",)
    workspace: str | None = None
    """The client's placeholder for the folder being worked in, if it starts servers elsewhere."""
    first: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of a new entry. The user may change them."""
    one_list: bool = False
    """OpenCode's form: the program and its arguments in one list, and `environment` for `env`."""
    expands: str | None = None
    """The pattern that the client would replace in a value. None of them has a way to escape it."""

    what = "MCP server"

    def add(self, document: Document, launch: Launch) -> None:
        self._check(document, launch)
        address = self._address(document)
        environment = launch.environment | ({_WORKSPACE: self.workspace} if self.workspace else {})
        if document.get(address) is None:
            command = (
                {"command": [launch.program, "mcp"]} if self.one_list else {"command": launch.program, "args": ["mcp"]}
            )
            variables = {self._variables: environment} if environment else {}
            document.put(address, {**command, **variables, **self.first})
            return
        document.put(self._program(address), launch.program)
        for name, value in environment.items():
            document.put((*address, self._variables, name), value)
        for name in sorted(set(LOCATIONS) - launch.environment.keys()):
            document.drop((*address, self._variables, name))

    def remove(self, document: Document, original: Document) -> None:
        for address in self._addresses():
            if not self._launch(document.get(address)):
                continue
            if self._launch(original.get(address)):
                variables = [(*address, self._variables, name) for name in (*LOCATIONS, _WORKSPACE)]
                for each in (self._program(address), *variables):
                    _restore(document, each, original.get(each))
                document.prune((*address, self._variables), original)
            else:
                document.drop(address)
                document.prune(address[:-1], original)

    def find(self, document: Document) -> dict[str, Launch | None]:
        return {self.what: self._launch(document.get(self._address(document)))}

    def obstacle(self, document: Document) -> str | None:
        """The setting that keeps the client from using the entry."""
        address = self._address(document)
        if document.get((*address, "enabled")) is False:
            return "`enabled` is false"
        return "`disabled` is true" if document.get((*address, "disabled")) is True else None

    def is_custom(self, document: Document) -> bool:
        """Whether the name is taken by an entry of the user's own, such as one for the remote server."""
        entry = document.get(self._address(document))
        return entry is not None and not self._launch(entry)

    @property
    def _variables(self) -> str:
        return "environment" if self.one_list else "env"

    def _program(self, address: Address) -> Address:
        return (*address, "command", 0) if self.one_list else (*address, "command")

    def _addresses(self) -> list[Address]:
        return [(*self.parent, NAME), *([(*self.parent, "servers", NAME)] if self.one_list else [])]

    def _address(self, document: Document) -> Address:
        """OpenCode 2 reads both its own place and OpenCode 1's, so its own is used only if the file has it."""
        places = self._addresses()
        if taken := [address for address in places if document.get(address) is not None]:
            return taken[-1]
        servers = document.get(places[-1][:-1])
        return places[-1] if isinstance(servers, dict) and not isinstance(servers.get("type"), str) else places[0]

    def _check(self, document: Document, launch: Launch) -> None:
        document.expect((*self._address(document), self._variables), dict)
        if self.is_custom(document):
            raise InvalidInput(
                f"{document.path} already has a server named {NAME} that does not run `everwas mcp`. "
                "Rename or remove it."
            )
        for value in (launch.program, *launch.environment.values()):
            if self.expands and (found := re.search(self.expands, value)):
                raise InvalidInput(
                    f"This client would read the {found[0]} in {value} as a variable. "
                    "Use a path without it, such as a symbolic link."
                )

    def _launch(self, entry: Any) -> Launch | None:
        match entry:
            case {"command": [str(program), "mcp", *_]} if self.one_list:
                pass
            case {"command": str(program), "args": ["mcp", *_]} if not self.one_list:
                pass
            case _:
                return None
        variables = entry.get(self._variables)
        return Launch(program, variables if isinstance(variables, dict) else {}) if _is_everwas(program) else None


class Hooks:
    """Claude Code's hooks. A shell reads their command."""

    what = "hooks"

    def add(self, document: Document, launch: Launch) -> None:
        for event in EVENTS:
            document.expect(("hooks", event), list)
            found = list(_hooks(document, event))
            for address, old in found:
                document.put((*address, "command"), _command(launch, old), shown=_command(launch))
            if not found:
                hook = {"type": "command", "command": _command(launch), "timeout": _HOOK_TIMEOUT_SECONDS}
                document.put(("hooks", event, len(document.get(("hooks", event)) or [])), {"hooks": [hook]})

    def remove(self, document: Document, original: Document) -> None:
        for event in EVENTS:
            before = [old.string for _, old in _hooks(original, event)]
            for number, (address, _) in reversed(list(enumerate(_hooks(document, event)))):
                if number < len(before):
                    _restore(document, (*address, "command"), before[number])
                else:
                    alone = len(document.get(address[:-1])) == 1
                    document.drop(address[:-2] if alone else address)
                    document.prune(("hooks", event), original)

    def find(self, document: Document) -> dict[str, Launch | None]:
        return {
            f"{event} hook": next((_hook_launch(found) for _, found in _hooks(document, event)), None)
            for event in EVENTS
        }

    def obstacle(self, document: Document) -> str | None:
        return "`disableAllHooks` is true" if document.get(("disableAllHooks",)) is True else None

    def is_custom(self, document: Document) -> bool:
        return False


def _restore(document: Document, address: Address, value: object) -> None:
    if value is None:
        document.drop(address)
    else:
        document.put(address, value, shown=_RESTORED)


def _is_everwas(program: str) -> bool:
    return Path(program).name == PROGRAM


def _hooks(document: Document, event: str) -> Iterator[tuple[Address, re.Match[str]]]:
    """The event's hooks that run `everwas hook` and nothing else."""
    for group in _positions(document, ("hooks", event)):
        for address in _positions(document, (*group, "hooks")):
            command = document.get((*address, "command"))
            if (
                isinstance(command, str)
                and (found := _HOOK.fullmatch(command))
                and _is_everwas(_word(found["program"]))
            ):
                yield address, found


def _positions(document: Document, address: Address) -> list[Address]:
    items = document.get(address)
    return [(*address, number) for number in range(len(items))] if isinstance(items, list) else []


def _command(launch: Launch, old: re.Match[str] | None = None) -> str:
    """The variables and redirections that the user added to the old command stay."""
    theirs = [each[0] for each in _ASSIGNMENT.finditer(old["variables"]) if each[1] not in LOCATIONS] if old else []
    ours = [f"{name}={shlex.quote(value)} " for name, value in launch.environment.items()]
    return "".join([*theirs, *ours, shlex.quote(launch.program), " hook", old["rest"] if old else ""])


def _hook_launch(found: re.Match[str]) -> Launch:
    variables = {name: _word(value) for name, value in _ASSIGNMENT.findall(found["variables"])}
    return Launch(_word(found["program"]), variables)


def _word(quoted: str) -> str:
    return "".join(shlex.split(quoted))


# The coding clients, and where and how each keeps its settings.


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


# Planning and making the changes to a client's files, and taking them back.


class Receipt(BaseModel):
    """What an undo needs to know of one file. It may hold the user's secrets, so it is private."""

    original: str | None
    """The file without Everwas, or None if there was none."""
    written: str
    """A digest of the file as Everwas left it."""
    folders: list[Path]
    """The folders that were made for it, the innermost first."""


@dataclass(frozen=True)
class Change:
    target: Target
    before: str | None
    after: str | None
    edits: list[str]
    receipt: Receipt | None
    undoing: bool = False

    @property
    def needed(self) -> bool:
        return self.before != self.after

    def summary(self, *, done: bool) -> str:
        what, path = self.target.entry.what, self.target.path
        if not self.needed:
            return f"nothing to remove from {path}" if self.undoing else f"{what} already in {path}"
        if self.undoing:
            return f"{'undid' if done else 'would undo'} its changes to {path}"
        return f"{'wrote' if done else 'would write'} the {what} to {path}"


def plan(target: Target, launch: Launch) -> Change:
    before = local_launch.read(target.path)
    document = target.document(before)
    target.entry.add(document, launch)
    if earlier := _receipt(target.path):
        original, folders = plan_undo(target).after, earlier.folders
    else:
        original, folders = before, [each for each in local_launch.real(target.path).parents if not each.exists()]
    receipt = Receipt(original=original, written=digest(document.text), folders=folders)
    return Change(target, before, document.text, document.edits, receipt)


def plan_undo(target: Target) -> Change:
    """Without a receipt, as for files from another machine, all that runs Everwas is removed."""
    before, receipt = local_launch.read(target.path), _receipt(target.path)
    document = target.document(before)
    target.entry.remove(document, target.document(receipt.original if receipt else None))
    after = None if before is None else document.text
    if receipt and before is not None and digest(before) == receipt.written:
        after = receipt.original
    elif receipt and receipt.original is None and document.edits and document.text.strip() in ("", "{}"):
        after = None
    return Change(target, before, after, document.edits, receipt, undoing=True)


def apply(changes: list[Change], *, private: bool = True) -> None:
    """`private` decides the mode of a file that is new."""
    for change in changes:
        if change.needed:
            local_launch.require_writable(change.target.path)
    for change in changes:
        _apply(change, private)


def _apply(change: Change, private: bool) -> None:
    path, receipt = change.target.path, change.receipt
    if change.needed:
        if receipt and not change.undoing:
            local_launch.write(_receipt_path(path), receipt.model_dump_json())
        # Claude Code rewrites its file as it runs.
        if local_launch.read(path) != change.before:
            raise Unavailable(f"Another program has just changed {path}. Try again.")
        if change.after is None:
            local_launch.remove(local_launch.real(path))
        else:
            local_launch.write(path, change.after, mode=0o600 if private else 0o644)
    if receipt and change.undoing:
        local_launch.remove(_receipt_path(path))
        with suppress(OSError):
            for made in receipt.folders:
                made.rmdir()


def _receipt_path(path: Path) -> Path:
    return state_folder() / "connected" / f"{digest(str(local_launch.real(path)))}.json"


def _receipt(path: Path) -> Receipt | None:
    try:
        return Receipt.model_validate_json(_receipt_path(path).read_bytes())
    except (OSError, ValidationError):
        return None


# Choosing a service on another machine.


_PATIENCE_SECONDS = 5


def try_out(url: str, key: str) -> list[str]:
    """Raise if the address or the key is wrong. Return warnings: a service that is down now may still be right."""
    warnings = []
    with Client(url, key, timeout=_PATIENCE_SECONDS) as client:
        address = httpx.URL(client.url)
        if address.scheme == "http" and address.host not in ("127.0.0.1", "localhost", "::1"):
            warnings.append("This address is not HTTPS, so the key and your sessions travel unencrypted.")
        try:
            next(iter(client.scopes()), None)
        except Unavailable as error:
            warnings.append(f"The key could not be checked. {error}")
    return warnings
