"""Removes every trace of deleted data from the files of a server that has stopped cleanly.

Neo4j only marks a deleted record as unused, and writes a shorter value over the start of a longer one. So each byte
of a store that Neo4j would not read is set to zero. The layouts are those of the format `record-aligned-1.1`, as
`PropertyRecordFormat`, `PropertyType` and `DynamicRecordFormat` in Neo4j 5.26 define them. Indexes and logs are
deleted, and Neo4j makes them anew. All of it can be repeated after a crash.
"""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from everwas_graph.local.home import sync_folder

_PAGE = 8192
_PAGES_AT_ONCE = 1024

# Sizes in bytes, of a property record and its parts, and of the header of a piece of a long string or array.
_PROPERTY_RECORD = 41
_PROPERTY_HEADER = 9
_BLOCK = 8
_DYNAMIC_HEADER = 8

_BLOCKS = 4
_IN_USE = 0x10

# The types of value that can take more than one block.
_LONG = 6
_DOUBLE = 8
_SHORT_STRING = 11
_SHORT_ARRAY = 12
_POINT = 13
_TEMPORAL = 14

# By a short string's encoding, and by a temporal value's kind. An unknown one is taken to fill its record.
_CHARACTER_BITS = np.array([8, 4, 4, 5, 5, 5, 6, 6, 6, 7, 8, 4, 4, *[256] * 19])
_TEMPORAL_BLOCKS = np.array([_BLOCKS, 2, 2, 2, 2, 3, *[_BLOCKS] * 10])

Records = NDArray[np.uint8]
Numbers = NDArray[np.int64]


def purge(home: Path) -> None:
    """Purge the files of the stopped server whose folder is `home`."""
    store = home / "data/databases/neo4j"
    _zero_unused(store / "neostore.propertystore.db", _PROPERTY_RECORD, _property_bytes)
    for name in ("strings", "arrays"):
        path = store / f"neostore.propertystore.db.{name}"
        with path.open("rb") as file:
            record_size = int.from_bytes(file.read(4))
        _zero_unused(path, record_size, _dynamic_bytes, reserved=1)
    # The counts hold no text, but they go by transactions' numbers, which start again with the logs.
    counts = [store / "neostore.counts.db", store / "neostore.relationshipgroupstore.degrees.db"]
    logs = [home / "data/transactions/neo4j", *store.glob("corrupted-*"), *home.glob("logs/*")]
    for path in (store / "schema", *counts, *logs):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
        sync_folder(path.parent)


def _zero_unused(path: Path, record_size: int, used: Callable[[Records], Numbers], reserved: int = 0) -> None:
    """`used` gives how many of each record's first bytes count. The first `reserved` records are left alone."""
    per_page = _PAGE // record_size
    with path.open("r+b") as file:
        while piece := file.read(_PAGES_AT_ONCE * _PAGE):
            pages = np.frombuffer(piece, np.uint8).reshape(-1, _PAGE).copy()
            records = pages[:, : per_page * record_size].reshape(-1, record_size)
            lengths = used(records)
            lengths[:reserved] = record_size
            reserved = 0
            is_used = np.arange(record_size) < lengths[:, None]
            pages[:, : per_page * record_size] *= is_used.reshape(len(pages), -1)
            cleaned = pages.tobytes()
            if cleaned != piece:
                file.seek(-len(piece), os.SEEK_CUR)
                file.write(cleaned)
        file.flush()
        os.fsync(file.fileno())


def _dynamic_bytes(records: Records) -> Numbers:
    """A piece of a long string or array: a flag, its length in three bytes, the next record's id, and the data."""
    head = records[:, :4].astype(np.int64)
    length = head[:, 1] << 16 | head[:, 2] << 8 | head[:, 3]
    return np.where(head[:, 0] & _IN_USE, _DYNAMIC_HEADER + length, 0)


def _property_bytes(records: Records) -> Numbers:
    """After its header, a record has values of one to four blocks each, up to the first block that has no type."""
    blocks = records[:, _PROPERTY_HEADER:].copy().view(">i8").astype(np.int64)
    used = np.zeros(len(records), np.int64)
    for place in range(_BLOCKS):
        used += np.where(used == place, _blocks_of_value(blocks[:, place]), 0)
    return _PROPERTY_HEADER + _BLOCK * used


def _blocks_of_value(first: Numbers) -> Numbers:
    """From a value's first block. The lowest 24 bits are its key, and the next four its type."""
    kind = first >> 24 & 15
    detail = first >> 28 & 15
    string_bits = 39 + (first >> 33 & 63) * _CHARACTER_BITS[first >> 28 & 31]
    item_bits = ((first >> 38) - 1 & 63) + 1
    array_bits = 44 + (first >> 32 & 63) * item_bits
    is_inlined_time = np.isin(detail, (1, 2)) & (first >> 32 & 1 == 1)
    sizes = {
        0: 0,
        _LONG: 2 - (detail & 1),
        _DOUBLE: 2,
        _SHORT_STRING: (string_bits + 63) // 64,
        _SHORT_ARRAY: (array_bits + 63) // 64,
        _POINT: _BLOCKS,
        _TEMPORAL: _TEMPORAL_BLOCKS[detail] - is_inlined_time,
    }
    return np.select([kind == each for each in sizes], list(sizes.values()), 1)
