"""The extractive summary: sorts a chat's sentences under headings, after those of the summary before."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise, takewhile
from typing import Literal

from everwas.protocols import Turn
from everwas_pipelines.distilling.cues import cues_in
from everwas_pipelines.distilling.memories import is_standing
from everwas_pipelines.distilling.sentences import Pool, Sentence, clip, is_number, read, sentence, words_of
from everwas_pipelines.distilling.work import Item, follow, is_done, reports_work
from everwas_pipelines.text.sentences import split_sentences
from everwas_pipelines.text.tokens import estimate_tokens

Section = Literal["Goals", "Decisions", "Constraints", "Pending", "Risks", "Done", "Earlier", "Facts"]
SECTIONS: tuple[Section, ...] = ("Goals", "Decisions", "Constraints", "Pending", "Risks", "Done", "Earlier", "Facts")
TOOL = "Tool output"
LATER = "(later) "

_HEADINGS: dict[str, Section] = {section.lower(): section for section in SECTIONS}
_HEADINGS |= {"goal": "Goals", "pending work": "Pending", "open items": "Pending", "next steps": "Pending"}
_BULLET = re.compile(r"^[-*•] +")
_SPEAKER = re.compile(r"([^:.,!?]{1,40}): (?=\S)")
_LONGEST_LINE = 1000


@dataclass(slots=True)
class Line:
    section: Section
    text: str
    """As it is shown, with its speaker."""
    said: Sentence


def line_of(section: Section, said: Sentence, *, later: bool = False) -> Line:
    # A user's words must not pass for someone else's when they are read back.
    speaker = said.speaker or ("User" if said.text.startswith((f"{TOOL}:", "Assistant:", "Plan:")) else "")
    return Line(section, f"{LATER * later}{f'{speaker}: ' * bool(speaker)}{said.text}", said)


def render(lines: Sequence[Line]) -> str:
    """Each section keeps the order of its lines."""
    blocks = ((section, [f"- {line.text}" for line in lines if line.section == section]) for section in SECTIONS)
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


def _read(section: Section, text: str) -> Line:
    bare = text.removeprefix(LATER)
    named = _SPEAKER.match(bare)
    speaker = named[1] if named and (named[1] == TOOL or named[1].istitle()) else ""
    said = sentence(bare[len(speaker) + 2 :] if speaker else bare)
    said.speaker = speaker
    said.source = -1
    said.role = "tool" if speaker == TOOL else "assistant" if speaker in ("Assistant", "Plan") else "user"
    return Line(section, text, said)


_SHARES: dict[Section, int] = {"Decisions": 11, "Constraints": 10, "Earlier": 10, "Pending": 5, "Goals": 2}
_NAME = re.compile(r" [A-Z]\w|[`/_]\w")
_NUMBER = re.compile(r"\d[\d.,:]*")
_ALIKE = 0.6
_MISSES = 12
_CHARACTERS_A_TOKEN = 8
"""More than any tokenizer reaches. It bounds how much of a section is ranked."""


def fit(lines: Sequence[Line], max_tokens: int, count: Callable[[str], int], *, alike: int) -> str:
    """The best lines, with at most `alike` that differ in little more than their numbers."""
    ranked = _ranked(lines, alike, most=_CHARACTERS_A_TOKEN * max_tokens)
    chosen: list[int] = []
    sections: set[Section] = set()
    left = max_tokens
    misses = 0
    for at in ranked:
        line = lines[at]
        cost = count(f"- {line.text}\n" if line.section in sections else f"{line.section}:\n- {line.text}\n")
        if cost <= left + 1:
            chosen.append(at)
            sections.add(line.section)
            left -= cost
        elif (misses := misses + 1) > _MISSES:
            break
    # Tokens need not add up line by line.
    while chosen and count(text := render([lines[at] for at in sorted(chosen)])) > max_tokens:
        chosen.pop()
    if chosen and (ranked[0] in chosen or lines[chosen[0]].section not in ("Facts", "Done")):
        return text
    # Without its heading and dash, a tool's line could be read back as something that was said.
    return _shorten(lines[ranked[0]].text, max_tokens, count) if ranked and lines[ranked[0]].said.role != "tool" else ""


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
        once = {lines[at].text: at for at in (members[::-1] if section == "Goals" else members)}
        order = _by_worth(section, sorted(once.values()), lines)
        spent = 0
        share = _SHARES.get(section, 2)
        allowed = 1 if section in ("Facts", "Done") else 2
        for at, repeats in _with_repeats(order, lines, min(alike, 3) if section == "Goals" else alike, most):
            opens = not spent and section in _SHARES
            spent += len(lines[at].text)
            tier = 2 if lines[at].said.role == "tool" else repeats >= allowed
            places.append((tier, -share if opens else spent / share, at))
    return [at for _, _, at in sorted(places)]


def _by_worth(section: Section, members: list[int], lines: Sequence[Line]) -> list[int]:
    if section in ("Facts", "Earlier"):
        return sorted(members, key=lambda at: (_worth(lines[at]), at), reverse=True)
    if section == "Goals":
        return members[:1] + members[:0:-1]
    if section in ("Decisions", "Constraints"):
        # The oldest have outlasted the most, and the newest may have overturned them.
        ends = list(dict.fromkeys(chain.from_iterable(zip(members, reversed(members), strict=True))))
        ends.sort(key=lambda at: lines[at].said.role != "user" and bool(lines[at].said.speaker))
        return list(dict.fromkeys(_with_reversals(ends, lines)))
    return members[::-1]


def _with_reversals(order: list[int], lines: Sequence[Line]) -> Iterator[int]:
    """A line that was overturned would mislead without the one that overturned it."""
    reversals = {term: at for at in sorted(order) if lines[at].text.startswith(LATER) for term in lines[at].said.terms}
    for at in order:
        yield at
        yield max([at, *(reversals.get(term, at) for term in lines[at].said.terms)])


def _with_repeats(order: list[int], lines: Sequence[Line], alike: int, most: int) -> Iterator[tuple[int, int]]:
    """Each line, with the number of better ones that are like it."""
    shapes: Counter[frozenset[str]] = Counter()
    pool = Pool()
    fresh = 0
    for at in order:
        line = lines[at]
        shape = frozenset([term for term in line.said.terms if not is_number(term)])
        if shapes[shape] >= alike:
            continue
        shapes[shape] += 1
        others = (pool.sets[near] for near in pool.near(shape))
        repeats = sum(len(shape & other) >= _ALIKE * max(len(shape), len(other)) for other in others)
        repeats = shapes[shape] - 1 if line.text.startswith(LATER) else repeats
        if repeats < alike:
            pool.add(shape)
            yield at, repeats
            if (fresh := fresh + (0 if repeats else min(len(line.text), 100))) >= most:
                return


def _worth(line: Line) -> float:
    said = line.said
    if said.role == "tool":
        return -1
    marks = min(len(_NAME.findall(said.text)), 3) + 1.5 * min(len(_NUMBER.findall(said.text)), 2)
    marks += 1.5 * said.has("dated") + 1.5 * said.has("personal") + 3 * said.has("lasting", "taste", "noted")
    marks += 6 * (line.section == "Earlier" and said.has("decided", "choice", "limit", "order", "standing", "todo"))
    return (marks + min(len(said.terms), 8) / 4) * (1 if said.role == "user" else 0.4) / (1 + len(said.text) // 80 / 5)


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
    text = f"{said.text} {following.text}"
    words = [*said.words, ",", "because", *following.words]
    return replace(said, text=text, words=words, terms=said.terms | following.terms, cues=said.cues | {"reason"})


def _elaborates(said: Sentence, following: Sentence) -> bool:
    """A plain statement of fact after a decision is most likely its reason."""
    return said.has("decided", "reversal") and not following.has("personal", "courtesy", "limit", "reminder")


def _accepted(reply: Turn, before: list[Sentence]) -> Sentence | None:
    proposals = [(said, after) for said, after in pairwise([*before, None]) if said and said.has("proposal")]
    # "Yes" to several proposals does not say to which.
    if len(proposals) != 1 or len(before) > 12:
        return None
    first, *rest = split_sentences(reply.text[:300].lower()) or [""]
    answer = " ".join([first, *takewhile(lambda text: text.startswith(("but", "aber")), rest)])
    cues = cues_in(words_of(answer))
    if "accepts" not in cues or "objects" in cues or "?" in answer:
        return None
    whole = _with_reason(*proposals[0])
    if not (whole.has("reason") or {"use", "using", "switch", "switching", "instead", "statt"} & set(whole.words)):
        return None
    label = "Beschlossen" if {"ich", "wir", "vorschlag"} & set(whole.words) else "Agreed"
    text = f"{label}: {_PROPOSING.sub('', whole.text)}".replace("?", ".")
    return replace(whole, text=text, cues=whole.cues | {"decided", "accepts"})


_TOOL_RESULTS = 5
_TOOL_CHARACTERS = 160


def summarise(
    previous: str | None, turns: Sequence[Turn], max_tokens: int, count: Callable[[str], int] = estimate_tokens
) -> str:
    """Fold the turns into the previous summary, which may be any text. Never more than `max_tokens` by `count`."""
    if not turns and count(previous or "") <= max_tokens:
        return previous or ""
    reading = Reading.of(previous, turns)
    return fit([*reading.lines(), *_tool_lines(turns)], max_tokens, count, alike=12)


@dataclass(frozen=True, slots=True)
class Reading:
    """What the rules find in some turns."""

    turns: Sequence[Turn]
    earlier: list[Line]
    spoken: list[list[Sentence]]
    decided: list[Sentence]
    items: list[Item]
    """The open items that were given, those of the previous summary, and then the new ones."""
    social: bool
    """Whether people talk to each other, with no assistant."""

    @classmethod
    def of(cls, previous: str | None, turns: Sequence[Turn]) -> "Reading":
        earlier = list(parse(previous or ""))
        spoken = read(turns)
        items = follow(turns, spoken, [line.said for line in earlier if _is_item(line)])
        social = len({turn.author for turn in turns}) > 1 and all(turn.role == "user" for turn in turns)
        return cls(turns, earlier, spoken, list(decisions(turns, spoken)), items, social)

    def lines(self) -> list[Line]:
        """Every line that a summary could hold, oldest first within each section."""
        closed = {id(item.said) for item in self.items if not item.open}
        lines = [line for line in self.earlier if id(line.said) not in closed]
        decided = any(line.section in ("Decisions", "Earlier") for line in lines)
        for said in self.decided:
            shown = replace(said, speaker="") if said.text.startswith(("Agreed:", "Beschlossen:")) else said
            lines.append(line_of("Decisions", shown, later=decided and said.has("reversal")))
            decided = True
        new = [item for item in self.items if item.earlier is None and not self.social]
        lines += [line_of("Risks" if item.blocks else "Pending", item.said) for item in new if item.open]
        lines += self._other_lines([*self.decided, *(item.said for item in new)], decided)
        return lines or list(self._last_resort())

    def _other_lines(self, placed: list[Sentence], decided: bool) -> Iterator[Line]:
        taken = {said.place: said.text for said in placed}
        asks = self._asks()
        for said in (said for turn in self.spoken for said in turn):
            # The sentence after a decision may have gone with it, as its reason.
            if said.place in taken or taken.get((said.source, said.number - 1), "").endswith(said.text):
                continue
            section = _section(said, self.social)
            if id(said) in asks and section in (None, "Facts", "Done"):
                section = "Goals"
            if section:
                later = said.has("reversal", "overturns") and (
                    section == "Constraints" or (section == "Decisions" and decided)
                )
                yield line_of(section, said, later=later)

    def _asks(self) -> set[int]:
        """What the first and last of the user's turns are about, where no cue tells, as in another language."""
        turns = [turn for turn in self.spoken if turn and turn[0].role == "user" and not turn[0].has("courtesy")]
        turns = [turn for turn in turns if any(said.terms for said in turn)]
        ends = [] if self.social else turns[-1:] if self.earlier else turns[:1] + turns[-1:]
        unmarked = (turn for turn in ends if not any(_section(said, False) == "Goals" for said in turn))
        openings = (next((said for said in turn if len(said.terms) > 2), turn[0]) for turn in unmarked)
        return {id(said) for said in openings if len(said.terms) > 1 and not is_done(said)}

    def _last_resort(self) -> Iterator[Line]:
        said = [turn[0] for turn in self.spoken if turn]
        if not said:
            texts = ((turn.role, clip(turn.text.strip(), 200)) for turn in self.turns if turn.role != "tool")
            said = [replace(sentence(text), speaker=role.title()) for role, text in texts if text]
        return (line_of("Facts", each) for each in said[:2] + said[2:][-1:])


def _is_item(line: Line) -> bool:
    return line.section == "Pending" or (line.section == "Risks" and line.said.has("blocked"))


def _section(said: Sentence, social: bool) -> Section | None:
    if not said.terms:
        return None
    if said.role == "user" and not said.pasted and not social:
        rules = is_standing(said) or said.has("limit", "noted") or said.words[0] == "use"
        if rules and not said.asks and not said.has("idiom"):
            return "Constraints"
        if said.has("choice", "overturns") and not said.asks and not said.has("unsure"):
            return "Decisions"
        if said.has("ask") or (said.asks and len(said.terms) > 1):
            return "Goals"
    if said.asks or said.text.endswith(":") or (said.role == "assistant" and said.has("offer", "narrates")):
        return None
    if said.has("risk") and (said.role == "user" or not said.listed):
        return "Risks"
    if said.role == "assistant" and reports_work(said):
        return "Done"
    return "Facts" if len(said.terms) > 1 or any(map(str.isdigit, said.text)) else None


def _tool_lines(turns: Sequence[Turn]) -> Iterator[Line]:
    for turn in [turn for turn in turns if turn.role == "tool"][-_TOOL_RESULTS:]:
        if text := clip(turn.text, _TOOL_CHARACTERS):
            yield line_of("Facts", replace(sentence(text), role="tool", speaker=TOOL, cues=set()))
