"""Seeded histories, played against the service and against a plain model of what should follow."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import groupby

import pytest

from everwas_graph.database import prepare_statement
from everwas_graph.verdicts import JOINED, REPEATING
from harness import moment

DAYS = [datetime(2025, 1, 1, tzinfo=UTC) + timedelta(days=10 * n) for n in range(12)]
CITIES = ["Porto", "Ghent", "Turku"]
PEOPLE = ["Oren", "Ines"]


def history(seed):
    """Statements as (person, day, city), each person's on days of their own."""
    chance = random.Random(seed)
    return [(person, day, chance.choice(CITIES)) for person in PEOPLE for day in chance.sample(DAYS, 4)]


def model(statements):
    """Each stay as (person, city, from, to): it lasts until the next different city."""
    stays = set()
    for person in PEOPLE:
        own = sorted(each for each in statements if each[0] == person)
        firsts = [next(same) for _, same in groupby(own, key=lambda each: each[2])]
        ends = [*(each[1] for each in firsts[1:]), None]
        stays |= {(person, city, day, end) for (_, day, city), end in zip(firsts, ends, strict=False)}
    return stays


def tell(client, scope, statement, judged):
    person, day, city = statement
    if judged:
        return client.remember(f"{person} lives in {city}.", scope=scope, occurred_at=day)
    return client.assert_fact(person, "lives_in", city, scope=scope, occurred_at=day)


def stays(client, scope, **when):
    found = [
        (*m.text[:-1].split(" lives in "), m.valid_from, m.valid_to)
        for m in client.memories(scope=scope, include_retired=True, **when)
    ]
    assert len(found) == len(set(found))
    return set(found)


def fact_stays(client, scope, **when):
    people = [each for each in client.entities(scope=scope, include_retired=True, **when) if each.name in PEOPLE]
    return {
        (f.subject, f.object, f.valid_from, f.valid_to) for each in people for f in client.timeline(each.id, **when)
    }


@pytest.mark.parametrize("judged", [False, True], ids=["by rule", "by the judge"])
@pytest.mark.parametrize("seed", range(2))
def test_any_order_of_arrival_gives_the_same_timeline(client, seed, judged):
    statements = history(seed)
    chance = random.Random(seed)
    for scope, writers in (("in turn", 1), ("at once", 4)):
        with ThreadPoolExecutor(writers) as pool:
            shuffled = chance.sample(statements, len(statements))
            list(pool.map(lambda each, scope=scope: tell(client, scope, each, judged), shuffled))
        client.wait()
        assert stays(client, scope) == fact_stays(client, scope) == model(statements), scope
        day = chance.choice(DAYS)
        true_then = {
            f"{p} lives in {c}."
            for p, c, start, end in model(statements)
            if start <= day and (end is None or day < end)
        }
        assert {hit.text for hit in client.search("Who lives where?", scope=scope, as_of=day).hits} == true_then


@pytest.mark.parametrize("seed", range(2, 5))
def test_what_was_believed_never_changes(client, seed):
    chance = random.Random(seed)
    told = {}
    deleted = {}
    beliefs = []
    waiting = chance.sample(history(seed), 8)
    for _ in range(12):
        action = chance.choice(["tell"] * 3 * bool(waiting) + ["delete"] * bool(told) + ["restore"] * bool(deleted))
        if action == "tell":
            statement = waiting.pop()
            told[tell(client, "s", statement, False).stored_as] = statement
        elif action == "delete":
            shown = chance.choice(sorted((m.id for m in client.memories(include_retired=True)), key=told.get))
            deleted[shown] = {id: told.pop(id) for id in [shown, *(m.id for m in client.history(shown).duplicates)]}
            client.forget(shown)
        else:
            shown = chance.choice(list(deleted))
            told |= deleted.pop(shown)
            client.restore(shown)
        client.wait()
        assert stays(client, "s") == model(told.values()), action
        beliefs.append((moment(), model(told.values())))
    for known_at, believed in beliefs:
        assert stays(client, "s", known_at=known_at) == fact_stays(client, "s", known_at=known_at) == believed
        current = {f"{person} lives in {city}." for person, city, _, end in believed if end is None}
        assert {hit.text for hit in client.search("Who lives where?", known_at=known_at).hits} == current


def test_a_long_line_of_succession_is_walked_breadth_first(graph):
    for statement in (JOINED, REPEATING):
        with graph._driver.session() as session:
            assert "Pruning" in str(session.run(f"EXPLAIN {prepare_statement(statement)[0]}", p={}).consume().plan)
