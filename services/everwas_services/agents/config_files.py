"""Editing a client's JSON, JSONC or TOML settings, and leaving its comments, order and line ends as they are.

tomlkit parses TOML. JSONC is JSON with JavaScript's comments and trailing commas, so tree-sitter's JavaScript grammar
says where each part of it is, and `json` what it means.
"""

import json
import re
import tomllib
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import tomlkit
import tree_sitter_javascript
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable
from tree_sitter import Language, Node, Parser

from everwas.errors import InvalidInput
from everwas_services.agents.clients import Address, Syntax

_BOM = "\ufeff"
_JAVASCRIPT = Language(tree_sitter_javascript.language())
# On its own, an object would be read as a block of statements.
_BEFORE_JSON = b"[\n"
_AFTER_JSON = b"\n]"


class SettingsDocument:
    """A settings file's text while it is being edited. With None for the text, the file does not exist yet."""

    def __init__(self, path: Path, syntax: Syntax, text: str | None) -> None:
        self.path = path
        self.edits: list[str] = []
        """What was written and removed. They quote nothing that the file held, so they are safe to print."""
        self._syntax = syntax
        self._bom = _BOM if (text or "").startswith(_BOM) else ""
        self._text = (text or "").removeprefix(_BOM)
        try:
            self._value = self._parse(self._text)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"{path} is not valid {syntax.upper()} ({error}). Correct it.") from None
        self.require((), dict)

    @property
    def text(self) -> str:
        return self._bom + self._text

    def get(self, address: Address) -> Any:
        """Return the value at an address, or None."""
        return _get(self._value, address)

    def require(self, address: Address, kind: type) -> None:
        """Raise unless the value is missing or of this kind, and all above it are objects."""
        if address:
            self.require(address[:-1], dict)
        value = self.get(address)
        if isinstance(value, kind) or (value is None and address):
            return
        names: dict[type, str] = {list: "a list", dict: "a table" if self._syntax == "toml" else "an object"}
        place = _format_address(address) or "the top level"
        raise InvalidInput(f"In {self.path}, {place} should be {names[kind]}. Correct it.")

    def put(self, address: Address, value: Any, *, shown: str | None = None) -> None:
        """Set a value, making its parents. An index past a list's end appends. `shown` stands for it in `edits`."""
        old = self.get(address)
        if old == value:
            return
        shown = shown or json.dumps(value, ensure_ascii=False)
        self.edits.append(f"{'+' if old is None else '~'} {_format_address(address)} = {shown}")
        while self.get(address[:-1]) is None:
            value = [value] if isinstance(address[-1], int) else {address[-1]: value}
            address = address[:-1]
        expected = deepcopy(self._value)
        parent = _get(expected, address[:-1])
        name = address[-1]
        if isinstance(name, int):
            parent[name : name + 1] = [value]
        else:
            parent[name] = value
        put = _put_toml if self._syntax == "toml" else put_json
        self._apply(lambda text: put(text, address, value), expected)

    def drop(self, address: Address) -> None:
        if self.get(address) is None:
            return
        self.edits.append(f"- {_format_address(address)}")
        expected = deepcopy(self._value)
        del _get(expected, address[:-1])[address[-1]]
        drop = _drop_toml if self._syntax == "toml" else drop_json
        self._apply(lambda text: drop(text, address), expected)

    def prune(self, address: Address, original: "SettingsDocument") -> None:
        """Remove the empty containers on the way to an address, but for those that the original had."""
        edits_before = len(self.edits)
        while address and not self.get(address) and original.get(address) is None:
            self.drop(address)
            address = address[:-1]
        del self.edits[edits_before:]

    def _apply(self, edit: Callable[[str], str], expected: Any) -> None:
        """Make an edit with LF line ends, and keep it only if the result means exactly what was intended."""
        is_crlf = 0 < self._text.count("\n") == self._text.count("\r\n")
        try:
            text = edit(self._text.replace("\r\n", "\n")).replace("\n", "\r\n") if is_crlf else edit(self._text)
            value = self._parse(text)
        except (ValueError, TOMLKitError):
            value = None
        if _comparable(value) != _comparable(expected):
            raise InvalidInput(f"{self.path} is laid out in a way that cannot be edited safely. Edit it by hand.")
        self._text = text
        self._value = value

    def _parse(self, text: str) -> Any:
        if self._syntax == "toml":
            return tomllib.loads(text)
        return parse_jsonc(text) if self._syntax == "jsonc" else _parse_json(text)


def parse_jsonc(text: str) -> Any:
    """Parse JSON with comments and trailing commas. A `ValueError` names a position, and quotes nothing."""
    source, root = _syntax_tree(text)
    strict = bytearray(source)
    for node in _comments_and_trailing_commas(root):
        span = slice(*node.byte_range)
        strict[span] = re.sub(rb"[^\n]", b" ", source[span])
    return _parse_json(_unwrap(bytes(strict)))


def put_json(text: str, address: Address, value: object) -> str:
    """Replace a value, or add it at the end of its parent, which must exist. It is laid out like its neighbours."""
    source, root = _syntax_tree(text)
    if not _members(root):
        return put_json(text + ("\n{}\n" if text and not text.endswith("\n") else "{}\n"), address, value)
    top = _members(root)[0]
    top_members = _members(top)
    parent = _find(top, address[:-1])
    siblings = _members(parent)

    indent = (_indentation(source, top_members[0]) if top_members else b"") or b"  "
    if siblings:
        inline = not _starts_line(source, siblings[-1])
        margin = _indentation(source, siblings[-1])
    else:
        inline = bool(top_members) and top.start_point.row == top.end_point.row
        margin = _indentation(source, parent) + indent
    dumped = json.dumps(value, indent=None if inline else indent.decode(), ensure_ascii=False)
    written = dumped.encode().replace(b"\n", b"\n" + margin)

    old = _member(parent, address[-1])
    if old:
        start, end = _value_of(old).byte_range
        return _unwrap(source[:start] + written + source[end:])
    if isinstance(address[-1], str):
        written = json.dumps(address[-1]).encode() + b": " + written
    if not inline:
        return _unwrap(_append_line(source, parent, margin + written))
    at = siblings[-1].end_byte if siblings else parent.start_byte + 1
    return _unwrap(source[:at] + (b", " if siblings else b"") + written + source[at:])


def drop_json(text: str, address: Address) -> str:
    """Remove a value with its name and its comma. Comments beside it stay."""
    source, root = _syntax_tree(text)
    parent = _find(_members(root)[0], address[:-1])
    member = _member(parent, address[-1])
    assert member
    if parent.named_child_count == 1:
        return _unwrap(source[: parent.start_byte + 1] + source[parent.end_byte - 1 :])
    tokens = _tokens(parent)
    previous = tokens[tokens.index(member) - 1]
    following = tokens[tokens.index(member) + 1]
    head = source[: member.start_byte]
    tail = source[member.end_byte :]
    if following.type == ",":
        tail = source[member.end_byte : following.start_byte] + source[following.end_byte :]
    elif previous.type == ",":
        head = source[: previous.start_byte] + source[previous.end_byte : member.start_byte]
    rest_of_line, newline, later_lines = tail.partition(b"\n")
    if not _starts_line(source, member):
        head = head.rstrip(b" \t")
    elif newline and not rest_of_line.strip():
        head = head.rstrip(b" \t")
        tail = later_lines
    return _unwrap(head + tail)


def _parse_json(text: str) -> Any:
    return json.loads(text) if text.strip() else {}


def _syntax_tree(text: str) -> tuple[bytes, Node]:
    """Return the text as the one item of a JavaScript array, and the node that spans that array."""
    source = _BEFORE_JSON + text.encode() + _AFTER_JSON
    program = Parser(_JAVASCRIPT).parse(source).root_node
    return source, program.descendant_for_byte_range(0, len(source)) or program


def _unwrap(source: bytes) -> str:
    return source[len(_BEFORE_JSON) : -len(_AFTER_JSON)].decode()


def _comments_and_trailing_commas(node: Node) -> Iterator[Node]:
    for child in node.named_children:
        if child.type == "comment":
            yield child
        elif child.type != "string":
            yield from _comments_and_trailing_commas(child)
    if node.type in ("object", "array") and node.start_byte > 0:
        tokens = _tokens(node)
        if tokens[-2].type == "," and tokens[-3].is_named:
            yield tokens[-2]


def _append_line(source: bytes, parent: Node, line: bytes) -> bytes:
    """Add a member after any comment that ends the parent, so that the comment stays with what it describes."""
    closing = parent.end_byte - 1
    head = source[:closing].rstrip()
    tail = source[len(head) :]
    last = _tokens(parent)[-2]
    if last.type == ",":
        line += b","
    elif last.is_named:
        head = head[: last.end_byte] + b"," + head[last.end_byte :]
    elif b"\n" not in source[len(head) : closing]:
        tail = b"\n" + _indentation(source, parent) + source[closing:]
    return head + b"\n" + line + tail


def _tokens(container: Node) -> list[Node]:
    """Return the brackets, members and commas of an object or an array."""
    return [child for child in container.children if child.type != "comment"]


def _members(container: Node) -> list[Node]:
    return [token for token in _tokens(container) if token.is_named]


def _member(container: Node, name: str | int) -> Node | None:
    members = _members(container)
    if isinstance(name, int):
        return members[name] if name < len(members) else None
    # Of two members with one name, parsers take the last.
    return next((pair for pair in reversed(members) if json.loads(pair.children[0].text or b"") == name), None)


def _value_of(member: Node) -> Node:
    return member.child_by_field_name("value") or member


def _find(node: Node, address: Address) -> Node:
    for name in address:
        member = _member(node, name)
        assert member
        node = _value_of(member)
    return node


def _line_before(source: bytes, node: Node) -> bytes:
    return source[node.start_byte - node.start_point.column : node.start_byte]


def _starts_line(source: bytes, node: Node) -> bool:
    return not _line_before(source, node).strip()


def _indentation(source: bytes, node: Node) -> bytes:
    line = _line_before(source, node)
    return line.removesuffix(line.lstrip(b" \t"))


def _put_toml(text: str, address: Address, value: object) -> str:
    """Replace or add a value. A new table goes at the end of the file, with the tables within it inline."""
    if isinstance(value, dict) and len(address) <= 2:
        appended = text + _toml_table(address, value, after=text)
        # A parent that is an inline table takes no header.
        with suppress(tomllib.TOMLDecodeError):
            tomllib.loads(appended)
            return appended
    document = tomlkit.parse(text)
    _toml_item(document, address[:-1])[address[-1]] = _inline_table(value)
    return tomlkit.dumps(document)


def _toml_table(address: Address, value: dict[str, Any], after: str) -> str:
    """Return the text of a table that is to follow the text `after`."""
    if len(address) == 1:
        return "".join(_toml_table((*address, name), member, after) for name, member in value.items())
    gap = ""
    if after:
        gap = "\n" if after.endswith("\n") else "\n\n"
    body = tomlkit.dumps({name: _inline_table(member) for name, member in value.items()})
    return f"{gap}[{'.'.join(map(str, address))}]\n{body}"


def _drop_toml(text: str, address: Address) -> str:
    document = tomlkit.parse(text)
    parent = _toml_item(document, address[:-1])
    name = r"[ \t]*\.[ \t]*".join(rf"[\"']?{re.escape(str(part))}[\"']?" for part in address)
    header = re.compile(rf"(?:^\n)?^[ \t]*\[[ \t]*{name}[ \t]*(?:\.[^\]\n]*)?\].*\n?", re.MULTILINE)
    if header.search(text):
        # tomlkit counts the comments that follow a table as part of it. So the table is emptied, and its header cut.
        _empty_table(parent[address[-1]])
        return header.sub("", tomlkit.dumps(document))
    del parent[address[-1]]
    return tomlkit.dumps(document)


def _empty_table(table: MutableMapping[str, Any]) -> None:
    for name, value in list(table.items()):
        if isinstance(value, MutableMapping) and not isinstance(value, InlineTable):
            _empty_table(value)
        else:
            del table[name]


def _toml_item(table: Any, address: Address) -> Any:
    for name in address:
        table = table[name]
    return table


def _inline_table(value: object) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update(value)
    return table


def _get(value: Any, address: Address) -> Any:
    for name in address:
        if isinstance(value, list) and isinstance(name, int):
            value = value[name] if name < len(value) else None
        else:
            value = value.get(name) if isinstance(value, dict) else None
    return value


def _comparable(value: Any) -> str:
    """Return a form that compares equal even with a NaN in it, and without the empty tables that TOML may drop."""
    kept = {name: member for name, member in value.items() if member != {}} if isinstance(value, dict) else value
    return json.dumps(kept, sort_keys=True, default=str)


def _format_address(address: Address) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in address).removeprefix(".")
