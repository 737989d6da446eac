"""Markdown and plain text, which the service takes as they are."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path, PurePosixPath

from markdown_it import MarkdownIt

from everwas_pipelines.front_matter import read_front_matter
from everwas_pipelines.readers.decoding import detect_encoding, read_text
from everwas_pipelines.readers.results import Result, document

_MARKDOWN = MarkdownIt()
_TITLE_WITHIN = 20_000
_WORDS = {"text", "code_inline", "softbreak"}


def read_plain(path: Path, name: str, source_type: str) -> Iterator[Result]:
    """One document. Its title stays empty if the front matter has one, since a title sent would win."""
    encoding = detect_encoding(path)
    text = read_text(path, encoding)
    yield from encoding.notes()
    front = read_front_matter(text)
    heading = first_heading(text[front.body_start :]) if source_type == "markdown" else ""
    title = "" if front.title else heading or PurePosixPath(name).stem
    yield document(source_id=name, title=title, text=text, source_type=source_type)


def first_heading(markdown: str) -> str:
    """The words of the first heading, without their markup."""
    tokens = _MARKDOWN.parse(markdown[:_TITLE_WITHIN])
    for opening, inline in pairwise(tokens):
        if opening.type == "heading_open":
            words = (part.content or " " for part in inline.children or [] if part.type in _WORDS)
            if heading := "".join(words).strip():
                return heading
    return ""
