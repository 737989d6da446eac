"""Whether two statements give the same numbers, however they are written."""

import re
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from everwas_pipelines.statements.number_words import SCALES, spelled, without_idioms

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
_DIGITS = re.compile("[0-9]+")
_OTHER_DIGITS = str.maketrans("0123456789", "4789613252")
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


def set_apart(older: str, newer: str) -> str:
    """The newer text, with each number in which it differs from the older changed in every digit."""
    old, new = (set(_DIGITS.findall(text)) for text in (older, newer))
    if not (old - new and numbers_differ(older, newer)):
        return newer
    return _DIGITS.sub(lambda number: number[0] if number[0] in old else number[0].translate(_OTHER_DIGITS), newer)


def numbers_differ(one: str, other: str) -> bool:
    """Whether either gives a number that the other lacks. "Three" is 3, "8,080" is 8080, and an hour is 60 minutes."""
    these, those = list(_numbers(one)), list(_numbers(other))
    return _has_more(these, those) or _has_more(those, these)


def _has_more(these: list[_Number], those: list[_Number]) -> bool:
    return any(number.firm and not any(map(number.matches, those)) for number in these)


def _numbers(text: str) -> Iterator[_Number]:
    tokens = _TOKEN.findall(without_idioms(text.casefold()))
    start = 0
    while start < len(tokens):
        token = tokens[start]
        value, end = spelled(tokens, start)
        if token in _LOOSE and end <= start + 1:
            end = start + 1 + (tokens[start : start + 2] in (["half", "a"], ["half", "an"]))
            yield _measured({_LOOSE[token]}, tokens[end : end + 3], firm=False)
        elif end > start:
            yield _measured({str(value)}, tokens[end : end + 3], firm=True)
        elif re.fullmatch(r"[-−$€£.]*\d[\d.,:]*k?", token):
            scale = SCALES.get("".join(tokens[start + 1 : start + 2]), 1)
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
