"""Whether the service answers, and what this key may do there."""

import os
from collections.abc import Iterator
from importlib.metadata import version

import httpx

from everwas import Client, EverwasError, Forbidden, Health, Status
from everwas.discovery import find_url
from everwas_services.setup.doctor.findings import Finding

PATIENCE_SECONDS = 3.0
_UNUSED_SCOPE = "everwas-doctor"


def check(scope: str | None) -> Iterator[Finding]:
    url = None if os.environ.get("EVERWAS_URL") else find_url()
    with Client(url, timeout=PATIENCE_SECONDS) as client:
        try:
            health = client.health()
        except EverwasError as error:
            yield Finding("service", "fault", _unreachable(client, error))
            return
        yield from health_findings(health, _address(client))
        try:
            status = client.status(scope) if scope else None
            writes = _may_write(client)
        except EverwasError as error:
            yield Finding("key", "fault", str(error))
            return
        if writes:
            yield Finding("key", "ok", "It is valid, and may write.")
        else:
            yield Finding("key", "fault", "It is read-only, so nothing is remembered. Use a key that may write.")
        if status := _everything(client) or status:
            yield work(status)


def work(status: Status) -> Finding:
    if status.failed:
        cause = f" ({status.errors[0][:200]})" if status.errors else ""
        return Finding("work", "fault", f"{status.failed:,} failed{cause}. Fix the cause, then: everwas status --retry")
    if status.pending:
        return Finding("work", "warning", f"{status.pending:,} pending. If that does not fall, see the service's log.")
    return Finding("work", "ok", "Nothing is pending or has failed.")


def health_findings(health: Health, url: str) -> Iterator[Finding]:
    if health.degraded:
        missing = " and ".join(health.degraded)
        yield Finding("service", "fault", f"{url} searches without its {missing} channel. See the service's log.")
    else:
        yield Finding("service", "ok", f"{url} is healthy.")
    if health.version == (own := version("everwas")):
        yield Finding("version", "ok", own)
    else:
        remedy = "Upgrade the older one, and restart the service."
        yield Finding("version", "fault", f"The service is {health.version} and this program is {own}. {remedy}")


def _unreachable(client: Client, error: EverwasError) -> str:
    if isinstance(error.__cause__, httpx.ReadTimeout):
        return f"{_address(client)} did not answer within {PATIENCE_SECONDS:g} s. See its log, and restart it."
    return str(error)


def _address(client: Client) -> str:
    return str(httpx.URL(client.url).copy_with(userinfo=b""))


def _may_write(client: Client) -> bool:
    """Retrying the work of an empty scope takes a key that may write, and changes nothing."""
    try:
        client.retry(_UNUSED_SCOPE)
    except Forbidden as error:
        # A key that is limited to other scopes is refused too, but only after it has passed as one that writes.
        if _UNUSED_SCOPE in str(error):
            return True
        if "read-only" in str(error):
            return False
        raise
    return True


def _everything(client: Client) -> Status | None:
    """None for a key that must name a scope."""
    try:
        return client.status()
    except EverwasError:
        return None
