"""The built-in judge of what a newer claim does to an older one."""

import re
from collections.abc import Callable, Sequence, Set

import numpy as np
from numpy.typing import NDArray

from everwas.models.claims import ClaimInContext
from everwas.text import UNSPACED
from everwas_vectors.trained.network import Network

Tokenize = Callable[[str], tuple[list[int], list[tuple[int, int]]]]
Probabilities = NDArray[np.float64]

MARKS = 8
"""A token is in a claim or before it, in the older text or the newer, and its word is in the other text too or not."""
COEXISTS_FROM = 0.97
"""From this probability that two claims coexist, the screen decides alone."""
SCREEN_SHARE = 0.35
"""Its say in the other pairs. The two networks make different mistakes."""
_REPLACES_ODDS = 1.75
_REPLACES_ODDS_IN_CONTEXT = 4.2
"""Training is rich in near misses, the stories most. These raise the odds until 1% of held-out true facts would go."""
_SHARED, _NEWER, _BEFORE = 1, 2, 4
_MOST_TOKENS = 120
_MOST_TOKENS_BEFORE = 40
_WORD = re.compile(rf"[{UNSPACED}]|\d+(?:[.,:]\d+)*|[^\W\d_{UNSPACED}]+")


class TrainedJudge:
    """Two networks. A small one screens every pair, and a larger one joins it on those that may not coexist."""

    def __init__(self, screen: Network, judge: Network) -> None:
        self._screen = screen
        self._judge = judge

    def compare(self, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
        """For each (older, newer), the probabilities that the newer replaces it, repeats it, or coexists with it."""
        return [self._compare(*pair).tolist() for pair in pairs]

    def _compare(self, older: str, newer: str) -> Probabilities:
        # The texts alone come first: with their contexts they take over twice as long.
        screened = compare_with(self._screen, str(older), str(newer))
        has_context = _in_context(older).before or _in_context(newer).before
        if screened[-1] < COEXISTS_FROM and has_context:
            screened = compare_with(self._screen, older, newer)
        if screened[-1] >= COEXISTS_FROM:
            return screened
        odds = screened**SCREEN_SHARE * compare_with(self._judge, older, newer) ** (1 - SCREEN_SHARE)
        odds[0] *= _REPLACES_ODDS_IN_CONTEXT if has_context else _REPLACES_ODDS
        return _normalised(odds)


def compare_with(network: Network, older: str, newer: str) -> Probabilities:
    return _normalised(np.exp(network.score(*encode_pair(older, newer, network.tokenize))[0].astype(float)))


def _normalised(odds: Probabilities) -> Probabilities:
    return np.asarray(odds / odds.sum())


def _in_context(text: str) -> ClaimInContext:
    return text if isinstance(text, ClaimInContext) else ClaimInContext(text)


def encode_pair(older: str, newer: str, tokenize: Tokenize) -> tuple[list[int], list[int], list[int]]:
    """Both texts' tokens, and the marks of the joined input.

    Neighbouring numbers have almost the same vectors, so the marks are what tells 4021 from 4022.
    """
    one, other = _in_context(older), _in_context(newer)
    first, first_marks = _encode(one, other, tokenize)
    second, second_marks = _encode(other, one, tokenize)
    return first, second, [0, *first_marks, 0, *(_NEWER + mark for mark in second_marks), _NEWER]


def _encode(claim: ClaimInContext, other: ClaimInContext, tokenize: Tokenize) -> tuple[list[int], list[int]]:
    known = {word.casefold() for word in _WORD.findall(f"{other.before} {other.words}")}
    before = [(id, _BEFORE + mark) for id, mark in _tokens(claim.before, known, tokenize)[-_MOST_TOKENS_BEFORE:]]
    marked = before + _tokens(claim.words, known, tokenize)[:_MOST_TOKENS]
    return [id for id, _ in marked], [mark for _, mark in marked]


def _tokens(text: str, known: Set[str], tokenize: Tokenize) -> list[tuple[int, int]]:
    """A text's tokens, each marked as shared if it ends in a known word."""
    shared = {place for word in _WORD.finditer(text) if word[0].casefold() in known for place in range(*word.span())}
    return [(id, _SHARED * (end - 1 in shared)) for id, (_, end) in zip(*tokenize(text), strict=True)]
