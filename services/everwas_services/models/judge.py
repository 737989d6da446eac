"""The judge that the settings name. The built-in one takes many seconds to load, so that is done aside."""

import logging
import threading
from collections.abc import Sequence
from typing import cast

from everwas.errors import EverwasError, Unavailable
from everwas.protocols import Judge
from everwas_graph.handles import refuse_under_lock
from everwas_services.models.child_process import ChildProcess

log = logging.getLogger(__name__)

_WAIT_SECONDS = 100
_DOWNLOAD_SECONDS = 1800
_COMPARE_SECONDS = 60


class ManagedJudge:
    """A `Judge` that waits for its model to load, and raises only `EverwasError`."""

    def __init__(self, judge: Judge | ChildProcess) -> None:
        self._judge = judge
        self._lock = threading.Lock()
        self._ready = not isinstance(judge, ChildProcess)
        self._not_loading = threading.Event()
        self._not_loading.set()
        self._fault: str | None = None

    def compare(self, pairs: Sequence[tuple[str, str]]) -> Sequence[Sequence[float]]:
        refuse_under_lock()
        if isinstance(self._judge, ChildProcess):
            return self._compare_in(self._judge, pairs)
        try:
            return self._judge.compare(pairs)
        except EverwasError:
            raise
        except Exception as error:
            raise EverwasError(f"The judge raised {type(error).__name__}: {error}") from error

    def load(self) -> None:
        """Start loading, unless that is done or under way."""
        with self._lock:
            if not self._ready and self._not_loading.is_set():
                self._not_loading.clear()
                threading.Thread(target=self._load, args=[self._judge], name="judge-load", daemon=True).start()

    def _compare_in(self, child: ChildProcess, pairs: Sequence[tuple[str, str]]) -> Sequence[Sequence[float]]:
        self.load()
        # After one failure to load, callers do not wait for the next.
        if not self._ready and not self._fault:
            self._not_loading.wait(_WAIT_SECONDS)
        if not self._ready:
            raise Unavailable(self._fault or "The judge's model is still loading.")
        try:
            return cast(Sequence[Sequence[float]], child.call("compare", pairs, seconds=_COMPARE_SECONDS))
        except EverwasError:
            self._ready = False
            raise

    def _load(self, child: ChildProcess) -> None:
        try:
            child.call("compare", [], seconds=_DOWNLOAD_SECONDS)
            self._ready = True
            self._fault = None
        except EverwasError as error:
            if str(error) != self._fault and not child.closed:
                log.warning("Memories are stored, but not compared for now. %s", error)
            self._fault = str(error)
        finally:
            self._not_loading.set()
