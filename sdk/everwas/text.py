"""Words and language: the base of the text layer, which the vector index and the hooks need too.

It uses only the standard library. `everwas_pipelines.text` adds sentences, number words and token counts.
Stored search terms and entity keys are made with these functions, so a change in what they return needs a rebuild.
"""

import re
import unicodedata
from typing import Literal

Language = Literal["en", "de"]

CJK = "\u3040-\u30ff\u3400-\u9fff"
"""Japanese and Chinese letters, as ranges for a character class."""
UNSPACED = f"\u0e00-\u0e7f{CJK}"
"""The letters of scripts that put no spaces between words: those, and Thai."""
ACCENTS = "\u0300-\u036f"
"""Combining accents, which are no word characters to `re`."""
LINE_CHARACTERS = 120

_ENGLISH = """
    a about above after again against all also am an and any are as at be because been before being below
    between both but by can could d did didn do does doesn doing don down during each few for from further had
    has have having he her here hers herself him himself his how i if in into is isn it its itself just ll m
    me more most my myself no nor not of off on once only or other our ours ourselves out over own re s same
    she should so some such t than that the their theirs them themselves then there these they this those
    through to too under until up ve very was wasn we were what when where which while who whom whose why will
    with would you your yours yourself yourselves
"""
_GERMAN = """
    aber alle allem aller alles als also am an auch auf aus bei beim bin bis bist da damit dann das dass dein
    deine dem den denn der deren des dessen dich die dies diese diesem diesen dieser dieses dir doch dort du
    durch ein eine einem einen einer eines er es etwas euch euer für gegen habe haben hast hat hatte hatten
    hier ich ihm ihn ihnen ihr ihre ihrem ihren ihrer ihres im in ins ist jede jedem jeden jeder jedes jetzt
    kann kein keine können man mein meine meinem meinen meiner mich mir mit muss nach nicht noch nun nur ob
    oder ohne sehr sein seine seinem seinen seiner seines seit sich sie sind so soll sondern um und uns unser
    unsere unter viele vom von vor wann war waren warum was weil welche welchem welchen welcher welches wem
    wen wenn wer werden wie wieder will wir wird wo wurde wurden während zu zum zur zwischen über
"""
FUNCTION_WORDS: dict[Language, frozenset[str]] = {
    "en": frozenset(_ENGLISH.split()),
    "de": frozenset(_GERMAN.split()),
}
STOP_WORDS = FUNCTION_WORDS["en"] | FUNCTION_WORDS["de"]

_ONLY_ENGLISH = FUNCTION_WORDS["en"] - FUNCTION_WORDS["de"]
_ONLY_GERMAN = FUNCTION_WORDS["de"] - FUNCTION_WORDS["en"]
# English texts use these too, as words or in names, so they say less than the other German ones.
_WEAKLY_GERMAN = frozenset(["die", "hat", "man", "war", "bin", "den", "der", "des", "dir", "du", "mit", "um", "von"])
_DETECTED_CHARACTERS = 4000

_WORD = re.compile(r"[^\W_]+")
_LETTERS = re.compile(r"[^\W\d_]{2,}")
_UMLAUT = re.compile("[äöüß]")
_ACCENT = re.compile(f"[{ACCENTS}]")


def split_words(text: str) -> list[str]:
    """The runs of letters and digits. An underscore, a hyphen or an apostrophe divides two."""
    return _WORD.findall(text)


def word_set(words: str) -> frozenset[str]:
    """A set from a list that is written with spaces between its words."""
    return frozenset(words.split())


def whole_words(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Compile a pattern so that it matches only from the start of a word to the end of one."""
    return re.compile(rf"\b(?:{pattern})\b", flags)


def fold_case(text: str) -> str:
    """The text without differences of case, spacing and width, or ligatures. Accents stay."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def strip_accents(text: str) -> str:
    """The text with plain letters for accented ones, and for ligatures and other variant forms."""
    return text if text.isascii() else _ACCENT.sub("", unicodedata.normalize("NFKD", text))


def plain_lower(text: str) -> str:
    """The text as word patterns expect it: in lower case, with single spaces, plain apostrophes and hyphens."""
    return " ".join(text.lower().replace("–", "-").replace("’", "'").split())


def detect_language(text: str) -> Language | None:
    """English or German, by function words and umlauts, or None if nothing tells. Five words are often enough."""
    german = 0.0
    for word in _LETTERS.findall(text[:_DETECTED_CHARACTERS]):
        lower = word.lower()
        if lower in _ONLY_GERMAN:
            german += 0.6 if lower in _WEAKLY_GERMAN else 1
        elif lower in _ONLY_ENGLISH:
            german -= 1
        # A capitalised word may be a name in an English text.
        if word == lower and _UMLAUT.search(word):
            german += 0.5
    if german == 0:
        return None
    return "de" if german > 0 else "en"


def one_line(text: str, characters: int = LINE_CHARACTERS) -> str:
    """The text on one line, cut to this many characters with an ellipsis."""
    line = " ".join(text[: 20 * characters].split())
    return line if len(line) <= characters else line[: characters - 1].rstrip() + "…"
