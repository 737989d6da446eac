"""The export format: JSON Lines, each an object with one key that names the kind of node that it holds.

A file is refused at its first fault, by its line. What each kind must hold is declared in `everwas_graph.nodes`.
"""

import codecs
import json
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import Any, BinaryIO, get_args

import pydantic_core
from pydantic import ValidationError

from everwas.errors import InvalidInput
from everwas.models.base import parse_utc_time
from everwas.models.sessions import Format
from everwas_graph import nodes
from everwas_graph.jobs import StepName
from everwas_graph.maintenance.exports import PLACEMENT, Line
from everwas_graph.maintenance.imports import Node
from everwas_graph.nodes import Check, Fields, NodeKind

FORMAT = 2
"""Raise it when an older release would misread a new file, and have an import bring older lines up to date."""

HEADER = "everwas"
FOOTER = "end"
OWNER = NodeKind("owner", "", key=("name",))
"""In a backup, the line that says whose the next ones are."""

LONGEST_LINE = 256 * 2**20

NAMING_LINKS = ("MENTIONS", "MENTIONED", "ABOUT", "STATES")

_LONGEST_NAME = 256
_FACT_REQUIRED = "id subject predicate object evidence author version retires valid_from recorded_at"
_OWED_STEPS = frozenset(get_args(StepName)) - {"index"}
_JSON_TEXTS = frozenset({"payload", "registration", "choice"})
_INDEXED = frozenset(
    {
        *("id", "scope", "name", "key", "head", "parent", "author", "source_id", "session", "collection", "category"),
        *("wording", "slot", "superseded_by", "repository", "path", "kin", "hash", "grant", "addresses", "refers_to"),
    }
)
_LONGEST_INDEXED_BYTES = 6000
_RANGES: dict[str, tuple[float, float]] = {
    "importance": (0, 5),
    "confidence": (0, 1),
    "utc_offset": (-1439, 1439),
    "access_count": (0, math.inf),
    "half_life": (0, math.inf),
}
_TYPE_NAMES: dict[type, str] = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list of strings",
    str: "a string",
    dict: "an object",
}

Change = Callable[[Line], Iterable[Line] | None]
"""Returns the lines that replace one, or None to keep it."""


class Outline:
    """Follows where each line of a file stands, since a part belongs to the nearest line before it that can have it."""

    def __init__(self, *, backup: bool) -> None:
        outside_scopes = (OWNER, *nodes.OWNER_KINDS, *nodes.INSTANCE_KINDS) if backup else ()
        self._top_level = {kind.name: kind for kind in (nodes.SCOPE, *outside_scopes) if kind.exported}
        self._parts: dict[tuple[NodeKind, str], NodeKind] = {}
        for *ancestors, kind in nodes.paths():
            if ancestors:
                self._parts[ancestors[-1], kind.name] = kind
            else:
                self._top_level[kind.name] = kind
        self._open: list[tuple[NodeKind, Node]] = []

    @property
    def parent(self) -> Node | None:
        """What the line that `begin` was last called for is a part of."""
        return self._open[-1][1] if self._open else None

    def begin(self, name: str) -> NodeKind:
        """Return the kind of the next line. Raises `ValueError` if no line with this name can come next."""
        while self._open:
            if part := self._parts.get((self._open[-1][0], name)):
                return part
            self._open.pop()
        if name in self._top_level:
            return self._top_level[name]
        if parents := [parent.name for parent, part_name in self._parts if part_name == name]:
            raise ValueError(f"a {name} must follow its {' or '.join(parents)}")
        raise ValueError(f"no line here can be of the kind {name[:40]!r}")

    def finish(self, kind: NodeKind, fields: Fields) -> Node:
        """Return that line's node."""
        parent = self.parent or Node((), (), {})
        key = tuple(fields[name] for name in kind.key)
        node = Node((*parent.kinds, kind.name), (*parent.keys, key), fields)
        self._open.append((kind, node))
        return node


class ExportReader:
    """Reads and checks a file's header at once, and the lines between that and the footer as it is iterated."""

    def __init__(self, file: BinaryIO, *, backup: bool) -> None:
        self._line_number = 0
        self._lines = self._parse(file)
        self._outline = Outline(backup=backup)
        self._needs_owner = backup
        self._scope: str | None = None
        with self._naming_the_line():
            self.header = _check_header(*next(self._lines, ("", None)), backup=backup)

    def __iter__(self) -> Iterator[Line]:
        with self._naming_the_line():
            for count, (name, value) in enumerate(self._lines, 2):
                if name == FOOTER:
                    self._check_footer(value, count)
                    return
                yield self._check_line(name, value)
        raise InvalidInput(
            f"The file is cut short: it stops at line {self._line_number}, with no `end`. Nothing was changed."
        )

    @contextmanager
    def _naming_the_line(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, RecursionError) as error:
            cause = str(error).rstrip(".")
            raise InvalidInput(f"Line {max(1, self._line_number)}: {cause}. Nothing was changed.") from None

    def _parse(self, file: BinaryIO) -> Iterator[tuple[str, object]]:
        while line := file.readline(LONGEST_LINE):
            self._line_number += 1
            if len(line) == LONGEST_LINE:
                raise ValueError(f"it is over {LONGEST_LINE >> 20} MiB")
            if text := line.removeprefix(codecs.BOM_UTF8).strip():
                yield _parse_line(text, is_last=not line.endswith(b"\n"))

    def _check_line(self, name: str, value: object) -> Line:
        kind = self._outline.begin(name)
        try:
            fields = _check_node(kind, value)
        except ValueError as error:
            raise ValueError(f"in this {name}, {error}") from None
        self._check_place(kind, fields)
        self._outline.finish(kind, fields)
        return Line(name, fields)

    def _check_place(self, kind: NodeKind, fields: Fields) -> None:
        """Check that a line agrees with the owner, the scope and the parent before it."""
        if kind is OWNER:
            self._needs_owner = False
            self._scope = None
        elif self._needs_owner and kind not in nodes.INSTANCE_KINDS:
            raise ValueError("it comes before any `owner`")
        elif kind is nodes.SCOPE:
            self._scope = fields["scope"]
        elif is_in_a_scope(kind) and (self._scope is None or fields.get("scope") != self._scope):
            raise ValueError("its `scope` is not that of the last `scope` line")
        if parent := self._outline.parent:
            _check_parent(kind, fields, parent)

    def _check_footer(self, footer: object, count: int) -> None:
        if not isinstance(footer, dict) or footer.get("lines") != count:
            raise ValueError(f"the file has {count} lines, which is not what its `end` says: some are lost or added")
        if next(self._lines, None):
            raise ValueError("the file goes on after its `end`")


def is_in_a_scope(kind: NodeKind) -> bool:
    return not (kind is OWNER or kind in nodes.OWNER_KINDS or kind in nodes.INSTANCE_KINDS)


def encode(line: Line) -> bytes:
    text = json.dumps({line.kind: line.fields}, ensure_ascii=False, separators=(",", ":"), default=datetime.isoformat)
    return text.encode() + b"\n"


def decode(text: bytes) -> Line:
    """Read a line of a file that the service wrote itself, without checking it."""
    return Line(*next(iter(json.loads(text).items())))


def rewrite(lines: Iterable[Line], change: Change) -> Iterator[Line]:
    """Apply `change` to each line, and leave out the entities, aliases and speakers that only changed lines named.

    Those come after the records of their scope, so it is known by then who names them.
    """
    lost: set[object] = set()
    kept: set[object] = set()
    entity = None
    count = 0
    for line in lines:
        if line.kind == "scope":
            lost.clear()
            kept.clear()
        elif line.kind == "entity":
            entity = line.fields["id"]
        if line.kind == FOOTER:
            replacement: Iterable[Line] | None = [Line(FOOTER, {"lines": count + 1})]
        elif any(name in lost and name not in kept for name in _names_needed(line, entity)):
            replacement = []
        else:
            replacement = change(line)
        if replacement is None:
            replacement = [line]
        else:
            lost.update(_names_used(line))
        for each in replacement:
            kept.update(_names_used(each))
            count += 1
            yield each


def with_link_step(line: Line) -> Line:
    """Return the line with its entities and facts to be found again, if it is a record that can have any."""
    if line.kind not in nodes.RECORD_TYPES or line.kind == "code" or not line.fields.get("live"):
        return line
    return Line(line.kind, line.fields | {"owed": sorted({*line.fields.get("owed", ()), "link"})})


def _names_needed(line: Line, entity: object) -> list[object]:
    """Return the names, as `_names_used` gives them, that some record must use for this line to stay."""
    match line.kind:
        case "speaker":
            return [(line.fields.get("name"),)]
        case "alias" if not line.fields.get("by_hand"):
            return [entity, (entity, line.fields.get("key"))]
        case "alias" | "entity":
            return [entity]
    return []


def _names_used(line: Line) -> Iterator[object]:
    """Yield a record's entities by id, its aliases as (entity, key), and its speaker as (name,)."""
    if line.kind == "message":
        yield (line.fields["author"],)
    for link in line.fields.get("links", ()):
        if link["type"] == "STATES":
            yield link["to"], link["alias"]
        elif link["type"] in NAMING_LINKS and not link.get("by_alias") and link.get("edge", link["type"]) != "ABOUT":
            yield link["to"]


def _parse_line(text: bytes, *, is_last: bool) -> tuple[str, object]:
    try:
        # Unlike the standard library's parser, this one refuses half a surrogate pair, which cannot be stored.
        value = pydantic_core.from_json(text, allow_inf_nan=False)
    except ValueError as error:
        cause = str(error).replace("line 1 ", "")
        if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise ValueError("it is in UTF-16, as PowerShell's `>` writes: use `everwas export FILE`") from None
        if is_last and "EOF" in cause:
            raise ValueError("the file is cut short") from None
        raise ValueError(f"it is not JSON in UTF-8 ({cause})") from None
    if not (isinstance(value, dict) and len(value) == 1):
        raise ValueError("each line of an Everwas export is an object with one key")
    return next(iter(value.items()))


def _check_header(name: str, header: object, *, backup: bool) -> Fields:
    if name != HEADER or not isinstance(header, dict):
        raise ValueError('this is not an Everwas export, which begins with {"everwas":{"format":')
    if type(header.get("format")) is not int:
        raise ValueError(f"its `format` must be a whole number, such as {FORMAT}")
    if not 1 <= header["format"] <= FORMAT:
        raise ValueError(
            f"it has format {header['format']}, but this Everwas knows only up to {FORMAT}: upgrade Everwas"
        )
    if bool(header.get("backup")) != backup:
        other = "an export: use `everwas import`" if backup else "a backup: use `everwas restore`"
        raise ValueError(f"this is {other}")
    if header.get("managed"):
        return header | {"made_at": parse_utc_time(header.get("made_at"))}
    return header


def _check_node(kind: NodeKind, value: object) -> Fields:
    """Return a line's fields as they are stored. Raises `ValueError` with what is wrong."""
    if not isinstance(value, dict):
        raise ValueError("it must be an object")
    links = value.pop("links", [])
    facts = value.pop("facts", [])
    if not (isinstance(links, list) and isinstance(facts, list)):
        raise ValueError("`links` and `facts` must be lists")
    if (links and not kind.edges) or (facts and not kind.is_record):
        raise ValueError("it can have no `links` or `facts`")
    fields = _check_values(kind, value, f"{kind.required} {' '.join(kind.key)}")
    if kind.is_record and fields["type"] != kind.name:
        raise ValueError("`type` does not fit the kind of line")
    _run_check(kind.check, fields)
    _check_contents(fields)
    name = fields["name"] if kind is OWNER else fields.get("scope")
    if name is not None and not (name.strip() and len(name) <= _LONGEST_NAME):
        raise ValueError(f"the name of an owner or a `scope` must have 1 to {_LONGEST_NAME} characters")
    if links:
        fields["links"] = [_check_link(kind, link) for link in links]
    if facts:
        fields["facts"] = [_check_values(kind, fact, _FACT_REQUIRED) for fact in facts]
    return fields


def _check_parent(kind: NodeKind, fields: Fields, parent: Node) -> None:
    if kind.label == "Version":
        if any(fields.get(name) != parent.fields.get(name) for name in ("id", "type")):
            raise ValueError(f"it is no version of the {parent.kind} before it")
    elif fields.get("claim_of") != (parent.fields["id"] if kind.name == "claim" else None):
        raise ValueError(f"its `claim_of` is not the {parent.kind} before it")
    elif "parent" in fields and "id" in parent.fields and fields["parent"] != parent.fields["id"]:
        raise ValueError(f"its `parent` is not the {parent.kind} before it")


def _check_contents(fields: Fields) -> None:
    for name in _JSON_TEXTS & fields.keys():
        if not (isinstance(fields[name], str) and isinstance(json.loads(fields[name]), dict)):
            raise ValueError(f"`{name}` must hold a JSON object")
    if "payload" in fields and fields.get("format") not in get_args(Format):
        raise ValueError(f"`format` must be one of {', '.join(get_args(Format))}")
    if not _OWED_STEPS.issuperset(fields.get("owed", ())):
        raise ValueError("`owed` names an unknown step")
    if "fact" in fields and len(fields["fact"]) != 3:
        raise ValueError("`fact` must have three parts")


def _check_link(kind: NodeKind, value: object) -> Fields:
    edges = kind.edges_by_type
    link_type = value.get("type") if isinstance(value, dict) else None
    if not isinstance(link_type, str) or link_type not in edges:
        raise ValueError(f"a link's `type` is {link_type!r:.40}, but must be one of {', '.join(edges)}")
    link = _check_values(kind, value, f"to {edges[link_type].required}")
    _run_check(edges[link_type].check, link)
    return link


def _check_values(kind: NodeKind, value: object, required: str) -> Fields:
    """Check the properties of a node of this kind, or of one of its edges."""
    if not isinstance(value, dict):
        raise ValueError("each link and fact must be an object")
    fields = {name: each for name, each in value.items() if each is not None and name not in PLACEMENT}
    for name in required.split():
        if name not in fields:
            raise ValueError(f"it lacks `{name}`")
    types = _property_types(kind)
    for name, each in fields.items():
        try:
            if name.endswith("_at") or types.get(name) is datetime:
                fields[name] = parse_utc_time(each)
            else:
                _check_type(name, each, types.get(name))
                _check_size(name, each, indexed=name in _INDEXED or name in kind.key)
        except ValueError as error:
            raise ValueError(f"`{name[:80]}`: {error}") from None
    return fields


def _check_type(name: str, value: object, expected: type | None) -> None:
    if expected is None:
        # A later release may add properties without raising the format.
        if not (name.isascii() and name.isidentifier() and len(name) <= 64):
            raise ValueError("is not a field's name")
        if isinstance(value, dict):
            raise ValueError("must be a plain value")
    elif type(value) is not expected and not (expected is float and type(value) is int):
        raise ValueError(f"must be {_TYPE_NAMES[expected]}")
    if name == "span":
        if not (isinstance(value, list) and all(type(each) is int and 0 <= each < 2**53 for each in value)):
            raise ValueError("must be a list of positions")
    elif isinstance(value, list) and not all(isinstance(each, str) for each in value):
        raise ValueError("must be a list of strings")


def _check_size(name: str, value: Any, *, indexed: bool) -> None:
    if isinstance(value, int | float):
        if not abs(value) < 2**53:
            raise ValueError("is too large")
        if name in _RANGES and not _RANGES[name][0] <= value <= _RANGES[name][1]:
            raise ValueError("is out of range")
    elif indexed:
        for text in value if isinstance(value, list) else [value]:
            if len(text.encode()) > _LONGEST_INDEXED_BYTES:
                raise ValueError("is too long")
    elif isinstance(value, dict):
        # Raises for a number such as 1e999, which is read as infinite.
        json.dumps(value, allow_nan=False)


def _run_check(check: Check | None, fields: Fields) -> None:
    try:
        if check:
            check(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"`{fault['loc'][0]}`: {fault['msg']}") from None


@cache
def _property_types(kind: NodeKind) -> dict[str, type]:
    tables = (nodes.COMMON_TYPES, kind.types)
    return {name: type for table in tables for type, names in table.items() for name in names.split()}
