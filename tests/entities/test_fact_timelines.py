"""Facts from chats and documents over time."""

import pytest

from everwas.models.search import OutdatedFact
from harness import found, moment, put


def say(client, text, day, session="a", **fields):
    message = {"role": "user", "name": "Ana", "content": text, "occurred_at": day} | fields
    (id,) = client.add_messages(session, [message]).ids
    client.wait()
    return id


def homes(client, name="Ana", **when):
    (person,) = client.entities(name=name, include_retired=True)
    return sorted(fact.object for fact in client.relations(person.id, **when))


@pytest.mark.parametrize("backwards", [False, True])
def test_an_outdated_hit_is_marked_and_ranks_below_its_successor(client, backwards):
    turns = [("I live in Porto.", "2025-01-10", "a"), ("I moved to Ghent.", "2025-04-10", "b")]
    old, new = [say(client, *turn) for turn in turns[:: -1 if backwards else 1]][:: -1 if backwards else 1]
    say(client, "I live in Turku.", "2025-06-01", "c", name="Ben")
    reply = client.search("flat by the river in Porto", limit=2, format="text")
    assert [(hit.id, hit.superseded_by) for hit in reply.hits] == [(new, None), (old, new)]
    assert [each.object for each in reply.hits[1].outdated if isinstance(each, OutdatedFact)] == ["Porto"]
    assert "[outdated since 2025-04-10: I live in Porto" in reply.text
    assert [fact.object for fact in reply.relations] == homes(client) == ["Ghent"]
    then = client.search("flat by the river in Porto", as_of="2025-02-01").hits
    assert [(hit.id, hit.superseded_by) for hit in then] == [(old, None)] and homes(client, as_of="2025-02-01") == [
        "Porto"
    ]
    assert "Porto" not in [each.name for each in client.entities(as_of="2024-01-01")]
    client.reinstate(old)
    assert homes(client) == ["Ghent", "Porto"]


def test_turns_of_one_request_keep_their_order(client):
    client.add_messages(
        "a", [{"role": "user", "name": "Ana", "content": f"I live in {c}."} for c in ("Porto", "Ghent")]
    )
    client.wait()
    assert homes(client) == ["Ghent"]


def test_a_fact_is_dated_by_its_sentence(client):
    say(client, "The weather is foul. I moved to Ghent last March.", "2025-06-01")
    (fact,) = client.search("Ghent").relations
    assert (fact.valid_from.year, fact.valid_from.month) == (2025, 3)


def test_assistants_and_undated_documents_retire_nothing(client):
    say(client, "Oren lives in Porto.", "2025-01-01")
    say(client, "Oren lives in Ghent.", "2025-02-01", role="assistant")
    put(client, ("a", "", "Oren lives in Turku."), scope="default")
    assert homes(client, "Oren") == ["Ghent", "Porto", "Turku"]


@pytest.mark.parametrize(("keep", "left"), [("older", ["Porto"]), ("newer", ["Ghent"]), ("both", ["Ghent", "Porto"])])
def test_an_extracted_fact_only_conflicts_with_a_stated_memory(client, keep, left):
    memory = client.remember("I live in Porto.", author="Ana", occurred_at="2025-01-01").memory.id
    message = say(client, "Ana moved to Ghent.", "2025-04-01", role="assistant")
    (conflict,) = client.conflicts()
    assert (conflict.older.id, conflict.newer.id, homes(client)) == (memory, message, ["Ghent", "Porto"])
    client.resolve(conflict.id, keep=keep)
    assert (homes(client), list(client.conflicts())) == (left, [])
    assert client.memory(memory).superseded_by == (message if keep == "newer" else None)


def test_a_turn_and_its_memory_make_one_conflict_with_a_stated_memory(client):
    client.remember("I live in Porto.", author="Ana", occurred_at="2025-01-01")
    client.set_rules(auto_retire=False)
    say(client, "I live in Ghent.", "2025-04-01")
    (conflict,) = client.conflicts()
    client.resolve(conflict.id, keep="older")
    assert (homes(client), list(client.conflicts())) == (["Porto"], [])


def test_deleting_a_document_brings_back_what_it_had_ended(client):
    pages = [
        {"source_id": city, "text": f"Oren lives in {city}.", "occurred_at": day}
        for city, day in [("Porto", "2025-01-01"), ("Ghent", "2025-04-01")]
    ]
    newer = put(client, *pages).documents[1].id
    before = moment()
    client.delete_document(newer)
    assert (homes(client, "Oren"), homes(client, "Oren", known_at=before)) == (["Porto"], ["Ghent"])
    assert [each.source_id for each in client.documents(known_at=before)] == ["Ghent", "Porto"]


def test_a_walk_through_the_past_takes_the_edges_of_that_time(client):
    people = [
        (name, name, f"{name} has a flat in {city}.")
        for name, city in [("Nadia Okonkwo", "Tallinn"), ("Ada Brandt", "Tartu")]
    ]
    id = put(client, ("heron", "Heron Gateway", "Its lead is Nadia Okonkwo."), *people).documents[0].id
    before = moment()
    put(client, ("heron", "Heron Gateway", "Its lead is Ada Brandt."))
    for known_at, lead in [(before, "Nadia Okonkwo"), (None, "Ada Brandt")]:
        hits = client.search("Who leads Heron Gateway?", known_at=known_at, explain=True).hits
        assert [hit.text for hit in hits if hit.source_id == "heron"] == [f"Its lead is {lead}."]
        assert [hit.source_id for hit in hits if hit.explanation.path and hit.source_id != "heron"] == [lead]
        document = client.document(id, known_at=known_at)
        assert [document.text] == [chunk.text for chunk in document.chunks] == [f"Its lead is {lead}."]


def test_records_that_were_already_gone_cannot_crowd_out_a_past_belief(client):
    gone = put(client, {"source_id": "old", "text": "\n".join(f"# Tide table {n}\nTide table." for n in range(130))})
    client.delete_document(gone.documents[0].id)
    put(client, ("kept", "", "Ask the harbour office about when the tide turns, as it keeps a table."))
    client.wait()
    assert found(client, "tide table", "source_id", known_at=moment()) == ["kept"]


def test_a_predicate_can_be_declared_single_valued(client):
    for host, day in [("alder", "2025-01-01"), ("birch", "2025-02-01")]:
        assert client.assert_fact("billing-api", "deployed_to", host, occurred_at=day).retired == []
    assert homes(client, "billing-api") == ["alder", "birch"]
    client.set_rules(single_valued=[*client.rules().single_valued, "deployed_to"])
    assert homes(client, "billing-api") == ["birch"]
    assert len(client.assert_fact("Billing API", "deployed_to", "cedar").retired) == 2
    assert found(client, "deployed") == ["Billing API deployed to cedar."]


def test_a_fact_that_never_held_ends_nothing(client):
    say(client, "Oren lives in Porto.", "2025-02-01")
    wrong = client.assert_fact("Oren", "lives_in", "Ghent", occurred_at="2025-03-01").memory.id
    assert homes(client, "Oren") == ["Ghent"]
    client.invalidate(wrong, at="2025-03-01")
    assert homes(client, "Oren") == ["Porto"] and [each.text for each in client.memories()] == ["Oren lives in Porto."]


def test_the_neighbours_of_a_memory_that_never_held_are_judged_against_each_other(client):
    days = {"Porto": "2025-02-01", "Ghent": "2025-03-01", "Turku": "2025-04-01"}
    ids = [client.remember(f"Oren lives in {town}.", occurred_at=day).memory.id for town, day in days.items()]
    client.invalidate(ids[1], at=days["Ghent"])
    client.wait()
    assert client.memory(ids[0]).superseded_by == ids[2] and homes(client, "Oren", as_of="2025-03-15") == ["Porto"]


@pytest.mark.parametrize("days", [("2025-01-01", "2025-03-01"), ("2025-03-01", "2025-01-01")])
def test_which_duplicate_came_first_does_not_matter_to_facts(client, days):
    for day in days:
        client.assert_fact("Oren", "lives_in", "Porto", occurred_at=day)
    say(client, "Oren lives in Ghent.", "2025-02-01", role="assistant")
    assert (homes(client, "Oren"), len(list(client.conflicts()))) == (["Ghent", "Porto"], 1)
