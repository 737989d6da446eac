"""Turns what Neo4j knows about a record's claims, facts and document into the fields that a reply shows."""

from collections.abc import Iterator, Sequence
from typing import Any

from everwas.models.entities import Relation
from everwas.models.records import DatedClaim, Record, StoredClaim
from everwas.models.search import DatedText, Outdated, OutdatedFact
from everwas_graph.hits import DocumentState, Loaded
from everwas_pipelines.distilling.echoes import find_retelling

_MOST_REPLACED = 5


def annotations(record: Record, loaded: Loaded) -> dict[str, Any]:
    """The fields of the record as an `AnnotatedRecord`."""
    claims = loaded.claims.get(record.id, [])
    if record.kind == "session_summary":
        claims = list(_retold_in(record, claims))
    document = loaded.documents.get(record.document_id or "")
    outdated = [*_ended_document(document), *_ended_parts(claims, loaded.facts.get(record.id, []))]
    replaced = {old.id: _dated(old) for claim in claims for old in claim.replaced if old.id not in _ids(claims)}
    latest_first = sorted(replaced.values(), key=lambda each: each.valid_to or each.valid_from, reverse=True)
    successors = (each.superseded_by for each in reversed(outdated) if each.kind != "document")
    return vars(record) | {
        "outdated": outdated,
        "replaced": [*(document.replaced if document else ()), *latest_first][:_MOST_REPLACED],
        "status": document and document.status,
        "superseded_by": record.superseded_by or next(filter(None, successors), None),
        "memories": [_dated(claim) for claim in claims if record.type == "message" and not claim.ended],
    }


def states(claim_text: str, fact: Relation) -> bool:
    """Whether a claim is the part of its record that gives this fact."""
    return fact.object.casefold() in claim_text.casefold()


def _retold_in(summary: Record, claims: Sequence[StoredClaim]) -> Iterator[StoredClaim]:
    """A summary's own claims, and those of its session's ended ones that it retells, with their places in it."""
    for claim in claims:
        successor = claim.successor.text if claim.successor else ""
        if claim.record == summary.id:
            yield claim
        elif claim.ended and (span := find_retelling(summary.text, claim.text, successor)):
            yield claim.model_copy(update={"start": span[0], "end": span[1]})


def _ended_document(state: DocumentState | None) -> Iterator[Outdated]:
    if state and state.ended and state.document.valid_to:
        yield Outdated(
            kind="document",
            text=state.document.text,
            valid_from=state.document.valid_from,
            valid_to=state.document.valid_to,
            superseded_by=state.successor.id if state.successor else None,
            successor=state.successor,
            reason=state.reason,
        )


def _ended_parts(claims: Sequence[StoredClaim], facts: Sequence[Relation]) -> Iterator[Outdated]:
    """The ended claims and facts. A fact and the claim that states it make one entry."""
    ended = {claim.id: _ended_claim(claim) for claim in claims if claim.ended}
    unmerged = dict(ended)
    for fact in facts:
        claim = next((id for id, fields in ended.items() if states(fields["text"], fact)), "")
        unmerged.pop(claim, None)
        words = {"kind": "fact", "text": f"{fact.subject} {fact.predicate} {fact.object}"}
        yield OutdatedFact(**vars(fact) | ended.get(claim, words))
    yield from (Outdated(**fields) for fields in unmerged.values())


def _ended_claim(claim: StoredClaim) -> dict[str, Any]:
    return claim.model_dump(include={"text", "start", "end", "valid_from", "valid_to", "reason"}) | {
        "kind": "claim",
        "claim": claim.id,
        "superseded_by": claim.successor and claim.successor.record,
        "successor": claim.successor and _dated(claim.successor),
    }


def _dated(claim: DatedClaim) -> DatedText:
    return DatedText(id=claim.record, text=claim.text, valid_from=claim.valid_from, valid_to=claim.valid_to)


def _ids(claims: Sequence[StoredClaim]) -> set[str]:
    return {claim.id for claim in claims}
