import math
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from everwas import InvalidInput
from everwas.models.claims import Context
from everwas_pipelines.statements import normalise_wording
from everwas_pipelines.verdicts import REPLACES_ABOVE, Assertion, Verdict, decide_verdicts

REPLACES, DUPLICATE, COEXISTS = (0.97, 0.01, 0.02), (0.01, 0.97, 0.02), (0.01, 0.01, 0.98)


class Scripted:
    """Answers every pair of its first call with the first row, and so on; the last row repeats."""

    def __init__(self, *rows):
        self.rows, self.calls = rows, []

    def compare(self, pairs):
        self.calls.append(list(pairs))
        return [self.rows[min(len(self.calls), len(self.rows)) - 1]] * len(pairs)


def said(text, author="ann", standing="state", topic="home", subject="work", name=None, day=1):
    return Assertion(text, author, standing, topic, subject, name, datetime(2026, 5, day, tzinfo=UTC))


def relation(older, newer, judge):
    pair = tuple(said(each) if isinstance(each, str) else each for each in (older, newer))
    return decide_verdicts([pair], judge)[0].relation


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
    assert relation("The port is 80.", said("the port  is 80", "bob"), judge) == "duplicate"
    assert decide_verdicts([], judge) == []
    assert judge.calls == []


def test_without_a_judge_only_wording_counts():
    assert relation("The port is 80.", "the port is 80", None) == "duplicate"
    assert relation("The port is 80.", "The port is 90.", None) == "coexists"


@pytest.mark.parametrize(
    ("replaces", "expected"), [(0.95, "replaces"), (0.6, "conflict"), (0.5, "conflict"), (0.49, "coexists")]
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
        [(Assertion("The sky is blue.", "ann"), Assertion(text, "ann")) for text in newer], ByNewer()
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
        ("The PIN is 0042.", "The PIN is 42."),
        ("Wir haben drei Kinder.", "Wir haben vier Kinder."),
    ],
)
def test_another_number_makes_a_duplicate_a_conflict(one, other):
    assert relation(one, other, Scripted(DUPLICATE)) == "conflict"
    assert relation(other, one, Scripted(DUPLICATE)) == "conflict"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Anna leads the team.", "Anne leads the team."),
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
def test_a_judge_that_sees_only_duplicates_retires_nothing(older, newer, author, name):
    assert relation(said(older, author, subject="me"), said(newer, name=name), Scripted(DUPLICATE)) != "replaces"


@pytest.mark.parametrize("newer", ["I live in Rome.", "I live in Oslo."])
def test_what_two_authors_say_of_themselves_coexists(newer):
    judge = Scripted(REPLACES)
    assert relation(said("I live in Rome.", "ann", subject="me"), said(newer, "bob", subject="me"), judge) == "coexists"
    assert judge.calls == []


@pytest.mark.parametrize(
    ("author", "newer", "name", "shown"),
    [
        ("ann", "Ann moved to Oslo.", "Ann", "I moved to Oslo."),
        ("Ann Lee", "Ann's flat is in Oslo.", "Ann", "my flat is in Oslo."),
        ("Ann Lee", "Ann Roy moved to Oslo.", "Ann Roy", "Ann Roy moved to Oslo."),
        ("ann", "Annex moved to Oslo.", "Annex", "Annex moved to Oslo."),
    ],
)
def test_the_judge_is_told_when_a_name_is_the_other_claims_author(author, newer, name, shown):
    judge = Scripted(COEXISTS)
    relation(said("I'm in Rome.", author, subject="me"), said(newer, "bob", subject="other", name=name), judge)
    assert judge.calls == [[("I'm in Rome.", shown)]]


@pytest.mark.parametrize("labels", [{"topic": "travel"}, {"standing": "event"}, {"standing": "goal"}])
def test_the_judge_must_be_surer_where_a_label_speaks_against_it(labels):
    unsure, sure = Scripted((REPLACES_ABOVE[0] + 0.001, 0, 0)), Scripted((0.999, 0, 0))
    assert relation("I live in Rome.", said("I'm in Oslo."), unsure) == "replaces"
    assert relation("I live in Rome.", said("I'm in Oslo.", **labels), unsure) != "replaces"
    assert relation("I live in Rome.", said("I'm in Oslo.", **labels), sure) == "replaces"


@pytest.mark.parametrize("newer", ["I swam 2 km.", "I swam 3 km."])
def test_an_event_neither_ends_nor_repeats_one_of_another_day(newer):
    older = said("I swam 2 km.", standing="event")
    assert relation(older, said(newer, standing="event", day=8), Scripted((1, 0, 0))) == "coexists"
    assert relation(older, said("I swam 2 km", standing="event"), None) == "duplicate"


@pytest.mark.parametrize(
    ("text", "before", "shown"),
    [
        ("my kilns: I have two.", "Tell me about my kilns. ", ("Tell me about my kilns.", "I have two")),
        (
            "my kilns: I have two",
            "my kilns" + " and so on" * 18,
            ("and so on" + " and so on" * 17, "my kilns: I have two"),
        ),
        ("How many kilns? I have two", "Well, ", ("Well,", "How many kilns? I have two")),
        ("I have two, and a wheel", "Tell me about my kilns. ", ("", "I have two, and a wheel")),
    ],
    ids=["borrowed from its context", "borrowed from further back", "an answer", "reworded since"],
)
def test_a_judge_gets_a_claims_text_and_can_read_its_context(text, before, shown):
    judge = Scripted(COEXISTS)
    relation(said(text)._replace(context=Context(before, "I have two")), "I have three kilns", judge)
    (((older, _),),) = judge.calls
    assert (older, (older.before, older.words)) == (text, shown)
