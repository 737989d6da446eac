"""The Neo4j that the service uses: one given by URL, or its own, started here and kept running."""

import logging
import threading
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from everwas.errors import EverwasError, Unavailable
from everwas_graph.database import Database
from everwas_graph.local import LocalNeo4j
from everwas_services.limits import LAST_FREE_BYTES, has_disk_space, require_disk_space
from everwas_services.local.java import neo4j_runtime
from everwas_services.settings import Settings

log = logging.getLogger(__name__)


class ExternalNeo4j:
    """A server that someone else runs."""

    password_file: Path | None = None

    def __init__(self, url: str, settings: Settings) -> None:
        self.bolt_url = url
        self.user = settings.neo4j_user
        self._settings = settings

    @property
    def browser_url(self) -> str:
        """Where a server with Neo4j's default settings has its Browser."""
        host = urlsplit(self.bolt_url).hostname or ""
        return f"http://{f'[{host}]' if ':' in host else host}:7474/browser/"

    def connect(self) -> Database:
        """Return a connection to it."""
        password = self._settings.neo4j_password.get_secret_value()
        return Database(self.bolt_url, self.user, password, self._settings.neo4j_database)


class SupervisedNeo4j:
    """The instance's own server: started at once, started again if it stops, and stopped with `stack`."""

    def __init__(self, settings: Settings, stylesheet_url: str, stack: ExitStack) -> None:
        self._data = settings.data
        home = settings.data / "neo4j"
        runtime = neo4j_runtime(settings.cache, java=settings.java, jars=settings.neo4j_jars)
        self._server = LocalNeo4j(
            home,
            runtime,
            heap=settings.neo4j_heap,
            page_cache=settings.neo4j_page_cache,
            stylesheet_url=stylesheet_url,
        )
        self.user = self._server.user
        self.password_file = home / "password"
        self._stopping = threading.Event()
        self._changing = threading.Lock()
        self._database: Database | None = None
        stack.callback(self._stop)
        self._server.start()

    @property
    def bolt_url(self) -> str:
        return self._server.bolt_url

    @property
    def browser_url(self) -> str:
        return f"{self._server.http_url}/browser/"

    def connect(self) -> Database:
        """Wait until it is ready, begin to watch it, and return a connection to it."""
        self._server.wait_ready()
        database = Database(self.bolt_url, self.user, self._server.password)
        database.before_writing = partial(require_disk_space, self._data, LAST_FREE_BYTES)
        self._database = database
        threading.Thread(target=self._keep_running, args=[database], name="neo4j-watch", daemon=True).start()
        return database

    def request_purge(self) -> None:
        self._server.request_purge()

    @property
    def purge_requested(self) -> bool:
        return self._server.purge_requested

    def purge(self) -> None:
        """Restart the server, which purges it if that is owed, while its users wait."""
        assert self._database
        # Building the indexes again takes room.
        require_disk_space(self._data)
        with self._database.gate.closed():
            with self._changing:
                if self._stopping.is_set() or self._database.halted:
                    raise Unavailable("Neo4j is not running, so it has yet to be purged.")
                log.info("Restarting Neo4j to purge what was erased. Requests wait meanwhile.")
                self._server.restart()
            self._server.wait_ready()
            # A read is tried again if need be, and so rids the driver of its old connections.
            self._database.read("RETURN 1")
        if self._server.purge_requested:
            raise Unavailable("Neo4j did not stop cleanly, so it has yet to be purged. Try again.")

    def _keep_running(self, database: Database) -> None:
        while not self._stopping.wait(2):
            with self._changing:
                if database.halted and self._server.alive():
                    self._server.kill()
                # With no room, its recovery would only fail again.
                if self._stopping.is_set() or self._server.alive() or not has_disk_space(self._data):
                    continue
                log.warning("Neo4j has stopped. Starting it again.")
                database.halted = False
                try:
                    self._server.start()
                except EverwasError as error:
                    log.error("%s", error)
                    continue
            with suppress(EverwasError):
                self._server.wait_ready()

    def _stop(self) -> None:
        self._stopping.set()
        with self._changing:
            if self._database and self._database.halted:
                self._server.kill()
            self._server.stop()
