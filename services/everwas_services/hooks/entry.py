"""`everwas hook`. Whatever happens it exits 0, and in time, so that it can never get in the user's way."""

import json
import os
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from everwas.errors import EverwasError
from everwas_services.hooks import background, files
from everwas_services.hooks.events import CAPTURING, Event
from everwas_services.hooks.handlers import Outcome, handle

HELP = """Answer one of Claude Code's hook events, given as JSON on standard input.

It handles SessionStart, UserPromptSubmit, Stop, PreCompact and SessionEnd, and always exits 0.
`everwas connect claude-code` sets it up."""

# These leave room, within 2 s and 1.5 s, for Python to start and for the handover to the background.
_SECONDS = 1.5
_SECONDS_AT_END = 1.0


class _Work(threading.Thread):
    """In a thread, since no socket's timeout bounds a name lookup, a trickle, a lock or standard input."""

    def __init__(self, began: float) -> None:
        super().__init__(daemon=True)
        self.began, self.event = began, Event()
        self.outcome: Outcome | None = None

    @property
    def until(self) -> float:
        return self.began + (_SECONDS_AT_END if self.event.hook_event_name == "SessionEnd" else _SECONDS)

    def run(self) -> None:
        try:
            self.event = Event.parse(b"".join(iter(lambda: os.read(0, 1 << 20), b"")))
            self.outcome = handle(self.event, self.until)
        except Exception as error:
            cause = str(error) if isinstance(error, EverwasError) else f"{type(error).__name__}: {error}."
            self.outcome = self._failed(cause)
        if self.event.hook_event_name == "SessionEnd":
            with suppress(OSError):
                files.forget_old_sessions()

    def result(self) -> Outcome:
        self.join(self.began + _SECONDS_AT_END - time.monotonic())
        self.join(self.until - time.monotonic())
        return self.outcome or self._failed("Everwas did not answer in time.")

    def _failed(self, cause: str) -> Outcome:
        line, name = " ".join(cause.split())[:400], self.event.hook_event_name
        with suppress(OSError):
            os.write(2, f"everwas hook: {line}\n".encode(errors="replace"))
        notice = f"No memory was loaded. {line} `everwas doctor` checks the set-up." if name == "SessionStart" else ""
        return Outcome(notice=notice, unfinished=name in CAPTURING)


def run(began: float) -> NoReturn:
    """`began` is when the command started, by `time.monotonic`."""
    try:
        if {"--help", "-h"} & {*sys.argv[2:]} or os.isatty(0):
            print(f"Usage: everwas hook\n\n{HELP}", flush=True)
        else:
            work = _Work(began)
            work.start()
            _conclude(work.result(), work.event)
    finally:
        os._exit(0)


def _conclude(outcome: Outcome, event: Event) -> None:
    output: dict[str, object] = {"systemMessage": outcome.notice} if outcome.notice else {}
    if outcome.context:
        output["hookSpecificOutput"] = {"hookEventName": event.hook_event_name, "additionalContext": outcome.context}
    if output:
        print(json.dumps(output), flush=True)
    if outcome.unfinished:
        background.start(event)
