"""How exporting, importing and consolidating grow with a store. docs/benchmarks.md has the method."""

import argparse
import random
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import psutil
from instance import running

from everwas import Client

STATEMENTS = Path(__file__).parents[1] / "training" / "judge"
SMALL = 900


def lines() -> list[list[str]]:
    """Each has a pair of statements, or one."""
    files = sorted(STATEMENTS.rglob("*.t[sx][vt]"))
    return [line.split("\t")[-2:] for path in files for line in path.read_text("utf-8").splitlines()]


def in_pairs() -> list[str]:
    """Pairs are drawn whole, so that a small store has as large a share of overlapping memories as a large one."""
    random.Random(0).shuffle(drawn := lines())
    return list(dict.fromkeys(text for line in drawn for text in line))


def statements() -> list[str]:
    texts = list(dict.fromkeys(text for line in lines() for text in line))
    random.Random(0).shuffle(texts)
    return texts + [f"{text} (See note {n}.)" for n, text in enumerate(texts)]


def fill(client: Client, scope: str, texts: list[str]) -> None:
    for start in range(0, len(texts), 1000):
        client.remember_many(texts[start : start + 1000], scope=scope)
    client.wait()


def measured(service: psutil.Process, work: Callable[[], object]) -> tuple[float, float]:
    """Its seconds, and the most MiB that the service's own process held meanwhile. Neo4j's heap is fixed."""
    held, done = [service.memory_info().rss], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            held.append(service.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    began = time.perf_counter()
    work()
    done.set()
    return time.perf_counter() - began, max(held) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=SMALL)
    sizes, texts = [(small := parser.parse_args().small) // 10, small, 10 * small], in_pairs()
    if sizes[-1] > len(texts):
        parser.error(f"--small can be at most {len(texts) // 10}.")
    # Judging every one would only make the set-up slow.
    with tempfile.TemporaryDirectory() as data, running(data, judge="none") as (client, service):
        admin = Client(client.url, Path(data, "admin.key").read_text().strip())
        for size in sizes:
            fill(client, str(size), texts[:size])
        for size in sizes:
            scope, file = str(size), Path(data, f"{size}.jsonl")
            other = Client(client.url, admin.create_key(scope).key)
            jobs = {
                "export": lambda file=file, scope=scope: client.export_to(file, scope=scope),
                "consolidate": lambda scope=scope: client.consolidate(scope=scope),
                "import": lambda file=file, other=other: other.import_from(file),
            }
            for name, work in jobs.items():
                client.wait()
                seconds, peak = measured(service, work)
                # The smallest size only has the statements planned.
                if size >= small:
                    print(f"{size:6,} memories: {name:11} {seconds:6.1f} s, {peak:4.0f} MiB", flush=True)
            if size != sizes[-1]:
                other.wait()


if __name__ == "__main__":
    main()
