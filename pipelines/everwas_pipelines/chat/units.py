"""Grouping a history into units that are kept or left out whole: a message, or a call with its results."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from everwas.models.sessions import Format
from everwas.selection import digest
from everwas_pipelines.chat.adapting import adapt
from everwas_pipelines.chat.blocks import NO_RESULT
from everwas_pipelines.chat.formats import DIALECTS, responses
from everwas_pipelines.chat.parts import Call, File, Message, Other, Part, Result, Text
from everwas_pipelines.chat.values import string
from everwas_pipelines.chat.view import Entry


@dataclass(eq=False, slots=True)
class Unit:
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
            fillers = tuple(_answering(call, Result("", (Text(NO_RESULT),))) for call in unit.waiting.values())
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


def _answering(call: Call, result: Result) -> Result:
    name = result.name if result.raw and result.name else call.name
    return replace(result, id=call.id, name=name, call_type=string((call.raw or {}).get("type")))


class _Grouping:
    def __init__(self, format: Format) -> None:
        self.units: list[Unit] = []
        self._format, self._dialect = format, DIALECTS[format]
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
        goes_on = message.piece and bool(self.units) and self.units[-1].messages[-1].piece
        if self._format in ("openai", "ai-sdk") and not goes_on:
            # These formats let a later message use an id again.
            self._used_ids.clear()
        unit, parts = self.units[-1] if goes_on else Unit([], index, index), list[Part]()
        for part in message.parts:
            if isinstance(part, Call):
                part = self._register(part, unit, (message.id, len(parts)))
            elif isinstance(part, Result) and not self._tie(part, index):
                continue
            elif isinstance(part, Other) and part.raw.get("type") == "tool-approval-request":
                self._approvals[string(part.raw.get("approvalId"))] = unit, string(part.raw.get("toolCallId"))
            parts.append(part)
        if parts:
            unit.messages.append(replace(message, parts=tuple(parts)))
            unit.end = index
            self.units += [] if goes_on else [unit]

    def _register(self, call: Call, unit: Unit, place: tuple[str, int]) -> Call:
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
        if not (queue := self._unanswered.get(sent_id)) or queue[0][0] is not unit:
            queue = self._unanswered[sent_id] = deque()
        queue.append((unit, call))
        return call

    def _tool_name(self, name: str) -> str:
        return name if self._dialect.TOOL_NAME.fullmatch(name) else re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64] or "tool"

    def _tie(self, result: Result, index: int) -> bool:
        if unit := self._hosted.pop(result.id, None):
            unit.tied_until = index
        return unit is not None

    def _add_results(self, index: int, message: Message) -> None:
        moved: dict[Unit, list[Part]] = {}
        strays, rest = list[Part](), list[Part]()
        speaks = any(isinstance(part, Text | File) for part in message.parts)
        for part in message.parts:
            if isinstance(part, Result) and part.hosted and self._tie(part, index):
                answer = replace(part, name=self._tool_name(part.name))
                self.units.append(Unit([replace(message, parts=(answer,))], index, index))
            elif isinstance(part, Result):
                self._place(part, moved, strays)
            elif speaks:
                rest.append(part)
            elif isinstance(part, Other) and (unit := self._owner(part)):
                moved.setdefault(unit, []).append(part)
        for unit, parts in moved.items():
            unit.messages.append(replace(message, parts=tuple(parts), asks=False))
            unit.end = index
        if strays or rest:
            said = Message("user", (*strays, *rest), message.id, asks=message.asks)
            self.units.append(Unit([said], index, index))

    def _place(self, result: Result, moved: dict[Unit, list[Part]], strays: list[Part]) -> None:
        if not (result.stray or result.hosted) and (queue := self._unanswered.get(result.id)):
            unit, call = queue.popleft()
            unit.waiting.pop(call.id, None)
            moved.setdefault(unit, []).append(_answering(call, result))
        elif (result.id, result.text) not in self._results:
            strays.append(replace(result, stray=True, hosted=False))
        self._results.add((result.id, result.text))

    def _owner(self, part: Other) -> Unit | None:
        """The unit for what comes with results, such as an approval or a cache point."""
        if approval := self._approvals.get(string(part.raw.get("approvalId"))):
            unit, call = approval
            # The AI SDK itself runs a call once it is approved, and answers one that is denied.
            unit.waiting.pop(call, None)
            return unit
        return self.units[-1] if self.units and self.units[-1].messages[0].role == "assistant" else None
