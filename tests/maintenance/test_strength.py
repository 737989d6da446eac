"""Feedback, decay and invalidation."""

from datetime import UTC, datetime, timedelta

import pytest

from everwas import InvalidInput, NotFound, Record
from everwas_pipelines.commits import Deprecation, find_deprecation, mentions_deprecated
from everwas_pipelines.strength import after_vote, has_decayed, score_factor, strength
from harness import eventually, found, put

NOW = datetime(2025, 6, 1, tzinfo=UTC)
FERRIES = ["The north ferry is painted red.", "The south ferry has a small cafe."]


def memory(idle_days=0, **fields):
    at = NOW - timedelta(days=idle_days)
    return Record(id="m", type="memory", scope="s", text="", author="a", valid_from=at, recorded_at=at, **fields)


def store(client, *texts, **fields):
    return [each.stored_as for each in client.remember_many([{"text": e, **fields} for e in texts], scope="s").memories]


def age(graph, owner, days):
    graph.write(
        "MATCH (r:Memory {owner: $owner}) SET r.recorded_at = r.recorded_at - duration({days: $days})",
        {"owner": owner, "days": days},
    )


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (memory(), 1),
        (memory(7), 0.5),
        (memory(14, half_life=14), 0.5),
        (memory(70, used_at=NOW), 1),
        (memory(70, pinned=True), 1),
        (memory(70, importance=5), 1),
        (memory(confidence=0.5), 0.75),
        (memory(valence="critical", feedback=1), 1.875),
        (memory(access_count=10**6), 1.1),
        (memory(weakened="Gone."), 0.25),
    ],
)
def test_strength(record, expected):
    assert strength(record, NOW) == pytest.approx(expected)


def test_votes_move_the_half_life_and_age_alone_buries_nothing():
    assert after_vote(memory(), good=True) == {"feedback": 1, "half_life": 12}
    assert after_vote(memory(half_life=3, feedback=1), good=False) == {"feedback": 0, "half_life": 1}
    assert score_factor(memory(10_000), NOW) == pytest.approx(0.92)


@pytest.mark.parametrize(
    "fields",
    [
        {"idle_days": 89},
        {"access_count": 3},
        {"used_at": NOW},
        {"pinned": True},
        {"importance": 5},
        {"open_item": True},
    ],
)
def test_what_does_not_decay(fields):
    assert has_decayed(memory(90, access_count=2), NOW, 90, 3)
    assert not has_decayed(memory(**{"idle_days": 400} | fields), NOW, 90, 3)


def test_feedback_on_given_ids_reorders_hits_and_counts_once_a_day(client):
    store(client, *FERRIES)
    first, second = client.search("ferry", scope="s").hits
    assert client.feedback("bad", first.id, dry_run=True).ratings[0].strength < 0.7
    assert client.memory(first.id).feedback is None
    assert [client.feedback("bad", first.id).ratings[0].counted for _ in range(2)] == [True, False]
    client.feedback("good", second.id)
    (hit,) = client.search("ferry", scope="s", limit=1, explain=True).hits
    assert (hit.id, hit.feedback, hit.half_life) == (second.id, 1, 7 + 2 + 5) and hit.explanation.factors[
        "strength"
    ] > 1.2
    assert client.memory(first.id).feedback == -1
    assert second.text in client.start_context("s").text and first.text not in client.start_context("s").text


def test_each_key_has_its_own_last_search(service, client, owner):
    north, south = store(client, *FERRIES)
    (chunk,) = client.document(put(client, ("a", "", "Tickets are sold on board.")).documents[0].id).chunks
    with service.client(owner=owner) as other, service.client() as stranger:
        with pytest.raises(NotFound, match="has made no search"):
            other.feedback("good")
        named = client.search("tickets", limit=1).id
        client.search("painted red", limit=1)
        other.search("small cafe", limit=1)
        assert [[each.id for each in key.feedback("bad").ratings] for key in (client, other)] == [[north], [south]]
        assert [each.id for each in other.feedback("good", search=named).ratings] == [chunk.id]
        with pytest.raises(NotFound, match="no search with this id"):
            stranger.feedback("bad", search=named)
        client.search("anything", scope="empty")
        assert client.feedback("bad").ratings == []


def test_decay_archives_only_the_unused_and_can_be_undone(client, graph, owner):
    stale, repeated, _ = store(client, *FERRIES, "Lunch is at noon.", occurred_at="2020-01-01")
    store(client, "The gate code is on the fridge.", pinned=True)
    assert client.decay().counts == {}, "what was said long ago is still new to the store"
    age(graph, owner, 100)
    client.search("lunch", limit=1)
    store(client, "Bees like clover.")
    assert {each.id for each in client.decay(dry_run=True).items} == {stale, repeated}
    assert list(client.memories(archived=True)) == []
    assert [client.decay().counts for _ in range(2)] == [{"archived": 2}, {}]
    assert client.wait().records == client.status().indexed == 5
    assert not set(FERRIES) & set(found(client, "ferry"))
    assert set(found(client, "ferry", as_of="2021-01-01", limit=2)) == set(FERRIES), "it was still true"
    assert {each.id for each in client.memories(archived=True)} == {stale, repeated}

    client.restore(stale)
    assert client.remember(FERRIES[1], scope="s").memory.archived_at is None
    assert set(found(client, "ferry", limit=2)) == set(FERRIES) and client.decay().counts == {}


def test_invalidation_weakens_once_and_reinstating_lasts(client):
    texts = "Builds run on Jenkins.", "Ask Mr Jenkinson about builds.", "Jenkins gave way to Buildkite last year."
    old, other, told = store(client, *texts, occurred_at="2025-01-01", auto_retire=False)
    commits = [{"message": "ci: replace Jenkins with Buildkite", "at": "2025-02-01"}]
    assert client.weaken(commits=[commits[0] | {"at": "2024-01-01"}]).counts == {}
    assert [each.id for each in client.weaken(commits=commits, dry_run=True).items] == [old]
    assert [client.weaken(commits=commits).counts for _ in range(2)] == [{"weakened": 1}, {}]
    reply = client.search("Where do builds run?", format="text")
    assert reply.hits[0].id != old and "deprecated: A commit of 2025-02-01 says: replace Jenkins" in reply.text
    assert client.reinstate(old).weakened is None
    assert [each.id for each in client.weaken("jenkins", "We left it.").items] == [told]
    assert {each.id for each in client.weaken("Jenk*", "We left it.", dry_run=True).items} == {old, other, told}
    with pytest.raises(InvalidInput, match="`pattern` and a `reason`"):
        client.weaken("Jenkins")


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        ("Migrate the queue from Redis to NATS", ("Redis", "NATS")),
        ("refactor(db): migrate MySQL to Postgres 16 (#12)", ("MySQL", "Postgres 16")),
        ("Replace `moment.js` with date-fns for parsing", ("moment.js", "date-fns")),
        ("Use ruff instead of flake8", ("flake8", "ruff")),
        ("feat!: drop support for Python 3.8.", ("Python 3.8", None)),
        ("Drop Python 3.8 support", ("Python 3.8", None)),
        ("Remove Gulp in favour of Vite", ("Gulp", "Vite")),
        *(
            (each, None)
            for each in ["Drop unused imports", "Migrate tests to pytest", "Fix the dropdown", "Remove a typo"]
        ),
        *((each, None) for each in ['Revert "Drop Gulp"', "docs: replace colour with color", "Migrate to Postgres"]),
    ],
)
def test_what_a_commit_gives_up(subject, expected):
    assert find_deprecation(subject) == expected


@pytest.mark.parametrize(
    ("pattern", "text", "about"),
    [
        ("Oman", "Romana is in Rome.", False),
        ("C", "We write C++.", False),
        ("Python 3.8", "It needs python 3.8.", True),
        ("Python 3.1", "It needs Python 3.12.", False),
        ("redis", "We use redis-like semantics.", False),
        ("(a+)+", "Beware of (a+)+ in patterns.", True),
    ],
)
def test_a_pattern_is_whole_words_and_no_more(pattern, text, about):
    assert mentions_deprecated(text, Deprecation(pattern)) == about


def test_a_schedule_runs_as_its_key_until_that_is_revoked(service, client, graph, owner):
    store(client, FERRIES[0])
    with pytest.raises(InvalidInput, match=r"options\.unused"):
        client.set_schedule("x", "decay", every_hours=1, options={"unused": 0})
    with service.client(owner=owner, name="cron") as cron, service.http(service.admin_key) as admin:
        cron.set_schedule("a/b", "decay", every_hours=24, options={"unused_days": 0})
        (done,) = eventually(lambda: [each for each in client.schedules() if each.counts])
        assert (done.name, done.counts, done.next_at - done.last_at) == ("a/b", {"archived": 1}, timedelta(hours=24))
        (key,) = [
            each for each in admin.get("/v1/keys", params={"owner": owner}).json()["keys"] if each["name"] == "cron"
        ]
        admin.delete(f"/v1/keys/{key['id']}")
    graph.write("MATCH (s:Schedule {owner: $owner}) SET s.next_at = s.last_at", {"owner": owner})
    client.set_schedule("another", "expire", every_hours=24, options={"days": 1})
    assert "revoked" in eventually(lambda: next(client.schedules()).error)
    for name in ("a/b", "another"):
        client.delete_schedule(name)
    assert list(client.schedules()) == []


def test_being_weakened_is_no_fresh_start():
    weakened = memory(200, weakened="We left it.").model_copy(update={"recorded_at": NOW})
    assert has_decayed(weakened, NOW, 90, 3)
    assert not has_decayed(weakened.model_copy(update={"used_at": NOW}), NOW, 90, 3)


def test_the_opposite_vote_takes_back_what_a_vote_confirmed_and_no_vote_confirms_a_guess(client):
    texts = ["Bees like clover.", "The mill is shut.", {"text": "The pump has a leak.", "kind": "hypothesis"}]
    ids = [each.stored_as for each in client.remember_many(texts).memories]
    client.confirm(ids[1])
    for verdict, confirmed in [("good", [True, True, False]), ("bad", [False, True, False])]:
        client.feedback(verdict, ids)
        assert [client.memory(id).confirmed for id in ids] == confirmed
