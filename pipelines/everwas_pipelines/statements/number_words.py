"""Reads numbers that are written out in English or German."""

import re

_ENGLISH = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"""
_ORDINALS = """zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth
    fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth thirtieth fortieth fiftieth sixtieth
    seventieth eightieth ninetieth"""
_GERMAN = """null ein zwei drei vier fünf sechs sieben acht neun zehn elf zwölf dreizehn vierzehn fünfzehn sechzehn
    siebzehn achtzehn neunzehn zwanzig dreissig vierzig fünfzig sechzig siebzig achtzig neunzig"""
_SMALL = [*range(20), *range(20, 100, 10)]
_ENGLISH_VALUES: dict[str, int] = dict(zip(_ENGLISH.split() + _ORDINALS.split(), _SMALL * 2, strict=True))
_ENGLISH_VALUES |= {"once": 1, "twice": 2, "thrice": 3}
_GERMAN_VALUES = dict(zip(_GERMAN.split(), _SMALL, strict=True))
_GERMAN_VALUES |= {"eins": 1, "ers": 1, "drit": 3, "sieb": 7, "ach": 8}
SCALES = {"dozen": 12, "dutzend": 12, "hundred": 100, "hundert": 100, "thousand": 1000, "tausend": 1000}
SCALES |= dict.fromkeys(("million", "millionen", "mio"), 10**6)
SCALES |= dict.fromkeys(("billion", "milliarde", "milliarden", "mrd", "bn"), 10**9)
_GERMAN_PART = "|".join([*sorted(_GERMAN_VALUES, key=len, reverse=True), "hundert", "tausend"])
_GERMAN_WORD = re.compile(rf"((?:(?:{_GERMAN_PART})(?:und)?){{1,8}}?)(?:mal|s?te[mnrs]?)?")
_NO_NUMBERS = frozenset({"ers", "drit", "sieb", "ach", "achte", "achten"})

_IDIOMS = {
    r"three[ -]quarters of an hour|dreiviertelstunde": "45 minutes",
    r"quarter of an hour|viertelstunde": "15 minutes",
    r"(?:an|one) hour and a half": "90 minutes",
    r"quarterly|vierteljahr|vierteljährlich": "3 months",
    r"one and a half|anderthalb|eineinhalb": "1.5",
}
_SPOKEN_TIME = re.compile(r"\b(half past|quarter past|quarter to|halb|viertel nach|viertel vor) (\w+)\b")
_MINUTES = {"half past": 30, "quarter past": 15, "quarter to": -15, "halb": -30, "viertel nach": 15, "viertel vor": -15}


def without_idioms(text: str) -> str:
    """A case-folded text with digits for such phrases as "half past six" and "an hour and a half"."""
    for idiom, digits in _IDIOMS.items():
        text = re.sub(rf"\b(?:{idiom})\b", digits, text)
    return _SPOKEN_TIME.sub(_clock, text)


def _clock(match: re.Match[str]) -> str:
    hour = int(match[2]) if re.fullmatch(r"\d\d?", match[2]) else _value(match[2])
    if not hour:
        return match[0]
    hour, minute = divmod(60 * hour + _MINUTES[match[1]], 60)
    return f"{hour or 12}:{minute}"


def spelled(tokens: list[str], start: int) -> tuple[int, int]:
    """The value of the number words from `start` on, and where they end."""
    total = group = 0
    end = start
    for token in tokens[start : start + 12]:
        if token in SCALES:
            scaled = (group or 1) * SCALES[token]
            total, group = (total + scaled, 0) if SCALES[token] >= 1000 else (total, scaled)
        elif token == "and" and end > start and tokens[end - 1] in SCALES:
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
