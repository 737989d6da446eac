"""Follows what is still to do, and what stands in its way, through a session."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from everwas.models.claims import Claim, Standing
from everwas.protocols import Turn
from everwas.text import UNSPACED, strip_accents
from everwas_pipelines.distilling.lines import PLAN, Line, Section
from everwas_pipelines.distilling.reading import LONGEST, Statement
from everwas_pipelines.distilling.tools import Step, plan_of
from everwas_pipelines.text.sentences import clip, is_question
from everwas_pipelines.text.terms import is_number, term_of, words_of

_SECTIONS: dict[Standing, Section] = {"next": "Pending", "blocker": "Blocked"}
_BRIEF = 9
"""The most statements of an answer that is not taken for advice."""
_UNSPACED = re.compile(f"[{UNSPACED}]")
_SAME_WORD = 0.6
"""The share of a word's trigrams that another form of it has: "renovar" and "renové"."""
_MOST = 0.8
_FOLLOWED = 100
"""A claim is compared with so many of the session's latest items, which keeps the cost linear."""


class _Terms:
    """A text's terms in order, which are found in another text in any of their forms."""

    def __init__(self, text: str) -> None:
        words = words_of(_UNSPACED.sub(r" \g<0> ", text))
        terms = (strip_accents(term) for word in words for part in word.split("'") if (term := term_of(part)))
        # In any language, the shortest words are articles and prepositions.
        kept = (term for term in terms if len(term) > 2 or not (term.isascii() and term.isalpha()))
        self.trigrams = {term: _trigrams(term) for term in kept}
        self._all = frozenset().union(*self.trigrams.values())

    def missing_in(self, other: "_Terms") -> list[str]:
        return [term for term, own in self.trigrams.items() if len(own & other._all) < _SAME_WORD * len(own)]


def _trigrams(term: str) -> set[str]:
    """A term with a digit matches only itself."""
    marked = f"^{term}"
    return {marked[at : at + 3] for at in range(max(len(marked) - 2, 1))} if term.isalpha() else {f"{marked}$"}


@dataclass
class Item:
    line: Line
    earlier: int | None = None
    """Its index among the items that were open before the turns."""
    open: bool = True
    terms: _Terms = field(init=False)

    def __post_init__(self) -> None:
        self.terms = _Terms(self.line.text)


def follow(turns: Sequence[Turn], statements: Sequence[Statement], earlier: Sequence[Line]) -> list[Item]:
    """The earlier items and then the new ones, each open or not as the turns leave it."""
    board = _Board(earlier)
    interim = _interim(turns)
    social = is_social(turns)
    by_turn = defaultdict(list)
    for said in statements:
        by_turn[said.source].append(said)
    working = any(turn.calls for turn in turns)
    for source, turn in enumerate(turns):
        # A long answer's "next steps" are advice, unless it reports work too.
        reports = any(said.claim and said.claim.standing == "done" for said in by_turn[source])
        advises = turn.role == "assistant" and len(by_turn[source]) > _BRIEF and not (working or reports)
        for said in by_turn[source]:
            claim = said.claim
            if claim is None:
                continue
            if _is_finished(claim) and not is_question(said.text):
                board.close(claim.text, source)
            # "I'll call you tomorrow" between friends is not work.
            is_work = claim.subject == "work" or not social
            if claim.standing in _SECTIONS and is_work and not advises and source not in interim:
                board.mention(Line(_SECTIONS[claim.standing], said.text, said.role, said.speaker, source))
        if turn.calls and (plan := plan_of(turn)) is not None:
            board.replan(plan, source)
    return [*board.earlier, *board.new]


def is_social(turns: Sequence[Turn]) -> bool:
    """Whether people talk to each other, with no assistant."""
    return len({turn.author for turn in turns}) > 1 and all(turn.role == "user" for turn in turns)


def _is_finished(claim: Claim) -> bool:
    """Work also ends by something that happens: "the key has arrived". A decision or a failed attempt ends none."""
    return claim.standing == "done" or (claim.standing in ("change", "event") and claim.kind in ("event", "milestone"))


def _interim(turns: Sequence[Turn]) -> set[int]:
    """The turns after which the assistant used tools and reported again. What they call open, it went on to do."""
    found = set()
    reported = False
    worked = False
    for source in reversed(range(len(turns))):
        turn = turns[source]
        if turn.role == "user":
            reported = worked = False
        elif turn.role == "assistant":
            worked = worked or (reported and bool(turn.calls))
            if worked:
                found.add(source)
            reported = reported or bool(turn.text.strip())
    return found


class _Board:
    def __init__(self, earlier: Sequence[Line]) -> None:
        self.earlier = [Item(line, index) for index, line in enumerate(earlier)]
        self.new: list[Item] = []
        self._steps = {item.line.text: item for item in self.earlier if item.line.speaker == PLAN}

    def mention(self, line: Line) -> Item:
        """Add an item in place of one like it. An earlier one stays instead, and is open again if it was closed."""
        item = Item(line)
        for old in self._followed():
            if not old.line.speaker == line.speaker == PLAN and _is_same(old.terms, item.terms):
                old.open = old.earlier is not None
                if old.open:
                    return old
        self.new.append(item)
        return item

    def close(self, report: str, source: int) -> None:
        terms = _Terms(report)
        for item in self._followed():
            if item.open and item.line.source < source and _settles(terms, item.terms):
                item.open = False

    def replan(self, plan: Sequence[Step], source: int) -> None:
        """A to-do tool's list replaces the one before."""
        before = self._steps
        self._steps = {}
        for item in before.values():
            item.open = False
        for step in sorted(plan, key=lambda step: step.open):
            text = clip(step.text, LONGEST)
            line = Line("Blocked" if step.status == "blocked" else "Pending", text, "assistant", PLAN, source)
            if not step.open:
                self.close(text, source)
            elif (kept := before.get(text)) and kept.line.section == line.section:
                kept.open = True
                self._steps[text] = kept
            elif text and (item := self.mention(line)).line.speaker == PLAN:
                self._steps[text] = item

    def _followed(self) -> list[Item]:
        return [*self.earlier[-_FOLLOWED:], *self.new[-_FOLLOWED:]]


def _is_same(one: _Terms, other: _Terms) -> bool:
    differing = [*one.missing_in(other), *other.missing_in(one)]
    total = len(one.trigrams) + len(other.trigrams)
    return len(differing) < (1 - _MOST) * total and not any(map(is_number, differing))


def _settles(report: _Terms, item: _Terms) -> bool:
    """Whether a report of finished work is about the item. In doubt the item stays open."""
    missing = item.missing_in(report)
    shared = [term for term in item.trigrams if term not in missing]
    if not shared:
        return False
    extra = report.missing_in(item)
    if not missing:
        return len(shared) > 1 or len(extra) < 3
    if len(shared) < 2 or (any(map(is_number, missing)) and any(map(is_number, extra))):
        return False
    # An item opens with what is to be done, which a report may put in other words. It must name all the rest:
    # "deployed to staging" does not settle "deploy to production".
    terms = list(item.trigrams)
    named = terms[terms.index(shared[0]) :]
    if not extra:
        return 2 * len(shared) >= len(named)
    other_verb = terms[0] in missing and next(iter(report.trigrams)) in extra
    return len(shared) >= _MOST * len(named) and (len(shared) > 2 or not other_verb)
