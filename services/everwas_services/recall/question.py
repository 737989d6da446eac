"""What a query asks for: its terms, its vector, and the people, things and dates that it names."""

import re
from collections import deque
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from everwas.vector_index import Card, Vectors
from everwas_graph import records, walks
from everwas_graph.handles import Reader
from everwas_graph.walks import NamedEntity
from everwas_pipelines.names import NameSet, Occurrence, Text
from everwas_pipelines.tone import Wish, wish_of
from everwas_services.embeddings import Embeddings
from everwas_services.recall.ahead import Ahead
from everwas_services.recall.periods import NamedPeriod, period_of
from everwas_services.recall.recipe import Recipe
from everwas_services.telemetry.operations import operation
from everwas_vectors.terms import Identifier, query_identifiers, query_terms

_READ_CLOSELY = 2000
"""Names, dates and the vector come from this many characters. Keywords come from the whole query."""

_RECORD_ID = re.compile(r"\b[0-9a-f]{24}\b")
_NO_WISH = wish_of("")


class _Speaker(NamedTuple):
    key: str
    name: str
    author: str


@dataclass(frozen=True)
class Question:
    words: Sequence[Mapping[int, float]]
    vector: Vectors | None
    entities: Sequence[NamedEntity]
    speakers: Set[str]
    period: NamedPeriod | None
    wish: Wish = _NO_WISH
    identifiers: Sequence[Identifier] = ()

    def covers(self, card: Card) -> bool:
        """Whether the record falls in the period that it names."""
        return bool(self.period and self.period.covers(card))

    def terms(self, *, without: Set[int] = frozenset()) -> dict[int, float]:
        """The sparse query, less the words that have a term in `without`."""
        terms: dict[int, float] = {}
        for word in self.words:
            if without.isdisjoint(word):
                terms |= {term: max(weight, terms.get(term, 0)) for term, weight in word.items()}
        return terms


@operation("search.understand")
def understand(
    query: str, asked_at: datetime, utc_offset: int, reader: Reader, embeddings: Embeddings | None, recipe: Recipe
) -> Question:
    start = query[:_READ_CLOSELY]
    text = Text(start)
    heads, embed = text.heads(any_case=True), Ahead(embeddings.of_query) if embeddings else None
    lately = _lately_named(reader.selection.owner, reader.selection.scopes)
    if embed:
        embed.expect(_topic(start, text, text.asks_about(NameSet(tuple(lately)))))
    entities, authors = walks.names(reader, heads, " ".join(text.words), recipe.per_node)
    speakers = text.asks_about(NameSet(_Speaker(key, author.title(), author) for key, author in authors))
    lately.extend({found.named for found in speakers}.difference(tuple(lately)))
    return Question(
        words=query_terms(query),
        vector=embed(_topic(start, text, speakers)) if embed else None,
        entities=[found.named for found in text.asks_about(NameSet(entities))],
        speakers={found.named.author for found in speakers},
        period=period_of(start, asked_at, utc_offset),
        wish=wish_of(start),
        identifiers=query_identifiers(_without_duplicates(start, reader)),
    )


def _without_duplicates(query: str, reader: Reader) -> str:
    """A duplicate is out of sight, so its id is replaced by that of the memory which it repeats."""
    ids = _RECORD_ID.findall(query)
    for each in records.by_id(reader, ids).values() if ids else ():
        query = query.replace(each.id, each.duplicate_of or each.id)
    return query


def _topic(start: str, text: Text, speakers: Sequence[Occurrence[_Speaker]]) -> str:
    """Speakers seldom say their own names, so a name would pull the vector towards turns that address them."""
    topic = text.without(speakers)
    return topic if len(topic) > 3 else start


@lru_cache(maxsize=1024)
def _lately_named(owner: str, scopes: tuple[str, ...] | None) -> deque[_Speaker]:
    """The speakers that queries have asked about there, so that embedding need not wait for Neo4j to name them."""
    return deque(maxlen=8)
