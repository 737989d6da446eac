"""Requests that have yet to reach their service: one file each, named so that they sort in order."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from everwas.user_files import write_private
from everwas_pipelines.transcripts.messages import fingerprint
from everwas_services.hooks import files

MOST_BYTES = 64 << 20
MOST_ITEMS = 5000
_REDACTED = b'{"redacted": true'

Item = dict[str, Any]
"""`service`, `session`, `action` and `body`; `reason` once refused; and, first of all, `redacted` once it is."""


def waiting() -> int:
    """The number of items, for whichever service."""
    return len(queued())


def queued(services: Collection[str] | None = None) -> list[Path]:
    """Oldest first."""
    return _listed("spool", services)


def refused(services: Collection[str] | None = None) -> list[Path]:
    """Those that their service would not take. They stay until the user sends them again or clears them."""
    return _listed("refused", services)


def unredacted() -> list[Path]:
    found = []
    for path in (*queued(), *refused()):
        with suppress(FileNotFoundError), path.open("rb") as file:
            found += [path] if file.read(len(_REDACTED)) != _REDACTED else []
    return found


def full() -> bool:
    paths, size = [*queued(), *refused()], 0
    for path in paths:
        with suppress(FileNotFoundError):
            size += path.stat().st_size
    return len(paths) >= MOST_ITEMS or size >= MOST_BYTES


def add(items: Sequence[Item]) -> None:
    with files.locked("spool"):
        # The clock may be set back.
        first = max([time.time_ns(), *(int(path.name[:20]) + 1 for path in queued()[-1:])])
        for number, item in enumerate(items, first):
            write_private(files.folder("spool") / f"{number:020}-{fingerprint(item['service'])}.json", item)


def set_aside(path: Path, item: Item, reason: str) -> None:
    write_private(files.folder("refused") / path.name, item | {"reason": reason, "failures": 0})


def restore(services: Collection[str] | None) -> None:
    """Put the refused ones back in their places."""
    for path in refused(services):
        files.folder("spool").mkdir(mode=0o700, exist_ok=True)
        path.replace(files.folder("spool") / path.name)


def _listed(name: str, services: Collection[str] | None) -> list[Path]:
    endings = ".json" if services is None else tuple(f"-{fingerprint(each)}.json" for each in services)
    paths = files.folder(name).glob("*.json")
    return sorted((path for path in paths if path.name[:20].isdecimal() and path.name.endswith(endings)), key=str)
