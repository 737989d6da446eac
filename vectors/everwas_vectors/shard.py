"""The embedded engine's folder: making it, opening it, and taking turns at it."""

import json
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import qdrant_edge as edge
from filelock import FileLock, Timeout

from everwas._errors import EverwasError, Unavailable
from everwas_vectors import layout


class Shard:
    """One Qdrant shard, held by this process alone and used by one thread at a time.

    The engine keeps the GIL while it works, so taking turns costs no parallelism.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / "shard"
        self._next, self._using = threading.Lock(), threading.Lock()
        self._claim = _claim(folder)
        try:
            if not self._path.exists():
                _create(self._path)
            self._engine: edge.EdgeShard | None = edge.EdgeShard.load(str(self._path))
        except Exception as error:
            self._claim.release()
            raise Unavailable(
                f"The vector index in {folder} cannot be opened ({error}). "
                "If it is damaged, remove that folder: the index can be rebuilt from Neo4j."
            ) from error

    def dense_size(self, name: str | None) -> int | None:
        """The length of the vectors of this name, if there have been any."""
        # The engine has no call that lists its vectors.
        vectors = json.loads((self._path / "edge_config.json").read_bytes()).get("vectors", {})
        return int(vectors[name]["size"]) if name in vectors else None

    @contextmanager
    def turn(self) -> Iterator[edge.EdgeShard]:
        """The engine, for one short piece of work."""
        # A waiting thread holds `_next`, so a writer that comes straight back cannot overtake it.
        with self._next:
            self._using.acquire()
        try:
            if self._engine is None:
                raise Unavailable(f"The vector index in {self._folder} has been closed.")
            yield self._engine
        except EverwasError:
            raise
        except Exception as error:
            # The engine raises plain exceptions, as when the disk is full.
            raise Unavailable(f"The vector index in {self._folder} failed: {error}") from error
        finally:
            self._using.release()

    def close(self) -> None:
        with self._using:
            engine, self._engine = self._engine, None
            if engine is not None:
                engine.close()
                self._claim.release()


def _claim(folder: Path) -> FileLock:
    claim = FileLock(folder / "lock", thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        claim.acquire(timeout=0)
    except Timeout:
        raise Unavailable(
            f"The vector index in {folder} is in use by another Everwas. Stop it, or use another data folder."
        ) from None
    except OSError as error:
        raise Unavailable(
            f"The vector index cannot be kept in {folder} ({error.strerror}). Use another data folder."
        ) from error
    return claim


def _create(path: Path) -> None:
    # Made aside and renamed, so that a first start that is cut short leaves no shard without its indexes.
    draft = path.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    sparse = {name: edge.EdgeSparseVectorParams(modifier=edge.Modifier.Idf) for name in layout.SPARSE_FIELDS}
    engine = edge.EdgeShard.create(str(draft), edge.EdgeConfig(sparse_vectors=sparse))
    index = edge.UpdateOperation.create_field_index
    engine.update(index(layout.TENANT, edge.KeywordIndexParams(is_tenant=True)))
    engine.update(index(layout.OWNER, edge.PayloadSchemaType.Keyword))
    engine.update(index(layout.LABELS, edge.PayloadSchemaType.Keyword))
    for field in layout.TIMES:
        engine.update(index(field, edge.PayloadSchemaType.Float))
    engine.flush()
    engine.close()
    draft.rename(path)
