import pytest

from harness import put

CHAIN = ["Ada Brandt works at Tolvex.", "Tolvex is based in Tartu.", "Tartu is located in Estonia."]


def entity(client, name):
    (found,) = client.entities(name=name)
    return found


def test_a_relation_has_its_source_author_and_times(client):
    memory = client.remember(CHAIN[0], author="Ben", occurred_at="2024-02-01").memory
    client.wait()
    ada = entity(client, "ADA  brandt")
    (fact,) = client.relations(ada.id)
    assert (client.entity(ada.id).name, ada.type, ada.mentions) == ("Ada Brandt", "person", 1)
    assert (fact.subject, fact.predicate, fact.object) == ("Ada Brandt", "works_at", "Tolvex")
    assert (fact.source, fact.evidence, fact.author, fact.valid_from) == (memory.id, CHAIN[0], "Ben", memory.valid_from)
    assert fact.recorded_at >= memory.recorded_at and fact.valid_to is fact.retracted_at is None


def test_neighbours_come_ring_by_ring(client):
    for text in CHAIN:
        client.remember(text)
    client.wait()
    ada = entity(client, "Ada Brandt").id
    near = client.neighbours(ada, hops=2)
    assert [(each.name, each.hops) for each in near.neighbours] == [("Tolvex", 1), ("Tartu", 2)]
    assert (len(near.relations), near.truncated) == (2, False)
    assert client.neighbours(ada, hops=3, limit=2).truncated


def test_names_merge_on_spelling_but_not_on_likeness(client):
    put(
        client,
        ("1", "billing-api", "One."),
        ("2", "Billing API", "Two."),
        ("3", "Node 18", "Three."),
        ("4", "Node 19", "Four."),
    )
    assert [entity(client, name).mentions for name in ("billing_api", "Node 18", "Node 19")] == [2, 1, 1]


@pytest.mark.parametrize("backwards", [False, True])
def test_a_known_name_is_found_whichever_text_came_first(client, backwards):
    documents = [
        ("title", "Salt of the morning", "A quiet novel."),
        ("mention", "", "She had liked Salt of the morning's ending."),
        ("other", "", "He swept the salt of the morning off the deck."),
    ]
    for document in documents[:: -1 if backwards else 1]:
        put(client, document)
    assert entity(client, "salt of the morning").mentions == 2


@pytest.mark.parametrize("backwards", [False, True])
def test_an_alias_reaches_its_entity_whichever_text_came_first(client, backwards):
    for text in ["The Northern Pilots Association (NPA) sets the fees.", "We owe the NPA a report."][
        :: -1 if backwards else 1
    ]:
        client.remember(text)
        client.wait()
    association = entity(client, "Northern Pilots Association")
    assert (association.aliases, association.mentions) == (["NPA"], 2)
    assert association in client.entities(name="npa")
