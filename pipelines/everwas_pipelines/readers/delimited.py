"""CSV and its relatives, as spreadsheets export them and people edit them."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat
from typing import TextIO

from pydantic import JsonValue

from everwas.models.documents import MAX_DOCUMENT_CHARACTERS
from everwas_pipelines.readers.columns import find_columns
from everwas_pipelines.readers.lines import FENCE, Row, numbered_lines
from everwas_pipelines.readers.results import BadRow, Note, RowOptions

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 200
_HEADER_WITHIN = 20
_SEPARATOR_LINE = re.compile(r'(?i)"?sep=(.)"?[,;\t]*$')

# The default of 128 kB is less than many documents, and can only be raised for the whole process.
csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_CHARACTERS + 1))


@dataclass(frozen=True)
class _Cells:
    line: int
    values: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.values))


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    header: _Cells
    skips_rows: bool
    fit: tuple[float, ...]


def delimited_rows(file: TextIO, usual: str, options: RowOptions) -> Iterator[Row | BadRow | Note]:
    """The rows below the header. `usual` is the delimiter that the file's extension suggests."""
    lines = numbered_lines(file)
    sample = list(islice(lines, _SAMPLE_LINES))
    delimiters = usual + _DELIMITERS.replace(usual, "")
    if sample and (declared := _SEPARATOR_LINE.match(sample[0][1])):
        delimiters, sample = declared[1], sample[1:]
    layouts = [layout for delimiter in delimiters if (layout := _layout(sample, delimiter, options))]
    if not layouts:
        yield from (row for row in _split(chain(sample, lines), usual) if isinstance(row, BadRow))
        return
    layout = max(layouts, key=lambda layout: layout.fit)
    header = layout.header
    if layout.skips_rows:
        yield Note(f"line {header.line} is read as the header, and the lines above it are left out")
    names = _names(header.values)
    for cells in _split(chain(sample, lines), layout.delimiter):
        if cells.line > header.line and (isinstance(cells, BadRow) or cells.values != header.values):
            yield cells if isinstance(cells, BadRow) else _row(cells, names)


def _split(lines: Iterable[tuple[int, str]], delimiter: str) -> Iterator[_Cells | BadRow]:
    """Rows that are not empty. After a broken quote, reading starts again on the next line."""
    source = iter(lines)
    again: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(source, None):
            taken.append(line)
            yield line[1]

    while True:
        taken.clear()
        try:
            values = next(csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True), None)
        except csv.Error:
            again.extendleft(reversed(taken[1:]))
            if (values := _loosely_quoted(taken[0][1], delimiter)) is None:
                yield BadRow(taken[0][0], 'a quote is not closed; inside a quoted cell, write " as ""')
                continue
        if values is None:
            return
        cells = _Cells(taken[0][0], [value.strip() for value in values])
        if cells.filled and not (len(values) == 1 and FENCE.fullmatch(values[0])):
            yield cells


def _loosely_quoted(line: str, delimiter: str) -> list[str] | None:
    """A line whose quotes pair up but are padded, escaped by backslashes, or simply part of the text."""
    if len(line) > MAX_DOCUMENT_CHARACTERS:
        return None
    padded = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', line)
    for escape in (None, "\\"):
        try:
            return next(
                csv.reader([padded], delimiter=delimiter, escapechar=escape, skipinitialspace=True, strict=True)
            )
        except csv.Error:
            continue
    return line.split(delimiter) if delimiter == "\t" or line.count('"') % 2 == 0 else None


def _layout(sample: list[tuple[int, str]], delimiter: str, options: RowOptions) -> _Layout | None:
    """Where the header would be with this delimiter, and how well the rows would then fit it."""
    rows = [row for row in _split(sample, delimiter) if isinstance(row, _Cells)]
    if not rows:
        return None
    widths = Counter(len(row.values) for row in rows)
    width = max(widths, key=lambda width: (widths[width] > len(rows) / 4, width))
    top = rows[:_HEADER_WITHIN]
    fullest = max((row.filled for row in top if len(row.values) == width), default=0)
    # Titles and remarks fill fewer cells than the table does, so the header is no later than a full row.
    end = next(index for index, row in enumerate(top) if row.filled >= fullest)
    header = max(top[: end + 1], key=lambda row: _likeness(row, width, options))
    below = [row for row in rows if row.line >= header.line]
    regular = sum(len(row.values) == len(header.values) for row in below) / len(below)
    fit = (
        len(find_columns(header.values, options)),
        regular * (1 if header.filled > 1 else 0.5),
        header.filled,
    )
    return _Layout(delimiter, header, header is not rows[0], fit)


def _likeness(row: _Cells, width: int, options: RowOptions) -> tuple[int, bool, bool]:
    """How much a row looks like a header. `Date: 2024-05-01` above a table has a usual name but is none."""
    wordy = not any(re.fullmatch(r"[\d\W]+|.*:", value) for value in row.values)
    known = len(find_columns(row.values, options))
    wide = row.filled >= max(min(2, width), width - 1 if width <= 4 else width * 0.6)
    return (known if wordy or known > 1 else 0), wide and len(row.values) >= width, wordy and all(row.values[1:])


def _names(header: list[str]) -> list[str]:
    """A name for each column, so that none is lost under another's. An unnamed first one stays empty."""
    names: list[str] = []
    for number, cell in enumerate(header, 1):
        name = " ".join(cell.split()) or (f"column {number}" if names else "")
        names.append(f"{name} {number}" if name in names else name)
    return names


def _row(cells: _Cells, names: list[str]) -> Row | BadRow:
    if any(cells.values[len(names) :]):
        cause = f"{len(cells.values)} cells under a header of {len(names)}; quote cells that hold the delimiter"
        return BadRow(cells.line, cause)
    values: dict[str, JsonValue] = dict(zip(names, chain(cells.values, repeat("")), strict=False))
    # pandas and R number the rows in an unnamed first column, which changes whenever one is inserted.
    if (unnamed := values.pop("", "")) and not str(unnamed).isdigit():
        values = {"column 1": unnamed, **values}
    return Row(cells.line, values)
