"""Names that look the same mean one scope."""

import pytest

from everwas import Client, Forbidden, InvalidInput
from harness import found

SPELLINGS = ("café menu ", " café menu", "café  menu", "café\u00a0menu\n", "cafe\u0301 menu", "\ufeffcafé menu\u200b")


def names(client):
    return [each.name for each in client.scopes()]


def test_every_spelling_reaches_the_same_scope(client, service, owner):
    memory = client.remember("Soup is served at noon.", scope=SPELLINGS[0]).memory
    for each in SPELLINGS:
        client.push_note("Ask about the soup.", scope=each)
        assert found(client, "soup", "id", scope=[each]) == [memory.id]
    assert names(client) == ["café menu"]
    with Client(service.url, service.new_key(owner=owner, scopes=[SPELLINGS[1]])) as limited:
        assert [each.id for each in limited.memories(scope=SPELLINGS[2])] == [memory.id]
    with pytest.raises(InvalidInput, match="To erase 'café menu', give exactly that name"):
        client.erase("scope", SPELLINGS[0])


def test_a_scope_that_was_stored_under_another_spelling_stays_reachable(client, http, service, graph, owner):
    graph.write("CREATE (:Scope {owner: $owner, scope: 'menu ', created_at: datetime()})", {"owner": owner})
    for scope, text in (("menu ", "Soup is served at noon."), ("menu", "Cake is served at four.")):
        client.remember(text, scope=scope)
    key = service.new_key()
    with service.http(key) as raw, Client(service.url, key) as other:
        raw.post("/v1/import", content=http.get("/v1/export").content).raise_for_status()
        for each in (client, other):
            assert names(each) == ["menu", "menu "]
            assert [memory.text for memory in each.memories(scope="menu ")] == ["Soup is served at noon."]
    client.erase("scope", "menu ")
    assert [each.text for each in client.memories()] == ["Cake is served at four."]


def test_a_key_that_was_made_for_another_spelling_gains_nothing(client, service, graph, owner):
    client.remember("Cake is served at four.", scope="menu")
    key = service.new_key(owner=owner, name="old")
    graph.write("MATCH (k:Key {owner: $owner, name: 'old'}) SET k.scopes = ['menu ']", {"owner": owner})
    with Client(service.url, key) as old:
        assert list(old.memories(scope="menu ")) == []
        with pytest.raises(Forbidden):
            list(old.memories(scope="menu"))


def test_a_folder_is_registered_for_the_same_scope(client, service, owner, tmp_path):
    (tmp_path / "menu.py").write_text("def soup(): return 4")
    with Client(service.url, service.admin_key) as admin:
        folder = admin.register_folder(str(tmp_path), owner=owner, scope=SPELLINGS[0])
        admin.unregister_folder(folder.id)
    assert [folder.scope] == names(client) == ["café menu"]
