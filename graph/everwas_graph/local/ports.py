"""Choosing loopback ports that stay ours during the seconds that Java needs to bind them."""

import socket
from itertools import chain

from everwas.errors import Unavailable

HOST = "127.0.0.1"
_SPAN = 200


class PortClaim:
    """A free TCP port, which no other instance takes until it is released.

    The claim is a UDP socket on the same number. It does not stand in the server's way, it excludes the
    instances of every user, and the system drops it when the process dies.
    """

    def __init__(self, usual: int, remembered: int | None = None) -> None:
        # Counting up from the usual port keeps clear of the range that outgoing connections draw from.
        for port in chain([remembered] if remembered else [], range(usual, usual + _SPAN)):
            self.port, self._token = port, socket.socket(type=socket.SOCK_DGRAM)
            if _binds(self._token, port) and is_free(port):
                return
            self.release()
        raise Unavailable(f"Neo4j needs a port from {usual} to {usual + _SPAN - 1}, and none is free.")

    def release(self) -> None:
        self._token.close()


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        # The server sets this too, so connections that are still closing do not count.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if not _binds(probe, port):
            return False
    # On macOS the bind succeeds even when another program listens on every address.
    with socket.socket() as caller:
        caller.settimeout(1)
        return caller.connect_ex((HOST, port)) != 0


def _binds(candidate: socket.socket, port: int) -> bool:
    try:
        candidate.bind((HOST, port))
    except (OSError, OverflowError):
        return False
    return True
