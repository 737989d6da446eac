"""Cut a document into chunks that follow its Markdown structure and fit an embedder's window."""

import math
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from everwas.errors import InvalidInput

# Cut a stretch of text that is too long into pieces of similar length.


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


def split_span(source: str, span: Span, size: int, *, prose: bool, keep_until: int = 0) -> Iterator[Span]:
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


# The block structure of Markdown, with offsets into the source.


# markdown-it needs a kilobyte for each list item, and quadratic time for some paragraphs.
# Parsing a slab at a time bounds both.
_SLAB = 32_000
_NEWLINE = re.compile(r"\r\n?|\n")
_PARSER = MarkdownIt("commonmark").disable(["inline", "text_join"])
# Tables are told by their second row. markdown-it's rule would make tokens for every cell, even absent ones.
_TABLE_RULE = re.compile(r"\n(?=[ \t:-]*+\|)(?=[ \t:|]*+-)[ \t:|-]++(?:\n|\Z)")


@dataclass(slots=True)
class Block:
    """Whole lines of the source. Blank lines and link definitions lie between blocks."""

    kind: str
    """markdown-it's name for it: `heading`, `paragraph`, `fence`, `table`, `list_item` and so on."""
    start: int
    end: int
    content: str = ""
    """Its own text, without the markers of the blocks around it."""
    level: int = 0
    """A heading's level, from 1."""
    children: list["Block"] = field(default_factory=list)


def read_blocks(source: str, start: int = 0, env: dict[str, Any] | None = None) -> Iterator[Block]:
    """The top-level blocks, in order. `env` collects link definitions, as markdown-it keeps them."""
    reach = _SLAB
    while start < len(source):
        newline = _NEWLINE.search(source, start + reach)
        end = newline.end() if newline else len(source)
        blocks = _parse(source[start:end], start, env)
        if end < len(source) and blocks:
            last = blocks[-1]
            if last.start - start > reach // 2:
                end = blocks.pop().start
            elif last.end == end and last.kind in ("fence", "html_block"):
                reach *= 2
                continue
            elif last.kind.endswith("_list") and last.children[-1].start - start > reach // 2:
                end = last.end = last.children.pop().start
        yield from blocks
        start, reach = end, _SLAB


def _parse(slab: str, offset: int, env: dict[str, Any] | None) -> list[Block]:
    lines = [offset, *(offset + newline.end() for newline in _NEWLINE.finditer(slab)), offset + len(slab)]
    open_blocks = [Block("root", offset, lines[-1])]
    for token in _PARSER.parse(slab.removeprefix("\ufeff"), env):
        parent = open_blocks[-1]
        if token.nesting < 0:
            open_blocks.pop()
        elif token.type == "inline":
            parent.content = token.content
            if _TABLE_RULE.search(token.content):
                parent.kind = "table"
        else:
            first, last = (lines[line] for line in token.map) if token.map else (parent.start, parent.end)
            parent.children.append(_block(token, first, last))
            if token.nesting > 0:
                open_blocks.append(parent.children[-1])
    return open_blocks[0].children


def _block(token: Token, start: int, end: int) -> Block:
    kind = token.type.removesuffix("_open")
    return Block(kind, start, end, token.content, int(token.tag[1]) if kind == "heading" else 0)


_KEPT_WHOLE = ("fence", "code_block", "table")
_LONGEST_HEADING = 200
_MARKUP = re.compile(r"[*_`\[<&\\]")
_ONLY_RULES = re.compile(r"\ufeff?\s*+(?:[-*_]\s*+){3,}+")
_INLINE = MarkdownIt("commonmark")


@dataclass(frozen=True, slots=True)
class Chunk:
    """A slice of a document: `text == source[start:end]`."""

    text: str
    headings: tuple[str, ...]
    """The headings above it as plain text, outermost first."""
    start: int
    end: int


@dataclass(slots=True)
class _Section:
    start: int
    headings: tuple[str, ...] = ()
    pieces: list[Span] = field(default_factory=list)


def chunk_markdown(source: str, *, start: int = 0, size: int = 1000) -> list[Chunk]:
    """Chunks that hold all the non-blank text from `start` on, in order.

    None has more than `size` characters, but for a code block, a table or a horizontal rule that fits nowhere
    else, with which it may have twice as many.
    """
    _check(size)
    chunks = [
        Chunk(source[first:last], section.headings, first, last)
        for section in _sections(source, start, size)
        for first, last in _pack(source, section.pieces, size)
    ]
    return _join_rules(source, _join_rules(source, chunks, size), 2 * size)


def split_text(text: str, size: int = 1000) -> list[str]:
    """A message or memory in pieces of at most `size` characters, one for each vector. Never empty."""
    _check(size)
    if len(text) <= size:
        return [text]
    return [text[start:end] for start, end in split_span(text, (0, len(text)), size, prose=True)] or [text[:size]]


def _check(size: int) -> None:
    if size < 1:
        raise InvalidInput(f"The chunk size is {size}. Give a positive number of characters.")


def _join_rules(source: str, chunks: list[Chunk], limit: int) -> list[Chunk]:
    """A horizontal rule says nothing by itself, so it joins the chunk before it, or else the one after."""
    joined: list[Chunk] = []
    for each in chunks:
        if joined and each.end - (last := joined[-1]).start <= limit:
            leads = _ONLY_RULES.fullmatch(last.text)
            if leads or _ONLY_RULES.fullmatch(each.text):
                joined[-1] = Chunk(
                    source[last.start : each.end], (each if leads else last).headings, last.start, each.end
                )
                continue
        joined.append(each)
    return joined


def _sections(source: str, start: int, size: int) -> Iterator[_Section]:
    """Each run of headings with the text under it, in pieces that are small enough."""
    section, done = _Section(start), start
    above: dict[int, str] = {}
    for block in _with_gaps(source, start):
        if block.kind == "heading" and len(block.content) <= 2 * _LONGEST_HEADING:
            if section.pieces:
                yield section
                section = _Section(block.start)
            elif block.end - done > size // 2:
                section.pieces += split_span(source, (done, block.start), size, prose=False)
                yield section
                section, done = _Section(block.start), block.start
            above = {level: text for level, text in above.items() if level < block.level}
            above[block.level] = _plain(block.content)
            section.headings = tuple(filter(None, above.values()))
        else:
            section.pieces += _pieces(source, block, (done, block.end), size)
            done = block.end
    section.pieces += split_span(source, (done, len(source)), size, prose=False)
    yield section


def _with_gaps(source: str, start: int) -> Iterator[Block]:
    """The blocks, and as blocks too any text between them, such as link definitions."""
    for block in read_blocks(source, start):
        if source[start : block.start].strip():
            yield Block("gap", start, block.start)
        if source[block.start : block.end].strip():
            yield block
        start = block.end
    if source[start:].strip():
        yield Block("gap", start, len(source))


def _plain(heading: str) -> str:
    if _MARKUP.search(heading):
        tokens = _INLINE.parseInline(heading.replace("\n", " "))[0].children or []
        heading = "".join(token.content for token in tokens if token.type in ("text", "code_inline"))
    return " ".join(heading.split())[:_LONGEST_HEADING]


def _pieces(source: str, block: Block, span: Span, size: int) -> Iterator[Span]:
    """Cut a span that holds the block, and perhaps headings before it, no further than it must be."""
    start, end = trim(source, *span)
    if end - start <= (2 * size if block.kind in _KEPT_WHOLE else size):
        if start < end:
            yield start, end
    elif block.children:
        cuts = [span[0], *(child.start for child in block.children[1:]), span[1]]
        for child, part in zip(block.children, pairwise(cuts), strict=True):
            yield from _pieces(source, child, part, size)
    else:
        prose = block.kind in ("paragraph", "heading", "html_block")
        yield from split_span(source, (start, end), size, prose=prose, keep_until=block.start)


def _pack(source: str, pieces: Sequence[Span], size: int) -> Iterator[Span]:
    """Join neighbours while they fit.

    Filling chunks from the left would let one edit shift every later cut. Joining in an order that the
    text decides keeps its effect nearby.
    """
    # For a piece at either end of a joined run, the piece at the run's other end.
    other_end = list(range(len(pieces)))
    for right in sorted(range(1, len(pieces)), key=lambda index: landmark(source, pieces[index][0])):
        first, last = other_end[right - 1], other_end[right]
        if pieces[last][1] - pieces[first][0] <= size:
            other_end[first], other_end[last] = last, first
    first = 0
    while first < len(pieces):
        yield pieces[first][0], pieces[other_end[first]][1]
        first = other_end[first] + 1
