"""The `everwas` command: `main` starts it, `app` lists the commands, and each feature has a module.

This module handles Ctrl-C while the others load, so it must import nothing slow.
"""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

INTERRUPTED = 130


@contextmanager
def importing(cleanup: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Leave at once on Ctrl-C. An import may swallow a KeyboardInterrupt, or turn it into an error of its own."""

    def leave(*_: object) -> None:
        cleanup()
        os._exit(INTERRUPTED)

    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
