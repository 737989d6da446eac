"""Finds the few memories that a statement could bear on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from everwas._errors import Unavailable
from everwas._index import Probe, VectorIndex
from everwas._models.records import Record
from everwas._selection import EVER, JUDGED, Selection, digest, trait
from everwas_graph import statements
from everwas_graph.handles import Source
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
        overlap = {
            id: len(terms & (its := set(count_terms(text)))) / (len(terms | its) or 1) for id, text in unindexed.items()
        }
        probes = {"keywords": Probe("terms", dict.fromkeys(terms, 1.0), _DEPTH)}
        if embeddings and (vector := embeddings.of_query(record.text[:_READ])) is not None:
            probes["dense"] = Probe("dense", vector, _DEPTH)
        anyones = Selection(owner, (record.scope,), traits=((JUDGED,),), moment=EVER)
        lists = [(alike, len(alike)), (_nearest(index, anyones, probes), 3)]
        if first_person(record.text):
            # Teammates' "I live in…" must not crowd out the author's own.
            own = replace(anyones, traits=((JUDGED,), (trait("author", record.author),)))
            lists.insert(1, (_nearest(index, own, probes), 2))
        return [*lists, (sorted(overlap, key=overlap.__getitem__, reverse=True)[:_DEPTH], 3)]


def _nearest(index: VectorIndex, selection: Selection, probes: dict[str, Probe]) -> list[str]:
    found = zip(probes, index.search(selection, list(probes.values())), strict=True)
    ranks = {name: ranks_of({each.card.id: each.score for each in matches}, _DEPTH) for name, matches in found}
    return best_first(fuse(ranks, RECIPE))[:_DEPTH]
