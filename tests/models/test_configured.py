"""Everwas on a Neo4j given by URL, with other models than the defaults."""

import socket

from chats import small_talk, user
from everwas import Client, DocumentInput
from harness import eventually, everwas, found, free_port, put
from openai_standin import error

TOKEN = "ghp_" + "Zq7Lm2Xc9Vb4" * 3


def test_only_what_differs_is_embedded_and_never_a_secret(configured, endpoint):
    with configured(**endpoint.settings) as service, service.client() as client:
        put(client, ("a", "", f"# One\n\nFirst part, {TOKEN}.\n\n# Two\n\nSecond part."))
        client.search(f"part {TOKEN}")
        assert len(endpoint.texts) > 3 and not any(TOKEN in text for text in endpoint.texts)
        endpoint.requests.clear()
        put(client, ("a", "", f"# New\n\nA preface.\n\n# One\n\nFirst part, {TOKEN}.\n\n# Two\n\nSecond part."))
        assert endpoint.texts == ["New\n# New\n\nA preface."]


def test_search_goes_on_by_keywords_while_the_embedder_fails_and_then_catches_up(configured, endpoint, tmp_path):
    endpoint.reply = error(500, "overloaded")
    with configured(**endpoint.settings) as service:
        key = service.new_key()
        client = Client(service.url, key)
        with service.http(key) as http:
            assert http.post("/v1/memories", json={"text": "The pilot boat needs fenders."}).status_code == 202
        reply = client.search("fender")
        assert (len(reply.hits), reply.degraded, client.health().status) == (1, ["dense"], "degraded")
        assert "500" in eventually(lambda: client.status().errors)[0]

        (tmp_path / "credential").write_text("second-credential")
        endpoint.key = "second-credential"
        endpoint.reply = None
        eventually(lambda: (status := client.status()).pending + status.failed == 0)
        reply = client.search("fenders", explain=True)
        assert (reply.hits[0].explanation.ranks["dense"], reply.degraded, client.health().status) == (1, [], "ok")
    assert "-credential" not in service.log.read_text()


def test_an_embedder_that_changes_its_size_counts_as_down(configured, tmp_path, monkeypatch):
    size = tmp_path / "size"
    size.write_text("4")
    monkeypatch.setenv("SIZE", str(size))
    with configured(embedder="replacements:Resizable") as service, service.client() as client:
        client.remember("The pilot boat needs fenders.")
        size.write_text("5")
        client.remember("The tug needs fenders.")
        reply = client.search("fenders")
        assert (len(reply.hits), reply.degraded, client.health().status) == (2, ["dense"], "degraded")
        assert "used to give 4" in client.status().errors[0]


def test_any_sentence_transformers_model_runs_in_a_child_process(configured):
    with configured(
        embedder="sentence-transformers", embedder_model="sentence-transformers/all-MiniLM-L6-v2"
    ) as service:
        client = service.client()
        put(client, ("dog", "", "The puppy barks at night."), ("tax", "", "Invoices are due monthly."))
        assert found(client, "dog", "source_id", only_relevant=False) == ["dog", "tax"]


def test_a_users_own_parts_and_a_record_that_breaks_one(configured, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTIDOTE", str(tmp_path / "antidote"))
    with configured(extractor="replacements:Arrows", reranker="replacements:Shortest") as service:
        client = service.client()
        texts = ["water: spring -> tank", "water with poison: tank -> tap", "water"]
        run = client.add_documents([DocumentInput(source_id=text, text=text) for text in texts]).run
        run = client.wait_for_run(run.id)
        assert (run.status, run.steps["link"].done, run.errors) == ("failed", 2, ["ValueError: cannot read this"])
        assert found(client, "water", rerank=True) == sorted(texts, key=len)
        assert client.search("broken water", rerank=True).degraded == ["rerank"]

        unreadable = client.remember("More poison.").memory
        eventually(lambda: client.status().failed == 2)
        client.forget(unreadable.id)
        assert (client.wait().failed, client.retry().retried, client.wait().failed) == (1, 1, 1)
        (tmp_path / "antidote").touch()
        client.retry_run(run.id)
        assert client.wait_for_run(run.id).status == "done"
        tank = next(client.entities(name="tank"))
        assert (tank.type, [fact.predicate for fact in client.relations(tank.id)]) == ("concept", ["flows_into"] * 2)


def test_without_qdrant_writes_are_kept_and_search_falls_back(configured):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        with configured(qdrant_url=f"http://127.0.0.1:{refusing.getsockname()[1]}") as service:
            client = service.client()
            service.client().remember("Another owner's fenders.")
            client.remember("The pilot boat needs fenders.")
            reply = client.search('fenders "AND (')
            assert ([hit.text for hit in reply.hits], reply.degraded) == (
                ["The pilot boat needs fenders."],
                ["dense", "sparse"],
            )
            assert (client.status().indexed, client.health().status) == (None, "degraded")


def test_a_public_url_is_accepted_as_host_and_origin(configured):
    with configured(public_url="https://memory.example/", embedder="none") as service, service.http(None) as http:
        statuses = [
            http.get("/health", headers={"Host": "memory.example", "Origin": origin}).status_code
            for origin in ("https://memory.example", "https://memory.example:8443")
        ]
        assert statuses == [200, 403] and "https://memory.example/docs" in service.log.read_text()


def test_a_foreign_database_stops_the_start(spare, spare_neo4j, tmp_path):
    spare.write("CREATE (:Movie)")
    result = everwas(
        "serve", "--data", tmp_path, "--port", free_port(), embedder="none", extractor="none", **spare_neo4j
    )
    assert result.returncode == 1 and "not Everwas's" in result.stderr and "Traceback" not in result.stderr


def test_a_users_counter_and_summariser_and_the_distilling_of_quiet_sessions(configured):
    parts = {"token_counter": "replacements:Words", "summariser": "replacements:Tally", "distil_after": 1}
    with configured(**parts) as service, service.client() as client:
        client.add_messages("a", [user("We decided to buy a crane, because lifting is slow."), *small_talk(10)[1:]])
        assert client.prompt("a").tokens < 260, "by the built-in estimate it is over 280"
        assert client.compact("a").checkpoint.summary == "12 turns so far"
        eventually(lambda: not next(client.sessions()).undistilled)

        client.add_messages("a", small_talk(5, 10))
        assert client.compact("a").checkpoint.summary == "22 turns so far"
        eventually(lambda: not next(client.sessions()).undistilled)
        assert [each.messages for each in client.events("a") if each.type == "session_distilled"] == [20, 10]
        kinds = [each.kind for each in client.memories()]
        assert "decision" in kinds and kinds.count("session_summary") == 1

        client.add_messages("b", [user("We decided to ban poison."), *small_talk(10)[1:]])
        failed = client.compact("b")
        assert failed.checkpoint.by == "rules" and "cannot read this" in failed.events[-1].cause


def test_what_a_reader_cannot_read_is_owed_until_it_can(configured, tmp_path):
    (tmp_path / "empty").mkdir()
    service = configured(embedder="none")
    service.start(reader_base_model=tmp_path / "empty")
    try:
        client = Client(service.url, service.new_key())
        client.add_messages("a", [user("I am allergic to celery.")])
        eventually(lambda: "EVERWAS_READER_BASE_MODEL" in service.log.read_text())
        assert client.status().pending and not list(client.memories())
    finally:
        service.stop()
    with service:
        client.wait()
        assert [each.text for each in client.memories()] == ["I am allergic to celery."]
