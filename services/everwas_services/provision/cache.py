"""Filling a folder of the cache exactly once, whoever else is trying and whenever they are killed."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from everwas.errors import Unavailable
from everwas_services.provision.progress import progress


class FetchFailed(Exception):
    """A download did not succeed. The message is the cause, as a phrase."""


def fetch_once(target: Path, fetch: Callable[[Path], Path], *, what: str, offline: str) -> Path:
    """Return `target`, which exists only when it is complete.

    `fetch` gets an empty scratch folder and returns the folder within it that becomes `target`.
    `offline` tells how to do without the download, as a phrase.
    """
    if target.is_dir():
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(target.with_name(f".{target.name}.lock"))
        try:
            held = lock.acquire(timeout=0)
        except Timeout:
            with progress(f"Waiting for another process to fetch {what}"):
                held = lock.acquire()
        with held:
            if not target.is_dir():
                _fill(target, fetch, what)
    except FetchFailed as error:
        raise Unavailable(f"Could not fetch {what} ({error}): check the network, or {offline}.") from error
    except OSError as error:
        raise Unavailable(
            f"Could not store {what} in {target.parent} ({error.strerror or error}): "
            "set EVERWAS_CACHE to a writable folder with free space."
        ) from error
    return target


def _fill(target: Path, fetch: Callable[[Path], Path], what: str) -> None:
    prefix = f".{target.name}.partial-"
    for abandoned in target.parent.glob(f"{prefix}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    # A new name each time, because a killed process can leave a child that is still writing.
    with tempfile.TemporaryDirectory(prefix=prefix, dir=target.parent, ignore_cleanup_errors=True) as scratch:
        with progress(f"Fetching {what}", growing=Path(scratch)):
            finished = fetch(Path(scratch))
        finished.rename(target)
