from collections import namedtuple

import pytest

from everwas_pipelines.names import NameMatcher, NameSet, key_head, name_key, subject_of_title

Named = namedtuple("Named", "key name")
NAMES = ["Oman", "Ada", "Ada Brandt", "Music", "billing-api", "C++", "The Who", "Zoë", "Sea of glass"]
KNOWN = NameSet(Named(name_key(name), name) for name in NAMES)


@pytest.mark.parametrize(
    ("a", "b"), [("Zoë", "ZOE"), ("billing-api", "Billing API"), ("the Halden Group", "Halden Group")]
)
def test_spellings_of_one_name_share_a_key(a, b):
    assert name_key(a) == name_key(b) != ""


def test_a_name_that_folds_to_more_than_an_index_holds_has_no_key():
    assert name_key("\ufdfa" * 200) == "" != name_key("\ufdfa")


def test_names_that_look_alike_do_not():
    names = ["C", "C++", "C#", "Node 18", "Node 19", "v1.10", "v11.0", "Who", "The Who", "Jon", "John"]
    assert len(set(map(name_key, names))) == len(names)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Romana flew to Oman.", ["Oman"]),
        ("Ada Brandt likes music.", ["Ada Brandt"]),
        ("Ask Ada Lindqvist.", []),
        ("It is Zoe's billing-api, in C++.", ["Zoë", "billing-api", "C++"]),
        ("We retired billing-api-v2 and old-billing-api.", []),
        ("He read Sea of Glass by the sea of glass.", ["Sea of glass"]),
    ],
)
def test_a_text_mentions_only_what_it_uses_as_a_name(text, expected):
    found = NameMatcher(text).mentions(KNOWN)
    assert [each.name for each in found] == expected
    assert {key_head(each.key) for each in found} <= NameMatcher(text).heads()


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("What music does Ada Brandt like?", ["Ada Brandt"]),
        ("where is oman", ["Oman"]),
        ("Is the sea of glass by The Who?", ["Sea of glass", "The Who"]),
        ("the who and the why", []),
    ],
)
def test_a_query_may_be_careless_with_case(query, expected):
    assert [each.named.name for each in NameMatcher(query).names_in_query(KNOWN)] == expected


def test_names_can_be_taken_out():
    text = NameMatcher("What is Ada's view of Zoë?")
    assert text.without(text.names_in_query(KNOWN)) == "What is view of ?"


def test_a_titles_qualifier_is_not_part_of_its_subject():
    assert [subject_of_title(title) for title in ("Mercury (planet)", "(untitled)")] == ["Mercury", "(untitled)"]
