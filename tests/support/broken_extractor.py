"""An extractor for the service to load, whose work fails until a test mends it."""

import os
from pathlib import Path

from everwas import Extraction


class BrokenExtractor:
    """Fails until the file that MENDED names exists."""

    def extract(self, passages):
        if passages and not Path(os.environ["MENDED"]).exists():
            raise RuntimeError("out of order")
        return [Extraction() for _ in passages]
