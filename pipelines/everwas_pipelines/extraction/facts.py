"""Choose the sentences worth parsing, and turn their claims into facts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from everwas import ExtractedFact
from everwas.text import Language, word_set
from everwas_pipelines.extraction.clauses import Claim, EnglishReader, GermanReader, Masked, is_hedged, mask, verb_base
from everwas_pipelines.extraction.lexicon import GERMAN_FORMS, KINDS, ROLES, VERBS
from everwas_pipelines.extraction.names import follow, head_type
from everwas_pipelines.extraction.parsing import Mention, Node, Sentence

_LONGEST = 70
_MOST_CLAIMS = 24
_NOUNS = {language: frozenset(role.split()[-1] for role in ROLES[language]) for language in ROLES}
_EARLIER = word_set("""
    as when then later before after ago until once first originally eventually subsequently where but als dann
    später danach vor
""")
_LIVES_IN = VERBS["en"]["live in"]


@dataclass(frozen=True, slots=True)
class Candidate:
    """A sentence that may hold a fact."""

    sentence: Sentence
    masked: Masked
    refer: Callable[[str], Mention | None]


def candidates(
    sentences: Sequence[Sentence], language: Language, author: str | None, title: Mention | None
) -> Iterator[Candidate]:
    """Yield the sentences with two things to relate and a wording that could relate them."""
    for sentence, refer in zip(sentences, follow(sentences, author, title), strict=True):
        if not sentence.mentions or is_hedged(sentence):
            continue
        masked = mask(sentence, language)
        lowers = [word.lower() for word in masked.words]
        referring = language == "de" or any(map(refer, lowers))
        if not masked.mentions or len(masked.mentions) + referring < 2 or len(lowers) > _LONGEST:
            continue
        if _has_wording(lowers, language):
            yield Candidate(sentence, masked, refer)


def _has_wording(lowers: list[str], language: Language) -> bool:
    for word, following in zip(lowers, [*lowers[1:], ""], strict=True):
        if word.removesuffix("s") in _NOUNS[language] or word in _NOUNS[language]:
            return True
        if f"{word} {following}" in KINDS[language]:
            return True
        verb = verb_base(word) if language == "en" else GERMAN_FORMS.get(word, ("",))[0]
        if (
            verb not in ("", "be", "sein", "haben", "werden")
            or (word, following) == ("sitz", "in")
            or (verb == "be" and following == "from")
        ):
            return True
    return False


def read(
    candidate: Candidate, tree: list[Node], language: Language, *, news: bool
) -> Iterator[tuple[ExtractedFact, str, str]]:
    """Yield each fact with the types that it implies for its subject and object.

    With `news`, the text tells of recent events, so whoever moved somewhere lives there.
    """
    reader = (EnglishReader if language == "en" else GermanReader)(tree, candidate.masked, candidate.refer)
    claims = list(reader.claims())
    evidence = candidate.sentence.text
    for claim in claims if len(claims) <= _MOST_CLAIMS else ():
        relation = claim.relation
        past = claim.past
        subject, object_ = (claim.second, claim.first) if relation.inverse else (claim.first, claim.second)
        if relation.present == "moved_to" and not past:
            continue
        if news and _is_new_home(claim, candidate.sentence):
            relation = _LIVES_IN
            past = False
        if (
            not _is_same(subject.name, object_.name)
            and _fits(subject, relation.subject)
            and _fits(object_, relation.object)
        ):
            fact = ExtractedFact(subject.name, relation.past if past else relation.present, object_.name, evidence)
            yield fact, _implied(subject, relation.subject), _implied(object_, relation.object)


def _implied(mention: Mention, kind: str) -> str:
    """The type that a relation gives an entity, or an empty string to leave it as it is."""
    if kind and not kind.endswith("?"):
        return kind
    if mention.start == mention.end:
        return mention.type
    return "" if mention.sure or mention.type == "tool" else kind.removesuffix("?")


def _is_same(one: str, other: str) -> bool:
    """Also true of "Porto" and "Porto, Portugal"."""
    return one.partition(",")[0].casefold() == other.partition(",")[0].casefold()


def _is_new_home(claim: Claim, sentence: Sentence) -> bool:
    return (
        claim.relation.present == "moved_to"
        and _fits(claim.first, "person")
        and _fits(claim.second, "place")
        and not any(word.lower in _EARLIER or word.lower[:2] == "19" for word in sentence.words)
    )


def _fits(mention: Mention, kind: str) -> bool:
    """Whether the entity can have the type. Only spelling rules one out, as the model's types are unsure."""
    if kind not in ("person", "place"):
        return True
    if mention.start == mention.end and mention.type == kind:
        return True
    barred = ("organisation", "tool") if kind == "person" else ("event", "tool")
    is_tool = mention.type == "tool" and (mention.sure or mention.start == mention.end)
    return not is_tool and head_type(mention.name) not in barred
