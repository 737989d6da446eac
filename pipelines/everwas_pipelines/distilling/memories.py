"""Picks the sentences that will still matter in another session. In doubt it leaves one out."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from everwas.models.base import Kind
from everwas.text import word_set
from everwas_pipelines.distilling.cues import Cue
from everwas_pipelines.distilling.sentences import Known, Pool, Sentence, stance_of, term_of, words_of

SUMMARY_TOKENS = 250
MOST_ARTIFACTS = 20
MOST_ITEMS = 10
LONGEST_TEXT = 990


@dataclass(frozen=True, slots=True)
class Learned:
    """A memory or an open item."""

    text: str
    kind: Kind
    source: int
    """The index of the turn that it comes from."""
    importance: int = 3


@dataclass(frozen=True, slots=True)
class Distillate:
    """What a session leaves behind."""

    summary: str = ""
    """The most important first. Empty only if nobody said anything."""
    what: str = ""
    """The task, and where it stands."""
    next: tuple[Learned, ...] = ()
    blockers: tuple[Learned, ...] = ()
    artifacts: tuple[str, ...] = ()
    """Files that were written, branches and pull requests."""
    memories: tuple[Learned, ...] = ()
    closed: tuple[int, ...] = ()
    """The indexes of the open items that the turns say are done or dropped."""


_REQUEST = re.compile(
    r"""(?: [,;:] | \ [-–—] | ,?\ (?:and|so|but|und|also) ) \ (?:so\ )?
        (?: (?:can|could|would|do)\ you | (?:what|how|which)\ (?:is|are|do|should|can|would) | any\ \w+\ (?:for|on)
          | i(?:\ need|\ want|['’]d\ like|\ would\ like|(?:['’]m|\ am|\ was)\ (?:looking|wondering|trying))
          | kannst\ du | können\ sie | (?:ich\ )?(?:brauche|suche) )\b""",
    re.IGNORECASE | re.VERBOSE,
)
# A make of thing that someone has, or in German what they are.
_NAMED = re.compile(r"(?:I|We) (?:have|drive|own) an? (?:\d{4} )?[a-z]?[A-Z]|Ich bin [A-ZÄÖÜ]")
_STATING: tuple[Cue, ...] = ("standing", "order", "noted", "taste", "lasting", "here", "likes", "has")
_LONG_TURN = 25
# "I like the idea" is a reply, not a taste.
_REACTION = word_set("the that this these those it them how what you your all both where option number")
_PRONOUNS = word_set("it that this them these those they he she him her es das dies ihn")
_BEFORE_CLAUSE = word_set("remember mind note forget decided agreed is sure prefer so")
_NOT_POINTING = word_set("project repo repository codebase app team company service account when if")


def memories(
    spoken: Sequence[list[Sentence]], decided: Iterable[Sentence], known: Known, *, social: bool
) -> list[Learned]:
    """In the order said. `social` says that people talk to each other, so that "always" instructs nobody."""
    kept: list[tuple[Sentence, Kind, int]] = [
        (said, "decision", 4 if said.has("reason") else 3) for said in decided if _is_lasting(said, social)
    ]
    taken = {said.place for said, _, _ in kept}
    for said in (said for turn in spoken if turn and turn[0].role == "user" for said in _own_words(turn)):
        if (said.lead or said.has(*_STATING)) and said.place not in taken:
            kept.extend(_stated(said, social))
    kept.sort(key=lambda each: each[0].place)
    return latest(
        Learned(said.text, kind, said.source, importance)
        for said, kind, importance in kept
        if not _leans(said) and not said.text.endswith(("…", ":")) and not known.repeats(said.text, said.role)
    )


def is_standing(said: Sentence) -> bool:
    """Whether it says how things are always to be done."""
    local = said.has("here") and (said.has("limit") or said.words[0] == "use")
    return (local or said.has("standing", "order") or "standing" in said.lead) and not said.has("idiom")


def latest(learned: Iterable[Learned]) -> list[Learned]:
    """Without repeats, and without the preferences and decisions that a later one turns down."""
    kept: dict[int, Learned] = {}
    pool = Pool()
    for new in learned:
        order = stance_of(words_of(new.text))
        stance = frozenset(order)
        denied = next((term[1:] for term in order if term[0] == "!"), "")
        opposite = frozenset(term[1:] if term[0] == "!" else f"!{term}" for term in stance)
        near = [at for at in pool.near(stance | opposite) if at in kept]
        if any(stance <= pool.sets[at] for at in near):
            continue
        for at in near:
            old = pool.sets[at]
            chosen = kept[at].kind == new.kind == "decision" and kept[at].source < new.source
            if old <= stance or old == opposite or (chosen and _turns_down(new.text, denied, old)):
                del kept[at]
        kept[len(pool.sets)] = new
        pool.add(stance)
    return list(kept.values())


def _turns_down(text: str, denied: str, old: frozenset[str]) -> bool:
    return denied in old and re.search(r"\b(?:instead of|rather than|statt|no longer|, not) ", text) is not None


def _own_words(turn: list[Sentence]) -> Iterator[Sentence]:
    """The middle of a very long message is most likely a pasted text."""
    for at, said in enumerate(turn):
        if not said.pasted and (len(turn) <= _LONG_TURN or said.lead or min(at, len(turn) - 1 - at) < 3):
            yield said


def _is_lasting(decision: Sentence, social: bool) -> bool:
    if decision.has("musing") or (social and not (decision.has("decided") and decision.has("reason"))):
        return False
    if decision.has("passing") and not (decision.has("decided") and decision.has("reason")):
        return False
    shared = not {"we", "us", "team", "decision", "wir", "uns", "entscheidung"}.isdisjoint(decision.words)
    return decision.has("reason") or (shared and len(decision.terms) > 1)


def _stated(said: Sentence, social: bool) -> Iterator[tuple[Sentence, Kind, int]]:
    if (request := _REQUEST.search(said.text)) and (head := said.saying(f"{said.text[: request.start()]}.")).terms:
        said = head if head.has(*_STATING) else said
    firm = not {"always", "never", "immer", "nie"}.isdisjoint(said.words) and said.words[0] in ("if", "wenn")
    firm = firm and {"ever", "were", "would", "wäre"}.isdisjoint(said.words)
    polite = said.has("ask") and said.has("standing") and said.words[0] in ("can", "could", "kannst")
    if (said.asks and not polite) or (said.has("unsure") and not firm) or said.has("passing", "idiom"):
        return
    if said.has("musing") and "prefer" not in said.words:
        return
    if is_standing(said):
        if not social or said.words[0] in ("i", "ich"):
            yield said, "preference", 4
    elif said.has("taste") or (said.has("likes") and not social and _REACTION.isdisjoint(said.words[:5])):
        yield said, "preference", 3
    elif said.has("noted") or "noted" in said.lead:
        if not social:
            yield said, "fact", 4
    elif (said.has("lasting") or _NAMED.match(said.text)) and not said.has(
        "trouble", "ask", "todo", "blocked", "reason"
    ):
        yield said, "fact", 3


def _leans(said: Sentence) -> bool:
    """Whether it points at something that it does not name."""
    if said.has("pointer") or not said.terms:
        return True
    named = 0
    words = ["", *said.words, ""]
    for before, word, after in zip(words, words[1:], words[2:], strict=False):
        if word in _PRONOUNS and after not in _NOT_POINTING and not _is_no_pronoun(before, word, after):
            return True
        named += bool(term_of(word))
        if named > 1 or (named and word in (",", "because", "since", "weil", "da")):
            break
    return False


def _is_no_pronoun(before: str, word: str, after: str) -> bool:
    if word == "that":
        return before in _BEFORE_CLAUSE and after not in ("", ",", "because")
    return word == "das" and bool(after and term_of(after))
