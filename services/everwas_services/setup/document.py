"""A client's settings as text that is being edited, with a list of the edits."""

import json
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal

from tomlkit.exceptions import TOMLKitError

from everwas.errors import InvalidInput
from everwas_services.setup import jsonc, toml
from everwas_services.setup.jsonc import Address

Syntax = Literal["json", "jsonc", "toml"]

_BOM = "\ufeff"


class Document:
    def __init__(self, path: Path, syntax: Syntax, text: str | None) -> None:
        self.path, self._syntax = path, syntax
        self._bom = _BOM if (text or "").startswith(_BOM) else ""
        self._text = (text or "").removeprefix(_BOM)
        self._editor = toml if syntax == "toml" else jsonc
        self.edits: list[str] = []
        """What was written and removed. They quote nothing that the file held, so they are safe to print."""
        try:
            self._value = self._parse(self._text)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"{path} is not valid {syntax.upper()} ({error}). Correct it.") from None
        self.expect((), dict)

    @property
    def text(self) -> str:
        return self._bom + self._text

    def get(self, address: Address) -> Any:
        """The value at an address, or None."""
        return _get(self._value, address)

    def expect(self, address: Address, kind: type) -> None:
        """Raise unless the value is missing or of this kind, and all above it are objects."""
        if address:
            self.expect(address[:-1], dict)
        value = self.get(address)
        if not isinstance(value, kind) and (value is not None or not address):
            wanted = "a list" if kind is list else "a table" if self._syntax == "toml" else "an object"
            raise InvalidInput(f"In {self.path}, {_name(address) or 'the top level'} should be {wanted}. Correct it.")

    def put(self, address: Address, value: Any, *, shown: str | None = None) -> None:
        """Set a value, making its parents. An index past a list's end appends. `shown` stands for it in `edits`."""
        if (old := self.get(address)) == value:
            return
        self.edits.append(f"{'+' if old is None else '~'} {_name(address)} = {shown or _shown(value)}")
        while self.get(address[:-1]) is None:
            address, value = address[:-1], [value] if isinstance(address[-1], int) else {address[-1]: value}
        expected = deepcopy(self._value)
        parent, name = _get(expected, address[:-1]), address[-1]
        if isinstance(name, int):
            parent[name : name + 1] = [value]
        else:
            parent[name] = value
        self._apply(lambda: self._editor.put(self._text, address, value), expected)

    def drop(self, address: Address) -> None:
        if self.get(address) is None:
            return
        self.edits.append(f"- {_name(address)}")
        expected = deepcopy(self._value)
        del _get(expected, address[:-1])[address[-1]]
        self._apply(lambda: self._editor.drop(self._text, address), expected)

    def prune(self, address: Address, original: "Document") -> None:
        """Remove the empty containers on the way to an address, but for those that the original had."""
        said = len(self.edits)
        while address and not self.get(address) and original.get(address) is None:
            self.drop(address)
            address = address[:-1]
        del self.edits[said:]

    def _apply(self, edit: Callable[[], str], expected: Any) -> None:
        """Take an edit only if the result means exactly what was intended."""
        try:
            text = edit()
            value = self._parse(text)
        except (ValueError, TOMLKitError):
            value = None
        if _meaning(value) != _meaning(expected):
            raise InvalidInput(f"{self.path} is laid out in a way that cannot be edited safely. Edit it by hand.")
        self._text, self._value = text, value

    def _parse(self, text: str) -> Any:
        return toml.parse(text) if self._syntax == "toml" else jsonc.parse(text, comments=self._syntax == "jsonc")


def _get(value: Any, address: Address) -> Any:
    for name in address:
        if isinstance(value, list) and isinstance(name, int):
            value = value[name] if name < len(value) else None
        else:
            value = value.get(name) if isinstance(value, dict) else None
    return value


def _meaning(value: Any) -> str:
    """Comparable, even with a NaN in it. In TOML a table with no header of its own goes with its last member."""
    kept = {name: each for name, each in value.items() if each != {}} if isinstance(value, dict) else value
    return json.dumps(kept, sort_keys=True, default=str)


def _name(address: Address) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in address).removeprefix(".")


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
