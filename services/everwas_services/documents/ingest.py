"""Bring collections into line with files: store what is new or changed, and prune what is gone."""

import time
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
from everwas_services.documents.report import Report, printable
from everwas_services.documents.sources import (
    REDACTED,
    Comparison,
    File,
    Source,
    Stored,
    checksum,
    distinct_files,
    file_content,
    find_sources,
    list_stored,
    row_content,
)

# Documents to the service, in batches.


# Well inside the service's limits: a batch is one transaction, and all that an interruption can cost.
BATCH_DOCUMENTS = MAX_DOCUMENTS // 5
BATCH_BYTES = MAX_BODY_BYTES // 32


class Uploader:
    """Sends one collection's documents, keeps the runs that they started, and tells the last what failed."""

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
        size = len(document.model_dump_json().encode())
        if len(self._batch) >= BATCH_DOCUMENTS or self._bytes + size > BATCH_BYTES:
            self.flush()
        self._batch.append((path, document))
        self._bytes += size

    def fail(self, path: Path, name: str, cause: str, part: str = "") -> None:
        """Report a failure to the user, and keep each file's first for the run."""
        self._report.failure(path, cause, part)
        self._failures.setdefault(printable(name)[-1000:], printable(f"{part}: {cause}" if part else cause)[:1000])

    def finish(self) -> None:
        """Send what is left, and then the failures."""
        self.flush()
        run = self.runs[-1].id if self.runs else None
        failures = list(self._failures.items())
        for start in range(0, len(failures), MAX_DOCUMENTS):
            causes = dict(failures[start : start + MAX_DOCUMENTS])
            run = self._client.add_failures(causes, scope=self._scope, collection=self._collection, run=run).id

    def flush(self) -> None:
        batch, self._batch, self._bytes = self._batch, [], 0
        if batch:
            self._send(batch)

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
                self.fail(path, document.origin or path.name, f"the service refused it: {error}", row and f"row {row}")
            return
        self.runs.append(reply.run)
        self._report.redacted.update(reply.redacted)
        for stored in reply.documents:
            self._report.outcome(stored.outcome, self._collection, stored.source_id)


# Waiting until what was stored can be searched.


_POLL_SECONDS = 1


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
    """Wait for the runs, and if asked for the scope's other work too. Work that failed is a failure."""
    with report.stage("Indexing"):
        runs = _wait_for_runs(client, runs, report)
        failed = sum(step.failed for run in runs for step in run.steps.values())
        errors = sorted({error for run in runs for error in run.errors})
        if whole_scope:
            most = 0
            while (status := client.status(scope)).pending:
                most = max(most, status.pending)
                report.progress(most - status.pending, most, "steps", "earlier work")
                time.sleep(_POLL_SECONDS)
            failed, errors = status.failed, status.errors
    if failed:
        cause = f"{failed:,} steps ({'; '.join(errors[:5])}). The documents are stored; run this again to retry"
        report.failure("indexing", cause)


def _wait_for_runs(client: Client, runs: Sequence[Run], report: Report) -> list[Run]:
    total = sum(max((step.total for step in run.steps.values()), default=0) for run in runs)
    left, ended = sum(map(_pending, runs)), []
    for run in runs:
        left -= _pending(run)
        while run.status == "running":
            report.progress(max(0, total - left - _pending(run)), total, "chunks")
            run = client.run(run.id, wait=_POLL_SECONDS)
        ended.append(run)
    return ended


def _pending(run: Run) -> int:
    """Chunks that are not through yet. Each passes every step, so the slowest step tells."""
    return max((step.pending for step in run.steps.values()), default=0)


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
    collections: dict[str, list[Source]] = {}
    for source in find_sources(options.paths, options.collection, options.include, options.exclude):
        collections.setdefault(source.collection, []).append(source)
    files = {name: distinct_files(sources) for name, sources in collections.items()}
    scope = _scope(client, options.scope)
    stored = {name: list_stored(client, scope, name) for name in collections}
    if options.collection is None:
        for name, sources in collections.items():
            Comparison(client, stored[name], options.tags, options.rows).refuse_namesake(sources, files[name])
    report = Report(dry_run=options.dry_run)
    backlog = resume(client, scope, report, dry_run=options.dry_run)
    try:
        runs: list[Run] = []
        for name, sources in collections.items():
            runs += _Sync(client, scope, name, stored[name], options, report).run(sources, files[name])
        if not options.dry_run:
            # A deletion starts no run, so its work is known only to the scope.
            wait(client, scope, runs, report, whole_scope=backlog or report.outcomes["pruned"] > 0)
    except (Unauthorized, Forbidden):
        raise  # The same command would only be refused again.
    except BaseException:
        report.note("stopped early; run the same command again to carry on")
        raise
    finally:
        report.summarise()
    return report


def _scope(client: Client, given: str | None) -> str:
    """The one scope to work in. It is named in every request, as a list that names none covers them all."""
    if given is not None:
        return given
    client.status()  # The service refuses this for a key that must name its scope.
    return DEFAULT_SCOPE


def _check_names(options: Options) -> None:
    """The service would refuse these too, but once for each document."""
    collection = "default" if options.collection is None else options.collection
    checks: list[tuple[str, Any, object]] = [
        ("scope", Name, DEFAULT_SCOPE if options.scope is None else options.scope),
        ("collection", Name, collection),
        ("tag", Tags, list(options.tags)),
    ]
    for option, kind, value in checks:
        try:
            TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            raise InvalidInput(f"--{option} cannot be used. {error.errors()[0]['msg']}.") from None


class _Sync:
    """One collection. Only names and checksums are held; texts pass through a batch at a time."""

    def __init__(
        self,
        client: Client,
        scope: str,
        collection: str,
        stored: Mapping[str, Stored],
        options: Options,
        report: Report,
    ) -> None:
        self._client = client
        self._collection = collection
        self._options = options
        self._report = report
        self._uploader = Uploader(client, scope, collection, report)
        self._stored = stored
        self._found: set[str] = set()
        self._read_in_full: set[str] = set()

    def run(self, sources: Sequence[Source], files: Sequence[File]) -> list[Run]:
        for source in sources:
            self._report.skipped.update(source.skipped)
            for path, cause in source.failures:
                self._uploader.fail(path, path.name, cause)
        with self._report.stage(f"Reading {self._collection}"):
            for number, file in enumerate(files):
                self._report.progress(number, len(files), "files")
                for count, found in enumerate(self._documents(file), 1):
                    self._store(file, found)
                    if count % 100 == 0:
                        self._report.progress(number, len(files), "files", f"row {count:,}")
            if not self._options.dry_run:
                self._uploader.finish()
        self._prune(sources)
        return self._uploader.runs

    def _documents(self, file: File) -> Iterator[DocumentInput]:
        """What the file holds, unless it is known to be unchanged. Its problems go to the report."""
        try:
            content = None if has_rows(file.origin) else file_content(file, self._options.tags)
            if content and self._is_stored(file.origin, file, checksum(content, file)):
                self._found.add(file.origin)
                self._report.outcome("unchanged", self._collection, file.origin)
            else:
                yield from self._read(file, content)
        except InvalidInput as error:
            self._uploader.fail(file.path, file.origin, str(error))
        except OSError as error:
            self._uploader.fail(file.path, file.origin, f"it cannot be read ({error.strerror})")
        except Exception as error:  # A parser's own fault must not cost the other files.
            self._uploader.fail(
                file.path, file.origin, f"the reader stopped at {type(error).__name__}: {str(error)[:200]}"
            )

    def _read(self, file: File, content: str | None) -> Iterator[DocumentInput]:
        documents = bad_rows = 0
        for result in read_file(file.path, file.origin, self._options.rows):
            if isinstance(result, Note):
                self._report.note(f"{file.path}: {result.text}")
            elif isinstance(result, BadRow):
                bad_rows += 1
                self._uploader.fail(file.path, file.origin, result.cause, f"line {result.line}")
            else:
                documents += 1
                result.origin = file.origin
                result.tags = list(dict.fromkeys([*result.tags, *sorted(self._options.tags)]))
                result.checksum = checksum(content or row_content(result), file)
                yield result
        if not bad_rows:
            self._read_in_full.add(file.origin)
            if not documents:
                self._report.skipped["empty"] += 1

    def _is_stored(self, source_id: str, file: File, found: str | None) -> bool:
        stored = self._stored.get(source_id)
        return stored is not None and (stored.origin, checksum(stored.content, file)) == (file.origin, found)

    def _store(self, file: File, document: DocumentInput) -> None:
        source_id, is_new = document.source_id, document.source_id not in self._stored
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

    def _prune(self, sources: Sequence[Source]) -> None:
        missing = [name for name in self._stored if name not in self._found]
        if redacted := [name for name in missing if REDACTED in f"{name} {self._stored[name].origin}"]:
            self._match_redacted(redacted, sources)
        gone = [name for name in missing if name not in self._found and self._is_gone(name, sources)]
        if not self._options.prune:
            if gone:
                self._report.note(f"{self._collection}: --prune would remove {len(gone):,} whose file or row is gone")
            return
        with self._report.stage(f"Pruning {self._collection}"):
            for number, source_id in enumerate(gone):
                self._report.progress(number, len(gone), "documents")
                if not self._options.dry_run:
                    with suppress(NotFound):
                        self._client.delete_document(self._stored[source_id].id)
                self._report.outcome("pruned", self._collection, source_id)

    def _match_redacted(self, names: Sequence[str], sources: Sequence[Source]) -> None:
        """Count as found the documents with redacted names that are still there, or may be in what was not read."""
        # Seldom needed, and slow to import.
        from everwas_graph.documents import document_id
        from everwas_pipelines.redaction import redact

        ids = {document_id(self._stored[names[0]].scope, self._collection, each) for each in self._found}
        unread = {redact(each)[0] for source in sources for each in source.seen - self._read_in_full - self._found}
        for name in names:
            origin = PurePosixPath(self._stored[name].origin or "")
            if self._stored[name].id in ids or unread & {str(each) for each in (origin, *origin.parents)}:
                self._found.add(name)

    def _is_gone(self, source_id: str, sources: Sequence[Source]) -> bool:
        origin = self._stored[source_id].origin
        if origin is None:
            return False
        if origin in self._read_in_full:
            return source_id.startswith(f"{origin}#")
        covered = any(source.covers(origin) for source in sources)
        return covered and not any(source.may_hold(origin) for source in sources)
