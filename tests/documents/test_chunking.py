import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everwas import InvalidInput
from everwas_pipelines.chunking import chunk_markdown, split_text


def sentences(count, seed=0):
    rng = random.Random(seed)
    words = ["river", "stone", "lamp", "orchard", "ferry", "copper", "meadow", "signal", "harbour", "window"]
    return [f"Note {seed}x{n} says {' '.join(rng.choices(words, k=rng.randint(3, 14)))}." for n in range(count)]


def paragraph(count, seed=0):
    return " ".join(sentences(count, seed))


def texts(source, **options):
    return [each.text for each in chunk_markdown(source, **options)]


def assert_sound(source, start=0, size=1000):
    chunks = chunk_markdown(source, start=start, size=size)
    covered = start
    for each in chunks:
        assert each.text == source[each.start : each.end]
        assert each.text.strip()
        assert len(each.text) <= 2 * size
        assert each.start >= start
        assert not source[covered : each.start].strip()
        covered = max(covered, each.end)
    assert not source[covered:].strip()
    assert [each.start for each in chunks] == sorted(each.start for each in chunks)
    return chunks


PARTS = st.sampled_from(
    [
        *(
            "\n",
            "\n\n",
            "\r\n",
            "\r",
            " ",
            "    ",
            "\t",
            "\x00",
            "\x0c",
            "\u2028",
            "\ufeff",
            "\xa0",
            "\ud800",
        ),
        *(
            "# ",
            "## Head",
            "===",
            "---",
            "```",
            "~~~",
            "> ",
            "- ",
            "1. ",
            "| a | b |",
            "|-|-|",
            "<div>",
            "<!--",
        ),
        *("[a]: /b", "[a]: /b 'c", "word", "A sentence. ", "x" * 70, "句子。", "😀"),
    ]
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(PARTS, max_size=60).map("".join), st.integers(0, 5), st.sampled_from([1, 2, 7, 40, 200]))
def test_no_text_is_lost(source, start, size):
    assert_sound(source, min(start, len(source)), size)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(PARTS, max_size=40).map("".join), st.sampled_from([1, 7, 40]))
def test_windows_fit_and_hold_every_character(text, size):
    pieces = split_text(text, size)
    assert pieces
    assert all(len(piece) <= size for piece in pieces)
    rest = iter("".join(pieces))
    assert all(character in rest for character in "".join(text.split()))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_chunks_carry_the_headings_above_them(newline):
    source = "Intro\n\n# One\na\n\n## Two\nb\n\n### Three\nc\n\n## Four\nd\n\nFive\n====\ne".replace("\n", newline)
    assert [(each.headings, each.text[-1]) for each in chunk_markdown(source)] == [
        ((), "o"),
        (("One",), "a"),
        (("One", "Two"), "b"),
        (("One", "Two", "Three"), "c"),
        (("One", "Four"), "d"),
        (("Five",), "e"),
    ]


def test_headings_are_plain_text():
    [only] = chunk_markdown("\ufeff# The **`snake_case`** [guide](x.md) &amp; more ##\ntext")
    assert only.headings == ("The snake_case guide & more",)


def test_start_skips_front_matter():
    [only] = chunk_markdown("---\na: b\n---\nBody", start=13)
    assert (only.text, only.start, only.headings) == ("Body", 13, ())


@pytest.mark.parametrize(
    "body",
    ["Short.", "x" * 995, paragraph(40), "```\n" + "line\n" * 900 + "```", "- " + paragraph(30) + "\n- b"],
    ids=["short", "one word", "paragraph", "fence", "list"],
)
def test_a_heading_stays_with_the_text_under_it(body):
    first = assert_sound(f"# Guide\n\n## Setup\n\n{body}")[0]
    assert first.text.startswith(f"# Guide\n\n## Setup\n\n{body[:3]}")
    assert first.headings == ("Guide", "Setup")


def test_a_long_run_of_headings_is_cut_too():
    chunks = assert_sound("".join(f"## Heading {n}\n" for n in range(500)))
    assert max(len(each.text) for each in chunks) <= 1000


def test_a_long_paragraph_above_a_rule_is_no_heading():
    assert {each.headings for each in assert_sound(paragraph(40) + "\n---\nMore.")} == {()}


@pytest.mark.parametrize("rule", ["---", "* * *", "___", "---\n\n---"])
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<>\n\n# One\ntext", [("<>\n\n# One\ntext", ("One",))]),
        ("<>\ntitle: open\n---\ntext", [("<>\ntitle: open\n---\ntext", ("title: open",))]),
        ("x" * 40 + "\n\n<>\n\n# Two\nb", [("x" * 40, ()), ("<>\n\n# Two\nb", ("Two",))]),
        ("x" * 40 + "\n\n<>\n\n" + "y" * 40, [("x" * 40 + "\n\n<>", ()), ("y" * 40, ())]),
        ("<>", [("<>", ())]),
    ],
)
def test_a_rule_joins_a_neighbour(rule, source, expected):
    found = assert_sound(source.replace("<>", rule), size=40)
    assert [(each.text.replace(rule, "<>", 1), each.headings) for each in found] == expected


def test_small_blocks_are_packed():
    found = chunk_markdown("\n\n".join(sentences(200)))
    assert all(len(each.text) <= 1000 for each in found)
    assert all(second.end - first.start > 1000 for first, second in pairwise(found))
    assert sum(each.text.count("Note") for each in found) == 200


@pytest.mark.parametrize(
    "block",
    [
        "```sh\n" + "# a comment\n\nmake all\n" * 70 + "```",
        "| a | b |\n|:--|--:|\n" + "| one. | two. |\n" * 99 + "|x|y|",
    ],
    ids=["fence", "table"],
)
def test_code_and_tables_stay_whole_up_to_twice_the_size(block):
    found = chunk_markdown(f"# Top\n\nBefore.\n\n{block}\n\nAfter.")
    assert block in [each.text for each in found]
    assert {each.headings for each in found} == {("Top",)}


@pytest.mark.parametrize(("head", "line"), [("```\n", "    call({}). Then more"), ("a | b\n-|-\n", "| {}. Row | b |")])
def test_longer_ones_are_cut_between_lines(head, line):
    source = head + "\n".join(line.format(n) for n in range(400))
    pieces = texts(source)
    assert len(pieces) > 5
    assert "\n".join(pieces) == source


def test_a_fence_longer_than_a_slab_hides_its_headings():
    source = "# Top\n\n" + "\n\n".join(sentences(300)) + "\n\n```\n" + "# comment\n" * 9000 + "```\n\n# Next\nend"
    assert {each.headings for each in assert_sound(source)} == {("Top",), ("Next",)}


def test_a_long_list_is_cut_between_items():
    source = "\n".join(f"- {text}\n  - Nested. Twice." for text in sentences(900))
    pieces = texts(source)
    assert all(piece.startswith("- Note") for piece in pieces)
    assert "\n".join(pieces) == source


@pytest.mark.parametrize("count", [15, 16, 18, 29, 31, 45, 200])
def test_a_split_paragraph_is_balanced_and_cut_between_sentences(count):
    found = assert_sound(paragraph(count))
    assert all(each.text.startswith("Note") and each.text.endswith(".") for each in found)
    assert all(300 <= len(each.text) <= 1000 for each in found)
    for first, second in pairwise(found):
        assert first.text[second.start - first.start :].count("Note") == 1


def test_abbreviations_end_no_sentence():
    source = "We met Dr. Weber, e.g. on 3. Mai with J. Smith and Prof. Lang in town. " * 40
    assert all(piece.endswith("in town.") for piece in texts(source, size=200))


def test_words_then_characters_are_the_last_resort():
    assert {word for piece in texts("alpha beta " * 500) for word in piece.split()} == {"alpha", "beta"}
    assert [len(piece) for piece in texts("x" * 1100)] == [550, 550]
    assert all(piece.endswith("。") for piece in texts("这是一个句子。" * 400))


@pytest.mark.parametrize("joint", ["\n\n", " ", "\n- "])
def test_an_edit_changes_few_chunks(joint):
    parts = sentences(700)
    before = set(texts(joint.join(parts)))
    changed = [
        len(set(texts(joint.join([*parts[:at], paragraph(3, seed=at), *parts[at:]]))) - before)
        for at in range(1, 700, 70)
    ]
    assert len(before) > 50
    assert sum(changed) / len(changed) <= 3


def test_blank_text_has_no_chunks_but_one_window():
    assert chunk_markdown(" \n\t") == []
    assert split_text(" fits ") == [" fits "]
    assert len(split_text(" " * 5000)) == 1


def test_size_must_be_positive():
    with pytest.raises(InvalidInput, match="positive"):
        chunk_markdown("text", size=0)
