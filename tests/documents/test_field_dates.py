import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everwas import InvalidInput
from everwas.days import is_bare
from everwas_pipelines.dates.fields import DateColumn, parse_date
from everwas_services.cli.batches import read_memories


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("05/Mar/24 2:30 PM", "2024-03-05T14:30:00+00:00"),
        ("05/Mar/2024:14:30:00 -0700", "2024-03-05T14:30:00-07:00"),
        ("March 5, 2024 at 2:30 p.m. EST", "2024-03-05T14:30:00-05:00"),
        ("Tue Mar 05 2024 14:30:00 GMT+0100 (Central European Time)", "2024-03-05T14:30:00+01:00"),
        ("Tue Mar  5 14:30:00 UTC 2024", "2024-03-05T14:30:00+00:00"),
        ("Dienstag, 5. März 2024 um 14:30 Uhr", "2024-03-05T14:30:00+00:00"),
        ("2024-03-05 14:30:00 +0000 UTC", "2024-03-05T14:30:00+00:00"),
        ("2024-03-05T14:30:00.5+0530", "2024-03-05T14:30:00.500000+05:30"),
        ("20240305T143000+01:00", "2024-03-05T14:30:00+01:00"),
        ("2024/03/05 (Tue) 14:30", "2024-03-05T14:30:00+00:00"),
        ("14:30 05/03/2024", "2024-03-05T14:30:00+00:00"),
        ("05. 03. 2024", "2024-03-05T00:00:00+00:00"),
        ("2024.03.05", "2024-03-05T00:00:00+00:00"),
        ("05MAR2024", "2024-03-05T00:00:00+00:00"),
        ("5th of March 2024", "2024-03-05T00:00:00+00:00"),
        ("5/3/65", "1965-03-05T00:00:00+00:00"),
        ("5-Mar-65", "1965-03-05T00:00:00+00:00"),
        ("5/3/00", "2000-03-05T00:00:00+00:00"),
    ],
)
def test_forms(written, expected):
    assert parse_date(written, "dmy").isoformat() == expected


def test_a_two_digit_year_lies_at_most_five_years_ahead():
    year = datetime.now(UTC).year
    assert parse_date(f"25/3/{(year + 5) % 100:02}").year == year + 5
    assert parse_date(f"25/3/{(year + 6) % 100:02}").year == year + 6 - 100
    column = DateColumn(None, list)
    column.parse("25/3/65", "line 2")
    assert column.notes() == ["a two-digit year that would lie far ahead is read as 19xx, such as '25/3/65' on line 2"]


@pytest.mark.parametrize(
    "written",
    [
        "",
        "14:30",
        "2024",
        "123456",
        "1.2.3",
        "1 2 2024",
        "5 March",
        "Monday",
        "14:30 05/03/2024",
        "5 May 2024 9:00 IST",
    ],
)
def test_nothing_is_filled_in_or_guessed(written):
    assert parse_date(written) is None


@pytest.mark.parametrize("written", ["2024-03-25", "25 March 2024", "25/03/2024", "45376"])
def test_a_date_with_no_time_is_bare(written):
    assert is_bare(parse_date(written))
    assert not is_bare(parse_date("25 March 2024 00:00"))


@pytest.mark.parametrize("as_array", [False, True])
def test_memories_add_reads_the_dates_that_ingest_does(tmp_path, as_array):
    memories = [{"text": "Hi", "occurred_at": date} for date in ("05/Mar/24 2:30 PM", "01/02/2024", 1711362600)]
    file = tmp_path / "memories"
    file.write_text(json.dumps(memories) if as_array else "\n".join(map(json.dumps, memories)))
    with pytest.raises(InvalidInput, match="2: the date '01/02/2024' is ambiguous"):
        read_memories(str(file), jsonl=None)
    dates = [memory.occurred_at for memory in read_memories(str(file), jsonl=None, date_order="dmy")]
    assert [date.isoformat()[:16] for date in dates] == ["2024-03-05T14:30", "2024-02-01T00:00", "2024-03-25T10:30"]
    assert [is_bare(date) for date in dates] == [False, True, False]


PARTS = ["2024", "03", "5", "99999999999", "/", "-", ".", ":", " ", "+", "T", "Z", "May", "pm", "h", "EST", "nan"]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(PARTS), max_size=12))
def test_any_text_gives_a_time_with_a_zone_or_none(parts):
    moment = parse_date("5 May 2024 " + "".join(parts))
    assert moment is None or moment.utcoffset() is not None
