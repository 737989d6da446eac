import os
import signal
import socket
import stat
import subprocess
import sys
from contextlib import closing, suppress
from urllib.parse import urlsplit

import psutil
import pytest
from neo4j import GraphDatabase
from neo4j.exceptions import AuthError

from everwas.errors import Unavailable
from everwas_graph.local import LocalNeo4j, Neo4jRuntime
from everwas_graph.local.home import PortClaim
from everwas_graph.local.server import ENTRY_POINT
from harness import eventually

OWNER = """
import signal, sys
from pathlib import Path
from everwas_graph.local import LocalNeo4j, Neo4jRuntime

signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
home, java, jars = map(Path, sys.argv[1:])
server = LocalNeo4j(home, Neo4jRuntime(java, jars))
server.start()
server.wait_ready()
print(server.bolt_url, server.password, flush=True)
sys.stdin.read()
"""


def running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def java_of(home):
    """The Java process among this one's descendants that serves `home`."""

    def find():
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if child.name() == "java" and f"--home-dir={home.resolve()}" in child.cmdline():
                    return child
        return None

    return eventually(find)


def ask(url, password, statement):
    with GraphDatabase.driver(url, auth=("neo4j", password)) as driver:
        return [record.value() for record in driver.execute_query(statement).records]


def port_of(url):
    return urlsplit(url).port


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("launcher") / "données with spaces"


@pytest.fixture(scope="module")
def server(home, runtime):
    """A real server, whose first choice of Bolt port was seized while Java was loading."""
    server = LocalNeo4j(home, runtime)
    server.start()
    try:
        with socket.create_server(("127.0.0.1", port_of(server.bolt_url))) as rival:
            server.wait_ready()
            assert port_of(server.bolt_url) != rival.getsockname()[1]
        yield server
    finally:
        server.stop()


@pytest.fixture
def unstarted(tmp_path, runtime):
    made = []

    def make(name="home", runtime=runtime, **options):
        made.append(LocalNeo4j(tmp_path / name, runtime, **options))
        return made[-1]

    yield make
    for server in made:
        server.stop()


def test_only_the_generated_password_opens_it(server, home):
    assert ask(server.bolt_url, server.password, "RETURN 1") == [1]
    with pytest.raises(AuthError):
        ask(server.bolt_url, "neo4j", "RETURN 1")
    assert (home / "password").read_text().strip() == server.password
    assert stat.S_IMODE((home / "password").stat().st_mode) == 0o600
    java = java_of(home)
    assert server.password not in repr([java.cmdline(), java.parent().cmdline(), java.environ()])


def test_it_listens_on_loopback_alone_and_reports_to_nobody(server, home):
    listening = [c.laddr for c in java_of(home).net_connections() if c.status == psutil.CONN_LISTEN]
    assert {address.ip.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
    assert {address.port for address in listening} == {port_of(server.bolt_url), port_of(server.http_url)}
    settings = "SHOW SETTINGS 'dbms.usage_report.enabled', 'client.allow_telemetry' YIELD value"
    assert ask(server.bolt_url, server.password, settings) == ["false", "false"]


def test_a_home_in_use_is_refused_and_its_server_left_alone(server, home, runtime):
    second = LocalNeo4j(home, runtime)
    with pytest.raises(Unavailable, match="Another process is running"):
        second.start()
    second.stop()
    assert ask(server.bolt_url, server.password, "RETURN 1") == [1]


def test_after_a_crash_it_comes_back_at_the_same_address_with_its_data(server, home):
    before = server.bolt_url, server.http_url, server.password
    ask(server.bolt_url, server.password, "CREATE (:Kept {n: 7})")
    java_of(home).kill()
    eventually(lambda: not server.alive())
    server.start()
    server.wait_ready()
    assert (server.bolt_url, server.http_url, server.password) == before
    assert ask(server.bolt_url, server.password, "MATCH (k:Kept) RETURN k.n") == [7]


def test_it_outlasts_ctrl_c_but_not_its_owner(tmp_path, runtime):
    command = [sys.executable, "-c", OWNER, tmp_path, runtime.java, runtime.jars]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as owner:
        try:
            url, password = owner.stdout.readline().split()
            family = psutil.Process(owner.pid).children(recursive=True)
            assert [os.getpgid(member.pid) for member in family] == [owner.pid] * 2
            os.killpg(owner.pid, signal.SIGINT)
            assert owner.stdout.readline() == "interrupted\n"
            assert ask(url, password, "CREATE (n:Late) RETURN count(n)") == [1]
            assert "Stopping" not in (tmp_path / "logs/console.log").read_text()
            owner.kill()
            eventually(lambda: not any(map(running, family)))
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(owner.pid, signal.SIGKILL)
    assert "Stopped." in (tmp_path / "logs/console.log").read_text()


def test_a_survivor_is_ended_and_the_server_of_another_home_is_not(tmp_path, unstarted):
    lookalike = [sys.executable, "-c", "input()", ENTRY_POINT, f"--home-dir={tmp_path.resolve() / 'home2'}"]
    with subprocess.Popen(lookalike, stdin=subprocess.PIPE) as neighbour:
        server = unstarted()
        server.start()
        survivor = java_of(tmp_path / "home")
        survivor.parent().kill()
        eventually(lambda: not server.alive())
        assert running(survivor)
        server.start()
        assert server.alive() and not running(survivor)
        successor = java_of(tmp_path / "home")
        server.stop()
        assert not running(successor) and not server.alive()
        assert neighbour.poll() is None
        neighbour.kill()


def test_servers_that_start_together_get_their_own_ports_and_keep_them(unstarted):
    first, second = unstarted("first"), unstarted("second")
    first.start()
    second.start()
    urls = [first.bolt_url, first.http_url, second.bolt_url, second.http_url]
    assert len(set(map(port_of, urls))) == 4
    first.stop()
    second.stop()
    again = unstarted("second")
    again.start()
    assert [again.bolt_url, again.http_url, again.password] == [*urls[2:], second.password]


def test_a_remembered_port_that_is_taken_is_passed_over():
    with closing(socket.create_server(("127.0.0.1", 0))) as taken:
        claim = PortClaim(7687, remembered=taken.getsockname()[1])
        claim.release()
        assert 7687 <= claim.port < 7887


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("heap", "Invalid maximum heap size"),
        ("setting", "plenty"),
        ("jars", "CommunityEntryPoint"),
        ("java", "cannot run"),
    ],
)
def test_a_failed_start_names_its_cause_and_the_log(tmp_path, runtime, unstarted, fault, cause):
    server = {
        "heap": unstarted(heap="plenty"),
        "setting": unstarted(page_cache="plenty"),
        "jars": unstarted(runtime=Neo4jRuntime(runtime.java, tmp_path)),
        "java": unstarted(runtime=Neo4jRuntime(tmp_path / "java", runtime.jars)),
    }[fault]
    server.start()
    with pytest.raises(Unavailable, match=rf"{cause}.*console\.log"):
        server.wait_ready()


def test_a_lost_password_file_is_reported_and_not_replaced(tmp_path, unstarted):
    (tmp_path / "home/data/databases/system").mkdir(parents=True)
    with pytest.raises(Unavailable, match=r"password file .* is missing"):
        unstarted().start()
    assert not (tmp_path / "home/password").exists()
