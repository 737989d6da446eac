"""Runs the real `everwas serve` for tests."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import httpx

from everwas import Client
from everwas.discovery import find_instance
from everwas_graph.database import Database

EVERWAS = str(Path(sys.executable).with_name("everwas"))
TESTS = Path(__file__).parent
# Outside any repository, so that commands use the default scope, and empty, so that they find no saved settings.
NEUTRAL = tempfile.TemporaryDirectory(prefix="everwas-tests-")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(*modules, **settings):
    """This process's environment without the developer's own instance, and with these Everwas settings."""
    kept = ("EVERWAS_CACHE", "EVERWAS_JAVA", "EVERWAS_NEO4J_JARS")
    base = {name: value for name, value in os.environ.items() if name in kept or not name.startswith("EVERWAS_")}
    given = {f"EVERWAS_{name.upper()}": str(value) for name, value in settings.items() if value is not None}
    return (
        base
        | given
        | {
            "PYTHONPATH": os.pathsep.join(map(str, [TESTS, *modules])),
            "XDG_CONFIG_HOME": str(Path(NEUTRAL.name, "config")),
        }
    )


def everwas(*arguments, cwd=NEUTRAL.name, **settings):
    command = [EVERWAS, *map(str, arguments)]
    env = environment(**settings)
    return subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, timeout=300)


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)
    return result


class Service:
    def __init__(self, folder, *flags, **settings):
        self.data, self.log, self.port = folder / "data", folder / "log", free_port()
        self.url, self.flags = f"http://127.0.0.1:{self.port}", flags
        self.settings = {"admin_key": secrets.token_urlsafe(32)} | settings
        self.modules = []
        self.admin_key = self.settings["admin_key"]

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self, **settings):
        command = [EVERWAS, "serve", "--data", self.data, "--port", str(self.port), *self.flags]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command,
                env=environment(*self.modules, **self.settings | settings),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            eventually(lambda: self.process.poll() is not None or "Ctrl-C" in self.log.read_text(), 900)
            assert self.process.poll() is None, self.log.read_text()
            httpx.get(f"{self.url}/health", timeout=60, trust_env=False)
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def new_key(self, **fields):
        """A key for a new owner, unless `owner` is given."""
        with self.http(self.admin_key) as admin:
            reply = admin.post("/v1/keys", json={"owner": secrets.token_hex(6)} | fields)
        return reply.raise_for_status().json()["key"]

    def client(self, **fields):
        return Client(self.url, self.new_key(**fields))

    def http(self, key):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)

    def database(self):
        with mock.patch.dict(os.environ, EVERWAS_DATA=str(self.data)):
            instance = find_instance()
        return Database(instance.bolt_url, instance.neo4j_user, instance.neo4j_password_file.read_text().strip())


def put(client, *documents, scope="s", **options):
    """Store documents, each a dict or (source_id, title, text), and wait until they are searchable and linked."""
    bodies = [
        each if isinstance(each, dict) else dict(zip(("source_id", "title", "text"), each, strict=True))
        for each in documents
    ]
    reply = client.add_documents(bodies, scope=scope, **options)
    assert client.wait_for_run(reply.run.id).status == "done"
    return reply


def found(client, query, field="text", **options):
    return [getattr(hit, field) for hit in client.search(query, **options).hits]


def moment():
    """A time after all that has been written so far, and before all that follows."""
    time.sleep(0.002)
    now = datetime.now(UTC)
    time.sleep(0.002)
    return now
