"""Takes statements out of a summary that retells them."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from everwas_pipelines.distilling.words import terms_in

_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+(?=[^\Wa-z])")
_LABEL = re.compile(r"^(?:- )?(?:[^\W\d][\w ()]{0,30}: )*")
_RETOLD = 0.75


def without(summary: str, statements: Sequence[str]) -> str:
    """The summary less each sentence that retells one of the statements, and less any heading that is left bare."""
    if not (gone := [_terms(each) for each in statements]):
        return summary
    lines = []
    for line in summary.splitlines():
        kept = [each for each in _SENTENCE_BREAK.split(line) if _is_heading(each) or not _retells(each, gone)]
        lines += [" ".join(kept)] if kept else []
    pairs = zip_longest(lines, lines[1:], fillvalue=":")
    return "\n".join(line for line, following in pairs if not (_is_heading(line) and _is_heading(following)))


def _terms(sentence: str) -> frozenset[str]:
    return terms_in(_LABEL.sub("", sentence))


def _is_heading(line: str) -> bool:
    return line.endswith(":") and len(line.split()) <= 2


def _retells(sentence: str, gone: Sequence[frozenset[str]]) -> bool:
    terms = _terms(sentence)
    return any((shared := len(terms & each)) and shared >= _RETOLD * min(len(terms), len(each)) for each in gone)
