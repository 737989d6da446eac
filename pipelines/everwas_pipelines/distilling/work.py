"""Follows what is still to do, and what stands in its way, through a session."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from everwas.protocols import Turn
from everwas.text import word_set
from everwas_pipelines.distilling.cues import Cue
from everwas_pipelines.distilling.memories import MOST_ARTIFACTS
from everwas_pipelines.distilling.sentences import Pool, Sentence, is_number, sentence, term_of, terms_of

_STEP_KEYS = ("content", "step", "title", "task", "text", "description", "subject")
_OPEN = frozenset({"pending", "in_progress", "in-progress", "not-started", "not_started", "todo", "open", "blocked"})
_PATH_KEYS = ("file_path", "filePath", "path", "notebook_path", "target_file", "filename", "file")
_CONTENT_KEYS = frozenset({"content", "contents", "file_text", "new_string", "newString", "new_str", "edits"})
_WRITES = re.compile(r"write|edit(?!or|_tool)|create|save|patch|append", re.IGNORECASE)
_PATCHED = re.compile(r"^\*\*\* (Add File|Update File|Move to|Delete File): (.{1,300})$", re.MULTILINE)
_PATH = r"""["']?([\w./~@+-]{1,300})"""
_SHELL = re.compile(
    rf"""\bgit\ (?:checkout\ -[bB]|switch\ -[cC]|push\ (?:-u|--set-upstream)\ \w+)\ {_PATH}
      | \b(?:(?:cat|echo|printf)\b[^>\n|;&]{{0,200}}(?<!\d)>>?\ ?|tee\ (?:-a\ )?){_PATH}
      | \brm\ (?:-\w+\ )?{_PATH}""",
    re.VERBOSE,
)
_HERE_DOCUMENT = re.compile(r"<<-? ?['\"]?\w")
_PULL_REQUEST = re.compile(r"https://[\w.-]{1,100}/[\w./-]{1,200}/(?:pull|merge_requests|pull-requests)/\d{1,9}")


class Step(NamedTuple):
    text: str
    status: str

    @property
    def open(self) -> bool:
        return self.status in _OPEN


def plan_of(turn: Turn) -> list[Step] | None:
    """The to-do list that the turn sets, if it sets one."""
    plan = None
    for name, raw in turn.calls:
        if not re.search(r"todo|plan", f"{name} {raw[:40]}", re.IGNORECASE) and '"todos"' not in raw:
            continue
        arguments = _parsed(raw)
        for key in ("todos", "plan", "todoList", "steps", "tasks", "items"):
            if isinstance(arguments, dict) and isinstance(items := arguments.get(key), list):
                steps = [step for item in items if (step := _step(item))]
                plan = steps if steps or not items else plan
    return plan


def artifacts(turns: Sequence[Turn]) -> tuple[str, ...]:
    """The latest, in the order that they were last touched. A file that was deleted again is none."""
    found: dict[str, None] = {}
    opening = False
    for turn in turns:
        # A tool may list any number of other people's pull requests.
        if turn.role == "assistant" or (turn.role == "tool" and opening):
            found |= dict.fromkeys(_PULL_REQUEST.findall(turn.text[:20_000]))
        if turn.role != "tool":
            opening = any(re.search(r"[pm]r create|create_(?:pull|merge)", name + raw) for name, raw in turn.calls)
        for name, raw in turn.calls:
            for path, exists in _touched(name, _parsed(raw)):
                found.pop(path, None)
                if exists and not path.startswith("/dev/"):
                    found[path] = None
        while len(found) > 10 * MOST_ARTIFACTS:
            del found[next(iter(found))]
    return tuple(found)[-MOST_ARTIFACTS:]


def _touched(name: str, arguments: object) -> Iterator[tuple[str, bool]]:
    fields: dict[str, Any] = arguments if isinstance(arguments, dict) else {"input": arguments}
    path = next((fields[key] for key in _PATH_KEYS if isinstance(fields.get(key), str)), "")
    if 0 < len(path) <= 300 and path.isprintable() and (_WRITES.search(name) or _CONTENT_KEYS & fields.keys()):
        yield path, True
    for key in ("input", "patch", "patchText", "command", "cmd"):
        value = fields.get(key)
        text = " ".join(part for part in value if isinstance(part, str)) if isinstance(value, list) else value
        if not isinstance(text, str):
            continue
        if "*** Begin Patch" in text:
            patched = ((path.strip(), action != "Delete File") for action, path in _PATCHED.findall(text))
            yield from (each for each in patched if each[0] and each[0].isprintable())
        elif key in ("command", "cmd"):
            yield from _commanded(text[:5000])


def _commanded(script: str) -> Iterator[tuple[str, bool]]:
    for line in script.splitlines():
        for branch, written, removed in _SHELL.findall(line):
            if branch != "HEAD":
                yield branch or written or removed, not removed
        if _HERE_DOCUMENT.search(line):
            return


def _step(item: object) -> Step | None:
    if not isinstance(item, dict) or not isinstance(status := item.get("status"), str):
        return None
    text = next((item[key] for key in _STEP_KEYS if isinstance(item.get(key), str)), "")
    return Step(text, status.lower()) if text.strip() else None


def _parsed(raw: str) -> object:
    try:
        value = json.loads(raw)
        # Some clients encode the arguments twice.
        return json.loads(value) if isinstance(value, str) and value.startswith("{") else value
    except (ValueError, RecursionError):
        return raw


PLAN = "Plan"
"""The speaker of a step from a to-do tool."""

_CLAUSE = re.compile(r"(?:;|,? but|, aber|, though) ")
# Whoever is to add a thing may report having written it, and whoever waits for one, that it came.
_GENERAL_WORDS = """
    add write create implement fix finish make build set update resolved blocked blocker waiting wait stuck fails
    failing broken pass passes passing works green missing open remind forget received arrived came drop skip scrap
    dropped cancelled place finally sorted unblocked outstanding hinzufügen hinzugefügt schreiben erstellen erstellt
    beheben behoben implementieren warten warte blockiert fehlt fehlen steht angekommen gestrichen brauchen
"""
_GENERAL = terms_of(word_set(_GENERAL_WORDS))
_NOTHING = word_set("no none nothing keine nichts")
_DONE: tuple[Cue, ...] = ("done", "over", "dropped", "passes")
_WORK: tuple[Cue, ...] = (*_DONE, "todo", "promise", "blocked", "reminder")
_TEST = term_of("tests")
_BRIEF = 9
_LOOSE_ENDS = word_set("it that this them es das")


@dataclass(slots=True)
class Item:
    said: Sentence
    blocks: bool = False
    earlier: int | None = None
    """Its index among the items that were open before the turns."""
    open: bool = True


def follow(turns: Sequence[Turn], spoken: Sequence[list[Sentence]], earlier: Sequence[Sentence]) -> list[Item]:
    """The earlier items and then the new ones, each open or not as the turns leave it."""
    board = _Board()
    for index, said in enumerate(earlier):
        board.add(Item(said, earlier=index))
    working = any(turn.calls for turn in turns)
    interim = _interim(turns)
    for source, (turn, sentences) in enumerate(zip(turns, spoken, strict=True)):
        # A long answer's "next steps" are advice, unless it reports work too.
        advises = turn.role == "assistant" and not working and len(sentences) > _BRIEF
        ignored = source in interim or (advises and not any(map(reports_work, sentences)))
        for said in (clause for each in sentences if each.lead or each.has(*_WORK) for clause in _clauses(each)):
            if is_done(said):
                board.close(said)
            elif not ignored and (item := _item(said)):
                board.mention(item)
        if turn.calls and (plan := plan_of(turn)) is not None:
            board.replan(plan, source)
    return board.items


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


def is_done(said: Sentence) -> bool:
    """Whether it reports that something was done or dropped."""
    if not said.has(*_DONE) or said.asks or said.has("unsure", "todo") or said.lead & {"agenda", "obstacles"}:
        return False
    return not said.has("passing") if said.has("dropped") else not said.has("undone", "blocked")


def reports_work(said: Sentence) -> bool:
    """Whether what was done is the speaker's own work, where "was built in 1890" is anyone's."""
    if not is_done(said) or said.has("dropped"):
        return False
    own = not {"i", "we", "ich", "wir", "now", "tests", "done", "erledigt", "fertig"}.isdisjoint(said.words)
    return own or said.words[0].endswith("ed") or said.words[0] == "wrote"


class _Board:
    def __init__(self) -> None:
        self.items: list[Item] = []
        self._subjects = Pool()
        self._steps: dict[str, Item] = {}

    def add(self, item: Item) -> None:
        self.items.append(item)
        self._subjects.add(item.said.terms - _GENERAL or item.said.terms)
        if item.said.speaker == PLAN:
            self._steps[item.said.text] = item

    def mention(self, item: Item) -> None:
        """Add the item, unless it is there. One that was closed is then open again."""
        subject = item.said.terms - _GENERAL or item.said.terms
        for at in self._subjects.near(subject):
            old = self.items[at]
            other = self._subjects.sets[at]
            if old.said.speaker == item.said.speaker == PLAN:
                continue
            if len(subject & other) >= 0.75 * len(subject | other) and not any(map(is_number, subject ^ other)):
                if old.earlier is not None:
                    old.open = True
                    return
                old.open = False
        self.add(item)

    def close(self, report: Sentence) -> None:
        for at in self._subjects.near(report.terms):
            if self.items[at].open and _settles(report, self.items[at].said, self._subjects.sets[at]):
                self.items[at].open = False

    def replan(self, plan: list[Step], source: int) -> None:
        before = self._steps
        self._steps = {}
        for item in before.values():
            item.open = False
        for step in sorted(plan, key=lambda step: step.open):
            said = replace(sentence(step.text), source=source, role="assistant", speaker=PLAN)
            if not step.open:
                self.close(said)
            elif kept := before.get(said.text):
                kept.open = True
                kept.blocks = step.status == "blocked"
                self._steps[said.text] = kept
            else:
                self.mention(Item(said, blocks=step.status == "blocked"))


def _settles(report: Sentence, item: Sentence, subject: frozenset[str]) -> bool:
    missing = subject - report.terms
    extra = report.terms - subject - _GENERAL
    if any(map(is_number, missing)) and any(map(is_number, extra)):
        return False
    if report.has("passes") and item.has("failing") and "all" in report.words and _TEST in subject:
        return True
    if not missing:
        return len(subject) > 1 or len(extra) < 3
    shared = len(subject) - len(missing)
    # "The invoice is done" settles "Send the invoice", but "I fixed the invoice" does not.
    if not report.has("over", "dropped") and not item.has("blocked") and _verb(item) in missing:
        return False
    if not extra:
        return shared >= 2 or (len(subject) == 2 and _verb(item) in missing)
    return shared >= 2 and (missing == {_verb(item)} or shared >= 0.8 * len(subject))


def _verb(item: Sentence) -> str:
    """The term that most likely says what is to be done: the first, or in German the last."""
    terms = [term for word in item.words if (term := term_of(word))]
    return terms[-1 if "noch" in item.words else 0] if terms else ""


def _clauses(said: Sentence) -> Iterator[Sentence]:
    if said.has(*_DONE) and said.has("undone", "todo", "blocked") and _CLAUSE.search(said.text):
        clauses = [said.saying(part[:1].upper() + part[1:]) for part in _CLAUSE.split(said.text)]
        # "I wrote the tests, but they fail" reports nothing as done.
        if all(clause.words and clause.words[0] not in {"they", *_LOOSE_ENDS} for clause in clauses):
            yield from clauses
            return
    yield said


def _item(said: Sentence) -> Item | None:
    if said.pasted or said.asks or said.text.endswith(":"):
        return None
    if not said.terms - _GENERAL or said.has("offer", "unsure", "musing") or said.words[0] in _NOTHING:
        return None
    if said.lead & {"agenda", "obstacles"}:
        return Item(said, "obstacles" in said.lead)
    if said.has("narrates", "order", "standing") or (said.listed and not said.has("todo")):
        return None
    if len(said.terms - _GENERAL) < 2 and not _LOOSE_ENDS.isdisjoint(said.words):
        return None
    if said.has("blocked"):
        return Item(said, blocks=True)
    reminds = said.has("reminder") and said.role == "user"
    return Item(said) if said.has("todo") or reminds or (said.has("promise") and _promises(said)) else None


def _promises(said: Sentence) -> bool:
    """Whether the speaker undertakes something for after the session."""
    start = " ".join(said.words[:4]) + " "
    undertakes = re.search(r"\b(?:(?:i|we) (?:will|need to|have to)|let us|(?:ich|wir) (?:werden?|melden?)) ", start)
    parting = not {"talk", "see", "continue", "back", "chat", "stop", "try", "pick"}.isdisjoint(said.words[:5])
    return bool(undertakes) and len(said.terms) >= (4 if parting else 1)
