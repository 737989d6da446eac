"""Where hooks keep their state, and how parallel ones take turns."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from everwas.user_files import state_folder

_KEPT_SECONDS = 90 * 24 * 3600


def folder(name: str = "") -> Path:
    return state_folder() / "hooks" / name


def read(path: Path) -> dict[str, Any]:
    """Empty if it is missing or damaged."""
    try:
        value = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def forget_old_sessions() -> None:
    for path in folder("sessions").glob("*"):
        if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
            path.unlink(missing_ok=True)


@contextmanager
def locked(name: str, *, wait: bool = True) -> Iterator[bool]:
    """Yield whether the lock is held. The system frees it however the process ends."""
    folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder("locks").mkdir(mode=0o700, exist_ok=True)
    descriptor = os.open(folder("locks") / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            held = True
        except BlockingIOError:
            held = False
        yield held
    finally:
        os.close(descriptor)
