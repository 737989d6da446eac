"""A reader for tests of what follows from claims, whichever model finds them."""

import re

from everwas.models.claims import Claim
from everwas_pipelines.claims.heads import USUAL_KINDS


class MarkedReader:
    """Finds the claims that `mark` was given, wherever their words are."""

    def __init__(self):
        self._labels = {}
        self.calls = []

    def mark(self, text):
        """The text without its marks: `[standing|words]`, where a kind may follow the standing."""

        def unmarked(match):
            self._labels[match[3]] = match[1], match[2] or USUAL_KINDS.get(match[1], "fact")
            return match[3]

        return re.sub(r"\[(\w+)(?: (\w+))?\|([^\]]+)\]", unmarked, text)

    def read(self, utterances):
        self.calls.append(utterances)
        words = re.compile("|".join(map(re.escape, sorted(self._labels, key=len, reverse=True))) or "(?!)")
        return [[self._claim(match) for match in words.finditer(each.text)] for each in utterances]

    def _claim(self, match):
        standing, kind = self._labels[match[0]]
        return Claim(match[0], *match.span(), standing, "code", "work", kind)
