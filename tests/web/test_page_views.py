"""Retrieval, sources and the map leave nothing out in silence."""

import base64
import re

from playwright.sync_api import expect

from browsing import follow, press
from chats import call, user
from harness import put

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def test_retrieval_keeps_the_hits_that_do_not_fit_and_splits_each_score(page, show, client):
    put(client, *((f"{n}.md", f"Pump {n}", f"Pump {n} of the dry dock is greased on Fridays.") for n in range(4)))
    show("view=retrieval&q=pump+greased&tokens=50")
    hits = page.get_by_role("list", name="Hits").get_by_role("listitem")
    expect(hits).to_have_count(4)
    left = 4 - len(client.search("pump greased", format="text", max_tokens=50).hits)
    expect(hits.filter(has_text="does not fit Tokens")).to_have_count(left)
    expect(page.get_by_text(f"{left} of 4 hits did not fit.")).to_be_visible()
    for text in hits.all_inner_texts():
        shares = dict(re.findall(r"(\w+) #\d+ · (\d+)%", text))
        assert int(shares["dense"]) > 0 < int(shares["keywords"])
        assert abs(sum(map(int, shares.values())) - 100) <= 3
    legend = page.get_by_role("group", name="Legend")
    expect(legend).to_contain_text("keywordsShares words")
    assert all(legend.get_by_role("definition").all_inner_texts())


def test_days_are_the_browsers(page, show, client, time_zone):
    time_zone("Pacific/Auckland")
    client.remember("The ferry left late.", occurred_at="2024-06-10T08:00+12:00")
    show("view=retrieval&q=ferry&as_of=2024-06-09")
    expect(page.get_by_text("Nothing was found")).to_be_visible()
    page.get_by_label("As of").fill("2024-06-10")
    expect(page.get_by_role("list", name="Hits")).to_contain_text("10 Jun 2024")
    with page.expect_request("**/search/trace") as sent:
        page.get_by_label("As of").fill("")
    assert sent.value.headers["everwas-utc-offset"] in ("+12:00", "+13:00")
    follow(page, "Brain map")
    for date, drawn in (("2024-06-09", 0), ("2024-06-10", 1)):
        page.get_by_label("Date").fill(date)
        expect(page.get_by_role("button", name="The ferry left late.")).to_have_count(drawn)


def test_a_run_appears_by_itself_and_names_the_file_that_could_not_be_read(page, show, cli, tmp_path):
    (tmp_path / "guide.md").write_text("Restart the queue first.")
    (tmp_path / "scan.pdf").write_bytes(b"%PDF-1.7 torn")
    show("view=sources&tab=runs")
    expect(page.get_by_text("No runs yet")).to_be_visible()
    assert cli("ingest", tmp_path).returncode == 1
    run = page.get_by_role("row").last
    expect(run).to_contain_text("1 new, 0 updated, 0 unchanged, 1 failed")
    expect(run.locator(".chip")).to_have_text("failed")
    expect(run).to_contain_text(re.compile(r"scan\.pdf: \w"))
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)


def test_the_map_finds_a_name_inside_a_label_cites_facts_and_drops_what_is_deleted(page, show, client):
    client.assert_fact("Oslo", "hosts", "Winter Fair")
    fact = client.assert_fact("Ana Reis", "works_at", "Tolvex", occurred_at="2021-05-04", author="ben").memory
    note = client.remember("the oslofjord froze over.").memory
    show(f"view=map&around={note.id}")
    press(page, "Clear the selection")
    nodes = page.get_by_role("list", name="On the map").get_by_role("button")
    page.get_by_label("Find on the map").fill("Oslo")
    expect(nodes.first).to_have_text("Oslo")
    expect(nodes.filter(has_text="froze")).to_have_count(1)

    show(f"view=map&around={fact.id}")
    press(page, "Clear the selection")
    press(page, "Ana Reis")
    connections = page.get_by_role("list", name="Connections")
    expect(connections).to_contain_text("Since 4 May 2021, from ben: “Ana Reis works at Tolvex.”")
    follow(connections, "Ana Reis works at Tolvex.")
    status = page.locator(".time small")
    expect(status).to_have_text("3 nodes, 1 fact, 0 retired")
    press(page, "Delete")
    expect(status).to_have_text("0 nodes, 0 facts, 0 retired")
    press(page, "Undo")
    expect(status).to_have_text("3 nodes, 1 fact, 0 retired")


def test_a_message_is_shown_whole_with_its_time_and_its_pictures(page, show, client, time_zone):
    time_zone("Europe/Oslo")
    pdf = base64.b64encode(b"%PDF-1.7 " + bytes(range(200))).decode()
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
    attached = {
        "openai": [
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
            {"type": "file", "file": {"filename": "plan.pdf", "file_data": f"data:application/pdf;base64,{pdf}"}},
        ],
        "anthropic": [{"type": "tool_result", "tool_use_id": "a", "content": [image]}],
        "bedrock": [{"image": {"format": "png", "source": {"bytes": PNG}}}],
        "responses": [{"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"}],
        "ai-sdk": [{"type": "image", "image": PNG}],
    }
    client.add_messages("chat", [user("tide " * 900 + "The end.", occurred_at="2024-03-05T09:30Z")])
    for format, content in attached.items():
        client.add_messages("chat", [user(content)], format=format)
    client.add_messages("chat", [call("a", "stock", '{"bay": 3}')], format="openai")
    show("view=sources&tab=sessions&id=chat")
    sheet = page.get_by_role("dialog")
    expect(sheet).to_contain_text("1 · user · 5 Mar 2024, 10:30")
    expect(sheet).not_to_contain_text("The end.")
    press(sheet, "Show all")
    expect(sheet).to_contain_text("The end.")
    expect(sheet).to_contain_text("plan.pdf, 1 kB")
    expect(sheet).to_contain_text('stock({"bay": 3})')
    expect(sheet).not_to_contain_text(re.compile(f"{PNG[:10]}|{pdf[:10]}"))
    expect(sheet.get_by_role("img")).to_have_count(5)
    for picture in sheet.get_by_role("img").all():
        expect(picture).to_have_js_property("naturalWidth", 1)
