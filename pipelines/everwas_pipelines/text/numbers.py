"""Numbers that are written out in English or German, such as "twenty-one" and "einundzwanzig"."""

import re
from collections.abc import Sequence
from functools import lru_cache

from text_to_num import alpha2digit  # type: ignore[import-untyped]

from everwas.text import split_words

_LONGEST_NUMBER = 12
"""In words. The library's time grows with the square of their count."""
_DIGITS = re.compile(r"(\d+)(st|nd|rd|th|\.)?")
# The library takes these for numbers: English plurals, as in "the red ones", and the verb in "darauf achten".
_NO_NUMBER = {"en": re.compile(r"s\Z"), "de": re.compile(r"\Aachten?\Z")}

# The library does not know these.
_TIMES = {"once": "one", "twice": "two", "thrice": "three"}
_MULTIPLIERS = {"dozen": 12, "dutzend": 12, "mio": 10**6, "mrd": 10**9, "bn": 10**9}


@lru_cache(maxsize=10_000)
def number_value(words: str, *, ordinals: bool = True) -> int | None:
    """The whole number that these lower-case words spell, or None.

    With `ordinals`, words of order and repetition count too: "third", "thrice" and "dreimal" are 3.
    """
    if not words.replace(" ", "").replace("-", "").isalpha():
        return None
    if words in _MULTIPLIERS:
        return _MULTIPLIERS[words]
    if ordinals:
        words = _TIMES.get(words) or words.removesuffix("mal")
    # English comes first, as a German "Billion" is a thousand English ones.
    for language in ("en", "de"):
        if _NO_NUMBER[language].search(words):
            continue
        digits = _DIGITS.fullmatch(alpha2digit(words, language, 0))
        if digits and (ordinals or not digits[2]):
            return int(digits[1])
    return None


def leading_number(words: Sequence[str], start: int = 0) -> tuple[int, int] | None:
    """The longest number that the lower-case words spell from `start` on, and the index of the word after it."""
    if number_value(words[start]) is None:
        return None
    for end in range(min(start + _LONGEST_NUMBER, len(words)), start, -1):
        if (value := number_value(" ".join(words[start:end]))) is not None:
            return value, end
    return None


def spelled_numbers(text: str) -> set[int]:
    """Every number that the text may spell. For "twenty-one" these are 21, 20 and 1."""
    words = split_words(text.lower())
    longest = (leading_number(words, start) for start in range(len(words)))
    values = {number[0] for number in longest if number} | set(map(number_value, words))
    return {value for value in values if value is not None}


def multiplier(word: str) -> int:
    """What a lower-case word multiplies the number before it by, as "million" and "dozen" do. For others, 1."""
    value = number_value(word, ordinals=False) or 1
    return value if word in _MULTIPLIERS or value in (100, 1000, 10**6, 10**9) else 1
