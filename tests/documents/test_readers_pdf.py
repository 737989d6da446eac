"""PDFs, from files that the tests build."""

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


def pdf(*pages, info="", trailer="", annotations=""):
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    font = "/Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>"
    font += " /H << /Type /Font /Subtype /Type1 /BaseFont /David /FirstChar 65 /Widths [500 500]"
    font += " /Encoding << /Differences [65 /uni05D0 /uni05D1] >> >>"
    font += " /Z << /Type /Font /Subtype /Type1 /BaseFont /ZapfDingbats >> >>"
    objects = ["<< /Type /Catalog /Pages 2 0 R >>", f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>"]
    objects.append(f"<< {info} >>")
    for n, page in enumerate(pages):
        box = f"/MediaBox [0 0 612 792] /Annots [{annotations}]"
        objects.append(f"<< /Type /Page /Parent 2 0 R {box} /Contents {5 + 2 * n} 0 R /Resources << {font} >> >>")
        objects.append(f"<< /Length {len(page)} >>\nstream\n{page}\nendstream")
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    end = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R /Info 3 0 R {trailer} >>\nstartxref\n{len(body)}\n%%EOF"
    return (body + table + end).encode("cp1252")


def test_paragraphs_are_rejoined_across_lines_and_pages(read):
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


def test_columns_are_read_one_after_the_other(read):
    left = lines("The left column starts a sentence", "that goes on for a while and then")
    right = lines("ends at the top of the right one.", x=320)
    [document] = read("a.pdf", pdf(left + right, info="/Title (Columns)"))
    assert document.title == "Columns"
    assert document.text == (
        "The left column starts a sentence that goes on for a while and then ends at the top of the right one."
    )


def test_keeps_the_hyphen_between_two_words_of_its_own(read):
    [document] = read("a.pdf", pdf(lines("To update the ledger, run the tool named update-", "ledger once.")))
    assert document.text == "To update the ledger, run the tool named update-ledger once."


def test_keeps_a_head_that_differs_on_each_page(read):
    pages = [lines(f"Invoice {number}", y=760) + lines("Paid in full.") for number in (5001, 5002, 5003)]
    [document] = read("a.pdf", pdf(*pages))
    assert all(f"Invoice {number}" in document.text for number in (5001, 5002, 5003))


def test_names_its_scanned_pages(read):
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


def at(x, y, text, size=10):
    return lines(text, x=x, y=y, size=size)


def row(y, *cells):
    return "".join(at(72 + 100 * column, y, text) for column, text in enumerate(cells) if text)


def grid(top, heights, columns):
    """Rules around cells that are 100 points wide."""
    levels = [top - sum(heights[:number]) for number in range(len(heights) + 1)]
    across = [f"70 {y} m {70 + 100 * columns} {y} l S " for y in levels]
    down = [f"{70 + 100 * number} {top} m {70 + 100 * number} {levels[-1]} l S " for number in range(columns + 1)]
    return "".join(across + down)


def text_of(read, *pages, **options):
    return read("a.pdf", pdf(*pages, **options))[-1].text


SPARSE = [("", "Q1", "Q2"), ("North", "", "7"), ("South", "5", ""), ("", "", "9")]
SPARSE_TABLE = "|  | Q1 | Q2 |\n| --- | --- | --- |\n| North |  | 7 |\n| South | 5 |  |\n|  |  | 9 |"


@pytest.mark.parametrize("rules", ["", grid(712, [16] * 4, 3), grid(712, [16, 48], 3)], ids=["none", "all", "header"])
def test_empty_cells_keep_their_columns(read, rules):
    table = "".join(row(700 - 16 * number, *cells) for number, cells in enumerate(SPARSE))
    assert text_of(read, rules + table + at(72, 600, "After.")) == f"{SPARSE_TABLE}\n\nAfter."


def test_a_table_carries_on_over_pages(read):
    first = row(200, *SPARSE[0]) + row(184, *SPARSE[1])
    second = row(700, *SPARSE[0]) + row(684, *SPARSE[2]) + row(668, *SPARSE[3])
    assert text_of(read, first, second) == SPARSE_TABLE


@pytest.mark.parametrize("rules", ["", grid(712, [16, 28, 16], 3)], ids=["none", "all"])
def test_a_wrapped_cell_stays_in_its_row(read, rules):
    page = row(700, "Service", "Owner", "Port") + at(72, 684, "Ledger") + lines("Platform", "Team", x=172, y=684)
    page += at(272, 684, "80") + row(656, "Queue", "", "443")
    assert text_of(read, rules + page).split("\n")[2:] == ["| Ledger | Platform Team | 80 |", "| Queue |  | 443 |"]


def test_a_numbered_list_is_no_table(read):
    items = "".join(at(72, 700 - 14 * n, f"{n}.") + at(100, 700 - 14 * n, "Restart the server.") for n in (1, 2, 3))
    assert text_of(read, items).split("\n\n") == [f"{n}. Restart the server." for n in (1, 2, 3)]


@pytest.mark.parametrize(
    ("drawn", "text"),
    [
        ("(10) Tj /F 7 Tf 4 Ts (3) Tj 0 Ts /F 10 Tf ( rows) Tj", "10³ rows"),
        ("(10) Tj /F 7 Tf 11.2 4 Td (-6) Tj", "10⁻⁶"),
        ("(CO) Tj /F 7 Tf -2 Ts (2) Tj", "CO₂"),
        ("(1) Tj /F 7 Tf 4 Ts (st) Tj", "1st"),
        ("/F 10 Tf (12 ) Tj /H 10 Tf (BAAA) Tj", "אאאב 12"),
        ("(Shown) Tj 3 Tr ( hidden) Tj", "Shown"),
        ("/Z 10 Tf (4) Tj /F 10 Tf ( Done) Tj 0 -12 Td /Z 10 Tf (o) Tj /F 10 Tf ( open) Tj", "✔ Done\n\n☐ open"),
    ],
    ids=["raised", "moved up", "lowered", "ordinal", "right to left", "invisible", "ticks"],
)
def test_formatting_that_has_a_meaning(read, drawn, text):
    assert text_of(read, f"BT /F 10 Tf 72 700 Td {drawn} ET") == text


def test_drawn_checkboxes(read):
    boxes = "72 699 9 9 re S 73 704 m 76 700 l 80 707 l S 72 679 9 9 re S "
    assert text_of(read, boxes + at(86, 700, "Backups") + at(86, 680, "Keys")) == "[x] Backups\n\n[ ] Keys"


def widget(x, y, entries, width=100):
    return f"<< /Subtype /Widget /Rect [{x} {y - 4} {x + width} {y + 12}] {entries} >>"


def test_a_filled_form_keeps_its_values(read):
    labels = at(72, 700, "Name: ________") + at(72, 670, "Team:") + at(90, 640, "Approved") + at(90, 610, "Paid")
    fields = [
        widget(103, 700, "/Parent << /FT /Tx /V <FEFF013000700065006B> >>"),
        widget(150, 670, "/FT /Ch /V (c) /Opt [[(w) (Web)] [(c) (Core)]]"),
        widget(72, 640, "/FT /Btn /V /Yes /AS /Yes", width=12),
        widget(72, 610, "/FT /Btn /V /Off /AS /Off", width=12),
        widget(72, 560, "/FT /Tx /T (f1) /TU (Reason) /V (Moving house)"),
        widget(72, 530, "/FT /Tx /T (pin) /V (1234) /Ff 8192"),
        widget(72, 500, "/FT /Tx /T (score) /V (99) /F 2"),
        "<< /Subtype /FreeText /Rect [72 400 200 416] /Contents (Typed on top) >>",
    ]
    text = text_of(read, labels, annotations=" ".join(fields))
    assert text.split("\n\n") == [
        *("Name: İpek", "Team: Core", "[x] Approved", "[ ] Paid"),
        *("Reason: Moving house", "Typed on top"),
    ]


SCAN = "q 612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q "


@pytest.mark.parametrize("stamp", [at(72, 20, "Scanned by Office 3"), at(200, 400, "RECEIVED 2 May", size=30)])
@pytest.mark.parametrize("pages", [1, 4])
def test_a_stamp_does_not_make_a_scan_readable(read, stamp, pages):
    with pytest.raises(InvalidInput, match="scanned"):
        read("a.pdf", pdf(*[SCAN + stamp] * pages))


def test_a_stamped_scan_among_pages_of_text_is_named(read):
    note, document = read("a.pdf", pdf(lines("Cover letter."), SCAN + at(72, 20, "Scanned by Office 3")))
    assert note.text.endswith("left out: 2")
    assert document.text == "Cover letter."


def test_text_over_a_picture_is_read_if_it_is_ocr_or_slides(read):
    [document] = read("a.pdf", pdf(SCAN + "3 Tr " + lines("Paid in full.")))
    assert document.text == "Paid in full."
    slides = [SCAN + lines(title) for title in ("Goals.", "Risks.", "Dates.")]
    assert text_of(read, *slides) == "Goals.\n\nRisks.\n\nDates."


def test_one_page_of_text_on_a_picture_is_read_with_its_margins(read):
    body = lines("Your lease on the Leeds office ends in March, so please return the keys.")
    note, document = read("a.pdf", pdf(SCAN + body + at(72, 20, "Call reception.")))
    assert "return the keys" in document.text and "Call reception." in document.text
    assert "OCR" in note.text
    with pytest.raises(InvalidInput, match="scanned"):
        read("a.pdf", pdf(SCAN + body, SCAN + body))


def test_a_form_on_a_scan_keeps_its_values(read):
    note, document = read("a.pdf", pdf(SCAN, annotations=widget(72, 560, "/FT /Tx /T (Name) /V (Ana)")))
    assert document.text == "Name: Ana"
    assert "scanned" in note.text
