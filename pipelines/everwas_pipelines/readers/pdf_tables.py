"""Finds tables among the lines of a PDF page. A cell's place gives its column, so an empty cell stays empty."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from everwas_pipelines.readers.notation import markdown_table
from everwas_pipelines.readers.pdf_lines import Cell, Line

LEADER = re.compile(r" ?(?:\. ?){5,}")
"""The dots between a heading and its page number in a table of contents."""

# How far a table's next line may be below or above the last, as multiples of the type size.
_MAX_DROP = 4
_MAX_RISE = 8
# The share of a table's cells that may span columns. Prose with wide gaps has more.
_MAX_MISFITS = 0.25
_NUMBER = re.compile(r"[-−+(]?[$€£]?\d[\d.,]*[%)]?")


@dataclass
class _Column:
    left: float
    right: float

    def overlaps(self, cell: Cell) -> bool:
        return cell.left < self.right and self.left < cell.right


@dataclass
class _Row:
    lines: list[Line] = field(default_factory=list)
    texts: dict[int, str] = field(default_factory=dict)


def find_tables(lines: list[Line]) -> Iterator[Line | str]:
    """A page's lines, with the Markdown of each table in place of its lines."""
    start = 0
    while start < len(lines):
        block = _block(lines, start)
        table = _table(block)
        yield from [table] if table else block
        start += len(block)


def _block(lines: list[Line], start: int) -> list[Line]:
    """The lines from `start` on that may be one table, or just the first."""
    block = [lines[start]]
    if not _is_tabular(block[0]):
        return block
    widest = block[0]
    for line in lines[start + 1 :]:
        if not _continues(block[-1], line, widest):
            break
        block.append(line)
        widest = max(widest, line, key=lambda line: len(line.cells))
    # A line that only has a first cell is more likely the text after the table.
    while not _is_tabular(block[-1]) and block[-1].left < widest.cells[0].right:
        block.pop()
    return block


def _is_tabular(line: Line) -> bool:
    return line.rule_above is not None or (len(line.cells) > 1 and not LEADER.search(line.text))


def _continues(last: Line, line: Line, widest: Line) -> bool:
    drop = (last.baseline - line.baseline) / line.size
    if last.rule_above is not None or line.rule_above is not None:
        return line.grid == last.grid
    if not -_MAX_RISE < drop < _MAX_DROP or line.size > 1.2 * widest.size:
        return False
    if _is_tabular(line):
        return True
    # One cell alone must keep to one column.
    touched = sum(cell.left < line.right and line.left < cell.right for cell in widest.cells)
    return touched <= 1 and line.left < widest.right + line.size and not LEADER.search(line.text)


def _table(block: list[Line]) -> str:
    """The lines as a Markdown table. Empty if their cells do not line up in columns."""
    is_ruled = block[0].rule_above is not None
    split = [line for line in block if len(line.cells) > 1]
    is_plain = len(split) >= 3 or any(" | " in line.text for line in split)
    if len(block) < 2 or not (is_ruled or (is_plain and 2 * len(split) >= min(len(block), 4))):
        return ""
    columns, misfits = _columns(block)
    if len(columns) < 2 or (not is_ruled and misfits > _MAX_MISFITS * sum(len(line.cells) for line in block)):
        return ""
    rows = _rows(sorted(block, key=lambda line: -round(line.rule_above or 0)), columns)
    return markdown_table(_with_headings_aligned(rows)) if len(rows) > 1 else ""


def _columns(block: list[Line]) -> tuple[list[_Column], int]:
    """The columns from left to right, and how many cells lie across several or share one."""
    columns: list[_Column] = []
    misfits = 0
    # The lines with the most cells come first, as theirs span the fewest columns.
    for line in sorted(block, key=lambda line: -len(line.cells)):
        taken: list[_Column] = []
        for cell in line.cells:
            touched = [column for column in columns if column.overlaps(cell)]
            if not touched:
                columns.append(_Column(cell.left, cell.right))
            elif len(touched) > 1 or touched[0] in taken:
                misfits += 1
            elif line.rule_above is None:
                touched[0].left = min(touched[0].left, cell.left)
                touched[0].right = max(touched[0].right, cell.right)
            else:
                # A ruled cell may span columns that are empty in the lines so far.
                touched[0].left = max(touched[0].left, cell.left)
                touched[0].right = min(touched[0].right, cell.right)
            taken += touched
    return sorted(columns, key=lambda column: column.left), misfits


def _rows(block: list[Line], columns: list[_Column]) -> list[dict[int, str]]:
    """Each row's texts by column. The lines of a wrapped cell are joined."""
    rows: list[_Row] = []
    for line in block:
        row = _Row([line])
        for cell in line.cells:
            number = next((number for number, column in enumerate(columns) if column.overlaps(cell)), 0)
            _add_text(row, number, cell.text)
        while rows and _is_one_row(rows[-1], row):
            earlier = rows.pop()
            earlier.lines += row.lines
            for number, text in row.texts.items():
                _add_text(earlier, number, text)
            row = earlier
        rows.append(row)
    return [row.texts for row in rows]


def _add_text(row: _Row, column: int, text: str) -> None:
    before = row.texts.get(column, "")
    row.texts[column] = before + text if not before or re.search(r"\w-$", before[-2:]) else f"{before} {text}"


def _is_one_row(upper: _Row, lower: _Row) -> bool:
    first = lower.lines[0]
    if first.rule_above is None:
        if max(line.baseline for line in lower.lines) > min(line.baseline for line in upper.lines) - first.size / 2:
            return True  # Drawing has gone back up, for the row's next cell.
        text = first.cells[0].text
        is_close = upper.lines[-1].baseline - first.baseline < 1.3 * first.size
        return is_close and len(lower.texts) == 1 and lower.texts.keys() <= upper.texts.keys() and text[0].islower()
    # Some tables rule off only every few rows. Numbers do not wrap, so a second one in a column starts a row.
    stacked = any(
        _NUMBER.fullmatch(text) and _NUMBER.fullmatch(upper.texts.get(n, "")) for n, text in lower.texts.items()
    )
    return abs(first.rule_above - (upper.lines[0].rule_above or 0)) < 1 and not stacked


def _with_headings_aligned(rows: list[dict[int, str]]) -> list[dict[int, str]]:
    """Move a heading that has nothing below it to the next column if that has none, as over right-aligned numbers."""
    header, *body = rows
    filled = {column for row in body for column in row}
    for column, following in pairwise(sorted(filled | header.keys())):
        if column in header and column not in filled and following not in header:
            header[following] = header.pop(column)
    return rows
