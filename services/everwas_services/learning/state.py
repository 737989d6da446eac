"""What earlier runs have sent. It saves work, and keeps what has been erased since from being sent again."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Self

import platformdirs
from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from everwas.selection import digest


class Sent(BaseModel):
    """A transcript as it was when it was sent."""

    stamp: str
    session: str
    cwd: str | None
    last: str | None = None
    """The id of its last message, in a note that lacks `messages`."""
    messages: dict[str, str] | None = None
    """By id, a fingerprint of the conversation up to each message, by which a fork's copies are known."""


class State(BaseModel):
    transcripts: dict[str, Sent] = Field(default_factory=dict)
    """By a fingerprint of where each is."""
    fetched: dict[str, AwareDatetime] = Field(default_factory=dict)
    """When each learner last went through a path without a failure."""
    taught: set[str] = Field(default_factory=set)
    """A fingerprint of each memory, and of each memory file as it then was."""

    @classmethod
    def load(cls, path: Path) -> Self:
        with suppress(OSError, ValidationError):
            return cls.model_validate_json(path.read_bytes())
        return cls()

    def save(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(self.model_dump_json(), "utf-8")
        draft.replace(path)


def state_file(url: str, key: str, scope: str | None) -> Path:
    return platformdirs.user_state_path("everwas") / "learned" / f"{digest(url, key, scope)}.json"
