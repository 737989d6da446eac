"""What Claude Code tells a hook."""

import json
from pathlib import Path
from typing import NamedTuple

from everwas.errors import InvalidInput

CAPTURING = ("Stop", "PreCompact", "SessionEnd")


class Event(NamedTuple):
    """Its fields are Claude Code's. One that is missing, or is not text, is empty."""

    hook_event_name: str = ""
    session_id: str = ""
    transcript_path: str = ""
    cwd: str = ""
    agent_id: str = ""
    source: str = ""
    prompt: str = ""
    last_assistant_message: str = ""

    @classmethod
    def parse(cls, content: bytes) -> "Event":
        try:
            given = json.loads(content.decode("utf-8-sig", errors="replace"), strict=False)
        except (ValueError, RecursionError):
            given = None
        if not isinstance(given, dict):
            raise InvalidInput("A hook reads one JSON object from standard input. See `everwas hook --help`.")
        return cls(**{name: given[name] for name in cls._fields if isinstance(given.get(name), str)})

    @property
    def transcript(self) -> Path:
        return Path(self.transcript_path).expanduser()
