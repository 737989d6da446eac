"""The time to add a memory to a large scope, and to search it meanwhile. docs/benchmarks.md has the method."""

import argparse
import random
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from itertools import cycle, takewhile
from pathlib import Path
from statistics import quantiles

from instance import resident_gib, running

STATEMENTS = Path(__file__).parents[1] / "training" / "judge"


def timed(call: Callable[[str], object], texts: Iterable[str]) -> str:
    milliseconds = []
    for text in texts:
        start = time.perf_counter()
        call(text)
        milliseconds.append(1000 * (time.perf_counter() - start))
    percentiles = quantiles(milliseconds, n=100)
    return f"p50 {percentiles[49]:.0f} ms, p95 {percentiles[94]:.0f} ms, over {len(milliseconds)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=10_000)
    options = parser.parse_args()
    lines = [line for path in sorted(STATEMENTS.rglob("*.t[sx][vt]")) for line in path.read_text("utf-8").splitlines()]
    texts = list(dict.fromkeys(text for line in lines for text in line.split("\t")[-2:]))
    random.Random(0).shuffle(texts)
    fresh, stored = texts[:400], texts[400:]
    stored += [f"{text} (See note {n}.)" for n, text in enumerate(stored)]
    del stored[options.size :]
    with tempfile.TemporaryDirectory() as data:
        # Judging every one would only make the set-up slow.
        with running(data, judge="none") as (client, _):
            for first in range(0, len(stored), 1000):
                client.remember_many(stored[first : first + 1000])
                client.wait()
        with running(data) as (client, service):
            timed(client.remember, fresh[:100])
            timed(client.search, fresh[:200])
            print(f"{client.wait().records} memories; search alone: {timed(client.search, fresh[200:])}")
            print(f"add: {timed(client.remember, fresh[100:300])}")
            writer = threading.Thread(target=timed, args=(client.remember, fresh[300:]))
            writer.start()
            meanwhile = takewhile(lambda _: writer.is_alive(), cycle(stored))
            print(f"search while adding: {timed(client.search, meanwhile)}; resident: {resident_gib(service):.1f} GiB")


if __name__ == "__main__":
    main()
