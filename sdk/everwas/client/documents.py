"""The client's methods for documents and their runs."""

import time
from collections.abc import Iterable, Mapping
from datetime import date

from everwas.client.calls import (
    Call,
    Pages,
    Steps,
    action,
    body,
    deadline_after,
    fetch_reply,
    listing,
    moment,
    segment,
    send,
)
from everwas.errors import Unavailable
from everwas.models.documents import (
    Collection,
    CollectionPage,
    Document,
    DocumentInput,
    DocumentPage,
    DocumentsInput,
    DocumentsReply,
    DocumentSummary,
    FailuresInput,
    RetireInput,
    Run,
    RunPage,
)


class Documents:
    @action
    def add_documents(
        self,
        documents: Iterable[DocumentInput | Mapping[str, object]],
        *,
        scope: str | None = None,
        collection: str = "default",
    ) -> Steps[DocumentsReply]:
        """Store or update up to 1,000 documents. They are searchable once the reply's run is done."""
        batch = body(DocumentsInput, documents=documents, scope=scope, collection=collection)
        return fetch_reply(DocumentsReply, Call("POST", "/v1/documents", body=batch))

    @listing
    def documents(
        self,
        *,
        scope: str | None = None,
        collection: str | None = None,
        as_of: str | date | None = None,
        known_at: str | date | None = None,
        include_retired: bool = False,
    ) -> Pages[DocumentSummary]:
        """The current documents, without their texts."""
        call = Call(
            "GET",
            "/v1/documents",
            {"scope": scope, "collection": collection, **moment(as_of, known_at, include_retired)},
        )
        return Pages(call, DocumentPage, lambda page: page.documents)

    @action
    def document(self, id: str, *, known_at: str | date | None = None) -> Steps[Document]:
        """A document with its text, chunks and links."""
        return fetch_reply(Document, Call("GET", f"/v1/documents/{segment(id)}", {"known_at": known_at}))

    @action
    def delete_document(self, id: str) -> Steps[None]:
        """Retract a document and its chunks."""
        yield from send(Call("DELETE", f"/v1/documents/{segment(id)}"))

    @action
    def retire_document(
        self, id: str, *, by: str | None = None, at: str | date | None = None, reason: str | None = None
    ) -> Steps[DocumentSummary]:
        """Mark a document as outdated, perhaps `by` another. Its passages then rank lower, and say so."""
        ruling = body(RetireInput, by=by, at=at, reason=reason)
        return fetch_reply(DocumentSummary, Call("POST", f"/v1/documents/{segment(id)}/retire", body=ruling))

    @action
    def reinstate_document(self, id: str) -> Steps[DocumentSummary]:
        """Make a retired document current again, whatever retired it."""
        return fetch_reply(DocumentSummary, Call("POST", f"/v1/documents/{segment(id)}/reinstate"))

    @listing
    def collections(self, scope: str | None = None) -> Pages[Collection]:
        """The collections, each with its number of documents."""
        call = Call("GET", "/v1/collections", {"scope": scope})
        return Pages(call, CollectionPage, lambda page: page.collections)

    @listing
    def runs(self, scope: str | None = None) -> Pages[Run]:
        """The ingestions of documents."""
        return Pages(Call("GET", "/v1/runs", {"scope": scope}), RunPage, lambda page: page.runs)

    @action
    def run(self, id: str, *, wait: float = 0) -> Steps[Run]:
        """A run, after waiting up to `wait` seconds (at most 60) for it to finish."""
        return _get_run(id, wait)

    @action
    def wait_for_run(self, id: str, timeout: float | None = None) -> Steps[Run]:
        """Wait until a run is done or has failed. Raises `Unavailable` after `timeout` seconds."""
        deadline = deadline_after(timeout)
        while True:
            left = max(deadline - time.monotonic(), 0)
            run = yield from _get_run(id, min(left, 25))
            if run.status != "running":
                return run
            if time.monotonic() >= deadline:
                raise Unavailable(f"The run {id} is still going after {timeout} s. Wait longer.")

    @action
    def add_failures(
        self,
        causes: Mapping[str, str],
        *,
        scope: str | None = None,
        collection: str = "default",
        run: str | None = None,
    ) -> Steps[Run]:
        """Name up to 1,000 files that could not be read, each with its cause, in this run or in a new one."""
        failures = [{"source_id": name, "cause": cause} for name, cause in causes.items()]
        report = body(FailuresInput, failures=failures, scope=scope, collection=collection, run=run)
        return fetch_reply(Run, Call("POST", "/v1/runs/failures", body=report))

    @action
    def retry_run(self, id: str) -> Steps[Run]:
        """Queue a run's failed steps again."""
        return fetch_reply(Run, Call("POST", f"/v1/runs/{segment(id)}/retry"))


def _get_run(id: str, wait: float) -> Steps[Run]:
    return fetch_reply(Run, Call("GET", f"/v1/runs/{segment(id)}", {"wait": round(wait, 3)}, held=max(wait, 0)))
