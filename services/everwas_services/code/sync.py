"""Brings a repository's index into step with its folder, once or on each change, for the CLI and the service alike."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import watchfiles

from everwas.models.code import MAX_FILES, CodeFile, CodeFileInput, CodeInput, CodeReply, CodeSettings, Repository
from everwas_pipelines.code.mentions import sibling_key
from everwas_pipelines.redaction import RULES_VERSION
from everwas_services.code.files import TOOL_FOLDERS, Scan, checksum, is_storable, read_source, scan

_CHARACTERS_A_REQUEST = 500_000
_NOT_SOURCE = "binary or minified"
_RETRY_SECONDS = 10
_RESCAN_SECONDS = 300


@dataclass
class Plan:
    """How a folder differs from its index."""

    scan: Scan
    stored: Mapping[str, CodeFile]
    changed: dict[str, str] = field(default_factory=dict)
    """The checksums of the files to read, by path."""
    unindexed: list[str] = field(default_factory=list)
    """Files of which the index is to know only that they exist."""
    deleted: list[str] = field(default_factory=list)
    unchanged: int = 0

    def is_indexed(self, path: str) -> bool:
        """Whether the index holds this file's text now."""
        return path in self.stored and self.stored[path].state == "indexed"

    @property
    def dropped(self) -> int:
        """How many indexed files will leave the index."""
        return sum(map(self.is_indexed, [*self.unindexed, *self.deleted]))


@dataclass
class SyncResult:
    """What bringing an index up to date did."""

    repository: Repository
    files: Counter[str]
    """How many were added, updated, deleted and unchanged."""
    skipped: Counter[str]
    failures: dict[str, str]
    redacted: Counter[str] = field(default_factory=Counter)


def plan_sync(
    root: Path, options: CodeSettings, stored: Iterable[CodeFile], *, full: bool = False, avoid: Path | None = None
) -> Plan:
    """Compare the folder with the files that its index holds. With `full`, every file counts as changed."""
    plan = Plan(scan(root, options, avoid), {file.path: file for file in stored})
    for path, place in list(plan.scan.files.items()):
        try:
            current = f"{checksum(place)}/{options.max_chunk_characters}/{RULES_VERSION}"
        except FileNotFoundError:
            del plan.scan.files[path]
            continue
        except OSError as error:
            plan.scan.failures[path] = f"it cannot be read ({error.strerror})"
            continue
        if full or path not in plan.stored or plan.stored[path].checksum != current:
            plan.changed[path] = current
        elif plan.is_indexed(path):
            plan.unchanged += 1
        else:
            plan.scan.skipped[_NOT_SOURCE] += 1
    _plan_unscanned_files(root, plan)
    return plan


def sync(
    root: Path,
    request: CodeInput,
    store: Callable[[CodeInput], CodeReply],
    stored: Callable[[str], Iterable[CodeFile]],
    progress: Callable[[int, int], None] = lambda done, total: None,
    avoid: Path | None = None,
) -> SyncResult:
    """Send what has changed in the folder through `store`. `stored` lists a repository's files by its id.

    `request` has no files. It is sent first, which checks the key and tells which options hold.
    """
    repository = store(request).repository
    plan = plan_sync(root, repository.options, stored(repository.id), full=request.full, avoid=avoid)
    files = Counter(unchanged=plan.unchanged, deleted=plan.dropped)
    result = SyncResult(repository, files, plan.scan.skipped, plan.scan.failures)
    done = 0
    for batch in _batches(_read_changed_files(plan, repository.options, result)):
        progress(done, len(plan.changed) + len(plan.unindexed))
        result.redacted.update(store(request.model_copy(update={"files": batch})).redacted)
        done += len(batch)
    for start in range(0, len(plan.deleted), MAX_FILES):
        store(request.model_copy(update={"deleted": plan.deleted[start : start + MAX_FILES]}))
    result.repository = store(request.model_copy(update={"complete": True})).repository
    return result


def watch_folder(root: Path, sync: Callable[[], bool], stop: threading.Event, avoid: Path | None = None) -> None:
    """Call `sync` now, after each change, and every few minutes in case one was missed. False asks for a retry."""
    due = 0.0
    for changed in _watch_ticks(root, stop, avoid):
        if changed or time.monotonic() >= due:
            wait = _RESCAN_SECONDS if sync() else _RETRY_SECONDS
            due = time.monotonic() + wait


def _plan_unscanned_files(root: Path, plan: Plan) -> None:
    """A file that is only passed over must not look deleted. The index hears of it if it otherwise would."""
    found = plan.scan
    sibling_keys = set(map(sibling_key, found.files))
    beside = {path for path in found.passed_over if sibling_key(path) in sibling_keys and is_storable(path)}
    for path in sorted((beside | plan.stored.keys()) - found.files.keys()):
        folders = list(map(str, PurePosixPath(path).parents))
        if any(folder in found.failures for folder in folders):
            continue
        hidden = any(folder in found.passed_over for folder in folders) and os.path.lexists(root / path)
        state = plan.stored[path].state if path in plan.stored else None
        if path in found.passed_over or hidden:
            if state != "skipped":
                plan.unindexed.append(path)
        elif state != "deleted":
            plan.deleted.append(path)


def _read_changed_files(plan: Plan, options: CodeSettings, result: SyncResult) -> Iterator[CodeFileInput]:
    for path, current in plan.changed.items():
        try:
            text = read_source(plan.scan.files[path], options.max_file_bytes)
        except OSError as error:
            result.failures[path] = f"it cannot be read ({error.strerror})"
            continue
        if text is None:
            result.skipped[_NOT_SOURCE] += 1
            result.files["deleted"] += plan.is_indexed(path)
        else:
            result.files["updated" if plan.is_indexed(path) else "added"] += 1
        yield CodeFileInput(path=path, text=text, checksum=current)
    yield from (CodeFileInput(path=path) for path in plan.unindexed)


def _batches(files: Iterable[CodeFileInput]) -> Iterator[list[CodeFileInput]]:
    batch: list[CodeFileInput] = []
    size = 0
    for file in files:
        batch.append(file)
        size += len(file.text or "")
        if size >= _CHARACTERS_A_REQUEST or len(batch) == MAX_FILES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def _watch_ticks(root: Path, stop: threading.Event, avoid: Path | None) -> Iterator[bool]:
    """Whether anything changed, a few times a second. The first is True and comes once the watch is set."""

    def matters(_: watchfiles.Change, path: str) -> bool:
        place = Path(path)
        is_avoided = avoid is not None and place.is_relative_to(avoid)
        return TOOL_FOLDERS.isdisjoint(place.parts[len(root.parts) :]) and not is_avoided

    while not stop.is_set():
        # Where the system has run out of watches, or the folder is away, looking now and then has to do.
        with suppress(OSError, RuntimeError):
            inode = root.stat().st_ino
            is_first = True
            for changes in watchfiles.watch(
                root,
                watch_filter=matters,
                stop_event=stop,
                rust_timeout=300,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            ):
                yield is_first or bool(changes)
                is_first = False
                if root.stat().st_ino != inode or (watchfiles.Change.deleted, str(root)) in changes:
                    break
            continue
        yield True
        stop.wait(_RETRY_SECONDS)
