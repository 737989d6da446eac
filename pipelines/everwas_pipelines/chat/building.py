"""Building the prompt."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from everwas.models.records import Record
from everwas.models.sessions import Format
from everwas_pipelines.chat.adapting import is_empty
from everwas_pipelines.chat.blocks import quoted
from everwas_pipelines.chat.costs import Count
from everwas_pipelines.chat.fitting import Fit, fit
from everwas_pipelines.chat.formats import DIALECTS, TWO_ROLES
from everwas_pipelines.chat.layout import Layout
from everwas_pipelines.chat.parts import Message, Part, Result
from everwas_pipelines.chat.recall import recall_block
from everwas_pipelines.chat.thinking import Thinking, thinks, without_thinking
from everwas_pipelines.chat.trimming import trimmed
from everwas_pipelines.chat.values import JSON, objects
from everwas_pipelines.chat.view import View

_ROUNDS_TRIED = 20


@dataclass(frozen=True, slots=True)
class Built:
    messages: list[JSON]
    """They may share nested values with the view's entries."""
    system: str | list[JSON] | None
    """The instructions, in the formats that keep them apart."""
    tokens: int
    recalled: list[str]
    """The ids of the records that were brought back, best first."""
    digest: str
    """What the thinking of a reply to it will be bound to."""


def build(
    view: View, format: Format, max_tokens: int, count: Count, recalled: Sequence[Record] = (), recall_tokens: int = 0
) -> Built:
    """A prompt that is valid in the format and within `max_tokens`. Raises `InvalidInput` if there can be none."""
    layout = Layout(view, format, count)
    messages = arranged = _arranged(layout, fit(layout, max_tokens))
    tokens = layout.cost(messages)
    shown = {message.id for message in messages}
    unseen = [record for record in recalled if record.id not in shown]
    block, used = recall_block(unseen, min(recall_tokens, max_tokens - tokens), count)
    thinking = Thinking(view)
    if block:
        messages = max(_with_recall(messages, block), key=lambda each: len(thinking.check(each)[0]))
    valid, digest = thinking.check(messages)
    messages = [message if message.id in valid else without_thinking(message) for message in messages]
    messages = [message for message in messages if message.role != "assistant" or not is_empty(message.parts, format)]
    tokens = layout.cost(messages) if messages != arranged else tokens
    dialect, system = DIALECTS[format], None
    if format in TWO_ROLES and layout.instructions:
        content = dialect.write(messages.pop(0))[0]["content"]
        system = content if isinstance(content, str) else objects(content)
    written = [piece for message in _merged(messages, format) for piece in dialect.write(message)]
    return Built(written, system, tokens, used, digest)


def _arranged(layout: Layout, fitted: Fit) -> list[Message]:
    instructions, tail = deque(layout.instructions), layout.view.tail
    messages: list[Message] = []

    def add_instructions(before: float) -> None:
        while instructions and instructions[0][0] < before:
            messages.append(instructions.popleft()[1])

    units, sizes = layout.units[fitted.first :], layout.sizes[fitted.first :]
    add_instructions(tail[units[0].start].position if units else float("inf"))
    messages += fitted.opening
    for unit, size in zip(units, sizes, strict=True):
        add_instructions(tail[unit.start].position)
        is_whole = size.at(fitted.cap) == size.whole
        messages += unit.messages if is_whole else [trimmed(m, fitted.cap, layout.count) for m in unit.messages]
    add_instructions(float("inf"))
    return messages


def _with_recall(messages: list[Message], block: Message) -> Iterator[list[Message]]:
    """The prompt with the block before the latest question, so that what precedes it stays in the provider's cache.

    If Claude has thought since, the block may also follow any round of tool results, where it may spare that thinking.
    """
    asks = [index for index, message in enumerate(messages) if message.asks]
    start = next((index for index, message in enumerate(messages) if message.role != "instructions"), len(messages))
    at = asks[-1] if asks else start
    yield [*messages[:at], replace(block, id=messages[at].id if asks else ""), *messages[at:]]
    if any(map(thinks, messages[at:])):
        roles = [*(message.role for message in messages), "assistant"]
        rounds = [end for end in range(at + 1, len(roles)) if roles[end - 1 : end + 1] == ["tool", "assistant"]]
        for end in rounds[-_ROUNDS_TRIED:]:
            yield [*messages[:end], replace(block, id=messages[end - 1].id), *messages[end:]]


def _merged(messages: list[Message], format: Format) -> list[Message]:
    groups: list[list[Message]] = []
    for message in messages:
        if groups and _joins(groups[-1], message, format):
            groups[-1].append(message)
        else:
            groups.append([message])
    return [replace(group[0], parts=_parts(group, format)) for group in groups]


def _joins(group: list[Message], message: Message, format: Format) -> bool:
    if message.piece and group[-1].piece:
        return format != "responses"
    if format == "bedrock":
        return (group[0].role == "assistant") == (message.role == "assistant")
    # Results share one message, and so does the speech that was sent along with them.
    is_same_turn = message.role == "tool" or (message.role == "user" and message.id == group[-1].id)
    return format == "anthropic" and group[0].role == "tool" and is_same_turn


def _parts(group: list[Message], format: Format) -> tuple[Part, ...]:
    parts = [quoted(p) if isinstance(p, Result) and p.stray else p for message in group for p in message.parts]
    if format in TWO_ROLES and group[0].role != "assistant":
        parts.sort(key=lambda part: not isinstance(part, Result))
    return tuple(parts)
