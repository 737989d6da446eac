"""Which entities an English noun phrase stands for."""

from collections.abc import Iterator

from everwas_pipelines.extraction.clauses import Reader
from everwas_pipelines.extraction.models import Node
from everwas_pipelines.extraction.predicates import ROLES
from everwas_pipelines.extraction.sentences import Mention
from everwas_pipelines.extraction.verbs_english import NEGATIONS, is_asserted, is_passive, verb_base
from everwas_pipelines.extraction.words import MONTHS, NEVER_NAMES, PROFESSIONS, words

_CLASSIFIERS = words("""
    service library package database cluster framework project company module film novel license licence
""")
_PLACE_NOUNS = words("city town village state province county district island municipality")
_APPOSED = PROFESSIONS | words("""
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
