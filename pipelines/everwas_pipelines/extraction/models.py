"""The one module that touches spaCy. Results are copied out, so that its vocabulary can forget each batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import spacy
from spacy.tokens import Doc

from everwas.errors import Unavailable
from everwas_pipelines.extraction.sentences import Sentence

_BATCH = 32
_LONGEST_WORD = 40
_ENDINGS = {
    "noun": (("s", ""), ("es", ""), ("ies", "y"), ("men", "man")),
    "verb": (("s", ""), ("es", ""), ("ies", "y"), ("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", "")),
    "adj": (("er", ""), ("er", "e"), ("est", ""), ("est", "e")),
    "adv": (),
}


@dataclass(slots=True, eq=False)
class Node:
    """A word in a dependency tree."""

    index: int
    lower: str
    tag: str
    dep: str
    head: "Node | None" = field(default=None, repr=False)
    children: list["Node"] = field(default_factory=list, repr=False)

    def find(self, *deps: str) -> list["Node"]:
        return [child for child in self.children if child.dep in deps]


class Model:
    """One language's spaCy pipeline, run a component at a time."""

    def __init__(self, folder: Path) -> None:
        try:
            self._nlp = spacy.load(folder, exclude=["attribute_ruler", "morphologizer", "senter"])
        except (OSError, ValueError) as error:
            raise Unavailable(
                f"The spaCy model in {folder} cannot be loaded ({error}). Delete it to fetch it again."
            ) from error
        self._lemmas: dict[str, frozenset[str]] = {}
        self._irregular: dict[str, dict[str, list[str]]] = {}
        if lookups := getattr(self._nlp.get_pipe("lemmatizer"), "lookups", None):
            self._lemmas = {part: frozenset(lookups.get_table("lemma_index")[part]) for part in _ENDINGS}
            self._irregular = {part: lookups.get_table("lemma_exc").get(part, {}) for part in _ENDINGS}

    def lemmas(self, word: str, part: str) -> list[str]:
        """What a lower-case English word may be a form of, as a `noun`, `verb`, `adj` or `adv`."""
        stems = [word, *(word[: -len(old)] + new for old, new in _ENDINGS[part] if word.endswith(old))]
        return [*self._irregular[part].get(word, ()), *(stem for stem in stems if stem in self._lemmas[part])]

    def parts_of_speech(self, word: str) -> set[str]:
        """What the English dictionary lists a lower-case word as. Empty for most names."""
        return {part for part in self._lemmas if self.lemmas(word, part)}

    def has_seen(self, word: str) -> bool:
        """Whether the word was in the model's training text."""
        return word in self._nlp.vocab.strings

    def annotate(self, sentences: Sequence[Sentence], *components: str) -> None:
        """Write tags and named-entity labels onto the sentences' words."""
        texts = [[word.text.strip("`[]") or word.text for word in sentence.words] for sentence in sentences]
        with self._nlp.memory_zone():
            for sentence, doc in zip(sentences, self._run(texts, components), strict=True):
                for word, token in zip(sentence.words, doc, strict=True):
                    word.tag, word.label, word.begins = token.tag_, token.ent_type_, token.ent_iob_ == "B"

    def parse(self, texts: Sequence[Sequence[str]]) -> list[list[Node]]:
        """Parse each list of words as one sentence."""
        with self._nlp.memory_zone():
            return [_tree(doc) for doc in self._run(texts, ("tok2vec", "tagger", "parser"))]

    def _run(self, texts: Sequence[Sequence[str]], components: Sequence[str]) -> Iterator[Doc]:
        docs = (
            Doc(
                self._nlp.vocab,
                words=[word[:_LONGEST_WORD].replace("’", "'") for word in words],
                sent_starts=[index == 0 for index in range(len(words))],
            )
            for words in texts
        )
        for name in components:
            docs = self._nlp.get_pipe(name).pipe(docs, batch_size=_BATCH)  # type: ignore[attr-defined]
        return docs


def _tree(doc: Doc) -> list[Node]:
    nodes = [Node(token.i, token.lower_, token.tag_, token.dep_) for token in doc]
    for node, token in zip(nodes, doc, strict=True):
        if token.head.i != token.i:
            node.head = nodes[token.head.i]
            nodes[token.head.i].children.append(node)
    return nodes
