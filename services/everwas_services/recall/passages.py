"""What the texts of the best chunks say about how they fit together: signals for the model `passage`.

A question that takes several hops is answered by passages that name one another and cover different parts of it.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence, Set
from functools import lru_cache
from typing import NamedTuple

from everwas.models.records import Record
from everwas_services.recall.fitted import Signals
from everwas_services.recall.question import Question
from everwas_services.recall.ranking import Ranking
from everwas_vectors.terms import count_terms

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


def signals(chunks: Sequence[Record], ranking: Ranking, question: Question) -> dict[str, Signals]:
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
