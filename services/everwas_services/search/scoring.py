"""From the channels' scores to one ranking. Plain functions: no store and no clock."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib.resources import files
from operator import mul
from typing import Literal, NamedTuple

from everwas.models.records import Record
from everwas.vector_index import Card
from everwas_pipelines.tone import Tone
from everwas_services.search.config import SearchConfig
from everwas_services.search.query import Question
from everwas_vectors.terms import count_terms

Scores = dict[str, float]


class Step(NamedTuple):
    """A `PathStep` that is cheap enough to make for every candidate."""

    edge: str | None
    backwards: bool
    kind: Literal["record", "entity"]
    id: str
    name: str = ""


@dataclass
class Ranking:
    """Scores by record id, with all that is needed to explain them."""

    scores: Scores
    ranks: dict[str, dict[str, int]]
    """For each list, the ranks in it, from 0."""
    factors: dict[str, dict[str, float]] = field(default_factory=dict)
    paths: dict[str, tuple[Step, ...]] = field(default_factory=dict)
    seeded: Scores = field(default_factory=dict)
    """The scores before the graph had its say."""
    cosines: Scores = field(default_factory=dict)
    cards: Mapping[str, Card] = field(default_factory=dict)
    signals: dict[str, Mapping[str, Mapping[str, float]]] = field(default_factory=dict)
    """By fitted model and record, what it was put in order by."""
    named: Scores = field(default_factory=dict)
    """For the records that have identifiers of the query, the share of the query that those are."""
    unanswered: bool = False

    def beside(self, other: "Ranking") -> "Ranking":
        """Together with a ranking of other records."""
        ranks = {name: self.ranks.get(name, {}) | other.ranks.get(name, {}) for name in self.ranks | other.ranks}
        scores, factors = self.scores | other.scores, self.factors | other.factors
        return replace(self, scores=scores, ranks=ranks, factors=factors, paths=self.paths | other.paths)


def best_first(scores: Mapping[str, float]) -> list[str]:
    """Equal scores are in the order of their ids."""
    return sorted(sorted(scores), key=scores.__getitem__, reverse=True)


def ranks_of(scores: Mapping[str, float], depth: int) -> dict[str, int]:
    """Equal scores share a rank, so that an arbitrary order among them cannot decide anything."""
    first_at: dict[float, int] = {}
    return {id: first_at.setdefault(scores[id], rank) for rank, id in enumerate(best_first(scores)[:depth])}


def fuse(ranks: Mapping[str, Mapping[str, int]], recipe: SearchConfig) -> Scores:
    """Weighted reciprocal rank fusion. Each list's weight is the recipe's field of the same name."""
    fused = defaultdict[str, float](float)
    for name, listed in ranks.items():
        weight = getattr(recipe, name)
        for id, rank in listed.items():
            fused[id] += weight / (recipe.k + rank)
    return dict(fused)


def with_fulltext(ranking: Ranking, matches: Scores, recipe: SearchConfig) -> Ranking:
    """While the index has gaps, what only Neo4j's text index finds may be the best of all."""
    ranks = ranks_of(matches, recipe.depth)
    scores = {id: max(ranking.scores.get(id, 0), recipe.k / (recipe.k + rank)) for id, rank in ranks.items()}
    return ranking.beside(Ranking(scores, {"fulltext": ranks}))


def with_named(ranking: Ranking, named: Scores, recipe: SearchConfig) -> Ranking:
    """Ranks blur an exact match, and an embedding cannot tell 3.4.12 from 3.12.4, so identifiers add to the score."""
    scores, factors = dict(ranking.scores), dict(ranking.factors)
    for id, share in named.items():
        scores[id] = scores.get(id, 0) + recipe.identifier * share
        if before := ranking.scores.get(id):
            factors[id] = factors[id] | {"identifier": scores[id] / before}
    best = max(scores.values())
    scores = {id: score / best for id, score in scores.items()}
    ranks = ranking.ranks | {"identifier": ranks_of(named, len(named))}
    return replace(ranking, scores=scores, factors=factors, ranks=ranks, named=named)


def with_previous(cosines: Scores, cards: Mapping[str, Card], recipe: SearchConfig) -> Scores:
    """Each cosine plus part of that of the record before it, which is often the question that it answers."""
    return {
        id: cosine + recipe.previous_cosine * (cosines.get(before[0], 0) if (before := cards[id].before) else cosine)
        for id, cosine in cosines.items()
    }


def about_scores(question: Question, cards: Mapping[str, Card], others: Scores) -> Scores:
    """The records about the entities that the query names: rarest entity first, then as the other lists have it."""
    scores: Scores = {}
    for entity in sorted(question.entities, key=lambda each: -each.mentions):
        scores |= {id: others.get(id, 0) / 10 - entity.mentions for id in entity.about if id in cards}
    return scores


def spread(scores: Scores, cards: Mapping[str, Card], recipe: SearchConfig) -> Scores:
    """Each record takes a share from its neighbours. A missing neighbour counts as the record itself."""
    spread_out = {}
    for id, card in cards.items():
        before, after = [*card.before, id, id], [*card.after, id, id]
        spread_out[id] = (
            scores.get(id, 0)
            + recipe.from_previous * scores.get(before[0], 0)
            + recipe.from_next * scores.get(after[0], 0)
            + recipe.from_second * (scores.get(before[1], 0) + scores.get(after[1], 0))
        )
    return {id: score for id, score in spread_out.items() if score > 0}


def parent_scores(context: Scores, cards: Mapping[str, Card]) -> Scores:
    """How well each session or document matches the keywords, from 0 to 1, judged by its best passage."""
    best = max(context.values(), default=0)
    parents = defaultdict[str, float](float)
    for id, score in context.items():
        parents[cards[id].parent] = max(parents[cards[id].parent], score / best)
    return dict(parents)


def priors(card: Card, question: Question, parents: Scores, naming: Scores, recipe: SearchConfig) -> dict[str, float]:
    """The factors that scale a record's score, none of them to nothing. `naming` has the chunks that name a speaker."""
    factors = {}
    if card.parent in parents:
        factors["parent"] = 1 + recipe.parent * parents[card.parent]
    if question.period and question.covers(card):
        factors["period"] = recipe.only_period if question.period.alone else recipe.in_period
    if card.type == "message":
        if question.speakers and card.speaker not in question.speakers:
            factors["speaker"] = recipe.other_speaker
        if question.wish.own_life and card.role != "user":
            factors["role"] = recipe.other_role
        if card.words < recipe.full_words:
            factors["brevity"] = (card.words / recipe.full_words) ** recipe.brevity
    elif question.speakers:
        factors["speaker"] = (
            recipe.unrelated_chunk if card.type == "chunk" and card.id not in naming else recipe.not_a_message
        )
    return factors


def scaled(scores: Scores, factors: Mapping[str, Mapping[str, float]]) -> Scores:
    """The scores times their factors, with the best at 1."""
    products = {id: score * math.prod(factors[id].values()) for id, score in scores.items()}
    best = max(products.values(), default=0) or 1
    return {id: product / best for id, product in products.items()}


# Linear models that put the best hits of one type in a better order. `training/ranker` fits their weights.
#
# The hits trade scores among themselves, so those of other types keep their places.


Signals = dict[str, float]

WEIGHTS: dict[str, Signals] = json.loads(files(__package__).joinpath("weights.json").read_bytes())


def reorder(ranking: Ranking, model: str, signals: Mapping[str, Signals]) -> None:
    """Every record has the same signals, in the same order."""
    weights = [WEIGHTS[model].get(name, 0) for name in next(iter(signals.values()))]
    fit = {id: sum(map(mul, weights, each.values())) for id, each in signals.items()}
    scores = sorted((ranking.scores[id] for id in signals), reverse=True)
    for id, score in zip(sorted(signals, key=lambda id: -fit[id]), scores, strict=True):
        if (before := ranking.scores[id]) and score != before:
            ranking.scores[id], ranking.factors[id] = score, ranking.factors.get(id, {}) | {model: score / before}
    ranking.signals[model] = signals


# What a search already knows of its best chat turns: signals for the model `turn`.


_UNKNOWN = (0, 1, 1, 0, 0, 0, 10)
"""For a record that was indexed without its cues: those of a usual turn."""
_FARTHEST = -0.5


def turn_signals(
    ids: Sequence[str], cards: Mapping[str, Card], scores: Scores, lists: Mapping[str, Scores], question: Question
) -> dict[str, Signals]:
    """`lists` has the `dense`, `keywords` and `keywords_context` scores, and `scores` the fused ones."""
    best = max(lists["dense"].values(), default=0)
    near = defaultdict(lambda: _FARTHEST, {id: max(each - best, _FARTHEST) for id, each in lists["dense"].items()})
    own, context = _shares(lists["keywords"]), _shares(lists["keywords_context"])
    chat_context, chat_near = _by_parent(context, cards, 0), _by_parent(near, cards, _FARTHEST)
    wish, length, top = question.wish, math.sqrt(min(len(question.words), 16)), scores[ids[0]]

    better, seen = dict[str, int](), Counter[str]()
    for id in ids:
        better[id] = seen[cards[id].parent]
        seen[cards[id].parent] += 1

    def of(card: Card) -> Signals:
        id, (*counts, position) = card.id, card.cues or _UNKNOWN
        (before, before_2, *_), (after, after_2, *_) = [*card.before, id, id], [*card.after, id, id]
        tone, previous, following = Tone(*counts), cards.get(before, card), cards.get(after, card)
        fused, words = math.log(scores[id] / top + 0.01), math.log(min(card.words + 1, 120) / 40)
        asked = previous is not card and bool(previous.cues and previous.cues[0])
        other = bool(question.speakers) and card.speaker not in question.speakers
        reply, to_assistant = (
            card.role != "user",
            card.role == "user" and "assistant" in (previous.role, following.role),
        )
        timed, me, names = tone.times > 0, math.log1p(tone.first_person), math.log1p(tone.names)
        return {
            "fused": fused,
            "near": near[id],
            "near_before": near[before],
            "near_after": near[after],
            "near_second": near[before_2] + near[after_2],
            "keywords": own[id],
            "keywords_before": own[before],
            "keywords_after": own[after],
            "keywords_new": max(0, own[id] - max(own[before], own[before_2])),
            "context": context[id],
            "context_before": context[before],
            "context_after": context[after],
            "chat_context": chat_context[card.parent],
            "chat_context_by_length": chat_context[card.parent] * length,
            "chat_near": chat_near[card.parent],
            "in_period": question.covers(card),
            "other_speaker": other,
            "other_speaker_fused": other * fused,
            "words": words,
            "words_near": words * near[id],
            "early": 2 / (4 + position),
            "asks": tone.questions > 0,
            "first_person": me,
            "second_person": math.log1p(tone.second_person),
            "timed": timed,
            "names": names,
            "asked": asked,
            "answers": asked * (own[before] + 2 * near[before] + 1),
            "then_asked": following is not card and bool(following.cues and following.cues[0]),
            "time_wanted": wish.time * timed,
            "period_wanted": bool(question.period) * timed,
            "amount_wanted": wish.amount * (tone.numbers > 0),
            "name_wanted": wish.name * names,
            "several_wanted": wish.several * chat_context[card.parent],
            "better_in_chat": math.log1p(better[id]),
            "keywords_second": own[before_2],
            "context_second": context[before_2],
            "keywords_squared": own[id] ** 2,
            "context_squared": context[id] ** 2,
            "several_near": wish.several * near[id],
            "reply_unwanted": reply * wish.own_life,
            "reply_wanted": reply * wish.reply,
            "to_assistant_keywords": to_assistant * (own[id] - own[before]),
            "to_assistant_near": to_assistant * (near[id] - near[before]),
            "to_assistant_context": to_assistant * (context[before] - context[id]),
        }

    return {id: of(cards[id]) for id in ids}


def _shares(scores: Scores) -> defaultdict[str, float]:
    best = max(scores.values(), default=0) or 1
    return defaultdict(float, {id: each / best for id, each in scores.items()})


def _by_parent(scores: Scores, cards: Mapping[str, Card], least: float) -> defaultdict[str, float]:
    best = defaultdict[str, float](lambda: least)
    for id, score in scores.items():
        best[cards[id].parent] = max(best[cards[id].parent], score)
    return best


# What the texts of the best chunks say about how they fit together: signals for the model `passage`.
#
# A question that takes several hops is answered by passages that name one another and cover different parts of it.


_LEADERS, _READ, _WORDS = 5, 2000, 32
_SENTENCE_BREAK = re.compile(r"(?<=[.!?;])\s+")
_CAPITALISED = re.compile(r"\b[A-ZÄÖÜ]\w+")
_BRACKETED = re.compile(r"\(.*\)")


class _Terms(NamedTuple):
    all: frozenset[int]
    names: frozenset[int]


class _Reading(NamedTuple):
    title: frozenset[int]
    whole: _Terms
    sentences: Sequence[_Terms]


def passage_signals(chunks: Sequence[Record], ranking: Ranking, question: Question) -> dict[str, Signals]:
    """For all but the best chunk, which keeps its place."""
    words, read = question.words[:_WORDS], [_read(each.title or "", each.text[:_READ]) for each in chunks]
    asked, scores = {term for word in words for term in word}, [ranking.scores[each.id] for each in chunks]

    def matched(terms: Set[int]) -> set[int]:
        return {n for n, word in enumerate(words) if not terms.isdisjoint(word)}

    # A word is worth more the fewer of these chunks have it.
    covers, holders = [matched(each.whole.all) for each in read], Counter(t for each in read for t in each.whole.all)
    worth = {n: math.log1p(len(read) / count) for n, count in Counter(n for each in covers for n in each).items()}
    total = sum(worth.values()) or 1

    def share(found: Set[int]) -> float:
        return sum(worth.get(n, 0) for n in found) / total

    def bridge(one: Set[int], other: Set[int]) -> float:
        return math.log1p(sum(1 / (holders[term] - 1) for term in (one & other) - asked if holders[term] > 1))

    def ranked(name: str, id: str) -> float:
        return 1 / (2 + ranking.ranks.get(name, {}).get(id, math.inf))

    key = [max(each.sentences, key=lambda sentence: share(matched(sentence.all))) for each in read]
    found, covered = {}, set(covers[0])
    for n, (chunk, own) in enumerate(zip(chunks[1:], read[1:], strict=True), 1):
        leaders = [
            (scores[m] / scores[0], read[m], key[m])
            for m in range(_LEADERS)
            if m != n and not (own.title and read[m].title == own.title)
        ] or [(0, own, key[n])]
        is_asked = bool(own.title) and own.title <= asked
        found[chunk.id] = {
            "fused": math.log(scores[n] / scores[0] + 0.01),
            "seeded": math.log(ranking.seeded.get(chunk.id, 0) + 0.03),
            "dense": ranked("dense", chunk.id),
            "about": ranked("about", chunk.id),
            "bridges_to_more": max(
                w * bridge(own.whole.names, it.whole.names) * share(covers[n] - matched(it.whole.all))
                for w, it, _ in leaders
            ),
            "covers_with_leader": max(share(covers[n] | matched(it.whole.all)) for _, it, _ in leaders),
            "shares_names_with_best": bridge(own.whole.names, read[0].whole.names) * (own.title != read[0].title),
            "repeats_best": _likeness(own.whole.all, read[0].whole.all),
            "words": math.log(len(own.whole.all) + 1),
            "covers": share(covers[n]),
            "covers_new": share(covers[n] - covered),
            "covers_beyond_best": share(covers[n] - covers[0]),
            "sentence_covers": share(matched(key[n].all)),
            "first_of_asked_title": is_asked and not any(own.title <= each.title for each in read[:n]),
            "named_by_leader": max(w * (not own.title <= asked and own.title <= it.whole.all) for w, it, _ in leaders),
            "names_leader": max(w * (not it.title <= asked and it.title <= own.whole.all) for w, it, _ in leaders),
            "shares_names": max(w * bridge(own.whole.names, it.whole.names) for w, it, _ in leaders),
            "sentences_share_names": max(w * bridge(key[n].names, sentence.names) for w, _, sentence in leaders),
            "repeats_leader": max(w * _likeness(own.whole.all, it.whole.all) for w, it, _ in leaders),
        }
        covered |= covers[n]
    return found


@lru_cache(maxsize=512)
def _read(title: str, text: str) -> _Reading:
    heading = _terms(_BRACKETED.sub("", title))
    sentences = [
        _Terms(_terms(each) | heading, _terms(" ".join(_CAPITALISED.findall(each))) | heading)
        for each in _SENTENCE_BREAK.split(text)
    ]
    return _Reading(
        heading, _Terms(*(frozenset[int]().union(*part) for part in zip(*sentences, strict=True))), sentences
    )


def _terms(text: str) -> frozenset[int]:
    return frozenset(count_terms(text))


def _likeness(one: Set[int], other: Set[int]) -> float:
    return (shared := len(one & other)) / (len(one) + len(other) - shared or 1)
