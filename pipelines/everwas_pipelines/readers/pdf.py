"""PDFs with a text layer.

pdfminer says where each letter is drawn. `pdf_forms` adds what was filled in, `pdf_lines` makes lines of the letters,
`pdf_tables` finds tables among the lines, and `pdf_reflow` joins the rest into paragraphs. The libraries that do all
this in one call lose raised digits, the labels of a form's values or whole pages, and do not say so.
"""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, BinaryIO

from pdfminer.converter import PDFLayoutAnalyzer
from pdfminer.layout import LTCurve, LTFigure, LTImage, LTItem
from pdfminer.pdfdocument import PDFDocument, PDFEncryptionError
from pdfminer.pdffont import PDFFont, PDFUnicodeNotDefined
from pdfminer.pdfinterp import PDFPageInterpreter, PDFResourceManager, PDFTextState
from pdfminer.pdfpage import PDFPage
from pdfminer.pdfparser import PDFParser
from pdfminer.pdftypes import resolve1
from pdfminer.utils import Matrix, apply_matrix_rect

from everwas.errors import InvalidInput
from everwas_pipelines.dates.fields import parse_date
from everwas_pipelines.readers.decoding import signature
from everwas_pipelines.readers.notation import in_font
from everwas_pipelines.readers.pdf_forms import insert_fields, object_text, page_fields
from everwas_pipelines.readers.pdf_lines import Glyph, Line, page_lines, split_runs
from everwas_pipelines.readers.pdf_reflow import reflow
from everwas_pipelines.readers.results import Content, Note
from everwas_pipelines.readers.text import first_heading

# With no handler, its complaints about fonts and colours would be printed among the user's results.
logging.getLogger("pdfminer").addHandler(logging.NullHandler())

_PLACEHOLDER_TITLE = re.compile(r"(?i)^(untitled|unknown|about:blank|microsoft \w+ - .*|.*\.[a-z]{3,4})?$")
# A page is a scan if pictures cover this share of it, and it has no more text than a stamp has.
_SCAN_COVERAGE = 0.4
_STAMP_CHARACTERS = 250
_STAMP_SIZE = 16
# A page with more shapes than this shows a chart or a map, which is not worth searching for rules and checkboxes.
_MAX_SHAPES = 5000
_INVISIBLE = 3  # A text rendering mode.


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
    notes = [Note(f"scanned pages or pictures need OCR, and were left out: {scanned}")] if scanned else []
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
        info = {key: object_text(value) for entries in pdf.info for key, value in entries.items()}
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
    """Slides on a picture look like stamped scans, but a stamp says the same on each page, apart from its numbers."""
    wordings = {re.sub(r"\d", "", " ".join(line.text for line in page.lines)) for page in pages if page.lines}
    has_text_page = any(page.is_form or (page.lines and not page.scanned) for page in pages)
    return any(page.scanned for page in pages) and not has_text_page and len(wordings) < max(3, len(pages) / 2)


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
    fields = list(page_fields(source, drawing.page_matrix))
    runs = split_runs(glyphs)
    insert_fields(runs, fields, shapes)
    lines = page_lines(runs, shapes, layout.height)
    # Stamps are mostly small and in the margin.
    unstamped = [line for line in lines if not line.in_margin or line.size > _STAMP_SIZE]
    picture_area = sum(picture.width * picture.height for picture in pictures)
    is_picture = picture_area >= _SCAN_COVERAGE * layout.width * layout.height
    has_ocr = not all(glyph.visible for glyph in glyphs)
    is_sparse = sum(len(line.text) for line in unstamped) <= _STAMP_CHARACTERS
    scanned = bool(pictures) and not has_ocr and ((is_picture and is_sparse) or not lines)
    is_form = any(field.name for field in fields)
    return _Page(unstamped if scanned and not is_form else lines, scanned, is_form, drawing.unmapped)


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
