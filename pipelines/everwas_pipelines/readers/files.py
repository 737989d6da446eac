"""Which reader a file gets. The heavy ones are imported when first needed."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from everwas.errors import InvalidInput
from everwas_pipelines.readers.results import Result, RowOptions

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
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".tsv": "tsv",
}

# Raise this when a reader's output changes, so that files stored by the older one are read again.
READERS_VERSION = 2


def source_type(name: str) -> str | None:
    """The kind of file that this name stands for, or None if no reader takes it."""
    return SOURCE_TYPES.get(PurePosixPath(name).suffix.lower())


def has_rows(name: str) -> bool:
    """Whether the file holds one document a row, rather than being one document."""
    return source_type(name) in {"jsonl", "csv", "tsv"}


def read_file(path: Path, name: str, options: RowOptions | None = None) -> Iterator[Result]:
    """The file's documents, its bad rows, and notes on how it was read. `name` makes their source ids.

    Raises `InvalidInput` with the cause, perhaps after some rows, if the file cannot be read.
    """
    try:
        yield from _results(path, name, options or RowOptions())
    except OSError as error:
        raise InvalidInput(f"it cannot be read ({error.strerror or error})") from None


def _results(path: Path, name: str, options: RowOptions) -> Iterator[Result]:
    kind = source_type(name)
    if kind is None:
        raise InvalidInput(f"this type of file is not supported; use one of {' '.join(SOURCE_TYPES)}")
    if has_rows(name):
        from everwas_pipelines.readers.rows import read_rows

        return read_rows(path, name, kind, options)
    if kind == "html":
        from everwas_pipelines.readers.html import read_html

        return read_html(path, name)
    if kind == "pdf":
        from everwas_pipelines.readers.pdf import read_pdf

        return read_pdf(path, name)
    if kind == "docx":
        from everwas_pipelines.readers.docx import read_docx

        return read_docx(path, name)
    from everwas_pipelines.readers.text import read_plain

    return read_plain(path, name, kind)
