"""What each kind of line must hold, so that all of it can be stored and then read back."""

import json
import math
from collections.abc import Mapping
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from everwas.models.access import Key
from everwas.models.base import parse_utc_time
from everwas.models.code import CodeFile, CodeOptions, Folder
from everwas.models.documents import DocumentSummary
from everwas.models.handoffs import Handoff, Note
from everwas.models.memories import Category, Link, Memory
from everwas.models.records import Record
from everwas.models.sessions import Checkpoint, Format, Session, SessionEvent

Fields = dict[str, Any]

RECORDS = ("memory", "message", "chunk", "code")
STEPS = ("link", "judge", "sort", "enrich", "settle", "distil")

_RECORD = "id type parent text author version first_recorded_at searchable"
_REQUIRED = {
    "scope": "scope created_at",
    "usage": "scope",
    "category": "id",
    "note": "id place",
    "speaker": "scope name key head",
    "entity": "id scope name key head type",
    "alias": "scope name key head",
    "repository": "id scope name",
    "file": "scope repository path name",
    "memory": f"{_RECORD} sequence wording",
    "message": f"{_RECORD} position payload format session role",
    "chunk": f"{_RECORD} position",
    "code": f"{_RECORD} source_id collection",
    "document": "text state first_recorded_at addresses refers_to",
    "session": "id name length start clears held branched leading inline events distilled harvested outdated",
    "event": "scope parent",
    "checkpoint": "scope parent last forced",
    "handoff": "recorded_at",
    "version": "version",
    "key": "hash",
    "token": "hash kind grant client key terms expires_at",
    "client": "id registration created_at",
    "model": "role choice",
    "folder": "id",
    "schedule": "name job every_hours options next_at",
}
KINDS = frozenset(_REQUIRED)
_MODELS: dict[str, tuple[type[BaseModel], Fields]] = {
    **dict.fromkeys(("message", "chunk", "code"), (Record, Fields())),
    "memory": (Memory, {}),
    "document": (DocumentSummary, {}),
    "category": (Category, {"memories": 0}),
    "note": (Note, {}),
    "file": (CodeFile, {}),
    "session": (Session, {"messages": 0, "undistilled": False}),
    "event": (SessionEvent, {}),
    "checkpoint": (Checkpoint, {}),
    "handoff": (Handoff, {}),
    "key": (Key, {"owner": ""}),
    "folder": (Folder, {"owner": ""}),
}
_TIES = "SUPERSEDES REPEATS COEXISTS CONTRADICTS LEADS_TO SUPPORTS DERIVED_FROM RELATED_TO"
_LINKS = {
    **dict.fromkeys(_TIES.split(), "id"),
    **dict.fromkeys(("MENTIONS", "ABOUT", "YIELDED"), "recorded_at"),
    "MENTIONED": "recorded_at retracted_at edge",
    "NEXT": "",
    "BRANCH": "",
    "MEANS": "instead_of",
    "STATES": "alias",
}
_FACT = "id subject predicate object evidence author version retires valid_from recorded_at"
_TYPED: dict[type | tuple[type, ...], str] = {
    int: "version position start end start_line end_line sequence access_count feedback place length clears held "
    "events distilled harvested number messages tokens through max_tokens calls input_tokens output_tokens "
    "max_file_bytes max_chunk_characters utc_offset",
    (int, float): "importance confidence half_life weight every_hours",
    bool: "searchable live linked judged pinned confirmed open_item ongoing auto_retire sorted_by_hand asks branched "
    "outdated forced by_hand merged by_alias retires read_only scope_required redacted has_context sent_history",
    list: "tags headings fact prints leading inline next artifacts blockers single_valued include exclude scopes "
    "addresses refers_to owed voters weakened_by erased",
    str: "id scope type name key head parent text author source_id session role format payload collection title url "
    "category wording slot superseded_by duplicate_of reason repository path kin last summary personal follows to "
    "subject predicate object evidence state enrichment by about edge instead_of alias hash job options learned_in "
    "grant client terms registration choice prompted",
}
_TYPES = {name: kind for kind, names in _TYPED.items() for name in names.split()}
_TYPE_NAMES: dict[object, str] = {
    int: "a whole number",
    bool: "true or false",
    list: "a list of strings",
    str: "a string",
}
_INDEXED = frozenset(
    [
        "id",
        "scope",
        "name",
        "key",
        "head",
        "parent",
        "author",
        "source_id",
        "session",
        "collection",
        "category",
        "wording",
        "slot",
        "superseded_by",
        "repository",
        "path",
        "kin",
        "hash",
        "grant",
        "addresses",
        "refers_to",
    ]
)
_INDEXED_BYTES = 6000
_RANGES: dict[str, tuple[float, float]] = {"importance": (0, 5), "confidence": (0, 1), "utc_offset": (-1439, 1439)}
_RANGES |= dict.fromkeys(("access_count", "half_life"), (0, math.inf))


def checked(kind: str, given: object) -> Fields:
    """The fields as they are stored. Raises `ValueError` with what is wrong."""
    if not isinstance(given, dict):
        raise ValueError("it must be an object")
    plain = dict(given)
    links, facts = (plain.pop(name, []) for name in ("links", "facts"))
    if not (isinstance(links, list) and isinstance(facts, list)) or ((links or facts) and kind not in RECORDS):
        raise ValueError("`links` and `facts` are lists, which only a record has")
    fields = _values(plain, _REQUIRED[kind], more_times=("at",) if kind == "event" else ())
    _check_shape(kind, fields)
    if "metadata" in fields:
        fields["metadata"] = json.dumps(fields["metadata"], ensure_ascii=False, allow_nan=False)
    beside = {"links": list(map(_link, links)), "facts": [_values(each, _FACT) for each in facts]}
    return fields | {name: each for name, each in beside.items() if each}


def _check_shape(kind: str, fields: Fields) -> None:
    shape = fields.get("type", "document") if kind == "version" else kind
    if (kind == "version" and shape not in (*RECORDS, "document")) or (kind in RECORDS and fields["type"] != kind):
        raise ValueError("`type` does not fit the kind of line")
    if shape in _MODELS:
        model, filler = _MODELS[shape]
        _validate(model, filler | fields)
    if kind == "repository":
        _validate(CodeOptions, {name: fields.get(name) for name in CodeOptions.model_fields})
    for name in fields.keys() & {"payload", "registration", "choice"}:
        if not isinstance(json.loads(fields[name]), dict):
            raise ValueError(f"`{name}` must hold a JSON object")
    if "payload" in fields and fields.get("format") not in get_args(Format):
        raise ValueError(f"`format` must be one of {', '.join(get_args(Format))}")
    if set(fields.get("owed", ())) - set(STEPS) or len(fields.get("fact", "spo")) != 3:
        raise ValueError("`owed` names an unknown step, or `fact` has other than three parts")
    if "scope" in fields and not (fields["scope"].strip() and len(fields["scope"]) <= 256):
        raise ValueError("`scope` must have 1 to 256 characters")


def _link(given: object) -> Fields:
    kind = given.get("type") if isinstance(given, dict) else None
    if not isinstance(kind, str) or kind not in _LINKS:
        raise ValueError(f"a link's `type` must be one of {', '.join(_LINKS)}")
    link = _values(given, f"to {_LINKS[kind]}")
    if kind in _TIES.split():
        _validate(Link, link | {"source": "", "target": "", "type": kind.lower()})
        if "at" in link:
            parse_utc_time(link["at"])
    return link


def _values(given: object, required: str, more_times: tuple[str, ...] = ()) -> Fields:
    if not isinstance(given, dict):
        raise ValueError("each link and fact must be an object")
    # Where it is kept is never the file's to say.
    fields = {name: value for name, value in given.items() if value is not None and name not in ("owner", "space")}
    if missing := [name for name in required.split() if name not in fields]:
        raise ValueError(f"it lacks `{missing[0]}`")
    for name, value in fields.items():
        try:
            if name.endswith("_at") or name in ("valid_from", "valid_to", "since", "until", *more_times):
                fields[name] = parse_utc_time(value)
            elif name != "metadata":
                _check_value(name, value)
            elif not isinstance(value, dict):
                raise ValueError("must be an object")
        except ValueError as error:
            raise ValueError(f"`{name[:80]}`: {error}") from None
    return fields


def _check_value(name: str, value: object) -> None:
    wanted = _TYPES.get(name, (str, int, float, list))
    if not (name.isascii() and name.isidentifier() and len(name) <= 64):
        raise ValueError("is not a field's name")
    if not isinstance(value, wanted) or (isinstance(value, bool) and name in _TYPES and wanted is not bool):
        raise ValueError(f"must be {_TYPE_NAMES.get(wanted, 'a number' if name in _TYPES else 'a plain value')}")
    if isinstance(value, int | float) and not (abs(value) < 2**53 and math.isfinite(value)):
        raise ValueError("is too large")
    if name in _RANGES and isinstance(value, int | float) and not _RANGES[name][0] <= value <= _RANGES[name][1]:
        raise ValueError("is out of range")
    for each in value if isinstance(value, list) else [value]:
        if isinstance(value, list) and not isinstance(each, str):
            raise ValueError("must be a list of strings")
        if name in _INDEXED and len(str(each).encode()) > _INDEXED_BYTES:
            raise ValueError("is too long")


def _validate(model: type[BaseModel], fields: Mapping[str, Any]) -> None:
    try:
        model.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"`{fault['loc'][0]}`: {fault['msg']}") from None
