"""The client's methods for exports, backups, erasing and the index."""

import json
import os
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from everwas._client.binding import action
from everwas._client.calls import LONG_SECONDS, Call, Steps, ask, body, segment, send
from everwas._client.files import written_whole
from everwas._errors import Unavailable
from everwas._models.custody import Erasable, Erased, EraseInput, ExportKind, Imported, IndexState, Purged, RebuildInput

File = str | os.PathLike[str]


class Custody:
    @action
    def export_to(self, path: File | None, *, scope: str | None = None, kind: ExportKind | None = None) -> Steps[int]:
        """Write an export, whole or not at all, and return its number of lines. With no path, only count them."""
        return _download(Call("GET", "/v1/export", {"scope": scope, "kind": kind}), path)

    @action
    def import_from(self, path: File, *, scope: str | None = None, dry_run: bool = False) -> Steps[Imported]:
        """Add what an export holds and the owner lacks. A dry run only checks the file."""
        return _upload(Call("POST", "/v1/import", {"scope": scope, "dry_run": dry_run or None}), path)

    @action
    def back_up(self, path: File | None) -> Steps[int]:
        """Like `export_to`, for every owner, with their keys. Needs the admin key."""
        return _download(Call("GET", "/v1/backup", key="admin"), path)

    @action
    def restore_backup(self, path: File, *, dry_run: bool = False) -> Steps[Imported]:
        """Add what a backup holds and the instance lacks. Needs the admin key."""
        return _upload(Call("POST", "/v1/restore", {"dry_run": dry_run or None}, key="admin"), path)

    @action
    def erase(
        self,
        type: Erasable,
        id: str,
        *,
        scope: str | None = None,
        dry_run: bool = False,
    ) -> Steps[Erased]:
        """Remove something for good, with all that was derived from it. A session or a scope goes by its name."""
        wanted = body(EraseInput, type=type, id=id, scope=scope, dry_run=dry_run)
        return ask(Erased, Call("POST", "/v1/erase", body=wanted, held=LONG_SECONDS))

    @action
    def erase_owner(self, owner: str, *, dry_run: bool = False) -> Steps[Erased]:
        """Remove all of an owner's data and keys for good. Needs the admin key."""
        path = f"/v1/owners/{segment(owner)}"
        return ask(Erased, Call("DELETE", path, {"dry_run": dry_run or None}, key="admin", held=LONG_SECONDS))

    @action
    def purge(self) -> Steps[Purged]:
        """Remove the bytes of all that has been erased from the data folder now. Needs the admin key."""
        return ask(Purged, Call("POST", "/v1/purge", key="admin", held=LONG_SECONDS))

    @action
    def rebuild_index(
        self, *, batch_size: int | None = None, concurrency: int | None = None, dry_run: bool = False
    ) -> Steps[IndexState]:
        """Start building the vector index again from Neo4j, unless that is under way. Needs the admin key."""
        wanted = body(RebuildInput, batch_size=batch_size, concurrency=concurrency, dry_run=dry_run)
        call = Call("POST", "/v1/index/rebuild", body=wanted, key="admin", held=LONG_SECONDS)
        return ask(IndexState, call)

    @action
    def index_state(self) -> Steps[IndexState]:
        """Which model is in use, and how far a rebuild has come. Needs the admin key."""
        return ask(IndexState, Call("GET", "/v1/index", key="admin"))


def _upload(call: Call, path: File) -> Steps[Imported]:
    return ask(Imported, replace(call, upload=Path(path), held=LONG_SECONDS))


def _download(call: Call, path: File | None) -> Steps[int]:
    with nullcontext() if path is None else written_whole(Path(path)) as file:
        copy = _Copy(file.write if file else len)
        yield from send(replace(call, download=copy.take))
        if not copy.is_whole():
            raise Unavailable("The service stopped before the export was whole, so no file was written. Try again.")
    return copy.lines


class _Copy:
    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write, self._tail, self.lines = write, b"", 0

    def take(self, piece: bytes) -> None:
        self._write(piece)
        self._tail, self.lines = (self._tail + piece[-100:])[-100:], self.lines + piece.count(b"\n")

    def is_whole(self) -> bool:
        return self._tail.endswith(json.dumps({"end": {"lines": self.lines}}, separators=(",", ":")).encode() + b"\n")
