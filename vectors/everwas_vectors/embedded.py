"""The vector index on Qdrant's own engine, in this process."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import qdrant_edge as edge
from filelock import FileLock, Timeout

from everwas._errors import EverwasError, Unavailable
from everwas._selection import Selection
from everwas_vectors import layout
from everwas_vectors.index import Card, Dense, Entry, Match, Probe, Terms


class EmbeddedIndex:
    """A `VectorIndex` in a folder, which one process at a time may open."""

    def __init__(self, folder: Path, model: str | None) -> None:
        self._folder = folder
        self._dense = layout.dense_name(model)
        self._writing = threading.Lock()
        folder.mkdir(parents=True, exist_ok=True)
        self._claim = FileLock(folder / "lock", thread_local=False)
        try:
            self._claim.acquire(timeout=0)
        except Timeout:
            raise Unavailable(f"The vector index in {folder} is in use by another Everwas.") from None
        self._shard = _open(folder / "shard")
        self._has_dense = self._dense in _dense_names(folder / "shard")

    def upsert(self, entries: Sequence[Entry]) -> None:
        if not entries:
            return
        points = [self._point(entry) for entry in entries]
        with self._writing, self._engine() as shard:
            dense = next((entry.dense for entry in entries if entry.dense), None)
            if dense and self._dense and not self._has_dense:
                shard.update(
                    edge.UpdateOperation.create_dense_vector(
                        self._dense,
                        dense.rows.shape[-1],
                        edge.Distance.Cosine,
                        edge.MultiVectorConfig(edge.MultiVectorComparator.MaxSim),
                    )
                )
                self._has_dense = True
            shard.update(edge.UpdateOperation.upsert_points(points))
            shard.flush()

    def delete(self, owner: str, ids: Sequence[str]) -> None:
        if not ids:
            return
        with self._writing, self._engine() as shard:
            shard.update(edge.UpdateOperation.delete_points(list(layout.point_ids(owner, ids))))
            shard.flush()

    def embeddings(self, owner: str, ids: Sequence[str]) -> dict[str, Dense]:
        if not (ids and self._dense and self._has_dense):
            return {}
        with self._engine() as shard:
            found: list[Any] = shard.retrieve(
                list(layout.point_ids(owner, ids)), [layout.CARD, layout.FINGERPRINT], [self._dense]
            )
        pairs = [(point.payload, (point.vector or {}).get(self._dense)) for point in found]
        return dict(layout.read_embedding(stored, rows) for stored, rows in pairs if rows)

    def search(self, selection: Selection, probes: Sequence[Probe]) -> list[list[Match]]:
        with self._engine() as shard:
            return [self._matches(shard, selection, probe) for probe in probes]

    def cards(self, selection: Selection, ids: Sequence[str]) -> list[Card]:
        if not ids or selection.scopes == ():
            return []
        admitted = _filter(layout.conditions(selection, ids))
        request = edge.ScrollRequest(
            limit=len(ids), filter=admitted, with_payload=[layout.CARD], with_vector=False
        )
        with self._engine() as shard:
            found: list[Any] = shard.scroll(request)[0]
        return [layout.read_card(point.payload[layout.CARD]) for point in found]

    def count(self, selection: Selection) -> int:
        if selection.scopes == ():
            return 0
        with self._engine() as shard:
            return shard.count(edge.CountRequest(exact=True, filter=_filter(layout.conditions(selection))))

    def is_empty(self) -> bool:
        with self._engine() as shard:
            return not shard.scroll(edge.ScrollRequest(limit=1, with_payload=False, with_vector=False))[0]

    def close(self) -> None:
        with self._writing:
            self._shard.close()
            self._claim.release()

    @contextmanager
    def _engine(self) -> Iterator[edge.EdgeShard]:
        try:
            yield self._shard
        except EverwasError:
            raise
        except Exception as error:
            raise Unavailable(f"The vector index in {self._folder} failed: {error}") from error

    def _point(self, entry: Entry) -> edge.Point:
        vectors: dict[str, Any] = {"terms": _sparse(entry.terms), "context": _sparse(entry.context)}
        if entry.dense and self._dense:
            vectors[self._dense] = layout.dense_rows(entry.dense.rows)
        return edge.Point(layout.point_id(entry.owner, entry.card.id), vectors, layout.payload(entry))

    def _matches(self, shard: edge.EdgeShard, selection: Selection, probe: Probe) -> list[Match]:
        if not layout.can_match(selection, probe) or (probe.field == "dense" and not self._has_dense):
            return []
        params = None
        if isinstance(probe.query, Mapping):
            query = edge.Query.Nearest(_sparse(probe.query), using=probe.field)
            params = edge.SearchParams(idf=edge.IdfParams(corpus=_filter([layout.corpus(selection)])))
        else:
            query = edge.Query.Nearest(layout.dense_rows(probe.query), using=self._dense)
        admitted = _filter(layout.conditions(selection, probe.among))
        found: list[Any] = shard.query(
            edge.QueryRequest(
                probe.limit, query=query, filter=admitted, params=params, with_payload=[layout.CARD]
            )
        )
        return [Match(layout.read_card(point.payload[layout.CARD]), point.score) for point in found]


def _dense_names(path: Path) -> set[str]:
    import json

    return set(json.loads((path / "edge_config.json").read_text()).get("vectors", {}))


def _open(path: Path) -> edge.EdgeShard:
    if path.exists():
        return edge.EdgeShard.load(str(path))
    path.mkdir()
    sparse = {name: edge.EdgeSparseVectorParams(modifier=edge.Modifier.Idf) for name in layout.SPARSE_FIELDS}
    shard = edge.EdgeShard.create(str(path), edge.EdgeConfig(sparse_vectors=sparse))
    index = edge.UpdateOperation.create_field_index
    shard.update(index(layout.TENANT, edge.KeywordIndexParams(is_tenant=True)))
    shard.update(index(layout.WHEN, edge.PayloadSchemaType.Float))
    for field in layout.KEYWORD_FIELDS:
        shard.update(index(field, edge.PayloadSchemaType.Keyword))
    shard.flush()
    return shard


def _sparse(terms: Terms) -> edge.SparseVector:
    return edge.SparseVector(list(terms), list(terms.values()))


def _filter(conditions: Sequence[layout.Condition]) -> edge.Filter:
    return edge.Filter(must=[_condition(condition) for condition in conditions])


def _condition(condition: layout.Condition) -> edge.FieldCondition | edge.HasIdCondition:
    match condition:
        case layout.HasId(points):
            return edge.HasIdCondition(set(points))
        case layout.Within(key, low, high):
            return edge.FieldCondition(key, range=edge.RangeFloat(gte=low, lt=high))
        case layout.AnyOf(key, [value]):
            return edge.FieldCondition(key, match=edge.MatchValue(value))
        case _:
            return edge.FieldCondition(condition.key, match=edge.MatchAny(list(condition.values)))
