"""Print how the reader does on labelled texts, for each file: python -m training.reader.evaluate"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from everwas.models.claims import LASTING, Claim
from everwas_pipelines.claims.reader import TrainedReader
from everwas_vectors.trained.network import GRANITE, READER, Network
from training.reader.labelled import HERE, Labelled, Marked, read_texts

LABELS = ("standing", "topic", "subject")
WHOLE = 0.8
"""A claim that has less of a labelled one is clipped."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=sorted(HERE.glob("held-out/*.txt")))
    parser.add_argument("--clones", type=Path, default=Path(), help="the folder with the public conversations")
    parser.add_argument("--weights", type=Path, default=READER)
    parser.add_argument("--mistakes", action="store_true", help="list the lasting claims that are missed or invented")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        reader = TrainedReader(Network(options.weights, GRANITE, Path(cache)))
        print(f"{'':20}{'claims':>8}{'found':>8}{'right':>8}{'whole':>8}" + "".join(f"{label:>10}" for label in LABELS))
        for path in options.files:
            texts = list(read_texts(path, options.clones))
            counts: Counter[str] = Counter()
            for text, claims in zip(texts, reader.read([text.utterance for text in texts]), strict=True):
                counts += compare(text, claims, show=options.mistakes)
            found = counts["found"] / counts["labelled"]
            right = "".join(f"{counts[each] / counts['kept']:8.0%}" for each in ("right", "whole"))
            shares = "".join(f"{counts[label] / counts['found']:10.0%}" for label in LABELS)
            print(f"{path.stem:20}{counts['labelled']:8}{found:8.0%}{right}{shares}")


def compare(text: Labelled, claims: Sequence[Claim], *, show: bool) -> Counter[str]:
    """Count the lasting claims. One is found, or right, if the other side's lasting claims cover most of it."""
    labelled = [each for each in text.claims if each.labels["standing"] in LASTING]
    kept = [each for each in claims if each.standing in LASTING]
    counts = Counter(labelled=len(labelled), kept=len(kept))
    for wanted in labelled:
        if _is_covered(wanted, kept):
            nearest = max(kept, key=lambda each: _shared(wanted, each))
            counts.update(["found", *(label for label in LABELS if getattr(nearest, label) == wanted.labels[label])])
        elif show:
            print(f"  missed {text.utterance.text[wanted.start : wanted.end]!r} in {text.utterance.text!r}")
    for claim in kept:
        if _is_covered(claim, labelled):
            counts["right"] += 1
            counts["whole"] += any(_shared(claim, each) > WHOLE * (each.end - each.start) for each in labelled)
        elif show:
            print(f"  invented {claim.text!r} in {text.utterance.text!r}")
    return counts


def _is_covered(span: Marked | Claim, others: Sequence[Marked | Claim]) -> bool:
    return sum(_shared(span, other) for other in others) > (span.end - span.start) / 2


def _shared(one: Marked | Claim, other: Marked | Claim) -> int:
    return max(0, min(one.end, other.end) - max(one.start, other.start))


if __name__ == "__main__":
    main()
