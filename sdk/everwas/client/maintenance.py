"""The client's methods for exports, backups, erasure, the index, feedback and upkeep."""

import gzip
import io
import json
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Literal

from everwas.client.calls import (
    LONG_SECONDS,
    Call,
    Pages,
    Steps,
    action,
    as_list,
    body,
    fetch_reply,
    listing,
    segment,
    send,
)
from everwas.errors import InvalidInput, Unavailable
from everwas.models.maintenance import (
    Chore,
    Chores,
    ConsolidateInput,
    DecayInput,
    Erasable,
    Erased,
    EraseInput,
    ExpireInput,
    ExportKind,
    Feedback,
    FeedbackInput,
    Imported,
    IndexState,
    JobName,
    Purged,
    RebuildInput,
    SaveInput,
    Schedule,
    ScheduleInput,
    SchedulePage,
    UpkeepReport,
    WeakenInput,
)
from everwas.user_files import atomic_write

_PIECE = 2**18


File = str | os.PathLike[str]


@contextmanager
def written_whole(path: Path) -> Iterator[io.BufferedIOBase]:
    """Give a file for an export, packed if its name ends in .gz. What was at the path stays unless all goes well."""
    path = Path(os.path.realpath(path))
    packed = path.suffix == ".gz"
    if path.exists() and not path.is_file():
        raise InvalidInput(f"{path} is not an ordinary file. Name a file to write.")
    try:
        with atomic_write(path) as file, gzip.GzipFile("", "wb", 3, file) if packed else nullcontext(file) as out:
            yield out
    except OSError as error:
        raise InvalidInput(f"{path} cannot be written ({error.strerror}).") from None


def pieces(path: Path) -> Iterator[bytes]:
    """Yield a file's content, unpacked if it is gzip, whatever its name."""
    try:
        with path.open("rb") as file, gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file as plain:
            yield from iter(partial(plain.read, _PIECE), b"")
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InvalidInput(f"{path} is cut short or damaged. Nothing was changed.") from None
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read ({error.strerror}). Nothing was changed.") from None


class Maintenance:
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
        request = body(EraseInput, type=type, id=id, scope=scope, dry_run=dry_run)
        return fetch_reply(Erased, Call("POST", "/v1/erase", body=request, held=LONG_SECONDS))

    @action
    def erase_owner(self, owner: str, *, dry_run: bool = False) -> Steps[Erased]:
        """Remove all of an owner's data and keys for good. Needs the admin key."""
        path = f"/v1/owners/{segment(owner)}"
        return fetch_reply(Erased, Call("DELETE", path, {"dry_run": dry_run or None}, key="admin", held=LONG_SECONDS))

    @action
    def purge(self) -> Steps[Purged]:
        """Remove the bytes of all that has been erased from the data folder now. Needs the admin key."""
        return fetch_reply(Purged, Call("POST", "/v1/purge", key="admin", held=LONG_SECONDS))

    @action
    def rebuild_index(
        self, *, batch_size: int | None = None, concurrency: int | None = None, dry_run: bool = False
    ) -> Steps[IndexState]:
        """Start building the vector index again from Neo4j, unless that is under way. Needs the admin key."""
        request = body(RebuildInput, batch_size=batch_size, concurrency=concurrency, dry_run=dry_run)
        call = Call("POST", "/v1/index/rebuild", body=request, key="admin", held=LONG_SECONDS)
        return fetch_reply(IndexState, call)

    @action
    def index_state(self) -> Steps[IndexState]:
        """Which model is in use, and how far a rebuild has come. Needs the admin key."""
        return fetch_reply(IndexState, Call("GET", "/v1/index", key="admin"))

    @action
    def feedback(
        self,
        verdict: Literal["good", "bad"],
        ids: Iterable[str] | None = None,
        *,
        search: str | None = None,
        dry_run: bool = False,
    ) -> Steps[Feedback]:
        """On these records, else on the hits of the search with this id, else on those of the key's last."""
        request = body(FeedbackInput, verdict=verdict, ids=as_list(ids), search=search, dry_run=dry_run)
        return fetch_reply(Feedback, Call("POST", "/v1/feedback", body=request))

    @action
    def decay(
        self, *, scope: str | None = None, unused_days: float = 90, min_uses: int = 3, dry_run: bool = False
    ) -> Steps[UpkeepReport]:
        """Archive the memories that have been unused for so long, and recalled fewer times than `min_uses`."""
        return _run_upkeep(
            "decay", body(DecayInput, scope=scope, unused_days=unused_days, min_uses=min_uses, dry_run=dry_run)
        )

    @action
    def consolidate(
        self,
        *,
        scope: str | None = None,
        similarity: float = 0.85,
        decay: bool = True,
        unused_days: float = 90,
        min_uses: int = 3,
        dry_run: bool = False,
    ) -> Steps[UpkeepReport]:
        """Decay, merge the memories that overlap, and list the open conflicts."""
        decaying = {"decay": decay, "unused_days": unused_days, "min_uses": min_uses}
        return _run_upkeep(
            "consolidate", body(ConsolidateInput, scope=scope, similarity=similarity, dry_run=dry_run, **decaying)
        )

    @action
    def weaken(
        self,
        pattern: str | None = None,
        reason: str | None = None,
        *,
        commits: Iterable[Mapping[str, object]] | None = None,
        folder: str | None = None,
        days: float = 7,
        before: str | date | None = None,
        scope: str | None = None,
        dry_run: bool = False,
    ) -> Steps[UpkeepReport]:
        """Rank lower the memories that name something deprecated.

        Each of `commits` has a `message` and an `at`. Or the service reads the last `days` of a registered `folder`.
        """
        about = {"pattern": pattern, "reason": reason, "commits": commits, "folder": folder, "days": folder and days}
        return _run_upkeep("invalidate", body(WeakenInput, before=before, scope=scope, dry_run=dry_run, **about))

    @action
    def expire(
        self, days: float, *, scope: str | None = None, keep_memories: bool = True, dry_run: bool = False
    ) -> Steps[UpkeepReport]:
        """Erase for good the sessions that were last active so many days ago."""
        return _run_upkeep(
            "expire", body(ExpireInput, days=days, scope=scope, keep_memories=keep_memories, dry_run=dry_run)
        )

    @action
    def chores(self) -> Steps[list[Chore]]:
        """How the scheduled backups, reindexing and retention last went. Needs the admin key."""
        reply = yield from fetch_reply(Chores, Call("GET", "/v1/chores", key="admin"))
        return reply.chores

    @action
    def save_export(
        self,
        *,
        scope: str | None = None,
        kind: ExportKind | None = None,
        kept: int | None = None,
        dry_run: bool = False,
    ) -> Steps[UpkeepReport]:
        """Have the service write an export into its own backup folder. `kept` deletes older ones."""
        return _run_upkeep("export", body(SaveInput, scope=scope, kind=kind, kept=kept, dry_run=dry_run))

    @action
    def set_schedule(
        self, name: str, job: JobName, *, every_hours: float, options: Mapping[str, object] | None = None
    ) -> Steps[Schedule]:
        """Have the service run a job as this key, now and at intervals. `options` are the job's own arguments."""
        request = body(ScheduleInput, job=job, every_hours=every_hours, options=options)
        return fetch_reply(Schedule, Call("PUT", f"/v1/schedules/{segment(name)}", body=request))

    @listing
    def schedules(self) -> Pages[Schedule]:
        """The owner's schedules, each with how its last run went."""
        return Pages(Call("GET", "/v1/schedules"), SchedulePage, lambda page: page.schedules)

    @action
    def delete_schedule(self, name: str) -> Steps[None]:
        """Stop running a job."""
        yield from send(Call("DELETE", f"/v1/schedules/{segment(name)}"))


class _Copy:
    """Passes an export on as it arrives, counts its lines, and tells whether its last line came."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write
        self._tail = b""
        self.lines = 0

    def take(self, piece: bytes) -> None:
        self._write(piece)
        self._tail = (self._tail + piece[-100:])[-100:]
        self.lines += piece.count(b"\n")

    def is_whole(self) -> bool:
        return self._tail.endswith(json.dumps({"end": {"lines": self.lines}}, separators=(",", ":")).encode() + b"\n")


def _upload(call: Call, path: File) -> Steps[Imported]:
    return fetch_reply(Imported, replace(call, upload=Path(path), held=LONG_SECONDS))


def _download(call: Call, path: File | None) -> Steps[int]:
    with nullcontext() if path is None else written_whole(Path(path)) as file:
        copy = _Copy(file.write if file else len)
        yield from send(replace(call, download=copy.take))
        if not copy.is_whole():
            raise Unavailable("The service stopped before the export was whole, so no file was written. Try again.")
    return copy.lines


def _run_upkeep(name: JobName, request: bytes) -> Steps[UpkeepReport]:
    return fetch_reply(UpkeepReport, Call("POST", f"/v1/upkeep/{name}", body=request, held=LONG_SECONDS))
