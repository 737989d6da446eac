"""What a search already knows of its best chat turns: signals for the model `turn`."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from everwas.vector_index import Card
from everwas_pipelines.tone import Tone
from everwas_services.recall.fitted import Signals
from everwas_services.recall.question import Question
from everwas_services.recall.ranking import Scores

_UNKNOWN = (0, 1, 1, 0, 0, 0, 10)
"""For a record that was indexed without its cues: those of a usual turn."""
_FARTHEST = -0.5


def signals(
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
