"""Parts that a user might write, named in settings by the tests."""

import os
import re
from pathlib import Path

from everwas import ExtractedEntity, ExtractedFact, Extraction


class Arrows:
    """Reads `a -> b`. It chokes on "poison" until the file that ANTIDOTE names exists."""

    def extract(self, passages):
        return [self._read(passage.text) for passage in passages]

    def _read(self, text):
        if "poison" in text and not Path(os.environ["ANTIDOTE"]).exists():
            raise ValueError("cannot read this")
        pairs = re.findall(r"(\w+) -> (\w+)", text)
        return Extraction(
            tuple(ExtractedEntity(a, "pipe") for a, _ in pairs),
            tuple(ExtractedFact(a, "Flows Into", b) for a, b in pairs),
        )


class Shortest:
    def score(self, query, texts):
        if "broken" in query:
            raise RuntimeError("out of order")
        return [1 / len(text) for text in texts]


class Resizable:
    """Its vectors are as long as the file that SIZE names says."""

    name = "resizable"

    def embed(self, texts, *, query=False):
        return [[1.0] * int(Path(os.environ["SIZE"]).read_text()) for _ in texts]


class Words:
    def count(self, text):
        return len(text.split())


class Tally:
    """Sums up turns by counting them."""

    def summarise(self, previous, turns, max_tokens):
        if any("poison" in turn.text for turn in turns):
            raise ValueError("cannot read this")
        return f"{int((previous or '0').split()[0]) + len(turns)} turns so far"


class Quoting(Arrows):
    """Its errors quote what it could not read."""

    def _read(self, text):
        if "poison" in text:
            raise ValueError(text)
        return Extraction()
