"""Between prose and code: the files that a text names, and the words by which a chunk of code is found."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Protocol

from everwas.text import split_words

_TOKEN = re.compile(r"""[^\s`'"“”‘’<>(){},;|=]+""")
_FILE = re.compile(r"((?:[A-Za-z]:)?[\w@+~./\[\]-]*[\w\]]\.[A-Za-z][A-Za-z0-9]{0,9})(?:(?::\d|::|#|:[A-Za-z_]).*)?")
_WEB_ADDRESS = re.compile(r"(?:www\.|[\w.-]+\.(?:com|org|net|io|dev|ai|app|de)/)")
_NO_FILE = re.compile(
    r"(?:Node|Next|Nuxt|Vue|React|Express|Nest|Three|D3|Chart|Ember|Angular|Backbone|Alpine|Solid|Moment|Day|node)\.js"
    r"|e\.g|i\.e|a\.m|p\.m|z\.B|d\.h|U\.S"
)
_LONGEST_PATH = 300
_MAX_FILES = 50

_CAMEL_CASE_GAP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


class IndexedFile(Protocol):
    """A file that an index knows of."""

    @property
    def repository(self) -> str: ...
    @property
    def path(self) -> str: ...
    @property
    def state(self) -> str: ...


def named_files(text: str) -> list[str]:
    """What looks like a file's name or path, without a line number or a leading `./`."""
    found = []
    for token in _TOKEN.findall(text):
        if "." in token and len(token) <= _LONGEST_PATH and "://" not in token:
            token = token.replace("\\", "/").strip("*").lstrip("[").rstrip(".:!?*]")
            match = _FILE.fullmatch(token)
            if match and not _WEB_ADDRESS.match(token):
                found.append(re.sub(r"^(?:\.{1,2}/)+", "", match[1]))
    files = (path for path in found if not _NO_FILE.fullmatch(path.rpartition("/")[2]))
    return list(dict.fromkeys(files))[:_MAX_FILES]


def sibling_key(path: str) -> str:
    """What the files of one type in one folder share: `auth/.py`."""
    place = PurePosixPath(path)
    return f"{place.parent.name}/{place.suffix}"


def is_missing(named: str, same_name: Sequence[IndexedFile], siblings: Sequence[IndexedFile]) -> bool:
    """Whether no such file exists, and either one was deleted or its folder has others of its type.

    `same_name` have its last part as their name, and `siblings` are the indexed files with its `sibling_key`.
    """
    if any(each.state != "deleted" and _ends_alike(named, each.path) for each in same_name):
        return False
    if any(_ends_alike(named, f"{each.repository}/{each.path}") for each in same_name):
        return True
    folder = named.rpartition("/")[0]
    folders = (f"{each.repository}/{each.path}".rpartition("/")[0] for each in siblings)
    return bool(folder) and any(_ends_alike(folder, each) for each in folders)


def code_to_words(code: str) -> str:
    """The code with identifiers split, and without punctuation, which would only fill an embedder's window."""
    return " ".join(split_words(_CAMEL_CASE_GAP.sub(" ", code)))


def chunk_label(path: str, symbol: str | None) -> str:
    """Where a chunk stands: its nearest folder, its file and its definition."""
    place = PurePosixPath(path)
    return code_to_words(f"{place.parent.name} {place.stem} {symbol or ''}")


def keywords(path: str, symbol: str | None, text: str) -> str:
    """The text to match words against. Where a chunk stands counts twice."""
    return f"{path} {chunk_label(path, symbol)}\n" * 2 + text


def symbol_names(symbol: str | None) -> list[str]:
    """The ways to ask for a definition by name: `Cart.total` and `total`."""
    parts = re.split(r"\.|::", symbol) if symbol else []
    return [".".join(parts[start:]) for start in range(len(parts))]


def _ends_alike(one: str, other: str) -> bool:
    return f"/{one}".endswith(f"/{other}") or f"/{other}".endswith(f"/{one}")
