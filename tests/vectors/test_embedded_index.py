import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from everwas import Unavailable
from everwas_vectors import embedded, layout
from everwas_vectors.embedded import EmbeddedIndex
from everwas_vectors.optimising import Optimiser
from vectors.entries import HOME, entry, having, near, scores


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
from vectors.entries import entry
index = EmbeddedIndex(pathlib.Path({str(tmp_path)!r}), "first")
index.upsert([entry("kept"), entry("deleted")])
index.delete("acme", ["deleted"])
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ, cwd=Path(__file__).parents[1])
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
        build, openings = Optimiser._build, index.openings()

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
        (second := index.for_model("second")).upsert([entry("50")])
        index.drop_model("first")
        assert (list(scores(second, near(1, 0, 0))), second.count(HOME)) == (["50"], 697)
    with closing(EmbeddedIndex(tmp_path, "second")) as reopened:
        assert reopened.count(HOME) == 697


def test_a_card_that_was_stored_without_cues_is_read():
    card = layout.read_card({layout.CARD: '["a","message","s","Ana","user",3,0.0,false,["b"],[]]'})
    assert (card.before, card.after, card.cues) == (("b",), (), ())
