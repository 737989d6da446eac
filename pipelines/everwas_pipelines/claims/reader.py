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
    POINTER,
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
_CLAIMED_FROM = 0.3
_ANSWER_CLAIMED_FROM = 0.05
"""A bare "yes" says little by itself, and what it agrees to may be said nowhere else."""
_BORROWS_FROM = {"?": 0.7, "+": 0.5, "^": 0.5}
"""By sign. Needless words in front of a claim do little harm, but a question that it does not answer misleads."""
_MOST_BORROWED = 12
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
        self._claimed = self._odds("claimed")[:, 1]
        self._continues = [bool(_WITHIN_WORD.match(text, start)) for start, _ in self.offsets]
        # The tokenizer may give a word's leading space a token of its own, with the word's first letter as its offsets.
        for number in range(1, len(self.offsets)):
            self._continues[number] |= self.offsets[number][0] < self.offsets[number - 1][1]
        self._names = self._find_names()

    def spans(self) -> list[Span]:
        """The claims. Where they would begin and end is decided apart from whether they are any, so few are clipped."""
        return [span for span in self._clauses() if self._is_claim(slice(*span))]

    def _is_claim(self, tokens: slice) -> bool:
        answers = is_question(self.utterance.before) and _sign(self.scores[tokens].mean(axis=0)) == "?"
        return bool(self._claimed[tokens].mean() >= (_ANSWER_CLAIMED_FROM if answers else _CLAIMED_FROM))

    def _clauses(self) -> list[Span]:
        """What could be claims, by the likeliest tagging that cuts no word."""
        outside, inside = 0.0, -np.inf
        came_from: list[dict[int, Sequence[int]]] = []
        steps = (np.log(self._odds(head)).tolist() for head in ("after_outside", "after_inside"))
        for continues, after_outside, after_inside in zip(self._continues, *steps, strict=True):
            if continues:
                came_from.append({OUTSIDE: (OUTSIDE, OUTSIDE), INSIDE: (INSIDE, INSIDE)})
                continue
            ways = [(outside + score, OUTSIDE, tag) for tag, score in enumerate(after_outside)]
            ways += [(inside + score, INSIDE, tag) for tag, score in enumerate(after_inside)]
            outside, *way_out = max(way for way in ways if way[-1] == OUTSIDE)
            inside, *way_in = max(way for way in ways if way[-1] != OUTSIDE)
            came_from.append({OUTSIDE: way_out, INSIDE: way_in})

        clauses = []
        state = INSIDE if inside > outside else OUTSIDE
        end = len(came_from)
        for number in reversed(range(end)):
            state, tag = came_from[number][state]
            if tag == BEGINS:
                clauses.append((number, end))
            if tag != INSIDE:
                end = number
        return clauses[::-1]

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
        labels: dict[str, Any] = {head: each[mean[COLUMNS[head]].argmax()] for head, each in LABELS.items()}
        sign = _sign(mean)
        # Whether it lasts is decided first: several lasting standings may share the odds.
        odds = _softmax(mean[COLUMNS["standing"]])
        lasting = float(odds[_LASTING_COLUMNS].sum())
        is_claim = float(self._claimed[first:stop].mean())
        start, end = self._characters(first, stop)
        is_asked = is_question(self.utterance.text[start : end + 1])
        lasts = is_claim * lasting >= 1 - _LASTING_FROM if is_asked else lasting >= _LASTING_FROM
        # An open item is kept too, so it need not give way.
        lasts = lasts and lasting > odds[_OPEN_COLUMNS].sum()
        standing: Any = LABELS["standing"][(odds * np.equal(_LASTING_COLUMNS, lasts)).argmax()]

        borrowed = self._borrowed(mean[COLUMNS["query"]], first) if sign in ("+", "^") else None
        name = _first_within(self._names, first, stop) or (borrowed and _first_within(self._names, *borrowed))
        return Claim(
            text=self._standalone(self.utterance.text[start:end], sign, borrowed),
            start=start,
            end=end,
            standing=standing,
            topic=labels["topic"],
            subject=labels["subject"],
            kind=labels["kind"] or USUAL_KINDS.get(standing, "fact"),
            name=self._words(*name) if name else None,
            confidence=round(is_claim * (lasting if lasts else 1 - lasting), 3),
        )

    def _borrowed(self, query: Scores, before: int) -> Span | None:
        """The whole words before a claim to which its query points."""
        reach = max(0, before - WINDOW_TOKENS)
        first, last = (self.scores[reach:before, COLUMNS[head]] @ query for head in POINTER)
        spans = [
            (start, stop)
            for start in range(reach, before)
            for stop in range(start + 1, min(start + _MOST_BORROWED, before) + 1)
            if not (self._continues[start] or self._continues[stop])
        ]
        return max(spans, key=lambda span: first[span[0] - reach] + last[span[1] - 1 - reach], default=None)

    def _standalone(self, words: str, sign: str, borrowed: Span | None) -> str:
        if sign == "?":
            sentences = split_sentences(self.utterance.before[-_CONTEXT_CHARACTERS:], lines=True)
            lead = "".join([each for each in sentences if is_question(each)][-1:])
        else:
            lead = self._words(*borrowed) if borrowed else ""
        return joined(lead, sign, words)

    def _odds(self, head: str) -> Scores:
        return _softmax(self.scores[:, COLUMNS[head]])

    def _find_names(self) -> list[Span]:
        chosen = self._odds("name").argmax(axis=1).tolist()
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


def _sign(mean: Scores) -> str:
    odds = dict(zip(LABELS["sign"], _softmax(mean[COLUMNS["sign"]]), strict=True))
    return next((sign for sign, least in _BORROWS_FROM.items() if odds[sign] >= least), "")


def joined(lead: str, sign: str, words: str) -> str:
    """A claim's words after those that it borrows."""
    if not lead:
        return words
    return lead + (": " if sign == "^" else "" if _UNSPACED.match(lead[-1]) else " ") + words


def _first_within(runs: Sequence[Span], first: int, stop: int) -> Span | None:
    following = runs[bisect_left(runs, (first, 0)) :][:1]
    return following[0] if following and following[0][0] < stop else None


def _softmax(scores: Scores) -> Scores:
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True)) + 1e-9
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))
