"""Gemini CLI: its settings."""

from pathlib import Path

from everwas_services.agents.clients import CodingClient, ServerFormat, SettingsFile, user_folder

_SERVER = ServerFormat(variable_pattern=r"\$[\w{]+")


def home() -> Path:
    return user_folder("GEMINI_CLI_HOME", "") / ".gemini"


def settings_files(project: Path | None) -> list[SettingsFile]:
    folder = project / ".gemini" if project else home()
    return [SettingsFile(folder / "settings.json", "jsonc", _SERVER)]


CLIENT = CodingClient(
    "gemini",
    programs=("gemini",),
    home=home,
    settings_files=settings_files,
    project_note="It reads this file only in a folder that you trust.",
)
