"""The search pipeline, which search, code search, traces, answers and chat prompts all go through.

| Stage | Module | What it does |
|---|---|---|
| parse | `parsing` | Reads the request: its filters, and the query's words, vector, names and dates |
| retrieve | `retrieval` | Asks the vector index for several ranked lists, and fuses them |
| expand | `expansion` | Walks the graph from the best candidates to those that no list holds |
| rank | `ranking` | Reads the best candidates from Neo4j, and gives them their final order |
| present | `presentation` | Adds what surrounds the hits, in the format that was asked for |

The stages' arithmetic is in `scoring` and `rankers`, and their constants are in `config`. `annotation` says what has
ended in a hit, and `successors` what that does to its rank.
"""

from dataclasses import replace
from typing import NamedTuple

from everwas.errors import Unavailable
from everwas.models.search import SearchIndex, SearchInput, SearchReply
from everwas.protocols import GraphExpander, Reranker
from everwas_graph.handles import Tenant
from everwas_services.models.embeddings import EmbeddingSpaces
from everwas_services.search.config import DEFAULT_CONFIG
from everwas_services.search.expansion import expand
from everwas_services.search.parsing import Search, parse
from everwas_services.search.presentation import prefetch_surroundings, present
from everwas_services.search.ranking import predict_hits, rank
from everwas_services.search.retrieval import add_unindexed, retrieve, retrieve_without_index
from everwas_services.search.scoring import Ranking
from everwas_services.search.usage import UsageRecorder
from everwas_services.telemetry import operation


class SearchResult(NamedTuple):
    """A search's reply, with what a trace needs to show how it came about."""

    reply: SearchReply | SearchIndex
    search: Search
    ranking: Ranking


class SearchPipeline:
    """Runs searches. One instance serves every request."""

    def __init__(
        self,
        spaces: EmbeddingSpaces,
        reranker: Reranker | None,
        expander: GraphExpander | None,
        usage: UsageRecorder,
        code_limit: int,
        code_min_cosine: float,
    ) -> None:
        self._spaces = spaces
        self._reranker = reranker
        self._expander = expander
        self._usage = usage
        self._config = replace(DEFAULT_CONFIG, code_limit=code_limit, code_min_cosine=code_min_cosine)

    def search(self, tenant: Tenant, request: SearchInput) -> SearchReply | SearchIndex:
        """Return the reply to a search, and count it as a use of its hits."""
        return self.run(tenant, request, count_use=True).reply

    @operation("search")
    def run(self, tenant: Tenant, request: SearchInput, *, count_use: bool) -> SearchResult:
        """Take a request through the five stages."""
        search = parse(tenant, request, self._spaces, self._config)
        try:
            candidates = retrieve(search)
            candidates = expand(search, candidates, self._expander)
            candidates = add_unindexed(search, candidates)
        except Unavailable:
            # If it is Neo4j that is down, and not the vector index, this fails in the same way.
            candidates = retrieve_without_index(search)
        surroundings = prefetch_surroundings(search, predict_hits(search, candidates))
        ranked = rank(search, candidates, self._reranker)
        search_id = self._usage.record(tenant.access, ranked.hits) if count_use else None
        reply = present(search, ranked, surroundings, search_id)
        return SearchResult(reply, search, ranked.ranking)
