"""The part of a long text that bears on a query."""

import math
import re
from collections.abc import Sequence

from everwas_vectors.terms import count_terms, query_terms

CHARACTERS = 600
"""A text this short is shown whole."""

# A sentence or a line. One that runs on is cut between words, or anywhere if it has none.
_PIECE = re.compile(r"\S.{0,200}?(?:[.!?](?=\s)|[。！？]|$)|\S.{0,200}(?=\s)|\S.{0,200}", re.MULTILINE)
_CENTRES_TRIED = 20


def excerpt(text: str, query: str) -> str:
    """The run of sentences that best matches the query. With no match, the text's beginning."""
    if len(text) <= CHARACTERS or not (pieces := list(_PIECE.finditer(text))):
        return text
    terms = [count_terms(piece[0]) for piece in pieces]
    words = [{n for n, held in enumerate(terms) if not word.keys().isdisjoint(held)} for word in query_terms(query)]

    def match(numbers: range) -> float:
        """A word counts by its share of the pieces that hold it, so a rare one outweighs a common one."""
        return sum(math.sqrt(len(holders.intersection(numbers)) / len(holders)) for holders in words if holders)

    centres = sorted(range(len(pieces)), key=lambda number: -match(range(number, number + 1)))[:_CENTRES_TRIED]
    best = max((_around(centre, pieces) for centre in centres), key=match)
    shown = text[pieces[best[0]].start() : pieces[best[-1]].end()]
    return f"{'… ' if best.start else ''}{shown}{' …' if best.stop < len(pieces) else ''}"


def _around(centre: int, pieces: Sequence[re.Match[str]]) -> range:
    """As many pieces as fit. An answer more often follows the words asked for, so it grows faster that way."""

    def fits(start: int, end: int) -> bool:
        return start >= 0 and end < len(pieces) and pieces[end].end() - pieces[start].start() <= CHARACTERS

    first = last = centre
    while fits(first, last + 1) or fits(first - 1, last):
        last += fits(first, last + 1)
        first -= fits(first - 1, last)
        last += fits(first, last + 1)
    return range(first, last + 1)
