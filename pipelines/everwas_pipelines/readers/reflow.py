"""Lines placed on pages, put back together as headings and paragraphs."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

CELL_BREAK = " | "
"""Stands for a wide gap within a line, as between the cells of a table."""

_BULLET = re.compile(r"[•◦▪●■‣\uf0b7\uf0a7][\s|]*")
_LEADER = re.compile(r" ?(?:\. ?){5,}")
_ITEM = re.compile(rf"{_BULLET.pattern}|[-–*] |\d\d?[.)] ")
_SENTENCE_END = re.compile(r"[.!?:。][\"'”’)\]]*$")
_PAGE_NUMBER = re.compile(r"(?i)[-– ]*(?:page |seite )?(?:\d{1,4}|[ivx]{1,5})(?: ?(?:/|of|von) ?\d+)?[-– ]*")
_UNSPACED_SCRIPT = re.compile("[\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef]")
_HEADING_SCALE = 1.12


@dataclass(frozen=True)
class Line:
    """A line of text, with its place and type size in points."""

    text: str
    left: float
    right: float
    bottom: float
    size: float
    in_margin: bool


def reflow(pages: list[list[Line]]) -> str:
    """Markdown from each page's lines in reading order, without running heads and page numbers."""
    if not any(pages):
        return ""
    body = _body_size([line for page in pages for line in page])
    lines = _without_running_heads(pages, body)
    pitch = _usual_pitch(lines, body)
    paragraphs: list[list[Line]] = []
    for line in lines:
        if paragraphs and _continues(paragraphs[-1], line, pitch):
            paragraphs[-1].append(line)
        else:
            paragraphs.append([line])
    words = Counter(re.findall(r"\w+(?:-\w+)*", " ".join(line.text for line in lines).lower()))
    texts = [(_join(paragraph, words), paragraph[0].size) for paragraph in paragraphs]
    levels = sorted({size for text, size in texts if _is_heading(text, size, body)}, reverse=True)
    return "\n\n".join(
        f"{'#' * min(levels.index(size) + 1, 6)} {text}" if _is_heading(text, size, body) else _as_body(text)
        for text, size in texts
    )


def _without_running_heads(pages: list[list[Line]], body: float) -> list[Line]:
    """The first page's head and foot move to the end, as they may be all that names the document."""
    repeats = Counter(
        key for number, page in enumerate(pages) for key in {k for line in page for k in _keys(line, number)}
    )

    def repeated(line: Line, number: int) -> bool:
        return any(repeats[key] > 1 for key in _keys(line, number))

    def is_running(line: Line, number: int) -> bool:
        if not line.in_margin or line.size >= _HEADING_SCALE * body or len(pages) == 1:
            return False
        # Text that runs on into the margin has a neighbour close by; a running head stands apart.
        near = (other for other in pages[number] if 1 < abs(other.bottom - line.bottom) < 1.6 * line.size)
        suspect = _PAGE_NUMBER.fullmatch(line.text) or repeated(line, number)
        return bool(suspect) and all(repeated(other, number) for other in near)

    running = [[is_running(line, number) for line in page] for number, page in enumerate(pages)]
    names = [line for line, runs in zip(pages[0], running[0], strict=True) if runs]
    kept = [line for n, page in enumerate(pages) for line, runs in zip(page, running[n], strict=True) if not runs]
    return kept + [line for line in names if not _PAGE_NUMBER.fullmatch(line.text)]


def _keys(line: Line, page: int) -> list[tuple[str, int]]:
    """What a line in the margin shares with its like on other pages: its words, but for the page number."""
    if not line.in_margin:
        return []
    texts = [line.text] + [
        f"{line.text[: match.start()]}<{int(match[0]) - page}>{line.text[match.end() :]}"
        for match in re.finditer(r"\b\d{1,4}\b", line.text)
        if abs(int(match[0]) - page) <= 30
    ]
    return [(text, round(line.bottom)) for text in texts]


def _body_size(lines: list[Line]) -> float:
    characters: Counter[float] = Counter()
    for line in lines:
        characters[line.size] += len(line.text)
    return characters.most_common(1)[0][0]


def _usual_pitch(lines: list[Line], body: float) -> float:
    """The distance between the lines of a paragraph, as a multiple of the type size."""
    steps = Counter(
        round((above.bottom - below.bottom) / body, 1)
        for above, below in pairwise(lines)
        if above.size == body and not _SENTENCE_END.search(above.text) and below.text[0].islower()
    )
    return next((step for step, _ in steps.most_common() if 0.8 <= step <= 2.6), 1.3)


def _continues(paragraph: list[Line], line: Line, pitch: float) -> bool:
    last = paragraph[-1]
    if _BULLET.fullmatch(last.text):
        return True
    if abs(line.size - last.size) > 0.11 * last.size or _ITEM.match(line.text):
        return False
    if _is_row(last) or _is_row(line):
        return False
    ended = _SENTENCE_END.search(last.text) is not None
    drop = last.bottom - line.bottom
    if not 0 < drop <= (pitch + 0.2) * line.size:
        # After a gap, or in the next column or page, only a broken sentence carries on.
        return not ended and line.text[0].islower() and len(last.text) > 25
    if ended and len(paragraph) > 1 and line.left > last.left + 0.8 * line.size:
        return False
    # A line was broken on purpose if the next word would have fitted on it.
    word = (len(line.text.split()[0]) + 1) * (line.right - line.left) / len(line.text)
    room = max(paragraph[0].right, line.right) - last.right
    return room < word + 2 * line.size or (not ended and (line.text[0].islower() or len(last.text) > 60))


def _is_row(line: Line) -> bool:
    """A row of a table, or of a table of contents."""
    return CELL_BREAK in line.text[4:] or _LEADER.search(line.text) is not None


def _join(paragraph: list[Line], words: Counter[str]) -> str:
    parts = [paragraph[0].text]
    for line in paragraph[1:]:
        last = parts[-1]
        if broken := re.search(r"(\w+)([-‐\xad])$", last[-100:]):
            rest = re.split(r"\W", line.text, maxsplit=1)[0]
            if broken[2] == "\xad" or _is_one_word(broken[1], rest, words):
                parts[-1] = last[:-1]
        elif not (_UNSPACED_SCRIPT.match(last[-1]) and _UNSPACED_SCRIPT.match(line.text)):
            parts.append(" ")
        parts.append(line.text)
    text = _LEADER.sub(" … ", "".join(parts).replace("\xad", ""))
    return re.sub("[\ufb00-\ufb06]", lambda ligature: unicodedata.normalize("NFKC", ligature[0]), text)


def _is_one_word(start: str, rest: str, words: Counter[str]) -> bool:
    """Whether a hyphen at a line's end only splits a word. The rest of the text knows `billing-api` best."""
    if not (start.isalpha() and rest.isalpha() and rest.islower()) or f"{start}-{rest}".lower() in words:
        return False
    return (start + rest).lower() in words or min(words[start.lower()], words[rest]) < 2


def _is_heading(text: str, size: float, body: float) -> bool:
    return (
        size >= _HEADING_SCALE * body
        and len(text) <= 150
        and " … " not in text
        and re.search(r"[^\W\d]{2}", text) is not None
    )


def _as_body(text: str) -> str:
    if bullet := _BULLET.match(text):
        return "- " + text[bullet.end() :]
    return re.sub(r"^(?=#+ |```|~~~|---)", r"\\", text)
