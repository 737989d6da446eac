"""Documents to the service, in batches."""

from pathlib import Path

from everwas import Client, EverwasError, Forbidden, Unauthorized, Unavailable
from everwas.models.documents import MAX_BODY_BYTES, MAX_DOCUMENTS, DocumentInput, Run
from everwas_services.ingest.report import Report, printable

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
