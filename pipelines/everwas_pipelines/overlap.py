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
    """Whole sentences that can stand alone."""

    text: str
    wordings: frozenset[str]
    """Those of its claims."""

    def includes(self, other: "_Part") -> bool:
        """Whether it reads the same, or has all of the other's claims and words."""
        if normalise_wording(self.text) == normalise_wording(other.text):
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
    for new in (part for text in texts for part in _parts(text)):
        if any(old.includes(new) for old in kept):
            continue
        included = [index for index, old in enumerate(kept) if new.includes(old)]
        kept = [old for index, old in enumerate(kept) if index not in included]
        kept.insert(included[0] if included else len(kept), new)
    return " ".join(part.text if has_final_stop(part.text) else f"{part.text}." for part in kept)


def _parts(read: ReadText) -> list[_Part]:
    """A sentence stays with the one before if a claim runs on into it or leans on that one, and a list stays whole."""
    text = read.text
    spans: list[tuple[int, int]] = []
    for start, end in sentence_spans(text):
        first = next((claim for claim in read.claims if (claim.end or 0) > start), None)
        if spans and not (has_final_stop(text[slice(*spans[-1])]) and first and _stands_alone(first, text, start)):
            start = spans.pop()[0]
        spans.append((start, end))
    wordings = [(claim.start or 0, normalise_wording(claim.text)) for claim in read.claims]
    return [_Part(text[start:end], frozenset(w for at, w in wordings if start <= at < end)) for start, end in spans]


def _stands_alone(claim: StoredClaim, text: str, start: int) -> bool:
    """Whether it begins in the sentence at `start`, borrows no words, and says whom it is about."""
    is_unnamed = claim.subject == "other" and not claim.subject_name
    return (claim.start or 0) >= start and claim.text == text[claim.start : claim.end] and not is_unnamed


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
