"""Train the judge on pairs/, sets/ and the stories: python -m training.judge.train"""

import re
from collections.abc import Iterator, Sequence
from random import Random

import torch

from everwas.models.claims import ClaimInContext, Context
from everwas_pipelines.verdicts import as_first_person
from everwas_vectors.trained.judge import Tokenize, encode_pair
from everwas_vectors.trained.network import DEBERTA, JUDGE, Base
from training.encoder import Example, option_parser, train
from training.judge.deberta import Deberta
from training.judge.labelled import HERE, LABELS, RETOLD, Pair, read_blocks, story_pairs
from training.reader.labelled import STORIES

_DIGITS = re.compile(r"\b\d{3,5}\b")
_VERB = re.compile(
    r"(?<= )(?:(?:run|use|live|work|start|listen|point|cost|take|meet|keep|store)s?|has|have|is|are)(?= )"
)


def main() -> None:
    options = option_parser(__doc__, JUDGE, epochs=1, rate=4e-4).parse_args()
    network = Deberta()

    def draw_epoch(random: Random) -> list[Example]:
        told = list(draw_story_pairs(random))
        openings = [pair.older.before for pair in told if pair.older.before and pair.older.before[-1] in ".?!"]
        pairs = [pair if random.random() < 0.85 else without_context(pair) for pair in told]
        pairs += [pair if random.random() < 0.9 else _after(openings, pair, random) for pair in draw_pairs(random)]
        return [example(pair, DEBERTA, network.tokenize) for pair in pairs]

    train(network, draw_epoch, loss_of, options, batch_size=16)


def example(pair: Pair, base: Base, tokenize: Tokenize) -> Example:
    first, second, marks = encode_pair(pair.older, pair.newer, tokenize)
    allowed = [pair.label == label or (pair.label == RETOLD and label != "replaces") for label in LABELS]
    return Example(base.join(first, second), marks, allowed)


def draw_story_pairs(random: Random) -> Iterator[Pair]:
    """The stories' pairs, and some across stories, where only the context may tell two things apart."""
    for path in sorted(STORIES.glob("*.txt")):
        pairs = list(story_pairs(path))
        yield from pairs
        changes = [pair for pair in pairs if pair.label == "replaces"]
        for _ in range(len(changes) // 4):
            one, other = random.sample(changes, 2)
            if one.older.before != other.older.before:
                yield Pair("coexists", one.older, other.newer)


def without_context(pair: Pair) -> Pair:
    return Pair(pair.label, str(pair.older), str(pair.newer))


def _after(openings: Sequence[str], pair: Pair, random: Random) -> Pair:
    """The pair as if each had been said after something that has nothing to do with it."""
    return Pair(pair.label, *(ClaimInContext(text, Context(random.choice(openings), text)) for text in pair[1:]))


def draw_pairs(random: Random) -> Iterator[Pair]:
    """The pairs of one epoch, apart from the stories'."""
    paths = sorted([*HERE.glob("pairs/*.tsv"), *HERE.glob("sets/*.sets")])
    blocks = [block for path in paths for block in read_blocks(path)]
    pairs = [pair for block in blocks for pair in variations(block, random)]
    # Most candidates have nothing to do with each other.
    for _ in range(len(pairs) // 25):
        one, other = (random.choice(block) for block in random.sample(blocks, 2))
        pairs.append(Pair("coexists", one.older, other.newer))
    for label, *texts in pairs:
        yield Pair(label, *(_roughen(_other_person(text, random), random) for text in texts))


def variations(block: Sequence[Pair], random: Random) -> Iterator[Pair]:
    """A block's pairs in forms that keep their labels. Each epoch draws new ones."""
    if len({pair.older for pair in block}) > 1:
        yield from (Pair(pair.label, *random.sample(pair[1:], 2)) for pair in random.sample(block, 2))
        return
    wordings = [block[0].older, *(pair.newer for pair in block if pair.label == "duplicate")]
    for label, older, newer in block:
        if label == "duplicate":
            yield Pair(label, *random.sample((older, newer), 2))
        elif label == "replaces" and _only_a_value_differs(older, newer):
            older, newer = random.sample((older, _neighbouring(older, newer, random)), 2)
            yield Pair(label, older, _VERB.sub(r"now \g<0>", newer, count=1) if random.random() < 0.4 else newer)
        else:
            yield Pair(label, random.choice(wordings) if random.random() < 0.6 else older, newer)
    if random.random() < 0.01:
        yield Pair("duplicate", wordings[0], wordings[0])


def loss_of(scores: torch.Tensor, batch: Sequence[Example]) -> torch.Tensor:
    allowed = torch.tensor([each.target for each in batch])
    return -scores[:, 0].log_softmax(-1).masked_fill(~allowed, -torch.inf).logsumexp(-1).mean()


def _only_a_value_differs(older: str, newer: str) -> bool:
    one = older.split()
    other = newer.split()
    if len(one) != len(other) or one[0] != other[0]:
        return False
    changed = [word for words in zip(one, other, strict=True) if words[0] != words[1] for word in words]
    return len(changed) == 2 and all(word[0].isupper() or re.search(r"\d", word) for word in changed)


def _neighbouring(older: str, newer: str, random: Random) -> str:
    """Half the time, the newer text with its number only one above the older's."""
    old, new = (_DIGITS.findall(text) for text in (older, newer))
    if len(old) == len(new) == 1 and old != new and random.random() < 0.5:
        return _DIGITS.sub(str(int(old[0]) + 1), newer)
    return newer


def _other_person(text: str, random: Random) -> str:
    """Now and then "I" for "the user" or the reverse, as roughly as `decide_verdicts` puts it for a name."""
    if text.startswith("The user") and not text.startswith("The users") and random.random() < 0.25:
        return as_first_person(text, "The user")
    if random.random() < 0.04:
        return re.sub(r"^[Mm]y ", "The user's ", re.sub(r"^I ", "The user ", text))
    return text


def _roughen(text: str, random: Random) -> str:
    """A memory is a sentence, and a claim often only a clause, so neither form may tell the label."""
    text = text.removesuffix(".").removesuffix("。")
    if random.random() < 0.5:
        text = text[0].upper() + text[1:] + ("。" if text[-1] > "\u3000" else "." * text[-1].isalnum())
    return text.lower() if random.random() < 0.04 else text


if __name__ == "__main__":
    main()
