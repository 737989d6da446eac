"""How soon the memory page shows its list and its map of a large scope. docs/benchmarks.md has the method."""

import argparse
import json
import shutil
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

from instance import running
from playwright.sync_api import sync_playwright
from scaling import fill, statements

SHOWN = {"memories": "a.text", "map": ".canvas[aria-busy=false] canvas"}


def multiplied(export: Path, times: int) -> None:
    """Repeat each memory under new ids, a day earlier each time. The copies share their entities."""
    lines = export.read_text("utf-8").splitlines()[:-1]
    originals = [json.loads(line)["memory"] for line in lines if line.startswith('{"memory"')]
    ids = {each["id"] for each in originals}
    for n in range(1, times):
        for memory in originals:
            links = [each for each in memory.get("links", []) if each["to"] not in ids]
            id = f"{memory['id']}-{n}"
            at = (datetime.fromisoformat(memory["first_recorded_at"]) - timedelta(days=n)).isoformat()
            copy = {"id": id, "parent": id, "first_recorded_at": at, "links": links, "facts": []}
            lines.append(json.dumps({"memory": memory | copy}))
    export.write_text("\n".join([*lines, json.dumps({"end": {"lines": len(lines) + 1}})]), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=50_000)
    records, quick = parser.parse_args().records, {"judge": "none", "embedder": "none"}
    with tempfile.TemporaryDirectory() as data, sync_playwright() as playwright:
        with running(data, **quick) as (client, _):
            fill(client, "large", statements()[:500])
            client.export_to(file := Path(data, "export.jsonl"))
            multiplied(file, -(-records // client.status().records))
            client.import_from(file)
            print(f"{client.wait().records:,} records")
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser")
        )
        with running(data, **quick) as (client, _):
            time.sleep(15)
            for visit in range(3):
                for view, shown in SHOWN.items():
                    page, ticket = browser.new_page(), client.ticket()
                    began = time.perf_counter()
                    page.goto(f"{client.url}/memory#view={view}&scope=large&ticket={ticket}", wait_until="commit")
                    page.wait_for_function("shown => document.querySelector(shown)", arg=shown)
                    print(f"visit {visit + 1}, {view}: {time.perf_counter() - began:.2f} s", flush=True)
                    page.close()


if __name__ == "__main__":
    main()
