"""The Neo4j that the service uses: one given by URL, or its own, started here and kept running."""

import logging
import threading
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from everwas._errors import EverwasError
from everwas_graph.database import Database
from everwas_graph.local import LocalNeo4j
from everwas_services.provision import neo4j_runtime
from everwas_services.settings import Settings

log = logging.getLogger(__name__)


class GivenNeo4j:
    password_file: Path | None = None

    def __init__(self, url: str, settings: Settings) -> None:
        self.bolt_url, self.user, self._settings = url, settings.neo4j_user, settings

    @property
    def browser_url(self) -> str:
        """Where a server with Neo4j's default settings has its Browser."""
        host = urlsplit(self.bolt_url).hostname or ""
        return f"http://{f'[{host}]' if ':' in host else host}:7474/browser/"

    def connect(self) -> Database:
        password = self._settings.neo4j_password.get_secret_value()
        return Database(self.bolt_url, self.user, password, self._settings.neo4j_database)


class OwnNeo4j:
    def __init__(self, settings: Settings, stylesheet_url: str, stack: ExitStack) -> None:
        home = settings.data / "neo4j"
        runtime = neo4j_runtime(settings.cache, java=settings.java, jars=settings.neo4j_jars)
        self._server = LocalNeo4j(
            home,
            runtime,
            heap=settings.neo4j_heap,
            page_cache=settings.neo4j_page_cache,
            stylesheet_url=stylesheet_url,
        )
        self.user, self.password_file = self._server.user, home / "password"
        self._stopping, self._changing = threading.Event(), threading.Lock()
        stack.callback(self._stop)
        self._server.start()

    @property
    def bolt_url(self) -> str:
        return self._server.bolt_url

    @property
    def browser_url(self) -> str:
        return f"{self._server.http_url}/browser/"

    def connect(self) -> Database:
        self._server.wait_ready()
        threading.Thread(target=self._keep_running, name="neo4j-watch", daemon=True).start()
        return Database(self.bolt_url, self.user, self._server.password)

    def _keep_running(self) -> None:
        while not self._stopping.wait(2):
            with self._changing:
                if not (self._stopping.is_set() or self._server.alive()):
                    log.warning("Neo4j has stopped. Starting it again.")
                    try:
                        self._server.start()
                    except EverwasError as error:
                        log.error("%s", error)

    def _stop(self) -> None:
        self._stopping.set()
        with self._changing:
            self._server.stop()
