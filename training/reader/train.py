"""Train the reader on texts/*.txt: python -m training.reader.train"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from everwas.models.claims import LASTING
from everwas_pipelines.claims import heads
from everwas_pipelines.claims.heads import COLUMNS, CONTEXT_TOKENS, LABELS
from everwas_pipelines.claims.reader import windows
from everwas_vectors.trained.network import GRANITE, READER
from training.encoder import Encoder, Example, parse_options, train
from training.reader.labelled import HERE, Labelled, Marked, read_texts

IGNORED = -100
TOKEN_HEADS = {"span": 3.0, "name": 1.0, "borrowed": 2.0}
CLAIM_HEADS = {"standing": 1.0, "topic": 0.4, "subject": 0.4, "kind": 0.3, "sign": 0.5}
"""With their weights in the loss."""


class Target(NamedTuple):
    tokens: torch.Tensor
    """A label for each token and each of the token heads."""
    claims: list[tuple[int, int, list[int]]]
    """Each claim's tokens, and a label for each of the claim heads."""


def main() -> None:
    options = parse_options(__doc__, READER, epochs=6, rate=3e-4)
    encoder = Encoder(heads.MARKS, heads.WIDTH)
    texts = [each for path in sorted((HERE / "texts").glob("*.txt")) for each in read_texts(path)]

    def draw_epoch(random: Random) -> list[Example]:
        varied = (variation for text in texts for variation in variations(text, random))
        return [example for text in varied for example in examples(text, encoder)]

    train(encoder, draw_epoch, loss_of, options, batch_size=16)


def variations(text: Labelled, random: Random) -> Iterator[Labelled]:
    """Forms of a text that keep its labels. Each epoch draws new ones."""
    utterance = text.utterance
    if utterance.role == "assistant" and not text.claims and random.random() < 0.5:
        return
    if random.random() < 0.08 and len(utterance.text.lower()) == len(utterance.text):
        utterance = replace(utterance, text=utterance.text.lower())
    if random.random() < 0.1:
        utterance = replace(utterance, text=utterance.text.rstrip(".。"))
    # Without the turn before, only a text with claims of its own is sure to mean the same.
    if text.claims and all(each.labels["sign"] != "?" for each in text.claims) and random.random() < 0.4:
        utterance = replace(utterance, before="")
    # What is stored on purpose could as well have been said.
    if utterance.role == "memory" and _all_last(text.claims) and random.random() < 0.25:
        utterance = replace(utterance, role="user")
    yield text._replace(utterance=utterance)

    alone = [each for each in text.claims if not each.labels["sign"] and each.labels["standing"] in LASTING]
    if utterance.role == "user" and alone and random.random() < 0.25:
        yield _on_its_own(text, random.choice(alone), random)


def _all_last(claims: Sequence[Marked]) -> bool:
    return all(each.labels["standing"] in LASTING and each.labels["subject"] != "user" for each in claims)


def _on_its_own(text: Labelled, claim: Marked, random: Random) -> Labelled:
    """One claim of a turn as a whole memory, or as a whole turn."""
    words = text.utterance.text[claim.start : claim.end]
    sentence = words[0].upper()[0] + words[1:] + ("." if words.isascii() else "")
    utterance = replace(text.utterance, text=sentence, role=random.choice(("memory", "user")), before="")
    names = [(start - claim.start, end - claim.start) for start, end in text.names if claim.start <= start < claim.end]
    return Labelled(utterance, [Marked(0, len(words), claim.labels)], names, [])


def examples(text: Labelled, encoder: Encoder) -> Iterator[Example]:
    """An example for each window, as `TrainedReader` would show it."""
    utterance = text.utterance
    ids, offsets = encoder.tokenize(utterance.text)
    starts = [start for start, _ in offsets]
    ends = [end for _, end in offsets]

    def tokens(start: int, end: int) -> slice:
        return slice(bisect_right(ends, start), bisect_left(starts, end))

    labels = torch.zeros(len(ids), len(TOKEN_HEADS), dtype=torch.long)
    claims = []
    for claim in text.claims:
        span = tokens(claim.start, claim.end)
        labels[span, 0] = heads.INSIDE
        labels[span, 0][:1] = heads.BEGINS
        claims.append((span, [LABELS[head].index(claim.labels[head]) for head in CLAIM_HEADS]))
    for name in text.names:
        labels[tokens(*name), 1] = 1
    for borrowed in text.borrowed:
        labels[tokens(*borrowed), 2] = 1
    # Which words would be borrowed matters only where some are, so the head learns to always name some.
    if not text.borrowed:
        labels[:, 2] = IGNORED

    context = encoder.tokenize(utterance.before)[0][-CONTEXT_TOKENS:]
    for start, end in windows(utterance.text, offsets):
        shift = len(context) + 2 - start
        padded = torch.nn.functional.pad(labels[start:end], (0, 0, len(context) + 2, 1), value=IGNORED)
        within = [(max(span.start, start), min(span.stop, end), each) for span, each in claims]
        target = Target(padded, [(first + shift, stop + shift, each) for first, stop, each in within if first < stop])
        window = ids[start:end]
        yield Example(GRANITE.join(context, window), heads.input_marks(context, window, utterance.role), target)
        context = ids[:CONTEXT_TOKENS]


def loss_of(scores: torch.Tensor, batch: Sequence[Example]) -> torch.Tensor:
    labels = pad_sequence([each.target.tokens for each in batch], batch_first=True, padding_value=IGNORED).flatten(0, 1)
    flat = scores.flatten(0, 1)
    loss = torch.zeros(())
    for column, (head, weight) in enumerate(TOKEN_HEADS.items()):
        if (labels[:, column] != IGNORED).any():
            loss += weight * cross_entropy(flat[:, COLUMNS[head]], labels[:, column])
    claims = [(row, *claim) for row, each in enumerate(batch) for claim in each.target.claims]
    if claims:
        pooling = torch.zeros(len(claims), *scores.shape[:2])
        for number, (row, first, stop, _) in enumerate(claims):
            pooling[number, row, first:stop] = 1 / (stop - first)
        means = pooling.flatten(1) @ flat
        wanted = torch.tensor([claim[-1] for claim in claims])
        for column, (head, weight) in enumerate(CLAIM_HEADS.items()):
            loss += weight * cross_entropy(means[:, COLUMNS[head]], wanted[:, column], label_smoothing=0.02)
    return loss


if __name__ == "__main__":
    main()
