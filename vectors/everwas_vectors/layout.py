"""How a record is laid out as a Qdrant point, and how a selection finds it. Both engines follow this."""

import hashlib
import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from everwas._selection import Selection, digest
from everwas_vectors.index import Card, Dense, Entry, Probe

SPARSE_FIELDS = ("terms", "context")
TENANT = "tenant"
KEYWORD_FIELDS = ("owner", "type", "place", "tags", "facets")
WHEN = "when"
CARD = "card"
FINGERPRINT = "fingerprint"

_NAMESPACE = uuid.UUID("6f1d7c0e-52b4-4b8e-9a37-0c5e8d41b2a9").bytes


class AnyOf(NamedTuple):
    """A keyword field holds at least one of these values."""

    key: str
    values: Sequence[str]


class Within(NamedTuple):
    """A number is at least `low` and below `high`."""

    key: str
    low: float | None
    high: float | None


class HasId(NamedTuple):
    points: Sequence[str]


Condition = AnyOf | Within | HasId


@lru_cache(maxsize=32_768)
def point_id(owner: str, record_id: str) -> str:
    """The UUIDv5 of an owner's record, so that one owner cannot overwrite another's point."""
    # Worked out by hand: uuid.uuid5 takes five times as long, and a search names hundreds of records.
    name = f"{len(owner)}:{owner}{record_id}".encode(errors="surrogatepass")
    text = hashlib.sha1(_NAMESPACE + name, usedforsecurity=False).hexdigest()
    variant = "89ab"[int(text[16], 16) & 3]
    return f"{text[:8]}-{text[8:12]}-5{text[13:16]}-{variant}{text[17:20]}-{text[20:32]}"


def point_ids(owner: str, record_ids: Sequence[str]) -> list[str]:
    return [point_id(owner, record_id) for record_id in dict.fromkeys(record_ids)]


def dense_name(model: str | None) -> str | None:
    """Each model's vectors have a name of their own, so that two spaces are never compared."""
    return None if model is None else f"dense-{digest(model)}"


@lru_cache(maxsize=32_768)
def _key(current: bool, *names: str) -> str:
    # Retracted entries are filed under other keys, so one index look-up yields a tenant's current ones.
    return digest(current, *names)


def _places(collections: Sequence[str | None], sessions: Sequence[str | None]) -> list[str]:
    named = [("collection", collections), ("session", sessions)]
    return [f"{kind}:{name}" for kind, names in named for name in names if name is not None]


def payload(entry: Entry) -> dict[str, Any]:
    card = entry.card
    return {
        TENANT: _key(entry.current, entry.owner, entry.scope),
        "owner": _key(entry.current, entry.owner),
        "type": card.type,
        "place": _places([entry.collection], [entry.session]),
        "tags": list(entry.tags),
        "facets": list(entry.facets),
        WHEN: float(card.when),
        CARD: json.dumps([*card[:-2], list(card.before), list(card.after)], separators=(",", ":")),
        FINGERPRINT: entry.dense.fingerprint if entry.dense else None,
    }


@lru_cache(maxsize=16_384)
def read_card(stored: str) -> Card:
    """Decode a card. It is one string, as that crosses from the engine far faster than ten fields."""
    *fields, before, after = json.loads(stored)
    return Card._make([*fields, tuple(before), tuple(after)])


def read_embedding(stored: Mapping[str, Any], rows: object) -> tuple[str, Dense]:
    """A record's id and embedding, from its payload and its stored dense vector."""
    return read_card(stored[CARD]).id, Dense(stored[FINGERPRINT], np.asarray(rows, dtype=np.float32))


def corpus(selection: Selection) -> AnyOf:
    """The current records of the selection's owner and scopes, over which IDF is counted."""
    if selection.scopes is None:
        return AnyOf("owner", [_key(True, selection.owner)])
    return AnyOf(TENANT, [_key(True, selection.owner, scope) for scope in selection.scopes])


def conditions(selection: Selection, among: Sequence[str] | None = None) -> list[Condition]:
    """What a point must meet, all at once, for the selection to admit it."""
    ids = [] if among is None else [HasId(point_ids(selection.owner, among))]
    return [*ids, corpus(selection), *_filters(selection)]


def _filters(selection: Selection) -> Iterator[Condition]:
    if selection.types:
        yield AnyOf("type", selection.types)
    if places := _places(selection.collections, selection.sessions):
        yield AnyOf("place", places)
    yield from (AnyOf("tags", [tag]) for tag in selection.tags)
    yield from (AnyOf("facets", [facet]) for facet in selection.facets)
    if selection.since or selection.until:
        yield Within(WHEN, _seconds(selection.since), _seconds(selection.until))


def _seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None


def can_match(selection: Selection, probe: Probe) -> bool:
    """False when a probe's list is empty whatever the index holds."""
    nobody = selection.scopes == () or (probe.among is not None and len(probe.among) == 0)
    return not nobody and probe.limit > 0 and len(probe.query) > 0


def dense_rows(vectors: object) -> list[list[float]]:
    """One vector or several, as the rows of a multivector."""
    rows: list[list[float]] = np.atleast_2d(np.asarray(vectors, dtype=np.float32)).tolist()
    return rows
