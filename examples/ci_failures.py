"""A learner of your own: failed tests, from JUnit XML reports.

PYTHONPATH=examples everwas learn ci_failures:CiFailures path/to/reports
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

from everwas import NewMemory, Pattern

REPEATS = 3
MAX_CHARACTERS = 300


class CiFailures:
    """An `everwas.Learner` whose items are report files."""

    source = "ci"

    def fetch(self, path: Path, since: datetime) -> list[Path]:
        """Return the new reports. Parsing is left to `extract`, so that a broken report fails alone."""
        reports = [path] if path.is_file() else sorted(path.rglob("*.xml"))
        return [report for report in reports if report.is_file() and changed_at(report) >= since]

    def extract(self, item: Path) -> Iterator[NewMemory]:
        """Yield a memory for each failed test in a report."""
        content = item.read_bytes()
        # The same report under another name, or downloaded again, is the same run.
        run = hashlib.sha256(content).hexdigest()[:16]
        for suite in ElementTree.fromstring(content).iter("testsuite"):
            for case in suite.findall("testcase"):
                cause = failure_cause(case)
                if cause is None:
                    continue
                test = ".".join(filter(None, [case.get("classname"), case.get("name")]))[:MAX_CHARACTERS]
                yield NewMemory(
                    text=f"The test {test} failed in CI: {cause}",
                    kind="problem",
                    source_id=f"{run}/{test}",
                    occurred_at=suite.get("timestamp") or changed_at(item),
                    metadata={"test": test},
                )

    def detect_patterns(self, memories: Sequence[NewMemory]) -> Iterator[Pattern]:
        """Yield a pattern for each test that keeps failing."""
        failures = defaultdict(list)
        for memory in memories:
            failures[memory.metadata["test"]].append(memory.source_id)
        for test, cases in failures.items():
            if len(cases) >= REPEATS:
                yield Pattern(id=test, text=f"The test {test} keeps failing in CI: {len(cases)} runs.", cases=cases)


def failure_cause(case: ElementTree.Element) -> str | None:
    """Return the first line of a test's failure, or None if it did not fail."""
    for child in case:
        if child.tag in ("failure", "error"):
            message = child.get("message") or child.text or ""
            return message.strip().partition("\n")[0][:MAX_CHARACTERS] or "no message"
    return None


def changed_at(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)
