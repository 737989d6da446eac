"""The vector index on a Qdrant server or cluster."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from qdrant_client import QdrantClient, models

from everwas.errors import InvalidInput
from everwas.selection import Selection
from everwas.vector_index import Card, Dense, Entry, Match, Probe, Terms
from everwas_vectors import layout
from everwas_vectors.collection import WRITE_TIMEOUT, Collections

_READ_TIMEOUT = 5
_REQUEST_BYTES = 4 * 2**20
"""Well under a server's 32 MB."""
_IDS_A_REQUEST = 1_000
# Writes to a point pass through one replica, so that all replicas apply them in the same order.
_WRITE: dict[str, Any] = {"wait": True, "ordering": models.WriteOrdering.MEDIUM, "timeout": WRITE_TIMEOUT}


def connect(url: str, api_key: str | None) -> QdrantClient:
    """A client for this server. Nothing is sent until it is used. A URL with no port means its scheme's."""
    key = (api_key or "").strip() or None
    if key and not (key.isascii() and key.isprintable()):
        raise InvalidInput("The Qdrant API key holds a character that cannot be sent. Copy it again.")
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.username is None:
            return QdrantClient(url=url, port=None, api_key=key, timeout=_READ_TIMEOUT, check_compatibility=False)
    except ValueError:
        pass
    raise InvalidInput("The Qdrant URL must look like http://host:6333, with the API key given apart from it.")


class RemoteIndex:
    """A `VectorIndex` in the collections whose names begin `<prefix>_`, which many processes may share.

    `shards` and `replicas` apply when a collection is made. Closing the index closes the client.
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
        self._collections = Collections(client, prefix, shards, replicas)
        self._dense = layout.dense_name(model)

    def upsert(self, entries: Sequence[Entry]) -> None:
        # The last entry for a record wins, whichever order the server takes a request's points in.
        latest = {str(layout.point_id(entry.owner, entry.card.id)): entry for entry in entries}
        if latest:
            self._collections.run(lambda: self._upsert(latest))

    def delete(self, owner: str, ids: Sequence[str]) -> None:
        def call() -> None:
            for collection in self._collections.refresh():
                self._delete(collection, _point_ids(owner, ids))

        if ids:
            self._collections.run(call)

    def embeddings(self, owner: str, ids: Sequence[str]) -> dict[str, Dense]:
        def call() -> dict[str, Dense]:
            if not (self._dense and (home := self._collections.for_dense(self._dense))):
                return {}
            fields, names = [layout.CARD, layout.FINGERPRINT], [self._dense]
            found = (self._client.retrieve(home[0], some, fields, names) for some in _batches(_point_ids(owner, ids)))
            return layout.read_embeddings((point for batch in found for point in batch), self._dense)

        return self._collections.run(call)

    def search(self, selection: Selection, probes: Sequence[Probe]) -> list[list[Match]]:
        return self._collections.run(lambda: self._search(selection, probes))

    def cards(self, selection: Selection, ids: Sequence[str]) -> list[Card]:
        if not ids or selection.scopes == ():
            return []
        points = self._scroll(_filter(selection, ids), len(ids))
        return [layout.read_card(point.payload or {}) for point in points]

    def count(self, selection: Selection) -> int:
        if selection.scopes == ():
            return 0
        collections = self._collections
        return collections.run(lambda: self._client.count(collections.for_keywords(), _filter(selection))).count

    def dense_size(self) -> int | None:
        home = self._collections.run(lambda: self._collections.for_dense(self._dense))
        return home[1] if home else None

    def is_empty(self) -> bool:
        return not self._scroll(None, 1)

    def for_model(self, model: str | None) -> "RemoteIndex":
        view = copy(self)
        view._dense = layout.dense_name(model)
        return view

    def drop_model(self, model: str) -> None:
        collections = self._collections
        if name := layout.dense_name(model):
            collections.run(lambda: collections.drop(collections.dense_collection(name)))

    def drop_older(self, than: float) -> None:
        older = models.Filter(must=[_condition(layout.Within(layout.WRITTEN, None, than))])

        def call() -> None:
            # Every point that is to stay has been written since, and so is in the other collections.
            self._collections.drop(self._collections.combined)
            for collection in self._collections.sizes:
                self._client.delete(collection, models.FilterSelector(filter=older), **_WRITE)

        self._collections.run(call)

    def openings(self) -> int:
        return self._collections.run(lambda: self._collections.openings)

    def close(self) -> None:
        self._client.close()

    def _scroll(self, admitted: models.Filter | None, limit: int) -> list[models.Record]:
        collections = self._collections
        return collections.run(
            lambda: self._client.scroll(collections.for_keywords(), admitted, limit=limit, with_payload=[layout.CARD])
        )[0]

    def _delete(self, collection: str, points: Sequence[str]) -> None:
        for some in _batches(points):
            self._client.delete(collection, models.PointIdsList(points=some), **_WRITE)

    def _upsert(self, entries: Mapping[str, Entry]) -> None:
        collections = self._collections
        # If the keywords' collection has gone, writing to it fails, and it is made again.
        homes = {**collections.refresh(), collections.keywords: {}}
        sizes = {name: size for each in homes.values() for name, size in each.items()}
        brought = layout.dense_size(entries.values())
        if self._dense and brought:
            sizes.setdefault(self._dense, brought)
        vectors = {id: self._vectors(entry, sizes) for id, entry in entries.items()}
        payloads = {id: layout.payload(entry) for id, entry in entries.items()}
        if self._dense and brought and collections.dense_collection(self._dense) not in homes:
            collections.add_dense(self._dense, sizes[self._dense])
            homes |= collections.refresh()
        # Keywords go last: a record that has them counts as indexed.
        for home, dense in sorted(homes.items(), key=lambda each: each[0] == collections.keywords):
            names = [*dense, *(layout.SPARSE_FIELDS if home in (collections.keywords, collections.combined) else ())]
            held = {id: {name: each[name] for name in names if name in each} for id, each in vectors.items()}
            self._delete(home, [id for id, each in held.items() if not each])
            points = (models.PointStruct(id=id, vector=each, payload=payloads[id]) for id, each in held.items() if each)
            for some in _point_batches(points):
                self._client.upsert(home, some, **_WRITE)

    def _vectors(self, entry: Entry, sizes: Mapping[str, int]) -> dict[str, Any]:
        vectors: dict[str, Any] = {"terms": _sparse(entry.terms), "context": _sparse(entry.context)}
        vectors |= layout.outgoing_rows(entry, sizes.get)
        if entry.dense and self._dense:
            vectors[self._dense] = layout.dense_rows(entry.dense.rows, sizes.get(self._dense))
        return vectors

    def _search(self, selection: Selection, probes: Sequence[Probe]) -> list[list[Match]]:
        batches = defaultdict[str, list[tuple[int, models.QueryRequest]]](list)
        for place, probe in enumerate(probes):
            if layout.can_match(selection, probe):
                for collection, request in self._requests(selection, probe):
                    batches[collection].append((place, request))
        replies = []
        for collection, batch in batches.items():
            answers = self._client.query_batch_points(collection, [request for _, request in batch])
            replies += [(place, answer.points) for (place, _), answer in zip(batch, answers, strict=True)]
        best = layout.best_points(probes, replies)
        return [[Match(layout.read_card(point.payload), point.score) for point in points] for points in best]

    def _requests(self, selection: Selection, probe: Probe) -> Iterator[tuple[str, models.QueryRequest]]:
        """The requests for a probe, each with its collection."""
        request = partial(models.QueryRequest, limit=probe.limit, with_payload=[layout.CARD])
        admitted = _filter(selection, probe.among)
        if isinstance(probe.query, Mapping):
            idf = models.IdfCorpusParams(corpus=models.Filter(must=[_condition(layout.corpus(selection))]))
            params = models.SearchParams(idf=idf)
            terms = request(query=_sparse(probe.query), using=probe.field, filter=admitted, params=params)
            yield self._collections.for_keywords(), terms
        elif home := self._collections.for_dense(self._dense):
            collection, size = home
            graphs = layout.graphs(selection, probe) if collection != self._collections.combined else []
            params = models.SearchParams(hnsw_ef=layout.BEAM) if graphs else models.SearchParams(exact=True)
            rows = layout.dense_rows(probe.query, size)
            for each in [models.Filter(must=[_condition(graph)]) for graph in graphs] or [admitted]:
                yield collection, request(query=rows, using=self._dense, filter=each, params=params)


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
    if batch:
        yield batch


def _point_ids(owner: str, ids: Sequence[str]) -> list[Any]:
    return [str(point) for point in layout.point_ids(owner, ids)]


def _batches(points: Sequence[str]) -> Iterator[list[Any]]:
    return (list(points[start : start + _IDS_A_REQUEST]) for start in range(0, len(points), _IDS_A_REQUEST))


def _sparse(terms: Terms) -> models.SparseVector:
    return models.SparseVector(indices=list(terms), values=list(terms.values()))


def _filter(selection: Selection, among: Sequence[str] | None = None) -> models.Filter:
    must: list[Any] = [_condition(condition) for condition in layout.conditions(selection)]
    if among is not None:
        must.append(models.HasIdCondition(has_id=_point_ids(selection.owner, among)))
    return models.Filter(must=must)


def _condition(condition: layout.Condition) -> models.FieldCondition | models.Filter:
    if isinstance(condition, layout.Either):
        return models.Filter(should=[_condition(each) for each in condition.ranges])
    if isinstance(condition, layout.Within):
        return models.FieldCondition(key=condition.key, range=models.Range(gte=condition.low, lt=condition.high))
    if len(condition.values) == 1:
        return models.FieldCondition(key=condition.key, match=models.MatchValue(value=condition.values[0]))
    return models.FieldCondition(key=condition.key, match=models.MatchAny(any=list(condition.values)))
