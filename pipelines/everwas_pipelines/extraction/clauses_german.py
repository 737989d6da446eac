"""Read claims from the main clauses of a German dependency tree."""

from collections.abc import Iterator

from everwas_pipelines.extraction.clauses import Claim, Reader
from everwas_pipelines.extraction.models import Node
from everwas_pipelines.extraction.predicates import GERMAN_FORMS, KINDS, ROLES, verb_relation
from everwas_pipelines.extraction.sentences import Mention
from everwas_pipelines.extraction.words import words

_NEGATIONS = words("nicht nie niemals kein keine keinen keiner kaum fast beinahe")
_FORMER = words("früher ehemals ehemalige ehemaliger frühere früherer damals einst")
_CONTRACTIONS = {"im": "in", "beim": "bei", "vom": "von", "zum": "zu", "zur": "zu", "am": "an"}
_PRONOUNS = {"ich": "i", "er": "he", "sie": "she", "es": "it"}
_POSSESSIVES = {"mein": "my", "sein": "its", "ihr": "its"}
_SEATS = words("sitz hauptsitz")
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
        verb, passive = finite, False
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
            lemma, past = stem, past or not passive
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
            relation, owners = role, self._possessors(noun.index - 1)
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
