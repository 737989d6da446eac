"""Everwas beside mem0, plain dense search and plain BM25, on the same data. docs/benchmarks.md has the method."""

import argparse
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure
from systems import SYSTEMS

from everwas_pipelines import question_sets
from everwas_services.cli.evaluation import percentile


class Row(NamedTuple):
    system: str
    recall: float
    p50: float
    p95: float
    stored: float


def table(rows: list[Row], k: int) -> str:
    lines = [f"| System | Recall@{k} | Search p50 | p95 | Stored a second |", "|---|---|---|---|---|"]
    lines += [f"| {r.system} | {r.recall:.3f} | {r.p50:.1f} ms | {r.p95:.1f} ms | {r.stored:,.0f} |" for r in rows]
    return "\n".join(lines) + "\n"


def chart(rows: list[Row], k: int, path: Path) -> None:
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for row in rows:
        axes.scatter(row.p50, row.recall, s=70, color="#0f766e" if row.system == "Everwas" else "#94a3b8")
        axes.annotate(row.system, (row.p50, row.recall), xytext=(0, 8), textcoords="offset points", ha="center")
    axes.set(xscale="log", xlabel="Median search, in milliseconds", ylabel=f"Recall@{k}")
    axes.margins(0.15)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="as for `everwas eval`")
    parser.add_argument("--k", type=int, default=10, help="how many distinct sources count")
    parser.add_argument("--first", type=int, help="use only this many haystacks")
    parser.add_argument("--only", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--out", type=Path, default=Path("comparison"), help="writes OUT.md and OUT.svg")
    options = parser.parse_args()
    haystacks, rows = list(islice(question_sets.read_haystacks(options.file), options.first)), []
    golds = [set(question.gold) for each in haystacks for question in each.questions]
    for name in options.only:
        storing, answers = SYSTEMS[name](haystacks)
        firsts = [list(dict.fromkeys(found))[: options.k] for _, found in answers]
        recall = fmean(
            len(gold.intersection(first)) / len(gold) for gold, first in zip(golds, firsts, strict=True) if gold
        )
        p50, p95 = (percentile([taken for taken, _ in answers], share) for share in (0.5, 0.95))
        rows.append(Row(name, recall, p50, p95, sum(each.size for each in haystacks) / storing))
    print(written := table(rows, options.k))
    options.out.with_suffix(".md").write_text(written)
    chart(rows, options.k, options.out.with_suffix(".svg"))


if __name__ == "__main__":
    main()
