"""The part of a long text that bears on a query."""

import math
import re
from collections.abc import Sequence

from everwas_pipelines.text.sentences import Span, sentence_spans
from everwas_vectors.terms import count_terms, query_terms

CHARACTERS = 600
"""A text this short is shown whole."""

# A sentence that runs on is cut between words, or anywhere if it has none.
_PIECE = re.compile(r"\S.{0,200}(?=\s|$)|\S.{0,200}")
_CENTRES_TRIED = 20


def excerpt(text: str, query: str) -> str:
    """The run of sentences that best matches the query. With no match, the text's beginning."""
    if len(text) <= CHARACTERS or text.isspace():
        return text
    pieces = [piece.span() for span in sentence_spans(text, lines=True) for piece in _PIECE.finditer(text, *span)]
    piece_terms = [count_terms(text[start:end]) for start, end in pieces]
    pieces_by_word = [
        {index for index, terms in enumerate(piece_terms) if not word.keys().isdisjoint(terms)}
        for word in query_terms(query)
    ]

    def score(run: range) -> float:
        """A word counts by its share of the pieces that hold it, so a rare one outweighs a common one."""
        return sum(math.sqrt(len(holders.intersection(run)) / len(holders)) for holders in pieces_by_word if holders)

    centres = sorted(range(len(pieces)), key=lambda index: -score(range(index, index + 1)))[:_CENTRES_TRIED]
    best = max((_run_around(centre, pieces) for centre in centres), key=score)
    start = pieces[best[0]][0]
    end = pieces[best[-1]][1]
    before = "… " if best.start else ""
    after = " …" if best.stop < len(pieces) else ""
    return before + text[start:end] + after


def _run_around(centre: int, pieces: Sequence[Span]) -> range:
    """As many pieces as fit. An answer more often follows the words asked for, so it grows faster that way."""

    def fits(first: int, last: int) -> bool:
        return first >= 0 and last < len(pieces) and pieces[last][1] - pieces[first][0] <= CHARACTERS

    first = last = centre
    while fits(first, last + 1) or fits(first - 1, last):
        if fits(first, last + 1):
            last += 1
        if fits(first - 1, last):
            first -= 1
        if fits(first, last + 1):
            last += 1
    return range(first, last + 1)
