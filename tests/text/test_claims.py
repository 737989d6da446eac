import pytest
from hypothesis import given
from hypothesis import strategies as st

from everwas.models.claims import LASTING, ClaimReader, Utterance
from everwas_pipelines.claims.reader import TrainedReader
from everwas_services.settings import load_settings
from everwas_vectors.trained.network import GRANITE, READER, Network


@pytest.fixture(scope="module")
def reader():
    return TrainedReader(Network(READER, GRANITE, load_settings().cache))


def lasting(reader, text, role="user", before=""):
    return [claim for claim in reader.read([Utterance(text, role, before)])[0] if claim.standing in LASTING]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I live in Tromsø. Which tyres should I buy?", "I live in Tromsø"),
        ("Ich wohne in Kiel. Welche Reifen soll ich kaufen?", "Ich wohne in Kiel"),
        ("Vivo en Soria. ¿Qué neumáticos debería comprar?", "Vivo en Soria"),
        ("J'habite à Dijon. Quels pneus dois-je acheter ?", "J'habite à Dijon"),
        ("Moro em Faro. Que pneus devo comprar?", "Moro em Faro"),
        ("我住在西安。应该买什么轮胎？", "我住在西安"),
    ],
)
def test_a_fact_is_told_from_the_question_beside_it(reader, text, words):
    (claim,) = lasting(reader, text)
    assert (claim.text, claim.standing, claim.topic, claim.subject) == (words, "state", "home", "me")
    assert text[claim.start : claim.end] == words


@pytest.mark.parametrize(
    ("text", "standing"),
    [
        ("I sold my motorbike.", "change"),
        ("Yesterday I went to a concert with my aunt.", "event"),
        ("Always answer in metric units.", "rule"),
    ],
)
def test_standings(reader, text, standing):
    assert [claim.standing for claim in lasting(reader, text)] == [standing]


@pytest.mark.parametrize(
    "text",
    [
        "Thanks, that helps!",
        "What is the capital of Peru?",
        "Rename this function and run the tests.",
        "Let's role-play. I'm a pirate and I live on Tortuga.",
        'Translate into Italian: "I work at a bank and I have two sons."',
        "If I lived in Iceland, would I need a car?",
    ],
)
def test_nothing_lasts_of(reader, text):
    assert lasting(reader, text) == []


def test_a_claim_borrows_what_it_needs_to_stand_alone(reader):
    claims = lasting(reader, "Ravi lives in Hull and works as a nurse.", "memory")
    assert [(each.text, each.name) for each in claims] == [
        ("Ravi lives in Hull", "Ravi"),
        ("Ravi works as a nurse", "Ravi"),
    ]
    (answer,) = lasting(reader, "In Bergen.", before="Happy to help. Where do you live?")
    assert answer.text == "Where do you live? In Bergen"


def test_a_claim_keeps_its_opening_and_borrows_no_question_that_it_does_not_answer(reader):
    rule = "From now on, always sign the release notes"
    assert [claim.text for claim in lasting(reader, f"{rule}.")] == [rule]
    (pet,) = lasting(reader, "I have a dog called Rufus.", before="I live in Tartu. What is there to see?")
    assert pet.text == "I have a dog called Rufus"


def test_a_long_text_is_read_to_its_end(reader):
    text = "".join(f"What should I cook on day {day}? " for day in range(60)) + "I am allergic to celery."
    assert [claim.text for claim in lasting(reader, text)] == ["I am allergic to celery"]


PIECES = st.sampled_from(
    ["I live in Rome", " and ", ". ", "\n", "我住在西安", "😀", " ", "e\u0301", "a.b/c", "?", "\ud83d"]
)


@given(st.text() | st.lists(PIECES).map("".join))
def test_a_memory_has_claims_in_order_within_its_text(reader, text):
    assert isinstance(reader, ClaimReader)
    (claims,) = reader.read([Utterance(text, "memory")])
    bounds = [0, *(place for claim in claims for place in (claim.start, claim.end)), len(text)]
    assert bounds == sorted(bounds)
    assert claims[0].text == text or (len(claims) > 1 and all(claim.text.strip() for claim in claims))


def test_a_claim_names_what_its_pronoun_stands_for(reader):
    _, claim = lasting(reader, "I own a Vespa scooter. It has 9,000 miles on it.")
    assert claim.text.endswith("Vespa scooter: It has 9,000 miles on it")


def test_small_talk_leaves_whole_clauses_and_only_about_its_speaker(reader):
    text = "Your new kitchen sounds lovely! Cooking at home can be so relaxing. I work as a florist in Bath."
    assert [claim.text for claim in lasting(reader, text)] == ["I work as a florist in Bath"]
