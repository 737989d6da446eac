"""The profile on the page."""

from playwright.sync_api import expect

from browsing import follow, press, toast


def test_a_line_shows_its_source_and_is_corrected_ended_or_deleted(page, show, client):
    client.add_messages("monday", [{"role": "user", "content": "Hello there! I am allergic to walnuts."}])
    client.remember("I live in Tartu. I work as a nurse.")
    client.wait()

    def line(words):
        return page.get_by_role("main").get_by_role("listitem").filter(has_text=words)

    show("view=profile")
    follow(line("walnuts"), "a turn")
    expect(page.get_by_role("dialog")).to_contain_text("Hello there!")
    press(page, "Close")
    follow(line("walnuts"), "monday")
    expect(page.get_by_role("dialog", name="monday")).to_contain_text("Hello there!")
    page.go_back()

    press(line("walnuts"), "Correct")
    page.get_by_label("Text").fill("I am allergic to hazelnuts.")
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_have_count(0)
    press(line("hazelnuts"), "Delete")
    expect(line("nuts")).to_have_count(0)

    press(line("Tartu"), "End")
    expect(line("Tartu")).to_have_count(0)
    expect(line("nurse")).to_have_count(1)
    press(toast(page), "Undo")
    press(line("Tartu"), "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("I work as a nurse.")
    press(page, "Delete all of it")
    expect(page.get_by_text("Nothing is known of")).to_be_visible()
