"""Train the judge's screen on the judge's pairs: python -m training.judge.train_screen"""

from random import Random

from everwas_vectors.trained.judge import MARKS, encode_pair
from everwas_vectors.trained.network import GRANITE, SCREEN
from training.encoder import Encoder, Example, option_parser, train
from training.judge.labelled import LABELS
from training.judge.train import draw_pairs, loss_of


def main() -> None:
    options = option_parser(__doc__, SCREEN, epochs=2, rate=1.3e-4).parse_args()
    encoder = Encoder(MARKS, len(LABELS), first_only=True)

    def draw_epoch(random: Random) -> list[Example]:
        examples = []
        for label, older, newer in draw_pairs(random):
            first, second, marks = encode_pair(older, newer, encoder.tokenize)
            examples.append(Example(GRANITE.join(first, second), marks, LABELS.index(label)))
        return examples

    train(encoder, draw_epoch, loss_of, options, batch_size=32)


if __name__ == "__main__":
    main()
