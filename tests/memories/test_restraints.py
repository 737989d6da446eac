"""What a newer memory may not retire, repeat or confirm, whatever the judge finds."""

import pytest

from harness import found, put

OLD = "I work at Tolvex."
NEW = "I work at Norrbit."


def two(client, first, second, older=OLD, newer=NEW):
    return client.remember(older, occurred_at="2025-01-01", **first), client.remember(
        newer, occurred_at="2025-02-01", **second
    )


def ended_facts(client):
    client.wait()
    facts = [
        fact
        for entity in client.entities(include_retired=True)
        for fact in client.relations(entity.id, include_retired=True)
    ]
    assert facts
    return {fact.object for fact in facts if fact.valid_to}


@pytest.mark.parametrize(
    ("first", "second", "conflicts"),
    [
        ({"metadata": {"user_id": "ida"}}, {"metadata": {"user_id": "jon"}}, 0),
        ({"tags": ["user:ida"]}, {"tags": ["user:jon"]}, 0),
        ({"metadata": {"shop": 1}}, {"metadata": {"shop": 2}}, 1),
        ({"pinned": True}, {"confidence": 0.9}, 1),
        ({}, {"kind": "hypothesis"}, 1),
        ({}, {"confidence": 0.6}, 1),
    ],
)
def test_other_labels_or_less_certainty_retire_neither_a_memory_nor_its_fact(client, first, second, conflicts):
    _, new = two(client, first, second)
    assert (new.retired, len(new.conflicts), ended_facts(client)) == ([], conflicts, set())
    assert {(hit.text, hit.superseded_by) for hit in client.search("Where do I work?").hits} == {
        (OLD, None),
        (NEW, None),
    }


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"metadata": {"user_id": "ida", "run_id": 1}, "tags": ["a"]}, {"metadata": {"user_id": "ida", "run_id": 2}}),
        ({"metadata": {"user_id": "ida"}}, {}),
        ({"pinned": True}, {}),
        ({"kind": "hypothesis"}, {"confidence": 0.9}),
    ],
)
def test_provenance_and_a_pin_stop_no_update(client, first, second):
    old, new = two(client, first, second)
    assert (new.retired, ended_facts(client)) == ([old.memory.id], {"Tolvex"})


@pytest.mark.parametrize("label", [lambda n: {"metadata": {"user_id": n}}, lambda n: {"tags": [f"user:{n}"]}])
def test_among_many_users_who_say_the_same_each_updates_only_their_own(client, label):
    client.remember_many([{"text": OLD, **label(n)} for n in range(14)])
    client.wait()
    for n in (0, 7, 13):
        assert len(client.remember(NEW, **label(n)).retired) == 1
    assert [found(client, "Where do I work?", **label(n)) for n in (6, 7)] == [[OLD], [NEW]]
    assert len(list(client.memories())) == 14


@pytest.mark.parametrize(("name", "last"), [("user_id", NEW), ("project", "I work at Quillon.")])
def test_a_statement_that_does_not_say_whose_it_is_retires_none_of_several(client, name, last):
    two(client, {"metadata": {name: "ida"}}, {"metadata": {name: "jon"}})
    assert client.remember(last).retired == []
    assert ended_facts(client) == set()
    assert [found(client, "Where do I work?", metadata={name: each}) for each in ("ida", "jon")] == [[OLD], [NEW]]


def test_a_merge_of_two_users_memories_is_found_by_either(client):
    both = two(client, {"metadata": {"user_id": "ida"}}, {"metadata": {"user_id": "jon"}})
    client.merge([each.memory.id for each in both], text="We work in the harbour.")
    for user in ("ida", "jon"):
        assert found(client, "Where do we work?", metadata={"user_id": user}) == ["We work in the harbour."]


def test_a_check_takes_the_labels_that_a_write_would(client):
    ida, _ = two(client, {"metadata": {"user_id": "ida"}}, {"metadata": {"user_id": "jon"}})
    findings = client.check("I work at Quillon.", metadata={"user_id": "ida"}).findings
    assert [(each.memory.id, each.relation) for each in findings] == [(ida.memory.id, "replaces")]


def test_a_guess_retires_nothing_by_repeating_an_earlier_value(client):
    client.remember(OLD, occurred_at="2025-01-01")
    guess = client.remember(OLD, occurred_at="2025-03-01", confidence=0.1).stored_as
    late = client.remember(NEW, occurred_at="2025-02-01")
    assert (late.memory.valid_to, late.conflicts) == (None, [guess])


def test_one_users_turn_or_document_outdates_nothing_of_anothers(client):
    for n, text in enumerate(["Ida works at Tolvex.", "Ida works at Norrbit."], 1):
        said = {"occurred_at": f"2025-0{n}-01", "metadata": {"customer": n}}
        client.add_messages(f"chat {n}", [{"role": "user", "content": text, **said}], scope="s")
        put(client, {"source_id": str(n), "text": text, **said})
    assert ended_facts(client) == set()


def test_a_memory_is_judged_afresh_when_its_labels_or_certainty_change(client):
    old, new = two(client, {"tags": ["user:ida"]}, {"kind": "hypothesis"})
    client.update(new.memory.id, kind="fact")
    client.wait()
    assert client.memory(old.memory.id).superseded_by == new.memory.id
    client.update(new.memory.id, tags=["user:jon"])
    assert (ended_facts(client), client.memory(old.memory.id).valid_to) == (set(), None)


def test_a_correction_of_case_replaces_what_it_corrects(client):
    old, new = two(client, {}, {}, "The worker reads db_host.", "The worker reads DB_HOST.")
    assert (new.outcome, new.retired) == ("created", [old.memory.id])
    client.assert_fact("worker", "reads", "db_port")
    client.assert_fact("worker", "reads", "DB_PORT")
    assert {each.text for each in client.memories()} == {"The worker reads DB_HOST.", "worker reads DB_PORT."}


@pytest.mark.parametrize(
    ("first", "second", "confirmed"),
    [
        ({}, {}, False),
        ({"occurred_at": "2025-01-01T09:00Z"}, {"occurred_at": "2025-01-01T17:00Z"}, False),
        ({"occurred_at": "2025-01-01T23:59:59Z"}, {"occurred_at": "2025-01-02T00:00:01Z"}, False),
        ({"occurred_at": "2025-01-01", "kind": "hypothesis"}, {"kind": "hypothesis"}, False),
        ({"occurred_at": "2025-01-01"}, {"confidence": 0.2}, False),
        ({"occurred_at": "2025-01-01"}, {}, True),
    ],
)
def test_only_a_firm_repeat_on_another_day_confirms(client, first, second, confirmed):
    client.remember(OLD, **first)
    again = client.remember(OLD, **second)
    assert (again.outcome, again.memory.confirmed) == ("duplicate", confirmed)


def test_a_repeat_in_another_session_confirms(client):
    def say(session):
        client.add_messages(
            session, [{"role": "user", "content": "We decided to buy a crane, because lifting is slow."}]
        )
        client.end_session(session)
        client.wait()
        return [each.confirmed for each in client.memories(kind="decision")]

    assert (say("a"), say("a"), say("b")) == ([False], [False], [True])


def test_a_guess_that_is_then_stated_firmly_is_a_guess_no_more(client):
    _, firm = two(client, {"kind": "hypothesis", "confidence": 0.2}, {"kind": "fact"}, OLD, OLD)
    assert (firm.memory.kind, firm.memory.confidence, firm.memory.confirmed) == ("fact", 1, False)
