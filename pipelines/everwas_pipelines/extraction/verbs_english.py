"""English verbs: their forms, and whether a clause asserts its verb, in which voice and tense."""

from .predicates import VERBS

_IRREGULAR = {
    **dict.fromkeys(["is", "are", "am", "was", "were", "been", "'s", "'m", "'re"], "be"),
    **{"born": "bear", "grew": "grow", "grown": "grow", "came": "come", "taught": "teach", "met": "meet"},
    **{"led": "lead", "built": "build", "wrote": "write", "written": "write", "won": "win", "ran": "run"},
    **{"co-wrote": "co-write", "co-written": "co-write", "found": "", "bear": "", "bears": ""},
}
_BASES = frozenset(wording.removeprefix("be ").split()[0] for wording in VERBS["en"]) - {"from"}


def verb_base(word: str) -> str:
    """The infinitive of a verb that has a wording, else an empty string."""
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    stems = (word, word[:-1], word[:-2], word[:-3], f"{word[:-3]}e", f"{word[:-3]}y", word[:-4])
    if not word.endswith(("s", "ed", "ing")):
        return word if word in _BASES else ""
    return next((stem for stem in stems if stem in _BASES and _inflects(stem, word)), "")


def _inflects(stem: str, word: str) -> bool:
    bare, doubled = stem.removesuffix("e"), stem + stem[-1]
    endings = (f"{stem}s", f"{stem}es", f"{bare}ed", f"{bare}ing", f"{doubled}ed", f"{doubled}ing")
    return word in (stem, *endings, f"{stem[:-1]}ies", f"{stem[:-1]}ied")
