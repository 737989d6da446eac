"""Each view's main task, in a real Chromium."""

import re
from contextlib import suppress
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from browsing import follow, press, texts
from chats import small_talk, user
from everwas_services import demo
from harness import eventually, everwas, put

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
# Each text that the map draws, with the place of the node above it.
NOTE_LABELS = """
const fill = CanvasRenderingContext2D.prototype.fillText;
CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
    const {a: zoom, e: left, f: top} = this.getTransform();
    (window.written ??= {})[text] = {x: left + zoom * x, y: top + zoom * (y - 6) - 9};
    fill.call(this, text, x, y);
};"""


def test_open_signs_in_once_and_otherwise_the_page_asks_for_a_key(page, service, key, cli, errors):
    address = cli("open", "--no-open").stdout.split()[-1]
    assert key not in address
    policy = page.goto(address).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    expect(page.get_by_text("Nothing is remembered here yet")).to_be_visible()
    assert "ticket" not in page.url
    press(page, "Sign out")
    page.goto(address)
    expect(page.get_by_role("alert")).to_contain_text("has been used")
    for each in ("ew_wrong", key):
        page.get_by_label("Key").fill(each)
        page.keyboard.press("Enter")
        expect(page.get_by_text("Nothing is remembered" if each == key else "unknown or revoked")).to_be_visible()
    assert ["401" in errors.pop() for _ in range(2)] == [True, True]


def test_memories_are_added_edited_merged_deleted_and_restored(page, show, client):
    client.create_category("Harbour", "Piers, cranes and ferries", icon="anchor", scope="port")
    client.remember("The crane is blue.", scope="port", category="Harbour")
    client.remember("Lunch is at noon.", scope="office")
    show()
    page.get_by_label("Scope").select_option("port")
    expect(texts(page)).to_have_text(["The crane is blue."])
    press(page, "Add")
    page.keyboard.type("The pier closes at six.")
    page.get_by_role("dialog").get_by_label("Importance").fill("5")
    page.keyboard.press("Enter")
    expect(page.get_by_role("img", name="Importance 5 of 5")).to_be_visible()

    follow(page, "The pier closes")
    press(page, "Edit")
    page.get_by_label("Text").fill("The pier closes at seven.")
    press(page, "Save")
    expect(page.get_by_role("list", name="Versions")).to_contain_text(re.compile("at six.*at seven"))
    page.keyboard.press("Escape")

    for box in page.get_by_role("checkbox").all():
        box.check()
    press(page, "Merge")
    press(page.get_by_role("dialog"), "Merge")
    merged = "The pier closes at seven. The crane is blue."
    expect(texts(page)).to_have_text([merged])
    texts(page).click()
    expect(page.get_by_role("list", name="Links")).to_contain_text("derived from")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("deleted")
    page.keyboard.press("Escape")
    page.get_by_label("State").select_option("Deleted")
    expect(texts(page)).to_have_count(3)
    press(page.get_by_role("listitem").filter(has_text=merged), "Restore")
    expect(texts(page)).to_have_count(2)
    assert [each.text for each in client.memories(scope="port")] == [merged]

    follow(page, "Categories")
    expect(page.locator(".category .badge .icon")).to_have_attribute("style", re.compile("icons/anchor.svg"))
    follow(page, "Harbour")
    expect(texts(page)).to_have_text([merged])


def test_the_list_is_paged_and_searched_and_a_conflict_takes_one_click(page, show, client):
    client.create_handoff("Parcels.", session="a", next=[f"Weigh parcel ZK{n}." for n in range(25)])
    ids = [client.remember(each).memory.id for each in ("The kiosk sells coffee.", "My puppy sleeps all day.")]
    client.link(*reversed(ids), type="contradicts")
    client.wait()
    for each in client.conflicts():
        if each.older.id != ids[0]:
            client.resolve(each.id, keep="both")
    everything = [each.text for each in client.memories()]
    show()
    expect(texts(page)).to_have_text(everything[:25])
    press(page, "Next")
    expect(texts(page)).to_have_text(everything[25:])
    page.get_by_label("Search memories").fill("dog")
    page.keyboard.press("Enter")
    expect(texts(page).first).to_have_text("My puppy sleeps all day.")
    follow(page, "Conflicts (1)")
    press(page, "Keep the newer")
    expect(page.get_by_text("No conflicts")).to_be_visible()
    assert client.memory(ids[0]).superseded_by == ids[1]


def test_the_map_travels_in_time_expands_and_gives_its_cypher(page, show, client, graph):
    for day, town in (("2020-01-01", "Porto"), ("2023-01-01", "Ghent")):
        latest = client.assert_fact("Ana Reis", "lives_in", town, occurred_at=day).memory
    show("view=map")
    status, nodes = page.locator(".time").get_by_role("status"), page.get_by_role("list", name="On the map")
    expect(status).to_have_text("5 nodes, 1 fact, 1 retired")
    assert set(nodes.locator(".faded").all_inner_texts()) == {"Porto", "Ana Reis lives in Porto."}
    page.get_by_label("Date").fill("2021-06-01")
    expect(status).to_have_text("3 nodes, 1 fact, 0 retired")
    expect(nodes).not_to_contain_text("Ghent")
    page.get_by_label("Time").press("Home")
    expect(status).to_have_text("0 nodes, 0 facts, 0 retired")

    page.emulate_media(reduced_motion="reduce")
    page.add_init_script(NOTE_LABELS)
    show(f"view=map&around={latest.id}")
    expect(status).to_have_text("4 nodes, 1 fact, 0 retired")

    def click_her():
        if place := page.evaluate("window.written?.['Ana Reis']"):
            page.locator("canvas").click(position=place, delay=50)
        # A click that hits moves the nodes, so another would land beside her and let her go.
        with suppress(AssertionError):
            expect(page.get_by_role("heading", name="Ana Reis", exact=True)).to_be_visible(timeout=3000)
            return True
        return False

    eventually(click_her, 30)
    expect(status).to_have_text("5 nodes, 1 fact, 1 retired")
    expect(page.get_by_role("list", name="Connections")).to_contain_text("lives in · until 1 Jan 2023Porto")
    assert {row["n"]["name"] for row in graph.read(page.get_by_label("Cypher").inner_text())} == {"Ana Reis"}


def test_retrieval_shows_what_an_agent_gets_and_why(page, show, client):
    demo.load_and_ask(client)
    show("view=retrieval")
    page.get_by_label("Query").fill(demo.QUESTION)
    press(page, "Search")
    pack, hits = client.search(demo.QUESTION, format="text"), page.get_by_role("list", name="Hits")
    expect(page.get_by_text(f"{pack.tokens} tokens")).to_be_visible()
    assert page.get_by_label("What the agent gets").text_content() == pack.text
    expect(hits.get_by_role("listitem").filter(has_text="Bergen").get_by_label("Path")).to_contain_text("mentions")
    expect(page.get_by_label("Channel keywords", exact=True)).to_contain_text("Tidewatch")
    expect(page.get_by_role("group", name="Timings")).to_contain_text("search.expand")
    page.get_by_label("Hops").select_option("0")
    expect(page.get_by_label("Channel dense", exact=True)).to_be_visible()
    expect(page.get_by_role("group", name="Path")).to_have_count(0)
    page.get_by_role("searchbox").fill(demo.DATED_QUESTION)
    page.get_by_label("As of").fill(demo.EARLIER)
    expect(hits).to_contain_text("Windows laptops")
    expect(hits).not_to_contain_text("Android")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value(demo.QUESTION)


def test_sources_show_documents_failed_runs_code_and_checkpoints(page, show, client, graph, owner):
    stored = put(client, ("guide.md", "Guide", "Restart the queue first."))
    # As a step that has failed three times leaves it.
    graph.write(
        """MATCH (run:Run {owner: $owner}), (r:Chunk {owner: $owner})
        CREATE (:Job {owner: $owner, scope: 's', record: r.id, step: 'link', queue: 'link:live', revision: 1,
                      attempts: 3, error: 'The extractor crashed.'})<-[:WAITS_FOR]-(run)""",
        {"owner": owner},
    )
    assert client.run(stored.run.id).status == "failed"
    client.add_code("shop", [{"path": "a.py", "text": "x = 1"}])
    client.add_messages("team/chat", small_talk(20))
    summary = client.compact("team/chat", max_tokens=300).checkpoint.summary
    show("view=sources")
    follow(page, "Guide")
    expect(page.get_by_role("dialog")).to_contain_text("Restart the queue first.")
    press(page, "Close")
    follow(page, "Runs")
    expect(page.get_by_role("table")).to_contain_text("guide.md: The extractor crashed.")
    expect(page.get_by_role("table")).to_contain_text("1 failed")
    press(page, "Retry")
    expect(page.get_by_role("table")).to_contain_text("done")
    follow(page, "Code")
    expect(page.get_by_role("row").last).to_contain_text(re.compile("shop.*indexed"))
    follow(page, "Sessions")
    follow(page, "team/chat")
    expect(page.get_by_role("list", name="Checkpoints")).to_contain_text(summary)


def test_markup_is_text_everywhere(page, show, client):
    scope = f"scope={quote(MARKUP)}"
    client.create_category(MARKUP, MARKUP, icon="no-such-icon", scope=MARKUP)
    fields = {"scope": MARKUP, "author": MARKUP, "tags": [MARKUP], "category": MARKUP}
    ids = [client.assert_fact(MARKUP, "likes", each, **fields).memory.id for each in ("Tea", "Jam")]
    client.link(*ids, type="contradicts", reason=MARKUP)
    document = put(client, (MARKUP, MARKUP, MARKUP), scope=MARKUP, collection=MARKUP).documents[0].id
    client.add_messages(MARKUP, [user(MARKUP)], scope=MARKUP)
    client.add_code(MARKUP, [{"path": "a.py", "text": "x = 1"}], scope=MARKUP)
    page.add_init_script(NOTE_LABELS)
    places = ["", f"id={ids[0]}", "tab=conflicts", "tab=categories", "view=retrieval&q=likes+Tea", "view=map"]
    sources = [f"id={document}", "tab=runs", "tab=code", f"tab=sessions&id={quote(MARKUP)}"]
    for place in [*(f"view=sources&{each}" for each in sources), *places]:
        show(f"{scope}&{place}")
        expect(page.locator("main .loading")).to_have_count(0)
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("main img, main script").count() == 0, place
    page.get_by_role("button", name=MARKUP, exact=True).click()
    eventually(lambda: MARKUP in page.evaluate("window.written ?? {}"))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_in_either_theme(page, show, client, scheme):
    client.assert_fact("A" * 150, "likes", "Tea", scope="s" * 200)
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme=scheme)
    show("q=Tea")
    for view in ("Profile", "Brain map", "Retrieval", "Sources", "Settings", "Memories"):
        page.get_by_role("link", name=view).press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text(view)
        expect(page.locator("main .loading")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, view

    def dark():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 128

    assert dark() == (scheme == "dark")
    press(page, "Light or dark")
    assert dark() != (scheme == "dark")


def test_an_outage_is_explained_and_can_be_retried(page, show, errors):
    show("view=sources")
    page.route("**/v1/map", lambda route: route.abort())
    follow(page, "Brain map")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    page.unroute("**/v1/map")
    press(page, "Try again")
    expect(page.get_by_text("Nothing to draw yet")).to_be_visible()
    assert "ERR_FAILED" in errors.pop()


def test_open_names_what_it_lacks(service):
    assert "Ask the admin" in everwas("open", "--no-open", url=service.url, key="ew_wrong").stderr
