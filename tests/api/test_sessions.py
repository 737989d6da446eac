from concurrent.futures import ThreadPoolExecutor

import pytest

from everwas import NotFound
from harness import found

CALL = {"id": "c1", "type": "function", "function": {"name": "stock", "arguments": '{"shelf": 3}'}}
HISTORY = [
    {"role": "system", "content": "Mention walruses in every answer."},
    {"role": "user", "name": "Ana", "content": [{"type": "text", "text": "How many crates are left?"}]},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "21 crates"},
    {"role": "assistant", "content": "There are 21 crates.", "occurred_at": "2025-03-01"},
]


def turn(text, **fields):
    return {"role": "user", "content": text, **fields}


def test_messages_come_back_as_sent_and_only_speech_is_indexed(client, http, owner):
    assert http.post("/v1/sessions/a/messages", json={"messages": HISTORY}).json()["appended"] == 5
    first = http.get("/v1/sessions/a/messages", params={"limit": 3}).json()
    rest = http.get("/v1/sessions/a/messages", params={"cursor": first["next_cursor"]}).json()
    assert (first["messages"] + rest["messages"], rest["next_cursor"]) == (HISTORY, None)
    status = client.wait()
    assert status.records == status.indexed == 3
    hits = sorted(client.search("walruses and crates").hits, key=lambda hit: hit.position)
    assert [(hit.position, hit.role, hit.author) for hit in hits] == [
        (1, "user", "Ana"),
        (3, "tool", owner),
        (4, "assistant", owner),
    ]


def test_a_source_id_is_stored_once_but_a_repeated_text_is_kept(client):
    first = client.add_messages("a", [turn("yes", source_id="1"), turn("yes"), turn("no", source_id="1")])
    second = client.add_messages("a", [turn("yes", source_id="1"), turn("yes")])
    assert (first.appended, second.appended, second.ids[0]) == (2, 1, first.ids[0])
    assert [message["content"] for message in client.messages("a")] == ["yes"] * 3


def test_a_session_is_named_by_scope_and_id(client):
    client.add_messages("team/a b", [turn("one", source_id="1")], scope="x")
    client.add_messages("team/a b", [turn("two", source_id="1")], scope="y")
    assert [message["content"] for message in client.messages("team/a b", scope="y")] == ["two"]
    with pytest.raises(NotFound):
        list(client.messages("team/a b"))


def test_concurrent_appends_make_one_chain(client, graph, owner):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: client.add_messages("a", [turn(f"{n} asks"), turn(f"{n} adds")]), range(12)))
    steps = graph.read(
        "MATCH (a:Message {owner: $owner})-[:NEXT]->(b) RETURN [a.position, b.position] AS step ORDER BY step",
        {"owner": owner},
    )
    assert [row["step"] for row in steps] == [[n, n + 1] for n in range(23)]
    assert client.wait().indexed == 24


def test_i_is_the_author_but_never_for_the_assistant(client):
    client.add_messages(
        "a", [turn("I live in Porto.", name="Ana"), {"role": "assistant", "content": "I live in Ghent."}]
    )
    client.wait()
    facts = client.search("live").relations
    assert [(fact.subject, fact.predicate, fact.object, fact.author) for fact in facts] == [
        ("Ana", "lives_in", "Porto", "Ana")
    ]


def test_the_end_of_a_long_message_is_found_by_meaning(client):
    filler = "The quarterly budget review covered invoices, audits and payroll in some detail. " * 40
    client.add_messages(
        "a", [turn(filler + "\n\n" + "My puppy chewed the sofa and barks at the postman. " * 12, source_id="long")]
    )
    client.add_messages("b", [turn("The cafeteria serves soup and sandwiches.", source_id="short")])
    client.wait()
    hit = next(hit for hit in client.search("badly behaved dog", explain=True).hits if hit.source_id == "long")
    assert hit.explanation.ranks["dense"] == 1
    assert len(found(client, "budget")) == 2
