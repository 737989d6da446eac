"""Sums up a chat in its own words: each claim goes under the heading of its standing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from everwas.models.base import Kind
from everwas.models.claims import LASTING, Claim, ClaimReader, Standing
from everwas.protocols import Turn
from everwas_pipelines.distilling.echoes import Known
from everwas_pipelines.distilling.items import follow, is_social
from everwas_pipelines.distilling.lines import PLAN, SECTIONS, TOOL, Line, Section, fit, parse, render
from everwas_pipelines.distilling.reading import Statement, read
from everwas_pipelines.distilling.tools import artifacts
from everwas_pipelines.text.sentences import clip, has_final_stop, is_question
from everwas_pipelines.text.terms import is_number, words_of
from everwas_pipelines.text.tokens import estimate_tokens

SUMMARY_TOKENS = 250
MOST_ITEMS = 10
LONGEST_TEXT = 990

_SECTIONS: dict[Standing, Section] = {"goal": "Goals", "rule": "Constraints", "risk": "Risks", "done": "Done"}
_TOOL_RESULTS = 5
_TOOL_CHARACTERS = 160
_FEWEST_TERMS = 3
"""A sentence with no claim and fewer terms is a greeting, or a word of thanks."""


@dataclass(frozen=True, slots=True)
class Learned:
    """An open item."""

    text: str
    kind: Kind
    source: int
    """The index of the turn that it comes from."""
    importance: int = 3


@dataclass(frozen=True, slots=True)
class Distillate:
    """What a session leaves behind, beside the memories that its turns have become."""

    summary: str = ""
    """Empty if nothing of substance was said."""
    what: str = ""
    """The task, and where it stands."""
    next: tuple[Learned, ...] = ()
    blockers: tuple[Learned, ...] = ()
    artifacts: tuple[str, ...] = ()
    """Files that were written, branches and pull requests."""
    closed: tuple[int, ...] = ()
    """The indexes of the open items that the turns say are done."""


def summarise(
    previous: str | None,
    turns: Sequence[Turn],
    max_tokens: int,
    count: Callable[[str], int] = estimate_tokens,
    reader: ClaimReader | None = None,
) -> str:
    """Fold the turns into the previous summary, which may be any text. Never more than `max_tokens` by `count`.

    Room that the claims leave goes to the other sentences, those with names and numbers first, and then to tool output.
    """
    if not turns and count(previous or "") <= max_tokens:
        return previous or ""
    lines, others = _lines(previous, turns, read(turns, reader))
    return fit([*lines, *others, *_tool_lines(turns)], max_tokens, count, alike=12)


def distil(
    turns: Sequence[Turn],
    reader: ClaimReader | None,
    *,
    previous: str | None = None,
    known: Sequence[str] = (),
    open_items: Sequence[str] = (),
) -> Distillate:
    """What the turns leave behind.

    `previous` is the summary of the session's earlier turns. Nothing is kept that only repeats `known`, its
    instructions and recalled context, and no item is opened that is among `open_items`.
    """
    statements = read(turns, reader)
    echoes = Known(known)

    def is_news(line: Line) -> bool:
        role = "user" if line.speaker == PLAN else line.role
        return line.section in ("Goals", "Done", "Earlier") or not echoes.repeats(line.text, role)

    # The summary's own pending lines may have been closed since, so they have no say here.
    items = follow(turns, statements, [Line("Pending", text) for text in open_items])
    opened = [item.line for item in items if item.open and item.earlier is None and is_news(item.line)]
    claimed, others = _lines(previous, turns, statements)
    lines = [line for line in claimed if is_news(line)]
    lines = lines or [line for line in others if len(line.terms) >= _FEWEST_TERMS and is_news(line)][:3]
    goals = [line for line in lines if line.section == "Goals"]
    shown = [*goals[:1], *goals[1:][-2:], *(line for line in lines if line.section != "Goals")]
    return Distillate(
        summary=fit(shown, SUMMARY_TOKENS, estimate_tokens, alike=2),
        what=_what(lines, len(turns) - 1 if turns and turns[-1].role == "user" else None),
        next=tuple(Learned(i.text, "note", i.source) for i in opened if i.section == "Pending")[-MOST_ITEMS:],
        blockers=tuple(Learned(i.text, "problem", i.source, 4) for i in opened if i.section == "Blocked")[-MOST_ITEMS:],
        artifacts=artifacts(turns),
        closed=tuple(item.earlier for item in items if item.earlier is not None and not item.open),
    )


def still_said(summary: str, turns: Sequence[Turn]) -> str:
    """The summary's lines whose every word is in one of the turns, or in the one that it answers."""
    texts = [" ".join([turn.text, *(raw for _, raw in turn.calls)]) for turn in turns if turn.role != "tool"]
    exchanges = [before | own for before, own in pairwise([set(), *(set(words_of(text)) for text in texts)])]
    return render([line for line in parse(summary) if any(map(set(words_of(line.text)).issubset, exchanges))])


def _lines(previous: str | None, turns: Sequence[Turn], said: Sequence[Statement]) -> tuple[list[Line], list[Line]]:
    """Every line that a summary could hold, oldest first within each section: those of claims, and the others."""
    earlier = list(parse(previous or ""))
    items = follow(turns, said, [line for line in earlier if line.section in ("Pending", "Blocked")])
    lines = [line for line in earlier if line.section not in ("Pending", "Blocked")]
    lines += [item.line for item in items if item.open]
    social = is_social(turns)
    decided = any(line.section in ("Decisions", "Earlier") for line in lines)
    others = []
    for each in said:
        if each.claim is None:
            line = Line("Notes", each.text, each.role, each.speaker, each.source)
            if _is_informative(line):
                others.append(line)
        elif section := _section(each.claim, each.role, social):
            later = decided and section == "Decisions" and each.claim.standing == "change"
            lines.append(Line(section, each.text, each.role, each.speaker, each.source, later))
            decided = decided or section == "Decisions"
    lines = [line for line in lines if line.terms]

    # A chat is about its opening turn, even if that has no claim or was not read.
    first = next((line for line in others if line.role == "user" and len(line.terms) >= _FEWEST_TERMS), None)
    if first and not earlier and not social and all(line.source > first.source for line in lines):
        others.remove(first)
        lines.insert(0, Line("Goals", first.text, first.role, first.speaker, first.source))
    return lines, others


def _section(claim: Claim, role: str, social: bool) -> Section | None:
    if claim.standing in ("next", "blocker"):
        return None
    # Only a user who talks to an assistant sets its goals and rules.
    if claim.standing in ("goal", "rule") and (social or role != "user"):
        return "Facts" if claim.standing == "rule" else None
    if claim.standing in _SECTIONS:
        return _SECTIONS[claim.standing]
    if claim.standing not in LASTING:
        return "Notes"
    changes_work = claim.standing in ("change", "plan") and claim.subject == "work"
    return "Decisions" if claim.kind == "decision" or changes_work else "Facts"


def _is_informative(line: Line) -> bool:
    if line.text.endswith((":", "：")) or (line.role == "assistant" and is_question(line.text)):
        return False
    return len(line.terms) > 1 or any(map(is_number, line.terms))


def _tool_lines(turns: Sequence[Turn]) -> Iterator[Line]:
    for turn in [turn for turn in turns if turn.role == "tool"][-_TOOL_RESULTS:]:
        if text := clip(turn.text, _TOOL_CHARACTERS):
            yield Line("Notes", text, "tool", TOOL)


def _what(lines: list[Line], unanswered: int | None) -> str:
    """The first goal, and the line that best says how things stand."""
    if not lines:
        return ""
    of = {section: [line for line in lines if line.section == section] for section in SECTIONS}
    task = (of["Goals"] or of["Earlier"] or of["Decisions"] or [max(lines, key=lambda line: len(line.terms))])[0]
    states = {
        "Not answered yet": [line for line in of["Goals"] if line.source == unanswered],
        "Blocked": of["Blocked"][-1:],
        "Done": _of_last_turn(of["Done"]),
        "Open": of["Pending"],
        "Last asked": of["Goals"][-1:],
        "Last reply": _of_last_turn([line for line in lines if line.role == "assistant"]),
    }
    found = (f"{label}: {line.text}" for label, some in states.items() for line in some if line is not task)
    text = clip(task.shown, 300).removeprefix("User: ")
    return f"{text}{'' if has_final_stop(text) or not text else '.'} {clip(next(found, ''), 300)}".rstrip()


def _of_last_turn(lines: list[Line]) -> list[Line]:
    return [line for line in lines if line.source == lines[-1].source]
