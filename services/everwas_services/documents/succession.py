"""Which documents are retired, and what replaces them.

That follows from the headers of the documents that are stored, so their order of arrival does not matter. A caller's
ruling overrides it. A retired document's chunks stay in search, which marks them as outdated.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from everwas.errors import InvalidInput, NotFound
from everwas.models.documents import DocumentSummary, RetireInput
from everwas.selection import digest
from everwas_graph import documents
from everwas_graph.documents import Naming, Party, Succession
from everwas_graph.handles import Source, Tenant, Transaction
from everwas_pipelines.document_header import ENDED
from everwas_services.records.redaction import Redactor
from everwas_services.records.validity import update_fact_validity

NO_DOCUMENT = "This key can see no document with this id."


class _End(NamedTuple):
    valid_to: datetime | None = None
    superseded_by: str | None = None
    reason: str | None = None


def retire(tenant: Tenant, id: str, request: RetireInput) -> DocumentSummary:
    """Retire a document by hand. That stands when it is edited, until it is reinstated."""
    reason = Redactor()(request.reason) or "It was retired by hand."

    def rule(tx: Transaction) -> DocumentSummary:
        document = _require_current(tx, id)
        successor = _require_successor(tx, id, request.by) if request.by else None
        dates = (request.at, successor.occurred_at if successor else None, document.valid_to)
        at = request.at or min([tx.now, *filter(None, dates)])
        if document.occurred_at and at < min(document.occurred_at, tx.now):
            if request.at:
                raise InvalidInput(f"`at` is before the document's own date, {document.occurred_at:%Y-%m-%d}.")
            at = tx.now
        end = _End(at, request.by or document.superseded_by, reason)
        documents.amend(tx, {id: {**end._asdict(), "by_hand": True, "overruled": None}})
        _update_facts(tx, [id])
        return _require_current(tx, id)

    return tenant.writer(_require(tenant.by_id(), id).scope).transaction(rule)


def reinstate(tenant: Tenant, id: str) -> DocumentSummary:
    """Make a document current. It stays so until it has another status or another successor."""

    def rule(tx: Transaction) -> DocumentSummary:
        if _require_current(tx, id).valid_to:
            (found,) = documents.successions(tx, [id])
            overruled = _grounds(found, _end_by_headers(found, tx.now))
            documents.amend(tx, {id: {**_End()._asdict(), "by_hand": None, "overruled": overruled}})
            _update_facts(tx, [id])
        return _require_current(tx, id)

    return tenant.writer(_require(tenant.by_id(), id).scope).transaction(rule)


def update_succession(tx: Transaction, ids: Sequence[str]) -> None:
    """Store what the headers imply for these documents, and for those that name them or are named by them."""
    found = documents.successions(tx, list(dict.fromkeys(ids)))
    found += documents.successions(tx, sorted(documents.named_with(found).difference(ids)))
    changes = {}
    for each in found:
        end = _end_by_headers(each, tx.now)
        end = _End() if _grounds(each, end) == each.overruled else end
        if not each.by_hand and end != (each.valid_to, each.superseded_by, each.reason):
            noticed_at = (each.noticed_at or tx.now) if each.status in ENDED else None
            changes[each.id] = {**end._asdict(), "noticed_at": noticed_at}
    documents.amend(tx, changes)
    _update_facts(tx, list(changes))


def _end_by_headers(document: Succession, now: datetime) -> _End:
    """A document ends on the day that it gives, else when its successor begins, else when that was first read."""
    named = [
        _resolve(name, header)
        for header in document.headers
        if header.document.id == document.id
        for name in header.successors
    ]
    claiming = [
        header.document
        for header in document.headers
        if header.document.status not in documents.NEVER_IN_FORCE
        and any(party and party.id == document.id for party in (_resolve(n, header) for n in header.predecessors))
    ]
    successor = next(filter(None, named), None) or min(
        claiming, key=lambda each: (each.starts_at, each.id), default=None
    )
    ends = [successor.starts_at] if successor else []
    if document.status in ENDED:
        ends.append(document.noticed_at or now)
    if document.status == "rejected" and document.occurred_at:
        ends.append(document.occurred_at)
    if not ends:
        return _End()
    at = document.ended_at or max(min(ends), min(document.occurred_at or min(ends), ends[-1]))
    reason = f"Its status is {document.status}." if document.status in ENDED else "Another document supersedes it."
    return _End(at, successor.id if successor else None, reason)


def _resolve(addresses: Sequence[str], header: Naming) -> Party | None:
    """The document at the first address that has any. Of several, the one in the nearest folder, if there is one."""
    folder = header.document.source_id.split("/")[:-1]

    def distance(party: Party) -> tuple[int, int]:
        other = party.source_id.split("/")[:-1]
        shared = sum(folder[:depth] == other[:depth] for depth in range(1, min(len(folder), len(other)) + 1))
        return -shared, len(other)

    for address in addresses:
        if found := sorted((party for key, party in header.found if key == address), key=distance):
            return found[0] if len(found) == 1 or distance(found[0]) < distance(found[1]) else None
    return None


def _grounds(document: Succession, end: _End) -> str:
    return digest(document.status, end.superseded_by)


def _update_facts(tx: Transaction, ids: Iterable[str]) -> None:
    """A document's facts end with it."""
    if ids := list(ids):
        update_fact_validity(tx, [chunk.id for chunk in documents.stored_chunks(tx, ids) if chunk.current])


def _require(source: Source, id: str) -> DocumentSummary:
    if document := documents.summary(source, id):
        return document
    raise NotFound(NO_DOCUMENT)


def _require_current(tx: Transaction, id: str) -> DocumentSummary:
    document = _require(tx, id)
    if document.retracted_at:
        raise InvalidInput(f"The document {document.source_id!r} has been deleted. Send it again first.")
    return document


def _require_successor(tx: Transaction, id: str, by: str) -> DocumentSummary:
    if not documents.summary(tx, by):
        raise NotFound(f"by: The scope {tx.scope!r} has no document with this id.")
    seen = {id}
    later: str | None = by
    while later and later not in seen:
        seen.add(later)
        found = documents.summary(tx, later)
        later = found.superseded_by if found else None
    if later == id:
        raise InvalidInput("A document cannot be replaced by itself, or by one that it replaces. Reinstate that first.")
    return _require_current(tx, by)
