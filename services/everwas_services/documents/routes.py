"""The routes for documents and ingestion runs."""

from typing import Annotated

from fastapi import Query

from everwas.models.documents import (
    CollectionPage,
    Document,
    DocumentPage,
    DocumentsInput,
    DocumentsReply,
    DocumentSummary,
    FailuresInput,
    RetireInput,
    Run,
    RunPage,
)
from everwas_services.access.gate import AtMoment, Caller, KnownAt, NameFilter, Paged, part, router
from everwas_services.documents import service, succession
from everwas_services.jobs.workers import Workers
from everwas_services.records.erasure import erase_document

_Workers = Annotated[Workers, part(Workers)]

routes = router("documents")


@routes.post("/documents", status_code=202)
def add_documents(body: DocumentsInput, caller: Caller) -> DocumentsReply:
    """Store or replace documents. They can be searched for once the run is done.

    Each is stored atomically, so a request that fails is safe to send again.
    """
    return service.add_documents(caller, body)


@routes.get("/documents")
def list_documents(
    caller: Caller, paging: Paged, moment: AtMoment, scope: NameFilter = None, collection: NameFilter = None
) -> DocumentPage:
    """List documents without their text, by scope, collection and source id."""
    return service.list_documents(caller, scope, collection, paging, moment)


@routes.get("/documents/{id}")
def get_document(id: str, caller: Caller, moment: KnownAt) -> Document:
    """Read a document, deleted or not, with its current chunks and links."""
    return service.get_document(caller, id, moment)


@routes.delete("/documents/{id}", status_code=204)
def delete_document(id: str, caller: Caller, erase: bool = False) -> None:
    """Take a document and its facts out of search, until it is sent again. With `erase`, remove them for good."""
    if erase:
        erase_document(caller, id)
    else:
        service.delete_document(caller, id)


@routes.post("/documents/{id}/retire")
def retire_document(id: str, body: RetireInput, caller: Caller) -> DocumentSummary:
    """Mark a document as outdated, and perhaps name its successor. Its passages then rank lower, and say so."""
    return succession.retire(caller, id, body)


@routes.post("/documents/{id}/reinstate")
def reinstate_document(id: str, caller: Caller) -> DocumentSummary:
    """Make a retired document current again, whatever retired it."""
    return succession.reinstate(caller, id)


@routes.get("/collections")
def list_collections(caller: Caller, paging: Paged, scope: NameFilter = None) -> CollectionPage:
    """List the collections, each with how many documents it holds."""
    return service.list_collections(caller, scope, paging)


@routes.get("/runs")
def list_runs(caller: Caller, paging: Paged, scope: NameFilter = None) -> RunPage:
    """List ingestion runs, newest first."""
    return service.list_runs(caller, scope, paging)


@routes.post("/runs/failures")
def add_failures(body: FailuresInput, caller: Caller) -> Run:
    """For loaders: name the files that could not be read, so that their run counts as failed and lists them."""
    return service.add_failures(caller, body)


@routes.get("/runs/{id}")
async def get_run(id: str, caller: Caller, wait: Annotated[float, Query(ge=0, le=60)] = 0) -> Run:
    """Read a run's progress. With `wait`, the reply is held for up to that many seconds while it is running."""
    return await service.wait_for_run(caller, id, wait)


@routes.post("/runs/{id}/retry")
def retry_run(id: str, caller: Caller, workers: _Workers) -> Run:
    """Try a run's failed steps again."""
    return service.retry_run(caller, workers, id)
