"""Adding, checking, correcting and merging memories."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal, TypeVar

from everwas.days import local_time
from everwas.errors import EverwasError, InvalidInput, NotFound
from everwas.models.base import MAX_TEXT_CHARACTERS
from everwas.models.memories import (
    BATCH_SECONDS,
    FactInput,
    MemoriesInput,
    MemoriesReply,
    Memory,
    MemoryInput,
    MemoryOptions,
    MemoryReply,
    MemoryUpdate,
    MergeInput,
    NewMemory,
    Outcome,
)
from everwas.models.records import Record
from everwas.models.timeline import CheckInput, CheckReply, Finding
from everwas.selection import digest
from everwas_graph import jobs, memories, records, verdicts
from everwas_graph import verdicts as graph_verdicts
from everwas_graph.handles import Reader, Source, Tenant, Transaction, Writer
from everwas_graph.receipts import Receipt, once
from everwas_graph.records import Draft
from everwas_graph.verdicts import CONSOLIDATED, MERGED, MemoryEdge, Statement
from everwas_pipelines.kinds import detect_kind
from everwas_pipelines.labels import merge_metadata
from everwas_pipelines.names import name_key
from everwas_pipelines.statements import is_first_person
from everwas_services.jobs.judge import MemoryJudge, wording_key
from everwas_services.jobs.workers import Workers
from everwas_services.memories.categories import CategorySorter, by_hand
from everwas_services.memories.conflicts import overrule
from everwas_services.memories.drafts import draft, new_id, times
from everwas_services.memories.queries import existing, get_memory, quoted
from everwas_services.models.judge import JudgeLoading, ManagedJudge
from everwas_services.records.redaction import Redactor
from everwas_services.records.validity import Firmness, labels_of, single_valued, update_validity

# The parts that a write of a memory needs, and the way that it is judged.


@dataclass(frozen=True)
class MemoryService:
    workers: Workers
    judges: ManagedJudge
    judging: MemoryJudge
    sorter: CategorySorter

    def consolidate(self, writer: Writer, group: Sequence[Record], text: str) -> str | None:
        """Make one memory of several that overlap, and return its id, or None if one of them has changed meanwhile."""

        def work(tx: Transaction) -> str | None:
            current, id = records.valid_by_id(tx, [each.id for each in group]), new_id()
            if any(each.id not in current or current[each.id].version != each.version for each in group):
                return None
            sources = [Memory(**dict(each)) for each in group]
            store(tx, self, id, text, sources, sources[0].author)
            links = [each for each in inherited(tx, list(current), id) if each.type != "supersedes"]
            origins = [MemoryEdge(id, "derived_from", each, "user", about=CONSOLIDATED) for each in current]
            verdicts.add(tx, [*links, *origins])
            merged = records.by_id(tx, [id])[id]
            for each in sources:
                overrule(tx, merged, each, "user", "It was consolidated into one memory with others that overlap it.")
            verdicts.mark_judged(tx, id)
            return id

        return writer.transaction(work)

    def judged(
        self, writer: Writer, id: str, write: Callable[[Transaction], Sequence[str]], receipt: Receipt | None = None
    ) -> tuple[Outcome, bool]:
        """Commit `write`, which stores or changes the memory, together with the verdicts on it.

        If they cannot be had now, they are owed. Also return whether all is done that a search depends on.
        With a `receipt`, a retry stores nothing, and gives the outcome of what its first attempt stored.
        """

        def work(tx: Transaction, *, judge: bool) -> tuple[Outcome, list[str]]:
            if (first := once(tx, receipt, str, lambda: id)) != id:
                raise _Retried(first)
            changed = [id, *write(tx)]
            if judge:
                try:
                    changed += self.judging(tx, id)
                except JudgeLoading:
                    raise
                except EverwasError as error:
                    raise _Unjudged from error
            else:
                jobs.enqueue(tx, [id], ["judge"], "live")
            return outcomes(tx, [id], judged=judge)[0], changed

        def commit() -> tuple[Outcome, list[str]]:
            try:
                return self.judges.when_loaded(lambda: writer.transaction(partial(work, judge=True)))
            except (_Unjudged, JudgeLoading):
                return writer.transaction(partial(work, judge=False))

        self.judges.load()
        try:
            outcome, changed = commit()
        except _Retried as retried:
            outcome, changed = _earlier(writer.reader(), retried.args[0]), list(retried.args)
        owed = self.workers.wait_for(writer, changed, ("index", "link"))
        return outcome, outcome.judged and "index" not in owed


class _Unjudged(Exception):
    """Rolls a write back, to be made again with its judging owed. The job then records the cause."""


class _Retried(Exception):
    """Has the id of the memory that an earlier attempt at the request stored."""


def _earlier(reader: Reader, id: str) -> Outcome:
    if not (found := outcomes(reader, [id], judged=not jobs.unfinished_steps(reader, [id], ["judge"]))):
        raise NotFound("This request was carried out before, and its memory has since been removed.")
    return found[0]


def outcomes(source: Source, ids: Sequence[str], *, judged: bool) -> list[Outcome]:
    """What has become of stored statements. One that has since been deleted is left out."""
    found = {id: each for id, each in records.by_id(source, ids).items() if not each.retracted_at}
    repeated = [each.duplicate_of for each in found.values() if each.duplicate_of]
    shown = found | (records.by_id(source, repeated) if repeated else {})
    retired = verdicts.retired_by(source, ids)
    pairs = [(each.older.id, each.newer.id) for each in verdicts.conflicts(source, ids, None, 20 * len(ids))]
    return [
        Outcome(
            memory=Memory(**dict(shown.get(found[id].duplicate_of or id, found[id]))),
            outcome="duplicate" if found[id].duplicate_of else "created",
            stored_as=id,
            retired=retired.get(id, []),
            conflicts=[other for pair in pairs if id in pair for other in pair if other != id],
            judged=judged,
        )
        for id in ids
        if id in found
    ]


# Adding memories, one or many, and trying a statement without storing it.


P = TypeVar("P", bound=MemoryOptions)

_SELF = ("i", "me", "ich", "mich", "mir")


def remember(
    tenant: Tenant, memory_service: MemoryService, wanted: MemoryInput | FactInput
) -> tuple[MemoryReply, bool]:
    """Store a memory or a fact. Also return whether a search reflects it yet."""
    writer, clean, id = tenant.writer(wanted.scope), Redactor(), new_id()
    given = _redacted(wanted, tenant, clean)
    if isinstance(given, FactInput):
        fact = _fact(given, clean)
        text = f"{fact[0]} {fact[1].replace('_', ' ')} {fact[2]}."
    else:
        fact, text = None, clean(given.text)

    def store(tx: Transaction) -> list[str]:
        return put(
            tx,
            [draft(tx, id, text, given, fact, **memory_service.sorter.at_once(tx, id, text, given.category))],
            [given],
        )

    outcome, done = memory_service.judged(writer, id, store, tenant.receipt)
    return MemoryReply(**dict(outcome), redacted=clean.found), done


def remember_many(tenant: Tenant, memory_service: MemoryService, wanted: MemoriesInput) -> tuple[MemoriesReply, bool]:
    """Store all or none. They are then judged one at a time, so that other writers can get between."""
    writer, clean = tenant.writer(wanted.scope), Redactor()
    given = [_redacted(each, tenant, clean) for each in wanted.memories]
    if wanted.once and not all(each.source_id for each in given):
        raise InvalidInput("With `once`, every memory needs a `source_id`.")
    new: dict[str, NewMemory] = {}
    for each in given:
        id = digest("memory", writer.scope, each.source_id) if wanted.once else new_id()
        new.setdefault(id, each.model_copy(update={"text": clean(each.text)}))

    def store(tx: Transaction) -> tuple[list[str], list[str]]:
        stored = records.by_id(tx, list(new)) if wanted.once else {}
        ids = [id for id in new if id not in stored]
        chosen = memory_service.sorter.later(tx, {id: new[id].category for id in ids})
        drafts = [draft(tx, id, new[id].text, new[id], sequence=n, **chosen[id]) for n, id in enumerate(ids)]
        jobs.enqueue(tx, ids, ["judge"], jobs.priority_for(len(ids)))
        return ids, put(tx, drafts, [new[id] for id in ids])

    memory_service.judges.load()
    ids, changed = writer.transaction(
        lambda tx: once(tx, tenant.receipt, tuple[list[str], list[str]], lambda: store(tx))
    )
    owed = memory_service.workers.wait_for(
        writer, [*ids, *changed], ("judge", "index", *memory_service.sorter.quick), BATCH_SECONDS
    )
    found = outcomes(writer.reader(), ids, judged="judge" not in owed)
    known = {new[id].source_id or "": id for id in new.keys() - ids if wanted.once}
    return MemoriesReply(memories=found, known=known, redacted=clean.found), not owed


def put(tx: Transaction, drafts: Sequence[Draft], given: Sequence[MemoryOptions]) -> list[str]:
    """Store drafts, and retire what they are said to supersede. Return the ids of the memories that this changes."""
    records.put(tx, drafts, jobs.priority_for(len(drafts)))
    return [
        changed
        for each, particulars in zip(drafts, given, strict=True)
        for old in particulars.supersedes
        for changed in overrule(tx, existing(tx, each.id), existing(tx, old), "user", None)
    ]


def check(tenant: Tenant, memory_service: MemoryService, wanted: CheckInput) -> CheckReply:
    reader, clean, now = tenant.one_scope(wanted.scope), Redactor(), datetime.now(UTC)
    text, author = clean(wanted.text), clean(wanted.author or tenant.access.name)
    when, scope = times(text, wanted.occurred_at, now, tenant.utc_offset), reader.scope
    record = Record(id=new_id(), type="memory", scope=scope, text=text, author=author, valid_from=now, recorded_at=now)
    labelled = clean(wanted.model_dump(include={"tags", "metadata"}))
    record = record.model_copy(update=labelled | {"utc_offset": when["utc_offset"], "kind": detect_kind(text)})
    subject = Statement(record, when["starts_at"], when["vouched_at"], now, wanted.occurred_at, auto_retire=True)
    single = single_valued(verdicts.get_rules(reader)[1])
    web, found = memory_service.judges.when_loaded(
        lambda: memory_service.judging.weigh(reader, tenant.access.owner, record, single, subject)
    )
    findings = {}
    for tie in found:
        (other,) = (web.statements[id].record for id in tie.pair - {record.id})
        other = web.statements[other.duplicate_of or other.id].record
        relation: Literal["replaces", "replaced_by", "duplicate", "conflict"] = (
            "duplicate"
            if tie.type == "repeats"
            else "conflict"
            if tie.type == "contradicts"
            else "replaces"
            if tie.source == record.id
            else "replaced_by"
        )
        if other.valid_to is None or other.valid_to > subject.starts_at:
            findings[other.id] = Finding(memory=other, relation=relation, score=tie.weight)
    contradicts = any(each.relation != "duplicate" for each in findings.values())
    return CheckReply(contradicts=contradicts, findings=list(findings.values()), redacted=clean.found)


def _redacted(given: P, tenant: Tenant, clean: Redactor) -> P:
    fields = given.model_dump(include={"source_id", "tags", "metadata"}) | {
        "author": given.author or tenant.access.name
    }
    return given.model_copy(update=clean(fields))


def _fact(given: FactInput, clean: Redactor) -> list[str]:
    names = [clean(given.subject), clean(given.object)]
    subject, target = (" ".join(((given.author or name) if name.lower() in _SELF else name).split()) for name in names)
    if not (name_key(subject) and name_key(target)) or name_key(subject) == name_key(target):
        raise InvalidInput("A fact's subject and object must be two different names, each with a letter or a digit.")
    return [subject, given.predicate, target]


# Correcting memories.


def update(tenant: Tenant, memory_service: MemoryService, id: str, wanted: MemoryUpdate) -> tuple[MemoryReply, bool]:
    """A correction: the memory is taken always to have said this, and `known_at` shows what it said before."""
    before, clean = get_memory(tenant, id), Redactor()
    writer, given = tenant.writer(before.scope), wanted.model_dump(exclude_none=True, exclude={"category"})
    given |= clean({name: given[name] for name in ("text", "tags", "metadata") if name in given})
    restated = any(
        given.get(name, old) != old for name, old in [("text", before.text), ("occurred_at", before.occurred_at)]
    )

    def change(tx: Transaction) -> list[str]:
        memory = existing(tx, id)
        fields = {name: value for name, value in given.items() if value != getattr(memory, name)}
        if "category" in wanted.model_fields_set:
            fields |= by_hand(memories.category_descriptions(tx), wanted.category)
        if not restated:
            records.amend(tx, {id: fields} if fields else {})
            return [id, *_reconsider(tx, memory, memory.model_copy(update=fields))]
        return _restate(tx, memory, fields | {name: given[name] for name in ["ongoing"] if name in given})

    if restated:
        outcome, done = memory_service.judged(writer, id, change)
    else:
        memory_service.workers.write(writer, change)
        if not (found := outcomes(writer.reader(), [id], judged=True)):
            raise NotFound("The memory was deleted just after this change.")
        outcome, done = found[0], True
    return MemoryReply(**dict(outcome), redacted=clean.found), done


def confirm(tenant: Tenant, memory_service: MemoryService, id: str) -> Memory:
    """Confirming a duplicate confirms the memory that it repeats."""
    return update(tenant, memory_service, get_memory(tenant, id).duplicate_of or id, MemoryUpdate(confirmed=True))[
        0
    ].memory


def _reconsider(tx: Transaction, before: Record, after: Record) -> list[str]:
    """Have a memory judged afresh if it now has other labels, or is more or less certain."""
    old, new = ((labels_of(each), Firmness.of(each).guess, each.confidence) for each in (before, after))
    if old == new or after.kind == "session_summary":
        return []
    automatic = [tie for tie in graph_verdicts.edges_of(tx, [after.id]) if tie.by in ("judge", "rule") and not tie.at]
    verdicts = [tie for tie in automatic if tie.type in ("supersedes", "contradicts")]
    graph_verdicts.retract(tx, verdicts)
    return rejudge_around(tx, [after.id, *{id for tie in verdicts for id in tie.pair}])


def _restate(tx: Transaction, memory: Record, fields: dict[str, Any]) -> list[str]:
    """The verdicts on its old wording and date no longer count, but what people ruled does."""
    old, text = graph_verdicts.graph_around(tx, [memory.id]).statements[memory.id], fields.get("text", memory.text)
    said_at = fields.get("occurred_at", old.said_at and old.said)
    fields = times(text, said_at, old.stored_at, memory.utc_offset or tx.utc_offset) | fields
    repeats = []
    if "text" in fields:
        fields |= {"wording": wording_key(tx.scope, text), "fact": None, "slot": None}
        # They repeat what has just been corrected.
        records.retract(tx, repeats := graph_verdicts.duplicates_of(tx, memory.id), "live")
    verdicts = [
        tie for tie in graph_verdicts.edges_of(tx, [memory.id]) if tie.by != "user" and tie.type != "derived_from"
    ]
    graph_verdicts.retract(tx, verdicts)
    records.amend(tx, {memory.id: fields})
    return rejudge_around(tx, [memory.id, *repeats, *{id for tie in verdicts for id in tie.pair}], skip=memory.id)


def rejudge_around(tx: Transaction, ids: Sequence[str], skip: str | None = None) -> list[str]:
    """The statements on either side of one that has gone may never have been compared with each other."""
    changed = update_validity(tx, ids)
    beside = {
        id for tie in graph_verdicts.edges_of(tx, ids) if tie.type in ("supersedes", "repeats") for id in tie.pair
    }
    found = records.by_id(tx, sorted({*beside, *ids, *changed} - {skip or ""})).values()
    again = [each.id for each in found if each.type == "memory" and not each.retracted_at]
    jobs.enqueue(tx, again, ["judge"], jobs.priority_for(len(again)))
    return [*changed, *again]


# Making one memory of several.


def merge(tenant: Tenant, memory_service: MemoryService, wanted: MergeInput) -> tuple[MemoryReply, bool]:
    ids, clean, id = list(dict.fromkeys(wanted.ids)), Redactor(), new_id()
    writer, text = tenant.writer(get_memory(tenant, ids[0]).scope), clean(wanted.text)
    if len(ids) < 2:
        raise InvalidInput("Give the ids of at least two different memories.")

    def work(tx: Transaction) -> list[str]:
        sources = [Memory(**dict(existing(tx, each))) for each in ids]
        if stale := [each for each in sources if each.valid_to or each.duplicate_of]:
            raise InvalidInput(f"{quoted(stale[0])} is retired or a duplicate. Only current memories can be merged.")
        merged = text or " ".join(dict.fromkeys(each.text.strip() for each in sources))
        if len(merged) > MAX_TEXT_CHARACTERS:
            raise InvalidInput(f"Together they have over {MAX_TEXT_CHARACTERS:,} characters. Give a shorter `text`.")
        authors = {each.author for each in sources}
        if len(authors) > 1 and not text and any(is_first_person(each.text) for each in sources):
            raise InvalidInput('These memories have different authors, so their "I" would be unclear. Give a `text`.')
        store(tx, memory_service, id, merged, sources, authors.pop() if len(authors) == 1 else tenant.access.name)
        gone = [each for source in ids for each in (source, *verdicts.duplicates_of(tx, source))]
        verdicts.add(
            tx, [*inherited(tx, gone, id), *(MemoryEdge(id, "derived_from", e, "user", about=MERGED) for e in ids)]
        )
        records.retract(tx, gone, "live")
        return update_validity(tx, [id, *gone])

    outcome, done = memory_service.judged(writer, id, work, tenant.receipt)
    return MemoryReply(**dict(outcome), redacted=clean.found), done


def store(
    tx: Transaction, memory_service: MemoryService, id: str, text: str, sources: Sequence[Memory], author: str
) -> None:
    """It holds from when the last of its sources did, and has had all their uses and votes."""
    more = memory_service.sorter.at_once(tx, id, text, next((each.category for each in sources if each.category), None))
    more |= dict.fromkeys(("valid_from", "starts_at", "vouched_at", "said_at"), max(e.valid_from for e in sources))
    more["confirmed"] = all(each.confirmed for each in sources)
    more["access_count"] = sum(each.access_count for each in sources)
    more["feedback"] = sum(each.feedback or 0 for each in sources) or None
    more["half_life"] = max(each.half_life or 0 for each in sources) or None
    records.put(tx, [draft(tx, id, text, _together(sources, author), **more)], "live")


def inherited(tx: Transaction, sources: Sequence[str], merged: str) -> list[MemoryEdge]:
    """The sources' links to other records, and their verdicts on those that they replaced, which end as before."""
    touching = verdicts.edges_of(tx, sources)
    outward = [tie for tie in touching if not tie.pair <= set(sources) and tie.about not in (MERGED, CONSOLIDATED)]
    targets, kept = records.by_id(tx, [tie.target for tie in outward]), []
    for tie in outward:
        if tie.type == "supersedes" and tie.source in sources:
            end = targets[tie.target].valid_to
            kept.append(replace(tie, source=merged, at=end.isoformat() if end else None))
        elif tie.type == "derived_from" or (tie.by == "user" and tie.type != "supersedes"):
            kept.append(replace(tie, source=merged) if tie.source in sources else replace(tie, target=merged))
    return kept


def _together(sources: Sequence[Memory], author: str) -> MemoryOptions:
    lead = max(sources, key=lambda each: each.importance)
    return MemoryOptions.model_construct(
        author=author,
        occurred_at=max((local_time(e.occurred_at, e.utc_offset) for e in sources if e.occurred_at), default=None),
        tags=list(dict.fromkeys(tag for each in sources for tag in each.tags)),
        metadata=merge_metadata([each.metadata for each in sources]),
        kind=lead.kind,
        importance=lead.importance,
        valence=next((each.valence for each in (lead, *sources) if each.valence != "neutral"), "neutral"),
        confidence=min(each.confidence for each in sources),
        pinned=any(each.pinned for each in sources),
        open_item=any(each.open_item for each in sources),
    )
