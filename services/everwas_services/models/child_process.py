"""Runs a heavy model in a child process, where it can neither hold up a search nor crash the service.

The child leaves when its socket closes, so it cannot outlive the service.
"""

import os
import pkgutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from everwas.errors import EverwasError, Unavailable


class _Running(NamedTuple):
    process: subprocess.Popen[bytes]
    connection: Connection


class ChildProcess:
    """An object that lives in its own process, made on first use and again after a crash."""

    def __init__(
        self, factory: str, arguments: Sequence[object], *, hide: Sequence[str] = (), niceness: int = 0
    ) -> None:
        """`factory` is `module:name`. The modules in `hide` cannot be imported there."""
        self.closed = False
        self._factory = factory
        self._setup = (factory, arguments, hide, niceness)
        self._running: _Running | None = None
        self._lock = threading.Lock()
        self._next_in_line = threading.Lock()

    def call(self, method: str, *arguments: object, seconds: float = 240, **keywords: object) -> Any:
        """Call a method of the object, one call at a time. Any failure is raised as an `EverwasError`."""
        with self._turn():
            if self.closed:
                raise Unavailable("The service is stopping.")
            try:
                connection = self._running.connection if self._running else self._start()
                connection.send((method, arguments, keywords))
                if not connection.poll(seconds):
                    raise TimeoutError
                failure, result = connection.recv()
            except (OSError, EOFError) as error:
                self._stop()
                what_happened = "took too long" if isinstance(error, TimeoutError) else "stopped unexpectedly"
                raise EverwasError(f"The process that runs {self._factory} {what_happened}.") from error
        if failure:
            raise failure
        return result

    def close(self) -> None:
        """Stop the process, without waiting for a call to end."""
        self.closed = True
        if running := self._running:
            running.process.kill()
        with self._lock:
            self._stop()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        # A waiting thread holds `_next_in_line`, so a caller that comes straight back cannot overtake it.
        with self._next_in_line:
            self._lock.acquire()
        try:
            yield
        finally:
            self._lock.release()

    def _start(self) -> Connection:
        ours, theirs = socket.socketpair()
        with theirs:
            # -P keeps the working directory, which may hold anything, off the import path.
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        connection = Connection(ours.detach())
        self._running = _Running(process, connection)
        connection.send(self._setup)
        return connection

    def _stop(self) -> None:
        if running := self._running:
            self._running = None
            running.process.kill()
            running.process.wait()
            running.connection.close()


def _serve(connection: Connection) -> None:
    """The child's side: answer each call with a pair of an error and a result."""
    # Ctrl-C reaches the whole process group, but the service decides when its children stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    factory, factory_arguments, hidden_modules, niceness = connection.recv()
    os.nice(niceness)
    # Python refuses to import a module whose entry here is None.
    sys.modules.update(dict.fromkeys(hidden_modules))
    hosted = None
    reply: tuple[EverwasError | None, object]
    while True:
        method, arguments, keywords = connection.recv()
        try:
            hosted = hosted or pkgutil.resolve_name(factory)(*factory_arguments)
            reply = None, getattr(hosted, method)(*arguments, **keywords)
        except EverwasError as error:
            reply = error, None
        except Exception as error:
            reply = EverwasError(f"{factory} raised {type(error).__name__}: {error}"), None
        connection.send(reply)


if __name__ == "__main__":
    with suppress(EOFError, OSError):
        _serve(Connection(int(sys.argv[1])))
