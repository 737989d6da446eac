"""Cuts a chat or a text into slices that fit a model's context."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from everwas.protocols import Turn
from everwas_pipelines.chunking import windows
from everwas_pipelines.tokens import cut_to_tokens, estimate_tokens

SLICE_TOKENS = 5000
_RESULT_TOKENS, _CALL_TOKENS = 150, 200
_MOST_CALLS = 5

_Shown = dict[str, object]


@dataclass(frozen=True, slots=True)
class Slice:
    span: range
    """The indexes of its turns. A long turn goes on in the next slice."""
    shown: list[_Shown]
    """The turns as the model sees them."""
    text: str
    """All that they hold, to check a reply against."""


def slices(turns: Sequence[Turn], room: int, total: int) -> tuple[int, list[Slice]]:
    """How many of the oldest turns do not wholly fit in `total` tokens, and the rest in slices of `room` tokens."""
    groups: list[list[tuple[int, _Shown]]] = []
    excess = left = 0
    for index, shown in _latest_first(turns, room):
        if (cost := json_tokens(shown)) > left:
            if len(groups) * room >= total:
                excess = index + 1
                break
            groups.append([])
            left = room
        groups[-1].append((index, shown))
        left -= cost
    found = []
    for group in reversed(groups):
        span = range(group[-1][0], group[0][0] + 1)
        text = "\n".join(text_of(turns[index]) for index in span)
        found.append(Slice(span, [shown for _, shown in reversed(group)], text))
    return excess, found


def pieces(text: str, tokens: int) -> list[str]:
    """All of the text, cut between sentences where it can be, in pieces of at most so many tokens."""
    if (cost := json_tokens(text)) <= tokens or len(text) < 2:
        return [text]
    size = max(len(text) * tokens * 9 // (cost * 10), 1)
    return [piece for window in windows(text, size) for piece in pieces(window, tokens)]


def json_tokens(value: object) -> int:
    """What a value costs in a prompt, where it is written as JSON."""
    return estimate_tokens(json.dumps(value, ensure_ascii=False))


def text_of(turn: Turn) -> str:
    return "\n".join([turn.author or "", turn.text, *(arguments for _, arguments in turn.calls)])


def trimmed(text: str, tokens: int) -> str:
    """Its start and end, where requests and results are."""
    if len(cut_to_tokens(text[: 8 * tokens], tokens)) == len(text):
        return text
    head = cut_to_tokens(text[: 6 * tokens], tokens * 2 // 3)
    tail = text[max(len(head), len(text) - tokens) :]
    while estimate_tokens(tail) > tokens // 3:
        tail = tail[len(tail) // 4 + 1 :]
    return f"{head} […] {tail}"


def _latest_first(turns: Sequence[Turn], room: int) -> Iterator[tuple[int, _Shown]]:
    """Speech is shown whole, a long turn as several with one id. Of tools, only the start and end are."""
    for index in reversed(range(len(turns))):
        turn = turns[index]
        texts = [trimmed(turn.text, _RESULT_TOKENS)] if turn.role == "tool" else pieces(turn.text, room // 2)
        speaker: _Shown = {"id": index, "role": turn.role} | ({"author": turn.author[:100]} if turn.author else {})
        shown = [speaker | {"text": text} for text in texts]
        if calls := turn.calls[-_MOST_CALLS:]:
            each = min(_CALL_TOKENS, room // (4 * len(calls)))
            shown[-1]["calls"] = [f"{name[:100]} {trimmed(raw, each)}" for name, raw in calls]
        yield from ((index, piece) for piece in reversed(shown))
