"""The vector index on a Qdrant server or cluster."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any
from urllib.parse import urlsplit

from qdrant_client import QdrantClient, models

from everwas._errors import InvalidInput
from everwas._index import Card, Dense, Entry, Match, Probe, Terms
from everwas._selection import Selection
from everwas_vectors import layout
from everwas_vectors.collection import WRITE_TIMEOUT, Collection

_READ_TIMEOUT = 5
_REQUEST_BYTES = 4 * 2**20
"""Well under a server's 32 MB."""
_IDS_A_REQUEST = 1_000
# Writes to a point pass through one replica, so that all replicas apply them in the same order.
_WRITE: dict[str, Any] = {"wait": True, "ordering": models.WriteOrdering.MEDIUM, "timeout": WRITE_TIMEOUT}


def connect(url: str, api_key: str | None) -> QdrantClient:
    """A client for this server. Nothing is sent until it is used. A URL with no port means port 6333."""
    key = (api_key or "").strip() or None
    if key and not (key.isascii() and key.isprintable()):
        raise InvalidInput("The Qdrant API key holds a character that cannot be sent. Copy it again.")
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.username is None:
            return QdrantClient(url=url, api_key=key, timeout=_READ_TIMEOUT, check_compatibility=False)
    except ValueError:
        pass
    raise InvalidInput("The Qdrant URL must look like http://host:6333, with the API key given apart from it.")


class RemoteIndex:
    """A `VectorIndex` in the collection `<prefix>_records`, which many processes may share.

    `shards` and `replicas` apply when the collection is made. Closing the index closes the client.
    """

    def __init__(
        self,
        client: QdrantClient,
        model: str | None,
        *,
        prefix: str = "everwas",
        shards: int = 1,
        replicas: int = 1,
    ) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,200}", prefix):
            raise InvalidInput(f"The Qdrant prefix {prefix!r} must be made of letters, digits, - and _.")
        if shards < 1 or replicas < 1:
            raise InvalidInput("Qdrant needs at least one shard and one replica.")
        self._client = client
        self._name = f"{prefix}_records"
        self._collection = Collection(client, self._name, shards, replicas)
        self._dense = layout.dense_name(model)

    def upsert(self, entries: Sequence[Entry]) -> None:
        # The last entry for a record wins, whichever order the server takes a request's points in.
        latest = list({(entry.owner, entry.card.id): entry for entry in entries}.values())
        if latest:
            self._collection.run(lambda: self._upsert(latest))

    def delete(self, owner: str, ids: Sequence[str]) -> None:
        def call() -> None:
            for some in _id_batches(owner, ids):
                self._client.delete(self._name, models.PointIdsList(points=some), **_WRITE)

        self._collection.run(call)

    def embeddings(self, owner: str, ids: Sequence[str]) -> dict[str, Dense]:
        def call() -> dict[str, Dense]:
            if not (self._dense and self._collection.dense_size(self._dense)):
                return {}
            fields, names = [layout.CARD, layout.FINGERPRINT], [self._dense]
            batches = (self._client.retrieve(self._name, some, fields, names) for some in _id_batches(owner, ids))
            return layout.read_embeddings((point for batch in batches for point in batch), self._dense)

        return self._collection.run(call)

    def search(self, selection: Selection, probes: Sequence[Probe]) -> list[list[Match]]:
        return self._collection.run(lambda: self._search(selection, probes))

    def cards(self, selection: Selection, ids: Sequence[str]) -> list[Card]:
        if not ids or selection.scopes == ():
            return []
        admitted = _filter(selection, ids)
        points, _ = self._collection.run(
            lambda: self._client.scroll(self._name, admitted, limit=len(ids), with_payload=[layout.CARD])
        )
        return [layout.read_card(point.payload or {}) for point in points]

    def count(self, selection: Selection) -> int:
        if selection.scopes == ():
            return 0
        return self._collection.run(lambda: self._client.count(self._name, _filter(selection))).count

    def dense_size(self) -> int | None:
        return self._collection.run(lambda: self._collection.dense_size(self._dense))

    def is_empty(self) -> bool:
        return not self._collection.run(lambda: self._client.scroll(self._name, limit=1, with_payload=False))[0]

    def for_model(self, model: str | None) -> "RemoteIndex":
        view = copy(self)
        view._dense = layout.dense_name(model)
        return view

    def drop_model(self, model: str) -> None:
        self._collection.run(lambda: self._collection.drop_dense(layout.dense_name(model)))

    def drop_older(self, than: float) -> None:
        older = models.Filter(must_not=[_condition(layout.Within(layout.WRITTEN, than, None))])
        self._collection.run(lambda: self._client.delete(self._name, models.FilterSelector(filter=older), **_WRITE))

    def openings(self) -> int:
        return self._collection.run(lambda: self._collection.openings)

    def close(self) -> None:
        self._client.close()

    def _upsert(self, entries: Sequence[Entry]) -> None:
        brought = layout.dense_size(entries)
        stored = self._collection.dense_size(self._dense) if brought else None
        points = [self._point(entry, stored or brought) for entry in entries]
        if self._dense and brought and not stored:
            self._collection.add_dense(self._dense, brought)
        for some in _point_batches(points):
            self._client.upsert(self._name, some, **_WRITE)

    def _point(self, entry: Entry, size: int | None) -> models.PointStruct:
        vectors: dict[str, Any] = {"terms": _sparse(entry.terms), "context": _sparse(entry.context)}
        vectors |= layout.outgoing_rows(entry, self._collection.dense_size)
        if entry.dense and self._dense:
            vectors[self._dense] = layout.dense_rows(entry.dense.rows, size)
        point = str(layout.point_id(entry.owner, entry.card.id))
        return models.PointStruct(id=point, vector=vectors, payload=layout.payload(entry))

    def _search(self, selection: Selection, probes: Sequence[Probe]) -> list[list[Match]]:
        wants_dense = any(probe.field == "dense" for probe in probes)
        size = self._collection.dense_size(self._dense) if wants_dense else None
        requests = {
            place: self._request(selection, probe, size)
            for place, probe in enumerate(probes)
            if layout.can_match(selection, probe) and (size or probe.field != "dense")
        }
        replies = self._client.query_batch_points(self._name, list(requests.values())) if requests else []
        lists: list[list[Match]] = [[] for _ in probes]
        for place, reply in zip(requests, replies, strict=True):
            lists[place] = [Match(layout.read_card(hit.payload or {}), hit.score) for hit in reply.points]
        return lists

    def _request(self, selection: Selection, probe: Probe, size: int | None) -> models.QueryRequest:
        asked: dict[str, Any]
        if isinstance(probe.query, Mapping):
            idf = models.IdfCorpusParams(corpus=models.Filter(must=[_condition(layout.corpus(selection))]))
            asked = {
                "query": _sparse(probe.query),
                "using": probe.field,
                "params": models.SearchParams(idf=idf),
            }
        else:
            # A walk through the graph could miss some of the named records, and each needs its score.
            params = models.SearchParams(exact=probe.among is not None)
            asked = {"query": layout.dense_rows(probe.query, size), "using": self._dense, "params": params}
        admitted = _filter(selection, probe.among)
        return models.QueryRequest(**asked, filter=admitted, limit=probe.limit, with_payload=[layout.CARD])


def _point_batches(points: Iterable[models.PointStruct]) -> Iterator[list[models.PointStruct]]:
    batch: list[models.PointStruct] = []
    size = 0
    for point in points:
        more = len(point.model_dump_json().encode())
        if batch and size + more > _REQUEST_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(point)
        size += more
    yield batch


def _id_batches(owner: str, ids: Sequence[str]) -> Iterator[list[Any]]:
    points = [str(point) for point in layout.point_ids(owner, ids)]
    return (points[start : start + _IDS_A_REQUEST] for start in range(0, len(points), _IDS_A_REQUEST))


def _sparse(terms: Terms) -> models.SparseVector:
    return models.SparseVector(indices=list(terms), values=list(terms.values()))


def _filter(selection: Selection, among: Sequence[str] | None = None) -> models.Filter:
    must: list[Any] = [_condition(condition) for condition in layout.conditions(selection)]
    if among is not None:
        must.append(models.HasIdCondition(has_id=[str(p) for p in layout.point_ids(selection.owner, among)]))
    return models.Filter(must=must)


def _condition(condition: layout.Condition) -> models.FieldCondition:
    if isinstance(condition, layout.Within):
        return models.FieldCondition(key=condition.key, range=models.Range(gte=condition.low, lt=condition.high))
    if len(condition.values) == 1:
        return models.FieldCondition(key=condition.key, match=models.MatchValue(value=condition.values[0]))
    return models.FieldCondition(key=condition.key, match=models.MatchAny(any=list(condition.values)))
