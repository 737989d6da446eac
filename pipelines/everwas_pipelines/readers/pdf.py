"""PDFs with a text layer. pdfminer says what is drawn and filled in where, and `pdf_layout` makes text of that."""

import codecs
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, BinaryIO, NamedTuple

from pdfminer.converter import PDFLayoutAnalyzer
from pdfminer.layout import LTCurve, LTFigure, LTImage, LTItem, LTLine, LTRect
from pdfminer.pdfdocument import PDFDocument, PDFEncryptionError
from pdfminer.pdffont import PDFFont, PDFUnicodeNotDefined
from pdfminer.pdfinterp import PDFPageInterpreter, PDFResourceManager, PDFTextState
from pdfminer.pdfpage import PDFPage
from pdfminer.pdfparser import PDFParser
from pdfminer.pdftypes import PDFStream, resolve1
from pdfminer.psparser import PSLiteral
from pdfminer.utils import Matrix, apply_matrix_rect, decode_text

from everwas.errors import InvalidInput
from everwas_pipelines.dates.fields import parse_date
from everwas_pipelines.readers.decoding import signature, without_noise
from everwas_pipelines.readers.notation import in_font, tick
from everwas_pipelines.readers.pdf_layout import Glyph, Line, page_lines, reflow, split_runs
from everwas_pipelines.readers.results import Content, Note
from everwas_pipelines.readers.text import first_heading

# With no handler, its complaints about fonts and colours would be printed among the user's results.
logging.getLogger("pdfminer").addHandler(logging.NullHandler())

_PLACEHOLDER_TITLE = re.compile(
    r"(?i)^(untitled|unknown|\(anonymous\)|about:blank|microsoft \w+ - .*|.*\.[a-z]{3,4})?$"
)
# A page is a scan if pictures cover this share of it, and it has no more text than a stamp has.
_SCAN_COVERAGE = 0.4
_STAMP_CHARACTERS = 250
_STAMP_SIZE = 16
_STAMP_WORDS = 10
# A page with more shapes than this shows a chart or a map, which is not worth searching for rules and checkboxes.
_MAX_SHAPES = 5000
_INVISIBLE = 3  # A text rendering mode.
# Flags of annotations and of fields, from the PDF specification.
_HIDDEN = 1 << 1
_PASSWORD = 1 << 13
_PUSH_BUTTON = 1 << 16
# Sizes in points: the type that a value is taken to have, and the smallest and largest side of a checkbox.
_FIELD_SIZE = 10
_CHECKBOX_SIDES = (6, 20)


@dataclass(frozen=True)
class _Page:
    lines: list[Line]
    scanned: bool
    is_form: bool
    unmapped: int
    """Letters whose font does not say which they are."""


def read_pdf(file: BinaryIO) -> Content:
    """The text, with what its forms hold. A note names the scanned pages; a file of nothing else is refused."""
    info, pages = _load(file)
    if not pages:
        raise InvalidInput("it is damaged or cut short (no page can be found)")
    if _is_scan(pages):
        raise InvalidInput("it is scanned, with no text layer or only a stamp; run it through OCR")
    text = reflow([page.lines for page in pages])
    if sum(page.unmapped for page in pages) > len(text):
        raise InvalidInput("its fonts do not say which letters they draw; run it through OCR")
    if not text:
        raise InvalidInput("it has no text; run it through OCR")
    scanned = ", ".join(str(number) for number, page in enumerate(pages, 1) if page.scanned)
    notes = [Note(f"the text in scanned pages or pictures needs OCR, and was left out: {scanned}")] if scanned else []
    title = info.get("Title", "")
    if _PLACEHOLDER_TITLE.match(title):
        title = first_heading(text)
    return Content(text, title, _date(info.get("CreationDate", "")), notes=notes)


def _load(file: BinaryIO) -> tuple[dict[str, str], list[_Page]]:
    """The file's properties and its pages."""
    head = file.read(1024)
    if b"%PDF-" not in head:
        raise InvalidInput(f"it is {signature(head) or ('not a PDF' if head else 'empty')}")
    try:
        pdf = PDFDocument(PDFParser(file))
        is_xfa = resolve1(pdf.catalog.get("NeedsRendering"))
        info = {key: _object_text(value) for entries in pdf.info for key, value in entries.items()}
        resources = PDFResourceManager()
        pages = [_read_page(page, resources) for page in PDFPage.create_pages(pdf)]
    except PDFEncryptionError:
        raise InvalidInput("it is encrypted; save a copy without the password") from None
    except Exception as error:  # A damaged file can fail anywhere in the library.
        raise InvalidInput(f"it is damaged or cut short ({str(error)[:100] or type(error).__name__})") from None
    if is_xfa:
        raise InvalidInput("it is an XFA form, which only Adobe's programs can show; print it to a new PDF")
    return info, pages


def _is_scan(pages: list[_Page]) -> bool:
    """Text on a picture looks like a stamped scan, but a stamp is short, or the same on each page but for numbers."""
    if not any(page.scanned for page in pages):
        return False
    if any(page.is_form or (page.lines and not page.scanned) for page in pages):
        return False
    texts = (" ".join(line.text for line in _without_stamps(page.lines)) for page in pages)
    wordings = {re.sub(r"\d", "", text) for text in texts if text}
    if len(wordings) == len(pages) <= 2:
        return len(" ".join(wordings).split()) <= _STAMP_WORDS
    return len(wordings) < max(3, len(pages) / 2)


def _without_stamps(lines: list[Line]) -> list[Line]:
    """Stamps are mostly small and in the margin."""
    return [line for line in lines if not line.in_margin or line.size > _STAMP_SIZE]


def _read_page(source: PDFPage, resources: PDFResourceManager) -> _Page:
    drawing = _Drawing(resources)
    PDFPageInterpreter(resources, drawing).process_page(source)
    layout = drawing.cur_item
    items = list(_leaves(layout))
    pictures = [item for item in items if isinstance(item, LTImage)]
    # Over a picture, invisible text is what OCR has read. Elsewhere it is hidden.
    glyphs = [glyph for glyph in drawing.glyphs if glyph.visible or pictures]
    shapes = [item for item in items if isinstance(item, LTCurve)]
    if len(shapes) > _MAX_SHAPES:
        shapes = []
    fields = list(_page_fields(source, drawing.page_matrix))
    runs = split_runs(glyphs)
    _insert_fields(runs, fields, shapes)
    lines = page_lines(runs, shapes, layout.height)
    unstamped = _without_stamps(lines)
    picture_area = sum(picture.width * picture.height for picture in pictures)
    is_picture = picture_area >= _SCAN_COVERAGE * layout.width * layout.height
    has_ocr = not all(glyph.visible for glyph in glyphs)
    is_sparse = sum(len(line.text) for line in unstamped) <= _STAMP_CHARACTERS
    scanned = bool(pictures) and not has_ocr and ((is_picture and is_sparse) or not lines)
    is_form = any(field.name for field in fields)
    is_only_stamped = scanned and not is_form and not unstamped
    return _Page([] if is_only_stamped else lines, scanned, is_form, drawing.unmapped)


class _Drawing(PDFLayoutAnalyzer):
    """Collects a page's letters as glyphs, in the order drawn. pdfminer's own lose the rise and the visibility."""

    def __init__(self, resources: PDFResourceManager) -> None:
        super().__init__(resources)
        self.glyphs: list[Glyph] = []
        self.unmapped = 0
        self._visible = True

    def begin_page(self, page: PDFPage, ctm: Matrix) -> None:
        super().begin_page(page, ctm)
        self.page_matrix = ctm

    def render_string(self, textstate: PDFTextState, *arguments: Any) -> None:
        self._visible = textstate.render != _INVISIBLE
        super().render_string(textstate, *arguments)

    def render_char(
        self, matrix: Matrix, font: PDFFont, size: float, scaling: float, rise: float, code: int, *colours: Any
    ) -> float:
        advance = font.char_width(code) * size * scaling
        try:
            text = in_font(font.to_unichr(code), str(font.fontname))
        except PDFUnicodeNotDefined:
            self.unmapped += 1
            return advance
        bottom = rise + (advance if font.is_vertical() else 0)
        width = size if font.is_vertical() else advance
        x0, y0, x1, y1 = apply_matrix_rect(matrix, (0, bottom, width, bottom + size))
        across, up, skew, height, x, y = matrix
        # A line that runs up or down the page is measured as if the page were turned.
        if abs(across) >= abs(up):
            glyph = Glyph(text, x0, x1, y + rise * height, y1 - y0, self._visible)
        elif up > 0:
            glyph = Glyph(text, y0, y1, -x - rise * skew, x1 - x0, self._visible)
        else:
            glyph = Glyph(text, -y1, -y0, x + rise * skew, x1 - x0, self._visible)
        self.glyphs.append(glyph)
        return advance


def _leaves(items: Iterable[LTItem]) -> Iterator[LTItem]:
    for item in items:
        if isinstance(item, LTFigure):
            yield from _leaves(item)
        else:
            yield item


def _date(value: str) -> datetime | None:
    """A date in PDF's own form, such as `D:20240325103000+01'00'`."""
    match = re.match(r"(?:D:)?(\d{8})(\d{6})?([+-]\d\d)?'?(\d\d)?", value)
    if not match:
        return None
    return parse_date(f"{match[1]}T{match[2] or '000000'}{match[3] or '+00'}:{match[4] or '00'}")


def _object_text(value: object) -> str:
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


# Form fields, typed remarks and checkboxes, which are put among the page's letters.


class _Field(NamedTuple):
    """A form field's value, and the rectangle in which it stands."""

    name: str
    value: str
    left: float
    bottom: float
    right: float
    top: float


def _page_fields(page: PDFPage, matrix: Matrix) -> Iterator[_Field]:
    """The page's filled form fields and checkboxes, and any text that was typed onto it."""
    annotations = resolve1(page.annots)
    for annotation in map(resolve1, annotations if isinstance(annotations, list) else []):
        if not isinstance(annotation, dict) or "Rect" not in annotation or resolve1(annotation.get("F", 0)) & _HIDDEN:
            continue
        kind = _object_text(annotation.get("Subtype"))
        entries = _with_inherited(annotation) if kind == "Widget" else {}
        value = _object_text(annotation.get("Contents")) if kind == "FreeText" else _field_value(entries)
        if value:
            x0, y0, x1, y1 = map(resolve1, resolve1(annotation["Rect"]))
            name = _object_text(entries.get("TU") or entries.get("T"))
            yield _Field(name, " ".join(value.split()), *apply_matrix_rect(matrix, (x0, y0, x1, y1)))


def _insert_fields(runs: list[list[Glyph]], fields: list[_Field], shapes: Sequence[LTCurve]) -> None:
    """Put the fields, and the checkboxes among the shapes, where a reader of the page would come to them."""
    for field in sorted([*fields, *_drawn_checkboxes(shapes, runs)], key=lambda field: (-field.top, field.left)):
        _insert_field(runs, field)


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
    if _object_text(field.get("FT")) == "Btn":
        # A group of radio buttons has one value, which names the appearance of the button that is on.
        appearances = resolve1(field.get("AP", {}).get("N"))
        chosen = _object_text(value) if not isinstance(appearances, dict) or _object_text(value) in appearances else ""
        return tick(bool({_object_text(field.get("AS")), chosen} - {"", "Off"}))
    options = [resolve1(option) for option in field.get("Opt", [])]
    labels = {
        _object_text(option[0]): _object_text(option[-1]) for option in options if isinstance(option, list) and option
    }
    values = map(_object_text, value if isinstance(value, list) else [value])
    return ", ".join(labels.get(text, text) for text in values)


def _drawn_checkboxes(shapes: Sequence[LTCurve], runs: list[list[Glyph]]) -> list[_Field]:
    """The small squares that stand before words, if a mark inside at least one shows them to be checkboxes."""
    smallest, largest = _CHECKBOX_SIDES
    squares = [shape for shape in shapes if smallest <= shape.width <= largest and abs(shape.width - shape.height) < 1]
    strokes = [shape for shape in shapes if shape.stroke and not isinstance(shape, LTRect) and shape.height <= largest]
    boxes: dict[Glyph, _Field] = {}
    has_empty_or_plain = False
    for square in squares if strokes else []:
        label = _label_of(square, runs)
        if label and label not in boxes and not isinstance(square, LTLine):
            checked = any(_is_mark(stroke, square) for stroke in strokes)
            boxes[label] = _Field("", tick(checked), *square.bbox)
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


def _insert_field(runs: list[list[Glyph]], field: _Field) -> None:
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


def _insert_into_run(run: list[Glyph], field: _Field) -> None:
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


def _distance(glyph: Glyph, field: _Field) -> float:
    return max(field.left - glyph.right, glyph.left - field.right, 0) + 3 * abs(glyph.baseline - field.top)
