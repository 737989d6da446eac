"""Ranks code. It has no speakers, dates or entities, and a question about it is mostly a search for a file."""

import re
from collections import defaultdict
from collections.abc import Mapping

from everwas.errors import Unavailable
from everwas.models.records import Record
from everwas.selection import Selection
from everwas.vector_index import Card, Probe, VectorIndex
from everwas_graph import code
from everwas_graph.handles import Reader
from everwas_pipelines.code.mentions import code_to_words, keywords
from everwas_services.models.embeddings import Embeddings
from everwas_services.search.config import SearchConfig
from everwas_services.search.query import Question
from everwas_services.search.retrieval import Pool
from everwas_services.search.scoring import Ranking, Scores, best_first, fuse, ranks_of, scaled
from everwas_vectors.terms import count_terms, name_terms, query_terms

_READ_CLOSELY = 2000
_NAME = re.compile(r"\w+(?:(?:\.|::)\w+)*")
_NO_PLAIN_WORD = re.compile(r"[_.:]|[^\W_][A-Z]|^[0-9a-f]{24}$")


class CodeSearch:
    """The part of one search that looks at code."""

    def __init__(
        self, query: str, index: VectorIndex, embeddings: Embeddings | None, selection: Selection, floor: float
    ) -> None:
        self._query, self._floor = query, floor
        vector = (
            embeddings.embed_query(code_to_words(query[:_READ_CLOSELY]) or query[:_READ_CLOSELY])
            if embeddings
            else None
        )
        self._question = Question(query_terms(query), vector, (), frozenset(), None)
        self._pool = Pool(index, selection, self._question, None)

    def rank(self, reader: Reader, recipe: SearchConfig) -> tuple[Ranking, list[str]]:
        """The ranking, and the channels that it had to do without."""
        probes = {
            "keywords": Probe("terms", self._question.terms(), recipe.depth),
            "symbol": Probe("context", name_terms(_names(self._query)), recipe.depth),
        }
        if self._question.vector is not None:
            probes["dense"] = Probe("dense", self._question.vector, recipe.depth)
        try:
            ranks = {name: ranks_of(scores, recipe.depth) for name, scores in self._pool.search(probes).items()}
            scores = fuse(ranks, recipe)
            self._pool.look_up(scores)
        except Unavailable:
            scores = code.search_text(reader, self._query.split(), 1000)
            return Ranking(scores, {"fulltext": ranks_of(scores, len(scores))}), ["dense", "sparse"]
        factors = _by_file(scores, self._pool.cards, recipe)
        return Ranking(scaled(scores, factors), ranks, factors), [] if "dense" in probes else ["dense"]

    def is_relevant(self, record: Record) -> bool:
        """Whether it is close enough in meaning. Its id will do too, or every word of the query, as for grep."""
        if not self._floor or self._pool.cosines.get(record.id, 1) >= self._floor or record.id in self._query:
            return True
        held, words = count_terms(keywords(record.source_id or "", record.symbol, record.text)), self._question.words
        return bool(words) and all(_holds(held, word) for word in words)


def _holds(held: Mapping[int, int], word: Mapping[int, float]) -> bool:
    """A word has its stem in two languages, and an identifier all its parts too, so half of its terms will do."""
    return 2 * sum(term in held for term in word) >= len(word)


def _names(query: str) -> list[str]:
    """The words that can only be identifiers, or the query's one word."""
    names = _NAME.findall(query[:_READ_CLOSELY])
    return names if len(names) == 1 else [name for name in names if _NO_PLAIN_WORD.search(name)]


def _by_file(scores: Scores, cards: Mapping[str, Card], recipe: SearchConfig) -> dict[str, dict[str, float]]:
    """A file that matches in several places rises, but its further chunks make way for other files."""
    files = defaultdict[str, list[str]](list)
    for id in best_first(scores):
        files[cards[id].parent].append(id)
    factors = {}
    for ids in files.values():
        support = recipe.same_file * sum(scores[id] for id in ids[1:4])
        for place, id in enumerate(ids):
            factors[id] = {"file": 1 + support / scores[id], "repeat": recipe.repeated_file**place}
    return factors
