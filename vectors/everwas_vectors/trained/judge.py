"""The built-in judge of what a newer claim does to an older one."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from everwas.text import UNSPACED
from everwas_vectors.trained.network import Network

Tokenize = Callable[[str], tuple[list[int], list[tuple[int, int]]]]

MARKS = 4
"""A token is in the older text or the newer, and its word is in the other text too or not."""
COEXISTS_FROM = 0.99
"""From this probability that two claims coexist, the screen decides alone."""
_MOST_TOKENS = 120
_WORD = re.compile(rf"[{UNSPACED}]|\d+(?:[.,:]\d+)*|[^\W\d_{UNSPACED}]+")


class TrainedJudge:
    """Two networks. A small one screens every pair, and a larger one decides those that may not coexist."""

    def __init__(self, screen: Network, judge: Network) -> None:
        self._screen = screen
        self._judge = judge

    def compare(self, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
        """For each (older, newer), the probabilities that the newer replaces it, repeats it, or coexists with it."""
        rows = []
        for older, newer in pairs:
            row = compare_with(self._screen, older, newer)
            rows.append(row if row[-1] >= COEXISTS_FROM else compare_with(self._judge, older, newer))
        return rows


def compare_with(network: Network, older: str, newer: str) -> list[float]:
    odds = np.exp(network.score(*encode_pair(older, newer, network.tokenize))[0].astype(float))
    return [float(each) for each in odds / odds.sum()]


def encode_pair(older: str, newer: str, tokenize: Tokenize) -> tuple[list[int], list[int], list[int]]:
    """Both texts' tokens, and the marks of the joined input.

    Neighbouring numbers have almost the same vectors, so the marks are what tells 4021 from 4022.
    """
    first, first_shared = _tokens(older, newer, tokenize)
    second, second_shared = _tokens(newer, older, tokenize)
    return first, second, [0, *first_shared, 0, *(2 + shared for shared in second_shared), 2]


def _tokens(text: str, other: str, tokenize: Tokenize) -> tuple[list[int], list[int]]:
    """A text's tokens, and for each 1 if it ends in a word that the other text has too."""
    ids, offsets = tokenize(text)
    known = {word.casefold() for word in _WORD.findall(other)}
    shared = {place for word in _WORD.finditer(text) if word[0].casefold() in known for place in range(*word.span())}
    return ids[:_MOST_TOKENS], [int(end - 1 in shared) for _, end in offsets[:_MOST_TOKENS]]
