"""The git learner."""

import subprocess
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice, takewhile
from pathlib import Path

from everwas import InvalidInput, NewMemory, Pattern
from everwas_pipelines import commits
from everwas_pipelines.commits import Commit
from everwas_pipelines.deprecations import deprecated_by
from everwas_pipelines.readers.decoding import decode_name
from everwas_pipelines.transcripts.messages import iso_time
from everwas_services import workspace

# The user's own settings must not change what is printed, or have git run other programs.
_LOG = (
    *("-c", "log.follow=false", "--literal-pathspecs", "log", "--no-merges", "--reverse", "--no-show-signature"),
    *("--no-renames", "--no-relative", "--encoding=UTF-8", "--name-only", "-z", "--ignore-missing"),
    "--format=%x00%H%x00%aN%x00%aI%x00%B",
)


class GitLearner:
    source = "git"

    def fetch(self, path: Path, since: datetime) -> Iterator[Commit]:
        """The current branch's commits. A path inside a repository gives those that touch it."""
        folder = path if path.is_dir() else path.parent
        found = workspace.find(folder)
        only = [] if path == found.root or (path / "objects").is_dir() else [str(path)]
        # What has been merged since counts, however long ago it was written.
        start = max(int(since.timestamp()), 0)
        base = _git(
            folder, "rev-list", "-1", "--first-parent", "--ignore-missing", f"--min-age={start - 1}", "HEAD", "--"
        )
        log = _git(folder, *_LOG, "HEAD", *(f"^{each}" for each in base.decode().split() if start), "--", *only)
        # Only the NUL that starts a commit leaves an empty field after the four fixed ones.
        fields = map(decode_name, log.split(b"\0")[1:])
        while len(head := list(islice(fields, 4))) == 4:
            hash, author, at, message = head
            files = [name.removeprefix("\n") for name in takewhile(bool, fields)]
            authored_at = datetime.fromisoformat(iso_time(at) or "1970-01-01T00:00Z")
            yield Commit(found.scope or found.root.name, hash, author, authored_at, message, files)

    def extract(self, item: Commit) -> Iterable[NewMemory]:
        memory = commits.memory_of(item)
        return [memory] if memory else []

    def detect_patterns(self, memories: Sequence[NewMemory]) -> Iterable[Pattern]:
        return commits.repeated_fixes(memories)


def deprecating(found: Iterable[Commit]) -> list[dict[str, object]]:
    """Those that give something up, as `Client.weaken` takes them."""
    subjects = ((each.message.strip().partition("\n")[0][:1000], each.authored_at) for each in found)
    return [{"message": subject, "at": at} for subject, at in subjects if deprecated_by(subject)][-10_000:]


def _git(folder: Path, *arguments: str) -> bytes:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    except OSError as error:
        raise InvalidInput(f"git could not be run ({error.strerror}). Check that it is installed.") from None
    if done.returncode:
        said = " ".join(decode_name(done.stderr).split()).removeprefix("fatal: ")
        raise InvalidInput(f"git says: {said}. Give the path of a repository that you can read.")
    return done.stdout
