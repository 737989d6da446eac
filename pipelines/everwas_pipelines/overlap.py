"""Whether two memories say enough of the same to become one, and a wording of both that loses nothing."""

from collections.abc import Sequence
from typing import NamedTuple

from everwas.models.records import StoredClaim
from everwas.text import split_words
from everwas_pipelines.statements import case_differs, name_swapped, normalise_wording, numbers_differ
from everwas_pipelines.text.sentences import has_final_stop, sentence_spans, split_sentences


class ReadText(NamedTuple):
    """A memory's text, with its claims in order."""

    text: str
    claims: Sequence[StoredClaim]


class _Part(NamedTuple):
    """Whole sentences that are kept or left out together."""

    text: str
    wordings: frozenset[str]
    """Those of its claims."""
    names: frozenset[str]
    """Whom they are about. A claim's wording stands in for somebody whom it does not name."""
    leans: bool
    """Whether it refers to a sentence before it."""

    def includes(self, other: "_Part") -> bool:
        """Whether it reads the same, or has all of the other's claims and words."""
        if normalise_wording(self.text) == normalise_wording(other.text) and not (self.leans or other.leans):
            return True
        return bool(other.wordings) and other.wordings <= self.wordings and _words(other.text) <= _words(self.text)


def overlaps(one: ReadText, other: ReadText, *, alike: bool) -> bool:
    """Whether two texts may be merged: one repeats half of the other, or they are alike in all names and numbers.

    `alike` says that they are close in meaning. Whether they contradict each other is for the judge to say.
    """
    texts = one.text, other.text
    if case_differs(*texts):
        return False
    these = _parts(one)
    those = _parts(other)
    if _repeats_half(these, those) or _repeats_half(those, these):
        return True
    same_names = _names(one) <= _words(other.text) and _names(other) <= _words(one.text)
    return alike and same_names and not (numbers_differ(*texts) or name_swapped(*texts))


def merge_texts(texts: Sequence[ReadText]) -> str:
    """One text with all of their sentences, but for those that another says too."""
    kept: list[_Part] = []
    for text in texts:
        at = len(kept)
        for new in _parts(text):
            if covering := [index for index, old in enumerate(kept) if old.includes(new)]:
                at = covering[0]
                continue
            included = [index for index, old in enumerate(kept) if new.includes(old)]
            # "He" must not come to follow a sentence about somebody else.
            others = [index for index, old in enumerate(kept) if new.leans and index > at and old.names - new.names]
            at = (included or others or [len(kept)])[0]
            kept = [old for index, old in enumerate(kept) if index not in included]
            kept.insert(at, new)
    return " ".join(part.text if has_final_stop(part.text) else f"{part.text}." for part in kept)


def _parts(read: ReadText) -> list[_Part]:
    """A sentence stays with the one before if a claim runs on into it."""
    text = read.text
    parts: list[_Part] = []
    opening = 0
    for start, end in sentence_spans(text):
        first = next((claim for claim in read.claims if (claim.end or 0) > start), None)
        begins = first and (first.start or 0) >= start
        if parts and not (begins and has_final_stop(parts[-1].text)):
            parts.pop()
        else:
            opening = start
        own = [claim for claim in read.claims if opening <= (claim.start or 0) < end]
        wordings = frozenset(normalise_wording(claim.text) for claim in own)
        names = frozenset(claim.subject_name for claim in own if claim.subject_name)
        leans = any(claim.text != text[claim.start : claim.end] for claim in own[:1])
        if parts and any(claim.subject == "other" and not claim.subject_name for claim in own[:1]):
            # Whom it is about may depend on the sentence before, so it repeats only what follows the same words.
            before = normalise_wording(parts[-1].text)
            wordings = frozenset(f"{before}: {each}" for each in wordings)
            names, leans = names | wordings, True
        parts.append(_Part(text[opening:end], wordings, names, leans))
    return parts


def _repeats_half(parts: Sequence[_Part], others: Sequence[_Part]) -> bool:
    """Whether the parts say at least half of the others."""
    repeated = sum(any(part.includes(other) for part in parts) for other in others)
    return 2 * repeated >= max(len(others), 1)


def _names(read: ReadText) -> set[str]:
    """The words that name its claims' subjects, and those with a capital within a sentence."""
    inner = (word for sentence in split_sentences(read.text) for word in split_words(sentence)[1:])
    capitalised = [word for word in inner if len(word) > 1 and word.lower() != word]
    return _words(" ".join([*capitalised, *(claim.subject_name or "" for claim in read.claims)]))


def _words(text: str) -> set[str]:
    return set(split_words(text.casefold()))
