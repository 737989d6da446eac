"""Reads files of labelled pairs: label, older and newer on each line, separated by tabs."""

from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
LABELS = ("replaces", "duplicate", "coexists")
"""In the order of the judge's outputs, and of the base model's contradiction, entailment and neutral."""


class Pair(NamedTuple):
    label: str
    older: str
    newer: str


def read_pairs(path: Path) -> list[Pair]:
    pairs = []
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        fields = line.split("\t")
        if len(fields) != 3 or fields[0] not in LABELS:
            raise SystemExit(
                f"{path}:{number}: expected one of {', '.join(LABELS)}, then two texts, with tabs between."
            )
        pairs.append(Pair(*fields))
    return pairs
