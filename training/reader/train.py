"""Train the reader on texts/, public/ and the stories: python -m training.reader.train CLONES"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from random import Random
from typing import NamedTuple

import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from everwas.models.claims import LASTING
from everwas_pipelines.claims import heads
from everwas_pipelines.claims.heads import COLUMNS, CONTEXT_TOKENS, LABELS
from everwas_pipelines.claims.reader import windows
from everwas_pipelines.text.sentences import sentence_spans
from everwas_vectors.trained.network import GRANITE, READER
from training.encoder import Encoder, Example, option_parser, train
from training.reader.labelled import HERE, STORIES, Labelled, Marked, read_texts

IGNORED = -100
TOKEN_HEADS = {"claimed": 2.0, "name": 1.0, "after_outside": 2.0, "after_inside": 4.0}
CLAIM_HEADS = {"standing": 1.0, "topic": 0.5, "subject": 0.4, "kind": 0.3, "sign": 1.0}
"""With their weights in the loss."""
POINTER_WEIGHT = 0.3


class Target(NamedTuple):
    tokens: torch.Tensor
    """A label for each token and each of the token heads."""
    claims: list[tuple[int, int, list[int]]]
    """Each claim's tokens, and a label for each of the claim heads."""
    borrowings: list[tuple[int, int, int, int]]
    """A claim's tokens, and those that it borrows."""


def main() -> None:
    parser = option_parser(__doc__, READER, epochs=6, rate=3e-4)
    parser.add_argument("clones", type=Path, help="the folder with the public conversations that README.md lists")
    options = parser.parse_args()
    encoder = Encoder(heads.MARKS, heads.WIDTH)
    paths = sorted([*HERE.glob("texts/*.txt"), *HERE.glob("public/*.labels"), *STORIES.glob("*.txt")])
    texts = [each for path in paths for each in read_texts(path, options.clones)]

    def draw_epoch(random: Random) -> list[Example]:
        varied = [variation for text in texts for variation in variations(text, random)]
        varied += side_by_side(varied, random)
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


def side_by_side(texts: Sequence[Labelled], random: Random) -> list[Labelled]:
    """Some short sentences in pairs, so that the labels of one do not rub off on the next."""
    short = [each for each in texts if _is_one_claim(each)]
    random.shuffle(short)
    short.sort(key=lambda each: each.utterance.role)
    pairs = []
    for one, other in zip(short[::2], short[1::2], strict=False):
        text = one.utterance.text + " "
        claim = other.claims[0]
        claims = [*one.claims, claim._replace(start=len(text) + claim.start, end=len(text) + claim.end)]
        names = [*one.names, *((len(text) + start, len(text) + end) for start, end in other.names)]
        pairs.append(Labelled(replace(one.utterance, text=text + other.utterance.text), claims, names, []))
    return pairs


def _is_one_claim(text: Labelled) -> bool:
    spans = [(each.start, each.end + 1) for each in text.claims if not each.labels["sign"]]
    return spans == [(0, len(text.utterance.text))] and text.utterance.text[-1] in ".?!"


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

    spans = [tokens(claim.start, claim.end) for claim in text.claims]
    labels = _token_labels(text, spans, tokens, len(ids))
    claims = [
        (span, [LABELS[head].index(claim.labels[head]) for head in CLAIM_HEADS])
        for span, claim in zip(spans, text.claims, strict=True)
    ]
    borrowings = [
        (span.start, span.stop, tokens(*borrowed).start, tokens(*borrowed).stop)
        for span, claim in zip(spans, text.claims, strict=True)
        if (borrowed := text.borrowed_by(claim)) and borrowed[1] <= claim.start
    ]

    context = encoder.tokenize(utterance.before)[0][-CONTEXT_TOKENS:]
    for start, end in windows(utterance.text, offsets):
        shift = len(context) + 2 - start
        padded = torch.nn.functional.pad(labels[start:end], (0, 0, len(context) + 2, 1), value=IGNORED)
        within = [(max(span.start, start), min(span.stop, end), each) for span, each in claims]
        target = Target(
            padded,
            [(first + shift, stop + shift, each) for first, stop, each in within if first < stop],
            [tuple(at + shift for at in each) for each in borrowings if start <= min(each) and max(each) <= end],
        )
        window = ids[start:end]
        yield Example(GRANITE.join(context, window), heads.input_marks(context, window, utterance.role), target)
        context = ids[:CONTEXT_TOKENS]


def _token_labels(
    text: Labelled, spans: Sequence[slice], tokens: Callable[[int, int], slice], length: int
) -> torch.Tensor:
    """A column for each token head. One that supposes something is taught only where that is so."""
    tags = torch.full((length,), heads.OUTSIDE)
    for span in spans:
        tags[span] = heads.INSIDE
        tags[span][:1] = heads.BEGINS
    claimed = tags != heads.OUTSIDE
    after_inside = torch.cat([torch.tensor([False]), claimed])[:-1]
    columns = {head: torch.full((length,), IGNORED) for head in TOKEN_HEADS}
    columns |= {"claimed": claimed.long(), "name": torch.zeros(length, dtype=torch.long)}
    columns["after_inside"][after_inside] = tags[after_inside]
    for sentence in starmap(tokens, sentence_spans(text.utterance.text, lines=True)):
        if claimed[sentence].any():
            columns["after_outside"][sentence] = tags.masked_fill(after_inside, IGNORED)[sentence]
    for name in text.names:
        columns["name"][tokens(*name)] = 1
    return torch.stack(list(columns.values()), dim=1)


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
    pointers = [_pointer_loss(scores[row], *each) for row, one in enumerate(batch) for each in one.target.borrowings]
    return loss + POINTER_WEIGHT * sum(pointers) / max(len(pointers), 2)


def _pointer_loss(scores: torch.Tensor, first: int, stop: int, borrowed: int, borrowed_stop: int) -> torch.Tensor:
    query = scores[first:stop, COLUMNS["query"]].mean(dim=0)
    places = torch.stack([scores[:first, COLUMNS[head]] @ query for head in heads.POINTER])
    return cross_entropy(places, torch.tensor([borrowed, borrowed_stop - 1]).clamp(max=first - 1))


if __name__ == "__main__":
    main()
