"""What one memory does to another, with the real judge."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from everwas import InvalidInput, NotFound
from harness import found, moment


def port(client, number, month, **options):
    return client.remember(f"The billing port is {number}.", occurred_at=f"2025-{month:02}-01", **options)


def ports(client, **options):
    return [int(text[-5:-1]) for text in found(client, "billing port", **options)]


def test_a_successor_retires_a_memory_and_both_pasts_can_be_asked_for(client):
    old = port(client, 8080, 1).memory
    before = moment()
    new = port(client, 9090, 4)
    retired = client.memory(old.id)
    assert (new.retired, retired.superseded_by, retired.valid_to) == ([old.id], new.memory.id, new.memory.valid_from)
    assert "replaces it" in retired.reason and retired.version == 2
    assert (ports(client), ports(client, as_of="2025-03-31"), ports(client, as_of="2025-04-01")) == (
        [9090],
        [8080],
        [9090],
    )
    assert (ports(client, as_of="2024-12-31"), ports(client, known_at="2020-01-01")) == ([], [])
    assert ports(client, known_at=before) == ports(client, as_of="2025-06-01", known_at=before) == [8080]
    assert client.memory(old.id, known_at=before).valid_to is None
    assert found(client, "billing port 8080", "id", include_retired=True) == [new.memory.id, old.id]
    assert [each.id for each in client.memories()] == [new.memory.id]
    assert [each.id for each in client.memories(as_of="2025-02-01")] == [old.id]
    assert [each.id for each in client.memories(known_at=before)] == [old.id]


def test_a_duplicate_keeps_its_date_and_lends_what_it_adds(client):
    first = port(client, 8080, 1).memory
    again = port(client, 8080, 3, tags=["ops"], importance=5)
    assert (again.outcome, again.memory.id, again.memory.tags, again.memory.importance) == (
        "duplicate",
        first.id,
        ["ops"],
        5,
    )
    assert [each.id for each in client.history(first.id).duplicates] == [again.stored_as]
    late = port(client, 9090, 2)
    assert (late.retired, late.memory.superseded_by) == ([first.id], again.stored_as)
    assert (ports(client), ports(client, as_of="2025-02-15")) == ([8080], [9090])
    assert [each.id for each in client.history(first.id).chain] == [first.id, late.memory.id, again.stored_as]


def test_an_earlier_duplicate_moves_the_start_back_but_not_the_id(client):
    first = port(client, 8080, 3).memory
    earlier = port(client, 8080, 1).memory
    assert (earlier.id, earlier.valid_from.month, ports(client, as_of="2025-02-01")) == (first.id, 1, [8080])


def test_what_differs_in_metadata_is_no_duplicate(client):
    assert [port(client, 8080, 1, metadata={"env": env}).outcome for env in "aba"] == [
        "created",
        "created",
        "duplicate",
    ]


def test_the_text_dates_a_memory_from_when_it_was_said(client):
    joined = client.remember("Ines joined Halden yesterday.", occurred_at="2021-03-10").memory
    since = client.remember("Jonas wohnt seit gestern in Gent.", occurred_at="2021-03-10").memory
    past = client.remember("Nadia lived in Nairobi from 1990 to 1998.").memory
    assert [(each.valid_from.day, each.ongoing) for each in (joined, since)] == [(9, False), (9, True)]
    assert (past.occurred_at.year, past.valid_from, past.valid_to) == (1990, past.recorded_at, None)


def test_since_reaches_back_over_what_was_believed_meanwhile(client):
    for month in (1, 4, 5, 6, 7, 8):
        port(client, 1000 * month, month)
    assert len(client.remember("The billing port is 9090, since March 2025.", occurred_at="2025-09-01").retired) == 6
    texts = [found(client, "billing port", as_of=day) for day in ("2025-02-01", "2025-04-15", None)]
    assert [[text[20:24] for text in each] for each in texts] == [["1000"], ["9090"], ["9090"]]


def test_a_retirement_and_a_duplicate_can_be_undone(client):
    old = port(client, 8080, 1)
    new = port(client, 9090, 2)
    repeat = port(client, 9090, 3)
    assert client.reinstate(old.memory.id).valid_to is None
    assert client.reinstate(repeat.stored_as).duplicate_of is None
    assert sorted(ports(client)) == [8080, 9090, 9090]
    client.update(new.memory.id, occurred_at="2025-02-02")
    assert client.memory(old.memory.id).valid_to is None


@pytest.mark.parametrize("erase", [False, True])
def test_deleting_a_link_of_a_chain_closes_the_gap(client, erase):
    first, second, third = (port(client, 1000 * month, month).memory.id for month in (1, 2, 3))
    client.forget(second, erase=erase)
    client.wait()
    assert (client.memory(first).superseded_by, ports(client), ports(client, as_of="2025-02-15")) == (
        third,
        [3000],
        [1000],
    )
    client.forget(third, erase=erase)
    assert ports(client) == [1000]
    if not erase:
        assert [each.id for each in client.memories(deleted=True)] == [third, second]
        assert client.restore(second).retired == [first] and ports(client) == [2000]


def test_duplicates_are_deleted_restored_and_erased_with_their_memory(client, graph, owner):
    first = port(client, 8080, 1).memory.id
    again = port(client, 8080, 2).stored_as
    client.forget(first)
    assert ports(client) == []
    client.restore(first)
    assert (ports(client), client.memory(again).retracted_at, client.memory(again).duplicate_of) == (
        [8080],
        None,
        first,
    )
    client.forget(first, erase=True)
    assert graph.read("MATCH (n {owner: $owner}) WHERE n.text IS NOT NULL RETURN n.text", {"owner": owner}) == []


@pytest.mark.parametrize(("keep", "left"), [("newer", [9090]), ("older", [8080]), ("both", [8080, 9090])])
def test_with_retirement_off_a_conflict_is_raised_and_can_be_settled(client, keep, left):
    old = port(client, 8080, 1).memory
    if keep == "both":
        assert client.set_rules(auto_retire=False) == client.rules()
    new = port(client, 9090, 2, auto_retire=keep == "both")
    (conflict,) = client.conflicts()
    assert (new.retired, new.conflicts, conflict.older.id, conflict.newer.id) == ([], [old.id], old.id, new.memory.id)
    client.resolve(conflict.id, keep=keep)
    assert (sorted(ports(client)), list(client.conflicts())) == (left, [])
    with pytest.raises(NotFound, match="settled already"):
        client.resolve(conflict.id, keep=keep)


def test_a_statement_can_be_checked_without_being_stored(service, client, owner):
    old = port(client, 8080, 3).memory
    reader = service.client(owner=owner, read_only=True)
    checks = [("9090", None), ("9090", "2025-01-01"), ("8080", None)]
    replies = [reader.check(f"The billing port is {number}.", occurred_at=day) for number, day in checks]
    assert [(each.contradicts, *(f.relation for f in each.findings)) for each in replies] == [
        (True, "replaces"),
        (True, "replaced_by"),
        (False, "duplicate"),
    ]
    assert reader.check("The cat sleeps on the stairs.").findings == [] and list(client.memories()) == [old]


def test_people_can_supersede_and_invalidate_whatever_the_judge_thinks(client):
    plan = client.remember("Paint the hull.", occurred_at="2025-01-01").memory.id
    other = client.remember("Sell the boat.", occurred_at="2025-02-01", supersedes=[plan])
    assert other.retired == [plan]
    assert client.supersede(other.memory.id, by=plan, reason="No buyer.").reason == "No buyer."
    assert found(client, "boat hull") == ["Paint the hull."]
    assert client.invalidate(plan, at="2999-01-01").valid_to.year == 2999 and found(client, "hull")
    assert client.invalidate(plan, at="2025-06-01").superseded_by is None and found(client, "hull") == []
    assert found(client, "hull", as_of="2025-05-01") == ["Paint the hull."] == [client.reinstate(plan).text]
    assert found(client, "hull") == ["Paint the hull."]
    with pytest.raises(InvalidInput, match="itself"):
        client.supersede(plan, by=plan)
    with pytest.raises(NotFound):
        client.remember("Not stored.", supersedes=["nothing"])
    assert client.status().records == 2


def test_teammates_never_retire_each_other(client):
    ana = client.remember("I live in Porto.", author="Ana").memory.id
    for number in range(6):
        reply = client.remember("I live in Ghent.", author=f"Mate {number}")
        assert (reply.outcome, reply.retired) == ("created", [])
    assert client.remember("I live in Ghent.", author="Ana").retired == [ana]


def test_a_batch_is_judged_within_itself_in_order(client):
    texts = [f"The billing port is {number}." for number in (1000, 2000, 2000, 3000)]
    replies = client.remember_many(texts).memories
    assert [each.outcome for each in replies] == ["created", "created", "duplicate", "created"]
    assert [each.retired for each in replies] == [[], [replies[0].stored_as], [], [replies[1].stored_as]]
    assert ports(client) == [3000]


def test_concurrent_writers_leave_one_current_value(client):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: client.remember(f"The billing port is {1000 + n}."), range(16)))
    (current,) = client.memories()
    chain = client.history(current.id).chain
    assert [each.valid_to for each in chain] == [*(each.valid_from for each in chain[1:]), None] and len(chain) == 16


def test_changes_are_listed_on_either_axis(client, http):
    start = datetime.now(UTC)
    old, new = (
        client.assert_fact("Oren", "lives_in", city, occurred_at=day).memory.id
        for city, day in [("Porto", "2025-01-01"), ("Ghent", "2025-04-01")]
    )
    client.forget(client.remember("A slip of the pen.").memory.id)
    changes = list(client.changes("2025-02-01", "2025-05-01"))
    assert [(each.event, each.memory.id) for each in changes if each.memory] == [("ended", old), ("began", new)]
    assert [(each.event, each.fact.object) for each in changes if each.fact] == [("ended", "Porto"), ("began", "Ghent")]
    written = list(client.changes(start, axis="recorded"))
    assert sorted(each.event for each in written if each.memory) == ["added"] * 3 + ["deleted", "revised"]
    paged = []
    params = {"since": start.isoformat(), "axis": "recorded", "limit": 1}
    while params.get("cursor", "") is not None:
        reply = http.get("/v1/changes", params=params).json()
        paged = paged + [each["event"] for each in reply["changes"]]
        params["cursor"] = reply["next_cursor"]
    assert paged == [each.event for each in written]


def test_news_of_a_change_outranks_what_was_said_after_the_change(client):
    porto = client.remember("Oren lives in Porto.").memory.id
    assert client.remember("Oren moved to Ghent last week.").retired == [porto]
    client.remember("Oren moved to Turku three months ago.")
    client.remember("Oren moved to Lyon in 2009.")
    assert found(client, "Where does Oren live?") == ["Oren moved to Ghent last week."]
    assert [fact.object for fact in client.search("Oren").relations] == ["Ghent"]


def test_repeating_either_side_does_not_undo_an_undo(client):
    old = port(client, 8080, 1)
    _ = port(client, 9090, 2)
    client.reinstate(old.memory.id)
    assert [port(client, number, month).outcome for number, month in [(9090, 3), (8080, 4)]] == ["duplicate"] * 2
    assert sorted(ports(client)) == [8080, 9090]


def test_the_same_words_about_another_day_are_another_event(client):
    days = ["2025-01-10T09:00", "2025-06-10T09:00", "2025-06-10T17:00"]
    outcomes = [client.remember("The deploy failed today.", occurred_at=day).outcome for day in days]
    assert outcomes == ["created", "created", "duplicate"]


def test_memories_that_differ_only_in_metadata_retire_together(client):
    for number in range(8):
        port(client, 8080, 1, metadata={"session": number})
    assert (len(port(client, 9090, 2).retired), ports(client)) == (8, [9090])


def test_a_retired_memory_cannot_supersede_what_came_after_its_successor(client):
    first, _, third = (port(client, 1000 * month, month).memory.id for month in (1, 2, 3))
    with pytest.raises(InvalidInput, match="Reinstate it first"):
        client.supersede(third, by=first)
    client.reinstate(first), client.supersede(third, by=first)
    assert ports(client) == [1000]


def test_an_asserted_fact_that_repeats_a_memory_still_becomes_an_edge(client):
    client.remember("Heron hands over to Egret.")
    assert client.assert_fact("Heron", "hands_over_to", "Egret").outcome == "duplicate"
    assert [fact.predicate for fact in client.search("Heron").relations] == ["hands_over_to"]
