"""Reads the YAML or TOML block at the top of a document, with PyYAML or `tomllib`.

People write front matter by hand, and `title: Postmortem: the outage` is not YAML. Such a block is read key by key.
"""

import math
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time
from typing import TypeVar

import yaml
from pydantic import JsonValue

from everwas_pipelines.dates.fields import parse_date

_T = TypeVar("_T")

_MAX_CHARACTERS = 64_000
_MAX_DEPTH = 20
_MAX_KEYS = 500
_OPENING = re.compile(r"\ufeff?(---|\+\+\+)[ \t]*(?:\r\n?|\n)")
_CLOSING = {
    "---": re.compile(r"(?<=[\r\n])(?:---|\.\.\.)[ \t]*(?:\r\n?|\n|\Z)"),
    "+++": re.compile(r"(?<=[\r\n])\+\+\+[ \t]*(?:\r\n?|\n|\Z)"),
}
_DATE_KEYS = (
    *("occurred_at", "date", "created", "created_at", "date_created", "creation_date"),
    *("published", "published_at", "date_published", "publish_date", "pub_date"),
)
_YAML_CONSTANTS: dict[str, JsonValue] = {"": None, "~": None, "null": None, "true": True, "false": False}
_PARSE_ERRORS = (yaml.YAMLError, ValueError, OverflowError, RecursionError)
_USUAL_KEYS = {name.replace("_", "") for name in _DATE_KEYS} | {
    *("title", "url", "canonicalurl", "sourceurl", "author", "authors", "tags", "tag", "description", "summary"),
    *("owner", "status", "slug", "layout", "draft", "aliases", "category", "categories", "keywords", "updated"),
}
_ENTRY = re.compile(r"(?P<indent> *)(?P<key>[^\W\d][\w.-]{0,60}(?: [\w.-]{1,60}){0,2}) *:(?P<value>.*)")
_ITEM = re.compile(r" *[-*](?: +(.*)|$)")
_LIST_ITEM = re.compile(r""" ?"[^",]*+,[^"]*+"| ?'[^',]*+,[^']*+'|[^,]+""")


@dataclass(frozen=True, slots=True)
class FrontMatter:
    """What a document says about itself. A value that does not suit its field stays in `metadata`."""

    title: str | None = None
    occurred_at: datetime | None = None
    url: str | None = None
    author: str | None = None
    tags: tuple[str, ...] = ()
    metadata: dict[str, JsonValue] = field(default_factory=dict)
    body_start: int = 0
    """Where the text after the front matter starts. 0 if there is none."""


def read_front_matter(text: str) -> FrontMatter:
    """The text's front matter. A block that is not clearly front matter counts as part of the body."""
    opening = _OPENING.match(text)
    closing = opening and _CLOSING[opening[1]].search(text, opening.end(), _MAX_CHARACTERS)
    if not opening or not closing:
        return FrontMatter()
    block = re.sub(r"\r\n?", "\n", text[opening.end() : closing.start()])
    fields = _read_yaml(block) if opening[1] == "---" else _read_toml(block)
    if not isinstance(fields, dict) or len(fields) > _MAX_KEYS or (block.strip() and not fields):
        return FrontMatter()
    return FrontMatter(
        title=_take_field(fields, ("title",), lambda value: _as_line(value, 1024)),
        occurred_at=_take_field(fields, _DATE_KEYS, _as_date),
        url=_take_field(fields, ("url", "canonical_url", "source_url"), lambda value: _as_line(value, 4096)),
        author=_take_field(fields, ("author", "authors"), _as_author),
        tags=_take_field(fields, ("tags", "tag"), _as_tags) or (),
        metadata=fields,
        body_start=closing.end(),
    )


def _take_field(
    fields: dict[str, JsonValue], names: tuple[str, ...], read: Callable[[JsonValue], _T | None]
) -> _T | None:
    """Remove and return the first usable field. `Date`, `pubDate` and `created-at` are found too."""
    keys = {_normal_key(key): key for key in reversed(fields)}
    for name in names:
        key = keys.get(name.replace("_", ""))
        if key is None:
            continue
        value = read(fields[key])
        if value is not None:
            del fields[key]
            return value
    return None


def _normal_key(key: str) -> str:
    return re.sub("[-_ ]", "", key).lower()


def _as_line(value: JsonValue, longest: int) -> str | None:
    """A plain value as one line of text, unless it is empty or too long."""
    if value is None or isinstance(value, list | dict):
        return None
    text = str(value).lower() if isinstance(value, bool) else " ".join(str(value).split())
    return text if 0 < len(text) <= longest else None


def _as_date(value: JsonValue) -> datetime | None:
    return parse_date(str(value)) if isinstance(value, str | int) else None


def _as_author(value: JsonValue) -> str | None:
    return _as_line(value[0] if isinstance(value, list) and len(value) == 1 else value, 256)


def _as_tags(value: JsonValue) -> tuple[str, ...] | None:
    """Tags from a list, or from a text that commas or spaces divide. None if any is unusable."""
    if isinstance(value, str):
        value = list(value.split("," if "," in value else None))
    items = value if isinstance(value, list) else [value]
    tags = [_as_line(item, 256) for item in items if item is not None and str(item).strip("# ")]
    if None in tags or len(tags) > 200:
        return None
    return tuple(dict.fromkeys(tag.lstrip("# ") for tag in tags if tag))


def _read_toml(block: str) -> JsonValue:
    try:
        return _from_toml(tomllib.loads(block, parse_float=_number_or_text), 0)
    except _PARSE_ERRORS:
        return None


def _from_toml(value: object, depth: int) -> JsonValue:
    if depth > _MAX_DEPTH:
        raise ValueError("nested too deeply")
    if isinstance(value, dict):
        return {_encodable(key): _from_toml(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_from_toml(item, depth + 1) for item in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
        return value
    return _encodable(str(value))


def _read_yaml(block: str) -> JsonValue:
    if not block.strip():
        return {}
    # With a blank line under it, the opening is as likely a rule in the prose.
    starts_blank = not block.partition("\n")[0].strip()
    if not starts_blank:
        with suppress(*_PARSE_ERRORS):
            return _YamlReader().parse(block)
    return _read_key_by_key(block, starts_blank=starts_blank)


class _YamlReader:
    """Builds values from YAML nodes, since PyYAML's own rules turn `no` into false and `1.10` into 1.1."""

    def __init__(self) -> None:
        self._block = ""
        # Aliases can make a few lines stand for gigabytes.
        self._budget = 2 * _MAX_CHARACTERS

    def parse(self, block: str) -> JsonValue:
        self._block = block
        root = yaml.compose(block, yaml.BaseLoader)
        return self.read(root, 0) if root else None

    def read(self, node: yaml.Node, depth: int) -> JsonValue:
        self._budget -= 1 + len(node.value)
        if self._budget < 0 or depth > _MAX_DEPTH:
            raise ValueError("too large or nested too deeply")
        if isinstance(node, yaml.ScalarNode):
            text = _encodable(node.value)
            return text if node.style else _YAML_CONSTANTS.get(text.lower(), _number_or_text(text))
        written = self._block[node.start_mark.index : node.end_mark.index]
        if re.fullmatch(r"\[REDACTED:\w+\]|\[\[[^\[\]\n]+\]\]|\{\{[^{}\n]+\}\}", written):
            # A redaction mark, wiki link or template field only happens to be valid YAML.
            return _encodable(written)
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, depth + 1) for item in node.value]
        return self._mapping(node, depth)

    def _mapping(self, node: yaml.Node, depth: int) -> JsonValue:
        fields: dict[str, JsonValue] = {}
        inherited: dict[str, JsonValue] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode) or _encodable(key.value) in fields:
                raise ValueError("a key is repeated, or is no text")
            self._budget -= len(key.value)
            value = self.read(item, depth + 1)
            if key.value == "<<" and isinstance(value, dict):
                inherited |= value
            else:
                fields[_encodable(key.value)] = value
        return inherited | fields


def _read_key_by_key(block: str, *, starts_blank: bool) -> JsonValue:
    """Read what is not quite YAML a key at a time, so that one slip costs no other field."""
    entries = _split_entries(block)
    if not _is_front_matter([key for key, _ in entries], starts_blank=starts_blank):
        return None
    reader = _YamlReader()
    fields: dict[str, JsonValue] = {}
    for key, lines in entries:
        value = _entry_value(lines, reader)
        earlier = fields.get(key)
        if earlier and _normal_key(key) in ("tags", "tag"):
            value = [*(_as_tags(earlier) or ()), *(_as_tags(value) or ())]
        elif isinstance(earlier, list) and isinstance(value, list):
            value = earlier + value
        fields[key] = earlier if value is None else value
    return fields


def _split_entries(block: str) -> list[tuple[str, list[str]]]:
    """Each key with the rest of its line and the lines under it. Empty if some line belongs to no key."""
    entries: list[tuple[str, list[str]]] = []
    previous = ""
    for line in _encodable(block).replace("\t", "  ").replace("\xa0", " ").split("\n"):
        entry = _ENTRY.fullmatch(line)
        if entry and _starts_entry(entry, entries[-1][1][0] if entries else None):
            entries.append((entry["key"], [entry["value"].strip()]))
        elif line.startswith("#") or not (entries or line.strip()):
            continue
        elif entries and (not line or line[0] in " ]}" or _ITEM.fullmatch(line)):
            entries[-1][1].append(line)
        elif entries and previous.strip() and line[0].islower():
            # A long value, wrapped without being indented.
            entries[-1][1].append(f"  {line}")
        else:
            return []
        previous = line
    return entries


def _starts_entry(entry: re.Match[str], above: str | None) -> bool:
    """Whether a line is a new key. Only a usual one may be indented by mistake, or lack the space after its colon."""
    usual = _normal_key(entry["key"]) in _USUAL_KEYS
    if entry["indent"] and above is not None:
        above_goes_on = above[:1] in ("", "|", ">", "{")
        if above_goes_on or not usual:
            return False
    return usual or entry["value"][:1] in ("", " ")


def _is_front_matter(keys: list[str], *, starts_blank: bool) -> bool:
    """Tell fields from labelled prose, such as a dialogue."""
    usual = [key for key in keys if _normal_key(key) in _USUAL_KEYS]
    lower = {key for key in usual if key[0].islower()}
    if len(keys) > _MAX_KEYS:
        return False
    if starts_blank:
        return len(lower) > 1
    return bool(lower) or (len(set(usual)) > 1 and 2 * len(usual) >= len(keys))


def _entry_value(lines: list[str], reader: _YamlReader) -> JsonValue:
    """The value as YAML has it, or else as it is written."""
    if not re.match(r"#\w", lines[0]):
        with suppress(*_PARSE_ERRORS):
            parsed = reader.parse("key: " + "\n".join(lines))
            if isinstance(parsed, dict) and len(parsed) == 1:
                return parsed["key"]
    filled = [line.strip() for line in lines if line.strip()]
    items = [item[1] or "" for item in map(_ITEM.fullmatch, filled) if item]
    if not lines[0] and len(items) == len(filled):
        return [_unquoted(item) for item in items if item]
    text = " ".join(filled)
    if bracketed := re.fullmatch(r"\[([^\[\]]*)\]|\[([^\[\],]*,[^\[\]]*)", text):
        return [_unquoted(item) for item in _LIST_ITEM.findall(bracketed[1] or bracketed[2] or "") if item.strip()]
    return _unquoted(text)


def _unquoted(text: str) -> str:
    text = text.strip()
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return text[1:-1] if quoted else text


def _number_or_text(text: str) -> int | float | str:
    """The number, if it would be written the same way again. `007`, `1.10` and `nan` stay text."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return int(text)
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and math.isfinite(float(text)) and repr(float(text)) == text:
        return float(text)
    return text


def _encodable(text: str) -> str:
    """Join the surrogate pairs that escapes give, and replace lone halves, which UTF-8 cannot hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
