"""Erases memories together with the merges and consolidations that were made from them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from everwas.models.records import Record
from everwas_graph import erasure, purging, records, statements, ties
from everwas_graph.handles import Source, Transaction
from everwas_graph.ties import CONSOLIDATED, MERGED
from everwas_pipelines.distilling.words import terms_in
from everwas_pipelines.erasing import likeness, sentences
from everwas_services.memories.editing import close_gap
from everwas_services.timeline.candidates import wording_key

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
    changed = close_gap(tx, list(dict.fromkeys([*ids, *revived])))
    changed += erasure.forget_reasons(tx, ids)
    records.erase(tx, ids)
    purging.note(tx, [*ids, *changed] if from_backups else [], parts=[*ids, *changed])
    return changed


def with_derived(source: Source, ids: Sequence[str]) -> list[str]:
    """These memories, and all that they were merged or consolidated into."""

    def made_into(id: str) -> list[str]:
        return [t.source for t in ties.touching(source, [id]) if t.about in (MERGED, CONSOLIDATED) and t.target == id]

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
    if not (merged := statements.joined(tx, [id]).statements.get(id)):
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
        changes |= {each: {"retracted_at": None} for each in statements.repeating(tx, source.id)}
        changes[source.id] = correction | state | {"retracted_at": None}
    records.amend(tx, changes)
    rulings = [t for t in ties.touching(tx, [id]) if (t.type, t.target) == ("supersedes", id) and t.by == "user"]
    ties.add(tx, [replace(tie, target=each.id, reason=None) for tie in rulings for each in found], replacing=True)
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
