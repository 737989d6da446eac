"""Whether two statements give the same numbers, however they are written."""

import re
from collections.abc import Iterator
from decimal import Decimal

_ENGLISH = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"""
_ORDINALS = """zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth
    fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth thirtieth fortieth fiftieth sixtieth
    seventieth eightieth ninetieth"""
_GERMAN = """null ein zwei drei vier fünf sechs sieben acht neun zehn elf zwölf dreizehn vierzehn fünfzehn sechzehn
    siebzehn achtzehn neunzehn zwanzig dreissig vierzig fünfzig sechzig siebzig achtzig neunzig"""
_SMALL = [*range(20), *range(20, 100, 10)]
_ENGLISH_VALUES = dict(zip(_ENGLISH.split() + _ORDINALS.split(), _SMALL * 2, strict=True))
_ENGLISH_VALUES |= {"once": 1, "twice": 2, "thrice": 3}
_GERMAN_VALUES = dict(zip(_GERMAN.split(), _SMALL, strict=True))
_GERMAN_VALUES |= {"eins": 1, "ers": 1, "drit": 3, "sieb": 7, "ach": 8}
_SCALES = {"dozen": 12, "dutzend": 12, "hundred": 100, "hundert": 100, "thousand": 1000, "tausend": 1000}
_SCALES |= dict.fromkeys(("million", "millionen", "mio"), 10**6)
_SCALES |= dict.fromkeys(("billion", "milliarde", "milliarden", "mrd", "bn"), 10**9)
_GERMAN_PART = "|".join([*sorted(_GERMAN_VALUES, key=len, reverse=True), "hundert", "tausend"])
_GERMAN_WORD = re.compile(rf"((?:(?:{_GERMAN_PART})(?:und)?){{1,8}}?)(?:mal|s?te[mnrs]?)?")
_NO_NUMBERS = frozenset({"ers", "drit", "sieb", "ach", "achte", "achten"})

# These can stand for a number, but as often do not: they match one and need no match themselves.
_LOOSE = dict.fromkeys(("a", "an", "one", "once", "first", "single", "every", "each", "per", "daily", "hourly"), "1")
_LOOSE |= dict.fromkeys(("ein", "eine", "einem", "einen", "einer", "eines", "einmal", "jede", "jeden", "jedes"), "1")
_LOOSE |= dict.fromkeys(("second", "both", "pair", "couple", "fortnight", "fortnightly", "other", "beide"), "2")
_LOOSE |= {"noon": "12", "midday": "12", "mittags": "12", "midnight": "0", "mitternacht": "0", "no": "0", "null": "0"}

_TOKEN = re.compile(
    r"(?:(?<![\w.%)])[-−](?=[$€£]?\d)[$€£]?)?(?:(?<![\w.])\.)?\d+(?:[.,:]\d+)*(?:k\b)?|[^\W\d_]+|[^\s-]"
)
_HALF_DAY = re.compile(r"\b(\d\d?)((?:[:.]\d\d)?)\s?([ap])\.?m\b")


def numbers_differ(one: str, other: str) -> bool:
    """Whether either gives a number that the other lacks. "Three" is 3, and "8,080" is 8080."""
    return _has_more(one.casefold(), other.casefold()) or _has_more(other.casefold(), one.casefold())


def _has_more(one: str, other: str) -> bool:
    given = {spelling for spellings, _ in _numbers(other) for spelling in spellings}
    if any(firm and given.isdisjoint(spellings) for spellings, firm in _numbers(one)):
        return True
    halves = {(hour, half) for hour, _, half in _HALF_DAY.findall(other)}
    return any(
        (hour, half) not in halves and (hour, "p" if half == "a" else "a") in halves
        for hour, _, half in _HALF_DAY.findall(one)
    )


def _numbers(text: str) -> Iterator[tuple[set[str], bool]]:
    """Each number's possible readings, and whether it is surely a number."""
    tokens = _TOKEN.findall(text)
    start = 0
    while start < len(tokens):
        token = tokens[start]
        value, end = _spelled(tokens, start)
        if end == start + 1 and token in _LOOSE:
            yield {_LOOSE[token]}, False
        elif end > start:
            yield {str(value)}, True
        elif re.search(r"\d", token):
            yield _readings(token, "".join(tokens[start + 1 : start + 4]), "".join(tokens[start + 1 : start + 2])), True
            end = start + 1 + any(word in _SCALES for word in tokens[start + 1 : start + 2])
        elif token in _LOOSE:
            yield {_LOOSE[token]}, False
        start = max(end, start + 1)


def _readings(token: str, following: str, word: str) -> set[str]:
    digits = re.sub(r"[$€£k]", "", token.replace("−", "-"))
    scale = 1000 if token.endswith("k") else _SCALES.get(word, 1)
    if re.fullmatch(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?", digits):
        readings = {digits.replace(",", "")}
    elif re.fullmatch(r"-?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?", digits):
        readings = {digits.replace(".", "").replace(",", "."), digits}
    else:
        readings = {re.sub(r"^0(?=\d:)|[:.]00$", "", digits.replace(",", "."))}
    if clock := re.fullmatch(r"(\d\d?)(?:[:.](\d\d))?", digits):
        minutes = "" if clock[2] in (None, "00") else f":{clock[2]}"
        if re.match(r"p\.?m", following):
            readings |= {f"{int(clock[1]) % 12 + 12}{minutes}"}
        if re.match(r"[ap]\.?m|uhr", following):
            readings |= {f"{int(clock[1])}{minutes}"}
    if scale > 1 and all(re.fullmatch(r"-?\d{1,20}(?:\.\d+)?", reading) for reading in readings):
        return {f"{(Decimal(reading) * scale).normalize():f}" for reading in readings}
    return readings


def _spelled(tokens: list[str], start: int) -> tuple[int, int]:
    """The value of the number words from `start` on, and where they end."""
    total = group = 0
    end = start
    for token in tokens[start : start + 12]:
        if token in _SCALES:
            scaled = (group or 1) * _SCALES[token]
            total, group = (total + scaled, 0) if _SCALES[token] >= 1000 else (total, scaled)
        elif token == "and" and end > start and tokens[end - 1] in _SCALES:
            pass
        elif (value := _value(token)) is not None and (end == start or _continues(total + group, value)):
            group += value
        else:
            break
        end += 1
    return total + group, end


def _continues(sum_so_far: int, value: int) -> bool:
    return sum_so_far >= 20 and sum_so_far % (10 if value < 10 else 100) == 0


def _value(word: str) -> int | None:
    if word in _ENGLISH_VALUES:
        return _ENGLISH_VALUES[word]
    if word in _NO_NUMBERS or not (match := _GERMAN_WORD.fullmatch(word)):
        return None
    total = group = 0
    for part in re.findall(_GERMAN_PART, match[1]):
        if part == "tausend":
            total, group = (group or 1) * 1000, 0
        else:
            group = (group or 1) * 100 if part == "hundert" else group + _GERMAN_VALUES[part]
    return total + group
