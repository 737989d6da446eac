"""What Everwas adds to a client's settings: an MCP server, and hooks. Each can be added, found and removed."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from everwas.errors import InvalidInput
from everwas_services.setup.document import Document
from everwas_services.setup.jsonc import Address
from everwas_services.setup.launch import LOCATIONS, PROGRAM, Launch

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
