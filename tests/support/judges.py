"""Judges for tests of what follows from verdicts, whichever model gives them."""

import re

REPLACES = (1, 0, 0)
DUPLICATE = (0, 1, 0)
UNSURE = (0.7, 0, 0.3)
COEXISTS = (0, 0, 1)


class Settings:
    """Reads `NAME is VALUE`. A new value replaces the old, unless either is a "maybe"."""

    def compare(self, pairs):
        return [self._compare(*pair) for pair in pairs]

    def _compare(self, older, newer):
        if "explode" in newer:
            raise ValueError("cannot judge this")
        old, new = (re.match(r"(?:the |maybe )*(.+?) is (?:still )?(\w+)", text.lower()) for text in (older, newer))
        if not (old and new) or old[1] != new[1]:
            return COEXISTS
        return DUPLICATE if old[2] == new[2] else UNSURE if "maybe" in (older + newer).lower() else REPLACES


class Interrupted(Settings):
    """Calls `before` first, by which a test in the same process holds it up, or writes meanwhile."""

    before = staticmethod(lambda pairs: None)

    def compare(self, pairs):
        self.before(pairs)
        return super().compare(pairs)
