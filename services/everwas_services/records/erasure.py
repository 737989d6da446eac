"""Erases records for good, with all that was made from them or repeats their words.

Erasing a distilled memory cuts, on every branch of its session:

- the clauses of its message that it was made from, unless another memory rests on them;
- in the assistant's answer, the reasoning, and each clause that echoes the memory or uses a word which only it had;
- any other sentence, tool argument or tool result that has all of its words.

The session's summary then keeps only the lines that the remaining messages say word for word, and its handoff's `what`
is made from those. With no such line, the remaining memories take their place. The handoff's lines that say it go, with
earlier handoffs, the notes loaded from either, and the checkpoints that cover a changed message.
"""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from everwas.errors import NotFound
from everwas.models.records import Record
from everwas.protocols import Turn
from everwas.text import split_words
from everwas_graph import documents, jobs, records, verdicts
from everwas_graph.handles import Source, Tenant, Transaction, Writer
from everwas_graph.maintenance import erasure
from everwas_graph.maintenance.erasure import StoredMessage
from everwas_graph.maintenance.erasure_log import note_erasure
from everwas_graph.records import Draft
from everwas_graph.sessions import handoffs, log
from everwas_graph.sessions.log import SessionState
from everwas_graph.verdicts import CONSOLIDATED, MERGED
from everwas_pipelines import chat, distilling
from everwas_pipelines.distilling import Distillate
from everwas_pipelines.distilling.summary import LONGEST_TEXT
from everwas_pipelines.erasure import MARK, Cutter, blank_message, edit_message, quotable_sentences, term_overlap
from everwas_pipelines.text.sentences import clip, has_final_stop, split_sentences
from everwas_pipelines.text.terms import terms_in
from everwas_services.records.memories import learned_id, store_summary, wording_key
from everwas_services.records.validity import rejudge_around, update_validity
from everwas_services.records.write import Write

BATCH_SIZE = 500
"""Records that one transaction erases. It is small, as each holds up every other write to the scope."""

_CORRECTION_OVERLAP = 0.5
"""A sentence that shares this much with a source of a merge is that source, corrected."""
_LONGEST_CHANCE_REPEAT = 12
"""A message of no more characters, such as "yes", is more likely new than a copy of one that was erased."""
_MESSAGES_A_READ = 500

Messages = Mapping[str, StoredMessage]
Payloads = Mapping[str, chat.JSON]
"""The new content of the messages that change, by id."""


@dataclass(frozen=True)
class ErasedWords:
    """What is being erased from a session."""

    statements: Sequence[str]
    """Every wording of the erased memories."""
    sources: Sequence[tuple[str, str]] = ()
    """The ids of the messages that they were distilled from, each with the memory as it was first worded."""
    whole_messages: Sequence[str] = ()
    """The ids of messages that go entirely."""
    distilled: bool = True
    """False for a step of a caller's handoff, which no summary was made from."""


def erase_with_derived(tx: Transaction, ids: Sequence[str], *, from_backups: bool = True) -> list[str]:
    """Erase memories with the merges and consolidations made from them. Return the ids of others that change.

    A text made from an erased memory may retell it in any words, so it goes too, even if a user wrote it. Its other
    sources hold again under their own ids, unless it had been deleted, invalidated or superseded.
    """
    ids = with_derived(tx, ids)
    if not ids:
        return []
    revived = _undo_merges(tx, ids)
    records.retract(tx, ids, "live")
    changed = rejudge_around(tx, list(dict.fromkeys([*ids, *revived])))
    changed += erasure.drop_reasons(tx, ids)
    erased = records.erase(tx, ids)
    touched = [*ids, *changed]
    note_erasure(tx, touched if from_backups else [], parts=[*touched, *erased])
    return changed


def erase_document(tenant: Tenant, id: str, *, dry_run: bool = False) -> Counter[str]:
    """Erase a document with every chunk that it ever had, and count them."""
    document = documents.summary(tenant.by_id(), id)
    if document is None:
        raise NotFound("This key can see no document with this id.")
    writer = tenant.writer(document.scope)
    counts = Counter(document=1, chunk=len(erasure.chunk_ids(writer.reader(), id)))

    def erase_batch(tx: Transaction) -> bool:
        rejudge_around(tx, documents.retract(tx, id))
        chunks = erasure.chunk_ids(tx, id, BATCH_SIZE)
        erased = records.erase(tx, chunks, "bulk")
        if len(chunks) < BATCH_SIZE:
            erasure.drop_document(tx, id)
        note_erasure(tx, [id], parts=erased)
        return len(chunks) == BATCH_SIZE

    if not dry_run:
        erase_in_batches(writer, erase_batch)
    return counts


def erase_in_batches(writer: Writer, erase_batch: Callable[[Transaction], bool]) -> None:
    """Commit one batch after another, for as long as `erase_batch` says that there may be more."""
    while writer.transaction(erase_batch):
        pass


def erase_from_session(tx: Write, name: str, words: ErasedWords) -> list[str]:
    """Cut the words out of a session, which may have expired. Return the ids of the records that change.

    The memories themselves must be gone already, or be in another scope.
    """
    id = log.session_id(tx.scope, name)
    session = log.get_session(tx, id)
    ids = handoffs.all_distilled_ids(tx, id, name)
    distilled = records.by_id(tx, ids).values()
    changed, unborrowed = drop_borrowed_words(tx, distilled, words)
    if changed:
        distilled = records.by_id(tx, ids).values()
    summaries = [memory for memory in distilled if memory.kind == "session_summary"]
    others = [memory for memory in distilled if memory.kind != "session_summary"]
    others.sort(key=lambda memory: memory.valid_from)
    cutter = Cutter([*words.statements, *unborrowed], [memory.text for memory in others])
    current_texts = (memory.text for memory in others if not (memory.valid_to or memory.retracted_at))
    remembered = clip(" ".join(text if has_final_stop(text) else f"{text}." for text in current_texts), LONGEST_TEXT)

    redone = Distillate()
    if session:
        messages = erasure.stored_messages(tx, id)
        payloads = _cut_messages(messages, words, cutter)
        changed += _store_payloads(tx, session, messages, payloads)
        if summaries or handoffs.session_handoff(tx, id):
            current = "".join(each.text for each in summaries if each.id == session.summary)
            redone = _distil_again(tx, session, current, remembered)
        _rebuild_handoff(tx, id, cutter, redone.what if words.distilled else None, messages, payloads)
    for summary in summaries:
        text = summary.text
        if words.distilled:
            text = redone.summary if session and session.summary == summary.id else remembered
        changed += _replace_summary(tx, session, summary, cutter.cut(text))
    _drop_notes(tx, [note.id for note in handoffs.list_notes(tx) if cutter.would_cut(note.text)])
    if session:
        log.save(tx, session)
    note_erasure(tx, [id, *changed])
    return changed


def erase_from_contexts(tenant: Tenant, statements: Sequence[str]) -> None:
    """Remove each block of recalled context that quotes the statements from the messages that clients logged it in."""
    quoted = [sentence for text in statements for sentence in quotable_sentences(text)]
    cutter = Cutter(quoted)

    def remove_blocks(tx: Transaction, session_id: str, ids: Sequence[str]) -> None:
        messages = erasure.stored_messages(tx, session_id, ids)
        edited = {
            id: edit_message(stored.message, stored.format, cutter.cut_context, drop_reasoning=False)
            for id, stored in messages.items()
        }
        payloads = {id: payload for id, payload in edited.items() if payload != messages[id].message}
        session = log.get_session(tx, session_id) if payloads else None
        if session:
            changed = _store_payloads(tx, session, messages, payloads)
            log.save(tx, session)
            note_erasure(tx, [session_id], parts=changed)

    longest_words = {max(split_words(sentence.lower()), key=len, default="") for sentence in quoted}
    for scope, session_id, ids in erasure.messages_with_context(tenant.by_id(), sorted(longest_words - {""})):
        tenant.writer(scope, exact=True).transaction(partial(remove_blocks, session_id=session_id, ids=ids))


def drop_loaded_notes(tx: Transaction, lines: set[str]) -> None:
    """Remove the notes that were loaded from these lines of handoffs, here and from any backup."""
    if lines:
        loaded = [note.id for note in handoffs.list_notes(tx) if note.text.partition(": ")[2] in lines]
        _drop_notes(tx, [*loaded, *handoffs.loaded_note_ids(tx.scope, lines)])


def mask_erased_messages(tx: Transaction, erased: Sequence[str] | None, drafts: Sequence[Draft]) -> list[Draft]:
    """Return the drafts, with each copy of one of the `erased` messages reading as that one now does.

    A client may send its history again. A copy gets a new id on another branch or after a clearing, but it has the
    same fingerprint.
    """
    stored = erasure.erased_messages(tx, erased) if erased and drafts else {}

    def masked(draft: Draft) -> Draft:
        old = stored.get(draft.more["prints"][0])
        if old is None or 0 < len(draft.text) <= _LONGEST_CHANCE_REPEAT:
            return draft
        fields = {name: old[name] for name in ("text", "payload", "format", "searchable", "tags")}
        more = {**draft.more, "prints": old["prints"], "redacted": True}
        return replace(draft, **fields, metadata=json.loads(old["metadata"]), more=more)

    return [masked(draft) for draft in drafts]


def with_derived(source: Source, ids: Sequence[str]) -> list[str]:
    """Return these memories' ids, and then those of all that they were merged or consolidated into."""

    def merged_into(id: str) -> list[str]:
        edges = verdicts.edges_of(source, [id])
        return [edge.source for edge in edges if edge.about in (MERGED, CONSOLIDATED) and edge.target == id]

    return closure(ids, merged_into)


def closure(ids: Sequence[str], neighbours: Callable[[str], Iterable[str]]) -> list[str]:
    """Return the ids, and then all that `neighbours` leads to from them, each once."""
    found = list(dict.fromkeys(ids))
    seen = set(found)
    for id in found:
        new = [each for each in dict.fromkeys(neighbours(id)) if each not in seen]
        seen.update(new)
        found += new
    return found


def _undo_merges(tx: Transaction, erased: Sequence[str]) -> list[str]:
    """Undo the merges among the memories that are being erased. Return the ids of the sources that change."""
    sources = {id: erasure.merge_sources(tx, id) for id in erased}
    merges = {id: found for id, found in sources.items() if found}
    originals = records.by_id(tx, [id for id in erased if id not in merges])
    erased_text = " ".join(record.text for record in originals.values())
    changed = []
    while merges:
        # The outermost first, as each hands its state down to its sources.
        outermost = (id for id in merges if not any(id in inner for inner in merges.values()))
        id = next(outermost, next(iter(merges)))
        hidden = [source for source, is_hidden in merges.pop(id).items() if is_hidden]
        changed += _unmerge(tx, id, hidden, erased, erased_text)
    return changed


def _unmerge(tx: Transaction, id: str, hidden: Sequence[str], erased: Collection[str], erased_text: str) -> list[str]:
    """Put the sources that a merge hides in its place, with what people have ruled on it since.

    Return the ids that change. The judge's verdicts are left for it to give again.
    """
    merge = verdicts.graph_around(tx, [id]).statements.get(id)
    if merge is None:
        return []
    sources = records.by_id(tx, hidden).values()
    inherited: dict[str, Any] = {"archived_at": merge.record.archived_at, "used_at": tx.now, "retracted_at": None}
    if merge.record.pinned and not any(source.pinned for source in sources):
        inherited["pinned"] = True
    if merge.invalidated_at:
        inherited |= {"invalidated_at": merge.invalidated_at, "invalidated_because": "Its merge was invalidated."}
    was_corrected = len(records.texts_ever(tx, [id])) > 1
    changes: dict[str, dict[str, Any]] = {}
    for source in sources:
        changes |= {duplicate: {"retracted_at": None} for duplicate in verdicts.duplicates_of(tx, source.id)}
        takes_correction = was_corrected and source.id not in erased
        correction = _correction(tx, source, merge.record, erased_text) if takes_correction else {}
        changes[source.id] = correction | inherited
    records.rewrite(tx, changes)
    claims = records.claim_ids(tx, hidden)
    incoming = (edge for edge in verdicts.edges_of(tx, [id]) if edge.target == id)
    rulings = [edge for edge in incoming if edge.type == "supersedes" and edge.by == "user"]
    handed_down = [replace(ruling, target=target, reason=None) for ruling in rulings for target in [*hidden, *claims]]
    verdicts.add(tx, handed_down, replacing=True)
    return list(changes)


def _correction(tx: Transaction, source: Record, merge: Record, erased_text: str) -> dict[str, Any]:
    """Return what corrections of a merge change in one source: nothing, its wording, or that it was left out."""
    if source.text.strip() in merge.text:
        return {}
    source_terms = terms_in(source.text)
    if source_terms and source_terms.isdisjoint(terms_in(merge.text)):
        return {"invalidated_at": tx.now, "invalidated_because": "A correction of its merge left it out."}
    erased_terms = terms_in(erased_text) - source_terms
    terms_by_sentence = {sentence: terms_in(sentence) for sentence in split_sentences(merge.text, lines=True)}
    corrected = [
        sentence
        for sentence, terms in terms_by_sentence.items()
        if term_overlap(terms, source_terms) >= _CORRECTION_OVERLAP and terms.isdisjoint(erased_terms)
    ]
    if not corrected or len(corrected) < len(split_sentences(source.text, lines=True)):
        return {}
    text = " ".join(corrected)
    return {"text": text, "wording": wording_key(tx.scope, text), "fact": None, "slot": None}


def drop_borrowed_words(tx: Write, memories: Iterable[Record], words: ErasedWords) -> tuple[list[str], list[str]]:
    """A memory such as "my beagle: He is nine" loses its opening if it has that from an erased memory of its turn.

    Return the ids of the records that change, and those memories' former texts, which a summary may quote.
    """
    changes = {}
    former = []
    for memory in memories:
        lead, _, own = memory.text.partition(": ")
        turns = (turn for turn, erased in words.sources if own and lead in erased.removeprefix(f"{lead}: "))
        if any(memory.id == learned_id(tx.scope, turn, memory.text) for turn in turns):
            changes[memory.id] = {"text": own, "wording": wording_key(tx.scope, own), "subject_name": None}
            former.append(memory.text)
    return _reword(tx, changes) if changes else [], former


def _cut_messages(messages: Messages, words: ErasedWords, cutter: Cutter) -> Payloads:
    """The answer to a source may repeat it in any words, so less is needed to cut that."""
    order = list(messages)
    answered = set(words.whole_messages)
    for id, memory in words.sources:
        if id in messages:
            place = order.index(id)
            around = order[max(0, place - 2) : place + 2]
            cutter.trace(memory, [messages[each].text for each in (id, *around)])
            answered.add(id)
    requests = [stored for stored in messages.values() if stored.asks]
    remaining = (cutter.cut(stored.text) for stored in requests if stored.id not in words.whole_messages)
    withdrawn = (stored.text for stored in requests if stored.id in words.whole_messages)
    cut_answer = partial(cutter.cut, revealing=cutter.revealing_terms(remaining, withdrawn))

    payloads = {}
    for stored in messages.values():
        is_answer = stored.follows in answered and not stored.asks
        if is_answer:
            answered.add(stored.id)
        if stored.id in words.whole_messages:
            payloads[stored.id] = blank_message(stored.message, stored.format)
            continue
        cut = cut_answer if is_answer and stored.role == "assistant" else cutter.cut
        follows_a_change = is_answer or (stored.follows in payloads and not stored.asks)
        payload = edit_message(stored.message, stored.format, cut, drop_reasoning=follows_a_change)
        if payload != stored.message:
            payloads[stored.id] = payload
    return payloads


def _store_payloads(tx: Transaction, session: SessionState, messages: Messages, payloads: Payloads) -> list[str]:
    """Each message keeps its place and its fingerprints, so a client that sends it again adds nothing."""
    if not payloads:
        return []
    changes: dict[str, dict[str, Any]] = {}
    for id, payload in payloads.items():
        reading = chat.read(payload, messages[id].format)
        text = reading.text if reading.text.replace(MARK, "").strip() else ""
        changes[id] = {
            "text": text,
            "searchable": bool(text) and reading.role != "instructions",
            "payload": json.dumps(payload, ensure_ascii=False),
            "prints": list(dict.fromkeys([*messages[id].prints, reading.fingerprint])),
            "tags": payload.get("tags") or [],
            "metadata": payload.get("metadata") or {},
            "redacted": True,
        }
    # Their words are part of what is indexed for their neighbours.
    neighbours = [id for each in records.in_context(tx, list(changes)) for id, _ in (*each.before, *each.after)]
    jobs.enqueue(tx, list(dict.fromkeys(neighbours)), ["index"], jobs.priority_for(len(neighbours)))
    erasure.move_claim_spans(tx, {id: (messages[id].text, change["text"]) for id, change in changes.items()})
    erasure.drop_checkpoints(tx, session.id, min(messages[id].position for id in payloads))
    session.erased = [*(session.erased or ()), *payloads]
    return [*_reword(tx, changes), *neighbours]


def _distil_again(tx: Transaction, session: SessionState, summary: str, remembered: str) -> Distillate:
    """With no reader, as no model runs under the lock. Of what was cleared, only the memories are left."""
    turns: list[Turn] = []
    start = session.start
    while batch := log.messages_from(tx, session.id, start, _MESSAGES_A_READ):
        turns += [turn for each in batch for turn in chat.read(each.message, each.format).turns if turn.text != MARK]
        start = batch[-1].position + 1
    kept = distilling.still_said(summary, turns)
    return distilling.distil(turns, None, previous=f"{remembered}\n{kept}" if session.clears or not kept else kept)


def _replace_summary(tx: Write, session: SessionState | None, summary: Record, text: str) -> list[str]:
    """Give a summary a new text, or erase it if that is empty. The merges made from it go either way."""
    changed = erase_with_derived(tx, with_derived(tx, [summary.id])[1:])
    if session and set(handoffs.sessions_of(tx, [summary.id])) - {session.name}:
        # Another session said the same, and keeps it.
        handoffs.remove_distilled(tx, session.id, summary.id)
        if session.summary == summary.id:
            session.summary = None
            changed += store_summary(tx, session, text, summary.author) if text else []
    elif not text or records.by_id(tx, [summary.id])[summary.id].retracted_at:
        changed += erase_with_derived(tx, [summary.id])
    else:
        changed += _reword(tx, {summary.id: {"text": text, "wording": wording_key(tx.scope, text)}})
    return changed


def _rebuild_handoff(
    tx: Transaction, session_id: str, cutter: Cutter, what: str | None, messages: Messages, payloads: Payloads
) -> None:
    """Cut the live handoff, and replace its `what` if one is given. Earlier handoffs go."""
    old_lines = handoffs.all_handoff_lines(tx, session_id)
    kept_lines: list[str] = []
    if handoff := handoffs.session_handoff(tx, session_id):
        before = "".join(json.dumps(messages[id].message, ensure_ascii=False) for id in payloads)
        after = "".join(json.dumps(payloads.get(id, each.message), ensure_ascii=False) for id, each in messages.items())
        artifacts = [name for name in handoff.artifacts if name in after or name not in before]
        lists = {"blockers": handoff.blockers, "next": handoff.next, "artifacts": artifacts}
        lists = {name: [line for line in lines if not cutter.would_cut(line)] for name, lines in lists.items()}
        task = cutter.cut(handoff.what if what is None else what)
        kept_lines = [line for line in chain([task], *lists.values()) if line]
        if kept_lines:
            handoffs.reword_handoff(tx, session_id, handoff.id, {"what": kept_lines[0], **lists})
    erasure.drop_handoffs(tx, session_id, keep_live=bool(kept_lines))
    drop_loaded_notes(tx, old_lines - set(kept_lines))


def _drop_notes(tx: Transaction, ids: Sequence[str]) -> None:
    if ids:
        handoffs.replace_notes(tx, [note for note in handoffs.list_notes(tx) if note.id not in ids])
        note_erasure(tx, ids)


def _reword(tx: Transaction, changes: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Their versions, facts and entities may all hold what is cut, so those go and the records are read anew."""
    ids = list(changes)
    records.rewrite(tx, {id: {**change, "enrichment": None, "enriched_from": None} for id, change in changes.items()})
    records.unlink(tx, ids)
    changed = update_validity(tx, ids)
    records.scrub(tx, ids)
    return [*ids, *changed]
