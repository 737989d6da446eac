"""Markdown, text and HTML, however they were saved."""

import codecs
import random

import pytest

from everwas import InvalidInput
from everwas.models.documents import MAX_DOCUMENT_CHARACTERS, DocumentInput
from everwas_pipelines.readers.files import read_file
from everwas_pipelines.readers.results import Note

TEXT = "# Café\n\nMüller’s “plan” – it costs 5 €.\n"
RUSSIAN = "Сервер платежей перезапускается каждую ночь, и никто не знает почему.\nЭто надо исправить.\n"
TURKISH = "Ödeme sunucusu her gece yeniden başlıyor; ağ bağlantısı İstanbul’da.\n"
POLISH = "Serwer płatności uruchamia się każdej nocy, choć nikt nie wie dlaczego.\n"
JAPANESE = "請求サーバーは毎晩再起動します。理由はまだわかりません。\nこれを直す必要があります。\n"


@pytest.fixture
def results(tmp_path):
    def results(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_file(path, name))

    return results


@pytest.fixture
def read(results):
    def read(name, content):
        [document] = [each for each in results(name, content) if isinstance(each, DocumentInput)]
        return document

    return read


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be", "cp1252"]
)
def test_saved_forms_read_like_the_clean_one(results, encoding, newline):
    [document] = results("NOTE.MD", TEXT.replace("\n", newline).encode(encoding))
    assert (document.text, document.title, document.source_type) == (TEXT, "Café", "markdown")


@pytest.mark.parametrize("text", [RUSSIAN, JAPANESE, "Hi there\n"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_unmarked_utf16_in_any_script(read, text, encoding):
    assert read("a.txt", text.encode(encoding)).text == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (RUSSIAN, "cp1251"),
        (JAPANESE, "cp932"),
        (TURKISH, "cp1254"),
        (POLISH, "cp1250"),
        ("Die Größe für Müller ändert sich.\n", "mac_roman"),
    ],
    ids=range(5),
)
@pytest.mark.parametrize("english_lines", [0, 2000])
def test_other_legacy_encodings_are_guessed_aloud(results, text, encoding, english_lines):
    text = "The payment server restarts every night.\n" * english_lines + text
    note, document = results("a.txt", text.encode(encoding))
    assert document.text == text
    assert isinstance(note, Note) and "save it as UTF-8" in note.text


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("Müller und Söhne ".encode() + b"caf\xe9", "Müller und Söhne café"),
        (b"x\n" * 100_000 + b"caf\xe9", "x\n" * 100_000 + "café"),
        ("Plain café.\nA second line.\0\n".encode(), "Plain café.\nA second line.\n"),
        (b"name value\n" * 20 + b"\0" * 500, "name value\n" * 20),
        (b"name value\n\x1a", "name value\n"),
        (b"\x1b[31mfailed\x1b[0m\n", "\x1b[31mfailed\x1b[0m\n"),
        (codecs.BOM_UTF8 + b"one\n" + codecs.BOM_UTF8 + b"two\n", "one\ntwo\n"),
        (b"", ""),
    ],
    ids=["pasted byte", "late byte", "stray zero", "padding", "end mark", "colours", "joined files", "empty"],
)
def test_blemishes(read, content, text):
    assert read("a.txt", content).text == text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (random.Random(1).randbytes(3000), "binary data"),
        (random.Random(2).randbytes(200), "binary data"),
        (bytes(500), "binary data"),
        (b"\x89PNG\r\n\x1a\n", "PNG image"),
        (b"PK\x03\x04rest", "ZIP archive"),
        (b"{\\rtf1\\ansi hello}", "RTF"),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("name", ["a.md", "a.html", "a.csv", "a.jsonl"])
def test_junk_is_refused_with_its_cause(results, name, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        results(name, content)


def test_too_long_missing_and_unsupported(results, tmp_path):
    with pytest.raises(InvalidInput, match="split it"):
        results("a.txt", "x" * (MAX_DOCUMENT_CHARACTERS + 1))
    with pytest.raises(InvalidInput, match="No such file"):
        list(read_file(tmp_path / "gone.md", "gone.md"))
    with pytest.raises(InvalidInput, match="not supported"):
        results("a.key", "x")
    with pytest.raises(InvalidInput, match=r"save it as \.pptx"):
        results("a.ppt", "x")


@pytest.mark.parametrize(
    ("name", "text", "title"),
    [
        ("a.md", "---\ntitle: Given\n---\n# Heading\n", ""),
        ("a.md", "---\ndate: 2024-01-01\n---\n# The `billing-api` *plan*\n", "The billing-api plan"),
        ("a.md", "```sh\n# a comment\n```\n\nReal\n====\n", "Real"),
        ("release.notes.md", "No heading.\n", "release.notes"),
        ("todo.txt", "# not Markdown\n", "todo"),
    ],
)
def test_titles(read, name, text, title):
    document = read(name, text)
    assert (document.title, document.text) == (title, text)


PAGE = """<!doctype html><html><head><title>Billing &amp; co</title>
<link rel="canonical" href="https://example.org/billing"><meta name="author" content="Platform team">
<meta property="article:published_time" content="2024-03-25T10:00:00+01:00">
<style>p { color: red }</style><script>track("visit")</script></head>
<body><header><a href="/">Home</a></header><nav>Menu</nav><!-- a remark -->
<h1>Billing<a class="headerlink" href="#top">¶</a></h1>
<p>Set max_tokens in
the <a href="set up.html">guide</a>.<img src="data:image/png;base64,AAAA" alt="">
<ul><li>one<li>two</ul>
<table><tr><td>Team<td>Port<tr><td rowspan=2>core<td>80|443<tr><td>9090</table>
<pre><code class="language-md">```
a &lt; b
```</code></pre>
<footer>Imprint</footer></body></html><p>Added later</p>"""


def test_html_keeps_content_and_drops_furniture(read):
    document = read("page.HTM", PAGE)
    assert document.text == (
        "# Billing\n\nSet max_tokens in the [guide](set%20up.html).\n\n- one\n- two\n\n"
        "| Team | Port |\n| --- | --- |\n| core | 80\\|443 |\n| core | 9090 |\n\n"
        "````md\n```\na < b\n```\n````\n\nAdded later"
    )
    assert (document.title, document.url) == ("Billing & co", "https://example.org/billing")
    assert (document.author, document.source_type) == ("Platform team", "html")
    assert document.occurred_at.isoformat() == "2024-03-25T10:00:00+01:00"


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<div>Sidebar</div><main><p>Content</p></main>", "Content"),
        ("<form><div class='nav'><h1>Wrapped</h1><p>page</p></div></form>", "# Wrapped\n\npage"),
        ("<table><tr><td><h2>Laid out</h2><p>a</p><td><p>b</p></table>", "## Laid out\n\na\n\nb"),
        ("<hr><p>title: no front matter</p><hr>", "title: no front matter"),
        ("<?xml version='1.0'?><html><body><p>XHTML</p></body></html>", "XHTML"),
        ("<div>" * 1500 + "deep" + "</div>" * 1500 + "<p>after</p>", "deep\n\nafter"),
    ],
    ids=range(6),
)
def test_html_shapes(read, markup, text):
    assert read("a.html", markup).text == text


@pytest.mark.parametrize(
    ("declared", "actual", "text"),
    [
        ("iso-8859-2", "iso-8859-2", "Łódź"),
        ("iso-8859-1", "cp1252", "“5 €”"),
        ("iso-8859-1", "utf-8", "Größe"),
        ("utf-8", "cp1252", "Größe"),
        ("nonsense", "cp1252", "Größe"),
    ],
)
def test_html_charset(read, declared, actual, text):
    assert read("a.html", f'<meta charset="{declared}"><p>{text}</p>'.encode(actual)).text == text


def test_html_leaves_out_an_ambiguous_date(read):
    assert read("a.html", '<meta name="date" content="01/02/2024"><p>x</p>').occurred_at is None
