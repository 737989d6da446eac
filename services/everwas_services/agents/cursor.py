"""Cursor: its settings."""

from pathlib import Path

from everwas_services.agents.clients import CodingClient, ServerFormat, SettingsFile

# Cursor does not start a server in the folder that it works in. `everwas mcp` reads this variable for any client.
_SERVER = ServerFormat(
    defaults={"type": "stdio"}, environment={"CLAUDE_PROJECT_DIR": "${workspaceFolder}"}, variable_pattern=r"\$\{"
)


def home() -> Path:
    return Path.home() / ".cursor"


def settings_files(project: Path | None) -> list[SettingsFile]:
    folder = project / ".cursor" if project else home()
    return [SettingsFile(folder / "mcp.json", "jsonc", _SERVER)]


CLIENT = CodingClient("cursor", programs=("cursor", "cursor-agent"), home=home, settings_files=settings_files)
