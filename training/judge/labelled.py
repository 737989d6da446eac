"""Reads the labelled pairs that README.md describes."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

from everwas.models.claims import LASTING
from training.reader.labelled import Labelled, read_texts

HERE = Path(__file__).parent
LABELS = ("replaces", "duplicate", "coexists")
"""In the order of the judge's outputs."""
RETOLD = "retold"
"""The label of a pair that is a duplicate or coexists."""
_SIGNS = dict(zip(("> ", "= ", "~ "), LABELS, strict=True))


class Pair(NamedTuple):
    label: str
    older: str
    newer: str


def read_blocks(path: Path) -> list[list[Pair]]:
    """The pairs of a file of either form. Those of a block share a claim."""
    blocks: list[list[Pair]] = []
    older = ""
    listed: list[str] = []
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if path.suffix == ".tsv":
            fields = line.split("\t")
            if len(fields) != 3 or fields[0] not in LABELS:
                raise SystemExit(f"{path}:{number}: expected a label and two texts, with tabs between.")
            blocks.append([Pair(*fields)])
        elif line[:2] in _SIGNS:
            blocks[-1].append(Pair(_SIGNS[line[:2]], older, line[2:]))
        elif line.startswith("- "):
            blocks += [[Pair("coexists", earlier, line[2:]) for earlier in listed]]
            listed.append(line[2:])
        else:
            older = line
            listed = []
            blocks.append([])
    return [block for block in blocks if block]


def read_pairs(path: Path) -> list[Pair]:
    return [pair for block in read_blocks(path) for pair in block]


def read_stories(path: Path) -> list[tuple[Labelled, Labelled]]:
    """The earlier and the later turn of each story."""
    turns = list(read_texts(path))
    return list(zip(turns[::2], turns[1::2], strict=True))


def story_pairs(path: Path) -> Iterator[Pair]:
    """Each lasting claim of a story's earlier turn with each of its later one that is on the same topic or changes."""
    for earlier, later in read_stories(path):
        for older, newer in product(earlier.claims, later.claims):
            related = older.fact or newer.fact or older.labels["topic"] == newer.labels["topic"]
            if related and {older.labels["standing"], newer.labels["standing"]} <= LASTING:
                label = "coexists" if not older.fact or older.fact != newer.fact else "replaces"
                label = RETOLD if older.fact == newer.fact == "0" else label
                yield Pair(label, earlier.in_context(older), later.in_context(newer))
