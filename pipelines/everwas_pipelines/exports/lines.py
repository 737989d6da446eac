"""Reads, writes and rewrites the lines of an export. A file is refused at its first fault, by its line."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, BinaryIO, NamedTuple

import pydantic_core

from everwas.errors import InvalidInput
from everwas.models.base import parse_utc_time
from everwas_pipelines import chat
from everwas_pipelines.exports import FOOTER, FORMAT, HEADER
from everwas_pipelines.exports.fields import KINDS, RECORDS, Fields, checked
from everwas_pipelines.redaction import redact_json

# Lines as values to store. A file is refused at its first fault, by its line.


LONGEST_LINE = 256 * 2**20

PART_OF = {"alias": "entity", "chunk": "document", "code": "file"}
PART_OF |= dict.fromkeys(("message", "event", "checkpoint", "handoff"), "session")
_OWNERLESS = ("model", "client")
BACKUP_ONLY = ("key", "token", "folder", "schedule", *_OWNERLESS)
"""The kinds that belong to no scope."""


class Item(NamedTuple):
    kind: str
    fields: Fields
    of: "Item | None" = None
    """What it is a part or a version of."""

    @property
    def whole(self) -> "Item":
        return self.of.whole if self.of else self


class Export:
    """Reads a file from its start each time that it is iterated."""

    def __init__(self, file: BinaryIO, *, backup: bool) -> None:
        self._file, self._backup, self._number = file, backup, 0
        self.format, self.header = FORMAT, Fields()

    def __iter__(self) -> Iterator[Item]:
        self._file.seek(0)
        self._number, lines, count, place = 0, self._lines(), 1, _Place(self._backup)
        try:
            self._begin(*next(lines, ("", None)))
            for count, (kind, given) in enumerate(lines, 2):
                if kind == FOOTER:
                    return self._end(given, count, lines)
                yield place.take(kind, given)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"Line {max(1, self._number)}: {str(error).rstrip('.')}. Nothing was changed.") from None
        raise InvalidInput(
            f"The file is cut short: it stops at line {self._number}, with no `end`. Nothing was changed."
        )

    def _lines(self) -> Iterator[tuple[str, object]]:
        while line := self._file.readline(LONGEST_LINE):
            self._number += 1
            if len(line) == LONGEST_LINE:
                raise ValueError(f"it is over {LONGEST_LINE >> 20} MiB")
            if text := line.removeprefix(b"\xef\xbb\xbf").strip():
                yield _parsed(text, last=not line.endswith(b"\n"))

    def _begin(self, kind: str, header: object) -> None:
        if kind != HEADER or not isinstance(header, dict) or type(version := header.get("format")) is not int:
            raise ValueError('this is not an Everwas export, which begins with {"everwas":{"format":')
        if not 1 <= version <= FORMAT:
            raise ValueError(f"it has format {version}, but this Everwas knows only up to {FORMAT}: upgrade Everwas")
        if bool(header.get("backup")) != self._backup:
            other = "an export: use `everwas import`" if self._backup else "a backup: use `everwas restore`"
            raise ValueError(f"this is {other}")
        if header.get("managed"):
            header = header | {"made_at": parse_utc_time(header.get("made_at")).isoformat()}
        self.format, self.header = version, header

    def _end(self, footer: object, count: int, rest: Iterator[tuple[str, object]]) -> None:
        if not isinstance(footer, dict) or footer.get("lines") != count:
            raise ValueError(f"the file has {count} lines, which is not what its `end` says: some are lost or added")
        if next(rest, None):
            raise ValueError("the file goes on after its `end`")


class _Place:
    """Where in the file a line stands: under which owner, scope, thing and record."""

    def __init__(self, backup: bool) -> None:
        self._backup, self._owned = backup, not backup
        self._scope: str | None = None
        self._thing: Item | None = None
        self._versioned: Item | None = None

    def take(self, kind: str, given: object) -> Item:
        if kind not in KINDS - set(() if self._backup else BACKUP_ONLY) and not (kind == "owner" and self._backup):
            raise ValueError(f"no line here can be of the kind {kind[:40]!r}")
        if kind == "owner":
            return self._owner(given)
        if not (self._owned or kind in _OWNERLESS):
            raise ValueError("it comes before any `owner`")
        try:
            fields = checked(kind, given)
        except ValueError as error:
            raise ValueError(f"in this {kind}, {error}") from None
        self._scope = fields["scope"] if kind == "scope" else self._scope
        if kind not in BACKUP_ONLY and (self._scope is None or fields.get("scope") != self._scope):
            raise ValueError("its `scope` is not that of the last `scope` line")
        item = Item(kind, fields, self._whose(kind, fields))
        self._thing = self._thing if item.of else item
        if kind != "version":
            self._versioned = item if kind in (*RECORDS, "document") else None
        return item

    def _owner(self, given: object) -> Item:
        name = given.get("name") if isinstance(given, dict) else None
        if not (isinstance(name, str) and name.strip() and len(name) <= 256):
            raise ValueError("an owner needs a `name` of 1 to 256 characters")
        self._owned, self._scope, self._thing, self._versioned = True, None, None, None
        return Item("owner", {"name": name})

    def _whose(self, kind: str, fields: Fields) -> Item | None:
        if kind == "version":
            last = self._versioned
            if not last or (last.fields["id"], last.kind) != (fields["id"], fields.get("type", "document")):
                raise ValueError("a version must follow its record or document")
            return last
        if kind not in PART_OF:
            return None
        thing = self._thing
        if not thing or thing.kind != PART_OF[kind]:
            raise ValueError(f"a {kind} must follow its {PART_OF[kind]}")
        if kind != "code" and fields.get("parent", thing.fields["id"]) != thing.fields["id"]:
            raise ValueError(f"its `parent` is not the {thing.kind} before it")
        return thing


def _parsed(text: bytes, *, last: bool) -> tuple[str, object]:
    try:
        # Unlike the standard library's parser, this one refuses half a surrogate pair, which cannot be stored.
        value = pydantic_core.from_json(text, allow_inf_nan=False)
    except ValueError as error:
        cause = str(error).replace("line 1 ", "")
        raise ValueError(
            "the file is cut short" if last and "EOF" in cause else f"it is not JSON in UTF-8 ({cause})"
        ) from None
    if not (isinstance(value, dict) and len(value) == 1):
        raise ValueError("each line of an Everwas export is an object with one key")
    return next(iter(value.items()))


# Stored values as lines.


def line(kind: str, fields: Mapping[str, Any]) -> bytes:
    if "metadata" in fields:
        fields = {**fields, "metadata": json.loads(fields["metadata"])}
    return encoded(kind, fields)


def encoded(kind: str, fields: Mapping[str, Any]) -> bytes:
    return (
        json.dumps({kind: fields}, ensure_ascii=False, separators=(",", ":"), default=datetime.isoformat).encode()
        + b"\n"
    )


# Rewrites an export line by line, and leaves out the names that only its changed lines had.


Line = tuple[str, Fields]
"""Its kind and its fields, as JSON gives them."""
Change = Callable[[str, Fields], Iterable[Line] | None]
"""Gives the lines that replace one, or None to keep it."""

_MENTIONS = ("MENTIONS", "MENTIONED", "ABOUT", "STATES")
_PROSE = "text title url headings tags metadata fact what next blockers artifacts description reason evidence "
_PROSE += "invalidated_because weakened"


def decoded(lines: Iterable[bytes]) -> Iterator[Line]:
    return (next(iter(json.loads(each).items())) for each in lines if each.removeprefix(b"\xef\xbb\xbf").strip())


def rewritten(lines: Iterable[Line], change: Change) -> Iterator[bytes]:
    """Entities, aliases and speakers come after the records of their scope, so it is known by then who names them."""
    lost, kept, count, entity = set[Any](), set[Any](), 0, None
    for kind, fields in lines:
        if kind == "scope":
            lost.clear()
            kept.clear()
        entity = fields["id"] if kind == "entity" else entity
        name = {"entity": entity, "alias": (entity, fields.get("key")), "speaker": (fields.get("name"),)}.get(kind)
        names = [entity, None if fields.get("by_hand") else name] if kind == "alias" else [name]
        if kind == FOOTER:
            new: Iterable[Line] = [(kind, {"lines": count + 1})]
        elif any(each in lost and each not in kept for each in names):
            new = []
        elif (replacement := change(kind, fields)) is None:
            new = [(kind, fields)]
        else:
            lost.update(_named_by(kind, fields))
            new = replacement
        for each in new:
            kept.update(_named_by(*each))
            count += 1
            yield encoded(*each)


def _named_by(kind: str, fields: Fields) -> Iterator[Any]:
    if kind == "message":
        yield (fields["author"],)
    for link in fields.get("links", ()):
        if link["type"] == "STATES":
            yield link["to"], link["alias"]
        elif link["type"] in _MENTIONS and not link.get("by_alias") and link.get("edge", link["type"]) != "ABOUT":
            yield link["to"]


def relinked(kind: str, fields: Fields) -> Fields:
    """The line, owing that its entities and facts be found again if it is a record that can have any."""
    if kind not in RECORDS or kind == "code" or not fields.get("live"):
        return fields
    return fields | {"owed": sorted({*fields.get("owed", ()), "link"})}


def redacting(found: Counter[str]) -> Change:
    """The change that replaces secrets, and counts them in `found`."""

    def clean(fields: Fields, names: Sequence[str] = tuple(_PROSE.split())) -> Fields:
        prose, counts = redact_json([fields[name] for name in names if name in fields])
        found.update(counts)
        assert isinstance(prose, list)
        return fields | dict(zip((name for name in names if name in fields), prose, strict=True))

    def change(kind: str, fields: Fields) -> list[Line] | None:
        new = clean(fields, ["summary"]) if kind == "checkpoint" else clean(fields)
        if "payload" in fields:
            # Format 1 lacks this.
            new |= {"has_context": True} if kind == "message" and "</everwas-context>" in fields["payload"] else {}
            message, counts = chat.redact_message(json.loads(fields["payload"]))
            if counts:
                found.update(counts)
                prints = [chat.read(message, fields["format"]).fingerprint]
                new |= {"payload": json.dumps(message, ensure_ascii=False), "prints": prints, "redacted": True}
        if new.get("text") != fields.get("text"):
            # What was extracted from it may be the secret itself.
            new = {name: each for name, each in new.items() if name not in ("facts", "linked", "enrichment")}
            if "links" in new:
                new["links"] = [each for each in new["links"] if each["type"] not in _MENTIONS]
            new = relinked(kind, new)
        new |= {name: list(map(clean, new[name])) for name in ("links", "facts") if new.get(name)}
        return None if new == fields else [(kind, new)]

    return change
