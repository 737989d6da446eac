"""Builds the embedded shard's HNSW graphs in the background.

The engine holds the GIL for the minutes that this takes. So a child process does it, on a copy, which then gets the
points that were written meanwhile and takes the shard's place.
"""

import logging
import os
import secrets
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import qdrant_edge as edge

from everwas_vectors import layout
from everwas_vectors.shard import SPARSE, Shard, dense_sizes

log = logging.getLogger(__name__)

_WORTH_IT = 50_000
"""Points outside the graphs. Scanning this many takes 12 ms."""
_EVERY_SECONDS, _CALM = 120, 1000
"""It waits for an interval in which fewer points than this are written."""
_MOST_REPLAYED = 5000
_COUNT_FILE = "optimised"


class Optimiser:
    def __init__(self, shard: Shard) -> None:
        self._shard, self._closed = shard, threading.Event()
        # The child of a process that was killed may still be at its own.
        self._copy = shard.path.with_suffix(f".next-{secrets.token_hex(4)}")
        self._child: subprocess.Popen[bytes] | None = None
        for stale in shard.path.parent.glob("*.next-*"):
            shutil.rmtree(stale, ignore_errors=True)
        threading.Thread(target=self._watch, name="optimiser", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        if child := self._child:
            child.kill()

    def optimise(self) -> bool:
        """False if it had to be given up, which changes nothing."""
        shard, copy = self._shard, self._copy
        if shutil.disk_usage(shard.path).free < 4 * sum(each.stat().st_size for each in shard.path.rglob("*")):
            return False
        try:
            with shard.no_writes:
                with shard.turn() as engine:
                    engine.flush()
                    shard.journal, points = set(), engine.info().points_count
                shutil.copytree(shard.path, copy)
            (copy / _COUNT_FILE).write_text(str(points))
            return self._build() and self._take_over()
        finally:
            shard.journal = None
            shutil.rmtree(copy, ignore_errors=True)

    def _build(self) -> bool:
        with subprocess.Popen([sys.executable, "-P", "-m", __name__, self._copy], stdin=subprocess.DEVNULL) as child:
            self._child = child
            if self._closed.is_set():
                child.kill()
        return child.returncode == 0

    def _take_over(self) -> bool:
        with self._shard.turn(writing=True) as old:
            if (journal := self._shard.journal) is None or len(journal) > _MOST_REPLAYED:
                return False
            new, written = edge.EdgeShard.load(str(self._copy)), list[Any](journal)
            try:
                points = [edge.Point(p.id, p.vector or {}, p.payload) for p in old.retrieve(written, True, True)]
                new.update(edge.UpdateOperation.delete_points(written))
                new.update(edge.UpdateOperation.upsert_points(points))
                new.flush()
            finally:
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
        file = self._shard.path / _COUNT_FILE
        with self._shard.turn() as engine:
            return engine.info().points_count - (int(file.read_text()) if file.exists() else 0)


def _optimise(path: str) -> None:
    os.nice(19)
    # As on a server: a graph for each large owner and tenant, and none over all, or for any other field.
    graphs = edge.HnswIndexConfig(
        m=0, payload_m=16, ef_construct=100, full_scan_threshold=10_000, max_indexing_threads=1
    )
    nearest_row = edge.MultiVectorConfig(edge.MultiVectorComparator.MaxSim)
    dense = {
        name: edge.EdgeVectorParams(size, edge.Distance.Cosine, multivector_config=nearest_row)
        for name, size in dense_sizes(Path(path)).items()
    }
    whole = edge.EdgeOptimizersConfig(default_segment_number=1)
    config = edge.EdgeConfig(dense, SPARSE, hnsw_config=graphs, optimizers=whole)
    engine, index = edge.EdgeShard.load(path, config), edge.UpdateOperation.create_field_index
    engine.update(index(layout.LABELS, edge.KeywordIndexParams(enable_hnsw=False)))
    for field in layout.TIMES:
        engine.update(index(field, edge.FloatIndexParams(enable_hnsw=False)))
    engine.optimize()
    engine.flush()
    engine.close()


if __name__ == "__main__":
    _optimise(sys.argv[1])
