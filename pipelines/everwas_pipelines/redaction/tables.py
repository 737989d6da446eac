"""Secrets in Markdown tables, which the cell to their left or their column's heading gives away."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from everwas_pipelines.redaction.values import (
    Secret,
    is_placeholder,
    is_secret_literal,
    kind_of_name,
    looks_chosen,
    looks_generated,
)

_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n|\Z)")
_MARGIN = re.compile(r"[ \t>]*+\|?")
_CELL = re.compile(r"((?:[^|\\\r\n]|\\.?)*+)(?:\||(?<![|])(?=[\r\n]|\Z))")
_RULE = re.compile(r"[ \t>:|]*+-[-:|\s]*+")
_WRAPPED = re.compile(r"(`{1,3}+|\*\*|[\"'])(?P<inner>.+?)\1")
_REMARK = re.compile(r"(?<! ) ++\([^()]*\)$")
_OF_WHAT_COLUMN = re.compile(r" (?:for|of|für) .*")
# Under these headings a name is followed by its type or explanation.
_DESCRIBING = re.compile(
    r"(?i)type?|description|beschreibung|meaning|format|required|algorithm|ticket|issue|owner|port"
)
_HOLDING = re.compile(r"(?i)value|wert|default")
# What stands in a column of passwords in place of one.
_NO_VALUE = re.compile(
    r"(?i)v?\d+(?:\.[\dx]+)+\+?|\d+[-+]\d*|\d+ ?[a-z]{1,5}|(?:var)?char\(\d+\)|\w+[\[<].*[\]>]|\[.*\]\(.*\)|:\w+:"
    r"|&\#?\w+;|[\w.+-]+@[\w-]+(?:\.[a-z]{2,})+|[a-z]+(?:/[\w.-]+)+|--?[a-z][\w-]*|oauth2?|keepass\w*|(?:u?int|float)\d+"
)
_SENTENCE = re.compile(r"(?i)\b(?:the|an?|no|with|without|rotate|update|set|fix|add|remove|wrong|invalid|missing) ")
_LONGEST_NAME = 60


class _Cell(NamedTuple):
    start: int
    text: str


def tabled_secrets(text: str) -> Iterator[Secret]:
    """Each secret in a row such as `| password | ... |`, or in a column headed by such a name."""
    above: list[_Cell] = []
    headings: list[str] = []
    kinds: list[str | None] = []
    for line in _LINE.finditer(text):
        if "|" not in line[0]:
            above = []
            headings = []
            kinds = []
        elif _RULE.fullmatch(line[0]):
            headings = [_name(cell) for cell in above]
            kinds = [_kind(cell) for cell in above]
        else:
            above = _cells(line)
            for cell, kind in zip(above, kinds, strict=False):
                yield from _secret_in_cell(cell, kind, is_value=True)
            # Without a heading or an opening bar, the line is as likely a shell's pipe or a union of types.
            if headings or line[0].lstrip(" \t>").startswith("|"):
                following = _LINE.match(text, line.end())
                is_heading = bool(following and _RULE.fullmatch(following[0]) and "|" in following[0])
                yield from _secrets_beside_names(above, headings, is_heading=is_heading)


def _cells(line: re.Match[str]) -> list[_Cell]:
    margin = _MARGIN.match(line[0])
    found = _CELL.finditer(line.string, line.start() + (margin.end() if margin else 0), line.end())
    cells = [_Cell(cell.end(1) - len(cell[1].lstrip()), cell[1].strip()) for cell in found]
    while cells and not cells[-1].text:
        cells.pop()
    return cells


def _name(cell: _Cell) -> str:
    """The cell as a field's name, without markup, a remark in brackets, or what it is for."""
    if len(cell.text) > _LONGEST_NAME:
        return ""
    return _OF_WHAT_COLUMN.sub("", _REMARK.sub("", cell.text.replace("\\_", "_").strip("*`: "))).strip("*`_: ")


def _kind(cell: _Cell) -> str | None:
    """The kind of secret that the cell names. A task or sentence that ends in "password" names none."""
    name = _name(cell)
    return kind_of_name(name) if name and name.count(" ") < 4 and not _SENTENCE.search(name) else None


def _secrets_beside_names(cells: list[_Cell], headings: list[str], *, is_heading: bool) -> Iterator[Secret]:
    """The cell after a name, and for a name that opens its row the others too, as under `Staging | Production`."""
    opening = _kind(cells[0]) if cells else None
    for index, cell in enumerate(cells[1:], 1):
        heading = headings[index] if index < len(headings) else ""
        if not _DESCRIBING.fullmatch(heading) and not (is_heading and _kind(cell)):
            kind = _kind(cells[index - 1]) or opening
            holds = bool(_HOLDING.fullmatch(heading)) or (len(cells) == 2 and not is_heading)
            yield from _secret_in_cell(cell, kind, is_value=holds)


def _secret_in_cell(cell: _Cell, kind: str | None, *, is_value: bool) -> Iterator[Secret]:
    """With `is_value`, the cell's place is sure enough that a plain word in code or quotes counts too."""
    if not kind or len(cell.text) > 4000:
        return
    start = cell.start
    value = _REMARK.sub("", cell.text)
    literal = False
    for _ in range(2):
        wrapped = _WRAPPED.fullmatch(value)
        if not wrapped:
            break
        start += wrapped.start("inner")
        value = wrapped["inner"]
        literal = literal or wrapped[1] != "**"
    # The HTML and Word readers put a backslash before Markdown's signs.
    plain = re.sub(r"\\(?=\W|_)", "", value)
    if is_placeholder(plain) or _NO_VALUE.fullmatch(plain):
        return
    if kind != "password":
        found = looks_generated(plain)
    else:
        found = (" " not in plain and looks_chosen(plain)) or (literal and is_value and is_secret_literal(kind, plain))
    if found:
        yield Secret(start, start + len(value), kind)
