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
from everwas.user_files import write_private_text
from everwas_graph.handles import LONGEST_WRITE, Tenant
from everwas_graph.maintenance.erasure_log import Erasure
from everwas_graph.maintenance.exports import Line
from everwas_graph.maintenance.instance import Owners
from everwas_graph.scopes import scope_names
from everwas_services.limits import LAST_FREE_BYTES, require_disk_space
from everwas_services.maintenance import exports
from everwas_services.maintenance.export_format import decode, encode, rewrite
from everwas_services.telemetry import loggable, operation

log = logging.getLogger(__name__)

_FILE_PATTERN = "everwas-????????T??????Z.jsonl.gz"
_POLL_SECONDS = 5
_RETRY_SECONDS = 60
_REPLY_WAIT_SECONDS = 10
_REST_PER_CPU_SECOND = 5
"""Scrubbing reads every file, so under steady erasing it takes them together and no more than a sixth of a core."""
_LONGEST_REST_SECONDS = 3600


class Backups:
    """Writes the service's own files. Once started, it scrubs each erasure out of them in the background."""

    def __init__(self, owners: Owners, folder: Path, scratch: Path) -> None:
        self._owners = owners
        self._folder = folder
        self._scratch = scratch
        self._progress_file = scratch / "scrubbed.json"
        self._writing = threading.Lock()
        self._waiting: SimpleQueue[threading.Event] = SimpleQueue()
        self._closed = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._watch, name="scrubbing", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    @operation("backup")
    def back_up(self, kept: int) -> None:
        """Write a backup, and then delete all but the `kept` newest."""
        with self._writing:
            path = _new_file_in(self._folder)
            _save(path, exports.backup(self._owners, self._scratch, managed=True), _outdated_by(path, kept))

    @operation("upkeep.export")
    def save_export(self, tenant: Tenant, request: SaveInput) -> UpkeepReport:
        """Write an export into the owner's folder, and report that file and those that it replaces."""
        tenant.access.require_write()
        if request.kept:
            tenant.access.require_every_scope("With `kept`, this deletes exports that other keys have made")
        folder = self._exports_of(tenant.access.owner) / _scope_folder(tenant, request.scope) / (request.kind or "")
        path = _new_file_in(folder)
        pieces = exports.export(tenant, request.scope, request.kind, self._scratch)
        with self._writing:
            outdated = _outdated_by(path, request.kept)
            lines = sum(piece.count(b"\n") for piece in pieces) if request.dry_run else _save(path, pieces, outdated)
        actions: dict[Path, Action] = {path: "exported", **dict.fromkeys(outdated, "deleted")}
        items = [
            UpkeepItem(action=action, id=None, scope=request.scope or "*", text=str(file.relative_to(self._folder)))
            for file, action in actions.items()
        ]
        return UpkeepReport(dry_run=request.dry_run, examined=lines, counts=Counter(actions.values()), items=items)

    def drop_exports(self, owner: str) -> None:
        with self._writing:
            shutil.rmtree(self._exports_of(owner), ignore_errors=True)

    def scrub_and_wait(self) -> None:
        """Have the files scrubbed now, and wait a few seconds for that, which is enough for most."""
        if self._folder.exists():
            done = threading.Event()
            self._waiting.put(done)
            done.wait(_REPLY_WAIT_SECONDS)

    def scrub(self) -> None:
        """Rewrite each file that holds something which has been erased since the last call."""
        with self._writing:
            if not self._folder.exists():
                return
            scrubbed = self._read_progress()
            erasures = self._owners.erasures.since(_window_start(scrubbed), list(scrubbed))
            if not erasures:
                return
            try:
                for owner, path in self._files():
                    self._scrub_file(path, owner, erasures)
                # A crash leaves these. Should another process be writing one, its job fails and is tried again.
                for draft in self._folder.rglob(f".{_FILE_PATTERN}.*.part"):
                    draft.unlink(missing_ok=True)
                self._write_progress(scrubbed | {erasure.id: erasure.at for erasure in erasures})
            except (OSError, InvalidInput) as error:
                raise Unavailable(f"What was erased cannot be taken out of {self._folder}. {error}") from error

    def _read_progress(self) -> dict[str, datetime]:
        """Return the times of the latest erasures that have been scrubbed, by id."""
        by_folder = json.loads(self._progress_file.read_text()) if self._progress_file.exists() else {}
        return {id: datetime.fromisoformat(at) for id, at in by_folder.get(str(self._folder), {}).items()}

    def _write_progress(self, scrubbed: dict[str, datetime]) -> None:
        start = _window_start(scrubbed)
        recent = {id: at.isoformat() for id, at in scrubbed.items() if at >= start}
        write_private_text(self._progress_file, json.dumps({str(self._folder): recent}))

    def _files(self) -> list[tuple[str, Path]]:
        """Return each file with its owner, which for a backup is empty."""
        files = [("", path) for path in self._folder.glob(_FILE_PATTERN)]
        for owner in self._owners.names():
            files += [(owner, path) for path in self._exports_of(owner).rglob(_FILE_PATTERN)]
        return files

    def _scrub_file(self, path: Path, owner: str, erasures: Sequence[Erasure]) -> None:
        header = next(_read(path), None)
        if header is None:
            return
        scrubber = exports.Scrubber(self._owners, erasures, datetime.fromisoformat(header.fields["made_at"]), owner)
        if not scrubber.erased_keys:
            return
        with suppress(_Unchanged), written_whole(path) as file:
            for number, line in enumerate(rewrite(_read(path), scrubber)):
                if number % 1000 == 0:
                    require_disk_space(path.parent, LAST_FREE_BYTES)
                file.write(encode(line))
            if not scrubber.changed:
                raise _Unchanged
        if owner and scrubber.changed and not scrubber.scopes_left:
            path.unlink()
            # The folder is named for the scope.
            with suppress(OSError):
                for folder in takewhile(lambda parent: parent != self._folder, path.parents):
                    folder.rmdir()

    def _watch(self) -> None:
        while not self._closed.is_set():
            waiting = []
            with suppress(Empty):
                waiting.append(self._waiting.get(timeout=_POLL_SECONDS))
                while True:
                    waiting.append(self._waiting.get_nowait())
            began = time.thread_time()
            pause = 0
            try:
                self.scrub()
            except Exception as error:
                pause = _RETRY_SECONDS
                if not self._closed.is_set():
                    log.warning("Could not scrub the backups. %s", loggable(error))
            for done in waiting:
                done.set()
            rest = _REST_PER_CPU_SECOND * (time.thread_time() - began)
            self._closed.wait(pause + min(rest, _LONGEST_REST_SECONDS))

    def _exports_of(self, owner: str) -> Path:
        return self._folder / "exports" / _folder_name(owner)


class _Unchanged(Exception):
    """Leaves a file that is being rewritten as it was."""


def _window_start(scrubbed: dict[str, datetime]) -> datetime:
    """Return the earliest time that an erasure not yet seen can have, as one can commit after a later one."""
    return max(scrubbed.values(), default=datetime.fromtimestamp(0, UTC)) - LONGEST_WRITE


def _read(path: Path) -> Iterator[Line]:
    """Yield a file's lines as far as they can be read. So a damaged file is scrubbed too, and still lacks its `end`."""
    with suppress(FileNotFoundError, EOFError, ValueError, zlib.error, gzip.BadGzipFile), gzip.open(path) as file:
        yield from (decode(text) for text in file if text.strip())


def _scope_folder(tenant: Tenant, scope: str | None) -> str:
    if scope is None:
        tenant.access.require_every_scope("With no `scope`, this export is of the whole owner")
        return "all"
    stored_name = next(scope_names(tenant.reader(scope)), None)
    if stored_name is None:
        raise NotFound("This key can see no scope of this name, so nothing was written.")
    return _folder_name(stored_name)


def _folder_name(name: str) -> str:
    """Return a name that is readable, safe on any file system, and different for every `name`."""
    readable = "-".join(re.findall("[A-Za-z0-9]+", name))[:40]
    return f"{readable or 'x'}-{digest(name)[:12]}"


def _new_file_in(folder: Path) -> Path:
    return folder / f"everwas-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.jsonl.gz"


def _outdated_by(path: Path, kept: int | None) -> list[Path]:
    """Return the files beside a new one that are not among the `kept` newest."""
    if not kept:
        return []
    oldest_first = sorted({*path.parent.glob(_FILE_PATTERN), path})
    return [file for file in oldest_first[:-kept] if file != path]


def _save(path: Path, pieces: Iterable[bytes], outdated: Iterable[Path]) -> int:
    """Write a file, and return its number of lines. The outdated files go only once it is whole."""
    lines = 0
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with written_whole(path) as file:
            for piece in pieces:
                require_disk_space(path.parent)
                file.write(piece)
                lines += piece.count(b"\n")
        for old in outdated:
            old.unlink(missing_ok=True)
    except (OSError, InvalidInput) as error:
        raise Unavailable(f"A file cannot be kept in {path.parent}. {error}") from error
    return lines
