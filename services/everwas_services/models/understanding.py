"""The reader and the judge that the settings name. A built-in one may have to be fetched, so it is loaded aside."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from everwas.errors import EverwasError, Unavailable
from everwas.models.claims import Claim, ClaimReader, Utterance
from everwas.protocols import Judge
from everwas_graph.handles import refuse_under_lock

log = logging.getLogger(__name__)

Model = TypeVar("Model")
T = TypeVar("T")

_WAIT_SECONDS = 100


class _Managed(Generic[Model]):
    """A model that waits until it is loaded, and raises only `EverwasError`. A failed load is tried again."""

    _name: str

    def __init__(self, make: Callable[[], Model]) -> None:
        self._make = make
        self._model: Model | None = None
        self._fault: str | None = None
        self._lock = threading.Lock()
        self._not_loading = threading.Event()
        self._not_loading.set()

    def load(self) -> None:
        """Start loading, unless that is done or under way."""
        with self._lock:
            if self._model is None and self._not_loading.is_set():
                self._not_loading.clear()
                threading.Thread(target=self._load, name=f"{self._name}-load", daemon=True).start()

    def is_loading(self, seconds: float) -> bool:
        """Whether a call would still have to wait for the model, after waiting for it so long."""
        self.load()
        return not (self._fault or self._not_loading.wait(seconds))

    def _use(self, work: Callable[[Model], T]) -> T:
        refuse_under_lock()
        self.load()
        # After one failure to load, callers do not wait for the next.
        if not self._fault:
            self._not_loading.wait(_WAIT_SECONDS)
        if self._model is None:
            raise Unavailable(self._fault or f"The {self._name}'s model is still loading.")
        try:
            return work(self._model)
        except EverwasError:
            raise
        except Exception as error:
            raise EverwasError(self._describe(error)) from error

    def _load(self) -> None:
        try:
            self._model = self._make()
            self._fault = None
        except Exception as error:
            fault = self._describe(error)
            if fault != self._fault:
                log.warning("Records are stored, and the %s's work on them waits. %s", self._name, fault)
            self._fault = fault
        finally:
            self._not_loading.set()

    def _describe(self, error: Exception) -> str:
        if isinstance(error, EverwasError):
            return str(error)
        return f"The {self._name} raised {type(error).__name__}: {error}"


class ManagedReader(_Managed[ClaimReader]):
    _name = "reader"

    def read(self, utterances: Sequence[Utterance]) -> Sequence[Sequence[Claim]]:
        return self._use(lambda reader: reader.read(utterances))


class ManagedJudge(_Managed[Judge]):
    _name = "judge"

    def compare(self, pairs: Sequence[tuple[str, str]]) -> Sequence[Sequence[float]]:
        return self._use(lambda judge: judge.compare(pairs))
