"""Makes the users of a connection wait while its server is restarted."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_USE_SECONDS = 60


class Gate:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside: list[int] = []
        self._closed_by: int | None = None

    @contextmanager
    def passing(self) -> Iterator[None]:
        """Wait while the gate is closed. A thread that is inside already, or that closed it, goes on."""
        thread = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: self._closed_by in (None, thread) or thread in self._inside)
            self._inside.append(thread)
        try:
            yield
        finally:
            with self._changed:
                self._inside.remove(thread)
                if self._closed_by:
                    self._changed.notify_all()

    @contextmanager
    def closed(self) -> Iterator[None]:
        """Let those inside finish, and keep other threads out. One thread at a time may call this."""
        try:
            with self._changed:
                self._closed_by = threading.get_ident()
                self._changed.wait_for(lambda: not self._inside, _LONGEST_USE_SECONDS)
            yield
        finally:
            with self._changed:
                self._closed_by = None
                self._changed.notify_all()
