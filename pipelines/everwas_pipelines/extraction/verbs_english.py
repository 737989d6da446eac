"""English verbs: their forms, and whether a clause asserts its verb, in which voice and tense."""

from everwas_pipelines.extraction.models import Node
from everwas_pipelines.extraction.predicates import VERBS
from everwas_pipelines.extraction.words import words

NEGATIONS = words("not n't never no longer nor neither hardly rarely almost nearly barely instead once")
FORMER = words("former formerly previously originally ex late then")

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
_MODALS = words("will 'll wo would 'd could should might may must can ca shall to")
_INTRANSITIVE = words("died grew moved lived worked studied graduated played resided")


def verb_base(word: str) -> str:
    """The infinitive of a verb that has a wording, else an empty string."""
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    if not word.endswith(("s", "ed", "ing")):
        return word if word in _BASES else ""
    stems = (word, word[:-1], word[:-2], word[:-3], f"{word[:-3]}e", f"{word[:-3]}y", word[:-4])
    return next((stem for stem in stems if stem in _BASES and _inflects(stem, word)), "")


def _inflects(stem: str, word: str) -> bool:
    bare, doubled = stem.removesuffix("e"), stem + stem[-1]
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
