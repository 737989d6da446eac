"""What can be told about two short statements without a model.

They are no duplicates if they differ in case, a name or a number. Number words are known in English and German.
"""

import re
import unicodedata
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from everwas.text import UNSPACED
from everwas_pipelines.text.numbers import leading_number, multiplier, number_value

# When a difference of upper and lower case is a difference of meaning.


_PLAIN_WORD = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*")
_PUNCTUATION = ".,;:!?()…"
_LONGEST_UNIT = 4
_SHORTEST_SHOUT = 3


def case_differs(one: str, other: str) -> bool:
    """Whether both have a unit, an identifier, a path or a flag, and spell it differently: Mb and MB, -r and -R."""
    these = _exact_spellings(one)
    those = _exact_spellings(other)
    return any(spellings != those.get(word, spellings) for word, spellings in these.items())


def corrects_case(older: str, newer: str) -> bool:
    """For two texts with the same wording: whether the newer spells a word differently on purpose.

    A sentence's first letter does not count, nor does typing a whole text in one case.
    """
    shouted = newer.isupper() and len(newer.split()) >= _SHORTEST_SHOUT
    careless = shouted or (newer.islower() and older.lstrip()[:1].isupper())
    for (before, old), (_, new) in zip(_words(older), _words(newer), strict=False):
        if old != new and _is_exact("" if shouted else before, old):
            return True
        first = before[-1:] in ".!?"
        if not careless and old[first:] != new[first:]:
            return True
    return False


def _words(text: str) -> Iterator[tuple[str, str]]:
    """Each word without the punctuation around it, after the word before as it was written."""
    words = text.replace("’", "'").split()
    return zip(["", *words], (word.strip(_PUNCTUATION) for word in words), strict=False)


def _is_exact(before: str, word: str) -> bool:
    return not _PLAIN_WORD.fullmatch(word) or (before[-1:].isdigit() and len(word) <= _LONGEST_UNIT)


def _exact_spellings(text: str) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for before, word in _words(text):
        if _is_exact(before, word) or (word[:1].islower() and not word.islower()):
            found.setdefault(word.casefold(), set()).add(word)
    return found


def name_swapped(one: str, other: str) -> bool:
    """Whether the two differ in one word alone, and that is a name or an identifier in both."""
    these, those = ([word for _, word in _words(text)] for text in (one, other))
    if len(these) != len(those):
        return False
    changed = [
        word for pair in zip(these, those, strict=True) if pair[0].casefold() != pair[1].casefold() for word in pair
    ]
    # In a script with neither capitals nor spaces, a whole clause would pass for an identifier.
    if any(re.search(f"[{UNSPACED}]", word) for word in changed):
        return False
    return len(changed) == 2 and all(word[:1].isupper() or not _PLAIN_WORD.fullmatch(word) for word in changed)


# Whether two statements give the same numbers, however they are written.


_IDIOMS = {
    r"three[ -]quarters of an hour|dreiviertelstunde": "45 minutes",
    r"quarter of an hour|viertelstunde": "15 minutes",
    r"(?:an|one) hour and a half": "90 minutes",
    r"quarterly|vierteljahr|vierteljährlich": "3 months",
    r"one and a half|anderthalb|eineinhalb": "1.5",
}
_SPOKEN_TIME = re.compile(r"\b(half past|quarter past|quarter to|halb|viertel nach|viertel vor) (\w+)\b")
_MINUTES = {"half past": 30, "quarter past": 15, "quarter to": -15, "halb": -30, "viertel nach": 15, "viertel vor": -15}


def _without_idioms(text: str) -> str:
    """A case-folded text with digits for such phrases as "half past six" and "an hour and a half"."""
    for idiom, digits in _IDIOMS.items():
        text = re.sub(rf"\b(?:{idiom})\b", digits, text)
    return _SPOKEN_TIME.sub(_clock, text)


def _clock(match: re.Match[str]) -> str:
    hour = int(match[2]) if re.fullmatch(r"\d\d?", match[2]) else number_value(match[2])
    if not hour:
        return match[0]
    hour, minute = divmod(60 * hour + _MINUTES[match[1]], 60)
    return f"{hour or 12}:{minute}"


# These can stand for a number, but as often do not: they match one and need no match themselves.
_LOOSE_WORDS = {
    "0": "no none null midnight mitternacht",
    "0.5": "half halb halbe halben halbes hälfte",
    "1": "a an one once first single every each per daily ein eine einem einen einer eines einmal jede jeden jedes",
    "2": "second both double doubled doppelt verdoppelt pair couple fortnight fortnightly other beide",
    "12": "noon midday mittags",
}
_LOOSE = {word: value for value, words in _LOOSE_WORDS.items() for word in words.split()}
_UNITS = {
    "seconds": {
        "ms|millise[ck]\\w+": "0.001",
        "s|se[ck]s?|seconds?|sekunden?": "1",
        "mins?|minute[sn]?": "60",
        "h|hrs?|hours?|std|stunden?": "3600",
        "days?|tage?n?": "86400",
        "weeks?|wochen?": "604800",
        "months?|monate?n?": "2628000",
        "years?|jahre?n?": "31536000",
        "decades?": "315360000",
    },
    "metres": {"mm": "0.001", "cm": "0.01", "met(?:er|re)s?": "1", "km|kilomet\\w+": "1000", "miles?": "1609.344"},
    "grams": {"mg": "0.001", "g|gramm?s?": "1", "kg|kilos?|kilogramm?s?": "1000", "lbs?": "453.59237"},
    "bytes": {"ki?b|kilobytes?": "1e3", "mi?b|megabytes?": "1e6", "gi?b|gigabytes?": "1e9", "ti?b|terabytes?": "1e12"},
}
_TOKEN = re.compile(
    r"""(?<![\w.]) (?:k8s|e2e|i18n|l10n|a11y|b2b|b2c|p2p|2fa) \b
      | (?: (?<![\w.%)]) [-−] [$€£]? )? (?: (?<![\w.]) \. )? \d+ (?:[.,:]\d+)* (?:k\b)?
      | [^\W\d_]+ | [^\s-]""",
    re.VERBOSE,
)
_PLAIN = re.compile(r"-?\d{1,20}(?:\.\d{1,20})?")


class _Number(NamedTuple):
    readings: set[str]
    firm: bool
    measure: str = ""
    """What its unit measures, or "clock" for a time that says which half of the day it is in."""
    amounts: frozenset[Fraction | str] = frozenset()

    def matches(self, other: "_Number") -> bool:
        if self.measure and self.measure == other.measure:
            return not self.amounts.isdisjoint(other.amounts)
        return not self.readings.isdisjoint(other.readings)


def numbers_differ(one: str, other: str) -> bool:
    """Whether either gives a number that the other lacks. "Three" is 3, "8,080" is 8080, and an hour is 60 minutes."""
    these = list(_numbers(one))
    those = list(_numbers(other))
    return _has_more(these, those) or _has_more(those, these)


def _has_more(these: list[_Number], those: list[_Number]) -> bool:
    return any(number.firm and not any(map(number.matches, those)) for number in these)


def _numbers(text: str) -> Iterator[_Number]:
    tokens = _TOKEN.findall(_without_idioms(text.casefold()))
    start = 0
    while start < len(tokens):
        token = tokens[start]
        value, end = leading_number(tokens, start) or (0, start)
        if token in _LOOSE and end <= start + 1:
            end = start + 1 + (tokens[start : start + 2] in (["half", "a"], ["half", "an"]))
            yield _measured({_LOOSE[token]}, tokens[end : end + 3], firm=False)
        elif end > start:
            scale = multiplier("".join(tokens[end : end + 1]))
            end += scale > 1
            yield _measured({str(value * scale)}, tokens[end : end + 3], firm=True)
        elif re.fullmatch(r"[-−$€£.]*\d[\d.,:]*k?", token):
            scale = multiplier("".join(tokens[start + 1 : start + 2]))
            end = start + 1 + (scale > 1)
            yield _measured(_readings(token, scale), tokens[end : end + 3], firm=True)
        start = max(end, start + 1)


def _readings(token: str, scale: int) -> set[str]:
    digits = re.sub(r"[$€£k]", "", token.replace("−", "-"))
    if re.fullmatch(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?", digits):
        readings = {digits.replace(",", "")}
    elif re.fullmatch(r"-?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?", digits):
        readings = {digits.replace(".", "").replace(",", "."), digits}
    else:
        readings = {re.sub(r"^0(?=\d:)|[:.]00$", "", digits.replace(",", "."))}
    scale *= 1000 if token.endswith("k") else 1
    if scale > 1 and all(map(_PLAIN.fullmatch, readings)):
        return {str(Fraction(reading) * scale) for reading in readings}
    return readings


def _measured(readings: set[str], following: list[str], *, firm: bool) -> _Number:
    half = re.match(r"([ap]) (?:\. )?m\b|([ap])m\b|uhr\b", " ".join(following))
    if half and (clock := re.fullmatch(r"(\d\d?)(?:[:.](\d\d))?", min(readings))):
        hour = int(clock[1])
        if letter := half[1] or half[2]:
            hour = hour % 12 + 12 * (letter == "p")
        time = f"{hour}:{clock[2]}" if clock[2] else str(hour)
        return _Number(readings | {time}, firm, "clock", frozenset({time}))
    if following and all(map(_PLAIN.fullmatch, readings)):
        for measure, units in _UNITS.items():
            for names, size in units.items():
                if re.fullmatch(names, following[0]):
                    amounts = frozenset(Fraction(reading) * Fraction(size) for reading in readings)
                    return _Number(readings, firm, measure, amounts)
    return _Number(readings, firm)


# A statement's outward form.


_APOSTROPHES = str.maketrans("’‘", "''")


def normalise_wording(text: str) -> str:
    """The text without case, spacing and final punctuation. Signs within it stay: "C++" is not "C#"."""
    folded = unicodedata.normalize("NFC", text).casefold().translate(_APOSTROPHES)
    return " ".join(folded.split()).rstrip(" .!,;:…。！")
