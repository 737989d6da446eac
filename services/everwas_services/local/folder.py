"""What a running instance holds: its data folder, the secrets in it, its port, and the note that announces it."""

import errno
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from everwas.discovery import Instance, as_json
from everwas.errors import InvalidInput, Unavailable
from everwas.user_files import write_private_text


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder, making it if need be. The system frees the lock however the process ends."""
    lock = FileLock(folder / "lock")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise Unavailable(
            f"Another Everwas is using the data folder {folder}: stop it, or choose another with --data."
        ) from None
    except OSError as error:
        raise InvalidInput(
            f"The data folder {folder} cannot be used ({error.strerror}): choose another with --data."
        ) from None
    try:
        yield
    finally:
        lock.release()


def read_or_create(path: Path, make: Callable[[], str]) -> str:
    """Return the value in a private file, which `make` fills at the first call."""
    if not (path.exists() and path.read_text().strip()):
        write_private_text(path, make() + "\n")
    return path.read_text().strip()


@contextmanager
def announced(instance: Instance) -> Iterator[None]:
    """Let this user's other programs find the instance during the block."""
    # With no writable home, as in some containers, clients are simply given EVERWAS_URL.
    with suppress(OSError):
        write_private_text(instance.announcement, as_json(instance))
    try:
        yield
    finally:
        with suppress(OSError):
            instance.announcement.unlink()


def listen(host: str, port: int) -> socket.socket:
    """Return a socket that listens for the service's callers, or raise an error that says why there can be none."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Unavailable(f"Port {port} is in use: stop what is using it, or choose another with --port.") from None
        cause = (error.strerror or str(error)).split(" (while")[0]
        raise InvalidInput(f"Cannot listen on {host}:{port} ({cause}): check --host and --port.") from None
    # Accepted sockets inherit this. Without it every reply on a kept-alive connection is 40 ms late.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
