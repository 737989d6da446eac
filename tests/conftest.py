import gc
import os
import secrets
import shutil
from contextlib import closing

import pytest
from playwright.sync_api import sync_playwright

from containers import docker_answers, image
from everwas import Client
from everwas_graph.database import Database
from everwas_graph.local import LocalNeo4j
from everwas_services.local.java import neo4j_runtime
from everwas_services.settings import load_settings
from harness import Service, everwas
from openai_standin import OpenAIStandIn

# As support/sitecustomize.py does for the processes that the tests start.
gc.set_threshold(50_000)
# Both cores are busy, so a model's further threads would only spin while they wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Together these take a quarter off the CPU time of each start of Neo4j. Only Linux knows the last.
JAVA_OPTIONS = [
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-XX:MetaspaceSize=256m",
    "-XX:+UseTransparentHugePages",
]
os.environ["JAVA_TOOL_OPTIONS"] = " ".join([*JAVA_OPTIONS, os.environ.get("JAVA_TOOL_OPTIONS", "")])

FILES_THAT_START_NEO4J = {"test_folders", "test_launcher", "test_lifecycle", "test_operating", "test_purged_files"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of two test processes, one has the shared service and the other the spare Neo4j, so each starts once.

    The tests that need neither go, a file at a time, to whichever is free, and the files with the fewest tests last.
    Those that start their own Neo4j are few and slow, so they join the spare's: else one process would idle at the end.
    """
    for item in items:
        needed = next((name for name in ("spare_neo4j", "service") if name in item.fixturenames), None)
        if not needed and item.path.stem in FILES_THAT_START_NEO4J:
            needed = "spare_neo4j"
        item.add_marker(pytest.mark.xdist_group(needed or item.path.stem))


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """Everwas with its default settings. Tests share it, each as an owner of its own."""
    with Service(tmp_path_factory.mktemp("service")) as running:
        yield running


@pytest.fixture
def owner():
    return secrets.token_hex(6)


@pytest.fixture
def key(service, owner):
    return service.new_key(owner=owner)


@pytest.fixture
def client(service, key):
    with Client(service.url, key) as client:
        yield client


@pytest.fixture
def http(service, key):
    with service.http(key) as http:
        yield http


@pytest.fixture
def cli(service, key):
    return lambda *arguments: everwas(*arguments, url=service.url, key=key)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=chromium, args=quiet)) as running,
    ):
        yield running


@pytest.fixture
def page(browser):
    with closing(browser.new_page(viewport={"width": 1400, "height": 1000}, locale="en-GB")) as page:
        page.set_default_timeout(60_000)
        yield page


@pytest.fixture(scope="session")
def graph(service):
    """The shared service's Neo4j, as its operator sees it."""
    with closing(service.database()) as database:
        yield database


@pytest.fixture(scope="session")
def spare_neo4j(tmp_path_factory):
    """The settings of a second server: the official image if a Docker engine answers, else the managed one."""
    if docker_answers():
        from testcontainers.community.neo4j import Neo4jContainer

        with Neo4jContainer(image("neo4j"), password=secrets.token_hex(16)) as container:
            yield {"neo4j_url": container.get_connection_url(), "neo4j_password": container.password}
        return
    settings = load_settings()
    runtime = neo4j_runtime(settings.cache, java=settings.java, jars=settings.neo4j_jars)
    server = LocalNeo4j(tmp_path_factory.mktemp("neo4j"), runtime)
    try:
        server.start()
        server.wait_ready()
        yield {"neo4j_url": server.bolt_url, "neo4j_password": server.password}
    finally:
        server.stop()


@pytest.fixture
def spare(spare_neo4j):
    """That server, with no data. Its indexes stay, so that the plans it has cached do too."""
    with closing(Database(spare_neo4j["neo4j_url"], "neo4j", spare_neo4j["neo4j_password"])) as database:
        database.write("MATCH (n) DETACH DELETE n")
        yield database


@pytest.fixture
def configured(spare, spare_neo4j, tmp_path):
    """Makes a service on the spare Neo4j, with no extractor or judge unless the settings name one."""
    return lambda *flags, **settings: Service(
        tmp_path, *flags, **spare_neo4j | {"extractor": "none", "judge": "none"} | settings
    )


@pytest.fixture
def endpoint(tmp_path):
    """A stand-in for a paid embedder, with the settings that point a service at it."""
    (tmp_path / "credential").write_text("first-credential")
    with OpenAIStandIn(key="first-credential") as endpoint:
        endpoint.settings = {
            "embedder": "openai",
            "embedder_model": endpoint.model,
            "embedder_base_url": endpoint.base_url,
            "embedder_credential": f"file:{tmp_path / 'credential'}",
        }
        yield endpoint
