"""Finds tables among the lines of a PDF. A cell's place gives its column, so an empty cell stays empty."""

import re
from dataclasses import dataclass, field
from itertools import islice

from everwas_pipelines.readers.notation import markdown_table
from everwas_pipelines.readers.pdf_lines import Cell, Line

LEADER = re.compile(r" ?(?:\. ?){5,}")
"""The dots between a heading and its page number in a table of contents."""

# How far a table's next line may be below or above the last, as multiples of the type size.
_MAX_DROP = 4
_MAX_RISE = 8
# The share of a table's cells that may span columns. Prose with wide gaps has more.
_MAX_MISFITS = 0.25
_NUMBERS = re.compile(r"[-−+($€£\d.,%) ]+")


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


@dataclass
class Table:
    """A table's columns, and each row's texts by column."""

    columns: list[_Column]
    rows: list[dict[int, str]]

    def markdown(self) -> str:
        return markdown_table(_with_headings_aligned(self.rows))

    def carry_on(self, block: list[Line]) -> bool:
        """Add the first lines of the next page, less a repeated header, if each of their cells is in one column."""
        fits = all(sum(column.overlaps(cell) for column in self.columns) == 1 for line in block for cell in line.cells)
        if not fits or not _is_tabular(block[0]):
            return False
        rows = _rows(block, self.columns)
        self.rows += rows[1:] if rows[0] == self.rows[0] else rows
        return True


def find_tables(pages: list[list[Line]]) -> list[Line | Table]:
    """The lines of all pages, with each table in place of its lines."""
    items: list[Line | Table] = []
    for lines in pages:
        start = 0
        while start < len(lines):
            block = _block(lines, start)
            previous = items[-1] if items and start == 0 else None
            if not (isinstance(previous, Table) and previous.carry_on(block)):
                table = _table(block)
                items += [table] if table else block
            start += len(block)
    return items


def _block(lines: list[Line], start: int) -> list[Line]:
    """The lines from `start` on that may be one table, or just the first."""
    first = lines[start]
    # A page's running head has two cells too.
    is_numbered = len(first.cells) == 2 and any(cell.text.isdigit() for cell in first.cells)
    if not _is_tabular(first) or (start == 0 and is_numbered and not all(map(_is_tabular, lines[:2]))):
        return [first]
    block = [first]
    widest = first
    lowest = first.baseline
    pitch = 0.0
    for line in islice(lines, start + 1, None):
        drop = (lowest - line.baseline) / line.size
        if line.grid != first.grid or (line.grid is None and not _continues(line, widest, drop, pitch)):
            break
        block.append(line)
        widest = max(widest, line, key=lambda line: len(line.cells))
        lowest = min(lowest, line.baseline)
        pitch = max(pitch, drop)
    # A last line that has only a first cell is more likely the text after the table.
    while not _is_tabular(block[-1]) and block[-1].left < widest.cells[0].right:
        block.pop()
    return block


def _is_tabular(line: Line) -> bool:
    return line.grid is not None or (len(line.cells) > 1 and not LEADER.search(line.text))


def _continues(line: Line, widest: Line, drop: float, pitch: float) -> bool:
    """Whether a line carries on a table without rules, whose lines have so far been at most `pitch` apart."""
    if not -_MAX_RISE < drop < _MAX_DROP or line.size > 1.2 * widest.size or LEADER.search(line.text):
        return False
    if _is_tabular(line):
        return pitch < 1 or drop < 2 * pitch
    # One cell alone must keep to one column, and to the table's spacing.
    touched = sum(cell.left < line.right and line.left < cell.right for cell in widest.cells)
    return touched <= 1 and line.left < widest.right + line.size and (pitch < 1 or drop < 1.2 * pitch)


def _table(block: list[Line]) -> Table | None:
    """The lines as a table, if their cells line up in columns."""
    is_ruled = block[0].grid is not None
    split = [line for line in block if len(line.cells) > 1]
    # Justified prose has a stretched space here and there, but few wide gaps.
    has_gaps = len(split) >= 3 or (len(split) == 2 and any(" | " in line.text for line in split))
    if len(block) < 2 or not (is_ruled or has_gaps):
        return None
    columns, misfits = _columns(block)
    if len(columns) < 2 or (not is_ruled and misfits > _MAX_MISFITS * sum(len(line.cells) for line in block)):
        return None
    rows = _rows(block, columns)
    return Table(columns, rows) if len(rows) > 1 else None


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
    # A ruled table may be drawn column by column.
    for line in sorted(block, key=lambda line: -round(line.rule_above or 0)):
        row = _Row([line])
        for cell in line.cells:
            number = next((number for number, column in enumerate(columns) if column.overlaps(cell)), 0)
            _add_text(row, number, cell.text)
        while rows and _is_one_row(rows, row):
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


def _is_one_row(earlier: list[_Row], lower: _Row) -> bool:
    """Whether a row and the last of the earlier ones are parts of one, whose cells wrap."""
    upper = earlier[-1]
    if lower.lines[0].grid is None:
        return _goes_back_up(upper, lower) or _continues_words(upper, lower)
    if not _share_rule(upper, lower) or _starts_row(upper, lower):
        return False
    # Where rules have left two rows unparted, they say nothing about the third.
    rules_part_rows = len(earlier) < 2 or not _share_rule(earlier[-2], upper)
    return rules_part_rows or _goes_back_up(upper, lower) or _continues_words(upper, lower)


def _share_rule(upper: _Row, lower: _Row) -> bool:
    return abs((upper.lines[0].rule_above or 0) - (lower.lines[0].rule_above or 0)) < 1


def _starts_row(upper: _Row, lower: _Row) -> bool:
    """Whether a row starts though no rule shows it: drawing is back at the left, or a number stands below another."""
    first = min(lower.texts)
    if first in upper.texts and first < max(upper.texts) and not lower.texts[first][0].islower():
        return True
    numbers = [column for column, text in lower.texts.items() if _NUMBERS.fullmatch(text)]
    return any(_NUMBERS.fullmatch(upper.texts.get(column, "")) for column in numbers)


def _goes_back_up(upper: _Row, lower: _Row) -> bool:
    """After the last line of a wrapped cell, drawing returns to the top of the row for the next cell."""
    highest = max(line.baseline for line in lower.lines)
    return highest > min(line.baseline for line in upper.lines) - lower.lines[0].size / 2


def _continues_words(upper: _Row, lower: _Row) -> bool:
    """Whether one column's words run on from a row into the next, and one of the two holds nothing else."""
    shared = upper.texts.keys() & lower.texts.keys()
    if len(shared) != 1 or min(len(upper.texts), len(lower.texts)) > 1:
        return False
    column = shared.pop()
    return lower.texts[column][0].islower() and " " in upper.texts[column]


def _with_headings_aligned(rows: list[dict[int, str]]) -> list[dict[int, str]]:
    """Move a heading with nothing below it over a neighbour that has none, as over right-aligned numbers."""
    header, *body = rows
    filled = {column for row in body for column in row}
    for column in sorted(header.keys() - filled):
        # The first column often has no heading on purpose.
        neighbours = ({column - 1, column + 1} & filled) - header.keys() - {0}
        if neighbours:
            header[min(neighbours)] = header.pop(column)
    return rows
