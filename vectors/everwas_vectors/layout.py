"""How a record is laid out as a Qdrant point, and how a selection finds it. `embedded` and `remote` follow this.

A point has two sparse vectors, the dense vectors of each embedder, and a payload to filter by. Its state is current,
ended, retracted or code. Filters are built here as `Condition`s, which each engine turns into its own.
"""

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
from everwas.vector_index import Card, Dense, Entry, Probe, Terms

SPARSE_FIELDS = ("terms", "context")

# The fields of a payload.
TENANT = "tenant"
"""One keyword for a point's state, owner and scope, so that one look-up yields a scope's current points."""
OWNER = "owner"
"""The same without the scope."""
LABELS = "labels"
"""Type, collection, session, tags, facets and traits. They share one index, as each index slows every flush."""
WHEN = "when"
VALID_FROM = "valid_from"
VALID_TO = "valid_to"
FIRST_RECORDED = "first_recorded"
TIMES = (WHEN, VALID_FROM, VALID_TO, FIRST_RECORDED)
CARD = "card"
FINGERPRINT = "fingerprint"
WRITTEN = "written"

HNSW_EF = 256
"""How many candidates a walk through an HNSW graph keeps."""

_CODE = "code"
"""Code is filed as a state of its own, so that it has no part in the IDF of other records, nor they in its."""
_CLAIM = "claim-"
_DERIVED = "derived-"
"""These go before the state of a hidden claim and of a memory that was made of a turn. Both repeat another record."""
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
    """The id of a record's point. It depends on the owner, so that one owner cannot overwrite another's point."""
    return uuid5(_NAMESPACE, f"{len(owner)}:{owner}{record_id}")


def point_ids(owner: str, record_ids: Iterable[str]) -> list[UUID]:
    return [point_id(owner, record_id) for record_id in dict.fromkeys(record_ids)]


def dense_name(model: str | None) -> str | None:
    """The name of a model's dense vectors. Each has its own, so that two spaces are never compared."""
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


def vectors(
    entry: Entry, dense: str | None, sizes: Mapping[str, int], to_sparse: Callable[[Terms], object]
) -> dict[str, Any]:
    """An entry's vectors, by name. `dense` names the current model's, and `sizes` has the lengths of those stored."""
    by_name = {"terms": to_sparse(entry.terms), "context": to_sparse(entry.context)}
    if entry.outgoing:
        model, embedding = entry.outgoing
        name = dense_name(model)
        # That model's vectors may have been dropped meanwhile.
        if name and name in sizes:
            by_name[name] = dense_rows(embedding.rows, sizes[name])
    if entry.dense and dense:
        by_name[dense] = dense_rows(entry.dense.rows, sizes.get(dense))
    return by_name


def payload(entry: Entry) -> dict[str, Any]:
    """The fields that an entry is filtered by, with its card and the fingerprint of what was embedded."""
    card = entry.card
    state = _state(entry)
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
    values: list[Any] = [tuple(value) if isinstance(value, list) else value for value in json.loads(stored[CARD])]
    return Card(*values)


def read_embeddings(points: Iterable[Any], name: str) -> dict[str, Dense]:
    """The embeddings, by record, of those of the retrieved points that have a vector of this name."""
    return {
        read_card(point.payload).id: Dense(point.payload[FINGERPRINT], np.asarray(point.vector[name], dtype=np.float32))
        for point in points
        if point.vector and point.vector.get(name)
    }


def corpus(selection: Selection) -> AnyOf:
    """The records of the selection's owner and scopes that could be seen at its moment."""
    return _in_states(selection, _visible_states(selection))


def idf_corpus(selection: Selection) -> AnyOf:
    """The records that IDF is counted over. A turn's words count once, however many memories were made of it."""
    states = _visible_states(selection)
    if "message" in selection.types:
        states = [state for state in states if not state.startswith(_DERIVED)]
    return _in_states(selection, states)


def _in_states(selection: Selection, states: Sequence[str]) -> AnyOf:
    owner = selection.owner
    if selection.scopes is None:
        return AnyOf(OWNER, tuple(_key(state, owner) for state in states))
    scopes = dict.fromkeys(selection.scopes)
    return AnyOf(TENANT, tuple(_key(state, owner, scope) for state in states for scope in scopes))


def conditions(selection: Selection) -> Iterator[Condition]:
    """What a point must meet, all at once, for the selection to admit it."""
    yield corpus(selection)
    # The corpus has dealt with code and claims, and a second condition nearly doubles the cost of a scan.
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
        dates = [Within(WHEN, date, math.nextafter(date, math.inf)) for date in _straddling_dates(selection)]
        yield Either((between, *dates)) if dates else between


def hnsw_filters(selection: Selection, probe: Probe) -> list[AnyOf]:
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
    return [nlargest(probe.limit, points, attrgetter("score")) for probe, points in zip(probes, found, strict=True)]


def can_match(selection: Selection, probe: Probe) -> bool:
    """False when a probe's list is empty whatever the index holds."""
    admits_nothing = selection.scopes == () or (probe.among is not None and len(probe.among) == 0)
    return not admits_nothing and probe.limit > 0 and len(probe.query) > 0


def _state(entry: Entry) -> str:
    if entry.card.type == _CODE:
        return _CODE
    prefix = _CLAIM if entry.card.type == "claim" else _DERIVED if entry.card.origin else ""
    if not entry.current:
        return f"{prefix}retracted"
    return f"{prefix}ended" if entry.ended else f"{prefix}current"


def _visible_states(selection: Selection) -> list[str]:
    types = set(selection.types) or {*_PROSE, "claim", _CODE}
    states = ["current"]
    if selection.moment.past or selection.moment.retired:
        states.append("ended")
    if selection.moment.known_at:
        states.append("retracted")
    prefixes = {"": not types.isdisjoint(_PROSE), _DERIVED: "memory" in types, _CLAIM: "claim" in types}
    visible = [prefix + state for prefix, is_wanted in prefixes.items() if is_wanted for state in states]
    return [*visible, _CODE] if _CODE in types else visible


def _straddling_dates(selection: Selection) -> set[float]:
    """The bare dates whose days reach into the selection's range, though their midnights in UTC are outside it."""
    found = set()
    for bound in filter(None, (selection.since, selection.until)):
        for days in (-1, 0, 1):
            with suppress(OverflowError):
                date = datetime.combine(bound.date() + timedelta(days), datetime.min.time(), BARE)
                if selection.spans(date) and not selection.spans(date.replace(tzinfo=UTC)):
                    found.add(date.timestamp())
    return found


@lru_cache(maxsize=32_768)
def _key(state: str, *names: str) -> str:
    return digest(state, *names)


def _labels(kind: str, names: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(f"{kind}:{name}" for name in names if name is not None)


def _seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None
