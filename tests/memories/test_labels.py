import pytest

from everwas_pipelines.labels import differing_keys, merge_metadata, parties_differ, read_labels, select_labels
from everwas_pipelines.statements import case_differs, corrects_case


def both(one, other):
    return [read_labels(each, {}) if isinstance(each, list) else read_labels([], each) for each in (one, other)]


@pytest.mark.parametrize(
    ("one", "other", "party"),
    [
        ({"user_id": "ana"}, {"user_id": "ben"}, True),
        ({"userId": 1}, {"user_id": 2}, True),
        ({"userid": 1}, {"userid": 2}, True),
        ({"source_user": "ana"}, {"source_user": "ben"}, True),
        ({"account": {"id": 1}}, {"account": {"id": 2}}, True),
        (["tenant:north", "crm"], ["tenant:south", "crm"], True),
        (["user:ana"], {"user": "ben"}, True),
        ({"users": ["ana"]}, {"users": ["ana", "ben"]}, False),
        ({"env": "staging"}, {"env": "production"}, False),
        ({"kunde": "a"}, {"kunde": "b"}, False),
        ({"time_zone": "CET"}, {"time_zone": "EST"}, False),
        ({"runs_on": "linux"}, {"runs_on": "windows"}, False),
        ({"product_line": "boots"}, {"product_line": "hats"}, False),
        (["project:oak"], ["project:elm"], False),
    ],
)
def test_one_key_with_two_values_sets_records_apart(one, other, party):
    assert differing_keys(*both(one, other))
    assert parties_differ(*both(one, other)) == party


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (["imported"], ["typed"]),
        (["https://a.example"], ["https://b.example"]),
        (["session:1", "source:mail"], ["session:2", "source:chat"]),
        ({"user_id": "ana"}, {}),
        ({"user_id": "ana"}, {"user_id": None}),
        ({"user_id": 7}, {"user_id": "7"}),
        ({"user_id": "ana", "run_id": 1}, {"user_id": "ana", "run_id": 2}),
        ({"context": {"sessionId": 1}}, {"context": {"sessionId": 2}}),
        ({"user_session_id": 1, "createdAt": 5}, {"user_session_id": 2, "createdAt": 6}),
        ({"date_added": "2025-01-01", "last_seen": 5}, {"date_added": "2025-02-01", "last_seen": 6}),
        ({"source": {"app": "mail"}, "time_unix": 5}, {"source": {"app": "chat"}, "time_unix": 6}),
        ({"execution_id": "a", "line": 4}, {"execution_id": "b", "line": 9}),
        ({"zeit": "2025-01-01T10:00:00Z"}, {"zeit": "2025-02-01T10:00:00Z"}),
    ],
)
def test_plain_tags_and_provenance_do_not(one, other):
    assert not differing_keys(*both(one, other))


def test_joined_metadata_keeps_every_value_of_a_label():
    several = [{"user": "ana", "run": 1, "env": "a"}, {"user": ["ben", "ana"], "run": 2, "env": "a", "plan": "pro"}]
    assert merge_metadata(several) == {"user": ["ana", "ben"], "run": 1, "env": "a", "plan": "pro"}


def test_the_labels_are_picked_out_as_they_were_given():
    given = ["crm", "env:test", "run:4"], {"userId": 7, "session_id": "a", "plan": "pro"}
    assert select_labels(*given) == (["env:test"], {"userId": 7, "plan": "pro"})
    assert select_labels(*given, parties=True) == ([], {"userId": 7})


@pytest.mark.parametrize(
    ("older", "newer", "corrected"),
    [
        ("The disk writes 80 Gb a day.", "The disk writes 80 GB a day.", True),
        ("The panel gives 5 MW.", "the panel gives 5 mw", True),
        ("Set db_host first.", "Set DB_HOST first.", True),
        ("db_host must be set.", "Db_host must be set.", True),
        ("Copy it with -r.", "Copy it with -R.", True),
        ("The table is users.", "The table is Users.", True),
        ("the level is INFO", "the level is info", True),
        ("the ferry is late", "The ferry is late.", False),
        ("It is late. we wait.", "It is late. We wait.", False),
        ("Ana runs MySQL in Oslo.", "ana runs mysql in oslo", False),
        ("Ana has 3 cats.", "ANA HAS 3 CATS", False),
    ],
)
def test_a_change_of_case_is_a_correction_unless_it_is_only_typing(older, newer, corrected):
    assert corrects_case(older, newer) == corrected


def test_in_other_words_only_units_and_identifiers_count():
    assert case_differs("The line gives 40 Mb/s.", "We get 40 MB/s on the line.")
    assert case_differs("The field is userId.", "Its name is userID.")
    assert not case_differs("Billing-api uses Postgres.", "We run billing-api on postgres.")
