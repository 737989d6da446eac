"""The files in a server's home folder: its password, its ports and its configuration."""

import hashlib
import os
import re
import secrets
import socket
from itertools import chain
from pathlib import Path
from urllib.parse import urlsplit

from everwas.errors import Unavailable
from everwas.user_files import write_private_text

HOST = "127.0.0.1"
_SPAN = 200


USER = "neo4j"
HALTED = "halted"
"""A file that says that the last run ended at a failed write."""
PURGE_OWED = "purge-owed"
PURGING = "purging"
PURGED = "purged"
"""One file, under each name in turn: until a clean stop, until the files are purged, and until a start has ended."""
_HASH_ROUNDS = 1024
_CHECKPOINT_BYTES = 232

_FIXED_SETTINGS = {
    "server.default_listen_address": HOST,
    # Queries go over Bolt. HTTP is there for Browser's files alone.
    "server.http_enabled_modules": "BROWSER",
    "db.transaction.timeout": "60s",
    "db.lock.acquisition.timeout": "30s",
    "db.tx_log.preallocate": "false",
    "dbms.usage_report.enabled": "false",
    "client.allow_telemetry": "false",
    # Without this a clean stop takes five to ten seconds.
    "internal.dbms.bolt.netty_server_shutdown_quiet_period": "0",
}


class PortClaim:
    """A free TCP port, which no other instance takes during the seconds that Java needs to bind it.

    The claim is a UDP socket on the same number. It does not stand in the server's way, it excludes the
    instances of every user, and the system drops it when the process dies.
    """

    def __init__(self, usual: int, remembered: int | None = None) -> None:
        # Counting up from the usual port keeps clear of the range that outgoing connections draw from.
        for port in chain([remembered] if remembered else [], range(usual, usual + _SPAN)):
            self.port = port
            self._token = socket.socket(type=socket.SOCK_DGRAM)
            if _binds(self._token, port) and is_free(port):
                return
            self.release()
        raise Unavailable(f"Neo4j needs a port from {usual} to {usual + _SPAN - 1}, and none is free.")

    def release(self) -> None:
        """Let other instances take the port."""
        self._token.close()


def is_free(port: int) -> bool:
    """Whether a server could listen on this loopback port."""
    with socket.socket() as probe:
        # The server sets this too, so connections that are still closing do not count.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if not _binds(probe, port):
            return False
    # On macOS the bind succeeds even when another program listens on every address.
    with socket.socket() as caller:
        caller.settimeout(1)
        return caller.connect_ex((HOST, port)) != 0


def ensure_password(home: Path) -> str:
    """Return the home's password. A new home gets one, which the server takes as its first."""
    path = home / "password"
    if path.exists():
        password = path.read_text("utf-8").strip()
    elif (home / "data/databases/system").exists():
        raise Unavailable(f"Neo4j's password file {path} is missing: restore it from a backup of its folder.")
    else:
        password = secrets.token_hex(16)
        write_private_text(path, password + "\n")
    # What `neo4j-admin dbms set-initial-password` writes. With it, the well-known default never works.
    write_private_text(home / "data/dbms/auth.ini", f"{USER}:{_credential(password)}:\n")
    return password


def remembered_port(home: Path, connector: str) -> int | None:
    """The port that `bolt` or `http` had at the last start."""
    try:
        settings = (home / "conf/neo4j.conf").read_text("utf-8", "replace")
    except FileNotFoundError:
        return None
    found = re.search(rf"^server\.{connector}\.listen_address=:(\d+)$", settings, re.MULTILINE)
    return int(found[1]) if found else None


def configure(home: Path, *, bolt: int, http: int, page_cache: str, stylesheet_url: str | None) -> None:
    """Write the server's neo4j.conf."""
    settings = _FIXED_SETTINGS | _browser_settings(bolt, stylesheet_url)
    settings["server.memory.pagecache.size"] = page_cache
    if (home / HALTED).exists():
        # The log may end in the commit that failed, and was never acknowledged. Neo4j keeps a copy of what it cuts.
        settings["internal.dbms.tx_log.fail_on_corrupted_log_files"] = "false"
    if (home / PURGED).exists():
        settings["db.recovery.fail_on_missing_files"] = "false"
    for connector, port in (("bolt", bolt), ("http", http)):
        settings[f"server.{connector}.listen_address"] = f":{port}"
        settings[f"server.{connector}.advertised_address"] = f"{HOST}:{port}"
    lines = ["# Everwas writes this file anew at every start.", *map("=".join, settings.items())]
    write_private_text(home / "conf/neo4j.conf", "\n".join(lines) + "\n")


def last_checkpoint(home: Path) -> bytes:
    """The last entry in the database's log of checkpoints. It names its cause, and the store's format."""
    files = sorted(home.glob("data/transactions/neo4j/checkpoint.*"), key=lambda path: (len(path.name), path.name))
    return files[-1].read_bytes()[-_CHECKPOINT_BYTES:] if files else b""


def sync_folder(folder: Path) -> None:
    """Make the creation, renaming and removal of its files outlast a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _binds(candidate: socket.socket, port: int) -> bool:
    try:
        candidate.bind((HOST, port))
    except (OSError, OverflowError):
        return False
    return True


def _credential(password: str) -> str:
    salt = secrets.token_bytes(32)
    digest = salt + password.encode()
    for _ in range(_HASH_ROUNDS):
        digest = hashlib.sha256(digest).digest()
    return f"SHA-256,{digest.hex()},{salt.hex()},{_HASH_ROUNDS}"


def _browser_settings(bolt: int, stylesheet_url: str | None) -> dict[str, str]:
    settings = {}
    reachable = ["'self'", f"ws://{HOST}:{bolt}", f"ws://localhost:{bolt}"]
    if stylesheet_url:
        address = urlsplit(stylesheet_url)
        reachable.append(f"{address.scheme}://{address.netloc}")
        settings["browser.post_connect_cmd"] = f"style {stylesheet_url}"
        settings["browser.remote_content_hostname_whitelist"] = address.hostname or HOST
    # Browser loads analytics and fonts from other hosts even with telemetry off, unless this forbids it.
    settings["dbms.security.http_static_content_security_policy_header"] = (
        "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; "
        f"connect-src {' '.join(reachable)}; frame-ancestors 'none'"
    )
    return settings
