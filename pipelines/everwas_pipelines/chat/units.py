"""Makes a history valid in a prompt's format, in units that are kept or left out whole: a call with its results."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from everwas.models.sessions import Format
from everwas.selection import digest
from everwas_pipelines.chat.formats import DIALECTS, TWO_ROLES, responses
from everwas_pipelines.chat.parts import (
    NO_RESULT,
    Call,
    File,
    Message,
    Other,
    Part,
    Reasoning,
    Result,
    Text,
    as_string,
    history_block,
    is_ours,
)
from everwas_pipelines.chat.reading import Entry

_NO_OUTPUT = Text("(no output)")


def adapt(entry: Entry, format: Format) -> Message | None:
    """Return a logged message as the format accepts it, or None if nothing is left of it."""
    message = entry.parsed
    if message.role in ("user", "tool"):
        # What an earlier prompt added is added afresh, if it is still needed.
        message = replace(message, parts=tuple(part for part in message.parts if not is_ours(part)))
    if entry.format != format:
        message = _convert(message, format)
    usable = [part for part in message.parts if _is_usable(part, message, format)]
    parts = [_without_blank_text(part, format) if isinstance(part, Result) else part for part in usable]
    if is_empty(parts, format):
        return None
    if format == "bedrock" and _has_raw_field(parts, "document") and not _has_plain_text(parts):
        parts.append(Text(history_block("A document is attached.")))
    return replace(message, parts=tuple(parts))


def is_empty(parts: Sequence[Part], format: Format) -> bool:
    """Whether these cannot be all that a message holds."""
    return all(_is_incidental(part, format) for part in parts)


@dataclass(eq=False, slots=True)
class Unit:
    """Messages that are kept or left out together."""

    messages: list[Message]
    start: int
    end: int
    """The indexes in the tail of its first and last entry. With a late result, other units lie between them."""
    tied_until: int = -1
    """The index of the last entry that cannot be shown without this unit."""
    waiting: dict[str, Call] = field(default_factory=dict)
    """The calls that still need a result, by their id in the prompt."""

    @property
    def asks(self) -> bool:
        return any(message.asks for message in self.messages)


def units_of(tail: Sequence[Entry], format: Format) -> list[Unit]:
    """The history in the prompt's format, with each call followed by exactly one result."""
    grouping = _Grouping(format)
    for index, entry in enumerate(tail):
        if message := adapt(entry, format):
            grouping.add(index, message)
    units: list[Unit] = []
    for unit in grouping.units:
        if unit.waiting:
            fillers = tuple(_as_answer_to(call, Result("", (Text(NO_RESULT),))) for call in unit.waiting.values())
            unit.messages.append(Message("tool", fillers, unit.messages[-1].id))
        if units and unit.start <= units[-1].tied_until:
            units[-1].messages += unit.messages
            units[-1].end = max(units[-1].end, unit.end)
            units[-1].tied_until = max(units[-1].tied_until, unit.tied_until)
        else:
            units.append(unit)
    if format == "responses":
        units = [replace(unit, messages=messages) for unit in units if (messages := responses.paired(unit.messages))]
    return units


class _Grouping:
    """Takes messages in order, and moves each result to the unit of its call."""

    def __init__(self, format: Format) -> None:
        self.units: list[Unit] = []
        self._format = format
        self._dialect = DIALECTS[format]
        self._unanswered: dict[str, deque[tuple[Unit, Call]]] = {}
        self._hosted: dict[str, Unit] = {}
        self._approvals: dict[str, tuple[Unit, str]] = {}
        self._used_ids: set[str] = set()
        self._results: set[tuple[str, str]] = set()

    def add(self, index: int, message: Message) -> None:
        if message.role == "assistant":
            self._add_reply(index, message)
        elif message.role == "tool":
            self._add_results(index, message)
        else:
            self.units.append(Unit([message], index, index))

    def _add_reply(self, index: int, message: Message) -> None:
        continues = message.piece and bool(self.units) and self.units[-1].messages[-1].piece
        if self._format in ("openai", "ai-sdk") and not continues:
            # These formats let a later message use an id again.
            self._used_ids.clear()
        unit = self.units[-1] if continues else Unit([], index, index)
        parts = list[Part]()
        for part in message.parts:
            if isinstance(part, Call):
                part = self._register_call(part, unit, (message.id, len(parts)))
            elif isinstance(part, Result) and not self._tie_to_hosted_call(part, index):
                continue
            elif isinstance(part, Other) and part.raw.get("type") == "tool-approval-request":
                self._approvals[as_string(part.raw.get("approvalId"))] = unit, as_string(part.raw.get("toolCallId"))
            parts.append(part)
        if parts:
            unit.messages.append(replace(message, parts=tuple(parts)))
            unit.end = index
            if not continues:
                self.units.append(unit)

    def _register_call(self, call: Call, unit: Unit, place: tuple[str, int]) -> Call:
        """The call under an id and a name that the provider accepts."""
        sent_id = call.id
        if call.hosted:
            self._hosted[sent_id] = unit
            # In the AI SDK, the client answers a hosted call when it denies it.
            if self._format != "ai-sdk":
                return call
        elif sent_id in self._used_ids or not self._dialect.CALL_ID.fullmatch(sent_id):
            call = replace(call, id=f"call_{digest(*place)}")
        call = replace(call, name=self._tool_name(call.name))
        self._used_ids.add(call.id)
        if not call.hosted:
            unit.waiting[call.id] = call
        # A result answers the latest message that used its id.
        queue = self._unanswered.get(sent_id)
        if not queue or queue[0][0] is not unit:
            queue = self._unanswered[sent_id] = deque()
        queue.append((unit, call))
        return call

    def _tool_name(self, name: str) -> str:
        return name if self._dialect.TOOL_NAME.fullmatch(name) else re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64] or "tool"

    def _tie_to_hosted_call(self, result: Result, index: int) -> bool:
        if unit := self._hosted.pop(result.id, None):
            unit.tied_until = index
        return unit is not None

    def _add_results(self, index: int, message: Message) -> None:
        moved: dict[Unit, list[Part]] = {}
        strays = list[Part]()
        rest = list[Part]()
        speaks = any(isinstance(part, Text | File) for part in message.parts)
        for part in message.parts:
            if isinstance(part, Result) and part.hosted and self._tie_to_hosted_call(part, index):
                answer = replace(part, name=self._tool_name(part.name))
                self.units.append(Unit([replace(message, parts=(answer,))], index, index))
            elif isinstance(part, Result):
                self._place_result(part, moved, strays)
            elif speaks:
                rest.append(part)
            elif isinstance(part, Other) and (unit := self._unit_for(part)):
                moved.setdefault(unit, []).append(part)
        for unit, parts in moved.items():
            unit.messages.append(replace(message, parts=tuple(parts), asks=False))
            unit.end = index
        if strays or rest:
            speech_message = Message("user", (*strays, *rest), message.id, asks=message.asks)
            self.units.append(Unit([speech_message], index, index))

    def _place_result(self, result: Result, moved: dict[Unit, list[Part]], strays: list[Part]) -> None:
        queue = self._unanswered.get(result.id)
        if queue and not (result.stray or result.hosted):
            unit, call = queue.popleft()
            unit.waiting.pop(call.id, None)
            moved.setdefault(unit, []).append(_as_answer_to(call, result))
        elif (result.id, result.text) not in self._results:
            strays.append(replace(result, stray=True, hosted=False))
        self._results.add((result.id, result.text))

    def _unit_for(self, part: Other) -> Unit | None:
        """The unit for what comes with results, such as an approval or a cache point."""
        if approval := self._approvals.get(as_string(part.raw.get("approvalId"))):
            unit, call = approval
            # The AI SDK itself runs a call once it is approved, and answers one that is denied.
            unit.waiting.pop(call, None)
            return unit
        return self.units[-1] if self.units and self.units[-1].messages[0].role == "assistant" else None


def _has_raw_field(parts: list[Part], key: str) -> bool:
    return any(key in (part.raw or {}) for part in parts)


def _has_plain_text(parts: list[Part]) -> bool:
    return _has_raw_field(parts, "text") or any(isinstance(part, Text) and not part.raw for part in parts)


def _is_usable(part: Part, message: Message, format: Format) -> bool:
    if isinstance(part, Reasoning):
        # Its signature no longer matches its text. What is bound goes later, with the blocks that depend on it.
        return part.bound or not (part.signed and "[REDACTED:" in part.text)
    if isinstance(part, Text):
        # The AI SDK keeps some providers' signatures on empty text.
        return bool(part.text.strip() or (format == "ai-sdk" and (part.raw or {}).get("providerOptions")))
    if isinstance(part, Other) and message.role == "instructions":
        return format in ("openai", "responses") or (format == "bedrock" and _has_raw_field([part], "cachePoint"))
    return message.role != "instructions"


def _is_incidental(part: Part, format: Format) -> bool:
    if isinstance(part, Text):
        return not part.text.strip()
    if isinstance(part, Other):
        return "cachePoint" in part.raw
    return isinstance(part, Reasoning) and format == "openai"


def _without_blank_text(result: Result, format: Format) -> Result:
    """Anthropic and Bedrock refuse blank text in a result, and an error that says nothing."""
    if format not in TWO_ROLES or result.hosted:
        return result
    content = tuple(part for part in result.content if not isinstance(part, Text) or part.text.strip())
    is_bare_string = format == "anthropic" and len(result.content) < 2 and not any(part.raw for part in result.content)
    if (content or not result.error) and (content == result.content or is_bare_string):
        return result
    return replace(result, content=content or (_NO_OUTPUT,), edited=True)


def _convert(message: Message, format: Format) -> Message:
    parts: list[Part] = []
    for index, part in enumerate(message.parts):
        if isinstance(part, Text):
            parts.append(Text(part.text))
        elif isinstance(part, File):
            allowed = message.role in ("user", "tool") or (message.role, format) == ("assistant", "ai-sdk")
            parts.append(
                _convert_file(part, format, (message.id, index), in_result=False) if allowed else Text(part.mark)
            )
        elif isinstance(part, Call):
            parts.append(Text(f"[called {part.name}]") if part.hosted else replace(part, raw=None))
        elif isinstance(part, Result) and message.role != "assistant":
            parts.append(_convert_result(part, format, (message.id, index)))
    return replace(message, parts=tuple(parts), raw={}, name=message.name if format == "openai" else "")


def _convert_result(result: Result, format: Format, place: tuple[object, ...]) -> Result:
    content = tuple(
        _convert_file(part, format, (*place, index), in_result=True) if isinstance(part, File) else Text(part.text)
        for index, part in enumerate(result.content)
    )
    return replace(result, content=content, raw=None, hosted=False, stray=result.hosted)


def _convert_file(file: File, format: Format, place: tuple[object, ...], *, in_result: bool) -> File | Text:
    # Bedrock wants each document in a conversation to have a name of its own.
    named = replace(file, name=f"{file.name[:100]} ({digest(*place)[:8]})") if format == "bedrock" else file
    block = DIALECTS[format].file_block(named, in_result=in_result)
    return replace(file, raw=block) if block else Text(file.mark)


def _as_answer_to(call: Call, result: Result) -> Result:
    name = result.name if result.raw and result.name else call.name
    return replace(result, id=call.id, name=name, call_type=as_string((call.raw or {}).get("type")))
