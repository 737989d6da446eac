"""Find a document's links, and name documents and link targets so that the two can be matched."""

import html
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import parse_qsl, unquote, urlencode, urljoin, urlsplit

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline

from everwas.selection import digest
from everwas_pipelines.chunking import Block, read_blocks, split_span
from everwas_pipelines.document_header import Header, Reference

_MOST_ADDRESSES = 2000
_LONGEST_ADDRESS = 900
_LONGEST_HREF = 4096
_ANY_SERIES = "*"
# markdown-it's inline rules take quadratic time, so a longer paragraph is read in pieces.
_LONGEST_PARAGRAPH = 8000

_WIKI = re.compile(r"\[\[([^\[\]\n]{1,500})\]\](?!\()")
_MAY_LINK = re.compile(r"\]|<[aA]\s|://")
_BARE_URL = re.compile(r"\bhttps?://(?:[^\s<>()\[\]\"`]|\([^\s<>()]{0,200}\)|\[REDACTED:\w+\])++", re.I)
_ANCHOR = re.compile(r"""<a\s(?:[^<>]*?\s)??href\s*+=\s*+(?:"([^"<]*)"|'([^'<]*)'|([^\s<>"']+))""", re.I)
_HTML_CODE = re.compile(r"<!--.*?(?:-->|\Z)|<(pre|code|script|style)\b.*?(?:</\1\s*>|\Z)", re.I | re.S)
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:", re.I)
_WEB = re.compile(r"(?:https?:)?//(?=[^/])", re.I)
_USER = re.compile(r"^((?:https?:)?//)[^/?#]*@", re.I)
_PAGE_SUFFIX = re.compile(r"(?<=[^/])\.(?:md|markdown|mdx|html?|txt|rst)$", re.I)
_MEDIA = re.compile(r"\.(?:png|jpe?g|gif|svg|webp|bmp|avif|mp[34]|mov|webm|wav|ogg|m4a)$", re.I)
_TRACKING = re.compile(r"utm_\w+|fbclid|gclid")


@dataclass(frozen=True, slots=True)
class Link:
    """Where a link points."""

    kind: Literal["path", "url", "wiki"]
    target: str


def addresses_of(collection: str, source_id: str, title: str, url: str | None) -> list[str]:
    """The addresses under which links find this document. There are at most six."""
    found = [_url_address(_location(source_id, url)), _wiki_address(collection, title)]
    if not _WEB.match(source_id):
        path = _normal_path(source_id)
        folder, name = posixpath.split(_PAGE_SUFFIX.sub("", path))
        found += [
            _path_address(collection, path),
            _path_address(collection, folder) if name.lower() in ("index", "_index", "readme") else None,
            _wiki_address(collection, path),
            _wiki_address(collection, posixpath.basename(path)),
        ]
    return _distinct_addresses(found)


def addresses_linked(text: str, collection: str, source_id: str, url: str | None) -> list[str]:
    """The addresses that the text links to, up to 2,000. It links to each document that has one of them."""
    location = _location(source_id, url)
    folder = posixpath.dirname(_normal_path(source_id))
    found: list[str | None] = []
    for link in dict.fromkeys(_written_links(text)):
        if link.kind == "wiki":
            relative = link.target.startswith(("./", "../"))
            name = _normal_path(posixpath.join(folder, link.target)) if relative else link.target.lstrip("/")
            found.append(_wiki_address(collection, name))
        elif link.kind == "url":
            found.append(_url_address(link.target))
        else:
            found.append(_url_address(location, link.target))
            path = _path_of(link.target)
            if path and not _WEB.match(source_id):
                found.append(_path_address(collection, _normal_path(posixpath.join(folder, path))))
    return _distinct_addresses(found)[:_MOST_ADDRESSES]


def header_addresses(collection: str, header: Header) -> list[str]:
    """The further addresses under which another document's header finds this one: its number and other titles."""
    found = [_wiki_address(collection, title) for title in header.titles]
    if number := header.number:
        found += [_number_address(collection, series, number.value) for series in (number.series, _ANY_SERIES)]
    return _distinct_addresses(found)


def addresses_named(
    reference: Reference, header: Header, collection: str, source_id: str, url: str | None
) -> list[str]:
    """The addresses that a reference in a document's header may mean, the surest first."""
    found = [*addresses_linked(reference.link, collection, source_id, url), _wiki_address(collection, reference.title)]
    if number := reference.number:
        own = header.number.series if header.number else ""
        # "RFC 9" may mean a record that is only numbered 9, but not ADR 9.
        series = (number.series, "") if number.series else (own, "" if own else _ANY_SERIES)
        found += [_number_address(collection, each, number.value) for each in series]
    return _distinct_addresses(found)


def _wiki_rule(state: StateInline, silent: bool) -> bool:
    """Teaches markdown-it `[[links]]` and `![[embeds]]`."""
    embedded = state.src[state.pos] == "!"
    match = _WIKI.match(state.src, state.pos + embedded, state.posMax)
    if match:
        if not silent:
            state.push("wiki", "", 0).content = match[1]
        state.pos = match.end()
    return bool(match)


_PARSER = MarkdownIt("commonmark").disable("emphasis")
_PARSER.inline.ruler.before("link", "wiki", _wiki_rule)


def _written_links(text: str) -> Iterator[Link]:
    """The links in Markdown, in order, except those in code."""
    if not _MAY_LINK.search(text):
        return
    env: dict[str, Any] = {}
    # A definition may follow its use, so all blocks are read before any link is.
    blocks = [leaf for block in read_blocks(text, 0, env) for leaf in _blocks_with_links(block)]
    for block in blocks:
        if block.kind == "html_block":
            yield from _anchors(_HTML_CODE.sub("", block.content))
        else:
            for start, end in split_span(block.content, (0, len(block.content)), _LONGEST_PARAGRAPH, prose=False):
                yield from _inline_links(block.content[start:end], env)


def _blocks_with_links(block: Block) -> Iterator[Block]:
    if block.kind not in ("fence", "code_block") and _MAY_LINK.search(block.content):
        yield block
    for child in block.children:
        yield from _blocks_with_links(child)


def _inline_links(text: str, env: dict[str, Any]) -> Iterator[Link]:
    in_link = False
    in_code = False
    for token in _PARSER.parseInline(text, env)[0].children or []:
        tag = re.match(r"<(/?)(a|code)[\s>]", token.content.lower()) if token.type == "html_inline" else None
        if tag and tag[2] == "a":
            in_link = not tag[1]
        elif tag:
            in_code = not tag[1]
        if in_code:
            continue
        if token.type in ("link_open", "link_close"):
            in_link = token.nesting > 0
            yield from _href_link(str(token.attrs.get("href", "")))
        elif token.type == "html_inline" and not token.content.startswith("<!"):
            yield from _anchors(token.content)
        elif token.type == "wiki":
            yield from _wiki_link(token.content)
        elif token.type == "text" and not in_link:
            yield from (Link("url", url.rstrip(".,;:!?*_~'”’")) for url in _BARE_URL.findall(token.content))


def _anchors(markup: str) -> Iterator[Link]:
    """The links of the `<a>` tags in HTML."""
    for quotings in _ANCHOR.findall(markup):
        # `html.unescape` alone would read the `&copy` of `?a=1&copy=2` as a character.
        yield from _href_link(re.sub(r"&#?\w{1,30};", lambda entity: html.unescape(entity[0]), "".join(quotings)))


def _href_link(href: str) -> Iterator[Link]:
    href = href.strip() if len(href) <= _LONGEST_HREF else ""
    if _WEB.match(href):
        yield Link("url", href)
    elif href and not href.startswith("#") and not _SCHEME.match(href):
        yield Link("path", href)


def _wiki_link(inside: str) -> Iterator[Link]:
    name = re.split(r"\\?\||#(?!\s|$)", inside, maxsplit=1)[0].strip()
    # `[[1, 2]]` is a nested list, and `[[ -f x ]]` a shell test.
    if name and not _MEDIA.search(name) and not re.match(r"\s[-$\"!]|[-\d.]+,[-\d.,\s]*$", inside):
        yield Link("wiki", name)


def _path_of(href: str) -> str:
    return unquote(re.split("[?#]", href, maxsplit=1)[0])


def _location(source_id: str, url: str | None) -> str:
    return url.strip() if url else source_id


def _normal_path(path: str) -> str:
    normal = posixpath.normpath(path.replace("\\", "/").lstrip("/"))
    return "" if normal == "." else normal


def _escape_collection(collection: str) -> str:
    return collection.replace("%", "%25").replace("/", "%2F")


def _path_address(collection: str, path: str) -> str | None:
    """A page has one address whatever its suffix, as sites link to `a.md` as `a.html`, `a` or `a/`."""
    if path.partition("/")[0] == ".." or _MEDIA.search(path):
        return None
    return f"path:{_escape_collection(collection)}/{_PAGE_SUFFIX.sub('', path)}"


def _wiki_address(collection: str, name: str) -> str | None:
    words = re.sub(r"[-_]", " ", _PAGE_SUFFIX.sub("", name)).casefold().split()
    return f"wiki:{_escape_collection(collection)}/{' '.join(words)}" if words else None


def _number_address(collection: str, series: str, number: int) -> str:
    return f"number:{_escape_collection(collection)}/{series}/{number}"


def _url_address(url: str, relative: str = "") -> str | None:
    """A web address without the parts that seldom change which page it shows."""
    if not _WEB.match(url):
        return None
    try:
        parts = urlsplit(urljoin(_USER.sub(r"\1", url), relative))
        port = "" if parts.port in (None, 80, 443) else f":{parts.port}"
        fields = [pair for pair in parse_qsl(parts.query, True) if not _TRACKING.fullmatch(pair[0])]
        query = f"?{urlencode(sorted(fields))}" if fields else ""
    except ValueError:
        return None
    host = unquote(parts.hostname or "").lower().removeprefix("www.")
    path = re.sub(r"/index$", "", _PAGE_SUFFIX.sub("", "/" + _normal_path(unquote(parts.path))))
    return f"url:{host}{port}{path.rstrip('/')}{query}" if host and not _MEDIA.search(path) else None


def _distinct_addresses(addresses: Iterable[str | None]) -> list[str]:
    """Each address once, in NFC. A very long one is cut and ends in its hash."""
    composed = (unicodedata.normalize("NFC", address) for address in addresses if address)
    return [
        address if len(address) <= _LONGEST_ADDRESS else f"{address[:200]}…{digest(address)}"
        for address in dict.fromkeys(composed)
    ]
