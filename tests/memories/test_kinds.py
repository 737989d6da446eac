from typing import get_args

import pytest

from everwas.models.base import Kind
from everwas_pipelines.kinds import detect_kind, is_personal

EXAMPLES = {
    "fact": ["Ines lives in Ghent", "Der Drucker steht im Flur", "The debugger looks for terrorists", ""],
    "preference": ["I prefer tea", "She doesn't like olives", "Mein Lieblingsessen ist Dal"],
    "decision": ["We decided on Postgres", "Wir haben uns für Postgres entschieden"],
    "outcome": ["The patch fixed the crash", "Der Fehler ist behoben"],
    "event": ["I met Ines yesterday", "Ulrich ist nach Graz gezogen"],
    "observation": ["I noticed that builds are slower at noon", "Der Lüfter scheint lauter zu sein"],
    "hypothesis": ["The cache might cause the crash", "Vermutlich liegt es am Cache"],
    "note": ["Remind me to call Ines", "TODO: fix the bug", "Nicht vergessen: Milch"],
    "session_summary": ["Session summary: we fixed two bugs"],
    "conversation_turn": ["User: hello"],
    "milestone": ["We shipped version 2", "Sie wurde befördert"],
    "problem": ["The import crashes", "The crash is not fixed", "Der Aufzug ist kaputt"],
    "emotional": ["I am worried about Mum", "Ich bin traurig"],
}


@pytest.mark.parametrize(("kind", "text"), [(kind, text) for kind in get_args(Kind) for text in EXAMPLES[kind]])
def test_a_cue_gives_the_kind(kind, text):
    assert detect_kind(text) == kind


@pytest.mark.parametrize("text", ["No problem", "It runs without errors", "We haven't decided", "Kein Problem"])
def test_a_denied_cue_does_not_count(text):
    assert detect_kind(text) == "fact"


@pytest.mark.parametrize(
    ("text", "personal"),
    [
        ("I prefer pytest to unittest.", True),
        ("The user prefers dark themes.", True),
        ("Never use emojis.", True),
        ("Use pnpm in all our projects and all my repos.", True),
        ("Always use tabs in this repo.", False),
        ("Always prefix Acme invoice numbers with ACM.", False),
        ("Never run migrations against the shop production database.", False),
        ("Acme prefers invoices in euros.", False),
    ],
)
def test_a_preference_leaves_its_project_only_if_it_is_plainly_the_users_own(text, personal):
    assert is_personal(text) == personal
