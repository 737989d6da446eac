import pytest

from everwas import InvalidInput
from harness import moment, put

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


ALIASED = ["The Northern Pilots Association (NPA) sets the fees.", "Ada Brandt works for the NPA."]


def remember_each(client, texts):
    ids = {text: (client.remember(text).memory.id, client.wait())[0] for text in texts}
    return [ids[text] for text in sorted(texts, reverse=True)]


def employers(client):
    client.wait()
    return [fact.object for fact in client.relations(entity(client, "Ada Brandt").id)]


@pytest.mark.parametrize("backwards", [False, True])
def test_an_alias_reaches_its_entity_whichever_text_came_first(client, backwards):
    remember_each(client, ALIASED[:: -1 if backwards else 1])
    association = entity(client, "npa")
    assert (association.name, association.aliases, association.mentions) == ("Northern Pilots Association", ["NPA"], 2)
    assert employers(client) == [association.name]


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("steps", [[False], [True], [False, True]], ids=["delete", "erase", "both"])
def test_an_alias_goes_with_the_record_that_stated_it(client, graph, owner, backwards, steps):
    stating, _ = remember_each(client, ALIASED[:: -1 if backwards else 1])
    for erase in steps:
        client.forget(stating, erase=erase)
        assert employers(client) == ["NPA"] and entity(client, "NPA").aliases == []
    left = graph.read("MATCH (n {owner: $owner}) RETURN properties(n), [(n)-[r]-() | properties(r)]", {"owner": owner})
    assert ("northern" in str(left).lower()) == (True not in steps)


def test_an_alias_of_two_entities_stands_for_neither(client):
    remember_each(client, [*ALIASED, "The National Ports Agency (NPA) runs the locks."])
    assert employers(client) == ["NPA"]


def test_the_list_of_entities_pages_across_scopes(client, http):
    for scope in "ba":
        put(client, *((name, name, "A page.") for name in ("Zinc", "Argon", "Neon")), scope=scope)
    seen = []
    params = {"limit": 2}
    while params.get("cursor", "") is not None:
        reply = http.get("/v1/entities", params=params).json()
        seen += [(each["scope"], each["name"]) for each in reply["entities"]]
        params["cursor"] = reply["next_cursor"]
    assert seen == [(scope, name) for scope in "ab" for name in ("Argon", "Neon", "Zinc")]


def facts_of(client, id, **when):
    client.wait()
    return sorted(fact.object for fact in client.relations(id, **when))


def test_entities_can_be_merged_and_parted_again(client):
    client.assert_fact("Robert Lind", "works_at", "Tolvex")
    client.assert_fact("Bob", "lives_in", "Porto")
    robert = entity(client, "Robert Lind")
    bob = entity(client, "Bob")
    before = moment()
    assert client.merge_entity(bob.id, into=robert.id).aliases == ["Bob"]
    client.assert_fact("Bob", "likes", "Jazz")
    assert facts_of(client, robert.id) == ["Jazz", "Porto", "Tolvex"] and entity(client, "Bob").id == robert.id
    assert facts_of(client, bob.id, known_at=before) == ["Porto"]
    with pytest.raises(InvalidInput, match="has been merged"):
        client.merge_entity(robert.id, into=bob.id)
    assert client.split_entity(robert.id, "Bob").id == bob.id
    assert (facts_of(client, robert.id), facts_of(client, bob.id)) == (["Tolvex"], ["Jazz", "Porto"])
    assert client.entity(robert.id).aliases == client.entity(bob.id).aliases == []


def test_namesakes_can_be_split_by_record(client):
    client.assert_fact("Mercury", "part_of", "Solar System")
    band = client.assert_fact("Mercury", "member_of", "Queen").memory.id
    planet = entity(client, "Mercury").id
    singer = client.split_entity(planet, "Mercury (singer)", records=[band]).id
    assert (facts_of(client, planet), facts_of(client, singer)) == (["Solar System"], ["Queen"])
    client.merge_entity(singer, into=planet)
    assert facts_of(client, planet) == ["Queen", "Solar System"]


def test_an_alias_by_hand_finds_earlier_uses_and_goes_when_its_entity_is_erased(client, graph, owner):
    stating = client.assert_fact("Heron Gateway", "depends_on", "Postgres").memory.id
    client.remember("Someone should restart hgw-2 soon.")
    heron = client.add_alias(entity(client, "Heron Gateway").id, "hgw-2")
    assert (heron.aliases, client.wait().failed, client.entity(heron.id).mentions) == (["hgw-2"], 0, 2)
    client.forget(stating, erase=True)
    client.wait()
    assert "Heron" not in str(graph.read("MATCH (n {owner: $owner}) RETURN properties(n)", {"owner": owner}))
    assert entity(client, "hgw-2").mentions == 1
