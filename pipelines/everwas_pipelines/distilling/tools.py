"""What an agent's tool calls show: its to-do list, and the files, branches and pull requests that it made."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from everwas.protocols import Turn

MOST_ARTIFACTS = 20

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
