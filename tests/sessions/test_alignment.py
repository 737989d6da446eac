"""Turns are written as words: those in capitals are the user's, and those that end in + are long.

Each logged turn arrived by itself, but for those joined by commas.
"""

from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everwas_pipelines.chat.alignment import Sent, align


class Turn(NamedTuple):
    prints: list
    source_id: str | None
    asks: bool
    arrival: int = 0


def synced(stored, sent, sends="auto"):
    branch = [Turn([word], None, word.isupper(), n) for n, batch in enumerate(stored) for word in batch.split(",")]
    stored = [turn.prints[0] for turn in branch]
    turns = [Sent(word, None, word.isupper(), 9 if word.endswith("+") else 1, word[0] in "ao") for word in sent]
    found = align(branch, turns, sends)
    assert [stored[place] for place in found.matched] == sent[: len(found.matched)]
    return stored[: found.kept] + sent[len(found.matched) :]


CASES = {
    "the whole history": ("U1 a1", "U1 a1 U2", "U1 a1 U2"),
    "the same again": ("U1 a1 U2", "U1 a1 U2", "U1 a1 U2"),
    "an old copy": ("U1 a1 U2 a2", "U1 a1", "U1 a1 U2 a2"),
    "only the new turn": ("U1 a1", "U2", "U1 a1 U2"),
    "a second yes": ("U1 a1 YES ok", "YES", "U1 a1 YES ok YES"),
    "a second yes with its answer": ("U1 a1 YES ok", "YES a2", "U1 a1 YES ok YES a2"),
    "an earlier pair said again": ("U1 a1 YES ok U2 a2", "YES ok", "U1 a1 YES ok U2 a2 YES ok"),
    "a second yes in the whole history": ("YES ok YES ok", "YES ok YES ok YES", "YES ok YES ok YES"),
    "a second yes in a window": ("U1 a1 YES ok YES ok", "YES ok YES", "U1 a1 YES ok YES ok YES"),
    "a retry of the new turn": ("U1 a1 U2", "U2", "U1 a1 U2"),
    "the first question asked again later": ("U1 a1 U2 a2", "U1", "U1 a1 U2 a2 U1"),
    "the last few": ("U1 a1 U2 a2", "U2 a2 U3", "U1 a1 U2 a2 U3"),
    "an old window": ("U1 a1 U2+ a2 U3 a3", "U2+ a2", "U1 a1 U2+ a2 U3 a3"),
    "regenerating": ("U1 a1 U2 a2", "U1 a1 U2", "U1 a1 U2"),
    "regenerating the first answer": ("U1+ a1", "U1+", "U1+"),
    "a short first turn said again": ("NEXT a1", "NEXT", "NEXT a1 NEXT"),
    "the first turns and the last": ("U1 a1 U2 a2 U3 a3", "U1 a1 U3 a3 U4", "U1 a1 U2 a2 U3 a3 U4"),
    "regenerating in a window": ("U1 a1 U2 a2 U3 a3", "U2 a2 U3", "U1 a1 U2 a2 U3"),
    "regenerating after a tool": ("U1 a1 t1 a2", "U1 a1 t1", "U1 a1 t1"),
    "a regenerated answer": ("U1 a1 U2 a2", "U1 a1 U2 a3", "U1 a1 U2 a3"),
    "an edit": ("U1 a1 U2 a2 U3 a3", "U1 a1 U4", "U1 a1 U4"),
    "an edit in a window": ("U1 a1 U2 a2 U3 a3", "U2 a2 U4", "U1 a1 U2 a2 U4"),
    "no assistant turns": ("U1 a1 U2 a2", "U1 U2 U3", "U1 a1 U2 a2 U3"),
    "no tool turns": ("U1 a1 t1 a2", "U1 a2 U2", "U1 a1 t1 a2 U2"),
    "answers that the log missed": ("U1 U2", "U1 a1 U2 a2 U3", "U1 a1 U2 a2 U3"),
    "a rewritten opening": ("U1 a1", "U9 a1 U2", "U9 a1 U2"),
    "the client's own summary": ("U1 a1 U2 a2 U3+ a3", "S U3+ a3 U4", "U1 a1 U2 a2 S U3+ a3 U4"),
    "examples and the second turn": ("E,o,U1 a1", "E o U2", "E o U1 a1 U2"),
    "examples and a later turn": ("E,o,F,o2,U1 a1 U2 a2", "E o F o2 U3", "E o F o2 U1 a1 U2 a2 U3"),
    "examples that were logged ahead": ("E,o U1,a1", "E o U2 a2", "E o U1 a1 U2 a2"),
    "examples and an earlier input again": ("E,o,U1 a1 U2 a2", "E o U1", "E o U1 a1 U2 a2 U1"),
    "examples and a retry": ("E,o,U1 a1 U2", "E o U2", "E o U1 a1 U2"),
    "examples and the last few": ("E,o,U1 a1 U2 a2", "E o U2 a2 U3", "E o U1 a1 U2 a2 U3"),
    "examples and an edit in a window": ("E,o,U1 a1 U2 a2 U3 a3", "E o U2 a2 U4", "E o U1 a1 U2 a2 U4"),
    "examples and an edit in the whole history": ("E,o,U1 a1 U2 a2", "E o U1 a1 U3", "E o U1 a1 U3"),
    "examples that came later": ("U1 a1 E,o,U2 a2", "E o U3", "U1 a1 E o U2 a2 U3"),
    "one more example": ("E,o,U1 a1 F,o2,U2 a2", "E o F o2 U3", "E o U1 a1 F o2 U2 a2 U3"),
    "a reworded example": ("E,o,U1 a1", "E o2 U2", "E o U1 a1 o2 U2"),
    "an opening that changes before examples": ("T1,E+,o,U1 a1", "T2 E+ o U2", "T1 E+ o U1 a1 T2 E+ o U2"),
    "a fixed greeting": ("o,U1 a1", "o U2", "o U1 a1 U2"),
    "regenerating what was logged at once": ("U1,a1,U2,a2", "U1 a1 U2", "U1 a1 U2"),
    "the same answer to another question": ("U1 ok+", "U2 ok+", "U1 ok+ U2 ok+"),
}


@pytest.mark.parametrize(("stored", "sent", "expected"), CASES.values(), ids=CASES)
def test_what_a_client_sends(stored, sent, expected):
    assert synced(stored.split(), sent.split()) == expected.split()


def test_sends_settles_the_doubtful_cases():
    assert synced(["U1", "a1"], ["U1"], "new") == ["U1", "a1", "U1"]
    assert synced(["U1", "a1", "U2", "a2"], ["U9"], "all") == ["U9"]
    assert synced(["U1", "a1", "U2", "a2"], ["U1", "a1"], "all") == ["U1", "a1"]


def test_source_ids_tell_a_repeat_from_an_edit_and_from_a_second_delivery():
    branch = [Turn(["yes"], "1", True), Turn(["ok"], "2", False), Turn(["more"], "3", True)]
    assert align(branch, [Sent("more", "4", True, 1)]) == ([], 3)
    assert align(branch, [Sent("reworded", "3", True, 1)]) == ([], 2)
    assert align(branch, [Sent("yes", "1", True, 1)]) == ([0], 3)


def test_a_source_id_shows_an_edit_after_what_might_be_examples():
    branch = [Turn(["Q"], None, True), Turn(["a"], None, False), Turn(["old"], "2", True)]
    sent = [Sent("Q", None, True, 1), Sent("a", None, False, 1, True)]
    assert [align(branch, [*sent, Sent("new", id, True, 1)]).kept for id in ("2", "3")] == [2, 3]


def test_a_failed_call_that_is_repeated_is_not_new_even_if_all_else_is():
    asked, answered = [Turn(["Q"], None, True)], [Turn(["Q"], None, True), Turn(["a"], None, False)]
    assert align(asked, [Sent("Q", None, True, 1)], "new", asking=True) == ([0], 1)
    assert align(answered, [Sent("Q", None, True, 1)], "new", asking=True) == ([], 2)


def test_a_prefill_that_is_tried_again_loses_its_first_completion():
    branch = [Turn(["Q"], None, True), Turn(["{"], None, False), Turn(["}"], None, False)]
    assert align(branch, [Sent("Q", None, True, 1), Sent("{", None, False, 1, True)], asking=True) == ([0, 1], 2)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["YES", "NO"]), st.sampled_from([1, 3, 5, 1000])), max_size=12))
def test_a_growing_chat_is_logged_as_it_went_however_much_is_resent(turns):
    history = log = ["HELLO", "a"]
    for n, (said, window) in enumerate(turns):
        history = [*history, said]
        assert synced(log, history[-window:]) == history
        history = log = [*log, f"a{n}"]
