"""The processes: `everwas serve` and `everwas worker` start everything, run until told to stop, and stop it all."""

import getpass
import logging
import os
import secrets
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

from everwas.discovery import ADMIN_KEY_FILE, LOCAL_KEY_FILE, Instance
from everwas.errors import InvalidInput
from everwas.models.access import KeyInput
from everwas_services.access.origins import STYLESHEET_PATH, is_loopback
from everwas_services.access.service import new_token
from everwas_services.local import folder
from everwas_services.local.neo4j import ExternalNeo4j, SupervisedNeo4j
from everwas_services.settings import VERSION, Settings
from everwas_services.telemetry import export_spans

log = logging.getLogger(__name__)

_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_SHORTEST_SHARED_ADMIN_KEY = 16
_SHARED_ACCOUNTS = ("root", "everwas", "nobody", "ubuntu", "ec2-user", "vscode", "codespace", "node")


def serve(settings: Settings, on_ready: Callable[[Instance], None]) -> None:
    """Run the service until a signal stops it. `on_ready` is called on a thread of its own, and may use the API."""
    with until_signalled() as stack:
        stack.enter_context(folder.locked(settings.data))
        # A busy port is reported at once, and early callers wait in its queue.
        listener = stack.enter_context(folder.listen(settings.host, settings.port))
        url = _local_url(settings)
        admin_key = _admin_key(settings)
        export_spans(stack, VERSION)
        log.info("Starting Everwas on the data in %s", settings.data)
        neo4j = (
            ExternalNeo4j(settings.neo4j_url, settings)
            if settings.neo4j_url
            else SupervisedNeo4j(settings, url + STYLESHEET_PATH, stack)
        )
        # Imported here so that most of Everwas loads while Java does.
        with signals_postponed():
            import uvicorn

            from everwas_services.api.app import create_app
            from everwas_services.app import wire

        holder = folder.read_or_create(settings.data / "instance-id", lambda: secrets.token_hex(8))
        managed = neo4j if isinstance(neo4j, SupervisedNeo4j) else None
        services = wire(settings, neo4j.connect, stack, admin_key=admin_key, holder=holder, neo4j=managed)
        local_key = folder.read_or_create(settings.data / LOCAL_KEY_FILE, new_token)
        # A key that replaces another keeps its name, which is the author of all that its user has said.
        name = settings.user_name or services.system.first_key_name("local") or login_name()
        services.keys.register(local_key, KeyInput(owner="local", name=name))
        instance = Instance(
            pid=os.getpid(),
            data=settings.data,
            url=url,
            browser_url=neo4j.browser_url,
            bolt_url=neo4j.bolt_url,
            neo4j_user=neo4j.user,
            neo4j_password_file=neo4j.password_file,
        )
        stack.enter_context(folder.announced(instance))
        config = uvicorn.Config(
            create_app(services, settings, url), log_config=None, access_log=False, timeout_graceful_shutdown=5
        )
        threading.Thread(target=on_ready, args=[instance], name="on-ready", daemon=True).start()
        uvicorn.Server(config).run([listener])


def work(settings: Settings, on_ready: Callable[[], None]) -> None:
    """Do all that a service does but answer requests, until a signal stops it."""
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
    from everwas_services.app import wire

    with until_signalled() as stack:
        export_spans(stack, VERSION)
        connect = ExternalNeo4j(settings.neo4j_url, settings).connect
        settings = settings.model_copy(update={"bulk_work": True})
        wire(settings, connect, stack, admin_key=new_token(), holder=secrets.token_hex(8), serving=False)
        on_ready()
        while True:
            signal.pause()


class _Stopped(BaseException):
    pass


@contextmanager
def until_signalled() -> Iterator[ExitStack]:
    """Give a stack for the block's parts. SIGTERM or SIGINT leaves the block, and unwinds the stack."""
    for number in _SIGNALS:
        signal.signal(number, _leave)
    with suppress(_Stopped), ExitStack() as stack:
        yield stack


@contextmanager
def signals_postponed() -> Iterator[None]:
    """Hold signals back during imports, which could swallow the exception and leave no way to stop."""
    came: list[int] = []
    before = {number: signal.signal(number, lambda number, _: came.append(number)) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if came:
        signal.raise_signal(came[0])


def _leave(_: int, __: FrameType | None) -> None:
    """Uvicorn calls this after its own shutdown. A second signal must not cut the clean-up short."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise _Stopped


def _local_url(settings: Settings) -> str:
    host = {"0.0.0.0": "127.0.0.1", "localhost": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    return f"http://{f'[{host}]' if ':' in host else host}:{settings.port}"


def _admin_key(settings: Settings) -> str:
    if settings.admin_key is None:
        return folder.read_or_create(settings.data / ADMIN_KEY_FILE, new_token)
    key = settings.admin_key.get_secret_value().strip()
    shared = settings.public_url or not is_loopback(settings.host)
    if len(key) < (_SHORTEST_SHARED_ADMIN_KEY if shared else 1):
        raise InvalidInput(
            f"EVERWAS_ADMIN_KEY is too easy to guess: use at least {_SHORTEST_SHARED_ADMIN_KEY} random characters."
        )
    return key


def login_name() -> str:
    """Return the login of the person who runs this, or "user" under an account that is nobody's own."""
    logins = [os.environ.get("SUDO_USER")]
    with suppress(KeyError, OSError):
        logins.insert(0, getpass.getuser())
    return next((login for login in logins if login and login not in _SHARED_ACCOUNTS), "user")
