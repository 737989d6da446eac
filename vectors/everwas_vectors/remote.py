"""The vector index on a Qdrant server or cluster.

Keywords have a collection of one shard, because Qdrant counts IDF in each shard apart. Each model's vectors have a
collection of their own, because adding or deleting a vector name in one that is in use can lose points.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

from qdrant_client import QdrantClient, models
from qdrant_client.http.exceptions import ResponseHandlingException, UnexpectedResponse

from everwas.errors import EverwasError, InvalidInput, Unavailable
from everwas.selection import Selection
from everwas.vector_index import Card, Dense, Entry, Match, Probe, Terms
from everwas_vectors import layout

T = TypeVar("T")

_WRITE_TIMEOUT = 30
_READ_TIMEOUT = 5
_REQUEST_BYTES = 4 * 2**20
"""Well under a server's 32 MB."""
_IDS_PER_REQUEST = 1_000
# Writes to a point pass through one replica, so that all replicas apply them in the same order.
_WRITE_OPTIONS: dict[str, Any] = {"wait": True, "ordering": models.WriteOrdering.MEDIUM, "timeout": _WRITE_TIMEOUT}

_OLDEST_SERVER = (1, 19)
_KEYWORD = models.KeywordIndexType.KEYWORD
_NUMBER = models.FloatIndexParams(type=models.FloatIndexType.FLOAT, enable_hnsw=False)
_INDEXES: dict[str, models.KeywordIndexParams | models.FloatIndexParams] = {
    layout.TENANT: models.KeywordIndexParams(type=_KEYWORD, is_tenant=True),
    layout.OWNER: models.KeywordIndexParams(type=_KEYWORD),
    layout.LABELS: models.KeywordIndexParams(type=_KEYWORD, enable_hnsw=False),
    **dict.fromkeys((*layout.TIMES, layout.WRITTEN), _NUMBER),
}
"""Every field that a filter names. Strict mode, which is Qdrant Cloud's default, refuses a filter on any other."""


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
        self._collections = _Collections(client, prefix, shards, replicas)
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
            home = self._collections.for_dense(self._dense)
            if not (self._dense and home):
                return {}
            collection, _ = home
            points = []
            for batch in _id_batches(_point_ids(owner, ids)):
                points += self._client.retrieve(collection, batch, [layout.CARD, layout.FINGERPRINT], [self._dense])
            return layout.read_embeddings(points, self._dense)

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
                self._client.delete(collection, models.FilterSelector(filter=older), **_WRITE_OPTIONS)

        self._collections.run(call)

    def openings(self) -> int:
        return self._collections.run(lambda: self._collections.openings)

    def close(self) -> None:
        self._client.close()

    def _scroll(self, admitted: models.Filter | None, limit: int) -> list[models.Record]:
        collections = self._collections
        points, _ = collections.run(
            lambda: self._client.scroll(collections.for_keywords(), admitted, limit=limit, with_payload=[layout.CARD])
        )
        return points

    def _delete(self, collection: str, points: Sequence[str]) -> None:
        for batch in _id_batches(points):
            self._client.delete(collection, models.PointIdsList(points=batch), **_WRITE_OPTIONS)

    def _upsert(self, entries: Mapping[str, Entry]) -> None:
        """Write entries, which come by their point ids."""
        collections = self._collections
        # If the keywords' collection has gone, writing to it fails, and it is made again.
        existing = {**collections.refresh(), collections.keywords: {}}
        sizes = {name: size for dense_sizes in existing.values() for name, size in dense_sizes.items()}
        entry_size = layout.dense_size(entries.values())
        if self._dense and entry_size:
            sizes.setdefault(self._dense, entry_size)
        vectors = {id: layout.vectors(entry, self._dense, sizes, _sparse) for id, entry in entries.items()}
        payloads = {id: layout.payload(entry) for id, entry in entries.items()}
        if self._dense and entry_size and collections.dense_collection(self._dense) not in existing:
            collections.add_dense(self._dense, sizes[self._dense])
            existing |= collections.refresh()
        # Keywords go last: a record that has them counts as indexed.
        for collection in sorted(existing, key=lambda name: name == collections.keywords):
            names = list(existing[collection])
            if collection in (collections.keywords, collections.combined):
                names += layout.SPARSE_FIELDS
            self._write(collection, names, vectors, payloads)

    def _write(
        self, collection: str, names: Sequence[str], vectors: Mapping[str, Any], payloads: Mapping[str, Any]
    ) -> None:
        """Give a collection each point's vectors of these names. A point that has none of them is deleted there."""
        points = []
        without_vectors = []
        for id, by_name in vectors.items():
            if held := {name: by_name[name] for name in names if name in by_name}:
                points.append(models.PointStruct(id=id, vector=held, payload=payloads[id]))
            else:
                without_vectors.append(id)
        self._delete(collection, without_vectors)
        for batch in _point_batches(points):
            self._client.upsert(collection, batch, **_WRITE_OPTIONS)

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
            idf = models.IdfCorpusParams(corpus=models.Filter(must=[_condition(layout.idf_corpus(selection))]))
            params = models.SearchParams(idf=idf)
            terms = request(query=_sparse(probe.query), using=probe.field, filter=admitted, params=params)
            yield self._collections.for_keywords(), terms
        elif home := self._collections.for_dense(self._dense):
            collection, size = home
            graphs = layout.hnsw_filters(selection, probe) if collection != self._collections.combined else []
            params = models.SearchParams(hnsw_ef=layout.HNSW_EF) if graphs else models.SearchParams(exact=True)
            rows = layout.dense_rows(probe.query, size)
            for filter in [models.Filter(must=[_condition(graph)]) for graph in graphs] or [admitted]:
                yield collection, request(query=rows, using=self._dense, filter=filter, params=params)


class _Collections:
    """The index's collections, which are made when first needed, and again if they go missing.

    It takes no lock: each step may be repeated, as other processes race to take the same ones.
    """

    def __init__(self, client: QdrantClient, prefix: str, shards: int, replicas: int) -> None:
        self.keywords = f"{prefix}_keywords"
        self.combined = f"{prefix}_records"
        """Where earlier releases kept everything. It is kept up, and answers, until a rebuild has filled the others."""
        self.sizes: dict[str, dict[str, int]] = {}
        """The collections that exist, each with the length of its dense vectors of each name."""
        self.openings = 0
        self._client = client
        self._prefix = prefix
        self._shards = shards
        self._replicas = replicas
        self._ready = False

    def run(self, call: Callable[[], T]) -> T:
        """Make a repeatable call on the collections. Any failure of the server becomes `Unavailable`."""
        try:
            try:
                return self._attempt(call)
            except (UnexpectedResponse, ValueError) as error:
                # A collection may have been removed. Local mode says so by ValueError.
                if isinstance(error, UnexpectedResponse) and error.status_code not in (400, 404, 409):
                    raise
                self._ready = False
                return self._attempt(call)
        except EverwasError:
            raise
        except Exception as error:
            raise Unavailable(_describe_failure(error)) from error

    def refresh(self) -> dict[str, dict[str, int]]:
        """Look which collections there are now, as other processes make and drop them. Returns `sizes`."""
        ours = re.compile(rf"{self._prefix}_(keywords|records|dense-[0-9a-f]+)")
        names = [found.name for found in self._client.get_collections().collections if ours.fullmatch(found.name)]
        known = self.sizes
        sizes = {name: known[name] if name in known else self._open(name) for name in names}
        self.sizes = sizes
        return sizes

    def for_keywords(self) -> str:
        """The collection that has every record's card and terms."""
        return self.combined if self.combined in self.sizes else self.keywords

    def for_dense(self, name: str | None) -> tuple[str, int] | None:
        """The collection that has the vectors of this name, and their length, if any process has stored one."""
        if name is None:
            return None
        sizes = self.sizes
        if not any(name in dense_sizes for dense_sizes in sizes.values()):
            sizes = self.refresh()
        for collection in (self.combined, self.dense_collection(name)):
            if name in sizes.get(collection, ()):
                return collection, sizes[collection][name]
        return None

    def dense_collection(self, name: str) -> str:
        return f"{self._prefix}_{name}"

    def add_dense(self, name: str, size: int) -> None:
        nearest_row = models.MultiVectorConfig(comparator=models.MultiVectorComparator.MAX_SIM)
        dense = models.VectorParams(size=size, distance=models.Distance.COSINE, multivector_config=nearest_row)
        # With no graph over all (m=0), a tenant's has one way in, and finds nothing once that point is rewritten.
        graphs = models.HnswConfigDiff(m=16, payload_m=16)
        self._create(self.dense_collection(name), self._shards, vectors_config={name: dense}, hnsw_config=graphs)

    def drop(self, collection: str) -> None:
        if collection in self.refresh():
            self._client.delete_collection(collection, timeout=_WRITE_TIMEOUT)
            self.refresh()

    def _attempt(self, call: Callable[[], T]) -> T:
        if not self._ready:
            self._check_version()
            idf = dict.fromkeys(layout.SPARSE_FIELDS, models.SparseVectorParams(modifier=models.Modifier.IDF))
            self._create(self.keywords, 1, vectors_config={}, sparse_vectors_config=idf)
            self.sizes = {name: self._open(name) for name in self.refresh()}
            self._ready = True
            self.openings += 1
        return call()

    def _check_version(self) -> None:
        version = self._client.info().version
        # An older server would ignore the IDF corpus, and let one tenant's words move another's ranking.
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_SERVER:
            raise Unavailable(f"The Qdrant server is version {version}. Everwas needs 1.19 or later.")

    def _create(self, name: str, shards: int, **config: Any) -> None:
        if self._client.collection_exists(name):
            return
        try:
            self._client.create_collection(
                name, shard_number=shards, replication_factor=self._replicas, timeout=_WRITE_TIMEOUT, **config
            )
        except (UnexpectedResponse, ValueError):
            if not self._client.collection_exists(name):
                raise

    def _open(self, name: str) -> dict[str, int]:
        """Give a collection the payload indexes that it lacks. Returns the lengths of its dense vectors."""
        info = self._client.get_collection(name)
        for field, schema in _INDEXES.items():
            if field not in info.payload_schema and name != self.combined:
                self._client.create_payload_index(name, field, schema, timeout=_WRITE_TIMEOUT)
        vectors = info.config.params.vectors
        return {vector: params.size for vector, params in vectors.items()} if isinstance(vectors, dict) else {}


def _describe_failure(error: Exception) -> str:
    if isinstance(error, ResponseHandlingException):
        cause = type(error.source).__name__
        return f"The Qdrant server does not answer ({cause}). Check that it is running, and its URL and port."
    if not isinstance(error, UnexpectedResponse):
        return f"The Qdrant server could not be used: {error}"
    if error.status_code in (401, 403):
        return "The Qdrant server refused the API key. Give Everwas a key that may write and make collections."
    said = " ".join(error.content.decode(errors="replace").split())[:300]
    return f"The Qdrant server answered {error.status_code}: {said}"


def _point_batches(points: Iterable[models.PointStruct]) -> Iterator[list[models.PointStruct]]:
    batch: list[models.PointStruct] = []
    size = 0
    for point in points:
        point_size = len(point.model_dump_json().encode())
        if batch and size + point_size > _REQUEST_BYTES:
            yield batch
            batch = []
            size = 0
        batch.append(point)
        size += point_size
    if batch:
        yield batch


def _point_ids(owner: str, ids: Sequence[str]) -> list[Any]:
    return [str(point) for point in layout.point_ids(owner, ids)]


def _id_batches(points: Sequence[str]) -> Iterator[list[Any]]:
    return (list(points[start : start + _IDS_PER_REQUEST]) for start in range(0, len(points), _IDS_PER_REQUEST))


def _sparse(terms: Terms) -> models.SparseVector:
    return models.SparseVector(indices=list(terms), values=list(terms.values()))


def _filter(selection: Selection, among: Sequence[str] | None = None) -> models.Filter:
    must: list[Any] = [_condition(condition) for condition in layout.conditions(selection)]
    if among is not None:
        must.append(models.HasIdCondition(has_id=_point_ids(selection.owner, among)))
    return models.Filter(must=must)


def _condition(condition: layout.Condition) -> models.FieldCondition | models.Filter:
    if isinstance(condition, layout.Either):
        return models.Filter(should=[_condition(within) for within in condition.ranges])
    if isinstance(condition, layout.Within):
        return models.FieldCondition(key=condition.key, range=models.Range(gte=condition.low, lt=condition.high))
    if len(condition.values) == 1:
        return models.FieldCondition(key=condition.key, match=models.MatchValue(value=condition.values[0]))
    return models.FieldCondition(key=condition.key, match=models.MatchAny(any=list(condition.values)))
