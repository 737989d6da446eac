"""Finds the few claims that a new one could bear on: by wording, by nearness, and by subject and topic."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple, get_args

from everwas.days import local_day
from everwas.models.claims import Standing
from everwas.models.records import Record
from everwas.selection import EVER, JUDGED, Selection, claim_traits, trait, wanted_facets
from everwas.vector_index import Probe, VectorIndex
from everwas_graph import verdicts
from everwas_graph.handles import Source
from everwas_graph.verdicts import Wanted
from everwas_pipelines.labels import Labels, differing_keys, parties_differ, select_labels
from everwas_services.models.embeddings import EmbeddingSpace
from everwas_services.records.claims import claim_key
from everwas_services.records.memories import of_one_turn, slot_key
from everwas_services.records.validity import labels_of
from everwas_services.records.write import Answers
from everwas_services.search.config import DEFAULT_CONFIG
from everwas_services.search.scoring import best_first, fuse, ranks_of
from everwas_vectors.terms import count_terms

_PER_LIST = 8
_CHARACTERS_READ = 2000
_FACTS_PER_SLOT = 4
_NO_EVENT = tuple(trait("standing", each) for each in get_args(Standing) if each != "event")

Traits = tuple[tuple[str, ...], ...]


class Candidates(NamedTuple):
    ids: list[str]
    """Best first."""
    lines: int
    """How many lines of succession to take from them."""


def find_candidates(
    source: Source, space: EmbeddingSpace, answers: Answers, claims: Sequence[Record], single: Sequence[str]
) -> dict[str, list[Candidates]]:
    """Return some lists of candidates for each of one record's claims, by id.

    Under the scope's lock none is missed: a job leaves only under that lock, once the index has its claim.
    """
    texts = [each.text[:_CHARACTERS_READ] for each in claims]
    vectors = answers.ask_each(space.embeddings.embed_query, texts) if space.embeddings else [None] * len(texts)
    wanted = [Wanted(each.id, each.author, claim_key(each), _slot(each, single)) for each in claims]
    alike, recent = verdicts.candidates(source, wanted, _FACTS_PER_SLOT, of_chunks=bool(claims[0].collection))
    unindexed = [_Unindexed(each) for each in recent]
    found = {}
    for claim, text, vector in zip(claims, texts, vectors, strict=True):
        probes = {"keywords": Probe("terms", dict.fromkeys(count_terms(text), 1.0), _PER_LIST)}
        if vector is not None:
            probes["dense"] = Probe("dense", vector, _PER_LIST)
        types = ("claim",) if claim.collection else ("memory", "claim")
        finder = _Finder(space.index, Selection(source.owner, (claim.scope,), types, moment=EVER), claim, probes)
        same_words = Candidates(alike[claim.id], len(alike[claim.id]))
        found[claim.id] = [same_words, *finder.indexed(), *finder.among(unindexed)]
    return found


def comparable(one: Record, other: Record) -> bool:
    """Whether a verdict between two records could be right.

    The claims of one text hold together, as do documents of one date. Something to be done says nothing of how things
    are, and one person's claim nothing of another's.
    """
    if not (one.standing and other.standing) or (one.claim_of or one.id) == (other.claim_of or other.id):
        return False
    if of_one_turn(one, other):
        return False
    if bool(one.collection) != bool(other.collection) or bool(one.open_item) != bool(other.open_item):
        return False
    if one.collection and len({local_day(each.valid_from, each.utc_offset) for each in (one, other)}) == 1:
        return False
    if one.subject == other.subject == "me" and one.author != other.author and not (one.fact and other.fact):
        return False
    return not parties_differ(labels_of(one), labels_of(other))


@dataclass
class _Unindexed:
    """A judged claim that the index may lack, or not yet know as judged."""

    record: Record

    @cached_property
    def terms(self) -> set[int]:
        return set(count_terms(self.record.text))

    @cached_property
    def labels(self) -> Labels:
        return labels_of(self.record)

    def has(self, traits: Traits) -> bool:
        own = claim_traits(self.record)
        return all(own.intersection(group) for group in traits)


@dataclass(frozen=True)
class _Finder:
    """Looks for one claim's candidates. Narrow lists keep other people's and other topics' from crowding them out."""

    index: VectorIndex
    scope: Selection
    claim: Record
    probes: Mapping[str, Probe]

    def indexed(self) -> Iterator[Candidates]:
        claim = self.claim
        judged = ((JUDGED,), (trait("claim", "chunk" if claim.collection else "memory"),))
        kindred = replace(self.scope, traits=judged + self._kindred())
        if claim.collection:
            for dates in (
                replace(kindred, until=claim.valid_from),
                replace(kindred, since=claim.valid_from + timedelta(days=1)),
            ):
                yield Candidates(self._nearest(dates, self.probes), 2)
            return
        everyones = replace(self.scope, traits=judged)
        narrower = set()
        for parties_only in (True, False):
            tags, metadata = select_labels(claim.tags, claim.metadata, parties=parties_only)
            narrower.add(replace(everyones, tags=tuple(tags), facets=wanted_facets(metadata)))
            if parties_only:
                kindred = replace(kindred, tags=tuple(tags), facets=wanted_facets(metadata))
        if claim.subject == "me":
            narrower.add(replace(everyones, traits=(*judged, self._subjects())))
        for selection in narrower - {everyones}:
            yield Candidates(self._nearest(selection, self.probes), 2)
        yield Candidates(self._nearest(kindred, self.probes), 4)
        yield Candidates(self._nearest(everyones, self.probes), 3)

    def among(self, unindexed: Sequence[_Unindexed]) -> Iterator[Candidates]:
        """These are ranked by the terms that they share, and by their vectors where the index has those already."""
        terms = set(count_terms(self.claim.text[:_CHARACTERS_READ]))
        ranked = [each for each in unindexed if comparable(each.record, self.claim)]
        ranked.sort(key=lambda each: len(each.terms & terms) / (len(each.terms | terms) or 1), reverse=True)
        traits = self._kindred()
        kindred = [each.record.id for each in ranked if each.has(traits)]
        yield Candidates(kindred[:_PER_LIST], 2)
        if len(kindred) > 2 and "dense" in self.probes:
            yield Candidates(self._nearest(self.scope, {"dense": replace(self.probes["dense"], among=kindred)}), 3)
        if not self.claim.collection:
            own = labels_of(self.claim)
            yield Candidates([each.record.id for each in ranked[:_PER_LIST]], 3)
            yield Candidates([each.record.id for each in ranked if not differing_keys(own, each.labels)][:_PER_LIST], 3)

    def _subjects(self) -> tuple[str, ...]:
        """An agent's "the user" may be the author. The reader cannot always tell a named system from the project."""
        personal = self.claim.subject in ("me", "user")
        return tuple(
            trait("subject", each) for each in ((f"me:{self.claim.author}", "user") if personal else ("work", "other"))
        )

    def _kindred(self) -> Traits:
        """The traits of claims about the same matter. An event is never ended, so events would only be in the way."""
        return self._subjects(), (trait("topic", self.claim.topic),), _NO_EVENT

    def _nearest(self, selection: Selection, probes: Mapping[str, Probe]) -> list[str]:
        ranks = {}
        for name, matches in zip(probes, self.index.search(selection, list(probes.values())), strict=True):
            ranks[name] = ranks_of({each.card.id: each.score for each in matches}, _PER_LIST)
        return best_first(fuse(ranks, DEFAULT_CONFIG))[:_PER_LIST]


def _slot(claim: Record, single: Sequence[str]) -> str | None:
    return slot_key(claim.scope, claim.fact) if claim.fact and claim.fact[1] in single else None
