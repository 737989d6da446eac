"""Two shapes of use: many documents in one scope, and many small scopes. docs/benchmarks.md has the method."""

import argparse
import random
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from instance import resident_gib, running
from scaling import statements

from everwas import Client
from everwas_services.cli.evaluation import percentile

TEXTS = statements()


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def latency(name: str, times: Iterable[float]) -> None:
    p50, p95 = (1000 * percentile(taken, share) for taken in [list(times)] for share in (0.5, 0.95))
    print(f"{name}: p50 {p50:.0f} ms, p95 {p95:.0f} ms", flush=True)


def search(client: Client, scope: str, n: int) -> float:
    return seconds(lambda: client.search(" ".join(TEXTS[n].split()[:8]), scope=scope))


def documents(client: Client, count: int) -> None:
    pick, ingested = random.Random(0), threading.Event()
    written = [
        {"source_id": str(n), "title": f"Note {n}", "text": " ".join(pick.sample(TEXTS, 2))} for n in range(count)
    ]

    def ingest() -> None:
        for start in range(0, count, 100):
            client.add_documents(written[start : start + 100], scope="notes")
        client.wait("notes")

    def chat(n: int) -> None:
        client.add_messages("chat", [{"role": "user", "content": TEXTS[n]}], scope="live")
        client.wait("live")

    def meanwhile() -> None:
        searches, turns = [], []
        while not ingested.wait(2):
            searches.append(search(client, "notes", len(turns)))
            turns.append(seconds(lambda: chat(len(turns))))
        latency("a search during it", searches)
        latency("a chat turn until it is searchable, during it", turns)

    with ThreadPoolExecutor() as pool:
        live = pool.submit(meanwhile)
        print(f"first ingest: {seconds(ingest):.0f} s", flush=True)
        ingested.set()
        live.result()
    print(f"unchanged re-run: {seconds(ingest):.1f} s")
    latency("search", [search(client, "notes", n) for n in range(300)][100:])


def scopes(client: Client, count: int) -> None:
    def fill(n: int) -> None:
        client.add_messages("chat", [{"role": "user", "content": TEXTS[n % len(TEXTS)]}], scope=f"user-{n}")

    with ThreadPoolExecutor(3) as pool:
        print(f"filling: {seconds(lambda: [*pool.map(fill, range(count)), client.wait()]):.0f} s", flush=True)
    latency("search", [search(client, f"user-{n % count}", n) for n in range(300)][100:])
    for name, job in {
        "decay": client.decay,
        "consolidate": client.consolidate,
        "expire": lambda: client.expire(30),
    }.items():
        print(f"{name}, over all scopes: {seconds(job):.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=["documents", "scopes"])
    parser.add_argument("--count", type=int, default=20_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as data:
        with running(data) as (client, service):
            {"documents": documents, "scopes": scopes}[options.shape](client, options.count)
            records = client.status().records
            print(f"{records:,} records; {resident_gib(service):.1f} GiB resident")
        for name, folder in {"graph": "neo4j/data/databases", "vectors": "vectors"}.items():
            used = sum(512 * each.stat().st_blocks for each in Path(data, folder).rglob("*"))
            print(f"{name}: {used / records:,.0f} bytes a record on disk")


if __name__ == "__main__":
    main()
