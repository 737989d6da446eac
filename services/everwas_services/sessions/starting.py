"""The context that a new session starts with."""

from collections.abc import Iterator
from itertools import islice

from everwas.models.handoffs import Recap, StartContext, StartInput
from everwas.models.memories import Memory
from everwas_graph import handoffs, messages, records, sessions, yields
from everwas_graph.handles import Reader, Tenant
from everwas_graph.sessions import Head
from everwas_pipelines import briefing, distilling
from everwas_pipelines.chat import Count
from everwas_pipelines.distilling.omitting import without
from everwas_services.sessions.distilling import material

_UNDISTILLED_READ = 600
_SESSIONS_READ, _PAGE = 100, 20
_SHORTEST_ITEM = 10
_ARTIFACTS = 8


def start(tenant: Tenant, count: Count, wanted: StartInput) -> StartContext:
    reader, most = tenant.reader(wanted.scope), min(1000, wanted.max_tokens // _SHORTEST_ITEM)
    recaps: dict[str, Recap] = {}
    for head in islice(_latest(reader), _SESSIONS_READ if wanted.sessions else 0):
        # Some have nothing to tell, or the same as another.
        if recap := _recap(reader, head):
            recaps.setdefault(recap.summary, recap)
        if len(recaps) == wanted.sessions:
            break
    sure = [
        *yields.flagged(reader, "pinned", most),
        *(each for each in yields.flagged(reader, "confirmed", most) if _trusted(each)),
    ]
    knowledge = list({each.id: each for each in sure if not each.open_item}.values())
    items = yields.flagged(reader, "open_item", most)
    return briefing.brief(list(recaps.values()), knowledge, items, wanted.max_tokens, count, tenant.utc_offset)


def _trusted(memory: Memory) -> bool:
    return not memory.weakened and (memory.feedback or 0) >= 0


def _latest(reader: Reader) -> Iterator[Head]:
    after = None
    while page := sessions.listed(reader, after, _PAGE):
        yield from page
        after = page[-1].active_at, page[-1].id


def _recap(reader: Reader, head: Head) -> Recap | None:
    """A session that crashed, or still runs, has no summary of its last turns yet. The rules give one on the spot."""
    handoff, found = handoffs.of_session(reader, head.id), None
    if head.last and head.distilled < head.length:
        said = messages.latest(reader, head.id, head.distilled, _UNDISTILLED_READ, results=False)
        read = material(reader, head, said)
        if read.turns and (head.summarised_at is None or read.asked_after(head.summarised_at)):
            found = distilling.distil(read.turns, previous=read.previous, known=read.known)
    stored = records.holding(reader, [head.summary]).get(head.summary) if head.summary else None
    told = found.summary if found and found.summary else stored.text if stored else ""
    adds = handoff and handoff.by == "user" and handoff.what.split() != told.split()
    lines = [f"Handoff: {handoff.what}", told] if handoff and adds else [told]
    if found:
        lines += [f"Open: {each.text}" for each in (*found.blockers, *found.next) if each.text not in found.summary]
    artifacts = list(dict.fromkeys([*(found.artifacts if found else ()), *(handoff.artifacts if handoff else ())]))
    if not any(lines):
        return None
    summary = without(
        "\n".join(filter(None, lines)), yields.lapsed(reader, head.id) if head.harvested or handoff else []
    )
    if not summary:
        return None
    if artifacts:
        summary += f"\nArtifacts: {', '.join(artifacts[:_ARTIFACTS])}"
    return Recap(
        session=head.name,
        scope=head.scope,
        active_at=head.active_at,
        utc_offset=head.utc_offset,
        summary=summary,
        provisional=bool(found),
    )
