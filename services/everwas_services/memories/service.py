"""Adding, checking, correcting, merging, deleting and restoring memories."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal, TypeVar

from everwas.days import local_time
from everwas.errors import EverwasError, InvalidInput, NotFound
from everwas.models.base import MAX_TEXT_CHARACTERS
from everwas.models.claims import Claim, Utterance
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
from everwas.models.records import Record, StoredClaim
from everwas.models.timeline import CheckInput, CheckReply, Finding
from everwas.selection import PERSONAL_SCOPE, digest
from everwas_graph import jobs, memories, records, verdicts
from everwas_graph.claims import as_memories, claims_of
from everwas_graph.handles import Source, Tenant, Transaction, Writer
from everwas_graph.receipts import Receipt, once
from everwas_graph.records import Draft
from everwas_graph.verdicts import CONSOLIDATED, MERGED, MemoryEdge, Statement
from everwas_pipelines.labels import merge_metadata
from everwas_pipelines.names import name_key
from everwas_pipelines.text.sentences import has_final_stop
from everwas_services.jobs.judge import MemoryJudge
from everwas_services.jobs.workers import Workers
from everwas_services.memories.categories import CategorySorter, chosen_category
from everwas_services.memories.queries import get_memory
from everwas_services.records import rulings
from everwas_services.records.claims import is_personal, statements_in, store_claims
from everwas_services.records.erasure import closure
from everwas_services.records.memories import memory_draft, memory_times, new_id, quoted, require_record, wording_key
from everwas_services.records.redaction import Redactor
from everwas_services.records.validity import (
    Firmness,
    duplicate_groups,
    labels_of,
    rejudge_around,
    single_valued,
    update_validity,
)
from everwas_services.records.write import Answers, Write, write

P = TypeVar("P", bound=MemoryOptions)

_FIRST_PERSON = ("i", "me", "ich", "mich", "mir")


@dataclass(frozen=True)
class MemoryService:
    """Every change to what memories say. A method that returns a pair also says whether a search reflects it yet."""

    workers: Workers
    judge: MemoryJudge
    sorter: CategorySorter

    def add(self, tenant: Tenant, request: MemoryInput | FactInput) -> tuple[MemoryReply, bool]:
        """Store a memory or a fact, together with the verdicts on it."""
        writer = tenant.writer(request.scope)
        redactor = Redactor()
        request = _redacted(request, tenant, redactor)
        text, fact = _text_and_fact(request, redactor)
        id = new_id()
        self.judge.load()
        answers = Answers()
        if isinstance(request, MemoryInput) and request.route_personal and tenant.access.may_use(PERSONAL_SCOPE):
            claims = self._read(answers, [text]).get(text, ())
            if claims and all(is_personal(replace(each, kind=request.kind or each.kind)) for each in claims):
                writer = tenant.writer(PERSONAL_SCOPE)
        statement = _unstored_statement(id, writer.scope, text, request, tenant.utc_offset, fact)
        self.judge.prepare(writer.reader(), answers, statement.record, statement)

        def store(tx: Write) -> list[str]:
            category = self.sorter.category_for(tx, text, request.category)
            tx.put([memory_draft(tx, id, text, request, fact, **category)], skip=["judge"])
            return _retire_superseded(tx, id, request)

        return self._write_judged(writer, id, store, redactor, answers, tenant.receipt)

    def add_many(self, tenant: Tenant, request: MemoriesInput) -> tuple[MemoriesReply, bool]:
        """Store all of the memories or none. The `judge` step then takes them one at a time."""
        writer = tenant.writer(request.scope)
        redactor = Redactor()
        if request.once and not all(each.source_id for each in request.memories):
            raise InvalidInput("With `once`, every memory needs a `source_id`.")
        new: dict[str, NewMemory] = {}
        for given in request.memories:
            memory = _redacted(given, tenant, redactor).model_copy(update={"text": redactor(given.text)})
            id = digest("memory", writer.scope, memory.source_id) if request.once else new_id()
            new.setdefault(id, memory)

        def store(tx: Write) -> tuple[list[str], list[str]]:
            stored = records.by_id(tx, list(new)) if request.once else {}
            missing = {id: memory for id, memory in new.items() if id not in stored}
            tx.put(_batch_drafts(tx, missing))
            store_claims(tx, {id: read[memory.text] for id, memory in missing.items() if memory.text in read})
            retired = [each for id, memory in missing.items() for each in _retire_superseded(tx, id, memory)]
            return list(missing), retired

        def store_once(tx: Write) -> tuple[list[str], list[str]]:
            return once(tx, tenant.receipt, tuple[list[str], list[str]], partial(store, tx))

        self.judge.load()
        read = self._read(Answers(), [each.text for each in new.values()])
        ids, changed = write(writer, store_once, redactor)
        steps = ("judge", "index", *self.sorter.steps_to_wait_for)
        pending = self.workers.wait_for(writer, [*ids, *changed], steps, BATCH_SECONDS)
        outcomes = _outcomes(writer.reader(), ids, judged="judge" not in pending)
        known = {new[id].source_id or "": id for id in new.keys() - ids if request.once}
        return MemoriesReply(memories=outcomes, known=known, redacted=redactor.found), not pending

    def check(self, tenant: Tenant, request: CheckInput) -> CheckReply:
        """Find what a statement would replace, repeat or contradict, without storing it."""
        reader = tenant.one_scope(request.scope)
        redactor = Redactor()
        fields = request.model_dump(include={"occurred_at", "author", "tags", "metadata"})
        options = _redacted(MemoryOptions.model_construct(**fields), tenant, redactor)
        subject = _unstored_statement(new_id(), reader.scope, redactor(request.text), options, tenant.utc_offset)
        single = single_valued(verdicts.get_rules(reader).single_valued)
        answers = Answers()
        claims = {each.id: each for each in statements_in(subject, self.judge.read(reader, answers, subject.record))}
        texts = [each.record for each in claims.values()]
        graph, edges = self.judge.find_verdicts(reader, answers, texts, single, list(claims.values()))
        groups = duplicate_groups(graph)
        bearings = {}
        for edge in edges:
            own = claims.get(edge.source) or claims[edge.target]
            shown = groups[edge.other(own.id)].canonical.record
            if shown.valid_to is None or shown.valid_to > own.starts_at:
                bearings[shown.id] = shown, _relation(edge, own.id), edge.weight
        wholes = records.by_id(reader, [each.claim_of or id for id, (each, *_) in bearings.items()])
        findings = {
            id: Finding(
                memory=wholes[claim.claim_of or id], claim=claim if claim.claim_of else None, relation=how, score=score
            )
            for id, (claim, how, score) in bearings.items()
            if (claim.claim_of or id) in wholes
        }
        contradicts = any(each.relation != "duplicate" for each in findings.values())
        return CheckReply(contradicts=contradicts, findings=list(findings.values()), redacted=redactor.found)

    def update(self, tenant: Tenant, id: str, request: MemoryUpdate) -> tuple[MemoryReply, bool]:
        """Correct a memory. It is taken always to have said this, and `known_at` shows what it said before."""
        before = get_memory(tenant, id)
        writer = tenant.writer(before.scope)
        redactor = Redactor()
        given = request.model_dump(exclude_none=True, exclude={"category"})
        given |= redactor({name: given[name] for name in ("text", "tags", "metadata") if name in given})
        restated = any(name in given and given[name] != getattr(before, name) for name in ("text", "occurred_at"))

        def change(tx: Write) -> list[str]:
            memory = require_record(tx, id)
            fields = {name: value for name, value in given.items() if value != getattr(memory, name)}
            if "category" in request.model_fields_set:
                fields |= chosen_category(memories.category_descriptions(tx), request.category)
            if "kind" in fields:
                fields["infer_kind"] = None
            if restated:
                if "ongoing" in given:
                    fields["ongoing"] = given["ongoing"]
                return _restate(tx, memory, fields)
            tx.edit({id: fields} if fields else {})
            return [id, *_rejudge_if_relabelled(tx, memory, memory.model_copy(update=fields))]

        if restated:
            answers = Answers()
            self._read(answers, [given.get("text", before.text)])
            return self._write_judged(writer, id, change, redactor, answers)
        self.workers.wait_for(writer, write(writer, change, redactor), ("index", "link", "judge"))
        outcome = _outcome(writer.reader(), id, judged=True, gone="The memory was deleted just after this change.")
        return MemoryReply(**dict(outcome), redacted=redactor.found), True

    def confirm(self, tenant: Tenant, id: str) -> Memory:
        """Mark a memory as confirmed. For a duplicate, that is the memory which it repeats."""
        reply, _ = self.update(tenant, get_memory(tenant, id).duplicate_of or id, MemoryUpdate(confirmed=True))
        return reply.memory

    def merge(self, tenant: Tenant, request: MergeInput) -> tuple[MemoryReply, bool]:
        """Make one memory of several, which are deleted."""
        ids = list(dict.fromkeys(request.ids))
        writer = tenant.writer(get_memory(tenant, ids[0]).scope)
        if len(ids) < 2:
            raise InvalidInput("Give the ids of at least two different memories.")
        redactor = Redactor()
        given_text = redactor(request.text)
        id = new_id()

        def store(tx: Write) -> list[str]:
            sources = [Memory(**dict(require_record(tx, each))) for each in ids]
            text = _merged_text(sources, claims_of(tx, ids), given_text)
            authors = {each.author for each in sources}
            self._put_merged(tx, id, text, sources, authors.pop() if len(authors) == 1 else tenant.access.name)
            gone = [each for source in ids for each in (source, *verdicts.duplicates_of(tx, source))]
            origins = [MemoryEdge(id, "derived_from", each, "user", about=MERGED) for each in ids]
            verdicts.add(tx, [*_inherited_edges(tx, gone, id), *origins])
            records.retract(tx, gone, "live")
            return update_validity(tx, [id, *gone])

        return self._write_judged(writer, id, store, redactor, receipt=tenant.receipt)

    def consolidate(self, writer: Writer, group: Sequence[Record], text: str) -> str | None:
        """Make one memory of several that overlap, and return its id, or None if one of them has changed meanwhile.

        The sources are retired and not deleted, so that each still answers for the time before.
        """
        redactor = Redactor()
        text = redactor(text)
        ids = [each.id for each in group]
        id = new_id()
        (claims,) = self.judge.reader.read([Utterance(text, "memory")])

        def store(tx: Write) -> str | None:
            current = records.valid_by_id(tx, ids)
            if any(each.id not in current or current[each.id].version != each.version for each in group):
                return None
            # A claim can end without a new version of its memory.
            if any(claim.valid_to for each in claims_of(tx, ids).values() for claim in each):
                return None
            sources = [Memory(**dict(each)) for each in group]
            self._put_merged(tx, id, text, sources, sources[0].author)
            store_claims(tx, {id: claims})
            hidden = [each for source in ids for each in (source, *verdicts.duplicates_of(tx, source))]
            links = [edge for edge in _inherited_edges(tx, hidden, id) if edge.type != "supersedes"]
            origins = [MemoryEdge(id, "derived_from", each, "user", about=CONSOLIDATED) for each in ids]
            verdicts.add(tx, [*links, *origins])
            rulings.hand_over(tx, require_record(tx, id), group)
            # It says nothing that its sources were not judged for.
            verdicts.mark_judged(tx, [id, *records.claim_ids(tx, [id])])
            return id

        return write(writer, store, redactor)

    def delete(self, tenant: Tenant, id: str) -> None:
        """Delete a memory and its duplicates. What it replaced holds again, unless something else replaces that."""

        def retract(tx: Write) -> list[str]:
            ids = _deleted_together(tx, id)
            records.retract(tx, ids, "live")
            return rejudge_around(tx, ids)

        self.workers.write(tenant.writer(get_memory(tenant, id).scope), retract)

    def restore(self, tenant: Tenant, id: str) -> tuple[MemoryReply, bool]:
        """Bring a memory back from deletion, or from the archive."""

        def bring_back(tx: Write) -> list[str]:
            ids = _deleted_together(tx, id)
            categories = memories.category_descriptions(tx)
            back = {"retracted_at": None, "archived_at": None, "used_at": tx.now}
            changes = {}
            for each in records.by_id(tx, ids).values():
                if each.retracted_at or each.archived_at:
                    category = each.category if each.category in categories else None
                    changes[each.id] = back | {"category": category}
            records.amend(tx, changes)
            return update_validity(tx, ids)

        return self._write_judged(tenant.writer(get_memory(tenant, id).scope), id, bring_back, Redactor())

    def _read(self, answers: Answers, texts: Sequence[str]) -> dict[str, Sequence[Claim]]:
        """Return the claims of memories, by text. If the reader fails there are none, and a job reads them later."""
        with suppress(EverwasError):
            found = answers.ask_many(self.judge.reader.read, [Utterance(text, "memory") for text in texts])
            return dict(zip(texts, found, strict=True))
        return {}

    def _write_judged(
        self,
        writer: Writer,
        id: str,
        change: Callable[[Write], Sequence[str]],
        redactor: Redactor,
        answers: Answers | None = None,
        receipt: Receipt | None = None,
    ) -> tuple[MemoryReply, bool]:
        """Commit a change to a memory together with the verdicts on it, or with a job if they cannot be had now.

        With a `receipt`, a retry stores nothing, and gives the outcome of what its first attempt stored.
        """
        answers = answers or Answers()

        def commit(tx: Write) -> tuple[list[str], Outcome | None]:
            first_id = once(tx, receipt, str, lambda: id)
            if first_id != id:
                return [first_id], None
            changed = [id, *change(tx)]
            judged = True
            try:
                changed += self.judge.store_verdicts(tx, id)
            except EverwasError:
                # The job tries again, and records the cause if it fails too.
                jobs.enqueue(tx, [id], ["judge"], "live")
                changed += update_validity(tx, [id])
                judged = False
            return changed, _outcome(tx, id, judged=judged)

        self.judge.load()
        changed, outcome = write(writer, commit, redactor, answers)
        if outcome is None:
            outcome = self._outcome_now(writer, changed[0], seconds=0)
        elif answers.closed and not outcome.judged:
            # Other writers kept getting ahead. The judge works, so its job will soon be done.
            outcome = self._outcome_now(writer, id, seconds=BATCH_SECONDS)
        pending = self.workers.wait_for(writer, [*changed, *outcome.retired], ("index", "link"))
        return MemoryReply(**dict(outcome), redacted=redactor.found), outcome.judged and "index" not in pending

    def _outcome_now(self, writer: Writer, id: str, seconds: float) -> Outcome:
        """Read a stored memory's outcome, after waiting that long for its `judge` job."""
        pending = self.workers.wait_for(writer, [id], ["judge"], seconds)
        gone = "This request was carried out before, and its memory has since been removed."
        return _outcome(writer.reader(), id, judged=not pending, gone=gone)

    def _put_merged(self, tx: Write, id: str, text: str, sources: Sequence[Memory], author: str) -> None:
        """Store a memory that holds from when the last of its sources did, and has had all their uses and votes."""
        category = next((each.category for each in sources if each.category), None)
        start = max(each.valid_from for each in sources)
        overrides = {
            **self.sorter.category_for(tx, text, category),
            **dict.fromkeys(("valid_from", "starts_at", "vouched_at", "said_at"), start),
            "confirmed": all(each.confirmed for each in sources),
            "access_count": sum(each.access_count for each in sources),
            "feedback": sum(each.feedback or 0 for each in sources) or None,
            "half_life": max(each.half_life or 0 for each in sources) or None,
        }
        tx.put([memory_draft(tx, id, text, _merged_options(sources, author), **overrides)], skip=["judge"])


# Adding


def _redacted(options: P, tenant: Tenant, redactor: Redactor) -> P:
    """The options with an author, and with no secret in anything but what it says."""
    fields = options.model_dump(include={"source_id", "tags", "metadata"})
    fields["author"] = options.author or tenant.access.name
    return options.model_copy(update=redactor(fields))


def _text_and_fact(request: MemoryInput | FactInput, redactor: Redactor) -> tuple[str, list[str] | None]:
    """What a request says, redacted. An asserted fact is its subject, predicate and object."""
    if isinstance(request, MemoryInput):
        return redactor(request.text), None
    # Only its predicate may show that the object is a secret, as a field's name does.
    (redacted_object,) = redactor({request.predicate: request.object}).values()
    subject = _entity_name(redactor(request.subject), request.author)
    target = _entity_name(redacted_object, request.author)
    # Or only the whole sentence may, as in "The wifi password is ...".
    opening = f"{subject} {request.predicate.replace('_', ' ')} "
    text = redactor(f"{opening}{target}.")
    if text.startswith(opening):
        target = text.removeprefix(opening).removesuffix(".")
    if not (name_key(subject) and name_key(target)) or name_key(subject) == name_key(target):
        raise InvalidInput("A fact's subject and object must be two different names, each with a letter or a digit.")
    return text, redactor([subject, request.predicate, target])


def _entity_name(name: str, author: str | None) -> str:
    if author and name.lower() in _FIRST_PERSON:
        name = author
    return " ".join(name.split())


def _unstored_statement(
    id: str, scope: str, text: str, options: MemoryOptions, utc_offset: int, fact: list[str] | None = None
) -> Statement:
    """A memory as the judge would see it if it were stored now."""
    now = datetime.now(UTC)
    times = memory_times(text, options.occurred_at, now, utc_offset)
    record = Record(
        id=id,
        type="memory",
        scope=scope,
        text=text,
        author=options.author or "",
        tags=options.tags,
        metadata=options.metadata,
        kind=options.kind or "fact",
        confidence=options.confidence,
        fact=fact,
        open_item=options.open_item,
        ongoing=times["ongoing"],
        valid_from=now,
        recorded_at=now,
    )
    placing = {name: times[name] for name in ("starts_at", "vouched_at", "said_at", "utc_offset")}
    return Statement(
        id=id, record=record, stored_at=now, auto_retire=True, infer_kind=not (options.kind or fact), **placing
    )


def _batch_drafts(tx: Write, batch: dict[str, NewMemory]) -> list[Draft]:
    """A batch's drafts. Memories with no chosen category are left to the `sort` step."""
    descriptions = memories.category_descriptions(tx) if any(each.category for each in batch.values()) else {}
    drafts = []
    for sequence, (id, memory) in enumerate(batch.items()):
        category = chosen_category(descriptions, memory.category) if memory.category else {}
        drafts.append(memory_draft(tx, id, memory.text, memory, sequence=sequence, **category))
    return drafts


def _retire_superseded(tx: Transaction, id: str, options: MemoryOptions) -> list[str]:
    """Retire what a new memory is said to supersede. Return the ids of the memories that this changes."""
    changed = []
    for old in options.supersedes:
        changed += rulings.supersede(tx, require_record(tx, id), require_record(tx, old), "user", None)
    return changed


def _relation(edge: MemoryEdge, subject: str) -> Literal["replaces", "replaced_by", "duplicate", "conflict"]:
    if edge.type == "repeats":
        return "duplicate"
    if edge.type == "contradicts":
        return "conflict"
    return "replaces" if edge.source == subject else "replaced_by"


def _outcome(source: Source, id: str, *, judged: bool, gone: str = "The memory has been erased.") -> Outcome:
    found = _outcomes(source, [id], judged=judged)
    if not found:
        raise NotFound(gone)
    return found[0]


def _outcomes(source: Source, ids: Sequence[str], *, judged: bool) -> list[Outcome]:
    """What has become of stored statements. One that has since been deleted is left out."""
    stored = {id: each for id, each in records.by_id(source, ids).items() if not each.retracted_at}
    repeated_ids = [each.duplicate_of for each in stored.values() if each.duplicate_of]
    repeated = records.by_id(source, repeated_ids) if repeated_ids else {}
    retired = verdicts.retired_by(source, ids)
    conflicts = [(each.older.id, each.newer.id) for each in verdicts.conflicts(source, ids, None, 20 * len(ids))]
    shown = [repeated.get(each.duplicate_of or "", each) for each in stored.values()]
    described = dict(zip(stored, as_memories(source, shown), strict=True))
    return [
        Outcome(
            memory=described[id],
            outcome="duplicate" if stored[id].duplicate_of else "created",
            stored_as=id,
            retired=retired[id].memories,
            outdated=retired[id].claims,
            conflicts=list({other: None for pair in conflicts if id in pair for other in pair if other != id}),
            judged=judged,
        )
        for id in ids
        if id in stored
    ]


# Correcting


def _restate(tx: Write, memory: Record, fields: dict[str, Any]) -> list[str]:
    """Change a memory's text or date. The verdicts on it no longer count, but what people ruled does."""
    old = verdicts.graph_around(tx, [memory.id]).statements[memory.id]
    text = fields.get("text", memory.text)
    said_at = fields.get("occurred_at", old.said_at and old.said)
    fields = memory_times(text, said_at, old.stored_at, memory.utc_offset or tx.utc_offset) | fields
    duplicates = []
    if "text" in fields:
        fields |= {"wording": wording_key(tx.scope, text), "fact": None, "slot": None}
        # They repeat what has just been corrected.
        duplicates = verdicts.duplicates_of(tx, memory.id)
        records.retract(tx, duplicates, "live")
    edges = verdicts.edges_of(tx, [memory.id], claims=True)
    void = [edge for edge in edges if edge.by != "user" and edge.type != "derived_from"]
    verdicts.retract(tx, void)
    tx.edit({memory.id: fields})
    return rejudge_around(tx, [memory.id, *duplicates, *{id for edge in void for id in edge.pair}], skip=memory.id)


def _rejudge_if_relabelled(tx: Transaction, before: Record, after: Record) -> list[str]:
    """Have a memory judged afresh if it now has other labels, or is more or less certain."""
    old, new = ((labels_of(each), Firmness.of(each).guess, each.confidence) for each in (before, after))
    if old == new or after.kind == "session_summary":
        return []
    edges = verdicts.edges_of(tx, [after.id], claims=True)
    automatic = [edge for edge in edges if edge.by in ("judge", "rule") and not edge.at]
    void = [edge for edge in automatic if edge.type in ("supersedes", "contradicts")]
    verdicts.retract(tx, void)
    return rejudge_around(tx, [after.id, *{id for edge in void for id in edge.pair}])


# Merging


def _merged_text(sources: Sequence[Memory], claims: Mapping[str, Sequence[StoredClaim]], given: str | None) -> str:
    """The text of a merge. Raises if these memories cannot be merged."""
    for each in sources:
        if each.valid_to or each.duplicate_of:
            raise InvalidInput(f"{quoted(each)} is retired or a duplicate. Only current memories can be merged.")
    text = given or " ".join(dict.fromkeys(_holding_text(each, claims[each.id]) for each in sources))
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InvalidInput(f"Together they have over {MAX_TEXT_CHARACTERS:,} characters. Give a shorter `text`.")
    several_authors = len({each.author for each in sources}) > 1
    if (
        several_authors
        and not given
        and any(claim.subject in ("me", None) for each in claims.values() for claim in each)
    ):
        raise InvalidInput('These memories have different authors, so their "I" would be unclear. Give a `text`.')
    return text


def _holding_text(memory: Memory, claims: Sequence[StoredClaim]) -> str:
    """A memory's text, or if some of its claims have ended, a sentence for each of the others."""
    holding = [each.text for each in claims if not each.ended]
    if len(holding) == len(claims):
        return memory.text.strip()
    return " ".join(each if has_final_stop(each) else f"{each}." for each in holding)


def _merged_options(sources: Sequence[Memory], author: str) -> MemoryOptions:
    lead = max(sources, key=lambda each: each.importance)
    dates = [local_time(each.occurred_at, each.utc_offset) for each in sources if each.occurred_at]
    return MemoryOptions.model_construct(
        author=author,
        occurred_at=max(dates, default=None),
        tags=list(dict.fromkeys(tag for each in sources for tag in each.tags)),
        metadata=merge_metadata([each.metadata for each in sources]),
        kind=lead.kind,
        importance=lead.importance,
        valence=next((each.valence for each in (lead, *sources) if each.valence != "neutral"), "neutral"),
        confidence=min(each.confidence for each in sources),
        pinned=any(each.pinned for each in sources),
        open_item=any(each.open_item for each in sources),
    )


def _inherited_edges(tx: Transaction, sources: Sequence[str], merged: str) -> list[MemoryEdge]:
    """The sources' links to other records, and their verdicts on those that they replaced, which end as before."""
    edges = verdicts.edges_of(tx, sources, claims=True)
    sources = [*sources, *records.claim_ids(tx, sources)]
    outward = [edge for edge in edges if not edge.pair <= set(sources) and edge.about not in (MERGED, CONSOLIDATED)]
    targets = records.by_id(tx, [edge.target for edge in outward])
    inherited = []
    for edge in outward:
        if edge.type == "supersedes" and edge.source in sources:
            end = targets[edge.target].valid_to
            inherited.append(replace(edge, source=merged, at=end.isoformat() if end else None))
        elif edge.type == "derived_from" or (edge.by == "user" and edge.type != "supersedes"):
            inherited.append(replace(edge, source=merged) if edge.source in sources else replace(edge, target=merged))
    return inherited


# Deleting and restoring


def _deleted_together(tx: Transaction, id: str) -> list[str]:
    """A memory, its duplicates, and the sources that it consolidates."""
    return closure([id], lambda each: [*verdicts.duplicates_of(tx, each), *_consolidated_sources(tx, each)])


def _consolidated_sources(tx: Transaction, id: str) -> list[str]:
    """The sources that a memory stands for, and that are deleted if and when it was."""
    ids = [edge.target for edge in verdicts.edges_of(tx, [id]) if edge.about == CONSOLIDATED and edge.source == id]
    if not ids:
        return []
    found = records.by_id(tx, [id, *ids])
    deleted_at = found.pop(id).retracted_at
    return [each.id for each in found.values() if each.valid_to and each.retracted_at == deleted_at]
