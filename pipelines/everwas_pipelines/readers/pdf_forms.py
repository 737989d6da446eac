"""What is filled in on a PDF page: form fields, typed remarks and checkboxes, put among the page's letters."""

import codecs
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pdfminer.layout import LTCurve, LTLine, LTRect
from pdfminer.pdfpage import PDFPage
from pdfminer.pdftypes import PDFStream, resolve1
from pdfminer.psparser import PSLiteral
from pdfminer.utils import Matrix, apply_matrix_rect, decode_text

from everwas_pipelines.readers.decoding import without_noise
from everwas_pipelines.readers.notation import tick
from everwas_pipelines.readers.pdf_lines import Glyph

# Flags of annotations and of fields, from the PDF specification.
_HIDDEN = 1 << 1
_PASSWORD = 1 << 13
_PUSH_BUTTON = 1 << 16
# Sizes in points: the type that a value is taken to have, and the smallest and largest side of a checkbox.
_FIELD_SIZE = 10
_CHECKBOX_SIDES = (6, 20)


class Field(NamedTuple):
    """A form field's value, and the rectangle in which it stands."""

    name: str
    value: str
    left: float
    bottom: float
    right: float
    top: float


def page_fields(page: PDFPage, matrix: Matrix) -> Iterator[Field]:
    """The page's filled form fields and checkboxes, and any text that was typed onto it."""
    annotations = resolve1(page.annots)
    for annotation in map(resolve1, annotations if isinstance(annotations, list) else []):
        if not isinstance(annotation, dict) or "Rect" not in annotation or resolve1(annotation.get("F", 0)) & _HIDDEN:
            continue
        kind = object_text(annotation.get("Subtype"))
        entries = _with_inherited(annotation) if kind == "Widget" else {}
        value = object_text(annotation.get("Contents")) if kind == "FreeText" else _field_value(entries)
        if value:
            x0, y0, x1, y1 = map(resolve1, resolve1(annotation["Rect"]))
            name = object_text(entries.get("TU") or entries.get("T"))
            yield Field(name, " ".join(value.split()), *apply_matrix_rect(matrix, (x0, y0, x1, y1)))


def insert_fields(runs: list[list[Glyph]], fields: list[Field], shapes: Sequence[LTCurve]) -> None:
    """Put the fields, and the checkboxes among the shapes, where a reader of the page would come to them."""
    for field in sorted([*fields, *_drawn_checkboxes(shapes, runs)], key=lambda field: (-field.top, field.left)):
        _insert_field(runs, field)


def object_text(value: object) -> str:
    """A string or a name as text. Any other object is empty."""
    value = resolve1(value)
    if isinstance(value, PDFStream):
        value = value.get_data()
    if isinstance(value, PSLiteral):
        value = value.name
    if isinstance(value, bytes):
        is_utf8 = value.startswith(codecs.BOM_UTF8)
        value = value.decode("utf-8-sig", "replace") if is_utf8 else decode_text(value)
    return without_noise(value).strip() if isinstance(value, str) else ""


def _with_inherited(widget: dict[str, Any]) -> dict[str, Any]:
    """A widget's entries, with those that it leaves to the fields above it."""
    entries: dict[str, Any] = {}
    field = widget
    for _ in range(32):  # Parents may form a loop.
        if not isinstance(field, dict):
            break
        entries = {key: resolve1(value) for key, value in field.items()} | entries
        field = resolve1(field.get("Parent"))
    return entries


def _field_value(field: dict[str, Any]) -> str:
    if field.get("Ff", 0) & (_PASSWORD | _PUSH_BUTTON):
        return ""
    value = field.get("V")
    if object_text(field.get("FT")) == "Btn":
        # A group of radio buttons has one value, which names the appearance of the button that is on.
        appearances = resolve1(field.get("AP", {}).get("N"))
        chosen = object_text(value) if not isinstance(appearances, dict) or object_text(value) in appearances else ""
        return tick(bool({object_text(field.get("AS")), chosen} - {"", "Off"}))
    options = [resolve1(option) for option in field.get("Opt", [])]
    labels = {
        object_text(option[0]): object_text(option[-1]) for option in options if isinstance(option, list) and option
    }
    values = map(object_text, value if isinstance(value, list) else [value])
    return ", ".join(labels.get(text, text) for text in values)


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
