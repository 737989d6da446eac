"""Adding Everwas to a coding client's settings, as an MCP server and as hooks, and taking it out again.

Changes are planned first, so that a dry run can show them and a bad file stops them all. A receipt of each file's
earlier text lets an undo give it back.
"""

import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from pydantic import BaseModel, ValidationError

from everwas import Client
from everwas.errors import InvalidInput, Unavailable
from everwas.selection import digest
from everwas.user_files import state_folder
from everwas_services.agents.clients import (
    NAMES,
    Address,
    CodingClient,
    HooksFormat,
    ServerFormat,
    SettingsFile,
    all_clients,
    load_client,
)
from everwas_services.agents.config_files import SettingsDocument
from everwas_services.local import launch as local_launch
from everwas_services.local.launch import LOCATIONS, PROGRAM, Launch

_SERVER_NAME = "everwas"
_HOOK_TIMEOUT_SECONDS = 10
_REMOTE_TIMEOUT_SECONDS = 5

# A shell command that runs `everwas hook` and nothing else, perhaps with variables and redirections.
_WORD_PART = r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\;&|])"""
_ASSIGNMENT = re.compile(rf"(\w+)=({_WORD_PART}*)\s+")
_HOOK_COMMAND = re.compile(
    rf"\s*(?P<variables>(?:\w+={_WORD_PART}*\s+)*)(?P<program>{_WORD_PART}+)\s+hook"
    rf"(?P<rest>(?:\s+\d?>+\s*&?{_WORD_PART}+)*(?:\s*\|\|\s*true)?\s*)"
)


@dataclass(frozen=True)
class ServerEntry:
    """Everwas's MCP server in a settings document, whether it is there yet or not."""

    document: SettingsDocument
    format: ServerFormat

    label = "MCP server"

    def add(self, launch: Launch) -> None:
        """Write the entry, or bring its program and variables up to date."""
        self._check(launch)
        address = self._address()
        environment = launch.environment | dict(self.format.environment)
        if self.document.get(address) is None:
            self.document.put(address, self._new_entry(launch.program, environment))
            return
        variables = (*address, self.format.environment_key)
        self.document.put(self._program_address(address), launch.program)
        for name, value in environment.items():
            self.document.put((*variables, name), value)
        for name in sorted(set(LOCATIONS) - launch.environment.keys()):
            self.document.drop((*variables, name))

    def remove(self, original: SettingsDocument) -> None:
        """Remove the entry, or if the original had one, put back what `add` changed in it."""
        for address in self._addresses():
            if not self._parse(self.document.get(address)):
                continue
            if self._parse(original.get(address)):
                variables = (*address, self.format.environment_key)
                _restore(self.document, self._program_address(address), original.get(self._program_address(address)))
                for name in (*LOCATIONS, *self.format.environment):
                    _restore(self.document, (*variables, name), original.get((*variables, name)))
                self.document.prune(variables, original)
            else:
                self.document.drop(address)
                self.document.prune(address[:-1], original)

    def launches(self) -> dict[str, Launch | None]:
        """Return how each part of the entry starts Everwas, or None for a part that is missing."""
        return {self.label: self._parse(self.document.get(self._address()))}

    def disabled_by(self) -> str | None:
        """Name the setting that keeps the client from using the entry."""
        address = self._address()
        if self.document.get((*address, "enabled")) is False:
            return "`enabled` is false"
        return "`disabled` is true" if self.document.get((*address, "disabled")) is True else None

    def is_custom(self) -> bool:
        """Return whether the name is taken by an entry of the user's own, such as one for the remote server."""
        entry = self.document.get(self._address())
        return entry is not None and not self._parse(entry)

    def _new_entry(self, program: str, environment: dict[str, str]) -> dict[str, Any]:
        entry: dict[str, Any] = {"command": program, "args": ["mcp"]}
        if self.format.command_as_list:
            entry = {"command": [program, "mcp"]}
        if environment:
            entry[self.format.environment_key] = environment
        return entry | dict(self.format.defaults)

    def _program_address(self, address: Address) -> Address:
        return (*address, "command", 0) if self.format.command_as_list else (*address, "command")

    def _addresses(self) -> list[Address]:
        return [(*table, _SERVER_NAME) for table in self.format.tables]

    def _address(self) -> Address:
        """Return where the entry is, else where it should go."""
        addresses = self._addresses()
        for address in reversed(addresses):
            if self.document.get(address) is not None:
                return address
        for address in reversed(addresses):
            table = self.document.get(address[:-1])
            # With a `type`, it is a server that happens to have the table's name.
            if isinstance(table, dict) and not isinstance(table.get("type"), str):
                return address
        return addresses[0]

    def _check(self, launch: Launch) -> None:
        self.document.require((*self._address(), self.format.environment_key), dict)
        if self.is_custom():
            raise InvalidInput(
                f"{self.document.path} already has a server named {_SERVER_NAME} that does not run `everwas mcp`. "
                "Rename or remove it."
            )
        for value in (launch.program, *launch.environment.values()):
            variable = self.format.variable_pattern and re.search(self.format.variable_pattern, value)
            if variable:
                raise InvalidInput(
                    f"This client would read the {variable[0]} in {value} as a variable. "
                    "Use a path without it, such as a symbolic link."
                )

    def _parse(self, entry: Any) -> Launch | None:
        """Return how an entry starts `everwas mcp`, or None if it does something else."""
        match entry:
            case {"command": [str(program), "mcp", *_]} if self.format.command_as_list:
                pass
            case {"command": str(program), "args": ["mcp", *_]} if not self.format.command_as_list:
                pass
            case _:
                return None
        variables = entry.get(self.format.environment_key)
        return Launch(program, variables if isinstance(variables, dict) else {}) if _is_everwas(program) else None


@dataclass(frozen=True)
class HooksEntry:
    """Everwas's hooks in a settings document. Its methods do what those of `ServerEntry` do."""

    document: SettingsDocument
    format: HooksFormat

    label = "hooks"

    def add(self, launch: Launch) -> None:
        for event in self.format.events:
            self.document.require(("hooks", event), list)
            existing = list(_find_hooks(self.document, event))
            for address, old in existing:
                self.document.put((*address, "command"), _hook_command(launch, old), shown=_hook_command(launch))
            if not existing:
                hook = {"type": "command", "command": _hook_command(launch), "timeout": _HOOK_TIMEOUT_SECONDS}
                groups = self.document.get(("hooks", event)) or []
                self.document.put(("hooks", event, len(groups)), {"hooks": [hook]})

    def remove(self, original: SettingsDocument) -> None:
        for event in self.format.events:
            old_commands = [command.string for _, command in _find_hooks(original, event)]
            addresses = [address for address, _ in _find_hooks(self.document, event)]
            for number, address in reversed(list(enumerate(addresses))):
                if number < len(old_commands):
                    _restore(self.document, (*address, "command"), old_commands[number])
                else:
                    alone_in_group = len(self.document.get(address[:-1])) == 1
                    self.document.drop(address[:-2] if alone_in_group else address)
                    self.document.prune(("hooks", event), original)

    def launches(self) -> dict[str, Launch | None]:
        return {
            f"{event} hook": next((_hook_launch(command) for _, command in _find_hooks(self.document, event)), None)
            for event in self.format.events
        }

    def disabled_by(self) -> str | None:
        switch = self.format.off_switch
        return f"`{switch}` is true" if self.document.get((switch,)) is True else None

    def is_custom(self) -> bool:
        return False


Entry = ServerEntry | HooksEntry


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
    """What is to happen to one file. None for a text means that there is no file."""

    entry: Entry
    """With the edits made in its document."""
    before: str | None
    after: str | None
    receipt: Receipt | None
    undoing: bool = False

    @property
    def path(self) -> Path:
        return self.entry.document.path

    @property
    def needed(self) -> bool:
        return self.before != self.after

    def summary(self, *, done: bool) -> str:
        label = self.entry.label
        if not self.needed:
            return f"nothing to remove from {self.path}" if self.undoing else f"{label} already in {self.path}"
        if self.undoing:
            return f"{'undid' if done else 'would undo'} its changes to {self.path}"
        return f"{'wrote' if done else 'would write'} the {label} to {self.path}"


def choose_clients(name: str) -> list[CodingClient]:
    """Return the client of this name, or for `all` those that are installed."""
    if name in NAMES:
        return [load_client(name)]
    if name != "all":
        raise InvalidInput(f"There is no client {name!r}. Choose from: {', '.join(NAMES)}, claude-app, all.")
    installed = list(filter(is_installed, all_clients()))
    if not installed:
        raise InvalidInput(f"No coding client was found on this machine. Name one of: {', '.join(NAMES)}.")
    return installed


def is_installed(client: CodingClient) -> bool:
    return client.home().is_dir() or any(map(shutil.which, client.programs))


def parse_entry(file: SettingsFile, text: str | None) -> Entry:
    """Parse a settings file's text, and return Everwas's part of it."""
    document = SettingsDocument(file.path, file.syntax, text)
    if isinstance(file.format, ServerFormat):
        return ServerEntry(document, file.format)
    return HooksEntry(document, file.format)


def plan(file: SettingsFile, launch: Launch) -> Change:
    """Plan to have the file start Everwas in this way."""
    before = local_launch.read(file.path)
    entry = parse_entry(file, before)
    entry.add(launch)
    earlier = _load_receipt(file.path)
    if earlier:
        original = plan_undo(file).after
        folders = earlier.folders
    else:
        original = before
        folders = [folder for folder in local_launch.real(file.path).parents if not folder.exists()]
    receipt = Receipt(original=original, written=digest(entry.document.text), folders=folders)
    return Change(entry, before, entry.document.text, receipt)


def plan_undo(file: SettingsFile) -> Change:
    """Plan to take Everwas out. Without a receipt, as for a file from another machine, all that runs it goes."""
    before = local_launch.read(file.path)
    receipt = _load_receipt(file.path)
    entry = parse_entry(file, before)
    document = entry.document
    entry.remove(SettingsDocument(file.path, file.syntax, receipt.original if receipt else None))
    after = None if before is None else document.text
    if receipt and before is not None and digest(before) == receipt.written:
        after = receipt.original
    elif receipt and receipt.original is None and document.edits and document.text.strip() in ("", "{}"):
        after = None
    return Change(entry, before, after, receipt, undoing=True)


def apply(changes: list[Change], *, private: bool = True) -> None:
    """Make the changes, unless one of the files is read-only. `private` decides the mode of a file that is new."""
    for change in changes:
        if change.needed:
            local_launch.require_writable(change.path)
    for change in changes:
        _apply_change(change, private)


def check_remote(url: str, key: str) -> list[str]:
    """Raise if the address or the key is wrong. Return warnings: a service that is down now may still be right."""
    warnings = []
    with Client(url, key, timeout=_REMOTE_TIMEOUT_SECONDS) as client:
        address = httpx.URL(client.url)
        if address.scheme == "http" and address.host not in ("127.0.0.1", "localhost", "::1"):
            warnings.append("This address is not HTTPS, so the key and your sessions travel unencrypted.")
        try:
            next(iter(client.scopes()), None)
        except Unavailable as error:
            warnings.append(f"The key could not be checked. {error}")
    return warnings


def _apply_change(change: Change, private: bool) -> None:
    path = change.path
    receipt = change.receipt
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
            for folder in receipt.folders:
                folder.rmdir()


def _receipt_path(path: Path) -> Path:
    return state_folder() / "connected" / f"{digest(str(local_launch.real(path)))}.json"


def _load_receipt(path: Path) -> Receipt | None:
    try:
        return Receipt.model_validate_json(_receipt_path(path).read_bytes())
    except (OSError, ValidationError):
        return None


def _restore(document: SettingsDocument, address: Address, value: object) -> None:
    if value is None:
        document.drop(address)
    else:
        document.put(address, value, shown="what it was before")


def _is_everwas(program: str) -> bool:
    return Path(program).name == PROGRAM


def _find_hooks(document: SettingsDocument, event: str) -> Iterator[tuple[Address, re.Match[str]]]:
    """Yield the address and the parsed command of each of the event's hooks that runs `everwas hook`."""
    for group in _item_addresses(document, ("hooks", event)):
        for address in _item_addresses(document, (*group, "hooks")):
            command = document.get((*address, "command"))
            parsed = _HOOK_COMMAND.fullmatch(command) if isinstance(command, str) else None
            if parsed and _is_everwas(_unquote(parsed["program"])):
                yield address, parsed


def _item_addresses(document: SettingsDocument, address: Address) -> list[Address]:
    items = document.get(address)
    return [(*address, number) for number in range(len(items))] if isinstance(items, list) else []


def _hook_command(launch: Launch, old: re.Match[str] | None = None) -> str:
    """Return a hook's command. The variables and redirections that the user added to the old one stay."""
    theirs = [match[0] for match in _ASSIGNMENT.finditer(old["variables"]) if match[1] not in LOCATIONS] if old else []
    ours = [f"{name}={shlex.quote(value)} " for name, value in launch.environment.items()]
    return "".join([*theirs, *ours, shlex.quote(launch.program), " hook", old["rest"] if old else ""])


def _hook_launch(command: re.Match[str]) -> Launch:
    variables = {name: _unquote(value) for name, value in _ASSIGNMENT.findall(command["variables"])}
    return Launch(_unquote(command["program"]), variables)


def _unquote(quoted: str) -> str:
    return "".join(shlex.split(quoted))
