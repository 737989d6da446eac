"""Read claims from an English dependency tree."""

from collections.abc import Iterator
from dataclasses import replace

from .clauses import Claim, Reader
from .models import Node
from .predicates import KINDS, ROLES, VERBS, Relation
from .sentences import Mention
from .verbs_english import verb_base
from .words import MONTHS, words

_NEGATIONS = words("not n't never no longer nor neither hardly rarely almost nearly barely instead once")
_MODALS = words("will 'll wo would 'd could should might may must can ca shall to")
_PAST = words("was were had did")
_FORMER = words("former formerly previously originally ex late then")
_HARMLESS = words("""
    the a an new current eldest oldest youngest elder older younger only second third fourth first little big
    founding sole chief left right integral twin
""")
_CLASSIFIERS = words("""
    service library package database framework project company module team band film novel series license licence
""")
_PLACE_NOUNS = words("city town village state province region county district island municipality")
_WORKS = words("novel book play film story series")
_PEOPLE_NOUNS = words("""
    director writer author novelist actor actress singer songwriter singer-songwriter rapper musician artist band
    group duo composer producer filmmaker architect engineer designer developer company studio publisher label
    friend colleague brother sister wife husband son daughter father mother manager boss businessman politician
    poet playwright journalist entrepreneur
""")
_ANY_PLACE = ("lives_in", "born_in", "died_in", "located_in", "founded_in", "grew_up_in", "buried_in")


def _singular(noun: str) -> str:
    return noun.removesuffix("s") if noun.removesuffix("s") in ROLES["en"] else noun


class EnglishReader(Reader):
    def claims(self) -> Iterator[Claim]:
        for node in self.nodes:
            if node.index in self.mentions:
                continue
            if node.tag.startswith(("VB", "JJ")):
                yield from self._verb_claims(node)
            elif node.tag.startswith("NN"):
                yield from self._role_claims(node)
                yield from self._kind_claims(node)

    def is_whole(self, index: int) -> bool:
        following = self.nodes[index + 1] if index + 1 < len(self.nodes) else None
        if following is None or following.lower in _CLASSIFIERS:
            return following is None or self.is_whole(index + 1)
        if following.lower in ("yesterday", "today"):
            return True
        if following.lower in ("'s", "'", "of", "-", "/") or following.index in self.mentions:
            return False
        return not following.tag.startswith("NN") and self.nodes[index].dep not in ("nmod", "amod", "poss")

    def item_at(self, index: int) -> int | None:
        index += self.at(index) == "the"
        return index if index in self.mentions else None

    def _verb_claims(self, verb: Node) -> Iterator[Claim]:
        base = verb_base(verb.lower)
        if not base or not self._is_asserted(verb):
            return
        passive = self._is_passive(verb)
        stem = " ".join([base, *(particle.lower for particle in verb.find("prt") if particle.lower == "up")])
        if verb.find("prt") and base != "grow":
            return
        for link, phrase in self._arguments(verb):
            relation = _wording(stem, link, passive)
            if relation is None or not self._keeps_meaning(verb, link, relation):
                continue
            for second in self._objects(phrase, relation):
                for first in self._subjects(verb):
                    yield Claim(first, relation, second, self._is_past(verb))

    def _arguments(self, verb: Node) -> Iterator[tuple[str, Node]]:
        """The verb's objects, each with its preposition."""
        after = verb.index + 1
        if self.at(after) in ("and", ",") and after + 1 < len(self.nodes) and self._is_passive(verb):
            # In "written and directed by X", the first verb shares the second's phrases.
            sharer = self.nodes[after + 1 + (self.at(after + 1) == "and" and after + 2 < len(self.nodes))]
            if sharer.tag in ("VBN", "VBD"):
                yield from self._arguments(sharer)
            return
        for child in verb.children:
            if child.dep == "dobj" and child.index > verb.index:
                yield "", child
            elif child.dep in ("prep", "agent", "dative") and self._follows(verb, child):
                for phrase in child.find("pobj"):
                    yield child.lower, phrase
                    # The parser hangs "in London" on the date in "born on 3 May in London".
                    if self._is_date(phrase):
                        yield from ((p.lower, o) for p in phrase.find("prep") for o in p.find("pobj"))

    def _follows(self, verb: Node, link: Node) -> bool:
        """Whether only dates, adverbs and other names' phrases lie between a verb and its preposition."""
        return link.index > verb.index and all(
            self._is_date(node)
            or node.tag in ("IN", "RB", "RP", ",")
            or node.lower in ("back", "last", "year", "month", "week", "yesterday")
            or (node.index in self.mentions and self._is_passive(verb))
            or self._is_job(node, verb)
            for node in self.nodes[verb.index + 1 : link.index]
        )

    def _is_job(self, node: Node, verb: Node) -> bool:
        """Whether the word is in the "as a nurse" of "works as a nurse at X"."""
        return self.at(verb.index + 1) == "as" and node.tag in ("DT", "NN", "JJ")

    def _is_date(self, node: Node) -> bool:
        return node.index not in self.mentions and (node.tag == "CD" or node.lower in MONTHS)

    def _keeps_meaning(self, verb: Node, link: str, relation: Relation) -> bool:
        """Refuse "led X to victory", "moved the files to X", "requires X to run" and "is moving to X"."""
        if link and verb.find("dobj") and not self._is_passive(verb):
            return all(self._is_date(node) for node in verb.find("dobj"))
        if verb.find("ccomp", "oprd", "dative") and not link:
            return False
        if verb.tag == "VBG" and relation.present == relation.past:
            return relation.present == "stars_in"
        links = {child.lower for child in verb.find("prep")}
        if relation.present in ("leads", "joined", "replaces", "blocks", "depends_on", "met") and not link:
            return not links & {"to", "with", "from", "for", "by"} and not verb.find("xcomp")
        return True

    def _objects(self, phrase: Node, relation: Relation) -> list[Mention]:
        if any(child.lower in _NEGATIONS or child.lower == "either" for child in phrase.children):
            return []
        if phrase.index in self.mentions:
            return self.listed(phrase.index)
        if phrase.lower in _CLASSIFIERS and phrase.index - 1 in self.mentions:
            definite = [child.lower for child in phrase.find("det", "poss")] == ["the"]
            return self.listed(phrase.index - 1) if definite and len(phrase.find("compound")) == 1 else []
        if phrase.lower in _PLACE_NOUNS and relation.present in _ANY_PLACE:
            named = self.at(phrase.index + 1) == "of" and phrase.index + 2 in self.mentions
            plain = not any(child.lower in ("a", "an") for child in phrase.find("det"))
            return self.listed(phrase.index + 2) if named and plain and phrase.lower != "region" else []
        if phrase.lower in _PEOPLE_NOUNS | _WORKS and phrase.index + 1 in self.mentions:
            return self.listed(phrase.index + 1)
        return []

    def _is_asserted(self, verb: Node) -> bool:
        """Whether the clause is stated as true, rather than denied, wished for or embedded in another."""
        for child in verb.children:
            if child.dep == "neg" or (child.dep in ("advmod", "preconj") and child.lower in _NEGATIONS):
                return False
            if child.dep in ("aux", "auxpass") and child.lower in _MODALS and not _is_used_to(verb):
                return False
            if child.dep in ("aux", "auxpass") and child.index == 0:
                return False
            if child.dep == "advcl" and child.tag != "VBD" and _opener(child) in ("when", "once", "whenever"):
                return False
            if child.dep == "cc" and child.lower == "or":
                return False
        if verb.head is None:
            return verb.index > 0
        if verb.dep == "conj":
            return verb.head.tag.startswith("VB") and self._is_asserted(verb.head)
        if verb.dep == "advcl":
            opener = _opener(verb)
            sure = opener in ("because", "although", "though") or (not opener and verb.tag in ("VBN", "VBG"))
            return sure and self._is_asserted(verb.head)
        if verb.dep == "acomp" or _is_used_to(verb):
            return self._is_asserted(verb.head)
        return verb.dep in ("acl", "relcl")

    def _is_passive(self, verb: Node) -> bool:
        if verb.find("auxpass", "agent") or verb.dep == "acomp" or verb.lower == "born":
            return True
        if verb.tag not in ("VBN", "VBD") or verb.find("aux", "nsubj", "dobj"):
            return False
        if verb.dep == "conj" and verb.head:
            return self._is_passive(verb.head) and verb.lower not in (
                "died",
                "grew",
                "moved",
                "lived",
                "worked",
            )
        return verb.dep in ("acl", "advcl")

    def _is_past(self, verb: Node) -> bool:
        helpers = {child.lower for child in verb.find("aux", "auxpass")}
        if _is_used_to(verb) or helpers & _PAST or any(child.lower in _FORMER for child in verb.children):
            return True
        if helpers & {"has", "have", "'ve"} and verb.tag != "VBG":
            # "Has lived in X" is over, unless it says since when or for how long.
            rest = {node.lower for node in self.nodes}
            return "since" not in rest and not ("for" in rest and rest & {"years", "months"})
        if helpers or verb.tag in ("VBZ", "VBP"):
            return False
        if verb.tag == "VBD" and not self._is_passive(verb):
            return True
        above = verb.head
        while above and not above.tag.startswith("VB"):
            above = above.head
        return self._is_past(above) if above else verb.tag == "VBN"

    def _subjects(self, verb: Node) -> list[Mention]:
        own = verb.find("nsubj", "nsubjpass")
        if own and own[-1].lower not in ("who", "which", "that"):
            subject = own[-1]
            if subject.index > verb.index or any(child.lower in ("or", "no") for child in subject.children):
                return []
            return [mention for node in (subject, *_conjuncts(subject)) for mention in self._referents(node)]
        if verb.head is None:
            return []
        if verb.dep in ("acl", "relcl"):
            return self._antecedent(verb, verb.head) if own or verb.dep == "acl" else []
        if verb.dep == "conj" and verb.head.dep in ("acl", "advcl") and not self._is_passive(verb):
            return self._subjects(verb.head) if verb.tag == "VBG" else []
        return [] if own else self._subjects(verb.head)

    def _antecedent(self, verb: Node, noun: Node) -> list[Mention]:
        """What a participle or a relative clause describes, where no other noun competes for it."""
        between = self.nodes[noun.index + 1 : verb.index]
        if any(node.tag.startswith("NN") and node.dep != "conj" for node in between):
            described = noun.dep == "attr" and self.at(verb.index - 1) in (",", "and")
            if not (described and verb.dep == "acl" and noun.find("acl")[0] is not verb):
                return []
        if noun.dep in ("pobj", "conj") and noun.index in self.mentions:
            return []
        return self._referents(noun)

    def _referents(self, noun: Node) -> list[Mention]:
        """The entities that a noun phrase stands for."""
        if noun.index in self.mentions:
            return [] if self.at(noun.index + 1) == "of" else [self.mentions[noun.index]]
        if noun.tag in ("PRP", "PRP$"):
            return self._refer(noun.lower)
        if named := self._named(noun):
            return named
        if noun.dep in ("attr", "appos", "conj"):
            return self._described(noun)
        if (
            noun.lower in _CLASSIFIERS
            and noun.index - 1 in self.mentions
            and self.at(noun.index - 2) == "the"
        ):
            return [self.mentions[noun.index - 1]]
        if self.at(noun.index - 1) in ("the", "this") and not noun.find("prep", "relcl", "acl"):
            return self._refer(noun.lower)
        return []

    def _refer(self, word: str) -> list[Mention]:
        return [mention] if (mention := self.refer(word)) else []

    def _named(self, noun: Node) -> list[Mention]:
        """The name in "my sister Ana" or "its founder, Ana, ..."."""
        if noun.lower not in _PEOPLE_NOUNS and noun.lower not in ROLES["en"]:
            return []
        comma = self.at(noun.index + 1) == ","
        index = noun.index + 1 + comma
        if index not in self.mentions or not self.is_whole(index):
            return []
        if comma and (self.nodes[index].dep != "appos" or self.at(index + 1) not in (",", ".", "")):
            return []
        return [self.mentions[index]]

    def _described(self, noun: Node) -> list[Mention]:
        """What a noun describes, as in "X is a NOUN" and "X, the NOUN"."""
        head = noun.head
        if head is None:
            return []
        if noun.dep == "attr":
            return self._subjects(head) if verb_base(head.lower) == "be" and self._is_asserted(head) else []
        if noun.dep == "conj":
            return self._described(head) if head.index not in self.mentions else []
        start = min([noun.index, *(child.index for child in noun.children)])
        if noun.dep != "appos" or head.index not in self.mentions or start != head.index + 2:
            return []
        return [self.mentions[head.index]] if self.at(start - 1) == "," else []

    def _role_claims(self, noun: Node) -> Iterator[Claim]:
        pair = f"{self.at(noun.index - 1)} {noun.lower}"
        relation = ROLES["en"].get(pair) or ROLES["en"].get(_singular(noun.lower))
        modifiers = {
            child.lower
            for child in noun.find("det", "amod", "compound", "nummod", "nmod", "neg", "advmod")
            if not (pair in ROLES["en"] and child.index == noun.index - 1)
        }
        if relation is None or modifiers - _HARMLESS - _FORMER:
            return
        if noun.lower in ("part", "head", "lead") and noun.dep not in ("attr", "nsubj", "appos", "conj"):
            return
        past = bool(modifiers & _FORMER) or self._is_past_noun(noun)
        for holder in self._holders(noun):
            for owner in self._owners(noun):
                yield Claim(holder, relation, owner, past)

    def _holders(self, noun: Node) -> list[Mention]:
        verb = noun.head
        if named := self._named(noun):
            return named
        if noun.dep == "nsubj" and verb and verb_base(verb.lower) == "be" and self._is_asserted(verb):
            names = [node.index for node in verb.find("attr") if node.index in self.mentions]
            return self.listed(names[0]) if names and self.at(names[0] - 1) not in ("a", "an") else []
        return self._described(noun)

    def _owners(self, noun: Node) -> list[Mention]:
        for possessor in noun.find("poss"):
            return self._referents(possessor)
        index = noun.index + 1
        if self.at(index) == "and" and self.at(index + 1) in ROLES["en"]:
            index += 2
        links = ("of", "at") if noun.lower in ("ceo", "cto", "cfo") else ("of",)
        if self.at(index) not in links:
            return []
        relation = Relation("", "")
        return [m for phrase in self.nodes[index].find("pobj") for m in self._objects(phrase, relation)]

    def _is_past_noun(self, noun: Node) -> bool:
        verb = noun.head
        while verb and not verb.tag.startswith("VB"):
            verb = verb.head
        if verb is None or not self._is_past(verb):
            return False
        dated = any(len(node.lower) == 4 and node.lower.isdigit() for node in self.nodes)
        return verb_base(verb.lower) == "be" or dated

    def _kind_claims(self, noun: Node) -> Iterator[Claim]:
        relation = KINDS["en"].get(f"{noun.lower} {self.at(noun.index + 1)}")
        if relation is None or any(
            child.lower in ("fictional", "proposed", "planned") for child in noun.children
        ):
            return
        past = self._is_past_noun(noun) or any(child.lower in _FORMER for child in noun.children)
        for phrase in self.nodes[noun.index + 1].find("pobj"):
            for second in self._objects(phrase, relation):
                for first in self._described(noun):
                    yield Claim(first, relation, second, past)


def _wording(stem: str, link: str, passive: bool) -> Relation | None:
    verbs = VERBS["en"]
    if not passive:
        return verbs.get(f"{stem} {link}".strip())
    if link == "by" and (active := verbs.get(stem)):
        return replace(active, inverse=not active.inverse)
    return verbs.get(f"be {stem} {link}")


def _is_used_to(verb: Node) -> bool:
    head = verb.head
    return (
        verb.dep == "xcomp" and head is not None and head.lower == "used" and not head.find("auxpass", "dobj")
    )


def _opener(verb: Node) -> str:
    openers = [child for child in verb.children if child.dep == "mark" or child.tag == "WRB"]
    return openers[0].lower if openers else ""


def _conjuncts(noun: Node) -> Iterator[Node]:
    for child in noun.find("conj"):
        yield child
        yield from _conjuncts(child)
