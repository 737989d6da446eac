"""Word documents."""

import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import mammoth  # type: ignore[import-untyped]
from bs4 import BeautifulSoup

from everwas.errors import InvalidInput
from everwas_pipelines.dates.written import read_date
from everwas_pipelines.readers.decoding import signature
from everwas_pipelines.readers.html import parse_html
from everwas_pipelines.readers.markup import to_markdown
from everwas_pipelines.readers.results import TOO_LONG, Result, document

_MAX_XML_BYTES = 100 * 2**20
_STYLES = "\n".join(
    [
        "p[style-name='Title'] => h1:fresh",
        "p[style-name='Quote'] => blockquote > p:fresh",
        "p[style-name='Source Code'] => pre:separator('\\n')",
        "p[style-name='HTML Preformatted'] => pre:separator('\\n')",
        "p[style-name='List Bullet'] => ul > li:fresh",
        "p[style-name='List Number'] => ol > li:fresh",
        "p[style-name^='toc '] => !",
    ]
)


def read_docx(path: Path, name: str) -> Iterator[Result]:
    """One document, with tracked changes accepted and without comments, headers and footers."""
    with path.open("rb") as file:
        head = file.read(64)
        if not head.startswith(b"PK"):
            kind = signature(head) or ("not a Word document" if head else "empty")
            raise InvalidInput(f"it is {kind}; save it as an unprotected .docx")
        try:
            with zipfile.ZipFile(file) as archive:
                properties = _properties(archive)
            markup = mammoth.convert_to_html(file, style_map=_STYLES, convert_image=_description).value
        except InvalidInput:
            raise
        except Exception as error:  # A damaged archive can fail anywhere in the libraries.
            raise InvalidInput(f"it is damaged, or not a Word document ({error})") from None
    page = parse_html(markup)
    heading = page.find(["h1", "h2", "h3"])
    yield document(
        source_id=name,
        title=properties.get("title") or (heading and heading.get_text().strip()) or PurePosixPath(name).stem,
        text=to_markdown(page),
        occurred_at=read_date(properties.get("modified", "")),
        source_type="docx",
    )


def _properties(archive: zipfile.ZipFile) -> dict[str, str]:
    if sum(part.file_size for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))) > _MAX_XML_BYTES:
        raise InvalidInput(f"it is {TOO_LONG}")
    if "docProps/core.xml" not in archive.namelist():
        return {}
    core = BeautifulSoup(archive.read("docProps/core.xml"), "xml")
    return {tag.name: tag.get_text().strip() for tag in core.find_all(["title", "modified"])}


def _description(image: "mammoth.documents.Image") -> list[object]:
    return [mammoth.html.text(image.alt_text or "")]
