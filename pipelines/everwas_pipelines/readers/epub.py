"""EPUB books."""

import posixpath
import re
from typing import BinaryIO
from urllib.parse import unquote
from zipfile import ZipFile

from lxml import etree

from everwas.errors import InvalidInput
from everwas_pipelines.dates.fields import parse_date
from everwas_pipelines.readers.archives import check_unpacked_size, find_text, open_archive, parse_part
from everwas_pipelines.readers.decoding import detect_encoding, read_text
from everwas_pipelines.readers.markup import html_to_markdown
from everwas_pipelines.readers.results import Content
from everwas_pipelines.readers.text import first_heading

_ENCRYPTION = "META-INF/encryption.xml"
# XHTML may write `<title/>`, which HTML takes for a title that never ends.
_SELF_CLOSED = re.compile(r"<(?!br\b)([\w:]+)(\s[^<>]*)?/>")


def read_epub(file: BinaryIO) -> Content:
    """A book's chapters in reading order, with its title, author and date."""
    with open_archive(file, "an EPUB book") as archive:
        rootfile = parse_part(archive, "META-INF/container.xml").find(".//{*}rootfile")
        package_name = "" if rootfile is None else rootfile.get("full-path", "")
        package = parse_part(archive, package_name)
        chapters = _chapter_names(package, posixpath.dirname(package_name))
        check_unpacked_size([archive.getinfo(name) for name in chapters])
        if _encrypted_names(archive).intersection(chapters):
            raise InvalidInput("it is encrypted (DRM); use a copy without it")
        stylesheet = "\n".join(_text(archive, name) for name in archive.namelist() if name.endswith(".css"))
        pages = [_SELF_CLOSED.sub(r"<\1\2></\1>", _text(archive, name)) for name in chapters]
    text = "\n\n".join(filter(None, (html_to_markdown(page, stylesheet) for page in pages)))
    if not text:
        raise InvalidInput("it has no text; if its pages are pictures, run it through OCR")
    title = find_text(package, "title") or first_heading(text)
    return Content(text, title, parse_date(find_text(package, "date")), author=find_text(package, "creator"))


def _chapter_names(package: etree._Element, folder: str) -> list[str]:
    """The archive's pages in reading order, without the table of contents."""
    names = {
        item.get("id"): posixpath.normpath(posixpath.join(folder, unquote(item.get("href", ""))))
        for item in package.iterfind(".//{*}item")
        if "html" in item.get("media-type", "html") and "nav" not in item.get("properties", "").split()
    }
    spine = [reference.get("idref") for reference in package.iterfind(".//{*}itemref")]
    return [names[item] for item in spine if item in names]


def _encrypted_names(archive: ZipFile) -> set[str]:
    """Even a book without DRM may list its fonts here."""
    if _ENCRYPTION not in archive.namelist():
        return set()
    return {unquote(part.get("URI", "")) for part in parse_part(archive, _ENCRYPTION).iterfind(".//{*}CipherReference")}


def _text(archive: ZipFile, name: str) -> str:
    data = archive.read(name)
    return read_text(data, detect_encoding(data), limit=len(data))
