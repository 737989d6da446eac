import json
import subprocess
import sys

from harness import everwas


def test_search_prints_for_people_or_as_json(cli, client):
    client.remember("The [bold]pier[/bold] is \x1b[2Jclosed.", scope="s", author="Ana", occurred_at="2025-03-01")
    printed = cli("search", "pier", "--scope", "s", "--explain").stdout
    assert "1. memory, Ana, 2025-03-01" in printed and "keywords 1" in printed
    assert "[bold]pier[/bold]" in printed and "\x1b" not in printed
    reply = json.loads(cli("search", "pier", "--json").stdout)
    assert (reply["query"], reply["hits"][0]["text"]) == ("pier", "The [bold]pier[/bold] is \x1b[2Jclosed.")
    assert cli("search", "pier", "--scope", "empty").stdout == "Nothing found.\n"
    assert json.loads(cli("status", "--json").stdout)["records"] == 1


def test_a_bad_option_gets_one_line(cli):
    result = cli("search", "pier", "--since", "last week")
    assert result.returncode == 1 and "ISO 8601" in result.stderr and result.stderr.count("\n") == 1


def test_keys_are_made_listed_and_revoked(service, owner):
    def keys(*arguments):
        return everwas("keys", *arguments, url=service.url, admin_key=service.admin_key).stdout

    key = keys("create", owner, "--name", "app", "--scope", "s", "--read-only", "--scope-required").strip()
    assert "scope_required" in everwas("search", "x", url=service.url, key=key).stderr
    (line,) = keys("list", "--owner", owner).splitlines()
    assert line.endswith(f"owner {owner}  name app  scopes s  read-only  scope required")
    keys("revoke", line.split()[0])
    assert "revoked" in everwas("status", url=service.url, key=key).stderr


def test_the_local_key_is_never_sent_to_another_address(service):
    result = everwas("status", url="http://127.0.0.1:1", data=service.data)
    assert result.stderr == "No key was found for http://127.0.0.1:1. Set EVERWAS_KEY.\n"
    assert everwas("status", url=service.url).returncode == 0


def test_client_commands_import_nothing_heavy():
    code = "import sys, everwas_services.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "spacy", "neo4j", "onnxruntime", "fastapi", "numpy"} & set(loaded)
