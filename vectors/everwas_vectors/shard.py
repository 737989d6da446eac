"""The embedded engine's folder: making it, opening it, taking turns at it, and replacing it if it is damaged."""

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

SPARSE_CONFIG = {name: edge.EdgeSparseVectorParams(modifier=edge.Modifier.Idf) for name in layout.SPARSE_FIELDS}

OPTIMISED_FILE = "optimised"
"""A file in a shard that has graphs. It holds the number of points in them."""

_CONFIG_FILE = "edge_config.json"
_MIN_FREE_BYTES = 16 * 2**20
"""The engine writes to mapped files, so on a full disk it would be killed rather than get an error."""
_MOST_DAMAGES = 3
_DAMAGE_SECONDS = 600
"""A shard that shows damage that many times within this long is discarded."""
_DAMAGE = re.compile(r"service (runtime |internal )?error|inconsistent|corrupt", re.IGNORECASE)
_MACHINE_FAULT = re.compile(r"permission denied|read-only|no space|quota|too many open|allocate memory", re.IGNORECASE)


class Shard:
    """One Qdrant shard, held by this process alone and used by one thread at a time.

    The engine keeps the GIL while it works, so taking turns costs no parallelism.
    """

    def __init__(self, folder: Path) -> None:
        self.sizes: dict[str, int] = {}
        """The length of the dense vectors of each name."""
        self.cards: dict[int, Card] = {}
        """By point. Reading payloads is most of a search's cost. Whoever writes a point drops its card."""
        self.openings = 0
        self.points_written = 0
        self.has_graphs = False
        self.journal: set[UUID] | None = None
        """The points written since the shard was copied. Any other change makes it None, and the copy worthless."""
        self.write_lock = threading.Lock()
        """Holding it keeps writes out, while reads go on."""
        self.path = folder / "shard"
        self._folder = folder
        self._config_path = self.path / _CONFIG_FILE
        self._old_path = self.path.with_suffix(".old")
        self._engine: edge.EdgeShard | None = None
        self._engine_lock = threading.Lock()
        self._next_in_line = threading.Lock()
        self._damaged_at = deque[float](maxlen=_MOST_DAMAGES)
        self._closed = False
        self._folder_lock = _lock_folder(folder)
        try:
            # The first turn opens the engine.
            with self.turn():
                pass
        except BaseException:
            self._folder_lock.release()
            raise

    @contextmanager
    def turn(self, *, writing: bool = False) -> Iterator[edge.EdgeShard]:
        """The engine, for one short piece of work. Any failure of the engine is raised as `Unavailable`."""
        with self.write_lock if writing else nullcontext(), self._turn(writing) as engine:
            yield engine

    def replace_with(self, copy: Path) -> None:
        """Put a copy in the shard's place, during a turn. If that is cut short, one of the two is opened whole."""
        self._close_engine()
        self.path.rename(self._old_path)
        copy.rename(self.path)
        self._engine = self._load()

    def close(self) -> None:
        with self._engine_lock:
            if not self._closed:
                self._closed = True
                self._close_engine()
                self._folder_lock.release()

    @contextmanager
    def _turn(self, writing: bool) -> Iterator[edge.EdgeShard]:
        # A waiting thread holds `_next_in_line`, so a writer that comes straight back cannot overtake it.
        with self._next_in_line:
            self._engine_lock.acquire()
        try:
            if self._closed:
                raise Unavailable(f"The vector index in {self._folder} has been closed.")
            engine = self._engine if self._engine and self._config_path.exists() else self._reopen()
            if writing:
                self._require_free_space()
            yield engine
        except BaseException as error:
            if isinstance(error, EverwasError) or not _is_failure(error):
                raise
            if _is_damage(error):
                self._damaged_at.append(time.monotonic())
                self._close_engine()
            raise Unavailable(f"The vector index in {self._folder} failed: {error}") from error
        finally:
            self._engine_lock.release()

    def _reopen(self) -> edge.EdgeShard:
        self._close_engine()
        if not Path(self._folder_lock.lock_file).exists():
            self._folder_lock.release()
            self._folder_lock = _lock_folder(self._folder)
        self._require_free_space()
        # Damage can crash the process that reads it. The next one then finds this file.
        attempt = self._folder / "opening"
        if attempt.exists() or self._keeps_failing():
            self._discard("it failed again and again")
        attempt.touch()
        try:
            self._engine = self._load()
        except BaseException as error:
            if not _is_failure(error) or _MACHINE_FAULT.search(str(error)):
                raise
            self._discard(type(error).__name__)
            self._engine = self._load()
        finally:
            attempt.unlink(missing_ok=True)
        self.cards.clear()
        self.openings += 1
        self.journal = None
        return self._engine

    def _keeps_failing(self) -> bool:
        return len(self._damaged_at) == _MOST_DAMAGES and time.monotonic() - self._damaged_at[0] < _DAMAGE_SECONDS

    def _load(self) -> edge.EdgeShard:
        """Open the shard, having first finished a replacement that was cut short, or made a new shard."""
        if self._old_path.exists() and self.path.exists():
            shutil.rmtree(self._old_path)
        elif self._old_path.exists():
            self._old_path.rename(self.path)
        elif not self.path.exists():
            # Made aside and renamed, so that a first start that is cut short leaves no shard without its indexes.
            draft = self.path.with_suffix(".new")
            create_shard(draft, {}).close()
            draft.rename(self.path)
        self.sizes = dense_sizes(self.path)
        self.has_graphs = (self.path / OPTIMISED_FILE).exists()
        engine = edge.EdgeShard.load(str(self.path))
        # Reading a few points shows damage now, while the shard can still be discarded.
        points, _ = engine.scroll(edge.ScrollRequest(limit=16, with_payload=True, with_vector=True))
        for point in points:
            layout.read_card(point.payload or {})
        return engine

    def _discard(self, cause: str) -> None:
        log.warning("The vector index in %s is damaged (%s). Starting a new one.", self._folder, cause)
        self._damaged_at.clear()
        shutil.rmtree(self.path, ignore_errors=True)

    def _close_engine(self) -> None:
        engine = self._engine
        self._engine = None
        with suppress(BaseException):
            if engine:
                engine.close()

    def _require_free_space(self) -> None:
        if shutil.disk_usage(self._folder).free < _MIN_FREE_BYTES:
            raise Unavailable(f"The disk that holds {self._folder} is full. Free some space.")


def dense_sizes(path: Path) -> dict[str, int]:
    """The length of a shard's dense vectors of each name, from its files: the engine has no call that lists them."""
    vectors = json.loads((path / _CONFIG_FILE).read_bytes()).get("vectors", {})
    return {name: int(config["size"]) for name, config in vectors.items()}


def dense_config(sizes: Mapping[str, int]) -> dict[str, edge.EdgeVectorParams]:
    """The configuration of dense vectors of these names and lengths. A point scores by its nearest row."""
    nearest_row = edge.MultiVectorConfig(edge.MultiVectorComparator.MaxSim)
    return {
        name: edge.EdgeVectorParams(size, edge.Distance.Cosine, multivector_config=nearest_row)
        for name, size in sizes.items()
    }


def create_shard(path: Path, sizes: Mapping[str, int]) -> edge.EdgeShard:
    """Make and open an empty shard, with dense vectors of these names and lengths."""
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir()
    engine = edge.EdgeShard.create(str(path), edge.EdgeConfig(dense_config(sizes), SPARSE_CONFIG))
    create_index = edge.UpdateOperation.create_field_index
    engine.update(create_index(layout.TENANT, edge.KeywordIndexParams(is_tenant=True)))
    engine.update(create_index(layout.OWNER, edge.PayloadSchemaType.Keyword))
    engine.update(create_index(layout.LABELS, edge.PayloadSchemaType.Keyword))
    for field in layout.TIMES:
        engine.update(create_index(field, edge.PayloadSchemaType.Float))
    engine.flush()
    return engine


def _is_failure(error: BaseException) -> bool:
    """Whether it is a failure and no interruption. A panic in the engine is no `Exception`."""
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"


def _is_damage(error: BaseException) -> bool:
    """Whether a failure lies in the shard's files, rather than in the machine or the request."""
    if _MACHINE_FAULT.search(str(error)):
        return False
    is_panic = not isinstance(error, Exception)
    return is_panic or isinstance(error, json.JSONDecodeError) or bool(_DAMAGE.search(str(error)))


def _lock_folder(folder: Path) -> FileLock:
    lock = FileLock(folder / "lock", thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise Unavailable(
            f"The vector index in {folder} is in use by another Everwas. Stop it, or use another data folder."
        ) from None
    except OSError as error:
        raise Unavailable(
            f"The vector index cannot be kept in {folder} ({error.strerror}). Use another data folder."
        ) from error
    return lock
