"""PDF and DOCX, from files that the tests build."""

import io
import zipfile

import pytest

from everwas import InvalidInput
from everwas_pipelines.readers.files import read_file

PICTURE = "q 200 0 0 200 50 50 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content)
        return list(read_file(tmp_path / name, name))

    return read


def lines(*texts, x=72, y=700, size=10):
    return f"BT /F {size} Tf {size * 1.2} TL {x} {y} Td " + " ".join(f"({text}) Tj T*" for text in texts) + " ET "


def pdf(*pages, info="", trailer=""):
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    font = "/Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >> >>"
    objects = ["<< /Type /Catalog /Pages 2 0 R >>", f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>"]
    objects.append(f"<< {info} >>")
    for n, page in enumerate(pages):
        box = "/MediaBox [0 0 612 792]"
        objects.append(f"<< /Type /Page /Parent 2 0 R {box} /Contents {5 + 2 * n} 0 R /Resources << {font} >> >>")
        objects.append(f"<< /Length {len(page)} >>\nstream\n{page}\nendstream")
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    end = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R /Info 3 0 R {trailer} >>\nstartxref\n{len(body)}\n%%EOF"
    return (body + table + end).encode("cp1252")


def test_pdf_paragraphs_are_rejoined_across_lines_and_pages(read):
    first = lines("Payments handbook", y=760, size=8) + lines("Billing", y=700, size=18)
    first += lines(
        "Each invoice is written by the billing-api service and then re-",
        "conciled with the ledger. Nobody but the platform team calls billing-",
        "api directly.",
        y=670,
    )
    first += lines("• Refunds take a day.", "• Fees are monthly.", y=620)
    first += lines("When the ledger is down, the invoices wait in a queue until it", y=590) + lines("1", y=40)
    second = lines("Payments handbook", y=760, size=8) + lines("comes back.") + lines("2", y=40)
    second += lines("Team", y=660) + lines("Port", x=300, y=660) + lines("core", y=648) + lines("80", x=300, y=648)
    info = "/Title (Microsoft Word - x.doc) /CreationDate (D:20240325103000+01'00')"
    [document] = read("a.PDF", pdf(first, second, info=info))
    assert document.text.split("\n\n") == [
        "# Billing",
        "Each invoice is written by the billing-api service and then reconciled with the ledger. "
        "Nobody but the platform team calls billing-api directly.",
        "- Refunds take a day.",
        "- Fees are monthly.",
        "When the ledger is down, the invoices wait in a queue until it comes back.",
        "| Team | Port |\n| --- | --- |\n| core | 80 |",
        "Payments handbook",
    ]
    assert (document.title, document.source_type) == ("Billing", "pdf")
    assert document.occurred_at.isoformat() == "2024-03-25T10:30:00+01:00"


def test_pdf_columns_are_read_one_after_the_other(read):
    left = lines("The left column starts a sentence", "that goes on for a while and then")
    right = lines("ends at the top of the right one.", x=320)
    [document] = read("a.pdf", pdf(left + right, info="/Title (Columns)"))
    assert document.title == "Columns"
    assert document.text == (
        "The left column starts a sentence that goes on for a while and then ends at the top of the right one."
    )


def test_pdf_keeps_the_hyphen_between_two_words_of_its_own(read):
    [document] = read("a.pdf", pdf(lines("To update the ledger, run the tool named update-", "ledger once.")))
    assert document.text == "To update the ledger, run the tool named update-ledger once."


def test_pdf_keeps_a_head_that_differs_on_each_page(read):
    pages = [lines(f"Invoice {number}", y=760) + lines("Paid in full.") for number in (5001, 5002, 5003)]
    [document] = read("a.pdf", pdf(*pages))
    assert all(f"Invoice {number}" in document.text for number in (5001, 5002, 5003))


def test_pdf_names_its_scanned_pages(read):
    note, document = read("a.pdf", pdf(lines("Cover letter."), PICTURE))
    assert (document.text, document.title) == ("Cover letter.", "a")
    assert note.text.endswith("left out: 2")


LOCK = f"/ID [<00> <00>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'ab' * 32}> /U <{'cd' * 32}> >>"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pdf(PICTURE), "scanned"),
        (pdf(lines("Secret."), trailer=LOCK), "encrypted"),
        (pdf(lines("Cut short."))[:200], "damaged"),
        (b"<html>Not found</html>", "not a PDF"),
        (b"", "empty"),
    ],
    ids=range(5),
)
def test_unreadable_pdf(read, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        read("a.pdf", content)


SCHEMAS = "http://schemas.openxmlformats.org"
RELATIONS = f"{SCHEMAS}/officeDocument/2006/relationships"
SPACES = f'xmlns:w="{SCHEMAS}/wordprocessingml/2006/main" xmlns:r="{RELATIONS}"'


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(content, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{content}</w:p>"


def zipped(parts):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def docx(body, core=""):
    return zipped(
        {
            "word/document.xml": f"<w:document {SPACES}><w:body>{body}</w:body></w:document>",
            "word/styles.xml": f'<w:styles {SPACES}><w:style w:type="paragraph" w:styleId="berschrift1">'
            '<w:name w:val="heading 1"/></w:style></w:styles>',
            "word/numbering.xml": f'<w:numbering {SPACES}><w:abstractNum w:abstractNumId="0"><w:lvl w:ilvl="0">'
            '<w:numFmt w:val="bullet"/></w:lvl></w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/>'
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
