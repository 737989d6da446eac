"""Both clients' methods for memories and time, against the real service."""

from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from everwas import NewMemory


@pytest.fixture
def either(connect, service, key):
    return connect(service.url, key)


def ids(items):
    return [each.id for each in items]


def test_reading_at_another_time(either):
    old = either.assert_fact("Ana", "lives_in", "Porto", occurred_at="2023-05-01").memory
    reply = either.assert_fact("Ana", "lives_in", "Bergen", occurred_at=date(2025, 2, 1))
    new, then = reply.memory, datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=2)))
    assert reply.retired == [old.id]
    either.wait(timeout=120)

    assert (ids(either.memories()), ids(either.memories(as_of=then))) == ([new.id], [old.id])
    assert ids(either.search_index("Ana", as_of=then).hits) == either.ask("Ana", as_of=then).citations == [old.id]
    assert ids(either.history(new.id).chain) == [old.id, new.id]
    assert either.memory(old.id, known_at=old.recorded_at).valid_to is None
    assert either.fetch(old.id, known_at=old.recorded_at)[0].valid_to is None
    changed = {(each.event, each.memory.id) for each in either.changes(then, date(2026, 1, 1)) if each.memory}
    assert changed == {("ended", old.id), ("began", new.id)}

    [ana] = either.entities(name="Ana", as_of=then)
    assert [fact.object for fact in either.relations(ana.id, as_of=then)] == ["Porto"]
    assert [each.name for each in either.neighbours(ana.id, as_of=then).neighbours] == ["Porto"]
    assert [fact.object for fact in either.timeline(ana.id, predicate="lives_in")] == ["Porto", "Bergen"]


def test_none_clears_a_category_or_an_icon_and_silence_keeps_it(either):
    category = either.create_category("Harbour", "Piers and cranes", icon="anchor")
    id = either.remember("The pier is closed.", category="Harbour").memory.id
    assert either.update(id, importance=5).memory.category == "Harbour"
    assert either.update(id, category=None).memory.category is None
    assert either.update_category(category.id, name="Port").icon == "anchor"
    assert either.update_category(category.id, icon=None).icon is None


def test_a_batch_takes_three_forms_and_a_lone_string(either):
    given = ["The pier is closed.", {"text": "Bees like clover.", "importance": 5}, NewMemory(text="Ida plays chess.")]
    first, second, third = (each.memory for each in either.remember_many(iter(given), scope="s").memories)
    assert (first.text, second.importance, third.text) == ("The pier is closed.", 5, "Ida plays chess.")
    [again] = either.remember_many(first.text, scope="s").memories
    assert (again.outcome, again.memory.id) == ("duplicate", first.id)
    assert either.invalidate(second.id, at=date(2099, 1, 1)).valid_to == datetime(2099, 1, 1, tzinfo=UTC)
