"""Linear models that put the best hits of one type in a better order. `training/ranker` fits their weights.

The hits trade scores among themselves, so those of other types keep their places.
"""

import json
from collections.abc import Mapping
from importlib.resources import files
from operator import mul

from everwas_services.recall.ranking import Ranking

Signals = dict[str, float]

WEIGHTS: dict[str, Signals] = json.loads(files(__package__).joinpath("weights.json").read_bytes())


def reorder(ranking: Ranking, model: str, signals: Mapping[str, Signals]) -> None:
    """Every record has the same signals, in the same order."""
    weights = [WEIGHTS[model].get(name, 0) for name in next(iter(signals.values()))]
    fit = {id: sum(map(mul, weights, each.values())) for id, each in signals.items()}
    scores = sorted((ranking.scores[id] for id in signals), reverse=True)
    for id, score in zip(sorted(signals, key=lambda id: -fit[id]), scores, strict=True):
        if (before := ranking.scores[id]) and score != before:
            ranking.scores[id], ranking.factors[id] = score, ranking.factors.get(id, {}) | {model: score / before}
    ranking.signals[model] = signals
