from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from everwas import NotFound
from harness import found


def test_a_memory_has_both_time_axes_a_version_and_an_author(client, owner):
    before = datetime.now(UTC)
    memory = client.remember(
        "Oren lives in Porto.", occurred_at="2025-01-10", tags=["home"], metadata={"a": [1]}
    ).memory
    assert memory.occurred_at == memory.valid_from == datetime(2025, 1, 10, tzinfo=UTC)
    assert before <= memory.recorded_at <= datetime.now(UTC)
    assert (memory.valid_to, memory.retracted_at, memory.superseded_by) == (None, None, None)
    assert (memory.version, memory.author, memory.scope, memory.metadata) == (1, owner, "default", {"a": [1]})
    assert client.memory(memory.id) == memory


def test_a_time_with_an_offset_is_kept_as_the_same_moment(client):
    memory = client.remember("The tide turned.", occurred_at="2025-01-10T01:30:00+02:00").memory
    assert memory.occurred_at == datetime(2025, 1, 9, 23, 30, tzinfo=UTC)


def test_a_memory_about_the_future_holds_from_now(client):
    memory = client.remember("The ferry is renamed.", occurred_at="2999-01-01").memory
    assert (memory.occurred_at.year, memory.valid_from) == (2999, memory.recorded_at)


def test_the_same_memory_again_is_a_duplicate_within_its_scope(client):
    first = client.remember("Backups run at night.")
    again = client.remember("backups run at night", author="Ben")
    assert (first.outcome, again.outcome, again.memory.id) == ("created", "duplicate", first.memory.id)
    assert client.remember("Backups run at night.", scope="other").outcome == "created"


def test_writers_racing_with_one_memory_store_it_once(client):
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: client.remember("Backups run at night."), range(6)))
    assert sorted(reply.outcome for reply in replies) == ["created"] + ["duplicate"] * 5


def test_deleting_hides_a_memory_and_its_facts_at_once_but_keeps_it(client):
    memory = client.remember("Oren lives in Porto.").memory
    assert client.wait().facts == 1
    client.forget(memory.id)
    assert found(client, "Oren") == []
    assert client.memory(memory.id).retracted_at
    status = client.wait()
    assert (status.records, status.indexed, status.entities, status.facts) == (0, 0, 0, 0)
    assert client.remember("Oren lives in Porto.").outcome == "created"


def test_erasing_leaves_nothing_in_the_graph(client, graph, owner):
    gone = client.remember("Teo Brandt works at Quillon Marsh Trading (QMT).").memory
    client.remember("Teo Brandt plays the oboe.")
    client.wait()
    client.forget(gone.id, erase=True)
    assert client.wait().indexed == 1
    with pytest.raises(NotFound):
        client.memory(gone.id)
    left = str(
        graph.read("MATCH (n {owner: $owner}) RETURN properties(n), [(n)-[r]-() | properties(r)]", {"owner": owner})
    )
    assert "Teo Brandt" in left and "quillon" not in left.lower() and "QMT" not in left


def test_a_batch_sent_once_is_never_stored_again(client):
    batch = [{"text": "Backups run at night.", "source_id": "a"}, {"text": "Lunch is at noon.", "source_id": "b"}]
    first, second = (each.memory.id for each in client.remember_many(batch, once=True).memories)
    client.forget(second)
    again = client.remember_many(batch, once=True)
    assert (again.memories, again.known) == ([], {"a": first, "b": second})
    assert [each.confirmed for each in client.memories()] == [False]


def test_only_relevant_can_leave_nothing(client):
    client.remember_many(["Backups of ledger-db run at night.", "Lunch is at noon."])
    assert [hit.text[:7] for hit in client.search("When are backups made?", only_relevant=True).hits] == ["Backups"]
    assert client.search("Rename this variable", only_relevant=True).hits == []
