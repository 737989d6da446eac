import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everwas import Extractor, Passage
from everwas.errors import Unavailable
from everwas_pipelines.extraction.extractor import SpacyExtractor
from everwas_pipelines.extraction.lexicon import KINDS, ROLES, VERBS
from everwas_services.local.downloads import spacy_models


@pytest.fixture(scope="module")
def models():
    return spacy_models(platformdirs.user_cache_path("everwas"))


@pytest.fixture(scope="module")
def extractor(models):
    return SpacyExtractor(models)


@pytest.fixture(scope="module")
def extract(extractor):
    return lambda text, **context: extractor.extract([Passage(text, **context)])[0]


def names(extraction):
    return [entity.name for entity in extraction.entities]


def facts(extraction):
    return {f"{fact.subject} {fact.predicate} {fact.object}" for fact in extraction.facts}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hey Ana, how was Porto?", ["Ana", "Porto"]),
        ("We owe the NPA the BEST report.", ["NPA"]),
        ("ticket-printer depends on sensor-feed.", ["ticket-printer", "sensor-feed"]),
        ("It depends on decision-making, and uses state-level data.", []),
        ("Thanks, Oren! Taking a break sounds great. Wow.", ["Oren"]),
        ("Yesterday Ines showed us the Heron Gateway's logs.", ["Ines", "Heron Gateway"]),
        ("On Monday, 3 March 2021, I met a Portuguese painter and 12 Italians.", []),
        ("We saw *Rain over the Salt Flats* twice.", ["Rain over the Salt Flats"]),
        ('She read "A Door in the Orchard" aloud.', ["A Door in the Orchard"]),
        ("He left the University of Ghent for a Lisbon-based firm.", ["University of Ghent", "Lisbon"]),
        ("We asked Dr. Mira van Voss and the CEO of Corvane.", ["Mira van Voss", "Corvane"]),
        ("Deploy billing-api, auth_service and src/auth.", ["billing-api", "auth_service", "src/auth"]),
        ("It is C++ on a QX310, with Postgres 16.", ["C++", "QX310", "Postgres 16"]),
        ("The QX310 and the QX301 differ.", ["QX310", "QX301"]),
        ("Error QX310 means the disk is full.", ["QX310"]),
        ("See Error Code E4012, Ticket PAY-142 and Status ERR_DISK_FULL.", ["E4012", "PAY-142", "ERR_DISK_FULL"]),
        ("Fehler QX310 bedeutet, dass die Platte voll ist.", ["QX310"]),
        ("We bought a Canon R5.", ["Canon R5"]),
        ("Run Terraform. Use Kafka. Mark Jenkins called.", ["Terraform", "Kafka", "Mark Jenkins"]),
        ("The award went to Han So-ra.", ["Han So-ra"]),
        ("I gave Oren 16 books.", ["Oren"]),
        ("A well-known, long-running on-call follow-up and/or self-service thing.", []),
        ("Call `reconcile()` with `a + b` or `true`.", ["reconcile"]),
        ("See [[Heron Gateway|the proxy]] and [Corvane](https://x.example/Docs).", ["Heron Gateway", "Corvane"]),
        ("The key is [REDACTED:api_key] or `[REDACTED:AWS_Key]`, at https://a.example/Bravo.", []),
        ("## Getting Started\n\nAsk **Nadia**.\n\n```python\nclass Ledger: pass\n```", ["Nadia"]),
        ("| Service | Owner |\n|---|---|\n| billing-api | Nadia Okonkwo |", ["billing-api", "Nadia Okonkwo"]),
        ("Der Hund schläft im Garten, und die Katze trinkt Milch.", []),
        ("Die Rechnung von Ines Brandt liegt seit Montag in Tallinn.", ["Ines Brandt", "Tallinn"]),
    ],
)
def test_names(extract, text, expected):
    assert names(extract(text)) == expected


def test_types(extract):
    found = extract("Oren lives in Porto. Ines works at Corvane. We use Redis at the Lantern Film Festival.")
    assert {entity.name: entity.type for entity in found.entities} == {
        "Oren": "person",
        "Porto": "place",
        "Ines": "person",
        "Corvane": "organisation",
        "Redis": "tool",
        "Lantern Film Festival": "event",
    }


@pytest.mark.parametrize(
    ("text", "tools"),
    [
        ("Tamsin is a message broker.", {"Tamsin"}),
        ("Ledger is a billing service.", {"Ledger"}),
        ("Tamsin ist eine Datenbank.", {"Tamsin"}),
        ("Nadia restarted Marlowe. Marlowe is fine now.", {"Marlowe"}),
        ("The Marlowe cluster is slow, so check the Corvin logs.", {"Marlowe", "Corvin"}),
        ("Sessions are cached in Valdora.", {"Valdora"}),
        ("The service runs on Marlowe.", {"Marlowe"}),
        ("billing-api depends on Marlowe.", {"billing-api", "Marlowe"}),
        ("We use Redis, Corvin and Marlowe.", {"Redis", "Corvin", "Marlowe"}),
        (
            "We chose MarloweDB over Apache Corvin and Halden Terraform.",
            {"MarloweDB", "Apache Corvin", "Halden Terraform"},
        ),
        ("Oren is a server at a restaurant. Halden is a software company.", set()),
        ("The army deployed Oren to Porto. The Frankfurt cluster is slow.", set()),
        ("Ines restarted Oren's laptop. Estonia depends on Finland.", set()),
        ("It is under Apache 2.0.", set()),
        ("Franz Kafka met Leroy Jenkins at Grafana Labs.", set()),
        ("We use Redis, and Oren likes it.", {"Redis"}),
        ("billing-api depends on Oren. Oren lives in Porto.", {"billing-api"}),
    ],
)
def test_software_is_told_by_how_it_is_spoken_of(extract, text, tools):
    assert {entity.name for entity in extract(text).entities if entity.type == "tool"} == tools


@pytest.mark.parametrize("title", ["Kafka Runbook", "Restarting Kafka", "Kafka"])
def test_a_tool_is_not_short_for_the_title_of_a_page_about_it(extract, title):
    found = extract("Kafka depends on Linux.", title=title)
    assert [(entity.name, entity.type) for entity in found.entities] == [("Kafka", "tool"), ("Linux", "tool")]
    assert facts(extract("Kafka lived in Prague.", title="Franz Kafka")) == {"Franz Kafka lived_in Prague"}


def test_a_title_is_found_whole(extract):
    found = extract("Nobody Waits for the Ferry is a film.", title="Nobody Waits for the Ferry (1961 film)")
    assert names(found) == ["Nobody Waits for the Ferry"]


def test_a_short_name_means_the_full_one_and_is_no_alias(extract):
    found = extract("We met Maria Okonkwo today. Okonkwo lives in Tallinn.")
    assert [(entity.name, entity.aliases) for entity in found.entities] == [("Maria Okonkwo", ()), ("Tallinn", ())]
    assert facts(extract("Okonkwo lives in Tallinn.", title="Nadia Okonkwo")) == {"Nadia Okonkwo lives_in Tallinn"}


def test_a_shared_surname_is_left_alone(extract):
    assert "Voss" in names(extract("We met Maria Voss and Thomas Voss. Later we called Voss."))


@pytest.mark.parametrize(
    ("text", "title", "expected"),
    [
        ("The Northern Rail Authority (NRA) grew. The NRA is old.", None, {"Northern Rail Authority": ("NRA",)}),
        ("Heron Gateway, also known as Payments Edge, is slow.", None, {"Heron Gateway": ("Payments Edge",)}),
        ("Mira Johanna Voss (born 1950) is a painter.", "Mira Voss", {"Mira Voss": ("Mira Johanna Voss",)}),
        ("We met Ines Brandt (CTO) and Halden Labs (Oslo).", None, {}),
        ("Robert Brandt, aka Bob, called.", None, {}),
    ],
)
def test_aliases(extract, text, title, expected):
    assert {e.name: e.aliases for e in extract(text, title=title).entities if e.aliases} == expected


STATED = """
Oren lives in Porto => Oren lives_in Porto
Mark lives in Porto, Portugal. => Mark lives_in Porto
Oren moved to Ghent. => Oren lives_in Ghent
Oren moved to Ghent as a child. => Oren moved_to Ghent
Oren lived in Ghent. => Oren lived_in Ghent
Oren used to live in Ghent. => Oren lived_in Ghent
Nadia Okonkwo has lived in Tallinn since 2019. => Nadia Okonkwo lives_in Tallinn
Ines works at Corvane. => Ines works_at Corvane
Ines has worked at Corvane. => Ines worked_at Corvane
Ines works as a nurse at Halden. => Ines works_at Halden
Oren and Ines work at Corvane. => Oren works_at Corvane; Ines works_at Corvane
Oren lives in Porto; Ines lives in Ghent. => Oren lives_in Porto; Ines lives_in Ghent
Ines joined Halden yesterday. => Ines joined Halden
Nadia leads Heron Gateway => Nadia leads Heron Gateway
Heron Gateway is a billing proxy. Its lead is Nadia Okonkwo. => Nadia Okonkwo leads Heron Gateway
Heron Gateway is a billing proxy. It depends on Postgres. => Heron Gateway depends_on Postgres
Heron is our billing proxy for Corvane. It depends on the Postgres cluster. => Heron depends_on Postgres
Heron Gateway is Corvane's billing proxy. It uses Redis. => Heron Gateway uses Redis
Ledger is a billing service. It depends on Postgres. => Ledger depends_on Postgres
Heron is a billing proxy. Its lead is Nadia. It uses Redis. => Nadia leads Heron; Heron uses Redis
Oren is a nurse. He lives in Porto. => Oren lives_in Porto
billing-api depends on auth-service and uses Postgres => billing-api depends_on auth-service; \
billing-api uses Postgres
`ledger` supports C++, Rust and Python 3.11. => ledger supports C++; ledger supports Rust; \
ledger supports Python 3.11
PAY-142 blocks PAY-150. => PAY-142 blocks PAY-150
Heron is owned by Corvane and maintained by Ines. => Corvane owns Heron; Ines maintains Heron
Corvane was founded by Ines Brandt in 2011. => Ines Brandt founded Corvane
Salt Harbour was written and directed by Mira Voss. => Mira Voss wrote Salt Harbour; \
Mira Voss directed Salt Harbour
Salt Harbour is a film directed by Mira Voss. The film stars Oren Lind. => Mira Voss directed Salt Harbour; \
Oren Lind stars_in Salt Harbour
Tallinn is the capital of Estonia. => Tallinn capital_of Estonia
Ines is the former CEO of Corvane. => Ines was_ceo_of Corvane
Oren is the son of Mira Voss and Tomas Voss. => Oren child_of Mira Voss; Oren child_of Tomas Voss
Mira is the mother of Oren. => Oren child_of Mira
Ines Brandt, the CEO of Corvane, lives in Ghent. => Ines Brandt ceo_of Corvane; Ines Brandt lives_in Ghent
Oren's manager is Ines. => Ines manages Oren
Heron Gateway is part of Project Lantern. => Heron Gateway part_of Project Lantern
Corvane is based in Ghent. => Corvane located_in Ghent
Halden Labs is located in Oslo, Norway. => Halden Labs located_in Oslo
I live in Porto => Kim lives_in Porto
My sister Ana lives in Lisbon. => Ana sibling_of Kim; Ana lives_in Lisbon
Oren wohnt in Porto => Oren lives_in Porto
Ich wohne in Porto. => Kim lives_in Porto
Ines arbeitet bei Corvane => Ines works_at Corvane
Oren hat bei Corvane gearbeitet. => Oren worked_at Corvane
Oren ist nach Gent gezogen. => Oren lives_in Gent
Nadia Okonkwo lebt seit 2019 in Tallinn. => Nadia Okonkwo lives_in Tallinn
Nadia leitet Heron Gateway. => Nadia leads Heron Gateway
Heron Gateway ist ein Proxy. Seine Leiterin ist Nadia Okonkwo. => Nadia Okonkwo leads Heron Gateway
billing-api hängt von auth-service ab und nutzt Postgres. => billing-api depends_on auth-service; \
billing-api uses Postgres
Corvane wurde 2011 von Ines Brandt gegründet. => Ines Brandt founded Corvane
Corvane hat seinen Sitz in Gent. => Corvane located_in Gent
Tallinn ist die Hauptstadt von Estland. => Tallinn capital_of Estland
Orens Chefin ist Ines. => Ines manages Oren
"""


@pytest.mark.parametrize(("text", "expected"), [line.split(" => ") for line in STATED.strip().splitlines()])
def test_stated_facts(extract, text, expected):
    assert facts(extract(text, author="Kim")) == set(expected.split("; "))


NOT_STATED = """
Oren doesn't live in Porto.
Oren no longer works at Corvane.
Oren never lived in Porto.
Ines is not the CEO of Corvane.
Does Oren live in Porto
Oren lives in Porto?
If Oren moves to Ghent, Ines leads Heron.
Oren might live in Porto.
Oren will move to Ghent.
Oren is moving to Ghent.
Oren wants to work at Corvane.
Oren moves to Ghent next month.
Ines thinks Oren lives in Porto.
Ines denied that Oren works at Corvane.
Ines told me Oren lives in Porto.
According to Ines, Oren lives in Porto.
Ines wrote: "I live in Ghent."
Ben: I live in Ghent.
~~Oren lives in Porto.~~
Oren lives in Porto or Ghent.
Oren's sister lives in Porto.
A friend of Oren lives in Porto.
Oren lives in Ana's flat.
Ines is the vice president of Corvane.
Ines moved the backups to Frankfurt.
Corvane developed the Linux and Windows versions.
The retry logic lives in `src/auth`.
Corvane, S.A. is based in Ghent.
Oren called Ines. She lives in Porto.
Heron Gateway is a billing proxy. Nadia leads it. It depends on Postgres.
Heron Gateway is a billing proxy. Its database is Marlowe. It runs on Linux.
Oren is Ana's neighbour. She lives in Porto.
Oren wohnt nicht in Porto.
Wohnt Oren in Porto?
Oren wird bei Corvane arbeiten.
Oren möchte in Porto wohnen.
Ines meint, dass Oren in Porto wohnt.
Ines meint, Oren wohnt in Porto.
Wenn Oren in Porto wohnt, arbeitet Ines bei Corvane.
"""


@pytest.mark.parametrize("text", NOT_STATED.strip().splitlines())
def test_what_is_not_stated_yields_no_fact(extract, text):
    assert facts(extract(text, author="Kim")) == set()


def test_i_is_the_author_or_nobody(extract):
    assert ("Kim", "person") in [(e.name, e.type) for e in extract("I live in Porto", author="Kim").entities]
    assert names(extract("I like it in Porto", author="Kim")) == ["Porto"]
    assert not extract("I live in Porto").facts


def test_a_pronoun_means_the_title_only_if_that_is_a_name(extract):
    assert facts(extract("It uses Redis.", title="Heron Gateway")) == {"Heron Gateway uses Redis"}
    assert facts(extract("She was born in Porto.", title="Nadia Okonkwo")) == {"Nadia Okonkwo born_in Porto"}
    opening = extract("Born in Bray, County Wicklow, she attended Halden College.", title="Nadia Okonkwo")
    assert facts(opening) == {"Nadia Okonkwo born_in Bray", "Nadia Okonkwo attended Halden College"}
    assert not extract("She lives in Porto.", title="Meeting Notes").facts
    assert not extract("Her father was a baker. He was born in Porto.", title="Nadia Okonkwo").facts


def test_a_move_in_a_document_does_not_say_where_someone_lives(extract):
    assert facts(extract("Mira Voss moved to Ghent.", title="Mira Voss")) == {"Mira Voss moved_to Ghent"}


def test_evidence_is_the_sentence(extract):
    (fact,) = extract("It rained. **Oren** lives in\nthe city of [Porto](porto.md). We left.").facts
    assert fact.evidence == "Oren lives in the city of Porto."


def test_a_mixed_batch_keeps_its_order_on_any_thread(extractor):
    texts = ["Oren lives in Porto.", "", "Ines arbeitet bei Corvane.", "Nadia leads Heron Gateway."] * 20
    passages = [Passage(text) for text in texts]
    alone = [extractor.extract([passage])[0] for passage in passages[:4]]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(extractor.extract, [passages] * 3)) == [alone * 20] * 3
    assert isinstance(extractor, Extractor)


PIECES = """
Oren Ines Porto The of and , . ( ) " * ` [[ ]] 's is was by in lives uses son not I He Its aka 16 billing-api der
ist von wohnt Chefin Sitz hat und Dr. - : | # [REDACTED:token] \x00 \ud800 İ ß 中 😀
"""


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from([*PIECES.split(), "\n", "\n\n"]), max_size=20).map(" ".join) | st.text(max_size=40),
    st.sampled_from([None, "", " ", "Oren Lind", "(x)", "The"]),
)
def test_any_text_yields_a_consistent_extraction(extract, text, context):
    found = extract(text, author=context, title=context)
    assert len(set(names(found))) == len(found.entities)
    assert all(name and name == name.strip() and "REDACTED" not in name for name in names(found))
    assert all({fact.subject, fact.object} <= set(names(found)) for fact in found.facts)


@pytest.mark.parametrize("unit", ["[", "a-", "> ", "(", "`", "a@"])
def test_a_long_run_of_one_thing_yields_no_flood_of_names(extract, unit):
    assert len(extract(unit * (50_000 // len(unit))).entities) <= 1


def test_the_vocabulary_forgets_each_batch(extractor):
    strings = extractor._models["en"]._nlp.vocab.strings
    before = len(strings)
    extractor.extract([Passage(f"Zorv{letter}ax lives in Quil{letter}ton.") for letter in "abcdefgh"])
    assert len(strings) == before


def test_a_broken_model_folder_is_named(tmp_path):
    with pytest.raises(Unavailable, match=tmp_path.name):
        SpacyExtractor({"en": tmp_path})


def test_it_runs_without_pytorch(models):
    script = (
        "import sys; sys.modules['torch'] = None\n"
        "from pathlib import Path\n"
        "from everwas import Passage\n"
        "from everwas_pipelines.extraction.extractor import SpacyExtractor\n"
        "print(SpacyExtractor({'en': Path(sys.argv[1])}).extract([Passage('Oren lives in Porto')])[0].facts)"
    )
    run = subprocess.run([sys.executable, "-c", script, models["en"]], capture_output=True, text=True, check=True)
    assert "lives_in" in run.stdout


def test_the_manual_lists_every_predicate():
    manual = (Path(__file__).parents[2] / "docs/entities.md").read_text()
    relations = [relation for table in (VERBS, ROLES, KINDS) for relation in table["en"].values()]
    assert {name for r in relations for name in (r.present, r.past) if f"`{name}`" not in manual} == set()
