"""A statement's outward form."""

import re
import unicodedata

_APOSTROPHES = str.maketrans("’‘", "''")
_ABBREVIATION = re.compile(
    r"\W*(?:(?:[^\W\d]\.)*[^\W\d]|mrs?|ms|dr|prof|st|vs|nr|no|ca|jr|sr|bzw|vgl|fig|approx|hr|fr|str|tel|inkl|zzgl|mt"
    r"|min|max|mind|incl|excl|dept|ggf|evtl)",
    re.IGNORECASE,
)
_BEFORE_ORDINAL = frozenset({"am", "im", "vom", "zum", "zur", "ab", "bis", "der", "die", "das", "den", "dem", "jeden"})
_AFTER_ORDINAL = re.compile(
    r"(?:Jan|Feb|Mär|Apr|Mai|Jun|Jul|Aug|Sep|Okt|Nov|Dez|OG|Stock|Etage|Klasse|Quartal|Geburtstag)"
)


def wording(text: str) -> str:
    """The text without case, spacing and final punctuation. Signs within it stay: "C++" is not "C#"."""
    folded = unicodedata.normalize("NFC", text).casefold().translate(_APOSTROPHES)
    return " ".join(folded.split()).rstrip(" .!,;:…。！")


def several_sentences(text: str) -> bool:
    """Whether there is a second sentence or line."""
    text = text.strip()
    if len(text.splitlines()) > 1 or re.search(r"[。！？।]\s*\w", text):
        return True
    words = text.split()
    return any(map(_ends_sentence, ["", *words], words, words[1:]))


def _ends_sentence(before: str, word: str, after: str) -> bool:
    word = word.rstrip("\"'”’“»«)]*_")
    if not word.endswith("."):
        return word.endswith(("!", "?", "…"))
    if _ABBREVIATION.fullmatch(word[:-1]):
        return False
    if re.fullmatch(r"(?:\d\d?\.)+", word):
        return not (before.casefold() in _BEFORE_ORDINAL or _AFTER_ORDINAL.match(after) or after[0].islower())
    return True
