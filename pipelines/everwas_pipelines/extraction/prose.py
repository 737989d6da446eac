"""Reduce Markdown to its runs of prose. Inline code, wiki links and emphasis keep their marks."""

import re
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token

_MARKDOWN = MarkdownIt("commonmark", {"maxNesting": 12}).enable(["table", "strikethrough"])
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\xad\u200b\u202a-\u202e\ufeff\ud800-\udfff]")
_CODE_LIKE = re.compile(r"[={}$>]|\w\(|^(?:import|from|pip) ", re.MULTILINE)
_TAG = re.compile(r"<[^<>]{0,500}>")
# markdown-it rescans a paragraph for each unclosed bracket or tag, so paragraphs are read in pieces.
_PIECE = 2000
_WRAPPED_LINE = 55
_BLOCKS = MarkdownIt("commonmark", {"maxNesting": 20}).enable("table").disable("inline")


def paragraphs(text: str) -> Iterator[str]:
    """Yield paragraphs, headings, list items and table cells. Code blocks are left out."""
    references: dict[str, object] = {}
    for block in _BLOCKS.parse(_UNPRINTABLE.sub("", text), references):
        if block.type == "html_block":
            source = _TAG.sub("\n", block.content)
        elif block.type == "inline" or (block.type == "code_block" and not _CODE_LIKE.search(block.content)):
            source = block.content
        else:
            continue
        for piece in _pieces(source):
            for inline in _MARKDOWN.parseInline(piece, references):
                yield from _lines(_plain(inline.children or ()))


def _pieces(source: str) -> Iterator[str]:
    start = 0
    while len(source) - start > _PIECE:
        stop = start + _PIECE
        end = next((at + 1 for gap in (". ", "\n", " ") if (at := source.rfind(gap, start, stop)) > start), stop)
        yield source[start:end]
        start = end
    yield source[start:]


def _plain(tokens: Sequence[Token]) -> str:
    parts = []
    struck = 0
    for token in tokens:
        struck += (token.type == "s_open") - (token.type == "s_close")
        if struck:
            continue
        if token.type in ("text", "text_special"):
            parts.append(token.content)
        elif token.type == "code_inline":
            parts.append(f"`{token.content.replace('`', '')}`")
        elif token.type in ("em_open", "em_close"):
            parts.append("*")
        elif token.type in ("softbreak", "hardbreak") or token.content.startswith("<br"):
            parts.append("\n")
    return "".join(parts)


def _lines(paragraph: str) -> Iterator[str]:
    """Join wrapped lines. A short line is more often a statement of its own, as in chats and notes."""
    run: list[str] = []
    for line in filter(None, map(str.strip, paragraph.split("\n"))):
        if run and len(run[-1]) < _WRAPPED_LINE and not _continues(run[-1], line):
            yield " ".join(run)
            run = []
        run.append(line)
    if run:
        yield " ".join(run)


def _continues(line: str, following: str) -> bool:
    first = following.split(maxsplit=1)[0].rstrip(",.")
    return line.endswith(",") or (first.isalpha() and first.islower())
