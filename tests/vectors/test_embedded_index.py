import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from entries import HOME, entry, having, near, scores
from everwas import Unavailable
from everwas.selection import EVER, NOW, Moment, Selection
from everwas_vectors import embedded, layout, optimising
from everwas_vectors.embedded import EmbeddedIndex
from everwas_vectors.optimising import Optimiser


@pytest.fixture
def index(tmp_path):
    index = EmbeddedIndex(tmp_path / "index", "first")
    yield index
    index.close()


def test_a_second_open_is_refused(index, tmp_path):
    with pytest.raises(Unavailable, match="in use by another Everwas"):
        EmbeddedIndex(tmp_path / "index", "first")
    index.upsert([entry("a")])
    assert index.count(HOME) == 1


def test_a_closed_index_is_unavailable(index):
    index.close()
    with pytest.raises(Unavailable, match="closed"):
        index.count(HOME)


def test_an_unusable_folder_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Unavailable, match=r"cannot be kept in .*file"):
        EmbeddedIndex(tmp_path / "file", None)


@pytest.mark.parametrize("content", [b"{", b"", b"\xff" * 4096], ids=["torn", "emptied", "garbled"])
@pytest.mark.parametrize("files", ["*.json", "*.dat", "*"])
def test_a_damaged_index_starts_afresh(index, tmp_path, files, content):
    index.upsert([entry("a")])
    index.close()
    for file in filter(Path.is_file, tmp_path.rglob(files)):
        file.write_bytes(content)
    with closing(EmbeddedIndex(tmp_path / "index", "first")) as reopened:
        reopened.upsert([entry("b")])
        assert list(scores(reopened, near(1, 0, 0))) == ["b"]


def test_an_index_that_killed_its_last_reader_starts_afresh(index, tmp_path):
    index.upsert([entry("a")])
    index.close()
    (tmp_path / "index/opening").touch()
    with closing(EmbeddedIndex(tmp_path / "index", "first")) as reopened:
        assert reopened.is_empty()


def test_a_folder_that_is_deleted_while_open_is_made_again(index, tmp_path):
    index.upsert([entry("a")])
    before = index.openings()
    shutil.rmtree(tmp_path / "index")
    assert index.openings() != before and index.is_empty()
    index.upsert([entry("b")])
    assert list(scores(index, near(1, 0, 0))) == ["b"]


def test_acknowledged_writes_survive_a_crash(tmp_path):
    script = f"""
import os, pathlib
from everwas_vectors.embedded import EmbeddedIndex
from entries import entry
index = EmbeddedIndex(pathlib.Path({str(tmp_path)!r}), "first")
index.upsert([entry("kept"), entry("deleted")])
index.delete("acme", ["deleted"])
os._exit(0)
"""
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ, cwd=Path(__file__).parents[1] / "support"
    )
    index = EmbeddedIndex(tmp_path, "first")
    assert list(scores(index, near(1, 0, 0))) == list(scores(index, having(1))) == ["kept"]
    assert index.count(HOME) == 1
    index.close()


def test_searches_beside_writes_never_get_a_stale_card(index, monkeypatch):
    monkeypatch.setattr(embedded, "_CARDS_KEPT", 60)

    def rewrite_and_read(name):
        ids = [f"{name}{number}" for number in range(20)]
        for when in range(5):
            index.upsert([entry(id, when=float(when)) for id in ids])
            _, own = index.search(HOME, [near(1, 0, 0), having(1, among=ids)])
            assert [match.card.when for match in own] == [when] * 20

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(rewrite_and_read, "abcd"))
    assert index.count(HOME) == 80


def test_optimising_keeps_what_is_written_meanwhile(tmp_path, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(700, 1, 4096))
    with closing(EmbeddedIndex(tmp_path, "first")) as index:
        index.upsert([entry(str(n), rows=each, terms={n: 1.0}) for n, each in enumerate(rows[2:], 2)])
        build = Optimiser._build
        openings = index.openings()

        def build_while_writing(optimiser):
            index.upsert([entry("1", rows=rows[1]), entry("2", rows=rows[0], terms={9999: 1.0})])
            index.delete("acme", ["3"])
            return build(optimiser)

        monkeypatch.setattr(Optimiser, "_build", build_while_writing)
        assert index.optimise() and list(tmp_path.rglob("graph.bin"))
        assert [list(scores(index, near(*rows[n][0], limit=1))) for n in (0, 1, 50)] == [["2"], ["1"], ["50"]]
        assert (list(scores(index, having(2, 3, 9999))), index.count(HOME), index.openings()) == (["2"], 698, openings)

        monkeypatch.setattr(Optimiser, "_build", lambda optimiser: index.drop_older(0) or True)
        assert not index.optimise()
        index.delete("acme", ["60"])
        second = index.for_model("second")
        second.upsert([entry("50")])
        index.drop_model("first")
        assert (list(scores(second, near(1, 0, 0))), second.count(HOME)) == (["50"], 697)
    with closing(EmbeddedIndex(tmp_path, "second")) as reopened:
        assert reopened.count(HOME) == 697


def test_every_filter_finds_on_an_optimised_index_what_an_exact_search_finds(index, tmp_path, monkeypatch):
    monkeypatch.setattr(optimising, "_SCANNED_KB", 4)
    random = np.random.default_rng(0)
    states = [{}, {"ended": True, "valid_to": 2000.0}, {"current": False}, {"type": "code"}]
    # Large and small groups, with and without a graph. Each filter's records lie apart from the others'.
    sizes = {("acme", "home"): 200, ("acme", "work"): 120, ("acme", "tiny"): 5, ("rival", "home"): 100}
    entries = []
    for (owner, scope), state in product(sizes, states):
        for row in random.normal(size=(sizes[owner, scope], 1, 16)):
            side = ["left" if each < 0 else "right" for each in row[0]]
            fields = {"type": "memory" if row[0, 0] < 0 else "chunk", "tags": side[1:2], "facets": side[2:3]}
            fields |= {"traits": side[3:4], "session": side[4], "collection": side[5], "when": 1000 + row[0, 6]}
            fields |= {"valid_from": 1000 + row[0, 7], "first_recorded": 1000 + row[0, 8]}
            terms = {1: float(abs(row[0, 9]))}
            entries.append(entry(str(len(entries)), owner=owner, scope=scope, rows=row, terms=terms, **fields | state))
    index.upsert(entries)
    then = datetime.fromtimestamp(1000, UTC)
    filters = [{}, {"since": then}, {"until": then}, {"traits": (("left",),)}, {"tags": ("left",), "since": then}]
    filters += [{name: ("left",)} for name in ("tags", "facets", "sessions", "collections")]
    filters += [
        {"types": each} for each in [("code",), ("memory",), ("memory", "code"), ("memory", "message", "chunk")]
    ]
    moments = [NOW, EVER, Moment(as_of=then), Moment(as_of=then, retired=True), Moment(known_at=then)]
    selections = [
        Selection("acme", scopes, moment=moment, **each)
        for scopes, moment, each in product([None, ("home",), ("tiny", "work", "home")], moments, filters)
    ]
    asked = [(each, [near(*random.normal(size=16), limit=20), having(1, limit=20)]) for each in selections]

    def answers():
        lists = [[{match.card.id for match in found} for found in index.search(*each)] for each in asked]
        return dict(zip(selections, zip(lists, map(index.count, selections), strict=True), strict=True))

    gone = [each.card.id for each in entries[::10] if each.owner == "acme"]
    assert index.optimise() and list(tmp_path.rglob("graph.bin"))
    index.delete("acme", gone)
    index.upsert([replace(each, ended=True) for each in entries[1:200:10]])
    optimised = answers()
    index.purge()
    assert not list(tmp_path.rglob("graph.bin"))
    for selection, (exact, count) in answers().items():
        assert len(exact[0]) == 20
        assert optimised[selection] == (exact, count), selection


def traces(folder, *marks):
    """Those of the byte strings that any file in the folder holds."""
    files = (file.read_bytes().rstrip(b"\0") + bytes(16) for file in folder.rglob("*") if file.is_file())
    return {mark for content in files for mark in marks if mark in content}


def test_a_purge_leaves_nothing_of_deleted_or_replaced_points(index, tmp_path, monkeypatch):
    row = np.array([0.6, 0.8, 0], dtype=np.float32)
    marks = {b"tag:deleted-tag", b"tag:replaced-tag", b"print-deleted", row.tobytes(), np.float32(1.2345).tobytes()}
    index.upsert([entry("deleted", tags=["deleted-tag"], rows=[row], terms={7: 1.2345})])
    index.upsert([entry("0", tags=["replaced-tag"])])
    index.upsert([entry(str(n), terms={n: 1.0}) for n in range(100)])
    index.delete("acme", ["deleted"])
    assert traces(tmp_path, *marks) == marks
    take_over = Optimiser._take_over
    openings = index.openings()

    def write_meanwhile(optimiser):
        index.upsert([entry(str(n), terms={n: 1.0}, rows=[(0, 0, 1)]) for n in range(90, 140)])
        index.delete("acme", ["1"])
        return take_over(optimiser)

    monkeypatch.setattr(Optimiser, "_take_over", write_meanwhile)
    index.purge()
    assert traces(tmp_path, *marks) == set()
    assert (index.count(HOME), index.openings(), set(scores(index, having(0, 1, 139)))) == (139, openings, {"0", "139"})
    assert set(scores(index, near(0, 0, 1))) == set(map(str, range(90, 140)))


@pytest.mark.parametrize("left", [["shard", "shard.next-1"], ["shard.old", "shard.next-1"], ["shard.old", "shard"]])
def test_a_purge_that_is_cut_short_leaves_one_whole_shard(index, tmp_path, left):
    index.upsert([entry("a")])
    index.close()
    first, second = (tmp_path / "index" / name for name in left)
    (tmp_path / "index/shard").rename(first)
    shutil.copytree(first, second)
    with closing(EmbeddedIndex(tmp_path / "index", "first")) as reopened:
        assert list(scores(reopened, near(1, 0, 0))) == ["a"]
        assert [each.name for each in first.parent.glob("shard*")] == ["shard"]


def test_a_card_that_was_stored_without_cues_is_read():
    card = layout.read_card({layout.CARD: '["a","message","s","Ana","user",3,0.0,false,["b"],[]]'})
    assert (card.before, card.after, card.cues) == (("b",), (), ())
