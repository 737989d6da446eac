"""Finds the sentences that only repeat something: what a session was told, or a memory that has ended."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import zip_longest

from everwas_pipelines.text.sentences import Span, sentence_spans, split_sentences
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

    def is_gone(sentence: str) -> bool:
        return any(map(partial(_retells, _terms(sentence)), gone))

    lines = []
    for line in summary.splitlines():
        kept = [each for each in split_sentences(line) or [line] if _is_heading(each) or not is_gone(each)]
        lines += [" ".join(kept)] if kept else []
    pairs = zip_longest(lines, lines[1:], fillvalue=":")
    return "\n".join(line for line, following in pairs if not (_is_heading(line) and _is_heading(following)))


def find_retelling(summary: str, statement: str, successor: str = "") -> Span | None:
    """The sentence that retells a statement best, unless it is closer to what replaced that."""
    old = _terms(statement)
    new = _terms(successor)
    found = {span: _terms(summary[slice(*span)]) for span in sentence_spans(summary, lines=True)}
    fitting = [span for span, terms in found.items() if _retells(terms, old) and len(terms & old) > len(terms & new)]
    return max(fitting, key=lambda span: len(found[span] & old), default=None)


def _wording(sentence: str) -> str:
    return " ".join(words_of(_LABEL.sub("", sentence)))


def _terms(sentence: str) -> frozenset[str]:
    return terms_in(_LABEL.sub("", sentence))


def _is_heading(line: str) -> bool:
    return line.endswith(":") and len(line.split()) <= 2


def _retells(sentence: frozenset[str], statement: frozenset[str]) -> bool:
    if any(map(is_number, sentence - statement)) and any(map(is_number, statement - sentence)):
        return False
    return len(sentence & statement) >= _RETOLD * min(len(sentence), len(statement)) > 0
