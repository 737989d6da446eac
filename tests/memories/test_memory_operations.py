import pytest

from everwas import InvalidInput
from harness import eventually, found, moment, put


def test_an_update_keeps_the_old_version_which_known_at_still_finds(client):
    old = client.remember("Oren lives in Porto.", tags=["home"]).memory
    put(client, *((str(n), "", f"Ferry {n} sails from the port.") for n in range(12)), scope="default")
    before = moment()
    new = client.update(old.id, text="The spare key is under the mat.", importance=5, kind="note").memory
    assert (new.id, new.version, new.importance, new.kind, new.tags) == (old.id, 2, 5, "note", ["home"])
    assert [each.text for each in client.history(old.id).versions] == [old.text, new.text]
    assert client.wait().facts == 0 and old.text not in found(client, "Oren")
    assert found(client, "Oren", known_at=before, limit=1) == [old.text]
    assert found(client, "key", known_at=before, min_importance=5) == []
    assert client.update(old.id, importance=5).memory.version == 2


def test_a_correction_is_judged_afresh(client):
    old = client.remember("The billing port is 8080.").memory.id
    new = client.remember("The billing port is 9090.").memory.id
    client.update(new, text="The cat is asleep.")
    assert client.memory(old).valid_to is None
    assert client.update(new, text="The billing port is 7070.").retired == [old]


def test_a_merge_deletes_its_sources_and_inherits_from_them(client):
    first = client.remember("The billing port is 8080.", occurred_at="2025-01-01").memory.id
    one = client.remember("The billing port is 9090.", occurred_at="2025-02-01", tags=["a"], importance=5).memory.id
    two = client.remember("Backups run at night.", occurred_at="2025-03-01", tags=["b"], pinned=True).memory.id
    merged = client.merge([one, two]).memory
    assert (merged.text, merged.tags, merged.importance, merged.pinned) == (
        "The billing port is 9090. Backups run at night.",
        ["a", "b"],
        5,
        True,
    )
    assert [each.id for each in client.memories()] == [merged.id] and client.memory(first).superseded_by == merged.id
    assert {link.target for link in client.links(merged.id) if link.type == "derived_from"} == {one, two}
    assert client.restore(two).memory.retracted_at is None
    with pytest.raises(InvalidInput, match="retired"):
        client.merge([first, two])
    assert client.memory(first).valid_to.month == 2
    client.forget(merged.id, erase=True)
    assert list(client.memories(deleted=True)) == [] and client.memory(two).retracted_at is None


def test_a_corrected_sentence_is_no_longer_quoted_as_evidence(client):
    memory = client.remember("Oren lives in Porto with his ex-wife.").memory
    client.update(memory.id, text="Oren lives in Porto.")
    assert [fact.evidence for fact in client.search("Oren").relations] == ["Oren lives in Porto."]


def test_search_follows_a_link_by_its_weight(client):
    put(client, *((str(n), "", f"Outage report {n}: the gateway was fine.") for n in range(8)), scope="default")
    outage = client.remember("The gateway outage on Monday lost forty orders.").memory.id
    cause = client.remember("Squirrels chewed a cable.").memory.id

    def reached():
        return [
            hit for hit in client.search("gateway outage lost orders", limit=5, explain=True).hits if hit.id == cause
        ]

    assert not reached()
    client.link(cause, outage, type="leads_to", weight=0.01)
    assert not reached() and [each.id for each in client.search("gateway outage orders", limit=2).memories] == [cause]
    client.link(cause, outage, type="leads_to")
    assert [(step.edge, step.backwards) for step in reached()[0].explanation.path] == [
        (None, False),
        ("LEADS_TO", True),
    ]
    assert [link.weight for link in client.links(outage)] == [1]
    client.unlink(cause, outage, type="leads_to")
    assert not reached()


def test_filters_on_a_memorys_own_fields(client):
    client.remember("We decided to paint the ferry blue.", importance=5, confidence=0.55, occurred_at="2020-01-01")
    client.remember("I prefer the ferry to the bridge.", importance=2)
    put(client, ("a", "", "The ferry timetable."), scope="default")
    for options, kinds in [
        ({"kinds": ["decision", "event"]}, {"decision"}),
        ({"min_importance": 3}, {"decision"}),
        ({"min_confidence": 0.55}, {"decision", "preference"}),
        ({"min_confidence": 0.56}, {"preference"}),
        ({"recent": True}, {"preference", None}),
        ({"recent": True, "as_of": "2020-01-20"}, {"decision"}),
    ]:
        assert set(found(client, "ferry", "kind", **options)) == kinds, options
    (decision,) = client.memories(kind="decision")
    assert eventually(lambda: client.memory(decision.id).access_count == 4)


def test_the_list_pages_newest_first_across_scopes(client, http):
    texts = ["Tea is at four.", "The hull needs paint.", "Kittens sleep a lot."]
    ids = [each.stored_as for scope in "ab" for each in client.remember_many(texts, scope=scope).memories]
    seen = []
    params = {"limit": 2}
    while params.get("cursor", "") is not None:
        reply = http.get("/v1/memories", params=params).json()
        seen = seen + [each["id"] for each in reply["memories"]]
        params["cursor"] = reply["next_cursor"]
    assert seen == ids[::-1]


def test_memories_are_sorted_by_their_categories_descriptions(client):
    early = client.remember("The dentist prescribed antibiotics for my infection.").memory
    health = client.create_category("Health", "Illness, doctors, medicine and exercise", icon="heart-pulse")
    client.create_category("Software", "Code, servers, databases and deployments")
    with pytest.raises(InvalidInput, match="already has"):
        client.create_category("HEALTH", "Again")
    with pytest.raises(InvalidInput, match="'Health', 'Software'"):
        client.remember("A note.", category="Helth")
    texts = ["The Postgres server was upgraded in the last deploy.", "Grandmother's quilt is purple."]
    assert [client.remember(text).memory.category for text in texts] == ["Software", None]
    chosen = client.remember("The doctor's website is down.", category="software").memory
    assert (early.category, client.sort_memories().queued, client.wait().failed) == (None, 2, 0)
    assert found(client, "anything", "id", category="health") == [early.id]

    client.update(early.id, category="Software")
    for which, category in [("automatic", "Software"), ("all", "Health")]:
        client.sort_memories(which=which), client.wait()
        assert client.memory(early.id).category == category
    client.update(chosen.id, category="Software")
    assert client.update_category(health.id, name="Body").memories == 1
    assert found(client, "anything", "id", category="Body") == [early.id]
    client.delete_category(health.id)
    assert early.id in [each.id for each in client.memories(unsorted=True)]
    assert [each.name for each in client.categories()] == ["Software"]


def test_with_no_llm_a_question_gets_the_best_evidence(client):
    assert client.ask("Where is the key?").answer is None
    memory = client.remember("The spare key is under the mat.").memory
    reply = client.ask("Where is the key?")
    assert (reply.answer, reply.answered_by, reply.citations) == (memory.text, "evidence", [memory.id])
    assert "No LLM" in reply.notice and memory.text in reply.pack.text
