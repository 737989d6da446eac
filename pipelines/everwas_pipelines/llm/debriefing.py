"""Keeps only as much of a model's account of a session as the turns bear out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from everwas.models.base import Kind
from everwas.protocols import Turn
from everwas_pipelines.distilling import Distillate, Learned, distil, summarise
from everwas_pipelines.distilling.calls import artifacts
from everwas_pipelines.distilling.echoes import Known
from everwas_pipelines.distilling.memories import latest
from everwas_pipelines.distilling.results import LONGEST_TEXT, MOST_ARTIFACTS, MOST_ITEMS, SUMMARY_TOKENS
from everwas_pipelines.distilling.sentences import clip
from everwas_pipelines.distilling.words import terms_in
from everwas_pipelines.llm import prompts
from everwas_pipelines.llm.calls import Messages
from everwas_pipelines.llm.replies import LESSON_KINDS, Debrief, Lesson, OpenItem
from everwas_pipelines.llm.slicing import Slice, json_tokens, text_of, trimmed
from everwas_pipelines.statements.number_words import spelled

_DIGITS = re.compile(r"\d+(?:[.,]\d{3})*")
_NUMBERING = re.compile(r"^\s*\d\d?[.)] ")
_BORNE_OUT = 0.6
_KNOWN_TOKENS = 1000
_SHOWN_ITEMS = 30


def without_invented_numbers(summary: str, source: str) -> str:
    """The summary without the sentences that have a number which the source lacks. Empty if only headings remain."""
    given, lines = _numbers(source, words=True), []
    for line in prompts.well_formed(summary).strip().splitlines():
        sentences = re.split(r"(?<=[^\d\s][.!?]) +", line)
        if kept := [each for each in sentences if _numbers(_NUMBERING.sub("", each)) <= given]:
            lines.append(" ".join(kept))
    return "\n".join(lines) if any(line.strip() and not line.endswith(":") for line in lines) else ""


class Debriefing:
    """Gathers the replies about a session's slices. The rules distil the first `excess` turns."""

    def __init__(
        self, turns: Sequence[Turn], excess: int, previous: str | None, known: Sequence[str], open_items: Sequence[str]
    ) -> None:
        self._turns, self._known, self._given = turns, Known(known), len(open_items)
        self._told = "\n".join(known)
        self._so_far = distil(turns[:excess], previous=previous, known=known, open_items=open_items)
        self._summary = self._so_far.summary if excess else previous
        self._items = [Learned(text, "note", 0) for text in open_items] + [*self._so_far.next, *self._so_far.blockers]
        self._closed, self._memories = set(self._so_far.closed), list(self._so_far.memories)
        self._artifacts: list[str] = []

    def prompt(self, part: Slice, room: int) -> Messages:
        """`room` is the tokens that the summary so far, what is known and the open items share."""
        summary = summarise(self._summary, (), room // 3) or None
        told = trimmed(self._told, min(_KNOWN_TOKENS, room // 4))
        room -= json_tokens([summary, told])
        said = terms_in(part.text[:200_000])
        still = [(at, item.text) for at, item in enumerate(self._items) if at not in self._closed]
        still.sort(key=lambda item: -len(said & terms_in(item[1])))
        shown = {}
        for at, text in still[:_SHOWN_ITEMS]:
            room -= json_tokens({"id": at, "text": clip(text, 200)})
            if room >= 0:
                shown[at] = clip(text, 200)
        return prompts.distil(summary, part.shown, told, dict(sorted(shown.items())))

    def take(self, reply: Debrief, part: Slice) -> bool:
        """Add what holds of the reply. False if its summary does not."""
        source = f"{self._summary or ''}\n{part.text}"
        summary, what = (without_invented_numbers(text, source) for text in (reply.summary, reply.what))
        spoken = "\n".join(text_of(self._turns[at]) for at in part.span if self._turns[at].role != "tool")
        if not summary or (len(said := terms_in(source[:200_000])) > 20 and said.isdisjoint(terms_in(summary))):
            return not spoken.strip()
        self._summary, self._so_far = summary, replace(self._so_far, what=clip(what or summary, 600))
        mentioned = terms_in(spoken[-200_000:])
        offered = (at for at in reply.closed if 0 <= at < len(self._items))
        self._closed.update(at for at in offered if mentioned & terms_in(self._items[at].text))
        still = Known(item.text for at, item in enumerate(self._items) if at not in self._closed)
        new = [*self._checked(reply.next, part, "note", 3), *self._checked(reply.blockers, part, "problem", 4)]
        self._items += [item for item in new if not still.repeats(item.text, "user")]
        self._memories += self._checked(reply.memories, part, "fact", 3)
        named = (name for name in reply.artifacts if 2 < len(name) <= 300 and name.isprintable())
        self._artifacts += [name for name in named if re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", part.text)]
        return True

    def result(self) -> Distillate:
        items = latest(item for at, item in enumerate(self._items) if at >= self._given and at not in self._closed)
        written = artifacts(self._turns)
        named = [name for name in dict.fromkeys(self._artifacts) if not any(path.endswith(name) for path in written)]
        return Distillate(
            summary=summarise(self._summary, (), SUMMARY_TOKENS),
            what=self._so_far.what,
            next=tuple(item for item in items if item.kind == "note")[-MOST_ITEMS:],
            blockers=tuple(item for item in items if item.kind == "problem")[-MOST_ITEMS:],
            artifacts=(*written, *named)[:MOST_ARTIFACTS],
            memories=tuple(latest(self._memories)),
            closed=tuple(sorted(at for at in self._closed if at < self._given)),
        )

    def _checked(
        self, claims: Sequence[OpenItem | Lesson], part: Slice, kind: Kind, importance: int
    ) -> Iterator[Learned]:
        for claim in claims:
            text = clip(claim.text, 2 * LONGEST_TEXT)
            named, weight = kind, importance
            if isinstance(claim, Lesson):
                named = next((each for each in LESSON_KINDS if each == claim.kind.strip().lower()), kind)
                # Importance 5 never fades, which is for a person to say.
                weight = min(max(claim.importance, 1), 4)
            if claim.turn in part.span and len(text) <= LONGEST_TEXT and self._holds(text, named, claim.turn):
                yield Learned(text, named, claim.turn, weight)

    def _holds(self, text: str, kind: Kind, source: int) -> bool:
        turn, terms = self._turns[source], terms_in(text)
        # A decision may be spread over a proposal and its acceptance. Preferences and facts are the user's to state.
        roles = ("user",) if kind in ("preference", "fact") else ("user", "assistant")
        near = (each for each in self._turns[max(source - 2, 0) : source + 2] if each.role in roles)
        evidence = "\n".join(text_of(each)[:50_000] for each in near)
        if turn.role == "tool" or not terms or not _numbers(text) <= _numbers(evidence, words=True):
            return False
        if len(terms & terms_in(evidence)) < _BORNE_OUT * len(terms):
            return False
        own = turn.role == "user" and len(terms & terms_in(turn.text[:50_000])) >= _BORNE_OUT * len(terms)
        changes = own and not self._known.repeats(turn.text[:50_000], "user")
        return not self._known.repeats(text, "user" if changes else "assistant")


def _numbers(text: str, *, words: bool = False) -> set[str]:
    """Without separators, so that 1,500 is 1500. With `words`, "three" is 3 too."""
    found = {re.sub(r"\D", "", number).lstrip("0") for number in _DIGITS.findall(text)}
    if words:
        found |= {str(spelled([word], 0)[0]) for word in set(re.findall(r"[^\W\d]{3,30}", text[:200_000].lower()))}
    return found - {""}
