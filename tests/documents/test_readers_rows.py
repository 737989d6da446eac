"""CSV, JSON, JSON Lines and workbooks: one document a row."""

import csv
import io
import json
import tracemalloc
import zipfile
from datetime import UTC, date, datetime

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from everwas import InvalidInput
from everwas.models.documents import DocumentInput
from everwas_pipelines.readers.files import read_file
from everwas_pipelines.readers.results import BadRow, Note, RowOptions
from everwas_pipelines.redaction import redact

CLEAN = 'id,title,text,date,team\n1,Café,"Runs billing-api, mostly",2024-03-25,core\n2,Two,Bye,2024-02-01,web\n'
SEMICOLONS = "id;title;text;date;team\n1;Café;Runs billing-api, mostly;25.03.2024;core\n2;Two;Bye;01.02.2024;web\n"


class Results:
    def __init__(self, results):
        self.documents = [each for each in results if isinstance(each, DocumentInput)]
        self.bad = {each.line: each.cause for each in results if isinstance(each, BadRow)}
        self.notes = " ".join(each.text for each in results if isinstance(each, Note))
        self.texts = [each.text for each in self.documents]
        self.ids = [each.source_id for each in self.documents]
        self.dates = [each.occurred_at and each.occurred_at.astimezone(UTC).isoformat()[:16] for each in self.documents]


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Results(list(read_file(tmp_path / name, name, RowOptions(**options))))

    return read


def test_usual_columns_fill_fields_and_the_rest_is_metadata(read):
    header = " ID ,Subject, BODY,Created At,Link,Labels,Author,Team\n"
    [row] = read(header + '7,Hi,Text,2024-03-25,https://example.org,"a; b",bot,core\n').documents
    assert row.model_dump(mode="json", exclude_none=True) == {
        "source_id": "t.csv#7",
        "title": "Hi",
        "text": "Text\n\nAuthor: bot\nLabels: a, b\nTeam: core",
        "occurred_at": "2024-03-25T00:00:00Z",
        "url": "https://example.org",
        "source_type": "csv",
        "author": "bot",
        "tags": ["a", "b"],
        "metadata": {"Team": "core"},
    }


SAVED = {
    "semicolons": SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "windows": SEMICOLONS.replace("\n", "\r\n").encode("cp1252"),
    "excel unicode": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "pipes": SEMICOLONS.replace(";", "|"),
    "bom": "\ufeff" + CLEAN,
    "title": "Tickets, March\n\n" + CLEAN,
    "padded title": "Tickets;;;;\nDate:;2024-04-01;;;\n;;;;\n" + SEMICOLONS,
    "title that is a usual name": "Summary\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("core\n", "core\n\n,,,,\n") + ",,,,\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "padded cells": CLEAN.replace(',"', ', "').replace('",', '" , '),
    "repeated header": CLEAN.replace("core\n", "core\nid,title,text,date,team\n"),
    "row numbers": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "grouped columns": "Ticket,Ticket,Ticket,When,Who\n" + CLEAN,
    "title with a comma": "Tickets, March\n" + SEMICOLONS,
    "fenced": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_read_like_the_clean_one(read, form):
    clean, saved = read(CLEAN), read(SAVED[form])
    assert clean.texts == ["Runs billing-api, mostly\n\nteam: core", "Bye\n\nteam: web"]
    assert (saved.documents, saved.bad) == (clean.documents, {})


@pytest.mark.parametrize(
    "above", ["", "Stock list\n", "Summary\n", "Author;Ana\n", "Stock;;\n", "Details;;Values\n", "As of;2024-01-01\n"]
)
def test_without_a_text_column_the_row_is_rendered(read, above):
    rows = read(above + "product;city;amount\nKäse;Zürich;3,5\nTea;;5\n")
    assert rows.texts == ["product: Käse\ncity: Zürich\namount: 3,5", "product: Tea\namount: 5"]
    assert ("line 2 is read as the header" in rows.notes) == bool(above)


@pytest.mark.parametrize("header", ["text", "Feedback"])
def test_one_column_may_hold_commas(read, header):
    rows = read(f"{header}\nFast, cheap, good\nFine\nSlow, sadly\n", text_column=header)
    assert rows.texts == ["Fast, cheap, good", "Fine", "Slow, sadly"]


def test_one_column_may_hold_a_comma_now_and_then(read):
    rows = read("Feedback\nFine\nGood\nLate\nGreat\nSlow, sadly\n")
    assert (rows.texts[-1], rows.bad) == ("Feedback: Slow, sadly", {})


def test_columns_with_one_name_or_none_are_kept(read):
    [row] = read("text,size,size,\nx,1,2,3\n").documents
    assert row.metadata == {"size": "1", "size 3": "2", "column 4": "3"}


def test_other_columns_follow_a_text_column_that_was_not_named(read):
    table = "id,subject,body,customer,city,date,fax\nT-7,Late,It never came.,Mira Voss,Porto,2024-03-25,n/a\n"
    rows = read(table)
    assert rows.texts == ["It never came.\n\nid: T-7\ncustomer: Mira Voss\ncity: Porto"]
    assert rows.documents[0].metadata == {"customer": "Mira Voss", "city": "Porto", "fax": "n/a"}
    assert rows.notes == (
        "the text is the column 'body', followed by 'id', 'customer', 'city'; to choose it, pass --text-column"
    )
    named = read(table, text_column="body")
    assert (named.texts, named.notes) == (["It never came."], "")


def test_long_and_nested_values_are_in_the_text_and_vectors_are_not(read):
    answer = "Rinse the filter.\n" + "Then dry it. " * 30 + "Done."
    row = {"text": "Hi", "answer": answer, "vector": [0.25] * 99, "replies": [{"by": "Ana"}], "metadata": {"n": 2}}
    rows = read(json.dumps(row), "t.jsonl")
    assert rows.texts == [f"Hi\n\nn: 2\nreplies.by: Ana\n\nanswer: {answer}"]
    assert rows.documents[0].metadata["answer"] == answer
    assert rows.notes.endswith("not searched: 'vector'")


@pytest.mark.parametrize("column", ["answer", "summary", "link", "key"])
@pytest.mark.parametrize("text", ["Hi", ""])
def test_no_column_goes_unsearched(read, column, text):
    words = "word " * (240 if column == "summary" else 100) + "zeppelin"
    assert "zeppelin" in read(f"text,{column}\n{text},{words}\n").texts[0]


def test_a_wide_row_or_a_huge_cell_is_searched_whole(read):
    rows = read(json.dumps({"text": "Hi"} | {f"c{n}": "value " * 20 for n in range(90)}), "t.jsonl")
    assert rows.texts[0].startswith("Hi\n") and "c89: value" in rows.texts[0]
    assert "'c7' and" in rows.notes
    [row] = read("text,team,log\nHi,core," + "line " * 20_000 + "end").documents
    assert row.text.endswith("line end") and row.metadata == {"team": "core"}


@pytest.mark.parametrize("text", [{"text": "Hi"}, {}])
def test_nested_secrets_do_not_reach_the_text(read, text):
    nested = {"db": {"password": "sesame"}, "env": [{"name": "DB_PASSWORD", "value": "walrus"}], "host": "heron"}
    row = text | {"config": nested}
    for name in ("t.jsonl", "t.json"):
        [stored] = read(json.dumps(row), name).texts
        assert "heron" in stored and "sesame" not in stored and "walrus" not in stored


@pytest.mark.parametrize(
    ("table", "first"),
    [
        (",sales\nnorth,12\nsouth,15\n", "column 1: north\nsales: 12"),
        ('"","sales"\n"1",12\n"2",15\n', "sales: 12"),
        (",sales\n0,12\n1,15\n", "sales: 12"),
        (",sales\n2023,12\n2024,15\n", "column 1: 2023\nsales: 12"),
        (",owner\nnorth,Ana\nsouth,Ben\n", "column 1: north\nowner: Ana"),
        (";2023;2024\nnorth;1;2\nsouth;3;4\n", "column 1: north\n2023: 1\n2024: 2"),
        (",2023,2024\nnorth,up,down\nsouth,up,up\n", "column 1: north\n2023: up\n2024: down"),
        (",,owner\nnorth,a,Ana\nnorth,b,Ben\n", "column 1: north\ncolumn 2: a\nowner: Ana"),
        (",,sales\nnorth,Q1,12\nnorth,Q2,15\n", "column 1: north\ncolumn 2: Q1\nsales: 12"),
        ("Sales by region\n\n,sales\nnorth,12\nsouth,15\n", "column 1: north\nsales: 12"),
    ],
)
def test_a_header_may_leave_its_first_columns_unnamed(read, table, first):
    rows = read(table)
    assert (rows.texts[0], len(rows.texts)) == (first, 2)


def test_a_row_with_no_id_keeps_the_name_that_it_was_stored_under(read):
    assert read("text,team\na,x\n").ids == ["t.csv#297a1d52ddee9618"]


def test_a_password_column_does_not_reach_the_stored_text(read):
    assert read("text,user,password\nHi,ana,sesame\n").texts == ["Hi\n\nuser: ana"]
    rows = read("user,password\nana,sesame\n")
    assert redact(rows.texts[0])[0] == 'user: ana\npassword: "[REDACTED:password]"'
    assert "all its columns as its text" in rows.notes


def test_named_columns(read):
    table = "sku,answer,text\nA1,Yes,other\n,No,more\n"
    rows = read(table, text_column="Answer", id_column="SKU")
    assert (rows.ids, rows.texts, rows.documents[0].metadata) == (["t.csv#A1"], ["Yes"], {"text": "other"})
    assert rows.bad == {3: "no id in the column 'SKU'"}
    with pytest.raises(InvalidInput, match="no column 'anser' for --text-column, only sku, answer, text"):
        read(table, text_column="anser")


def test_ids_survive_inserting_and_reordering_and_differ_between_files(read):
    before = read("text,team\na,x\nb,y\na,y\n")
    after = read("Team;Text\nz;new\ny;a\ny;b\nx;a\n")
    assert len(set(before.ids)) == 3
    assert after.ids[:0:-1] == before.ids
    assert not set(read("text,team\na,x\n", "other.csv").ids) & set(before.ids)


def test_bad_rows_are_named_by_line_and_the_rest_go_on(read):
    rows = read('id,text\n1,"two\nlines"\n2,a,b\n3,"unclosed\n4,"fine"\n1,again\n5,\n4,fine\n6,5" nails\n')
    assert rows.texts == ["two\nlines", "fine", '5" nails']
    assert list(rows.bad) == [4, 5, 7, 8]
    for line, cause in {4: "3 cells", 5: "quote", 7: "line 2 has the id '1'", 8: "no text"}.items():
        assert cause in rows.bad[line]
    assert "stored once" in rows.notes


def test_long_cells_and_bare_quotes(read):
    assert read("id,text\n1," + "x" * 200_000).texts == ["x" * 200_000]
    assert read('id\ttext\n1\t"Quoted" words\n2\tmore\n', "t.tsv").texts == ['"Quoted" words', "more"]
    assert read('id,text\n1,"say \\"hi\\", then go"\n').texts == ['say "hi", then go']


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2024-03-25T10:30:00+01:00", "2024-03-25T09:30"),
        ("25/03/2024 10:30", "2024-03-25T10:30"),
        ("3/25/24 1:30 PM", "2024-03-25T13:30"),
        ("03/03/2024", "2024-03-03T00:00"),
        ("2024/03/05", "2024-03-05T00:00"),
        ("5-Mar-24", "2024-03-05T00:00"),
        ("05/Mar/24 2:30 PM", "2024-03-05T14:30"),
        ("25. März 2024", "2024-03-25T00:00"),
        ("Mon Mar 25 2024 10:30:00 GMT+0100 (Central European Time)", "2024-03-25T09:30"),
        ("1711362600", "2024-03-25T10:30"),
        ("1711362600000", "2024-03-25T10:30"),
        ("45376.4375", "2024-03-25T10:30"),
        ("n/a", None),
    ],
)
def test_dates(read, value, expected):
    rows = read(f"text;date\nx;{value}\n", text_column="text")
    assert (rows.dates, rows.notes) == ([expected], "")


def test_an_ambiguous_date_is_never_guessed_silently(read):
    table = "text,date\nx,01/02/2024\n"
    assert read(table).bad == {2: "the date '01/02/2024' is ambiguous; pass --date-order dmy or --date-order mdy"}
    assert read(table, date_order="dmy").dates == ["2024-02-01T00:00"]
    assert read(table, date_order="mdy").dates == ["2024-01-02T00:00"]
    assert read(table + "y,03/25/2024\n").dates == ["2024-01-02T00:00", "2024-03-25T00:00"]
    assert list(read(table + "y,03/25/2024\nz,25/03/2024\n").bad) == [2]
    dotted = read(table.replace("/", "."))
    assert dotted.dates == ["2024-02-01T00:00"] and "day first" in dotted.notes


@pytest.mark.parametrize("value", ["soon", "March 2024", "31/02/2024"])
def test_what_is_no_date_is_kept_and_noted(read, value):
    rows = read(f"text,date\nx,{value}\n")
    assert (rows.dates, rows.documents[0].metadata) == ([None], {"date": value})
    assert f"{value!r} on line 2" in rows.notes


@pytest.mark.parametrize("above", ["Sales report,March 2024\n\n", "Account:,12345\nPeriod:,March\n"])
def test_remarks_as_wide_as_the_table_are_no_header(read, above):
    rows = read(above + "region,sales\nnorth,12\nsouth,15\n", "t.csv")
    assert rows.texts == ["region: north\nsales: 12", "region: south\nsales: 15"]
    assert "line 3 is read as the header" in rows.notes


@pytest.mark.parametrize("newline", ["\n", "\n\n"])
def test_a_doubtful_header_stays_and_is_named(read, newline):
    rows = read(newline.join(["pupil,score", "Ann,absent", "Bob,3", "Cy,4"]), "t.csv")
    assert rows.texts[0] == "pupil: Ann\nscore: absent"
    assert "'pupil', 'score'" in rows.notes


def test_jsonl(read):
    lines = [
        '{"ID": 1, "Content": "a\\r\\nb", "tags": ["x", {"name": "y"}], "metadata": {"n": 2}, "score": NaN}',
        "",
        '{"id": 2, "text": "cut',
        "[1]",
        '{"id": 3, "text": "half \\ud83d, whole \\ud83d\\ude00\u2028on"}',
        '{"id": 4, "question": "Why?", "votes": [1, 2]}',
        '{"id": 5, "text": "x", "author": "' + "a" * 300 + '"}',
        '{"a":' * 5000 + "1" + "}" * 5000,
    ]
    rows = read("\n".join(lines), "t.jsonl")
    assert rows.texts[1:] == ["half \ufffd, whole 😀\u2028on", "id: 4\nquestion: Why?\nvotes: [1, 2]"]
    assert rows.texts[0] == "a\nb\n\ntags: x, y\nn: 2"
    assert (rows.documents[0].tags, rows.documents[0].metadata) == (["x", "y"], {"n": 2})
    assert list(rows.bad) == [3, 4, 7, 8]
    assert "not valid JSON" in rows.bad[3] and rows.bad[7].startswith("author:")


@pytest.mark.parametrize("value", [[{"text": "a"}], {"text": "a"}])
def test_json_is_not_mistaken_for_jsonl(read, value):
    with pytest.raises(InvalidInput, match="not JSON Lines"):
        read(json.dumps(value, indent=2), "t.jsonl")


ITEMS = [{"id": 1, "text": "Café"}, {"id": 2, "text": "Bye"}]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ITEMS, indent=2),
        json.dumps({"count": 2, "items": ITEMS}),
        json.dumps({"data": {"items": ITEMS}}).encode("utf-16"),
        "\n".join(map(json.dumps, ITEMS)),
    ],
    ids=["array", "wrapped", "wrapped twice", "lines"],
)
def test_json_rows(read, content):
    rows = read(content, "t.json")
    assert (rows.ids, rows.texts, rows.bad) == (["t.json#1", "t.json#2"], ["Café", "Bye"], {})


def test_words_beside_json_rows_are_a_document_too(read):
    assert "left out: 'count'" in read(json.dumps({"count": 2, "items": ITEMS}), "t.json").notes
    rows = read(json.dumps({"about": "Our greetings", "items": ITEMS}), "t.json")
    assert (rows.ids[-1], rows.texts[-1]) == ("t.json", "about: Our greetings")


@pytest.mark.parametrize(
    ("value", "title", "text"),
    [
        ({"name": "shop", "db": {"host": "Zürich\nWest"}}, "shop", "name: shop\ndb.host: Zürich\nWest"),
        ({"a": [{"x": 1}], "b": [{"y": 2}]}, "t", "a.x: 1\nb.y: 2"),
        (["tea", "milk"], "t", "tea, milk"),
        ("Just words", "t", "Just words"),
    ],
)
def test_other_json_is_one_document(read, value, title, text):
    [found] = read(json.dumps(value), "t.json").documents
    assert (found.source_id, found.title, found.text) == ("t.json", title, text)


def test_bad_json_is_named_by_its_place(read):
    assert list(read(json.dumps([*ITEMS, 7]), "t.json").bad) == [3]
    with pytest.raises(InvalidInput, match=r"not valid JSON .* line 2, column 3"):
        read('[{"a": 1},\n  oops]', "t.json")
    with pytest.raises(InvalidInput, match="nested too deeply"):
        read("[" * 5000 + "]" * 5000, "t.json")


def workbook(sheets, merged=(), hidden=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    for cells in merged:
        book.worksheets[0].merge_cells(cells)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


def test_a_sheet_reads_like_its_csv(read):
    table = [
        [None, "Tickets, March"],
        [],
        [None, "id", "title", "text", "date", "team"],
        [None, 1, "Café", "Runs billing-api, mostly", date(2024, 3, 25), "core"],
        [None, 2, "Two", "Bye", date(2024, 2, 1), "web"],
    ]
    rows = read(workbook({"Tickets": table}, merged=["B1:F1"]), "t.xlsx")
    assert (rows.ids, rows.texts, rows.dates) == (["t.xlsx#1", "t.xlsx#2"], read(CLEAN).texts, read(CLEAN).dates)
    assert "sheet 'Tickets', row 3 is read as the header" in rows.notes


def test_every_visible_sheet_is_read(read):
    sheets = {
        "Porto": [["id", "date", "share", "open"], [1, datetime(2024, 2, 1, 9, 30), 0.1 + 0.2, True]],  # noqa: DTZ001
        "Empty": [],
        "Lisbon": [["id", "text"], [1, "Closed"], [1, "Open"]],
        "Remark": [["Ask Ana before you change these figures."]],
        "Old": [["text"], ["Stale"]],
    }
    rows = read(workbook(sheets, hidden=["Old"]), "t.xlsx")
    assert (rows.ids[:2], rows.dates[0]) == (["t.xlsx#1", "t.xlsx#Lisbon!1"], "2024-02-01T09:30")
    assert rows.texts == [
        "id: 1\ndate: 2024-02-01 09:30:00\nshare: 0.3\nopen: TRUE\nsheet: Porto",
        "Closed\n\nsheet: Lisbon",
        "Ask Ana before you change these figures.\n\nsheet: Remark",
    ]
    assert "sheet 'Lisbon', row 2 has the id '1'" in rows.bad[3]
    assert "hidden sheets are left out: 'Old'" in rows.notes


def test_merged_cells_hold_for_each_row_and_column(read):
    table = [["Region", "City", "Q1", None], [None, None, "Jan", "Feb"], ["North", "Porto", 1, 2], [None, "Braga", 3]]
    rows = read(workbook({"Sales": table}, merged=["A1:A2", "B1:B2", "C1:D1", "A3:A4", "C4:D4"]), "t.xlsx")
    assert rows.texts == [
        "Region: North\nCity: Porto\nQ1 Jan: 1\nQ1 Feb: 2",
        "Region: North\nCity: Braga\nQ1 Jan: 3\nQ1 Feb: 3",
    ]
    one_row = workbook({"People": [["Name", None, "City"], ["Ana", "Voss", "Porto"]]}, merged=["A1:B1"])
    assert read(one_row, "t.xlsx").texts == ["Name: Ana\nName 2: Voss\nCity: Porto"]


def test_a_formula_is_its_saved_value(read):
    unsolved = workbook({"Sums": [["item", "total"], ["tea", "=6*7"]]})
    assert "formulas were saved without their values" in read(unsolved, "t.xlsx").notes
    solved = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(unsolved)) as source, zipfile.ZipFile(solved, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"<v></v>", b"<v>42</v>"))
    rows = read(solved.getvalue(), "t.xlsx")
    assert rows.texts == ["item: tea\ntotal: 42"] and "formulas" not in rows.notes


def test_opendocument(read):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{cell.format(each)}</table:table-row>" for each in ("text", "Café"))
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<body><table:table table:name="One">{rows}</table:table></body>')
    assert read(saved.getvalue(), "t.ods").texts == ["Café"]


def test_what_is_no_workbook_is_refused(read):
    with pytest.raises(InvalidInput, match="not a workbook"):
        read(CLEAN, "t.xlsx")


def test_rows_are_streamed(tmp_path):
    path = tmp_path / "big.jsonl"
    path.write_text("".join(json.dumps({"id": n, "text": "word " * 4000}) + "\n" for n in range(500)))
    next(read_file(path, path.name))
    tracemalloc.start()
    try:
        assert sum(isinstance(each, DocumentInput) for each in read_file(path, path.name)) == 500
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 10
    finally:
        tracemalloc.stop()


CELLS = st.text("ab é,;|\t\"'\n", min_size=1, max_size=12).filter(str.strip)


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(CELLS, min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_wrote_comes_back(read, texts, delimiter):
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([("id", "text"), *enumerate(texts)])
    assert read(table.getvalue()).texts == [text.strip() for text in texts]
