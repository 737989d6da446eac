"""How the readers write what a file shows by formatting: raised and lowered text, ticks, symbols, code and tables."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

from everwas.errors import InvalidInput
from everwas.models.documents import MAX_DOCUMENT_CHARACTERS
from everwas_pipelines.readers.results import TOO_LONG

TICKS = frozenset("☐☑☒✓✔✕✖✗✘❏❑✅❌")

_SUPERSCRIPTS = str.maketrans("0123456789+-−–=()n", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾ⁿ")
_SUBSCRIPTS = str.maketrans("0123456789+-−–=()", "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎")
# Raising these changes no meaning: an ordinal's ending, a reference in brackets, and marks such as ® or †.
_ORNAMENT = re.compile(r"st|nd|rd|th|er|re|ème|\[.*\]|\W*")

# A symbol font draws these characters for the codes of those letters. Only what carries meaning in prose is listed.
_SYMBOL_FONTS = {
    "wingdings2": ("OPQRST\xa3", "✗✓☒☑☒☒☐"),
    "wingdings": ("opqr\xa8\xfb\xfc\xfd\xfe\xa7\xd8\xe0\xe8ln", "☐☐☐☐☐✗✓☒☑▪•→→●■"),
    "webdings": ("acr", "✓☐✗"),
    "zapfdingbats": ("345678lnopqr", "✓✔✕✖✗✘●■☐☐☐☐"),
    "symbol": (
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ\xa3\xa5\xac\xae\xb3\xb4\xb7\xb8\xb9\xbb\xd6\xe5",
        "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ≤∞←→≥×•÷≠≈√∑",
    ),
}
# Windows moves a symbol font's codes up to here, into the area for private use.
_PRIVATE_USE = 0xF000


def superscript(text: str) -> str:
    """Raised text as plain text: `3` becomes `³`, and `k+1`, for which Unicode has no such form, `^(k+1)`."""
    if _ORNAMENT.fullmatch(text.strip()) and text.strip() not in {"+", "-", "−"}:
        return text
    return _shifted(text, _SUPERSCRIPTS, "^")


def subscript(text: str) -> str:
    """Lowered text as plain text: `2` becomes `₂`, and `max` becomes `_(max)`."""
    return _shifted(text, _SUBSCRIPTS, "_")


def tick(checked: bool) -> str:
    """A checkbox, as Markdown's task lists write it."""
    return "[x]" if checked else "[ ]"


def in_font(text: str, font: str) -> str:
    """The characters that a font shows for `text`: `þ` is `☑` in Wingdings. Ordinary fonts change nothing."""
    return text.translate(_symbol_table(font))


def code_block(code: str, language: str = "") -> str:
    """Code between fences that are longer than any run of backticks in it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return "\n".join([fence + language, code.strip("\n").rstrip(), fence])


def markdown_table(rows: Sequence[Mapping[int, str]]) -> str:
    """A table from each row's texts by column. The first row is the header; empty rows and columns are left out."""
    columns = sorted({column for row in rows for column, text in row.items() if text.strip()})
    if len(rows) * len(columns) * len(" | ") > MAX_DOCUMENT_CHARACTERS:
        raise InvalidInput(f"one of its tables is {TOO_LONG}")
    lines = []
    for row in rows:
        cells = [" ".join(row.get(column, "").replace("|", r"\|").split()) for column in columns]
        if any(cells):
            lines.append(f"| {' | '.join(cells)} |")
    if lines:
        lines.insert(1, "| --- " * len(columns) + "|")
    return "\n".join(lines)


def _shifted(text: str, table: dict[int, int], sign: str) -> str:
    core = text.strip()
    if all(ord(character) in table or character == "," for character in core):
        return text.translate(table)
    return text.replace(core, f"{sign}{core}" if len(core) == 1 else f"{sign}({core})")


@cache
def _symbol_table(font: str) -> dict[int, str]:
    # A PDF names its fonts like `ABCDEF+Wingdings-Regular` or `SymbolMT`.
    name = re.sub(r"^\w+\+|[ -]|regular$|mt$", "", font.lower())
    codes, shown = _SYMBOL_FONTS.get(name, ("", ""))
    pairs = list(zip(map(ord, codes), shown, strict=True))
    if not pairs:
        return {}
    unlisted = {_PRIVATE_USE + code: chr(code) for code in range(32, 256)} if name == "symbol" else {}
    return unlisted | {code + offset: character for code, character in pairs for offset in (0, _PRIVATE_USE)}
