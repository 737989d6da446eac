"""Markdown and plain text, which are stored as they are."""

from itertools import pairwise
from typing import BinaryIO

from markdown_it import MarkdownIt

from everwas_pipelines.front_matter import read_front_matter
from everwas_pipelines.readers.decoding import decode_file
from everwas_pipelines.readers.results import Content

_MARKDOWN = MarkdownIt()
_TITLE_WITHIN = 20_000
_WORD_TOKENS = {"text", "code_inline", "softbreak"}


def read_plain(file: BinaryIO) -> Content:
    text, notes = decode_file(file)
    return Content(text, title=None if read_front_matter(text).title else "", notes=notes)


def read_markdown(file: BinaryIO) -> Content:
    text, notes = decode_file(file)
    front = read_front_matter(text)
    return Content(text, title=None if front.title else first_heading(text[front.body_start :]), notes=notes)


def first_heading(markdown: str) -> str:
    """The words of the first heading, without their markup."""
    tokens = _MARKDOWN.parse(markdown[:_TITLE_WITHIN])
    for opening, inline in pairwise(tokens):
        if opening.type == "heading_open":
            words = (part.content or " " for part in inline.children or [] if part.type in _WORD_TOKENS)
            heading = "".join(words).strip()
            if heading:
                return heading
    return ""
