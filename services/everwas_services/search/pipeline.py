"""A search from end to end."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

from everwas.days import as_of_time
from everwas.errors import Unavailable
from everwas.models.records import Record
from everwas.models.search import Explanation, Hit, PathStep, SearchIndex, SearchInput, SearchReply
from everwas.protocols import GraphExpander, Reranker
from everwas.selection import Moment, Selection
from everwas_graph import records, search
from everwas_graph.handles import Reader, Tenant
from everwas_pipelines import pack
from everwas_pipelines.strength import score_factor
from everwas_services.models.embeddings import EmbeddingSpace, EmbeddingSpaces
from everwas_services.records.redaction import Redactor
from everwas_services.search import scoring as search_ranking
from everwas_services.search.code import CodeSearch
from everwas_services.search.config import DEFAULT_CONFIG, SearchConfig
from everwas_services.search.expansion import Walker, expand
from everwas_services.search.query import Question, asked_at, asker_offset, filtered, understand
from everwas_services.search.results import (
    Packer,
    Verifier,
    bearing_on,
    is_answered,
    is_named,
    missing_files,
    the_closest,
    with_successors,
)
from everwas_services.search.retrieval import Pool, seed
from everwas_services.search.scoring import Ranking, best_first, ranks_of, with_fulltext
from everwas_services.search.usage import UsageRecorder
from everwas_services.telemetry import loggable, operation

log = logging.getLogger(__name__)


class Searched(NamedTuple):
    reply: SearchReply | SearchIndex
    ranking: Ranking
    admitted: Callable[[Sequence[str]], dict[str, Record]]
    """Reads those of the ranking's records that the search may show."""


@dataclass(frozen=True)
class SearchPipeline:
    spaces: EmbeddingSpaces
    reranker: Reranker | None
    expander: GraphExpander | None
    uses: UsageRecorder
    code_results: int
    code_floor: float
    recipe: SearchConfig = DEFAULT_CONFIG

    def search(self, tenant: Tenant, wanted: SearchInput) -> SearchReply | SearchIndex:
        return self.searched(tenant, wanted).reply

    @operation("search")
    def searched(self, tenant: Tenant, wanted: SearchInput, *, is_use: bool = True) -> Searched:
        offset = asker_offset(tenant, wanted)
        moment = Moment(as_of_time(wanted.as_of, offset), wanted.known_at, wanted.include_retired)
        reader = tenant.reader(wanted.scope).at(moment)
        clean = Redactor()
        query, selection = clean(wanted.query), filtered(reader.selection, wanted, offset)
        if set(selection.types) == {"code"} and "limit" not in wanted.model_fields_set:
            wanted = wanted.model_copy(update={"limit": self.code_results})
        space, verifier = self.spaces.serving, Verifier(reader, selection)
        packer = Packer(wanted, reader, selection, offset)
        found, ranking, degraded = self._find(space, query, verifier, packer, wanted, offset)
        degraded = list(dict.fromkeys([*degraded, *self.spaces.degraded(space)]))
        scores = _nudged(found, ranking, selection)
        found.sort(key=lambda record: -scores[record.id])
        if wanted.rerank and found:
            if judged := self._rerank(query, found[: self.recipe.rerank_depth]):
                ranking.ranks["rerank"] = ranks_of(judged, len(judged))
                scores = _on_top(judged, scores)
            else:
                degraded.append("rerank")
        found = sorted(found, key=lambda record: -scores[record.id])[: wanted.limit]
        if wanted.only_relevant:
            close = {each.id for each in bearing_on(query, found, space, selection.owner)}
            found = [each for each in found if each.id in close or is_named(each, ranking)]
        hits = with_successors([Hit(**vars(each), score=scores[each.id]) for each in found], verifier)
        del hits[wanted.limit :]
        missing = missing_files(hits, reader)
        for hit in hits:
            hit.missing_files = missing.get(hit.id, [])
        if wanted.explain:
            explained = _explanations(ranking, [hit.id for hit in hits], reader)
            hits = [hit.model_copy(update={"explanation": explained[hit.id]}) for hit in hits]
        id = self.uses.note(tenant.access, hits) if is_use else None
        reply = SearchReply(
            id=id, query=query, hits=hits, degraded=degraded, redacted=clean.found, unanswered=ranking.unanswered
        )
        return Searched(packer.packed(reply), ranking, verifier.admitted)

    def _find(
        self,
        space: EmbeddingSpace,
        query: str,
        verifier: Verifier,
        packer: Packer,
        wanted: SearchInput,
        utc_offset: int,
    ) -> tuple[list[Record], Ranking, list[str]]:
        """Code is ranked apart from the rest, so that however much there is, the rest keeps its order and scores."""
        depth = max(wanted.limit + self.recipe.nudged_from, self.recipe.rerank_depth if wanted.rerank else 0)
        found, ranking, degraded = list[Record](), Ranking({}, {}), list[str]()
        reader, selection = verifier.reader, verifier.selection
        if prose := tuple(each for each in selection.types if each != "code"):
            question = understand(query, asked_at(wanted), utc_offset, reader, space.embeddings, self.recipe)
            pool = Pool(
                space.index, replace(selection, types=prose), question, verifier.admitted if wanted.known_at else None
            )
            ranking, degraded = self._rank(query, question, pool, reader, wanted)
            found = self._read(ranking, question, verifier, packer, depth, hops=wanted.hops)
            if wanted.only_relevant is None and not (degraded or wanted.rerank or self.spaces.degraded(space)):
                ranking.unanswered = not (selection.narrowed or is_answered(question, found, ranking))
                found = the_closest(found, ranking) if ranking.unanswered else found
        if "code" in selection.types:
            code = CodeSearch(
                query, space.index, space.embeddings, replace(selection, types=("code",)), self.code_floor
            )
            ranked, lacking = code.rank(reader, self.recipe)
            found += verifier.first(best_first(ranked.scores), depth, code.is_relevant)
            ranking, degraded = ranking.beside(ranked), sorted({*degraded, *lacking})
        return found, ranking, degraded

    @operation("search.rank")
    def _rank(
        self, query: str, question: Question, pool: Pool, reader: Reader, wanted: SearchInput
    ) -> tuple[Ranking, list[str]]:
        walker = Walker(reader, self.expander)
        reworded = (
            search.fulltext_search(reader, query.split(), self.recipe.depth, earlier=True) if wanted.known_at else {}
        )
        try:
            ranking = expand(
                seed(pool, question, self.recipe, reworded), pool, walker, question, wanted.hops, self.recipe
            )
        except Unavailable:
            # If it is Neo4j that is down, this fails in the same way.
            scores = reworded | search.fulltext_search(reader, query.split(), 1000)
            return Ranking(scores, {"fulltext": ranks_of(scores, len(scores))}), ["dense", "sparse"]
        if self.spaces.gaps:
            ranking = with_fulltext(
                ranking, search.fulltext_search(reader, query.split(), self.recipe.depth), self.recipe
            )
        return ranking, ["dense"] * (question.vector is None) + ["graph"] * walker.failed

    def _read(
        self, ranking: Ranking, question: Question, verifier: Verifier, packer: Packer, depth: int, *, hops: int
    ) -> list[Record]:
        """The best records, with the chunks among them put in order by their texts."""
        ids, most, fewest = best_first(ranking.scores), self.recipe.passages, self.recipe.fewest_passages
        if not hops or sum(id in ranking.cards and ranking.cards[id].type == "chunk" for id in ids[:most]) < fewest:
            # Memories are yet to be moved by their strength.
            if not any(id in ranking.cards and ranking.cards[id].type == "memory" for id in ids[:depth]):
                packer.expect(ids)
            return verifier.first(ids, depth)
        found = verifier.first(ids, max(depth, most))
        chunks = [each for each in found[:most] if each.type == "chunk" and not is_named(each, ranking)]
        if len(chunks) >= fewest:
            with operation("search.passages"):
                search_ranking.reorder(ranking, "passage", search_ranking.passage_signals(chunks, ranking, question))
        return sorted(found, key=lambda each: -ranking.scores[each.id])[:depth]

    @operation("search.rerank")
    def _rerank(self, query: str, found: Sequence[Record]) -> dict[str, float] | None:
        if self.reranker is None:
            return None
        try:
            scores = self.reranker.score(query, [pack.labelled_text(record) for record in found])
            judged = {record.id: float(score) for record, score in zip(found, scores, strict=True)}
        except Exception as error:
            log.warning("Searching without the reranker. %s", loggable(error))
            return None
        return judged if all(map(math.isfinite, judged.values())) else None


def _nudged(found: Sequence[Record], ranking: Ranking, selection: Selection) -> dict[str, float]:
    """Their scores, moved by their strength. That is today's, so it says nothing of another time."""
    now = datetime.now(UTC)
    nudges = {each.id: 1 if selection.moment.past else score_factor(each, now) for each in found}
    ranking.factors |= {
        id: ranking.factors.get(id, {}) | {"strength": each} for id, each in nudges.items() if each != 1
    }
    return {id: ranking.scores[id] * each for id, each in nudges.items()}


def _on_top(judged: Mapping[str, float], scores: Mapping[str, float]) -> dict[str, float]:
    """The reranker's scores, with the hits that it did not see below them in their old order."""
    floor = min(judged.values())
    return {id: floor - 1 / (1 + score) for id, score in scores.items()} | dict(judged)


def _explanations(ranking: Ranking, ids: Sequence[str], reader: Reader) -> dict[str, Explanation]:
    paths = {id: ranking.paths.get(id, ()) for id in ids}
    on_paths = {step.id for path in paths.values() for step in path if step.kind == "record"}
    names = {id: pack.short_name(record) for id, record in records.by_id(reader, list(on_paths)).items()}
    return {
        id: Explanation(
            ranks={name: ranks[id] + 1 for name, ranks in ranking.ranks.items() if id in ranks},
            factors={name: round(value, 3) for name, value in ranking.factors.get(id, {}).items()},
            path=[PathStep(**step._asdict() | {"name": names.get(step.id, step.name)}) for step in path],
        )
        for id, path in paths.items()
    }
