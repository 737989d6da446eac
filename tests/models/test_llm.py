"""The service with an LLM, a categorisation model and a user's own judge."""

from contextlib import closing

import pytest

from chats import assistant, small_talk, user
from everwas_graph.database import Database
from harness import Service, eventually, found, put
from llm_standin import LlmStandIn, Slow, Status

TEXT = "Since March 2021 the lighthouse of Skarvik has been looked after by Ada Brandt."
SINCE = {"words": "March 2021", "date": "2021-03"}
FOUND = {
    "entities": [{"name": "Ada Brandt", "type": "person"}, {"name": "Skarvik", "type": "place"}],
    "facts": [
        {"subject": "Ada Brandt", "predicate": "maintains", "object": name, "evidence": TEXT, "since": SINCE}
        for name in ("Skarvik", "Atlantis")
    ],
}


@pytest.fixture(scope="module")
def models():
    with LlmStandIn() as llm, LlmStandIn() as sorter:
        yield llm, sorter


@pytest.fixture(scope="module")
def service(models, spare_neo4j, tmp_path_factory):
    with closing(Database(spare_neo4j["neo4j_url"], "neo4j", spare_neo4j["neo4j_password"])) as database:
        database.write("MATCH (n) DETACH DELETE n")
    settings = spare_neo4j | models[0].settings() | models[1].settings(role="categoriser")
    with Service(tmp_path_factory.mktemp("llm"), judge="judges:Settings", **settings) as running:
        yield running


@pytest.fixture
def llm(models):
    models[0].requests.clear()
    models[0].always["extract"] = lambda request: {"entities": [], "facts": []}
    models[0].always["read"] = lambda request: {"claims": []}
    return models[0]


def test_text_is_searchable_before_the_llm_answers_and_costs_one_call(client, llm):
    llm.script(Slow(FOUND))
    run = client.add_documents([{"source_id": "a", "text": TEXT}]).run
    eventually(lambda: llm.requests and found(client, "lighthouse"))
    assert client.run(run.id).status == "running"
    llm.release()
    assert client.wait_for_run(run.id).steps["enrich"].done == 1
    (fact,) = client.search("lighthouse").relations
    assert (fact.predicate, fact.object, fact.valid_from.year) == ("maintains", "Skarvik", 2021)

    client.add_alias(fact.subject_id, "Brandt")
    put(client, {"source_id": "a", "text": TEXT, "tags": ["coast"]}, scope="default")
    status = client.wait()
    assert (len(llm.requests), status.facts, status.llm.calls) == (1, 1, 1) and status.llm.input_tokens > 0


@pytest.mark.parametrize("failure", [Status(401), {"facts": "nonsense"}], ids=["refused", "malformed"])
def test_a_failure_leaves_spacys_result_and_waits_for_a_retry(client, llm, failure):
    llm.script(failure)
    client.remember("Oren lives in Porto.")
    status = client.wait()
    assert (status.failed, status.facts, len(status.errors), len(llm.requests)) == (1, 1, 1, 1)
    assert (client.retry().retried, client.wait().failed, len(llm.requests)) == (1, 0, 2)


def test_a_busy_provider_is_tried_again_unasked(client, llm):
    llm.script(Status(429, retry_after=1))
    client.remember("Oren lives in Porto.")
    eventually(lambda: (status := client.status()).pending + status.failed == 0)
    assert len(llm.requests) == 2


@pytest.mark.parametrize(("verdict", "current", "open"), [("replaces", 1, 0), ("coexists", 2, 0), ("unsure", 2, 1)])
def test_the_llm_settles_the_judges_doubts(client, llm, verdict, current, open):
    llm.always["settle"] = lambda request: {"verdict": verdict}
    old = client.remember("The hull is red.").memory.id
    assert client.remember("Maybe the hull is blue.", kind="fact").conflicts == [old]
    client.wait()
    assert (len(list(client.memories())), len(list(client.conflicts()))) == (current, open)
    assert client.reinstate(old).valid_to is None


@pytest.mark.parametrize("restraint", [{"auto_retire": False}, {"confidence": 0.3}, {"tags": ["boat:2"]}])
def test_the_llm_retires_nothing_that_the_judge_may_not(client, llm, restraint):
    llm.always["settle"] = lambda request: {"verdict": "replaces"}
    client.remember("The hull is red.", tags=["boat:1"])
    client.remember("Maybe the hull is blue.", kind="fact", **restraint)
    assert (client.wait().failed, len(list(client.conflicts()))) == (0, 1)


def test_a_memory_that_the_judge_fails_on_is_kept_and_the_failure_shown(client, http, llm):
    client.remember("The hull is red.")
    reply = http.post("/v1/memories", json={"text": "The hull is about to explode."})
    assert (reply.status_code, reply.json()["judged"]) == (202, False)
    assert "cannot judge this" in client.wait().errors[0] and len(found(client, "hull")) == 2


def test_a_question_is_answered_with_citations_or_falls_back(client, llm):
    memory = client.remember("The spare key is under the mat.").memory
    client.wait()
    llm.script({"answer": "Under the mat.", "cited": [1, 7]}, Status(500))
    answered = client.ask("Where is the key?")
    fallback = client.ask("Where is the key?")
    assert (answered.answer, answered.answered_by, answered.citations) == ("Under the mat.", "llm", [memory.id])
    assert (fallback.answer, fallback.answered_by) == (memory.text, "evidence") and "500" in fallback.notice


def test_a_model_of_its_own_sorts_memories(client, llm, models):
    models[1].always["categorise"] = lambda request: {"category": "Odd"}
    client.create_category("Odd", "Whatever the model likes")
    memory = client.remember("The spare key is under the mat.").memory
    assert (client.wait().failed, client.memory(memory.id).category) == (0, "Odd")
    assert [request.task for request in llm.requests] == ["extract"]


def test_the_llm_reads_and_summarises_and_the_reader_stands_in_when_it_fails(client, llm):
    decided = "We decided to paint the yard green, because grey shows the rust."
    chat = [user(decided), *small_talk(6)[1:]]
    claim = {"id": 0, "words": "paint the yard green", "standing": "state", "topic": "process", "subject": "work"}
    llm.always["read"] = lambda request: {"claims": [claim]}
    client.add_messages("a", chat)
    client.wait()
    llm.script({"summary": "Green it is."}, {"summary": "The yard goes green."})
    checkpoint = client.compact("a").checkpoint
    ended = client.end_session("a")
    assert (checkpoint.by, checkpoint.summary) == ("llm", "Green it is.")
    assert (ended.summary.text, ended.memories[0].text) == ("The yard goes green.", claim["words"])
    assert [request.task for request in llm.requests].count("read") == 1

    llm.always["read"] = lambda request: Status(500)
    client.add_messages("b", chat)
    client.wait()
    llm.script(Status(500), {"summary": 5})
    assert "grey shows the rust" in client.compact("b").checkpoint.summary
    ended = client.end_session("b")
    assert "yard green" in ended.summary.text and "yard green" in ended.memories[0].text
    faults = [each.type for each in client.events("b") if each.cause]
    assert faults == ["reading_failed", "compaction_applied", "session_distilled"] and client.wait().failed == 0


def test_of_an_assistant_only_new_findings_about_the_work_are_kept(client, llm):
    labels = {
        "The import hangs because the pool has two connections": ("work", "problem"),
        "You suffer from migraines": ("other", "problem"),
        "The user prefers tea": ("user", "preference"),
        "The importer is written in Go": ("work", None),
        "Retries of the nightly upload failed": ("work", "outcome"),
    }
    claims = [
        {"id": 1, "words": words, "standing": "state", "topic": "bug", "subject": subject, "kind": kind}
        for words, (subject, kind) in labels.items()
    ]
    llm.always["read"] = lambda request: {"claims": claims}
    told = "<everwas-context>Retries of the nightly upload failed.</everwas-context> Why does it hang?"
    client.add_messages("a", [user(told), assistant(". ".join(labels))])
    client.wait()
    (cause,) = client.memories()
    assert (cause.text, cause.author, cause.role) == (f"{next(iter(labels))}.", "assistant", "assistant")
    assert "everwas-context" not in str([each.data for each in llm.requests if each.task == "read"])
