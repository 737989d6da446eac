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
from everwas_vectors.shard import OPTIMISED, SPARSE, Shard, create, dense_config, dense_sizes

log = logging.getLogger(__name__)

_WORTH_IT = 50_000
"""Points outside the graphs. Scanning this many takes 12 ms."""
_EVERY_SECONDS, _CALM = 120, 1000
"""It waits for an interval in which fewer points than this are written."""
_SCANNED_KB = 10_000
"""Vectors that take less room than this get no graph."""
_POINTS_A_TURN = 32


class Optimiser:
    def __init__(self, shard: Shard) -> None:
        self._shard, self._closed = shard, threading.Event()
        # The child of a process that was killed may still be at its own.
        self._copy = shard.path.with_suffix(f".next-{secrets.token_hex(4)}")
        self._child: subprocess.Popen[bytes] | None = None
        self._copying = threading.Lock()
        self._interrupted = threading.Event()
        self._remove_copies()
        threading.Thread(target=self._watch, name="optimiser", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._interrupt()

    def optimise(self) -> bool:
        """Build the graphs. False if it had to be given up, which changes nothing."""
        shard, copy = self._shard, self._copy
        with self._copying, self._journal():
            if not self._has_room(4):
                return False
            with shard.no_writes:
                with shard.turn() as engine:
                    engine.flush()
                    points = engine.info().points_count
                shutil.copytree(shard.path, copy)
            (copy / OPTIMISED).write_text(str(points))
            return self._build() and self._take_over()

    def rewrite(self, without: str | None = None) -> None:
        """Move the live points to a new shard, less the dense vectors of one name. Its graphs are built later."""
        self._interrupt()
        with self._copying:
            self._interrupted.clear()
            if not self._has_room(1):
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
            with closing(create(self._copy, sizes)) as new:
                offset = None
                while True:
                    page = edge.ScrollRequest(offset, _POINTS_A_TURN, with_payload=True, with_vector=True)
                    with self._shard.turn() as old:
                        points, offset = old.scroll(page)
                    _put(new, points, [*sizes, *SPARSE])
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
        path = self._shard.path
        return shutil.disk_usage(path).free >= copies * sum(each.stat().st_size for each in path.rglob("*"))

    def _interrupt(self) -> None:
        self._interrupted.set()
        if child := self._child:
            child.kill()

    def _build(self) -> bool:
        command = [sys.executable, "-P", "-m", __name__, str(self._copy), str(_SCANNED_KB)]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as child:
            self._child = child
            if self._interrupted.is_set():
                child.kill()
        return child.returncode == 0

    def _take_over(self) -> bool:
        """Give the copy the points that were written meanwhile, a few a turn, and put it in the shard's place."""
        names = [*dense_sizes(self._copy), *SPARSE]
        with closing(edge.EdgeShard.load(str(self._copy))) as new:
            while True:
                with self._shard.turn(writing=True) as old:
                    if (journal := self._shard.journal) is None:
                        return False
                    written: list[Any] = [journal.pop() for _ in range(min(len(journal), _POINTS_A_TURN))]
                    new.update(edge.UpdateOperation.delete_points(written))
                    _put(new, old.retrieve(written, True, True), names)
                    if not journal:
                        new.flush()
                        new.close()
                        self._shard.replace_with(self._copy)
                        return True

    def _watch(self) -> None:
        seen = done = 0
        while not self._closed.wait(_EVERY_SECONDS):
            calm, seen = self._shard.written - seen < _CALM, self._shard.written
            try:
                if calm and max(seen - done, self._added()) >= _WORTH_IT:
                    done = seen
                    if not self.optimise():
                        self._closed.wait(3600)
            except Exception as error:
                if not self._closed.is_set():
                    log.warning("Could not optimise the vector index, which goes on as it is. %s", error)
                self._closed.wait(3600)

    def _added(self) -> int:
        file = self._shard.path / OPTIMISED
        with self._shard.turn() as engine:
            return engine.info().points_count - (int(file.read_text()) if file.exists() else 0)


def _put(engine: edge.EdgeShard, points: Sequence[Any], names: Sequence[str]) -> None:
    """Write points that were read from another shard, with their vectors of these names."""
    copies = [
        edge.Point(
            point.id, {name: point.vector[name] for name in names if name in (point.vector or ())}, point.payload
        )
        for point in points
    ]
    engine.update(edge.UpdateOperation.upsert_points(copies))


def _optimise(path: str, scanned_kb: int = _SCANNED_KB) -> None:
    os.nice(19)
    # A graph for each large owner and tenant, and none over all, or for any other field.
    graphs = edge.HnswIndexConfig(
        m=0, payload_m=16, ef_construct=100, full_scan_threshold=scanned_kb, max_indexing_threads=1
    )
    whole = edge.EdgeOptimizersConfig(default_segment_number=1, indexing_threshold=scanned_kb)
    config = edge.EdgeConfig(dense_config(dense_sizes(Path(path))), SPARSE, hnsw_config=graphs, optimizers=whole)
    engine, index = edge.EdgeShard.load(path, config), edge.UpdateOperation.create_field_index
    engine.update(index(layout.LABELS, edge.KeywordIndexParams(enable_hnsw=False)))
    for field in layout.TIMES:
        engine.update(index(field, edge.FloatIndexParams(enable_hnsw=False)))
    engine.optimize()
    engine.flush()
    engine.close()


if __name__ == "__main__":
    _optimise(sys.argv[1], int(sys.argv[2]))
