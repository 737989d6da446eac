"""Use an installed Everwas as its users would: `check_service.py PATH_TO_EVERWAS`."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import httpx
import psutil

MEMORY = "The staging database listens on port 5433."


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until_healthy(service: subprocess.Popen[bytes], client: httpx.Client) -> None:
    deadline = time.monotonic() + 300
    while service.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.HTTPError):
            if client.get("/health").raise_for_status().json()["status"] == "ok":
                return
        time.sleep(0.25)
    sys.exit("The service did not become healthy.")


def store_and_find(client: httpx.Client, admin_key: str) -> None:
    def post(path: str, key: str, **body: str) -> dict:
        reply = client.post(path, json=body, headers={"Authorization": f"Bearer {key}"})
        assert reply.is_success, f"{path} gave {reply.status_code}: {reply.text}"
        return reply.json()

    key = post("/v1/keys", admin_key, owner="ci")["key"]
    post("/v1/memories", key, text=MEMORY)
    deadline = time.monotonic() + 120
    while client.get("/v1/status", headers={"Authorization": f"Bearer {key}"}).json()["pending"]:
        assert time.monotonic() < deadline, "the memory was never indexed"
        time.sleep(0.25)
    found = post("/v1/search", key, query="Which port does staging use?")
    assert [hit["text"] for hit in found["hits"]] == [MEMORY] and not found["degraded"], found
    # These come from files that are not Python, which a wheel can lack.
    for path in ("/browser.grass", "/docs", "/memory", "/memory/vendor/force-graph.js", "/memory/icons/tag.svg"):
        client.get(path).raise_for_status()


def stop_and_find_nothing_left(service: subprocess.Popen[bytes]) -> None:
    family = psutil.Process(service.pid).children(recursive=True)
    assert any(member.name() == "java" for member in family), "Neo4j is not a child of the service"
    service.terminate()
    assert service.wait(60) in (0, -signal.SIGTERM), f"exit status {service.returncode}"
    left = [p for p in psutil.wait_procs(family, timeout=5)[1] if p.status() != psutil.STATUS_ZOMBIE]
    assert not left, f"still running: {left}"


def main(everwas: str) -> None:
    port, admin_key = free_port(), secrets.token_urlsafe(32)
    with (
        tempfile.TemporaryDirectory() as folder,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as client,
    ):
        service = subprocess.Popen(
            [everwas, "serve", "--data", f"{folder}/my data", "--port", str(port)],
            cwd=folder,
            env=os.environ | {"EVERWAS_ADMIN_KEY": admin_key},
            start_new_session=True,
        )
        try:
            wait_until_healthy(service, client)
            store_and_find(client, admin_key)
            stop_and_find_nothing_left(service)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(service.pid, signal.SIGKILL)
    print("The installed service stored a memory, found it, and left nothing running.")


if __name__ == "__main__":
    main(sys.argv[1])
