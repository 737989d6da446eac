"""`everwas worker`."""

from everwas_services.cli.interrupts import importing
from everwas_services.cli.output import say


def worker() -> None:
    """Do background work and scheduled jobs for services that share a Neo4j and a Qdrant. Stop it with Ctrl-C."""
    with importing():
        from everwas_services import telemetry
        from everwas_services.server import work
        from everwas_services.settings import load_settings

    settings = load_settings()
    telemetry.configure_logging(settings.log_format, settings.log_level)
    work(settings, lambda: say("Everwas is working. Stop it with Ctrl-C."))
