"""Print how the reader, the judge and their rules do on labelled pairs: python -m training.judge.evaluate"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

from everwas import Judge
from everwas.models.claims import LASTING, Claim, ClaimReader, Context, Utterance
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
                judged = list(judge_pairs(read_pairs(path), reader, judge))
            counts = Counter((pair.label, relation) for pair, relation in judged)
            totals = Counter(pair.label for pair, _ in judged)
            cells = (
                f"{sum(counts[label, relation] for relation in found) / max(totals[label], 1):.1%} of {totals[label]}"
                for label, found in MEASURES.values()
            )
            print(f"{path.stem:20}" + "".join(f"{cell:>16}" for cell in cells))
            for pair, relation in judged:
                if options.mistakes and relation != pair.label:
                    print(f"  {pair.label} as {relation}: {pair.older} | {pair.newer}")


def judge_pairs(pairs: Sequence[Pair], reader: ClaimReader, judge: Judge) -> Iterator[tuple[Pair, str]]:
    """The verdict on each pair. A text is judged whole, with the labels of its first claim."""
    texts = list({text for pair in pairs for text in (pair.older, pair.newer)})
    readings = reader.read([Utterance(text, "memory") for text in texts])
    said = {text: _said(claim)._replace(text=text) for text, (claim, *_) in zip(texts, readings, strict=True)}
    verdicts = decide_verdicts([(said[pair.older], said[pair.newer]) for pair in pairs], judge)
    return zip(pairs, (each.relation for each in verdicts), strict=True)


def judge_story(earlier: Labelled, later: Labelled, reader: ClaimReader, judge: Judge) -> Iterator[tuple[Pair, str]]:
    """Read two turns a month apart. Give the gravest verdict on what is found of each lasting claim of the earlier."""
    found = reader.read([earlier.utterance, later.utterance])
    older, newer = ([each for each in claims if each.standing in LASTING] for claims in found)
    for wanted in (each for each in earlier.claims if each.labels["standing"] in LASTING):
        changes = wanted.fact not in ("", "0")
        pairs = [
            (
                _told(one, earlier, datetime(2026, 3, 4, tzinfo=UTC)),
                _told(other, later, datetime(2026, 4, 8, tzinfo=UTC)),
            )
            for one, other in product(older, newer)
            if _has_middle_of(wanted, one) or (changes and _has_middle_of(one, wanted))
        ]
        verdicts = zip(pairs, (each.relation for each in decide_verdicts(pairs, judge)), strict=True)
        relations = {relation: (one.text, other.text) for (one, other), relation in verdicts}
        gravest = next((each for each in ("replaces", "duplicate", "conflict") if each in relations), "coexists")
        texts = relations.get(gravest, (earlier.standalone(wanted), "(nothing is found)"))
        if wanted.fact == "0" and gravest == "duplicate":
            gravest = "coexists"
        yield Pair("replaces" if changes else "coexists", *texts), gravest


def _has_middle_of(one: Claim | Marked, other: Claim | Marked) -> bool:
    return one.start <= (other.start + other.end) / 2 < one.end


def _said(claim: Claim) -> Assertion:
    return Assertion(claim.text, "user", claim.standing, claim.topic, claim.subject, claim.name)


def _told(claim: Claim, turn: Labelled, time: datetime) -> Assertion:
    text = turn.utterance.text
    return _said(claim)._replace(time=time, context=Context(text[: claim.start], text[claim.start : claim.end]))


if __name__ == "__main__":
    main()
