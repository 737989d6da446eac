"""The data folder: its lock, the secrets kept in it, and the note that says it is being served."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from everwas.discovery import Instance, as_json
from everwas.errors import InvalidInput, Unavailable


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder, making it if need be. The system frees the lock however the process ends."""
    lock = FileLock(folder / "lock")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise Unavailable(
            f"Another Everwas is using the data folder {folder}: stop it, or choose another with --data."
        ) from None
    except OSError as error:
        raise InvalidInput(
            f"The data folder {folder} cannot be used ({error.strerror}): choose another with --data."
        ) from None
    try:
        yield
    finally:
        lock.release()


def read_or_create(path: Path, make: Callable[[], str]) -> str:
    """The value in a private file, which is made at the first call."""
    if not (path.exists() and path.read_text().strip()):
        write_private(path, make() + "\n")
    return path.read_text().strip()


@contextmanager
def announced(instance: Instance) -> Iterator[None]:
    # With no writable home, as in some containers, clients are simply given EVERWAS_URL.
    with suppress(OSError):
        instance.announcement.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(instance.announcement, as_json(instance))
    try:
        yield
    finally:
        with suppress(OSError):
            instance.announcement.unlink()


def write_private(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.new")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
