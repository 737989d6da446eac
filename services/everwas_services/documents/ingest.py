"""What `everwas ingest` does: store the files that are new or changed, prune what is gone, and wait for the index.

It runs in the command's process, as a client of the API.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import TypeAdapter, ValidationError

from everwas import Client
from everwas.errors import EverwasError, Forbidden, InvalidInput, NotFound, Unauthorized, Unavailable
from everwas.models.base import Name, Tags
from everwas.models.documents import MAX_BODY_BYTES, MAX_DOCUMENTS, DocumentInput, Run
from everwas.selection import DEFAULT_SCOPE
from everwas_pipelines.readers.files import has_rows, read_file
from everwas_pipelines.readers.results import BadRow, Note, RowOptions
from everwas_services.documents.edits import RowEdits
from everwas_services.documents.report import Report, printable
from everwas_services.documents.sources import File, Source, distinct_files, find_sources, is_gone
from everwas_services.documents.stored import (
    REDACTED,
    FolderCheck,
    StoredDocument,
    checksum,
    hash_file,
    hash_row,
    list_stored,
)

# Well inside the service's limits: a batch is one transaction, and all that an interruption can cost.
BATCH_DOCUMENTS = MAX_DOCUMENTS // 5
BATCH_BYTES = MAX_BODY_BYTES // 32

_POLL_SECONDS = 1


@dataclass(frozen=True)
class Options:
    """What to ingest, where to, and how."""

    paths: Sequence[str]
    scope: str | None = None
    collection: str | None = None
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    tags: Sequence[str] = ()
    rows: RowOptions = field(default_factory=RowOptions)
    dry_run: bool = False
    prune: bool = False


def ingest(client: Client, options: Options) -> Report:
    """Ingest, wait until the documents can be searched, and print a summary, even if stopped half way."""
    _check_names(options)
    collections: dict[str, list[Source]] = defaultdict(list)
    for source in find_sources(options.paths, options.collection, options.include, options.exclude):
        collections[source.collection].append(source)
    files = {name: distinct_files(sources) for name, sources in collections.items()}
    scope = _resolve_scope(client, options.scope)
    stored = {name: list_stored(client, scope, name) for name in collections}
    if options.collection is None:
        for name, sources in collections.items():
            FolderCheck(client, stored[name], options.tags, options.rows).require_same_folder(sources, files[name])
    report = Report(dry_run=options.dry_run)
    has_backlog = resume(client, scope, report, dry_run=options.dry_run)
    try:
        runs: list[Run] = []
        for name, sources in collections.items():
            runs += _CollectionSync(client, scope, name, stored[name], options, report).run(sources, files[name])
        if not options.dry_run:
            # A deletion starts no run, so its work is known only to the scope.
            wait(client, scope, runs, report, whole_scope=has_backlog or report.outcomes["pruned"] > 0)
    except (Unauthorized, Forbidden):
        raise  # The same command would only be refused again.
    except BaseException:
        report.note("stopped early; run the same command again to carry on")
        raise
    finally:
        report.summarise()
    return report


def resume(client: Client, scope: str, report: Report, *, dry_run: bool) -> bool:
    """Retry the scope's failed work. True if it has work left from before, which no new run will cover."""
    status = client.status(scope)
    if status.failed:
        action = "a real run would retry them" if dry_run else "retrying them"
        report.note(f"{status.failed:,} indexing steps failed earlier ({'; '.join(status.errors)}); {action}")
    if not dry_run:
        # Sent even with nothing to retry: a key that may not write is refused here, before any file is read.
        client.retry(scope)
    return bool(status.pending or status.failed)


def wait(client: Client, scope: str, runs: Sequence[Run], report: Report, *, whole_scope: bool) -> None:
    """Wait for the runs, and if asked for the scope's other work too. Work that failed is reported as a failure."""
    with report.stage("Indexing"):
        runs = _wait_for_runs(client, runs, report)
        failed = sum(step.failed for run in runs for step in run.steps.values())
        errors = sorted({error for run in runs for error in run.errors})
        if whole_scope:
            status = client.status(scope)
            most_pending = 0
            while status.pending:
                most_pending = max(most_pending, status.pending)
                report.progress(most_pending - status.pending, most_pending, "steps", "earlier work")
                time.sleep(_POLL_SECONDS)
                status = client.status(scope)
            failed = status.failed
            errors = status.errors
    if failed:
        cause = f"{failed:,} steps ({'; '.join(errors[:5])}). The documents are stored; run this again to retry"
        report.failure("indexing", cause)


class Uploader:
    """Sends one collection's documents in batches, and keeps the runs that they started."""

    def __init__(self, client: Client, scope: str, collection: str, report: Report) -> None:
        self.runs: list[Run] = []
        self._client = client
        self._scope = scope
        self._collection = collection
        self._report = report
        self._batch: list[tuple[Path, DocumentInput]] = []
        self._bytes = 0
        self._failures: dict[str, str] = {}

    def add(self, path: Path, document: DocumentInput) -> None:
        """Queue a document. It is sent with a later one, or by `flush`."""
        size = len(document.model_dump_json().encode())
        if len(self._batch) >= BATCH_DOCUMENTS or self._bytes + size > BATCH_BYTES:
            self.flush()
        self._batch.append((path, document))
        self._bytes += size

    def fail(self, path: Path, name: str, cause: str, part: str = "") -> None:
        """Report a failure to the user, and keep each file's first for the run."""
        self._report.failure(path, cause, part)
        self._failures.setdefault(printable(name)[-1000:], printable(f"{part}: {cause}" if part else cause)[:1000])

    def flush(self) -> None:
        """Send the queued documents."""
        batch = self._batch
        self._batch = []
        self._bytes = 0
        if batch:
            self._send(batch)

    def finish(self) -> None:
        """Send what is left, and add the failures to the last run."""
        self.flush()
        run = self.runs[-1].id if self.runs else None
        failures = list(self._failures.items())
        for start in range(0, len(failures), MAX_DOCUMENTS):
            causes = dict(failures[start : start + MAX_DOCUMENTS])
            run = self._client.add_failures(causes, scope=self._scope, collection=self._collection, run=run).id

    def _send(self, batch: list[tuple[Path, DocumentInput]]) -> None:
        """A refused batch is halved until the documents at fault stand alone."""
        documents = [document for _, document in batch]
        try:
            reply = self._client.add_documents(documents, scope=self._scope, collection=self._collection)
        except (Unauthorized, Forbidden, Unavailable):
            raise
        except EverwasError as error:
            if len(batch) > 1:
                self._send(batch[: len(batch) // 2])
                self._send(batch[len(batch) // 2 :])
            else:
                path, document = batch[0]
                row = document.source_id.removeprefix(document.origin or "")
                part = f"row {row}" if row else ""
                self.fail(path, document.origin or path.name, f"the service refused it: {error}", part)
            return
        self.runs.append(reply.run)
        self._report.redacted.update(reply.redacted)
        for stored in reply.documents:
            self._report.outcome(stored.outcome, self._collection, stored.source_id)


@dataclass
class _RowCounts:
    """What one file held this time."""

    read: int = 0
    bad: int = 0


class _CollectionSync:
    """Brings one collection into line with its files. Only names and checksums are held in memory."""

    def __init__(
        self,
        client: Client,
        scope: str,
        collection: str,
        stored: Mapping[str, StoredDocument],
        options: Options,
        report: Report,
    ) -> None:
        self._client = client
        self._collection = collection
        self._options = options
        self._report = report
        self._uploader = Uploader(client, scope, collection, report)
        self._stored = dict(stored)
        self._names_by_origin: dict[str | None, list[str]] = defaultdict(list)
        for name, document in stored.items():
            self._names_by_origin[document.origin].append(name)
        self._found: set[str] = set()
        """The source ids that the files still hold."""
        self._read_in_full: set[str] = set()
        """The origins of the files that were read without an error."""

    def run(self, sources: Sequence[Source], files: Sequence[File]) -> list[Run]:
        """Returns the runs that index what was sent."""
        for source in sources:
            self._report.skipped.update(source.skipped)
            for path, cause in source.failures:
                self._uploader.fail(path, path.name, cause)
        with self._report.stage(f"Reading {self._collection}"):
            for number, file in enumerate(files):
                self._report.progress(number, len(files), "files")
                counts = _RowCounts()
                edits = RowEdits({name: self._stored[name] for name in self._names_by_origin[file.origin]})
                for document in self._changed_documents(file, counts):
                    edits.see(document)
                    self._store(file, document)
                    if counts.read % 100 == 0:
                        self._report.progress(number, len(files), "files", f"row {counts.read:,}")
                if counts.read:
                    self._remove_edited_rows(file, edits)
            if not self._options.dry_run:
                self._uploader.finish()
        self._prune(sources)
        return self._uploader.runs

    def _changed_documents(self, file: File, counts: _RowCounts) -> Iterator[DocumentInput]:
        """What the file holds, unless it is known to be unchanged. Its problems go to the report."""
        try:
            content = None if has_rows(file.origin) else hash_file(file, self._options.tags)
            if content and self._is_stored(file.origin, file, checksum(content, file)):
                self._found.add(file.origin)
                self._report.outcome("unchanged", self._collection, file.origin)
            else:
                yield from self._read(file, content, counts)
            return
        except InvalidInput as error:
            cause = str(error)
        except OSError as error:
            cause = f"it cannot be read ({error.strerror})"
        except Exception as error:  # A parser's own fault must not cost the other files.
            cause = f"the reader stopped at {type(error).__name__}: {str(error)[:200]}"
        counts.bad += 1
        self._uploader.fail(file.path, file.origin, cause)
        if file.origin in self._stored:
            self._report.note(f"{file.path}: what was stored for it earlier can still be found, until you delete it")

    def _read(self, file: File, content: str | None, counts: _RowCounts) -> Iterator[DocumentInput]:
        for result in read_file(file.path, file.origin, self._options.rows):
            if isinstance(result, Note):
                self._report.note(f"{file.path}: {result.text}")
            elif isinstance(result, BadRow):
                counts.bad += 1
                self._uploader.fail(file.path, file.origin, result.cause, f"{result.unit} {result.line}")
            else:
                counts.read += 1
                result.origin = file.origin
                result.tags = list(dict.fromkeys([*result.tags, *sorted(self._options.tags)]))
                result.checksum = checksum(content or hash_row(result), file)
                yield result
        if not counts.bad:
            self._read_in_full.add(file.origin)
            if not counts.read:
                self._report.skipped["empty"] += 1

    def _is_stored(self, source_id: str, file: File, current_checksum: str | None) -> bool:
        stored = self._stored.get(source_id)
        if stored is None or stored.origin != file.origin:
            return False
        return checksum(stored.content, file) == current_checksum

    def _store(self, file: File, document: DocumentInput) -> None:
        source_id = document.source_id
        is_new = source_id not in self._stored
        if source_id in self._found:
            self._uploader.fail(file.path, file.origin, f"another file or row is already named {source_id!r}")
        elif self._is_stored(source_id, file, document.checksum):
            self._report.outcome("unchanged", self._collection, source_id)
        elif is_new and not document.text.strip():
            self._report.skipped["empty"] += 1
        elif self._options.dry_run:
            self._report.outcome("created" if is_new else "updated", self._collection, source_id)
        else:
            self._uploader.add(file.path, document)
        self._found.add(source_id)

    def _remove_edited_rows(self, file: File, edits: RowEdits) -> None:
        """Delete the earlier versions of the rows that an edit has renamed.

        The last new row is still queued at this point. After an interruption, the next run therefore comes here too.
        """
        replaced = edits.replaced(lambda row: self._client.document(row.id).text)
        # JSON that was stored as one document may have become rows.
        was_one_document = file.origin in self._names_by_origin[file.origin] and file.origin not in self._found
        if was_one_document and file.origin in self._read_in_full:
            replaced.append(file.origin)
        if replaced:
            self._report.note(f"{file.path}: its new rows replace {len(replaced):,} that had no id")
        for name in replaced:
            self._delete(name)

    def _prune(self, sources: Sequence[Source]) -> None:
        self._find_redacted_names(sources)
        gone = [name for name in self._stored if name not in self._found and self._is_gone(name, sources)]
        if not self._options.prune:
            if gone:
                self._report.note(f"{self._collection}: --prune would remove {len(gone):,} whose file or row is gone")
            return
        with self._report.stage(f"Pruning {self._collection}"):
            for number, name in enumerate(gone):
                self._report.progress(number, len(gone), "documents")
                self._delete(name)

    def _delete(self, name: str) -> None:
        document = self._stored.pop(name)
        if not self._options.dry_run:
            with suppress(NotFound):
                self._client.delete_document(document.id)
        self._report.outcome("pruned", self._collection, name)

    def _find_redacted_names(self, sources: Sequence[Source]) -> None:
        """Count as found the documents with redacted names that are still there, or may be in what was not read."""
        redacted = {
            name: document
            for name, document in self._stored.items()
            if name not in self._found and REDACTED in f"{name} {document.origin}"
        }
        if not redacted:
            return
        # Seldom needed, and slow to import.
        from everwas_graph.documents import document_id
        from everwas_pipelines.redaction import redact

        # The service's own name for the scope, which differs from an alias.
        scope = next(iter(redacted.values())).scope
        found_ids = {document_id(scope, self._collection, name) for name in self._found}
        seen = {origin for source in sources for origin in source.seen}
        unread = {redact(origin)[0] for origin in seen - self._read_in_full - self._found}
        for name, document in redacted.items():
            origin = PurePosixPath(document.origin or "")
            if document.id in found_ids or any(str(path) in unread for path in (origin, *origin.parents)):
                self._found.add(name)

    def _is_gone(self, name: str, sources: Sequence[Source]) -> bool:
        origin = self._stored[name].origin
        if origin is None:
            return False
        if origin in self._read_in_full:
            return name == origin or name.startswith(f"{origin}#")
        return is_gone(origin, sources)


def _check_names(options: Options) -> None:
    """The service would refuse these too, but once for each document."""
    checks: list[tuple[str, Any, object]] = [
        ("scope", Name, options.scope),
        ("collection", Name, options.collection),
        ("tag", Tags, list(options.tags)),
    ]
    for option, kind, value in checks:
        try:
            if value is not None:
                TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            raise InvalidInput(f"--{option} cannot be used. {error.errors()[0]['msg']}.") from None


def _resolve_scope(client: Client, scope: str | None) -> str:
    """The one scope to work in. It is named in every request, as a list that names none covers them all."""
    if scope is not None:
        return scope
    client.status()  # The service refuses this for a key that must name its scope.
    return DEFAULT_SCOPE


def _wait_for_runs(client: Client, runs: Sequence[Run], report: Report) -> list[Run]:
    """Returns the runs as they ended."""
    total = sum(max((step.total for step in run.steps.values()), default=0) for run in runs)
    in_later_runs = sum(map(_pending_chunks, runs))
    ended = []
    for run in runs:
        in_later_runs -= _pending_chunks(run)
        while run.status == "running":
            report.progress(max(0, total - in_later_runs - _pending_chunks(run)), total, "chunks")
            run = client.run(run.id, wait=_POLL_SECONDS)
        ended.append(run)
    return ended


def _pending_chunks(run: Run) -> int:
    """Each chunk passes every step, so the slowest step tells."""
    return max((step.pending for step in run.steps.values()), default=0)
