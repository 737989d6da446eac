"""What the learners of one run share: their options, what earlier runs have sent, and the report."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from everwas import Client
from everwas.errors import EverwasError, Unauthorized, Unavailable
from everwas.selection import digest
from everwas.text import one_line
from everwas.user_files import state_folder, write_private
from everwas_services import workspace
from everwas_services.documents.report import Report

_SKIPS_SHOWN = 8
_PLURALS = {"memory": "memories", "outdated memory": "outdated memories"}


class SentTranscript(BaseModel):
    """A transcript as it was when it was sent."""

    stamp: str
    session: str
    cwd: str | None
    last: str | None = None
    """The id of its last message, which version 0.1.0 saved in place of `messages`."""
    messages: dict[str, str] | None = None
    """By id, a fingerprint of the conversation up to each message, by which a fork's copies are known."""


class LearnedState(BaseModel):
    """What earlier runs have sent. It saves work, and keeps what has been erased since from being sent again."""

    transcripts: dict[str, SentTranscript] = Field(default_factory=dict)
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
        write_private(path, self.model_dump(mode="json"))


@dataclass
class Counts:
    """What one learner did, by the unit counted."""

    added: Counter[str] = field(default_factory=Counter)
    """In a dry run, all that was found."""
    updated: Counter[str] = field(default_factory=Counter)
    removed: Counter[str] = field(default_factory=Counter)
    unchanged: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    failed: list[dict[str, str]] = field(default_factory=list)
    found: list[dict[str, str]] = field(default_factory=list)
    """What a dry run would send."""


class LearningReport(Report):
    """What each learner did. Progress and problems go to standard error as they come."""

    def __init__(self, *, dry_run: bool) -> None:
        super().__init__(dry_run=dry_run)
        self.learners: dict[str, Counts] = {}
        self.scopes: set[str] = set()
        """Those that were learnt into, or would be."""
        self.counts = Counts()
        """Those of the learner whose turn it is."""

    def begin(self, learner: str) -> None:
        self.counts = self.learners.setdefault(learner, Counts())

    def failure(self, place: Path | str, cause: str, part: str = "") -> None:
        super().failure(place, cause, part)
        self.counts.failed.append({"place": _valid_text(place), "cause": _valid_text(cause)})

    @contextmanager
    def attempt(self, place: Path | str) -> Iterator[None]:
        """Count a failure and go on, unless nothing else could succeed either. Users' own code may raise anything."""
        try:
            yield
        except (Unauthorized, Unavailable):
            raise
        except EverwasError as error:
            self.failure(place, str(error))
        except OSError as error:
            self.failure(error.filename or place, f"it cannot be read ({error.strerror or error})")
        except Exception as error:
            self.failure(place, f"{type(error).__name__}: {error}")

    def would_send(self, unit: str, scope: str, what: str) -> None:
        self.counts.added[unit] += 1
        self.counts.found.append({"type": unit, "scope": scope, "what": _valid_text(what)})

    def as_json(self) -> dict[str, object]:
        learners = {
            name: {key: dict(+value) if isinstance(value, Counter) else value for key, value in vars(counts).items()}
            for name, counts in self.learners.items()
        }
        return {
            "dry_run": self._dry_run,
            "scopes": sorted(self.scopes),
            "learners": learners,
            "redacted": self.redacted,
        }

    def lines(self) -> Iterator[str]:
        for name, counts in self.learners.items():
            yield f"{name}: {self._outcomes(counts)}"
            yield from (f"   {item['type']} for {item['scope']}: {one_line(item['what'])}" for item in counts.found)
            if counts.skipped:
                yield f"   skipped: {_format_skips(counts.skipped)}"
        if self.redacted:
            yield f"Secrets redacted: {_format_skips(self.redacted)}"
        if self.scopes:
            yield f"Scopes: {', '.join(sorted(self.scopes))}"
        if self._dry_run:
            yield "Dry run, so nothing was sent. A real run passes over what the service already has."

    def _outcomes(self, counts: Counts) -> str:
        verb = "found" if self._dry_run else "added"
        parts = [f"{verb} {_format_amounts(counts.added) or 'nothing'}"]
        others = {"updated": counts.updated, "removed": counts.removed, "already had": counts.unchanged}
        parts += [f"{name} {_format_amounts(counter)}" for name, counter in others.items() if +counter]
        if counts.failed:
            parts.append(f"{len(counts.failed):,} failed")
        return "; ".join(parts)


@dataclass
class LearningRun:
    """One run of `everwas learn`."""

    client: Client | None
    """None in a dry run."""
    report: LearningReport
    path: Path | None = None
    scope: str | None = None
    since: datetime | None = None
    state: LearnedState = field(default_factory=LearnedState)
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    _workspaces: dict[Path, workspace.Workspace] = field(default_factory=dict)

    def workspace(self, folder: Path) -> workspace.Workspace:
        if folder not in self._workspaces:
            self._workspaces[folder] = workspace.find(folder)
        return self._workspaces[folder]

    def scope_for(self, folder: Path) -> str | None:
        """Return None if the folder has opted out. Only naming both a path and a scope overrides that."""
        if self.scope and self.path:
            return self.scope
        own = self.workspace(folder).scope
        return own and (self.scope or own)

    def too_old(self, moment: datetime) -> bool:
        return self.since is not None and moment < self.since


def state_file(url: str, key: str, scope: str | None) -> Path:
    return state_folder() / "learned" / f"{digest(url, key, scope)}.json"


def _format_amounts(counts: Counter[str]) -> str:
    return ", ".join(f"{n:,} {unit if n == 1 else _PLURALS.get(unit, f'{unit}s')}" for unit, n in (+counts).items())


def _format_skips(counts: Counter[str]) -> str:
    """List the most common reasons. Damage goes first, so that bookkeeping records never hide it."""
    ranked = sorted(counts.most_common(), key=lambda entry: not entry[0].startswith(("half-written", "unreadable")))
    shown = [f"{count:,} {one_line(name)}" for name, count in ranked[:_SKIPS_SHOWN]]
    rest = sum(count for _, count in ranked[_SKIPS_SHOWN:])
    return ", ".join([*shown, f"{rest:,} other (--json lists all)"] if rest else shown)


def _valid_text(name: Path | str) -> str:
    """Escape what is not valid Unicode, as a file's name need not be."""
    return str(name).encode(errors="backslashreplace").decode()
