"""HTML to Markdown, by markdownify. Web pages, Office files, books, mails and notebooks all pass through here."""

import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from urllib.parse import quote

from bs4 import BeautifulSoup, CData, Declaration, ProcessingInstruction, Tag
from markdownify import MarkdownConverter

from everwas_pipelines.readers.notation import code_block, in_font, markdown_table, subscript, superscript, tick

_NOT_TEXT = {"canvas", "datalist", "iframe", "noscript", "object", "script", "style", "template", "title"}
# Blocks that markdownify would run together with their neighbours.
_BLOCKS = {
    *("address", "aside", "center", "details", "fieldset", "figure"),
    *("footer", "form", "header", "legend", "summary"),
}
_TABLE_PARTS = ["thead", "tbody", "tfoot", "tr", "th", "td"]
_MAX_CELL = 400
_VALUELESS_INPUTS = {"button", "file", "hidden", "image", "password", "reset", "search", "submit"}
# How exports from Notion and Confluence mark the items of a checklist.
_TICK_CLASSES = {"checkbox-on": True, "checkbox-off": False}
_TASK_LIST_CLASS = "inline-task-list"

_CLASS_RULE = re.compile(r"(?:^|(?<=\}))\s*[a-z]*\.([\w-]+)\s*\{([^{}]*)(?=\})")
_COMMENT_OR_AT_RULE = re.compile(r"/\*[^*]*\*/|@[^{};@]*(?:;|\{(?:[^{}]|\{[^{}]*\})*+\})")
_HIDING = re.compile(r"(?i)(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden)")
_SHIFT = re.compile(r"(?i)vertical-align\s*:\s*(sup|sub)")
_FONT = re.compile(r"""(?i)font-family\s*:\s*["']?([\w ]+)""")
_LANGUAGE = re.compile(r"\b(?:language|lang|highlight(?:-source)?)-(?!default\b)([\w+#]+)")


def parse_html(markup: str) -> BeautifulSoup:
    """Parse as a browser would, closing the tags that the page leaves open."""
    # The parser drops whatever follows these end tags, where browsers show it.
    markup = re.sub(r"(?i)</(?:body|html)\s*>", "", markup)
    with warnings.catch_warnings():
        # These tell a programmer that the input resembles XML or a file name.
        warnings.simplefilter("ignore")
        return BeautifulSoup(markup, "lxml", huge_tree=True)


def html_to_markdown(markup: str, stylesheet: str = "") -> str:
    """All that a browser would show of some HTML, as Markdown."""
    page = parse_html(markup)
    apply_styles(page, stylesheet)
    return to_markdown(page)


def apply_styles(page: Tag, stylesheet: str = "") -> None:
    """Remove what a browser would not show, and spell out what the page's styles say about its text."""
    class_styles = _class_styles("\n".join([stylesheet, *(tag.get_text() for tag in page.find_all("style"))]))
    for node in list(page.descendants):
        if isinstance(node, CData | Declaration | ProcessingInstruction):
            node.extract()
        elif isinstance(node, Tag):
            styles = [class_styles.get(name, "") for name in node.get_attribute_list("class")]
            _apply_style(node, ";".join([*styles, str(node.get("style", ""))]))


def to_markdown(root: Tag) -> str:
    """Keeps headings, lists, links, tables, code, formulas and what forms hold. An image becomes its description."""
    for tag in root.find_all():
        _mark_checkbox(tag)
        if tag.name in _BLOCKS:
            tag.name = "div"
        elif tag.name == "table" and _lays_out_page(tag):
            _dissolve_table(tag)
    try:
        text = _Converter().convert_soup(root)
    except RecursionError:
        text = root.get_text("\n\n", strip=True)
    return text.replace("\xa0", " ").replace("\xad", "").strip()


def _class_styles(css: str) -> dict[str, str]:
    """The declarations of each class that has one plain rule. With more, which applies may depend on a script."""
    mentions = Counter(re.findall(r"\.([\w-]+)", css))
    rules = _CLASS_RULE.findall(_COMMENT_OR_AT_RULE.sub("", css))
    return {name: declarations for name, declarations in rules if mentions[name] == 1}


def _apply_style(tag: Tag, style: str) -> None:
    if tag.name in _NOT_TEXT or _is_hidden(tag, style):
        # Taking the tag out would search its siblings each time. A hidden cell must not hold a column either.
        tag.clear()
        tag.name = "span"
        tag.attrs = {}
    elif tag.name in {"span", "font"}:
        shift = _SHIFT.search(style)
        font = _FONT.search(style)
        if shift:
            tag.name = shift[1].lower()
        if tag.string and (font or tag.has_attr("face")):
            tag.string = in_font(tag.string, font[1] if font else str(tag["face"]))


def _is_hidden(tag: Tag, style: str) -> bool:
    if not tag.has_attr("hidden") and not _HIDING.search(style):
        return False
    # A click shows a folded section or another tab, and some pages hide everything until they have loaded.
    folded = tag.get("hidden") == "until-found" or tag.get("role") in {"tabpanel", "region"}
    wraps_page = tag.name in {"html", "body"} or (tag.name == "main" and not tag.has_attr("hidden"))
    # Styled checkboxes and rendered formulas hide the element that holds their meaning.
    has_meaning = tag.get("type") == "checkbox" or tag.find("math", recursive=False) is not None
    return not (folded or wraps_page or has_meaning)


def _mark_checkbox(tag: Tag) -> None:
    """Put a real checkbox into an element that only looks like one."""
    classes = tag.get_attribute_list("class")
    states = [_TICK_CLASSES[name] for name in classes if name in _TICK_CLASSES]
    states += [tag[name] == "true" for name in ("aria-checked", "data-checked") if tag.has_attr(name)]
    if tag.name == "li" and tag.parent and _TASK_LIST_CLASS in tag.parent.get_attribute_list("class"):
        states.append("checked" in classes)
    if states and tag.name != "input" and not tag.find("input"):
        tag.insert(0, Tag(name="input", attrs={"type": "checkbox"} | ({"checked": ""} if states[0] else {})))
        if tag.name == "div" and not tag.get_text(strip=True):
            tag.name = "span"


def _lays_out_page(table: Tag) -> bool:
    """Whether a table only arranges things, as in old pages and most mail, so that its columns mean nothing."""
    rows = _rows(table)
    if table.get("role") == "presentation" or all(len(row) < 2 for row in rows):
        return True
    if not table.find(["table", "pre", "h1", "h2", "h3"]):
        return False
    cells = [cell for row in rows for cell in row]
    has_header = any(cell.name == "th" for cell in cells)
    return len(rows) < 2 or not (has_header or all(len(cell.get_text()) <= _MAX_CELL for cell in cells))


def _dissolve_table(table: Tag) -> None:
    """Turn a table into plain blocks, since a Markdown cell holds only one line."""
    for part in [table, *_own(table, _TABLE_PARTS)]:
        part.name = "div"


def _rows(table: Tag) -> list[list[Tag]]:
    """Each row's cells. Like a browser, it gives a row to cells that have none."""
    rows = []
    for parent in [table, *_own(table, ["thead", "tbody", "tfoot", "tr", "form", "div"])]:
        cells = [child for child in parent.children if isinstance(child, Tag) and child.name in {"td", "th"}]
        if cells or parent.name == "tr":
            rows.append(cells)
    return rows


def _own(parent: Tag, names: Collection[str]) -> Iterator[Tag]:
    """The elements of these names inside a table, but not inside a table within it."""
    stack = list(reversed(parent.contents))
    while stack:
        node = stack.pop()
        if isinstance(node, Tag) and node.name != "table":
            if node.name in names:
                yield node
            stack += reversed(node.contents)


def _span(cell: Tag, attribute: str) -> int:
    value = str(cell.get(attribute, "")).strip()
    return int(value) if re.fullmatch(r"[1-9][0-9]{0,2}", value) else 1


class _Converter(MarkdownConverter):
    """Writes Markdown to be searched rather than rendered. markdownify calls `convert_x` for each element `x`."""

    def __init__(self) -> None:
        super().__init__(
            heading_style="atx",
            bullets="-",
            wrap=True,
            wrap_width=None,
            # A backslash inside `max_tokens` would hide it from a search for that name.
            escape_underscores=False,
            escape_asterisks=False,
        )
        self._cell_texts: dict[int, str] = {}

    def convert_a(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        href = str(el.get("href", "")).strip()
        label = text.strip()
        if not label or "\n" in label or "_noformat" in parent_tags or re.match(r"$|#|javascript:|data:", href):
            return text
        target = re.sub(r"[\s()<>]", lambda match: quote(match[0]), href)
        return text.replace(label, f"[{label}]({target})", 1)

    def convert_img(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return " ".join(str(el.get("alt", "")).split())

    def convert_svg(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        # In a table, an icon is often all that says yes or no.
        return str(el.get("aria-label", "")) if "td" in parent_tags else ""

    def convert_hr(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        # Three dashes at the top of a text would open front matter.
        return "\n\n"

    def convert_br(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return (" " if "_inline" in parent_tags else "\n") + text

    def convert_dd(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        # CommonMark has no definition lists, and would read their indented bodies as code.
        return f" {text.strip()} " if "_inline" in parent_tags else f"\n\n{text.strip()}\n\n"

    def convert_pre(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        if not text.strip():
            return ""
        if "_inline" in parent_tags:
            return f" `{text.strip()}` "
        near = [el.find("code"), el, el.parent, el.parent and el.parent.parent]
        classes = " ".join(name for tag in near if isinstance(tag, Tag) for name in tag.get_attribute_list("class"))
        language = _LANGUAGE.search(classes)
        return f"\n\n{code_block(text, language[1] if language else '')}\n\n"

    def convert_sup(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return superscript(text if el.find("a") else el.get_text())

    def convert_sub(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return subscript(el.get_text())

    def convert_math(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        source = el.find("annotation", encoding="application/x-tex")
        latex = source.get_text() if source else str(el.get("alttext", ""))
        return f"${latex.strip()}$" if latex else _formula(el)

    def convert_input(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        kind = str(el.get("type", "")).lower()
        if kind not in {"checkbox", "radio"}:
            return "" if kind in _VALUELESS_INPUTS or not el.get("value") else f" {el['value']} "
        spaced = isinstance(el.next_sibling, str) and el.next_sibling[:1].isspace()
        return tick(el.has_attr("checked")) + ("" if spaced else " ")

    def convert_select(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        chosen = ", ".join(option.get_text().strip() for option in el.find_all("option", selected=True))
        return chosen and f" {chosen} "

    def convert_td(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        self._cell_texts[id(el)] = text.strip()
        return "" if "table" in parent_tags else f"{text} "

    convert_th = convert_td

    def convert_tr(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return f"{text}\n" if text.strip() else ""

    def convert_table(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """A cell is repeated in each row that it spans. `text` is what stands outside the cells, such as a caption."""
        grid = self._grid(_rows(el))
        if "_inline" in parent_tags:
            return f" {text} " + "; ".join(", ".join(row[column] for column in sorted(row)) for row in grid) + " "
        return "\n\n" + "\n\n".join(filter(None, [text.strip(), markdown_table(grid)])) + "\n\n"

    def _grid(self, rows: list[list[Tag]]) -> list[dict[int, str]]:
        """Each row's texts by column."""
        grid: list[dict[int, str]] = [{} for _ in rows]
        free_from_row: dict[int, int] = {}
        for number, row in enumerate(rows):
            column = 0
            for cell in row:
                while free_from_row.get(column, 0) > number:
                    column += 1
                end = number + _span(cell, "rowspan")
                for spanned in grid[number:end]:
                    spanned[column] = self._cell_texts.get(id(cell), "")
                columns = range(column, column + _span(cell, "colspan"))
                free_from_row.update(dict.fromkeys(columns, end))
                column = columns.stop
        return grid


def _formula(element: Tag) -> str:
    """MathML on one line."""
    parts = [_formula(child) for child in element.find_all(recursive=False)]
    match element.name, parts:
        case "msup", [base, power]:
            return base + superscript(power)
        case "msub", [base, index]:
            return base + subscript(index)
        case "msubsup" | "munderover", [base, index, power]:
            return base + subscript(index) + superscript(power)
        case "mfrac", [above, below]:
            return f"({above})/({below})"
        case "msqrt", _:
            return f"√({''.join(parts)})"
        case "mroot", [base, degree]:
            return f"({base})^(1/{degree})"
        case "mtable" | "mtr", _:
            return f"({', '.join(parts)})"
        case "annotation" | "annotation-xml", _:
            return ""
        case _:
            return "".join(parts) or element.get_text().strip()
