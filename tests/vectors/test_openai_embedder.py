import logging
import traceback

import httpx
import pytest

from everwas import Embedder, InvalidInput, Unavailable
from everwas_vectors.embedders import openai
from everwas_vectors.embedders.openai import OpenAIEmbedder
from openai_standin import OpenAIStandIn, embedding, error

KEY = "test-4fJ8s0Lq2ZxVb7Nc91Kd"


@pytest.fixture
def endpoint():
    with OpenAIStandIn() as standin:
        yield standin


def embedder(endpoint, **given):
    return OpenAIEmbedder(**{"model": endpoint.model, "base_url": endpoint.base_url, "credential": lambda: KEY} | given)


def test_vectors_come_in_the_order_of_the_texts_from_small_batches(endpoint):
    texts = [f"note {number}" for number in range(70)] + ["long " * 5_000] * 3
    assert embedder(endpoint, dimensions=8).embed(texts) == [embedding(text, 8) for text in texts]
    batches = [request.body["input"] for request in endpoint.requests]
    assert all(len(batch) <= 32 and len("".join(batch)) <= 60_000 for batch in batches)


def test_empty_and_broken_texts_are_embedded_too(endpoint):
    assert embedder(endpoint).embed([]) == endpoint.requests == []
    assert len(embedder(endpoint).embed(["", "half \ud83d"])) == 2
    assert "dimensions" not in endpoint.requests[0].body


def test_the_name_tells_models_and_dimensions_apart(endpoint):
    made = [embedder(endpoint), embedder(endpoint, model="other"), embedder(endpoint, dimensions=8)]
    assert len({each.name for each in made}) == 3
    assert isinstance(made[0], Embedder)


@pytest.mark.parametrize("ending", ["/", "/embeddings"])
def test_a_base_url_may_be_pasted_with_an_ending(endpoint, ending):
    assert embedder(endpoint, base_url=endpoint.base_url + ending).embed(["a"]) == [embedding("a")]


def test_the_credential_is_looked_up_for_each_request(endpoint):
    rotating = embedder(endpoint, credential=iter(["first", "second"]).__next__)
    rotating.embed(["a"])
    rotating.embed(["a"])
    assert [request.authorization for request in endpoint.requests] == ["Bearer first", "Bearer second"]


def test_openai_api_key_goes_to_openai_alone(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    embedder(endpoint, credential=lambda: None).embed(["a"])
    monkeypatch.setattr(openai, "DEFAULT_BASE_URL", endpoint.base_url)
    default = embedder(endpoint, base_url=None, credential=lambda: None)
    default.embed(["a"])
    assert [request.authorization for request in endpoint.requests] == [None, f"Bearer {KEY}"]
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(Unavailable, match="Set OPENAI_API_KEY"):
        default.embed(["a"])


@pytest.mark.parametrize("status", [301, 400, 401, 402, 403, 404, 429, 500, 503])
def test_a_failure_that_is_not_the_texts_fault_can_be_retried(endpoint, status):
    endpoint.reply = error(status, "Not\x1b\ntoday.")
    with pytest.raises(Unavailable, match=rf"{status} \(Not today\)"):
        embedder(endpoint).embed(["a"])


def test_a_refused_text_is_invalid_input(endpoint):
    with pytest.raises(InvalidInput, match="maximum context length"):
        embedder(endpoint).embed(["a" * (endpoint.longest_text + 1)])


def items(*vectors, indexes=(0, 1)):
    return {"data": [{"index": index, "embedding": vector} for index, vector in zip(indexes, vectors, strict=False)]}


@pytest.mark.parametrize(
    "reply",
    [
        b"<html>",
        [],
        {"error": {"message": "overloaded"}},
        items([1, 2]),
        items([1, 2], [1, 2], indexes=(0, 0)),
        items([1, 2], [1, 2, 3]),
        items([1, 2], [1, float("nan")]),
        items([1, 2], [1, 1e300]),
        items([1, 2], [1, None]),
        items([1, 2], [0, 0]),
        items([], []),
    ],
)
def test_a_malformed_reply_is_unavailable(endpoint, reply):
    endpoint.reply = 200, reply
    with pytest.raises(Unavailable, match="embedding endpoint"):
        embedder(endpoint).embed(["a", "b"])


def test_an_endpoint_that_ignores_dimensions_is_caught(endpoint):
    endpoint.reply = 200, items([1, 2])
    with pytest.raises(Unavailable, match="2 dimensions where 8 were expected"):
        embedder(endpoint, dimensions=8).embed(["a"])


def test_a_dead_or_stalled_endpoint_is_unavailable(endpoint, dead_url, monkeypatch):
    with pytest.raises(Unavailable, match="does not answer"):
        embedder(endpoint, base_url=dead_url).embed(["a"])
    monkeypatch.setattr(openai, "QUERY_TIMEOUT", httpx.Timeout(0.05))
    endpoint.stalled = True
    with pytest.raises(Unavailable, match="Timeout"):
        embedder(endpoint).embed(["a"], query=True)


@pytest.mark.parametrize(
    ("key", "reply"),
    [
        (KEY, error(401, f"Incorrect API key provided: {KEY}.")),
        (KEY, error(401, f"Incorrect API key provided: {KEY[:8]}*****{KEY[-4:]}.")),
        (KEY, error(400, f"Bad header {KEY[:-3]}")),
        (KEY, (500, {"error": f"upstream saw {KEY}"})),
        (KEY, (502, KEY.encode())),
        (KEY, (200, {"data": KEY})),
        (f"{KEY}\nsecond line", None),
    ],
)
def test_the_key_is_in_no_error_log_or_repr(endpoint, caplog, key, reply):
    caplog.set_level(logging.DEBUG)
    endpoint.reply = reply
    leaky = embedder(endpoint, credential=lambda: key)
    with pytest.raises(Unavailable) as raised:
        leaky.embed(["a"])
    shown = "".join([*traceback.format_exception(raised.value), caplog.text, repr(vars(leaky))])
    assert KEY[:8] not in shown
    assert KEY[-4:] not in shown


@pytest.mark.parametrize(
    "given",
    [
        {"model": ""},
        {"dimensions": 0},
        {"base_url": "localhost:11434"},
        {"base_url": "http://host:port"},
        {"base_url": f"https://me:{KEY}@host/v1"},
        {"base_url": f"https://host/v1?key={KEY}"},
    ],
)
def test_unusable_settings_are_named(endpoint, given):
    with pytest.raises(InvalidInput, match="EVERWAS_EMBEDDER_") as raised:
        embedder(endpoint, **given)
    assert KEY not in str(raised.value)
