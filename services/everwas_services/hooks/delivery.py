"""Sending the spool, in order. Sending an item twice does no harm, so one is removed only once it has arrived."""

import time
from collections.abc import Collection
from pathlib import Path
from urllib.parse import quote

from everwas.errors import Unavailable
from everwas.user_files import write_private
from everwas_pipelines.transcripts.messages import fingerprint
from everwas_services.hooks import files, spool
from everwas_services.hooks.service import Refused, Service

_FAILURES_ALLOWED = 3
_REQUEST_SECONDS = 60


def deliver(service: Service, names: Collection[str] | None, seconds: float, *, wait: bool = False) -> int:
    """Send the items for these services, or all. Return how many arrived; raise if the service takes none now."""
    arrived, until = 0, time.monotonic() + seconds
    with files.locked(f"delivery-{fingerprint(service.url)[:2]}", wait=wait) as held:
        while held and (paths := spool.queued(names)):
            for path in paths:
                if (left := until - time.monotonic()) <= 0:
                    return arrived
                arrived += _deliver(service, path, min(left, _REQUEST_SECONDS))
    return arrived


def _deliver(service: Service, path: Path, seconds: float) -> bool:
    item = files.read(path)
    if not (item.keys() >= {"session", "action", "body"} and isinstance(item["body"], dict)):
        if path.exists():
            spool.set_aside(path, {"content": path.read_text(errors="replace")}, "Its file was damaged.")
        path.unlink(missing_ok=True)
        return False
    try:
        refusals = _send(service, item, seconds)
    except Refused as error:
        # It may be the item that makes the service fail, or a fault that passes.
        if (failures := item.get("failures", 0) + 1) < _FAILURES_ALLOWED:
            write_private(path, item | {"failures": failures})
            raise Unavailable(str(error)) from None
        refusals = [(item, str(error))]
    if refusals:
        messages = [message for part, _ in refusals for message in part["body"].get("messages", ())]
        first, reason = refusals[0]
        spool.set_aside(path, _with(first, messages) if len(refusals) > 1 else first, reason)
    path.unlink(missing_ok=True)
    return not refusals


def _send(service: Service, item: spool.Item, seconds: float) -> list[tuple[spool.Item, str]]:
    """Return the parts that were refused, and why. A batch is halved until only its bad messages are left."""
    try:
        service.post(f"/v1/sessions/{quote(item['session'], safe='')}/{item['action']}", item["body"], seconds)
    except Refused as error:
        messages = item["body"].get("messages", ())
        if error.status == 500:
            raise
        if error.status == 404 and item["action"] == "end":
            return []
        if error.status not in (413, 422) or len(messages) < 2:
            return [(item, str(error))]
        halves = messages[: len(messages) // 2], messages[len(messages) // 2 :]
        return [refusal for half in halves for refusal in _send(service, _with(item, half), seconds)]
    return []


def _with(item: spool.Item, messages: list[object]) -> spool.Item:
    """Part of a history is appended, as a sync would take it for the whole."""
    body = {name: value for name, value in item["body"].items() if name != "sends"}
    return item | {"action": "messages", "body": body | {"messages": messages}}
