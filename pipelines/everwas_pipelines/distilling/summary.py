"""The extractive summary: sorts a chat's sentences under headings, after those of the summary before."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from everwas.protocols import Turn
from everwas_pipelines.distilling.decisions import decisions
from everwas_pipelines.distilling.memories import is_standing
from everwas_pipelines.distilling.outline import TOOL, Line, Section, line_of, parse
from everwas_pipelines.distilling.selection import fit
from everwas_pipelines.distilling.sentences import Sentence, clip, read, sentence
from everwas_pipelines.distilling.work import Item, follow, is_done, reports_work
from everwas_pipelines.tokens import estimate_tokens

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
        earlier, spoken = list(parse(previous or "")), read(turns)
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
