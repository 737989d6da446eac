"""Edits to a client's JSON or TOML settings that keep comments, order and line ends."""

import json
import re
import tomllib
from collections.abc import Callable, MutableMapping
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from everwas.errors import InvalidInput

# Edits to JSON, with or without comments, that leave every other character where it is.


Address = tuple[str | int, ...]

_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
_COMMENT = re.compile(rf"{_STRING}|//[^\r\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|[{{\[]\s*,|,(?=\s*[}}\]])")
_GAP = re.compile(r"[\s,:]*")
_COMMA = re.compile(r"\s*,")
_REST_OF_LINE = re.compile(r"[ \t]*\r?\n")
_DECODER = json.JSONDecoder()


class _Span(NamedTuple):
    """A member of an object, or an item of an array."""

    name: str | int
    start: int
    value: int
    end: int


def parse_json(text: str, *, comments: bool = True) -> Any:
    """Raises `ValueError`, which names a position and quotes nothing."""
    plain = _plain(text) if comments else text
    return json.loads(plain) if plain.strip() else {}


def put_json(text: str, address: Address, value: object) -> str:
    """Replace a value, or add it at the end of its parent, which must exist."""
    newline = "\r\n" if "\r\n" in text else "\n"
    if not _plain(text).strip():
        text += f"{newline if text and not text.endswith(newline) else ''}{{}}{newline}"
    plain = _plain(text)
    parent = _find(plain, address[:-1])
    children = _children(plain, parent)
    inline = not _starts_line(plain, children[-1].start) if children else _is_one_line(plain)
    step = _step(plain)
    margin = _margin(text, children[-1].start) if children else _margin(text, parent.value) + step
    written = json.dumps(value, indent=None if inline else step, ensure_ascii=False).replace("\n", newline + margin)
    if old := next((child for child in reversed(children) if child.name == address[-1]), None):
        return text[: old.value] + written + text[old.end :]
    if isinstance(address[-1], str):
        written = f"{json.dumps(address[-1])}: {written}"
    if not inline:
        return _add_line(text, parent, children, margin + written, newline)
    at = children[-1].end if children else parent.value + 1
    return text[:at] + (", " if children else "") + written + text[at:]


def drop_json(text: str, address: Address) -> str:
    """Remove a value with its name and its comma. Comments beside it stay."""
    plain, bare = _plain(text), _without_comments(text)
    parent, span = _find(plain, address[:-1]), _find(plain, address)
    start, end = span.start, span.end
    before = len(bare[:start].rstrip()) - 1
    if after := _COMMA.match(bare, end):
        text = text[: after.end() - 1] + text[after.end() :]
    elif bare[before] == ",":
        text, start, end = text[:before] + text[before + 1 :], start - 1, end - 1
    head = text[:start].rstrip(" \t")
    if head.endswith("\n"):
        rest = _REST_OF_LINE.match(text, end)
        head, end = (head, rest.end()) if rest else (text[:start], end)
    text = head + text[end:]
    parent = _find(_plain(text), address[:-1])
    emptied = not text[parent.value + 1 : parent.end - 1].strip()
    return text[: parent.value + 1] + text[parent.end - 1 :] if emptied else text


def _add_line(text: str, parent: _Span, children: list[_Span], line: str, newline: str) -> str:
    """The line goes after any comment that ends the parent, so that the comment stays with what it describes."""
    at = len(text[: parent.end - 1].rstrip())
    head, tail = text[:at], text[at:]
    if not children:
        if "\n" not in text[at : parent.end]:
            tail = newline + _margin(text, parent.value) + text[parent.end - 1 :]
    elif _COMMA.match(_without_comments(text), last := children[-1].end):
        line += ","
    else:
        head = f"{head[:last]},{head[last:]}"
    return head + newline + line + tail


def _without_comments(text: str) -> str:
    return _COMMENT.sub(lambda found: found[0] if found[0][0] == '"' else re.sub(r"[^\n]", " ", found[0]), text)


def _plain(text: str) -> str:
    """Strict JSON with the same offsets and line numbers."""
    return _LAST_COMMA.sub(lambda found: " " if found[0] == "," else found[0], _without_comments(text))


def _find(plain: str, address: Address) -> _Span:
    start = len(plain) - len(plain.lstrip())
    span = _Span("", start, start, len(plain.rstrip()))
    for name in address:
        # Of two members with one name, parsers take the last.
        span = {child.name: child for child in _children(plain, span)}[name]
    return span


def _children(plain: str, parent: _Span) -> list[_Span]:
    children: list[_Span] = []
    end = parent.value + 1
    while (start := _skip(plain, end)) < parent.end - 1:
        name, value = len(children), start
        if plain[parent.value] == "{":
            name, end = _DECODER.raw_decode(plain, start)
            value = _skip(plain, end)
        end = _DECODER.raw_decode(plain, value)[1]
        children.append(_Span(name, start, value, end))
    return children


def _skip(plain: str, at: int) -> int:
    return gap.end() if (gap := _GAP.match(plain, at)) else at


def _margin(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _starts_line(plain: str, at: int) -> bool:
    return not plain[plain.rfind("\n", 0, at) + 1 : at].strip()


def _is_one_line(plain: str) -> bool:
    return '"' in plain and "\n" not in plain.strip()


def _step(plain: str) -> str:
    """One level of the file's indentation."""
    return found[1] if (found := re.search(r'\n([ \t]+)"', plain)) else "  "


# Edits to TOML that keep its comments, order and line ends.


def parse_toml(text: str) -> dict[str, Any]:
    return tomllib.loads(text)


def put_toml(text: str, address: Address, value: object) -> str:
    """Replace or add a value. A new table goes at the end of the file, with the tables within it inline."""
    return _keeping_line_ends(text, lambda text: _put(text, address, value))


def drop_toml(text: str, address: Address) -> str:
    return _keeping_line_ends(text, lambda text: _drop(text, address))


def _keeping_line_ends(text: str, edit: Callable[[str], str]) -> str:
    if 0 < text.count("\n") == text.count("\r\n"):
        return edit(text.replace("\r\n", "\n")).replace("\n", "\r\n")
    return edit(text)


def _put(text: str, address: Address, value: object) -> str:
    if isinstance(value, dict) and len(address) <= 2:
        appended = text + _table(address, value, after=text)
        # A parent that is an inline table takes no header.
        with suppress(tomllib.TOMLDecodeError):
            parse_toml(appended)
            return appended
    document = tomlkit.parse(text)
    _at(document, address[:-1])[address[-1]] = _inline(value)
    return tomlkit.dumps(document)


def _table(address: Address, value: dict[str, Any], after: str) -> str:
    if len(address) == 1:
        return "".join(_table((*address, name), each, after) for name, each in value.items())
    gap = "" if not after else "\n" if after.endswith("\n") else "\n\n"
    body = tomlkit.dumps({name: _inline(each) for name, each in value.items()})
    return f"{gap}[{'.'.join(map(str, address))}]\n{body}"


def _drop(text: str, address: Address) -> str:
    """tomlkit counts the comments that follow a table as part of it. So a table is emptied, and its header cut."""
    document = tomlkit.parse(text)
    parent = _at(document, address[:-1])
    name = r"[ \t]*\.[ \t]*".join(rf"[\"']?{re.escape(str(part))}[\"']?" for part in address)
    header = re.compile(rf"(?:^\n)?^[ \t]*\[[ \t]*{name}[ \t]*(?:\.[^\]\n]*)?\].*\n?", re.MULTILINE)
    if header.search(text):
        _empty(parent[address[-1]])
        return header.sub("", tomlkit.dumps(document))
    del parent[address[-1]]
    return tomlkit.dumps(document)


def _empty(table: MutableMapping[str, Any]) -> None:
    for name, value in list(table.items()):
        if isinstance(value, MutableMapping) and not isinstance(value, InlineTable):
            _empty(value)
        else:
            del table[name]


def _at(table: Any, address: Address) -> Any:
    for name in address:
        table = table[name]
    return table


def _inline(value: object) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update(value)
    return table


# A client's settings as text that is being edited, with a list of the edits.


Syntax = Literal["json", "jsonc", "toml"]

_BOM = "\ufeff"


class Document:
    def __init__(self, path: Path, syntax: Syntax, text: str | None) -> None:
        self.path, self._syntax = path, syntax
        self._bom = _BOM if (text or "").startswith(_BOM) else ""
        self._text = (text or "").removeprefix(_BOM)
        self._put = put_toml if syntax == "toml" else put_json
        self._drop = drop_toml if syntax == "toml" else drop_json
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
        self._apply(lambda: self._put(self._text, address, value), expected)

    def drop(self, address: Address) -> None:
        if self.get(address) is None:
            return
        self.edits.append(f"- {_name(address)}")
        expected = deepcopy(self._value)
        del _get(expected, address[:-1])[address[-1]]
        self._apply(lambda: self._drop(self._text, address), expected)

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
        return parse_toml(text) if self._syntax == "toml" else parse_json(text, comments=self._syntax == "jsonc")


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
