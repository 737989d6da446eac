"""Limits that keep one key, or a full disk, from bringing the service down. Each process counts for itself."""

import shutil
import threading
import time
from functools import lru_cache
from pathlib import Path

from everwas.errors import Busy, Unavailable
from everwas_graph.handles import Tenant
from everwas_graph.system import System

# Neo4j halts when a write meets a full disk. So first no more is taken in, and then nothing is written at all.
MIN_FREE_BYTES = 64 * 2**20
LAST_FREE_BYTES = 16 * 2**20

_BURST_SECONDS = 2
_KEYS_TRACKED = 10_000


def has_disk_space(folder: Path, needed: int = MIN_FREE_BYTES) -> bool:
    """Whether the folder's disk has this many bytes free. One that cannot be measured is taken to have them."""
    try:
        return shutil.disk_usage(folder).free >= needed
    except OSError:
        return True


def require_disk_space(folder: Path, needed: int = MIN_FREE_BYTES) -> None:
    """Raise `Unavailable` unless the folder's disk has this many bytes free."""
    if not has_disk_space(folder, needed):
        raise Unavailable(
            f"The service's disk has under {needed >> 20} MiB free, so nothing was stored. Free some space."
        )


class Limits:
    """Refuses requests over a key's rate, and writes over an owner's backlog of jobs. A limit of 0 is off."""

    def __init__(self, system: System, data: Path, *, rate: int, backlog: int) -> None:
        self._system = system
        self._data = data
        self._rate = rate
        self._max_backlog = backlog
        self._lock = threading.Lock()
        self._busy_until: dict[str, float] = {}
        self._backlog = lru_cache(maxsize=256)(self._count_jobs)

    def admit(self, tenant: Tenant) -> None:
        """Count a request against its key's rate. Each takes a share of a second, and a key may run a little ahead."""
        if not self._rate:
            return
        key = tenant.access.key
        with self._lock:
            now = time.monotonic()
            if len(self._busy_until) > _KEYS_TRACKED:
                self._busy_until = {other: until for other, until in self._busy_until.items() if until > now}
            until = max(now, self._busy_until.get(key, now)) + 1 / self._rate
            if until > now + _BURST_SECONDS:
                raise Busy(f"This key is over EVERWAS_RATE_LIMIT, {self._rate:,} requests a second. Slow down.")
            self._busy_until[key] = until

    def admit_write(self, tenant: Tenant) -> None:
        """Raise if a request that adds to the store finds the disk full, or its owner's backlog too long."""
        require_disk_space(self._data)
        second = int(time.monotonic())
        if not self._max_backlog or self._backlog(None, second) < self._max_backlog:
            return
        if self._backlog(tenant.access.owner, second) >= self._max_backlog:
            raise Busy(
                f"This owner's pending work has reached EVERWAS_MAX_BACKLOG, {self._max_backlog:,} steps. "
                "Send more once `pending` in /v1/status has fallen."
            )

    def _count_jobs(self, owner: str | None, second: int) -> int:
        """An owner's pending jobs, or everyone's, which is much cheaper. `second` caches the answer for that long."""
        return self._system.write_backlog(owner) if owner else self._system.backlog()[0]
