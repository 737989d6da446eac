"""Whether two memories say enough of the same to become one, and a wording of both that loses nothing."""

import re
from collections.abc import Sequence

from everwas.text import whole_words
from everwas_pipelines.statements import (
    case_differs,
    names_differ,
    negation_differs,
    normalise_wording,
    numbers_differ,
)
from everwas_pipelines.text.sentences import has_final_stop, partition_sentences

_FEWEST_WORDS = 3
# Other words can narrow what came before: "free" is not said by "free for members".
_ADDITION = re.compile(r"$|[.!;:] |,? (?:and|because|und|weil|denn) ")
# What follows these may take back what came before.
_QUALIFICATION = re.compile(
    r"\b(?:if|unless|only|except|until|till|but|when|whenever|or|wenn|falls|nur|außer|bis|aber|oder)\b|\?"
)
_REFERS_BACK = whole_words(
    r"he|she|it|they|him|her|them|his|its|their|this|that|these|those|there|then|both"
    r"|er|sie|es|ihn|ihm|ihr\w*|sein\w*|dies\w*|dort|dann",
    re.IGNORECASE,
)
_PAST_TENSE = re.compile(
    r"\b(?:was|were|had|did|went|got|broke|ran|took|came|met|lost|left|fell|war|waren|wurden?|hatten?|ge\w{3,}(?:t|en))\b"
    r"|(?<!\bis )(?<!\bare )(?<!\bbe )\b\w{2,}[^\We]ed\b"
)


def overlaps(one: str, other: str, *, alike: bool) -> bool:
    """Whether two texts may be merged: one repeats half of the other, or they are alike and nowhere disagree.

    `alike` says that they are close in meaning.
    """
    if case_differs(one, other):
        return False
    these = _statements(one)
    those = _statements(other)
    if _repeats_half(these, those) or _repeats_half(those, these):
        return True
    return alike and not (numbers_differ(one, other) or names_differ(one, other) or negation_differs(one, other))


def merge_texts(texts: Sequence[str]) -> str:
    """One text with all of their sentences, but for those that another says too."""
    kept: list[str] = []
    for new in (statement for text in texts for statement in _statements(text)):
        if any(normalise_wording(old) == normalise_wording(new) or _includes(old, new) for old in kept):
            continue
        included = [index for index, old in enumerate(kept) if _includes(new, old)]
        kept = [old for index, old in enumerate(kept) if index not in included]
        kept.insert(included[0] if included else len(kept), new)
    return " ".join(statement if has_final_stop(statement) else f"{statement}." for statement in kept)


def may_describe_event(text: str) -> bool:
    """Whether the text seems to have a verb in the past tense. It errs towards yes."""
    return bool(_PAST_TENSE.search(text))


def _statements(text: str) -> list[str]:
    """The parts that can stand alone. A sentence that refers back stays with the one before, and a list stays whole."""
    statements: list[str] = []
    for sentence in partition_sentences(text.strip()):
        if statements and (_REFERS_BACK.search(sentence) or not has_final_stop(statements[-1])):
            statements[-1] += sentence
        else:
            statements.append(sentence)
    return [statement.rstrip() for statement in statements]


def _repeats_half(statements: list[str], others: list[str]) -> bool:
    """Whether the statements say at least half of the others."""
    repeated = sum(any(_includes(statement, other) for statement in statements) for other in others)
    return 2 * repeated >= max(len(others), 1)


def _includes(whole: str, part: str) -> bool:
    """Whether one statement is the other, or begins as it does and only adds to it."""
    longer = normalise_wording(whole)
    shorter = normalise_wording(part)
    if not longer.startswith(shorter) or len(shorter.split()) < _FEWEST_WORDS:
        return False
    added = longer.removeprefix(shorter)
    return bool(_ADDITION.match(added)) and not _QUALIFICATION.search(added) and not negation_differs(whole, part)
