"""Finds the few memories that a statement could bear on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from everwas.errors import Unavailable
from everwas.models.records import Record
from everwas.selection import EVER, JUDGED, Selection, digest, trait, wanted_facets
from everwas.vector_index import Probe, VectorIndex
from everwas_graph import statements
from everwas_graph.handles import Source
from everwas_graph.statements import Unindexed
from everwas_pipelines.labels import Labels, differing, identifying, labels, other_party
from everwas_pipelines.names import name_key
from everwas_pipelines.statements.authors import first_person
from everwas_pipelines.verdicts import wording
from everwas_services.recall.ranking import best_first, fuse, ranks_of
from everwas_services.recall.recipe import RECIPE
from everwas_services.spaces import Spaces
from everwas_vectors.terms import count_terms

_DEPTH = 8
_READ = 2000
_SLOTS = 4


def wording_key(scope: str, text: str) -> str:
    return digest(scope, wording(text))


def slot_key(scope: str, fact: Sequence[str]) -> str:
    return digest(scope, name_key(fact[0]), fact[1])


@dataclass(frozen=True)
class Candidates:
    spaces: Spaces

    def __call__(
        self, source: Source, owner: str, record: Record, single_valued: Sequence[str]
    ) -> list[tuple[list[str], int]]:
        """Lists of ids, best first, each with how many lines of succession to take from it.

        Under the scope's lock none is missed: a job leaves only under that lock, once the index has its memory.
        """
        if self.spaces.gaps:
            raise Unavailable("The vector index is being refilled, so memories are compared later.")
        space = self.spaces.serving
        index, embeddings = space.index, space.embeddings
        slot = slot_key(record.scope, record.fact) if record.fact and record.fact[1] in single_valued else None
        alike, unindexed = statements.candidates(source, record, wording_key(record.scope, record.text), slot, _SLOTS)
        terms = set(count_terms(record.text[:_READ]))
        probes = {"keywords": Probe("terms", dict.fromkeys(terms, 1.0), _DEPTH)}
        if embeddings and (vector := embeddings.of_query(record.text[:_READ])) is not None:
            probes["dense"] = Probe("dense", vector, _DEPTH)
        anyones = Selection(owner, (record.scope,), traits=((JUDGED,),), moment=EVER)
        return [
            (alike, len(alike)),
            *((_nearest(index, own, probes), 2) for own in _own(anyones, record)),
            (_nearest(index, anyones, probes), 3),
            *((ids, 3) for ids in _overlapping(unindexed, terms, labels(record.tags, record.metadata))),
        ]


def _own(anyones: Selection, record: Record) -> set[Selection]:
    """The memories of the same author, or with the same labels, so that other people's cannot crowd them out."""
    found = {
        replace(anyones, tags=tuple(tags), facets=wanted_facets(metadata))
        for tags, metadata in (identifying(record.tags, record.metadata, parties=only) for only in (True, False))
    }
    if first_person(record.text):
        found.add(replace(anyones, traits=((JUDGED,), (trait("author", record.author),))))
    return found - {anyones}


def _overlapping(unindexed: Sequence[Unindexed], terms: set[int], own: Labels) -> list[list[str]]:
    """Those that share most terms: of all that are not another party's, and of those whose labels agree."""
    theirs = {each.id: labels(each.tags, each.metadata) for each in unindexed}
    overlap = {
        each.id: len(terms & (its := set(count_terms(each.text)))) / (len(terms | its) or 1)
        for each in unindexed
        if not other_party(own, theirs[each.id])
    }
    ranked = sorted(overlap, key=overlap.__getitem__, reverse=True)
    return [ranked[:_DEPTH], [id for id in ranked if not differing(own, theirs[id])][:_DEPTH]]


def _nearest(index: VectorIndex, selection: Selection, probes: dict[str, Probe]) -> list[str]:
    found = zip(probes, index.search(selection, list(probes.values())), strict=True)
    ranks = {name: ranks_of({each.card.id: each.score for each in matches}, _DEPTH) for name, matches in found}
    return best_first(fuse(ranks, RECIPE))[:_DEPTH]
