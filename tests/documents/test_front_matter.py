import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everwas_pipelines.front_matter import FrontMatter, read_front_matter


def read(block):
    return read_front_matter(f"---\n{block}\n---\nBody")


YAML = "---\ntitle: Runbook\ndate: 2023-05-07\nurl: https://example.org/r\nauthor: Ops\ntags: [a, b]\nrank: 3\n---\n"
TOML = (
    '+++\ntitle = "Runbook"\ndate = 2023-05-07\nurl = "https://example.org/r"\nauthor = "Ops"\n'
    'tags = ["a", "b"]\nrank = 3\n+++\n'
)


@pytest.mark.parametrize("head", [YAML, TOML, "\ufeff" + YAML])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_fields_are_read(head, newline):
    head = head.replace("\n", newline)
    day = datetime(2023, 5, 7, tzinfo=UTC)
    assert read_front_matter(head + "Body") == FrontMatter(
        "Runbook", day, "https://example.org/r", "Ops", ("a", "b"), {"rank": 3}, len(head)
    )


@pytest.mark.parametrize(
    "text",
    [
        "No front matter",
        "---\nJust a line between rules\n---\n",
        "---\n# A heading\n---\n",
        "---\n\nNote: prose between rules\n\n---\n",
        "---\n- a\n- list\n---\n",
        "---\nQ: one\nA: two\nQ: three\n---\n",
        "---\ntitle: never closed\n",
        "---\nNote: this matters: a lot\n---\n",
        "---\nSummary: it broke: twice\n---\n",
        "---\ntitle: A: B\n\nThe block was never closed.\n\n---\n",
        "---\nSome prose comes first.\ndate: 2024-03-05\n---\n",
        "---\nDate: 2024-03-05\nAna: hi\nBen: hello\nAna: bye\n---\n",
        "---\nana: hi\nben: hello\nana: bye\n---\n",
        "---\n\nstatus: all is well\n\n---\n",
        "---\na: &a [*a]\n---\n",
        "---\na: *missing\n---\n",
        '---\na: "\\UFFFFFFFF"\n---\n',
        "---\na: " + "[" * 1500 + "\n---\n",
        "---\nk0: &k0 [x, x]\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(12)) + "---\n",
        "+++\nnot toml\n+++\n",
        "\n---\ntitle: late\n---\n",
    ],
    ids=lambda text: text[:30],
)
def test_anything_else_stays_in_the_body(text):
    assert read_front_matter(text) == FrontMatter()


@pytest.mark.parametrize(
    ("slip", "title", "metadata"),
    [
        ("title: Postmortem: the March outage", "Postmortem: the March outage", {}),
        ("title: [RFC] Retries", "[RFC] Retries", {}),
        ("title: [broken", "[broken", {}),
        ("title: 'It's down'", "It's down", {}),
        ('title: "Heron" explained', '"Heron" explained', {}),
        ("title: `ledger` notes", "`ledger` notes", {}),
        ("title:Tight", "Tight", {}),
        ("title:\tTabbed", "Tabbed", {}),
        ("title: Old\ntitle: New\ntitle:", "New", {}),
        ("\ntitle: Spaced", "Spaced", {}),
        ("rank: 3\n\ttitle: Indented", "Indented", {"rank": 3}),
        ("owner: @platform\n# a comment\ndraft: true", None, {"owner": "@platform", "draft": True}),
        ("cc:\n- @ana\n- 'ben'", None, {"cc": ["@ana", "ben"]}),
        ('cc: [@ana, "Voss, Mira"]', None, {"cc": ["@ana", "Voss, Mira"]}),
        ("links:\n\ttitle: inner\n\tn: 1", None, {"links": {"title": "inner", "n": 1}}),
        ("summary: it was\nwrapped by hand", None, {"summary": "it was wrapped by hand"}),
        ("a: @b\nnote: |\n  title: no\n  two", None, {"a": "@b", "note": "title: no\ntwo"}),
    ],
)
def test_a_slip_in_yaml_costs_no_field(slip, title, metadata):
    block = f"{slip}\ndate: 2024-03-05\ntags: [ops, db]"
    day = datetime(2024, 3, 5, tzinfo=UTC)
    assert read(block) == FrontMatter(title, day, None, None, ("ops", "db"), metadata, len(block) + 9)


@pytest.mark.parametrize(
    "tags", ["\n\t- a\n\t- b", "\n* a\n* b", " [#a, #b]", " [a, b", " #a #b", " a\ntags: [b, a]", " [\n  a,\n  b\n]"]
)
def test_tags_in_a_block_with_a_slip(tags):
    assert read(f"Title: One: two\ntags:{tags}").tags == ("a", "b")


def test_an_empty_block_is_skipped():
    assert read_front_matter("---\n---\nBody") == FrontMatter(body_start=8)


@pytest.mark.parametrize("title", ["no", "1.10", "007", "true", "2023-05-07", "1e3", "12:30", ".nan"])
def test_a_title_stays_as_written(title):
    assert read(f"title: {title}").title == title


def test_metadata_is_json():
    found = read(
        "country: no\nversion: 1.10\nratio: 1.5\nnan: .nan\nbig: 99999999999999999999\ndraft: true\n"
        'none:\n1: "2"\n'
        'odd: "\\ud800 \\ud83d\\ude00"\nbase: &b {x: 1}\nmore: {<<: *b, y: [2024-01-01]}\nup: [[Home]]\n'
        "password: [REDACTED:password]\nobject: !!python/name:os.getcwd x"
    )
    assert found.metadata == {
        "country": "no",
        "version": "1.10",
        "ratio": 1.5,
        "nan": ".nan",
        "big": "9" * 20,
        "draft": True,
        "none": None,
        "1": "2",
        "odd": "\ufffd 😀",
        "base": {"x": 1},
        "more": {"x": 1, "y": ["2024-01-01"]},
        "up": "[[Home]]",
        "password": "[REDACTED:password]",
        "object": "x",
    }


def test_toml_values_are_json():
    found = read_front_matter("+++\ntitle = 1.10\na = nan\nb = 07:30:00\n[extra]\nc = 0.5\n+++\n")
    assert (found.title, found.metadata) == ("1.10", {"a": "nan", "b": "07:30:00", "extra": {"c": 0.5}})


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("2023-05-07T10:00:00+02:00", "2023-05-07T08:00"),
        ("2023-05-07 10:00:00 +0200", "2023-05-07T08:00"),
        ("2023-05-07 10:00:00 UTC", "2023-05-07T10:00"),
        ("2023-5-7 9:05", "2023-05-07T09:05"),
        ("20230507", "2023-05-07T00:00"),
        ("2023/05/07", "2023-05-07T00:00"),
        ("May 7, 2023", "2023-05-07T00:00"),
        ("Sunday, May 7th 2023, 3:15 pm", "2023-05-07T15:15"),
        ("7. Mai 2023", "2023-05-07T00:00"),
        ("07.05.2023", "2023-05-07T00:00"),
        ("25/12/2023", "2023-12-25T00:00"),
        ("Sun, 07 May 2023 10:00:00 -0500", "2023-05-07T15:00"),
    ],
)
def test_dates(written, expected):
    assert read(f"created: {written}").occurred_at == datetime.fromisoformat(expected + "Z")


@pytest.mark.parametrize(
    "written",
    [
        "05/07/2023",
        "2023-02-30",
        "May 2023",
        "7 May",
        "soon",
        "2023-05-07 10:00 IST",
        "0001-01-01T00:00+05:00",
    ],
)
def test_an_unsure_date_stays_in_metadata(written):
    found = read(f"date: {written}")
    assert (found.occurred_at, found.metadata) == (None, {"date": written})


def test_the_first_readable_date_key_wins_and_the_others_are_kept():
    found = read("pubDate: 2020-01-01\nDate: soon\nCreated: 2021-01-01")
    assert (found.occurred_at.year, found.metadata) == (2021, {"pubDate": "2020-01-01", "Date": "soon"})


@pytest.mark.parametrize(
    ("written", "tags"),
    [
        ("a b", ("a", "b")),
        ("on call, b,", ("on call", "b")),
        ("['#a', a, 0, no, ~]", ("a", "0", "no")),
        ("", ()),
    ],
)
def test_tags(written, tags):
    assert read(f"tags: {written}").tags == tags


def test_values_that_do_not_suit_their_field_are_kept():
    found = read(f"title: {'x' * 2000}\nauthor: [a, b]\ntags: [{{a: b}}]")
    assert (found.title, found.author, found.tags) == (None, None, ())
    assert set(found.metadata) == {"title", "author", "tags"}


PARTS = [
    "title: ",
    "date: ",
    "tags: ",
    "a = ",
    "\n",
    "  ",
    "- ",
    "[",
    "]",
    "{",
    "}",
    "&a ",
    "*a",
    '"',
    "\\ud800",
]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(["---", "+++"]), st.lists(st.sampled_from(PARTS) | st.text(max_size=4), max_size=12))
def test_any_block_gives_json(fence, parts):
    text = f"{fence}\n{''.join(parts)}\n{fence}\nBody"
    found = read_front_matter(text)
    json.dumps([found.title, found.tags, found.metadata], allow_nan=False, ensure_ascii=False).encode()
    assert text[found.body_start :].endswith("Body")
