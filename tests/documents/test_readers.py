"""Markdown, text, HTML and notebooks, however they were saved."""

import codecs
import json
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


@pytest.mark.parametrize("value", ["£5", "£12.50", "5 €", "ü", "Zoë", "naïve", "5°C", "m²", "½ cup", "Søren"])
@pytest.mark.parametrize("text", ["{}\n", "item,price\ntea,{}\n", "id;name\n1;{}\n2;Smith\n"])
def test_a_short_windows_1252_file_is_not_taken_for_another_script(read, text, value):
    assert read("a.txt", text.format(value).encode("cp1252")).text == text.format(value)


@pytest.mark.parametrize(("word", "encoding"), [("Doğan", "cp1254"), ("東京都", "cp932"), ("Dvořák", "cp1250")])
def test_a_lone_foreign_word_is_never_guessed_in_silence(results, word, encoding):
    note, _ = results("a.txt", f"id,name,city,amount\n1,Ann,Leeds,12\n2,Bob,York,{word}\n".encode(encoding))
    assert "save it as UTF-8" in note.text


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("Müller und Söhne ".encode() + b"caf\xe9", "Müller und Söhne café"),
        (b"x\n" * 100_000 + b"caf\xe9", "x\n" * 100_000 + "café"),
        ("Plain café.\nA second line.\0\n".encode(), "Plain café.\nA second line.\n"),
        (b"name value\n" * 20 + b"\0" * 500, "name value\n" * 20),
        (b"a,b\n1,\0\n", "a,b\n1,\n"),
        (b"name value\n\x1a", "name value\n"),
        (b"\x1b[31mfailed\x1b[0m\n", "\x1b[31mfailed\x1b[0m\n"),
        (codecs.BOM_UTF8 + b"one\n" + codecs.BOM_UTF8 + b"two\n", "one\ntwo\n"),
        (b"", ""),
    ],
    ids=["pasted byte", "late byte", "stray zero", "padding", "short", "end mark", "colours", "joined files", "empty"],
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


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("10<sup>3</sup>, 2<sup>k+1</sup>, H<sub>2</sub>O, 1<sup>st</sup>", "10³, 2^(k+1), H₂O, 1st"),
        ("<style>.c3{vertical-align:super}</style>10<span class=c3>-6</span>", "10⁻⁶"),
        ("<math><mfrac><msup><mn>10</mn><mn>3</mn></msup><mi>n</mi></mfrac></math>", "(10³)/(n)"),
        ("<ul><li><input type=checkbox checked> Done<li><input type=checkbox>Open</ul>", "- [x] Done\n- [ ] Open"),
        ("<ul class=inline-task-list><li class=checked>Done<li>Open</ul>", "- [x] Done\n- [ ] Open"),
        ("<p role=checkbox aria-checked=true>Done", "[x] Done"),
        ("Team:<select><option>Web<option selected>Core</select>", "Team: Core"),
        ("Name:<input value=Ana><input type=password value=x><input type=hidden value=y>", "Name: Ana"),
        ("<style>.off{display:none}</style>a<b hidden>b</b><i style='display: none'>c</i><p class=off>d", "a"),
        ("<style>@media print{.x{display:none}}</style><p class=x>a<div role=tabpanel hidden>b", "a\n\nb"),
        (
            "<table><caption>Sales</caption><tr><td><th>Q1<th>Q2<tr><td><h3>North</h3><td><td>7<tr><td>South</table>",
            "Sales\n\n|  | Q1 | Q2 |\n| --- | --- | --- |\n| North |  | 7 |\n| South |  |  |",
        ),
        (
            "<table><tr><th>A<th>B<tr><td><td><table><tr><td>1<td>2</table></table>",
            "| A | B |\n| --- | --- |\n|  | 1, 2 |",
        ),
    ],
    ids=range(12),
)
def test_html_says_what_a_browser_shows(read, markup, text):
    assert read("a.html", markup).text == text


def test_notebook_keeps_prose_code_and_what_it_printed(read):
    outputs = [
        {"output_type": "stream", "text": ["10%\r100%\n", "\x1b[32mdone\x1b[0m\n"]},
        {"output_type": "display_data", "data": {"image/png": "AAAA", "text/plain": "<Figure size 640x480>"}},
        {"output_type": "execute_result", "data": {"text/html": "<table><tr><th><th>n<tr><th>a<td>1</table>"}},
        {"output_type": "error", "ename": "KeyError", "evalue": "'b'", "traceback": ["long"]},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Churn\n", "![plot](data:image/png;base64,AAAA)"]},
        {"cell_type": "code", "source": "fit()", "outputs": outputs},
    ]
    document = read("a.ipynb", json.dumps({"cells": cells, "metadata": {"language_info": {"name": "python"}}}))
    assert document.text.split("\n\n") == [
        "# Churn\n![plot]()",
        "```python\nfit()\n```",
        "```\n100%\ndone\n```",
        "|  | n |\n| --- | --- |\n| a | 1 |",
        "```\nKeyError: 'b'\n```",
    ]
    assert (document.title, document.source_type) == ("Churn", "ipynb")


@pytest.mark.parametrize(
    ("content", "cause"),
    [('{"cells": [{"cell', "cut short"), ("[1]", "not a Jupyter notebook"), ('{"worksheets": []}', "save it again")],
)
def test_unreadable_notebook(read, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        read("a.ipynb", content)
