"""`everwas worker`: all that a service does but answer requests."""

import secrets
import signal
from collections.abc import Callable

from everwas.errors import InvalidInput
from everwas_services.keys import new_token
from everwas_services.serving.neo4j import GivenNeo4j
from everwas_services.serving.stopping import until_signalled
from everwas_services.settings import Settings
from everwas_services.status import VERSION
from everwas_services.telemetry.operations import export_spans
from everwas_services.wiring import wire


def work(settings: Settings, on_ready: Callable[[], None]) -> None:
    """Return once stopped by a signal."""
    if not (settings.neo4j_url and (settings.qdrant_url or settings.vector_index)):
        raise InvalidInput(
            "A worker needs the stores that its service uses: set EVERWAS_NEO4J_URL and EVERWAS_QDRANT_URL. "
            "On one machine, `everwas serve` does this work itself."
        )
    try:
        settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidInput(
            f"The data folder {settings.data} cannot be used ({error.strerror}): set EVERWAS_DATA."
        ) from None
    with until_signalled() as stack:
        export_spans(stack, VERSION)
        connect, settings = (
            GivenNeo4j(settings.neo4j_url, settings).connect,
            settings.model_copy(update={"bulk_work": True}),
        )
        wire(settings, connect, stack, admin_key=new_token(), holder=secrets.token_hex(8), serving=False)
        on_ready()
        while True:
            signal.pause()
