"""The backups and exports that the service keeps in a folder of its own, and keeps free of what is erased."""

import gzip
import json
import logging
import re
import shutil
import threading
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path
from queue import Empty, SimpleQueue

from everwas.client.maintenance import written_whole
from everwas.errors import InvalidInput, NotFound, Unavailable
from everwas.models.maintenance import Action, SaveInput, UpkeepItem, UpkeepReport
from everwas.selection import digest
from everwas_graph.handles import LONGEST_WRITE, Tenant
from everwas_graph.maintenance.erasure import Erasure
from everwas_graph.maintenance.instance import Owners
from everwas_pipelines.exports.lines import Line, decoded, rewritten
from everwas_services.limits import LAST_FREE_BYTES, require_disk_space
from everwas_services.local.folder import write_private
from everwas_services.maintenance import exports
from everwas_services.maintenance.batches import scopes_of
from everwas_services.maintenance.exports import Scrubber, erased_keys_since
from everwas_services.telemetry import loggable, operation

log = logging.getLogger(__name__)

_NAMES = "everwas-????????T??????Z.jsonl.gz"
_LOOK_EVERY_SECONDS, _PATIENCE_SECONDS = 5, 10
_REST_PER_SECOND = 5
"""Scrubbing reads every file, so under steady erasing it takes them together and no more than a sixth of a core."""


class _Unchanged(Exception):
    """Leaves a file as it is."""


class Backups:
    def __init__(self, owners: Owners, folder: Path, scratch: Path) -> None:
        self._owners, self._folder, self._scratch = owners, folder, scratch
        self._exporting, self._progress = threading.Lock(), scratch / "scrubbed.json"
        self._asked: SimpleQueue[threading.Event] = SimpleQueue()
        self._closed = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._watch, name="scrubbing", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    @operation("backup")
    def back_up(self, kept: int) -> None:
        with self._exporting:
            path = _dated(self._folder)
            _keep(path, exports.backup(self._owners, self._scratch, managed=True), _outdated_by(path, kept))

    @operation("upkeep.export")
    def save_export(self, tenant: Tenant, wanted: SaveInput) -> UpkeepReport:
        tenant.access.require_write()
        if wanted.kept:
            tenant.access.require_every_scope("With `kept`, this deletes exports that other keys have made")
        scope = wanted.scope and next(scopes_of(tenant.reader(wanted.scope)), None)
        if wanted.scope is None:
            tenant.access.require_every_scope("With no `scope`, this export is of the whole owner")
        elif scope is None:
            raise NotFound("This key can see no scope of this name, so nothing was written.")
        within = Path(_folder_name(scope) if scope else "all", wanted.kind or "")
        path = _dated(self._exports_of(tenant.access.owner) / within)
        pieces = exports.export(tenant, wanted.scope, wanted.kind, self._scratch)
        with self._exporting:
            old = _outdated_by(path, wanted.kept)
            lines = sum(each.count(b"\n") for each in pieces) if wanted.dry_run else _keep(path, pieces, old)
        done: dict[Path, Action] = {path: "exported"}
        items = [
            UpkeepItem(action=action, id=None, scope=wanted.scope or "*", text=str(file.relative_to(self._folder)))
            for file, action in (done | dict.fromkeys(old, "deleted")).items()
        ]
        counts = Counter(each.action for each in items)
        return UpkeepReport(dry_run=wanted.dry_run, examined=lines, counts=counts, items=items)

    def drop_exports(self, owner: str) -> None:
        with self._exporting:
            shutil.rmtree(self._exports_of(owner), ignore_errors=True)

    def scrub_soon(self) -> None:
        """Call it after an erasure. It waits a few seconds for the files to be scrubbed, which is enough for most."""
        if self._folder.exists():
            self._asked.put(done := threading.Event())
            done.wait(_PATIENCE_SECONDS)

    def scrub(self) -> None:
        """Rewrite each file that holds something which has been erased since the last call."""
        with self._exporting:
            if not self._folder.exists():
                return
            # An erasure can commit after a later one, so the recent ones are remembered by id.
            seen = json.loads(self._progress.read_text()) if self._progress.exists() else {}
            recent = {id: datetime.fromisoformat(at) for id, at in seen.get(str(self._folder), {}).items()}
            since = max(recent.values(), default=datetime.fromtimestamp(0, UTC)) - LONGEST_WRITE
            if not (erasures := self._owners.erasures.since(since, list(recent))):
                return
            try:
                for owner, path in self._files():
                    self._scrub(path, owner, erasures)
                # A crash leaves these. Should another process be writing one, its job fails and is tried again.
                for draft in self._folder.rglob(f".{_NAMES}.*.part"):
                    draft.unlink(missing_ok=True)
                recent |= {each.id: each.at for each in erasures}
                since = max(recent.values()) - LONGEST_WRITE
                kept = {id: at.isoformat() for id, at in recent.items() if at >= since}
                write_private(self._progress, json.dumps({str(self._folder): kept}))
            except (OSError, InvalidInput) as error:
                raise Unavailable(f"What was erased cannot be taken out of {self._folder}. {error}") from error

    def _files(self) -> list[tuple[str, Path]]:
        """Each with its owner, if it is an export."""
        exports = [(name, path) for name in self._owners.names() for path in self._exports_of(name).rglob(_NAMES)]
        return [("", path) for path in self._folder.glob(_NAMES)] + exports

    def _scrub(self, path: Path, owner: str, erasures: Sequence[Erasure]) -> None:
        header = next(_read(path), None)
        if not (header and (keys := erased_keys_since(header[1], erasures))):
            return
        scrubber = Scrubber(self._owners, keys, owner)
        with suppress(_Unchanged), written_whole(path) as file:
            for number, each in enumerate(rewritten(_read(path), scrubber)):
                if number % 1000 == 0:
                    require_disk_space(path.parent, LAST_FREE_BYTES)
                file.write(each)
            if not scrubber.changed:
                raise _Unchanged
        if owner and scrubber.changed and not scrubber.scopes:
            path.unlink()
            # The folder is named for the scope.
            with suppress(OSError):
                for folder in takewhile(lambda each: each != self._folder, path.parents):
                    folder.rmdir()

    def _watch(self) -> None:
        while not self._closed.is_set():
            waiting = []
            with suppress(Empty):
                waiting.append(self._asked.get(timeout=_LOOK_EVERY_SECONDS))
                while True:
                    waiting.append(self._asked.get_nowait())
            began, pause = time.thread_time(), 0.0
            try:
                self.scrub()
            except Exception as error:
                pause = 60
                if not self._closed.is_set():
                    log.warning("Could not scrub the backups. %s", loggable(error))
            for each in waiting:
                each.set()
            self._closed.wait(pause + min(_REST_PER_SECOND * (time.thread_time() - began), 3600))

    def _exports_of(self, owner: str) -> Path:
        return self._folder / "exports" / _folder_name(owner)


def _read(path: Path) -> Iterator[Line]:
    """As far as it can be read. A damaged file is thus scrubbed too, and still lacks its `end`."""
    with suppress(FileNotFoundError, EOFError, ValueError, zlib.error, gzip.BadGzipFile), gzip.open(path) as file:
        yield from decoded(file)


def _folder_name(name: str) -> str:
    """Readable, safe on any file system, and different for every name."""
    return f"{'-'.join(re.findall('[A-Za-z0-9]+', name))[:40] or 'x'}-{digest(name)[:12]}"


def _dated(folder: Path) -> Path:
    return folder / f"everwas-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.jsonl.gz"


def _outdated_by(path: Path, kept: int | None) -> list[Path]:
    return [each for each in sorted({*path.parent.glob(_NAMES), path})[:-kept] if each != path] if kept else []


def _keep(path: Path, pieces: Iterable[bytes], outdated: Iterable[Path]) -> int:
    """Return the number of lines. The outdated files go only once the new one is whole."""
    lines = 0
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with written_whole(path) as file:
            for each in pieces:
                require_disk_space(path.parent)
                file.write(each)
                lines += each.count(b"\n")
        for old in outdated:
            old.unlink(missing_ok=True)
    except (OSError, InvalidInput) as error:
        raise Unavailable(f"A file cannot be kept in {path.parent}. {error}") from error
    return lines
