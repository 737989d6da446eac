"""Print how the reader, the judge and their rules do on labelled pairs: python -m training.judge.evaluate"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from everwas import Judge
from everwas.models.claims import ClaimReader, Utterance
from everwas_pipelines.claims.reader import TrainedReader
from everwas_pipelines.verdicts import Assertion, decide_verdicts
from everwas_vectors.trained.judge import TrainedJudge
from everwas_vectors.trained.network import DEBERTA, GRANITE, JUDGE, READER, SCREEN, Network
from training.judge.labelled import HERE, Pair, read_pairs

MEASURES = {
    "retired": ("replaces", ["replaces"]),
    "harmed": ("coexists", ["replaces", "duplicate"]),
    "swallowed": ("replaces", ["duplicate"]),
    "duplicates": ("duplicate", ["duplicate"]),
    "conflicts": ("coexists", ["conflict"]),
}
"""Each is the share of the pairs with a label that get one of these verdicts."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=sorted(HERE.glob("held-out/*")))
    parser.add_argument("--screen", type=Path, default=SCREEN)
    parser.add_argument("--judge", type=Path, default=JUDGE)
    parser.add_argument("--mistakes", action="store_true", help="list the pairs that were judged wrongly")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        reader = TrainedReader(Network(READER, GRANITE, Path(cache)))
        judge = TrainedJudge(
            Network(options.screen, GRANITE, Path(cache)), Network(options.judge, DEBERTA, Path(cache))
        )
        print(f"{'':20}" + "".join(f"{measure:>16}" for measure in MEASURES))
        for path in options.files:
            pairs = read_pairs(path)
            judged = list(zip(pairs, judge_pairs(pairs, reader, judge), strict=True))
            counts = Counter((pair.label, relation) for pair, relation in judged)
            totals = Counter(pair.label for pair in pairs)
            cells = (
                f"{sum(counts[label, relation] for relation in found) / max(totals[label], 1):.1%} of {totals[label]}"
                for label, found in MEASURES.values()
            )
            print(f"{path.stem:20}" + "".join(f"{cell:>16}" for cell in cells))
            for pair, relation in judged:
                if options.mistakes and relation != pair.label:
                    print(f"  {pair.label} as {relation}: {pair.older} | {pair.newer}")


def judge_pairs(pairs: Sequence[Pair], reader: ClaimReader, judge: Judge) -> list[str]:
    """The verdict on each pair. A text is judged whole, with the labels of its first claim."""
    texts = list({text for pair in pairs for text in (pair.older, pair.newer)})
    readings = reader.read([Utterance(text, "memory") for text in texts])
    said = {
        text: Assertion(text, "user", claim.standing, claim.topic, claim.subject, claim.name)
        for text, (claim, *_) in zip(texts, readings, strict=True)
    }
    return [each.relation for each in decide_verdicts([(said[pair.older], said[pair.newer]) for pair in pairs], judge)]


if __name__ == "__main__":
    main()
