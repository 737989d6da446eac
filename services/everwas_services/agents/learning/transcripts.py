"""Transcripts to sessions: appended with their own dates, and then distilled."""

import io
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import accumulate, takewhile
from pathlib import Path
from typing import Any

import zstandard

from everwas import Client, Session
from everwas.errors import EverwasError, InvalidInput
from everwas.models.base import parse_utc_time
from everwas.models.documents import MAX_BODY_BYTES
from everwas.selection import digest
from everwas_pipelines.transcripts import claude_code, codex, opencode
from everwas_pipelines.transcripts.messages import Message, Transcript
from everwas_services.agents.claude_code import Cursor
from everwas_services.agents.learning.state import Job, Sent

# Where transcripts are on this machine. Each is read only when it is asked for.


_CLUTTER = frozenset({".git", ".venv", "node_modules", "__pycache__", "__MACOSX"})
_OPENCODE_CLUTTER = frozenset({"bin", "log", "snapshot", "tool-output", "worktree", "storage"})


@dataclass(frozen=True)
class Log:
    place: str
    stamp: str
    """Changes whenever the content does."""
    changed_at: datetime
    read: Callable[[], Transcript | None]


def claude_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").expanduser()


def is_claude_folder(path: Path) -> bool:
    return (path / "projects").is_dir() and (path.name == ".claude" or path == claude_folder().resolve())


def claude_code_logs(job: Job) -> Iterator[Log]:
    root = job.path or claude_folder()
    root = root / "projects" if job.path is None or is_claude_folder(root) else root
    files = (each for each in files_under(job, root) if each.suffix == ".jsonl" or each == job.path)
    return _line_logs(job, (each for each in files if each.suffix != ".md"), claude_code.read)


def codex_logs(job: Job) -> Iterator[Log]:
    root = job.path or Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").expanduser()
    known = [root / name for name in ("sessions", "archived_sessions") if (root / name).is_dir()]
    files = (each for folder in known or ([root] if job.path else []) for each in files_under(job, folder))
    wanted = (each for each in files if each.name.endswith((".jsonl", ".jsonl.zst")) or each == job.path)
    return _line_logs(job, wanted, codex.read)


def opencode_logs(job: Job) -> Iterator[Log]:
    """Databases come first, and a session counts once: an upgrade leaves stale copies in the older stores."""
    root = job.path or Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "opencode"
    trees: list[Path] = []

    def enters(folder: Path) -> bool:
        if opencode.is_tree(folder):
            trees.append(folder)
            return False
        own = folder.parent.name == "opencode" and folder.name in _OPENCODE_CLUTTER
        return folder == root or not own

    files, seen = list(files_under(job, root, enters)), set[str]()
    databases = [each for each in files if each.suffix in (".db", ".sqlite", ".sqlite3")]
    for store in (*databases, *trees):
        with job.tally.attempt(store):
            for each in opencode.sessions(store, job.tally.counts.skipped):
                if each.id not in seen:
                    seen.add(each.id)
                    yield Log(f"{store}#{each.id}", each.stamp, each.changed_at, partial(each.read, job.now))
    for file in files:
        # OpenCode's own folder has JSON files that are not exports, its sign-ins among them.
        exported = job.path and file.suffix == ".json" and file.name not in ("auth.json", "mcp-auth.json")
        if exported or (file == job.path and file not in databases):
            with job.tally.attempt(file):
                yield _log(file, partial(_read_export, file, job.now))


def files_under(job: Job, root: Path, enters: Callable[[Path], bool] = lambda _: True) -> Iterator[Path]:
    """A file itself, or a folder's files in order. Links to folders are not followed."""

    def failed(error: OSError) -> None:
        job.tally.failure(error.filename, f"it cannot be listed ({error.strerror})")

    if root.is_file():
        yield root
    elif root.is_dir() and enters(root):
        for folder, folders, names in os.walk(root, onerror=failed):
            folders[:] = sorted(name for name in folders if name not in _CLUTTER and enters(Path(folder, name)))
            yield from (Path(folder, name) for name in sorted(names) if not name.startswith("._"))


def _line_logs(job: Job, files: Iterable[Path], read: Callable[[Iterable[bytes]], Transcript | None]) -> Iterator[Log]:
    for file in files:
        with job.tally.attempt(file):
            yield _log(file, partial(_read_lines, file, read))


def _log(file: Path, read: Callable[[], Transcript | None]) -> Log:
    status = file.stat()
    if not file.is_file():
        raise InvalidInput("it is not an ordinary file")
    return Log(str(file), f"{status.st_size}:{status.st_mtime_ns}", datetime.fromtimestamp(status.st_mtime, UTC), read)


def _read_lines(path: Path, read: Callable[[Iterable[bytes]], Transcript | None]) -> Transcript | None:
    with path.open("rb") as file:
        if not file.peek(4).startswith(zstandard.FRAME_HEADER):
            return read(file)
        try:
            with zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True) as plain:
                return read(io.BufferedReader(plain))
        except zstandard.ZstdError as error:
            raise InvalidInput(f"it is damaged ({error})") from None


def _read_export(path: Path, now: datetime) -> Transcript | None:
    return opencode.read_export(path.read_bytes(), now)


QUIET = timedelta(minutes=10)
"""A session that spoke more recently than this is probably still going."""

# Well inside the service's limits: a batch is one transaction, and all that an interruption can cost.
BATCH_MESSAGES = 200
BATCH_BYTES = MAX_BODY_BYTES // 32


class Importer:
    def __init__(self, job: Job) -> None:
        self.folders: dict[str, Path] = {}
        """For each transcript's place, the folder that its session worked in."""
        self._job, self._tally = job, job.tally
        self._held: dict[str | None, dict[str, Session]] = {}
        self._met: dict[str, set[str]] = {}
        self._forks: list[tuple[Log, Transcript, Sent | None]] = []
        self._holders = defaultdict[str, set[str]](set)
        """The sessions that were sent with each fingerprint in `Sent.messages`."""
        for sent in job.state.transcripts.values():
            self._hold(sent)

    def run(self, logs: Iterable[Log]) -> None:
        found = sorted(logs, key=lambda log: log.changed_at)
        for done, log in enumerate(found):
            self._tally.progress(done, len(found), "transcripts")
            with self._tally.attempt(log.place):
                self._take(log)
        # After their parents, which may have changed later than they did.
        for log, transcript, sent in sorted(self._forks, key=lambda each: _forked_at(each[1]) or each[0].changed_at):
            with self._tally.attempt(log.place):
                self._take_read(log, transcript, sent)
        if self._job.client:
            self._end_quiet_sessions(self._job.client)

    def _take(self, log: Log) -> None:
        job, counts = self._job, self._tally.counts
        if job.too_old(log.changed_at):
            counts.skipped["older than --since"] += 1
            return
        sent = job.state.transcripts.get(digest(log.place))
        if sent and sent.stamp == log.stamp and sent.messages is not None and job.client:
            counts.unchanged["session"] += 1
            self._meet_again(log, sent)
        elif (transcript := log.read()) is not None and transcript.copied:
            self._forks.append((log, transcript, sent))
        elif transcript is not None:
            self._take_read(log, transcript, sent)
        elif log.place == str(job.path):
            raise InvalidInput("it holds no conversation that this learner can read. Is it another agent's?")
        else:
            counts.skipped["files with no conversation"] += 1

    def _take_read(self, log: Log, transcript: Transcript, sent: Sent | None) -> None:
        job, counts, hooked = self._job, self._tally.counts, Cursor.of(Path(log.place))
        cwd, spoke_at = hooked.cwd or transcript.cwd, _last_spoke(transcript) or log.changed_at
        strayed = any(job.scope_for(Path(each)) is None for each in transcript.folders)
        if strayed or not (scope := self._scope(log, cwd, transcript.session)):
            counts.skipped["opted out"] += 1
            return
        if job.too_old(spoke_at):
            counts.skipped["older than --since"] += 1
            return
        counts.skipped.update(transcript.skipped)
        dated = [{"occurred_at": spoke_at.isoformat()} | each for each in transcript.messages]
        if not dated:
            return
        name, prefixes = transcript.session, _prefixes(scope, dated)
        copies = sum(1 for _ in takewhile(lambda each: self._holders[each] - {name}, prefixes[: transcript.copied]))
        counts.skipped.update(["copied into a fork"] * copies)
        if self._is_hooked(name, scope, hooked):
            counts.skipped["taken by hooks, and waiting or erased (give a path to send it)"] += 1
            return
        ids, own = [each["source_id"] for each in dated], dated[copies:]
        before = _sent_before(sent, ids) if sent and sent.session == name else []
        # OpenCode deletes what was undone, once the next prompt is given.
        present = set(ids)
        damaged = any(reason.startswith("unreadable") for reason in +transcript.skipped)
        deleted = () if damaged else takewhile(lambda id: id not in present, reversed(before))
        self._send(name, scope, own, set(before), {*transcript.undone, *deleted, *ids[:copies]})
        # An answer that is still being written can be finished without the file's changing again.
        # A fork whose parent is unknown is read again too, as the parent may turn up.
        settled = self._quiet(spoke_at) and (copies or not transcript.copied)
        messages = dict(zip(ids[copies:], prefixes[copies:], strict=True))
        self._note(log, Sent(stamp=log.stamp if settled else "", session=name, cwd=cwd, messages=messages))

    def _note(self, log: Log, sent: Sent) -> None:
        if before := self._job.state.transcripts.get(digest(log.place)):
            for prefix in (before.messages or {}).values():
                self._holders[prefix].discard(before.session)
        self._job.state.transcripts[digest(log.place)] = sent
        self._hold(sent)

    def _hold(self, sent: Sent) -> None:
        for prefix in (sent.messages or {}).values():
            self._holders[prefix].add(sent.session)

    def _is_hooked(self, name: str, scope: str, hooked: Cursor) -> bool:
        """Whether hooks have taken a session that the service does not hold."""
        job = self._job
        taken = hooked.session == name and not (hooked.gaps or job.scope or job.path)
        return bool(taken and job.client and name not in self._sessions(job.client, scope))

    def _meet_again(self, log: Log, sent: Sent) -> None:
        """It may have been too recent to distil."""
        if scope := self._scope(log, sent.cwd, sent.session):
            self._meet(scope, sent.session)

    def _send(self, name: str, scope: str, messages: list[Message], before: Set[str], gone: Set[str]) -> None:
        """Append the messages that were not sent `before`, which may have been erased, and withdraw those `gone`."""
        client, counts = self._job.client, self._tally.counts
        if client is None:
            if messages:
                self._tally.scopes.add(scope)
                self._tally.would_send("session", scope, f"{name}, {len(messages):,} messages")
                counts.added["message"] += len(messages)
            return
        held = name in self._sessions(client, scope)
        known, appended, withdrawn = held or name in self._met.get(scope, ()), 0, 0
        new = [each for each in messages if each["source_id"] not in before]
        if held:
            cleared = [each.at for each in client.events(name, scope=scope) if each.type == "session_cleared"]
            new = [each for each in new if not cleared or parse_utc_time(each["occurred_at"]) > cleared[-1]]
            self._meet(scope, name)
        for batch in batches(new):
            reply = client.add_messages(name, batch, scope=scope, format="openai", personal=not self._job.scope)
            appended += reply.appended
            self._tally.redacted.update(reply.redacted)
            self._meet(scope, name)
        if held and gone:
            withdrawn = _withdraw(client, name, scope, gone)
        if known or appended:
            changed = counts.updated if known else counts.added
            (changed if appended or withdrawn else counts.unchanged)["session"] += 1
        counts.added["message"] += appended
        counts.removed["message"] += withdrawn

    def _end_quiet_sessions(self, client: Client) -> None:
        """One at a time and oldest first, so that a later session can close what an earlier one left open."""
        waiting = [
            (scope, session)
            for scope, names in self._met.items()
            for session in client.sessions(scope)
            if session.id in names and session.undistilled
        ]
        for done, (scope, session) in enumerate(sorted(waiting, key=lambda each: each[1].active_at)):
            self._tally.progress(done, len(waiting), "sessions", "distilling")
            if not self._quiet(session.active_at):
                self._tally.note(f"{session.id} is still active, so it will be distilled later")
                continue
            with self._tally.attempt(session.id):
                distilled = client.end_session(session.id, scope=scope)
                new = [each for each in distilled.memories if each.recorded_at >= self._job.now]
                self._tally.counts.added["memory"] += len(new)

    def _scope(self, log: Log, cwd: str | None, session: str) -> str | None:
        job = self._job
        if not (cwd or job.scope):
            raise InvalidInput("it names no folder that this system could have. Give --scope.")
        if not cwd:
            return job.scope
        self.folders[log.place] = Path(cwd)
        scope = job.scope_for(Path(cwd))
        if scope and job.client and not (job.scope or Path(cwd).exists()):
            # A folder that has gone no longer tells which repository it was part of.
            with suppress(EverwasError):
                return (
                    self._sessions(job.client, None)[session].scope
                    if session in self._sessions(job.client, None)
                    else scope
                )
        return scope

    def _sessions(self, client: Client, scope: str | None) -> dict[str, Session]:
        """As they were before this run."""
        if scope not in self._held:
            self._held[scope] = {each.id: each for each in client.sessions(scope)}
        return self._held[scope]

    def _meet(self, scope: str, session: str) -> None:
        self._met.setdefault(scope, set()).add(session)
        self._tally.scopes.add(scope)

    def _quiet(self, spoke_at: datetime) -> bool:
        return self._job.now - spoke_at >= QUIET


def _prefixes(scope: str, messages: Sequence[Message]) -> list[str]:
    """Ids and times are left out, as a fork changes them."""
    said = ([each["content"], [call["function"] for call in each.get("tool_calls", ())]] for each in messages)
    return list(accumulate(map(json.dumps, said), lambda before, each: digest(before, each)[:16], initial=scope))[1:]


def _sent_before(sent: Sent, ids: list[str]) -> list[str]:
    if sent.messages is not None:
        return list(sent.messages)
    return ids[: ids.index(sent.last) + 1] if sent.last in ids else []


def _withdraw(client: Client, name: str, scope: str, gone: Set[str]) -> int:
    """Leave behind the messages with these ids, and return how many there were."""
    stored = list(client.messages(name, scope=scope))
    kept = [each for each in stored if each.get("source_id") not in gone]
    if len(kept) in (0, len(stored)):
        # A history cannot be empty, so a first turn goes when another takes its place.
        return 0
    client.sync(name, kept, scope=scope, format="openai", sends="all")
    return len(stored) - len(kept)


def batches(messages: Sequence[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    batch, size = list[dict[str, Any]](), 0
    for message in messages:
        length = len(json.dumps(message))
        if batch and (len(batch) >= BATCH_MESSAGES or size + length > BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(message)
        size += length
    if batch:
        yield batch


def _forked_at(transcript: Transcript) -> datetime | None:
    """Earlier for a fork than for any fork of it."""
    first, last = transcript.messages[0], transcript.messages[transcript.copied - 1]
    at = (first if transcript.copied == len(transcript.messages) else last).get("occurred_at")
    return parse_utc_time(at) if at else None


def _last_spoke(transcript: Transcript) -> datetime | None:
    return max(
        (parse_utc_time(each["occurred_at"]) for each in transcript.messages if each.get("occurred_at")), default=None
    )
