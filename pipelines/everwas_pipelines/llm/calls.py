"""The limits on calls to a model: how many at once, how long each, and none while it has asked for a pause."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from time import monotonic
from typing import Protocol, TypeVar

from pydantic import BaseModel

from everwas.errors import Unavailable
from everwas_pipelines.llm.failures import RateLimited, too_slow

Count = Callable[[int, int], None]
"""Takes the input and output tokens of one call."""
Messages = list[dict[str, str]]
R = TypeVar("R", bound=BaseModel)


class Meter:
    """What one call has used. Its provider writes to it while its caller may be giving up."""

    def __init__(self) -> None:
        self._lock, self._closed = threading.Lock(), False
        self._tokens: tuple[int, int] | None = None

    def start(self) -> None:
        """To be called just before the request is sent, which it prevents if the caller has given up."""
        with self._lock:
            if self._closed:
                raise too_slow()
            self._tokens = (0, 0)

    def used(self, input_tokens: object, output_tokens: object) -> None:
        """Note what the endpoint reported, which may be anything."""
        self._tokens = (_amount(input_tokens), _amount(output_tokens))

    def close(self) -> tuple[int, int] | None:
        """The tokens, or None if nothing was sent."""
        with self._lock:
            self._closed = True
            return self._tokens


class Provider(Protocol):
    name: str
    setting: str
    """The variable that chose it, for messages."""

    def complete(self, messages: Messages, shape: type[R], meter: Meter) -> R:
        """Make one call. Raises `Unavailable` or `InvalidInput`."""


class Caller:
    def __init__(self, provider: Provider, timeout: float, concurrency: int) -> None:
        self._provider, self._timeout = provider, timeout
        self._slots = threading.BoundedSemaphore(concurrency)
        self._lock, self._paused_until = threading.Lock(), -math.inf

    def __call__(self, messages: Messages, shape: type[R], count: Count) -> R:
        deadline = monotonic() + self._timeout
        self._check_pause()
        if not self._slots.acquire(timeout=self._timeout):
            raise Unavailable("The LLM is busy with other calls. Try again later, or raise EVERWAS_LLM_CONCURRENCY.")
        meter, outcome = Meter(), Future[R]()
        # An SDK's time-out applies to each read, and a user's function has none. Only a thread bounds the total.
        threading.Thread(target=self._run, args=(messages, shape, meter, outcome), name="llm", daemon=True).start()
        finished = wait([outcome], deadline - monotonic()).done
        if tokens := meter.close():
            count(*tokens)
        if not finished:
            raise too_slow()
        return outcome.result()

    def _run(self, messages: Messages, shape: type[R], meter: Meter, outcome: Future[R]) -> None:
        try:
            self._check_pause()
            outcome.set_result(self._provider.complete(messages, shape, meter))
        except RateLimited as error:
            with self._lock:
                self._paused_until = max(self._paused_until, monotonic() + error.seconds)
            outcome.set_exception(error)
        except Exception as error:
            outcome.set_exception(error)
        finally:
            self._slots.release()

    def _check_pause(self) -> None:
        if (left := self._paused_until - monotonic()) > 0:
            raise Unavailable(f"The LLM answered 429 and asked for a pause. Try again in {math.ceil(left)} s.")


def _amount(tokens: object) -> int:
    return tokens if isinstance(tokens, int) and 0 < tokens < 2**31 else 0
