"""Print how the reader, the judge and their rules do on labelled pairs: python -m training.judge.evaluate"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

from everwas import Judge
from everwas.models.claims import LASTING, Claim, ClaimReader, Utterance
from everwas_pipelines.claims.reader import TrainedReader
from everwas_pipelines.verdicts import Assertion, decide_verdicts
from everwas_vectors.trained.judge import TrainedJudge
from everwas_vectors.trained.network import DEBERTA, GRANITE, JUDGE, READER, SCREEN, Network
from training.judge.labelled import HERE, Pair, read_pairs, read_stories
from training.reader.labelled import STORIES, Labelled, Marked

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
    held_out = sorted([*HERE.glob("held-out/*"), *STORIES.glob("held-out/*")])
    parser.add_argument("files", nargs="*", type=Path, default=held_out)
    parser.add_argument("--reader", type=Path, default=READER)
    parser.add_argument("--screen", type=Path, default=SCREEN)
    parser.add_argument("--judge", type=Path, default=JUDGE)
    parser.add_argument("--mistakes", action="store_true", help="list the pairs that were judged wrongly")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        reader = TrainedReader(Network(options.reader, GRANITE, Path(cache)))
        judge = TrainedJudge(
            Network(options.screen, GRANITE, Path(cache)), Network(options.judge, DEBERTA, Path(cache))
        )
        print(f"{'':20}" + "".join(f"{measure:>16}" for measure in MEASURES))
        for path in options.files:
            if path.suffix == ".txt":
                judged = [each for story in read_stories(path) for each in judge_story(*story, reader, judge)]
            else:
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
    said = {text: _said(claim)._replace(text=text) for text, (claim, *_) in zip(texts, readings, strict=True)}
    return [each.relation for each in decide_verdicts([(said[pair.older], said[pair.newer]) for pair in pairs], judge)]


def judge_story(earlier: Labelled, later: Labelled, reader: ClaimReader, judge: Judge) -> Iterator[tuple[Pair, str]]:
    """Read two turns a month apart. Give the gravest verdict on what is found of each lasting claim of the earlier."""
    found = reader.read([earlier.utterance, later.utterance])
    older, newer = ([each for each in claims if each.standing in LASTING] for claims in found)
    for wanted in (each for each in earlier.claims if each.labels["standing"] in LASTING):
        pairs = [
            (_said(one, datetime(2026, 3, 4, tzinfo=UTC)), _said(other, datetime(2026, 4, 8, tzinfo=UTC)))
            for one, other in product(older, newer)
            if wanted.start <= (one.start + one.end) / 2 < wanted.end or (wanted.fact and _holds(one, wanted))
        ]
        verdicts = zip(pairs, (each.relation for each in decide_verdicts(pairs, judge)), strict=True)
        relations = {relation: (one.text, other.text) for (one, other), relation in verdicts}
        gravest = next((each for each in ("replaces", "duplicate", "conflict") if each in relations), "coexists")
        texts = relations.get(gravest, (earlier.standalone(wanted), "(nothing is found)"))
        yield Pair("replaces" if wanted.fact else "coexists", *texts), gravest


def _holds(found: Claim, wanted: Marked) -> bool:
    return found.start <= (wanted.start + wanted.end) / 2 < found.end


def _said(claim: Claim, time: datetime | None = None) -> Assertion:
    return Assertion(claim.text, "user", claim.standing, claim.topic, claim.subject, claim.name, time)


if __name__ == "__main__":
    main()
