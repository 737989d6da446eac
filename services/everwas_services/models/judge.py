"""The judge that the settings name. The built-in one takes many seconds to load, so that is done aside."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

from everwas.errors import EverwasError, Unavailable
from everwas.protocols import Judge
from everwas_services.models.child_process import ChildProcess

log = logging.getLogger(__name__)

T = TypeVar("T")

WAIT_SECONDS = 100
_DOWNLOAD_SECONDS = 1800


class JudgeLoading(Unavailable):
    pass


class ManagedJudge:
    """A `Judge` that fails at once while it is not ready, since its callers hold a scope's lock."""

    def __init__(self, judge: Judge | ChildProcess | None) -> None:
        self._judge, self._lock = judge, threading.Lock()
        self._ready = not isinstance(judge, ChildProcess)
        self._idle = threading.Event()
        self._idle.set()
        self._fault: str | None = None

    def compare(self, pairs: Sequence[tuple[str, str]]) -> Sequence[Sequence[float]]:
        if not self._ready:
            self.load()
            raise Unavailable(self._fault) if self._fault else JudgeLoading("The judge's model is still loading.")
        if not isinstance(self._judge, ChildProcess):
            try:
                return cast(Judge, self._judge).compare(pairs)
            except EverwasError:
                raise
            except Exception as error:
                raise EverwasError(f"The judge raised {type(error).__name__}: {error}") from error
        try:
            return cast(Sequence[Sequence[float]], self._judge.call("compare", pairs, seconds=60))
        except EverwasError:
            self._ready = False
            raise

    def load(self) -> None:
        """Start loading, unless that is done or under way."""
        with self._lock:
            if not self._ready and self._idle.is_set():
                self._idle.clear()
                threading.Thread(target=self._load, name="judge-load", daemon=True).start()

    def when_loaded(self, work: Callable[[], T]) -> T:
        """Do `work`, and once more after waiting if it turns out to need a judge that is still loading."""
        try:
            return work()
        except JudgeLoading:
            self._idle.wait(WAIT_SECONDS)
            return work()

    def _load(self) -> None:
        child = cast(ChildProcess, self._judge)
        try:
            child.call("compare", [], seconds=_DOWNLOAD_SECONDS)
            self._ready, self._fault = True, None
        except EverwasError as error:
            if str(error) != self._fault and not child.closed:
                log.warning("Memories are stored, but not compared for now. %s", error)
            self._fault = str(error)
        finally:
            self._idle.set()
