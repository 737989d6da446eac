"""Read claims from an English dependency tree."""

from collections.abc import Iterator

from everwas_pipelines.extraction.clauses import Claim
from everwas_pipelines.extraction.models import Node
from everwas_pipelines.extraction.phrases_english import EnglishPhrases
from everwas_pipelines.extraction.predicates import KINDS, ROLES, Relation, verb_relation
from everwas_pipelines.extraction.sentences import Mention
from everwas_pipelines.extraction.verbs_english import (
    FORMER,
    governing_verb,
    is_asserted,
    is_passive,
    is_past,
    verb_base,
)
from everwas_pipelines.extraction.words import words

# Any other modifier may change the role: a vice president, an assistant manager, the alleged founder.
_HARMLESS = words("""
    the a an new current eldest oldest youngest elder older younger only second third fourth first little big
    founding sole chief left right integral twin
""")
_BETWEEN = words("back last year month week yesterday full-time part-time")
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
        roles, pair = ROLES["en"], f"{self.at(noun.index - 1)} {noun.lower}"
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
