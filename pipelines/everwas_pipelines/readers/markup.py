"""An HTML tree as Markdown."""

import re
from urllib.parse import quote

from bs4 import Tag
from markdownify import MarkdownConverter

_BLOCKS = [
    "address",
    "aside",
    "caption",
    "center",
    "details",
    "figure",
    "footer",
    "form",
    "header",
    "summary",
]
_LANGUAGE = re.compile(r"\b(?:language|lang|highlight(?:-source)?)-(?!default\b)([\w+#]+)")


def to_markdown(root: Tag) -> str:
    """Headings, lists, links, tables and code are kept; an image becomes its description."""
    for table in root.find_all("table"):
        _prepare_table(table)
    for block in root.find_all(_BLOCKS):
        if block.name != "caption":
            block.name = "div"
    try:
        text = _Converter().convert_soup(root)
    except RecursionError:
        text = root.get_text("\n\n", strip=True)
    return text.replace("\xa0", " ").replace("\xad", "").strip()


def _prepare_table(table: Tag) -> None:
    """A Markdown cell has one line, so a table that lays out a page becomes plain blocks."""
    if table.get("role") == "presentation" or table.find(["table", "pre", "h1", "h2", "h3"]):
        parts = table.find_all(["thead", "tbody", "tfoot", "tr", "th", "td"])
        for part in [table, *(part for part in parts if part.find_parent("table") is table)]:
            part.name = "div"
    else:
        _fill_row_spans(table)


def _fill_row_spans(table: Tag) -> None:
    """Repeat a cell in each row that it spans, or the cells beside it would slip under the wrong heading."""
    rows = table.find_all("tr")
    owed: list[list[tuple[int, str]]] = [[] for _ in rows]
    for number, row in enumerate(rows):
        for column, text in sorted(owed[number]):
            filler = Tag(name="td")
            filler.string = text
            if after := next((cell for at, cell in _columns(row) if at >= column), None):
                after.insert_before(filler)
            else:
                row.append(filler)
        for column, cell in _columns(row):
            for later in owed[number + 1 : number + _span(cell, "rowspan")]:
                later += [(column + i, "" if i else cell.get_text(" ")) for i in range(_span(cell, "colspan"))]


def _columns(row: Tag) -> list[tuple[int, Tag]]:
    cells, column = [], 0
    for cell in row.find_all(["td", "th"], recursive=False):
        cells.append((column, cell))
        column += _span(cell, "colspan")
    return cells


def _span(cell: Tag, attribute: str) -> int:
    value = str(cell.get(attribute, ""))
    return int(value) if re.fullmatch(r"[1-9][0-9]{0,2}", value) else 1


class _Converter(MarkdownConverter):
    def __init__(self) -> None:
        super().__init__(
            heading_style="atx",
            bullets="-",
            table_infer_header=True,
            wrap=True,
            wrap_width=None,
            # A backslash inside `max_tokens` would hide it from a search for that name.
            escape_underscores=False,
            escape_asterisks=False,
        )

    def convert_a(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        href = str(el.get("href", "")).strip()
        label = text.strip()
        if not label or "\n" in label or "_noformat" in parent_tags or re.match(r"$|#|javascript:|data:", href):
            return text
        target = re.sub(r"[\s()<>]", lambda match: quote(match[0]), href)
        return text.replace(label, f"[{label}]({target})", 1)

    def convert_img(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return " ".join(str(el.get("alt", "")).split())

    def convert_hr(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        # Three dashes at the top of a text would open front matter.
        return "\n\n"

    def convert_br(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return (" " if "_inline" in parent_tags else "\n") + text

    def convert_pre(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        if not text.strip():
            return ""
        near = [el.find("code"), el, el.parent, el.parent and el.parent.parent]
        classes = " ".join(name for tag in near if isinstance(tag, Tag) for name in tag.get_attribute_list("class"))
        language = match[1] if (match := _LANGUAGE.search(classes)) else ""
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        code = text.strip("\n").rstrip()
        return f"\n\n{fence}{language}\n{code}\n{fence}\n\n"

    def convert_td(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return " " + " ".join(text.replace("|", r"\|").split()) + " |" * _span(el, "colspan")

    convert_th = convert_td

    def convert_dd(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        # CommonMark has no definition lists, and would read their indented bodies as code.
        return f" {text.strip()} " if "_inline" in parent_tags else f"\n\n{text.strip()}\n\n"
