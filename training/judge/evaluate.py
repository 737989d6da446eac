"""Print how the judge and its guards do on labelled pairs (.tsv), or on memories that are all true at once (.txt)."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from everwas_vectors.judge.model import SHIPPED_ADAPTER, TrainedJudge
from labelled import HERE, Pair, read_pairs

from everwas import Judge
from everwas_pipelines.verdicts import AuthoredText, decide_verdicts
from everwas_vectors.embedders.onnx import OnnxEmbedder

NEIGHBOURS = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files",
        nargs="*",
        type=Path,
        default=[*sorted(HERE.glob("held-out*.tsv")), *sorted(HERE.glob("unrelated*.txt"))],
    )
    parser.add_argument("--adapter", type=Path, default=SHIPPED_ADAPTER)
    parser.add_argument("--mistakes", action="store_true", help="list the pairs that were judged wrongly")
    options = parser.parse_args()
    judge = TrainedJudge(weights=options.adapter)
    for path in options.files:
        unrelated = path.suffix == ".txt"
        pairs = nearest_pairs(path) if unrelated else read_pairs(path)
        judged = list(zip(pairs, judge_pairs(pairs, judge), strict=True))
        print(f"{path.name}: {len(pairs)} pairs")
        if unrelated:
            report_unrelated(judged)
        else:
            report_labelled(judged)
        for pair, relation in judged:
            if options.mistakes and relation != pair.label:
                print(f"    {pair.label} as {relation}: {pair.older} | {pair.newer}")


def judge_pairs(pairs: list[Pair], judge: Judge) -> list[str]:
    """What the judge and its guards make of each pair."""
    statements = [(AuthoredText(pair.older, "user"), AuthoredText(pair.newer, "user")) for pair in pairs]
    embedder = OnnxEmbedder()
    verdicts = decide_verdicts(statements, judge, lambda *texts: float(np.dot(*embedder.embed(texts))))
    return [verdict.relation for verdict in verdicts]


def nearest_pairs(path: Path) -> list[Pair]:
    """Each memory as the newer one, with each of its nearest in the whole list."""
    texts = [line for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]
    vectors = np.array(OnnxEmbedder().embed(texts))
    cosines = vectors @ vectors.T
    np.fill_diagonal(cosines, -np.inf)
    nearest = np.argsort(-cosines)[:, : min(NEIGHBOURS, len(texts) - 1)]
    return [Pair("coexists", texts[index], text) for text, row in zip(texts, nearest, strict=True) for index in row]


def report_labelled(judged: list[tuple[Pair, str]]) -> None:
    counts = Counter((pair.label, relation) for pair, relation in judged)
    for title, label, found in (
        ("updates retired", "replaces", ["replaces"]),
        ("true facts retired or merged", "coexists", ["replaces", "duplicate"]),
        ("updates taken for duplicates", "replaces", ["duplicate"]),
        ("duplicates caught", "duplicate", ["duplicate"]),
        ("updates reported as conflicts", "replaces", ["conflict"]),
        ("true facts reported as conflicts", "coexists", ["conflict"]),
        ("duplicates reported as conflicts", "duplicate", ["conflict"]),
    ):
        total = sum(pair.label == label for pair, _ in judged)
        print_share(title, sum(counts[label, relation] for relation in found), total)
    print_share("all conflicts", sum(relation == "conflict" for _, relation in judged), len(judged))


def report_unrelated(judged: list[tuple[Pair, str]]) -> None:
    memories = len({pair.newer for pair, _ in judged})
    for title, found in (("memories retired", "replaces"), ("memories merged", "duplicate")):
        print_share(title, len({pair.older for pair, relation in judged if relation == found}), memories)
    print_share("all conflicts", sum(relation == "conflict" for _, relation in judged), len(judged))


def print_share(title: str, count: int, total: int) -> None:
    if total:
        print(f"  {title:34}{count / total:7.1%}  {count}/{total}")


if __name__ == "__main__":
    main()
