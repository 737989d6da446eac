"""Word documents and PowerPoint decks. anydoc parses them, and its blocks become Markdown by way of HTML."""

from collections.abc import Sequence
from html import escape
from itertools import groupby
from typing import BinaryIO

import anydoc

from everwas.errors import InvalidInput
from everwas_pipelines.dates.fields import parse_date
from everwas_pipelines.readers.archives import find_text, open_archive, parse_part
from everwas_pipelines.readers.markup import parse_html, to_markdown
from everwas_pipelines.readers.notation import tick
from everwas_pipelines.readers.office_formatting import spell_out_formatting
from everwas_pipelines.readers.results import Content
from everwas_pipelines.readers.text import first_heading

_EXPECTED = "a Word document (.docx) or PowerPoint deck (.pptx)"
_PROPERTIES = "docProps/core.xml"
_TEMPLATE_TITLES = {"Word Document", "PowerPoint Presentation"}


def read_office(file: BinaryIO) -> Content:
    """A document with its tracked changes accepted, or a deck with its speaker notes. Hidden text is left out."""
    title = modified = ""
    with open_archive(file, _EXPECTED) as archive:
        package, notes = spell_out_formatting(archive)
        has_pictures = any("/media/" in name for name in archive.namelist())
        if _PROPERTIES in archive.namelist():
            properties = parse_part(archive, _PROPERTIES)
            title = find_text(properties, "title")
            modified = find_text(properties, "modified")
    text = to_markdown(parse_html(_HtmlWriter(_parse(package)).write()))
    if not text and has_pictures:
        raise InvalidInput("it holds only pictures; run it through OCR")
    if not title or title in _TEMPLATE_TITLES:
        title = first_heading(text)
    return Content(text, title, parse_date(modified), notes=notes)


def _parse(package: bytes) -> anydoc.Document:
    kind = anydoc.format_from_bytes(package)
    if kind not in {"docx", "pptx"}:
        found = f"in the format .{kind}" if kind else "a ZIP archive"
        raise InvalidInput(f"it is {found}, not {_EXPECTED}")
    try:
        return anydoc.to_document(package, kind)
    except anydoc.ResourceLimitError as error:
        raise InvalidInput(f"it is too large or a zip bomb ({error}); split it") from None
    except anydoc.ConvertError as error:
        raise InvalidInput(f"it is damaged ({error})") from None


class _HtmlWriter:
    """anydoc's own Markdown would put backslashes into names and paths, and leave merged cells empty."""

    def __init__(self, document: anydoc.Document) -> None:
        self._document = document
        self._note_numbers = {note.id: number for number, note in enumerate(document.notes, 1)}

    def write(self) -> str:
        notes = "".join(f"<li>{self._blocks(note.blocks)}</li>" for note in self._document.notes)
        return f"{self._blocks(self._document.blocks)}<ol>{notes}</ol>"

    def _blocks(self, blocks: Sequence[anydoc.Block]) -> str:
        return "".join(map(self._block, blocks))

    def _block(self, block: anydoc.Block) -> str:
        if block.list:
            return self._list(block.list)
        if block.table:
            return self._table(block.table)
        match block.kind:
            case "heading":
                return f"<h{block.level}>{self._inlines(block.content or [])}</h{block.level}>"
            case "block_quote":
                return f"<blockquote>{self._blocks(block.blocks or [])}</blockquote>"
            case "code_block":
                return f"<pre>{escape(block.text or '')}</pre>"
            case "math":
                return f"<p>$${escape(block.text or '')}$$</p>"
            case _:
                return f"<p>{self._inlines(block.content or [])}</p>"

    def _list(self, items: anydoc.List) -> str:
        """A label that Markdown cannot count, such as `4.2` or `(b)`, starts its item, as the text may refer to it."""
        numbered = items.marker == "decimal" and not any(item.marker_label for item in items.items)
        entries = []
        for number, item in enumerate(items.items, items.start):
            label = "" if numbered else item.marker_label or _label(items.marker, number)
            content = self._blocks(item.blocks)
            # The item's first paragraph is unwrapped, so that the label and any sublist stay close to it.
            if content.startswith("<p>"):
                content = content.removeprefix("<p>").replace("</p>", "", 1)
            entries.append(f"<li>{escape(label)} {content}</li>")
        return f'<ol start="{items.start}">{"".join(entries)}</ol>' if numbered else f"<ul>{''.join(entries)}</ul>"

    def _table(self, table: anydoc.Table) -> str:
        rows = []
        for row in table.grid:
            cells = (
                f'<td colspan="{cell.col_span}" rowspan="{cell.row_span}">{self._blocks(cell.blocks)}</td>'
                for cell in (slot.cell for slot in row)
                if cell
            )
            rows.append(f"<tr>{''.join(cells)}</tr>")
        return f"<table>{''.join(rows)}</table>"

    def _inlines(self, inlines: Sequence[anydoc.Inline]) -> str:
        """Neighbours of one style share its tags, since Word splits a word into runs wherever it was edited."""
        parts = []
        for tags, run in groupby(inlines, _style_tags):
            part = "".join(map(self._inline, run))
            for tag in tags:
                part = f"<{tag}>{part}</{tag}>"
            parts.append(part)
        return "".join(parts)

    def _inline(self, inline: anydoc.Inline) -> str:
        match inline.kind:
            case "link":
                address = inline.target.value if inline.target and inline.target.kind != "anchor" else ""
                return f'<a href="{escape(address)}">{self._inlines(inline.content or [])}</a>'
            case "note_ref":
                return f"[{self._note_numbers.get(inline.note_id or '', '')}]"
            case "line_break":
                return "<br>"
            case "math":
                return f"${escape(inline.text or '')}$"
            case "checkbox":
                return f"{tick(bool(inline.checked))} "
            case _:
                return escape(inline.text or inline.alt or "")


def _style_tags(inline: anydoc.Inline) -> list[str]:
    style = inline.style
    if style is None:
        return []
    tags = {"code": style.code, "em": style.italic, "strong": style.bold, "del": style.strike}
    return [tag for tag, applies in tags.items() if applies]


def _label(marker: str, number: int) -> str:
    """What stands before an item of a list that anydoc gives no label for."""
    if marker == "bullet":
        return ""
    label = str(number)
    if marker.endswith("alpha") and 1 <= number <= 26:
        label = chr(ord("a") + number - 1)
    elif marker.endswith("roman") and number < 40:
        label = "x" * (number // 10) + ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"][number % 10]
    return f"{label.upper() if marker.startswith('upper') else label}."
