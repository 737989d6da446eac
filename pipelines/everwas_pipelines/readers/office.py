"""Word documents and PowerPoint decks, which anydoc parses.

anydoc passes over some formatting that carries meaning: it shows hidden text, reads 10³ as 103, and drops symbols,
ticks and the choices made in forms. So that formatting is first written into the file's own text.
"""

import io
import posixpath
import re
from collections.abc import Sequence
from html import escape
from itertools import groupby
from typing import BinaryIO
from zipfile import ZipFile

import anydoc
from lxml import etree
from lxml.etree import _Element as Element

from everwas.errors import InvalidInput
from everwas_pipelines.dates.fields import parse_date
from everwas_pipelines.readers.archives import find_text, open_archive, parse_part
from everwas_pipelines.readers.markup import parse_html, to_markdown
from everwas_pipelines.readers.notation import TICKS, in_font, subscript, superscript, tick
from everwas_pipelines.readers.results import Content, Note
from everwas_pipelines.readers.text import first_heading

_EXPECTED = "a Word document or PowerPoint deck"
_PROPERTIES = "docProps/core.xml"
_TEMPLATE_TITLES = {"Word Document", "PowerPoint Presentation"}
_WORD_PART = re.compile(r"word/(?:document|footnotes|endnotes)\d*\.xml")
_SLIDE_PART = re.compile(r"ppt/(?:slides|notesSlides)/[^/]+\.xml")
_XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_FALSE = {"0", "false", "off"}


def read_office(file: BinaryIO) -> Content:
    """A document with its tracked changes accepted, or a deck with its speaker notes. Hidden text is left out."""
    title = modified = ""
    with open_archive(file, _EXPECTED) as archive:
        package, notes = _spell_out_formatting(archive)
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


# Before anydoc: formatting into text.


def _spell_out_formatting(archive: ZipFile) -> tuple[bytes, list[Note]]:
    """A rewritten copy of the package, with its pictures emptied, and a note on any hidden slides."""
    names = archive.namelist()
    parts = {name: archive.read(name) if name.lower().endswith((".xml", ".rels")) else b"" for name in names}
    word = _WordFormatting(archive)
    hidden_slides = 0
    for name in filter(_WORD_PART.fullmatch, names):
        root = parse_part(archive, name)
        word.spell_out(root)
        parts[name] = etree.tostring(root)
    for name in filter(_SLIDE_PART.fullmatch, names):
        root = parse_part(archive, name)
        _spell_out_slide(root)
        parts[name] = etree.tostring(root)
        if root.get("show") in _FALSE:
            hidden_slides += 1
            # Its speaker notes are found through these relationships.
            parts.pop(f"ppt/slides/_rels/{posixpath.basename(name)}.rels", None)
    package = io.BytesIO()
    with ZipFile(package, "w") as copy:
        for name, data in parts.items():
            copy.writestr(name, data)
    notes = [Note(f"hidden slides were left out ({hidden_slides})")] if hidden_slides else []
    return package.getvalue(), notes


class _WordFormatting:
    """Spells out the formatting of a Word document's parts, which may come from its styles and lists."""

    def __init__(self, archive: ZipFile) -> None:
        styles, numbering = (
            parse_part(archive, name) if name in archive.namelist() else etree.Element("absent")
            for name in ("word/styles.xml", "word/numbering.xml")
        )
        self._styles = {_attribute(style, "styleId"): style for style in styles.iter("{*}style")}
        self._style_properties = {style_id: self._inherited(style_id) for style_id in self._styles}
        self._tick_bullets = _tick_bullets(numbering)

    def spell_out(self, root: Element) -> None:
        for control in list(root.iter("{*}sdt")):
            if _is_on(control.find("{*}sdtPr/{*}showingPlcHdr")):
                # A field that nobody filled in shows a prompt.
                _erase_text(control)
            if control.find("{*}sdtPr/{*}checkbox") is not None:
                # Its own sign may be any character of any font.
                _erase_text(control)
                _prefix(control, tick(_is_on(control.find("{*}sdtPr/{*}checkbox/{*}checked"))))
        for paragraph in list(root.iter("{*}p")):
            self._spell_out_paragraph(paragraph)

    def _spell_out_paragraph(self, paragraph: Element) -> None:
        style_id = _attribute(paragraph.find("{*}pPr/{*}pStyle"))
        style = self._styles.get(style_id)
        if style is not None and _attribute(style.find("{*}name")).lower().startswith("toc "):
            _erase_text(paragraph)
            return
        inherited = self._style_properties.get(style_id, {})
        for run in list(paragraph.iter(_sibling_tag(paragraph, "r"))):
            # A text box inside this paragraph has paragraphs of its own.
            if next(run.iterancestors("{*}p")) is paragraph:
                own = _run_properties(run)
                run_style = self._style_properties.get(_attribute(own.get("rStyle")), {})
                _spell_out_run(run, inherited | run_style | own)
        numbering = paragraph.find("{*}pPr/{*}numPr")
        if numbering is not None:
            level = _attribute(numbering.find("{*}ilvl")) or "0"
            _prefix(paragraph, self._tick_bullets.get((_attribute(numbering.find("{*}numId")), level), ""))

    def _inherited(self, style_id: str) -> dict[str, Element]:
        """A style's run properties, with those of the styles that it is based on."""
        properties: dict[str, Element] = {}
        seen = set()
        while style_id in self._styles and style_id not in seen:
            seen.add(style_id)
            properties = _run_properties(self._styles[style_id]) | properties
            style_id = _attribute(self._styles[style_id].find("{*}basedOn"))
        return properties


def _spell_out_run(run: Element, properties: dict[str, Element]) -> None:
    if _is_on(properties.get("vanish")):
        # The marks of a field stay, or the rest of the field would be misread.
        run[:] = run.iterchildren("{*}fldChar", "{*}instrText")
        return
    font = _attribute(properties.get("rFonts"), "ascii")
    alignment = _attribute(properties.get("vertAlign"))
    # Text can also be raised by some points. That is done for looks too, so it only counts for a number.
    is_raised = re.match("[1-9]", _attribute(properties.get("position")))
    if is_raised and re.fullmatch(r"[-−]?\d{1,3}", run.findtext("{*}t") or ""):
        alignment = "superscript"
    for child in list(run.iterchildren("{*}t", "{*}sym", "{*}noBreakHyphen", "{*}fldChar")):
        match etree.QName(child).localname:
            case "t":
                text = in_font(child.text or "", font)
            case "sym":
                text = in_font(chr(int(_attribute(child, "char"), 16)), _attribute(child, "font"))
            case "noBreakHyphen":
                text = "-"
            case _:
                _insert_text(run, _form_value(child))
                continue
        child.tag = _sibling_tag(run, "t")
        child.set(_XML_SPACE, "preserve")
        child.text = {"superscript": superscript, "subscript": subscript}.get(alignment, str)(text)


def _form_value(field: Element) -> str:
    """What an old-style checkbox or drop-down list shows. Other fields hold their value as ordinary text."""
    checkbox = field.find("{*}ffData/{*}checkBox")
    if checkbox is not None:
        state = checkbox.find("{*}checked")
        return f"{tick(_is_on(checkbox.find('{*}default') if state is None else state))} "
    entries = [_attribute(entry) for entry in field.iterfind("{*}ffData/{*}ddList/{*}listEntry")]
    chosen = int(_attribute(field.find("{*}ffData/{*}ddList/{*}result")) or 0)
    return entries[chosen] if 0 <= chosen < len(entries) else ""


def _tick_bullets(numbering: Element) -> dict[tuple[str, str], str]:
    """The bullets that are ticks or boxes, by list and level."""
    definitions = {_attribute(element, "abstractNumId"): element for element in numbering.iter("{*}abstractNum")}
    bullets = {}
    for instance in numbering.iter("{*}num"):
        definition = definitions.get(_attribute(instance.find("{*}abstractNumId")), instance)
        for level in [*definition.iter("{*}lvl"), *instance.iter("{*}lvl")]:
            font = _attribute(level.find("{*}rPr/{*}rFonts"), "ascii")
            bullet = in_font(_attribute(level.find("{*}lvlText")), font)
            if bullet in TICKS:
                bullets[_attribute(instance, "numId"), _attribute(level, "ilvl")] = bullet
    return bullets


def _spell_out_slide(root: Element) -> None:
    for shape in root.iterfind(".//{*}spTree//{*}cNvPr[@hidden]"):
        if shape.get("hidden") not in _FALSE:
            list(shape.iterancestors())[1].clear()
    if root.get("show") in _FALSE:
        for shapes in list(root.iter("{*}spTree")):
            shapes.clear()
    for text in root.iterfind(".//{*}r/{*}t"):
        properties = text.find("../{*}rPr")
        font = _attribute(text.find("../{*}rPr/{*}latin"), "typeface")
        symbol_font = _attribute(text.find("../{*}rPr/{*}sym"), "typeface")
        # The symbol font draws only the characters for private use.
        shown = "".join(in_font(char, symbol_font if char >= "\uf000" else font) for char in text.text or "")
        baseline = float(_attribute(properties, "baseline").removesuffix("%") or 0)
        if baseline:
            shown = superscript(shown) if baseline > 0 else subscript(shown)
        text.text = shown
    for paragraph in root.iter("{*}p"):
        font = _attribute(paragraph.find("{*}pPr/{*}buFont"), "typeface")
        bullet = in_font(_attribute(paragraph.find("{*}pPr/{*}buChar"), "char"), font)
        _prefix(paragraph, bullet if bullet in TICKS else "")


def _run_properties(element: Element) -> dict[str, Element]:
    """The properties that a run or a style sets, by name."""
    return {str(child.tag).rpartition("}")[2]: child for child in element.iterfind("{*}rPr/*")}


def _attribute(element: Element | None, name: str = "val") -> str:
    """An attribute in any namespace, since strict files use other ones. Empty if it or its element is missing."""
    attributes = [] if element is None else element.items()
    return next((str(value) for key, value in attributes if str(key).rpartition("}")[2] == name), "")


def _is_on(switch: Element | None) -> bool:
    return switch is not None and _attribute(switch) not in _FALSE


def _sibling_tag(element: Element, name: str) -> str:
    """A tag in the same namespace as the element."""
    return f"{element.tag.rpartition('}')[0]}}}{name}"


def _erase_text(element: Element) -> None:
    for text in element.iter("{*}t"):
        text.text = ""


def _prefix(paragraph: Element, bullet: str) -> None:
    first = paragraph.find(".//{*}t")
    if bullet and first is not None:
        first.text = f"{bullet} {first.text or ''}"


def _insert_text(before: Element, text: str) -> None:
    """Add a run ahead of another."""
    if text:
        run = etree.Element(before.tag)
        etree.SubElement(run, _sibling_tag(before, "t")).text = text
        run[0].set(_XML_SPACE, "preserve")
        before.addprevious(run)


# After anydoc: its blocks into HTML, from which every format gets its Markdown.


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
