"""Fits the weights in everwas_services/search/weights.json. docs/benchmarks.md says which sets were used.

It learns from every other haystack of each set, or every other question if there is only one, and reports both halves.
"""

import argparse
import json
import sys
from collections import Counter, defaultdict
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
from everwas_services.search import rankers
from everwas_services.search.pipeline import SearchResult
from everwas_services.search.retrieval import RecordLoader
from everwas_services.search.scoring import best_first
from everwas_services.settings import load_settings

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))

from instance import running

SHRINKAGE = 6.0
SET_SIZE = 700
"""The questions of a smaller set count for somewhat more."""


class Example(NamedTuple):
    """A question that has gold sources, and where to ask it."""

    set: str
    learned_from: bool
    scope: str
    question: question_sets.Question


Search = Callable[[Example], SearchResult]


def set_name(file: Path) -> str:
    return file.name.split(".")[0]


def read_examples(file: Path) -> Iterator[Example]:
    haystacks = list(question_sets.read_haystacks(file))
    for haystack_number, haystack in enumerate(haystacks):
        answerable = [question for question in haystack.questions if question.gold]
        for question_number, question in enumerate(answerable):
            number = haystack_number if len(haystacks) > 1 else question_number
            yield Example(set_name(file), number % 2 == 0, f"{set_name(file)}{haystack_number}", question)


def fit(lists: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The weights by which each gold candidate best beats all of its list that are not gold.

    A list has its candidates' features, and a label for each: a weight if it is gold, and otherwise 0.
    """
    features = np.concatenate([rows - rows.mean(axis=0) for rows, _ in lists])
    gold = np.concatenate([labels for _, labels in lists])
    list_of = np.repeat(np.arange(len(lists)), [len(labels) for _, labels in lists])
    deviations = features.std(axis=0) + 1e-6
    features /= deviations

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = np.exp(np.clip(features @ weights, -60, 60))
        rivals = np.bincount(list_of, odds * (gold == 0))[list_of]
        chance = odds / (odds + rivals)
        slope = gold * (chance - 1) + (gold == 0) * odds * np.bincount(list_of, gold / (odds + rivals))[list_of]
        loss = SHRINKAGE * weights @ weights - gold @ np.log(chance)
        return loss, 2 * SHRINKAGE * weights + slope @ features

    return minimize(loss_and_gradient, np.zeros(len(deviations)), jac=True, method="L-BFGS-B").x / deviations


def gold_labels(example: Example, result: SearchResult, ids: list[str], set_size: int) -> np.ndarray:
    """The label of each of these candidates. A gold source counts once, by its best record."""
    ranked = [best_first(result.ranking.scores)[0], *ids]
    records = RecordLoader(result.search).load(ranked)
    best_of_source = {records[id].source_id: id for id in reversed(ranked)}
    gold = set(example.question.gold)
    gold_ids = {best_of_source.get(source) for source in gold}
    weight = (SET_SIZE / set_size) ** 0.25 / len(gold)
    return np.array([weight * (id in gold_ids) for id in ids])


def train(examples: list[Example], search: Search) -> None:
    """Fit each model that the searches use, put its weights to use, and write them all to the weights' file."""
    set_sizes = Counter(example.set for example in examples)
    lists = defaultdict(list)
    feature_names = {}
    for example in examples:
        result = search(example)
        for model, features in result.ranking.features.items():
            feature_names[model] = list(next(iter(features.values())))
            rows = np.array([list(values.values()) for values in features.values()], dtype=float)
            lists[model].append((rows, gold_labels(example, result, list(features), set_sizes[example.set])))
    for model, model_lists in lists.items():
        rankers.WEIGHTS[model] = dict(zip(feature_names[model], fit(model_lists).round(3).tolist(), strict=True))
    rankers.WEIGHTS_FILE.write_text(json.dumps(rankers.WEIGHTS, indent=2) + "\n")


def report(examples: list[Example], search: Search) -> None:
    """Print recall for each half of each set."""
    recalls = defaultdict(list)
    for example in examples:
        sources = list(dict.fromkeys(hit.source_id for hit in search(example).reply.hits))
        gold = set(example.question.gold)
        for k in (5, 10):
            recalls[example.set, k, example.learned_from].append(len(gold.intersection(sources[:k])) / len(gold))
    for (name, k, learned_from), values in sorted(recalls.items()):
        half = "learned from" if learned_from else "held out"
        print(f"{name}, {half}: recall@{k} {fmean(values):.3f} of {len(values)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="as for `everwas eval`")
    parser.add_argument("--data", required=True, help="a data folder of its own, in which the sets are kept")
    options = parser.parse_args()
    with running(options.data, distil_after="0") as (client, _):
        for file in options.files:
            for number, haystack in enumerate(question_sets.read_haystacks(file)):
                scope = f"{set_name(file)}{number}"
                if client.wait(scope).records < haystack.size * 0.99:
                    store_haystack(client, scope, haystack)
    settings = load_settings(data=options.data, distil_after=0)
    with ExitStack() as stack:
        services = wire(
            settings, SupervisedNeo4j(settings, "", stack).connect, stack, admin_key="unused", holder="training"
        )
        tenant = services.keys.tenant((settings.data / "local.key").read_text().strip())

        def search(example: Example) -> SearchResult:
            question = example.question
            request = SearchInput(
                query=question.text, asked_at=question.asked_at, scope=example.scope, limit=20, format="index"
            )
            return services.search.run(tenant, request, count_use=False)

        examples = [example for file in options.files for example in read_examples(file)]
        train([example for example in examples if example.learned_from], search)
        report(examples, search)


if __name__ == "__main__":
    main()
