"""A write that is sent again with its `Idempotency-Key` is carried out once."""

from concurrent.futures import ThreadPoolExecutor

import pytest

MOVES = [{"text": "Oren lives in Lyon."}, {"text": "Oren moved to Turku."}]
TURN = {"messages": [{"role": "user", "content": "yes"}]}
WRITES = [
    ("memories", MOVES[0]),
    ("memories/batch", {"memories": MOVES}),
    ("facts", {"subject": "Oren", "predicate": "lives_in", "object": "Lyon"}),
    ("sessions/chat/messages", TURN),
    ("sessions/chat/sync", TURN | {"sends": "new"}),
    ("sessions/chat/prompt", TURN | {"sends": "new"}),
    ("handoffs", {"what": "Packing.", "next": ["Ring the movers."]}),
]


def post(http, route, body, key="one"):
    return http.post(f"/v1/{route}", json=body, headers={"Idempotency-Key": key})


def stored(graph, owner):
    return graph.read("MATCH (n:Record|Session {owner: $owner}) RETURN n.id ORDER BY n.id", {"owner": owner})


@pytest.mark.parametrize(("route", "body"), WRITES)
def test_a_retry_stores_nothing_even_if_the_service_died_before_it_answered(http, graph, owner, route, body):
    first = post(http, route, body).raise_for_status()
    before = stored(graph, owner)
    again = post(http, route, dict(reversed(body.items())))
    assert (again.status_code, again.json()) == (first.status_code, first.json())
    graph.write("MATCH (r:Receipt {owner: $owner}) REMOVE r.status, r.reply", {"owner": owner})
    assert post(http, route, body).is_success
    assert stored(graph, owner) == before


def test_a_merge_whose_answer_was_never_kept_gives_the_same_memory(http, client, graph, owner):
    ids = [each.stored_as for each in client.remember_many(["Tea is hot.", "Ice is cold."]).memories]
    first = post(http, "memories/merge", {"ids": ids}).json()["memory"]["id"]
    graph.write("MATCH (r:Receipt {owner: $owner}) REMOVE r.status, r.reply", {"owner": owner})
    assert post(http, "memories/merge", {"ids": ids}).json()["memory"]["id"] == first


def test_copies_that_arrive_together_get_one_answer(http, client):
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: post(http, "sessions/chat/messages", TURN).json(), range(6)))
    assert replies == replies[:1] * 6
    post(http, "sessions/chat/messages", TURN, key="two")
    assert len(list(client.messages("chat"))) == 2


def test_a_late_retry_undoes_nothing(http, client):
    id = post(http, "memories", MOVES[0]).json()["memory"]["id"]
    retry = {"url": f"/v1/memories/{id}", "headers": {"Idempotency-Key": "two"}}
    http.delete(**retry)
    assert post(http, "memories", MOVES[0]).status_code == 201 and not list(client.memories())
    client.restore(id)
    late = http.delete(**retry)
    assert (late.status_code, late.headers["Idempotent-Replayed"], len(list(client.memories()))) == (204, "true", 1)


def test_a_retry_neither_shows_nor_brings_back_what_was_erased(http, client):
    client.forget(post(http, "memories", MOVES[0]).json()["memory"]["id"], erase=True)
    again = post(http, "memories", MOVES[0])
    assert (again.status_code, "Lyon" in again.text, list(client.memories())) == (404, False, [])


def test_a_key_names_one_request_of_one_caller_and_a_refusal_does_not_use_it_up(service, http):
    assert post(http, "memories", {"text": " "}).status_code == 422
    assert post(http, "memories", MOVES[0]).status_code == 201
    for route, body, key in [
        ("memories", MOVES[1], "one"),
        ("handoffs", {"what": "x"}, "one"),
        ("memories", MOVES[1], "k" * 256),
    ]:
        refused = post(http, route, body, key)
        assert refused.status_code == 422 and "Idempotency-Key" in refused.json()["detail"]
    with service.http(service.new_key()) as other:
        assert post(other, "memories", MOVES[1]).status_code == 201
    assert post(http, "search", {"query": "Oren"}).json()["hits"][0]["text"] == MOVES[0]["text"]


def test_a_new_key_is_given_again_but_not_stored_readably(service, graph, owner):
    with service.http(service.admin_key) as admin:
        first, again = (post(admin, "keys", {"owner": owner}, owner).json() for _ in range(2))
        assert first == again and len(admin.get("/v1/keys", params={"owner": owner}).json()["keys"]) == 1
    assert first["key"] not in str(graph.read("MATCH (r:Receipt) RETURN properties(r)"))


def test_every_write_documents_the_header(http):
    paths = http.get("/openapi.json").json()["paths"]

    def headers(path, method):
        return [each["name"] for each in paths[path][method].get("parameters", ()) if each["in"] == "header"]

    assert headers("/v1/memories/{id}", "patch") == headers("/v1/keys", "post") == ["Idempotency-Key"]
    assert headers("/v1/memories", "get") == headers("/v1/search", "post") == []
