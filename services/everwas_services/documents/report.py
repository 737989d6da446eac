"""What an ingestion tells its user: progress and problems on standard error, results on standard output."""

import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

_LOG_EVERY_SECONDS = 5
_FAILURES_SHOWN_PER_FILE = 20
_SKIPS_SHOWN = 8
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_VERBS = {"created": "create", "updated": "update", "pruned": "prune"}


class Report:
    """Counts outcomes, and prints each problem as it happens, so that none has to be kept."""

    def __init__(self, *, dry_run: bool = False) -> None:
        self.outcomes: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self.redacted: Counter[str] = Counter()
        self.failed = 0
        self._dry_run = dry_run
        self._failures_by_place: Counter[str] = Counter()
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[unit]}", markup=False),
            TimeElapsedColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        self._stage = ""
        self._logged = time.monotonic()

    @contextmanager
    def stage(self, title: str) -> Iterator[None]:
        """Show a bar on a terminal. Elsewhere `progress` logs a line now and then."""
        self._stage = printable(title)
        task = self._bar.add_task(self._stage, total=None, unit="")
        if self._console.is_interactive:
            self._bar.start()
        try:
            yield
        finally:
            if self._console.is_interactive:
                self._bar.stop()
            self._bar.remove_task(task)

    def progress(self, done: int, total: int, unit: str, detail: str = "") -> None:
        """Say how far the current stage is."""
        title = f"{self._stage} ({detail})" if detail else self._stage
        self._bar.update(self._bar.task_ids[0], completed=done, total=total, description=title, unit=unit)
        if not self._console.is_interactive and time.monotonic() - self._logged >= _LOG_EVERY_SECONDS:
            self._logged = time.monotonic()
            self._console.print(f"{title}: {done:,} of {total:,} {unit}")

    def outcome(self, outcome: str, collection: str, source_id: str) -> None:
        """Count a document. A dry run also lists those that would change."""
        self.outcomes[outcome] += 1
        if self._dry_run and outcome in _VERBS:
            _print(f"would {_VERBS[outcome]} {collection}/{source_id}")

    def note(self, text: str) -> None:
        """Tell the user of a guess, or of something left out. It is no failure."""
        self._console.print(printable(f"note: {text}"), style="yellow")

    def failure(self, place: Path | str, cause: str, part: str = "") -> None:
        """Name what failed. `part` says where in the file."""
        self.failed += 1
        self._failures_by_place[str(place)] += 1
        count = self._failures_by_place[str(place)]
        if count <= _FAILURES_SHOWN_PER_FILE or not part:
            where = f"{place}, {part}" if part else place
            self._console.print(printable(f"failed: {where}: {cause}"), style="red")
        elif count == _FAILURES_SHOWN_PER_FILE + 1:
            self.note(f"{place}: further failures are only counted")

    def summarise(self) -> None:
        """Print the counts on standard output."""
        counts = [f"{self.outcomes[name]:,} {name}" for name in ("created", "updated", "unchanged", "pruned")]
        counts += [f"{self.skipped.total():,} skipped", f"{self.failed:,} failed"]
        _print(("Dry run, so nothing was changed: " if self._dry_run else "") + ", ".join(counts))
        if self.skipped:
            _print(f"Skipped: {_format_counts(self.skipped)}")
        if self.redacted:
            _print(f"Secrets redacted: {_format_counts(self.redacted)}")


def printable(text: str) -> str:
    """Escape the control characters in a file's name or a cell, which a terminal would obey."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def _format_counts(counts: Counter[str]) -> str:
    shown = [f"{count:,} {name}" for name, count in counts.most_common(_SKIPS_SHOWN)]
    rest = sum(count for _, count in counts.most_common()[_SKIPS_SHOWN:])
    return ", ".join([*shown, f"{rest:,} other"] if rest else shown)


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding))
