from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from everwas_pipelines.dates import named_period

WEDNESDAY = datetime(2024, 3, 13, 15, 30, tzinfo=UTC)


def day(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


EXACT = {
    ("2023-05-07", "2023-05-08"): [
        *("What broke on 7 May 2023?", "May 7, 2023", "the 7th of May, 2023", "may 7th 2023", "2023-05-07"),
        *(
            "2023-05-07T10:00:00Z",
            "am 7. Mai 2023",
            "07.05.2023",
            "on May 7",
            "on 7 May",
            "am 7.5.",
            "7-May-2023",
        ),
        *(
            "on Sunday, 7 May 2023",
            "What did we ship last Friday, as told on 7 May 2023?",
            "on 7 May last year",
        ),
    ],
    ("2023-12-25", "2023-12-26"): ["25/12/2023", "12/25/2023", "Dec. 25, 2023", "on Dec 25"],
    ("2024-02-29", "2024-03-01"): ["on 29 February", "What broke on the 29th?"],
    ("2024-03-09", "2024-03-10"): ["on the 9th", "Was war am 9.?", "What did we say on the 9th about the 3rd floor?"],
    ("2024-01-31", "2024-02-01"): ["On the 31st, who called?"],
    ("2023-06-01", "2023-07-01"): ["in June 2023", "June, 2023", "in 2023-06", "last June", "June last year"],
    ("2023-05-01", "2023-06-01"): ["in May", "What happened in may?", "im Mai", "last May"],
    ("2024-03-01", "2024-04-01"): ["in March", "this month", "diesen Monat"],
    ("2023-03-01", "2023-04-01"): ["last March"],
    ("2021-03-01", "2021-04-01"): ["im März 2021"],
    ("2022-01-01", "2023-01-01"): ["in 2022", "im Jahr 2022", "vorletztes Jahr"],
    ("2023-01-01", "2024-01-01"): ["last year", "letztes Jahr", "im vergangenen Jahr"],
    ("2023-07-01", "2023-10-01"): ["Q3 2023", "the third quarter of 2023", "im dritten Quartal 2023"],
    ("2020-01-01", "2023-01-01"): ["between 2020 and 2022", "from 2020 to 2022", "von 2020 bis 2022"],
    ("2021-05-03", "2021-06-10"): [
        *("between 3 May and 9 June 2021", "from May 3, 2021 to June 9, 2021", "2021-05-03 – 2021-06-09"),
        "zwischen dem 3. Mai und dem 9. Juni 2021",
    ],
    ("2021-05-03", "2021-05-10"): ["May 3-9, 2021", "between 3 and 9 May 2021", "vom 3. bis 9. Mai 2021"],
    ("2020-11-01", "2021-03-01"): ["between November and February 2021", "from November to February 2021"],
    ("2020-02-01", "2020-04-01"): ["in February or March 2020"],
    ("2024-03-12", "2024-03-13"): [
        "yesterday",
        "yesterday's outage",
        "gestern",
        "last Tuesday",
        "am Dienstag",
    ],
    ("2024-03-11", "2024-03-12"): ["the day before yesterday", "vorgestern", "on Monday"],
    ("2024-03-06", "2024-03-07"): ["last Wednesday", "letzten Mittwoch", "on Wednesday last week"],
    ("2024-03-13", "2024-03-14"): ["today", "this morning", "heute", "in the last 2 hours"],
    ("2024-03-04", "2024-03-11"): ["last week", "letzte Woche", "in der letzten Woche"],
    ("2024-03-09", "2024-03-11"): ["last weekend", "this past weekend", "letztes Wochenende"],
    ("2024-02-01", "2024-03-01"): ["last month", "letzten Monat"],
    ("2024-03-10", "2024-03-14"): ["past 3 days", "in the last three days", "in den letzten 3 Tagen"],
    ("2024-03-06", "2024-03-14"): ["in the past week", "over the last week"],
    ("2024-01-01", "2024-03-14"): ["since January", "seit Januar 2024"],
}


@pytest.mark.parametrize(("query", "days"), [(query, days) for days, queries in EXACT.items() for query in queries])
def test_exact_periods(query, days):
    assert named_period(query, WEDNESDAY) == tuple(map(day, days))


@pytest.mark.parametrize(
    ("query", "inside", "outside"),
    [
        ("summer 2021", "2021-06-01 2021-09-05", "2021-05-01 2021-10-01"),
        ("last summer", "2023-07-15", "2022-07-15 2024-03-01"),
        ("winter 2021/22", "2021-12-24 2022-02-20", "2021-02-01 2022-04-01"),
        ("the first week of August 2023", "2023-08-01 2023-08-08", "2023-07-25 2023-08-12"),
        ("the last week of August 2023", "2023-08-25 2023-08-31", "2023-08-20 2023-09-05"),
        ("the first weekend of October 2023", "2023-10-01 2023-10-08", "2023-10-14"),
        ("the second half of 2022", "2022-07-02 2022-12-31", "2022-06-01 2023-02-01"),
        ("the week before 9 June 2023", "2023-06-02 2023-06-09", "2023-05-25 2023-06-10"),
        ("the Friday before 14 August 2023", "2023-08-11", "2023-08-10 2023-08-15"),
        ("two days after 9 June 2023", "2023-06-11", "2023-06-08 2023-06-13"),
        ("in der Woche vor dem 9. Juni 2023", "2023-06-02", "2023-05-25 2023-06-10"),
        ("mid-June 2023", "2023-06-15", "2023-06-02 2023-06-28"),
        ("Ende Mai", "2023-05-22 2023-05-31", "2023-05-10"),
        ("early 2022", "2022-01-01 2022-04-01", "2022-07-01"),
        ("around 9 June 2023", "2023-06-07 2023-06-11", "2023-06-01"),
        ("two weeks ago", "2024-02-26 2024-03-01", "2024-02-20 2024-03-06"),
        ("vor zwei Wochen", "2024-02-28", "2024-02-20 2024-03-06"),
        ("a few days ago", "2024-03-08 2024-03-11", "2024-03-01"),
        ("a year ago", "2023-03-13", "2024-01-01"),
        ("before June 2023", "1999-01-01 2023-05-31", "2023-07-01"),
        ("after 9 June 2023", "2023-06-10 2024-03-13", "2023-06-08"),
    ],
)
def test_approximate_periods(query, inside, outside):
    start, end = named_period(query, WEDNESDAY)
    assert all(start <= day(text) < end for text in inside.split())
    assert not any(start <= day(text) < end for text in outside.split())


@pytest.mark.parametrize(
    "query",
    [
        *("", "What may we do?", "We march on", "Step 3 may fail", "they march 20 miles", "this may help"),
        *("May I ask April about June?", "Who sat in Jan's chair?", "the sun in the spring framework"),
        *("port 2020", "listens on 2020", "in 2000 ms", "in 2048 steps", "RFC 2616", "issue #2021", "$2020"),
        *(
            "version 2023.05.07",
            "v2023-05-07",
            "version 1.2.2020",
            "in 2023.1",
            "10.1.2020.5",
            "Ubuntu 22.04",
        ),
        *("05/07/2023", "2023-13-45", "the last day of the trip", "the next day", "my last name"),
        *("in diesem Fall", "im Fall, dass", "Guten Morgen", "how many days", "log/2023/05/07"),
    ],
)
def test_no_period(query):
    assert named_period(query, WEDNESDAY) is None


def test_a_long_query_is_read_at_both_ends():
    pasted = "a pasted line " * 3000
    assert named_period(f"{pasted} What broke yesterday?", WEDNESDAY)[0] == day("2024-03-12")
    assert named_period(f"What broke yesterday? {pasted}", WEDNESDAY)[0] == day("2024-03-12")


PARTS = """between and to in on last next this the first fifth week weekend days years ago before after
since of early May february 29 31 0 999 2023 1500 2023-05-07 ٣ summer Friday vor yesterday - , half"""


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(PARTS.split()), max_size=7).map(" ".join), st.datetimes())
@example("before May", day("1000-01-01"))
def test_any_query_gives_a_range_or_none(query, asked_at):
    period = named_period(query, asked_at)
    assert period is None or (period[0] < period[1] and period[0].utcoffset() == timedelta(0))


@pytest.mark.parametrize(
    ("in_words", "in_digits"),
    [
        ("What broke twenty-one days ago?", "21 days ago"),
        ("about a hundred and twenty days ago", "120 days ago"),
        ("in the last thirty days", "in the last 30 days"),
        ("Was war vor einundzwanzig Tagen?", "vor 21 Tagen"),
        ("what I planned in May one day", "in May"),
        ("what I planned in May ten days early", "in May"),
    ],
)
def test_a_count_may_be_any_number_in_words(in_words, in_digits):
    assert named_period(in_words, WEDNESDAY) == named_period(in_digits, WEDNESDAY) is not None
