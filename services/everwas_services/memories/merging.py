"""Making one memory of several."""

from collections.abc import Sequence
from dataclasses import replace

from everwas.days import local_time
from everwas.errors import InvalidInput
from everwas.models.base import LONGEST_TEXT
from everwas.models.memories import Memory, MemoryReply, MergeInput, Particulars
from everwas_graph import records, statements, ties
from everwas_graph.handles import Tenant, Transaction
from everwas_graph.ties import CONSOLIDATED, MERGED, Tie
from everwas_pipelines.labels import joined_metadata
from everwas_pipelines.statements.authors import first_person
from everwas_services.memories.drafting import draft, new_id
from everwas_services.memories.keeper import Keeper
from everwas_services.memories.reading import existing, get, quoted
from everwas_services.redacting import Redactor
from everwas_services.timeline.settling import settle


def merge(tenant: Tenant, keeper: Keeper, wanted: MergeInput) -> tuple[MemoryReply, bool]:
    ids, clean, id = list(dict.fromkeys(wanted.ids)), Redactor(), new_id()
    writer, text = tenant.writer(get(tenant, ids[0]).scope), clean(wanted.text)
    if len(ids) < 2:
        raise InvalidInput("Give the ids of at least two different memories.")

    def work(tx: Transaction) -> list[str]:
        sources = [Memory(**dict(existing(tx, each))) for each in ids]
        if stale := [each for each in sources if each.valid_to or each.duplicate_of]:
            raise InvalidInput(f"{quoted(stale[0])} is retired or a duplicate. Only current memories can be merged.")
        merged = text or " ".join(dict.fromkeys(each.text.strip() for each in sources))
        if len(merged) > LONGEST_TEXT:
            raise InvalidInput(f"Together they have over {LONGEST_TEXT:,} characters. Give a shorter `text`.")
        authors = {each.author for each in sources}
        if len(authors) > 1 and not text and any(first_person(each.text) for each in sources):
            raise InvalidInput('These memories have different authors, so their "I" would be unclear. Give a `text`.')
        store(tx, keeper, id, merged, sources, authors.pop() if len(authors) == 1 else tenant.access.name)
        gone = [each for source in ids for each in (source, *statements.repeating(tx, source))]
        ties.add(tx, [*inherited(tx, gone, id), *(Tie(id, "derived_from", e, "user", about=MERGED) for e in ids)])
        records.retract(tx, gone, "live")
        return settle(tx, [id, *gone])

    outcome, done = keeper.judged(writer, id, work, tenant.receipt)
    return MemoryReply(**dict(outcome), redacted=clean.found), done


def store(tx: Transaction, keeper: Keeper, id: str, text: str, sources: Sequence[Memory], author: str) -> None:
    """It holds from when the last of its sources did, and has had all their uses and votes."""
    more = keeper.sorter.at_once(tx, id, text, next((each.category for each in sources if each.category), None))
    more |= dict.fromkeys(("valid_from", "starts_at", "vouched_at", "said_at"), max(e.valid_from for e in sources))
    more["confirmed"] = all(each.confirmed for each in sources)
    more["access_count"] = sum(each.access_count for each in sources)
    more["feedback"] = sum(each.feedback or 0 for each in sources) or None
    more["half_life"] = max(each.half_life or 0 for each in sources) or None
    records.put(tx, [draft(tx, id, text, _together(sources, author), **more)], "live")


def inherited(tx: Transaction, sources: Sequence[str], merged: str) -> list[Tie]:
    """The sources' links to other records, and their verdicts on those that they replaced, which end as before."""
    touching = ties.touching(tx, sources)
    outward = [tie for tie in touching if not tie.pair <= set(sources) and tie.about not in (MERGED, CONSOLIDATED)]
    targets, kept = records.by_id(tx, [tie.target for tie in outward]), []
    for tie in outward:
        if tie.type == "supersedes" and tie.source in sources:
            end = targets[tie.target].valid_to
            kept.append(replace(tie, source=merged, at=end.isoformat() if end else None))
        elif tie.type == "derived_from" or (tie.by == "user" and tie.type != "supersedes"):
            kept.append(replace(tie, source=merged) if tie.source in sources else replace(tie, target=merged))
    return kept


def _together(sources: Sequence[Memory], author: str) -> Particulars:
    lead = max(sources, key=lambda each: each.importance)
    return Particulars.model_construct(
        author=author,
        occurred_at=max((local_time(e.occurred_at, e.utc_offset) for e in sources if e.occurred_at), default=None),
        tags=list(dict.fromkeys(tag for each in sources for tag in each.tags)),
        metadata=joined_metadata([each.metadata for each in sources]),
        kind=lead.kind,
        importance=lead.importance,
        valence=next((each.valence for each in (lead, *sources) if each.valence != "neutral"), "neutral"),
        confidence=min(each.confidence for each in sources),
        pinned=any(each.pinned for each in sources),
        open_item=any(each.open_item for each in sources),
    )
