import pytest

from everwas.text import detect_language, fold_case, split_words, strip_accents
from everwas_pipelines.statements import numbers_differ
from everwas_pipelines.text.numbers import leading_number, number_value, spelled_numbers


def test_words_are_split_and_folded():
    assert split_words("token_store isn't café-2") == ["token", "store", "isn", "t", "café", "2"]
    assert fold_case(" Straße\tＡＢ ﬁn É") == "strasse ab fin é"
    assert strip_accents("São Tomé") == "Sao Tome"


@pytest.mark.parametrize(
    ("text", "language"), [("Where is the key?", "en"), ("Wo ist der Schlüssel?", "de"), ("Kafka 3.7", None)]
)
def test_the_language_is_told_from_a_few_words(text, language):
    assert detect_language(text) == language


@pytest.mark.parametrize(
    ("words", "value"),
    [
        ("twenty-one", 21),
        ("two hundred and five", 205),
        ("einundzwanzig", 21),
        ("zwei millionen", 2_000_000),
        ("billion", 10**9),
        ("twenty-first", 21),
        ("dritten", 3),
        ("dreimal", 3),
        ("zero", 0),
        *((words, None) for words in ["ones", "os", "achten", "mal", "one two", "21", "", "one\ud800"]),
    ],
)
def test_number_words_have_their_value(words, value):
    assert number_value(words) == value


def test_the_longest_number_is_read():
    words = ["about", "two", "hundred", "and", "five", "and", "six"]
    assert leading_number(words) is None
    assert leading_number(words, 1) == (205, 5)
    assert spelled_numbers("Twenty-one runs, 7 days, zwölf Tage") == {21, 20, 1, 12}


@pytest.mark.parametrize(
    ("one", "other"),
    [("two dozen eggs", "24 eggs"), ("3 Mio Euro", "drei Millionen Euro"), ("one million rows", "1,000,000 rows")],
)
def test_a_number_is_the_same_in_words_and_digits(one, other):
    assert not numbers_differ(one, other)
    assert numbers_differ(one, f"7 or {other}")
