"""Folding a history's older turns into a summary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from everwas.models.sessions import CompactionLimits, Format
from everwas.protocols import Turn
from everwas_pipelines.chat.layout import SUMMARY_HEADING, Count, Layout, shortened, trim_floor
from everwas_pipelines.chat.parts import Message, Text, history_message
from everwas_pipelines.chat.reading import Entry, View
from everwas_pipelines.chat.thinking import thinks

Summarise = Callable[[str | None, Sequence[Turn], int], str]

_LONGEST_SUMMARY = 2_000
_SHORTEST_SUMMARY = 8


@dataclass(frozen=True, slots=True)
class Compacted:
    """A compaction that was made."""

    view: View
    last: Entry
    """The last entry that the summary covers."""
    messages: int
    """How many entries were folded in."""


@dataclass(frozen=True, slots=True)
class Skipped:
    """A compaction that was not made, and why."""

    cause: str
    needed: bool
    """Whether the prompt was over the threshold."""


def compact(
    view: View,
    format: Format,
    limits: CompactionLimits,
    max_tokens: int,
    count: Count,
    summarise: Summarise,
    *,
    force: bool = False,
) -> Compacted | Skipped:
    """Fold enough to reach the target, or with `force` all that `limits` do not keep."""
    layout = Layout(view, format, count)
    tokens = layout.tokens
    threshold = int(limits.threshold * max_tokens)
    if tokens <= threshold and not force:
        return Skipped(f"The prompt has {tokens} tokens, and compaction starts above {threshold}.", needed=False)
    if tokens <= max_tokens and not force and _is_mid_thought(layout):
        return Skipped("Claude is in a tool loop, and would lose its thinking. The prompt still fits.", needed=True)
    plan = _Planner(layout, limits, max_tokens).plan(force)
    if isinstance(plan, str):
        return Skipped(plan, needed=tokens > threshold)
    cut, budget = plan
    folded = view.tail[: layout.units[cut].start]
    summary = summarise(view.summary, [turn for entry in folded for turn in entry.reading.turns], budget)
    for _ in range(limits.max_passes - 1):
        if count(summary) <= budget:
            break
        summary = summarise(summary, [], budget).strip() or summary
    summary = shortened(summary.strip() or layout.summary, lambda text: count(text) <= budget)
    ask = next((entry for entry in reversed(folded) if entry.parsed.asks), view.ask)
    return Compacted(replace(view, summary=summary, ask=ask, tail=view.tail[len(folded) :]), folded[-1], len(folded))


def _is_mid_thought(layout: Layout) -> bool:
    turn = [message for unit in layout.units[layout.last_ask + 1 :] for message in unit.messages]
    return any(map(thinks, turn)) and turn[-1].role == "tool"


class _Planner:
    """Chooses the cut, which is the first unit that stays."""

    def __init__(self, layout: Layout, limits: CompactionLimits, max_tokens: int) -> None:
        self._layout = layout
        self._limits = limits
        self._max_tokens = max_tokens
        self._summary = min(max_tokens // 4, _LONGEST_SUMMARY)
        # A huge result will be trimmed anyway, so it is no reason to fold what is around it.
        self._planned = layout.tails(max(max_tokens // 4, trim_floor(max_tokens)))
        self._least = layout.tails(trim_floor(max_tokens))
        self._frame = layout.instruction_tokens + layout.cost([history_message(SUMMARY_HEADING, "")])
        ask = layout.ask(len(layout.units))
        self._ask = layout.cost([Message("user", (Text(ask),))]) if ask else 0
        self._cuts = list[int]()
        reach = -1
        for index, unit in enumerate(layout.units):
            if index and unit.start > reach:
                self._cuts.append(index)
            reach = max(reach, unit.end)

    def plan(self, force: bool) -> tuple[int, int] | str:
        """The cut and the summary's budget, or why there is to be none."""
        head = self._layout.head_tokens
        limits = self._limits
        if not force and head + self._planned[0] <= limits.threshold * self._max_tokens:
            return "Trimming the largest tool results is enough."
        if not self._cuts:
            return "There is nothing to fold in: the latest message or tool call always stays."
        overflows = head + self._least[0] > self._max_tokens
        is_short = len(self._layout.view.tail) < limits.min_messages
        cut = 0 if is_short else self._latest_allowed_cut()
        if not force:
            cut = min(cut, self._cut_for_target())
        # Freeing only a little would have the summariser called again on the next turn.
        if overflows and (
            self._frees_little(cut) or self._tokens_after(cut, self._least) + self._summary > self._max_tokens
        ):
            cut = max(cut, self._cut_for_target())
        if not cut and is_short:
            return f"There are fewer than {limits.min_messages} uncompacted messages (`min_messages`)."
        if not cut:
            return "All uncompacted messages are recent ones that `keep_turns` or `keep_messages` keep."
        if not (force or overflows) and self._frees_little(cut):
            return "Too little can be folded in to be worth a summary yet."
        budget = min(self._summary, self._max_tokens - self._tokens_after(cut, self._least))
        # A summary that was cut to a stub for one long message would stay a stub for good.
        if budget < max(_SHORTEST_SUMMARY, self._summary // 8):
            return "The instructions and the latest messages leave no room for a summary. Raise `max_tokens`."
        return cut, budget

    def _frees_little(self, cut: int) -> bool:
        return self._planned[0] - self._planned[cut] < self._max_tokens / 10

    def _tokens_after(self, cut: int, tails: list[int]) -> int:
        """The prompt after this cut, but for the summary's own text."""
        return self._frame + tails[cut] + (self._ask if cut > self._layout.last_ask else 0)

    def _latest_allowed_cut(self) -> int:
        """The latest cut that `keep_turns` and `keep_messages` allow, or 0."""
        units = self._layout.units
        limits = self._limits
        asks = [index for index, unit in enumerate(units) if unit.asks]
        if len(asks) < limits.keep_turns:
            return 0
        latest_start = len(self._layout.view.tail) - limits.keep_messages
        allowed = [cut for cut in self._cuts if cut <= asks[-limits.keep_turns] and units[cut].start <= latest_start]
        at_turns = [cut for cut in allowed if units[cut].asks]
        if at_turns and self._planned[at_turns[-1]] - self._planned[allowed[-1]] <= self._max_tokens // 10:
            return at_turns[-1]
        return allowed[-1] if allowed else 0

    def _cut_for_target(self) -> int:
        """The earliest cut that meets the target, or the next user turn if that keeps at least half as much."""
        room = self._limits.target * self._max_tokens - self._summary
        fitting = [cut for cut in self._cuts if self._tokens_after(cut, self._planned) <= room] or self._cuts[-1:]
        at_turn = next((cut for cut in fitting if self._layout.units[cut].asks), fitting[0])
        return at_turn if 2 * self._planned[at_turn] >= self._planned[fitting[0]] else fitting[0]
