"""Finds the sentences that only repeat something: what a session was told, or a memory that has ended."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from everwas_pipelines.text.sentences import split_sentences
from everwas_pipelines.text.terms import Pool, is_number, terms_in, words_of

_LABEL = re.compile(r"^(?:[-> ]+)?(?:\([^()]{1,80}\) )?(?:[^\W\d][\w ()]{0,30}: )*")
_RETOLD = 0.75


class Known:
    """Instructions and recalled context."""

    def __init__(self, texts: Iterable[str]) -> None:
        sentences = dict.fromkeys(each for text in texts for each in split_sentences(text, lines=True))
        self._wordings = set(map(_wording, sentences))
        self._terms = Pool(map(terms_in, sentences))
        self._all = frozenset().union(*self._terms.sets)

    def repeats(self, text: str, role: str) -> bool:
        """A user repeats it only word for word, as one word can reverse it. An assistant does so by paraphrase too."""
        if not self._all or not (terms := terms_in(text)):
            return False
        if role == "user":
            return self._wordings.issuperset(map(_wording, split_sentences(text)))
        if any(map(is_number, terms - self._all)):
            return False
        # A paraphrase may join two sentences. More would let a long prompt cover any text.
        rest = terms - self._terms.closest(terms)
        second = rest & self._terms.closest(rest)
        return len(rest) - len(second) * (len(second) > 1) <= 0.4 * len(terms)


def without(summary: str, statements: Sequence[str]) -> str:
    """The summary less each sentence that retells one of the statements, and less any heading that is left bare."""
    if not (gone := [_terms(each) for each in statements]):
        return summary
    lines = []
    for line in summary.splitlines():
        kept = [each for each in split_sentences(line) or [line] if _is_heading(each) or not _retells(each, gone)]
        lines += [" ".join(kept)] if kept else []
    pairs = zip_longest(lines, lines[1:], fillvalue=":")
    return "\n".join(line for line, following in pairs if not (_is_heading(line) and _is_heading(following)))


def _wording(sentence: str) -> str:
    return " ".join(words_of(_LABEL.sub("", sentence)))


def _terms(sentence: str) -> frozenset[str]:
    return terms_in(_LABEL.sub("", sentence))


def _is_heading(line: str) -> bool:
    return line.endswith(":") and len(line.split()) <= 2


def _retells(sentence: str, gone: Sequence[frozenset[str]]) -> bool:
    terms = _terms(sentence)
    return any((shared := len(terms & each)) and shared >= _RETOLD * min(len(terms), len(each)) for each in gone)
