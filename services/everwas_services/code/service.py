"""Stores the source files that it is sent, and reports on repositories."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from everwas.errors import EverwasError, InvalidInput, NotFound, Unavailable
from everwas.models.code import (
    CodeFileInput,
    CodeFilePage,
    CodeInput,
    CodeReply,
    CodeSettings,
    Repository,
    RepositoryPage,
)
from everwas.selection import digest
from everwas_graph import code, jobs
from everwas_graph.code import FileDraft
from everwas_graph.cypher import to_time
from everwas_graph.database import Row
from everwas_graph.handles import Tenant
from everwas_graph.records import Draft
from everwas_pipelines.code.chunks import Chunked, CodeChunk, chunk_file
from everwas_pipelines.code.mentions import sibling_key
from everwas_services.code.files import check_globs
from everwas_services.models.child_process import ChildProcess
from everwas_services.models.embeddings import EmbeddingSpaces
from everwas_services.paging import Paging
from everwas_services.records.redaction import Redactor
from everwas_services.records.write import Write, write
from everwas_services.telemetry import loggable

log = logging.getLogger(__name__)

_PARSE_SECONDS = 20
_MAX_CHUNKS = 20_000
# A transaction holds up every other write to its scope, so each is kept small.
_CHUNKS_PER_TRANSACTION = 1000
_FILES_PER_TRANSACTION = 100


class Parsers:
    """Chunks files in a child process, since a parser written in C can crash or hang."""

    def __init__(self, chunker: str = "everwas_pipelines.code.chunks:Chunker") -> None:
        self._child = ChildProcess(chunker, ())

    def chunk(self, path: str, text: str, size: int) -> Chunked:
        """Redact a file and chunk it. One that defeats the parser is split as plain text."""
        try:
            chunked: Chunked = self._child.call("chunk", path, text, size, seconds=_PARSE_SECONDS)
        except Unavailable:
            raise
        except EverwasError as error:
            log.warning("Splitting a file as plain text. %s", loggable(error))
            return chunk_file(path, text, size)
        return chunked

    def close(self) -> None:
        self._child.close()


def repository_id(scope: str, name: str) -> str:
    return digest("repository", scope, name)


@dataclass(frozen=True)
class CodeService:
    """The repositories that callers send, or that the service reads from its own folders."""

    parsers: Parsers
    defaults: CodeSettings
    spaces: EmbeddingSpaces
    watched: set[tuple[str, str]] = field(default_factory=set)
    """The owners and ids of the repositories that this process is keeping up to date."""

    def store(self, tenant: Tenant, request: CodeInput) -> CodeReply:
        """Store, replace or delete files. Each is atomic, so a batch that is cut short can simply be sent again."""
        writer = tenant.writer(request.scope)
        check_globs(request.options)
        options = request.options.model_dump(exclude_none=True)
        id = repository_id(writer.scope, request.repository)
        redactor = Redactor()
        drafts = self._drafts(tenant, id, request, redactor) if request.files else []

        def store(part: _Part, complete: bool, tx: Write) -> None:
            code.put_repository(tx, id, request.repository, options, complete=complete)
            if part.files:
                _replace_files(tx, id, part.files, reindex=request.full)
            if part.deleted:
                code.delete_files(tx, id, part.deleted)

        parts = list(_parts(drafts, request.deleted)) or [_Part()]
        for number, part in enumerate(parts, 1):
            write(writer, partial(store, part, request.complete and number == len(parts)), redactor)
        return CodeReply(repository=self.get(tenant, id), redacted=redactor.found)

    def get(self, tenant: Tenant, id: str) -> Repository:
        """Return a repository, with its counts and how stale it is."""
        row = code.repository(tenant.by_id(), id)
        if row is None:
            raise NotFound("This key can see no repository with this id. List them with `everwas code status`.")
        return self._status(tenant, row)

    def list_repositories(self, tenant: Tenant, scope: str | None, paging: Paging) -> RepositoryPage:
        fetch = partial(code.repositories, tenant.reader(scope))
        rows, cursor = paging.page(fetch, lambda row: [row["scope"], row["name"]])
        return RepositoryPage(repositories=[self._status(tenant, row) for row in rows], next_cursor=cursor)

    def files(self, tenant: Tenant, id: str, paging: Paging) -> CodeFilePage:
        files, cursor = paging.page(partial(code.files, tenant.by_id(), id), lambda file: [file.path])
        if not files:
            # Raises if there is no such repository.
            self.get(tenant, id)
        return CodeFilePage(files=files, next_cursor=cursor)

    def delete(self, tenant: Tenant, id: str) -> None:
        """Remove a repository and all its chunks for good."""
        tenant.access.require_write()
        writer = tenant.writer(self.get(tenant, id).scope)
        while writer.transaction(partial(code.drop_some, id=id, limit=_FILES_PER_TRANSACTION)):
            pass

    def _drafts(self, tenant: Tenant, id: str, request: CodeInput, redactor: Redactor) -> list[FileDraft]:
        stored = code.repository(tenant.by_id(), id)
        size = request.options.max_chunk_characters or self._options(stored).max_chunk_characters
        drafts = []
        for file in request.files:
            if file.text is None:
                drafts.append(FileDraft(file.path, file.checksum, None, ()))
                continue
            chunks = redactor.code_chunks(file.path, self.parsers.chunk(file.path, file.text, size))
            records = list(_chunk_drafts(id, request.repository, file, chunks, tenant.access.name))
            drafts.append(FileDraft(file.path, file.checksum, sibling_key(file.path), records))
        return drafts

    def _options(self, stored: Row | None) -> CodeSettings:
        chosen = stored["options"] if stored else {}
        return self.defaults.model_copy(update={name: value for name, value in chosen.items() if value is not None})

    def _status(self, tenant: Tenant, row: Row) -> Repository:
        watched = (tenant.access.owner, row["id"]) in self.watched
        staleness = None
        if row["indexed_at"]:
            age = datetime.now(UTC) - to_time(row["indexed_at"])
            staleness = 0 if watched else max(0, round(age.total_seconds()))
        derived = {
            "options": self._options(row),
            "watched": watched,
            "staleness": staleness,
            "model": self.spaces.new.model,
        }
        return Repository(**row | derived)


class _Part(NamedTuple):
    """What one transaction stores and deletes."""

    files: Sequence[FileDraft] = ()
    deleted: Sequence[str] = ()


def _chunk_drafts(
    id: str, repository: str, file: CodeFileInput, chunks: Sequence[CodeChunk], author: str
) -> Iterator[Draft]:
    """A chunk's id comes from its file, symbol and text, so an edit elsewhere leaves it alone."""
    if len(chunks) > _MAX_CHUNKS:
        raise InvalidInput(
            f"{file.path} makes {len(chunks):,} chunks, and a file may have {_MAX_CHUNKS:,}. "
            "Exclude it, or raise max_chunk_characters."
        )
    parent = digest(id, file.path)
    seen = Counter[tuple[str | None, str]]()
    for position, chunk in enumerate(chunks):
        seen[chunk.symbol, chunk.text] += 1
        yield Draft(
            id=digest(parent, chunk.symbol, chunk.text, seen[chunk.symbol, chunk.text]),
            type="code",
            parent=parent,
            text=chunk.text,
            author=author,
            source_id=file.path,
            collection=repository,
            position=position,
            more={"start_line": chunk.start_line, "end_line": chunk.end_line, "symbol": chunk.symbol},
        )


def _parts(drafts: Sequence[FileDraft], deleted: Sequence[str]) -> Iterator[_Part]:
    files: list[FileDraft] = []
    chunks = 0
    for file in drafts:
        if files and chunks + len(file.chunks) > _CHUNKS_PER_TRANSACTION:
            yield _Part(files)
            files = []
            chunks = 0
        files.append(file)
        chunks += len(file.chunks)
    if files:
        yield _Part(files)
    for start in range(0, len(deleted), _FILES_PER_TRANSACTION):
        yield _Part(deleted=deleted[start : start + _FILES_PER_TRANSACTION])


def _replace_files(tx: Write, id: str, files: Sequence[FileDraft], *, reindex: bool) -> None:
    """A chunk that is there already only gets its new lines, and so keeps its vector unless `reindex` is set."""
    stored = set(code.chunk_ids(tx, id, [file.path for file in files]))
    chunks = [chunk for file in files for chunk in file.chunks]
    kept = stored.intersection(chunk.id for chunk in chunks)
    code.erase_chunks(tx, sorted(stored - kept))
    tx.put([chunk for chunk in chunks if chunk.id not in stored])
    if reindex:
        jobs.enqueue(tx, sorted(kept), ["index"], jobs.priority_for(len(kept)))
    code.put_files(tx, id, files)
