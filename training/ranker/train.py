"""Fits the weights in everwas_services/recall/weights.json. docs/benchmarks.md says which sets were used.

It learns from every other haystack of each set, or every other question if there is only one, and reports both halves.
"""

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from everwas.models.search import SearchInput
from everwas_pipelines import question_sets
from everwas_services.app import wire
from everwas_services.cli.evaluation import store_haystack
from everwas_services.local.neo4j import SupervisedNeo4j
from everwas_services.search import scoring as fitted
from everwas_services.search.pipeline import Searched
from everwas_services.search.scoring import best_first
from everwas_services.settings import load_settings

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))

from instance import running

SHRINKAGE = 6.0
SET_SIZE = 700
"""The questions of a smaller set count for somewhat more."""


class Example(NamedTuple):
    set: str
    learned_from: bool
    scope: str
    question: question_sets.Question


def examples(file: Path) -> Iterator[Example]:
    name, haystacks = file.name.split(".")[0], list(question_sets.read_haystacks(file))
    for number, haystack in enumerate(haystacks):
        for n, question in enumerate(each for each in haystack.questions if each.gold):
            yield Example(name, (number if haystacks[1:] else n) % 2 == 0, f"{name}{number}", question)


def fit(lists: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Each list has its candidates' signals, and a weight for each gold one. Each of those is to beat all the rest."""
    signals = np.concatenate([each - each.mean(axis=0) for each, _ in lists])
    gold, spread = np.concatenate([each for _, each in lists]), signals.std(axis=0) + 1e-6
    owner = np.repeat(np.arange(len(lists)), [len(each) for _, each in lists])
    signals /= spread

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = np.exp(np.clip(signals @ weights, -60, 60))
        rivals = np.bincount(owner, odds * (gold == 0))[owner]
        chance = odds / (odds + rivals)
        slope = gold * (chance - 1) + (gold == 0) * odds * np.bincount(owner, gold / (odds + rivals))[owner]
        return SHRINKAGE * weights @ weights - gold @ np.log(chance), 2 * SHRINKAGE * weights + slope @ signals

    return minimize(loss, np.zeros(len(spread)), jac=True, method="L-BFGS-B").x / spread


def train(asked: list[Example], search: Callable[[Example], Searched]) -> None:
    lists, names = defaultdict(list), {}
    learning = [each for each in asked if each.learned_from]
    for example in learning:
        size, gold = sum(each.set == example.set for each in learning), set(example.question.gold)
        _, ranking, admitted = search(example)
        best = best_first(ranking.scores)[0]
        for model, signals in ranking.signals.items():
            records, names[model] = admitted([best, *signals]), list(next(iter(signals.values())))
            # A source counts once, however many chunks it has.
            firsts = {records[id].source_id: id for id in reversed([best, *signals])}
            weight = (SET_SIZE / size) ** 0.25 / len(gold)
            marks = np.array([weight * (id in map(firsts.get, gold)) for id in signals])
            lists[model].append((np.array([list(each.values()) for each in signals.values()], dtype=float), marks))
    for model, each in lists.items():
        fitted.WEIGHTS[model] = dict(zip(names[model], fit(each).round(3).tolist(), strict=True))
    Path(fitted.__file__).with_name("weights.json").write_text(json.dumps(fitted.WEIGHTS, indent=2) + "\n")


def report(asked: list[Example], search: Callable[[Example], Searched]) -> None:
    shares = defaultdict(list)
    for example in asked:
        sources, gold = (
            list(dict.fromkeys(hit.source_id for hit in search(example).reply.hits)),
            set(example.question.gold),
        )
        for k in (5, 10):
            shares[example.set, k, example.learned_from].append(len(gold.intersection(sources[:k])) / len(gold))
    for (name, k, learned_from), each in sorted(shares.items()):
        print(f"{name}, {'learned from' if learned_from else 'held out'}: recall@{k} {fmean(each):.3f} of {len(each)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="as for `everwas eval`")
    parser.add_argument("--data", required=True, help="a data folder of its own, in which the sets are kept")
    options = parser.parse_args()
    with running(options.data, distil_after="0") as (client, _):
        for file in options.files:
            for number, haystack in enumerate(question_sets.read_haystacks(file)):
                if client.wait(scope := f"{file.name.split('.')[0]}{number}").records < haystack.size * 0.99:
                    store_haystack(client, scope, haystack)
    settings = load_settings(data=options.data, distil_after=0)
    with ExitStack() as stack:
        services = wire(
            settings, SupervisedNeo4j(settings, "", stack).connect, stack, admin_key="unused", holder="training"
        )
        tenant = services.keys.tenant((settings.data / "local.key").read_text().strip())

        def search(example: Example) -> Searched:
            about = {"query": example.question.text, "asked_at": example.question.asked_at, "scope": example.scope}
            return services.search.searched(tenant, SearchInput(**about, limit=20, format="index"), is_use=False)

        asked = [each for file in options.files for each in examples(file)]
        train(asked, search)
        report(asked, search)


if __name__ == "__main__":
    main()
