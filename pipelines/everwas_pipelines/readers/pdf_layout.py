"""Turns the letters on a PDF's pages into Markdown: letters into lines, and lines into tables and paragraphs.

All places are in points, from the bottom left of the page. No library is used, as those tried lose text in silence:
pdfplumber finds only fully ruled tables and puts raised digits on lines of their own, liteparse merges sparse rows,
and pdf-inspector drops raised digits and whole pages.
"""

import math
import re
import statistics
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, islice, pairwise
from operator import itemgetter
from typing import NamedTuple

from pdfminer.layout import LTCurve, LTRect

from everwas_pipelines.readers.decoding import without_noise
from everwas_pipelines.readers.notation import TICKS, markdown_table, subscript, superscript
from everwas_pipelines.text.sentences import has_final_stop

# Distances as multiples of the type size.
_WORD_GAP = 0.15  # A wider gap parts two words.
_CELL_GAP = 0.8  # A wider one may part two cells.
_WIDE_GAP = 2.0  # A wider one is shown as a bar, even outside a table.
_ITEM_GAP = 5  # The most between a list's bullet and its text.
_SCRIPT_SHIFT = 0.12  # The least by which a smaller letter is raised or lowered on purpose.
_EXPONENT_SHIFT = 0.25  # The same for a digit of full size.
_LINE_SHIFT = 0.6  # A letter that is further up or down is on another line.
_ROW_HEIGHT = 15  # The tallest row of a ruled table.

_MARGIN = 0.1  # The share of a page's height, at its top and bottom.
_RULE_WIDTH = 2.5
_MIN_BORDERS = 3  # Two vertical rules may only frame the page.
_MAX_SCRIPT = 16  # More raised letters than this are text beside a large initial.
_BULLET = re.compile(rf"[•◦▪●■‣→\uf0b7\uf0a7*–{''.join(TICKS)}-]|\[[x ]\]")
_NUMBERING = re.compile(r"\(?\w{1,3}[.)]|\d*(?:\.\d{1,2})+\.?")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u065f\u066e-\u06ef\ufb1d-\ufdff\ufe70-\ufefc]")

_LEADER = re.compile(r" ?(?:\. ?){5,}")
"""The dots between a heading and its page number in a table of contents."""

# How far a table's next line may be below or above the last, as multiples of the type size.
_MAX_DROP = 4
_MAX_RISE = 8
# The share of a table's cells that may span columns. Prose with wide gaps has more.
_MAX_MISFITS = 0.25
_NUMBERS = re.compile(r"[-−+($€£\d.,%) ]+")

_LEADING_BULLET = re.compile(r"[•◦▪●■‣\uf0b7\uf0a7][\s|]*")
_ITEM = re.compile(rf"{_LEADING_BULLET.pattern}|[-–*] |\d\d?[.)] |\[[x ]\]|[{''.join(TICKS)}]")
_PAGE_NUMBER = re.compile(r"(?i)[-– ]*(?:page |seite )?(?:\d{1,4}|[ivx]{1,5})(?: ?(?:/|of|von) ?\d+)?[-– ]*")
_UNSPACED_SCRIPT = re.compile("[\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef]")
_HEADING_SCALE = 1.12


class Glyph(NamedTuple):
    """A letter, or a form's value that is placed like one."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    visible: bool = True


class Cell(NamedTuple):
    """Words that stand together on a line. In a ruled table, `left` and `right` are the rules beside them."""

    text: str
    left: float
    right: float


@dataclass(frozen=True)
class Line:
    """A line of text."""

    cells: list[Cell]
    baseline: float
    size: float
    in_margin: bool
    rule_above: float | None = None
    """In a ruled table, the height of the rule that starts the line's row."""
    grid: int | None = None
    """In a ruled table, a number that tells it from the page's other tables."""

    @property
    def left(self) -> float:
        return self.cells[0].left

    @property
    def right(self) -> float:
        return self.cells[-1].right

    @cached_property
    def text(self) -> str:
        """The cells, with a bar wherever they stand far apart."""
        parts = [self.cells[0].text]
        for before, cell in pairwise(self.cells):
            is_wide = self.rule_above is not None or abs(cell.left - before.right) > _WIDE_GAP * self.size
            parts += [" | " if is_wide else " ", cell.text]
        return "".join(parts)


def split_runs(glyphs: list[Glyph]) -> list[list[Glyph]]:
    """The glyphs of each line in the order drawn, which follows columns and table rows better than geometry does."""
    runs: list[list[Glyph]] = []
    for glyph in glyphs:
        if runs and (_share_line(runs[-1][-1], glyph) or _share_line(runs[-1][0], glyph)):
            runs[-1].append(glyph)
        else:
            runs.append([glyph])
    return runs


def page_lines(runs: list[list[Glyph]], shapes: Sequence[LTCurve], page_height: float) -> list[Line]:
    """A line for each run of glyphs that has any text."""
    rules = _Rules(shapes)
    lines = (_line(run, rules, page_height) for run in runs)
    return [line for line in lines if line]


def reflow(pages: list[list[Line]]) -> str:
    """Markdown from each page's lines in reading order, without running heads and page numbers."""
    if not any(pages):
        return ""
    body_size = _body_size([line for page in pages for line in page])
    pages = _without_running_heads(pages, body_size)
    lines = [line for page in pages for line in page]
    blocks = _blocks(pages, _usual_pitch(lines, body_size))
    words = Counter(re.findall(r"\w+(?:-\w+)*", " ".join(line.text for line in lines).lower()))
    texts = [block if isinstance(block, str) else _join(block, words) for block in blocks]
    heading_sizes = {
        number: block[0].size
        for number, block in enumerate(blocks)
        if not isinstance(block, str) and _is_heading(texts[number], block[0].size, body_size)
    }
    levels = sorted(set(heading_sizes.values()), reverse=True)
    for number, text in enumerate(texts):
        if number in heading_sizes:
            texts[number] = f"{'#' * min(levels.index(heading_sizes[number]) + 1, 6)} {text}"
        else:
            texts[number] = _as_body(text)
    markdown = _LEADER.sub(" … ", "\n\n".join(texts).replace("\xad", ""))
    return re.sub("[\ufb00-\ufb06]", lambda ligature: unicodedata.normalize("NFKC", ligature[0]), markdown)


# Letters into lines.


class _Rules:
    """The straight lines on a page, which may frame the cells of a table."""

    def __init__(self, shapes: Sequence[LTCurve]) -> None:
        boxes = []
        for shape in shapes:
            x0, y0, x1, y1 = shape.bbox
            if isinstance(shape, LTRect) and shape.stroke:
                boxes += [(x0, y0, x0, y1), (x1, y0, x1, y1), (x0, y0, x1, y0), (x0, y1, x1, y1)]
            else:
                boxes.append(shape.bbox)
        # Each rule is its place, its start and its end.
        self._vertical = sorted((x0, y0, y1) for x0, y0, x1, y1 in boxes if x1 - x0 < _RULE_WIDTH < y1 - y0)
        self._horizontal = sorted((y0, x0, x1) for x0, y0, x1, y1 in boxes if y1 - y0 < _RULE_WIDTH < x1 - x0)
        self._grid_bottoms: list[float] = []
        reach = -math.inf
        for _, bottom, top in sorted(self._vertical, key=lambda rule: rule[1]):
            if bottom > reach + 2 * _RULE_WIDTH:
                self._grid_bottoms.append(bottom)
            reach = max(reach, top)

    def grid(self, y: float) -> int:
        """Numbers the stretches of the page through which vertical rules run without a break."""
        return bisect_left(self._grid_bottoms, y)

    def crossing(self, baseline: float, size: float) -> list[float]:
        """Where vertical rules cross a line of text, from left to right."""
        places: list[float] = []
        for x, bottom, top in self._vertical:
            if bottom - 1 < baseline + size / 3 < top + 1 and (not places or x - places[-1] > size / 2):
                places.append(x)
        return places

    def row_top(self, places: list[float], baseline: float, size: float) -> float | None:
        """The height of the nearest horizontal rule above any of these places on a line, unless it is far away."""
        first = bisect_left(self._horizontal, (baseline + size / 2,))
        last = bisect_left(self._horizontal, (baseline + _ROW_HEIGHT * size,))
        for height, left, right in self._horizontal[first:last]:
            if any(left <= x + 1 <= right for x in places):
                return height
        return None


def _share_line(first: Glyph, second: Glyph) -> bool:
    return abs(first.baseline - second.baseline) <= _LINE_SHIFT * max(first.size, second.size)


def _line(run: list[Glyph], rules: _Rules, page_height: float) -> Line | None:
    letters = [glyph for glyph in run if glyph.text.strip()]
    if not letters:
        return None
    sizes = [round(glyph.size, 1) for glyph in letters]
    size = statistics.mode(sizes)
    baseline = letters[sizes.index(size)].baseline
    size = size or 1.0
    borders = rules.crossing(baseline, size)
    rule_above = None
    if len(borders) >= _MIN_BORDERS:
        rule_above = rules.row_top([letters[0].left, letters[-1].left], baseline, size)
    is_ruled = rule_above is not None
    groups = _split_cells(run, borders, size, at_gaps=not is_ruled)
    cells = [_cell(glyphs, borders if is_ruled else []) for glyphs in groups]
    cells = [cell for cell in cells if cell.text]
    if not cells:
        return None
    if not is_ruled and _is_list_item(cells, size):
        cells = [Cell(f"{cells[0].text} {cells[1].text}", cells[0].left, cells[1].right)]
    in_margin = not _MARGIN * page_height < abs(baseline) < (1 - _MARGIN) * page_height
    return Line(cells, baseline, size, in_margin, rule_above, rules.grid(baseline) if is_ruled else None)


def _is_list_item(cells: list[Cell], size: float) -> bool:
    """Whether a line is a bullet or a number with its text, and not a row of two cells."""
    if len(cells) != 2 or cells[1].left - cells[0].right > _ITEM_GAP * size:
        return False
    marker, text = (cell.text for cell in cells)
    if _BULLET.fullmatch(marker):
        return any(map(str.isalpha, text))
    return _NUMBERING.fullmatch(marker) is not None and len(text.split()) > 2


def _cell(glyphs: list[Glyph], borders: list[float]) -> Cell:
    letters = [glyph for glyph in glyphs if glyph.text.strip()]
    left = min(glyph.left for glyph in letters)
    right = max(glyph.right for glyph in letters)
    column = bisect_left(borders, left + 1)
    if 0 < column < len(borders):
        left = borders[column - 1] + 1
        right = borders[column] - 1
    return Cell(_cell_text(glyphs), left, right)


def _split_cells(run: list[Glyph], borders: list[float], size: float, *, at_gaps: bool) -> list[list[Glyph]]:
    """Split a line at gaps that are wider than a space, or else at its vertical rules."""

    def is_apart(before: Glyph, after: Glyph) -> bool:
        if not at_gaps:
            return bisect_left(borders, before.left + 1) != bisect_left(borders, after.left + 1)
        # A checkbox keeps its label.
        is_label = before.text.endswith("] ") and after.text.isalpha()
        gap = _WIDE_GAP * size if is_label else _CELL_GAP * size
        return after.left - before.right > gap or before.left - after.right > gap

    cells: list[list[Glyph]] = []
    last_letter = None
    for glyph in run:
        if glyph.text.strip():
            if last_letter is None or is_apart(last_letter, glyph):
                cells.append([])
            last_letter = glyph
        if cells:
            cells[-1].append(glyph)
    return cells


def _cell_text(glyphs: list[Glyph]) -> str:
    """The words of a cell, with raised and lowered letters written as such."""
    if len(_RIGHT_TO_LEFT.findall("".join([glyph.text for glyph in glyphs]))) > len(glyphs) / 3:
        return _right_to_left_text(glyphs)
    parts: list[tuple[Callable[[str], str], str]] = []
    base = glyphs[0]
    for before, glyph in pairwise([base, *glyphs]):
        script = _script(glyph, base)
        if script is str and glyph.text.strip():
            base = glyph
        if glyph.left - before.right > _WORD_GAP * base.size:
            parts.append((str, " "))
        parts.append((script, glyph.text))
    words = []
    for script, group in groupby(parts, itemgetter(0)):
        text = "".join([text for _, text in group])
        words.append(script(text) if len(text) <= _MAX_SCRIPT else text)
    return " ".join(without_noise("".join(words)).split())


def _script(glyph: Glyph, base: Glyph) -> Callable[[str], str]:
    """`superscript`, `subscript` or `str`, by the glyph's size and height beside the letter that it follows."""
    rise = glyph.baseline - base.baseline
    if abs(rise) < _SCRIPT_SHIFT * base.size or _BULLET.fullmatch(base.text.strip()):
        return str
    is_smaller = glyph.size < 0.9 * base.size
    # Letters of one size may only be uneven, as OCR's are.
    is_exponent = glyph.visible and rise > _EXPONENT_SHIFT * base.size and glyph.text in "0123456789-−"
    if is_smaller or is_exponent:
        return superscript if rise > 0 else subscript
    return str


def _right_to_left_text(glyphs: list[Glyph]) -> str:
    """Arabic or Hebrew in reading order. Numbers and Latin words inside it still run from left to right."""
    ordered = sorted(glyphs, key=lambda glyph: -glyph.left - glyph.right)
    parts = [ordered[0].text]
    for before, glyph in pairwise(ordered):
        parts += [" " if before.left - glyph.right > _WORD_GAP * glyph.size else "", glyph.text]
    text = re.sub(r"[A-Za-z\d](?:[ -~\d]*[A-Za-z\d])?", lambda run: run[0][::-1], "".join(parts))
    return " ".join(unicodedata.normalize("NFKC", without_noise(text)).split())


# Lines into tables. A cell's place gives its column, so an empty cell stays empty.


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
class _Table:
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


def _find_tables(pages: list[list[Line]]) -> list[Line | _Table]:
    """The lines of all pages, with each table in place of its lines."""
    items: list[Line | _Table] = []
    for lines in pages:
        start = 0
        while start < len(lines):
            block = _table_lines(lines, start)
            previous = items[-1] if items and start == 0 else None
            if not (isinstance(previous, _Table) and previous.carry_on(block)):
                table = _as_table(block)
                items += [table] if table else block
            start += len(block)
    return items


def _table_lines(lines: list[Line], start: int) -> list[Line]:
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
        if line.grid != first.grid or (line.grid is None and not _continues_table(line, widest, drop, pitch)):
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
    return line.grid is not None or (len(line.cells) > 1 and not _LEADER.search(line.text))


def _continues_table(line: Line, widest: Line, drop: float, pitch: float) -> bool:
    """Whether a line carries on a table without rules, whose lines have so far been at most `pitch` apart."""
    if not -_MAX_RISE < drop < _MAX_DROP or line.size > 1.2 * widest.size or _LEADER.search(line.text):
        return False
    if _is_tabular(line):
        return pitch < 1 or drop < 2 * pitch
    # One cell alone must keep to one column, and to the table's spacing.
    touched = sum(cell.left < line.right and line.left < cell.right for cell in widest.cells)
    return touched <= 1 and line.left < widest.right + line.size and (pitch < 1 or drop < 1.2 * pitch)


def _as_table(block: list[Line]) -> _Table | None:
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
    return _Table(columns, rows) if len(rows) > 1 else None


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


# Lines into paragraphs and headings.


def _blocks(pages: list[list[Line]], pitch: float) -> list[list[Line] | str]:
    """The lines of each paragraph, and the Markdown of each table."""
    blocks: list[list[Line] | str] = []
    for item in _find_tables(pages):
        if isinstance(item, _Table):
            blocks.append(item.markdown())
        elif blocks and isinstance(blocks[-1], list) and _continues_paragraph(blocks[-1], item, pitch):
            blocks[-1].append(item)
        else:
            blocks.append([item])
    return blocks


def _without_running_heads(pages: list[list[Line]], body_size: float) -> list[list[Line]]:
    """The first page's head and foot move to a page at the end, as they may be all that names the document."""
    repeats: Counter[tuple[str, int]] = Counter()
    for number, page in enumerate(pages):
        repeats.update({key for line in page for key in _margin_keys(line, number)})

    def is_repeated(line: Line, number: int) -> bool:
        return any(repeats[key] > 1 for key in _margin_keys(line, number))

    def is_running(line: Line, number: int) -> bool:
        if not line.in_margin or line.size >= _HEADING_SCALE * body_size or len(pages) == 1:
            return False
        # Text that runs on into the margin has a neighbour close by; a running head stands apart.
        near = (other for other in pages[number] if 1 < abs(other.baseline - line.baseline) < 1.6 * line.size)
        suspect = _PAGE_NUMBER.fullmatch(line.text) or is_repeated(line, number)
        return bool(suspect) and line.grid is None and all(is_repeated(other, number) for other in near)

    kept = [[line for line in page if not is_running(line, number)] for number, page in enumerate(pages)]
    return [*kept, [line for line in pages[0] if is_running(line, 0) and not _PAGE_NUMBER.fullmatch(line.text)]]


def _margin_keys(line: Line, page: int) -> list[tuple[str, int]]:
    """What a line in the margin shares with its like on other pages: its words, but for the page number."""
    if not line.in_margin:
        return []
    texts = [line.text] + [
        f"{line.text[: match.start()]}<{int(match[0]) - page}>{line.text[match.end() :]}"
        for match in re.finditer(r"\b\d{1,4}\b", line.text)
        if abs(int(match[0]) - page) <= 30
    ]
    return [(text, round(line.baseline)) for text in texts]


def _body_size(lines: list[Line]) -> float:
    characters: Counter[float] = Counter()
    for line in lines:
        characters[line.size] += len(line.text)
    return characters.most_common(1)[0][0]


def _usual_pitch(lines: list[Line], body_size: float) -> float:
    """The distance between the lines of a paragraph, as a multiple of the type size."""
    steps = Counter(
        round((above.baseline - below.baseline) / body_size, 1)
        for above, below in pairwise(lines)
        if above.size == body_size and not _ends_sentence(above) and below.text[0].islower()
    )
    return next((step for step, _ in steps.most_common() if 0.8 <= step <= 2.6), 1.3)


def _continues_paragraph(paragraph: list[Line], line: Line, pitch: float) -> bool:
    """Whether a line belongs to the paragraph before it."""
    last = paragraph[-1]
    if _LEADING_BULLET.fullmatch(last.text):
        return True
    if abs(line.size - last.size) > 0.11 * last.size or _ITEM.match(line.text):
        return False
    if _is_row(last) or _is_row(line):
        return False
    ended = _ends_sentence(last)
    drop = last.baseline - line.baseline
    if not 0 < drop <= (pitch + 0.2) * line.size:
        # After a gap, or in the next column or page, only a broken sentence carries on.
        return not ended and line.text[0].islower() and len(last.text) > 25
    if ended and len(paragraph) > 1 and line.left > last.left + 0.8 * line.size:
        return False
    # A line was broken on purpose if the next word would have fitted on it.
    word = (len(line.text.split()[0]) + 1) * (line.right - line.left) / len(line.text)
    room = max(paragraph[0].right, line.right) - last.right
    return room < word + 2 * line.size or (not ended and (line.text[0].islower() or len(last.text) > 60))


def _ends_sentence(line: Line) -> bool:
    return has_final_stop(line.text) or line.text.endswith(":")


def _is_row(line: Line) -> bool:
    """A row of a table, or of a table of contents."""
    return " | " in line.text[4:] or _LEADER.search(line.text) is not None


def _join(paragraph: list[Line], words: Counter[str]) -> str:
    """A paragraph's text, with the words mended that its lines broke. `words` counts those of the whole file."""
    parts = [paragraph[0].text]
    for line in paragraph[1:]:
        last = parts[-1]
        if broken := re.search(r"(\w+)([-‐\xad])$", last[-100:]):
            rest = re.split(r"\W", line.text, maxsplit=1)[0]
            if broken[2] == "\xad" or _is_one_word(broken[1], rest, words):
                parts[-1] = last[:-1]
        elif not (_UNSPACED_SCRIPT.match(last[-1]) and _UNSPACED_SCRIPT.match(line.text)):
            parts.append(" ")
        parts.append(line.text)
    return "".join(parts)


def _is_one_word(start: str, rest: str, words: Counter[str]) -> bool:
    """Whether a hyphen at a line's end only splits a word. The rest of the text knows `billing-api` best."""
    if not (start.isalpha() and rest.isalpha() and rest.islower()) or f"{start}-{rest}".lower() in words:
        return False
    return (start + rest).lower() in words or min(words[start.lower()], words[rest]) < 2


def _is_heading(text: str, size: float, body_size: float) -> bool:
    return (
        size >= _HEADING_SCALE * body_size
        and len(text) <= 150
        and not _LEADER.search(text)
        and re.search(r"[^\W\d]{2}", text) is not None
    )


def _as_body(text: str) -> str:
    """A paragraph as a list item, or escaped if Markdown would take it for a heading, code or front matter."""
    if bullet := _LEADING_BULLET.match(text):
        return "- " + text[bullet.end() :]
    return re.sub(r"^(?=#+ |```|~~~|---)", r"\\", text)
