from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everwas_pipelines.dates import event_time, is_ongoing

WEDNESDAY = datetime(2024, 3, 13, 15, 30, tzinfo=UTC)

CHANGES = {
    "Ines joined Halden yesterday": "2024-03-12 2024-03-13",
    "Dr. Weber joined Halden yesterday. She likes it.": "2024-03-12 2024-03-13",
    "I quit today": "2024-03-13 2024-03-14",
    "We switched to Postgres two weeks ago": "2024-02-28 2024-02-29",
    "We switched to Postgres two hours ago": "2024-03-13T13:30 2024-03-13T14:30",
    "I resigned just now": "2024-03-13T15:30 2024-03-13T15:31",
    "She moved to Ghent last March": "2023-03-01 2023-04-01",
    "She moved to Ghent last summer": "2023-06-01 2023-09-01",
    "She moved to Ghent in March 2021": "2021-03-01 2021-04-01",
    "She moved on 3 May": "2023-05-03 2023-05-04",
    "She was promoted on Monday, 4 March": "2024-03-04 2024-03-05",
    "In 2019 Ines joined Halden": "2019-01-01 2020-01-01",
    "Ines ist gestern nach Gent gezogen": "2024-03-12 2024-03-13",
    "Ines ist am 3. Mai nach Gent gezogen.": "2023-05-03 2023-05-04",
    "Ich bin 2019 nach Gent gezogen": "2019-01-01 2020-01-01",
    "Ich habe vor zwei Wochen gekündigt": "2024-02-28 2024-02-29",
}
ONGOING = {
    "Ines has worked at Halden since March 2021": "2021-03-01 2021-04-01",
    "I haven't smoked since 2019": "2019-01-01 2020-01-01",
    "She has lived there for three years": "2021-01-01 2022-01-01",
    "As of February, Ines leads the team": "2024-02-01 2024-03-01",
    "We've been married for twelve years": "2012-01-01 2013-01-01",
    "Der Aufzug ist seit gestern kaputt": "2024-03-12 2024-03-13",
    "Ich wohne seit zwei Jahren in Gent": "2022-01-01 2023-01-01",
    "Ab heute leitet Ines das Team": "2024-03-13 2024-03-14",
}
ONLY_DATED = {
    "My flight leaves on Friday": "2024-03-15 2024-03-16",
    "Ines will join on 3 May": "2024-05-03 2024-05-04",
    "I'm moving in two weeks": "2024-03-27 2024-03-28",
    "As of May, Ines will lead the team": "2024-05-01 2024-06-01",
    "Ab Montag leitet Ines das Team": "2024-03-18 2024-03-19",
    "Ich fliege morgen nach Rom": "2024-03-14 2024-03-15",
    "I lived in Nairobi from 1990 to 1998": "1990-01-01 1999-01-01",
    "I moved to Nairobi as a child in 1995": "1995-01-01 1996-01-01",
    "I used to work at Halden in 2010": "2010-01-01 2011-01-01",
    "I worked at Halden in 2010": "2010-01-01 2011-01-01",
    "I moved to Ghent in 2010 but now live in Paris": "2010-01-01 2011-01-01",
    "I moved to Ghent in 2010 for two years": "2010-01-01 2011-01-01",
    "I moved to Ghent in 2010. I left in 2015.": "2010-01-01 2011-01-01",
    "She had lived there since 2010": "2010-01-01 2011-01-01",
    "Ines almost quit yesterday": "2024-03-12 2024-03-13",
    "Yesterday Ines said she moved to Ghent": "2024-03-12 2024-03-13",
    "Sie war seit Montag krank": "2024-03-11 2024-03-12",
    "The line stopped for forty minutes on 19 May": "2023-05-19 2023-05-20",
    "The shop closed early yesterday": "2024-03-12 2024-03-13",
    "Weight on 1 January: 84 kg": "2024-01-01 2024-01-02",
    "We hiked this weekend": "2024-03-09 2024-03-11",
    "We are hiking this weekend": "2024-03-16 2024-03-18",
    "I joined Halden in 2010 and stayed five years": "2010-01-01 2011-01-01",
    "Von 1990 bis 1998 lebte ich in Nairobi": "1990-01-01 1999-01-01",
}
UNDATED = [
    *("The deadline is 15 March", "The launch was moved to 10 January", "Her birthday is 3 May"),
    *("Standup is on Monday", "Der Termin wurde auf den 3. Mai verschoben", "Release: 2024-05-01"),
    *("Der Termin ist am 3. Mai", "We changed the deadline from 3 May to 10 June", "The lease expires in May"),
    *(
        "I swim on Mondays",
        "We meet every March",
        "I swim on Monday evenings",
        "We upgraded to Ubuntu 2204",
        "It moved to port 2020",
    ),
    *("It sold for 2019 euros", "I bought the 2019 Corolla", "We may march", "We sat down", "Guten Morgen"),
    *("We replaced the March 2021 report", "I lived there for three years", "The build ran in 5 minutes"),
    *("Since Monday is a holiday, we ship early", "I have booked the hotel for two weeks"),
    *("Did Ines join yesterday?", "Ines likes tea. She joined yesterday.", "", "I quit yesterday. " * 3000),
]


def told(text):
    event = event_time(text, WEDNESDAY)
    return event and tuple(event)


def period(text):
    return tuple(datetime.fromisoformat(part).replace(tzinfo=UTC) for part in text.split())


@pytest.mark.parametrize("text", CHANGES)
def test_a_past_change_begins(text):
    assert told(text) == (*period(CHANGES[text]), False, True)


@pytest.mark.parametrize("text", ONGOING)
def test_what_goes_on_has_the_period_in_which_it_began(text):
    assert told(text) == (*period(ONGOING[text]), True, True)


@pytest.mark.parametrize("text", ONLY_DATED)
def test_the_future_and_history_do_not_begin(text):
    assert told(text) == (*period(ONLY_DATED[text]), False, False)


@pytest.mark.parametrize("text", UNDATED, ids=lambda text: text[:50])
def test_values_habits_and_long_texts_have_no_event_time(text):
    assert told(text) is None


def test_as_of_a_month_that_is_soon_to_come_again_does_not_begin():
    assert told("As of May, Ines leads the team") == (*period("2023-05-01 2023-06-01"), True, False)


@pytest.mark.parametrize(("hour", "offset"), [(0, 2), (23, -8), (6, 13.75)])
def test_days_are_those_of_the_speakers_zone(hour, offset):
    zone = timezone(timedelta(hours=offset))
    midnights = tuple(datetime(2024, 3, day, tzinfo=zone) for day in (14, 15))
    for text in ("I quit today", "I quit on 14 March"):
        assert event_time(text, datetime(2024, 3, 14, hour, 30, tzinfo=zone))[:2] == midnights


WORDS = sorted({word for text in [*CHANGES, *ONGOING, *ONLY_DATED, *UNDATED] for word in text.split()})


@settings(deadline=None)
@given(st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join) | st.text(), st.datetimes(timezones=st.just(UTC)))
def test_a_period_lasts_and_nothing_begins_after_it_was_said(text, said_at):
    event = event_time(text, said_at)
    assert event is None or (event.start < event.end and not (event.begins and event.start > said_at))


@pytest.mark.parametrize("text", ["Ines still smokes", "She is working on it", "Er wohnt immer noch dort", "derzeit"])
def test_undated_cues_are_ongoing(text):
    assert is_ongoing(text)


@pytest.mark.parametrize("text", ["The distillery shut", "He was still there", "Stand still", "derzeit nicht mehr", ""])
def test_other_texts_are_not_ongoing(text):
    assert not is_ongoing(text)
