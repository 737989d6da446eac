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

_POINTS_PER_TURN = 16
"""A few milliseconds of writing, after which a waiting search gets in."""
_CARDS_KEPT = 32_768


class EmbeddedIndex:
    """A `VectorIndex` in a folder, which one process at a time may open."""

    def __init__(self, folder: Path, model: str | None) -> None:
        self._shard = Shard(folder)
        self._optimiser = Optimiser(self._shard)
        self._dense = layout.dense_name(model)
        """The name of the dense vectors that this view of the index sees."""
        self._cards = self._shard.cards

    def upsert(self, entries: Sequence[Entry]) -> None:
        sizes = dict(self._shard.sizes)
        first_size = None if self._dense in sizes else layout.dense_size(entries)
        if self._dense and first_size:
            sizes[self._dense] = first_size
        points = [self._point(entry, sizes) for entry in entries]
        if self._dense and first_size:
            self._add_dense(self._dense, first_size)
        for start in range(0, len(points), _POINTS_PER_TURN):
            batch = points[start : start + _POINTS_PER_TURN]
            self._update(edge.UpdateOperation.upsert_points(batch), [point.id for point in batch])
        if points:
            self._flush()

    def delete(self, owner: str, ids: Sequence[str]) -> None:
        points: list[Any] = layout.point_ids(owner, ids)
        for start in range(0, len(points), _POINTS_PER_TURN):
            batch = points[start : start + _POINTS_PER_TURN]
            self._update(edge.UpdateOperation.delete_points(batch), batch)
        if points:
            self._flush()

    def embeddings(self, owner: str, ids: Sequence[str]) -> dict[str, Dense]:
        if not (self._dense and self.dense_size()):
            return {}
        points: list[Any] = layout.point_ids(owner, ids)
        with self._shard.turn() as engine:
            found = engine.retrieve(points, [layout.CARD, layout.FINGERPRINT], [self._dense])
        return layout.read_embeddings(found, self._dense)

    def search(self, selection: Selection, probes: Sequence[Probe]) -> list[list[Match]]:
        placed_requests = list(self._requests(selection, probes))
        if not placed_requests:
            return [[] for _ in probes]
        places, requests = zip(*placed_requests, strict=True)
        with self._shard.turn() as engine:
            replies = engine.query_batch(edge.QueryBatchRequest(list(requests)))
            best = layout.best_points(probes, zip(places, replies, strict=True))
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
            points, _ = engine.scroll(request)
            return self._cards_of(engine, points)

    def count(self, selection: Selection) -> int:
        if selection.scopes == ():
            return 0
        corpus = layout.corpus(selection)
        if list(layout.conditions(selection)) != [corpus]:
            requests = [edge.CountRequest(exact=True, filter=edge.Filter(must=_conditions(selection)))]
        else:
            # For one keyword the estimate is the length of its list of points, which is exact and instant.
            filters = [_filter(layout.AnyOf(corpus.key, (value,))) for value in corpus.values]
            requests = [edge.CountRequest(exact=False, filter=filter) for filter in filters]
        with self._shard.turn() as engine:
            return sum(map(engine.count, requests))

    def dense_size(self) -> int | None:
        return self._shard.sizes.get(self._dense or "")

    def is_empty(self) -> bool:
        with self._shard.turn() as engine:
            points, _ = engine.scroll(edge.ScrollRequest(limit=1, with_payload=False, with_vector=False))
        return not points

    def for_model(self, model: str | None) -> "EmbeddedIndex":
        view = copy(self)
        view._dense = layout.dense_name(model)
        return view

    def drop_model(self, model: str) -> None:
        # Qdrant's own deletion of a vector name can lose points at the next load, or bring the vectors back.
        name = layout.dense_name(model)
        if name in self._shard.sizes:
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

    def _point(self, entry: Entry, sizes: Mapping[str, int]) -> edge.Point:
        vectors = layout.vectors(entry, self._dense, sizes, _sparse)
        return edge.Point(layout.point_id(entry.owner, entry.card.id), vectors, layout.payload(entry))

    def _add_dense(self, name: str, size: int) -> None:
        nearest_row = edge.MultiVectorConfig(edge.MultiVectorComparator.MaxSim)
        with self._shard.turn(writing=True) as engine:
            if self.dense_size() is None:
                engine.update(edge.UpdateOperation.create_dense_vector(name, size, edge.Distance.Cosine, nearest_row))
                self._shard.sizes[name] = size
                self._shard.journal = None

    def _update(self, operation: edge.UpdateOperation, points: Sequence[Any]) -> None:
        with self._shard.turn(writing=True) as engine:
            for point in points:
                self._cards.pop(point.int, None)
            if self._shard.journal is not None:
                self._shard.journal.update(points)
            self._shard.points_written += len(points)
            engine.update(operation)

    def _flush(self) -> None:
        with self._shard.turn() as engine:
            engine.flush()

    def _requests(self, selection: Selection, probes: Sequence[Probe]) -> Iterator[tuple[int, edge.QueryRequest]]:
        """The requests for each probe that can match anything, each with its probe's place."""
        admitted = _conditions(selection)
        idf = edge.SearchParams(idf=edge.IdfParams(_filter(layout.idf_corpus(selection))))
        size = self.dense_size()

        @cache
        def admitted_among(ids: tuple[str, ...]) -> edge.Filter:
            return edge.Filter(must=[_has_id(selection.owner, ids), *admitted] if ids else admitted)

        for place, probe in enumerate(probes):
            if not layout.can_match(selection, probe):
                continue
            graphs = []
            if isinstance(probe.query, Mapping):
                query = edge.Query.Nearest(_sparse(probe.query), using=probe.field)
                params = idf
            elif size:
                query = edge.Query.Nearest(layout.dense_rows(probe.query, size), using=self._dense)
                graphs = layout.hnsw_filters(selection, probe) if self._shard.has_graphs else []
                params = edge.SearchParams(layout.HNSW_EF, exact=not graphs)
            else:
                continue
            among = tuple(probe.among or ())
            for each in [_filter(graph) for graph in graphs] or [admitted_among(among)]:
                yield place, edge.QueryRequest(probe.limit, query=query, filter=each, params=params, with_payload=False)

    def _cards_of(self, engine: edge.EdgeShard, points: Sequence[Any]) -> list[Card]:
        """The points' cards, from the shard's cache where it has them."""
        if len(self._cards) > _CARDS_KEPT:
            self._cards.clear()
        ids = [point.id for point in points]
        if unread := [id for id in ids if id.int not in self._cards]:
            found: list[Any] = engine.retrieve(unread, [layout.CARD], False)
            self._cards.update((point.id.int, layout.read_card(point.payload)) for point in found)
        return [self._cards[id.int] for id in ids]


def _sparse(terms: Terms) -> edge.SparseVector:
    return edge.SparseVector(list(terms), list(terms.values()))


def _has_id(owner: str, ids: Sequence[str]) -> edge.HasIdCondition:
    return edge.HasIdCondition(set(layout.point_ids(owner, ids)))


def _filter(condition: layout.Condition) -> edge.Filter:
    return edge.Filter(must=[_condition(condition)])


def _conditions(selection: Selection) -> list[Any]:
    return [_condition(condition) for condition in layout.conditions(selection)]


def _condition(condition: layout.Condition) -> edge.FieldCondition | edge.Filter:
    if isinstance(condition, layout.Either):
        return edge.Filter(should=[_condition(within) for within in condition.ranges])
    if isinstance(condition, layout.Within):
        return edge.FieldCondition(condition.key, range=edge.RangeFloat(gte=condition.low, lt=condition.high))
    if len(condition.values) == 1:
        return edge.FieldCondition(condition.key, match=edge.MatchValue(condition.values[0]))
    return edge.FieldCondition(condition.key, match=edge.MatchAny(list(condition.values)))
