"""Puts a PDF's lines back together as headings, paragraphs and tables."""

import re
import unicodedata
from collections import Counter
from itertools import pairwise

from everwas_pipelines.readers.notation import TICKS
from everwas_pipelines.readers.pdf_lines import Line
from everwas_pipelines.readers.pdf_tables import LEADER, Table, find_tables
from everwas_pipelines.text.sentences import has_final_stop

_BULLET = re.compile(r"[•◦▪●■‣\uf0b7\uf0a7][\s|]*")
_ITEM = re.compile(rf"{_BULLET.pattern}|[-–*] |\d\d?[.)] |\[[x ]\]|[{''.join(TICKS)}]")
_PAGE_NUMBER = re.compile(r"(?i)[-– ]*(?:page |seite )?(?:\d{1,4}|[ivx]{1,5})(?: ?(?:/|of|von) ?\d+)?[-– ]*")
_UNSPACED_SCRIPT = re.compile("[\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef]")
_HEADING_SCALE = 1.12


def reflow(pages: list[list[Line]]) -> str:
    """Markdown from each page's lines in reading order, without running heads and page numbers."""
    if not any(pages):
        return ""
    body_size = _body_size([line for page in pages for line in page])
    pages = _without_running_heads(pages, body_size)
    lines = [line for page in pages for line in page]
    blocks = _blocks(pages, _usual_pitch(lines, body_size))
    words = Counter(re.findall(r"\w+(?:-\w+)*", " ".join(line.text for line in lines).lower()))
    texts = [block if isinstance(block, str) else _join(block, words) for block in blocks]
    heading_sizes = {
        number: block[0].size
        for number, block in enumerate(blocks)
        if not isinstance(block, str) and _is_heading(texts[number], block[0].size, body_size)
    }
    levels = sorted(set(heading_sizes.values()), reverse=True)
    for number, text in enumerate(texts):
        if number in heading_sizes:
            texts[number] = f"{'#' * min(levels.index(heading_sizes[number]) + 1, 6)} {text}"
        else:
            texts[number] = _as_body(text)
    markdown = LEADER.sub(" … ", "\n\n".join(texts).replace("\xad", ""))
    return re.sub("[\ufb00-\ufb06]", lambda ligature: unicodedata.normalize("NFKC", ligature[0]), markdown)


def _blocks(pages: list[list[Line]], pitch: float) -> list[list[Line] | str]:
    """The lines of each paragraph, and the Markdown of each table."""
    blocks: list[list[Line] | str] = []
    for item in find_tables(pages):
        if isinstance(item, Table):
            blocks.append(item.markdown())
        elif blocks and isinstance(blocks[-1], list) and _continues(blocks[-1], item, pitch):
            blocks[-1].append(item)
        else:
            blocks.append([item])
    return blocks


def _without_running_heads(pages: list[list[Line]], body_size: float) -> list[list[Line]]:
    """The first page's head and foot move to a page at the end, as they may be all that names the document."""
    repeats: Counter[tuple[str, int]] = Counter()
    for number, page in enumerate(pages):
        repeats.update({key for line in page for key in _margin_keys(line, number)})

    def is_repeated(line: Line, number: int) -> bool:
        return any(repeats[key] > 1 for key in _margin_keys(line, number))

    def is_running(line: Line, number: int) -> bool:
        if not line.in_margin or line.size >= _HEADING_SCALE * body_size or len(pages) == 1:
            return False
        # Text that runs on into the margin has a neighbour close by; a running head stands apart.
        near = (other for other in pages[number] if 1 < abs(other.baseline - line.baseline) < 1.6 * line.size)
        suspect = _PAGE_NUMBER.fullmatch(line.text) or is_repeated(line, number)
        return bool(suspect) and line.grid is None and all(is_repeated(other, number) for other in near)

    kept = [[line for line in page if not is_running(line, number)] for number, page in enumerate(pages)]
    return [*kept, [line for line in pages[0] if is_running(line, 0) and not _PAGE_NUMBER.fullmatch(line.text)]]


def _margin_keys(line: Line, page: int) -> list[tuple[str, int]]:
    """What a line in the margin shares with its like on other pages: its words, but for the page number."""
    if not line.in_margin:
        return []
    texts = [line.text] + [
        f"{line.text[: match.start()]}<{int(match[0]) - page}>{line.text[match.end() :]}"
        for match in re.finditer(r"\b\d{1,4}\b", line.text)
        if abs(int(match[0]) - page) <= 30
    ]
    return [(text, round(line.baseline)) for text in texts]


def _body_size(lines: list[Line]) -> float:
    characters: Counter[float] = Counter()
    for line in lines:
        characters[line.size] += len(line.text)
    return characters.most_common(1)[0][0]


def _usual_pitch(lines: list[Line], body_size: float) -> float:
    """The distance between the lines of a paragraph, as a multiple of the type size."""
    steps = Counter(
        round((above.baseline - below.baseline) / body_size, 1)
        for above, below in pairwise(lines)
        if above.size == body_size and not _ends_sentence(above) and below.text[0].islower()
    )
    return next((step for step, _ in steps.most_common() if 0.8 <= step <= 2.6), 1.3)


def _continues(paragraph: list[Line], line: Line, pitch: float) -> bool:
    """Whether a line belongs to the paragraph before it."""
    last = paragraph[-1]
    if _BULLET.fullmatch(last.text):
        return True
    if abs(line.size - last.size) > 0.11 * last.size or _ITEM.match(line.text):
        return False
    if _is_row(last) or _is_row(line):
        return False
    ended = _ends_sentence(last)
    drop = last.baseline - line.baseline
    if not 0 < drop <= (pitch + 0.2) * line.size:
        # After a gap, or in the next column or page, only a broken sentence carries on.
        return not ended and line.text[0].islower() and len(last.text) > 25
    if ended and len(paragraph) > 1 and line.left > last.left + 0.8 * line.size:
        return False
    # A line was broken on purpose if the next word would have fitted on it.
    word = (len(line.text.split()[0]) + 1) * (line.right - line.left) / len(line.text)
    room = max(paragraph[0].right, line.right) - last.right
    return room < word + 2 * line.size or (not ended and (line.text[0].islower() or len(last.text) > 60))


def _ends_sentence(line: Line) -> bool:
    return has_final_stop(line.text) or line.text.endswith(":")


def _is_row(line: Line) -> bool:
    """A row of a table, or of a table of contents."""
    return " | " in line.text[4:] or LEADER.search(line.text) is not None


def _join(paragraph: list[Line], words: Counter[str]) -> str:
    """A paragraph's text, with the words mended that its lines broke. `words` counts those of the whole file."""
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
    return "".join(parts)


def _is_one_word(start: str, rest: str, words: Counter[str]) -> bool:
    """Whether a hyphen at a line's end only splits a word. The rest of the text knows `billing-api` best."""
    if not (start.isalpha() and rest.isalpha() and rest.islower()) or f"{start}-{rest}".lower() in words:
        return False
    return (start + rest).lower() in words or min(words[start.lower()], words[rest]) < 2


def _is_heading(text: str, size: float, body_size: float) -> bool:
    return (
        size >= _HEADING_SCALE * body_size
        and len(text) <= 150
        and not LEADER.search(text)
        and re.search(r"[^\W\d]{2}", text) is not None
    )


def _as_body(text: str) -> str:
    """A paragraph as a list item, or escaped if Markdown would take it for a heading, code or front matter."""
    if bullet := _BULLET.match(text):
        return "- " + text[bullet.end() :]
    return re.sub(r"^(?=#+ |```|~~~|---)", r"\\", text)
