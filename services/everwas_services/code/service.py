"""Stores the files that it is sent, and reports on repositories."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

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
from everwas_graph import code
from everwas_graph.code import FileDraft
from everwas_graph.cypher import to_time
from everwas_graph.database import Row
from everwas_graph.handles import Tenant, Transaction
from everwas_graph.records import Draft
from everwas_pipelines.code.chunks import Chunked, CodeChunk, chunk_file
from everwas_pipelines.code.mentions import sibling_key
from everwas_services.code.files import check_globs
from everwas_services.models.child_process import ChildProcess
from everwas_services.models.embeddings import EmbeddingSpaces
from everwas_services.paging import Paging
from everwas_services.telemetry import loggable

# Chunks files in a child process, since a parser written in C can crash or hang.


log = logging.getLogger(__name__)

_SECONDS = 20


class Parsers:
    def __init__(self, chunker: str = "everwas_pipelines.code.chunks:Chunker") -> None:
        self._child = ChildProcess(chunker, ())

    def chunk(self, path: str, text: str, size: int) -> Chunked:
        """A file that defeats the parser is split as plain text."""
        try:
            chunked: Chunked = self._child.call("chunk", path, text, size, seconds=_SECONDS)
        except Unavailable:
            raise
        except EverwasError as error:
            log.warning("Splitting a file as plain text. %s", loggable(error))
            return chunk_file(path, text, size)
        return chunked

    def close(self) -> None:
        self._child.close()


_CHUNKS_A_WRITE, _FILES_A_WRITE, _MAX_CHUNKS = 1000, 100, 20_000


def repository_id(scope: str, name: str) -> str:
    return digest("repository", scope, name)


@dataclass(frozen=True)
class CodeService:
    parsers: Parsers
    defaults: CodeSettings
    spaces: EmbeddingSpaces
    watched: set[tuple[str, str]] = field(default_factory=set)
    """The owners and ids of the repositories that this process is keeping up to date."""

    def store(self, tenant: Tenant, wanted: CodeInput) -> CodeReply:
        """Each file is replaced atomically, so a batch that is cut short can simply be sent again."""
        writer, options = tenant.writer(wanted.scope), wanted.options.model_dump(exclude_none=True)
        check_globs(wanted.options)
        id = repository_id(writer.scope, wanted.repository)
        drafts, redacted = self._drafts(tenant, id, wanted) if wanted.files else ([], Counter[str]())

        def write(files: Sequence[FileDraft], deleted: Sequence[str], complete: bool, tx: Transaction) -> None:
            code.put_repository(tx, id, wanted.repository, options, complete=complete)
            if files:
                code.put_files(tx, id, files, full=wanted.full)
            if deleted:
                code.delete_files(tx, id, deleted)

        writes = list(_writes(drafts, wanted.deleted)) or [([], [])]
        for number, (files, deleted) in enumerate(writes, 1):
            writer.transaction(partial(write, files, deleted, wanted.complete and number == len(writes)))
        return CodeReply(repository=self.get(tenant, id), redacted=redacted)

    def get(self, tenant: Tenant, id: str) -> Repository:
        if (row := code.repository(tenant.by_id(), id)) is None:
            raise NotFound("This key can see no repository with this id. List them with `everwas code status`.")
        return self._status(tenant, row)

    def listed(self, tenant: Tenant, scope: str | None, paging: Paging) -> RepositoryPage:
        fetch = partial(code.repositories, tenant.reader(scope))
        rows, cursor = paging.page(fetch, lambda row: [row["scope"], row["name"]])
        return RepositoryPage(repositories=[self._status(tenant, row) for row in rows], next_cursor=cursor)

    def files(self, tenant: Tenant, id: str, paging: Paging) -> CodeFilePage:
        files, cursor = paging.page(partial(code.files, tenant.by_id(), id), lambda file: [file.path])
        if not files:
            self.get(tenant, id)
        return CodeFilePage(files=files, next_cursor=cursor)

    def delete(self, tenant: Tenant, id: str) -> None:
        tenant.access.require_write()
        writer = tenant.writer(self.get(tenant, id).scope)
        while writer.transaction(partial(code.drop_some, id=id, limit=_FILES_A_WRITE)):
            pass

    def _drafts(self, tenant: Tenant, id: str, wanted: CodeInput) -> tuple[list[FileDraft], Counter[str]]:
        stored = code.repository(tenant.by_id(), id)
        size = wanted.options.max_chunk_characters or self._options(stored).max_chunk_characters
        drafts, redacted = [], Counter[str]()
        for file in wanted.files:
            if file.text is None:
                drafts.append(FileDraft(file.path, file.checksum, None, ()))
                continue
            chunks, found = self.parsers.chunk(file.path, file.text, size)
            redacted += found
            records = list(_records(id, wanted.repository, file, chunks, tenant.access.name))
            drafts.append(FileDraft(file.path, file.checksum, sibling_key(file.path), records))
        return drafts, redacted

    def _options(self, stored: Row | None) -> CodeSettings:
        chosen = stored["options"] if stored else {}
        return self.defaults.model_copy(update={name: value for name, value in chosen.items() if value is not None})

    def _status(self, tenant: Tenant, row: Row) -> Repository:
        watched, staleness = (tenant.access.owner, row["id"]) in self.watched, None
        if row["indexed_at"]:
            staleness = (
                0 if watched else max(0, round((datetime.now(UTC) - to_time(row["indexed_at"])).total_seconds()))
            )
        derived = {
            "options": self._options(row),
            "watched": watched,
            "staleness": staleness,
            "model": self.spaces.new.model,
        }
        return Repository(**row | derived)


def _records(
    id: str, repository: str, file: CodeFileInput, chunks: Sequence[CodeChunk], author: str
) -> Iterator[Draft]:
    """A chunk's id comes from its file, symbol and text, so an edit elsewhere leaves it alone."""
    if len(chunks) > _MAX_CHUNKS:
        raise InvalidInput(
            f"{file.path} makes {len(chunks):,} chunks, and a file may have {_MAX_CHUNKS:,}. "
            "Exclude it, or raise max_chunk_characters."
        )
    parent, seen = digest(id, file.path), Counter[tuple[str | None, str]]()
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


def _writes(drafts: Sequence[FileDraft], deleted: Sequence[str]) -> Iterator[tuple[list[FileDraft], Sequence[str]]]:
    """Small transactions, as each holds up every other write to the scope."""
    batch, chunks = list[FileDraft](), 0
    for file in drafts:
        if batch and chunks + len(file.chunks) > _CHUNKS_A_WRITE:
            yield batch, ()
            batch, chunks = [], 0
        batch.append(file)
        chunks += len(file.chunks)
    if batch:
        yield batch, ()
    for start in range(0, len(deleted), _FILES_A_WRITE):
        yield [], deleted[start : start + _FILES_A_WRITE]
