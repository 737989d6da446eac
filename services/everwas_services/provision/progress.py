"""Progress on standard error: one changing line on a terminal, a line now and then in a log."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def progress(title: str, growing: Path | None = None) -> Iterator[None]:
    """Report the time spent, and how much has been written under `growing`."""
    began, finished, terminal = time.monotonic(), threading.Event(), sys.stderr.isatty()

    def show(state: str, *, last: bool = False) -> None:
        line = f"{title}: {state}"
        sys.stderr.write(f"\r\x1b[K{line}" + "\n" * last if terminal else f"{line}\n")
        sys.stderr.flush()

    def tick() -> None:
        while not finished.wait(0.5 if terminal else 5):
            size = f"{_megabytes(growing)} MB written, " if growing else ""
            show(f"{size}{time.monotonic() - began:.0f} s")

    show("started")
    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    outcome = "stopped"
    try:
        yield
        outcome = "done"
    finally:
        finished.set()
        ticker.join()
        show(f"{outcome} after {time.monotonic() - began:.0f} s", last=True)


def _megabytes(folder: Path) -> int:
    sizes = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                status = Path(parent, name).lstat()
                sizes[status.st_ino] = status.st_size
    return sum(sizes.values()) // 1_000_000
