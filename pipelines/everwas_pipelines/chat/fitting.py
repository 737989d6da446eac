"""Deciding what to give up so that a prompt fits."""

from dataclasses import dataclass

from everwas.errors import InvalidInput
from everwas_pipelines.chat.costs import largest, shortened
from everwas_pipelines.chat.layout import Layout, trim_floor
from everwas_pipelines.chat.parts import Message
from everwas_pipelines.chat.thinking import thinks


@dataclass(frozen=True, slots=True)
class Fit:
    first: int
    """The oldest unit that is kept."""
    opening: list[Message]
    cap: int
    """What results are trimmed to."""


def fit(layout: Layout, max_tokens: int) -> Fit:
    """Give up, in order: the bulk of large results, the oldest units, the summary, the rest of the results."""
    room = max_tokens - layout.instruction_tokens
    if room < 0:
        raise InvalidInput(
            f"The instructions alone take {layout.instruction_tokens} tokens, and `max_tokens` is {max_tokens}. "
            "Shorten them, or raise `max_tokens`."
        )
    first, opening = _oldest_kept(layout, room, trim_floor(max_tokens))
    left = room - layout.cost(opening)
    sizes = layout.sizes[first:]
    fixed, trimmable = sum(size.whole for size in sizes if not size.results), [size for size in sizes if size.results]
    if (least := fixed + sum(size.at(0) for size in trimmable)) > left:
        raise _too_large(layout, max_tokens, max_tokens - left + least)
    if sum(size.whole for size in sizes) <= left:
        return Fit(first, opening, max_tokens)
    cap = largest(left, lambda cap: fixed + sum(size.at(cap) for size in trimmable) <= left)
    if any(thinks(entry.parsed) for entry in layout.view.tail):
        # A result that was cut a little shorter on each call would cost Claude its thinking each time.
        cap = next((step for step in (max_tokens // 2, max_tokens // 4, trim_floor(max_tokens)) if step <= cap), cap)
    return Fit(first, opening, cap)


def _oldest_kept(layout: Layout, room: int, floor: int) -> tuple[int, list[Message]]:
    tails, last = layout.tails(floor), max(len(layout.units) - 1, 0)

    def opening(first: int) -> list[Message]:
        return layout.opening(first, layout.summary, layout.ask(first), _left_out(layout, first))

    # Counting a long summary again for each of thousands of units would be slow.
    least = layout.cost(layout.opening(0, layout.summary, "")) if layout.summary else 0
    for first in range(last + 1):
        if tails[first] + least <= room:
            cost = layout.cost(messages := opening(first))
            if tails[first] + cost <= room:
                return first, messages
            least = max(least, cost if first else 0)
    return last, _short_opening(layout, last, room - tails[last], room - layout.tails(0)[last])


def _left_out(layout: Layout, first: int) -> int:
    return layout.units[first].start if first else 0


def _short_opening(layout: Layout, first: int, room: int, utmost: int) -> list[Message]:
    """`utmost` is the room if results are cut to their pointers, which only the user's own words are worth."""
    ask, left_out = layout.ask(first), _left_out(layout, first)
    summary = shortened(layout.summary, lambda text: layout.cost(layout.opening(first, text, ask, left_out)) <= room)
    if layout.cost(opening := layout.opening(first, summary, ask, left_out)) <= utmost:
        return opening
    return layout.opening(
        first, "", shortened(ask, lambda text: layout.cost(layout.opening(first, "", text)) <= utmost)
    )


def _too_large(layout: Layout, max_tokens: int, needed: int) -> InvalidInput:
    messages = layout.units[-1].messages
    latest = "user message" if messages[0].role == "user" else "assistant message"
    if len(messages) > 1:
        latest = "tool call with its results trimmed"
    return InvalidInput(
        f"The latest {latest} takes {needed - layout.instruction_tokens} tokens and the instructions "
        f"{layout.instruction_tokens}, and `max_tokens` is {max_tokens}. Raise it to at least {needed}, or send less."
    )
