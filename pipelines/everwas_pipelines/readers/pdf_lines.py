"""Turns what is drawn on a PDF page into lines of text, each split into cells wherever a table may have a column.

All places are in points, from the bottom left of the page.
"""

import math
import re
import statistics
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

from pdfminer.layout import LTCurve, LTLine, LTRect

from everwas_pipelines.readers.decoding import without_noise
from everwas_pipelines.readers.notation import TICKS, subscript, superscript, tick

# Distances as multiples of the type size.
_WORD_GAP = 0.15
_CELL_GAP = 0.8
_WIDE_GAP = 2.0
_LINE_SHIFT = 0.6
_SCRIPT_SHIFT = 0.12
_EXPONENT_SHIFT = 0.25
_ITEM_GAP = 5
_ROW_HEIGHT = 15

_MARGIN = 0.1
_RULE_WIDTH = 2.5
_FIELD_SIZE = 10
_CHECKBOX_SIDES = (6, 20)
# A page with more shapes than this shows a chart or a map, which is not worth searching for rules and checkboxes.
_MAX_SHAPES = 5000
# Two vertical rules may only frame the page.
_MIN_BORDERS = 3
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


class Field(NamedTuple):
    """A form field's value, and the rectangle in which it stands."""

    name: str
    value: str
    left: float
    bottom: float
    right: float
    top: float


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


def page_lines(glyphs: list[Glyph], shapes: list[LTCurve], fields: list[Field], page_height: float) -> list[Line]:
    """A page's lines in the order drawn, which follows columns and table rows better than their geometry does."""
    if len(shapes) > _MAX_SHAPES:
        shapes = []
    runs = list(_runs(glyphs))
    for field in sorted([*fields, *_drawn_checkboxes(shapes, runs)], key=lambda field: (-field.top, field.left)):
        _insert_field(runs, field)
    rules = _Rules(shapes)
    return [line for run in runs if (line := _line(run, rules, page_height))]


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
        self._vertical = sorted((x0, y0, y1) for x0, y0, x1, y1 in boxes if x1 - x0 < _RULE_WIDTH < y1 - y0)
        self._horizontal = sorted((y0, x0, x1) for x0, y0, x1, y1 in boxes if y1 - y0 < _RULE_WIDTH < x1 - x0)
        self._grid_bottoms = []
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


def _runs(glyphs: list[Glyph]) -> Iterator[list[Glyph]]:
    """The glyphs, split wherever the next one starts another line."""
    run: list[Glyph] = []
    for glyph in glyphs:
        if run and not _share_line(run[-1], glyph) and not _share_line(run[0], glyph):
            yield run
            run = []
        run.append(glyph)
    if run:
        yield run


def _share_line(first: Glyph, second: Glyph) -> bool:
    return abs(first.baseline - second.baseline) <= _LINE_SHIFT * max(first.size, second.size)


def _drawn_checkboxes(shapes: Sequence[LTCurve], runs: list[list[Glyph]]) -> list[Field]:
    """The small squares that stand before words, if a mark inside at least one shows them to be checkboxes."""
    smallest, largest = _CHECKBOX_SIDES
    squares = [shape for shape in shapes if smallest <= shape.width <= largest and abs(shape.width - shape.height) < 1]
    strokes = [shape for shape in shapes if shape.stroke and not isinstance(shape, LTRect) and shape.height <= largest]
    boxes: dict[Glyph, Field] = {}
    has_empty_or_plain = False
    for square in squares if strokes else []:
        label = _label_of(square, runs)
        if label and label not in boxes and not isinstance(square, LTLine):
            checked = any(_is_mark(stroke, square) for stroke in strokes)
            boxes[label] = Field("", tick(checked), *square.bbox)
            has_empty_or_plain |= not checked or isinstance(square, LTRect)
    # Rounded shapes that all have something inside are more likely icons.
    return list(boxes.values()) if has_empty_or_plain and tick(True) in {box.value for box in boxes.values()} else []


def _label_of(square: LTCurve, runs: list[list[Glyph]]) -> Glyph | None:
    """The letter just to the right of a square that holds none itself."""
    level = (glyph for run in runs if square.y0 - 3 <= run[0].baseline < square.y1 for glyph in run)
    letters = [glyph for glyph in level if glyph.right > square.x0 + 1 and glyph.text.strip()]
    nearest = min(letters, key=lambda glyph: glyph.left, default=None)
    return nearest if nearest and -1 <= nearest.left - square.x1 < 3 * nearest.size else None


def _is_mark(stroke: LTCurve, square: LTCurve) -> bool:
    """Whether a stroke is a tick or a cross inside a square, and not one more outline of it."""
    x = (stroke.x0 + stroke.x1) / 2
    y = (stroke.y0 + stroke.y1) / 2
    inside = square.x0 + 1 < x < square.x1 - 1 and square.y0 + 1 < y < square.y1 - 1
    same_size = abs(stroke.width - square.width) + abs(stroke.height - square.height) < 2.5
    return inside and min(stroke.width, stroke.height) > 1 and (isinstance(stroke, LTLine) or not same_size)


def _insert_field(runs: list[list[Glyph]], field: Field) -> None:
    """Put a value into the line that it stands on, or with its name on a line of its own."""
    middle = (field.bottom + field.top) / 2
    reach = max(field.top - middle, _FIELD_SIZE / 2)
    level = [run for run in runs if abs(run[0].baseline + run[0].size / 3 - middle) <= reach]
    if level:
        _insert_into_run(min(level, key=lambda run: min(_distance(glyph, field) for glyph in run)), field)
        return
    above = [number for number, run in enumerate(runs) if run[0].baseline > field.bottom]
    label = min(above, key=lambda number: _distance(runs[number][0], field), default=-1)
    size = min(runs[label][0].size, _FIELD_SIZE) if runs else _FIELD_SIZE
    text = f"{field.name}: {field.value}" if field.name else field.value
    runs.insert(label + 1, [Glyph(text, field.left, field.right, field.top - size, size)])


def _insert_into_run(run: list[Glyph], field: Field) -> None:
    first = run[0]
    beneath = [glyph for glyph in run if field.left <= glyph.left < field.right]
    if field.value.replace(" ", "") == "".join(glyph.text.strip() for glyph in beneath):
        return  # The page itself shows the value too.
    # The blank that a form leaves for the value gives way to it.
    run[:] = [glyph for glyph in run if glyph.text not in "_. " or glyph not in beneath]
    place = sum(glyph.left < field.left for glyph in run)
    # A value that is far from its label is still no cell of a table.
    labelled = "".join(glyph.text for glyph in run[:place]).rstrip().endswith(":")
    left = run[place - 1].right if labelled else field.left
    right = min(field.right, field.left + len(field.value) * first.size)
    run.insert(place, Glyph(f" {field.value} ", left, right, first.baseline, first.size))


def _distance(glyph: Glyph, field: Field) -> float:
    return max(field.left - glyph.right, glyph.left - field.right, 0) + 3 * abs(glyph.baseline - field.top)


def _line(run: list[Glyph], rules: _Rules, page_height: float) -> Line | None:
    letters = [glyph for glyph in run if glyph.text.strip()]
    if not letters:
        return None
    sizes = [round(glyph.size, 1) for glyph in letters]
    size = statistics.mode(sizes)
    baseline = letters[sizes.index(size)].baseline
    size = size or 1.0
    borders = rules.crossing(baseline, size)
    rule_above = (
        rules.row_top([letters[0].left, letters[-1].left], baseline, size) if len(borders) >= _MIN_BORDERS else None
    )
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
    words = (script("".join([text for _, text in group])) for script, group in groupby(parts, itemgetter(0)))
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
