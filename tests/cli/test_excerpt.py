import pytest

from everwas_services.cli.search import EXCERPT_CHARACTERS, excerpt

FILLER = "The ferry left the harbour. " * 50


def test_a_short_text_is_whole():
    assert excerpt("One.\n\n  Two.", "three") == "One.\n\n  Two."


@pytest.mark.parametrize(
    ("filler", "answer", "query"),
    [
        (FILLER, "Keys are revoked by id.\nRun `revoke ID`.", "How does the ferry harbour revoke a key?"),
        ("Die Fähre hat den Hafen verlassen. ", "Die Rechnungen sind im Keller.", "Wo ist die Rechnung?"),
        ("word ", "the code is ZK299", "zk299"),
        ("| a | b |\n", "| timeout | 120 |", "timeouts"),
        ("船が港を出た。", "請求書は地下にある。", "請求書"),
    ],
    ids=["rare words", "German", "no sentences", "table", "Japanese"],
)
@pytest.mark.parametrize("at_the_end", [False, True])
def test_the_matching_part_is_shown(filler, answer, query, at_the_end):
    shown = excerpt(filler * 200 + answer + ("" if at_the_end else "\n" + filler * 200), query)
    assert answer in shown and len(shown) <= EXCERPT_CHARACTERS + 4
    assert (shown.startswith("… "), shown.endswith(" …")) == (True, not at_the_end)


@pytest.mark.parametrize("text", ["First. " + FILLER, "First" + "x" * 5000], ids=["sentences", "one word"])
def test_with_no_match_the_beginning_is_shown(text):
    shown = excerpt(text, "zeppelin")
    assert shown.startswith("First") and shown.endswith(" …") and len(shown) <= EXCERPT_CHARACTERS + 2


def test_a_passage_on_the_subject_beats_a_passing_mention():
    passage = "To revoke a key, list them first. Then revoke it by id. The key stops working at once."
    assert passage in excerpt(f"Admins revoke keys. {FILLER}{passage} {FILLER}", "How do I revoke a key?")
