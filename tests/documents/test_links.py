import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everwas_pipelines.links import Link, _path_of, _written_links, addresses_linked, addresses_of


def find_links(text):
    links = (Link("path", _path_of(each.target)) if each.kind == "path" else each for each in _written_links(text))
    return [each for each in dict.fromkeys(links) if each.target]


@pytest.mark.parametrize(
    ("text", "kind", "target"),
    [
        ('[a](ops/run%20book.md?x=1#top "Title")', "path", "ops/run book.md"),
        ("[a](<my notes.md>)", "path", "my notes.md"),
        ("[a](größe.md) and [again](größe.md#b)", "path", "größe.md"),
        ("[a][ref]\n\n[ref]: ../b.md\n[unused]: c.md", "path", "../b.md"),
        ("[![badge](b.svg)](status.md)", "path", "status.md"),
        ("> - [a](b.md)", "path", "b.md"),
        ("# See [a](b.md)", "path", "b.md"),
        ("<https://example.org/a>", "url", "https://example.org/a"),
        ("(See https://example.org/a_(b)_c.)", "url", "https://example.org/a_(b)_c"),
        ("[https://example.org/shown](https://example.org/real)", "url", "https://example.org/real"),
        ('Go <A class="x" HREF="b.html">there</a>', "path", "b.html"),
        (
            "<div>\n<a data-href=no href='//example.org/?a=1&amp;b=2&copy=3'>",
            "url",
            "//example.org/?a=1&b=2&copy=3",
        ),
        ("[[Run Book]]", "wiki", "Run Book"),
        ("[[Run Book#Restart|how to]]", "wiki", "Run Book"),
        ("![[Embedded note]]", "wiki", "Embedded note"),
        ("| a |\n|---|\n| [[Page\\|label]] |", "wiki", "Page"),
        ("[[1]](notes.md)", "path", "notes.md"),
    ],
)
def test_links_are_found(text, kind, target):
    assert find_links(text) == [Link(kind, target)]


@pytest.mark.parametrize(
    "text",
    [
        "![a](b.png) ![[photo.jpg]] <img src='https://example.org/a'>",
        "`[a](b.md)` and ``[[c]]`` and <code>[d](e.md)</code>",
        "```\n[a](b.md) [[c]] https://example.org\n```",
        "    [a](b.md)",
        "<!-- <a href='b.md'> -->\n\n<pre><a href='b.md'></a></pre>",
        "[a](#top) [[#Heading]] [b](?page=2) [c]()",
        "[a](mailto:a@example.org) <a@example.org> [b](tel:1) <a href='javascript:go()'>x</a>",
        "\\[a](b.md) \\[[c]] [undefined][ref]",
        "if [[ -f x ]]; then m = [[1, 2]]",
    ],
)
def test_other_things_are_no_links(text):
    assert find_links(text) == []


def test_a_definition_may_stand_far_from_its_use():
    assert find_links("[a]\n\n" + "Filler text.\n\n" * 4000 + "[a]: b.md") == [Link("path", "b.md")]


def points(text, source_id, *, title="", url=None, collection="handbook", from_url=None):
    linked = addresses_linked(text, "handbook", "ops/deploy.md", from_url)
    return bool(set(linked) & set(addresses_of(collection, source_id, title, url)))


@pytest.mark.parametrize(
    ("text", "source_id"),
    [
        ("[a](runbook.md)", "ops/runbook.md"),
        ("[a](./runbook#restart)", "ops/runbook.md"),
        ("[a](runbook.html)", "ops\\runbook.md"),
        ("[a](../hr/leave.pdf)", "hr/leave.pdf"),
        ("[a](/hr/leave)", "hr/leave.md"),
        ("[a](../hr/)", "hr/index.md"),
        ("[a](..)", "README.md"),
        ("[a](caf%C3%A9.md)", "ops/cafe\u0301.md"),
        ("[[RUN BOOK]]", "deep/er/run-book.md"),
        ("[[HR/Leave]]", "hr/leave.md"),
        ("[[../hr/leave.md]]", "hr/leave.md"),
        ("[[leave.pdf]]", "hr/leave.pdf"),
        ("<https://example.org/a>", "https://example.org/a/"),
    ],
)
def test_a_link_points_at_its_document(text, source_id):
    assert points(text, source_id)


@pytest.mark.parametrize(
    ("text", "source_id"),
    [
        ("[a](runbook.md)", "runbook.md"),
        ("[a](runbook.md)", "ops/runbook.pdf"),
        ("[a](../../runbook.md)", "runbook.md"),
        ("[a](../hr/README.md)", "hr/index.md"),
        ("[a](v1.2)", "ops/v1.3"),
        ("[[it/leave]]", "hr/leave.md"),
    ],
)
def test_and_at_no_other(text, source_id):
    assert not points(text, source_id)


def test_wiki_links_find_titles():
    assert points("[[on-call  guide]]", "1234", title="On-Call Guide")


def test_only_urls_cross_collections():
    assert not points("[a](runbook.md) [[runbook]]", "ops/runbook.md", collection="other")
    assert not set(addresses_of("a/b", "c", "", None)) & set(addresses_of("a", "b/c", "", None))
    assert points("<https://example.org/r>", "x", url="https://example.org/r", collection="other")


@pytest.mark.parametrize(
    ("href", "same"),
    [
        ("HTTP://WWW.Example.org:80/docs/./a%20b/index.html?y=2&x=1&utm_source=z#top", True),
        ("https://me:[REDACTED:password]@example.org/docs/a%20b?x=1&y=2", True),
        ("../a%20b/?x=1&y=2", True),
        ("https://example.org/docs/a%20b?x=1&y=3", False),
        ("https://example.org:8443/docs/a%20b?x=1&y=2", False),
        ("https://[broken/docs", False),
    ],
)
def test_urls_are_normalised(href, same):
    url, here = "https://example.org/docs/a b/?x=1&y=2", "https://example.org/docs/ops/deploy"
    assert points(f'<a href="{href}">a</a>', "x", url=url, from_url=here) == same


def test_addresses_are_readable():
    assert addresses_of("handbook", "ops/runbook.md", "Runbook", None) == [
        "wiki:handbook/runbook",
        "path:handbook/ops/runbook",
        "wiki:handbook/ops/runbook",
    ]


def test_long_addresses_are_shortened_and_still_match():
    long = "x" * 1000
    assert points(f"[a]({long}1)", f"ops/{long}1")
    assert not points(f"[a]({long}1)", f"ops/{long}2")
    assert max(map(len, addresses_of("c" * 256, long, long, f"https://example.org/{long}"))) < 1000


PARTS = [
    "[a](",
    ")",
    "[[",
    "]]",
    "<a href=",
    ">",
    "http://",
    "//",
    "../",
    "%",
    "%ff",
    "[",
    ":",
    "@",
    "?a=",
    "\n",
]
MARKUP = st.lists(st.sampled_from(PARTS) | st.text(max_size=3), max_size=14).map("".join)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(MARKUP, MARKUP, MARKUP)
def test_any_input_gives_storable_addresses(text, source_id, url):
    found = addresses_linked(text, "c", source_id, url) + addresses_of("c", source_id, text, url)
    assert all(address.encode().startswith((b"path:c/", b"wiki:c/", b"url:")) for address in found)
