"""Train the judge's screen on the judge's pairs: python -m training.judge.train_screen"""

from random import Random

from everwas.models.claims import ClaimInContext
from everwas_pipelines.claims.reader import joined
from everwas_vectors.trained.judge import MARKS
from everwas_vectors.trained.network import GRANITE, SCREEN
from training.encoder import Encoder, Example, option_parser, train
from training.judge.labelled import LABELS, Pair
from training.judge.train import draw_pairs, draw_story_pairs, example, loss_of


def main() -> None:
    options = option_parser(__doc__, SCREEN, epochs=2, rate=1.3e-4).parse_args()
    encoder = Encoder(MARKS, len(LABELS), first_only=True)

    def draw_epoch(random: Random) -> list[Example]:
        told = [
            pair if random.random() < 0.55 else Pair(pair.label, *(_misread(text, random) for text in pair[1:]))
            for pair in draw_story_pairs(random)
        ]
        return [example(pair, GRANITE, encoder.tokenize) for pair in [*told, *draw_pairs(random)]]

    train(encoder, draw_epoch, loss_of, options, batch_size=32)


def _misread(claim: ClaimInContext, random: Random) -> str:
    """At first the screen sees no context, so it must pass on a claim that has borrowed the wrong words, or none."""
    words = claim.before.split()
    if claim.words == claim or not words or random.random() < 0.6:
        return str(claim)
    start = random.randrange(len(words))
    lead = " ".join(words[start : start + 2]).strip(".,?!") if random.random() < 0.6 else ""
    return joined(lead, "^", claim.words)


if __name__ == "__main__":
    main()
