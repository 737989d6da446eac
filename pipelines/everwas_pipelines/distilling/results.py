"""What distilling gives."""

from dataclasses import dataclass

from everwas.models.base import Kind

SUMMARY_TOKENS = 250
MOST_ARTIFACTS = 20
MOST_ITEMS = 10
LONGEST_TEXT = 990


@dataclass(frozen=True, slots=True)
class Learned:
    """A memory or an open item."""

    text: str
    kind: Kind
    source: int
    """The index of the turn that it comes from."""
    importance: int = 3


@dataclass(frozen=True, slots=True)
class Distillate:
    """What a session leaves behind."""

    summary: str = ""
    """The most important first. Empty only if nobody said anything."""
    what: str = ""
    """The task, and where it stands."""
    next: tuple[Learned, ...] = ()
    blockers: tuple[Learned, ...] = ()
    artifacts: tuple[str, ...] = ()
    """Files that were written, branches and pull requests."""
    memories: tuple[Learned, ...] = ()
    closed: tuple[int, ...] = ()
    """The indexes of the open items that the turns say are done or dropped."""
