"""Stopping on a signal."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class _Stopped(BaseException):
    pass


@contextmanager
def until_signalled() -> Iterator[ExitStack]:
    """SIGTERM or SIGINT leaves the block, and unwinds the stack."""
    for number in _SIGNALS:
        signal.signal(number, _leave)
    with suppress(_Stopped), ExitStack() as stack:
        yield stack


@contextmanager
def signals_postponed() -> Iterator[None]:
    """For imports within `until_signalled`: one could swallow the signal's exception, and leave no way to stop."""
    came: list[int] = []
    before = {number: signal.signal(number, lambda number, _: came.append(number)) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if came:
        signal.raise_signal(came[0])


def _leave(_: int, __: FrameType | None) -> None:
    """Uvicorn calls this after its own shutdown. A second signal must not cut the clean-up short."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise _Stopped
