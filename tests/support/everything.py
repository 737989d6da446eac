"""Fills an owner with one of everything that can be stored."""

import json

from chats import assistant, small_talk, user
from harness import put


def fill(client):
    client.create_category("Travel", "Cities and journeys", scope="s", icon="plane")
    client.set_rules(scope="s", single_valued=["lives_in", "parks_at"])
    old = client.remember("Oren lives in Porto.", scope="s", occurred_at="2025-01-10", metadata={"z": [1.5], "a": {}})
    new = client.remember("Oren moved to Ghent.", scope="s", occurred_at="2025-04-10", tags=["home"], pinned=True)
    client.remember("Oren moved to Ghent.", scope="s", occurred_at="2025-05-01")
    client.remember("Ines lives in Turku. Ines works at Halden.", scope="s", occurred_at="2025-01-10")
    client.remember("Ines lives in Bergen.", scope="s", occurred_at="2025-04-10")
    client.assert_fact("Mira", "parks_at", "Pier One", scope="s", occurred_at="2024-01-01")
    client.assert_fact("Mira", "parks_at", "Pier Two", scope="s", occurred_at="2025-01-01")
    texts = ["Bees like clovr.", 'Ships need "fenders" \u2028 ⚓.', "The mill is shut.", "Builds run on Jenkins."]
    texts += [
        "The ledger is backed up every night. Tapes are used.",
        "The ledger is backed up every night. Ana holds the key.",
    ]
    bees, ships, mill, *_ = (each.stored_as for each in client.remember_many(texts, scope="s").memories)
    client.update(bees, text="Bees like clover.", category="Travel", confidence=0.5)
    client.link(bees, ships, type="supports", weight=0.5, reason="Why not.")
    client.link(bees, new.memory.id, type="contradicts")
    client.invalidate(mill, at="2030-01-01", reason="It opens again.")
    client.merge([each.stored_as for each in client.remember_many(["Tea is hot.", "Ice is cold."], scope="s").memories])
    client.feedback("good", [ships, old.memory.id])
    client.weaken("Jenkins", "We left it.")

    guide = "The World Health Organization (WHO) is in Geneva. See [pier](pier.md)."
    guide += "\n\n# Staff\n\nAda Brandt works at Tolvex."
    put(
        client, ("guide.md", "Guide", guide), ("pier.md", "Pier", "Mira Holt runs the pier."), ("gone", "", "Old news.")
    )
    put(client, {"source_id": "guide.md", "title": "Guide", "text": guide.replace("Tolvex", "Norrbit"), "tags": ["a"]})
    client.delete_document(next(each.id for each in client.documents() if each.source_id == "gone"))
    client.add_alias(next(client.entities(name="Mira Holt")).id, "The Harbourmaster")
    ada = next(client.entities(name="Ada Brandt"))
    client.split_entity(ada.id, "Ada B. Brandt", records=[client.search("Ada Brandt", scope="s").hits[0].id])

    chat = [{"role": "system", "content": "Be brief."}, user("We decided to buy a crane, because lifting is slow.")]
    chat += [*small_talk(10)[1:], user("Always answer in English. Next we need to order the hook.") | {"name": "Oren"}]
    client.add_messages("chat", chat, scope="s", personal=True)
    client.sync("chat", [*chat, assistant("A first try.")], scope="s")
    client.sync("chat", [*chat, assistant("A second try.")], scope="s", sends="all")
    client.compact("chat", scope="s")
    client.end_session("chat", scope="s")
    client.create_handoff("Buying a crane.", scope="s", session="chat", next=["Ring the dealer."], artifacts=["a.txt"])
    client.load_handoff("s")
    client.add_messages("cleared", [user("Forget this.")], scope="s")
    client.clear("cleared", scope="s")
    client.add_messages("going on", [user("Where were we?")], scope="t")

    files = [
        {"path": "cart.py", "text": "def total(cart):\n    return sum(cart)\n"},
        {"path": "old.py", "text": "x = 1"},
    ]
    client.add_code("shop", [*files, {"path": "big.bin"}], scope="s", options={"exclude": ["*.bin"]}, complete=True)
    client.add_code("shop", deleted=["old.py"], scope="s")
    client.remember("Lunch is at noon.", scope="t")
    client.wait()
    client.consolidate(scope="s", decay=False)
    client.decay(scope="t", unused_days=0)
    assert client.wait().failed == 0


def content(text):
    """An export's lines, but for the header, which has its time."""
    return [json.loads(line) for line in text.split("\n")[1:-1]]
