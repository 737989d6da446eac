"""Distils a session by rules."""

import re
from collections.abc import Sequence

from everwas.protocols import Turn
from everwas_pipelines.distilling.memories import MOST_ITEMS, SUMMARY_TOKENS, Distillate, Learned, memories
from everwas_pipelines.distilling.sentences import Known, clip, sentence
from everwas_pipelines.distilling.summary import SECTIONS, Line, Reading, fit
from everwas_pipelines.distilling.work import PLAN, Item, artifacts, follow
from everwas_pipelines.text.sentences import has_final_stop
from everwas_pipelines.text.tokens import estimate_tokens

_GREETING = re.compile(
    r"(?:\W*(?:hi|hello|hey|hallo|there|how are you(?: doing)?|wie geht'?s))+\W*",
    re.IGNORECASE,
)
_CHATTER = re.compile(r"^[^\d`]*!$|^(?:I'll|I will|Let me) ")


def distil(
    turns: Sequence[Turn], *, previous: str | None = None, known: Sequence[str] = (), open_items: Sequence[str] = ()
) -> Distillate:
    """What the turns leave behind.

    `previous` is the summary of the session's earlier turns. Nothing is learned that only repeats `known`, its
    instructions and recalled context, and no item is opened that is among `open_items`.
    """
    reading = Reading.of(previous, turns)
    echoes = Known(known)
    # The summary's own pending lines may have been closed since, so they have no say here.
    afresh = bool(open_items) or any(item.earlier is not None for item in reading.items)
    items = follow(turns, reading.spoken, list(map(sentence, open_items))) if afresh else reading.items
    new = [item for item in items if item.open and item.earlier is None and _is_news(item, echoes, reading.social)]
    everything = [] if _only_greets(reading) else reading.lines()
    lines = [line for line in everything if not (_is_echo(line, echoes) or _is_chatter(line))] or everything
    return Distillate(
        summary=fit(_few_goals(lines), SUMMARY_TOKENS, estimate_tokens, alike=2),
        what=_what(lines, len(turns) - 1 if turns and turns[-1].role == "user" else None),
        next=tuple(Learned(item.said.text, "note", item.said.source) for item in new if not item.blocks)[-MOST_ITEMS:],
        blockers=tuple(Learned(i.said.text, "problem", i.said.source, 4) for i in new if i.blocks)[-MOST_ITEMS:],
        artifacts=artifacts(turns),
        memories=tuple(memories(reading.spoken, reading.decided, echoes, social=reading.social)),
        closed=tuple(item.earlier for item in items if item.earlier is not None and not item.open),
    )


def _is_news(item: Item, echoes: Known, social: bool) -> bool:
    # "I'll call you tomorrow" between friends is not work.
    if not item.said.text or (social and not item.said.lead and not _is_chore(item)):
        return False
    return not echoes.repeats(item.said.text, "user" if item.said.speaker == PLAN else item.said.role)


def _is_chore(item: Item) -> bool:
    return item.said.has("todo") and not {"still", "todo", "noch"}.isdisjoint(item.said.words[:3])


def _only_greets(reading: Reading) -> bool:
    asked = [said for turn in reading.spoken for said in turn if said.role == "user"]
    worked = reading.earlier or any(turn.calls for turn in reading.turns)
    return bool(asked) and not worked and all(_GREETING.fullmatch(said.text) for said in asked)


def _is_chatter(line: Line) -> bool:
    """An assistant's exclamations, and its saying what it is about to do."""
    return line.section == "Facts" and line.said.role == "assistant" and bool(_CHATTER.search(line.said.text))


def _is_echo(line: Line, echoes: Known) -> bool:
    return line.section not in ("Goals", "Done", "Earlier") and echoes.repeats(line.said.text, line.said.role)


def _few_goals(lines: list[Line]) -> list[Line]:
    between = {id(line) for line in [line for line in lines if line.section == "Goals"][1:-2]}
    return [line for line in lines if id(line) not in between]


def _what(lines: list[Line], unanswered: int | None) -> str:
    """The first goal, and the line that best says how things stand."""
    if not lines:
        return ""
    of = {section: [line for line in lines if line.section == section] for section in SECTIONS}
    task = (of["Goals"] or of["Earlier"] or of["Decisions"] or [max(lines, key=lambda line: len(line.said.terms))])[0]
    states = {
        "Not answered yet": [line for line in of["Goals"] if line.said.source == unanswered],
        "Blocked": [line for line in of["Risks"] if line.said.has("blocked")][-1:],
        "Done": _of_last_turn(of["Done"]),
        "Open": of["Pending"],
        "Last asked": of["Goals"][-1:],
        "Last reply": _of_last_turn([line for line in of["Facts"] if line.said.role == "assistant"]),
    }
    found = (f"{label}: {line.said.text}" for label, some in states.items() for line in some if line is not task)
    text = clip(task.text, 300).removeprefix("User: ")
    return f"{text}{'' if has_final_stop(text) or not text else '.'} {clip(next(found, ''), 300)}".rstrip()


def _of_last_turn(lines: list[Line]) -> list[Line]:
    return [line for line in lines if line.said.source == lines[-1].said.source]
