"""Turns what is drawn on a PDF page into lines of text, each split into cells wherever a table may have a column.

All places are in points, from the bottom left of the page.
"""

import math
import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

from pdfminer.layout import LTCurve, LTLine, LTRect

from everwas_pipelines.readers.decoding import without_noise
from everwas_pipelines.readers.notation import TICKS, subscript, superscript, tick

# Distances as multiples of the type size.
_WORD_GAP = 0.15
_CELL_GAP = 0.9
_WIDE_GAP = 2.0
_LINE_SHIFT = 0.6
_SCRIPT_SHIFT = 0.12

_MARGIN = 0.1
_RULE_WIDTH = 2.5
_CHECKBOX_SIDES = (6, 20)
# A page with more shapes than this shows a chart or a map, which is not worth searching for rules and checkboxes.
_MAX_SHAPES = 5000
_MARKER = re.compile(rf"[•◦▪●■‣→\uf0b7\uf0a7*–{''.join(TICKS)}-]|\[[x ]\]|\(?\w{{1,2}}[.)]")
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
            if bottom > reach + _RULE_WIDTH:
                self._grid_bottoms.append(bottom)
            reach = max(reach, top)

    def grid(self, y: float) -> int:
        """Numbers the stretches of the page through which vertical rules run without a break."""
        return bisect_left(self._grid_bottoms, y)

    def crossing(self, baseline: float, size: float) -> list[float]:
        """Where vertical rules cross a line of text, from left to right."""
        places: list[float] = []
        for x, bottom, top in self._vertical:
            if bottom < baseline and baseline + size / 2 < top and (not places or x - places[-1] > size / 2):
                places.append(x)
        return places

    def above(self, x: float, y: float) -> float | None:
        """The height of the nearest horizontal rule above a point."""
        higher = self._horizontal[bisect_left(self._horizontal, (y,)) :]
        return next((height for height, left, right in higher if left <= x <= right), None)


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
    """The small squares that stand before lines of text, if a stroke inside at least one shows them to be boxes."""
    smallest, largest = _CHECKBOX_SIDES
    squares = [shape for shape in shapes if smallest <= shape.width <= largest and abs(shape.width - shape.height) < 1]
    strokes = [shape for shape in shapes if not isinstance(shape, LTRect) and 2 < shape.height <= largest]
    boxes: dict[int, Field] = {}
    for square in squares:
        for number, (first, *_) in enumerate(runs):
            beside = square.y0 - 3 <= first.baseline < square.y1 and 0 <= first.left - square.x1 < 3 * first.size
            if beside and number not in boxes and not isinstance(square, LTLine):
                checked = any(_is_inside(stroke, square) for stroke in strokes)
                boxes[number] = Field("", tick(checked), *square.bbox)
    return list(boxes.values()) if any(box.value == tick(True) for box in boxes.values()) else []


def _is_inside(stroke: LTCurve, square: LTCurve) -> bool:
    x, y = (stroke.x0 + stroke.x1) / 2, (stroke.y0 + stroke.y1) / 2
    is_outline = (
        not isinstance(stroke, LTLine) and abs(stroke.width - square.width) + abs(stroke.height - square.height) < 2.5
    )
    return square.x0 + 1 < x < square.x1 - 1 and square.y0 + 1 < y < square.y1 - 1 and not is_outline


def _insert_field(runs: list[list[Glyph]], field: Field) -> None:
    """Put a value into the line that it stands on, or with its name on a line of its own."""
    level = [run for run in runs if field.bottom - 2 <= run[0].baseline <= field.top - 3]
    if level:
        run = min(level, key=lambda run: min(_distance(glyph, field) for glyph in run))
        # The blank that a form leaves for the value gives way to it.
        run[:] = [
            glyph for glyph in run if glyph.text not in "_. " or not field.left <= glyph.left < field.right
        ] or run
        place = sum(glyph.left < field.left for glyph in run)
        # A value that is far from its label is still no cell of a table.
        labelled = "".join(glyph.text for glyph in run[:place]).rstrip().endswith(":")
        left = run[place - 1].right if labelled else field.left
        right = min(field.right, field.left + len(field.value) * run[0].size / 2)
        run.insert(place, Glyph(f" {field.value} ", left, right, run[0].baseline, run[0].size))
        return
    text = f"{field.name}: {field.value}" if field.name else field.value
    above = [number for number, run in enumerate(runs) if run[0].baseline > field.bottom]
    label = min(above, key=lambda number: _distance(runs[number][0], field), default=-1)
    size = min(runs[label][0].size, 10) if runs else 10
    runs.insert(label + 1, [Glyph(text, field.left, field.right, field.top - size, size)])


def _distance(glyph: Glyph, field: Field) -> float:
    return max(field.left - glyph.right, glyph.left - field.right, 0) + 3 * abs(glyph.baseline - field.top)


def _line(run: list[Glyph], rules: _Rules, page_height: float) -> Line | None:
    letters = [glyph for glyph in run if glyph.text.strip()]
    if not letters:
        return None
    size = Counter(round(glyph.size, 1) for glyph in letters).most_common(1)[0][0] or 1.0
    baseline = next((glyph.baseline for glyph in letters if round(glyph.size, 1) == size), letters[0].baseline)
    borders = rules.crossing(baseline, size)
    rule_above = None
    # Two rules may only frame the page, and a tall row may be a column of it.
    if len(borders) >= 3 and borders[0] <= letters[0].left + 1 and letters[-1].left <= borders[-1]:
        tops = [rules.above(glyph.left + 1, baseline + size / 2) for glyph in (letters[0], letters[-1])]
        rule_above = min((top for top in tops if top is not None and top - baseline < 15 * size), default=None)
    cells = []
    for glyphs in _split_cells(run, borders, size, at_gaps=rule_above is None):
        text = _cell_text(glyphs)
        left = min(glyph.left for glyph in glyphs if glyph.text.strip())
        right = max(glyph.right for glyph in glyphs if glyph.text.strip())
        column = bisect_left(borders, left + 1)
        if rule_above is not None and 0 < column < len(borders):
            left, right = borders[column - 1] + 1, borders[column] - 1
        if text:
            cells.append(Cell(text, left, right))
    if len(cells) == 2 and rule_above is None and _MARKER.fullmatch(cells[0].text):
        cells = [Cell(f"{cells[0].text} {cells[1].text}", cells[0].left, cells[1].right)]
    in_margin = not _MARGIN * page_height < abs(baseline) < (1 - _MARGIN) * page_height
    grid = None if rule_above is None else rules.grid(baseline)
    return Line(cells, baseline, size, in_margin, rule_above, grid) if cells else None


def _split_cells(run: list[Glyph], borders: list[float], size: float, *, at_gaps: bool) -> list[list[Glyph]]:
    """Split a line at vertical rules, and if asked at gaps that are wider than a space."""
    cells: list[list[Glyph]] = []
    last = None
    for glyph in run:
        if glyph.text.strip():
            apart = last is not None and max(glyph.left - last.right, last.left - glyph.right) > _CELL_GAP * size
            ruled = last is not None and bisect_left(borders, last.left + 1) != bisect_left(borders, glyph.left + 1)
            if last is None or (apart and at_gaps) or (ruled and (apart or not at_gaps)):
                cells.append([])
            last = glyph
        if cells:
            cells[-1].append(glyph)
    return cells


def _cell_text(glyphs: list[Glyph]) -> str:
    """The words of a cell, with raised and lowered letters written as such."""
    if len(_RIGHT_TO_LEFT.findall("".join(glyph.text for glyph in glyphs))) > len(glyphs) / 3:
        return _right_to_left_text(glyphs)
    parts: list[tuple[int, str]] = []
    base = glyphs[0]
    for before, glyph in pairwise([base, *glyphs]):
        shift = _shift(glyph, base)
        if not shift and glyph.text.strip():
            base = glyph
        if glyph.left - before.right > _WORD_GAP * base.size:
            parts.append((0, " "))
        parts.append((shift, glyph.text))
    styles = {0: str, 1: superscript, -1: subscript}
    words = (styles[shift]("".join(text for _, text in group)) for shift, group in groupby(parts, lambda part: part[0]))
    return " ".join(without_noise("".join(words)).split())


def _shift(glyph: Glyph, base: Glyph) -> int:
    """1 for a superscript, -1 for a subscript and 0 for ordinary text, judged by the letter that it follows."""
    rise = glyph.baseline - base.baseline
    if abs(rise) < _SCRIPT_SHIFT * base.size or glyph.size > 0.9 * base.size or not base.text[-1:].strip():
        return 0
    if base.text in TICKS or _MARKER.fullmatch(base.text):
        return 0
    return 1 if rise > 0 else -1


def _right_to_left_text(glyphs: list[Glyph]) -> str:
    """Arabic or Hebrew in reading order. Numbers and Latin words inside it still run from left to right."""
    ordered = sorted(glyphs, key=lambda glyph: -glyph.left - glyph.right)
    parts = [ordered[0].text]
    for before, glyph in pairwise(ordered):
        parts += [" " if before.left - glyph.right > _WORD_GAP * glyph.size else "", glyph.text]
    text = re.sub(r"[A-Za-z\d](?:[ -~\d]*[A-Za-z\d])?", lambda run: run[0][::-1], "".join(parts))
    return " ".join(unicodedata.normalize("NFKC", without_noise(text)).split())
