"""What the reader's network is given, and what its scores for each token mean. Training uses the same."""

from collections.abc import Sequence
from itertools import accumulate
from typing import get_args

from everwas.models.base import Kind
from everwas.models.claims import Role, Standing, Subject, Topic

OUTSIDE, BEGINS, INSIDE = range(3)

LABELS: dict[str, tuple[str, ...]] = {
    # Of a token
    "claimed": ("no", "yes"),
    "name": ("no", "yes"),
    # Of a token, supposing that its sentence has a claim, and that the token before it is outside or inside one
    "after_outside": ("outside", "begins"),
    "after_inside": ("outside", "begins", "inside"),
    # Of a claim, by the mean over its tokens
    "standing": get_args(Standing),
    "topic": get_args(Topic),
    "subject": get_args(Subject),
    "kind": ("", "preference", "decision", "problem", "outcome", "milestone", "observation", "emotional"),
    "sign": ("", "+", "^", "?"),
}
"""Each head's labels. `training/reader/README.md` explains them."""

POINTER = ("first", "last")
"""Vectors. A claim's mean `query` times a token's says how well the words that it borrows begin, or end, there."""

_WIDTHS = {head: len(labels) for head, labels in LABELS.items()} | dict.fromkeys(("query", *POINTER), 32)
_ENDS = list(accumulate(_WIDTHS.values()))
COLUMNS = {head: slice(end - _WIDTHS[head], end) for head, end in zip(_WIDTHS, _ENDS, strict=True)}
WIDTH = _ENDS[-1]

USUAL_KINDS: dict[Standing, Kind] = {
    "change": "event",
    "event": "event",
    "rule": "preference",
    "next": "note",
    "goal": "note",
    "blocker": "problem",
    "risk": "problem",
    "done": "outcome",
    "guess": "hypothesis",
}
"""The kind of a claim for which the network names none. For other standings it is a fact."""

ROLES: tuple[Role, ...] = get_args(Role)
MARKS = 1 + len(ROLES)
CONTEXT_TOKENS = 32
WINDOW_TOKENS = 128


def input_marks(context: Sequence[int], text: Sequence[int], role: Role) -> list[int]:
    """The marks of the joined input: 0 for the context, and the role's for the text."""
    return [0] * (len(context) + 2) + [1 + ROLES.index(role)] * (len(text) + 1)
