"""Stores what the reader found in a memory or a chunk. `everwas_graph.claims` says how claims are kept."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

from everwas.days import local_time
from everwas.models.base import Kind
from everwas.models.claims import Claim, PersonalTopic, Utterance
from everwas.models.records import Record
from everwas.selection import digest
from everwas_graph import jobs, records, verdicts
from everwas_graph.records import Draft
from everwas_graph.verdicts import MemoryEdge, Statement, VerdictGraph
from everwas_pipelines.labels import select_labels
from everwas_pipelines.statements import normalise_wording
from everwas_services.records.memories import claim_fields, memory_times, wording_key
from everwas_services.records.write import Write

MOST_CLAIMS = 64
"""Of one memory, as they are judged under one lock. What follows them counts as a single claim."""
MOST_CHUNK_CLAIMS = 6
MOST_CHUNKS = 40
"""Only this many of a document's first chunks are read."""

_CHANGEABLE = ("state", "change", "rule")
_COPIED = {"author", "tags", "metadata", "role", "confidence", "pinned", "confirmed", "open_item", "collection"}
_TIMES = ("starts_at", "vouched_at", "said_at", "utc_offset")


def utterance_of(record: Record) -> Utterance | None:
    """Return what the reader is given of a memory or chunk, or None if its claims would not be judged."""
    if record.type == "memory":
        return Utterance(record.text, "memory")
    if record.occurred_at and (record.position or 0) < MOST_CHUNKS:
        return Utterance(record.text, "document", " > ".join(filter(None, (record.title, *record.headings))))
    return None


def is_personal(claim: Claim) -> bool:
    """Whether it is about its author's life or own way of working, and so goes with them from project to project.

    It goes by topic where it can, since a claim and its update are compared only if they get the same scope.
    """
    own_tools = claim.topic == "stack" and claim.standing in _CHANGEABLE
    own_way = own_tools or claim.kind == "preference" or claim.standing == "rule"
    return claim.subject in ("me", "user") and (claim.topic in get_args(PersonalTopic) or own_way)


def claim_key(record: Record) -> str:
    """Return the key that claims with the same words share. Those of chunks share none with those of memories."""
    key = wording_key(record.scope, record.text)
    return digest("chunk", key) if record.collection else key


def statements_in(whole: Statement, claims: Sequence[Claim]) -> list[Statement]:
    """Return the statements to judge for a memory or chunk that makes these claims: itself, or one for each."""
    record = whole.record
    if record.type == "chunk":
        changeable = sorted((each for each in claims if each.standing in _CHANGEABLE), key=lambda c: -c.confidence)
        return [_in_chunk(whole, each) for each in _distinct(changeable)[:MOST_CHUNK_CLAIMS]]
    claims = _distinct(claims) or [Claim(record.text, 0, len(record.text), "state", "world", "other", "fact")]
    kind = _kind_of(claims) if whole.infer_kind else record.kind
    whole = replace(whole, record=record.model_copy(update={"kind": kind}))
    if len(claims) == 1 or record.fact or record.open_item or kind == "session_summary":
        return [_as_one_claim(whole, claims[0])]
    if len(claims) > MOST_CLAIMS:
        rest = claims[MOST_CLAIMS - 1]
        claims[MOST_CLAIMS - 1 :] = [replace(rest, text=record.text[rest.start :], end=len(record.text))]
    return [_in_memory(whole, each) for each in claims]


def store_claims(tx: Write, readings: Mapping[str, Sequence[Claim]]) -> list[str]:
    """Store the claims of memories and chunks, by id, in place of any that they had. The caller has them judged.

    Return the ids of the records that lose a verdict by this. Their validity is left to the caller too.
    """
    graph = verdicts.graph_around(tx, list(readings))
    wholes = [graph.statements[id] for id in readings]
    wholes = [replace(each, auto_retire=tx.auto_retire) if each.record.type == "chunk" else each for each in wholes]
    found = {whole.id: statements_in(whole, readings[whole.id]) for whole in wholes}
    records.annotate(tx, {each.id: _annotation(tx, each, found[each.id], readings[each.id]) for each in wholes})
    memories = [each.id for each in wholes if each.record.type == "memory"]
    jobs.enqueue(tx, memories, ["index"], jobs.priority_for(len(memories)))

    parts = {each.id: each for statements in found.values() for each in statements if each.record.claim_of}
    current = {id: each for id, each in graph.statements.items() if each.record.claim_of in readings}
    gone = [id for id in current if id not in parts]
    records.retract(tx, gone, "live")
    new = [each for id, each in parts.items() if id not in current or _span(current[id]) != _span(each)]
    if new:
        tx.put([_draft(each) for each in new], replacing=list(records.by_id(tx, [each.id for each in new])))
    single = {id: found[id][0].record for id in memories if found[id][0].id == id}
    several = {id: found[id] for id in memories if id not in single}
    return [*gone, *_void_retirements(tx, graph, single), *_hand_down_verdicts(tx, graph, several)]


def _distinct(claims: Sequence[Claim]) -> list[Claim]:
    by_wording: dict[str, Claim] = {}
    for claim in claims:
        by_wording.setdefault(claim.text, claim)
    return [each for each in by_wording.values() if normalise_wording(each.text)]


def _kind_of(claims: Sequence[Claim]) -> Kind:
    """The first kind that says more than `fact`. A guess makes a hypothesis only of a memory that is all guesses."""
    kinds = [each.kind for each in claims]
    return min(kinds, key=lambda kind: {"fact": 1, "hypothesis": 2}.get(kind, 0))


def _as_one_claim(whole: Statement, claim: Claim) -> Statement:
    if whole.record.fact:
        claim = replace(claim, standing="state")
    elif whole.record.kind == "session_summary":
        claim = replace(claim, standing="passing")
    elif whole.record.kind == "event" and claim.standing == "state" and not whole.infer_kind:
        claim = replace(claim, standing="event")
    return replace(whole, record=whole.record.model_copy(update=claim_fields(claim)))


def _in_memory(whole: Statement, claim: Claim) -> Statement:
    kind = claim.kind
    if not whole.infer_kind and "hypothesis" in (kind, whole.record.kind):
        kind = whole.record.kind or kind
    fields = {"kind": kind, "ongoing": whole.record.ongoing}
    # A date in the text may belong to one claim alone.
    if whole.starts_at < min(whole.said, whole.stored_at):
        times = memory_times(claim.text, whole.said_at and whole.said, whole.stored_at, whole.utc_offset or 0)
        whole = replace(whole, **{name: times[name] for name in _TIMES})
        fields["ongoing"] = times["ongoing"]
    return _part(whole, claim, digest(claim.text), fields)


def _in_chunk(whole: Statement, claim: Claim) -> Statement:
    """Front matter tells any two documents apart, so only the labels that name a party count."""
    chunk = whole.record
    tags, metadata = select_labels(chunk.tags, chunk.metadata, parties=True)
    said_at = local_time(chunk.occurred_at or chunk.valid_from, chunk.utc_offset)
    whole = replace(whole, said_at=said_at, sequence=chunk.position, invalidated_at=None)
    key = digest(claim.text, chunk.occurred_at, chunk.author, tags, metadata)
    return _part(whole, claim, key, {"kind": claim.kind, "tags": tags, "metadata": metadata})


def _part(whole: Statement, claim: Claim, key: str, fields: dict[str, Any]) -> Statement:
    """A claim's id begins with its record's, so that the two have the same place in the order of arrival."""
    record = whole.record
    part = Record(
        id=f"{whole.id}-{key[:12]}",
        type="claim",
        claim_of=whole.id,
        text=claim.text,
        start=claim.start,
        end=claim.end,
        valid_from=whole.starts_at,
        **record.model_dump(include=_COPIED | {"scope", "occurred_at", "recorded_at"}) | claim_fields(claim) | fields,
    )
    return replace(whole, id=part.id, record=part, claim_count=None, successor_claim=None, repeated_claim=None)


def _span(statement: Statement) -> tuple[int | None, int | None]:
    return statement.record.start, statement.record.end


def _annotation(tx: Write, whole: Statement, found: Sequence[Statement], claims: Sequence[Claim]) -> dict[str, Any]:
    if found and found[0].id == whole.id:
        fields = found[0].record.model_dump(include={"kind", *records.UNREAD})
        return fields | {"subject_name": tx.redactor.ensure(fields["subject_name"])}
    return {"claim_count": len(found)} | ({"kind": _kind_of(claims)} if whole.infer_kind else {})


def _draft(statement: Statement) -> Draft:
    claim = statement.record
    given = claim.model_dump(include={"text", "author", "tags", "metadata", "start", "end", "occurred_at"})
    more = claim.model_dump(include={*_COPIED, *records.UNREAD, "claim_of", "kind", "ongoing", "valid_from"} - {*given})
    more |= {name: getattr(statement, name) for name in (*_TIMES, "sequence", "auto_retire")}
    more |= {"wording": claim_key(claim), "first_recorded_at": statement.stored_at}
    if statement.invalidated_at:
        more |= {"invalidated_at": statement.invalidated_at, "invalidated_because": statement.invalidated_because}
    return Draft(id=claim.id, type="claim", parent=claim.claim_of or "", searchable=False, more=more, **given)


def _void_retirements(tx: Write, graph: VerdictGraph, claims: Mapping[str, Record]) -> list[str]:
    """Before a memory was read, the judge could retire it though it is an event, or its author's own matter."""

    def is_doubtful(claim: Record, by: Record) -> bool:
        return claim.standing == "event" or (claim.subject == "me" and claim.author != by.author)

    judged = [each for each in graph.edges if (each.type, each.by) == ("supersedes", "judge") and each.target in claims]
    void = [each for each in judged if is_doubtful(claims[each.target], graph.statements[each.source].record)]
    verdicts.retract(tx, void)
    return sorted({id for edge in void for id in edge.pair})


def _hand_down_verdicts(tx: Write, graph: VerdictGraph, parts: Mapping[str, Sequence[Statement]]) -> list[str]:
    """What people ruled against a memory holds against each claim. What a model found of the whole text is void."""
    if not parts:
        return []
    edges = {*graph.edges, *(each for each in verdicts.edges_of(tx, list(parts)) if each.type == "contradicts")}
    rulings = [each for each in edges if each.type == "supersedes" and each.by == "user" and each.target in parts]
    verdicts.add(tx, [replace(each, target=part.id) for each in rulings for part in parts[each.target]], replacing=True)
    void = [each for each in edges if not each.pair.isdisjoint(parts) and _is_void(each, parts)]
    verdicts.retract(tx, void)
    return sorted({id for edge in void for id in edge.pair})


def _is_void(edge: MemoryEdge, parts: Mapping[str, object]) -> bool:
    """A conflict between facts stays, and so does a verdict that a merge has taken over from its sources."""
    return edge.by != "user" and edge.type != "coexists" and not (edge.about or (edge.at and edge.target not in parts))
