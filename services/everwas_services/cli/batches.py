"""The work of `everwas memories add`: read memories from a file or standard input, and store them in batches."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from everwas import Client, MemoriesReply, NewMemory, Outcome
from everwas.client.calls import body
from everwas.days import is_bare
from everwas.errors import EverwasError, InvalidInput
from everwas.models.documents import MAX_BODY_BYTES
from everwas_pipelines.readers.decoding import detect_encoding, without_noise
from everwas_pipelines.readers.results import BadRow, DateOrder
from everwas_services.cli.output import say

if TYPE_CHECKING:
    from everwas_pipelines.dates.fields import DateColumn

_BATCH = 1000
_FAULTS_SHOWN = 10


def read_memories(source: str, *, jsonl: bool | None, date_order: DateOrder | None = None) -> list[NewMemory]:
    """Every memory in a file, or in standard input for `-`. One bad line refuses them all.

    JSON and dates are read as `everwas ingest` reads them.
    """
    # Slow to import, and no other command of the group needs it.
    from everwas_pipelines.dates.fields import DateColumn

    name = "standard input" if source == "-" else source
    try:
        unit, entries, faults = _read_entries(source, jsonl)
    except OSError as error:
        raise InvalidInput(f"Cannot read {name}: {error.strerror or error}.") from None
    except InvalidInput as error:
        raise InvalidInput(f"Cannot read {name}: {error}.") from None
    dates = DateColumn(date_order, lambda: (_date_text(value) for _, value in entries))
    memories = []
    for number, value in entries:
        try:
            memories.append(_memory(value, dates, f"{unit} {number}"))
        except InvalidInput as error:
            faults.append(BadRow(number, str(error)))
    if faults:
        faults.sort(key=lambda fault: fault.line)
        lines = [f"{name}, {unit} {fault.line}: {fault.cause}" for fault in faults[:_FAULTS_SHOWN]]
        if len(faults) > _FAULTS_SHOWN:
            lines.append(f"and {len(faults) - _FAULTS_SHOWN:,} more bad {unit}s")
        raise InvalidInput("\n".join([*lines, "Nothing was stored."]))
    if not memories:
        raise InvalidInput(f"There are no memories in {name}.")
    for note in dates.notes():
        say(f"note: {note}", error=True)
    return memories


def store_memories(client: Client, memories: Sequence[NewMemory], scope: str | None) -> MemoriesReply:
    """Store the memories, each batch all or none. If a batch fails, say how many are stored already."""
    outcomes: list[Outcome] = []
    redacted: Counter[str] = Counter()
    for batch in _batches(memories):
        try:
            reply = client.remember_many(batch, scope=scope)
        except (EverwasError, KeyboardInterrupt):
            if outcomes:
                say(f"The first {len(outcomes):,} of the {len(memories):,} memories are stored.", error=True)
            raise
        outcomes += reply.memories
        redacted.update(reply.redacted)
    return MemoriesReply(memories=outcomes, redacted=redacted)


def _read_entries(source: str, jsonl: bool | None) -> tuple[str, list[tuple[int, Any]], list[BadRow]]:
    """Whether lines or items are counted, the value of each with its number, and the lines that are not JSON."""
    from everwas_pipelines.readers.json_rows import json_lines, parse_json

    raw = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    encoding = detect_encoding(raw)
    for note in encoding.notes():
        say(f"The input is {note.text}.", error=True)
    with encoding.open(raw) as file:
        text = without_noise(file.read())
    first_line = text.lstrip().partition("\n")[0].strip()
    is_array = first_line == "[" or first_line.startswith(("[{", '["', "[ {"))
    if jsonl is None and (is_array or source.lower().endswith(".json")):
        value = parse_json(text)
        return "item", list(enumerate(value if isinstance(value, list) else [value], 1)), []
    if jsonl is None:
        jsonl = source.lower().endswith((".jsonl", ".ndjson")) or first_line.startswith("{")
    if not jsonl:
        return "line", [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()], []
    lines = list(json_lines(StringIO(text)))
    faults = [BadRow(line.line, f"it is {line.cause}") for line in lines if isinstance(line, BadRow)]
    return "line", [line for line in lines if not isinstance(line, BadRow)], faults


def _memory(value: Any, dates: "DateColumn", place: str) -> NewMemory:
    if isinstance(value, str):
        value = {"text": value}
    if not isinstance(value, dict):
        raise InvalidInput('it should be a JSON object, such as {"text": "We ship on Fridays."}')
    fields = value | {"occurred_at": None}
    if written := _date_text(value):
        moment = dates.parse(written, place)
        if moment is None:
            raise InvalidInput(f"occurred_at: {written[:80]!r} is not a whole date, such as 2025-03-01")
        fields["occurred_at"] = moment.date() if is_bare(moment) else moment
    return NewMemory.model_validate_json(body(NewMemory, **fields))


def _date_text(value: Any) -> str:
    written = value.get("occurred_at") if isinstance(value, dict) else None
    return "" if written is None else str(written).strip()


def _batches(memories: Sequence[NewMemory]) -> Iterator[list[NewMemory]]:
    batch: list[NewMemory] = []
    size = 0
    for memory in memories:
        if len(batch) == _BATCH or size > MAX_BODY_BYTES // 2:
            yield batch
            batch = []
            size = 0
        batch.append(memory)
        size += len(memory.model_dump_json(exclude_unset=True).encode())
    yield batch
