"""The block structure of Markdown, with offsets into the source."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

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
