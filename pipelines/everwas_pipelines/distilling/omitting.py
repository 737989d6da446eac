"""Takes statements out of a summary that retells them."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from everwas_pipelines.distilling.words import terms_in

_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+(?=[^\Wa-z])")
_LABEL = re.compile(r"^(?:- )?(?:[^\W\d][\w ()]{0,30}: )*")
_RETOLD = 0.75


def without(summary: str, statements: Sequence[str], spared: Sequence[str] = ()) -> str:
    """The summary less each sentence that retells one of the statements, and less any heading that is left bare.

    A sentence stays if it is closer to one of those in `spared`.
    """
    if not (gone := [_terms(each) for each in statements]):
        return summary
    others = [_terms(each) for text in spared for each in _SENTENCE_BREAK.split(text)]
    lines = []
    for line in summary.splitlines():
        kept = [each for each in _SENTENCE_BREAK.split(line) if _is_heading(each) or not _retells(each, gone, others)]
        lines += [" ".join(kept)] if kept else []
    pairs = zip_longest(lines, lines[1:], fillvalue=":")
    return "\n".join(line for line, following in pairs if not (_is_heading(line) and _is_heading(following)))


def without_sources(merged: str, sources: Sequence[str], spared: Sequence[str]) -> str:
    """Like `without`, for a text that may hold its sources word for word, whatever their punctuation or script."""
    verdicts = {each.strip(): False for each in sources} | {each.strip(): True for each in spared}
    wordings = "|".join(map(re.escape, sorted(verdicts, key=len, reverse=True)))
    pieces = re.split(rf"(?<!\S)({wordings})(?!\S)", merged)
    kept = (each * verdicts[each] if n % 2 else without(each.strip(), sources, spared) for n, each in enumerate(pieces))
    return " ".join(filter(None, kept))


def _terms(sentence: str) -> frozenset[str]:
    return terms_in(_LABEL.sub("", sentence))


def _is_heading(line: str) -> bool:
    return line.endswith(":") and len(line.split()) <= 2


def _retells(sentence: str, gone: Sequence[frozenset[str]], spared: Sequence[frozenset[str]]) -> bool:
    terms = _terms(sentence)
    if _likeness(terms, spared) > max(_RETOLD, _likeness(terms, gone)):
        return False
    return any((shared := len(terms & each)) and shared >= _RETOLD * min(len(terms), len(each)) for each in gone)


def _likeness(terms: frozenset[str], others: Sequence[frozenset[str]]) -> float:
    return max((len(terms & each) / len(terms | each) for each in others if each), default=0)
