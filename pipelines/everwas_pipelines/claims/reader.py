"""The built-in reader: it runs the trained network over a text, and turns the scores of its tokens into claims."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from everwas.models.claims import LASTING, Claim, Utterance
from everwas.text import UNSPACED
from everwas_pipelines.claims.heads import (
    BEGINS,
    COLUMNS,
    CONTEXT_TOKENS,
    INSIDE,
    LABELS,
    OUTSIDE,
    USUAL_KINDS,
    WINDOW_TOKENS,
    input_marks,
)
from everwas_pipelines.text.sentences import Span, is_question, sentence_spans, sentence_starts, split_sentences

Scores = NDArray[np.float32]

_CONTEXT_CHARACTERS = 400
_LASTING_COLUMNS = [standing in LASTING for standing in LABELS["standing"]]
_OPEN_COLUMNS = [standing in ("next", "blocker") for standing in LABELS["standing"]]
_WITHIN_WORD = re.compile(rf"(?<=[^\W{UNSPACED}])(?:[^\W{UNSPACED}]|['’./:@-]\w)|(?<=\w['’./:@-])[^\W{UNSPACED}]")
_AT_PUNCTUATION = re.compile(r"(?<=[\n.,;:!?，；：、。！？])|\s*[\n.,;:!?()，；：、。！？–—]")
_CUT_COST = 4.0
_OMISSION_COST = 1.5
"""Of each word that is in no claim. Both costs are in nats, and are set on held-out chats."""
_SPLIT_FACTOR = 3
"""On the odds that a claim begins. Of two facts in one claim, one is lost when the other ends."""
_BORROWS_FROM = 0.8
_JOINING_TOKENS = 2
_OPENING_TOKENS = 4
_LASTING_FROM = 0.3
"""Losing a fact is worse than keeping a request. What ends with a question mark must be far surer."""
_EDGES = " \t\r\n,;:，；：、。"
_UNSPACED = re.compile(f"[{UNSPACED}？]")


class Network(Protocol):
    def tokenize(self, text: str) -> tuple[list[int], list[Span]]: ...

    def score(self, first: Sequence[int], second: Sequence[int], marks: Sequence[int]) -> Scores: ...


class TrainedReader:
    """A `ClaimReader`. Its cost is linear in a text's length, as a long one is read a few sentences at a time."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def read(self, utterances: Sequence[Utterance]) -> list[list[Claim]]:
        return [self._read(each) for each in utterances]

    def _read(self, utterance: Utterance) -> list[Claim]:
        text = utterance.text
        ids, offsets = self._network.tokenize(text)
        if not ids:
            return [Claim(text, 0, len(text), "state", "world", "other", "fact")] if utterance.role == "memory" else []
        reading = _Reading(utterance, offsets, self._score(utterance, ids, offsets))
        spans = reading.spans()
        if utterance.role != "memory":
            return [claim for span in spans if any(map(str.isalnum, (claim := reading.claim(*span)).text))]
        spans = sorted([*spans, *reading.sentences_outside(spans)])
        if len(spans) > 1:
            return [reading.claim(*span) for span in spans]
        only = reading.claim(*(spans[0] if spans else (0, len(ids))))
        return [replace(only, text=text, start=0, end=len(text))]

    def _score(self, utterance: Utterance, ids: Sequence[int], offsets: Sequence[Span]) -> Scores:
        context: Sequence[int] = self._network.tokenize(utterance.before[-_CONTEXT_CHARACTERS:])[0][-CONTEXT_TOKENS:]
        parts = []
        for start, end in windows(utterance.text, offsets):
            window = ids[start:end]
            scores = self._network.score(context, window, input_marks(context, window, utterance.role))
            parts.append(scores[len(context) + 2 : -1])
            # A text's opening says whether the rest is pasted or made up.
            context = ids[:CONTEXT_TOKENS]
        return np.concatenate(parts)


def windows(text: str, offsets: Sequence[Span]) -> Iterator[Span]:
    """Ranges of tokens that the network can read at once. They end with a sentence, unless that alone is too long."""
    ends = [end for _, end in offsets]
    cuts = [0, *(bisect_right(ends, start) for start in sentence_starts(text, lines=True)), len(offsets)]
    start = 0
    while start < len(offsets):
        end = cuts[bisect_right(cuts, start + WINDOW_TOKENS) - 1]
        if end <= start:
            end = start + WINDOW_TOKENS
        yield start, end
        start = end


@dataclass
class _Reading:
    """A text with the scores of its tokens. Its methods take and give ranges of tokens."""

    utterance: Utterance
    offsets: Sequence[Span]
    scores: Scores

    def __post_init__(self) -> None:
        text = self.utterance.text
        self._span_odds = _softmax(self.scores[:, COLUMNS["span"]])
        self._continues = [bool(_WITHIN_WORD.match(text, start)) for start, _ in self.offsets]
        # The tokenizer may give a word's leading space a token of its own, with the word's first letter as its offsets.
        for number in range(1, len(self.offsets)):
            self._continues[number] |= self.offsets[number][0] < self.offsets[number - 1][1]
        self._names = self._runs("name")
        self._borrowed = self._runs("borrowed")

    def spans(self) -> list[Span]:
        """The claims, by the likeliest tagging in which each begins before it goes on, and never within a word.

        Half a claim is of no use, so ending one costs more, unless punctuation or the next claim follows.
        """
        outside, inside = 0.0, -np.inf
        choices = []
        odds = self._span_odds.copy()
        odds[:, BEGINS] *= _SPLIT_FACTOR
        odds /= odds.sum(axis=1, keepdims=True)
        beginnings = odds[:, BEGINS].tolist()
        for number, (out, begins, goes_on) in enumerate(np.log(odds).tolist()):
            if self._continues[number]:
                choices.append((OUTSIDE, INSIDE, INSIDE))
                continue
            share = max(0, 1 - sum(beginnings[number : number + _JOINING_TOKENS + 1]))
            at_punctuation = _AT_PUNCTUATION.match(self.utterance.text, self.offsets[number][0])
            ended = inside - (0 if at_punctuation else share * _CUT_COST)
            previous = INSIDE if ended > outside else OUTSIDE
            best = max(outside, ended)
            anew = best + begins > inside + goes_on
            choices.append((previous, previous if anew else INSIDE, BEGINS if anew else INSIDE))
            outside, inside = best + out - share * _OMISSION_COST, max(best + begins, inside + goes_on)

        spans = []
        state = INSIDE if inside > outside else OUTSIDE
        end = len(choices)
        for number, (before_outside, before_inside, tag) in reversed(list(enumerate(choices))):
            if state == INSIDE and tag == BEGINS:
                spans.append((number, end))
            if state == OUTSIDE or tag == BEGINS:
                end = number
            state = before_inside if state == INSIDE else before_outside
        return self._with_openings(spans[::-1])

    def _with_openings(self, spans: Sequence[Span]) -> list[Span]:
        """A few words and a comma, as in "Until further notice, …", belong to the claim that follows at once."""
        joined: list[Span] = []
        for first, stop in spans:
            if joined and first - joined[-1][0] <= _OPENING_TOKENS:
                opening = self.utterance.text[self.offsets[joined[-1][0]][0] : self.offsets[first][0]]
                first = joined.pop()[0] if opening.rstrip().endswith((",", "，")) else first
            joined.append((first, stop))
        return joined

    def sentences_outside(self, spans: Sequence[Span]) -> Iterator[Span]:
        """The sentences with which none of these overlaps."""
        ends = [end for _, end in self.offsets]
        claimed = {number for span in spans for number in range(*span)}
        for start, end in sentence_spans(self.utterance.text):
            tokens = range(bisect_right(ends, start), bisect_right(ends, end))
            if tokens and claimed.isdisjoint(tokens) and any(map(str.isalnum, self.utterance.text[start:end])):
                yield tokens.start, tokens.stop

    def claim(self, first: int, stop: int) -> Claim:
        mean = self.scores[first:stop].mean(axis=0)
        labels: dict[str, Any] = {head: LABELS[head][mean[columns].argmax()] for head, columns in COLUMNS.items()}
        if labels["sign"] in ("?", "^") and _softmax(mean[COLUMNS["sign"]]).max() < _BORROWS_FROM:
            labels["sign"] = ""
        # Whether it lasts is decided first: several lasting standings may share the odds.
        odds = _softmax(mean[COLUMNS["standing"]])
        lasting = float(odds[_LASTING_COLUMNS].sum())
        is_claim = 1 - float(self._span_odds[first:stop, OUTSIDE].mean())
        start, end = self._characters(first, stop)
        is_asked = is_question(self.utterance.text[start : end + 1])
        lasts = is_claim * lasting >= 1 - _LASTING_FROM if is_asked else lasting >= _LASTING_FROM
        # An open item is kept too, so it need not give way.
        lasts = lasts and lasting > odds[_OPEN_COLUMNS].sum()
        standing: Any = LABELS["standing"][(odds * np.equal(_LASTING_COLUMNS, lasts)).argmax()]

        borrowed = _last_before(self._borrowed, first) if labels["sign"] in ("+", "^") else None
        name = _first_within(self._names, first, stop) or (borrowed and _first_within(self._names, *borrowed))
        return Claim(
            text=self._standalone(self.utterance.text[start:end], labels["sign"], borrowed),
            start=start,
            end=end,
            standing=standing,
            topic=labels["topic"],
            subject=labels["subject"],
            kind=labels["kind"] or USUAL_KINDS.get(standing, "fact"),
            name=self._words(*name) if name else None,
            confidence=round(is_claim * (lasting if lasts else 1 - lasting), 3),
        )

    def _standalone(self, words: str, sign: str, borrowed: Span | None) -> str:
        if sign == "?":
            sentences = split_sentences(self.utterance.before[-_CONTEXT_CHARACTERS:], lines=True)
            lead = "".join([each for each in sentences if is_question(each)][-1:])
        else:
            lead = self._words(*borrowed) if borrowed else ""
        if not lead:
            return words
        return lead + (": " if sign == "^" else "" if _UNSPACED.match(lead[-1]) else " ") + words

    def _runs(self, head: str) -> list[Span]:
        """The runs of whole words to which a head says yes."""
        chosen = self.scores[:, COLUMNS[head]].argmax(axis=1).tolist()
        for number in range(1, len(chosen)):
            if self._continues[number]:
                chosen[number] = chosen[number - 1]
        runs = [list(run) for yes, run in groupby(range(len(chosen)), chosen.__getitem__) if yes]
        return [(run[0], run[-1] + 1) for run in runs]

    def _characters(self, first: int, stop: int) -> Span:
        start = self.offsets[first][0]
        words = self.utterance.text[start : self.offsets[stop - 1][1]]
        start += len(words) - len(words.lstrip(_EDGES))
        return start, start + len(words.strip(_EDGES))

    def _words(self, first: int, stop: int) -> str:
        return self.utterance.text[slice(*self._characters(first, stop))]


def _first_within(runs: Sequence[Span], first: int, stop: int) -> Span | None:
    following = runs[bisect_left(runs, (first, 0)) :][:1]
    return following[0] if following and following[0][0] < stop else None


def _last_before(runs: Sequence[Span], first: int) -> Span | None:
    count = bisect_left(runs, (first, 0))
    return (runs[count - 1][0], min(runs[count - 1][1], first)) if count else None


def _softmax(scores: Scores) -> Scores:
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True)) + 1e-9
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))
