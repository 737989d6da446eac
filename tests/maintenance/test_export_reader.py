"""Whatever a file holds, it is either read into values that can be stored, or refused by its line."""

import io
import json
import re
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from everwas import InvalidInput
from everwas_services.maintenance.export_format import ExportReader, encode

SAMPLE = (Path(__file__).parent / "formats/1.jsonl").read_bytes()
LINES = SAMPLE.split(b"\n")[:-1]
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "to", "a"]), inner),
    max_leaves=3,
)
QUICK = settings(max_examples=60, deadline=None, database=None)


def read(content):
    return list(ExportReader(io.BytesIO(content), backup=False))


def storable(value):
    return isinstance(value, str | int | float | datetime) or all(isinstance(each, str) for each in value)


def test_line_ends_and_a_byte_order_mark_make_no_difference():
    assert read(b"\xef\xbb\xbf" + SAMPLE.replace(b"\n", b"\r\n\r\n")) == read(SAMPLE.rstrip())


@pytest.mark.parametrize(
    ("damaged", "cause"),
    [
        (SAMPLE.decode().encode("utf-16"), "Line 1: it is in UTF-16"),
        (SAMPLE.replace(b'"format":1', b'"format":"1"'), "Line 1: its `format` must be a whole number"),
        (SAMPLE.replace(b'"type":"NEXT"', b'"type":"next"'), "a link's `type` is 'next'"),
        (SAMPLE.replace(b'{"document"', b'{"chunk"', 1), "a chunk must follow its document"),
    ],
    ids=["UTF-16", "a quoted number", "another case", "a part with no parent"],
)
def test_a_refusal_names_its_cause(damaged, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(damaged)


def test_what_is_read_is_written_as_it_was():
    assert [json.loads(encode(each)) for each in read(SAMPLE)] == list(map(json.loads, LINES[1:-1]))


@seed(7)
@QUICK
@given(st.integers(0, len(SAMPLE) - 2))
def test_a_file_that_is_cut_anywhere_is_refused(length):
    with pytest.raises(InvalidInput, match=r"cut short|^Line 1: "):
        read(SAMPLE[:length])


@seed(7)
@settings(QUICK, max_examples=150)
@given(st.integers(0, len(LINES) - 1), st.data(), JUNK)
def test_any_value_anywhere_is_storable_or_named_by_its_line(number, data, junk):
    holder = record = json.loads(LINES[number])
    while True:
        key = data.draw(st.sampled_from([*holder] if isinstance(holder, dict) else [0]))
        inner = holder[key]
        if not (isinstance(inner, dict | list) and inner and data.draw(st.integers(0, 9))):
            break
        holder = inner
    holder[key] = junk
    try:
        items = read(b"\n".join([*LINES[:number], json.dumps(record).encode(), *LINES[number + 1 :]]))
    except InvalidInput as error:
        assert int(re.match(r"Line (\d+): ", str(error))[1]) >= number + 1
        return
    for item in items:
        fields = dict(item.fields)
        json.dumps(fields.pop("metadata", {}), allow_nan=False)
        parts = [*fields.pop("links", ()), *fields.pop("facts", ()), fields]
        assert all(storable(value) for part in parts for value in part.values())
