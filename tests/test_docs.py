"""The docs say what the product does."""

import re
import subprocess
from pathlib import Path

import pytest

from everwas_services import demo
from everwas_services.settings import Settings
from harness import environment

ROOT = Path(__file__).parents[1]


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


@pytest.fixture(scope="module")
def example(service):
    with service.client() as client:
        demo.load_and_ask(client)


@pytest.mark.parametrize("query", blocks("cypher.md", "cypher"), ids=lambda query: query[:50])
def test_each_cypher_query_finds_something_in_the_example(example, graph, query):
    assert graph.read(query)


def test_the_curl_example_works(service, key):
    (script,) = blocks("api.md", "sh")
    settings = environment(url=service.url, key=key) | {"no_proxy": "127.0.0.1"}
    printed = subprocess.run(["sh", "-ec", script], env=settings, capture_output=True, text=True, check=True).stdout
    assert "> billing-api depends on Postgres." in printed


def test_the_time_example_holds(client):
    (script,) = blocks("time.md", "python")
    exec(script, {"memory": client})
    assert len(list(client.memories(include_retired=True))) == 2


def test_the_session_examples_hold(client, capsys):
    for script in blocks("sessions.md", "python") + blocks("continuity.md", "python"):
        exec(script, {"memory": client})
    assert "because we need transactions" in capsys.readouterr().out


def test_the_evaluation_example_runs(cli, tmp_path):
    (tmp_path / "questions.json").write_text(blocks("evaluation.md", "json")[0])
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


def test_every_route_and_setting_is_documented(http):
    manual = "".join(page(each.name) for each in ROOT.glob("docs/*.md"))
    for path in http.get("/openapi.json").json()["paths"]:
        assert re.search(rf"{re.escape(path)}[`?]", manual), path
    for name in Settings.model_fields:
        assert f"`EVERWAS_{name.upper()}`" in manual, name


@pytest.mark.parametrize("path", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", path.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (path.parent / target).exists()] == []
