"""From Markdown to sentences of tagged and parsed words. This is the one module that touches spaCy."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import spacy
from markdown_it import MarkdownIt
from markdown_it.token import Token
from spacy.tokens import Doc

from everwas.errors import Unavailable
from everwas_pipelines.text.sentences import sentence_starts

# Reduce Markdown to its runs of prose. Inline code, wiki links and emphasis keep their marks.


_MARKDOWN = MarkdownIt("commonmark", {"maxNesting": 12}).enable(["table", "strikethrough"])
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\xad\u200b\u202a-\u202e\ufeff\ud800-\udfff]")
_CODE_LIKE = re.compile(r"[={}$>]|\w\(|^(?:import|from|pip) ", re.MULTILINE)
_TAG = re.compile(r"<[^<>]{0,500}>")
# markdown-it rescans a paragraph for each unclosed bracket or tag, so paragraphs are read in pieces.
_PIECE = 2000
_WRAPPED_LINE = 55
_BLOCKS = MarkdownIt("commonmark", {"maxNesting": 20}).enable("table").disable("inline")


def paragraphs(text: str) -> Iterator[str]:
    """Yield paragraphs, headings, list items and table cells. Code blocks are left out."""
    references: dict[str, object] = {}
    for block in _BLOCKS.parse(_UNPRINTABLE.sub("", text), references):
        if block.type == "html_block":
            source = _TAG.sub("\n", block.content)
        elif block.type == "inline" or (block.type == "code_block" and not _CODE_LIKE.search(block.content)):
            source = block.content
        else:
            continue
        for piece in _pieces(source):
            for inline in _MARKDOWN.parseInline(piece, references):
                yield from _lines(_plain(inline.children or ()))


def _pieces(source: str) -> Iterator[str]:
    start = 0
    while len(source) - start > _PIECE:
        stop = start + _PIECE
        end = next((at + 1 for gap in (". ", "\n", " ") if (at := source.rfind(gap, start, stop)) > start), stop)
        yield source[start:end]
        start = end
    yield source[start:]


def _plain(tokens: Sequence[Token]) -> str:
    parts = []
    struck = 0
    for token in tokens:
        struck += (token.type == "s_open") - (token.type == "s_close")
        if struck:
            continue
        if token.type in ("text", "text_special"):
            parts.append(token.content)
        elif token.type == "code_inline":
            parts.append(f"`{token.content.replace('`', '')}`")
        elif token.type in ("em_open", "em_close"):
            parts.append("*")
        elif token.type in ("softbreak", "hardbreak") or token.content.startswith("<br"):
            parts.append("\n")
    return "".join(parts)


def _lines(paragraph: str) -> Iterator[str]:
    """Join wrapped lines. A short line is more often a statement of its own, as in chats and notes."""
    run: list[str] = []
    for line in filter(None, map(str.strip, paragraph.split("\n"))):
        if run and len(run[-1]) < _WRAPPED_LINE and not _continues(run[-1], line):
            yield " ".join(run)
            run = []
        run.append(line)
    if run:
        yield " ".join(run)


def _continues(line: str, following: str) -> bool:
    first = following.split(maxsplit=1)[0].rstrip(",.")
    return line.endswith(",") or (first.isalpha() and first.islower())


# Cut prose into sentences and words.
#
# spaCy's tokenizer splits `billing-api` and `src/auth`, and slows down badly on long runs of punctuation.


_ABBREVIATIONS = (
    "Mr|Mrs|Ms|Dr|Prof|St|Mt|Ft|Jr|Sr|Gen|Col|Lt|Capt|Sgt|Rev|Hon|Sen|Gov|Inc|Ltd|Co|Corp|Bros|Vol|Nr|Hr|Fr"
    "|vs|ca|bzw|geb|gest|vgl|ggf|approx|Jan(?=. \\d)|Feb|Aug|Sept|Oct|Nov|Dec|No(?=. \\d)"
)
# Combining marks, which Indic scripts write their vowels with, are not word characters to `re`.
_PART = r"[\w\u0300-\u036f\u0900-\u0963\u0980-\u0dff]"
_CLITIC = r"['’](?i:s|m|d|re|ve|ll)\b"
_WORD = re.compile(
    rf"""
    (?P<opaque>\[REDACTED:[^\]\s]{{0,60}}\]
    | (?:https?://|www\.)\S{{0,2000}}[\w/]
    | \w[\w.+-]{{0,63}}@\w[\w.-]*\w)
    | (?P<code>`[^`]{{1,300}}`)
    | (?P<link>\[\[[^\[\]]{{1,200}}\]\])
    | (?:{_ABBREVIATIONS})\. | [zd]\.\s[Bh]\. | (?:[^\W\d_]\.){{2,6}}(?!\w)
    | (?:[A-HJ-ZÉÖ]|[bcdvz])\.(?=\s)
    | [A-Za-z]{{2,6}}(?=(?i:n['’]t)\b) | (?i:n['’]t)\b | (?<=[\w`\].]){_CLITIC}
    | \d{{1,3}}(?:,\d{{3}})+\b
    | (?:(?<![\w.])[.@/](?=[A-Za-z]))?{_PART}+(?:(?:[-./&]|::|(?!{_CLITIC})['’]){_PART}+)*
      (?:\+\+\d*|\#(?!\w))?
    | \S
    """,
    re.VERBOSE,
)
_LONGEST = 150


@dataclass(slots=True)
class Word:
    """A word or a punctuation mark, with what the models made of it."""

    text: str
    start: int
    kind: str = ""
    """`code`, `link` (a wiki link), `opaque` (an address or a redacted secret), or empty."""
    tag: str = ""
    label: str = ""
    """The named-entity label."""
    begins: bool = False
    """Whether a named entity starts here."""
    lower: str = field(init=False)

    def __post_init__(self) -> None:
        self.lower = self.text.lower().replace("’", "'")

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def capitalised(self) -> bool:
        return not self.kind and self.text[0].isupper()


@dataclass(slots=True)
class Mention:
    """The words from `start` up to `end` name an entity."""

    start: int
    end: int
    name: str
    type: str = "concept"
    sure: bool = False
    """Whether the type rests on more than the model's guess about a word that it never saw."""
    genitive: bool = False
    """Whether a German "s" was taken off the name, as in "Orens Chefin"."""


@dataclass(slots=True)
class Sentence:
    """Words, whose offsets point into their paragraph."""

    paragraph: str
    words: list[Word]
    mentions: list[Mention] = field(default_factory=list)

    @property
    def text(self) -> str:
        return self.between(0, len(self.words))

    def between(self, start: int, end: int) -> str:
        return " ".join(self.paragraph[self.words[start].start : self.words[end - 1].end].split())

    def at(self, index: int) -> str:
        """The word at `index` in lower case, or an empty string beyond either end."""
        return self.words[index].lower if 0 <= index < len(self.words) else ""


def tokenise(text: str) -> list[Word]:
    """The words and punctuation marks of plain text."""
    return [Word(match[0], match.start(), match.lastgroup or "") for match in _WORD.finditer(text)]


def read_sentences(text: str) -> Iterator[Sentence]:
    """Yield the sentences of Markdown, with their words. One that runs on is cut."""
    for paragraph in paragraphs(unicodedata.normalize("NFC", text)):
        starts = set(sentence_starts(paragraph))
        words: list[Word] = []
        for word in tokenise(paragraph):
            if words and (word.start in starts or len(words) >= _LONGEST):
                yield Sentence(paragraph, words)
                words = []
            words.append(word)
        if words:
            yield Sentence(paragraph, words)


# The one module that touches spaCy. Results are copied out, so that its vocabulary can forget each batch.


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
                    word.tag = token.tag_
                    word.label = token.ent_type_
                    word.begins = token.ent_iob_ == "B"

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
