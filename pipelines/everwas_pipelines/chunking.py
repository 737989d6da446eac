"""Cut a document into chunks that follow its Markdown structure and fit an embedder's window.

`chunk_markdown` reads the blocks, groups them into sections under their headings, splits the blocks that are too long
and packs short neighbours together. Wherever there is a choice of cuts, the text next to them decides, so an edit
changes only the chunks around it and the others keep their vectors.
"""

import math
import re
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from everwas.errors import InvalidInput
from everwas_pipelines.text.sentences import Span, has_final_stop, sentence_spans

# Each of these ends where the next piece may begin.
_BLANK_LINE = re.compile(r"(?:\n[ \t]*\r?\n|\r\r(?!\n))")
_NEWLINE = re.compile(r"\r\n?|\n")
_SPACE = re.compile(r"\s(?=\S)")
_DEEPEST_INDENT = 32

# markdown-it needs a kilobyte for each list item, and quadratic time for some paragraphs.
# Parsing this many characters at a time bounds both.
_PARSED_AT_ONCE = 32_000
_BLOCK_PARSER = MarkdownIt("commonmark").disable(["inline", "text_join"])
_INLINE_PARSER = MarkdownIt("commonmark")
# Tables are told by their second row. markdown-it's rule would make tokens for every cell, even absent ones.
_TABLE_RULE = re.compile(r"\n(?=[ \t:-]*+\|)(?=[ \t:|]*+-)[ \t:|-]++(?:\n|\Z)")
_INLINE_MARKUP = re.compile(r"[*_`\[<&\\]")
_ONLY_RULES = re.compile(r"\ufeff?\s*+(?:[-*_]\s*+){3,}+")

_KEPT_WHOLE = ("fence", "code_block", "table")
_PROSE = ("paragraph", "heading", "html_block")
_LONGEST_HEADING = 200


@dataclass(frozen=True, slots=True)
class Chunk:
    """A slice of a document: `text == source[start:end]`."""

    text: str
    headings: tuple[str, ...]
    """The headings above it as plain text, outermost first."""
    start: int
    end: int


@dataclass(slots=True)
class Block:
    """A Markdown block, as whole lines of the source. Blank lines and link definitions lie between blocks."""

    kind: str
    """markdown-it's name for it: `heading`, `paragraph`, `fence`, `table`, `list_item` and so on."""
    start: int
    end: int
    content: str = ""
    """Its own text, without the markers of the blocks around it."""
    level: int = 0
    """A heading's level, from 1."""
    children: list["Block"] = field(default_factory=list)


def chunk_markdown(source: str, *, start: int = 0, size: int = 1000) -> list[Chunk]:
    """Chunks that hold all the non-blank text from `start` on, in order.

    None has more than `size` characters, but for a code block, a table or a horizontal rule that fits nowhere
    else, with which it may have twice as many.
    """
    _check_size(size)
    chunks = [
        Chunk(source[first:last], section.headings, first, last)
        for section in _sections(source, start, size)
        for first, last in _pack(source, section.pieces, size)
    ]
    chunks = _join_rules(source, chunks, size)
    return _join_rules(source, chunks, 2 * size)


def split_text(text: str, size: int = 1000) -> list[str]:
    """Plain text in pieces of at most `size` characters, such as one for each vector of a message. Never empty."""
    _check_size(size)
    if len(text) <= size:
        return [text]
    return [text[start:end] for start, end in split_span(text, (0, len(text)), size, prose=True)] or [text[:size]]


def split_span(source: str, span: Span, size: int, *, prose: bool, keep_until: int = 0) -> Iterator[Span]:
    """Yield pieces of similar length, of at most `size` characters. The first reaches beyond `keep_until` if it can.

    Prose is cut between sentences, and a short sentence before a cut is repeated after it.
    Anything else is cut between lines.
    """
    start, end = span
    sentence_cuts = _sentence_cuts(source, span) if prose else []
    while end - start > size:
        cut = _choose_cut(source, (start, end), size, sentence_cuts, keep_until)
        if piece := _trim(source, start, cut):
            yield piece
        repeated = _between(sentence_cuts, max(start, cut - size // 5) + 1, cut)
        start = repeated[-2] if len(repeated) > 1 and repeated[-1] == cut else cut
    if piece := _trim(source, start, end):
        yield piece


def read_blocks(source: str, start: int = 0, env: dict[str, Any] | None = None) -> Iterator[Block]:
    """Yield the top-level blocks, in order. `env` collects link definitions, as markdown-it keeps them."""
    reach = _PARSED_AT_ONCE
    while start < len(source):
        newline = _NEWLINE.search(source, start + reach)
        end = newline.end() if newline else len(source)
        blocks = _parse_blocks(source[start:end], start, env)
        # The last block may go on beyond this part, so it is left to the next where that still makes progress.
        if end < len(source) and blocks:
            last = blocks[-1]
            if last.start - start > reach // 2:
                end = blocks.pop().start
            elif last.end == end and last.kind in ("fence", "html_block"):
                reach *= 2
                continue
            elif last.kind.endswith("_list") and last.children[-1].start - start > reach // 2:
                end = last.children.pop().start
                last.end = end
        yield from blocks
        start = end
        reach = _PARSED_AT_ONCE


def _check_size(size: int) -> None:
    if size < 1:
        raise InvalidInput(f"The chunk size is {size}. Give a positive number of characters.")


# Blocks


def _parse_blocks(part: str, offset: int, env: dict[str, Any] | None) -> list[Block]:
    """The top-level blocks of a part of the source that begins at `offset`."""
    line_starts = [offset, *(offset + newline.end() for newline in _NEWLINE.finditer(part)), offset + len(part)]
    open_blocks = [Block("root", offset, line_starts[-1])]
    for token in _BLOCK_PARSER.parse(part.removeprefix("\ufeff"), env):
        parent = open_blocks[-1]
        if token.nesting < 0:
            open_blocks.pop()
        elif token.type == "inline":
            parent.content = token.content
            if _TABLE_RULE.search(token.content):
                parent.kind = "table"
        else:
            start, end = (line_starts[line] for line in token.map) if token.map else (parent.start, parent.end)
            parent.children.append(_new_block(token, start, end))
            if token.nesting > 0:
                open_blocks.append(parent.children[-1])
    return open_blocks[0].children


def _new_block(token: Token, start: int, end: int) -> Block:
    kind = token.type.removesuffix("_open")
    level = int(token.tag[1]) if kind == "heading" else 0
    return Block(kind, start, end, token.content, level)


def _blocks_and_gaps(source: str, start: int) -> Iterator[Block]:
    """The blocks, and as blocks too any text between them, such as link definitions."""
    for block in read_blocks(source, start):
        if source[start : block.start].strip():
            yield Block("gap", start, block.start)
        if source[block.start : block.end].strip():
            yield block
        start = block.end
    if source[start:].strip():
        yield Block("gap", start, len(source))


# Sections


@dataclass(slots=True)
class _Section:
    """A run of headings and the text under it, in pieces that are small enough."""

    headings: tuple[str, ...] = ()
    pieces: list[Span] = field(default_factory=list)


def _sections(source: str, start: int, size: int) -> Iterator[_Section]:
    section = _Section()
    headings: dict[int, str] = {}
    # Where the text begins that is in no piece yet. Headings wait there for the block that follows them.
    pending = start
    for block in _blocks_and_gaps(source, start):
        if block.kind != "heading" or len(block.content) > 2 * _LONGEST_HEADING:
            section.pieces += _block_pieces(source, block, (pending, block.end), size)
            pending = block.end
            continue
        if section.pieces:
            yield section
            section = _Section()
        elif block.end - pending > size // 2:
            section.pieces += split_span(source, (pending, block.start), size, prose=False)
            yield section
            section = _Section()
            pending = block.start
        headings = {level: text for level, text in headings.items() if level < block.level}
        headings[block.level] = _plain_heading(block.content)
        section.headings = tuple(filter(None, headings.values()))
    section.pieces += split_span(source, (pending, len(source)), size, prose=False)
    yield section


def _plain_heading(heading: str) -> str:
    if _INLINE_MARKUP.search(heading):
        tokens = _INLINE_PARSER.parseInline(heading.replace("\n", " "))[0].children or []
        heading = "".join(token.content for token in tokens if token.type in ("text", "code_inline"))
    return " ".join(heading.split())[:_LONGEST_HEADING]


def _block_pieces(source: str, block: Block, span: Span, size: int) -> Iterator[Span]:
    """Cut a span that holds the block, and perhaps headings before it, no further than it must be."""
    trimmed = _trim(source, *span)
    if not trimmed:
        return
    limit = 2 * size if block.kind in _KEPT_WHOLE else size
    if trimmed[1] - trimmed[0] <= limit:
        yield trimmed
    elif block.children:
        cuts = [span[0], *(child.start for child in block.children[1:]), span[1]]
        for child, part in zip(block.children, pairwise(cuts), strict=True):
            yield from _block_pieces(source, child, part, size)
    else:
        yield from split_span(source, trimmed, size, prose=block.kind in _PROSE, keep_until=block.start)


def _pack(source: str, pieces: Sequence[Span], size: int) -> Iterator[Span]:
    """Join neighbours while they fit.

    Filling chunks from the left would let one edit shift every later cut. Joining in an order that the
    text decides keeps its effect nearby.
    """
    # For a piece at either end of a joined run, the piece at the run's other end.
    other_end = list(range(len(pieces)))
    for right in sorted(range(1, len(pieces)), key=lambda index: _cut_rank(source, pieces[index][0])):
        first = other_end[right - 1]
        last = other_end[right]
        if pieces[last][1] - pieces[first][0] <= size:
            other_end[first] = last
            other_end[last] = first
    first = 0
    while first < len(pieces):
        yield pieces[first][0], pieces[other_end[first]][1]
        first = other_end[first] + 1


def _join_rules(source: str, chunks: list[Chunk], limit: int) -> list[Chunk]:
    """A horizontal rule says nothing by itself, so it joins the chunk before it, or else the one after."""
    joined = chunks[:1]
    for chunk in chunks[1:]:
        previous = joined[-1]
        fits = chunk.end - previous.start <= limit
        if fits and _ONLY_RULES.fullmatch(previous.text):
            headings = chunk.headings
        elif fits and _ONLY_RULES.fullmatch(chunk.text):
            headings = previous.headings
        else:
            joined.append(chunk)
            continue
        joined[-1] = Chunk(source[previous.start : chunk.end], headings, previous.start, chunk.end)
    return joined


# Cuts


def _sentence_cuts(source: str, span: Span) -> list[int]:
    """Where a sentence begins after a final stop. A line without one, as in a list, makes a worse cut."""
    text = source[span[0] : span[1]]
    return [
        span[0] + next_start
        for (start, end), (next_start, _) in pairwise(sentence_spans(text))
        if has_final_stop(text[start:end])
    ]


def _choose_cut(source: str, span: Span, size: int, sentence_cuts: list[int], keep_until: int) -> int:
    """Where the span's first piece ends: at a blank line if possible, or else at a sentence, a line or a word."""
    start, end = span
    far_from_end = end - start > 4 * size
    piece_count = math.ceil((end - start) / (0.9 * size))
    even = start + (end - start) // piece_count
    shortest = size // 2 if far_from_end else size // 3
    highest = min(start + size, end - size // 4)
    lowest = min(max(start + shortest, keep_until + 1, start + 1), highest)

    def after(pattern: re.Pattern[str]) -> list[int]:
        matches = pattern.finditer(source, max(start, lowest - 8), highest + 1)
        return [match.end() for match in matches if lowest <= match.end() <= highest]

    cuts = after(_BLANK_LINE) or _between(sentence_cuts, lowest, highest) or after(_NEWLINE) or after(_SPACE)
    if far_from_end:
        # Here the text itself picks the cut, so that cuts fall back into step after an edit.
        return min(cuts, key=lambda cut: (_cut_rank(source, cut), -cut), default=highest)
    return min(cuts, key=lambda cut: abs(cut - even), default=min(max(even, lowest), highest))


def _between(positions: list[int], lowest: int, highest: int) -> list[int]:
    return positions[bisect_left(positions, lowest) : bisect_right(positions, highest)]


def _cut_rank(source: str, position: int) -> int:
    """A rank for a possible cut that depends only on the text after it, so that edits elsewhere keep it."""
    return zlib.crc32(source[position : position + 24].encode(errors="replace"))


def _trim(source: str, start: int, end: int) -> Span | None:
    """The span without the white space around it, or None if it is blank. Its first line keeps a usual indentation."""
    text = source[start:end].rstrip()
    if not text:
        return None
    first_letter = len(text) - len(text.lstrip())
    first_line = max(text.rfind("\n", 0, first_letter), text.rfind("\r", 0, first_letter)) + 1
    begins_line = start + first_line == 0 or source[start + first_line - 1] in "\r\n"
    indented = begins_line and first_letter - first_line <= _DEEPEST_INDENT
    return start + (first_line if indented else first_letter), start + len(text)
