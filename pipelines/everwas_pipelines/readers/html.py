"""Web pages: their content without the furniture around it."""

import re
import warnings
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path, PurePosixPath

from bs4 import BeautifulSoup, CData, Declaration, ProcessingInstruction, Tag

from everwas_pipelines.readers.dates import read_cell_date
from everwas_pipelines.readers.decoding import detect_encoding, read_text
from everwas_pipelines.readers.markup import to_markdown
from everwas_pipelines.readers.results import MAX_URL, Result, document

# A saved page is mostly scripts and inlined images, so it may be far longer than its text.
_MAX_CHARACTERS = 50_000_000
_FURNITURE_TAGS = {
    *("button", "canvas", "iframe", "nav", "noscript", "object", "script"),
    *("select", "style", "svg", "template", "title"),
}
_FURNITURE_ROLES = {"navigation", "search", "banner", "contentinfo", "menubar"}
_FURNITURE_NAMES = {
    *("anchorjs-link", "breadcrumb", "breadcrumbs", "hash-link", "headerlink", "linenos"),
    *("nav", "navbar", "navfooter", "navheader", "navigation", "skip-link"),
}
_DATES = ["article:published_time", "datepublished", "date", "dc.date", "dcterms.date", "dcterms.created"]


def read_html(path: Path, name: str) -> Iterator[Result]:
    """One document, with the page's title, canonical URL, date and author."""
    encoding = detect_encoding(path)
    page = parse_html(read_text(path, encoding, _MAX_CHARACTERS))
    yield from encoding.notes()
    meta = _meta(page)
    fields = {
        "url": _url(page, meta),
        "occurred_at": _date(page, meta),
        "author": meta.get("author", "")[:256] or None,
    }
    title = _words(page.select_one("title:not(svg title)")) or meta.get("og:title")
    content = _content(page)
    title = title or _words(content.find(["h1", "h2"])) or PurePosixPath(name).stem
    yield document(source_id=name, title=title, text=to_markdown(content), source_type="html", **fields)


def parse_html(markup: str) -> BeautifulSoup:
    """Parse as a browser would, closing the tags that the page leaves open."""
    # The parser drops whatever follows these end tags, where browsers show it.
    markup = re.sub(r"(?i)</(?:body|html)\s*>", "", markup)
    with warnings.catch_warnings():
        # These tell a programmer that the input resembles XML or a file name.
        warnings.simplefilter("ignore")
        return BeautifulSoup(markup, "lxml", huge_tree=True)


def _words(tag: Tag | None) -> str:
    return " ".join(tag.get_text().split()) if tag else ""


def _meta(page: Tag) -> dict[str, str]:
    return {
        str(tag.get("property") or tag.get("name") or tag.get("itemprop")).lower(): str(tag["content"]).strip()
        for tag in reversed(page.find_all("meta", content=True))
    }


def _url(page: Tag, meta: dict[str, str]) -> str | None:
    link = page.select_one("link[rel~=canonical i][href]")
    urls = [str(link["href"]).strip() if link else "", meta.get("og:url", "")]
    return next((url for url in urls if re.match("(?i)https?://", url) and len(url) <= MAX_URL), None)


def _date(page: Tag, meta: dict[str, str]) -> datetime | None:
    values = [meta[name] for name in _DATES if name in meta]
    for script in page.find_all("script", type="application/ld+json"):
        values += re.findall(r'"datePublished"\s*:\s*"([^"]+)"', script.get_text())
    if time := page.select_one("time[pubdate][datetime], time[itemprop=datePublished], article header time[datetime]"):
        values.append(str(time.get("datetime", "")))
    return next(filter(None, map(read_cell_date, values)), None)


def _content(page: BeautifulSoup) -> Tag:
    for node in page.find_all(string=lambda node: isinstance(node, CData | Declaration | ProcessingInstruction)):
        node.extract()
    for tag in page.find_all(_is_furniture):
        tag.extract()
    mains = page.select("main, [role=main]")
    return mains[0] if mains and _words(mains[0]) and all(_holds(mains[0], m) for m in mains[1:]) else page


def _holds(outer: Tag, inner: Tag) -> bool:
    return any(parent is outer for parent in inner.parents)


def _is_furniture(tag: Tag) -> bool:
    if tag.name in _FURNITURE_TAGS or tag.get("role") in _FURNITURE_ROLES - {"banner"}:
        return tag.name != "button" or not tag.find_parent(re.compile("^h[1-6]$"))
    if tag.name == "a" and tag.get_text().strip() in {"#", "¶", "§"}:
        return True
    named = _FURNITURE_NAMES.intersection([*tag.get_attribute_list("class"), str(tag.get("id"))])
    framing = tag.name in {"header", "footer"} and not tag.find_parent(["article", "main", "section"])
    suspect = named or framing or tag.get("role") == "banner"
    # Themes also put such names on the element that wraps the whole page.
    return bool(suspect) and tag.name not in {"html", "body", "section"} and not tag.find(["h1", "main", "article"])
