"""Rewrites an export line by line, and leaves out the names that only its changed lines had."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from everwas_pipelines import chat
from everwas_pipelines.exports import FOOTER
from everwas_pipelines.exports.fields import RECORDS, Fields
from everwas_pipelines.exports.writing import encoded
from everwas_pipelines.redaction import redact_json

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
