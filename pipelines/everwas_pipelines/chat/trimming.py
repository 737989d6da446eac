"""Trimming tool results to a cap in tokens."""

from dataclasses import dataclass, replace

from everwas_pipelines.chat.costs import Count, largest, message_cost, part_cost
from everwas_pipelines.chat.parts import Message, Part, Result, Text
from everwas_pipelines.chat.units import Unit

_NEVER_TRIMMED = 40


@dataclass(frozen=True, slots=True)
class Size:
    """What a unit costs."""

    whole: int
    results: tuple[tuple[int, int], ...]
    """For each result that can be trimmed, its cost, and that of its pointer alone."""

    def at(self, cap: int) -> int:
        """The most that it costs with its results trimmed to the cap."""
        return self.whole - sum(max(0, cost - max(cap, bare)) for cost, bare in self.results)


def size_of(unit: Unit, count: Count) -> Size:
    whole, results = 0, []
    for message in unit.messages:
        whole += message_cost(replace(message, parts=()), count)
        for part in message.parts:
            whole += (cost := part_cost(part, count))
            if isinstance(part, Result) and _can_trim(part, message, cost):
                results.append((cost, part_cost(_cut(part, "", 0, message.id), count)))
    return Size(whole, tuple(results))


def trimmed(message: Message, cap: int, count: Count) -> Message:
    if not any(isinstance(part, Result) for part in message.parts):
        return message
    parts = (_trimmed(part, message, cap, count) if isinstance(part, Result) else part for part in message.parts)
    return replace(message, parts=tuple(parts))


def _can_trim(result: Result, message: Message, cost: int) -> bool:
    """A provider wants its own results back unchanged, and takes no text in place of a screenshot."""
    return message.role != "assistant" and not (result.hosted and result.call_type) and cost > _NEVER_TRIMMED


def _trimmed(result: Result, message: Message, cap: int, count: Count) -> Part:
    cost = part_cost(result, count)
    if cost <= cap or not _can_trim(result, message, cost):
        return result
    text = result.marked_text
    length = largest(len(text), lambda length: part_cost(_cut(result, text, length, message.id), count) <= cap)
    cut = _cut(result, text, length, message.id)
    return cut if part_cost(cut, count) < cost else result


def _cut(result: Result, text: str, length: int, record: str) -> Result:
    pointer = f"[Trimmed. POST /v1/records/fetch has the whole, as record {record}]"
    start, end = text[: length - length // 3], text[len(text) - length // 3 :]
    pieces = (text, pointer) if length == len(text) else (start, pointer, end)
    return replace(result, content=(Text("\n".join(filter(None, pieces))),), edited=True)
