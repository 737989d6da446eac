"""Categories keep their memories through renaming, deleting and restoring."""

import pytest

from everwas import InvalidInput, NotFound


def filed(client, text, category):
    return client.remember(text, category=category).memory.id


def test_a_deleted_memory_follows_its_renamed_category(client):
    category = client.create_category("Harbour", "Piers and cranes")
    id = filed(client, "The crane is blue.", "Harbour")
    client.forget(id)
    deleted_at = client.memory(id).retracted_at
    client.update_category(category.id, name="Port")
    assert [each.id for each in client.memories(deleted=True, category="Port")] == [id]
    assert client.memory(id, known_at=deleted_at).category == "Harbour"
    assert [each.event for each in client.changes("2000-01-01", axis="recorded") if each.memory] == ["added", "deleted"]
    assert client.restore(id).memory.category == "Port"


def test_a_deleted_category_comes_back_with_its_memories(client, service):
    category = client.create_category("Harbour", "Piers and cranes", icon="anchor")
    client.create_category("Food", "Meals")
    texts = ("Jam is sweet.", "The pier closes at six.", "Lunch is at noon.")
    kept, deleted, moved = (filed(client, each, "Harbour") for each in texts)
    client.forget(deleted)
    client.delete_category(category.id)
    assert [each.name for each in client.categories()] == ["Food"]
    assert client.memory(kept).category is None
    with pytest.raises(NotFound):
        client.update_category(category.id, name="Port")
    client.update(moved, category="Food")

    namesake = client.create_category("harbour ", "Another")
    with pytest.raises(InvalidInput, match="already has a category"):
        client.restore_category(category.id)
    client.delete_category(namesake.id)
    for _ in range(2):
        assert client.restore_category(category.id) == category.model_copy(update={"memories": 1})
    client.sort_memories(which="automatic")
    client.wait()
    assert [client.memory(each).category for each in (kept, deleted, moved)] == ["Harbour", "Harbour", "Food"]


def test_a_deleted_category_stays_deleted_through_an_export(client, http, service):
    category = client.create_category("Harbour", "Piers and cranes")
    id = filed(client, "The crane is blue.", "Harbour")
    client.delete_category(category.id)
    with service.http(service.new_key()) as other:
        other.post("/v1/import", content=http.get("/v1/export").content).raise_for_status()
        assert other.get("/v1/categories").json()["categories"] == []
        other.post(f"/v1/categories/{category.id}/restore").raise_for_status()
        assert other.get(f"/v1/memories/{id}").json()["category"] == "Harbour"
