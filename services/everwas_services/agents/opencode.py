"""OpenCode: its settings and its past sessions."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from everwas_services.agents.clients import CodingClient, ServerFormat, SettingsFile, user_folder

if TYPE_CHECKING:
    from everwas_services.agents.history import HistorySearch, SavedSession

_SERVER = ServerFormat(
    # OpenCode 2 has the second place, and reads the first too.
    tables=(("mcp",), ("mcp", "servers")),
    defaults={"type": "local"},
    environment_key="environment",
    command_as_list=True,
    variable_pattern=r"\{(env|file):",
)
_OTHER_FOLDERS = frozenset({"bin", "log", "snapshot", "tool-output", "worktree", "storage"})
_SIGN_INS = ("auth.json", "mcp-auth.json")


def home() -> Path:
    return user_folder("XDG_CONFIG_HOME", ".config") / "opencode"


def settings_files(project: Path | None) -> list[SettingsFile]:
    plain = (project or home()) / "opencode.json"
    commented = plain.with_suffix(".jsonc")
    # OpenCode merges the two, so an entry that is in the first stays there.
    in_plain = plain.is_file() and os.access(plain, os.R_OK) and b'"everwas"' in plain.read_bytes()
    return [SettingsFile(commented if commented.exists() and not in_plain else plain, "jsonc", _SERVER)]


def find_sessions(search: "HistorySearch") -> Iterator["SavedSession"]:
    """Find the sessions in databases, in trees of JSON files, and under a path that the user names in exports."""
    from everwas_pipelines.transcripts import opencode as transcripts
    from everwas_services.agents.history import SavedSession

    root = search.path or user_folder("XDG_DATA_HOME", ".local/share") / "opencode"
    trees: list[Path] = []

    def should_enter(folder: Path) -> bool:
        if transcripts.is_tree(folder):
            trees.append(folder)
            return False
        return folder == root or not (folder.parent.name == "opencode" and folder.name in _OTHER_FOLDERS)

    files = list(search.files_under(root, should_enter))
    databases = [file for file in files if file.suffix in (".db", ".sqlite", ".sqlite3")]
    seen = set[str]()
    # Databases come first, and a session counts once: an upgrade leaves stale copies in the older stores.
    for store in (*databases, *trees):
        with search.attempt(store):
            for session in transcripts.list_sessions(store, search.skipped):
                if session.id not in seen:
                    seen.add(session.id)
                    read = partial(session.read, search.now)
                    yield SavedSession(f"{store}#{session.id}", session.stamp, session.changed_at, read)
    for file in files:
        is_export = search.path and file.suffix == ".json" and file.name not in _SIGN_INS
        if is_export or (file == search.path and file not in databases):
            yield from search.file_session(file, lambda path: transcripts.read_export(path.read_bytes(), search.now))


CLIENT = CodingClient(
    "opencode", programs=("opencode",), home=home, settings_files=settings_files, find_sessions=find_sessions
)
