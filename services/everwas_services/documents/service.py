"""Storing, listing, reading and deleting documents, and following the runs that ingest them."""

import asyncio
import json
import secrets
import time
from collections import Counter
from collections.abc import Iterator, Sequence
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
from everwas_graph import documents, jobs
from everwas_graph.documents import DocumentDraft, Origin
from everwas_graph.handles import Tenant, Transaction
from everwas_graph.records import Draft, in_utc
from everwas_pipelines.chunking import chunk_markdown
from everwas_pipelines.front_matter import read_front_matter
from everwas_pipelines.links import addresses_linked, addresses_of
from everwas_services.jobs.workers import Workers
from everwas_services.paging import Paging
from everwas_services.records.redaction import Redactor
from everwas_services.records.validity import update_validity

# Following and retrying ingestion runs, and noting the files that they lack.


def new_run_id() -> str:
    """It starts with the time, so that runs sort by age."""
    return f"{time.time_ns():016x}{secrets.token_hex(4)}"


def get_run(tenant: Tenant, run_id: str) -> Run:
    if run := documents.get_run(tenant.by_id(), run_id):
        return run
    raise NotFound("This key can see no run with this id.")


async def wait(tenant: Tenant, run_id: str, seconds: float) -> Run:
    """Holds no thread while it waits, so any number of callers can."""
    deadline, pause = time.monotonic() + seconds, 0.03
    while (run := await asyncio.to_thread(get_run, tenant, run_id)).status == "running":
        if (left := deadline - time.monotonic()) <= 0:
            break
        await asyncio.sleep(min(pause, left))
        pause = min(1.3 * pause, 1)
    return run


def retry_run(tenant: Tenant, workers: Workers, run_id: str) -> Run:
    tenant.writer(get_run(tenant, run_id).scope).transaction(lambda tx: documents.retry_run(tx, run_id))
    workers.wake()
    return get_run(tenant, run_id)


def add_failures(tenant: Tenant, wanted: FailuresInput) -> Run:
    writer, clean = tenant.writer(wanted.scope), Redactor()
    if wanted.run and ((run := get_run(tenant, wanted.run)).scope, run.collection) != (writer.scope, wanted.collection):
        raise InvalidInput(f"This run is of the collection {run.collection!r} in the scope {run.scope!r}. Name those.")
    run_id = wanted.run or new_run_id()
    causes = {clean(each.source_id): clean(each.cause) for each in wanted.failures}

    def store(tx: Transaction) -> None:
        documents.extend_run(tx, run_id, wanted.collection, [], [])
        documents.add_unread_files(tx, run_id, causes)

    writer.transaction(store)
    return get_run(tenant, run_id)


def list_runs(tenant: Tenant, scope: str | None, paging: Paging) -> RunPage:
    found, cursor = paging.page(partial(documents.list_runs, tenant.reader(scope)), lambda run: [run.id])
    return RunPage(runs=found, next_cursor=cursor)


# Storing, listing, reading and deleting documents.


Outcome = Literal["created", "updated", "unchanged"]

# A transaction holds its scope's lock, so a large request is committed in parts that others can get between.
_CHARACTERS_PER_TRANSACTION = 100_000
_DOCUMENTS_PER_TRANSACTION = 200
_MAX_CHUNKS = 20_000
_MAX_INHERITED_BYTES = 16 * 2**20
_INHERITED = ("source_id", "author", "occurred_at", "tags", "metadata", "url", "source_type")
_NO_DOCUMENT = "This key can see no document with this id."


@dataclass(frozen=True)
class _Incoming:
    """A document with its secrets redacted and its front matter applied."""

    origin: Origin
    collection: str
    fields: dict[str, Any]
    signed: bool
    body_start: int

    @cached_property
    def draft(self) -> DocumentDraft:
        return _draft(self)


def ingest(tenant: Tenant, wanted: DocumentsInput) -> DocumentsReply:
    """Store documents, each of them atomically, and start a run that indexes and links them."""
    writer, clean = tenant.writer(wanted.scope), Redactor()
    for source_id, times in Counter(each.source_id for each in wanted.documents).items():
        if times > 1:
            raise InvalidInput(f"The source_id {clean(source_id)!r} appears {times} times. Send each only once.")
    incoming = [_incoming(each, writer.scope, wanted.collection, tenant, clean) for each in wanted.documents]
    # Chunking is slow, so it is done before the scope is locked, and only for what has changed.
    states = documents.states(writer.reader(), [each.origin.id for each in incoming])
    for each in incoming:
        if states.get(each.origin.id) != each.fields["state"]:
            _check_size(each)
    run, outcomes = new_run_id(), list[DocumentOutcome]()
    for part in _parts(incoming):
        outcomes += writer.transaction(partial(_store, part, wanted.collection, run))
    return DocumentsReply(documents=outcomes, run=get_run(tenant, run), redacted=clean.found)


def get_document(tenant: Tenant, document_id: str, moment: Moment) -> Document:
    if document := documents.get(tenant.by_id().at(moment), document_id):
        return document
    raise NotFound(_NO_DOCUMENT)


def delete(tenant: Tenant, document_id: str) -> None:
    if not (document := documents.summary(tenant.by_id(), document_id)):
        raise NotFound(_NO_DOCUMENT)
    tenant.writer(document.scope).transaction(lambda tx: update_validity(tx, documents.retract(tx, document_id)))


def list_documents(
    tenant: Tenant, scope: str | None, collection: str | None, paging: Paging, moment: Moment
) -> DocumentPage:
    fetch = partial(documents.list_documents, tenant.reader(scope).at(moment), collection)
    found, cursor = paging.page(fetch, lambda each: [each.scope, each.collection, each.source_id, each.id])
    return DocumentPage(documents=found, next_cursor=cursor)


def collections(tenant: Tenant, scope: str | None, paging: Paging) -> CollectionPage:
    fetch = partial(documents.collections, tenant.reader(scope))
    found, cursor = paging.page(fetch, lambda each: [each.scope, each.name])
    return CollectionPage(collections=found, next_cursor=cursor)


def _incoming(document: DocumentInput, scope: str, collection: str, tenant: Tenant, clean: Redactor) -> _Incoming:
    text = clean(document.text)
    front = read_front_matter(text)
    given = {
        "source_id": document.source_id,
        "title": document.title or front.title or "",
        "url": document.url or front.url,
        "author": document.author or front.author,
        "source_type": document.source_type,
        "tags": list(dict.fromkeys([*document.tags, *front.tags])),
        "metadata": {**front.metadata, **document.metadata},
    }
    given_at = document.occurred_at or front.occurred_at
    offset = own_offset(given_at) or None
    # Files give their dates as UTC's midnight, so in a document that is a bare date.
    fields = clean(given) | {"text": text, "occurred_at": given_at and local_time(given_at, offset)}
    # The key's name stays out of the fingerprint: a teammate who sends the same content changes nothing.
    state = digest({name: value for name, value in fields.items() if value})
    stored: dict[str, Any] = {"state": state, "author": fields["author"] or tenant.access.name, "utc_offset": offset}
    document_id = documents.document_id(scope, collection, document.source_id)
    origin = Origin(document_id, clean(document.origin), document.checksum)
    return _Incoming(origin, collection, fields | stored, bool(given["author"]), front.body_start)


def _check_size(document: _Incoming) -> None:
    name, chunks = document.fields["source_id"], len(document.draft.chunks)
    if chunks > _MAX_CHUNKS:
        raise InvalidInput(f"{name!r} makes {chunks:,} chunks, and the most is {_MAX_CHUNKS:,}. Split it.")
    copied = json.dumps([document.fields["tags"], document.fields["metadata"]], ensure_ascii=False).encode()
    if chunks * len(copied) > _MAX_INHERITED_BYTES:
        raise InvalidInput(
            f"The tags and metadata of {name!r}, copied to each of its {chunks:,} chunks, come to over "
            f"{_MAX_INHERITED_BYTES >> 20} MiB. Shorten them, or split the document."
        )


def _parts(incoming: Sequence[_Incoming]) -> Iterator[list[_Incoming]]:
    part, size = list[_Incoming](), 0
    for each in incoming:
        part.append(each)
        size += len(each.fields["text"])
        if size >= _CHARACTERS_PER_TRANSACTION or len(part) == _DOCUMENTS_PER_TRANSACTION:
            yield part
            part, size = [], 0
    if part:
        yield part


def _store(part: Sequence[_Incoming], collection: str, run: str, tx: Transaction) -> list[DocumentOutcome]:
    ids = [each.origin.id for each in part]
    states = documents.states(tx, ids)
    outcomes = [_outcome(states.get(each.origin.id), each.fields["state"]) for each in part]
    drafts = [each.draft for each, how in zip(part, outcomes, strict=True) if how != "unchanged"]
    if drafts:
        priority = jobs.priority_for(sum(len(draft.chunks) for draft in drafts))
        update_validity(tx, documents.put(tx, collection, drafts, priority))
    documents.note_origins(tx, [each.origin for each in part])
    documents.extend_run(tx, run, collection, ids, outcomes)
    return [
        DocumentOutcome(id=each.origin.id, source_id=each.fields["source_id"], outcome=outcome)
        for each, outcome in zip(part, outcomes, strict=True)
    ]


def _outcome(stored: str | None, state: str) -> Outcome:
    return "created" if stored is None else "unchanged" if stored == state else "updated"


def _draft(document: _Incoming) -> DocumentDraft:
    fields, document_id, collection = document.fields, document.origin.id, document.collection
    inherited = {name: fields[name] for name in _INHERITED}
    chunks, seen = list[Draft](), Counter[str]()
    for position, piece in enumerate(chunk_markdown(fields["text"], start=document.body_start)):
        # A chunk is known by what it says, so it keeps its record when the text around it changes.
        content = digest(piece.headings, piece.text)
        seen[content] += 1
        chunks.append(
            Draft(
                id=digest("chunk", document_id, content, seen[content]),
                type="chunk",
                parent=document_id,
                text=piece.text,
                signed=document.signed,
                collection=collection,
                title=fields["title"] or None,
                headings=piece.headings,
                position=position,
                start=piece.start,
                end=piece.end,
                **inherited,
            )
        )
    return DocumentDraft(
        document_id,
        in_utc(fields),
        chunks,
        found_at=addresses_of(collection, fields["source_id"], fields["title"], fields["url"]),
        refers_to=addresses_linked(
            fields["text"][document.body_start :], collection, fields["source_id"], fields["url"]
        ),
    )
