import os
import re
from contextlib import closing

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from everwas_pipelines.code.chunks import Chunker
from everwas_services.code.service import Parsers

SOURCES = {
    "a.py": (
        "import os\n\n\nclass Cart:\n    # Sums.\n    @property\n    def total(self):\n        def inner(): pass\n",
        [(None, 1, 1), ("Cart", 4, 4), ("Cart.total", 5, 8)],
    ),
    "a.js": (
        "/** Adds. */\nexport const add = (a) => {\n  return a;\n};\nclass Cart {\n  total() {}\n}\nconst n = 1;\n",
        [("add", 1, 4), ("Cart", 5, 5), ("Cart.total", 6, 6), (None, 8, 8)],
    ),
    "a.ts": (
        "export interface Item { n: number }\ntype Id = string;\nexport function f<T>(a: T): T { return a }\n",
        [("Item", 1, 1), ("Id", 2, 2), ("f", 3, 3)],
    ),
    "a.tsx": ("const Page = () => <p>hi</p>;\n", [("Page", 1, 1)]),
    "a.go": (
        "package a\n// Cart holds.\ntype Cart struct{}\nfunc (c *Cart) Total() int {\n\treturn 1\n}\n",
        [(None, 1, 1), ("Cart", 2, 3), ("Cart.Total", 4, 6)],
    ),
    "a.rs": (
        "#[derive(Debug)]\nstruct Cart;\nimpl<T> Sum for Cart<T> {\n    /// Sums.\n    fn total(&self) {}\n}\n",
        [("Cart", 1, 2), ("Cart", 3, 3), ("Cart.total", 4, 5)],
    ),
    "A.java": (
        "class Cart {\n  Cart() {}\n  @Override\n  int total() { return 1; }\n}\n",
        [("Cart", 1, 1), ("Cart.Cart", 2, 2), ("Cart.total", 3, 4)],
    ),
    "a.c": (
        "typedef struct { int n; } cart;\nstatic char *total(struct other *c) {\n  return 0;\n}\n",
        [("cart", 1, 1), ("total", 2, 4)],
    ),
    "a.cpp": (
        "namespace shop {\ntemplate <class T>\nint &Cart::total() { return n; }\n}\n",
        [("shop", 1, 1), ("shop.Cart::total", 2, 3)],
    ),
    "a.cs": ("class Cart {\n  public int Total() => 1;\n}\n", [("Cart", 1, 1), ("Cart.Total", 2, 2)]),
    "a.rb": ("class Cart\n  # Sums.\n  def total\n    1\n  end\nend\n", [("Cart", 1, 1), ("Cart.total", 2, 5)]),
    "a.php": ("<?php\nclass Cart {\n  function total() {}\n}\n", [("Cart", 2, 2), ("Cart.total", 3, 3)]),
    "a.sql": ("\nSELECT 1;\n", [(None, 2, 2)]),
}
LINES = [line for source, _ in SOURCES.values() for line in source.split("\n")]
chunk = Chunker().chunk


def places(chunked):
    return [(each.symbol, each.start_line, each.end_line) for each in chunked.chunks]


@pytest.mark.parametrize("path", SOURCES)
def test_each_definition_is_a_chunk_whatever_the_line_ends(path):
    source, expected = SOURCES[path]
    for text in (source, "\ufeff" + source.replace("\n", "\r\n"), source.replace("\n", "\r").rstrip()):
        assert places(chunk(path, text, 1500)) == expected


@seed(20)
@settings(max_examples=150, deadline=None, database=None)
@given(
    st.sampled_from(sorted(SOURCES)),
    st.lists(st.sampled_from(LINES) | st.text("qzé界 \t\f\u2028{('", max_size=300), max_size=40),
    st.integers(200, 400),
)
def test_chunks_are_bounded_stand_at_their_lines_and_lose_no_word(path, lines, size):
    chunks, last = chunk(path, "\n".join(lines), size).chunks, 1
    for each in chunks:
        assert 0 < len(each.text) <= size and last <= each.start_line
        assert each.text in "\n".join(lines[each.start_line - 1 : each.end_line])
        assert each.text.count("\n") == each.end_line - each.start_line
        last = each.end_line

    def letters(texts):
        return re.sub(r"end|php|\W", "", "".join(texts))

    assert letters(each.text for each in chunks) == letters(lines)


def test_a_secret_of_several_lines_moves_nothing():
    key = "\n".join(
        ["-----BEGIN RSA " + "PRIVATE KEY-----", *["MIIEow" + "Ab3x" * 14] * 3, "-----END RSA PRIVATE KEY-----"]
    )
    chunked = chunk("a.py", f'KEY = """{key}"""\n\ndef sign():\n    pass\n', 1500)
    assert places(chunked)[-1] == ("sign", 7, 8)
    assert "MIIE" not in repr(chunked) and chunked.redacted.total() == 1


def test_deep_nesting_is_still_chunked():
    text = "x = " + "[" * 5000 + "1" + "]" * 5000 + "\ndef after(): pass"
    assert places(chunk("a.py", text, 1500))[-1] == ("after", 2, 2)


def test_a_parser_that_dies_costs_only_that_files_symbols(tmp_path, monkeypatch):
    (tmp_path / "fragile.py").write_text(
        "import os\nfrom everwas_pipelines.code.chunks import Chunker\n"
        "class Fragile(Chunker):\n"
        "    def chunk(self, path, *rest): return os._exit(1) if path == 'bad.py' else super().chunk(path, *rest)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with closing(Parsers("fragile:Fragile")) as parsers:
        assert places(parsers.chunk("bad.py", "def f(): pass", 200)) == [(None, 1, 1)]
        assert places(parsers.chunk("good.py", "def f(): pass", 200)) == [("f", 1, 1)]
