"""Bytes to text, whatever the program that saved them chose."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TextIO

from everwas.errors import InvalidInput
from everwas.models.documents import MAX_DOCUMENT_CHARACTERS
from everwas_pipelines.readers.results import TOO_LONG, Note

_HEAD_BYTES = 8192
_SAMPLE_BYTES = 2**16
_STRAY_BYTES = "everwas-stray-bytes"

# UTF-32 comes first because its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_SIGNATURES = {
    b"%PDF-": "a PDF",
    b"PK\x03\x04": "a ZIP archive or an Office file",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file",
    b"{\\rtf": "RTF",
    b"\x1f\x8b": "a gzip archive",
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"version https://git-lfs.": "a Git LFS pointer (run `git lfs pull`)",
}
# Tabs, newlines, form feeds, backspaces and escapes do occur in logs and manual pages.
_CONTROLS = re.compile("[\x01-\x06\x0e-\x19\x1c-\x1f]")
_NOISE = re.compile("[\x00\x1a\ufeff]")
_LEGACY = [
    "cp1251",
    "koi8_r",
    "cp1253",
    "cp1255",
    "cp1256",
    "cp874",
    "cp932",
    "euc_jp",
    "gb18030",
    "big5",
    "cp949",
]
_LEGACY_LATIN = ["cp1252", "cp1250", "mac_roman", "cp850"]


@dataclass(frozen=True)
class Encoding:
    """How a file is encoded, and whether that is a guess that its owner should hear of."""

    name: str
    guessed: bool = False

    def notes(self) -> Iterator[Note]:
        if self.guessed:
            yield Note(f"not UTF-8, so read as {self.name}; if it looks wrong, save it as UTF-8")

    def open(self, path: Path) -> TextIO:
        """Open the file with every kind of line end read as a newline."""
        errors = _STRAY_BYTES if self.name.startswith(("utf-8", "cp1252")) else "replace"
        return io.TextIOWrapper(path.open("rb"), encoding=self.name, errors=errors)


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Read a stray byte as the Windows-1252 character that was pasted into the text."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_STRAY_BYTES, _as_windows_1252)


def decode_name(raw: bytes) -> str:
    """A file's name as text, even one that an old archive left in Windows-1252."""
    return raw.decode("utf-8", _STRAY_BYTES)


def without_noise(text: str) -> str:
    """Drop padding, end-of-file marks, and the byte-order marks that joining files leaves."""
    return _NOISE.sub("", text)


def signature(head: bytes) -> str | None:
    """What these first bytes say that a file is, if they are those of a well-known format."""
    return next((kind for start, kind in _SIGNATURES.items() if head.startswith(start)), None)


def read_text(path: Path, encoding: Encoding, limit: int = MAX_DOCUMENT_CHARACTERS) -> str:
    """The whole file as text, unless it has more than `limit` characters."""
    with encoding.open(path) as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise InvalidInput(f"it is {TOO_LONG}")
    return without_noise(text)


def detect_encoding(path: Path, declared: str | None = None) -> Encoding:
    """Trust a byte-order mark, then valid UTF-8, then what the file declares. Refuse binary data."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if kind := signature(head):
            raise InvalidInput(f"it is {kind}, not the text that its name suggests")
        name = next((name for mark, name in _MARKS.items() if head.startswith(mark)), None) or _unmarked(head)
        if not _is_text(head.decode(name or "latin-1", "replace")):
            raise InvalidInput("it holds binary data, not text")
        if name:
            return Encoding(name)
        file.seek(0)
        sample = _non_ascii_lines(file)
    if _is_mostly_utf8(sample):
        return Encoding("utf-8")
    return _declared(declared) or _guess(sample)


def _is_text(head: str) -> bool:
    """Zero bytes pad the fields of some exports, so only the other control characters count."""
    body = head.replace("\x00", "")
    return bool(body or not head) and len(_CONTROLS.findall(body)) <= len(body) // 100 + ("\x00" not in head)


def _unmarked(head: bytes) -> str | None:
    """Recognise UTF-16 and UTF-32 by the zero bytes of their spaces, digits and Latin letters."""
    if b"\x00" not in head:
        return None

    def plain_share(name: str) -> float:
        text = head.decode(name, "replace")
        readable = text.count("\ufffd") <= 1 and "\x00" not in text.rstrip("\x00") and _is_text(text)
        return len(re.findall("[\t\n\r -~]", text)) / len(text) if readable else 0

    best = max(("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"), key=plain_share)
    if plain_share(best) >= 0.5:
        return best
    # Any bytes at all pair up into Chinese characters, so text with a stray zero must be ruled out first.
    narrow = head.decode("utf-8", "replace")
    is_narrow = not _CONTROLS.search(narrow) and narrow.count("\ufffd") <= len(narrow) // 10
    return best if plain_share(best) >= 0.01 and not is_narrow and "\n" in head.decode(best, "replace") else None


def _non_ascii_lines(file: BinaryIO) -> bytes:
    """The evidence for an encoding, which may first appear deep in a large file."""
    sample = bytearray()
    while len(sample) < _SAMPLE_BYTES and (line := file.readline(_SAMPLE_BYTES)):
        if not line.isascii():
            sample += line
    return bytes(sample)


def _is_mostly_utf8(sample: bytes) -> bool:
    text = sample.decode("utf-8", "surrogateescape")
    invalid = len(re.findall("[\udc80-\udcff]", text))
    return len(re.findall("[^\x00-\x7f]", text)) >= 2 * invalid


def _declared(label: str | None) -> Encoding | None:
    try:
        name = codecs.lookup(label or "").name
        readable = b"<a>".decode(name, "replace") == "<a>"
    except (LookupError, ValueError):
        return None
    if not readable or name.startswith("utf"):
        return None
    # Browsers read these labels as their Windows supersets, and pages rely on it.
    supersets = {"ascii": "cp1252", "iso8859-1": "cp1252", "shift_jis": "cp932", "gb2312": "gb18030"}
    return Encoding(supersets.get(name, name))


def _guess(sample: bytes) -> Encoding:
    """Take Windows-1252 wherever it reads well, since a detector misjudges short Western texts."""
    runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", sample)]
    other_script = sum(run for run in runs if run >= 4) * 3 > sum(runs)
    if not other_script and not _oddities(sample, "cp1252"):
        return Encoding("cp1252")
    if other_script:
        from charset_normalizer import from_bytes

        if match := from_bytes(sample, cp_isolation=_LEGACY).best():
            return Encoding(match.encoding, guessed=True)
    return Encoding(min(_LEGACY_LATIN, key=lambda name: _oddities(sample, name)), guessed=True)


def _oddities(sample: bytes, name: str) -> int:
    """Count what real text does not have: unassigned bytes, and symbols or odd capitals inside words."""
    text = sample.decode(name, "replace")
    inside = re.findall(r"(?<=([^\W\d_]))([^\x00-\x7f’‘´–—…·\xa0\xad])(?=[^\W\d_])", text)
    odd = sum(before.islower() and (not letter.islower() or letter in "ªºƒ") for before, letter in inside)
    return odd + text.count("\ufffd")
