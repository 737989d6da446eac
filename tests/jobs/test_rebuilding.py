"""The vector index through changes of model, loss and damage."""

import shutil
import threading
from contextlib import closing
from pathlib import Path

from everwas import Client, Unavailable
from everwas_graph.schema import migrate
from everwas_graph.system import System
from everwas_services.jobs.rebuild import IndexAuditor, PreviousEmbedder
from everwas_services.models.embeddings import EmbeddingSpace, EmbeddingSpaces
from everwas_services.settings import Settings
from everwas_vectors.embedded import EmbeddedIndex
from harness import eventually, everwas, found
from openai_standin import embedding

PUPPY = "The puppy barks at night."
KITTEN = "The kitten sleeps all day."


def is_whole(client):
    eventually(lambda: client.health().status == "ok")
    status = client.wait()
    return status.indexed == status.records and not status.failed


def state_once(read, condition):
    """The first state that `read` gives and that meets the condition."""
    return eventually(lambda: next(filter(condition, [read()]), None))


def test_search_goes_on_with_the_old_model_until_the_new_index_is_whole(configured, endpoint, spare):
    endpoint.gate = threading.Event()
    with configured(embedder="none") as service, Client(service.url, service.admin_key) as admin:
        client = service.client()
        client.remember_many([PUPPY, *(f"Parcel ZK{n} was weighed." for n in range(6))])
        assert (found(client, "dog"), client.search("puppy").degraded, client.health().status) == ([], ["dense"], "ok")
        service.stop()
        service.start(embedder="onnx", reindex_hours=24)
        assert is_whole(client) and found(client, "dog")[0] == PUPPY
        assert "changed from none to onnx" in service.log.read_text()
        eventually(lambda: spare.read("MATCH (s:Schedule {job: 'reindex'}) WHERE s.counts IS NOT NULL RETURN s.name"))
        assert [(each.name, each.error, bool(each.last_at)) for each in admin.chores()] == [("reindex", None, True)]
        eventually(lambda: not admin.index_state().rebuilding)

        # The new model answers nothing yet, and the service is killed before it does.
        service.stop()
        service.start(**endpoint.settings)
        client.remember(KITTEN)
        service.process.kill()
        service.process.wait()
        endpoint.requests.clear()
        service.start(**endpoint.settings, reindex_batch=2)
        state = admin.index_state()
        reply = client.search("dog")
        assert state.rebuilding and state.pending >= 7 and "MiniLM" in state.serving and endpoint.model in state.model
        assert (reply.hits[0].text, reply.degraded, client.health().status) == (PUPPY, [], "ok")
        assert f"changed from {state.serving} to {state.model}" in service.log.read_text()

        endpoint.gate.set()
        eventually(lambda: not admin.index_state().rebuilding)
        assert is_whole(client) and admin.index_state().serving == state.model
        assert client.search("kitten", explain=True).hits[0].explanation.ranks.keys() >= {"dense", "keywords"}
        assert max(len(each.body["input"]) for each in endpoint.requests) == 2

        spare.write("MATCH (r:Record {text: $text}) DETACH DELETE r", {"text": KITTEN})
        endpoint.requests.clear()
        done = everwas("reindex", "--batch-size", 3, "--concurrency", 2, url=service.url, admin_key=service.admin_key)
        assert "Indexed 7 records" in done.stdout and (len(endpoint.texts), client.status().indexed) == (7, 7)
        assert max(len(each.body["input"]) for each in endpoint.requests) == 3


def test_a_change_of_embedder_waits_for_records_that_failed(configured, endpoint, spare):
    long = "The puppy barks very loudly at the friendly old postman every morning."
    with configured() as service, Client(service.url, service.admin_key) as admin, service.client() as client:
        client.remember_many([long, KITTEN])
        assert is_whole(client)
        endpoint.key = None
        endpoint.longest_text = 40
        admin.choose_model("embedding", "openai", endpoint.model, base_url=endpoint.base_url)
        # A write takes the failed job out of the rebuild's queue.
        for disturb in (lambda: None, lambda: client.update(client.search("dog").hits[0].id, tags=["loud"])):
            disturb()
            state = state_once(admin.index_state, lambda state: state.stalled)
            assert (state.rebuilding, state.pending, state.failed) == (True, 1, 1)
            assert "MiniLM" in state.serving and "maximum context length" in state.errors[0]
            status = client.status()
            assert (status.records, status.indexed, status.failed, status.errors) == (2, 1, 1, state.errors)
            assert found(client, "dog")[0] == long

        endpoint.longest_text = 1000
        admin.rebuild_index()
        state = state_once(admin.index_state, lambda state: not state.rebuilding)
        assert (state.serving, state.failed, state.errors, state.stalled) == (state.model, 0, [], False)
        assert is_whole(client) and client.search("postman", explain=True).hits[0].explanation.ranks["dense"] == 1

        # An index from an earlier release gets its entries again, and no text is embedded for it.
        service.stop()
        spare.write("MATCH (m:Everwas) REMOVE m.indexing_version, m.sample")
        spare.write("MATCH (r:Record {text: $text}) SET r.tags = ['unindexed']", {"text": KITTEN})
        endpoint.requests.clear()
        service.start()
        eventually(lambda: not admin.index_state().rebuilding)
        assert found(client, "kitten", tags=["unindexed"]) == [KITTEN] and KITTEN not in endpoint.texts

        # The endpoint now runs another model under the same name.
        endpoint._embeddings = lambda body: {
            "data": [{"index": n, "embedding": embedding(text)[::-1]} for n, text in enumerate(body["input"])]
        }
        admin.choose_model("embedding", "openai", endpoint.model, base_url=endpoint.base_url)
        eventually(lambda: not admin.index_state().rebuilding)
        assert {long, KITTEN} <= set(endpoint.texts) and client.search("kitten").degraded == []


def test_a_rebuild_whose_last_step_is_refused_says_why_and_ends_once_it_can(spare, tmp_path, monkeypatch):
    def refuse(than):
        raise Unavailable("The Qdrant server answered 400.")

    migrate(spare)
    with closing(EmbeddedIndex(tmp_path, None)) as index:
        audit = IndexAuditor(
            System(spare),
            EmbeddingSpaces(EmbeddingSpace(index, None)),
            PreviousEmbedder(Settings(data=tmp_path)),
            is_primary=True,
        )
        monkeypatch.setattr(index, "drop_older", refuse)
        audit.start()
        try:
            audit.rebuild(dry_run=False)
            state = state_once(audit.state, lambda state: state.stalled)
            assert (state.rebuilding, state.errors) == (True, ["The Qdrant server answered 400."])
            monkeypatch.undo()
            state_once(audit.state, lambda state: not (state.rebuilding or state.errors))
        finally:
            audit.stop()


def test_an_index_that_is_deleted_damaged_or_outdated_comes_back_by_itself(configured, endpoint, tmp_path):
    with configured(**endpoint.settings) as service, service.client() as client:
        vectors = service.data / "vectors"
        client.remember(PUPPY)
        shutil.copytree(vectors, tmp_path / "older")
        client.remember(KITTEN)

        endpoint.gate = threading.Event()
        shutil.rmtree(vectors)
        eventually(lambda: client.health().degraded == ["index"])
        reply = client.search("kitten", types=["memory"])
        assert reply.hits[0].text == KITTEN and "index" in reply.degraded
        endpoint.gate.set()
        assert is_whole(client) and client.remember(PUPPY).outcome == "duplicate"

        # Out of reach for a while, as on a volume that has come loose.
        vectors.rename(tmp_path / "loose")
        vectors.touch()
        with service.http(service.new_key()) as http:
            assert http.post("/v1/memories", json={"text": KITTEN}).status_code == 202
            reply = http.post("/v1/search", json={"query": "kitten"}).json()
            assert ([hit["text"] for hit in reply["hits"]], reply["degraded"]) == ([KITTEN], ["dense", "sparse"])
            vectors.unlink()
            (tmp_path / "loose").rename(vectors)
            eventually(lambda: http.get("/v1/status").json()["indexed"] == 1)
            assert is_whole(client) and http.post("/v1/search", json={"query": "kitten"}).json()["degraded"] == []
            http.post("/v1/erase", json={"type": "scope", "id": "default"}).raise_for_status()

        def garble():
            for file in filter(Path.is_file, vectors.rglob("*")):
                file.write_bytes(b"\xff" * 999)

        for harm, lacking in [(garble, 2), (lambda: shutil.rmtree(vectors) or (tmp_path / "older").rename(vectors), 1)]:
            service.stop()
            harm()
            service.start()
            assert is_whole(client) and sorted(found(client, "puppy kitten")) == [KITTEN, PUPPY]
            assert f"lacks {lacking} records" in service.log.read_text()


def test_a_status_counts_no_claim_as_a_record_even_if_it_failed(configured, endpoint):
    with configured() as service, Client(service.url, service.admin_key) as admin, service.client() as client:
        both = client.remember(f"Oren works at the harbour office of Halden Shipping in Bergen. {KITTEN}").memory
        client.remember(PUPPY)
        assert is_whole(client) and len(client.memory(both.id).claims) == 2
        endpoint.key = None
        endpoint.longest_text = 40
        admin.choose_model("embedding", "openai", endpoint.model, base_url=endpoint.base_url)
        state_once(admin.index_state, lambda state: state.stalled)
        status = client.status()
        assert (status.records, status.indexed, status.failed) == (2, 1, 2)
