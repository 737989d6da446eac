"""The guides' examples work, their commands exist, and their links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from everwas_services import demo
from everwas_services.cli.app import app
from harness import environment

ROOT = Path(__file__).parents[2]
WRITTEN = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/*.md"), *ROOT.glob("docs/tutorials/*.md")]
PAGES = sorted([*WRITTEN, ROOT / "CHANGELOG.md", *ROOT.glob("docs/reference/*.md")])


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


@pytest.fixture(scope="module")
def example(service):
    with service.client() as client:
        demo.load_and_ask(client)


@pytest.mark.parametrize("query", blocks("entities.md", "cypher"), ids=lambda query: query[:50])
def test_each_cypher_query_finds_something_in_the_example(example, graph, query):
    assert graph.read(query)


def test_the_readmes_example_prints_what_its_comments_say(service, key):
    (script,) = blocks("../README.md", "python")
    settings = environment(url=service.url, key=key)
    done = subprocess.run([sys.executable, "-c", script], env=settings, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == re.findall(r"# (.*)", script) != []


def test_the_search_example_holds(client, capsys):
    client.remember("We decided to ship on Fridays.", scope="ops")
    (script,) = blocks("search.md", "python")
    exec(script, {"memory": client})
    assert "> We decided to ship on Fridays." in capsys.readouterr().out


def test_the_curl_example_works(service, key):
    (script,) = blocks("api.md", "sh")
    settings = environment(url=service.url, key=key) | {"no_proxy": "127.0.0.1"}
    printed = subprocess.run(["sh", "-ec", script], env=settings, capture_output=True, text=True, check=True).stdout
    assert "> billing-api depends on Postgres." in printed


def test_the_memories_example_holds(client):
    for script in blocks("memories.md", "python"):
        exec(script, {"memory": client})
    assert len(list(client.memories(include_retired=True))) == 4


def test_the_session_examples_hold(client, capsys):
    for script in blocks("sessions.md", "python"):
        exec(script, {"memory": client})
    assert "because we need transactions" in capsys.readouterr().out


def test_the_evaluation_example_runs(cli, tmp_path):
    (tmp_path / "questions.json").write_text(blocks("search.md", "json")[0])
    assert "recall@10 1.000" in cli("eval", tmp_path / "questions.json").stdout


def test_the_example_parts_work(configured, tmp_path):
    (tmp_path / "my_models.py").write_text("\n".join(blocks("extending.md", "python")))
    parts = {"extractor": "TicketExtractor", "reranker": "WordingReranker", "graph_expander": "SameTicket"}
    service = configured(**{part: f"my_models:{name}" for part, name in parts.items()})
    service.modules = [tmp_path]
    with service, service.client() as client:
        client.remember_many([{"text": each, "tags": ["ops-7"]} for each in ("OPS-7: the pump leaks.", "Ask Ana.")])
        reply = client.search("pump", explain=True, rerank=True)
        assert [step.edge for step in reply.hits[1].explanation.path] == [None, "SAME_TICKET"]
        assert ([each.name for each in reply.entities], reply.degraded) == (["OPS-7"], [])


def unknown_words(command_line):
    """Return the subcommands and options in a command line that `everwas` does not have."""
    command = typer.main.get_command(app)
    unknown = []
    for word in shlex.split(command_line, comments=True)[1:]:
        if word.startswith("--"):
            known = any(word in option.opts + option.secondary_opts for option in command.params)
        elif hasattr(command, "commands"):
            known = word in command.commands
            command = command.commands.get(word, command)
        else:
            known = True
        if not known:
            unknown.append(word)
    return unknown


def test_every_command_shown_exists():
    assert unknown_words("everwas memories lst --scop x") == ["lst", "--scop", "x"]
    text = "\n".join(path.read_text("utf-8") for path in WRITTEN)
    shown = set(re.findall(r"(?:^|`)(everwas [a-z][^`\n]*)", text, re.MULTILINE))
    assert "everwas connect all" in shown
    assert [line for line in shown if unknown_words(line)] == []


@pytest.mark.parametrize("name", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_files_named_for_contributors_exist(name):
    files = "\n".join(path.as_posix() for path in ROOT.glob("[a-z]*/**/*") if "node_modules" not in path.parts)
    named = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / name).read_text("utf-8"))
    assert named
    assert [path for path in named if path not in files] == []


def without_code_blocks(path):
    return re.sub(r"```.*?```", "", path.read_text("utf-8"), flags=re.DOTALL)


def anchors(path):
    """Return the anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", without_code_blocks(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(path):
    prose = re.sub(r"`[^`\n]*`", "", without_code_blocks(path))
    broken = []
    for file, anchor in set(re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)):
        target = path.parent / file if file else path
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []
