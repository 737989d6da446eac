"""Fetches what cannot come in a wheel into the cache, exactly once and with progress."""

import asyncio
import os
import re
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from everwas.errors import Unavailable

_CHANNELS = ["conda-forge"]
_SPACY_SERIES = "3.8"
_SPACY_MODELS = {"en": "en_core_web_sm", "de": "de_core_news_sm"}


@contextmanager
def progress(title: str, growing: Path | None = None) -> Iterator[None]:
    """Report on standard error the time spent, and how much has been written under `growing`.

    A terminal gets one changing line, and a log a line now and then.
    """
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


def spacy_models(cache: Path) -> dict[str, Path]:
    """For each language, a folder that `spacy.load` accepts: from an installed package, else fetched."""
    return {language: _installed_model(name) or _fetch_model(name, cache) for language, name in _SPACY_MODELS.items()}


def install_conda_package(spec: str, scratch: Path, *, destination: Path) -> Path:
    """Install a package of conda-forge and its dependencies under `scratch`, fit to be renamed to `destination`."""
    import rattler

    async def steps() -> None:
        client = rattler.Client.default_client()
        records = await rattler.solve(
            _CHANNELS,
            [spec],
            gateway=rattler.Gateway(scratch / "index", client=client),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            scratch / "prefix",
            alternative_target_prefix=destination,
            cache_dir=scratch / "packages",
            client=client,
            execute_link_scripts=False,
            show_progress=False,
        )

    _run_rattler(steps())
    return scratch / "prefix"


def unpack_conda_package(spec: str, scratch: Path, *, platform: Literal["noarch", "linux-64"] = "noarch") -> Path:
    """Unpack conda-forge's newest match under `scratch`, without its dependencies."""
    import rattler
    from rattler.package_streaming import download_and_extract

    async def steps() -> None:
        client = rattler.Client.default_client()
        gateway = rattler.Gateway(scratch / "index", client=client)
        found = await gateway.query(_CHANNELS, [platform], [spec], recursive=False)
        records = [record for source in found for record in source]
        if not records:
            raise FetchFailed(f"conda-forge has no {spec}")
        newest = max(records, key=lambda record: (record.version, record.build_number))
        await download_and_extract(client, newest.url, scratch / "package", newest.sha256)

    _run_rattler(steps())
    return scratch / "package"


def _megabytes(folder: Path) -> int:
    sizes = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                status = Path(parent, name).lstat()
                sizes[status.st_ino] = status.st_size
    return sum(sizes.values()) // 1_000_000


def _fill(target: Path, fetch: Callable[[Path], Path], what: str) -> None:
    prefix = f".{target.name}.partial-"
    for abandoned in target.parent.glob(f"{prefix}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    # A new name each time, because a killed process can leave a child that is still writing.
    with tempfile.TemporaryDirectory(prefix=prefix, dir=target.parent, ignore_cleanup_errors=True) as scratch:
        with progress(f"Fetching {what}", growing=Path(scratch)):
            finished = fetch(Path(scratch))
        finished.rename(target)


def _installed_model(name: str) -> Path | None:
    # Importing the package would import spaCy.
    spec = find_spec(name)
    return _pipeline_folder(Path(spec.origin).parent, name) if spec and spec.origin else None


def _pipeline_folder(package: Path, name: str) -> Path | None:
    return next((config.parent for config in package.glob(f"{name}-{_SPACY_SERIES}.*/config.cfg")), None)


def _fetch_model(name: str, cache: Path) -> Path:
    def fetch(scratch: Path) -> Path:
        package = unpack_conda_package(f"spacy-model-{name} {_SPACY_SERIES}.*", scratch)
        if found := _pipeline_folder(package / "site-packages" / name, name):
            return found
        raise FetchFailed("the package holds no pipeline")

    return fetch_once(
        cache.absolute() / f"{name}-{_SPACY_SERIES}",
        fetch,
        what=f"spaCy's {name}",
        offline=f"install the wheel of {name} {_SPACY_SERIES} beside Everwas",
    )


def _run_rattler(steps: Coroutine[Any, Any, None]) -> None:
    try:
        asyncio.run(steps)
    except FetchFailed:
        raise
    except Exception as error:  # rattler's errors share no base class
        lines = str(error).strip().splitlines() or [type(error).__name__]
        raise FetchFailed(re.sub(r"^\s*(\d+:|Caused by:)?\s*", "", lines[-1])[:200]) from error
