"""What is kept of a model's reply."""

import json
import re
import threading
from datetime import UTC, datetime
from pathlib import Path

import pytest

from everwas import ExtractedEntity, Extraction, InvalidInput, Passage, Unavailable
from everwas_graph.entities.mentions import ENTITY_TYPES
from everwas_pipelines.llm.calls import FunctionProvider
from everwas_pipelines.llm.tasks import Answer, Llm

THURSDAY = datetime(2026, 5, 14, 9, tzinfo=UTC)
CATEGORIES = {"Work": "Jobs", "home": "Housing"}


def uncounted(*_):
    pass


def replying(reply, sent=None):
    def complete(messages, response_model):
        if sent is not None:
            sent.append((messages, response_model))
        return reply

    return Llm(FunctionProvider("scripted", complete))


def extracted(passage, names=(), facts=()):
    reply = {"entities": [{"name": name, "type": "tool"} for name in names], "facts": list(facts)}
    return replying(reply).extract(Passage(passage) if isinstance(passage, str) else passage, THURSDAY, uncounted)


def fact(evidence, subject="Oren", predicate="lives_in", object="Porto", **dates):
    return {"evidence": evidence, "subject": subject, "predicate": predicate, "object": object, **dates}


def test_the_model_is_offered_the_projects_types_and_predicates():
    sent = []
    replying({"entities": [], "facts": []}, sent).extract(Passage("x" * 900, "Oren", "Notes"), THURSDAY, uncounted)
    (((system, user), shape),) = sent
    manual = (Path(__file__).parents[2] / "docs/entities.md").read_text("utf-8")
    rows = re.findall(r"^\| (?:Places|Work|Being in charge|People|Works|Systems) \|.*", manual, re.MULTILINE)
    predicates = set(re.findall(r"`(\w+)`", "".join(rows)))
    assert "lived_in" in predicates
    assert predicates | set(ENTITY_TYPES) <= set(re.findall(r"\w+", system["content"]))
    assert shape.model_json_schema()["$defs"]["Entity"]["properties"]["type"]["enum"] == list(ENTITY_TYPES)
    data = {"said_on": "Thursday 2026-05-14", "author": "Oren", "title": "Notes", "text": "x" * 900}
    assert json.loads(user["content"]) == data


@pytest.mark.parametrize(
    ("text", "name", "kept"),
    [
        ("in porto", "Porto", True),
        ("Zoë's desk", "Zoe", True),
        ("Halden\nLabs", "Halden Labs", True),
        ("C++ is used", "C++", True),
        ("the US office", "US", True),
        ("私は東京に住む", "東京", True),
        ("Portobello", "Porto", False),
        ("C++ is used", "C", False),
        ("Halden and Labs", "Halden Labs", False),
        ("Nadia said", "Nadia Okonkwo", False),
        ("She said", "She", False),
        ("I said", "I", False),
        ("a ... b", "...", False),
    ],
)
def test_a_name_must_be_whole_words_of_the_text(text, name, kept):
    names = [entity.name for entity in extracted(f"Redis: {text}", ["Redis", name]).entities]
    assert names == ["Redis", name][: 1 + kept]


def test_types_are_the_projects():
    types = {"A1": "Organization", "B2": "animal", "C3": "goal"}
    reply = {"entities": [{"name": name, "type": kind} for name, kind in types.items()], "facts": []}
    entities = replying(reply).extract(Passage("A1 B2 C3"), THURSDAY, uncounted).entities
    assert [entity.type for entity in entities] == ["organisation", "concept", "goal"]


@pytest.mark.parametrize("subject", ["Oren", "I"])
def test_i_is_the_author(subject):
    found = extracted(Passage("I live in Porto.", "Oren"), facts=[fact("I live in Porto", subject)])
    assert [(each.subject, each.object) for each in found.facts] == [("Oren", "Porto")]
    assert found.entities == (ExtractedEntity("Oren", "person"), ExtractedEntity("Porto"))
    assert extracted("I live in Porto.", ["Porto"], [fact("I live in Porto", subject)]).facts == ()


def test_the_author_gets_no_fact_from_a_sentence_about_another():
    passage = Passage("I like tea. Nadia lives in Porto.", "Oren")
    assert extracted(passage, ["Porto"], [fact("Nadia lives in Porto.")]).facts == ()


def test_the_title_may_be_an_end():
    (found,) = extracted(Passage("He lives in Porto.", title="Oren (poet)"), facts=[fact("He lives in Porto")]).facts
    assert found.subject == "Oren"


def test_evidence_is_the_texts_own_sentence():
    claimed = fact("oren lives in porto", predicate="Lives In")
    (found,) = extracted("Hello. These days Oren  lives in “Porto”! Bye.", facts=[claimed, claimed]).facts
    assert (found.predicate, found.evidence) == ("lives_in", "These days Oren  lives in “Porto”!")


@pytest.mark.parametrize(
    "claimed",
    [
        fact("Oren resides in Porto."),
        fact(""),
        fact("It rains."),
        fact("Oren lives in Porto.", object="Ghent"),
        fact("Oren lives in Porto.", object="oren"),
        fact("Oren lives in Porto.", predicate="?"),
        fact("Oren lives in Porto.", predicate="Oren"),
    ],
    ids=str,
)
def test_an_ungrounded_fact_is_dropped(claimed):
    assert extracted("Oren lives in Porto. It rains.", ["Oren"], [claimed]).facts == ()


def test_finding_nothing_is_fine_but_inventing_everything_is_nonsense():
    assert extracted("Thanks!") == Extraction()
    with pytest.raises(InvalidInput, match="nonsense") as raised:
        extracted("Thanks!", ["Oren"], [fact("Oren lives in Porto.")])
    assert "Oren" not in str(raised.value)


@pytest.mark.parametrize(
    ("words", "date", "expected"),
    [
        ("since 2019", "2019", "2019-01-01"),
        ("2019", "2019-06-15", "2019-01-01"),
        ("since March 2021", "2021-03", "2021-03-01"),
        ("seit dem 3. März 2021", "2021-03-03", "2021-03-03"),
        ("2021-03-03", "2021-03-03T00:00:00Z", "2021-03-03"),
        ("depuis 2019", "2019", "2019-01-01"),
        ("yesterday", "2026-05-13", "2026-05-13"),
        ("since Monday", "2026-05-11", "2026-05-11"),
        ("from Monday", "2026-05-18", "2026-05-18"),
        ("from June", "2026-06", "2026-06-01"),
        ("two weeks ago", "2026-04-30", "2026-04-30"),
        ("for three years", "2023-05", "2023-05-01"),
        ("seit drei Jahren", "2023", "2023-01-01"),
        ("since 2019", "2018", None),
        ("yesterday", "2026-05-14", None),
        ("last March", "2027-03", None),
        ("happily", "2026-05-14", None),
        ("since 2019", "2019-02-30", None),
        ("since 2019", "long ago", None),
    ],
)
def test_a_date_must_be_what_its_words_mean(words, date, expected):
    text = f"Oren lives in Porto {words}."
    (found,) = extracted(text, facts=[fact("Oren lives in Porto", since={"words": words, "date": date})]).facts
    assert found.since == (expected and datetime.fromisoformat(f"{expected}T00:00Z"))


def test_a_dates_words_must_be_in_the_facts_sentence():
    claimed = fact("Oren lives in Porto", since={"words": "in 2019", "date": "2019"})
    assert extracted("Nadia left in 2019. Oren lives in Porto.", facts=[claimed]).facts[0].since is None


def test_a_range_must_run_forwards():
    text = "Oren lived in Porto from 2015 to 2019."
    first, last = ({"words": year, "date": year} for year in ("2015", "2019"))
    found = extracted(text, facts=[fact(text, since=first, until=last), fact(text, since=last, until=first)]).facts
    years = [(each.since and each.since.year, each.until and each.until.year) for each in found]
    assert years == [(2015, 2019), (None, None)]


def test_nothing_to_ask_makes_no_call():
    sent = []
    assert replying({}, sent).extract(Passage(" \n"), THURSDAY, uncounted) == Extraction()
    assert replying({}, sent).categorise("text", {}, uncounted) is None
    assert sent == []


@pytest.mark.parametrize(("chosen", "expected"), [("Work", "Work"), (" work", "Work"), (None, None), ("None", None)])
def test_a_category_is_returned_as_it_was_offered(chosen, expected):
    assert replying({"category": chosen}).categorise("text", CATEGORIES, uncounted) == expected


def test_an_unknown_category_is_nonsense():
    with pytest.raises(InvalidInput, match="not offered"):
        replying({"category": "travel"}).categorise("text", CATEGORIES, uncounted)


def test_citations_outside_the_pack_are_dropped():
    reply = {"answer": "Porto [3][9], says rows[0] [1, 7] [4].", "cited": [2, 0, 2, 4, -1]}
    answer = replying(reply).answer("Where?", "context", 3, THURSDAY, uncounted)
    assert answer == Answer("Porto [3], says rows[0] [1].", [2, 3, 1])


def test_an_empty_answer_is_nonsense():
    with pytest.raises(InvalidInput, match="empty"):
        replying({"answer": " ", "cited": [1]}).answer("Where?", "context", 3, THURSDAY, uncounted)


def test_a_call_that_timed_out_keeps_its_place_until_it_ends():
    released, counts = threading.Event(), []
    llm = Llm(FunctionProvider("stuck", lambda *_: released.wait()), timeout=0.5, concurrency=1)
    try:
        with pytest.raises(Unavailable, match="in time"):
            llm.settle("older", "newer", uncounted)
        with pytest.raises(Unavailable, match="busy"):
            llm.settle("older", "newer", lambda *tokens: counts.append(tokens))
    finally:
        released.set()
    assert counts == []
