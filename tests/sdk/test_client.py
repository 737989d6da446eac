"""Both clients against the real service."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import pytest

from everwas import DocumentInput, Forbidden, InvalidInput, MessageInput, NotFound, Unauthorized


@pytest.fixture
def either(connect, service, key):
    return connect(service.url, key)


def test_a_memory_from_first_to_last(either):
    reply = either.remember(
        "The standup is at nine.", scope="a b&c", occurred_at=date(2024, 5, 1), tags=("team",), metadata={"n": 1}
    )
    memory = either.memory(reply.memory.id)
    assert (reply.outcome, memory.tags, memory.metadata) == ("created", ["team"], {"n": 1})
    assert memory.occurred_at == datetime(2024, 5, 1, tzinfo=UTC)
    assert either.wait("a b&c", timeout=120).records == 1
    assert [scope.name for scope in either.scopes()] == ["a b&c"]
    assert either.retry("a b&c").retried == 0

    either.forget(memory.id)
    assert either.memory(memory.id).retracted_at
    assert either.status().records == 0
    either.forget(memory.id, erase=True)
    with pytest.raises(NotFound):
        either.memory(memory.id)


def test_search_in_each_format(either):
    old = either.remember("The office printer is blue.", occurred_at="2020-01-01").memory
    new = either.remember("The office kettle is red.", occurred_at=datetime(2024, 1, 1, tzinfo=UTC)).memory
    either.wait(timeout=120)

    [hit] = either.search("office", scope=["default"], until=date(2021, 1, 1), explain=True).hits
    assert (hit.id, bool(hit.explanation.ranks)) == (old.id, True)
    assert "kettle is red" in either.search("kettle", format="text", max_tokens=300).text
    assert [line.id for line in either.search_index("office", since="2021-01-01").hits] == [new.id]
    assert [record.text for record in either.fetch([new.id, old.id])] == [new.text, old.text]
    assert either.fetch([]) == []


def test_documents_and_runs(either):
    given = [DocumentInput(source_id="a.md", text="See [b](b.md)."), {"source_id": "b.md", "text": "Bees."}]
    reply = either.add_documents(iter(given), scope="s", collection="notes")
    first, second = reply.documents
    assert either.wait_for_run(reply.run.id, timeout=120).status == "done"
    assert either.run(reply.run.id, wait=1).created == 2
    assert either.retry_run(reply.run.id).status == "done"
    assert [run.id for run in either.runs("s")] == [reply.run.id]
    assert [(each.name, each.documents) for each in either.collections("s")] == [("notes", 2)]
    assert either.document(first.id).links_to == [second.id]

    either.delete_document(first.id)
    assert [each.source_id for each in either.documents(scope="s", collection="notes")] == ["b.md"]


def test_entities_and_their_relations(either):
    either.remember("Marie Curie lived in Paris.")
    either.wait(timeout=120)
    [person] = either.entities(scope="default", name="Marie Curie")
    assert either.entity(person.id) == person
    assert [relation.object for relation in either.relations(person.id)] == ["Paris"]
    assert [each.name for each in either.neighbours(person.id, hops=2, limit=5).neighbours] == ["Paris"]


def test_any_session_name_stays_its_own(either):
    names = ["a/b", "a%2Fb", "..", ".", "../../keys", "a?scope=x#y", "a/messages", "/a/", "a//b", "größe +1"]
    for name in names:
        either.add_messages(name, [{"role": "system", "content": name}])
    assert [[message["content"] for message in either.messages(name)] for name in names] == [[n] for n in names]


def test_messages_come_back_as_sent(either):
    call = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    sent = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": None, "tool_calls": [call]}]
    assert either.add_messages("chat", [MessageInput(**sent[0]), sent[1]], scope="s").appended == 2
    assert list(either.messages("chat", scope="s")) == sent


def test_lists_follow_their_cursor(either, http):
    sent = [{"role": "system", "content": str(number)} for number in range(1001)]
    either.add_messages("long", sent)
    assert http.get("/v1/sessions/long/messages").json()["next_cursor"]
    assert list(either.messages("long")) == sent


def test_keys(connect, service, owner):
    admin = connect(service.url, service.admin_key)
    made = admin.create_key(owner, name="reader", scopes=["a"], read_only=True, scope_required=True)
    assert [(key.id, key.name, key.scopes) for key in admin.keys(owner)] == [(made.id, "reader", ["a"])]

    reader = connect(service.url, made.key)
    with pytest.raises(Forbidden, match="read-only"):
        reader.remember("No.", scope="a")
    with pytest.raises(InvalidInput, match="scope_required"):
        reader.search("anything")
    admin.revoke_key(made.id)
    with pytest.raises(Unauthorized):
        reader.status("a")


def test_the_environment_supplies_the_address_and_both_keys(connect, service, key, owner, monkeypatch):
    monkeypatch.setenv("EVERWAS_URL", service.url + "/")
    monkeypatch.setenv("EVERWAS_KEY", key)
    monkeypatch.setenv("EVERWAS_ADMIN_KEY", service.admin_key)
    client = connect()
    assert client.health().version
    assert client.status().records == 0
    assert [each.owner for each in client.keys(owner)] == [owner]


def test_threads_can_share_a_client(client):
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda n: client.search(f"query {n}"), range(8)))
    assert [reply.query for reply in replies] == [f"query {n}" for n in range(8)]
