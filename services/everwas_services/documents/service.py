"""Storing, listing, reading and deleting documents, and following the runs that ingest them."""

import asyncio
import json
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

from everwas.days import local_time, own_offset
from everwas.errors import InvalidInput, NotFound
from everwas.models.documents import (
    CollectionPage,
    Document,
    DocumentInput,
    DocumentOutcome,
    DocumentPage,
    DocumentsInput,
    DocumentsReply,
    FailuresInput,
    Run,
    RunPage,
)
from everwas.selection import Moment, digest
from everwas_graph import documents, jobs, records
from everwas_graph.documents import DocumentDraft, Origin, UnreadHeader
from everwas_graph.handles import Tenant, Transaction, Writer
from everwas_graph.records import Draft, in_utc
from everwas_pipelines.document_header import Header, Reference, read_header
from everwas_pipelines.front_matter import FrontMatter, read_front_matter
from everwas_pipelines.links import addresses_linked, addresses_named, addresses_of, header_addresses
from everwas_services.documents.succession import NO_DOCUMENT, update_succession
from everwas_services.jobs.workers import Workers
from everwas_services.paging import Paging
from everwas_services.records.redaction import Redactor
from everwas_services.records.validity import rejudge_around
from everwas_services.records.write import Write, write

Outcome = Literal["created", "updated", "unchanged"]

# A transaction holds its scope's lock, so a large request is committed in parts that others can get between.
_CHARACTERS_PER_TRANSACTION = 100_000
_DOCUMENTS_PER_TRANSACTION = 200
_MAX_CHUNKS = 20_000
_MAX_INHERITED_BYTES = 16 * 2**20
_INHERITED = ("source_id", "author", "occurred_at", "tags", "metadata", "url", "source_type")
"""The fields of a document that each of its chunks has too."""
_ROW_TYPES = ("csv", "tsv", "json", "jsonl", "xlsx", "xls", "ods")


def add_documents(tenant: Tenant, request: DocumentsInput) -> DocumentsReply:
    """Store documents, each of them atomically, and start a run that indexes and links them."""
    writer = tenant.writer(request.scope)
    redactor = Redactor()
    for source_id, times in Counter(each.source_id for each in request.documents).items():
        if times > 1:
            raise InvalidInput(f"The source_id {redactor(source_id)!r} appears {times} times. Send each only once.")
    incoming = [
        _IncomingDocument.of(each, writer.scope, request.collection, tenant.access.name, redactor)
        for each in request.documents
    ]
    # Chunking is slow, so it is done before the scope is locked, and only for what has changed.
    states = documents.states(writer.reader(), [each.origin.id for each in incoming])
    for each in incoming:
        if states.get(each.origin.id) != each.fields["state"]:
            _check_size(each.draft)
    run_id = _new_run_id()
    outcomes = []
    for part in _parts(incoming):
        outcomes += write(writer, partial(_store, part, request.collection, run_id), redactor)
    return DocumentsReply(documents=outcomes, run=get_run(tenant, run_id), redacted=redactor.found)


def read_headers(writer: Writer, ids: Sequence[str]) -> None:
    """The `header` step: read the headers of documents that were stored without, and settle what replaces what."""
    redactor = Redactor()
    unread = [_IncomingDocument.of_stored(each, redactor) for each in documents.unread_headers(writer.reader(), ids)]
    places = {each.origin.id: each.addresses for each in unread}
    redated = {each.origin.id: each.draft for each in unread if "occurred_at" in each.header_fields}

    def store(tx: Write) -> None:
        states = documents.states(tx, list(places))
        unchanged = {each.origin.id: each for each in unread if states.get(each.origin.id) == each.fields["state"]}
        with _judging_by_status(tx, list(unchanged)):
            for versioned in (True, False):
                changes = {id: each.header_fields for id, each in unchanged.items() if (id in redated) == versioned}
                documents.amend(tx, changes, versioned=versioned)
        documents.readdress(tx, [(id, *places[id]) for id in unchanged])
        if drafts := [draft for id, draft in redated.items() if id in unchanged]:
            _replace_chunks(tx, drafts)
        update_succession(tx, ids)

    write(writer, store, redactor)


def get_document(tenant: Tenant, id: str, moment: Moment) -> Document:
    """Return a document, deleted or not, with its chunks and links."""
    if document := documents.get(tenant.by_id().at(moment), id):
        return document
    raise NotFound(NO_DOCUMENT)


def delete_document(tenant: Tenant, id: str) -> None:
    """Take a document and its facts out of search. All of it is kept."""
    document = documents.summary(tenant.by_id(), id)
    if document is None:
        raise NotFound(NO_DOCUMENT)
    tenant.writer(document.scope).transaction(lambda tx: rejudge_around(tx, documents.retract(tx, id)))


def list_documents(
    tenant: Tenant, scope: str | None, collection: str | None, paging: Paging, moment: Moment
) -> DocumentPage:
    fetch = partial(documents.list_documents, tenant.reader(scope).at(moment), collection)
    found, cursor = paging.page(fetch, lambda each: [each.scope, each.collection, each.source_id, each.id])
    return DocumentPage(documents=found, next_cursor=cursor)


def list_collections(tenant: Tenant, scope: str | None, paging: Paging) -> CollectionPage:
    fetch = partial(documents.collections, tenant.reader(scope))
    found, cursor = paging.page(fetch, lambda each: [each.scope, each.name])
    return CollectionPage(collections=found, next_cursor=cursor)


def get_run(tenant: Tenant, id: str) -> Run:
    if run := documents.get_run(tenant.by_id(), id):
        return run
    raise NotFound("This key can see no run with this id.")


def list_runs(tenant: Tenant, scope: str | None, paging: Paging) -> RunPage:
    found, cursor = paging.page(partial(documents.list_runs, tenant.reader(scope)), lambda run: [run.id])
    return RunPage(runs=found, next_cursor=cursor)


async def wait_for_run(tenant: Tenant, id: str, seconds: float) -> Run:
    """Return a run once it has ended, or after `seconds`. It holds no thread, so any number of callers can wait."""
    deadline = time.monotonic() + seconds
    pause = 0.03
    while True:
        run = await asyncio.to_thread(get_run, tenant, id)
        left = deadline - time.monotonic()
        if run.status != "running" or left <= 0:
            return run
        await asyncio.sleep(min(pause, left))
        pause = min(1.3 * pause, 1)


def retry_run(tenant: Tenant, workers: Workers, id: str) -> Run:
    """Try a run's failed steps again."""
    tenant.writer(get_run(tenant, id).scope).transaction(lambda tx: documents.retry_run(tx, id))
    workers.wake()
    return get_run(tenant, id)


def add_failures(tenant: Tenant, request: FailuresInput) -> Run:
    """Note the files that a loader could not read, in the run that it names or a new one."""
    writer = tenant.writer(request.scope)
    if request.run:
        run = get_run(tenant, request.run)
        if run.scope != writer.scope or run.collection != request.collection:
            raise InvalidInput(
                f"This run is of the collection {run.collection!r} in the scope {run.scope!r}. Name those."
            )
    run_id = request.run or _new_run_id()
    redactor = Redactor()
    causes = {redactor(each.source_id): redactor(each.cause) for each in request.failures}

    def store(tx: Transaction) -> None:
        documents.extend_run(tx, run_id, request.collection, [], [])
        documents.add_unread_files(tx, run_id, causes)

    writer.transaction(store)
    return get_run(tenant, run_id)


@dataclass(frozen=True)
class _IncomingDocument:
    """A document with its secrets redacted and its front matter applied."""

    origin: Origin
    collection: str
    fields: dict[str, Any]
    signed: bool
    """Whether it names its author."""
    front: FrontMatter
    redactor: Redactor

    @classmethod
    def of(
        cls, document: DocumentInput, scope: str, collection: str, key_name: str, redactor: Redactor
    ) -> "_IncomingDocument":
        text = redactor(document.text)
        front = read_front_matter(text)
        given: dict[str, Any] = {
            "source_id": document.source_id,
            "title": document.title or front.title or "",
            "url": document.url or front.url,
            "author": document.author or front.author,
            "source_type": document.source_type,
            "tags": list(dict.fromkeys([*document.tags, *front.tags])),
            "metadata": {**front.metadata, **document.metadata},
        }
        occurred_at = document.occurred_at or front.occurred_at
        # Files give their dates as UTC's midnight, so in a document that is a bare date.
        offset = own_offset(occurred_at) or None
        fields = redactor(given) | {"text": text, "occurred_at": occurred_at and local_time(occurred_at, offset)}
        # The key's name stays out of the fingerprint: a teammate who sends the same content changes nothing.
        fields["state"] = _fingerprint(fields)
        fields["author"] = fields["author"] or key_name
        fields["utc_offset"] = offset
        id = documents.document_id(scope, collection, document.source_id)
        origin = Origin(id, redactor(document.origin), document.checksum)
        return cls(origin, collection, fields, bool(given["author"]), front, redactor)

    @classmethod
    def of_stored(cls, stored: UnreadHeader, redactor: Redactor) -> "_IncomingDocument":
        document = stored.document
        fields = document.model_dump(include={"title", *_INHERITED}) | {"text": stored.text}
        fields["occurred_at"] = document.occurred_at and local_time(document.occurred_at, document.utc_offset)
        signed = _fingerprint(fields | {"author": None}) != stored.state
        fields |= {"state": stored.state, "utc_offset": document.utc_offset}
        origin = Origin(document.id, document.origin, document.checksum)
        return cls(origin, document.collection, fields, signed, read_front_matter(stored.text), redactor)

    @cached_property
    def header(self) -> Header:
        """A row of a table has none: its status is that of the thing which it lists."""
        if self.fields["source_type"] in _ROW_TYPES:
            return Header()
        body = self.fields["text"][self.front.body_start :]
        return read_header(body, self.front.metadata, self.fields["title"], self.fields["source_id"])

    @cached_property
    def header_fields(self) -> dict[str, Any]:
        """The properties that its header gives. They follow from its text, so they stay out of the fingerprint."""
        header = self.header
        place = self.collection, self.fields["source_id"], self.fields["url"]

        def names(references: Sequence[Reference]) -> list[str]:
            found = ("\n".join(addresses_named(each, header, *place)) for each in references)
            return [name for name in dict.fromkeys(found) if name]

        fields: dict[str, Any] = {"status": header.status, "ended_at": header.ended_at}
        if header.date and not self.fields["occurred_at"]:
            offset = own_offset(header.date) or None
            fields |= {"occurred_at": local_time(header.date, offset), "utc_offset": offset}
        return fields | {"successors": names(header.successors), "predecessors": names(header.predecessors)}

    @cached_property
    def addresses(self) -> tuple[list[str], list[str]]:
        """Those that it is found at, and those that it refers to."""
        source_id = self.fields["source_id"]
        found_at = addresses_of(self.collection, source_id, self.fields["title"], self.fields["url"])
        found_at += header_addresses(self.collection, self.header)
        body = self.fields["text"][self.front.body_start :]
        refers_to = addresses_linked(body, self.collection, source_id, self.fields["url"])
        for name in (*self.header_fields["successors"], *self.header_fields["predecessors"]):
            refers_to += name.split("\n")
        return list(dict.fromkeys(found_at)), list(dict.fromkeys(refers_to))

    @cached_property
    def draft(self) -> DocumentDraft:
        fields = self.fields | self.header_fields
        return DocumentDraft(self.origin.id, in_utc(fields), list(self._chunks(fields)), *self.addresses)

    def _chunks(self, fields: Mapping[str, Any]) -> Iterator[Draft]:
        seen = Counter[str]()
        for position, chunk in enumerate(self.redactor.document_chunks(fields["text"], self.front.body_start)):
            # A chunk is known by what it says, so it keeps its record when the text around it changes.
            content = digest(chunk.headings, chunk.text)
            seen[content] += 1
            yield Draft(
                id=digest("chunk", self.origin.id, content, seen[content]),
                type="chunk",
                parent=self.origin.id,
                text=chunk.text,
                signed=self.signed,
                collection=self.collection,
                title=fields["title"] or None,
                headings=chunk.headings,
                position=position,
                start=chunk.start,
                end=chunk.end,
                **{name: fields[name] for name in _INHERITED},
            )


def _fingerprint(fields: Mapping[str, Any]) -> str:
    return digest({name: value for name, value in fields.items() if value})


def _new_run_id() -> str:
    """A run's id starts with the time, so that runs sort by age."""
    return f"{time.time_ns():016x}{secrets.token_hex(4)}"


def _check_size(draft: DocumentDraft) -> None:
    name = draft.fields["source_id"]
    chunks = len(draft.chunks)
    if chunks > _MAX_CHUNKS:
        raise InvalidInput(f"{name!r} makes {chunks:,} chunks, and the most is {_MAX_CHUNKS:,}. Split it.")
    inherited = json.dumps([draft.fields["tags"], draft.fields["metadata"]], ensure_ascii=False).encode()
    if chunks * len(inherited) > _MAX_INHERITED_BYTES:
        raise InvalidInput(
            f"The tags and metadata of {name!r}, copied to each of its {chunks:,} chunks, come to over "
            f"{_MAX_INHERITED_BYTES >> 20} MiB. Shorten them, or split the document."
        )


def _parts(incoming: Sequence[_IncomingDocument]) -> Iterator[list[_IncomingDocument]]:
    """The documents of each transaction."""
    part = []
    size = 0
    for each in incoming:
        part.append(each)
        size += len(each.fields["text"])
        if size >= _CHARACTERS_PER_TRANSACTION or len(part) == _DOCUMENTS_PER_TRANSACTION:
            yield part
            part = []
            size = 0
    if part:
        yield part


def _store(part: Sequence[_IncomingDocument], collection: str, run_id: str, tx: Write) -> list[DocumentOutcome]:
    ids = [each.origin.id for each in part]
    states = documents.states(tx, ids)
    outcomes = [_outcome(states.get(each.origin.id), each.fields["state"]) for each in part]
    drafts = [each.draft for each, outcome in zip(part, outcomes, strict=True) if outcome != "unchanged"]
    if drafts:
        named_before = documents.named_with(
            documents.successions(tx, [each.id for each in drafts if each.id in states])
        )
        with _judging_by_status(tx, list(states)):
            documents.put(tx, collection, drafts)
            _replace_chunks(tx, drafts)
        update_succession(tx, [*(each.id for each in drafts), *named_before])
    documents.note_origins(tx, [each.origin for each in part])
    documents.extend_run(tx, run_id, collection, ids, outcomes)
    return [
        DocumentOutcome(id=each.origin.id, source_id=each.fields["source_id"], outcome=outcome)
        for each, outcome in zip(part, outcomes, strict=True)
    ]


@contextmanager
def _judging_by_status(tx: Write, ids: Sequence[str]) -> Iterator[None]:
    """Have the passages of those of the stored documents judged again that come into force meanwhile, or leave it."""
    before = documents.not_in_force(tx, ids) if ids else set()
    yield
    if ids and (changed := before ^ documents.not_in_force(tx, ids)):
        chunks = [each.id for each in documents.stored_chunks(tx, sorted(changed)) if each.current]
        jobs.enqueue(tx, chunks, ["passages"], jobs.priority_for(len(chunks)))


def _outcome(stored_state: str | None, state: str) -> Outcome:
    if stored_state is None:
        return "created"
    return "unchanged" if stored_state == state else "updated"


def _replace_chunks(tx: Write, drafts: Sequence[DocumentDraft]) -> None:
    """A chunk that is as it was keeps its record, vector and facts."""
    ids = [draft.id for draft in drafts]
    chunks = {chunk.id: chunk for draft in drafts for chunk in draft.chunks}
    stored = {each.id: each for each in documents.stored_chunks(tx, ids)}
    current = {id: each for id, each in stored.items() if each.current}
    kept = {id for id, each in current.items() if id in chunks and chunks[id].state == each.state}
    changed = [chunk for id, chunk in chunks.items() if id not in kept]
    gone = [id for id in current if id not in chunks]

    priority = jobs.priority_for(len(chunks))
    records.retract(tx, gone, priority)
    tx.put(changed, replacing=[chunk.id for chunk in changed if chunk.id in stored], priority=priority)
    if stored:
        documents.detach_chunks(tx, ids)
    documents.attach_chunks(tx, drafts)

    before = _surroundings((each.document, id) for id, each in current.items())
    after = _surroundings((chunk.parent, id) for id, chunk in chunks.items())
    jobs.enqueue(tx, [id for id in chunks if id in kept and before[id] != after[id]], ["index"], priority)
    rejudge_around(tx, gone)


def _surroundings(chunks: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """For chunks as (document, id) in order, the ids of those around each that its index entry depends on."""
    by_document = defaultdict[str, list[str]](list)
    for document, id in chunks:
        by_document[document].append(id)
    return {id: ids[max(0, n - 2) : n + 3] for ids in by_document.values() for n, id in enumerate(ids)}
