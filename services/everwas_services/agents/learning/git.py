"""The learner for git history."""

import subprocess
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice, takewhile
from pathlib import Path

from everwas import NewMemory, Pattern
from everwas.errors import InvalidInput
from everwas_pipelines import commits
from everwas_pipelines.commits import Commit, find_deprecation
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
    """An `everwas.Learner` that makes memories of commits, and patterns of the files that keep needing fixes."""

    source = "git"

    def fetch(self, path: Path, since: datetime) -> Iterator[Commit]:
        """Yield the current branch's commits. A path inside a repository gives those that touch it."""
        folder = path if path.is_dir() else path.parent
        found = workspace.find(folder)
        is_whole_repository = path == found.root or (path / "objects").is_dir()
        paths = [] if is_whole_repository else [str(path)]
        # What has been merged since counts, however long ago it was written.
        start = max(int(since.timestamp()), 0)
        base = _git(
            folder, "rev-list", "-1", "--first-parent", "--ignore-missing", f"--min-age={start - 1}", "HEAD", "--"
        )
        excluded = [f"^{commit}" for commit in base.decode().split()] if start else []
        log = _git(folder, *_LOG, "HEAD", *excluded, "--", *paths)
        return _parse_log(log, repository=found.scope or found.root.name)

    def extract(self, item: Commit) -> Iterable[NewMemory]:
        memory = commits.memory_from_commit(item)
        return [memory] if memory else []

    def detect_patterns(self, memories: Sequence[NewMemory]) -> Iterable[Pattern]:
        return commits.repeated_fixes(memories)


def deprecating_commits(history: Iterable[Commit]) -> list[dict[str, object]]:
    """Return the commits that give something up, as `Client.weaken` takes them."""
    subjects = ((commit.message.strip().partition("\n")[0][:1000], commit.authored_at) for commit in history)
    return [{"message": subject, "at": at} for subject, at in subjects if find_deprecation(subject)][-10_000:]


def _parse_log(log: bytes, repository: str) -> Iterator[Commit]:
    # Only the NUL that starts a commit leaves an empty field after the four fixed ones.
    fields = map(decode_name, log.split(b"\0")[1:])
    while True:
        fixed = list(islice(fields, 4))
        if len(fixed) < 4:
            return
        hash, author, at, message = fixed
        files = [name.removeprefix("\n") for name in takewhile(bool, fields)]
        authored_at = datetime.fromisoformat(iso_time(at) or "1970-01-01T00:00Z")
        yield Commit(repository, hash, author, authored_at, message, files)


def _git(folder: Path, *arguments: str) -> bytes:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    except OSError as error:
        raise InvalidInput(f"git could not be run ({error.strerror}). Check that it is installed.") from None
    if done.returncode:
        complaint = " ".join(decode_name(done.stderr).split()).removeprefix("fatal: ")
        raise InvalidInput(f"git says: {complaint}. Give the path of a repository that you can read.")
    return done.stdout
