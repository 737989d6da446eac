"""A summary's lines: how they are written under headings, read back, and chosen to fit a budget."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Literal, get_args

from everwas_pipelines.text.sentences import clip, split_sentences
from everwas_pipelines.text.terms import Pool, is_number, terms_in

Section = Literal[
    "Goals", "Decisions", "Constraints", "Pending", "Blocked", "Risks", "Done", "Facts", "Earlier", "Notes"
]
SECTIONS: tuple[Section, ...] = get_args(Section)

ASSISTANT = "Assistant"
PLAN = "Plan"
"""The speaker of a step from a to-do tool."""
TOOL = "Tool output"

_LATER = "(later) "
_HEADINGS: dict[str, Section] = {section.lower(): section for section in SECTIONS}
_HEADINGS |= {"goal": "Goals", "pending work": "Pending", "open items": "Pending", "next steps": "Pending"}
_ROLES = {ASSISTANT: "assistant", PLAN: "assistant", TOOL: "tool"}
_BULLET = re.compile(r"^[-*•] +")
_SPEAKER = re.compile(r"([^:.,!?]{1,40}): (?=\S)")
_LONGEST_LINE = 1000

_SHARES: dict[Section, int] = {
    "Decisions": 11,
    "Constraints": 10,
    "Earlier": 10,
    "Facts": 8,
    "Pending": 5,
    "Blocked": 5,
    "Goals": 3,
}
"""How much of a summary each section gets, beside 2 for any other. These also get their best line first."""
_NAME = re.compile(r" [A-Z]\w|[`/_]\w")
_NUMBER = re.compile(r"\d[\d.,:]*")
_ALIKE = 0.6
_MISSES = 12
_CHARACTERS_A_TOKEN = 8
"""More than any tokenizer reaches. It bounds how much of a section is ranked."""


@dataclass(frozen=True)
class Line:
    section: Section
    text: str
    role: str = "user"
    speaker: str = ""
    """Empty for a user without a name."""
    source: int = -1
    """The index of its turn, or -1 if it is from an earlier summary."""
    later: bool = False
    """Whether it changes something, and so may overturn a line above it."""

    @cached_property
    def terms(self) -> frozenset[str]:
        return terms_in(self.text)

    @cached_property
    def shown(self) -> str:
        # A user's words must not pass for someone else's when they are read back.
        speaker = self.speaker or ("User" if self.text.partition(":")[0] in _ROLES else "")
        return f"{_LATER * self.later}{f'{speaker}: ' * bool(speaker)}{self.text}"


def render(lines: Sequence[Line]) -> str:
    """Each section keeps the order of its lines."""
    blocks = ((section, [f"- {line.shown}" for line in lines if line.section == section]) for section in SECTIONS)
    return "\n".join(f"{section}:\n" + "\n".join(rows) for section, rows in blocks if rows)


def parse(summary: str) -> Iterator[Line]:
    """Text that stands under none of the headings is "Earlier", sentence by sentence."""
    section: Section = "Earlier"
    for row in filter(None, map(str.strip, summary.splitlines())):
        bullet = _BULLET.match(row)
        if not bullet and (heading := _HEADINGS.get(row.strip("#*: ").lower())):
            section = heading
        elif not any(map(str.isalnum, row)):
            continue
        elif bullet and len(row) <= _LONGEST_LINE:
            yield _read(section, clip(row[bullet.end() :], _LONGEST_LINE))
        else:
            section = section if bullet else "Earlier"
            yield from (_read(section, text) for part in split_sentences(row) for text in _pieces(part))


def _pieces(text: str) -> Iterator[str]:
    return filter(None, (clip(piece, _LONGEST_LINE) for piece in re.findall(r".{1,400}(?:\s|$)|.{400}", text)))


def _read(section: Section, shown: str) -> Line:
    text = shown.removeprefix(_LATER)
    named = _SPEAKER.match(text)
    speaker = named[1] if named and (named[1] == TOOL or named[1].istitle()) else ""
    words = text[len(speaker) + 2 :] if speaker else text
    return Line(section, words, _ROLES.get(speaker, "user"), speaker, later=text != shown)


def fit(lines: Sequence[Line], max_tokens: int, count: Callable[[str], int], *, alike: int) -> str:
    """The best lines, with at most `alike` that differ in little more than their numbers."""
    ranked = _ranked(lines, alike, most=_CHARACTERS_A_TOKEN * max_tokens)
    chosen: list[int] = []
    sections: set[Section] = set()
    left = max_tokens
    misses = 0
    for at in ranked:
        line = lines[at]
        cost = count(f"- {line.shown}\n" if line.section in sections else f"{line.section}:\n- {line.shown}\n")
        if cost <= left + 1:
            chosen.append(at)
            sections.add(line.section)
            left -= cost
        elif (misses := misses + 1) > _MISSES:
            break
    # Tokens need not add up line by line.
    while chosen and count(text := render([lines[at] for at in sorted(chosen)])) > max_tokens:
        chosen.pop()
    if chosen and (ranked[0] in chosen or lines[chosen[0]].section not in ("Notes", "Done")):
        return text
    # Without its heading and dash, a tool's line could be read back as something that was said.
    return _shorten(lines[ranked[0]].shown, max_tokens, count) if ranked and lines[ranked[0]].role != "tool" else ""


def _shorten(text: str, max_tokens: int, count: Callable[[str], int]) -> str:
    """As much of a line's start as fits."""
    low = 0
    high = len(text)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if count(clip(text, middle)) <= max_tokens else (low, middle - 1)
    return clip(text, low) if low > 1 else ""


def _ranked(lines: Sequence[Line], alike: int, most: int) -> list[int]:
    """Sections take turns by their shares. Repeats come after all else that was said, and tool output last."""
    places: list[tuple[int, float, int]] = []
    for section in SECTIONS:
        members = [at for at, line in enumerate(lines) if line.section == section]
        # What is said again is the latest word on it, but the first goal stays the first.
        once = {lines[at].shown: at for at in (members[::-1] if section == "Goals" else members)}
        order = _by_worth(section, sorted(once.values()), lines)
        spent = 0
        share = _SHARES.get(section, 2)
        allowed = 1 if section in ("Notes", "Done") else 2
        for at, repeats in _with_repeats(order, lines, min(alike, 3) if section == "Goals" else alike, most):
            opens = not spent and section in _SHARES
            spent += len(lines[at].shown)
            tier = 2 if lines[at].role == "tool" else repeats >= allowed
            places.append((tier, -share if opens else spent / share, at))
    return [at for _, _, at in sorted(places)]


def _by_worth(section: Section, members: list[int], lines: Sequence[Line]) -> list[int]:
    if section in ("Facts", "Earlier", "Notes"):
        return sorted(members, key=lambda at: (_worth(lines[at]), at), reverse=True)
    if section == "Goals":
        return members[:1] + members[:0:-1]
    if section in ("Decisions", "Constraints"):
        # The oldest have outlasted the most, and the newest may have overturned them.
        ends = list(dict.fromkeys(chain.from_iterable(zip(members, reversed(members), strict=True))))
        ends.sort(key=lambda at: lines[at].role != "user")
        return list(dict.fromkeys(_with_reversals(ends, lines)))
    return members[::-1]


def _with_reversals(order: list[int], lines: Sequence[Line]) -> Iterator[int]:
    """A line that was overturned would mislead without the one that overturned it."""
    reversals = {term: at for at in sorted(order) if lines[at].later for term in lines[at].terms}
    for at in order:
        yield at
        yield max([at, *(reversals.get(term, at) for term in lines[at].terms)])


def _with_repeats(order: list[int], lines: Sequence[Line], alike: int, most: int) -> Iterator[tuple[int, int]]:
    """Each line, with the number of better ones that are like it."""
    shapes: Counter[frozenset[str]] = Counter()
    pool = Pool()
    fresh = 0
    for at in order:
        line = lines[at]
        shape = frozenset([term for term in line.terms if not is_number(term)])
        if shapes[shape] >= alike:
            continue
        shapes[shape] += 1
        others = (pool.sets[near] for near in pool.near(shape))
        repeats = sum(len(shape & other) >= _ALIKE * max(len(shape), len(other)) for other in others)
        repeats = shapes[shape] - 1 if line.later else repeats
        if repeats < alike:
            pool.add(shape)
            yield at, repeats
            if (fresh := fresh + (0 if repeats else min(len(line.shown), 100))) >= most:
                return


def _worth(line: Line) -> float:
    """Names and numbers are what a model cannot guess, and a user's words count for more than its own."""
    if line.role == "tool":
        return -1
    marks = min(len(_NAME.findall(line.text)), 3) + 1.5 * min(len(_NUMBER.findall(line.text)), 2)
    return (marks + min(len(line.terms), 8) / 4) * (1 if line.role == "user" else 0.4) / (1 + len(line.text) // 80 / 5)
