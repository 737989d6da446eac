"""Short sessions, labelled with all that should be kept of them. Whatever else is kept counts against the rules.

`U:` is the user, `A:` the assistant, `T:` a tool, `K:` something known and `O:` an item that is open already.
The labels give words from each memory (`+`), next step (`>`), blocker (`!`) and closed item (`x`).
"""

from pathlib import Path

import pytest

from everwas.protocols import Turn
from everwas_pipelines.distilling import distil

SESSIONS = Path(__file__).with_suffix(".txt").read_text("utf-8")
_ROLES = {"U:": "user", "A:": "assistant", "T:": "tool"}


def outcome(session):
    """For each sort of result, the labels and what the rules found."""
    rows = [row.replace("\\n", "\n").split(" ", 1) for row in session.strip().splitlines()]

    def marked(mark):
        return [text for each, text in rows if each == mark]

    turns = [Turn(_ROLES[mark], text) for mark, text in rows if mark in _ROLES]
    result = distil(turns, known=marked("K:"), open_items=marked("O:"))
    found = {"+": result.memories, ">": result.next, "!": result.blockers}
    texts = {mark: [item.text for item in items] for mark, items in found.items()}
    texts["x"] = [marked("O:")[at] for at in result.closed]
    assert result.summary
    assert result.what
    return {mark: (marked(mark), texts[mark]) for mark in texts}


@pytest.mark.parametrize("session", SESSIONS.split("\n\n"), ids=lambda session: session.strip()[3:40])
def test_what_is_labelled_is_kept_and_nothing_else(session):
    for labels, found in outcome(session).values():
        assert len(found) == len(labels), found
        assert all(label in text for label, text in zip(labels, found, strict=True)), found
