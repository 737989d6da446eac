"""PDFs with a text layer."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple

from pdfminer.converter import PDFPageAggregator
from pdfminer.layout import LTChar, LTFigure, LTImage, LTItem, LTPage
from pdfminer.pdfdocument import PDFDocument, PDFEncryptionError
from pdfminer.pdfinterp import PDFPageInterpreter, PDFResourceManager
from pdfminer.pdfpage import PDFPage
from pdfminer.pdfparser import PDFParser
from pdfminer.pdftypes import resolve1
from pdfminer.utils import decode_text

from everwas.errors import InvalidInput
from everwas_pipelines.dates.written import read_date
from everwas_pipelines.readers.decoding import signature, without_noise
from everwas_pipelines.readers.reflow import CELL_BREAK, Line, reflow
from everwas_pipelines.readers.results import Note, Result, document
from everwas_pipelines.readers.text import first_heading

# With no handler, its complaints about fonts and colours would be printed among the user's results.
logging.getLogger("pdfminer").addHandler(logging.NullHandler())

# Gaps between letters, as multiples of the type size.
_WORD_GAP = 0.15
_CELL_GAP = 2.0
_PLACEHOLDER_TITLE = re.compile(r"(?i)^(untitled|unknown|about:blank|microsoft \w+ - .*|.*\.[a-z]{3,4})?$")


class _Box(NamedTuple):
    start: float
    end: float
    baseline: float
    size: float


@dataclass(frozen=True)
class _Page:
    lines: list[Line]
    pictured: bool
    unmapped: int


def read_pdf(path: Path, name: str) -> Iterator[Result]:
    """One document. Pages that are only pictures are named; a file of nothing else is refused."""
    with path.open("rb") as file:
        info, pages = _load(file)
    text = reflow([page.lines for page in pages])
    _require_text(text, pages)
    if scanned := [str(number) for number, page in enumerate(pages, 1) if page.pictured and not page.lines]:
        yield Note(f"pages that are only pictures were left out: {', '.join(scanned)}")
    title = "" if _PLACEHOLDER_TITLE.match(info.get("Title", "")) else info["Title"]
    yield document(
        source_id=name,
        title=title or first_heading(text) or PurePosixPath(name).stem,
        text=text,
        occurred_at=_date(info.get("CreationDate", "")),
        source_type="pdf",
    )


def _load(file: BinaryIO) -> tuple[dict[str, str], list[_Page]]:
    head = file.read(1024)
    if b"%PDF-" not in head:
        raise InvalidInput(f"it is {signature(head) or ('not a PDF' if head else 'empty')}")
    try:
        pdf = PDFDocument(PDFParser(file))
        info = {key: resolve1(value) for entries in pdf.info for key, value in entries.items()}
        texts = {key: decode_text(value).strip() for key, value in info.items() if isinstance(value, bytes)}
        return texts, [_page(layout) for layout in _layouts(pdf)]
    except PDFEncryptionError:
        raise InvalidInput("it is encrypted; save a copy without the password") from None
    except Exception as error:  # A damaged file can fail anywhere in the library.
        raise InvalidInput(f"it is damaged ({str(error)[:100] or type(error).__name__})") from None


def _require_text(text: str, pages: list[_Page]) -> None:
    if not pages:
        raise InvalidInput("it is damaged (no page can be found)")
    if sum(page.unmapped for page in pages) > len(text):
        raise InvalidInput("its fonts do not say which letters they draw; run it through OCR")
    if not text:
        cause = "is scanned, with no text layer" if any(page.pictured for page in pages) else "has no text"
        raise InvalidInput(f"it {cause}; run it through OCR")


def _layouts(pdf: PDFDocument) -> Iterator[LTPage]:
    resources = PDFResourceManager()
    device = PDFPageAggregator(resources)
    interpreter = PDFPageInterpreter(resources, device)
    for page in PDFPage.create_pages(pdf):
        interpreter.process_page(page)
        yield device.get_result()


def _leaves(items: Iterable[LTItem]) -> Iterator[LTItem]:
    for item in items:
        if isinstance(item, LTFigure):
            yield from _leaves(item)
        else:
            yield item


def _page(layout: LTPage) -> _Page:
    leaves = list(_leaves(layout))
    chars = [leaf for leaf in leaves if isinstance(leaf, LTChar)]
    mapped = [char for char in chars if not char.get_text().startswith("(cid:")]
    lines = [line for run in _runs(mapped) if (line := _line(run, layout.height))]
    return _Page(lines, any(isinstance(leaf, LTImage) for leaf in leaves), len(chars) - len(mapped))


def _box(char: LTChar) -> _Box:
    """Where a letter stands along its line, even a line that runs up or down the page."""
    across, up = char.matrix[:2]
    if abs(across) >= abs(up):
        return _Box(char.x0, char.x1, char.matrix[5], char.height)
    if up > 0:
        return _Box(char.y0, char.y1, -char.matrix[4], char.width)
    return _Box(-char.y1, -char.y0, char.matrix[4], char.width)


def _runs(chars: list[LTChar]) -> Iterator[list[tuple[str, _Box]]]:
    """Lines in the order drawn, which follows columns and table rows better than their geometry does."""
    run: list[tuple[str, _Box]] = []
    for char in chars:
        box = _box(char)
        if run and abs(box.baseline - run[-1][1].baseline) > 0.6 * max(box.size, run[-1][1].size):
            yield run
            run = []
        run.append((char.get_text(), box))
    yield run


def _line(run: list[tuple[str, _Box]], page_height: float) -> Line | None:
    boxes = [box for text, box in run if text.strip()]
    if not boxes:
        return None
    size = Counter(round(box.size, 1) for box in boxes).most_common(1)[0][0] or 1.0
    parts = [run[0][0]]
    for (_, before), (text, box) in pairwise(run):
        gap = box.start - before.end
        parts += [CELL_BREAK if abs(gap) > _CELL_GAP * size else " " if gap > _WORD_GAP * size else "", text]
    text = " ".join(without_noise("".join(parts)).split()).strip(CELL_BREAK)
    baseline = boxes[len(boxes) // 2].baseline
    in_margin = not 0.1 * page_height < baseline < 0.9 * page_height
    return Line(text, boxes[0].start, boxes[-1].end, baseline, size, in_margin) if text else None


def _date(value: str) -> datetime | None:
    match = re.match(r"(?:D:)?(\d{8})(\d{6})?([+-]\d\d)?'?(\d\d)?", value)
    if not match:
        return None
    return read_date(f"{match[1]}T{match[2] or '000000'}{match[3] or '+00'}:{match[4] or '00'}")
