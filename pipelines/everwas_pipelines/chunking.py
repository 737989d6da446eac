"""Cut a document into chunks that follow its Markdown structure and fit an embedder's window."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from markdown_it import MarkdownIt

from everwas.errors import InvalidInput
from everwas_pipelines.markdown_blocks import Block, read_blocks
from everwas_pipelines.splitting import Span, landmark, split, trim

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


def chunk(source: str, *, start: int = 0, size: int = 1000) -> list[Chunk]:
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


def windows(text: str, size: int = 1000) -> list[str]:
    """A message or memory in pieces of at most `size` characters, one for each vector. Never empty."""
    _check(size)
    if len(text) <= size:
        return [text]
    return [text[start:end] for start, end in split(text, (0, len(text)), size, prose=True)] or [text[:size]]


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
                section.pieces += split(source, (done, block.start), size, prose=False)
                yield section
                section, done = _Section(block.start), block.start
            above = {level: text for level, text in above.items() if level < block.level}
            above[block.level] = _plain(block.content)
            section.headings = tuple(filter(None, above.values()))
        else:
            section.pieces += _pieces(source, block, (done, block.end), size)
            done = block.end
    section.pieces += split(source, (done, len(source)), size, prose=False)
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
        yield from split(source, (start, end), size, prose=prose, keep_until=block.start)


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
