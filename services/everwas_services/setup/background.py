"""Installing, starting and removing the background service, with whichever manager there is."""

import errno
import socket

from everwas.errors import InvalidInput, NotFound, Unavailable
from everwas_services.serving.folder import locked
from everwas_services.settings import Settings
from everwas_services.setup.launch import Launch, own_program
from everwas_services.setup.managers import Manager, State
from everwas_services.setup.units import service_environment


def install(manager: Manager, settings: Settings) -> Launch:
    """Write the service and start it. One that is installed is restarted with the new settings."""
    launch = Launch(own_program(), service_environment(settings))
    if manager.state().state != "running":
        _refuse_if_taken(settings)
    manager.install(launch)
    manager.stop()
    _refuse_if_taken(settings)
    manager.start()
    return launch


def state(manager: Manager) -> State:
    if not manager.file.exists():
        raise NotFound("The service is not installed. Install it with `everwas service install`.")
    return manager.state()


def start(manager: Manager) -> bool:
    """Return whether it was not yet running."""
    if idle := state(manager).state != "running":
        manager.start()
    return idle


def stop(manager: Manager) -> None:
    state(manager)
    manager.stop()


def uninstall(manager: Manager) -> None:
    stop(manager)
    manager.uninstall()


def _refuse_if_taken(settings: Settings) -> None:
    """Otherwise the manager would start it over and over, and the cause would be only in the log."""
    try:
        with locked(settings.data):
            pass
    except Unavailable:
        raise Unavailable(
            f"Everwas is already running on {settings.data}. Stop that `everwas serve`, then install again."
        ) from None
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Unavailable(
                f"Port {settings.port} is in use: stop what is using it, or choose another with --port."
            ) from None
        raise InvalidInput(f"Cannot listen on {settings.host}:{settings.port}: check --host and --port.") from None
