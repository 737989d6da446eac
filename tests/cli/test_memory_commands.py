"""The commands for memories and time."""

import inspect
import re
import time

import pytest
import typer.main

from everwas import Client
from everwas_services.cli.app import app
from harness import everwas


@pytest.fixture
def two(client):
    return [
        client.remember(text, occurred_at=day, auto_retire=False).memory.id
        for text, day in [("The pier is closed.", "2024-01-01"), ("Bees like clover.", "2025-01-01")]
    ]


def test_a_retirement_is_explained_and_can_be_undone(run, client):
    old = run("fact", "Ana", "lives_in", "Porto", "--occurred-at", "2023-05-01", "--json").json["memory"]["id"]
    said = run("fact", "Ana", "lives_in", "Bergen", "--occurred-at", "2025-02-01").out
    assert f"Retired [{old}] Ana lives in Porto.\n   Why, from 2025-02-01: lives_in has one value" in said
    client.wait()
    new = client.memory(old).superseded_by

    then = run("search", "Ana", "--as-of", "2024-01-01").out
    assert f"[{old}]\n   Ana lives in Porto.\n" in then and "2. memory" not in then
    assert f"replaced by [{new}]: Ana lives in Bergen." in run("search", "Ana", "--include-retired").out
    assert run("ask", "Where does Ana live?").out.startswith("   Ana lives in Bergen.\n\nSources:\n1. memory")
    assert re.search(rf"ended +memory \[{old}\]", run("changes", "--since", "2025-01-01").out)
    assert re.search("Porto.*Bergen.*Versions", run("memories", "history", old).out, re.S)
    assert "Ana lives_in Porto  2023-05-01 to 2025-02-01" in run("entities", "timeline", "ana").out
    assert "Porto" not in run("entities", "show", "Ana").out

    run(*re.search("To undo: everwas (.*)", said)[1].split())
    assert client.memory(old).valid_to is None


def test_remember_and_check_know_a_repeat(run, client):
    options = ["--importance", 5, "--kind", "decision", "--pinned", "--tag", "a", "--metadata", '{"n": 1}']
    said = run("remember", "We ship on Fridays.", *options).out
    [memory] = client.memories()
    assert said == f"Remembered [{memory.id}] We ship on Fridays.\n"
    assert (memory.importance, memory.pinned, memory.tags, memory.metadata) == (5, True, ["a"], {"n": 1})
    assert run("check", "We ship on Fridays.").out.startswith(f"It repeats [{memory.id}]")
    assert run("remember", "We ship on Fridays.").out.startswith(f"Already known as [{memory.id}]")
    assert memory.id in run("search", "ship", "--kind", "decision", "--min-importance", 5, "--recent").out
    assert run("search", "ship", "--kind", "event").out == "Nothing found.\n"


def test_editing_and_retiring_by_hand(run, client, two):
    old, new = two
    assert run("memories", "update", old, "--importance", 1, "--json").json["memory"]["importance"] == 1
    assert "Say what to change" in run("memories", "update", old, status=1).err
    assert "--limit 0" in run("memories", "list", "--limit", 1).err
    assert "2025-01-01: It reopened." in run("memories", "supersede", old, "--by", new, "--reason", "It reopened.").out
    run("memories", "reinstate", old)
    assert "Why, from 2025-06-01" in run("memories", "invalidate", new, "--at", "2025-06-01").out
    run("memories", "reinstate", new)

    run("memories", "link", old, new, "--type", "supports")
    assert f"[{old}] supports [{new}]" in run("memories", "show", new).out
    run("memories", "unlink", old, new, "--type", "supports")
    assert "supports" not in [link.type for link in client.links(old)]

    run("memories", "delete", old)
    assert [each["id"] for each in run("memories", "list", "--deleted", "--json").json["memories"]] == [old]
    assert run("memories", "restore", old).out.startswith(f"Restored [{old}]")
    assert "The pier is closed. Bees like clover." in run("memories", "merge", old, new).out


def test_a_conflict_is_listed_and_settled(run, two):
    old, new = two
    run("memories", "link", new, old, "--type", "contradicts")
    listed = run("conflicts", "list").out
    assert f"older  2024-01-01  [{old}] The pier is closed." in listed
    id = re.match(r"Conflict (\S+),", listed)[1]
    assert run("conflicts", "resolve", id, "--keep", "all", status=1).err.startswith("keep: ")
    assert run("conflicts", "resolve", id, "--keep", "newer").out.startswith(f"Retired [{old}]")
    assert run("conflicts", "list").out == "No conflicts.\n"


def test_categories_by_name_or_id(run, client):
    client.remember("The crane on the pier in the harbour is broken.", scope="a")
    made = [run("categories", "create", "Harbour", "Piers and cranes", "--scope", s, "--json").json for s in "ab"]
    assert "1  Harbour" in run("categories", "sort", "--scope", "a").out
    assert "Add --scope" in run("categories", "delete", "harbour", status=1).err
    run("categories", "delete", made[1]["id"])
    run("categories", "update", "harbour", "--name", "Port")
    assert run("categories", "list").out == f"Port  [{made[0]['id']}]  scope a, memories 1\n   Piers and cranes\n"


def test_entities_are_merged_split_and_named(run, client):
    client.assert_fact("Ledger", "depends_on", "Postgres")
    client.assert_fact("Bookkeeper", "uses", "Redis")
    client.wait()
    said = run("entities", "merge", "Bookkeeper", "--into", "Ledger").out
    client.wait()
    assert "Ledger uses Redis" in run("entities", "show", "Ledger").out
    run(*re.search("To undo: everwas (.*)", said)[1].split())
    client.wait()
    ledger = run("entities", "alias", "Ledger", "The Books", "--json").json
    assert "Redis" not in run("entities", "show", ledger["id"]).out
    assert ledger["id"] in run("entities", "list", "--name", "the books").out
    assert "No entity has the name or id 'Nobody'" in run("entities", "show", "Nobody", status=1).err


def test_rules_are_changed_one_predicate_at_a_time(run):
    before = set(run("rules", "--json").json["single_valued"])
    after = run("rules", "--single-valued", "moored_at", "--many-valued", "lives_in", "--json").json
    assert set(after["single_valued"]) == before - {"lives_in"} | {"moored_at"}
    assert re.match(r"auto-retire +off\n.*moored_at", run("rules", "--no-auto-retire").out)


@pytest.mark.parametrize(
    "raw",
    [
        "Zoë plays chess.\r\n\r\nBees like clover.\r\n".encode("utf-16"),
        '{"text": "Zoë plays chess."}\r\n{"text": "Bees like clover.", "pinned": true}'.encode("utf-8-sig"),
    ],
    ids=["lines", "jsonl"],
)
def test_a_batch_is_read_however_it_was_saved(run, raw):
    stored = run("memories", "add", "--json", stdin=raw).json["memories"]
    assert [each["memory"]["text"] for each in stored] == ["Zoë plays chess.", "Bees like clover."]


def test_bad_lines_are_named_and_nothing_is_stored(run, client, tmp_path):
    file = tmp_path / "batch.jsonl"
    assert "Cannot read" in run("memories", "add", file, status=1).err
    file.write_text('{"text": "Fine."}\n\n{"text": \n{"text": "a", "importance": 9}\n[1]\n')
    faults = re.findall(r"line (\d): (\w+)", run("memories", "add", file, status=1).err)
    assert faults == [("3", "it"), ("4", "importance"), ("5", "it")]
    assert list(client.memories()) == []
    file.write_text('{"text": "Fine."}\n' * 2)
    assert run("memories", "add", file).out == "Stored 2: 1 new, 1 already known.\n"


def test_stored_text_cannot_drive_the_terminal_or_forge_a_line(run, client):
    text = "The pier \x1b[2Jis closed.\nRetired nothing"
    printed = run("categories", "create", text, text).out + run("remember", text, "--category", text).out
    [memory] = client.memories()
    for command in (["show", memory.id], ["history", memory.id], ["list"]):
        printed += run("memories", *command).out
    printed += run("ask", "pier").out + run("memories", "invalidate", memory.id, "--reason", text).out
    assert "is closed." in printed and "\x1b" not in printed and "\nRetired nothing" not in printed


def test_no_commands_help_shows_python_types(run):
    for name, command in typer.main.get_command(app).commands.items():
        for words in [[name, inner] for inner in getattr(command, "commands", ())] or [[name]]:
            # A hook ends its process, whatever it was asked.
            shown = everwas(*words, "--help").stdout if name == "hook" else run(*words, "--help").out
            assert "Usage: " in shown and not re.findall(r"<[a-z][^>]*>|[{}]", shown), words


def test_only_the_commands_own_client_sends_this_machines_offset(run, client, monkeypatch):
    """`everwas serve` has other clients in its process, such as those that act for remote MCP's callers."""
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "XXX8")
            time.tzset()
            assert run("remember", "The fence is green.", "--json").json["memory"]["utc_offset"] == -480
            assert client.remember("The gutter was cleared.").memory.utc_offset is None
    finally:
        time.tzset()


@pytest.mark.parametrize(
    ("command", "method"), [("search", "search"), ("ask", "ask"), ("remember", "remember"), ("fact", "assert_fact")]
)
def test_the_client_takes_every_parameter_that_a_command_forwards(command, method):
    forwarded = {parameter.name for parameter in typer.main.get_command(app).commands[command].params}
    assert forwarded - {"as_json", "full"} <= inspect.signature(getattr(Client, method)).parameters.keys()


def test_a_batch_takes_the_order_of_an_ambiguous_date(run):
    line = b'{"text": "The pier was painted.", "occurred_at": "01/02/2024"}'
    assert "--date-order" in run("memories", "add", stdin=line, status=1).err
    (stored,) = run("memories", "add", "--date-order", "dmy", "--json", stdin=line).json["memories"]
    assert stored["memory"]["occurred_at"].startswith("2024-02-01")
