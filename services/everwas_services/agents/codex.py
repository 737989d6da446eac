"""Codex: its settings and its past sessions."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from everwas_pipelines.transcripts import codex as transcripts
from everwas_services.agents.clients import CodingClient, ServerFormat, SettingsFile, user_folder

if TYPE_CHECKING:
    from everwas_services.agents.history import HistorySearch, SavedSession

# These may be secret, so `env_vars` forwards them by name.
_FORWARDED = ["EVERWAS_URL", "EVERWAS_KEY", "EVERWAS_SCOPE", "HTTPS_PROXY", "NO_PROXY"]
_SERVER = ServerFormat(tables=(("mcp_servers",),), defaults={"env_vars": _FORWARDED, "startup_timeout_sec": 30})


def home() -> Path:
    return user_folder("CODEX_HOME", ".codex")


def settings_files(project: Path | None) -> list[SettingsFile]:
    folder = project / ".codex" if project else home()
    return [SettingsFile(folder / "config.toml", "toml", _SERVER)]


def find_sessions(search: "HistorySearch") -> Iterator["SavedSession"]:
    root = search.path or home()
    places = [root / name for name in ("sessions", "archived_sessions") if (root / name).is_dir()]
    if search.path and not places:
        places = [search.path]
    for place in places:
        for file in search.files_under(place):
            if file.name.endswith((".jsonl", ".jsonl.zst")) or file == search.path:
                yield from search.json_lines_session(file, transcripts.read)


CLIENT = CodingClient(
    "codex",
    programs=("codex",),
    home=home,
    settings_files=settings_files,
    project_note="It reads this file only in a project that you trust.",
    find_sessions=find_sessions,
)
