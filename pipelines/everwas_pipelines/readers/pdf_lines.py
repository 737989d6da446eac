"""Turns what is drawn on a PDF page into lines of text, each split into cells wherever a table may have a column.

All places are in points, from the bottom left of the page.
"""

import math
import re
import statistics
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

from pdfminer.layout import LTCurve, LTRect

from everwas_pipelines.readers.decoding import without_noise
from everwas_pipelines.readers.notation import TICKS, subscript, superscript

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
