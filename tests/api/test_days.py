"""Days are the caller's, and a bare date is a whole day."""

import json
from datetime import UTC, datetime, timedelta, timezone

import pytest

from everwas.client.calls import body
from everwas.models.memories import MemoriesInput, NewMemory
from harness import everwas, found, put

WEST, EAST = timezone(timedelta(hours=-8)), timezone(timedelta(hours=12))
FILMS = {9: "Casablanca", 10: "Vertigo", 11: "Rashomon", 12: "Metropolis"}


def say(client, dated, scope="s"):
    """A session for each time and text."""
    for at, text in dated:
        client.add_messages(f"at {at} {text}", [{"role": "user", "content": text, "occurred_at": at}], scope=scope)
    client.wait()


def best(client, query, **options):
    return found(client, query, **options)[0]


def current(client, scope="s"):
    return [each.text for each in client.memories(scope=scope)]


@pytest.mark.parametrize(("zone", "hour"), [(WEST, 21), (EAST, 7)])
def test_a_query_names_local_days_whichever_side_gives_the_offset(client, zone, hour):
    times = {day: datetime(2025, 2, day, hour, tzinfo=zone) for day in FILMS}
    say(client, [(at.isoformat(), f"We watched {FILMS[day]}.") for day, at in times.items()], "local")
    say(client, [(at.astimezone(UTC).isoformat(), f"We watched {FILMS[day]}.") for day, at in times.items()], "utc")
    say(client, [(at.date().isoformat(), f"We watched {FILMS[day]}.") for day, at in times.items()], "bare")
    asked = times[12] + timedelta(minutes=30)
    for scope, at in [("local", asked), ("local", asked.astimezone(UTC)), ("utc", asked), ("bare", asked)]:
        for words, day in [("today", 12), ("yesterday", 11), ("on 10 February", 10), ("last week", 9)]:
            reply = client.search(f"What did we watch {words}?", scope=scope, asked_at=at, format="text")
            assert FILMS[day] in reply.hits[0].text, (scope, at, words)
            assert f"2025-02-{day:02}\n> We watched {FILMS[day]}" in reply.text


def test_yesterday_is_the_askers_and_a_written_date_the_writers(client):
    say(client, [(f"2025-02-{day:02}T07:00:00+12:00", f"We watched {film}.") for day, film in FILMS.items()])
    asked = datetime(2025, 2, 11, 18, tzinfo=WEST)
    assert "Rashomon" in best(client, "What did we watch yesterday?", asked_at=asked)
    assert "Vertigo" in best(client, "What did we watch on 10 February?", asked_at=asked)


def test_a_named_day_comes_before_the_days_after_it_unless_they_look_back(client):
    say(
        client, [("2025-04-08T10:00Z", "Mostly the lease."), ("2025-04-09T10:00Z", "Today we talked about the boiler.")]
    )
    query = "What did we talk about on {} April 2025?".format
    assert best(client, query(8)) == "Mostly the lease."
    say(client, [("2025-04-15T10:00Z", "Yesterday we talked about the roof."), ("2025-04-16T10:00Z", "We talked.")])
    assert "roof" in best(client, query(14))
    assert "boiler" in best(client, "What did we say of the boiler on 6 April 2025?")


def test_dates_in_a_text_count_from_the_writers_day(client, http):
    evening = datetime(2025, 2, 11, 21, tzinfo=WEST)
    body = {"scope": "s", "text": "Ines joined Halden yesterday.", "occurred_at": evening.isoformat()}
    memory = http.post("/v1/memories", json=body).json()["memory"]
    assert (memory["occurred_at"], memory["utc_offset"]) == ("2025-02-12T05:00:00Z", -480)
    assert memory["valid_from"] == "2025-02-10T08:00:00Z"
    edited = client.update(memory["id"], text="Ines joined Corvane yesterday.").memory
    assert (edited.valid_from, edited.utc_offset) == (datetime(2025, 2, 10, tzinfo=WEST), -480)
    here = {"Everwas-UTC-Offset": "-08:00"}
    for day, count in [("2025-02-09", 0), ("2025-02-10", 1)]:
        assert len(http.get(f"/v1/memories?scope=s&as_of={day}", headers=here).json()["memories"]) == count
        assert len(http.post("/v1/search", json={"query": "Ines", "as_of": day}, headers=here).json()["hits"]) == count

    say(client, [(evening.isoformat(), "Oren moved to Ghent yesterday.")], "chat")
    (fact,) = client.search("Oren", scope="chat").relations
    assert fact.valid_from == datetime(2025, 2, 10, tzinfo=WEST)


def test_today_is_one_occasion_across_midnight_in_utc(client):
    times = ["2025-02-11T15:00-08:00", "2025-02-11T17:00-08:00", "2025-02-12T09:00-08:00"]
    outcomes = [client.remember("The backup failed today.", occurred_at=at).outcome for at in times]
    assert outcomes == ["created", "duplicate", "created"]


def test_the_header_gives_the_offset_where_no_time_does(http):
    body = {"text": "Ines joined Halden today."}
    memory = http.post("/v1/memories", json=body, headers={"Everwas-UTC-Offset": "+12:00"}).json()["memory"]
    stored = datetime.fromisoformat(memory["recorded_at"]).astimezone(EAST)
    assert datetime.fromisoformat(memory["valid_from"]) == stored.replace(hour=0, minute=0, second=0, microsecond=0)
    refused = http.post("/v1/memories", json=body, headers={"Everwas-UTC-Offset": "CET"})
    assert refused.status_code in (400, 422)
    assert "+02:00" in refused.json()["detail"]


def test_offsets_reach_what_is_distilled_and_survive_an_export(service, client, http):
    evening = "2025-02-11T21:00:00-08:00"
    client.add_messages(
        "chat", [{"role": "user", "content": "We chose Postgres, as we need locks.", "occurred_at": evening}]
    )
    client.end_session("chat")
    put(client, {"source_id": "a", "text": f"---\ndate: {evening}\n---\nPostgres is installed."}, scope="default")
    client.wait()
    with service.client() as other, service.http(other._connection._key) as to:
        to.post("/v1/import", content=http.get("/v1/export").content).raise_for_status()
        other.wait()
        for each in (client, other):
            reply = each.search("Postgres", format="text")
            assert {(hit.type, hit.utc_offset) for hit in reply.hits} == {
                (type, -480) for type in ("memory", "message", "chunk")
            }
            assert "2025-02-12" not in reply.text
            assert "- 2025-02-11" in each.start_context().text
            assert [document.utc_offset for document in each.documents()] == [-480]


def test_the_command_reads_and_prints_this_machines_days(service, key, client, monkeypatch):
    client.remember("The boiler was serviced.", occurred_at="2025-02-12T05:00Z")
    client.remember("The gutter was cleared.", occurred_at="2025-02-12")
    monkeypatch.setenv("TZ", "XXX8")
    printed = everwas("search", "boiler and gutter on 11 February 2025", url=service.url, key=key).stdout
    assert printed.index("2025-02-11") < printed.index("boiler was") < printed.index("2025-02-12")
    stored = everwas("remember", "The fence is green.", "--json", url=service.url, key=key).stdout
    assert json.loads(stored)["memory"]["utc_offset"] == -480


def test_todays_date_is_not_before_this_morning(client):
    towns = {"Lund": None, "Graz": datetime.now(UTC).date(), "Turku": None}
    for town, day in towns.items():
        client.remember(f"Noor lives in {town}.", scope="s", occurred_at=day)
        assert current(client) == [f"Noor lives in {town}."]


@pytest.mark.parametrize(
    ("first", "second", "holds"),
    [
        ("2025-02-11T09:00Z", "2025-02-11", "Graz"),
        ("2025-02-11", "2025-02-11T09:00Z", "Graz"),
        ("2025-02-11T21:00-08:00", "2025-02-11", "Graz"),
        ("2025-02-11", "2025-02-11T07:00+12:00", "Graz"),
        ("2025-02-12", "2025-02-11T21:00-08:00", "Lund"),
        ("2025-02-12T07:00+12:00", "2025-02-11", "Lund"),
        ("2025-02-11T09:00Z", "2025-02-11T00:00Z", "Lund"),
    ],
)
def test_within_its_day_a_bare_date_goes_by_arrival(client, first, second, holds):
    dated = [(first, "Noor lives in Lund."), (second, "Noor lives in Graz.")]
    client.remember(dated[0][1], scope="s", occurred_at=first)
    (finding,) = client.check(dated[1][1], scope="s", occurred_at=second).findings or [None]
    assert (finding is not None and finding.relation == "replaces") == (holds == "Graz")
    client.remember(dated[1][1], scope="s", occurred_at=second)
    assert current(client) == [f"Noor lives in {holds}."]

    say(client, dated, "chat")
    hits = client.search("Where does Noor live?", scope="chat").hits
    assert [hit.text for hit in hits if not hit.outdated] == [f"Noor lives in {holds}."]


def test_a_bare_date_holds_from_its_midnight_and_can_bring_back_a_value(client):
    for town, at in [("Lund", "2025-01-05"), ("Graz", "2025-02-11T09:00Z"), ("Turku", "2025-02-11")]:
        client.remember(f"Noor lives in {town}.", scope="s", occurred_at=at)
    assert found(client, "Where does Noor live?", as_of="2025-02-10") == ["Noor lives in Lund."]
    assert found(client, "Where does Noor live?", as_of="2025-02-11") == ["Noor lives in Turku."]
    client.remember("Noor lives in Graz.", scope="s", occurred_at="2025-02-11")
    assert current(client) == ["Noor lives in Graz."]


def test_a_dated_document_outdates_that_mornings_message(client):
    say(client, [("2025-02-11T09:00Z", "Noor lives in Lund.")])
    put(client, {"source_id": "a", "text": "Noor lives in Graz.", "occurred_at": "2025-02-11"})
    assert [bool(hit.outdated) for hit in client.search("Noor Lund").hits if "Lund" in hit.text] == [True]


def test_an_old_day_in_a_text_ends_before_the_next(client):
    client.remember("Noor lives in Lund.", scope="s", occurred_at="2021-03-04")
    client.remember("Noor moved to Graz on 3 March 2021.", scope="s")
    assert current(client) == ["Noor lives in Lund."]


def test_another_matter_of_that_day_does_not_change_what_a_bare_date_yields_to(client):
    dated = [
        ("2025-02-11T08:00Z", "Noor lives in Turku."),
        ("2025-02-11", "Noor lives in Lund."),
        ("2025-02-11T15:00Z", "Noor moved to Graz last week."),
    ]
    client.remember("Noor has a canoe.", scope="s", occurred_at=dated[0][0])
    for at, text in dated[1:]:
        client.remember(text, scope="s", occurred_at=at)
    assert current(client) == ["Noor moved to Graz last week.", "Noor has a canoe."]

    say(client, dated, "chat")
    hits = client.search("Where does Noor live?", scope="chat").hits
    assert [hit.text for hit in hits if not hit.outdated] == ["Noor moved to Graz last week."]


@pytest.mark.parametrize("offset", ["-08:00", "+00:00", "+12:00"])
def test_since_and_until_take_a_bare_date_for_the_askers_whole_day(client, http, offset):
    times = ["2025-02-10", "2025-02-11", "2025-02-12"]
    times += [f"2025-02-{each}{offset}" for each in ("10T23:30", "11T00:30", "11T23:30", "12T00:30")]
    put(client, *({"source_id": at, "text": "The tide was high.", "occurred_at": at} for at in times))

    def between(since, until):
        body = {"query": "tide", "since": since, "until": until}
        reply = http.post("/v1/search", json=body, headers={"Everwas-UTC-Offset": offset}).json()
        return {hit["source_id"].removesuffix(offset) for hit in reply["hits"]}

    assert between("2025-02-11", "2025-02-12") == {"2025-02-11", "2025-02-11T00:30", "2025-02-11T23:30"}
    assert between(f"2025-02-11T23:00{offset}", f"2025-02-11T23:45{offset}") == {"2025-02-11", "2025-02-11T23:30"}
    assert between(f"2025-02-11T00:15{offset}", f"2025-02-11T01:00{offset}") == {"2025-02-11", "2025-02-11T00:30"}
    assert len(between("0001-01-01", "9999-12-31")) == len(times)


def test_a_bare_date_inside_a_model_is_sent_as_a_bare_date():
    memory = NewMemory(text="The kiln was fired.", occurred_at="2025-03-01")
    sent = json.loads(body(MemoriesInput, memories=[memory]))
    assert sent["memories"][0]["occurred_at"] == "2025-03-01"
