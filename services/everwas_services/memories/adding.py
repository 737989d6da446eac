"""Adding memories, one or many, and trying a statement without storing it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, TypeVar

from everwas.errors import InvalidInput
from everwas.models.memories import (
    BATCH_SECONDS,
    FactInput,
    MemoriesInput,
    MemoriesReply,
    MemoryInput,
    MemoryReply,
    NewMemory,
    Particulars,
)
from everwas.models.records import Record
from everwas.models.timeline import CheckInput, CheckReply, Finding
from everwas.selection import digest
from everwas_graph import outbox, records, rules
from everwas_graph.handles import Tenant, Transaction
from everwas_graph.receipts import once
from everwas_graph.records import Draft
from everwas_graph.statements import Statement
from everwas_pipelines.kinds import detect_kind
from everwas_pipelines.names import name_key
from everwas_services.memories.drafting import draft, new_id, times
from everwas_services.memories.keeper import Keeper, outcomes
from everwas_services.memories.reading import existing
from everwas_services.redacting import Redactor
from everwas_services.timeline.facts import single_valued
from everwas_services.timeline.rulings import overrule

P = TypeVar("P", bound=Particulars)

_SELF = ("i", "me", "ich", "mich", "mir")


def remember(tenant: Tenant, keeper: Keeper, wanted: MemoryInput | FactInput) -> tuple[MemoryReply, bool]:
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
            tx, [draft(tx, id, text, given, fact, **keeper.sorter.at_once(tx, id, text, given.category))], [given]
        )

    outcome, done = keeper.judged(writer, id, store, tenant.receipt)
    return MemoryReply(**dict(outcome), redacted=clean.found), done


def remember_many(tenant: Tenant, keeper: Keeper, wanted: MemoriesInput) -> tuple[MemoriesReply, bool]:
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
        chosen = keeper.sorter.later(tx, {id: new[id].category for id in ids})
        drafts = [draft(tx, id, new[id].text, new[id], sequence=n, **chosen[id]) for n, id in enumerate(ids)]
        outbox.owe(tx, ids, ["judge"], outbox.priority_for(len(ids)))
        return ids, put(tx, drafts, [new[id] for id in ids])

    keeper.judges.load()
    ids, changed = writer.transaction(
        lambda tx: once(tx, tenant.receipt, tuple[list[str], list[str]], lambda: store(tx))
    )
    owed = keeper.workers.finish(writer, [*ids, *changed], ("judge", "index", *keeper.sorter.quick), BATCH_SECONDS)
    found = outcomes(writer.reader(), ids, judged="judge" not in owed)
    known = {new[id].source_id or "": id for id in new.keys() - ids if wanted.once}
    return MemoriesReply(memories=found, known=known, redacted=clean.found), not owed


def put(tx: Transaction, drafts: Sequence[Draft], given: Sequence[Particulars]) -> list[str]:
    """Store drafts, and retire what they are said to supersede. Return the ids of the memories that this changes."""
    records.put(tx, drafts, outbox.priority_for(len(drafts)))
    return [
        changed
        for each, particulars in zip(drafts, given, strict=True)
        for old in particulars.supersedes
        for changed in overrule(tx, existing(tx, each.id), existing(tx, old), "user", None)
    ]


def check(tenant: Tenant, keeper: Keeper, wanted: CheckInput) -> CheckReply:
    reader, clean, now = tenant.one_scope(wanted.scope), Redactor(), datetime.now(UTC)
    text, author = clean(wanted.text), clean(wanted.author or tenant.access.name)
    when, scope = times(text, wanted.occurred_at, now, tenant.utc_offset), reader.scope
    record = Record(id=new_id(), type="memory", scope=scope, text=text, author=author, valid_from=now, recorded_at=now)
    labelled = clean(wanted.model_dump(include={"tags", "metadata"}))
    record = record.model_copy(update=labelled | {"utc_offset": when["utc_offset"], "kind": detect_kind(text)})
    subject = Statement(record, when["starts_at"], when["vouched_at"], now, wanted.occurred_at, auto_retire=True)
    single = single_valued(rules.get(reader)[1])
    web, found = keeper.judges.when_loaded(
        lambda: keeper.judging.weigh(reader, tenant.access.owner, record, single, subject)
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
