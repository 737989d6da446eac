"""Erases records together with all that was made from them or repeats their words."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from everwas.errors import NotFound
from everwas.models.records import Record
from everwas_graph import documents, jobs, records, verdicts
from everwas_graph.handles import Source, Tenant, Transaction
from everwas_graph.maintenance import erasure
from everwas_graph.maintenance.erasure import Logged
from everwas_graph.records import Draft
from everwas_graph.sessions import handoffs, log
from everwas_graph.sessions import log as sessions_log
from everwas_graph.sessions.handoffs import loaded_note_ids
from everwas_graph.sessions.log import SessionState
from everwas_graph.verdicts import CONSOLIDATED, MERGED
from everwas_pipelines import chat, distilling
from everwas_pipelines.distilling import Distillate
from everwas_pipelines.distilling.memories import LONGEST_TEXT
from everwas_pipelines.distilling.sentences import clip, terms_in
from everwas_pipelines.erasure import MARK, Cutter, blanked, edited, likeness, quotable, sentences
from everwas_services.records.memories import store_summary, wording_key
from everwas_services.records.validity import rejudge_around, update_validity
from everwas_services.records.write import Write

# Erases memories together with the merges and consolidations that were made from them.


_CORRECTS_FROM = 0.5
"""A sentence with this likeness to a source is that source, corrected."""


def erase_with_derived(tx: Transaction, ids: Sequence[str], *, from_backups: bool = True) -> list[str]:
    """Return the ids of the memories that this changes.

    A text made from an erased memory may retell it in any words, so it goes too, and its other sources hold again.
    """
    if not (ids := with_derived(tx, ids)):
        return []
    merges = {id: sources for id in ids if (sources := erasure.merge_sources(tx, id))}
    own = [each.text for each in records.by_id(tx, [id for id in ids if id not in merges]).values()]
    revived = []
    while merges:
        # The outermost first, as each hands its state down to its sources.
        top = next((id for id in merges if not any(id in each for each in merges.values())), next(iter(merges)))
        revived += _unmerge(tx, top, merges.pop(top), ids, " ".join(own))
    records.retract(tx, ids, "live")
    changed = rejudge_around(tx, list(dict.fromkeys([*ids, *revived])))
    changed += erasure.forget_reasons(tx, ids)
    records.erase(tx, ids)
    erasure.note_erasure(tx, [*ids, *changed] if from_backups else [], parts=[*ids, *changed])
    return changed


def erase_document(tenant: Tenant, id: str, *, dry_run: bool = False) -> Counter[str]:
    """Erase a document with every chunk that it ever had, and count them."""
    document = documents.summary(tenant.by_id(), id)
    if document is None:
        raise NotFound("This key can see no document with this id.")
    writer = tenant.writer(document.scope)
    counts = Counter(document=1, chunk=len(erasure.chunks(writer.reader(), id, 2**31)))

    def erase_batch(tx: Transaction) -> bool:
        update_validity(tx, documents.retract(tx, id))
        chunks = erasure.chunks(tx, id, 500)
        records.erase(tx, chunks, "bulk")
        if len(chunks) < 500:
            erasure.drop_document(tx, id)
        erasure.note_erasure(tx, [id], parts=chunks)
        return len(chunks) == 500

    while not dry_run and writer.transaction(erase_batch):
        pass
    return counts


def with_derived(source: Source, ids: Sequence[str]) -> list[str]:
    """These memories, and all that they were merged or consolidated into."""

    def made_into(id: str) -> list[str]:
        return [
            t.source for t in verdicts.edges_of(source, [id]) if t.about in (MERGED, CONSOLIDATED) and t.target == id
        ]

    return closure(ids, made_into)


def closure(ids: Sequence[str], beside: Callable[[str], Sequence[str]]) -> list[str]:
    """The ids, and all that `beside` leads to from them."""
    found = list(dict.fromkeys(ids))
    for id in found:
        found.extend(each for each in dict.fromkeys(beside(id)) if each not in found)
    return found


def _unmerge(tx: Transaction, id: str, sources: dict[str, bool], going: Collection[str], erased: str) -> list[str]:
    """Put a merge's sources in its place, with what people have ruled on it since. Return the ids that change.

    `sources` says of each whether the merge still hides it. The judge's verdicts are left for it to give again.
    """
    if not (merged := verdicts.graph_around(tx, [id]).statements.get(id)):
        return []
    found = records.by_id(tx, [each for each, hidden in sources.items() if hidden]).values()
    state: dict[str, Any] = {"archived_at": merged.record.archived_at, "used_at": tx.now}
    if merged.record.pinned and not any(each.pinned for each in found):
        state["pinned"] = True
    if merged.invalidated_at:
        state |= {"invalidated_at": merged.invalidated_at, "invalidated_because": "Its merge was invalidated."}
    is_corrected, changes = len(records.texts_ever(tx, [id])) > 1, dict[str, dict[str, Any]]()
    for source in found:
        correction = _correction(tx, source, merged.record, erased) if is_corrected and source.id not in going else {}
        changes |= {each: {"retracted_at": None} for each in verdicts.duplicates_of(tx, source.id)}
        changes[source.id] = correction | state | {"retracted_at": None}
    records.rewrite(tx, changes)
    rulings = [t for t in verdicts.edges_of(tx, [id]) if (t.type, t.target) == ("supersedes", id) and t.by == "user"]
    verdicts.add(tx, [replace(tie, target=each.id, reason=None) for tie in rulings for each in found], replacing=True)
    return list(changes)


def _correction(tx: Transaction, source: Record, merged: Record, erased: str) -> dict[str, Any]:
    """What corrections of a merge mean for one source: it is as it was, says something else, or was left out."""
    own = terms_in(source.text)
    if source.text.strip() in merged.text:
        return {}
    if own and own.isdisjoint(terms_in(merged.text)):
        return {"invalidated_at": tx.now, "invalidated_because": "A correction of its merge left it out."}
    telling = terms_in(erased) - own
    said = {each.strip(): terms_in(each) for each in sentences(merged.text)}
    close = [each for each, terms in said.items() if likeness(terms, own) >= _CORRECTS_FROM and not terms & telling]
    if not close or len(close) < len(list(sentences(source.text))):
        return {}
    text = " ".join(close)
    return {"text": text, "wording": wording_key(tx.scope, text), "fact": None, "slot": None}


# Erases words from a session's messages, and rebuilds all that was made from them.


_SLICE = 500


@dataclass(frozen=True)
class Words:
    """What is being erased from a session."""

    statements: Sequence[str]
    """Every wording of the erased memories."""
    sources: Sequence[tuple[str, str]] = ()
    """The ids of the messages that they were distilled from, each with the memory as it was first worded."""
    whole: Sequence[str] = ()
    """The ids of messages that go entirely."""
    distilled: bool = True
    """False for a step of a caller's handoff, which no summary was made from."""


def erase_from_session(tx: Write, name: str, words: Words) -> list[str]:
    """Return the ids of the records that change. The memories themselves must be gone already, or in another scope."""
    id = sessions_log.session_id(tx.scope, name)
    head, made = sessions_log.get_session(tx, id), records.by_id(tx, handoffs.all_distilled_ids(tx, id, name)).values()
    summaries = [each for each in made if each.kind == "session_summary"]
    others = sorted((each for each in made if each not in summaries), key=lambda each: each.valid_from)
    cutter = Cutter(words.statements, [each.text for each in others])
    remembered = clip(" ".join(e.text for e in others if not (e.valid_to or e.retracted_at)), LONGEST_TEXT)
    changed, rebuilt = list[str](), Distillate()
    if head:
        log = erasure.log(tx, id)
        payloads = _cut_messages(log, words, cutter)
        changed += _rewrite(tx, head, log, payloads)
        rebuilt = _distil(tx, head, remembered) if summaries or handoffs.session_handoff(tx, id) else rebuilt
        lost = "".join(json.dumps(log[each].message, ensure_ascii=False) for each in payloads)
        left = "".join(json.dumps(payloads.get(e.id, e.message), ensure_ascii=False) for e in log.values())
        _rebuild_handoff(tx, id, cutter, rebuilt.what if words.distilled else None, lost, left)
    for summary in summaries:
        text = rebuilt.summary if head and head.summary == summary.id else remembered
        text = cutter.cut(text if words.distilled else summary.text)
        changed += erase_with_derived(tx, with_derived(tx, [summary.id])[1:])
        changed += _replace_summary(tx, head, summary, text)
    _drop_notes(tx, [each.id for each in handoffs.list_notes(tx) if cutter.cut(each.text) != each.text])
    if head:
        sessions_log.save(tx, head)
    erasure.note_erasure(tx, [id, *changed])
    return changed


def erase_from_contexts(tenant: Tenant, statements: Sequence[str]) -> None:
    """Remove the recalled context that quotes them from the messages that clients have logged it in."""
    quoted = [each for text in statements for each in quotable(text)]
    cutter = Cutter(quoted)

    def remove(tx: Transaction, session: str, ids: Sequence[str]) -> None:
        log = erasure.log(tx, session, ids)
        new = {id: edited(e.message, e.format, cutter.cut_context, drop_reasoning=False) for id, e in log.items()}
        payloads = {id: each for id, each in new.items() if each != log[id].message}
        if payloads and (head := sessions_log.get_session(tx, session)):
            changed = _rewrite(tx, head, log, payloads)
            sessions_log.save(tx, head)
            erasure.note_erasure(tx, [session], parts=changed)

    longest = {max(re.findall(r"\w+", each.lower()), key=len, default="") for each in quoted}
    for scope, session, ids in erasure.with_context(tenant.by_id(), sorted(longest - {""})):
        tenant.writer(scope, exact=True).transaction(partial(remove, session=session, ids=ids))


def _cut_messages(log: Mapping[str, Logged], words: Words, cutter: Cutter) -> dict[str, chat.JSON]:
    """The new payloads, by id. The answer to a source may repeat it in any words, so less is needed to cut that."""
    order, sources = list(log), [(id, memory) for id, memory in words.sources if id in log]
    for id, memory in sources:
        place = order.index(id)
        cutter.trace(memory, [log[each].text for each in (id, *order[max(0, place - 2) : place + 2])])
    answered = {*words.whole, *(id for id, _ in sources)}
    asked = (cutter.cut(each.text) for each in log.values() if each.asks and each.id not in words.whole)
    withdrawn = (each.text for each in log.values() if each.asks and each.id in words.whole)
    in_answer = partial(cutter.cut, telling=cutter.telling_terms(asked, withdrawn))
    payloads = {}
    for each in log.values():
        if answers := each.follows in answered and not each.asks:
            answered.add(each.id)
        if each.id in words.whole:
            payloads[each.id] = blanked(each.message, each.format)
            continue
        edit = in_answer if answers and each.role == "assistant" else cutter.cut
        follows_a_change = answers or (each.follows in payloads and not each.asks)
        if (new := edited(each.message, each.format, edit, drop_reasoning=follows_a_change)) != each.message:
            payloads[each.id] = new
    return payloads


def _rewrite(
    tx: Transaction, head: SessionState, log: Mapping[str, Logged], payloads: Mapping[str, chat.JSON]
) -> list[str]:
    """Each message keeps its place and its fingerprints, so a client that sends it again adds nothing."""
    if not payloads:
        return []
    changes = {}
    for id, payload in payloads.items():
        reading = chat.read(payload, log[id].format)
        text = reading.text if reading.text.replace(MARK, "").strip() else ""
        changes[id] = {
            "text": text,
            "searchable": bool(text) and reading.role != "instructions",
            "payload": json.dumps(payload, ensure_ascii=False),
            "prints": list(dict.fromkeys([*log[id].prints, reading.fingerprint])),
            "tags": payload.get("tags") or [],
            "metadata": payload.get("metadata") or {},
            "redacted": True,
        }
    # Their words are part of what is indexed for their neighbours.
    beside = [id for each in records.in_context(tx, list(changes)) for id, _ in (*each.before, *each.after)]
    jobs.enqueue(tx, list(dict.fromkeys(beside)), ["index"], jobs.priority_for(len(beside)))
    erasure.drop_checkpoints(tx, head.id, min(log[id].position for id in payloads))
    head.erased = [*(head.erased or ()), *payloads]
    return [*_reword(tx, changes), *beside]


def _distil(tx: Transaction, head: SessionState, remembered: str) -> Distillate:
    """By the rules, which need no model and so can run at once. Of what was cleared, only the memories are left."""
    found, start = Distillate(summary=remembered if head.clears else ""), head.start
    instructions = log.messages_by_id(tx, [*head.leading, *head.inline]).values()
    known = [chat.read(each.message, each.format).text for each in instructions]
    while said := log.messages_from(tx, head.id, start, _SLICE):
        readings = [chat.read(each.message, each.format) for each in said]
        turns = [turn for each in readings for turn in each.turns if turn.text != MARK]
        known += [each.context for each in readings if each.context]
        found, start = distilling.distil(turns, previous=found.summary or None, known=known), said[-1].position + 1
    return found


def _replace_summary(tx: Write, head: SessionState | None, summary: Record, text: str) -> list[str]:
    if head and set(handoffs.sessions_of(tx, [summary.id])) - {head.name}:
        # Another session said the same, and keeps it.
        handoffs.remove_distilled(tx, head.id, summary.id)
        if head.summary != summary.id:
            return []
        head.summary = None
        return store_summary(tx, head, text, summary.author) if text else []
    if not text or records.by_id(tx, [summary.id])[summary.id].retracted_at:
        return erase_with_derived(tx, [summary.id])
    return _reword(tx, {summary.id: {"text": text, "wording": wording_key(tx.scope, text)}})


def _rebuild_handoff(tx: Transaction, session: str, cutter: Cutter, what: str | None, lost: str, left: str) -> None:
    """Replace its `what`, if one is given. `lost` has the changed messages as they were, and `left` all as they are.

    Earlier handoffs go, and so do the notes loaded from any line that goes.
    """
    live, kept = handoffs.session_handoff(tx, session), list[str]()
    lines = handoffs.all_handoff_lines(tx, session)
    if live:
        lists = {
            "next": [each for each in live.next if cutter.cut(each) == each],
            "blockers": [each for each in live.blockers if cutter.cut(each) == each],
            "artifacts": [e for e in live.artifacts if cutter.cut(e) == e and (e in left or e not in lost)],
        }
        task = cutter.cut(live.what if what is None else what)
        if kept := [each for each in (task, *lists["blockers"], *lists["next"], *lists["artifacts"]) if each]:
            handoffs.reword_handoff(tx, session, live.id, {"what": kept[0], **lists})
    erasure.drop_handoffs(tx, session, keep_live=bool(kept))
    drop_loaded_notes(tx, lines - set(kept))


def drop_loaded_notes(tx: Transaction, lines: set[str]) -> None:
    """Remove the notes that were loaded from these lines of handoffs, here and from any backup."""
    loaded = [each.id for each in handoffs.list_notes(tx) if each.text.partition(": ")[2] in lines] if lines else []
    _drop_notes(tx, [*loaded, *loaded_note_ids(tx.scope, lines)])


def _drop_notes(tx: Transaction, ids: Sequence[str]) -> None:
    if ids:
        handoffs.replace_notes(tx, [each for each in handoffs.list_notes(tx) if each.id not in ids])
        erasure.note_erasure(tx, ids)


def _reword(tx: Transaction, changes: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Their versions, facts and entities may all hold what is cut, so those go and the records are read anew."""
    ids, unread = list(changes), dict.fromkeys(("enrichment", "enriched_from"))
    records.rewrite(tx, {id: {**change, **unread} for id, change in changes.items()})
    records.unlink(tx, ids)
    changed = update_validity(tx, ids)
    records.scrub(tx, ids)
    return [*ids, *changed]


# Keeps erased words out of a session whose client sends its history again.


_SAID_AGAIN_UP_TO = 12
"""A message of no more characters, such as "yes", is more likely new than a copy of one that was erased."""


def mask_erased_messages(tx: Transaction, erased: Sequence[str] | None, drafts: Sequence[Draft]) -> list[Draft]:
    """The drafts, with each copy of one of the `erased` messages reading as that one now does.

    A copy gets a new id on another branch or after a clearing, but it has the same fingerprint.
    """
    stored = erasure.erased_messages(tx, erased) if erased and drafts else {}

    def kept_out(draft: Draft) -> Draft:
        old = stored.get(draft.more["prints"][0])
        if old is None or 0 < len(draft.text) <= _SAID_AGAIN_UP_TO:
            return draft
        fields = {name: old[name] for name in ("text", "payload", "format", "searchable", "tags")}
        metadata = json.loads(old["metadata"])
        more = {**draft.more, "prints": old["prints"], "redacted": True}
        return replace(draft, **fields, metadata=metadata, more=more)

    return list(map(kept_out, drafts))
