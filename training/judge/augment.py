"""Variations of the training pairs that keep their labels. Each epoch draws new ones."""

import re
from collections.abc import Iterator, Mapping, Sequence
from random import Random

import numpy as np
from labelled import Pair

from everwas_pipelines.statements import is_first_person, name_author
from everwas_vectors.embedders.onnx import OnnxEmbedder

NAMES = ("Aiko", "Bram", "Carmen", "Dmitri", "Esi", "Felix", "Gita", "Hugo", "Imani", "Jan", "Kira", "Luis", "Maren")


def epoch_of(pairs: Sequence[Pair], unrelated: Sequence[Pair], random: Random) -> list[Pair]:
    """One epoch's pairs: variations of all the labelled ones, and a sample of the unrelated ones."""
    varied = [variation for pair in pairs for variation in _variations(pair, random)]
    varied += random.sample(unrelated, len(pairs) // 14)
    return [Pair(label, _roughen(older, random), _roughen(newer, random)) for label, older, newer in varied]


def near_unrelated_pairs(files: Mapping[str, Sequence[Pair]]) -> list[Pair]:
    """Each statement with the nearest from another file, unless the two could be about the same matter."""
    origin = {text: name for name, pairs in files.items() for pair in pairs for text in pair[1:]}
    texts = list(origin)
    origins = np.array(list(origin.values()))
    personal = np.array([is_first_person(text) or bool(re.search(r"(?i)user|nutzer", text)) for text in texts])
    vectors = np.array(OnnxEmbedder().embed(texts), dtype=np.float32)
    unrelated = []
    for index, text in enumerate(texts):
        cosines = np.where((origins == origins[index]) | (personal & personal[index]), -1, vectors @ vectors[index])
        if cosines.max() < 0.55:
            unrelated.append(Pair("coexists", text, texts[cosines.argmax()]))
    return unrelated


def _variations(pair: Pair, random: Random) -> Iterator[Pair]:
    label, older, newer = pair
    backwards = Pair(label, newer, older)
    if label == "duplicate":
        yield from (pair, backwards) if random.random() < 0.5 else (random.choice((pair, backwards)),)
    elif label == "coexists":
        yield backwards if random.random() < 0.25 else pair
    else:
        yield backwards if _only_a_value_differs(older, newer) and random.random() < 0.5 else pair
    if random.random() < 0.01:
        yield Pair("duplicate", older, older)
    if is_first_person(older) and is_first_person(newer) and random.random() < 0.2:
        name, another = random.sample(NAMES, 2)
        yield Pair(label, name_author(older, name), name_author(newer, name))
        if label == "replaces":
            yield Pair("coexists", name_author(older, name), name_author(newer, another))


def _only_a_value_differs(older: str, newer: str) -> bool:
    one = older.split()
    other = newer.split()
    if len(one) != len(other) or one[0] != other[0]:
        return False
    changed = [word for words in zip(one, other, strict=True) if words[0] != words[1] for word in words]
    return len(changed) == 2 and all(word[0].isupper() or re.search(r"\d", word) for word in changed)


def _roughen(text: str, random: Random) -> str:
    """Now and then drop the full stop or the capitals, as people do."""
    if random.random() < 0.15:
        text = text.removesuffix(".")
    return text.lower() if random.random() < 0.04 else text
