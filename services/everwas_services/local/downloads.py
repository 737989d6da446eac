"""Fetches what cannot come in a wheel into the cache, exactly once and with progress."""

import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout

from everwas.errors import Unavailable

# Progress on standard error: one changing line on a terminal, a line now and then in a log.


@contextmanager
def progress(title: str, growing: Path | None = None) -> Iterator[None]:
    """Report the time spent, and how much has been written under `growing`."""
    began = time.monotonic()
    finished = threading.Event()
    terminal = sys.stderr.isatty()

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


# Filling a folder of the cache exactly once, whoever else is trying and whenever they are killed.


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


# spaCy's English and German pipelines.


_SERIES = "3.8"
_MODELS = {"en": "en_core_web_sm", "de": "de_core_news_sm"}


def spacy_models(cache: Path) -> dict[str, Path]:
    """For each language, a folder that `spacy.load` accepts: from an installed package, else fetched."""
    return {language: _installed(name) or _fetched(name, cache) for language, name in _MODELS.items()}


def _installed(name: str) -> Path | None:
    # Importing the package would import spaCy.
    spec = find_spec(name)
    return _pipeline(Path(spec.origin).parent, name) if spec and spec.origin else None


def _pipeline(package: Path, name: str) -> Path | None:
    return next((config.parent for config in package.glob(f"{name}-{_SERIES}.*/config.cfg")), None)


def _fetched(name: str, cache: Path) -> Path:
    def fetch(scratch: Path) -> Path:
        from everwas_services.local import conda

        package = conda.unpack(f"spacy-model-{name} {_SERIES}.*", scratch)
        if found := _pipeline(package / "site-packages" / name, name):
            return found
        raise FetchFailed("the package holds no pipeline")

    return fetch_once(
        cache.absolute() / f"{name}-{_SERIES}",
        fetch,
        what=f"spaCy's {name}",
        offline=f"install the wheel of {name} {_SERIES} beside Everwas",
    )
