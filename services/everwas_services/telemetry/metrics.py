"""The state of the instance, in Prometheus's format."""

from contextlib import suppress

from prometheus_client import Gauge, generate_latest

from everwas.errors import Unavailable
from everwas_graph.system import System
from everwas_services import status
from everwas_services.spaces import Spaces

_UP = Gauge("everwas_up", "1 if this part of the service works.", ["part"])
_STEPS = Gauge("everwas_steps", "Steps of background work that are owed.", ["state"])


def exposition(system: System, spaces: Spaces) -> bytes:
    health = None
    with suppress(Unavailable):
        health = status.health(system, spaces)
        _STEPS.labels("pending").set(health.pending)
        _STEPS.labels("failed").set(health.failed)
    _UP.labels("neo4j").set(health is not None)
    for part in ("dense", "sparse", "index"):
        _UP.labels(part).set(health is not None and part not in health.degraded)
    return generate_latest()
