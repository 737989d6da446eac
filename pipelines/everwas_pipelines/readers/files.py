"""Picks the reader for a file.

To add a format, write a function from an open file to `Content`, and name it in `SOURCE_TYPES` and `_READERS`.
"""

import pkgutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from everwas.errors import InvalidInput
from everwas_pipelines.document_header import read_header
from everwas_pipelines.readers.results import Content, Result, RowOptions

READERS_VERSION = 3
"""Part of each file's checksum. Raise it when a reader's output changes, so that stored files are read again."""

SOURCE_TYPES = {
    ".md": "markdown",
    ".markdown": "markdown",
    ".mdx": "markdown",
    ".txt": "text",
    ".rst": "text",
    ".html": "html",
    ".htm": "html",
    ".xhtml": "html",
    ".pdf": "pdf",
    ".docx": "docx",
    ".pptx": "pptx",
    ".epub": "epub",
    ".ipynb": "ipynb",
    ".eml": "eml",
    ".mbox": "mbox",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".xlsb": "xlsx",
    ".xls": "xls",
    ".ods": "ods",
}

# The readers of files that are one document. They are named, not imported, as their libraries are slow to load.
_READERS = {
    "markdown": "text:read_markdown",
    "text": "text:read_plain",
    "html": "html:read_html",
    "pdf": "pdf:read_pdf",
    "docx": "office:read_office",
    "pptx": "office:read_office",
    "epub": "epub:read_epub",
    "ipynb": "notebook:read_notebook",
    "eml": "mail:read_eml",
}
_NEWER_FORMATS = {".doc": ".docx", ".rtf": ".docx", ".odt": ".docx", ".ppt": ".pptx", ".odp": ".pptx", ".msg": ".eml"}


def source_type(name: str) -> str | None:
    """The kind of file that this name stands for, or None if no reader takes it."""
    return SOURCE_TYPES.get(PurePosixPath(name).suffix.lower())


def has_rows(name: str) -> bool:
    """Whether the file holds many documents, such as rows or mails, which are named `name#id`."""
    kind = source_type(name)
    return kind is not None and kind not in _READERS


def read_file(path: Path, name: str, options: RowOptions | None = None) -> Iterator[Result]:
    """The file's documents, its bad rows, and notes on how it was read. `name` makes their source ids.

    Raises `InvalidInput` with the cause, perhaps after some rows, if the file cannot be read.
    """
    kind = source_type(name)
    if kind is None:
        raise InvalidInput(f"this type of file is not supported; {_remedy(name)}")
    try:
        if kind in _READERS:
            with path.open("rb") as file:
                content = read_content(file, kind)
            if content.date and kind != "eml":
                # A file's properties often have its template's date, so the one that it states comes first.
                content.date = read_header(content.text, {}, "", name).date or content.date
            yield from content.notes
            yield content.as_document(name, kind)
        elif kind == "mbox":
            yield from pkgutil.resolve_name(f"{__package__}.mail:read_mbox")(path, name)
        else:
            yield from pkgutil.resolve_name(f"{__package__}.rows:read_rows")(path, name, kind, options or RowOptions())
    except OSError as error:
        raise InvalidInput(f"it cannot be read ({error.strerror or error})") from None


def read_content(file: BinaryIO, kind: str) -> Content:
    """Read an open file of a source type that is one document."""
    content: Content = pkgutil.resolve_name(f"{__package__}.{_READERS[kind]}")(file)
    return content


def _remedy(name: str) -> str:
    newer = _NEWER_FORMATS.get(PurePosixPath(name).suffix.lower())
    return f"save it as {newer}" if newer else f"use one of {' '.join(SOURCE_TYPES)}"
