"""Read the YAML or TOML block at the top of a document."""

import math
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, datetime, time
from typing import TypeVar

import yaml
from pydantic import JsonValue

from everwas_pipelines.dates.written import read_date

_T = TypeVar("_T")

_LONGEST = 64_000
_DEEPEST = 20
_MOST_KEYS = 500
_OPENING = re.compile(r"\ufeff?(---|\+\+\+)[ \t]*(?:\r\n?|\n)")
_CLOSING = {
    "---": re.compile(r"(?<=[\r\n])(?:---|\.\.\.)[ \t]*(?:\r\n?|\n|\Z)"),
    "+++": re.compile(r"(?<=[\r\n])\+\+\+[ \t]*(?:\r\n?|\n|\Z)"),
}
_DATE_KEYS = (
    *("occurred_at", "date", "created", "created_at", "date_created", "creation_date"),
    *("published", "published_at", "date_published", "publish_date", "pub_date"),
)
_WORDS: dict[str, JsonValue] = {"": None, "~": None, "null": None, "true": True, "false": False}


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
    """The text's front matter. A block that cannot be read in full counts as part of the body."""
    opening = _OPENING.match(text)
    closing = opening and _CLOSING[opening[1]].search(text, opening.end(), _LONGEST)
    if not opening or not closing:
        return FrontMatter()
    block = re.sub(r"\r\n?", "\n", text[opening.end() : closing.start()])
    try:
        fields = _read_yaml(block) if opening[1] == "---" else _read_toml(block)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError):
        return FrontMatter()
    if not isinstance(fields, dict) or len(fields) > _MOST_KEYS or (block.strip() and not fields):
        return FrontMatter()
    return FrontMatter(
        title=_take(fields, ("title",), lambda value: _line(value, 1024)),
        occurred_at=_take(fields, _DATE_KEYS, _date),
        url=_take(fields, ("url", "canonical_url", "source_url"), lambda value: _line(value, 4096)),
        author=_take(fields, ("author", "authors"), _author),
        tags=_take(fields, ("tags", "tag"), _tags) or (),
        metadata=fields,
        body_start=closing.end(),
    )


def _take(fields: dict[str, JsonValue], names: tuple[str, ...], read: Callable[[JsonValue], _T | None]) -> _T | None:
    """Remove and return the first usable field. `Date`, `pubDate` and `created-at` are found too."""
    keys = {re.sub("[-_ ]", "", key).lower(): key for key in reversed(fields)}
    for name in names:
        key = keys.get(name.replace("_", ""))
        if key is not None and (value := read(fields[key])) is not None:
            del fields[key]
            return value
    return None


def _line(value: JsonValue, longest: int) -> str | None:
    if value is None or isinstance(value, list | dict):
        return None
    text = str(value).lower() if isinstance(value, bool) else " ".join(str(value).split())
    return text if 0 < len(text) <= longest else None


def _date(value: JsonValue) -> datetime | None:
    return read_date(str(value)) if isinstance(value, str | int) else None


def _author(value: JsonValue) -> str | None:
    return _line(value[0] if isinstance(value, list) and len(value) == 1 else value, 256)


def _tags(value: JsonValue) -> tuple[str, ...] | None:
    if isinstance(value, str):
        value = list(value.split("," if "," in value else None))
    items = value if isinstance(value, list) else [value]
    tags = [_line(item, 256) for item in items if item is not None and str(item).strip("# ")]
    if None in tags or len(tags) > 200:
        return None
    return tuple(dict.fromkeys(tag.lstrip("# ") for tag in tags if tag))


def _read_toml(block: str) -> JsonValue:
    return _from_toml(tomllib.loads(block, parse_float=_number), 0)


def _from_toml(value: object, depth: int) -> JsonValue:
    if depth > _DEEPEST:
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
    if not block.partition("\n")[0].strip():
        # A rule with a blank line under it, and another rule further down.
        return None
    root = yaml.compose(block, yaml.BaseLoader)
    return _YamlValues(block).read(root, 0) if root else None


class _YamlValues:
    """Builds values from YAML nodes, since PyYAML's own rules turn `no` into false and `1.10` into 1.1."""

    def __init__(self, block: str) -> None:
        self._block = block
        # Aliases can make a few lines stand for gigabytes.
        self._budget = 2 * _LONGEST

    def read(self, node: yaml.Node, depth: int) -> JsonValue:
        self._budget -= 1 + len(node.value)
        if self._budget < 0 or depth > _DEEPEST:
            raise ValueError("too large or nested too deeply")
        if isinstance(node, yaml.ScalarNode):
            text = _encodable(node.value)
            return text if node.style else _WORDS.get(text.lower(), _number(text))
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


def _number(text: str) -> int | float | str:
    """The number, if it would be written the same way again. `007`, `1.10` and `nan` stay text."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return int(text)
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and math.isfinite(float(text)) and repr(float(text)) == text:
        return float(text)
    return text


def _encodable(text: str) -> str:
    """Join the surrogate pairs that escapes give, and replace lone halves, which UTF-8 cannot hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
