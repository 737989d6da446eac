"""The vector index on Qdrant's own engine, in this process. Searches are exact until it is large and is optimised."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any

import qdrant_edge as edge

from everwas.selection import Selection
from everwas.vector_index import Card, Dense, Entry, Match, Probe, Terms
from everwas_vectors import layout
from everwas_vectors.optimising import Optimiser
from everwas_vectors.shard import Shard

_POINTS_A_TURN = 16
"""A few milliseconds of writing, after which a waiting search gets in."""
_CARDS_KEPT = 32_768


class EmbeddedIndex:
    """A `VectorIndex` in a folder, which one process at a time may open."""

    def __init__(self, folder: Path, model: str | None) -> None:
        self._shard = Shard(folder)
        self._dense, self._optimiser = layout.dense_name(model), Optimiser(self._shard)
        self._cards = self._shard.cards

    @property
    def _size(self) -> int | None:
        return self._shard.sizes.get(self._dense or "")

    def upsert(self, entries: Sequence[Entry]) -> None:
        size = self._size or layout.dense_size(entries)
        points = [self._point(entry, size) for entry in entries]
        if self._dense and size and not self._size:
            self._add_dense(self._dense, size)
        for start in range(0, len(points), _POINTS_A_TURN):
            some = points[start : start + _POINTS_A_TURN]
            self._update(edge.UpdateOperation.upsert_points(some), [point.id for point in some])
        if points:
            self._flush()

    def delete(self, owner: str, ids: Sequence[str]) -> None:
        points: list[Any] = layout.point_ids(owner, ids)
        for start in range(0, len(points), _POINTS_A_TURN):
            some = points[start : start + _POINTS_A_TURN]
            self._update(edge.UpdateOperation.delete_points(some), some)
        if points:
            self._flush()

    def embeddings(self, owner: str, ids: Sequence[str]) -> dict[str, Dense]:
        if not (self._dense and self._size):
            return {}
        points: list[Any] = layout.point_ids(owner, ids)
        with self._shard.turn() as engine:
            found = engine.retrieve(points, [layout.CARD, layout.FINGERPRINT], [self._dense])
        return layout.read_embeddings(found, self._dense)

    def search(self, selection: Selection, probes: Sequence[Probe]) -> list[list[Match]]:
        requests = list(self._requests(selection, probes))
        if not requests:
            return [[] for _ in probes]
        with self._shard.turn() as engine:
            replies = engine.query_batch(edge.QueryBatchRequest([request for _, request in requests]))
            best = layout.best_points(probes, zip((place for place, _ in requests), replies, strict=True))
            return [
                [Match(card, point.score) for card, point in zip(self._cards_of(engine, points), points, strict=True)]
                for points in best
            ]

    def cards(self, selection: Selection, ids: Sequence[str]) -> list[Card]:
        if not ids or selection.scopes == ():
            return []
        admitted = edge.Filter(must=[_has_id(selection.owner, ids), *_conditions(selection)])
        request = edge.ScrollRequest(limit=len(ids), filter=admitted, with_payload=False, with_vector=False)
        with self._shard.turn() as engine:
            return self._cards_of(engine, engine.scroll(request)[0])

    def count(self, selection: Selection) -> int:
        if selection.scopes == ():
            return 0
        corpus = layout.corpus(selection)
        if list(layout.conditions(selection)) != [corpus]:
            requests = [edge.CountRequest(exact=True, filter=edge.Filter(must=_conditions(selection)))]
        else:
            # For one keyword the estimate is the length of its list of points, which is exact and instant.
            each = [_condition(layout.AnyOf(corpus.key, (value,))) for value in corpus.values]
            requests = [edge.CountRequest(exact=False, filter=edge.Filter(must=[one])) for one in each]
        with self._shard.turn() as engine:
            return sum(map(engine.count, requests))

    def dense_size(self) -> int | None:
        return self._size

    def is_empty(self) -> bool:
        with self._shard.turn() as engine:
            return not engine.scroll(edge.ScrollRequest(limit=1, with_payload=False, with_vector=False))[0]

    def for_model(self, model: str | None) -> "EmbeddedIndex":
        view = copy(self)
        view._dense = layout.dense_name(model)
        return view

    def drop_model(self, model: str) -> None:
        # Qdrant's own deletion of a vector name can lose points at the next load, or bring the vectors back.
        if (name := layout.dense_name(model)) in self._shard.sizes:
            self._optimiser.rewrite(without=name)

    def drop_older(self, than: float) -> None:
        older = edge.Filter(must_not=[_condition(layout.Within(layout.WRITTEN, than, None))])
        with self._shard.turn(writing=True) as engine:
            engine.update(edge.UpdateOperation.delete_points_by_filter(older))
            self._cards.clear()
            self._shard.journal = None
            engine.flush()

    def openings(self) -> int:
        with self._shard.turn():
            return self._shard.openings

    def optimise(self) -> bool:
        """Build the graphs now. A large index does so by itself."""
        return self._optimiser.optimise()

    def purge(self) -> None:
        """Leave nothing on disk of the points that were deleted or replaced before this call.

        Searches and writes go on meanwhile. If it is cut short, the index stays whole and the call can be repeated.
        """
        self._optimiser.rewrite()

    def close(self) -> None:
        self._optimiser.close()
        self._shard.close()

    def _point(self, entry: Entry, size: int | None) -> edge.Point:
        vectors: dict[str, Any] = {"terms": _sparse(entry.terms), "context": _sparse(entry.context)}
        vectors |= layout.outgoing_rows(entry, self._shard.sizes.get)
        if entry.dense and self._dense:
            vectors[self._dense] = layout.dense_rows(entry.dense.rows, size)
        return edge.Point(layout.point_id(entry.owner, entry.card.id), vectors, layout.payload(entry))

    def _add_dense(self, name: str, size: int) -> None:
        nearest_row = edge.MultiVectorConfig(edge.MultiVectorComparator.MaxSim)
        with self._shard.turn(writing=True) as engine:
            if self._size is None:
                engine.update(edge.UpdateOperation.create_dense_vector(name, size, edge.Distance.Cosine, nearest_row))
                self._shard.sizes[name], self._shard.journal = size, None

    def _update(self, operation: edge.UpdateOperation, points: Sequence[Any]) -> None:
        with self._shard.turn(writing=True) as engine:
            for point in points:
                self._cards.pop(point.int, None)
            if self._shard.journal is not None:
                self._shard.journal.update(points)
            self._shard.written += len(points)
            engine.update(operation)

    def _flush(self) -> None:
        with self._shard.turn() as engine:
            engine.flush()

    def _requests(self, selection: Selection, probes: Sequence[Probe]) -> Iterator[tuple[int, edge.QueryRequest]]:
        """The requests for each probe that can match anything, each with its probe's place."""
        admitted = _conditions(selection)
        idf = edge.SearchParams(idf=edge.IdfParams(edge.Filter(must=[_condition(layout.corpus(selection))])))

        @cache
        def narrowed(among: tuple[str, ...] | None) -> edge.Filter:
            return edge.Filter(must=[_has_id(selection.owner, among), *admitted] if among else admitted)

        for place, probe in enumerate(probes):
            dense = probe.field == "dense"
            if not layout.can_match(selection, probe) or (dense and not self._size):
                continue
            graphs = layout.graphs(selection, probe) if dense and self._shard.has_graphs else []
            filters = [edge.Filter(must=[_condition(graph)]) for graph in graphs]
            params = edge.SearchParams(layout.BEAM, exact=not graphs) if dense else idf
            query = self._query(probe)
            for each in filters or [narrowed(tuple(probe.among) if probe.among else None)]:
                yield place, edge.QueryRequest(probe.limit, query=query, filter=each, params=params, with_payload=False)

    def _query(self, probe: Probe) -> edge.Query:
        if isinstance(probe.query, Mapping):
            return edge.Query.Nearest(_sparse(probe.query), using=probe.field)
        return edge.Query.Nearest(layout.dense_rows(probe.query, self._size), using=self._dense)

    def _cards_of(self, engine: edge.EdgeShard, points: Sequence[Any]) -> list[Card]:
        if len(self._cards) > _CARDS_KEPT:
            self._cards.clear()
        ids = [point.id for point in points]
        if unread := [point for point in ids if point.int not in self._cards]:
            found: list[Any] = engine.retrieve(unread, [layout.CARD], False)
            self._cards.update((point.id.int, layout.read_card(point.payload)) for point in found)
        return [self._cards[point.int] for point in ids]


def _sparse(terms: Terms) -> edge.SparseVector:
    return edge.SparseVector(list(terms), list(terms.values()))


def _has_id(owner: str, ids: Sequence[str]) -> edge.HasIdCondition:
    return edge.HasIdCondition(set(layout.point_ids(owner, ids)))


def _conditions(selection: Selection) -> list[Any]:
    return [_condition(condition) for condition in layout.conditions(selection)]


def _condition(condition: layout.Condition) -> edge.FieldCondition | edge.Filter:
    if isinstance(condition, layout.Either):
        return edge.Filter(should=[_condition(each) for each in condition.ranges])
    if isinstance(condition, layout.Within):
        return edge.FieldCondition(condition.key, range=edge.RangeFloat(gte=condition.low, lt=condition.high))
    if len(condition.values) == 1:
        return edge.FieldCondition(condition.key, match=edge.MatchValue(condition.values[0]))
    return edge.FieldCondition(condition.key, match=edge.MatchAny(list(condition.values)))
