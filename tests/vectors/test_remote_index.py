import pytest
from qdrant_client import models

from everwas import InvalidInput, Unavailable
from everwas_vectors import remote
from everwas_vectors.remote import RemoteIndex, connect
from vectors.entries import HOME, entry, having, near, scores

pytestmark = pytest.mark.filterwarnings("ignore:Payload indexes have no effect", "ignore:Api key is used")


@pytest.fixture
def client(new_client):
    client = new_client()
    yield client
    client.close()


@pytest.fixture
def replica(client, prefix):
    return lambda: RemoteIndex(client, "first", prefix=prefix)


def record_calls(monkeypatch, client, method):
    calls, real = [], getattr(client, method)
    monkeypatch.setattr(client, method, lambda *a, **k: calls.append((a, k)) or real(*a, **k))
    return calls


def test_an_unreachable_server_fails_each_call_and_not_the_start(dead_url):
    index = RemoteIndex(connect(dead_url, "qdrant-secret"), "first")
    for call in [
        lambda: index.upsert([entry("a")]),
        lambda: index.delete("acme", ["a"]),
        lambda: index.embeddings("acme", ["a"]),
        lambda: index.search(HOME, [having(1)]),
        lambda: index.cards(HOME, ["a"]),
        lambda: index.count(HOME),
        index.is_empty,
    ]:
        with pytest.raises(Unavailable, match="does not answer") as raised:
            call()
        assert "qdrant-secret" not in str(raised.value)


def test_a_server_that_comes_back_is_used_again_even_if_it_has_lost_its_data(client, replica, dead_url, monkeypatch):
    index = replica()
    index.upsert([entry("a")])
    with monkeypatch.context() as outage:
        outage.setattr(client, "_client", connect(dead_url, None)._client)
        with pytest.raises(Unavailable, match="does not answer"):
            index.upsert([entry("b")])
    index.upsert([entry("b")])
    assert (index.count(HOME), index.openings()) == (2, 1)
    client.delete_collection(index._name)
    index.upsert([entry("c")])
    assert (index.count(HOME), index.openings()) == (1, 2), "a new opening has the audit refill it"


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("qdrant:6333", None),
        ("http://", None),
        ("http://host:port", None),
        ("http://me:secret@host", None),
        ("http://host", "secret\nsecret"),
    ],
)
def test_an_unusable_url_or_key_is_refused_without_repeating_it(url, key):
    with pytest.raises(InvalidInput, match="Qdrant") as raised:
        connect(url, key)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("settings", [{"prefix": "a/b"}, {"prefix": ""}, {"shards": 0}, {"replicas": 0}])
def test_unusable_settings_are_refused(client, settings):
    with pytest.raises(InvalidInput):
        RemoteIndex(client, None, **settings)


def test_a_server_without_idf_for_each_tenant_is_refused(client, replica, monkeypatch):
    monkeypatch.setattr(client, "info", lambda: models.VersionInfo(title="qdrant", version="1.9.7"))
    with pytest.raises(Unavailable, match=r"version 1\.9\.7"):
        replica().is_empty()


def test_prefixes_keep_installations_apart(client, replica, prefix):
    replica().upsert([entry("a")])
    assert RemoteIndex(client, "first", prefix=f"{prefix}-other").is_empty()


def test_the_collection_gets_its_shards_replicas_and_tenant_index(client, prefix, monkeypatch):
    made = record_calls(monkeypatch, client, "create_collection")
    indexed = record_calls(monkeypatch, client, "create_payload_index")
    assert RemoteIndex(client, None, prefix=prefix, shards=3, replicas=2).is_empty()
    assert [(k["shard_number"], k["replication_factor"]) for _, k in made] == [(3, 2)]
    assert [a[1] for a, _ in indexed if getattr(a[2], "is_tenant", False)] == ["tenant"]


def test_a_deleted_collection_is_made_again(client, replica, prefix):
    writer, reader = replica(), replica()
    writer.upsert([entry("a")])
    assert list(scores(reader, near(1, 0, 0))) == ["a"]
    client.delete_collection(f"{prefix}_records")
    assert replica().is_empty()
    assert scores(reader, near(1, 0, 0)) == {}
    client.delete_collection(f"{prefix}_records")
    writer.upsert([entry("b")])
    assert list(scores(reader, near(1, 0, 0))) == ["b"]


@pytest.mark.parametrize("step", ["create_collection", "create_payload_index", "create_vector_name"])
def test_losing_a_race_to_create_something_is_harmless(client, replica, monkeypatch, step):
    real = getattr(client, step)

    def overtaken(*args, **kwargs):
        monkeypatch.undo()
        replica().upsert([entry("winner")])
        return real(*args, **kwargs)

    monkeypatch.setattr(client, step, overtaken)
    replica().upsert([entry("loser")])
    assert set(scores(replica(), near(1, 0, 0))) == {"winner", "loser"}


def test_a_large_upsert_is_split_and_probes_travel_together(client, replica, monkeypatch):
    monkeypatch.setattr(remote, "_REQUEST_BYTES", 2_000)
    writes = record_calls(monkeypatch, client, "upsert")
    reads = record_calls(monkeypatch, client, "query_batch_points")
    index = replica()
    index.upsert([entry(f"r{number}") for number in range(20)])
    assert len(writes) > 1
    assert all(sum(len(point.model_dump_json()) for point in args[1]) <= 2_000 for args, _ in writes)
    assert [len(found) for found in index.search(HOME, [near(1, 0, 0), having(1)])] == [20, 20]
    assert len(reads) == 1
