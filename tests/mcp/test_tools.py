"""The official client uses every tool, over both transports."""

import pytest
from mcp import StdioServerParameters

from everwas import Client
from everwas_pipelines.briefing import GUIDANCE
from harness import EVERWAS, environment

CART = 'def total(cart):\n    """Add up the prices in a shopping cart."""\n    return sum(cart)\n'


@pytest.fixture(params=["stdio", "http"])
def agents(request, service, key, home, project, connect, remote):
    """A user's agent, the operator's, and the user's default scope."""
    if request.param == "http":
        return remote(key), remote(service.admin_key, mode="legacy"), "@me"
    settings = environment(url=service.url, key=key, admin_key=service.admin_key)
    agent = connect(StdioServerParameters(command=EVERWAS, args=["mcp"], env=settings, cwd=project), mode="legacy")
    return agent, agent, str(project)


def test_every_tool(agents, service, client, owner, project):
    agent, operator, scope = agents
    assert GUIDANCE in agent.client.instructions
    assert agent("start_context") == "Nothing has carried over yet."
    follow_a_change(agent, client)
    correct_and_sort(agent, client)
    hand_over(agent)
    (project / "cart.py").write_text(CART)
    (project / "tax.py").write_text("RATE = 19\n")
    with Client(service.url, service.admin_key) as admin:
        resolved = next(client.memories(scope=scope)).scope
        folder = admin.register_folder(str(project), owner=owner, scope=resolved, name=owner)
        try:
            search_code(agent, operator, client, folder, project)
        finally:
            admin.unregister_folder(folder.id)
    assert agent.used | operator.used == agent.tools().keys()


def follow_a_change(agent, client):
    old = agent.id("remember", text="Mara lives in Lisbon.", occurred_at="2023-01-01")
    said = agent("remember", text="Mara lives in Ghent.", occurred_at="2024-06-01")
    new = client.memory(old).superseded_by
    assert said.startswith(f"Stored [{new}]") and f"Retired: {old}." in said and "> Mara lives in Lisbon." in said
    now = agent("search", query="Where does Mara live?", as_of="")
    assert f"[{new}]" in now and "2024-06-01" in now and old not in now
    then = agent("search", query="Where does Mara live?", as_of="2023-06-01")
    assert f"SUPERSEDED by {new}" in then and "Ghent" not in then
    known = agent("profile", subject="Mara")
    assert f"[{new}]" in known and "Ghent" in known and "Lisbon" not in known
    past = agent("history", id=new)
    assert past.index("Ghent") < past.index("Lisbon")
    assert agent("remember", text="Mara lives in Ghent.").startswith(f"Already known as [{new}]")


def correct_and_sort(agent, client):
    first, second = (agent.id("remember", text=text) for text in ("Bakups run at night.", "Logs are kept a week."))
    agent("update", id=first, text="Backups run at night.", confirmed=True)
    assert "> Backups run at night." in agent("fetch", ids=[first])
    assert "Bakups" in agent("history", id=first)
    assert agent("feedback", verdict="bad", ids=[second]) == "Noted for 1." and client.memory(second).feedback == -1
    assert "Backups run at night." in agent("start_context")
    merged = agent.id("merge", ids=[first, second], text="Backups run at night, and logs are kept a week.")
    assert "DELETED" in agent("fetch", ids=[second])
    assert "Give a `description`" in agent.refused("categorise", category="Ops", ids=[merged])
    agent("categorise", category="Ops", description="Servers and backups", ids=[merged])
    assert merged in agent("recent", category="Ops")
    assert "1 memories\n> Servers and backups" in agent("overview")
    assert "sorted again" in agent("categorise")
    agent("forget", id=merged)
    assert merged not in agent("recent") and client.memory(merged).retracted_at
    agent("forget", id=merged, erase=True)
    assert "no such record" in agent.refused("fetch", ids=[merged])


def hand_over(agent):
    item = agent.id("remember", text="Renew the certificate.", open_item=True)
    agent("end_session", summary="Moved invoices to ledger-db.", next=["Run the import."], artifacts=["ledger.sql"])
    context = agent("start_context")
    assert all(each in context for each in ("Moved invoices to ledger-db.", "Run the import.", item))
    assert "> Next: Run the import.\n> Artifact: ledger.sql" in agent("recent", what="handoffs")
    agent("close_item", id=item, reason="Done.")
    still_open = agent("recent", what="open_items")
    assert "Run the import." in still_open and item not in still_open


def search_code(agent, operator, client, folder, project):
    operator("reindex", repository=folder.name)
    agent("remember", text="The VAT rate is set in tax.py.")
    (project / "tax.py").unlink()
    assert f"Repository {folder.name}" in operator("reindex", repository=folder.name, full=True)
    client.wait()
    assert "cart.py:1-3 total" in agent("search_code", query="add up the prices in a cart")
    assert "1 files, 1 chunks" in agent("overview")
    assert "NAMES MISSING FILES: tax.py" in agent("search", query="VAT rate")
