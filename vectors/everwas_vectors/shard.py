"""The embedded engine's folder: making it, opening it, taking turns at it, and starting afresh if it is damaged."""

import json
import logging
import re
import shutil
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from uuid import UUID

import qdrant_edge as edge
from filelock import FileLock, Timeout

from everwas.errors import EverwasError, Unavailable
from everwas.vector_index import Card
from everwas_vectors import layout

log = logging.getLogger(__name__)

SPARSE = {name: edge.EdgeSparseVectorParams(modifier=edge.Modifier.Idf) for name in layout.SPARSE_FIELDS}

OPTIMISED = "optimised"
"""A file in a shard that has graphs. It holds the number of points in them."""

_CONFIG = "edge_config.json"
_ROOM = 16 * 2**20
"""The engine writes to mapped files, so on a full disk it would be killed rather than get an error."""
_FAULTS, _FAULT_SECONDS = 3, 600
_DAMAGE = re.compile(r"service (runtime |internal )?error|inconsistent|corrupt", re.IGNORECASE)
_NOT_ITS_FAULT = re.compile(r"permission denied|read-only|no space|quota|too many open|allocate memory", re.IGNORECASE)


class Shard:
    """One Qdrant shard, held by this process alone and used by one thread at a time.

    The engine keeps the GIL while it works, so taking turns costs no parallelism.
    """

    def __init__(self, folder: Path) -> None:
        self.sizes: dict[str, int] = {}
        """The length of the dense vectors of each name."""
        self.cards: dict[int, Card] = {}
        """By point. Reading payloads is most of a search's cost. Whoever writes a point drops its card."""
        self.openings = self.written = 0
        self.has_graphs = False
        self.journal: set[UUID] | None = None
        """The points written since the shard was copied. Any other change makes it None, and the copy worthless."""
        self.no_writes = threading.Lock()
        self._folder, self.path = folder, folder / "shard"
        self._config = self.path / _CONFIG
        self._replaced = self.path.with_suffix(".old")
        self._next, self._using = threading.Lock(), threading.Lock()
        self._faults = deque[float](maxlen=_FAULTS)
        self._engine: edge.EdgeShard | None = None
        self._claim, self._closed = _claim(folder), False
        try:
            with self.turn():
                pass
        except BaseException:
            self._claim.release()
            raise

    @contextmanager
    def turn(self, *, writing: bool = False) -> Iterator[edge.EdgeShard]:
        """The engine, for one short piece of work."""
        with self.no_writes if writing else nullcontext(), self._turn(writing) as engine:
            yield engine

    def replace_with(self, copy: Path) -> None:
        """Put a copy in the shard's place, during a turn. If that is cut short, one of the two is opened whole."""
        self._let_go()
        self.path.rename(self._replaced)
        copy.rename(self.path)
        self._engine = self._load()

    @contextmanager
    def _turn(self, writing: bool) -> Iterator[edge.EdgeShard]:
        # A waiting thread holds `_next`, so a writer that comes straight back cannot overtake it.
        with self._next:
            self._using.acquire()
        try:
            if self._closed:
                raise Unavailable(f"The vector index in {self._folder} has been closed.")
            engine = self._engine if self._engine and self._config.exists() else self._reopen()
            if writing:
                self._need_room()
            yield engine
        except BaseException as error:
            if isinstance(error, EverwasError) or not _is_fault(error):
                raise
            if _is_damage(error):
                self._faults.append(time.monotonic())
                self._let_go()
            raise Unavailable(f"The vector index in {self._folder} failed: {error}") from error
        finally:
            self._using.release()

    def close(self) -> None:
        with self._using:
            if not self._closed:
                self._closed = True
                self._let_go()
                self._claim.release()

    def _reopen(self) -> edge.EdgeShard:
        self._let_go()
        if not Path(self._claim.lock_file).exists():
            self._claim.release()
            self._claim = _claim(self._folder)
        self._need_room()
        # Damage can crash the process that reads it. The next one then finds this file.
        attempt = self._folder / "opening"
        if attempt.exists() or (len(self._faults) == _FAULTS and time.monotonic() - self._faults[0] < _FAULT_SECONDS):
            self._discard("it failed again and again")
        attempt.touch()
        try:
            self._engine = self._load()
        except BaseException as error:
            if not _is_fault(error) or _NOT_ITS_FAULT.search(str(error)):
                raise
            self._discard(type(error).__name__)
            self._engine = self._load()
        finally:
            attempt.unlink(missing_ok=True)
        self.cards.clear()
        self.openings, self.journal = self.openings + 1, None
        return self._engine

    def _load(self) -> edge.EdgeShard:
        if self._replaced.exists() and self.path.exists():
            shutil.rmtree(self._replaced)
        elif self._replaced.exists():
            self._replaced.rename(self.path)
        elif not self.path.exists():
            # Made aside and renamed, so that a first start that is cut short leaves no shard without its indexes.
            draft = self.path.with_suffix(".new")
            create(draft, {}).close()
            draft.rename(self.path)
        self.sizes = dense_sizes(self.path)
        self.has_graphs = (self.path / OPTIMISED).exists()
        engine = edge.EdgeShard.load(str(self.path))
        for point in engine.scroll(edge.ScrollRequest(limit=16, with_payload=True, with_vector=True))[0]:
            layout.read_card(point.payload or {})
        return engine

    def _discard(self, cause: str) -> None:
        log.warning("The vector index in %s is damaged (%s). Starting a new one.", self._folder, cause)
        self._faults.clear()
        shutil.rmtree(self.path, ignore_errors=True)

    def _let_go(self) -> None:
        engine, self._engine = self._engine, None
        with suppress(BaseException):
            if engine:
                engine.close()

    def _need_room(self) -> None:
        if shutil.disk_usage(self._folder).free < _ROOM:
            raise Unavailable(f"The disk that holds {self._folder} is full. Free some space.")


def dense_sizes(path: Path) -> dict[str, int]:
    """The engine has no call that lists its vectors."""
    vectors = json.loads((path / _CONFIG).read_bytes()).get("vectors", {})
    return {name: int(each["size"]) for name, each in vectors.items()}


def dense_config(sizes: Mapping[str, int]) -> dict[str, edge.EdgeVectorParams]:
    nearest_row = edge.MultiVectorConfig(edge.MultiVectorComparator.MaxSim)
    return {
        name: edge.EdgeVectorParams(size, edge.Distance.Cosine, multivector_config=nearest_row)
        for name, size in sizes.items()
    }


def create(path: Path, sizes: Mapping[str, int]) -> edge.EdgeShard:
    """Make and open an empty shard, with dense vectors of these names and lengths."""
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir()
    engine = edge.EdgeShard.create(str(path), edge.EdgeConfig(dense_config(sizes), SPARSE))
    index = edge.UpdateOperation.create_field_index
    engine.update(index(layout.TENANT, edge.KeywordIndexParams(is_tenant=True)))
    engine.update(index(layout.OWNER, edge.PayloadSchemaType.Keyword))
    engine.update(index(layout.LABELS, edge.PayloadSchemaType.Keyword))
    for field in layout.TIMES:
        engine.update(index(field, edge.PayloadSchemaType.Float))
    engine.flush()
    return engine


def _is_fault(error: BaseException) -> bool:
    """Rather than an interruption. A panic in the engine is no `Exception`."""
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"


def _is_damage(error: BaseException) -> bool:
    broken = not isinstance(error, Exception) or isinstance(error, json.JSONDecodeError) or _DAMAGE.search(str(error))
    return bool(broken) and not _NOT_ITS_FAULT.search(str(error))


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
