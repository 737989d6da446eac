"""Neo4j Browser in a real Chromium, opened as `everwas browser` says."""

import re
from importlib.resources import files
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect

from everwas_graph.entities.mentions import ENTITY_TYPES
from harness import everwas, put


def colour(label):
    stylesheet = (files("everwas_services") / "api/browser.grass").read_text()
    return re.search(rf"^node\.{label} {{\n  color: (#\w+);", stylesheet, re.MULTILINE)[1]


@pytest.fixture
def login(service, client, owner):
    """What `everwas browser` prints, with its query narrowed to one of the shared service's owners."""
    put(client, ("note", "", "Maria Carvalho lives in Lisbon."))
    printed = everwas("browser", "--no-open", data=service.data)
    assert printed.returncode == 0, printed.stderr
    narrowed = printed.stdout.replace("WHERE", quote(f"WHERE f.owner = '{owner}' AND"))
    return dict(re.findall(r"^(\w+): +(\S+)$", narrowed, re.MULTILINE))


def watch_hosts(page):
    """The hosts that the page tries to reach. Only loopback is let through."""
    hosts = set()

    def decide(route):
        hosts.add(host := urlsplit(route.request.url).hostname)
        route.continue_() if host == "127.0.0.1" else route.abort()

    page.context.route("**/*", decide)
    page.on("websocket", lambda socket: hosts.add(urlsplit(socket.url).hostname))
    return hosts


def test_facts_show_their_predicates_and_no_other_host_is_contacted(page, login):
    hosts = watch_hosts(page)
    page.goto(login["Address"])
    page.fill("input[data-testid=password]", login["Password"])
    with page.expect_response("**/browser.grass"):
        page.click("button[data-testid=connect]")
    page.click("[data-testid=editor-Run]")

    expect(page.locator("g.relationship text")).to_have_text(["lives_in"], timeout=60_000)
    for name, label in (("Maria", "Person"), ("Lisbon", "Place")):
        circle = page.locator("g.node", has_text=name).locator("circle.b-outline")
        expect(circle).to_have_attribute("fill", colour(label))
    assert hosts == {"127.0.0.1"}


def test_every_entity_type_has_a_colour_of_its_own():
    assert len({colour(name.capitalize()) for name in ENTITY_TYPES}) == len(ENTITY_TYPES)
