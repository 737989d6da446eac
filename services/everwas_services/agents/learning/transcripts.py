"""Importing coding clients' past sessions: messages are appended with their own dates, and then distilled."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import takewhile
from pathlib import Path

from everwas import Client, Session
from everwas.errors import EverwasError, InvalidInput
from everwas.models.base import parse_utc_time
from everwas.models.documents import MAX_BODY_BYTES
from everwas.selection import digest
from everwas_pipelines.transcripts.messages import Message, Transcript, in_batches
from everwas_services.agents.capture import ReadPosition
from everwas_services.agents.history import SavedSession
from everwas_services.agents.learning.state import LearningRun, SentTranscript

_QUIET = timedelta(minutes=10)
"""A session that spoke more recently than this is probably still going."""

# Well inside the service's limits: a batch is one transaction, and all that an interruption can cost.
_BATCH_MESSAGES = 200
_BATCH_BYTES = MAX_BODY_BYTES // 32


class SessionImporter:
    """Sends what is new in one client's sessions. What was sent before is not sent again, even if it was erased."""

    def __init__(self, run: LearningRun) -> None:
        self.folders: dict[str, Path] = {}
        """For each session's place, the folder that it worked in."""
        self._run = run
        self._report = run.report
        self._stored: dict[str | None, dict[str, Session]] = {}
        """The service's sessions as they were before this run, by scope."""
        self._seen: dict[str, set[str]] = {}
        """The sessions that may need distilling, by scope."""
        self._forks: list[tuple[SavedSession, Transcript]] = []
        self._sessions_by_prefix = defaultdict[str, set[str]](set)
        """The sessions that were sent with each fingerprint in `SentTranscript.messages`."""
        for sent in run.state.transcripts.values():
            self._index_prefixes(sent)

    def import_all(self, sessions: Iterable[SavedSession]) -> None:
        ordered = sorted(sessions, key=lambda saved: saved.changed_at)
        for done, saved in enumerate(ordered):
            self._report.progress(done, len(ordered), "transcripts")
            with self._report.attempt(saved.place):
                self._import_if_changed(saved)
        # Forks go after their parents, which may have changed later than they did.
        for saved, transcript in sorted(self._forks, key=lambda fork: _forked_at(fork[1]) or fork[0].changed_at):
            with self._report.attempt(saved.place):
                self._import(saved, transcript)
        if self._run.client:
            self._distil_quiet_sessions(self._run.client)

    def _import_if_changed(self, saved: SavedSession) -> None:
        counts = self._report.counts
        if self._run.too_old(saved.changed_at):
            counts.skipped["older than --since"] += 1
            return
        sent = self._run.state.transcripts.get(digest(saved.place))
        if sent and sent.stamp == saved.stamp and sent.messages is not None and self._run.client:
            counts.unchanged["session"] += 1
            # Last time it may have been too recent to distil.
            if scope := self._scope(saved, sent.cwd, sent.session):
                self._mark_seen(scope, sent.session)
            return
        transcript = saved.read()
        if transcript is None:
            if saved.place == str(self._run.path):
                raise InvalidInput("it holds no conversation that this learner can read. Is it another agent's?")
            counts.skipped["files with no conversation"] += 1
        elif transcript.copied:
            self._forks.append((saved, transcript))
        else:
            self._import(saved, transcript)

    def _import(self, saved: SavedSession, transcript: Transcript) -> None:
        skipped = self._report.counts.skipped
        name = transcript.session
        hooks_position = ReadPosition.load(Path(saved.place))
        cwd = hooks_position.cwd or transcript.cwd
        spoke_at = _last_spoke_at(transcript) or saved.changed_at
        visited_opted_out = any(self._run.scope_for(Path(folder)) is None for folder in transcript.folders)
        scope = None if visited_opted_out else self._scope(saved, cwd, name)
        if not scope:
            skipped["opted out"] += 1
            return
        if self._run.too_old(spoke_at):
            skipped["older than --since"] += 1
            return
        skipped.update(transcript.skipped)
        messages = [{"occurred_at": spoke_at.isoformat()} | message for message in transcript.messages]
        if not messages:
            return
        prefixes = _prefix_fingerprints(scope, messages)
        copies = self._count_copies(name, prefixes[: transcript.copied])
        skipped.update(["copied into a fork"] * copies)
        if self._is_with_hooks(name, scope, hooks_position):
            skipped["taken by hooks, and waiting or erased (give a path to send it)"] += 1
            return

        ids = [message["source_id"] for message in messages]
        sent_before = _sent_before(self._run.state.transcripts.get(digest(saved.place)), name, ids)
        gone = {*transcript.undone, *_deleted_ids(transcript, sent_before), *ids[:copies]}
        self._send(name, scope, messages[copies:], set(sent_before), gone)
        # An answer that is still being written can be finished without the file's changing again.
        # A fork whose parent is unknown is read again too, as the parent may turn up.
        settled = self._is_quiet(spoke_at) and (copies or not transcript.copied)
        fingerprints = dict(zip(ids[copies:], prefixes[copies:], strict=True))
        stamp = saved.stamp if settled else ""
        self._record_sent(saved, SentTranscript(stamp=stamp, session=name, cwd=cwd, messages=fingerprints))

    def _count_copies(self, name: str, prefixes: Sequence[str]) -> int:
        """Count the first messages of a fork with which another session that was sent begins too."""
        return len(list(takewhile(lambda prefix: self._sessions_by_prefix[prefix] - {name}, prefixes)))

    def _record_sent(self, saved: SavedSession, sent: SentTranscript) -> None:
        key = digest(saved.place)
        if earlier := self._run.state.transcripts.get(key):
            for prefix in (earlier.messages or {}).values():
                self._sessions_by_prefix[prefix].discard(earlier.session)
        self._run.state.transcripts[key] = sent
        self._index_prefixes(sent)

    def _index_prefixes(self, sent: SentTranscript) -> None:
        for prefix in (sent.messages or {}).values():
            self._sessions_by_prefix[prefix].add(sent.session)

    def _is_with_hooks(self, name: str, scope: str, position: ReadPosition) -> bool:
        """Return whether hooks have captured a session that the service does not hold."""
        run = self._run
        captured = position.session == name and not (position.gaps or run.scope or run.path)
        return bool(captured and run.client and name not in self._stored_sessions(run.client, scope))

    def _send(self, name: str, scope: str, messages: list[Message], sent_before: Set[str], gone: Set[str]) -> None:
        """Append the messages that were not sent before, and withdraw those that are gone."""
        client = self._run.client
        counts = self._report.counts
        if client is None:
            if messages:
                self._report.scopes.add(scope)
                self._report.would_send("session", scope, f"{name}, {len(messages):,} messages")
                counts.added["message"] += len(messages)
            return
        is_stored = name in self._stored_sessions(client, scope)
        is_known = is_stored or name in self._seen.get(scope, ())
        new = [message for message in messages if message["source_id"] not in sent_before]
        if is_stored:
            new = _since_last_clear(client, name, scope, new)
            self._mark_seen(scope, name)
        appended = 0
        for batch in in_batches(new, _BATCH_MESSAGES, _BATCH_BYTES):
            reply = client.add_messages(name, batch, scope=scope, format="openai", personal=not self._run.scope)
            appended += reply.appended
            self._report.redacted.update(reply.redacted)
            self._mark_seen(scope, name)
        withdrawn = _withdraw(client, name, scope, gone) if is_stored and gone else 0
        if appended or withdrawn:
            (counts.updated if is_known else counts.added)["session"] += 1
        elif is_known:
            counts.unchanged["session"] += 1
        counts.added["message"] += appended
        counts.removed["message"] += withdrawn

    def _distil_quiet_sessions(self, client: Client) -> None:
        """Distil one at a time and oldest first, so that a later session can close what an earlier one left open."""
        waiting = [
            (scope, session)
            for scope, names in self._seen.items()
            for session in client.sessions(scope)
            if session.id in names and session.undistilled
        ]
        waiting.sort(key=lambda pair: pair[1].active_at)
        for done, (scope, session) in enumerate(waiting):
            self._report.progress(done, len(waiting), "sessions", "distilling")
            if not self._is_quiet(session.active_at):
                self._report.note(f"{session.id} is still active, so it will be distilled later")
                continue
            with self._report.attempt(session.id):
                distilled = client.end_session(session.id, scope=scope)
                new = [memory for memory in distilled.memories if memory.recorded_at >= self._run.now]
                self._report.counts.added["memory"] += len(new)

    def _scope(self, saved: SavedSession, cwd: str | None, name: str) -> str | None:
        """Return the scope that a session belongs in, or None if its folder has opted out."""
        run = self._run
        if not cwd:
            if not run.scope:
                raise InvalidInput("it names no folder that this system could have. Give --scope.")
            return run.scope
        self.folders[saved.place] = Path(cwd)
        scope = run.scope_for(Path(cwd))
        if scope and run.client and not (run.scope or Path(cwd).exists()):
            # A folder that has gone no longer tells which repository it was part of.
            with suppress(EverwasError):
                if stored := self._stored_sessions(run.client, None).get(name):
                    return stored.scope
        return scope

    def _stored_sessions(self, client: Client, scope: str | None) -> dict[str, Session]:
        if scope not in self._stored:
            self._stored[scope] = {session.id: session for session in client.sessions(scope)}
        return self._stored[scope]

    def _mark_seen(self, scope: str, name: str) -> None:
        self._seen.setdefault(scope, set()).add(name)
        self._report.scopes.add(scope)

    def _is_quiet(self, spoke_at: datetime) -> bool:
        return self._run.now - spoke_at >= _QUIET


def _prefix_fingerprints(scope: str, messages: Sequence[Message]) -> list[str]:
    """Fingerprint the conversation up to each message. Ids and times are left out, as a fork changes them."""
    fingerprints = [scope]
    for message in messages:
        calls = [call["function"] for call in message.get("tool_calls", ())]
        fingerprints.append(digest(fingerprints[-1], json.dumps([message["content"], calls]))[:16])
    return fingerprints[1:]


def _sent_before(sent: SentTranscript | None, name: str, ids: list[str]) -> list[str]:
    """Return the ids of this session's messages that an earlier run sent, in order."""
    if sent is None or sent.session != name:
        return []
    if sent.messages is not None:
        return list(sent.messages)
    return ids[: ids.index(sent.last) + 1] if sent.last in ids else []


def _deleted_ids(transcript: Transcript, sent_before: list[str]) -> list[str]:
    """Return the last ids sent that the transcript has lost. OpenCode deletes what was undone at the next prompt."""
    if any(reason.startswith("unreadable") for reason in +transcript.skipped):
        return []
    present = {message["source_id"] for message in transcript.messages}
    return list(takewhile(lambda id: id not in present, reversed(sent_before)))


def _since_last_clear(client: Client, name: str, scope: str, messages: list[Message]) -> list[Message]:
    clears = [event.at for event in client.events(name, scope=scope) if event.type == "session_cleared"]
    return [message for message in messages if not clears or parse_utc_time(message["occurred_at"]) > clears[-1]]


def _withdraw(client: Client, name: str, scope: str, gone: Set[str]) -> int:
    """Leave behind the messages with these ids, and return how many there were."""
    stored = list(client.messages(name, scope=scope))
    kept = [message for message in stored if message.get("source_id") not in gone]
    if len(kept) in (0, len(stored)):
        # A history cannot be empty, so a first turn goes when another takes its place.
        return 0
    client.sync(name, kept, scope=scope, format="openai", sends="all")
    return len(stored) - len(kept)


def _forked_at(transcript: Transcript) -> datetime | None:
    """Return a time that is earlier for a fork than for any fork of it."""
    first = transcript.messages[0]
    last = transcript.messages[transcript.copied - 1]
    at = (first if transcript.copied == len(transcript.messages) else last).get("occurred_at")
    return parse_utc_time(at) if at else None


def _last_spoke_at(transcript: Transcript) -> datetime | None:
    times = filter(None, (message.get("occurred_at") for message in transcript.messages))
    return max(map(parse_utc_time, times), default=None)
