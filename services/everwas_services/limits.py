"""What keeps one key, or a full disk, from bringing the service down. Each process counts for itself."""

import shutil
import threading
import time
from functools import lru_cache
from pathlib import Path

from everwas.errors import Busy, Unavailable
from everwas_graph import jobs
from everwas_graph.handles import Tenant
from everwas_graph.system import System

MIN_FREE_BYTES = 64 * 2**20
LAST_FREE_BYTES = 16 * 2**20
"""Neo4j halts when a write meets a full disk. So first no more is taken in, and then nothing is written at all."""

_BURST_SECONDS = 2
_KEYS_TRACKED = 10_000


def has_disk_space(folder: Path, room: int = MIN_FREE_BYTES) -> bool:
    try:
        return shutil.disk_usage(folder).free >= room
    except OSError:
        return True


def require_disk_space(folder: Path, room: int = MIN_FREE_BYTES) -> None:
    if not has_disk_space(folder, room):
        raise Unavailable(
            f"The service's disk has under {room >> 20} MiB free, so nothing was stored. Free some space."
        )


class Limits:
    def __init__(self, system: System, data: Path, *, rate: int, backlog: int) -> None:
        """0 turns a limit off."""
        self._system = system
        self._data = data
        self._rate = rate
        self._backlog = backlog
        self._lock = threading.Lock()
        self._paid_until = dict[str, float]()
        self._owed = lru_cache(maxsize=256)(self._count)

    def admit(self, tenant: Tenant) -> None:
        """Each request uses up a share of a second, and a key may be a little ahead of the clock."""
        if not self._rate:
            return
        with self._lock:
            now = time.monotonic()
            key = tenant.access.key
            if len(self._paid_until) > _KEYS_TRACKED:
                self._paid_until = {each: until for each, until in self._paid_until.items() if until > now}
            if (until := max(now, self._paid_until.get(key, now)) + 1 / self._rate) > now + _BURST_SECONDS:
                raise Busy(f"This key is over EVERWAS_RATE_LIMIT, {self._rate:,} requests a second. Slow down.")
            self._paid_until[key] = until

    def admit_write(self, tenant: Tenant) -> None:
        """For a request that adds to the store."""
        require_disk_space(self._data)
        second = int(time.monotonic())
        if 0 < self._backlog <= self._owed(None, second) and self._backlog <= self._owed(tenant, second):
            raise Busy(
                f"This owner's pending work has reached EVERWAS_MAX_BACKLOG, {self._backlog:,} steps. "
                "Send more once `pending` in /v1/status has fallen."
            )

    def _count(self, tenant: Tenant | None, second: int) -> int:
        """With None, of all owners, which costs almost nothing. `second` lets the answer be cached for that long."""
        return jobs.backlog(tenant.by_id()).pending if tenant else self._system.backlog()[0]
