from typing import Annotated

from fastapi import Query

from everwas.models.documents import (
    CollectionPage,
    Document,
    DocumentPage,
    DocumentsInput,
    DocumentsReply,
    FailuresInput,
    Run,
    RunPage,
)
from everwas_services import documents, runs
from everwas_services.api.gate import At, Believed, Caller, NameFilter, Paged, Wired, router
from everwas_services.custody import erasing

routes = router("documents")


@routes.post("/documents", status_code=202)
def add_documents(body: DocumentsInput, caller: Caller) -> DocumentsReply:
    """Store or replace documents. They can be searched for once the run is done."""
    return documents.ingest(caller, body)


@routes.get("/documents")
def list_documents(
    caller: Caller, paging: Paged, moment: At, scope: NameFilter = None, collection: NameFilter = None
) -> DocumentPage:
    return documents.listed(caller, scope, collection, paging, moment)


@routes.get("/documents/{id}")
def get_document(id: str, caller: Caller, moment: Believed) -> Document:
    """Read a document, deleted or not, with its current chunks and links."""
    return documents.get(caller, id, moment)


@routes.delete("/documents/{id}", status_code=204)
def delete_document(id: str, caller: Caller, services: Wired, erase: bool = False) -> None:
    """Take a document and its facts out of search, until it is sent again. With `erase`, remove them for good."""
    if erase:
        erasing.document(caller, id, dry_run=False)
        services.backups.scrub_soon()
    else:
        documents.delete(caller, id)


@routes.get("/collections")
def list_collections(caller: Caller, paging: Paged, scope: NameFilter = None) -> CollectionPage:
    return documents.collections(caller, scope, paging)


@routes.get("/runs")
def list_runs(caller: Caller, paging: Paged, scope: NameFilter = None) -> RunPage:
    """Newest first."""
    return runs.listed(caller, scope, paging)


@routes.post("/runs/failures")
def add_failures(body: FailuresInput, caller: Caller) -> Run:
    """For loaders: name the files that could not be read, so that their run counts as failed and lists them."""
    return runs.add_failures(caller, body)


@routes.get("/runs/{id}")
async def get_run(id: str, caller: Caller, wait: Annotated[float, Query(ge=0, le=60)] = 0) -> Run:
    """Read a run's progress. With `wait`, the reply is held for up to that many seconds while it is running."""
    return await runs.wait(caller, id, wait)


@routes.post("/runs/{id}/retry")
def retry_run(id: str, caller: Caller, services: Wired) -> Run:
    """Try a run's failed steps again."""
    return runs.retry(caller, services.workers, id)
