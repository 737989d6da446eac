"""Runs a heavy model in a child process, where it can neither hold up a search nor crash the service.

The child leaves when its socket closes, so it cannot outlive the service.
"""

import contextlib
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

from everwas.errors import EverwasError, Unavailable


class ChildProcess:
    """An object that lives in its own process, made on first use and again after a crash."""

    def __init__(
        self, factory: str, arguments: Sequence[object], *, hide: Sequence[str] = (), niceness: int = 0
    ) -> None:
        """`factory` is `module:name`. The modules in `hide` cannot be imported there."""
        self._recipe = (factory, arguments, hide, niceness)
        self._next, self._lock, self.closed = threading.Lock(), threading.Lock(), False
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None

    def call(self, method: str, *arguments: object, seconds: float = 240, **keywords: object) -> Any:
        with self._turn():
            if self.closed:
                raise Unavailable("The service is stopping.")
            try:
                connection = self._running[1] if self._running else self._start()
                connection.send((method, arguments, keywords))
                if not connection.poll(seconds):
                    raise TimeoutError
                failure, result = connection.recv()
            except (OSError, EOFError) as error:
                self._end()
                how = "took too long" if isinstance(error, TimeoutError) else "stopped unexpectedly"
                raise EverwasError(f"The process that runs {self._recipe[0]} {how}.") from error
        if failure:
            raise failure
        return result

    def close(self) -> None:
        self.closed = True
        if running := self._running:
            running[0].kill()
        with self._lock:
            self._end()

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        # A waiting thread holds `_next`, so a caller that comes straight back cannot overtake it.
        with self._next:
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
        self._running = process, connection
        connection.send(self._recipe)
        return connection

    def _end(self) -> None:
        if self._running:
            (process, connection), self._running = self._running, None
            process.kill()
            process.wait()
            connection.close()


def _serve(connection: Connection) -> None:
    # Ctrl-C reaches the whole process group, but the service decides when its children stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    factory, arguments, hide, niceness = connection.recv()
    os.nice(niceness)
    sys.modules.update(dict.fromkeys(hide))
    hosted = None
    reply: tuple[EverwasError | None, object]
    while True:
        method, given, keywords = connection.recv()
        try:
            hosted = hosted or pkgutil.resolve_name(factory)(*arguments)
            reply = None, getattr(hosted, method)(*given, **keywords)
        except EverwasError as error:
            reply = error, None
        except Exception as error:
            reply = EverwasError(f"{factory} raised {type(error).__name__}: {error}"), None
        connection.send(reply)


if __name__ == "__main__":
    with contextlib.suppress(EOFError, OSError):
        _serve(Connection(int(sys.argv[1])))
