"""Reads the labelled pairs that README.md describes."""

from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
LABELS = ("replaces", "duplicate", "coexists")
"""In the order of the judge's outputs."""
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
