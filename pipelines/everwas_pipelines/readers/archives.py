"""ZIP archives of XML, which is what Office files and EPUB books are."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from lxml import etree

from everwas.errors import InvalidInput
from everwas_pipelines.readers.decoding import signature

_MAX_TEXT_BYTES = 100 * 2**20
_TEXT_PARTS = (".xml", ".rels", ".xhtml", ".html", ".htm", ".opf", ".css")
# What reading a damaged archive raises: in unpacking it, in parsing its XML, or for a missing part or a bad value.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError),
    *(etree.XMLSyntaxError, KeyError, ValueError, OverflowError),
)


@contextmanager
def open_archive(file: BinaryIO, expected: str) -> Iterator[zipfile.ZipFile]:
    """Open an archive, and raise `InvalidInput` for whatever is wrong with it, then or while it is read.

    `expected` says what the file should be, such as `an EPUB book`.
    """
    head = file.read(64)
    if not head.startswith(b"PK"):
        found = signature(head) or f"not {expected}"
        raise InvalidInput(f"it is {found}" if head else "it is empty")
    try:
        with zipfile.ZipFile(file) as archive:
            if any(part.flag_bits & 1 for part in archive.infolist()):
                raise InvalidInput("it is encrypted; save a copy without the password")
            check_unpacked_size([part for part in archive.infolist() if part.filename.lower().endswith(_TEXT_PARTS)])
            yield archive
    except InvalidInput:
        raise
    except _DAMAGE as error:
        raise InvalidInput(f"it is damaged or cut short, or not {expected} ({error})") from None


def check_unpacked_size(parts: list[zipfile.ZipInfo]) -> None:
    """Refuse parts that would fill the memory. `zipfile` never unpacks more than a part declares."""
    size = sum(part.file_size for part in parts)
    if size > _MAX_TEXT_BYTES:
        raise InvalidInput(f"its text unpacks to {size >> 20:,} MB, so it is too large or a zip bomb; split it")


def parse_part(archive: zipfile.ZipFile, name: str) -> etree._Element:
    """The root element of one of an archive's XML files."""
    check_unpacked_size([archive.getinfo(name)])
    return etree.fromstring(archive.read(name), etree.XMLParser(resolve_entities=False))


def find_text(root: etree._Element, name: str) -> str:
    """The text of the first element of this name, in any namespace."""
    return (root.findtext(f".//{{*}}{name}") or "").strip()
