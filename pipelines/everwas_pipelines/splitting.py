"""Cut a stretch of text that is too long into pieces of similar length."""

import math
import re
import zlib
from collections.abc import Iterator

Span = tuple[int, int]

# Each pattern ends where the next piece may begin.
_BLANK_LINE = re.compile(r"(?:\n[ \t]*\r?\n|\r\r(?!\n))")
_LINE = re.compile(r"\r\n?|\n")
_WORD = re.compile(r"\s(?=\S)")
_SENTENCE = re.compile(
    r"""
    (?: [!?…] | \. (?<!\b\w\.) (?<!\b\d\d\.) (?<!\b(?:Mr|Ms|Dr|St|vs|Nr|No|ca|Jr)\.)
                   (?<!\b(?:Mrs|bzw|vgl|Fig|Inc)\.) (?<!\bProf\.) )
    ["'”’“»«)\]*_]{0,3} \s++ (?=\S)
    | [。！？।] [」』”）]? \s*+
    """,
    re.VERBOSE,
)
_PROSE = (_BLANK_LINE, _SENTENCE, _LINE, _WORD)
_LINES = (_BLANK_LINE, _LINE, _WORD)


def trim(source: str, start: int, end: int) -> Span:
    """The span without the white space around it. The first line keeps an indentation of usual depth."""
    text = source[start:end].rstrip()
    blank = len(text) - len(text.lstrip())
    line = max(text.rfind("\n", 0, blank), text.rfind("\r", 0, blank)) + 1
    indented = blank - line <= 32 and (start + line == 0 or source[start + line - 1] in "\r\n")
    return start + (line if indented else blank), start + len(text)


def landmark(source: str, position: int) -> int:
    """A rank for a possible cut that depends only on the text after it, so that edits elsewhere keep it."""
    return zlib.crc32(source[position : position + 24].encode(errors="replace"))


def split(source: str, span: Span, size: int, *, prose: bool, keep_until: int = 0) -> Iterator[Span]:
    """Pieces of at most `size` characters. The first reaches beyond `keep_until` if it can.

    Prose is cut between sentences, and a short sentence before a cut is repeated after it.
    Anything else is cut between lines.
    """
    start, end = span
    while end - start > size:
        cut = _cut(source, (start, end), size, _PROSE if prose else _LINES, keep_until)
        piece = trim(source, start, cut)
        if piece[0] < piece[1]:
            yield piece
        start = _repeated_from(source, start, cut, size) if prose else cut
    piece = trim(source, start, end)
    if piece[0] < piece[1]:
        yield piece


def _cut(source: str, span: Span, size: int, patterns: tuple[re.Pattern[str], ...], keep_until: int) -> int:
    start, end = span
    # Far from the end the text itself picks the cut, so that cuts fall back into step after an edit.
    far = end - start > 4 * size
    even = start + (end - start) // math.ceil((end - start) / (0.9 * size))
    highest = min(start + size, end - size // 4)
    lowest = min(max(start + (size // 2 if far else size // 3), keep_until + 1, start + 1), highest)
    for pattern in patterns:
        found = pattern.finditer(source, max(start, lowest - 8), highest + 1)
        if cuts := [match.end() for match in found if lowest <= match.end() <= highest]:
            return min(cuts, key=lambda cut: (landmark(source, cut), -cut) if far else (abs(cut - even), 0))
    return highest if far else min(max(even, lowest), highest)


def _repeated_from(source: str, start: int, cut: int, size: int) -> int:
    found = _SENTENCE.finditer(source, max(start, cut - size // 5), cut + 1)
    ends = [match.end() for match in found]
    return ends[-2] if len(ends) > 1 and ends[-1] == cut else cut
