"""Makes the README's picture: the memory page's map of the example data. It needs chromium on PATH."""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from everwas_services import demo

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "benchmarks"))

from instance import running  # noqa: E402


def main() -> None:
    with running() as (client, _), sync_playwright() as playwright:
        demo.load_and_ask(client)
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser")
        )
        page = browser.new_page(viewport={"width": 1360, "height": 780}, color_scheme="dark", reduced_motion="reduce")
        page.goto(f"{client.url}/memory#view=map&scope={demo.SCOPE}&ticket={client.ticket()}")
        page.get_by_role("button", name="Gangway", exact=True).click()
        page.wait_for_timeout(2000)
        page.screenshot(path=ROOT / "docs/memory-page.png")


if __name__ == "__main__":
    main()
