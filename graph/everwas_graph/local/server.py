"""Starting, watching and stopping the server."""

import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from everwas.errors import Unavailable
from everwas_graph.local import supervisor
from everwas_graph.local.home import (
    HALTED,
    HOST,
    PURGE_OWED,
    PURGED,
    PURGING,
    USER,
    PortClaim,
    configure,
    ensure_password,
    is_free,
    last_checkpoint,
    remembered_port,
    sync_folder,
)
from everwas_graph.local.supervisor import GRACE_SECONDS

ENTRY_POINT = "org.neo4j.server.CommunityEntryPoint"

_JVM_FLAGS = (
    "-XX:+UseSerialGC",
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:-UsePerfData",
    "-Dfile.encoding=UTF-8",
    "-Djava.awt.headless=true",
    "-Dio.netty.tryReflectionSetAccessible=true",
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
    "--add-opens=java.base/java.io=ALL-UNNAMED",
    "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
    "--enable-native-access=ALL-UNNAMED",
)
# With no core to spare, Java's optimising compiler competes with the work that it is meant to speed up.
# Without it, a start takes two thirds of the CPU time and the first 10,000 records half. Sustained load
# takes 1.4 times as much, which uses up the gain after some 80,000 records in one run.
_FEW_CORES = 2
_QUICK_COMPILER_ONLY = ("-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=128m")


# Recovery after a crash replays the transaction log, which can take minutes on a large store.
_PATIENCE_SECONDS = 600
_PORT_ATTEMPTS = 3
_FIT_TO_PURGE = re.compile(rb'(?s)record\x07aligned\x01\x01.*"Database shutdown"')
_POPULATING = "SHOW INDEXES YIELD state WHERE state = 'POPULATING' RETURN state"


@dataclass(frozen=True)
class Neo4jRuntime:
    """A Java 17 or 21 executable, and the folder of Neo4j's jars."""

    java: Path
    jars: Path


def home_argument(home: Path) -> str:
    return f"--home-dir={home}"


def server_command(runtime: Neo4jRuntime, home: Path, heap: str) -> list[str]:
    """Return the command that starts a server."""
    return [
        str(runtime.java.absolute()),
        f"-Xmx{heap}",
        *_JVM_FLAGS,
        *(_QUICK_COMPILER_ONLY if _cores() <= _FEW_CORES else ()),
        *("-cp", str(runtime.jars.absolute() / "*")),
        ENTRY_POINT,
        home_argument(home),
        f"--config-dir={home / 'conf'}",
        "--console-mode",
    ]


def end_survivors(home: Path, *, gently: bool = True) -> None:
    """Stop every server of this home. The caller holds the home's lock, so none of them has an owner.

    A server is known by its command line: a remembered process id may belong to anyone by now.
    """
    marks = {ENTRY_POINT, home_argument(home)}
    found = [p for p in psutil.process_iter(["cmdline"]) if marks.issubset(p.info["cmdline"] or ())]
    for end in (psutil.Process.terminate, psutil.Process.kill) if gently else (psutil.Process.kill,):
        for process in found:
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                end(process)
        deadline = time.monotonic() + GRACE_SECONDS
        while any(map(_running, found)) and time.monotonic() < deadline:
            time.sleep(0.05)


class LocalNeo4j:
    """A server on loopback that keeps its state in `home` and never outlives this process.

    `bolt_url`, `http_url` and `password` are set by `start`. Should another program seize a port while
    Java is loading, the first `wait_ready` moves to a free one; after that the addresses never change.
    """

    user = USER
    password: str
    bolt_url: str
    http_url: str

    def __init__(
        self,
        home: Path,
        runtime: Neo4jRuntime,
        *,
        heap: str = "512m",
        page_cache: str = "256m",
        stylesheet_url: str | None = None,
    ) -> None:
        self._home = home.resolve()
        self._runtime = runtime
        self._heap = heap
        self._page_cache = page_cache
        self._stylesheet_url = stylesheet_url
        self._log = self._home / "logs/console.log"
        self._held = ExitStack()
        self._ports: tuple[int, int] | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._has_served = False

    def start(self) -> None:
        """Launch the server without waiting for it. After a crash, launch it again on the same ports."""
        if self.alive():
            return
        try:
            if self._ports is None:
                self._lock_home()
            end_survivors(self._home)
            self._finish_purge()
            self.password = ensure_password(self._home)
            self._launch(*(self._ports or self._claim_ports()))
        except BaseException as error:
            if self._process is None:
                self._release()
            if isinstance(error, OSError):
                raise Unavailable(f"Neo4j cannot be set up in {self._home}: {error}.") from error
            raise

    def wait_ready(self) -> None:
        """Block until the database answers over Bolt. Raises `Unavailable` if the server dies instead."""
        for _ in range(_PORT_ATTEMPTS):
            if self._wait_for_log():
                self._sign_in()
                self._has_served = True
                for marker in (HALTED, PURGED):
                    (self._home / marker).unlink(missing_ok=True)
                return
            if self._has_served or self._process is None or all(map(is_free, self._ports or ())):
                break
            self._launch(*self._claim_ports())
        raise Unavailable(f"Neo4j stopped while starting: {self._cause()}. Its log is {self._log}.")

    def alive(self) -> bool:
        process = self._process
        return process is not None and process.poll() is None

    def kill(self) -> None:
        """Kill a server that has halted. A clean stop would flush a half-written commit, and garble its log."""
        with suppress(OSError):
            (self._home / HALTED).touch()
        end_survivors(self._home, gently=False)
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(10)

    def stop(self) -> None:
        """Stop the server cleanly, wait for it, and purge it if that is owed. Does nothing if it was never started."""
        process = self._process
        self._process = None
        if process is None:
            return
        # The next start tries again, and reports the fault.
        with suppress(OSError):
            self._end(process)
            self._finish_purge()
        self._release()

    def restart(self) -> None:
        """Like `stop` and then `start`, on the same ports."""
        if self._process:
            self._end(self._process)
        self.start()

    @property
    def purge_requested(self) -> bool:
        return (self._home / PURGE_OWED).exists()

    def request_purge(self) -> None:
        """Have all that has been deleted leave the server's files at its next clean stop, whatever comes between."""
        (self._home / PURGE_OWED).touch()
        sync_folder(self._home)

    def _end(self, process: subprocess.Popen[bytes]) -> None:
        before = last_checkpoint(self._home) if self.purge_requested else None
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(supervisor.GRACE_SECONDS + 5)
        end_survivors(self._home)
        process.poll()
        if before is None:
            return
        # Only a checkpoint made by this very stop shows that the store holds all that the logs do.
        last = last_checkpoint(self._home)
        if last != before and _FIT_TO_PURGE.search(last):
            self._advance(PURGE_OWED, PURGING)

    def _finish_purge(self) -> None:
        if (self._home / PURGING).exists():
            # Imported here so that NumPy does not delay every start of Java.
            from everwas_graph.local.purge import purge

            purge(self._home)
            self._advance(PURGING, PURGED)

    def _advance(self, marker: str, to: str) -> None:
        (self._home / marker).replace(self._home / to)
        sync_folder(self._home)

    def _lock_home(self) -> None:
        self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._held.enter_context(FileLock(self._home / "lock", timeout=0, thread_local=False))
        except Timeout:
            raise Unavailable(
                f"Another process is running the Neo4j in {self._home}: stop it, or use another data folder."
            ) from None

    def _claim_ports(self) -> tuple[int, int]:
        ports = []
        for connector, usual in (("bolt", 7687), ("http", 7474)):
            claim = PortClaim(usual, remembered_port(self._home, connector))
            self._held.callback(claim.release)
            ports.append(claim.port)
        self._ports = ports[0], ports[1]
        return self._ports

    def _release(self) -> None:
        self._held.close()
        self._ports = None
        self._has_served = False

    def _launch(self, bolt: int, http: int) -> None:
        self.bolt_url = f"bolt://{HOST}:{bolt}"
        self.http_url = f"http://{HOST}:{http}"
        configure(self._home, bolt=bolt, http=http, page_cache=self._page_cache, stylesheet_url=self._stylesheet_url)
        self._log.parent.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):
            self._log.replace(self._log.with_name("console.previous.log"))
        watch = [sys.executable, "-I", "-S", supervisor.__file__, str(os.getpid())]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*watch, *server_command(self._runtime, self._home, self._heap)],
                cwd=self._home,
                env=_environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _wait_for_log(self) -> bool:
        """Whether the server came up. Its own word is taken, as whatever answers on a port may not be it."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.alive():
            if re.search(r"INFO +Started\.$", self._output(), re.MULTILINE):
                return True
            if time.monotonic() > deadline:
                raise Unavailable(f"Neo4j did not start within {_PATIENCE_SECONDS} s. Its log is {self._log}.")
            time.sleep(0.05)
        return False

    def _sign_in(self) -> None:
        # Imported here so that the driver loads while Java does.
        from neo4j import GraphDatabase
        from neo4j.exceptions import AuthError, DriverError, Neo4jError

        try:
            with GraphDatabase.driver(self.bolt_url, auth=(self.user, self.password)) as driver:
                driver.execute_query("RETURN 1", database_="neo4j")
                while (self._home / PURGED).exists() and driver.execute_query(_POPULATING, database_="neo4j").records:
                    time.sleep(0.2)
        except AuthError:
            raise Unavailable(
                f"Neo4j refused the password in {self._home / 'password'}: "
                "if it was changed in Neo4j, write the new one into that file."
            ) from None
        except (DriverError, Neo4jError) as error:
            raise Unavailable(
                f"Neo4j started, but its database did not: {error}. See {self._log.with_name('debug.log')}."
            ) from error

    def _output(self) -> str:
        try:
            return self._log.read_text("utf-8", "replace")
        except FileNotFoundError:
            return ""

    def _cause(self) -> str:
        """The root of the last Java exception, else the last complaint, else the exit status."""
        output = self._output()
        for opening in (
            r'(?:Caused by:|Exception in thread "main") ',
            r"(?:.* ERROR +|(?=Invalid|Unrecognized|Too small))",
            r"Error:? ",
        ):
            if found := re.findall(rf"^{opening}(.+)", output, re.MULTILINE):
                return re.sub(r"^[\w.$]+Exception: ", "", found[-1])[:300].rstrip(". ")
        return f"exit status {self._process.returncode}" if self._process else "it was told to stop"


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _running(process: psutil.Process) -> bool:
    try:
        # A zombie's other threads can still hold its files and ports.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False


def _environment() -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("EVERWAS_")}
    if sys.platform == "linux":
        # Java decodes paths by the locale, and cannot open a folder with an accent in its name under "C".
        environment["LC_ALL"] = "C.UTF-8"
    return environment
