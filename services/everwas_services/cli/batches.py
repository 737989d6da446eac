"""Reading memories from a file or standard input, and storing them."""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from everwas import Client, MemoriesReply, NewMemory, Outcome
from everwas.client.calls import body
from everwas.errors import EverwasError, InvalidInput
from everwas.models.documents import MAX_BODY_BYTES
from everwas_pipelines.readers.decoding import detect_encoding, without_noise
from everwas_services.cli.output import say

_BATCH = 1000
_FAULTS_SHOWN = 10


def read_memories(source: str, *, jsonl: bool | None) -> list[NewMemory]:
    """Every memory in a file, or in standard input for `-`. One bad line refuses them all."""
    name = "standard input" if source == "-" else source
    try:
        lines = [(number, line) for number, line in enumerate(_lines(source), 1) if line]
    except OSError as error:
        raise InvalidInput(f"Cannot read {name}: {error.strerror or error}.") from None
    except InvalidInput as error:
        raise InvalidInput(f"Cannot read {name}: {error}.") from None
    if not lines:
        raise InvalidInput(f"There are no memories in {name}.")
    if jsonl is None:
        first = lines[0][1]
        if first == "[" or first.startswith(("[{", '["')):
            raise InvalidInput(f"{name} looks like a JSON array. Give one object a line, as `jq -c '.[]'` prints them.")
        jsonl = source.lower().endswith((".jsonl", ".ndjson")) or first.startswith("{")
    memories, faults = [], []
    for number, line in lines:
        try:
            memories.append(_memory(line, jsonl))
        except InvalidInput as error:
            faults.append(f"{name}, line {number}: {error}")
    if faults:
        more = [f"and {len(faults) - _FAULTS_SHOWN:,} more bad lines"] if len(faults) > _FAULTS_SHOWN else []
        raise InvalidInput("\n".join([*faults[:_FAULTS_SHOWN], *more, "Nothing was stored."]))
    return memories


def store_memories(client: Client, memories: Sequence[NewMemory], scope: str | None) -> MemoriesReply:
    outcomes, redacted, stored = list[Outcome](), Counter[str](), 0
    for batch in _batches(memories):
        try:
            reply = client.remember_many(batch, scope=scope)
        except (EverwasError, KeyboardInterrupt):
            if stored:
                say(f"The first {stored:,} of the {len(memories):,} memories are stored.", error=True)
            raise
        stored += len(batch)
        outcomes += reply.memories
        redacted.update(reply.redacted)
    return MemoriesReply(memories=outcomes, redacted=redacted)


def _lines(source: str) -> list[str]:
    with TemporaryDirectory() as folder:
        # Finding the encoding reads the input twice, which a pipe does not allow.
        copy = Path(folder, "input")
        copy.write_bytes(sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes())
        encoding = detect_encoding(copy)
        for note in encoding.notes():
            say(f"The input is {note.text}.", error=True)
        with encoding.open(copy) as file:
            return [without_noise(line).strip() for line in file]


def _memory(line: str, jsonl: bool) -> NewMemory:
    try:
        value = json.loads(line) if jsonl else line
    except json.JSONDecodeError as error:
        raise InvalidInput(f"it is not JSON: {error.msg} (column {error.colno})") from None
    except (ValueError, RecursionError):
        raise InvalidInput("it nests too deeply, or holds a number that is too long") from None
    if not isinstance(value, str | dict):
        raise InvalidInput('it should be a JSON object, such as {"text": "We ship on Fridays."}')
    return NewMemory.model_validate_json(body(NewMemory, **({"text": value} if isinstance(value, str) else value)))


def _batches(memories: Sequence[NewMemory]) -> Iterator[list[NewMemory]]:
    batch, size = list[NewMemory](), 0
    for memory in memories:
        if len(batch) == _BATCH or size > MAX_BODY_BYTES // 2:
            yield batch
            batch, size = [], 0
        batch.append(memory)
        size += len(memory.model_dump_json(exclude_unset=True).encode())
    yield batch
