"""Claude Code: its settings, its hooks and its past sessions. `learning.memory_files` reads its memory files."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from everwas_pipelines.transcripts import claude_code as transcripts
from everwas_pipelines.transcripts.messages import JsonObject, string_at
from everwas_services.agents.clients import (
    CodingClient,
    Event,
    EventKind,
    HookAdapter,
    HooksFormat,
    Outcome,
    ServerFormat,
    SettingsFile,
    user_folder,
)

if TYPE_CHECKING:
    from everwas_services.agents.history import HistorySearch, SavedSession

NAME = "claude-code"
EVENTS: dict[str, EventKind] = {
    "SessionStart": "session_start",
    "UserPromptSubmit": "prompt",
    "Stop": "turn_end",
    "PreCompact": "compaction",
    "SessionEnd": "session_end",
}

_SERVER = ServerFormat(defaults={"type": "stdio"}, variable_pattern=r"\$\{")
_HOOKS = HooksFormat(tuple(EVENTS), off_switch="disableAllHooks")
_MAX_CONTEXT = 10_000
"""Claude Code replaces a longer text by a preview."""


def home() -> Path:
    return user_folder("CLAUDE_CONFIG_DIR", ".claude")


def is_home(path: Path) -> bool:
    """Return whether a folder is Claude Code's own, or a copy of one."""
    return (path / "projects").is_dir() and (path.name == ".claude" or path == home().resolve())


def settings_files(project: Path | None) -> list[SettingsFile]:
    if project:
        servers = project / ".mcp.json"
        # The file that is not shared: in the other, hooks would send a teammate's sessions unasked.
        hooks = project / ".claude/settings.local.json"
    else:
        servers = (home() if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()) / ".claude.json"
        hooks = home() / "settings.json"
    return [SettingsFile(servers, "json", _SERVER), SettingsFile(hooks, "json", _HOOKS)]


def parse_event(fields: JsonObject) -> Event:
    """Read a hook's input. A field that is missing, or is not text, counts as empty. Subagents get no answer."""

    def text(key: str) -> str:
        return string_at(fields, key) or ""

    kind = None if text("agent_id") else EVENTS.get(text("hook_event_name"))
    return Event(
        NAME,
        kind,
        name=text("hook_event_name"),
        session_id=text("session_id"),
        transcript_path=text("transcript_path"),
        cwd=text("cwd"),
        resumed=text("source") == "resume",
        prompt=transcripts.typed_text(text("prompt")) if kind == "prompt" else "",
        last_answer=text("last_assistant_message"),
    )


def format_reply(event: Event, outcome: Outcome) -> JsonObject:
    reply: JsonObject = {}
    if outcome.notice:
        reply["systemMessage"] = outcome.notice
    if outcome.context:
        reply["hookSpecificOutput"] = {"hookEventName": event.name, "additionalContext": outcome.context}
    return reply


def find_sessions(search: "HistorySearch") -> Iterator["SavedSession"]:
    root = search.path or home()
    if search.path is None or is_home(root):
        root /= "projects"
    for file in search.files_under(root):
        # A Markdown file that the user names is a memory file.
        if file.suffix == ".jsonl" or (file == search.path and file.suffix != ".md"):
            yield from search.json_lines_session(file, transcripts.read)


CLIENT = CodingClient(
    NAME,
    programs=("claude",),
    home=home,
    settings_files=settings_files,
    project_note="It will ask you to approve the server.",
    hooks=HookAdapter(parse_event, format_reply, _MAX_CONTEXT, transcripts.read, transcripts.answer_message),
    find_sessions=find_sessions,
)
