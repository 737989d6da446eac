"""Cutting what is being erased out of the texts that retell it."""

from collections.abc import Collection, Sequence
from typing import Any

from everwas._models.records import Record
from everwas_graph import handoffs, notes, records, sessions, yields
from everwas_graph.handles import Transaction
from everwas_pipelines.distilling.omitting import without, without_sources
from everwas_services.timeline.candidates import wording_key
from everwas_services.timeline.settling import settle

_NOTHING_LEFT = "(erased)"


def from_merger(tx: Transaction, merged: Record, gone: Sequence[Record], rest: Sequence[Record]) -> list[str]:
    """`gone` and `rest` are its sources. Return the ids of the memories that change."""
    tags = {tag for each in gone for tag in each.tags} - {tag for each in rest for tag in each.tags}

    def given(sources: Sequence[Record], key: str) -> bool:
        return any(key in each.metadata and each.metadata[key] == merged.metadata[key] for each in sources)

    metadata = {key: value for key, value in merged.metadata.items() if given(rest, key) or not given(gone, key)}
    text = without_sources(
        merged.text, records.texts_ever(tx, [each.id for each in gone]), [each.text for each in rest]
    )
    return _reword(tx, merged, text, tags=[each for each in merged.tags if each not in tags], metadata=metadata)


def from_session(tx: Transaction, name: str, texts: Sequence[str], erased: Collection[str] = ()) -> list[str]:
    """Out of its summaries, its handoffs and the notes loaded from them. Its other memories keep their sentences."""
    session, changed, lines = sessions.id_of(tx.scope, name), list[str](), dict[str, str]()
    others = records.by_id(tx, [id for id in yields.ever(tx, session, name) if id not in erased]).values()
    spared = [each.text for each in others if each.kind != "session_summary"]
    for summary in (each for each in others if each.kind == "session_summary"):
        changed += _reword(tx, summary, without(summary.text, texts, spared))
    for handoff in handoffs.ever(tx, session):
        lines |= {each: without(each, texts, spared) for each in (handoff.what, *handoff.next, *handoff.blockers)}
        lists = {part: [lines[e] for e in getattr(handoff, part) if lines[e]] for part in ("next", "blockers")}
        handoffs.reword(tx, session, handoff.id, lists | {"what": lines[handoff.what] or _NOTHING_LEFT})
    kept = []
    for note in notes.listed(tx):
        label, colon, line = note.text.partition(": ")
        if lines.get(line):
            kept.append(note.model_copy(update={"text": label + colon + lines[line]}))
        elif line not in lines and line not in texts:
            kept.append(note)
    notes.replace(tx, kept)
    return changed


def _reword(tx: Transaction, record: Record, text: str, **more: Any) -> list[str]:
    """Its versions, facts and entities may all hold what is cut, so they go and it is read anew."""
    text = text or _NOTHING_LEFT
    records.amend(tx, {record.id: {"text": text, "wording": wording_key(tx.scope, text), **more}})
    records.unlink(tx, [record.id])
    changed = settle(tx, [record.id])
    records.scrub(tx, [record.id])
    return [record.id, *changed]
