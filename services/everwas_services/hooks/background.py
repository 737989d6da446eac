"""The detached process that finishes what a hook had no time for. Nobody waits for it."""

import json
import signal
import sys
import time
from contextlib import suppress

from everwas.errors import EverwasError
from everwas.user_files import write_private
from everwas_services.hooks import files, service, spool
from everwas_services.hooks.capture import capture
from everwas_services.hooks.delivery import deliver
from everwas_services.hooks.events import CAPTURING, Event

_SECONDS = 600


def start(event: Event) -> None:
    import subprocess

    # Other users can see a process's arguments, so nothing that was said goes in them.
    told = {name: getattr(event, name) for name in ("hook_event_name", "transcript_path", "cwd")}
    # Without -P, a module in the repository could be imported in place of one of ours.
    command, nowhere = [sys.executable, "-P", "-m", __name__, json.dumps(told)], subprocess.DEVNULL
    subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)


def finish(event: Event) -> None:
    names, until = service.names(), time.monotonic() + _SECONDS
    # Twice, as delivering makes room in a spool that was full.
    for _ in range(2):
        captured = event.hook_event_name not in CAPTURING or capture(event, names[0])
        redact_spool()
        with suppress(EverwasError):
            deliver(service.Service.find(), names, until - time.monotonic())
        if captured:
            break
    redact_spool()


def redact_spool() -> None:
    """Redaction is too slow to load in a hook, so what has to wait is redacted here."""
    from everwas_pipelines.redaction import redact_json

    for path in spool.unredacted():
        item = files.read(path)
        if isinstance(body := item.get("body"), dict) and "messages" in body:
            body["messages"] = redact_json(body["messages"])[0]
        elif "content" in item:
            item["content"] = redact_json(item["content"])[0]
        if item and path.exists():
            write_private(path, {"redacted": True} | item)


if __name__ == "__main__":
    signal.alarm(_SECONDS)
    finish(Event.parse(sys.argv[1].encode()))
