import time
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from qdrant_client import models

from entries import HOME, entry, having, near, scores
from everwas import InvalidInput, Unavailable
from everwas.selection import EVER, Moment, Selection
from everwas_services.models import plugins
from everwas_services.settings import Settings
from everwas_vectors import layout, remote
from everwas_vectors.remote import RemoteIndex, connect

pytestmark = pytest.mark.filterwarnings(
    "ignore:Payload indexes have no effect", "ignore:Api key is used", "ignore:Local mode performs"
)
FIRST = layout.dense_name("first")


@pytest.fixture
def client(new_client):
    client = new_client()
    yield client
    client.close()


@pytest.fixture
def replica(client, prefix):
    return lambda: RemoteIndex(client, "first", prefix=prefix)


def record_calls(monkeypatch, client, method):
    calls = []
    real = getattr(client, method)
    monkeypatch.setattr(client, method, lambda *a, **k: calls.append((a, k)) or real(*a, **k))
    return calls


def collections_of(client, prefix):
    return {each.name for each in client.get_collections().collections if each.name.startswith(prefix)}


def wipe(client, prefix):
    for name in collections_of(client, prefix):
        client.delete_collection(name)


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


def test_a_server_that_comes_back_is_used_again_even_if_it_has_lost_its_data(
    client, replica, prefix, dead_url, monkeypatch
):
    index = replica()
    index.upsert([entry("a")])
    with monkeypatch.context() as outage:
        outage.setattr(client, "_client", connect(dead_url, None)._client)
        with pytest.raises(Unavailable, match="does not answer"):
            index.upsert([entry("b")])
    index.upsert([entry("b")])
    assert (index.count(HOME), index.openings()) == (2, 1)
    wipe(client, prefix)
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


@pytest.mark.parametrize(
    ("url", "sent_to"),
    [
        ("https://qdrant.invalid:443", "https://qdrant.invalid"),
        ("https://qdrant.invalid/", "https://qdrant.invalid"),
        ("http://qdrant.invalid:80/behind/proxy", "http://qdrant.invalid/behind/proxy"),
        ("http://qdrant.invalid:443", "http://qdrant.invalid:443"),
        ("https://[::1]:6333", "https://[::1]:6333"),
    ],
)
def test_requests_go_to_the_port_of_the_url(url, sent_to):
    assert plugins.make_vector_index(Settings(qdrant_url=url))._client._client.rest_uri == sent_to


def test_vectors_are_sharded_and_keywords_are_not_so_that_idf_is_whole(client, prefix, monkeypatch):
    made = record_calls(monkeypatch, client, "create_collection")
    indexed = record_calls(monkeypatch, client, "create_payload_index")
    RemoteIndex(client, "first", prefix=prefix, shards=3, replicas=2).upsert([entry("a")])
    shapes = [("sparse_vectors_config" in k, k["shard_number"], k["replication_factor"]) for _, k in made]
    assert shapes == [(True, 1, 2), (False, 3, 2)]
    assert {a[1] for a, _ in indexed if getattr(a[2], "is_tenant", False)} == {"tenant"}


def test_every_filter_names_only_indexed_fields_as_strict_mode_demands(client, replica, monkeypatch):
    indexed = record_calls(monkeypatch, client, "create_payload_index")
    calls = [record_calls(monkeypatch, client, name) for name in ("query_batch_points", "scroll", "count", "delete")]
    index = replica()
    then = datetime(2020, 1, 1, tzinfo=UTC)
    index.upsert([entry("a")])
    narrow = Selection("acme", None, ("memory",), ("c",), ("s",), ("t",), ("f",), then, then, (("trait",),))
    for selection in (HOME, replace(narrow, moment=Moment(as_of=then)), replace(HOME, moment=Moment(known_at=then))):
        index.search(selection, [near(1, 0, 0), near(1, 0, 0, among=["a"]), having(1)])
        index.cards(selection, ["a"])
        index.count(selection)
    index.drop_older(0)

    def fields(value):
        if isinstance(value, models.FieldCondition):
            yield value.key
        elif isinstance(value, list | tuple) or hasattr(value, "model_dump"):
            for each in value:
                yield from fields(each)

    filtered = {(args[0], field) for each in calls for args, _ in each for field in fields(args)}
    assert {field for _, field in filtered} == {"tenant", "owner", "labels", "written", *layout.TIMES}
    assert filtered <= {args[:2] for args, _ in indexed}


def test_each_graph_is_searched_alone_and_a_filtered_search_is_exact(client, replica, monkeypatch):
    index = replica()
    index.upsert([entry("now", tags=["t"]), entry("ended", ended=True, rows=[(1, 1, 0)])])
    reads = record_calls(monkeypatch, client, "query_batch_points")
    assert list(scores(index, near(1, 1, 0), replace(HOME, moment=EVER))) == ["ended", "now"]
    assert list(scores(index, near(1, 1, 0), replace(HOME, tags=("t",)))) == ["now"]
    walks, filtered = (args[1] for args, _ in reads)
    # Records, memories made of turns and claims each have a graph of what holds and of what has ended. Code has one.
    assert [(type(each.filter.must[0].match), each.params.exact) for each in walks] == [(models.MatchValue, False)] * 7
    assert len({each.filter.must[0].match.value for each in walks}) == 7
    assert [each.params.exact for each in filtered] == [True]


def test_a_model_has_a_collection_of_its_own_and_a_deletion_reaches_each(client, replica, prefix):
    unaware = replica()
    second = RemoteIndex(client, "second", prefix=prefix)
    unaware.upsert([entry("a")])
    second.upsert([entry("a", outgoing=("first", entry("a").dense))])
    unaware.delete("acme", ["a"])
    assert [client.count(name).count for name in collections_of(client, prefix)] == [0, 0, 0]
    second.drop_model("first")
    assert collections_of(client, prefix) == {f"{prefix}_keywords", f"{prefix}_{layout.dense_name('second')}"}


def test_an_earlier_releases_collection_answers_until_a_rebuild_has_filled_the_new_ones(client, replica, prefix):
    nearest_row = models.MultiVectorConfig(comparator="max_sim")
    client.create_collection(
        f"{prefix}_records",
        {FIRST: models.VectorParams(size=3, distance="Cosine", multivector_config=nearest_row)},
        dict.fromkeys(layout.SPARSE_FIELDS, models.SparseVectorParams(modifier="idf")),
    )
    vectors = {FIRST: [[1, 0, 0]], "terms": models.SparseVector(indices=[1], values=[1])}
    for id in ("old", "erased"):
        point = models.PointStruct(
            id=str(layout.point_id("acme", id)), vector=vectors, payload=layout.payload(entry(id))
        )
        client.upsert(f"{prefix}_records", [point])
    index = replica()
    other = replica()
    began = time.time()
    index.upsert([entry("new")])
    index.delete("acme", ["erased"])
    assert set(scores(other, near(1, 0, 0))) == set(scores(other, having(1))) == {"old", "new"}

    index.upsert([entry("old", rows=index.embeddings("acme", ["old"])["old"].rows)])
    index.drop_older(began)
    assert collections_of(client, prefix) == {f"{prefix}_keywords", f"{prefix}_{FIRST}"}
    assert set(scores(other, near(1, 0, 0))) == set(scores(other, having(1))) == {"old", "new"}


def test_a_deleted_collection_is_made_again(client, replica, prefix):
    writer = replica()
    reader = replica()
    writer.upsert([entry("a")])
    assert list(scores(reader, near(1, 0, 0))) == ["a"]
    wipe(client, prefix)
    assert replica().is_empty()
    assert scores(reader, near(1, 0, 0)) == {}
    wipe(client, prefix)
    writer.upsert([entry("b")])
    assert list(scores(reader, near(1, 0, 0))) == ["b"]


@pytest.mark.parametrize("step", ["create_collection", "create_payload_index"])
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
    assert [len(found) for found in index.search(HOME, [near(1, 0, 0), having(1)] * 2)] == [20] * 4
    assert len(reads) == 2
