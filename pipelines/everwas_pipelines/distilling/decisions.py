"""Finds what was decided, with the reason."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from everwas.protocols import Turn
from everwas_pipelines.distilling.cues import cues_in
from everwas_pipelines.distilling.sentences import Sentence
from everwas_pipelines.distilling.words import words_of

_PROPOSING = re.compile(
    r"""^(?: i(?:['’]d|\ would)?\ (?:suggest|recommend|propose)(?:\ that)?(?:\ we|\ you)? | i(?:['’]d|\ would)
         | we\ (?:should|could) | (?:shall|should)\ we | (?:how|what)\ about | my\ recommendation(?:\ is(?:\ to)?|:)
         | ich\ (?:schlage\ vor,?|empfehle,?) | mein\ vorschlag(?:\ ist|:) ) \ """,
    re.IGNORECASE | re.VERBOSE,
)


def decisions(turns: Sequence[Turn], spoken: Sequence[list[Sentence]]) -> Iterator[Sentence]:
    """In order. One that was accepted has the place and role of its proposal."""
    before: list[Sentence] = []
    for turn, said in zip(turns, spoken, strict=True):
        if turn.role == "user" and (accepted := _accepted(turn, before)):
            yield accepted
        for this, following in pairwise([*said, None]):
            if this and this.has("decided", "choice", "chose", "contrast"):
                whole = _with_reason(this, following)
                if _decides(this, whole):
                    yield whole
        if said or turn.role == "user":
            before = said if turn.role == "assistant" else []


def _decides(said: Sentence, whole: Sentence) -> bool:
    if said.asks or said.has("unsure", "idiom") or not said.terms:
        return False
    if said.role == "assistant":
        acted = said.words[0] == "i" and not said.has("proposal", "offer", "narrates") and said.words[1:2] != ["will"]
        return whole.has("reason") and (said.has("chose") or (acted and said.has("contrast")))
    return said.has("decided") or (said.has("choice") and (whole.has("reason") or said.has("reversal")))


def _with_reason(said: Sentence, following: Sentence | None) -> Sentence:
    if said.has("purpose") and not said.has("infinitive"):
        return replace(said, cues=said.cues | {"reason"})
    if said.has("reason") or following is None or following.asks or following.pasted:
        return said
    if following.has("ask", "decided", "choice", "chose", "todo", "offer", "order", "standing", "narrates", "done"):
        return said
    if not (following.has("explains", "reason") or _elaborates(said, following)):
        return said
    if len(following.terms) < (1 if following.has("explains") else 3):
        return said
    text, words = f"{said.text} {following.text}", [*said.words, ",", "because", *following.words]
    return replace(said, text=text, words=words, terms=said.terms | following.terms, cues=said.cues | {"reason"})


def _elaborates(said: Sentence, following: Sentence) -> bool:
    """A plain statement of fact after a decision is most likely its reason."""
    return said.has("decided", "reversal") and not following.has("personal", "courtesy", "limit", "reminder")


def _accepted(reply: Turn, before: list[Sentence]) -> Sentence | None:
    proposals = [(said, after) for said, after in pairwise([*before, None]) if said and said.has("proposal")]
    # "Yes" to several proposals does not say to which.
    if len(proposals) != 1 or len(before) > 12:
        return None
    answer = re.split(r"(?<=[.!?])\s(?!but|aber)", reply.text[:300].lower())[0]
    cues = cues_in(words_of(answer))
    if "accepts" not in cues or "objects" in cues or "?" in answer:
        return None
    whole = _with_reason(*proposals[0])
    if not (whole.has("reason") or {"use", "using", "switch", "switching", "instead", "statt"} & set(whole.words)):
        return None
    label = "Beschlossen" if {"ich", "wir", "vorschlag"} & set(whole.words) else "Agreed"
    text = f"{label}: {_PROPOSING.sub('', whole.text)}".replace("?", ".")
    return replace(whole, text=text, cues=whole.cues | {"decided", "accepts"})
