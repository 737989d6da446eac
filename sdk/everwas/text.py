"""Tell English from German by their function words, which works on five words and costs microseconds."""

import re
from typing import Literal

Language = Literal["en", "de"]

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

_WORD = re.compile(r"[^\W\d_]{2,}")
_UMLAUT = re.compile("[äöüß]")
# German function words that English texts use too, as words or in names, say less than the others.
_WEAK = frozenset(["die", "hat", "man", "war", "bin", "den", "der", "des", "dir", "du", "mit", "um", "von"])


def detect_language(text: str) -> Language | None:
    """The text's language, or None if nothing in it tells."""
    german = 0.0
    for word in _WORD.findall(text[:4000]):
        lower = word.lower()
        german += (lower in FUNCTION_WORDS["de"] and lower not in FUNCTION_WORDS["en"]) * (0.6 if lower in _WEAK else 1)
        german -= lower in FUNCTION_WORDS["en"] and lower not in FUNCTION_WORDS["de"]
        german += 0.5 * (word == lower and bool(_UMLAUT.search(word)))
    return None if german == 0 else "de" if german > 0 else "en"
