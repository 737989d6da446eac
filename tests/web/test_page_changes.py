"""Changing memories and categories on the page: nothing goes by accident, and the page says what happened."""

import re

import pytest
from playwright.sync_api import expect

from browsing import follow, press, texts, toast
from everwas import Client

NOTES = ["The crane is blue.", "Lunch is at noon.", "My puppy sleeps all day."]


def add(page, text, fields=()):
    press(page, "Add")
    form = page.get_by_role("dialog")
    for label, value in {"Text": text, **dict(fields)}.items():
        form.get_by_label(label).fill(value)
    press(form, "Remember")
    expect(form).to_have_count(0)


def search(page, words):
    page.get_by_label("Search memories").fill(words)
    page.keyboard.press("Enter")


def click_twice(page, button):
    """The second click comes once the list has changed under the pointer."""
    box = button.bounding_box()
    place = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.click(*place)
    expect(page.locator(".gap")).to_be_visible()
    page.mouse.click(*place)
    page.mouse.move(0, 0)
    expect(page.locator(".gap")).to_have_count(0)


def test_a_filter_follows_its_category_whose_deletion_is_confirmed_and_undone(page, show, client):
    client.create_category("Harbour", "Piers and cranes")
    client.remember_many([{"text": NOTES[0], "category": "Harbour"}, {"text": NOTES[1], "category": "Harbour"}])
    show("category=Harbour")
    press(page.get_by_role("listitem").filter(has_text=NOTES[1]), "Delete")
    follow(page, "Categories")
    press(page, "Edit Harbour")
    page.get_by_label("Name", exact=True).fill("Port")
    press(page, "Save")
    expect(page.get_by_role("link", name="Port")).to_be_visible()
    follow(page, "All")
    expect(page.get_by_label("Category")).to_have_value("Port")
    expect(texts(page)).to_have_text([NOTES[0]])
    page.get_by_label("State").select_option("Deleted")
    press(page, "Restore")
    expect(toast(page)).to_have_text("Restored.")
    page.get_by_label("State").select_option("Current")
    expect(texts(page)).to_have_count(2)

    follow(page, "Categories")
    press(page, "Edit Port")
    press(page, "Delete")
    expect(page.get_by_role("dialog", name="Delete “Port”?")).to_contain_text("It holds 2 memories.")
    assert [each.name for each in client.categories()] == ["Port"]
    press(page, "Delete")
    expect(page.get_by_text("No categories yet")).to_be_visible()
    follow(page, "All")
    expect(page.get_by_label("Category")).to_have_value("")
    expect(texts(page)).to_have_count(2)
    press(page, "Undo")
    expect(page.get_by_role("list", name="Memories").get_by_text("Port")).to_have_count(2)

    show("category=Harbour")
    expect(page.get_by_label("Category")).to_have_value("Harbour")
    follow(page, "clear the filters")
    expect(texts(page)).to_have_count(2)


def test_a_new_category_counts_its_memories_and_a_bad_icon_is_explained(page, show, client, errors):
    client.create_category("Home", "Daily life at home, sleep")
    assert client.remember(NOTES[2]).memory.category == "Home"
    show("tab=categories")
    press(page, "Add a category")
    for label, value in {"Name": "Pets", "Icon": "Paw Print", "What belongs in it": "Puppies, my puppy"}.items():
        page.get_by_label(label).first.fill(value)
    press(page, "Save")
    expect(page.get_by_role("alert")).to_have_text(re.compile(r"^icon: use the name of a Lucide icon[\w ,.-]+$"))
    assert "422" in errors.pop()
    page.get_by_label("Icon").fill("paw-print")
    press(page, "Save")
    expect(page.get_by_role("article").filter(has_text="Pets")).to_contain_text("1 memory")


def test_a_second_click_does_not_hit_the_next_row(page, show, client):
    ids = [client.remember(each).memory.id for each in NOTES]
    for other in ids[1:]:
        client.link(other, ids[0], type="contradicts")
    show("tab=conflicts")
    click_twice(page, page.get_by_role("button", name="Both are true").first)
    assert len(list(client.conflicts())) == 1
    follow(page, "All")
    click_twice(page, page.get_by_role("button", name="Delete").first)
    expect(texts(page)).to_have_text(NOTES[1::-1])
    assert [each.id for each in client.memories(deleted=True)] == ids[2:]


def test_undo_works_while_a_memory_is_open(page, show, client):
    client.remember_many(NOTES[:2])
    show()
    page.get_by_role("button", name="Delete").first.click()
    expect(texts(page)).to_have_count(1)
    texts(page).click()
    sheet = page.get_by_role("dialog")
    expect(sheet).to_contain_text("Versions")
    press(page, "Undo")
    expect(toast(page)).to_have_text("Undone.")
    press(sheet, "Delete")
    expect(sheet.get_by_role("button", name="Restore")).to_be_visible()
    page.keyboard.press("Escape")
    press(page, "Undo")
    expect(texts(page)).to_have_count(2)


def test_adding_says_what_happened(page, show, client, time_zone):
    time_zone("America/Los_Angeles")
    client.remember("Ana Reis lives in Ghent.", occurred_at="2023-01-01", scope="dates")
    show("scope=dates")
    add(page, "Ana Reis lives in Porto.", {"When it was said": "2020-03-01", "Scope": "dates "})
    expect(toast(page)).to_contain_text("A later memory replaced it on 1 Jan 2023, so it is kept as history")
    follow(page, "Open it")
    expect(page.get_by_role("dialog")).to_contain_text("Holds from1 Mar 2020")
    page.keyboard.press("Escape")
    add(page, f"The deploy token is ghp_{'a1B2' * 9}")
    expect(toast(page)).to_contain_text("1 secret was redacted, so it reads “The deploy token is [REDACTED")
    expect(page.get_by_label("Scope").get_by_role("option")).to_have_text(["All scopes", "dates"])
    add(page, NOTES[0], {"Scope": "port"})
    expect(toast(page)).to_contain_text("It is in the scope “port”.")


def test_a_write_whose_reply_is_lost_is_sent_again_and_done_once(page, show, client, errors):
    show("tab=categories")
    page.route("**/v1/categories", lambda route: route.fetch() and route.abort(), times=1)
    press(page, "Add a category")
    page.keyboard.type("Harbour")
    page.get_by_label("What belongs in it").fill("Piers")
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert [each.name for each in client.categories()] == ["Harbour"]
    assert "ERR_FAILED" in errors.pop()


def test_a_search_is_paged_to_its_end_and_stays_in_the_deleted_view(page, show, client):
    parcels = [f"Weigh parcel ZK{n}." for n in range(105)]
    for start in range(0, 105, 35):
        client.create_handoff("Weighing.", session=str(start), next=parcels[start : start + 35])
    gone = [client.remember(each).memory.id for each in ("The parcel van is red.", NOTES[0])]
    for each in gone:
        client.forget(each)
    client.wait()
    show("q=parcel")
    seen = []
    for number in range(1, 6):
        expect(page.get_by_role("navigation", name="Pages")).to_contain_text(f"Page {number}")
        expect(texts(page).first).to_be_visible()
        seen += texts(page).all_inner_texts()
        page.get_by_role("button", name="Next").click(force=True)
    assert sorted(seen) == sorted(each.text for each in client.memories()) and len(seen) > 100
    page.get_by_label("State").select_option("Deleted")
    expect(texts(page)).to_have_text(["The parcel van is red."])
    search(page, "BLUE crane")
    expect(texts(page)).to_have_text([NOTES[0]])
    expect(page.get_by_label("State")).to_have_value("deleted")


def test_an_error_names_a_memory_by_its_text(page, show, client, errors):
    ids = [client.remember(each).memory.id for each in NOTES[:2]]
    show()
    expect(texts(page)).to_have_count(2)
    for box in page.get_by_role("checkbox").all():
        box.check()
    client.forget(ids[0])
    press(page, "Merge")
    press(page.get_by_role("dialog"), "Merge")
    expect(page.get_by_role("alert")).to_have_text(f'The memory "{NOTES[0]}" has been deleted. Restore it first.')
    show("id=0123456789abcdef")
    expect(page.get_by_role("alert")).to_contain_text("no such record")
    expect(page.get_by_role("alert")).not_to_contain_text("0123")
    assert [re.search(r"\d{3}", errors.pop())[0] for _ in range(2)] == ["404", "422"]


def test_a_read_only_key_is_told_so_before_any_form(page, show, service, client, owner):
    client.create_category("Harbour", "Piers and cranes")
    id = client.remember(NOTES[0]).memory.id
    with Client(service.url, service.new_key(owner=owner, read_only=True)) as reader:
        for place, names in {"": "Add|Delete", "tab=categories": "Add|Edit", f"id={id}": "Edit|Delete"}.items():
            show(place, reader)
            expect(page.get_by_text("This key is read-only")).to_be_visible()
            buttons = (page.get_by_role("dialog") if id in place else page).get_by_role
            expect(buttons("button", name=re.compile(names), disabled=True)).to_have_count(2)


@pytest.mark.parametrize("limits", [{"scopes": ["port"]}, {"scopes": ["port", "yard"], "scope_required": True}])
def test_a_limited_key_is_offered_only_its_scopes(page, show, service, limits):
    with service.client(**limits) as limited:
        show("", limited)
        expect(page.get_by_label("Scope").get_by_role("option")).to_have_text(limits["scopes"])
        press(page, "Add")
        form = page.get_by_role("dialog")
        expect(form.locator("[name=scope] option")).to_have_text(limits["scopes"])
        form.get_by_label("Text").fill(NOTES[0])
        press(form, "Remember")
        expect(texts(page)).to_have_text([NOTES[0]])
