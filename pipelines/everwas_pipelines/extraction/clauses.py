"""Read claims from English and German dependency trees."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from everwas.text import Language, word_set
from everwas_pipelines.extraction.lexicon import (
    GERMAN_FORMS,
    KINDS,
    MONTHS,
    NEVER_NAMES,
    OFFICES,
    PROFESSIONS,
    ROLES,
    VERBS,
    Relation,
    verb_relation,
)
from everwas_pipelines.extraction.parsing import Mention, Node, Sentence

# English verbs: their forms, and whether a clause asserts its verb, in which voice and tense.


NEGATIONS = word_set("not n't never no longer nor neither hardly rarely almost nearly barely instead once")
FORMER = word_set("former formerly previously originally ex late then")

_IRREGULAR = {
    **dict.fromkeys(["is", "are", "am", "was", "were", "been", "'s", "'m", "'re"], "be"),
    "born": "bear",
    "grew": "grow",
    "grown": "grow",
    "came": "come",
    "taught": "teach",
    "met": "meet",
    "led": "lead",
    "built": "build",
    "wrote": "write",
    "written": "write",
    "won": "win",
    "ran": "run",
    "co-wrote": "co-write",
    "co-written": "co-write",
    "found": "",
    "bear": "",
    "bears": "",
}
_BASES = frozenset(wording.removeprefix("be ").split()[0] for wording in VERBS["en"]) - {"from"}
_MODALS = word_set("will 'll wo would 'd could should might may must can ca shall to")
_INTRANSITIVE = word_set("died grew moved lived worked studied graduated played resided")


def verb_base(word: str) -> str:
    """The infinitive of a verb that has a wording, else an empty string."""
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    if not word.endswith(("s", "ed", "ing")):
        return word if word in _BASES else ""
    stems = (word, word[:-1], word[:-2], word[:-3], f"{word[:-3]}e", f"{word[:-3]}y", word[:-4])
    return next((stem for stem in stems if stem in _BASES and _inflects(stem, word)), "")


def _inflects(stem: str, word: str) -> bool:
    bare = stem.removesuffix("e")
    doubled = stem + stem[-1]
    endings = (f"{stem}s", f"{stem}es", f"{bare}ed", f"{bare}ing", f"{doubled}ed", f"{doubled}ing")
    return word in (stem, *endings, f"{stem[:-1]}ies", f"{stem[:-1]}ied")


def is_asserted(verb: Node) -> bool:
    """Whether the clause is stated as true, rather than denied, wished for or embedded in another."""
    if any(_withholds(child, verb) for child in verb.children):
        return False
    head = verb.head
    if head is None:
        return verb.index > 0 and (verb.tag != "VBG" or bool(verb.find("aux")))
    if verb.dep == "conj":
        return head.tag.startswith("VB") and is_asserted(head)
    if verb.dep == "advcl":
        participle = not _opener(verb) and (verb.tag == "VBN" or verb.lower == "starring")
        return (participle or _opener(verb) in ("because", "although", "though")) and is_asserted(head)
    if verb.dep == "ccomp":
        # The parser reads the first of two clauses joined by a comma as reported by the second.
        spliced = verb.index < head.index and verb_base(head.lower) not in ("", "be", "write", "report")
        return spliced and not _opener(verb) and is_asserted(head)
    if verb.dep == "acomp" or _is_used_to(verb):
        return is_asserted(head)
    return verb.dep == "relcl" or (verb.dep == "acl" and verb.lower != "using")


def _withholds(child: Node, verb: Node) -> bool:
    if child.dep in ("aux", "auxpass"):
        return child.index == 0 or (child.lower in _MODALS and not _is_used_to(verb))
    if child.dep == "advcl":
        return child.tag != "VBD" and _opener(child) in ("when", "once", "whenever", "until")
    if child.dep == "cc":
        return child.lower == "or"
    return child.dep == "neg" or (child.dep in ("advmod", "preconj") and child.lower in NEGATIONS)


def is_passive(verb: Node) -> bool:
    if verb.find("auxpass", "agent") or verb.dep == "acomp" or verb.lower == "born":
        return True
    if verb.tag not in ("VBN", "VBD") or verb.find("aux", "nsubj", "dobj"):
        return False
    if verb.dep == "conj" and verb.head:
        return is_passive(verb.head) and verb.lower not in _INTRANSITIVE
    return verb.dep in ("acl", "advcl")


def is_past(verb: Node) -> bool:
    """Whether the clause tells of a state that is over, or of something that has happened."""
    helpers = {child.lower for child in verb.find("aux", "auxpass")}
    if _is_used_to(verb) or helpers & {"was", "were", "had", "did"}:
        return True
    if any(child.lower in FORMER for child in verb.children):
        return True
    if helpers & {"has", "have", "'ve"} and verb.tag != "VBG":
        return not _still_holds(verb)
    if helpers or verb.tag in ("VBZ", "VBP"):
        return False
    if (verb.tag == "VBD" and not is_passive(verb)) or verb.lower == "developed":
        return True
    above = governing_verb(verb)
    return is_past(above) if above else False


def _still_holds(verb: Node) -> bool:
    """Tell "has lived in X since 2019" and "for six years" from a bare "has lived in X"."""
    below = {node.lower for node in _descendants(verb)}
    return "since" in below or ("for" in below and bool(below & {"years", "months"}))


def _descendants(node: Node) -> list[Node]:
    return [found for child in node.children for found in (child, *_descendants(child))]


def governing_verb(node: Node) -> Node | None:
    """The nearest verb above a word."""
    above = node.head
    while above and not above.tag.startswith("VB"):
        above = above.head
    return above


def _is_used_to(verb: Node) -> bool:
    head = verb.head
    return verb.dep == "xcomp" and head is not None and head.lower == "used" and not head.find("auxpass", "dobj")


def _opener(verb: Node) -> str:
    openers = [child for child in verb.children if child.dep == "mark" or child.tag == "WRB"]
    return openers[0].lower if openers else ""


# Prepare a sentence for the parser, and what the two languages' readers of its tree share.
#
# Each name is replaced by one familiar word and brackets are dropped. The small parsers misread unusual names
# far more often than they misread grammar.


_STAND_INS = {
    "en": {"person": "John", "place": "London", "": "Microsoft"},
    "de": {"person": "Peter", "place": "Berlin", "": "Siemens"},
}
_QUOTES = word_set('" “ ” „ « »')
_AND = word_set("and und sowie &")
_OR = word_set("or oder nor /")
_HEDGES = word_set("""
    ? if unless whether suppose supposing assume assuming imagine pretend hypothetically maybe perhaps
    probably possibly presumably allegedly reportedly supposedly apparently purportedly according rumor rumour
    rumored rumoured think thinks thought believe believes believed guess doubt say says said claim claims
    claimed heard hope hopes wish wishes falsely wrongly mistakenly erroneously false untrue wrong myth
    tomorrow soon someday kidding dream dreamt neither nor e.g. example todo plan proposal idea option goal
    wenn falls ob angenommen vielleicht wahrscheinlich vermutlich angeblich laut zufolge glaube glaubt denke
    denkt sagt sagte behauptet morgen bald demnächst künftig nächste nächsten nächstes weder
""")
_FUTURE = word_set("week month year spring summer autumn fall winter quarter sprint monday friday")


@dataclass(frozen=True, slots=True)
class Claim:
    """A relation as worded: `first` is the grammatical subject, or the holder of a role."""

    first: Mention
    relation: Relation
    second: Mention
    past: bool


@dataclass(slots=True)
class Masked:
    """A sentence as the parser sees it."""

    words: list[str]
    mentions: dict[int, Mention]


def is_hedged(sentence: Sentence) -> bool:
    """Whether the sentence asks, supposes, plans or reports, going by the words outside its names."""
    named = {index for mention in sentence.mentions for index in range(mention.start, mention.end)}
    return any(
        word.lower in _HEDGES or (word.lower == "next" and sentence.at(index + 1) in _FUTURE)
        for index, word in enumerate(sentence.words)
        if index not in named
    )


def mask(sentence: Sentence, language: Language) -> Masked:
    """Replace names, and leave out what is in brackets or after a mark that opens a quotation."""
    starts = {mention.start: mention for mention in sentence.mentions}
    edges = {edge for mention in sentence.mentions for edge in (mention.start - 1, mention.end)}
    masked = Masked([], {})
    depth = index = 0
    while index < len(sentence.words):
        word = sentence.words[index]
        mention = starts.get(index)
        depth += word.text in ("(", "[")
        if depth:
            depth -= word.text in (")", "]")
        elif word.text == ")" and index > 1:
            return Masked([], {})
        elif mention:
            masked.mentions[len(masked.words)] = mention
            masked.words.append(_STAND_INS[language][_guise(sentence, mention)])
        elif word.text in _QUOTES:
            if index not in edges and not (index - 1 in edges and sentence.at(index - 1) in (",", ".")):
                return masked
            if sentence.at(index + 1) and index + 1 in starts and not _is_quoted(sentence, starts[index + 1]):
                return masked
        elif word.text != "*":
            masked.words.append("something" if word.kind else word.text)
        index = mention.end if mention else index + 1
    return masked


def _guise(sentence: Sentence, mention: Mention) -> str:
    """Which stand-in reads most naturally here."""
    before = sentence.at(mention.start - 1)
    if before in ("in", "nach", "aus"):
        return "place"
    if mention.start == 0 and not mention.sure:
        return "person"
    return mention.type if mention.type in ("person", "place") else ""


def _is_quoted(sentence: Sentence, mention: Mention) -> bool:
    return sentence.at(mention.end) in _QUOTES or sentence.at(mention.end + 1) in _QUOTES


def _is_style(name: str) -> bool:
    """Whether a list's item is only another title of the person before it, such as "Duke of Ghent"."""
    first, _, rest = name.partition(" ")
    return (first.lower().rpartition("-")[2] in OFFICES | {"chief"} or not first.strip("IVX")) and rest.startswith(
        "of "
    )


class Reader:
    """Reads the claims out of one parsed sentence."""

    def __init__(self, nodes: list[Node], masked: Masked, refer: Callable[[str], Mention | None]) -> None:
        """`refer` resolves a pronoun, or the noun of a phrase such as "the film"."""
        self.nodes = nodes
        self.mentions = masked.mentions
        self.refer = refer

    def claims(self) -> Iterator[Claim]:
        raise NotImplementedError

    def at(self, index: int) -> str:
        """The word at `index` in lower case, or an empty string beyond either end."""
        return self.nodes[index].lower if 0 <= index < len(self.nodes) else ""

    def is_whole(self, index: int) -> bool:
        """Whether the name at `index` is a whole phrase, unlike those in "Ana's flat" or "the Redis docs"."""
        raise NotImplementedError

    def item_at(self, index: int) -> int | None:
        """The index of the name that a list's item beginning at `index` stands for."""
        return index if index in self.mentions else None

    def listed(self, first: int) -> list[Mention]:
        """The name at `first` and those joined to it by "and". A comma alone makes no list."""
        if not self.is_whole(first):
            return []
        found = [first]
        index = first + 1
        while True:
            index += (comma := self.at(index) == ",")
            link = self.at(index)
            if link in _OR:
                return []
            item = self.item_at(index + (link in _AND)) if comma or link in _AND else None
            if item is None or self.nodes[item].dep in ("nsubj", "nsubjpass", "sb"):
                return [self.mentions[first]]
            if not self.is_whole(item):
                # The noun after "the Linux and Windows versions" belongs to every item.
                return [] if self.at(first - 1) == "the" or comma else [self.mentions[first]]
            if not _is_style(self.mentions[item].name):
                found.append(item)
            if link in _AND:
                return [self.mentions[at] for at in found]
            index = item + 1


# Which entities an English noun phrase stands for.


_CLASSIFIERS = word_set("""
    service library package database cluster framework project company module film novel license licence
""")
_PLACE_NOUNS = word_set("city town village state province county district island municipality")
_APPOSED = PROFESSIONS | word_set("""
    band group duo company studio publisher label friend colleague brother sister wife husband son daughter
    father mother manager boss novel book play
""")


class EnglishPhrases(Reader):
    def is_whole(self, index: int) -> bool:
        if index + 1 == len(self.nodes):
            return True
        following = self.nodes[index + 1]
        if following.lower in _CLASSIFIERS:
            return self.is_whole(index + 1)
        if following.lower in ("yesterday", "today"):
            return True
        if following.lower in ("'s", "'", "of", "-", "/") or following.index in self.mentions:
            return False
        if index + 2 in self.mentions and following.lower.isalpha() and following.lower not in NEVER_NAMES:
            return following.tag in ("VBG", "IN")
        return not following.tag.startswith("NN") and self.nodes[index].dep not in ("nmod", "amod", "poss")

    def item_at(self, index: int) -> int | None:
        index += self.at(index) == "the"
        return index if index in self.mentions else None

    def is_date(self, node: Node) -> bool:
        return node.index not in self.mentions and (node.tag == "CD" or node.lower in MONTHS)

    def objects(self, phrase: Node, *, place: bool = False) -> list[Mention]:
        """The entities that the object of a verb or preposition names."""
        if any(child.lower in NEGATIONS or child.lower == "either" for child in phrase.children):
            return []
        index = phrase.index
        if place and phrase.lower in _PLACE_NOUNS and self.at(index + 1) == "of":
            index += 2 if [child.lower for child in phrase.find("det")] == ["the"] else 0
        elif phrase.lower in _CLASSIFIERS and self.at(index - 2) == "the":
            index -= 1
        elif phrase.lower in _APPOSED and index not in self.mentions:
            index += 1
        if index not in self.mentions:
            return []
        found = self.listed(index)
        if not place or len(found) < 2:
            return found
        # A comma narrows a place down, and "and" is as often part of one: "Bosnia and Herzegovina".
        return found[:1] if self.at(index + 1) == "," else []

    def subjects(self, verb: Node) -> list[Mention]:
        """The entities that a verb is said of, also where it shares another clause's subject."""
        own = verb.find("nsubj", "nsubjpass")
        if own and own[-1].lower not in ("who", "which", "that"):
            if not self._is_subject(own[-1], verb):
                return []
            nouns = [own[-1], *_conjuncts(own[-1])]
            singular = any(word.tag == "VBZ" or word.lower == "was" for word in (verb, *verb.find("aux", "auxpass")))
            if singular and len(nouns) > 1:
                return []
            return [mention for noun in nouns for mention in self.referents(noun)]
        head = verb.head
        if head is None:
            return []
        if verb.dep in ("acl", "relcl"):
            return self._antecedent(verb, head) if own or verb.dep == "acl" else []
        if verb.dep == "conj" and head.dep in ("acl", "advcl") and not is_passive(verb) and verb.tag != "VBG":
            return []
        if verb.dep == "advcl" and verb.index > head.index and not (head.find("attr") or is_passive(head)):
            return []
        return [] if own else self.subjects(head)

    def _is_subject(self, noun: Node, verb: Node) -> bool:
        """Check the parser, which takes the X of "the score to X was composed" for the subject."""
        if noun.index > verb.index or any(child.lower in ("or", "no") for child in noun.children):
            return False
        if self.at(noun.index + 1) == "," and noun.index + 2 == verb.index:
            return False
        if noun.index not in self.mentions:
            return True
        if self.nodes[noun.index + 1].tag == "POS" or self._is_tail(noun):
            return False
        for node in reversed(self.nodes[: noun.index]):
            if node.tag in (",", ":", "CC", "WRB") or node.dep == "mark":
                return True
            if self.is_date(node) and node.index == noun.index - 1:
                return True
            if node.tag in ("IN", "TO"):
                return False
        return True

    def _is_tail(self, noun: Node) -> bool:
        """Whether the name only ends a longer subject, as in "Ines Brandt, M.D." or "Duke of A and B"."""
        before = self.nodes[: noun.index]
        if self.at(noun.index - 1) == "," and self.mentions[noun.index].name.count(".") > 1:
            return noun.index - 2 in self.mentions
        return (
            bool(before)
            and all(node.index in self.mentions or node.lower in (",", "and", "the") for node in before)
            and 0 in self.mentions
            and not (len(before) == 2 and self.at(1) == "," and self.nodes[0].dep == "npadvmod")
        )

    def _antecedent(self, verb: Node, noun: Node) -> list[Mention]:
        """What a participle or a relative clause describes, where no other noun competes for it."""
        between = self.nodes[noun.index + 1 : verb.index]
        if any(node.tag.startswith("NN") and node.dep != "conj" for node in between):
            described = noun.dep == "attr" and self.at(verb.index - 1) in (",", "and")
            if not (described and verb.dep == "acl" and noun.find("acl")[0] is not verb):
                return []
        if noun.dep in ("pobj", "conj", "appos") and noun.index in self.mentions:
            return []
        return self.referents(noun)

    def referents(self, noun: Node) -> list[Mention]:
        if noun.index in self.mentions:
            return [] if self.at(noun.index + 1) == "of" else [self.mentions[noun.index]]
        if noun.tag in ("PRP", "PRP$"):
            return self._refer(noun.lower)
        if named := self.named(noun):
            return named
        if noun.dep in ("attr", "appos", "conj"):
            return self.described(noun)
        if noun.lower in _CLASSIFIERS and noun.index - 1 in self.mentions and self.at(noun.index - 2) == "the":
            return [self.mentions[noun.index - 1]]
        if self.at(noun.index - 1) in ("the", "this") and not noun.find("prep", "relcl", "acl"):
            return self._refer(noun.lower)
        return []

    def _refer(self, word: str) -> list[Mention]:
        return [mention] if (mention := self.refer(word)) else []

    def named(self, noun: Node) -> list[Mention]:
        """The name in "my sister Ana" or "its founder, Ana, ..."."""
        if noun.lower not in _APPOSED and noun.lower not in ROLES["en"]:
            return []
        comma = self.at(noun.index + 1) == ","
        index = noun.index + 1 + comma
        if index not in self.mentions or self.at(index + 1) in ("'s", "'", "of", "as", "the"):
            return []
        if comma and (self.nodes[index].dep != "appos" or self.at(index + 1) not in (",", ".", "")):
            return []
        return [] if self.nodes[index].dep in ("compound", "nmod", "amod") else [self.mentions[index]]

    def described(self, noun: Node) -> list[Mention]:
        """What a noun describes, as in "X is a NOUN" and "X, the NOUN"."""
        head = noun.head
        if head is None:
            return []
        if noun.dep == "attr":
            return self.subjects(head) if verb_base(head.lower) == "be" and is_asserted(head) else []
        if noun.dep == "conj":
            return self.described(head) if head.index not in self.mentions else []
        start = min([noun.index, *(child.index for child in noun.children)])
        if noun.dep != "appos" or head.index not in self.mentions or start != head.index + 2:
            return []
        return (
            [self.mentions[head.index]] if self.at(start - 1) == "," and self.at(start - 3) not in ("a", "an") else []
        )


def _conjuncts(noun: Node) -> Iterator[Node]:
    for child in noun.find("conj"):
        yield child
        yield from _conjuncts(child)


# Read claims from an English dependency tree.


# Any other modifier may change the role: a vice president, an assistant manager, the alleged founder.
_HARMLESS = word_set("""
    the a an new current eldest oldest youngest elder older younger only second third fourth first little big
    founding sole chief left right integral twin
""")
_BETWEEN = word_set("back last year month week yesterday full-time part-time")
_CHANGED_BY_PHRASES = ("leads", "joined", "replaces", "blocks", "depends_on", "met")


class EnglishReader(EnglishPhrases):
    def claims(self) -> Iterator[Claim]:
        for node in self.nodes:
            if node.index in self.mentions:
                continue
            if node.tag.startswith(("VB", "JJ")) or (node.head is None and node.find("nsubj")):
                yield from self._verb_claims(node)
            elif node.tag.startswith("NN"):
                yield from self._role_claims(node)
                yield from self._kind_claims(node)

    def _verb_claims(self, verb: Node) -> Iterator[Claim]:
        base = verb_base(verb.lower)
        if not base or not is_asserted(verb):
            return
        stem = " ".join([base, *(particle.lower for particle in verb.find("prt"))])
        for link, phrase in self._arguments(verb):
            relation = verb_relation("en", stem, link, passive=is_passive(verb))
            if relation is None or not self._keeps_meaning(verb, link, relation):
                continue
            for second in self.objects(phrase, place=relation.object == "place"):
                for first in self.subjects(verb):
                    yield Claim(first, relation, second, is_past(verb))

    def _arguments(self, verb: Node) -> Iterator[tuple[str, Node]]:
        """The verb's objects, each with its preposition."""
        after = verb.index + 1
        while self.at(after) in ("and", ","):
            after += 1
        if verb.index + 1 < after < len(self.nodes):
            # In "written and directed by X" and "lives and works in X", two verbs share their phrases.
            if self.nodes[after].tag == verb.tag or (is_passive(verb) and self.nodes[after].tag == "VBD"):
                yield from ((link, phrase) for link, phrase in self._arguments(self.nodes[after]) if link)
            return
        for child in verb.children:
            if child.dep == "dobj" and child.index > verb.index:
                yield "", child
            elif child.dep in ("prep", "agent", "dative") and self._follows(verb, child):
                for phrase in child.find("pobj"):
                    yield child.lower, phrase
                    # The parser hangs X too low in "born on 3 May in X" and "works as a nurse at X".
                    if self.is_date(phrase) or (child.lower == "as" and verb_base(verb.lower) == "work"):
                        yield from ((p.lower, o) for p in phrase.find("prep") for o in p.find("pobj"))

    def _follows(self, verb: Node, link: Node) -> bool:
        """Whether only dates, adverbs, a job or other names lie between a verb and its preposition."""
        return link.index > verb.index and all(
            self.is_date(node)
            or node.tag in ("IN", "RB", "RP", ",")
            or node.lower in _BETWEEN
            or (node.index in self.mentions and is_passive(verb))
            or (self.at(verb.index + 1) == "as" and node.tag in ("DT", "NN", "JJ"))
            for node in self.nodes[verb.index + 1 : link.index]
        )

    def _keeps_meaning(self, verb: Node, link: str, relation: Relation) -> bool:
        """Refuse "led X to victory", "moved the files to X", "requires X to run" and "is visiting X"."""
        if self.at(verb.index + 1) == "not" or any(self.at(p.index - 1) == "not" for p in verb.find("prep")):
            return False
        if verb.tag == "VBG" and relation.present == relation.past:
            return relation.present == "stars_in"
        if link:
            return is_passive(verb) or all(self.is_date(node) for node in verb.find("dobj"))
        if any(node.index > verb.index for node in verb.find("ccomp", "oprd", "dative")):
            return False
        if relation.present in _CHANGED_BY_PHRASES:
            links = {child.lower for child in verb.find("prep")}
            return not links & {"to", "with", "from", "for", "by"} and not verb.find("xcomp")
        return True

    def _role_claims(self, noun: Node) -> Iterator[Claim]:
        roles = ROLES["en"]
        pair = f"{self.at(noun.index - 1)} {noun.lower}"
        relation = roles.get(pair) or roles.get(noun.lower) or roles.get(noun.lower.removesuffix("s"))
        modifiers = {
            child.lower
            for child in noun.find("det", "amod", "compound", "nummod", "nmod", "neg", "advmod")
            if not (pair in roles and child.index == noun.index - 1)
        }
        if relation is None or modifiers - _HARMLESS - FORMER:
            return
        past = bool(modifiers & FORMER) or self._is_past_noun(noun)
        for holder in self._holders(noun):
            for owner in self._owners(noun):
                yield Claim(holder, relation, owner, past)

    def _holders(self, noun: Node) -> list[Mention]:
        verb = noun.head
        if named := self.named(noun):
            return named
        if noun.dep == "nsubj" and verb and verb_base(verb.lower) == "be" and is_asserted(verb):
            names = [node.index for node in verb.find("attr") if node.index in self.mentions]
            return self.listed(names[0]) if names and self.at(names[0] - 1) not in ("a", "an") else []
        return self.described(noun)

    def _owners(self, noun: Node) -> list[Mention]:
        for possessor in noun.find("poss"):
            return self.referents(possessor)
        index = noun.index + 1
        if self.at(index) == "and" and self.at(index + 1) in ROLES["en"]:
            index += 2
        if self.at(index) != "of" and not (self.at(index) == "at" and noun.lower in ("ceo", "cto", "cfo")):
            return []
        return [mention for phrase in self.nodes[index].find("pobj") for mention in self.objects(phrase)]

    def _is_past_noun(self, noun: Node) -> bool:
        """An apposition has no tense of its own, and is taken as past only in a dated account."""
        verb = governing_verb(noun)
        if verb is None or not is_past(verb):
            return False
        return verb_base(verb.lower) == "be" or any(len(n.lower) == 4 and n.lower.isdigit() for n in self.nodes)

    def _kind_claims(self, noun: Node) -> Iterator[Claim]:
        relation = KINDS["en"].get(f"{noun.lower} {self.at(noun.index + 1)}")
        modifiers = {child.lower for child in noun.children}
        if relation is None or modifiers & {"fictional", "proposed", "planned", "no", "not"}:
            return
        past = self._is_past_noun(noun) or bool(modifiers & FORMER)
        for phrase in self.nodes[noun.index + 1].find("pobj"):
            for second in self.objects(phrase, place=relation.object == "place"):
                for first in self.described(noun):
                    yield Claim(first, relation, second, past)


# Read claims from the main clauses of a German dependency tree.


_NEGATIONS = word_set("nicht nie niemals kein keine keinen keiner kaum fast beinahe")
_FORMER = word_set("früher ehemals ehemalige ehemaliger frühere früherer damals einst")
_CONTRACTIONS = {"im": "in", "beim": "bei", "vom": "von", "zum": "zu", "zur": "zu", "am": "an"}
_PRONOUNS = {"ich": "i", "er": "he", "sie": "she", "es": "it"}
_POSSESSIVES = {"mein": "my", "sein": "its", "ihr": "its"}
_SEATS = word_set("sitz hauptsitz")
_PHRASES = ("mo", "op", "sbp", "mnr", "pg")


class GermanReader(Reader):
    def claims(self) -> Iterator[Claim]:
        for node in self.nodes:
            if node.index in self.mentions:
                continue
            if node.lower in GERMAN_FORMS and self._is_main(node):
                yield from self._verb_claims(node)
            elif node.tag in ("NN", "NE"):
                yield from self._noun_claims(node)

    def is_whole(self, index: int) -> bool:
        following = self.nodes[index + 1] if index + 1 < len(self.nodes) else None
        if following is None:
            return True
        inside = following.tag in ("NN", "NE") and self.nodes[index].head is following
        return not inside and not self.mentions[index].genitive and following.lower not in ("-", "'s", "'")

    def _is_main(self, verb: Node) -> bool:
        if verb.index == 0 or verb.find("cp") or self._is_denied(verb):
            return False
        if verb.head is None:
            return True
        above = verb.head.head if verb.head.dep == "cd" else verb.head
        return verb.dep == "cj" and above is not None and above.tag.endswith("FIN") and self._is_main(above)

    def _is_denied(self, verb: Node) -> bool:
        below = [node for child in verb.children if child.dep != "cd" for node in (child, *child.children)]
        return any(node.lower in _NEGATIONS or node.lower == "oder" for node in (*below, *verb.children))

    def _verb_claims(self, finite: Node) -> Iterator[Claim]:
        verb = finite
        passive = False
        lemma, past = GERMAN_FORMS[finite.lower]
        if lemma == "haben" and (seat := next((n for n in finite.find("oa") if n.lower in _SEATS), None)):
            yield from self._seat_claims(finite, seat, past)
        elif lemma in ("sein", "haben", "werden"):
            found = [node for node in finite.find("oc", "pd") if node.tag in ("VVPP", "ADJD")]
            if not found or found[0].lower not in GERMAN_FORMS or self._is_denied(found[0]):
                return
            verb = found[0]
            stem = GERMAN_FORMS[verb.lower][0]
            passive = lemma == "werden" or (lemma == "sein" and stem in ("gebären", "verheiraten", "schreiben"))
            lemma = stem
            past = past or not passive
        lemma = "".join(particle.lower for particle in finite.find("svp")) + lemma
        children = finite.children if verb is finite else [*finite.children, *verb.children]
        past = past or any(child.lower in _FORMER for child in children)
        for link, index in self._arguments(children):
            relation = verb_relation("de", lemma, link, passive=passive)
            # "Zieht nach Gent" is a plan more often than not.
            if relation is None or (relation.present in ("moved_to", "visited", "met", "joined") and not past):
                continue
            if link and lemma != "befinden" and any(child.dep == "oa" for child in children):
                continue
            for first in self._subjects(finite):
                yield from (Claim(first, relation, second, past) for second in self.listed(index))

    def _seat_claims(self, verb: Node, seat: Node, past: bool) -> Iterator[Claim]:
        """Read "X hat seinen Sitz in Y"."""
        relation = verb_relation("de", "liegen", self.at(seat.index + 1), passive=False)
        if relation and seat.index + 2 in self.mentions:
            for first in self._subjects(verb):
                yield from (Claim(first, relation, second, past) for second in self.listed(seat.index + 2))

    def _arguments(self, children: list[Node]) -> Iterator[tuple[str, int]]:
        for child in children:
            # Names show no case, so the parser may find two subjects.
            if child.index in self.mentions and (child.dep in ("oa", "da") or _is_second_subject(child)):
                yield "", child.index
            elif child.dep in _PHRASES and (index := self._object_of(child)) is not None:
                yield _CONTRACTIONS.get(child.lower, child.lower), index

    def _object_of(self, link: Node) -> int | None:
        nouns = [node.index for node in link.find("nk") if node.tag != "ART"]
        return nouns[0] if link.tag.startswith("APPR") and nouns and nouns[0] in self.mentions else None

    def _subjects(self, verb: Node) -> list[Mention]:
        for subject in verb.find("sb"):
            return self._referents(subject, plural=verb.lower.endswith("n") or verb.lower == "sind")
        above = verb.head.head if verb.head and verb.head.dep == "cd" else verb.head
        return self._subjects(above) if above else []

    def _referents(self, noun: Node, *, plural: bool = False) -> list[Mention]:
        if noun.index in self.mentions:
            return self.listed(noun.index) if plural else [self.mentions[noun.index]]
        if noun.lower in ROLES["de"] and noun.index + 1 in self.mentions:
            return [self.mentions[noun.index + 1]]
        found = self.refer(_PRONOUNS[noun.lower]) if noun.lower in _PRONOUNS and not plural else None
        return [found] if found else []

    def _noun_claims(self, noun: Node) -> Iterator[Claim]:
        adjectives = {node.lower for node in noun.find("nk") if node.tag == "ADJA"}
        following = self.nodes[noun.index + 1] if noun.index + 1 < len(self.nodes) else noun
        link = _CONTRACTIONS.get(following.lower, following.lower)
        role = ROLES["de"].get(noun.lower) if adjectives <= _FORMER else None
        relation = KINDS["de"].get(f"{noun.lower} {link}") or (role if link == "von" else None)
        owners = [] if (index := self._object_of(following)) is None else self.listed(index)
        if relation is None and role:
            relation = role
            owners = self._possessors(noun.index - 1)
        if relation is None:
            return
        head = noun.head
        past = bool(adjectives & _FORMER) or (head is not None and head.lower in ("war", "waren"))
        for holder in self._holders(noun):
            yield from (Claim(holder, relation, owner, past) for owner in owners)

    def _possessors(self, index: int) -> list[Mention]:
        """Whose it is, in "meine Schwester" or "Orens Chefin"."""
        if index in self.mentions:
            return [self.mentions[index]] if self.mentions[index].genitive else []
        stem = self.at(index).removesuffix("r").removesuffix("m").removesuffix("e")
        owner = self.refer(_POSSESSIVES.get(self.at(index)) or _POSSESSIVES.get(stem, "?"))
        return [owner] if owner else []

    def _holders(self, noun: Node) -> list[Mention]:
        head = noun.head
        if noun.index + 1 in self.mentions:
            return [self.mentions[noun.index + 1]]
        if head is None:
            return []
        if noun.dep == "app":
            return [self.mentions[head.index]] if head.index in self.mentions else []
        if noun.dep not in ("pd", "sb") or GERMAN_FORMS.get(head.lower, ("",))[0] != "sein":
            return []
        others = [node for node in head.find("pd", "sb") if node is not noun]
        return self._referents(others[0]) if others and self._is_main(head) else []


def _is_second_subject(node: Node) -> bool:
    return node.dep == "sb" and node.head is not None and node.head.find("sb")[0] is not node
