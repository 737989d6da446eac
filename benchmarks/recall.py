"""Recall, speed and memory on labelled questions. docs/benchmarks.md has the method and the file's layout."""

import argparse
import time
from pathlib import Path
from statistics import fmean, quantiles

from instance import load, read_haystacks, resident_gib, running


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--k", type=int, default=10, help="how many distinct sources count")
    parser.add_argument("--first", type=int, help="use only this many haystacks")
    parser.add_argument("--among", type=Path, help="add this file's first haystack's documents to every scope")
    options = parser.parse_args()
    added = {"documents": read_haystacks(options.among)[0]["documents"]} if options.among else {}
    recalls: dict[int, list[float]] = {1: [], 0: []}
    milliseconds, items, loading = [], 0, 0.0
    with running() as (client, service):
        for scope, haystack in enumerate(read_haystacks(options.file)[: options.first]):
            loading -= time.perf_counter()
            items += load(client, str(scope), added | haystack)
            loading += time.perf_counter()
            for question in haystack["questions"]:
                for hops, shares in recalls.items():
                    start = time.perf_counter()
                    reply = client.search(
                        question["text"], scope=str(scope), limit=20, hops=hops, asked_at=question.get("asked_at")
                    )
                    if hops:
                        milliseconds.append(1000 * (time.perf_counter() - start))
                    sources = list(dict.fromkeys(hit.source_id for hit in reply.hits))[: options.k]
                    shares.append(fmean(gold in sources for gold in set(question["gold"])))
        resident = resident_gib(service)
    percentiles = quantiles(milliseconds, n=100)
    print(f"recall@{options.k}: {fmean(recalls[1]):.3f}, and {fmean(recalls[0]):.3f} with no hops")
    print(f"search: p50 {percentiles[49]:.0f} ms, p95 {percentiles[94]:.0f} ms, over {len(milliseconds)} questions")
    print(f"stored and linked: {items / loading:.0f} a second; resident: {resident:.1f} GiB")


if __name__ == "__main__":
    main()
