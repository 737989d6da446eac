"""How a record is laid out as a Qdrant point, and how a selection finds it. Both engines follow this."""

import json
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from heapq import nlargest
from operator import attrgetter
from typing import Any, NamedTuple
from uuid import UUID, uuid5

import numpy as np

from everwas.days import BARE
from everwas.errors import InvalidInput
from everwas.selection import Selection, digest
from everwas.vector_index import Card, Dense, Entry, Probe

SPARSE_FIELDS = ("terms", "context")

TENANT = "tenant"
OWNER = "owner"
LABELS = "labels"
"""Type, collection, session, tags, facets and traits. They share one index, as each index slows every flush."""
WHEN = "when"
VALID_FROM, VALID_TO, FIRST_RECORDED = "valid_from", "valid_to", "first_recorded"
TIMES = (WHEN, VALID_FROM, VALID_TO, FIRST_RECORDED)
CARD = "card"
FINGERPRINT = "fingerprint"
WRITTEN = "written"
BEAM = 256
"""How many candidates a walk through a graph keeps."""

_CODE = "code"
"""Code is filed as a state of its own, so that it has no part in the IDF of other records, nor they in its."""
_PROSE = frozenset(("memory", "message", "chunk"))
_NEVER = 1e12
_SLACK = 1e-3
"""Ranges end exclusively, and Neo4j has the last word on the boundary."""
_NAMESPACE = UUID("6f1d7c0e-52b4-4b8e-9a37-0c5e8d41b2a9")


class AnyOf(NamedTuple):
    """A keyword field holds at least one of these values."""

    key: str
    values: tuple[str, ...]


class Within(NamedTuple):
    """A number is at least `low` and below `high`."""

    key: str
    low: float | None
    high: float | None


class Either(NamedTuple):
    """At least one of these holds."""

    ranges: tuple[Within, ...]


Condition = AnyOf | Within | Either


@lru_cache(maxsize=32_768)
def point_id(owner: str, record_id: str) -> UUID:
    """Derived from both, so that one owner cannot overwrite another's point."""
    return uuid5(_NAMESPACE, f"{len(owner)}:{owner}{record_id}")


def point_ids(owner: str, record_ids: Iterable[str]) -> list[UUID]:
    return [point_id(owner, record_id) for record_id in dict.fromkeys(record_ids)]


def dense_name(model: str | None) -> str | None:
    """Each model's vectors have a name of their own, so that two spaces are never compared."""
    return None if model is None else f"dense-{digest(model)}"


def dense_rows(vectors: object, size: int | None) -> list[list[float]]:
    """One vector or several, as the rows of a multivector. `size` is that of the rows already stored."""
    array = np.atleast_2d(np.asarray(vectors, dtype=np.float32))
    if array.size == 0 or not np.isfinite(array).all():
        raise InvalidInput("The embedder gave a vector that is empty or not finite. Check the embedder.")
    if size is not None and array.shape[1] != size:
        raise InvalidInput(
            f"The embedder gave a vector of {array.shape[1]} numbers, where it used to give {size}. "
            "A different model needs a different name, so that every record is embedded again."
        )
    rows: list[list[float]] = array.tolist()
    return rows


def dense_size(entries: Iterable[Entry]) -> int | None:
    """The length of the first embedding among these entries."""
    return next((entry.dense.rows.shape[-1] for entry in entries if entry.dense), None)


def outgoing_rows(entry: Entry, size_of: Callable[[str], int | None]) -> dict[str, list[list[float]]]:
    """By name, its vectors from the model before, unless that has been dropped."""
    if entry.outgoing and (name := dense_name(entry.outgoing[0])) and (size := size_of(name)):
        return {name: dense_rows(entry.outgoing[1].rows, size)}
    return {}


def payload(entry: Entry) -> dict[str, Any]:
    card, state = entry.card, "retracted" if not entry.current else "ended" if entry.ended else "current"
    state = _CODE if card.type == _CODE else state
    dense = entry.dense or (entry.outgoing[1] if entry.outgoing else None)
    return {
        TENANT: _key(state, entry.owner, entry.scope),
        OWNER: _key(state, entry.owner),
        LABELS: [
            *_labels("type", [card.type]),
            *_labels("collection", [entry.collection]),
            *_labels("session", [entry.session]),
            *_labels("tag", entry.tags),
            *_labels("facet", entry.facets),
            *_labels("trait", entry.traits),
        ],
        WHEN: float(card.when),
        VALID_FROM: float(entry.valid_from),
        VALID_TO: _NEVER if entry.valid_to is None else float(entry.valid_to),
        FIRST_RECORDED: float(entry.first_recorded),
        CARD: json.dumps(card, separators=(",", ":")),
        FINGERPRINT: dense.fingerprint if dense else None,
        WRITTEN: time.time(),
    }


def read_card(stored: Mapping[str, Any]) -> Card:
    """The card in a payload. It is one string, as that leaves the engine faster than ten fields."""
    return Card(*(tuple(each) if isinstance(each, list) else each for each in json.loads(stored[CARD])))  # type: ignore[arg-type]


def read_embeddings(points: Iterable[Any], name: str) -> dict[str, Dense]:
    """The embeddings, by record, of those of the retrieved points that have a vector of this name."""
    return {
        read_card(point.payload).id: Dense(point.payload[FINGERPRINT], np.asarray(rows, dtype=np.float32))
        for point in points
        if (rows := (point.vector or {}).get(name))
    }


def corpus(selection: Selection) -> AnyOf:
    """The records of the selection's owner and scopes that could be seen at its moment. IDF is counted over them."""
    moment, owner = selection.moment, selection.owner
    states = ["current", "ended", "retracted"][: 3 if moment.known_at else 2 if moment.as_of or moment.retired else 1]
    if set(selection.types) == {_CODE}:
        states = [_CODE]
    elif _CODE in selection.types or not selection.types:
        states.append(_CODE)
    if selection.scopes is None:
        return AnyOf(OWNER, tuple(_key(state, owner) for state in states))
    return AnyOf(
        TENANT, tuple(_key(state, owner, scope) for state in states for scope in dict.fromkeys(selection.scopes))
    )


def conditions(selection: Selection) -> Iterator[Condition]:
    """What a point must meet, all at once, for the selection to admit it."""
    yield corpus(selection)
    # The corpus has dealt with code, and a second condition nearly doubles the cost of a scan.
    if _PROSE.intersection(selection.types) not in (_PROSE, frozenset()):
        yield AnyOf(LABELS, _labels("type", selection.types))
    if places := _labels("collection", selection.collections) + _labels("session", selection.sessions):
        yield AnyOf(LABELS, places)
    moment = selection.moment
    if moment.known_at:
        # Everything below may have changed since.
        yield Within(FIRST_RECORDED, None, moment.known_at.timestamp() + _SLACK)
        return
    if moment.as_of:
        yield Within(VALID_FROM, None, moment.as_of.timestamp() + _SLACK)
        if not moment.retired:
            yield Within(VALID_TO, moment.as_of.timestamp(), None)
    for group in selection.traits:
        yield AnyOf(LABELS, _labels("trait", group))
    for label in _labels("tag", selection.tags) + _labels("facet", selection.facets):
        yield AnyOf(LABELS, (label,))
    if selection.since or selection.until:
        between = Within(WHEN, _seconds(selection.since), _seconds(selection.until))
        dates = [Within(WHEN, each, math.nextafter(each, math.inf)) for each in _straddling(selection)]
        yield Either((between, *dates)) if dates else between


def _straddling(selection: Selection) -> set[float]:
    """The bare dates whose days reach into the selection's range, though their midnights in UTC are outside it."""
    found = set()
    for bound in filter(None, (selection.since, selection.until)):
        for days in (-1, 0, 1):
            with suppress(OverflowError):
                date = datetime.combine(bound.date() + timedelta(days), datetime.min.time(), BARE)
                if selection.spans(date) and not selection.spans(date.replace(tzinfo=UTC)):
                    found.add(date.timestamp())
    return found


def graphs(selection: Selection, probe: Probe) -> list[AnyOf]:
    """The HNSW graphs to search for a dense probe, each by its filter. With none, the search must be exact.

    Each key of the corpus has a graph of its own, and a walk never leaves the one that it starts in. Any further
    filter cuts a graph into pieces, and a walk would miss the records in all but one.
    """
    keys = corpus(selection)
    if probe.among is not None or list(conditions(selection)) != [keys]:
        return []
    return [AnyOf(keys.key, (value,)) for value in keys.values]


def best_points(probes: Sequence[Probe], replies: Iterable[tuple[int, Iterable[Any]]]) -> list[list[Any]]:
    """Each probe's best points, from the replies to its requests. A reply comes with its probe's place."""
    found: list[list[Any]] = [[] for _ in probes]
    for place, points in replies:
        found[place] += points
    return [nlargest(probe.limit, each, attrgetter("score")) for probe, each in zip(probes, found, strict=True)]


def can_match(selection: Selection, probe: Probe) -> bool:
    """False when a probe's list is empty whatever the index holds."""
    nobody = selection.scopes == () or (probe.among is not None and len(probe.among) == 0)
    return not nobody and probe.limit > 0 and len(probe.query) > 0


@lru_cache(maxsize=32_768)
def _key(state: str, *names: str) -> str:
    # Each state is filed under a key of its own, so one index look-up yields a tenant's current entries.
    return digest(state, *names)


def _labels(kind: str, names: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(f"{kind}:{name}" for name in names if name is not None)


def _seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None
