"""`everwas serve` as a process: a first start, kills, and what stops it from starting."""

import os
import signal
import stat

import psutil
import pytest

from chats import user
from everwas import Client
from harness import Service, eventually, everwas, found, free_port


def ended(processes):
    return not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in processes)


def test_the_life_of_an_instance(tmp_path):
    with Service(tmp_path, "--demo", admin_key=None) as service:
        printed = service.log.read_text()
        assert '"Tidewatch" -MENTIONS-> (Marit Solheim) <-ABOUT- "Marit Solheim"' in printed and "Bergen" in printed
        assert "Now:              Gangway runs on Android tablets." in printed
        assert "As of 2024-06-01: Gangway runs on Windows laptops." in printed
        assert f"{service.url}/docs" in printed and "/browser/" in printed and "ew_" not in printed
        assert [stat.S_IMODE((service.data / name).stat().st_mode) for name in ("admin.key", "local.key")] == [
            0o600
        ] * 2
        assert "Priya Raman" in everwas("search", "Who maintains booking-api?", data=service.data).stdout
        client = Client(service.url, everwas("keys", "create", "team", data=service.data).stdout.strip())

        # Killed with work still owed, it leaves no child behind and loses nothing.
        children = psutil.Process(service.process.pid).children(recursive=True)
        decision = "We decided to weigh every parcel twice, because the scales drift."
        client.add_messages("a", [user(decision), *(user(f"Was parcel ZK{n} weighed?") for n in range(1, 100))])
        service.process.kill()
        service.process.wait()
        eventually(lambda: ended(children))
        service.start(judge="none")
        status = client.wait()
        learned = len(list(client.memories()))
        assert learned and (status.records, status.indexed, status.failed) == (100 + learned, 100 + learned, 0)
        assert found(client, "ZK99")[0] == "Was parcel ZK99 weighed?"
        assert "the scales drift" in client.start_context().text, "a session that never ended is told of"

        # It brings back a Neo4j or an extractor that dies.
        for child in psutil.Process(service.process.pid).children(recursive=True):
            if child.name() == "java" or "everwas_services.models.child_process" in child.cmdline():
                child.kill()
        with service.http(None) as http:
            reply = http.get("/health")
            assert (reply.status_code, reply.headers["Retry-After"]) == (503, "2")
            eventually(lambda: http.get("/health").status_code == 200)
        client.remember("Oren lives in Porto.")
        assert client.wait().facts == 1

        children = psutil.Process(service.process.pid).children(recursive=True)
        os.killpg(service.process.pid, signal.SIGINT)
        assert service.process.wait(60) == 0 and ended(children)
        assert "Traceback" not in service.log.read_text()
    assert "not running" in everwas("status", data=service.data).stderr


def refusal(*flags, **settings):
    result = everwas("serve", *flags, **settings)
    lines = [line for line in result.stderr.splitlines() if "INFO" not in line]
    assert result.returncode == 1 and len(lines) == 1, result.stderr
    return lines[0]


def test_a_busy_port_is_named(service, tmp_path):
    assert refusal("--data", tmp_path, "--port", service.port).startswith(f"Port {service.port} is in use")


def test_a_locked_folder_is_named(service):
    assert f"Another Everwas is using the data folder {service.data}" in refusal(
        "--data", service.data, "--port", free_port()
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"java": "/bin/ls"}, "/bin/ls"),
        ({"qdrant_shards": 0}, "EVERWAS_QDRANT_SHARDS"),
        ({"public_url": "memory.example"}, "EVERWAS_PUBLIC_URL"),
        ({"public_url": "https://memory.example", "admin_key": "admin"}, "too easy to guess"),
        ({"embedder": "magic"}, "onnx, sentence-transformers, openai"),
        ({"extractor": "replacements:Shortest"}, "not an everwas.Extractor"),
    ],
)
def test_an_unusable_setting_is_named(tmp_path, settings, cause):
    assert cause in refusal("--data", tmp_path, "--port", free_port(), **settings)
