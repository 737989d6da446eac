"""Labels: the metadata and `key:value` tags that say whom or what a record is about, rather than where it came from.

Two memories with different labels, such as `env:staging` and `env:production`, are about different things.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Literal

from pydantic import JsonValue

Labels = Mapping[str, frozenset[str]]
"""The values under each key. Keys are in snake case, and nested ones are joined."""

# A key is known by its last word, so `source_user` names a party and `user_session_id` a session.
_PROVENANCE = re.compile(
    r"session|sess|conversation|conv|thread|turn|message|msg|episode|interaction|run|execution|invocation|job|batch"
    r"|request|trace|span|correlation|event|call|step|attempt|source|src|origin|via|from|channel|importer|import|url"
    r"|uri|link|permalink|file|filename|path|page|chunk|commit|checksum|when|time|timestamp|ts|date|datetime|epoch|day"
    r"|week|month|year|created|updated|modified|lastmod|published|imported|ingested"
)
# These say where or when only with a number: `created_on` and `line`, but not `runs_on` or `product_line`.
_PROVENANCE_IF_NUMBERED = re.compile(
    r"at|on|line|row|seq|sequence|added|saved|stored|recorded|logged|captured|seen|sent|received"
)
_PARTY = re.compile(r"user|username|uid|email|customer|tenant|account|member|person|patient|org|organi[sz]ation")
_KEY_SUFFIXES = re.compile(
    r"(?:_(?:ids?|uuid|key|name|no|number|index|idx|ref|hash|sha|type|title|app|system|ms|utc|iso|unix))+$"
)
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z\d])(?=[A-Z])")
_TAG = re.compile(r"([^\W\d][^:]*):(?!//)\s*(\S.*)", re.DOTALL)
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.+Z-]*")


def read_labels(tags: Sequence[str], metadata: Mapping[str, JsonValue]) -> Labels:
    """A record's labels. Plain tags, times, and keys of provenance are left out."""
    labels: dict[str, frozenset[str]] = {}
    for key, value in _pairs(tags, metadata):
        if _role(key, value) != "provenance":
            labels[key] = labels.get(key, frozenset()) | {value}
    return labels


def differing_keys(one: Labels, other: Labels) -> list[str]:
    """The keys that both have, with different values."""
    return [key for key, values in one.items() if other.get(key, values) != values]


def varying_keys(several: Iterable[Labels]) -> set[str]:
    """The keys on which any two of them differ."""
    first_values: dict[str, frozenset[str]] = {}
    varying = set()
    for labels in several:
        for key, values in labels.items():
            if first_values.setdefault(key, values) != values:
                varying.add(key)
    return varying


def parties_differ(one: Labels, other: Labels) -> bool:
    """Whether they name different users, customers or the like."""
    return any(_role(key) == "party" and one[key].isdisjoint(other[key]) for key in differing_keys(one, other))


def select_labels(
    tags: Sequence[str], metadata: Mapping[str, JsonValue], *, parties: bool = False
) -> tuple[list[str], dict[str, JsonValue]]:
    """Those of the tags and metadata that are labels, as they were given. With `parties`, only those of a party."""
    roles = {"party"} if parties else {"party", "subject"}

    def has_label(pairs: Iterator[tuple[str, str]]) -> bool:
        return any(_role(key, value) in roles for key, value in pairs)

    return (
        [tag for tag in tags if has_label(_pairs([tag], {}))],
        {key: value for key, value in metadata.items() if has_label(_flatten(key, value))},
    )


def merge_metadata(several: Sequence[Mapping[str, JsonValue]]) -> dict[str, JsonValue]:
    """The first value of each key. A label that differs gets a list of all, so that a filter for any still passes."""
    merged = {key: value for metadata in reversed(several) for key, value in metadata.items()}
    for key in merged:
        values = [metadata[key] for metadata in several if key in metadata]
        if varying_keys(read_labels([], {key: value}) for value in values):
            items = [item for value in values for item in (value if isinstance(value, list) else [value])]
            distinct = {json.dumps(item, sort_keys=True): item for item in items}
            merged[key] = list(distinct.values())
    return merged


def _pairs(tags: Sequence[str], metadata: Mapping[str, JsonValue]) -> Iterator[tuple[str, str]]:
    """Every key with each of its values, as text."""
    for tag in filter(None, map(_TAG.fullmatch, tags)):
        yield _snake_case(tag[1]), tag[2]
    for key, value in metadata.items():
        yield from _flatten(key, value)


def _flatten(key: str, value: JsonValue) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flatten(f"{key}.{name}", inner)
    elif isinstance(value, list):
        for item in value:
            yield from _flatten(key, item)
    elif value is not None:
        yield _snake_case(key), value if isinstance(value, str) else json.dumps(value).removesuffix(".0")


@lru_cache(maxsize=4096)
def _snake_case(key: str) -> str:
    return _WORD_BREAK.sub("_", key).strip("_").lower()


def _role(key: str, value: str = "") -> Literal["provenance", "party", "subject"]:
    """Whether the pair says where a record came from, whom it is about, or what it is about."""
    word = _KEY_SUFFIXES.sub("", key[-100:]).rpartition("_")[2]
    forms = (word, word.removesuffix("id"), word.removesuffix("s"))
    if any(map(_PARTY.fullmatch, forms)):
        return "party"
    numbered = any(map(_PROVENANCE_IF_NUMBERED.fullmatch, forms)) and any(map(str.isdigit, value))
    if numbered or any(map(_PROVENANCE.fullmatch, forms)) or _TIME.fullmatch(value):
        return "provenance"
    return "subject"
