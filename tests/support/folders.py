"""Looks for words in files, as grep would."""

import gzip
from contextlib import suppress


def holding(folder, word):
    """The files under a folder that have these bytes, in any case, packed with gzip or not."""
    found = []
    for path in (each for each in folder.rglob("*") if each.is_file()):
        with suppress(FileNotFoundError):
            content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            found += [str(path.relative_to(folder))] * (word.lower() in content.lower())
    return found
