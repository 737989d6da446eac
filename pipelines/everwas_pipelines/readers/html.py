"""Web pages: their content, without the navigation around it."""

import re
from datetime import datetime
from typing import BinaryIO

from bs4 import Tag

from everwas_pipelines.dates.fields import parse_date
from everwas_pipelines.readers.decoding import decode_file
from everwas_pipelines.readers.markup import apply_styles, parse_html, to_markdown
from everwas_pipelines.readers.results import MAX_URL, Content

# A saved page is mostly scripts and inlined images, so it may be far longer than its text.
_MAX_CHARACTERS = 50_000_000
_NAVIGATION_ROLES = {"navigation", "search", "contentinfo", "menubar"}
_NAVIGATION_NAMES = {
    *("anchorjs-link", "breadcrumb", "breadcrumbs", "hash-link", "headerlink", "linenos"),
    *("nav", "navbar", "navfooter", "navheader", "navigation", "skip-link"),
}
_HEADING = re.compile("^h[1-6]$")
_DATE_NAMES = ["article:published_time", "datepublished", "date", "dc.date", "dcterms.date", "dcterms.created"]


def read_html(file: BinaryIO) -> Content:
    """A page's text, title, canonical URL, date and author."""
    markup, notes = decode_file(file, _MAX_CHARACTERS)
    page = parse_html(markup)
    # These come first, as finding the content takes the page apart.
    meta = _meta_tags(page)
    url = _canonical_url(page, meta)
    date = _publication_date(page, meta)
    title = _words(page.select_one("title:not(svg title)")) or meta.get("og:title")
    content = _main_content(page)
    title = title or _words(content.find(["h1", "h2"]))
    return Content(to_markdown(content), title, date, author=meta.get("author", ""), url=url, notes=notes)


def _words(tag: Tag | None) -> str:
    return " ".join(tag.get_text().split()) if tag else ""


def _meta_tags(page: Tag) -> dict[str, str]:
    """The content of the first meta tag of each name."""
    return {
        str(tag.get("property") or tag.get("name") or tag.get("itemprop")).lower(): str(tag["content"]).strip()
        for tag in reversed(page.find_all("meta", content=True))
    }


def _canonical_url(page: Tag, meta: dict[str, str]) -> str | None:
    link = page.select_one("link[rel~=canonical i][href]")
    urls = [str(link["href"]).strip() if link else "", meta.get("og:url", "")]
    return next((url for url in urls if re.match("(?i)https?://", url) and len(url) <= MAX_URL), None)


def _publication_date(page: Tag, meta: dict[str, str]) -> datetime | None:
    values = [meta[name] for name in _DATE_NAMES if name in meta]
    for script in page.find_all("script", type="application/ld+json"):
        values += re.findall(r'"datePublished"\s*:\s*"([^"]+)"', script.get_text())
    if time := page.select_one("time[pubdate][datetime], time[itemprop=datePublished], article header time[datetime]"):
        values.append(str(time.get("datetime", "")))
    return next(filter(None, map(parse_date, values)), None)


def _main_content(page: Tag) -> Tag:
    """The page without its navigation: only its `<main>`, if it has just one."""
    apply_styles(page)
    for tag in page.find_all(_is_navigation):
        tag.extract()
    mains = page.select("main, [role=main]")
    if mains and _words(mains[0]) and all(_contains(mains[0], other) for other in mains[1:]):
        return mains[0]
    return page


def _contains(outer: Tag, inner: Tag) -> bool:
    return any(parent is outer for parent in inner.parents)


def _is_navigation(tag: Tag) -> bool:
    if tag.name == "nav" or tag.get("role") in _NAVIGATION_ROLES:
        return True
    if tag.name == "button":
        return not tag.has_attr("aria-checked") and not tag.find_parent(_HEADING)
    if tag.name == "a" and tag.get_text().strip() in {"#", "¶", "§"}:
        return True
    named = _NAVIGATION_NAMES.intersection([*tag.get_attribute_list("class"), str(tag.get("id"))])
    frames_page = tag.name in {"header", "footer"} and not tag.find_parent(["article", "main", "section"])
    if not (named or frames_page or tag.get("role") == "banner"):
        return False
    # Themes also put such names on the element that wraps the whole page.
    return tag.name not in {"html", "body", "section"} and not tag.find(["h1", "main", "article"])
