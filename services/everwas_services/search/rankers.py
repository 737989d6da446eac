"""Two linear models that put the best records of one type in a better order. `training/ranker` fits their weights.

`turn` orders messages by what retrieval knows of them and their neighbours, and by cues such as a time in the answer
to a "when". `passage` orders chunks by their texts: a question that takes several hops is answered by passages that
name one another and cover different parts of it.

The records trade scores among themselves, so those of other types keep their places.
"""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from functools import lru_cache
from operator import mul
from pathlib import Path
from typing import NamedTuple

from everwas.models.records import Record
from everwas.vector_index import Card
from everwas_pipelines.text.sentences import split_sentences
from everwas_pipelines.tone import Tone
from everwas_services.search.config import SearchConfig
from everwas_services.search.parsing import ParsedQuery
from everwas_services.search.scoring import Ranking, Scores, best_by_parent, best_first, relative_to_best
from everwas_vectors.terms import count_terms

Features = dict[str, float]

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
WEIGHTS: dict[str, Features] = json.loads(WEIGHTS_FILE.read_bytes())
"""By model, the weight of each feature."""

_USUAL_CUES = (0, 1, 1, 0, 0, 0, 10)
"""Those of a usual turn, for a record that was indexed without its own."""
_FARTHEST = -0.5
"""The least that a cosine counts for, as its distance below the best one."""

_LEADERS = 5
_PASSAGE_CHARACTERS = 2000
_QUERY_WORDS = 32
_CAPITALISED = re.compile(r"\b[A-ZÄÖÜ]\w+")
_BRACKETED = re.compile(r"\(.*\)")


def reorder_turns(
    ranking: Ranking, query: ParsedQuery, keywords: Scores, keywords_context: Scores, config: SearchConfig
) -> None:
    """Put the ranking's best messages in the `turn` model's order. One that leads clearly stays first."""
    scores = ranking.scores
    ids = [id for id in best_first(scores) if ranking.cards[id].type == "message"][: config.ranked_turns]
    if not ids:
        return
    features = _TurnFeatures(ranking, query, keywords, keywords_context).of_all(ids)
    if len(ids) > 1 and scores[ids[0]] >= config.clear_lead * scores[ids[1]]:
        del features[ids[0]]
    _reorder(ranking, "turn", features)


def reorder_passages(ranking: Ranking, query: ParsedQuery, chunks: Sequence[Record]) -> None:
    """Put these chunks, which come best first, in the `passage` model's order. The best keeps its place."""
    _reorder(ranking, "passage", _PassageFeatures(ranking, query, chunks).of_all())


def _reorder(ranking: Ranking, model: str, features: Mapping[str, Features]) -> None:
    """Hand the records' scores out again in the model's order. Each must have the same features, in the same order."""
    weights = [WEIGHTS[model].get(name, 0) for name in next(iter(features.values()))]
    predictions = {id: sum(map(mul, weights, values.values())) for id, values in features.items()}
    new_order = sorted(features, key=lambda id: -predictions[id])
    scores = sorted((ranking.scores[id] for id in features), reverse=True)
    for id, score in zip(new_order, scores, strict=True):
        before = ranking.scores[id]
        if before and score != before:
            ranking.scores[id] = score
            ranking.add_factor(id, model, score / before)
    ranking.features[model] = features


class _TurnFeatures:
    """Works out the `turn` model's features, with no further call to a store.

    In their names, `near` is a cosine less the best one, `keywords` a BM25 score, and `context` that score with the
    neighbours'. `_before`, `_after` and `_second` take the value from a turn one or two away, and `chat_` the best in
    the session. `asks`, `asked` and `then_asked` say that this turn, the one before or the one after is a question.
    `early` is high at a session's start. `_wanted` means that the query asks for what the turn has.
    """

    def __init__(self, ranking: Ranking, query: ParsedQuery, keywords: Scores, keywords_context: Scores) -> None:
        self._ranking = ranking
        self._query = query
        best_cosine = max(ranking.cosines.values(), default=0)
        near = {id: max(cosine - best_cosine, _FARTHEST) for id, cosine in ranking.cosines.items()}
        context = relative_to_best(keywords_context)
        self._near = defaultdict(lambda: _FARTHEST, near)
        self._keywords = defaultdict(float, relative_to_best(keywords))
        self._context = defaultdict(float, context)
        self._chat_near = best_by_parent(near, ranking.cards)
        self._chat_context = best_by_parent(context, ranking.cards)
        self._query_length = math.sqrt(min(len(query.words), 16))

    def of_all(self, ids: Sequence[str]) -> dict[str, Features]:
        """The features of these messages, which come best first."""
        scores = self._ranking.scores
        features = {}
        seen_by_chat = Counter[str]()
        for id in ids:
            card = self._ranking.cards[id]
            features[id] = self._of(card, scores[id] / scores[ids[0]], seen_by_chat[card.parent])
            seen_by_chat[card.parent] += 1
        return features

    def _of(self, card: Card, relative_score: float, better_in_chat: int) -> Features:
        query = self._query
        intent = query.intent
        near = self._near
        keywords = self._keywords
        context = self._context
        chat_context = self._chat_context.get(card.parent, 0)

        # A missing neighbour counts as the turn itself.
        id = card.id
        before, before_2 = [*card.before, id, id][:2]
        after, after_2 = [*card.after, id, id][:2]
        previous = self._ranking.cards.get(before, card)
        following = self._ranking.cards.get(after, card)

        *tone_counts, position = card.cues or _USUAL_CUES
        tone = Tone(*tone_counts)
        fused = math.log(relative_score + 0.01)
        words = math.log(min(card.words + 1, 120) / 40)
        names = math.log1p(tone.names)
        has_time = tone.times > 0
        follows_question = previous is not card and _asks(previous)
        by_other_speaker = bool(query.speakers) and card.speaker not in query.speakers
        is_reply = card.role != "user"
        to_assistant = card.role == "user" and "assistant" in (previous.role, following.role)
        return {
            "fused": fused,
            "near": near[id],
            "near_before": near[before],
            "near_after": near[after],
            "near_second": near[before_2] + near[after_2],
            "keywords": keywords[id],
            "keywords_before": keywords[before],
            "keywords_after": keywords[after],
            "keywords_new": max(0, keywords[id] - max(keywords[before], keywords[before_2])),
            "context": context[id],
            "context_before": context[before],
            "context_after": context[after],
            "chat_context": chat_context,
            "chat_context_by_length": chat_context * self._query_length,
            "chat_near": self._chat_near.get(card.parent, _FARTHEST),
            "in_period": query.is_in_period(card),
            "other_speaker": by_other_speaker,
            "other_speaker_fused": by_other_speaker * fused,
            "words": words,
            "words_near": words * near[id],
            "early": 2 / (4 + position),
            "asks": tone.questions > 0,
            "first_person": math.log1p(tone.first_person),
            "second_person": math.log1p(tone.second_person),
            "timed": has_time,
            "names": names,
            "asked": follows_question,
            "answers": follows_question * (keywords[before] + 2 * near[before] + 1),
            "then_asked": following is not card and _asks(following),
            "time_wanted": intent.time * has_time,
            "period_wanted": bool(query.period) * has_time,
            "amount_wanted": intent.amount * (tone.numbers > 0),
            "name_wanted": intent.name * names,
            "several_wanted": intent.several * chat_context,
            "better_in_chat": math.log1p(better_in_chat),
            "keywords_second": keywords[before_2],
            "context_second": context[before_2],
            "keywords_squared": keywords[id] ** 2,
            "context_squared": context[id] ** 2,
            "several_near": intent.several * near[id],
            "reply_unwanted": is_reply * intent.own_life,
            "reply_wanted": is_reply * intent.reply,
            "to_assistant_keywords": to_assistant * (keywords[id] - keywords[before]),
            "to_assistant_near": to_assistant * (near[id] - near[before]),
            "to_assistant_context": to_assistant * (context[before] - context[id]),
        }


def _asks(card: Card) -> bool:
    """Whether a message has a question mark, which its first cue counts."""
    return bool(card.cues and card.cues[0])


class _Terms(NamedTuple):
    """The terms of some text and of its title."""

    all: frozenset[int]
    names: frozenset[int]
    """Those of the title, and of capitalised words."""


class _Passage(NamedTuple):
    id: str
    weight: float
    """Its score, where the best chunk has 1."""
    title: frozenset[int]
    terms: _Terms
    covers: Set[int]
    """The places in the query of the words that it has."""
    key_sentence: _Terms
    """The sentence that covers most of the query."""


class _PassageFeatures:
    """Works out the `passage` model's features. The leaders are the best few chunks."""

    def __init__(self, ranking: Ranking, query: ParsedQuery, chunks: Sequence[Record]) -> None:
        self._ranking = ranking
        self._words = query.words[:_QUERY_WORDS]
        self._query_terms = {term for word in self._words for term in word}
        texts = [_split_into_terms(chunk.title or "", chunk.text[:_PASSAGE_CHARACTERS]) for chunk in chunks]
        covers = [self._words_in(terms) for _, terms, _ in texts]
        self._chunks_with_term = Counter(term for _, terms, _ in texts for term in terms.all)

        # A word of the query is worth more the fewer of these chunks have it.
        chunks_with_word = Counter(word for words in covers for word in words)
        self._worth = {word: math.log1p(len(chunks) / count) for word, count in chunks_with_word.items()}
        self._total_worth = sum(self._worth.values()) or 1

        self._passages = []
        for chunk, (title, terms, sentences), words in zip(chunks, texts, covers, strict=True):
            weight = ranking.scores[chunk.id] / ranking.scores[chunks[0].id]
            key_sentence = max(sentences, key=lambda sentence: self._coverage(self._words_in(sentence)))
            self._passages.append(_Passage(chunk.id, weight, title, terms, words, key_sentence))

    def of_all(self) -> dict[str, Features]:
        """The features of each chunk but the best."""
        features = {}
        covered = set(self._passages[0].covers)
        for place, passage in enumerate(self._passages[1:], 1):
            features[passage.id] = self._of(passage, self._passages[:place], covered)
            covered |= passage.covers
        return features

    def _of(self, own: _Passage, better: Sequence[_Passage], covered: Set[int]) -> Features:
        """`covered` has the query's words that the `better` chunks have among them."""
        best = better[0]
        leaders = self._leaders_for(own)
        coverage = self._coverage
        bridge = self._bridge
        title_is_asked = bool(own.title) and own.title <= self._query_terms
        return {
            "fused": math.log(own.weight + 0.01),
            "seeded": math.log(self._ranking.retrieved_scores.get(own.id, 0) + 0.03),
            "dense": self._reciprocal_rank("dense", own),
            "about": self._reciprocal_rank("about", own),
            "bridges_to_more": max(
                leader.weight * bridge(own.terms, leader.terms) * coverage(own.covers - leader.covers)
                for leader in leaders
            ),
            "covers_with_leader": max(coverage(own.covers | leader.covers) for leader in leaders),
            "shares_names_with_best": bridge(own.terms, best.terms) * (own.title != best.title),
            "repeats_best": _jaccard(own.terms.all, best.terms.all),
            "words": math.log(len(own.terms.all) + 1),
            "covers": coverage(own.covers),
            "covers_new": coverage(own.covers - covered),
            "covers_beyond_best": coverage(own.covers - best.covers),
            "sentence_covers": coverage(self._words_in(own.key_sentence)),
            "first_of_asked_title": title_is_asked and not any(own.title <= other.title for other in better),
            "named_by_leader": max(leader.weight * self._names(leader, own) for leader in leaders),
            "names_leader": max(leader.weight * self._names(own, leader) for leader in leaders),
            "shares_names": max(leader.weight * bridge(own.terms, leader.terms) for leader in leaders),
            "sentences_share_names": max(
                leader.weight * bridge(own.key_sentence, leader.key_sentence) for leader in leaders
            ),
            "repeats_leader": max(leader.weight * _jaccard(own.terms.all, leader.terms.all) for leader in leaders),
        }

    def _leaders_for(self, own: _Passage) -> list[_Passage]:
        """The leaders from other documents. If there is none, the chunk itself stands in, with no weight."""
        leaders = [
            leader
            for leader in self._passages[:_LEADERS]
            if leader is not own and not (own.title and leader.title == own.title)
        ]
        return leaders or [own._replace(weight=0)]

    def _words_in(self, terms: _Terms) -> set[int]:
        return {place for place, word in enumerate(self._words) if not terms.all.isdisjoint(word)}

    def _coverage(self, words: Set[int]) -> float:
        """The share of the query's worth that these of its words have."""
        return sum(self._worth.get(word, 0) for word in words) / self._total_worth

    def _bridge(self, one: _Terms, other: _Terms) -> float:
        """How strongly two texts are joined by names that the query lacks. A name counts for less if many have it."""
        counts = self._chunks_with_term
        shared = (one.names & other.names) - self._query_terms
        return math.log1p(sum(1 / (counts[term] - 1) for term in shared if counts[term] > 1))

    def _names(self, passage: _Passage, other: _Passage) -> bool:
        """Whether a passage has the other's title, where the query does not."""
        return not other.title <= self._query_terms and other.title <= passage.terms.all

    def _reciprocal_rank(self, list_name: str, passage: _Passage) -> float:
        return 1 / (2 + self._ranking.ranks.get(list_name, {}).get(passage.id, math.inf))


@lru_cache(maxsize=512)
def _split_into_terms(title: str, text: str) -> tuple[frozenset[int], _Terms, Sequence[_Terms]]:
    """The terms of a chunk's title, of all of it, and of each of its sentences."""
    title_terms = _term_set(_BRACKETED.sub("", title))
    sentences = []
    for sentence in split_sentences(text):
        names = " ".join(_CAPITALISED.findall(sentence))
        sentences.append(_Terms(_term_set(sentence) | title_terms, _term_set(names) | title_terms))
    whole = _Terms(
        all=frozenset[int]().union(*(sentence.all for sentence in sentences)),
        names=frozenset[int]().union(*(sentence.names for sentence in sentences)),
    )
    return title_terms, whole, sentences


def _term_set(text: str) -> frozenset[int]:
    return frozenset(count_terms(text))


def _jaccard(one: Set[int], other: Set[int]) -> float:
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared or 1)
