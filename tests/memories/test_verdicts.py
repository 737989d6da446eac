import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from everwas import InvalidInput
from everwas_pipelines.statements import normalise_wording
from everwas_pipelines.verdicts import AuthoredText, Verdict, decide_verdicts

REPLACES, DUPLICATE, COEXISTS = (0.97, 0.01, 0.02), (0.01, 0.97, 0.02), (0.01, 0.01, 0.98)


class Scripted:
    """Answers every pair of its first call with the first row, and so on; the last row repeats."""

    def __init__(self, *rows):
        self.rows, self.calls = rows, []

    def compare(self, pairs):
        self.calls.append(list(pairs))
        return [self.rows[min(len(self.calls), len(self.rows)) - 1]] * len(pairs)


def relation(older, newer, judge, authors=("ann", "ann")):
    (verdict,) = decide_verdicts([(AuthoredText(older, authors[0]), AuthoredText(newer, authors[1]))], judge)
    return verdict.relation


def test_wording_ignores_case_spacing_and_final_punctuation():
    assert normalise_wording("  Ann’s  café is\nOPEN!. ") == normalise_wording("ann's cafe\u0301 is open")


@pytest.mark.parametrize(
    ("one", "other"),
    [("Uses C++", "Uses C#"), ("Uses C++", "Uses C"), ("It is -5", "It is 5"), ("1.5", "15"), ("Ship it?", "Ship it.")],
)
def test_wording_keeps_signs_that_matter(one, other):
    assert normalise_wording(one) != normalise_wording(other)


def test_equal_wordings_need_no_judge():
    judge = Scripted(COEXISTS)
    assert relation("The port is 80.", "the port  is 80", judge, ("ann", "bob")) == "duplicate"
    assert decide_verdicts([], judge) == []
    assert judge.calls == []


def test_without_a_judge_only_wording_counts():
    assert relation("The port is 80.", "the port is 80", None) == "duplicate"
    assert relation("The port is 80.", "The port is 90.", None) == "coexists"


@pytest.mark.parametrize(
    ("replaces", "expected"), [(0.91, "replaces"), (0.9, "conflict"), (0.5, "conflict"), (0.49, "coexists")]
)
def test_thresholds(replaces, expected):
    assert relation("The port is 80.", "The port is 90.", Scripted((replaces, 0, 1 - replaces))) == expected


def test_a_duplicate_must_hold_both_ways():
    judge = Scripted(DUPLICATE, COEXISTS)
    assert relation("Ann is a lawyer.", "Ann is a tax lawyer.", judge) == "coexists"
    assert judge.calls[1] == [("Ann is a tax lawyer.", "Ann is a lawyer.")]


def test_many_pairs_keep_their_order_and_take_two_calls():
    rows = {"The sky is grey.": REPLACES, "The sky looks blue.": DUPLICATE, "The sky is blue.": DUPLICATE}
    calls = []

    class ByNewer:
        def compare(self, pairs):
            calls.append(len(pairs))
            return [rows.get(newer, COEXISTS) for _, newer in pairs]

    newer = ["The sea is blue.", "the sky is blue", "The sky looks blue.", "The sky is grey."]
    assert decide_verdicts(
        [(AuthoredText("The sky is blue.", "ann"), AuthoredText(text, "ann")) for text in newer], ByNewer()
    ) == [
        Verdict("coexists", 0.98),
        Verdict("duplicate", 1.0),
        Verdict("duplicate", 0.97),
        Verdict("replaces", 0.97),
    ]
    assert calls == [3, 1]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Ann has three cats.", "Ann owns 3 cats."),
        ("The port is 8,080.", "It listens on port 8080."),
        ("The team has twenty-one people.", "There are 21 people in the team."),
        ("The hall seats two hundred and fifty.", "The hall has 250 seats."),
        ("The budget is $40k.", "The budget is 40,000 dollars."),
        ("The budget is 1.5 million.", "Budget: 1,500,000"),
        ("Ann has one dog.", "Ann has a dog."),
        ("Rent is due on the third.", "Rent is due on the 3rd."),
        ("Standup is at 3pm.", "Standup starts at 15:00."),
        ("The timeout is 60 min.", "It times out after an hour."),
        ("The walk takes half an hour.", "It is a 30-minute walk."),
        ("The launch is on 6 Feb.", "The launch takes place on February 6th."),
        ("Lunch is at half past twelve.", "Lunch starts at 12:30."),
        ("Der Kurs beginnt um halb acht.", "Der Kurs beginnt um 7:30 Uhr."),
        ("You can't enter without a pass.", "You need a pass to enter."),
        ("Interns are unpaid.", "Interns receive no pay."),
        ("Ann doesn't eat meat.", "Ann never eats meat."),
        ("Die Miete beträgt 1.200 Euro.", "Die Miete liegt bei 1200 Euro."),
        ("Wir haben einundzwanzig Hühner.", "Wir halten 21 Hühner."),
        ("Das Auto ist rot.", "Der Wagen ist rot."),
    ],
)
def test_rewordings_pass_the_guards(one, other):
    assert relation(one, other, Scripted(DUPLICATE)) == "duplicate"
    assert relation(other, one, Scripted(DUPLICATE)) == "duplicate"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("The port is 8080.", "The port is 8081."),
        ("Ann has three cats.", "Ann has four cats."),
        ("Ann has one cat.", "Ann has two cats."),
        ("It is -5 outside.", "It is 5 outside."),
        ("The dose is 1.5 mg.", "The dose is 15 mg."),
        ("The dose is 5 mg.", "The dose is 5 g."),
        ("We run Python 3.1.", "We run Python 3.10."),
        ("The timeout is 30 seconds.", "The timeout is 30 minutes."),
        ("The backup runs at 3am.", "The backup runs at 3pm."),
        ("The budget is 2 million.", "The budget is 2 billion."),
        ("Der Kurs beginnt um halb acht.", "Der Kurs beginnt um 8:30 Uhr."),
        ("You can't enter without a pass.", "You can enter without a pass."),
        ("The PIN is 0042.", "The PIN is 42."),
        ("Wir haben drei Kinder.", "Wir haben vier Kinder."),
        ("Ann eats meat.", "Ann doesn’t eat meat."),
        ("Ann is unhappy.", "Ann is not unhappy."),
        ("Ann hat ein Auto.", "Ann hat kein Auto."),
    ],
)
def test_another_number_or_a_negation_makes_a_duplicate_a_conflict(one, other):
    assert relation(one, other, Scripted(DUPLICATE)) == "conflict"
    assert relation(other, one, Scripted(DUPLICATE)) == "conflict"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Anna leads the team.", "Anne leads the team."),
        ("The team is led by Anna.", "Anne leads the team."),
        ("Ann writes C++.", "Ann writes C#."),
        ("The review is on Tuesday.", "The review is on Thursday."),
        ("The bucket is in eu-west-1a.", "The bucket is in eu-west-1b."),
        ("Rows are keyed by user_id.", "Rows are keyed by users_id."),
        ("Jan wohnt in Freiburg.", "Jan wohnt in Freiberg."),
        ("Das Team wird von Frau Maier geleitet.", "Das Team wird von Frau Meier geleitet."),
    ],
)
def test_another_name_is_no_duplicate(one, other):
    assert relation(one, other, Scripted(DUPLICATE)) == "coexists"
    assert relation(other, one, Scripted(DUPLICATE)) == "coexists"


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("I live in Rome.", "I live in Rome."),
        ("My desk is red.", "i'm at a blue desk"),
        ("Ich bin 30.", "Mein Alter: 31"),
    ],
)
def test_first_persons_of_different_authors_coexist(older, newer):
    judge = Scripted(REPLACES)
    assert relation(older, newer, judge, ("ann", "bob")) == "coexists"
    assert judge.calls == []


@pytest.mark.parametrize("text", ["Disk I/O is slow.", "Phase I is done.", "Use for i in rows.", "See about.me first."])
def test_not_every_i_is_a_person(text):
    assert relation(text, text, None, ("ann", "bob")) == "duplicate"


@pytest.mark.parametrize(
    ("older", "newer", "authors", "shown"),
    [
        ("I'm in Rome.", "Ann is in Oslo.", ("ann", "ann"), ("Ann is in Rome.", "Ann is in Oslo.")),
        ("Ann is in Oslo.", "I am in Rome.", ("ann", "bob"), ("Ann is in Oslo.", "Bob is in Rome.")),
        ("My car is red.", "Ann's car is blue.", ("Ann Lee", "bob"), ("Ann's car is red.", "Ann's car is blue.")),
        ("I'm ill.", "Ann Roy is well.", ("Ann Lee", "bob"), ("Ann Lee is ill.", "Ann Roy is well.")),
        ("I have a cat.", "The user has none.", ("user", "user"), ("The user has a cat.", "The user has none.")),
        ("Mein Rad ist rot.", "Jans Rad ist blau.", ("jan", "eva"), ("Jans Rad ist rot.", "Jans Rad ist blau.")),
        ("I'm in Rome.", "Annex is in Oslo.", ("ann", "ann"), ("I'm in Rome.", "Annex is in Oslo.")),
        ("I'm in Rome.", "I'm in Oslo.", ("ann", "ann"), ("I'm in Rome.", "I'm in Oslo.")),
    ],
)
def test_the_judge_is_told_who_i_is_where_it_matters(older, newer, authors, shown):
    judge = Scripted(COEXISTS)
    relation(older, newer, judge, authors)
    assert judge.calls == [[shown]]


@pytest.mark.parametrize(
    "older", ["The port is 80. The host is alpha.", "port: 80\nhost: alpha", "Wow! it runs on 80", "端口是80。主机是甲"]
)
def test_an_older_text_of_several_sentences_is_at_most_a_conflict(older):
    assert relation(older, "The port is 90.", Scripted(REPLACES)) == "conflict"


@pytest.mark.parametrize(
    "older", ["Dr. Roy runs v1.2 at 9 a.m. daily.", "Die Feier ist am 18. Mai im 2. Stock.", "J. R. Roy is in. "]
)
def test_abbreviations_end_no_sentence(older):
    assert relation(older, "That changed. Sorry.", Scripted(REPLACES)) == "replaces"


def test_a_long_text_is_cut_for_the_judge_and_never_lost():
    long = "The port is 80 and " + "the night is long and " * 100
    judge = Scripted(REPLACES)
    assert relation(long, "The port is 90.", judge) == relation("The port is 90.", long, judge) == "conflict"
    assert len(judge.calls[0][0][0]) < 500
    assert relation(long + "dark", long + "bright", Scripted(DUPLICATE)) == "coexists"
    assert relation(long, long.upper(), judge) == "duplicate"


@pytest.mark.parametrize(
    "reply",
    [
        None,
        [],
        [REPLACES] * 2,
        [0.9],
        [(1, 0)],
        [(1, 0, 0, 0)],
        [(math.nan, 0, 0)],
        [(math.inf, 0, 0)],
        ["100"],
        [(9, 0, 0)],
    ],
)
def test_a_malformed_reply_is_refused(reply):
    class Broken:
        def compare(self, pairs):
            return reply

    with pytest.raises(InvalidInput, match="three"):
        relation("The port is 80.", "The port is 90.", Broken())


PIECES = st.sampled_from(["I ", "my ", "1", "0", ",", ".", ":", "-", "k", " pm", " million", " half ", " kg", "ß", " "])
TEXTS = st.text() | st.lists(PIECES).map("".join)


@given(TEXTS, TEXTS, st.text(max_size=5), st.text(max_size=5))
def test_a_judge_that_sees_only_duplicates_retires_nothing(older, newer, one, other):
    assert relation(older, newer, Scripted(DUPLICATE), (one, other)) != "replaces"


class InTurn:
    def __init__(self, *rows):
        self.rows, self.asked = list(rows), []

    def compare(self, pairs):
        self.asked += pairs
        return [self.rows.pop(0)]


@pytest.mark.parametrize(
    ("sureness", "cosine", "relation"), [(0.95, 0.6, "replaces"), (0.95, 0.3, "conflict"), (0.999, 0.3, "replaces")]
)
def test_the_less_alike_two_texts_are_the_surer_the_judge_must_be(sureness, cosine, relation):
    pair = AuthoredText("The hull is red.", "Ana"), AuthoredText("We repainted the boat.", "Ana")
    assert decide_verdicts([pair], InTurn((sureness, 0, 1 - sureness)), lambda *_: cosine)[0].relation == relation


@pytest.mark.parametrize(("second", "relation"), [((1, 0, 0), "replaces"), ((0, 0, 1), "conflict")])
def test_numbers_that_look_alike_are_asked_about_again_set_apart(second, relation):
    judge = InTurn((0.1, 0.9, 0), second)
    (verdict,) = decide_verdicts(
        [(AuthoredText("Node 2 uses port 1001.", "Ana"), AuthoredText("Node 2 uses port 1005.", "Ana"))], judge
    )
    assert (verdict.relation, judge.asked[1][1]) == (relation, "Node 2 uses port 7441.")
