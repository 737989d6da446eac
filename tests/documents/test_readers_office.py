"""Word documents, PowerPoint decks and EPUB books, from files that the tests build."""

import functools
import io
import zipfile

import pytest

from everwas import InvalidInput
from everwas_pipelines.readers.files import read_file


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content)
        return list(read_file(tmp_path / name, name))

    return read


SCHEMAS = "http://schemas.openxmlformats.org"
RELATIONS = f"{SCHEMAS}/officeDocument/2006/relationships"
SPACES = f'xmlns:w="{SCHEMAS}/wordprocessingml/2006/main" xmlns:r="{RELATIONS}"'
SPACES += f' xmlns:m="{SCHEMAS}/officeDocument/2006/math"'


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(content, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{content}</w:p>"


def zipped(parts):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def docx(body, core=""):
    return zipped(
        {
            "word/document.xml": f"<w:document {SPACES}><w:body>{body}</w:body></w:document>",
            "word/styles.xml": f'<w:styles {SPACES}><w:style w:type="paragraph" w:styleId="berschrift1">'
            '<w:name w:val="heading 1"/></w:style>'
            '<w:style w:type="character" w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>'
            '<w:style w:type="character" w:styleId="Aside"><w:basedOn w:val="Secret"/></w:style></w:styles>',
            "word/numbering.xml": f'<w:numbering {SPACES}><w:abstractNum w:abstractNumId="0"><w:lvl w:ilvl="0">'
            '<w:numFmt w:val="bullet"/></w:lvl><w:lvl w:ilvl="1"><w:numFmt w:val="bullet"/><w:lvlText w:val="☑"/>'
            '</w:lvl></w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/>'
            "</w:num></w:numbering>",
            "word/_rels/document.xml.rels": f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">'
            f'<Relationship Id="link" Type="{RELATIONS}/hyperlink" Target="https://example.org/"/></Relationships>',
            "docProps/core.xml": f'<core xmlns:dc="dc" xmlns:dcterms="terms">{core}</core>',
        }
    )


def test_docx_keeps_headings_lists_tables_and_links(read):
    bullet = '<w:numPr><w:ilvl w:val="0"/><w:numId w:val="1"/></w:numPr>'
    rows = "".join(
        "<w:tr>" + "".join(f"<w:tc>{paragraph(run(cell))}</w:tc>" for cell in row) + "</w:tr>"
        for row in [("Team", "Port"), ("core", "80")]
    )
    body = paragraph(run("Größe"), '<w:pStyle w:val="berschrift1"/>')
    body += paragraph(run("See ") + f'<w:del>{run("not")}</w:del><w:hyperlink r:id="link">{run("this")}</w:hyperlink>')
    body += paragraph(run("one"), bullet) + paragraph(run("two"), bullet) + f"<w:tbl>{rows}</w:tbl>"
    [document] = read("a.docx", docx(body, "<dcterms:modified>2024-03-25T10:00:00Z</dcterms:modified>"))
    assert document.text == (
        "# Größe\n\nSee [this](https://example.org/)\n\n- one\n- two\n\n| Team | Port |\n| --- | --- |\n| core | 80 |"
    )
    assert (document.title, document.source_type, document.occurred_at.day) == ("Größe", "docx", 25)
    assert read("a.docx", docx(body, "<dc:title>Given</dc:title>"))[0].title == "Given"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "password-protected"),
        (docx("")[:300], "damaged"),
        (docx("<w:p>"), "damaged"),
        (zipped({"other.txt": "x"}), "not a Word document"),
        (b"just text", "not a Word document"),
    ],
    ids=range(5),
)
def test_unreadable_docx(read, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        read("a.docx", content)


def styled(text, properties):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def field(instruction, result="", data=""):
    begin = f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{data}</w:ffData></w:fldChar></w:r>'
    separate = f'<w:r><w:instrText>{instruction}</w:instrText></w:r><w:r><w:fldChar w:fldCharType="separate"/></w:r>'
    return f'{begin}{separate}{run(result)}<w:r><w:fldChar w:fldCharType="end"/></w:r>'


POWER = "<m:sSup><m:e><m:r><m:t>c</m:t></m:r></m:e><m:sup><m:r><m:t>2</m:t></m:r></m:sup></m:sSup>"
CHOICES = '<w:ddList><w:result w:val="1"/><w:listEntry w:val="Web"/><w:listEntry w:val="Core"/></w:ddList>'
RUNS = {
    "10³": run("10") + styled("3", '<w:vertAlign w:val="superscript"/>'),
    "10⁶": run("10") + styled("6", '<w:position w:val="6"/>'),
    "CO₂": run("CO") + styled("2", '<w:vertAlign w:val="subscript"/>'),
    "Shown": run("Shown") + styled(" hidden", "<w:vanish/>") + styled(" by style", '<w:rStyle w:val="Aside"/>'),
    "Shown again": styled("Shown again", '<w:rStyle w:val="Aside"/><w:vanish w:val="0"/>'),
    "Ana": f'<w:fldSimple w:instr="AUTHOR">{run("Ana")}</w:fldSimple>',
    "2 May": field("DATE", "2 May"),
    "Core": field("FORMDROPDOWN", data=CHOICES),
    "[x] Done": field("FORMCHECKBOX", data="<w:checkBox><w:checked/></w:checkBox>") + run("Done"),
    "[ ] Open": field("FORMCHECKBOX", data='<w:checkBox><w:default w:val="0"/></w:checkBox>') + run("Open"),
    "[x] Paid": '<w:sdt><w:sdtPr><x:checkbox xmlns:x="x"><x:checked x:val="1"/></x:checkbox></w:sdtPr>'
    f"<w:sdtContent>{run('R')}</w:sdtContent></w:sdt>{run(' Paid')}",
    "☑ Done": '<w:r><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>' + run(" Done"),
    "5 μm": run("5 ") + styled("m", '<w:rFonts w:ascii="Symbol"/>') + run("m"),
    "T-7": run("T") + "<w:r><w:noBreakHyphen/></w:r>" + run("7"),
    "Name:": run("Name:") + f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{run('Type here')}"
    "</w:sdtContent></w:sdt>",
    "$E=mc^{2}$ holds": f"<m:oMath><m:r><m:t>E=m</m:t></m:r>{POWER}</m:oMath>" + run(" holds"),
    r"C:\logs\*_old [1]": run(r"C:\logs\*_old [1]"),
}


@pytest.mark.parametrize("text", RUNS)
def test_docx_says_what_word_shows(read, text):
    assert read("a.docx", docx(paragraph(RUNS[text])))[0].text == text


def test_docx_keeps_ticks_that_are_bullets(read):
    ticked = '<w:numPr><w:ilvl w:val="1"/><w:numId w:val="1"/></w:numPr>'
    assert read("a.docx", docx(paragraph(run("Backups"), ticked)))[0].text == "- ☑ Backups"


def test_docx_table_keeps_empty_and_merged_cells(read):
    def cell(text, properties=""):
        return f"<w:tc><w:tcPr>{properties}</w:tcPr>{paragraph(run(text))}</w:tc>"

    rows = [
        '<w:trPr><w:gridBefore w:val="1"/></w:trPr>' + cell("Q1") + cell("Q2"),
        cell("North", '<w:vMerge w:val="restart"/>') + cell("") + cell("7"),
        cell("", "<w:vMerge/>") + cell("5") + cell(""),
    ]
    [document] = read("a.docx", docx(f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in rows)}</w:tbl>"))
    assert document.text == "|  | Q1 | Q2 |\n| --- | --- | --- |\n| North |  | 7 |\n| North | 5 |  |"


@pytest.mark.parametrize("name", ["a.docx", "a.pptx", "a.epub"])
def test_a_zip_bomb_is_refused(read, name):
    with pytest.raises(InvalidInput, match="zip bomb"):
        read(name, zip_bomb())


@functools.cache
def zip_bomb():
    return zipped({"word/document.xml": b" " * (101 * 2**20)})


SLIDE_SPACES = (
    f'xmlns:p="{SCHEMAS}/presentationml/2006/main" xmlns:a="{SCHEMAS}/drawingml/2006/main" xmlns:r="{RELATIONS}"'
)


def relationships(*targets):
    entries = (
        f'<Relationship Id="r{n}" Type="{RELATIONS}/{kind}" Target="{to}"/>' for n, (kind, to) in enumerate(targets)
    )
    return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{"".join(entries)}</Relationships>'


def words(text, attributes=""):
    return f"<a:r><a:rPr {attributes}/><a:t>{text}</a:t></a:r>"


def shape(runs, kind="body", attributes=""):
    names = f'<p:nvSpPr><p:cNvPr id="2" name="" {attributes}/><p:nvPr><p:ph type="{kind}"/></p:nvPr></p:nvSpPr>'
    return f"<p:sp>{names}<p:txBody><a:p>{runs}</a:p></p:txBody></p:sp>"


def pptx(*slides):
    """Each slide is its shapes, its speaker notes and its attributes."""
    ids = "".join(f'<p:sldId id="{256 + n}" r:id="r{n}"/>' for n in range(len(slides)))
    parts = {
        "_rels/.rels": relationships(("officeDocument", "ppt/presentation.xml")),
        "ppt/presentation.xml": f"<p:presentation {SLIDE_SPACES}><p:sldIdLst>{ids}</p:sldIdLst></p:presentation>",
        "ppt/_rels/presentation.xml.rels": relationships(*(("slide", f"slides/{n}.xml") for n in range(len(slides)))),
    }
    for n, (shapes, notes, attributes) in enumerate(slides):
        tree = "<p:cSld><p:spTree>{}</p:spTree></p:cSld>"
        parts[f"ppt/slides/{n}.xml"] = f"<p:sld {SLIDE_SPACES} {attributes}>{tree.format(shapes)}</p:sld>"
        parts[f"ppt/slides/_rels/{n}.xml.rels"] = relationships(("notesSlide", f"../notesSlides/{n}.xml"))
        parts[f"ppt/notesSlides/{n}.xml"] = f"<p:notes {SLIDE_SPACES}>{tree.format(shape(words(notes)))}</p:notes>"
    return zipped(parts)


def test_pptx_keeps_titles_tables_and_notes_but_nothing_hidden(read):
    rows = "".join(
        "<a:tr>" + "".join(f"<a:tc><a:txBody><a:p>{words(cell)}</a:p></a:txBody></a:tc>" for cell in row) + "</a:tr>"
        for row in [("", "Q1", "Q2"), ("North", "", "7")]
    )
    table = (
        f"<p:graphicFrame><a:graphic><a:graphicData><a:tbl>{rows}</a:tbl></a:graphicData></a:graphic></p:graphicFrame>"
    )
    shapes = shape(words("Load"), "title") + shape(words("10") + words("3", 'baseline="30000"'))
    shapes += shape(words("Hidden shape"), attributes='hidden="1"') + table
    skipped = (shape(words("Hidden slide")), "Hidden notes", 'show="0"')
    note, document = read("a.pptx", pptx((shapes, "Say it slowly.", ""), skipped))
    assert document.text == (
        "## Load\n\n10³\n\n|  | Q1 | Q2 |\n| --- | --- | --- |\n| North |  | 7 |\n\n> Say it slowly."
    )
    assert (document.title, document.source_type) == ("Load", "pptx")
    assert "hidden slides" in note.text


def epub(**more):
    items = {"toc": 'properties="nav"', "two": "", "one": ""}
    manifest = "".join(f'<item id="{id}" href="ch%20{id}.xhtml" {extra}/>' for id, extra in items.items())
    spine = "".join(f'<itemref idref="{id}"/>' for id in ("toc", "one", "two"))
    about = "<title>Runbook</title><creator>Ana</creator><date>2024-03-25</date>"
    parts = {
        "META-INF/container.xml": '<container><rootfile full-path="book/all.opf"/></container>',
        "book/all.opf": f"<package>{about}{manifest}{spine}</package>",
        "book/look.css": ".up { vertical-align: super }",
        "book/ch toc.xhtml": "<p>Contents</p>",
        "book/ch two.xhtml": '<p>Up to 10<span class="up">3</span>.</p>',
        "book/ch one.xhtml": "<html><head><title/></head><body><h1>Größe</h1></body></html>",
    }
    return zipped(parts | more)


def test_epub_chapters_come_in_reading_order(read):
    [document] = read("a.epub", epub())
    assert document.text == "# Größe\n\nUp to 10³."
    assert (document.title, document.author, document.occurred_at.day) == ("Runbook", "Ana", 25)


def test_epub_with_drm_or_cut_short_is_refused(read):
    locked = {"META-INF/encryption.xml": '<encryption><CipherReference URI="book/ch%20one.xhtml"/></encryption>'}
    with pytest.raises(InvalidInput, match="DRM"):
        read("a.epub", epub(**locked))
    with pytest.raises(InvalidInput, match="cut short"):
        read("a.epub", epub()[:400])
