"""Counting tokens without a vocabulary, which would have to be fetched and would fit one model only."""

import re

# Tokenizers keep common words whole, and cut long words, numbers and other scripts into short pieces.
_PIECE = re.compile(r"[A-Z]?[a-z]{1,6}|[A-Z]{1,2}|[0-9]{1,2}|\n| {2,8}|\S")


def estimate_tokens(text: str) -> int:
    """An estimate that errs on the high side."""
    return sum(1 if piece.isascii() else len(piece.encode()) - 1 for piece in _PIECE.findall(text))


def cut_to_tokens(text: str, budget: int) -> str:
    """The longest start of the text that fits the budget."""
    for piece in _PIECE.finditer(text):
        budget -= estimate_tokens(piece[0])
        if budget < 0:
            return text[: piece.start()].rstrip()
    return text
