"""Rewrites the embedded shard while it is in use: to build its HNSW graphs, or to be rid of deleted points' bytes.

Either is done on a copy, which then gets the points that were written meanwhile and takes the shard's place. The
engine holds the GIL for the minutes that graphs take, so a child process builds them.
"""

import logging
import os
import secrets
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import qdrant_edge as edge

from everwas.errors import Unavailable
from everwas_vectors import layout
from everwas_vectors.shard import OPTIMISED_FILE, SPARSE_CONFIG, Shard, create_shard, dense_config, dense_sizes

log = logging.getLogger(__name__)

_POINTS_WORTH_GRAPHS = 50_000
"""Points outside the graphs. Scanning this many takes 12 ms."""
_CHECK_SECONDS = 120
_CALM_WRITES = 1000
"""Graphs are built after an interval in which fewer points than this were written."""
_RETRY_SECONDS = 3600
_SCANNED_KB = 10_000
"""Vectors that take less room than this get no graph."""
_POINTS_PER_TURN = 32


class Optimiser:
    """Rewrites one shard, on request, and by itself once enough points lie outside its graphs."""

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._closed = threading.Event()
        # The name is random because the child of a process that was killed may still be at work on its own copy.
        self._copy = shard.path.with_suffix(f".next-{secrets.token_hex(4)}")
        self._child: subprocess.Popen[bytes] | None = None
        self._copy_lock = threading.Lock()
        self._interrupted = threading.Event()
        self._remove_copies()
        threading.Thread(target=self._optimise_when_calm, name="optimiser", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._interrupt()

    def optimise(self) -> bool:
        """Build the graphs. False if it had to be given up, which changes nothing."""
        shard = self._shard
        with self._copy_lock, self._journal():
            if not self._has_room(copies=4):
                return False
            with shard.write_lock:
                with shard.turn() as engine:
                    engine.flush()
                    points = engine.info().points_count
                shutil.copytree(shard.path, self._copy)
            (self._copy / OPTIMISED_FILE).write_text(str(points))
            return self._build() and self._take_over()

    def rewrite(self, without: str | None = None) -> None:
        """Move the live points to a new shard, less the dense vectors of one name. Its graphs are built later."""
        self._interrupt()
        with self._copy_lock:
            self._interrupted.clear()
            if not self._has_room(copies=1):
                raise Unavailable(f"The disk has no room for a copy of {self._shard.path}. Free some space.")
            try:
                while not self._rewrite(without):
                    log.info("The vector index changed shape while it was copied. Copying it again.")
            except Unavailable:
                raise
            except Exception as error:
                raise Unavailable(f"The vector index in {self._shard.path} could not be copied: {error}") from error

    def _rewrite(self, without: str | None) -> bool:
        with self._journal():
            with self._shard.turn():
                sizes = {name: size for name, size in self._shard.sizes.items() if name != without}
            with closing(create_shard(self._copy, sizes)) as new:
                offset = None
                while True:
                    page = edge.ScrollRequest(offset, _POINTS_PER_TURN, with_payload=True, with_vector=True)
                    with self._shard.turn() as old:
                        points, offset = old.scroll(page)
                    _copy_points(new, points, [*sizes, *SPARSE_CONFIG])
                    if offset is None:
                        break
                new.flush()
            return self._take_over()

    @contextmanager
    def _journal(self) -> Iterator[None]:
        """Note the points that are written from now on. In the end, remove any copy that is still there."""
        with self._shard.turn():
            self._shard.journal = set()
        try:
            yield
        finally:
            self._shard.journal = None
            self._remove_copies()

    def _remove_copies(self) -> None:
        for copy in self._shard.path.parent.glob("*.next-*"):
            shutil.rmtree(copy, ignore_errors=True)

    def _has_room(self, copies: int) -> bool:
        size = sum(file.stat().st_size for file in self._shard.path.rglob("*"))
        return shutil.disk_usage(self._shard.path).free >= copies * size

    def _interrupt(self) -> None:
        self._interrupted.set()
        if child := self._child:
            child.kill()

    def _build(self) -> bool:
        """Build the copy's graphs in a child process, and return whether that succeeded."""
        command = [sys.executable, "-P", "-m", __name__, str(self._copy), str(_SCANNED_KB)]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as child:
            self._child = child
            if self._interrupted.is_set():
                child.kill()
        return child.returncode == 0

    def _take_over(self) -> bool:
        """Give the copy the points that were written meanwhile, a few a turn, and put it in the shard's place."""
        names = [*dense_sizes(self._copy), *SPARSE_CONFIG]
        with closing(edge.EdgeShard.load(str(self._copy))) as new:
            while True:
                with self._shard.turn(writing=True) as old:
                    journal = self._shard.journal
                    if journal is None:
                        return False
                    written: list[Any] = [journal.pop() for _ in range(min(len(journal), _POINTS_PER_TURN))]
                    new.update(edge.UpdateOperation.delete_points(written))
                    _copy_points(new, old.retrieve(written, True, True), names)
                    if not journal:
                        new.flush()
                        new.close()
                        self._shard.replace_with(self._copy)
                        return True

    def _optimise_when_calm(self) -> None:
        written_at_last_check = 0
        written_at_last_build = 0
        while not self._closed.wait(_CHECK_SECONDS):
            written = self._shard.points_written
            is_calm = written - written_at_last_check < _CALM_WRITES
            written_at_last_check = written
            if not is_calm:
                continue
            try:
                if max(written - written_at_last_build, self._points_outside_graphs()) >= _POINTS_WORTH_GRAPHS:
                    written_at_last_build = written
                    if not self.optimise():
                        self._closed.wait(_RETRY_SECONDS)
            except Exception as error:
                if not self._closed.is_set():
                    log.warning("Could not optimise the vector index, which goes on as it is. %s", error)
                self._closed.wait(_RETRY_SECONDS)

    def _points_outside_graphs(self) -> int:
        file = self._shard.path / OPTIMISED_FILE
        with self._shard.turn() as engine:
            return engine.info().points_count - (int(file.read_text()) if file.exists() else 0)


def _copy_points(engine: edge.EdgeShard, points: Sequence[Any], names: Sequence[str]) -> None:
    """Write points that were read from another shard, with their vectors of these names."""
    copies = []
    for point in points:
        vectors = {name: point.vector[name] for name in names if name in (point.vector or ())}
        copies.append(edge.Point(point.id, vectors, point.payload))
    engine.update(edge.UpdateOperation.upsert_points(copies))


def _build_graphs(path: str, scanned_kb: int) -> None:
    """The child's work, on a copy of the shard."""
    os.nice(19)
    # A graph for each large owner and tenant, and none over all, or for any other field.
    graphs = edge.HnswIndexConfig(
        m=0, payload_m=16, ef_construct=100, full_scan_threshold=scanned_kb, max_indexing_threads=1
    )
    one_segment = edge.EdgeOptimizersConfig(default_segment_number=1, indexing_threshold=scanned_kb)
    config = edge.EdgeConfig(
        dense_config(dense_sizes(Path(path))), SPARSE_CONFIG, hnsw_config=graphs, optimizers=one_segment
    )
    engine = edge.EdgeShard.load(path, config)
    create_index = edge.UpdateOperation.create_field_index
    engine.update(create_index(layout.LABELS, edge.KeywordIndexParams(enable_hnsw=False)))
    for field in layout.TIMES:
        engine.update(create_index(field, edge.FloatIndexParams(enable_hnsw=False)))
    engine.optimize()
    engine.flush()
    engine.close()


if __name__ == "__main__":
    _build_graphs(sys.argv[1], int(sys.argv[2]))
