"""The last stages of a search: check its hits in Neo4j, mark the outdated, and present them."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from everwas.errors import EverwasError
from everwas.models.entities import Relation
from everwas.models.records import Record
from everwas.models.search import Hit, SearchIndex, SearchInput, SearchReply
from everwas.selection import Selection
from everwas_graph import code, search
from everwas_graph.entities import facts
from everwas_graph.handles import Reader
from everwas_pipelines import pack
from everwas_pipelines.code.mentions import is_missing, named_files, sibling_key
from everwas_pipelines.pack import labelled_text
from everwas_services.models.embeddings import EmbeddingSpace
from everwas_services.search.query import Ahead, Question
from everwas_services.search.scoring import Ranking
from everwas_services.telemetry import operation
from everwas_vectors.terms import count_terms

# The index may lag behind Neo4j, and is never trusted: every hit is read from the graph.


class Verifier:
    """For one search."""

    def __init__(self, reader: Reader, selection: Selection) -> None:
        self.reader, self.selection = reader, selection
        self.outdated = defaultdict[str, dict[str, Relation]](dict)
        """For each record that has been read, by id, those of its facts that a later record has ended."""

    def admitted(self, ids: Sequence[str]) -> dict[str, Record]:
        found, outdated = facts.holding_with_outdated(self.reader, ids)
        for fact in outdated:
            self.outdated[fact.source][fact.id] = fact
        return {record.id: record for record in found if self.selection.admits(record)}

    @operation("search.verify")
    def first(self, ids: Sequence[str], limit: int, wanted: Callable[[Record], bool] = bool) -> list[Record]:
        found, start, size = list[Record](), 0, limit
        while len(found) < limit and (page := ids[start : start + size]):
            stored = self.admitted(page)
            found += [stored[id] for id in page if id in stored and wanted(stored[id])]
            start, size = start + size, 2 * size
        return found[:limit]


# Marks the hits that something later has outdated, and ranks each below its successor.


_LONGEST_CHAIN = 20


def with_successors(hits: Sequence[Hit], verifier: Verifier) -> list[Hit]:
    """Best first. A successor that the search did not find is brought in, if the filters admit it."""
    found, fresh = {hit.id: hit for hit in hits}, list(hits)
    selection = verifier.selection
    above: dict[str, set[str]] = {}
    for _ in range(_LONGEST_CHAIN):
        for fact in (fact for hit in fresh for fact in verifier.outdated[hit.id].values()):
            hit = found[fact.source]
            hit.outdated.append(fact)
            hit.superseded_by = hit.superseded_by if hit.valid_to and selection.moment.retired else fact.superseded_by
        for hit in fresh:
            retired = hit.valid_to and selection.moment.retired and hit.superseded_by
            above[hit.id] = {id for id in (retired, *(fact.superseded_by for fact in hit.outdated)) if id}
        if not (missing := {id for hit in fresh for id in above[hit.id]} - found.keys()):
            break
        admitted = verifier.admitted(sorted(missing)).values()
        fresh = [Hit(**vars(record), score=-math.inf) for record in admitted]
        found |= {hit.id: hit for hit in fresh}
    for _ in range(len(found) if any(above.values()) else 0):
        below = [
            (found[id], found[s]) for id in above for s in above[id] if s in found and found[s].score <= found[id].score
        ]
        if not below:
            break
        for hit, successor in below:
            successor.score = max(successor.score, hit.score + 1e-6)
    return sorted((hit for hit in found.values() if hit.score > -math.inf), key=lambda hit: -hit.score)


# Flags the memories that name a file which their scope's code no longer has.


def missing_files(found: Sequence[Record], reader: Reader) -> dict[str, list[str]]:
    """By record id. The store is asked only if a memory names a file."""
    named = {
        (record.id, path): (record.scope, path.rpartition("/")[2], sibling_key(path))
        for record in found
        if record.type == "memory"
        for path in named_files(record.text)
    }
    known = code.look_up(reader, list(set(named.values()))) if named else {}
    missing: dict[str, list[str]] = {}
    for (id, path), key in named.items():
        if key in known and is_missing(path, *known[key]):
            missing.setdefault(id, []).append(path)
    return missing


# The last step of a search: add what surrounds its hits, and put it in the format that was asked for.


_ITEMS, _MEMORIES, _HUB = 30, 5, 500


class Packer:
    """For one search."""

    def __init__(self, wanted: SearchInput, reader: Reader, selection: Selection, utc_offset: int) -> None:
        self._wanted, self._selection = wanted, selection
        self._utc_offset = utc_offset
        self._around = Ahead[list[str], search.Surroundings](
            partial(search.surroundings, reader, limit=_ITEMS, memories=4 * _MEMORIES, hub=_HUB)
        )

    def expect(self, ids: list[str]) -> None:
        """Begin on the surroundings, if the first of these are likely to be the hits."""
        wanted = self._wanted
        if ids and not (wanted.format == "index" or wanted.rerank or wanted.only_relevant):
            self._around.expect(ids[: wanted.limit])

    @operation("search.pack")
    def packed(self, reply: SearchReply) -> SearchReply | SearchIndex:
        if self._wanted.format == "index":
            return pack.as_index(reply)
        reply = self._surrounded(reply) if reply.hits else reply
        if self._wanted.format == "text":
            return pack.as_text(reply, self._wanted.max_tokens, self._utc_offset)
        return reply

    def _surrounded(self, reply: SearchReply) -> SearchReply:
        around = self._around([hit.id for hit in reply.hits])
        # Linked memories are wanted most when a search is for chunks or messages, but its other filters hold.
        anywhere = replace(self._selection, types=(), collections=(), sessions=())
        sessions = self._selection.sessions
        own = (each for each in around.memories if not sessions or each.session in (None, *sessions))
        memories = [memory for memory in own if anywhere.admits(memory)][:_MEMORIES]
        return reply.model_copy(update=around._asdict() | {"memories": memories})


# A ranking always has a best hit. These tell whether any is worth giving, and worth putting in a prompt unasked.


R = TypeVar("R", bound=Record)

_READ = 1000
_ANSWERED, _UNRELATED = 0.35, 0.15
_LOOKED_AT, _FEW = 5, 3
_NAMED = 0.15
_CLOSE = 0.45
_CLOSE_WITH_A_SHARED_TERM = 0.3


def is_named(record: Record, ranking: Ranking) -> bool:
    """Whether a fair part of the query is an identifier that the record has."""
    return ranking.named.get(record.id, 0) >= _NAMED


def is_answered(question: Question, found: Sequence[Record], ranking: Ranking) -> bool:
    """Whether something is close in meaning, or has over a third of the query's words.

    "What happened yesterday?" and "What do you know about me?" have no subject to be close to.
    """
    open_ended = question.period or len(question.words) <= question.wish.own_life
    if open_ended or max(ranking.cosines.values(), default=1) >= _ANSWERED:
        return True
    if any(is_named(each, ranking) for each in found):
        return True
    terms = [count_terms(labelled_text(each)).keys() for each in found[:_LOOKED_AT]]
    return any(3 * sum(not own.isdisjoint(word) for word in question.words) > len(question.words) for own in terms)


def the_closest(found: Sequence[R], ranking: Ranking) -> list[R]:
    worded = ranking.ranks.get("keywords", {}) | ranking.ranks.get("earlier_wording", {}) | ranking.named
    return [each for each in found if each.id in worded or ranking.cosines.get(each.id, 0) >= _UNRELATED][:_FEW]


def bearing_on(query: str, found: Sequence[R], space: EmbeddingSpace, owner: str) -> list[R]:
    """Those that are close in meaning, or fairly close and share a term. Without vectors, two shared terms do."""
    terms = set(count_terms(query[:_READ]))
    shared = [len(terms.intersection(count_terms(each.text[:_READ]))) for each in found]
    if (cosines := _cosines(query, found, space, owner)) is None:
        return [each for each, count in zip(found, shared, strict=True) if count >= max(1, min(2, len(terms)))]
    return [
        each
        for each, count, cosine in zip(found, shared, cosines, strict=True)
        if cosine >= (_CLOSE_WITH_A_SHARED_TERM if count else _CLOSE)
    ]


def _cosines(query: str, found: Sequence[Record], space: EmbeddingSpace, owner: str) -> list[float] | None:
    """The index keeps its vectors at length 1."""
    if not (found and space.embeddings) or (asked := space.embeddings.embed_query(query[:_READ])) is None:
        return None
    try:
        stored = space.index.embeddings(owner, [each.id for each in found])
    except EverwasError:
        return None
    unit = asked[0] / max(float(np.linalg.norm(asked[0])), 1e-9)
    return [float(np.max(stored[each.id].rows @ unit)) if each.id in stored else 0 for each in found]
