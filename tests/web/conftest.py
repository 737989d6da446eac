import pytest
from playwright.sync_api import expect

expect.set_options(timeout=30_000)


@pytest.fixture
def time_zone(page):
    """Moves the browser."""
    session = page.context.new_cdp_session(page)
    return lambda name: session.send("Emulation.setTimezoneOverride", {"timezoneId": name})


@pytest.fixture
def errors(page, service):
    """What the console reports, and any request to another host. A test must take out those that it expects."""
    seen = []
    page.on("console", lambda message: message.type in ("error", "warning") and seen.append(message.text))
    page.on("pageerror", lambda error: seen.append(str(error)))
    page.on("dialog", lambda dialog: seen.append("a script ran") or dialog.dismiss())
    page.on("request", lambda request: request.url.startswith(service.url) or seen.append(request.url))
    yield seen
    assert [each for each in seen if "willReadFrequently" not in each] == []


@pytest.fixture
def show(page, service, client, errors):
    """Opens a view, signed in as this client or as the test's own."""

    def show(place="", client=client):
        page.goto("about:blank")
        page.goto(f"{service.url}/memory#ticket={client.ticket()}&{place}")
        expect(page.get_by_role("navigation", name="Views")).to_be_visible()

    return show
