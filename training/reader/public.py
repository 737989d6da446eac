"""Puts the words of public conversations back into their labels in public/, which hold none. README.md has the form."""

import csv
import hashlib
import json
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

Turns = Iterator[str]


def _topical_chat(clone: Path) -> Turns:
    for path in sorted(clone.glob("conversations/valid_*.json")):
        for conversation in json.loads(path.read_bytes()).values():
            yield from (turn["message"] for turn in conversation["content"])


def _xpersona(clone: Path) -> Turns:
    for path in sorted(clone.glob("dataset/*valid*.json")):
        for conversation in json.loads(path.read_bytes()):
            yield from chain.from_iterable(conversation["dialogue"])


def _synthetic_persona_chat(clone: Path) -> Turns:
    for row in _rows(clone / "data/Synthetic-Persona-Chat_valid.csv"):
        yield from re.findall(r"^User \d: (.+)", row["Best Generated Conversation"], re.MULTILINE)


def _persuasion_for_good(clone: Path) -> Turns:
    return (row["Unit"] for row in _rows(clone / "data/FullData/full_dialog.csv"))


def _self_dialogues(clone: Path) -> Turns:
    for row in _rows(clone / "corpus/fashion/fashion5.csv"):
        yield from (row[f"Answer.sentence{number}"] for number in range(1, 21))


def _ubuntu_irc(clone: Path) -> Turns:
    for path in sorted(clone.glob("data/dev/*.raw.txt")):
        yield from re.findall(
            r"^\[..:..\] <\S+> (.+)", path.read_text(encoding="utf-8", errors="replace"), re.MULTILINE
        )


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


SOURCES: dict[str, Callable[[Path], Turns]] = {
    "Topical-Chat": _topical_chat,
    "Xpersona": _xpersona,
    "Synthetic-Persona-Chat": _synthetic_persona_chat,
    "persuasionforgood": _persuasion_for_good,
    "self_dialogue_corpus": _self_dialogues,
    "irc-disentanglement": _ubuntu_irc,
}
"""By the name of each one's repository, and of its file of labels."""


def tidy(turn: str) -> str:
    """One line, without the spaces that a tokenizer has put before punctuation."""
    return re.sub(r" (?=[.,?!](?: |$))", "", " ".join(turn.split()))


def digest(turn: str) -> str:
    return hashlib.sha256(turn.encode()).hexdigest()[:10]


def with_words(path: Path, clones: Path) -> Iterator[str]:
    """The lines of a file of labels, as they would stand in texts/."""
    turns = {digest(turn): turn for turn in map(tidy, SOURCES[path.stem](clones / path.stem))}
    for line in path.read_text(encoding="utf-8").splitlines():
        key, _, marks = line.partition(" ")
        if key and key not in turns:
            raise SystemExit(f"{clones / path.stem} lacks a turn that {path} labels. README.md says what to clone.")
        yield key and "U: " + _fill(marks, turns[key])


def _fill(marks: str, turn: str) -> str:
    parts = re.split(r"(\d+)", marks)
    for index in range(1, len(parts), 2):
        length = int(parts[index])
        parts[index], turn = turn[:length], turn[length:]
    return "".join(parts) + turn
