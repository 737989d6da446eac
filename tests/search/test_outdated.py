"""Records that are partly outdated, and turns with their memories. Rulings by hand keep the judge out of it."""

import pytest

from harness import found

LIVES = "I live in Bergen"
KEEPS = "I have two rabbits"


def say(client, text, day, session):
    message = {"role": "user", "content": text, "occurred_at": day, "source_id": session}
    (id,) = client.add_messages(session, [message]).ids
    client.wait()
    return id


def memory_of(client, word):
    return next(memory for memory in client.memories(include_retired=True) if word in memory.text)


@pytest.fixture
def moved(client):
    """Three turns, of which the second and the third each end the home in the one before."""
    client.set_rules(auto_retire=False)
    days = {f"{LIVES}. {KEEPS}.": "2024-02-01", "I moved to Tartu": "2025-02-01", "I moved to Graz": "2026-02-01"}
    turns = [say(client, text, day, f"t{n}") for n, (text, day) in enumerate(days.items())]
    homes = [memory_of(client, town).id for town in ("Bergen", "Tartu", "Graz")]
    client.supersede(homes[0], by=homes[1])
    client.supersede(homes[1], by=homes[2])
    return turns


def test_a_turn_ranks_below_those_that_replaced_its_claim_and_shows_the_history(client, moved):
    hits = client.search("Bergen", types=["message"]).hits
    assert [hit.id for hit in hits] == moved[::-1] == found(client, "Do I live in Bergen?", "id")
    assert found(client, "Bergen", "id", limit=1) == moved[-1:]
    (ended,) = hits[2].outdated
    assert (hits[2].text[ended.start : ended.end], str(ended.valid_to.date())) == (LIVES, "2025-02-01")
    assert (ended.successor.text, hits[2].superseded_by) == ("I moved to Tartu", moved[1])
    assert [(each.text, each.valid_to.year) for each in hits[0].replaced] == [("I moved to Tartu", 2026)]
    assert f"[outdated since 2025-02-01: {LIVES}]. {KEEPS}" in client.search("Bergen", format="text").text


def test_a_turn_keeps_its_rank_for_what_still_holds_and_for_its_own_time(client, moved):
    best = client.search("How many rabbits do I have?").hits[0]
    assert (best.id, len(best.outdated), [each.text for each in best.memories]) == (moved[0], 1, [f"{KEEPS}."])
    assert found(client, "Where did I live in February 2024?", "id")[0] == moved[0]
    assert [(hit.id, hit.outdated) for hit in client.search("Bergen", as_of="2024-06-01").hits] == [(moved[0], [])]


def test_a_memory_and_its_turn_make_one_hit_until_the_memory_stands_alone(client):
    say(client, f"{KEEPS}. What should they eat in winter?", "2024-02-01", "a")
    say(client, "What is a good name for a boat?", "2024-03-01", "b")
    memory = memory_of(client, "rabbits")
    both, turns = (client.search("rabbits", types=types, only_relevant=False) for types in (None, ["message"]))
    assert [(hit.source_id, hit.score) for hit in both.hits] == [(hit.source_id, hit.score) for hit in turns.hits]
    assert [each.id for each in both.hits[0].memories] == [memory.id] and not both.memories
    assert found(client, "rabbits", "id", kinds=[memory.kind]) == [memory.id]
    client.update(memory.id, text="I have two angora rabbits.")
    client.wait()
    assert memory.id in found(client, "angora rabbits", "id")


def test_a_memory_with_an_ended_claim_stays_and_its_claims_are_no_hits(client):
    whole = client.remember(f"{LIVES}. {KEEPS}.", occurred_at="2024-02-01").memory.id
    later = client.remember("I live in Tartu.", occurred_at="2025-02-01").memory.id
    client.wait()
    assert found(client, "Where do I live?", "id") == [later, whole]
    best = client.search("How many rabbits do I have?").hits[0]
    assert (best.id, [(each.text, each.superseded_by) for each in best.outdated]) == (whole, [(LIVES, later)])
    assert client.fetch([whole])[0].outdated == best.outdated
    assert not client.search("Bergen", as_of="2024-06-01").hits[0].outdated
