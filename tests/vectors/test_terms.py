import zlib

import pytest

from everwas_vectors.terms import bm25_weights, count_terms, query_terms


def matched(query, text):
    stored = count_terms(text)
    return [max((weight for term, weight in word.items() if term in stored), default=0) for word in query_terms(query)]


@pytest.mark.parametrize(
    ("query", "text", "expected"),
    [
        ("Who was painting the boats?", "She painted a boat.", [1, 1]),
        ("Wer kaufte die alten Häuser?", "Das alte Haus ist am Meer.", [0, 1, 1]),
        ("Is the war over?", "The war is over.", [1]),
        ("Where is Peter?", "We have a pet.", [0.3]),
        ("C++ C#", "It is in C and C#.", [0, 1]),
        ("user name", "Call getUserName first.", [1, 1]),
        ("IT", "Ask IT about it.", [1]),
        ("cafe", "The café is open.", [1]),
        ("東京", "明日は東京へ行きます", [1]),
    ],
)
def test_which_words_of_a_query_match(query, text, expected):
    assert matched(query, text) == expected


def test_a_path_in_order_beats_its_parts():
    (word,) = query_terms("src/auth")
    exact, parts = (len(word.keys() & count_terms(text).keys()) for text in ("app/src/auth/a.py", "auth/src"))
    assert exact > parts > 0


def test_weights_saturate_and_favour_short_texts():
    (term,) = count_terms("ferry")
    once, often, diluted = (
        bm25_weights(count_terms(text), 20)[term] for text in ("ferry", "ferry " * 50, "ferry " + "pier " * 50)
    )
    assert diluted < once < often < 2.2


def test_term_ids_are_stable_because_the_index_stores_them():
    assert count_terms("ferries") == {zlib.crc32(b"ferri"): 1}


@pytest.mark.parametrize(("text", "number", "joined"), [("10³ cells", "10", "103"), ("2½ cups", "2", "21")])
def test_a_raised_digit_or_a_fraction_is_not_part_of_the_number_before_it(text, number, joined):
    assert any(matched(number, text))
    assert not any(matched(joined, text))
