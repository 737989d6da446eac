"""Bytes to text. chardet names the encoding, and what is not text is refused by name."""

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

# What files are saved in today. Offered all that it knows, chardet takes a short `Größe` for Mac Icelandic.
_CANDIDATES = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp874", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258"),
    *("cp932", "shift_jis_2004", "euc_jis_2004", "iso2022_jp_2", "gb18030", "big5hkscs", "cp949", "euc_kr"),
    *("iso8859-1", "iso8859-2", "iso8859-5", "iso8859-7", "iso8859-8", "iso8859-9", "iso8859-13", "iso8859-15"),
    *("koi8-r", "koi8-u", "cp866", "cp850", "mac-roman"),
]
_HEAD_BYTES = 128
_SAMPLE_BYTES = 2**16
_LINE_BYTES = 2**26
_STRAY_BYTES = "everwas-stray-bytes"
_NOISE = re.compile("[\x00\x1a\ufeff]")
# What other encodings look like in Windows-1252: Turkish letters, a sign or a capital inside a word, or a run of both.
_NOT_WESTERN = re.compile(r"[ðþýÐÞÝ\ufffd]|[£¥³¹¿¼¾][a-zß-ÿ]|[a-z][À-ÖØ-ÞŠŒŽŸ]|[^\x00-\x7f]{4}")
_SIGNATURES = {
    b"%PDF-": "a PDF",
    b"PK\x03\x04": "a ZIP archive or an Office file",
    b"\xd0\xcf\x11\xe0": "an old (.doc, .ppt, .xls) or password-protected Office file (save a new, unprotected copy)",
    b"{\\rtf": "RTF",
    b"\x1f\x8b": "a gzip archive",
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"version https://git-lfs.": "a Git LFS pointer (run `git lfs pull`)",
}


@dataclass(frozen=True)
class Encoding:
    """A file's codec, and whether it is a guess that the user should hear of."""

    name: str
    guessed: bool = False

    def notes(self) -> Iterator[Note]:
        if self.guessed:
            yield Note(f"not UTF-8, so read as {self.name}; if it looks wrong, save it as UTF-8")

    def open(self, source: Path | bytes) -> TextIO:
        """Stream the text, with every kind of line end read as a newline."""
        errors = _STRAY_BYTES if self.name.startswith("utf-8") else "replace"
        return io.TextIOWrapper(_open_binary(source), encoding=self.name, errors=errors)


def detect_encoding(source: Path | bytes) -> Encoding:
    """The encoding of a file or of bytes. Raises `InvalidInput` if they are not text."""
    # It is slow to import, and hooks that only decode names would pay for that too.
    import chardet

    with _open_binary(source) as file:
        sample = _sample(file)
    if kind := signature(sample):
        raise InvalidInput(f"it is {kind}, not the text that its name suggests")
    name = chardet.detect(
        sample, max_bytes=_LINE_BYTES, include_encodings=_CANDIDATES, prefer_superset=True, compat_names=False
    )["encoding"]
    if name is None:
        # One stray control character is enough for chardet to call a short file binary.
        if _is_mostly_printable(sample):
            return Encoding("utf-8")
        raise InvalidInput("it holds binary data, not text")
    if name.startswith("utf"):
        return Encoding(name)
    western = sample.decode("cp1252", "replace")
    is_plausible = not _NOT_WESTERN.search(western)
    is_agreed = sample.decode(name, "replace") == western
    # With only a sign or two to go by, chardet takes `£5` for Polish or Thai, though Western files are far more common.
    signs = {character for character in set(western) if not character.isascii()}
    if is_plausible and 0 < len(signs) <= 2 and "charset=" not in western:
        name = "cp1252"
    return Encoding(name, guessed=not (is_agreed and is_plausible))


def read_text(source: Path | bytes, encoding: Encoding, limit: int = MAX_DOCUMENT_CHARACTERS) -> str:
    """The whole text. Raises `InvalidInput` if it has more than `limit` characters."""
    with encoding.open(source) as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise InvalidInput(f"it is {TOO_LONG}")
    return without_noise(text)


def decode_file(file: BinaryIO, limit: int = MAX_DOCUMENT_CHARACTERS) -> tuple[str, list[Note]]:
    """The text of an open file, and a note if its encoding is a guess."""
    # No character takes more than four bytes, so this much proves that a file is too long.
    data = file.read(4 * (limit + 2))
    encoding = detect_encoding(data)
    return read_text(data, encoding, limit), list(encoding.notes())


def decode_name(raw: bytes) -> str:
    """A file's name as text, even one that an old archive left in Windows-1252."""
    return raw.decode("utf-8", _STRAY_BYTES)


def without_noise(text: str) -> str:
    """Drop padding, end-of-file marks, and the byte-order marks that joining files leaves."""
    return _NOISE.sub("", text)


def signature(head: bytes) -> str | None:
    """What a file is, in words for an error message, if its first bytes are those of a well-known format."""
    return next((kind for start, kind in _SIGNATURES.items() if head.startswith(start)), None)


def _open_binary(source: Path | bytes) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def _sample(file: BinaryIO) -> bytes:
    """The start of a file, and the later lines that say something about its encoding.

    chardet weighs only its first 16 KB, where pages of ASCII would outvote or hide a few lines of Turkish.
    """
    sample = bytearray(file.read(_HEAD_BYTES) + file.readline(_LINE_BYTES))
    # Leaving out a line of UTF-16 or UTF-32 would cut characters in two.
    keep_all = b"\x00" in sample
    while line := file.readline(_LINE_BYTES):
        if len(sample) >= _SAMPLE_BYTES:
            break
        if keep_all or not line.isascii() or b"charset=" in line:
            sample += line
    # A log's colour codes and DOS's end-of-file mark would pass for binary data.
    return re.sub(rb"[\x1a\x1b](?=\[|\Z)", b" ", bytes(sample))


def _is_mostly_printable(sample: bytes) -> bool:
    """Whether this is UTF-8 with few control characters, apart from the zeros that pad some exports."""
    text = sample.replace(b"\x00", b"").decode("utf-8", "replace")
    controls = sum(not character.isprintable() and not character.isspace() for character in text)
    return "\ufffd" not in text and 8 * controls < len(text)


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Read a byte that is not UTF-8 as the Windows-1252 character that was pasted in."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_STRAY_BYTES, _as_windows_1252)
