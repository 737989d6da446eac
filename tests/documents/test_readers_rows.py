"""CSV, TSV and JSON Lines: one document a row."""

import csv
import io
import json
import tracemalloc
from datetime import UTC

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
    "fenced": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_read_like_the_clean_one(read, form):
    clean, saved = read(CLEAN), read(SAVED[form])
    assert clean.texts == ["Runs billing-api, mostly\n\nteam: core", "Bye\n\nteam: web"]
    assert (saved.documents, saved.bad) == (clean.documents, {})


@pytest.mark.parametrize("above", ["", "Stock list\n", "Stock;;\n", "Details;;Values\n", "As of;2024-01-01\n"])
def test_without_a_text_column_the_row_is_rendered(read, above):
    rows = read(above + "product;city;amount\nKäse;Zürich;3,5\nTea;;5\n")
    assert rows.texts == ["product: Käse\ncity: Zürich\namount: 3,5", "product: Tea\namount: 5"]
    assert ("line 2 is read as the header" in rows.notes) == bool(above)


@pytest.mark.parametrize("header", ["text", "Feedback"])
def test_one_column_may_hold_commas(read, header):
    rows = read(f"{header}\nFast, cheap, good\nFine\nSlow, sadly\n", text_column=header)
    assert rows.texts == ["Fast, cheap, good", "Fine", "Slow, sadly"]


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


def test_long_and_nested_values_stay_out_of_the_text_with_a_note(read):
    row = {"text": "Hi", "log": "x" * 201, "vector": [0.25] * 99, "user": {"a": 1}, "metadata": {"city": "Porto"}}
    rows = read(json.dumps(row), "t.jsonl")
    assert rows.texts == ["Hi\n\ncity: Porto"]
    assert rows.notes.endswith("not searched: 'log', 'vector', 'user'")


def test_a_wide_row_does_not_drown_its_text(read):
    rows = read(json.dumps({"text": "Hi"} | {f"c{n}": "value " * 20 for n in range(90)}), "t.jsonl")
    assert 1000 < len(rows.texts[0]) < 2500
    assert "'c7' and" in rows.notes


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
