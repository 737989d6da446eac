"""What CSV and JSON Lines have in common: rows of named values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

from pydantic import JsonValue

from everwas.errors import InvalidInput
from everwas.models.documents import MAX_BODY_BYTES
from everwas_pipelines.readers.decoding import without_noise

FENCE = re.compile(r"```\w*")
"""Opens or closes a table that was pasted from a chat."""


@dataclass(frozen=True)
class Row:
    """The values of one row by column, and the line on which it starts."""

    line: int
    values: dict[str, JsonValue]


def numbered_lines(file: TextIO) -> Iterator[tuple[int, str]]:
    """Lines with their numbers. One that could never be sent stops the file before it fills the memory."""
    number = 0
    while line := file.readline(MAX_BODY_BYTES):
        number += 1
        if len(line) == MAX_BODY_BYTES:
            raise InvalidInput(f"line {number} is over {MAX_BODY_BYTES:,} characters; put one row on each line")
        yield number, without_noise(line)
