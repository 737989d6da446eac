"""Reads the labelled texts that README.md describes."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from everwas.models.claims import Utterance
from everwas_pipelines.claims.heads import LABELS

HERE = Path(__file__).parent
ROLES = {"U: ": "user", "A: ": "assistant", "M: ": "memory", "D: ": "document"}

_CLAIM = re.compile(r"\[\[([a-z +^?]+)\|(.+?)\]\](?!\])", re.DOTALL)
_BORROWED = re.compile(r"\(\((?!\()(.+?(?:\(\))?)\)\)", re.DOTALL)
_NAME = re.compile(r"<<(?![< ])(.+?)>>")


class Marked(NamedTuple):
    start: int
    end: int
    labels: dict[str, str]


class Labelled(NamedTuple):
    utterance: Utterance
    claims: list[Marked]
    names: list[tuple[int, int]]
    borrowed: list[tuple[int, int]]


def read_texts(path: Path) -> Iterator[Labelled]:
    before = ""
    for number, line in enumerate(path.read_text(encoding="utf-8").split("\n"), 1):
        if not line.strip():
            before = ""
            continue
        try:
            labelled = parse(line[3:].replace("\\n", "\n"), ROLES[line[:3]], before)
        except (KeyError, ValueError) as error:
            raise SystemExit(f"{path}:{number}: {error} is not what README.md describes.") from None
        before = labelled.utterance.text if labelled.utterance.role in ("user", "assistant") else ""
        yield labelled


def parse(line: str, role: str, before: str) -> Labelled:
    claims, borrowed, names = (list(pattern.finditer(line)) for pattern in (_CLAIM, _BORROWED, _NAME))
    is_text = [True] * len(line)
    for match in (*claims, *borrowed, *names):
        start, end = match.span(match.re.groups)
        for place in (*range(match.start(), start), *range(end, match.end())):
            is_text[place] = False

    def span(match: re.Match[str]) -> tuple[int, int]:
        start, end = match.span(match.re.groups)
        return sum(is_text[:start]), sum(is_text[:end])

    text = "".join(character for character, kept in zip(line, is_text, strict=True) if kept)
    marked = [Marked(*span(match), _labels(match[1].split())) for match in claims]
    return Labelled(Utterance(text, role, before), marked, list(map(span, names)), list(map(span, borrowed)))


def _labels(words: list[str]) -> dict[str, str]:
    labels = dict(zip(("standing", "topic", "subject"), words[:3], strict=True)) | {"kind": "", "sign": ""}
    labels |= {"sign" if word in LABELS["sign"] else "kind": word for word in words[3:]}
    for head, label in labels.items():
        if label not in LABELS[head]:
            raise ValueError(label)
    return labels
