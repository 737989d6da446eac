"""What every vector index must do, run against both."""

import math
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from entries import HOME, entry, having, near, scores
from everwas import InvalidInput
from everwas.models.records import Record
from everwas.selection import Selection, stored_facets, wanted_facets
from everwas.vector_index import Card

pytestmark = pytest.mark.filterwarnings("ignore:Payload indexes have no effect", "ignore:Local mode performs")


def idf(total, holding):
    return math.log(1 + (total - holding + 0.5) / (holding + 0.5))


def test_a_new_index_holds_nothing(index):
    index.upsert([])
    index.delete("acme", ["a"])
    assert index.is_empty()
    assert index.search(HOME, [near(1, 0, 0), having(1)]) == [[], []]
    assert (index.count(HOME), index.cards(HOME, ["a"]), index.embeddings("acme", ["a"])) == (0, [], {})


def test_a_card_comes_back_as_it_went_in(index):
    card = Card('a"\\\n', "message", "s", "Zoë 😀", "user", 7, 1700000000.123456, True, ("x", "y"), ("z",))
    index.upsert([entry("a", card=card)])
    assert index.cards(HOME, [card.id, card.id, "unknown"]) == [card]
    assert [[match.card for match in found] for found in index.search(HOME, [near(1, 0, 0), having(1)])] == [
        [card],
        [card],
    ]


def test_dense_scores_are_the_cosine_of_the_nearest_row(index):
    index.upsert(
        [
            entry("long", rows=[(0, 5, 0), (3, 0, 0)]),
            entry("half", rows=[(1, 1, 0)]),
            entry("opposite", rows=[(-1, 0, 0)]),
        ]
    )
    found = scores(index, near(2, 0, 0))
    assert list(found) == ["long", "half", "opposite"]
    assert list(found.values()) == pytest.approx([1, math.sqrt(0.5), -1], abs=1e-5)
    assert list(scores(index, near(2, 0, 0, limit=2))) == ["long", "half"]


def test_each_probe_gets_its_own_list(index):
    index.upsert(
        [
            entry("a", terms={2**32 - 1: 1.0, 3: 1.0}, context={7: 1.0}),
            entry("b", terms={7: 1.0}, context={8: 1.0}),
        ]
    )
    asked = [
        (having(), []),
        (having(7), ["b"]),
        (having(7, among=[]), []),
        (having(7, field="context"), ["a"]),
        (having(7, limit=0), []),
        (having(2**32 - 1), ["a"]),
        (near(1, 0, 0, among=["b", "b", "unknown"]), ["b"]),
        (having(7, among=["a"]), []),
        (having(99), []),
    ]
    found = index.search(HOME, [probe for probe, _ in asked])
    assert [[match.card.id for match in matches] for matches in found] == [ids for _, ids in asked]


def test_a_record_needs_neither_an_embedding_nor_terms(index):
    index.upsert([entry("plain", rows=None), entry("bare", rows=None, terms={})])
    assert scores(index, near(1, 0, 0)) == {}
    index.upsert([entry("embedded", terms={})])
    assert list(scores(index, near(1, 0, 0))) == ["embedded"]
    assert list(scores(index, having(1))) == ["plain"]
    assert len(index.cards(HOME, ["plain", "bare", "embedded"])) == index.count(HOME) == 3
    assert list(index.embeddings("acme", ["plain", "bare", "embedded"])) == ["embedded"]


def test_an_upsert_replaces_the_whole_point(index):
    index.upsert([entry("a", tags=["old"])])
    assert index.cards(HOME, ["a"])[0].when == 0
    index.upsert([entry("a", when=1.0), entry("a", when=2.0, terms={2: 1.0}, rows=None)])
    assert index.cards(HOME, ["a"])[0].when == 2
    assert index.search(HOME, [having(1), near(1, 0, 0)]) == [[], []]
    assert index.embeddings("acme", ["a"]) == {}
    assert (index.count(HOME), index.count(replace(HOME, tags=("old",)))) == (1, 0)


def test_a_retracted_record_keeps_only_its_embedding(index):
    index.upsert([entry("a")])
    index.upsert([entry("a", current=False, rows=[(0, 1, 0), (0, 0, 1)])])
    for selection in (HOME, Selection("acme", None)):
        assert index.search(selection, [having(1), near(0, 1, 0, among=["a"])]) == [[], []]
        assert (index.count(selection), index.cards(selection, ["a"])) == (0, [])
    kept = index.embeddings("acme", ["a"])["a"]
    assert (kept.fingerprint, kept.rows.tolist(), kept.rows.dtype) == (
        "print-a",
        [[0, 1, 0], [0, 0, 1]],
        np.float32,
    )
    assert not index.is_empty()


def test_writes_and_deletes_outlast_the_index_object(reopen):
    ids = [f"r{number}" for number in range(40)]
    index = reopen()
    index.upsert([entry(id) for id in ids])
    index.delete("acme", ids[1:])
    assert index.count(HOME) == 1
    index = reopen()
    assert list(scores(index, near(1, 0, 0))) == list(scores(index, having(1))) == ["r0"]
    assert index.count(HOME) == 1
    index.delete("acme", ids)
    assert index.is_empty()


def test_owners_cannot_see_replace_or_delete_each_others_records(index):
    index.upsert([entry("same", when=1.0), entry("mine"), entry("same", owner="rival", when=2.0)])
    for rival in (Selection("rival", None), Selection("rival", ("home",))):
        probes = [near(1, 0, 0), having(1), near(1, 0, 0, among=["same", "mine"])]
        assert [[match.card.when for match in found] for found in index.search(rival, probes)] == [[2]] * 3
        assert index.cards(rival, ["mine"]) == []
    assert index.embeddings("rival", ["mine"]) == {}
    index.delete("rival", ["same", "mine"])
    assert {card.id: card.when for card in index.cards(HOME, ["same", "mine"])} == {"same": 1, "mine": 0}


def test_names_that_run_together_stay_apart(index):
    index.upsert([entry("bc", owner="a", scope="bc"), entry("c", owner="ab", scope="c")])
    assert list(scores(index, having(1), Selection("a", ("bc",)))) == ["bc"]
    assert list(scores(index, having(1), Selection("ab", ("c",)))) == ["c"]


def test_idf_is_counted_over_the_current_records_of_the_selected_scopes(index):
    index.upsert([entry("a", terms={1: 2.0}, tags=["t"]), entry("b", terms={2: 1.0}), entry("c", terms={2: 1.0})])
    index.upsert([entry("work", scope="work"), entry("retracted"), entry("deleted")])
    index.upsert([entry("retracted", current=False), *(entry(f"r{n}", owner="rival") for n in range(5))])
    index.delete("acme", ["deleted"])
    for field in ("terms", "context"):
        for selection, among, expected in [
            (HOME, None, idf(3, 1)),
            (HOME, ["a"], idf(3, 1)),
            (replace(HOME, tags=("t",)), None, idf(3, 1)),
            (Selection("acme", ("home", "work")), None, idf(4, 2)),
            (Selection("acme", None), None, idf(4, 2)),
        ]:
            assert scores(index, having(1, field=field, among=among), selection)["a"] == pytest.approx(2 * expected)


def test_only_the_open_models_vectors_are_seen(reopen):
    reopen("first").upsert([entry("a"), entry("b")])
    for model in (None, "second"):
        index = reopen(model)
        assert (scores(index, near(1, 0, 0)), index.embeddings("acme", ["a"])) == ({}, {})
        assert set(scores(index, having(1))) == {"a", "b"}
    index.upsert([entry("a", rows=[(0, 1)])])
    assert list(scores(index, near(0, 1))) == ["a"]
    index = reopen("first")
    assert list(index.embeddings("acme", ["a", "b"])) == list(scores(index, near(1, 0, 0))) == ["b"]


@pytest.mark.parametrize("row", [(1, 0), (1, 0, math.nan), ()])
def test_an_unusable_vector_is_refused_before_anything_is_written(reopen, row):
    index = reopen()
    index.upsert([entry("a")])
    with pytest.raises(InvalidInput, match="embedder"):
        index.upsert([entry("b"), entry("c", rows=[row])])
    assert reopen().count(HOME) == 1


# One pool of names for every field, so that a filter on one field would be caught matching another.
names = st.sampled_from(["x", "X", "tag:x"])
some_names = st.lists(names, max_size=2).map(tuple)
types = st.sampled_from(["memory", "message", "chunk"])
moments = st.sampled_from(
    [datetime(year, 1, 1, tzinfo=UTC) + timedelta(microseconds=n) for year in (1960, 1970, 2024) for n in (0, 1)]
)
metadata = st.dictionaries(names, st.sampled_from([1, "1", [1, "x"]]), max_size=2)
records = st.builds(
    Record,
    id=st.just(""),
    text=st.just(""),
    author=st.just(""),
    type=types,
    scope=names,
    tags=st.lists(names),
    metadata=metadata,
    valid_from=moments,
    recorded_at=moments,
    session=st.none() | names,
    collection=st.none() | names,
)
filters = {
    "types": st.lists(types, max_size=2).map(tuple),
    "collections": some_names,
    "sessions": some_names,
    "tags": some_names,
    "facets": metadata.map(wanted_facets),
    "since": moments,
    "until": moments,
}


@st.composite
def selections(draw):
    chosen = draw(st.lists(st.sampled_from(list(filters)), max_size=3, unique=True))
    return Selection("acme", draw(st.none() | some_names), **{name: draw(filters[name]) for name in chosen})


def entry_for(id, record, **fields):
    return entry(
        id,
        scope=record.scope,
        type=record.type,
        when=record.valid_from.timestamp(),
        collection=record.collection,
        session=record.session,
        tags=record.tags,
        facets=sorted(stored_facets(record.metadata)),
        **fields,
    )


@settings(derandomize=True, max_examples=12, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(records, min_size=10, max_size=10), st.lists(selections(), min_size=12, max_size=12))
def test_filters_agree_with_the_selection(index, stored, asked):
    by_id = {f"r{number}": record for number, record in enumerate(stored)}
    hidden = [entry_for("r0", stored[0], owner="rival"), entry_for("old", stored[0], current=False)]
    index.upsert([*hidden, *(entry_for(id, record) for id, record in by_id.items())])
    every = [*by_id, "old"]
    for selection in asked:
        admitted = sorted(id for id, record in by_id.items() if selection.admits(record))
        for found in index.search(selection, [near(1, 0, 0), having(1), having(1, among=every)]):
            assert sorted(match.card.id for match in found) == admitted
        assert sorted(card.id for card in index.cards(selection, every)) == admitted
        assert index.count(selection) == len(admitted)


def test_a_new_models_vectors_are_built_beside_the_old(reopen):
    reopen("first").upsert([entry("a"), entry("b", rows=[(0, 1, 0)])])
    new = reopen("second")
    old = new.for_model("first")
    new.upsert([entry("a", rows=[(1, 1)], outgoing=("first", old.embeddings("acme", ["a"])["a"]))])
    assert (list(scores(old, near(1, 0, 0))), list(scores(new, near(1, 1)))) == (["a", "b"], ["a"])
    for _ in range(2):
        new.drop_model("first")
    new.upsert([entry("b", rows=[(1, 0)], outgoing=("first", entry("b").dense))])
    assert (scores(old, near(1, 0, 0)), list(scores(new, near(1, 1)))) == ({}, ["a", "b"])


def test_points_from_before_a_rebuild_can_be_dropped(index):
    index.upsert([entry("stray"), entry("kept")])
    began = time.time()
    index.upsert([entry("kept")])
    index.drop_older(began)
    assert list(scores(index, having(1))) == ["kept"]
