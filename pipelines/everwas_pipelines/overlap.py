"""Whether two memories say enough of the same to become one, and a wording of both that loses nothing."""

import re
from collections.abc import Sequence

from everwas_pipelines.statements import (
    case_differs,
    names_differ,
    negation_differs,
    normalise_wording,
    numbers_differ,
    several_sentences,
)

_FEWEST_WORDS = 3
_BREAK = re.compile(r"(?<=[.!?])\s+")
# Other words can narrow what came before: "free" is not said by "free for members".
_ADDS = re.compile(r"$|[.!;:] |,? (?:and|because|und|weil|denn) ")
_REFERS_BACK = re.compile(
    r"\b(?:he|she|it|they|him|her|them|his|its|their|this|that|these|those|there|then|both"
    r"|er|sie|es|ihn|ihm|ihr\w*|sein\w*|dies\w*|dort|dann)\b",
    re.IGNORECASE,
)
_PAST = re.compile(
    r"\b(?:was|were|had|did|went|got|broke|ran|took|came|met|lost|left|fell|war|waren|wurden?|hatten?|ge\w{3,}(?:t|en))\b"
    r"|(?<!\bis )(?<!\bare )(?<!\bbe )\b\w{2,}[^\We]ed\b"
)
# What follows these may take back what came before.
_QUALIFIES = re.compile(
    r"\b(?:if|unless|only|except|until|till|but|when|whenever|or|wenn|falls|nur|außer|bis|aber|oder)\b|\?"
)


def overlaps(one: str, other: str, *, alike: bool) -> bool:
    """`alike` says that they are close in meaning. Without that, one must repeat at least half of the other."""
    if case_differs(one, other):
        return False
    these, those = _sentences(one), _sentences(other)
    for some, rest in ((these, those), (those, these)):
        if 2 * sum(any(_says(whole, part) for whole in rest) for part in some) >= len(some):
            return True
    return alike and not (numbers_differ(one, other) or names_differ(one, other) or negation_differs(one, other))


def merge_texts(texts: Sequence[str]) -> str:
    """All of their sentences, but for those that another says too."""
    kept: list[str] = []
    for sentence in (each for text in texts for each in _sentences(text)):
        if not any(normalise_wording(each) == normalise_wording(sentence) or _says(each, sentence) for each in kept):
            shorter = [place for place, each in enumerate(kept) if _says(sentence, each)]
            kept = [each for place, each in enumerate(kept) if place not in shorter]
            kept.insert(shorter[0] if shorter else len(kept), sentence)
    return " ".join(each if re.search(r"[.!?…。]\W*$", each) else f"{each}." for each in kept)


def may_describe_event(text: str) -> bool:
    """It errs towards yes."""
    return bool(_PAST.search(text))


def _says(whole: str, part: str) -> bool:
    """Whether one sentence is the other, or begins as it does and only adds to it."""
    longer, shorter = normalise_wording(whole), normalise_wording(part)
    added = longer.removeprefix(shorter)
    adds = longer.startswith(shorter) and _ADDS.match(added) and not _QUALIFIES.search(added)
    return bool(adds) and len(shorter.split()) >= _FEWEST_WORDS and not negation_differs(whole, part)


def _sentences(text: str) -> list[str]:
    """One that refers back counts as part of the one before."""
    sentences: list[str] = []
    for piece in _BREAK.split(text.strip()):
        if sentences and (
            _REFERS_BACK.search(piece) or not several_sentences(f"{sentences[-1].splitlines()[-1]} {piece.split()[0]}")
        ):
            sentences[-1] += f" {piece}"
        else:
            sentences.append(piece)
    return sentences
