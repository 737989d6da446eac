"""Stage 5, present: annotate the hits, add what surrounds them, and put the reply in the format that was asked for."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from everwas.models.entities import Relation
from everwas.models.records import Record
from everwas.models.search import Explanation, Hit, PathStep, SearchIndex, SearchReply
from everwas.selection import Selection
from everwas_graph import code, records
from everwas_graph.handles import Reader
from everwas_graph.search import Surroundings, surroundings
from everwas_pipelines import pack
from everwas_pipelines.code.mentions import is_missing, named_files, sibling_key
from everwas_services.search.annotation import states
from everwas_services.search.parsing import Prefetch, Search
from everwas_services.search.ranking import RankedHits
from everwas_services.search.scoring import Ranking
from everwas_services.telemetry import operation

_MOST_ENTITIES_OR_FACTS = 30
_MOST_MEMORIES = 5
_HUB_MENTIONS = 500
"""An entity with more mentions than this brings in no related memories."""


def prefetch_surroundings(search: Search, likely_hits: list[str]) -> Prefetch[list[str], Surroundings]:
    """Start reading the entities, facts and memories around the likely hits, while those are still being ranked."""
    # More memories are read than are shown, since the search's filters have yet to be applied to them.
    prefetch = Prefetch[list[str], Surroundings](
        partial(
            surroundings, search.reader, limit=_MOST_ENTITIES_OR_FACTS, memories=4 * _MOST_MEMORIES, hub=_HUB_MENTIONS
        )
    )
    if likely_hits and search.request.format != "index":
        prefetch.start(likely_hits)
    return prefetch


@operation("search.present")
def present(
    search: Search, ranked: RankedHits, prefetch: Prefetch[list[str], Surroundings], search_id: str | None
) -> SearchReply | SearchIndex:
    """The reply to a search. `prefetch` is what `prefetch_surroundings` returned for it."""
    request = search.request
    hits = ranked.hits
    _flag_missing_files(hits, search.reader)
    if request.explain:
        _explain(hits, ranked.ranking, search.reader)
    reply = SearchReply(
        id=search_id,
        query=search.text,
        hits=hits,
        degraded=ranked.degraded,
        redacted=search.redacted,
        unanswered=ranked.unanswered,
    )
    if request.format == "index":
        return pack.as_index(reply)
    if hits:
        around = prefetch.result([hit.id for hit in hits])
        reply.entities = around.entities
        reply.relations = _current_facts(around.relations, hits)
        reply.memories = _admitted_memories(around.memories, search.selection)[:_MOST_MEMORIES]
    if request.format == "text":
        return pack.as_text(reply, request.max_tokens, search.utc_offset)
    return reply


def _flag_missing_files(hits: Sequence[Hit], reader: Reader) -> None:
    """Give each memory the files that it names and that its scope's code no longer has."""
    named = [
        (hit, path, (hit.scope, path.rpartition("/")[2], sibling_key(path)))
        for hit in hits
        if hit.type == "memory"
        for path in dict.fromkeys(named_files(hit.text))
    ]
    if not named:
        return
    known = code.look_up(reader, list({key for _, _, key in named}))
    for hit, path, key in named:
        if key in known and is_missing(path, *known[key]):
            hit.missing_files.append(path)


def _explain(hits: Sequence[Hit], ranking: Ranking, reader: Reader) -> None:
    """Give each hit its ranks, its factors, and the path by which expansion reached it."""
    paths = {hit.id: ranking.paths.get(hit.id, ()) for hit in hits}
    on_paths = {node.id for path in paths.values() for node in path if node.kind == "record"}
    names = {id: pack.short_name(record) for id, record in records.by_id(reader, list(on_paths)).items()}
    for hit in hits:
        hit.explanation = Explanation(
            ranks={name: ranks[hit.id] + 1 for name, ranks in ranking.ranks.items() if hit.id in ranks},
            factors={name: round(factor, 3) for name, factor in ranking.factors.get(hit.id, {}).items()},
            path=[PathStep(**node._asdict() | {"name": names.get(node.id, node.name)}) for node in paths[hit.id]],
        )


def _current_facts(facts: Sequence[Relation], hits: Sequence[Hit]) -> list[Relation]:
    """The facts less those of an ended claim. No later fact need have ended them, as after "I quit"."""
    ended = {hit.id: [each.text for each in hit.outdated if each.claim] for hit in hits}
    return [
        fact for fact in facts if fact.valid_to or not any(states(text, fact) for text in ended.get(fact.source, ()))
    ]


def _admitted_memories(memories: Sequence[Record], selection: Selection) -> list[Record]:
    """The related memories that pass the search's filters.

    They are wanted most when the search is for chunks or messages. So they are exempt from its types and
    collections, and from its sessions if they come from none.
    """
    other_filters = replace(selection, types=(), collections=(), sessions=())
    if selection.sessions:
        memories = [memory for memory in memories if memory.session in (None, *selection.sessions)]
    return [memory for memory in memories if other_filters.admits(memory)]
