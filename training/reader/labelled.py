"""Reads the labelled texts that README.md describes."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from everwas.models.claims import ClaimInContext, Context, Utterance
from everwas_pipelines.claims.heads import LABELS
from everwas_pipelines.claims.reader import joined
from training.reader.public import with_words

HERE = Path(__file__).parent
STORIES = HERE.parent / "stories"
ROLES = {"U: ": "user", "A: ": "assistant", "M: ": "memory", "D: ": "document", "L: ": "user"}

_CLAIM = re.compile(r"\[\[([a-z0-9 +^?]+)\|(.+?)\]\](?!\])", re.DOTALL)
_BORROWED = re.compile(r"\(\((?!\()(.+?(?:\(\))?)\)\)", re.DOTALL)
_NAME = re.compile(r"<<(?![< ])(.+?)>>")


class Marked(NamedTuple):
    start: int
    end: int
    labels: dict[str, str]
    fact: str = ""
    """In a story, the number of the fact that changes, or 0 for one that is said again."""


class Labelled(NamedTuple):
    utterance: Utterance
    claims: list[Marked]
    names: list[tuple[int, int]]
    borrowed: list[tuple[int, int]]

    def borrowed_by(self, claim: Marked) -> tuple[int, int] | None:
        earlier = [span for span in self.borrowed if span[0] < claim.start]
        return earlier[-1] if earlier and claim.labels["sign"] in ("+", "^") else None

    def standalone(self, claim: Marked) -> str:
        """The claim's text, as the reader should give it."""
        text = self.utterance.text
        borrowed = self.borrowed_by(claim)
        lead = text[slice(*borrowed)] if borrowed else ""
        return joined(lead, claim.labels["sign"], text[claim.start : claim.end])

    def in_context(self, claim: Marked) -> ClaimInContext:
        text = self.utterance.text
        return ClaimInContext(self.standalone(claim), Context(text[: claim.start], text[claim.start : claim.end]))


def read_texts(path: Path, clones: Path = Path()) -> Iterator[Labelled]:
    lines = with_words(path, clones) if path.suffix == ".labels" else path.read_text(encoding="utf-8").split("\n")
    before = ""
    for number, line in enumerate(lines, 1):
        if not line.strip():
            before = ""
            continue
        before = "" if line.startswith("L: ") else before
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
    marked = [Marked(*span(match), _labels(match[1].split()), re.sub(r"\D", "", match[1])) for match in claims]
    return Labelled(Utterance(text, role, before), marked, list(map(span, names)), list(map(span, borrowed)))


def _labels(words: list[str]) -> dict[str, str]:
    labels = dict(zip(("standing", "topic", "subject"), words[:3], strict=True)) | {"kind": "", "sign": ""}
    labels |= {"sign" if word in LABELS["sign"] else "kind": word for word in words[3:] if not word.isdigit()}
    for head, label in labels.items():
        if label not in LABELS[head]:
            raise ValueError(label)
    return labels
