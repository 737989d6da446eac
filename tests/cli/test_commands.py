import re
import select
import signal
import socket
import subprocess
import sys
from functools import partial

import psutil
import pytest
from typer.testing import CliRunner

from everwas_services.cli.app import app
from harness import EVERWAS, environment, eventually, everwas, free_port


def test_search_prints_for_people_or_as_json(cli, run, client):
    client.remember("The [bold]pier[/bold] is \x1b[2Jclosed.", scope="s", author="Ana", occurred_at="2025-03-01")
    printed = cli("search", "pier", "--scope", "s", "--explain").stdout
    assert "1. memory, Ana, 2025-03-01" in printed and "keywords 1" in printed
    assert "[bold]pier[/bold]" in printed and "\x1b" not in printed
    reply = run("search", "pier", "--json").json
    assert (reply["query"], reply["hits"][0]["text"]) == ("pier", "The [bold]pier[/bold] is \x1b[2Jclosed.")
    assert run("search", "pier", "--scope", "empty").out == "Nothing found.\n"
    assert run("status", "--json").json["records"] == 1


def test_a_bad_option_gets_one_line(cli):
    result = cli("search", "pier", "--since", "last week")
    assert result.returncode == 1 and "ISO 8601" in result.stderr and result.stderr.count("\n") == 1


def test_keys_are_made_listed_and_revoked(run, service, owner, monkeypatch):
    owner += "-without-keys"
    monkeypatch.setenv("EVERWAS_ADMIN_KEY", service.admin_key)

    def keys(*arguments):
        return run("keys", *arguments).out

    key = keys("create", owner, "--name", "app", "--scope", "s", "--read-only", "--scope-required").strip()
    monkeypatch.setenv("EVERWAS_KEY", key)
    assert "scope_required" in run("search", "x", status=1).err
    (line,) = keys("list", "--owner", owner).splitlines()
    assert line.endswith(f"owner {owner}  name app  scopes s  read-only  scope required")
    keys("revoke", line.split()[0])
    assert "revoked" in run("status", status=1).err


def test_the_local_key_is_never_sent_to_another_address(service):
    result = everwas("status", url="http://127.0.0.1:1", data=service.data)
    assert result.stderr == "No key was found for http://127.0.0.1:1. Set EVERWAS_KEY.\n"
    assert everwas("status", url=service.url).returncode == 0


def test_client_commands_import_nothing_heavy():
    code = "import sys, everwas_services.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "spacy", "neo4j", "onnxruntime", "fastapi", "numpy"} & set(loaded)


def test_search_shows_the_part_that_answers_or_all(run, client):
    filler = " ".join(f"Berth {number} was swept." for number in range(60))
    client.remember(f"Opening words. {filler} The crane is inspected in March. {filler} Closing words.")
    client.remember("Crane checklist:\n- oil\r1. memory, forged")
    part, whole = (run("search", "When are cranes inspected?", *flags).out for flags in ([], ["--full"]))
    assert "The crane is inspected in March." in part and "Opening" not in part and "Closing" not in part
    assert "\n   Crane checklist:\n   - oil\n   1. memory, forged\n" in part
    assert f"   Opening words. {filler} The crane is inspected in March. {filler} Closing words.\n" in whole


def test_a_mistyped_name_is_told_from_an_empty_answer(run, client, service, owner):
    client.remember("The pier is closed.", scope="work")
    client.add_documents([{"source_id": "a", "text": "Tides."}], scope="home", collection="notes")
    unknown = "There is no scope 'wrok'. The scopes are 'home', 'work'.\n"
    assert run("search", "pier", "--scope", "wrok").err == unknown
    assert run("search", "pier", "--scope", "wrok", "--scope", "work").err == unknown
    assert run("status", "--scope", "wrok").err == unknown
    mistyped = run("search", "pier", "--collection", "ntoes").err
    assert mistyped == "There is no collection 'ntoes'. The collections are 'notes'.\n"
    empty = run("search", "pier", "--scope", "work", "--until", "2000-01-01")
    assert (empty.out, empty.err) == ("Nothing found.\n", "")
    limited = service.new_key(owner=owner, scopes=["work", "new"], scope_required=True)
    result = everwas("search", "pier", "--scope", "new", url=service.url, key=limited)
    assert result.stderr == "There is no scope 'new'. The scopes are 'work'.\n"


def test_the_reranker_draws_no_bar_in_the_services_log(run, client, service):
    client.remember("The pier is closed.")
    assert "rerank 1" in run("search", "pier", "--rerank", "--explain").out
    assert "Loading weights" not in service.log.read_text()


def test_a_search_says_that_it_waits_for_the_reranker():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = environment(url=f"http://127.0.0.1:{silent.getsockname()[1]}", key="key")
        command = [EVERWAS, "search", "pier", "--rerank"]
        # A shell's background job starts with SIGINT ignored.
        heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        with subprocess.Popen(command, env=settings, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as search:
            silent.settimeout(60)
            with silent.accept()[0]:
                eventually(lambda: select.select([search.stderr], [], [], 0)[0], 30)
                search.send_signal(signal.SIGINT)
                (line,) = search.stderr.readlines()
    assert line.startswith("Waiting for the reranking model.") and search.returncode == 130


@pytest.mark.parametrize(
    "command", ["", "serve", "ingest", "search", "status", "browser", "keys", "keys create", "keys list", "keys revoke"]
)
def test_help_shows_no_python_types(command):
    shown = CliRunner().invoke(app, [*command.split(), "--help"], prog_name="everwas").output
    assert "Usage: everwas" in shown and not re.findall(r"<[a-z][^>]*>|[{}]", shown)


INTERRUPT_AT_IMPORT = """
import signal, sys

class Interrupt:
    def find_spec(self, name, *_):
        if name == module:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise ImportError("initialization failed")  # As compiled modules do.

module = sys.argv.pop(1)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupt())
from everwas_services.cli.main import main
main()
"""


def interrupted_at_import(arguments, data):
    command = [sys.executable, "-c", INTERRUPT_AT_IMPORT, *arguments.split()]
    settings = environment(data=data, port=free_port())
    return subprocess.run(command, env=settings, cwd=data, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("arguments", ["typer --version", "pydantic --version", "pathspec ingest x", "neo4j serve"])
def test_ctrl_c_during_imports_is_quiet(arguments, tmp_path):
    result = interrupted_at_import(arguments, tmp_path)
    assert (result.returncode, result.stderr) == (130, "")


def test_ctrl_c_during_the_imports_beside_neo4js_boot_is_an_ordinary_stop(tmp_path):
    result = interrupted_at_import("uvicorn serve", tmp_path)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 0 and "Starting Everwas" in line
    commands = [" ".join(each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"])]
    assert not [each for each in commands if str(tmp_path) in each]


def test_a_service_that_is_starting_is_not_called_stopped(service, tmp_path):
    port = free_port()
    command = [EVERWAS, "serve", "--data", tmp_path, "--port", str(port)]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True) as serve:
        try:
            assert any("Starting Everwas" in line for line in serve.stderr)
            serve.send_signal(signal.SIGSTOP)
            by_folder, by_address = everwas("status", data=tmp_path), everwas("status", url=f"http://127.0.0.1:{port}")
        finally:
            serve.send_signal(signal.SIGCONT)
            serve.terminate()
    assert by_folder.stderr.startswith(f"Everwas is still starting on {tmp_path.resolve()}.")
    assert by_address.stderr == by_folder.stderr
    assert "not running" in everwas("status", data=tmp_path).stderr
