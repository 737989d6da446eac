"""The collections on a Qdrant server: made when first needed, and again if they go missing.

Keywords have a collection of one shard, because Qdrant counts IDF in each shard apart. Each model's vectors have a
collection of their own, because adding or deleting a vector name in one that is in use can lose points.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from qdrant_client import QdrantClient, models
from qdrant_client.http.exceptions import ResponseHandlingException, UnexpectedResponse

from everwas.errors import EverwasError, Unavailable
from everwas_vectors import layout

T = TypeVar("T")

WRITE_TIMEOUT = 30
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


class Collections:
    """Takes no lock: each step may be repeated, as other processes race to take the same ones."""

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
            raise Unavailable(_explain(error)) from error

    def refresh(self) -> dict[str, dict[str, int]]:
        """Look which collections there are now, as other processes make and drop them. Returns `sizes`."""
        ours = re.compile(rf"{self._prefix}_(keywords|records|dense-[0-9a-f]+)")
        names = [each.name for each in self._client.get_collections().collections if ours.fullmatch(each.name)]
        known = self.sizes
        self.sizes = sizes = {name: known[name] if name in known else self._open(name) for name in names}
        return sizes

    def for_keywords(self) -> str:
        """The collection that has every record's card and terms."""
        return self.combined if self.combined in self.sizes else self.keywords

    def for_dense(self, name: str | None) -> tuple[str, int] | None:
        """The collection that has the vectors of this name, and their length, if any process has stored one."""
        if name is None:
            return None
        sizes = self.sizes if any(name in each for each in self.sizes.values()) else self.refresh()
        homes = (self.combined, self.dense_collection(name))
        return next(((home, sizes[home][name]) for home in homes if name in sizes.get(home, ())), None)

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
            self._client.delete_collection(collection, timeout=WRITE_TIMEOUT)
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
                name, shard_number=shards, replication_factor=self._replicas, timeout=WRITE_TIMEOUT, **config
            )
        except (UnexpectedResponse, ValueError):
            if not self._client.collection_exists(name):
                raise

    def _open(self, name: str) -> dict[str, int]:
        """Give a collection the payload indexes that it lacks. Returns the lengths of its dense vectors."""
        info = self._client.get_collection(name)
        for field, schema in _INDEXES.items():
            if field not in info.payload_schema and name != self.combined:
                self._client.create_payload_index(name, field, schema, timeout=WRITE_TIMEOUT)
        vectors = info.config.params.vectors
        return {each: params.size for each, params in vectors.items()} if isinstance(vectors, dict) else {}


def _explain(error: Exception) -> str:
    if isinstance(error, ResponseHandlingException):
        cause = type(error.source).__name__
        return f"The Qdrant server does not answer ({cause}). Check that it is running, and its URL and port."
    if not isinstance(error, UnexpectedResponse):
        return f"The Qdrant server could not be used: {error}"
    if error.status_code in (401, 403):
        return "The Qdrant server refused the API key. Give Everwas a key that may write and make collections."
    said = " ".join(error.content.decode(errors="replace").split())[:300]
    return f"The Qdrant server answered {error.status_code}: {said}"
