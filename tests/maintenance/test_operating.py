"""What an operator sets up: backups, retention, limits and telemetry."""

import gzip
import json
import subprocess
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from chats import user
from everwas import Client, Unauthorized, Unavailable
from everything import content
from harness import Service, eventually, everwas, found

PRIVATE = "Quillberry poison"
REBUILD_UNDER_WAY = """
CREATE (:Job {owner: $owner, scope: 'old', record: 'a', step: 'index', queue: 'index:rebuild', revision: 1, attempts: 0,
              due: timestamp() + 3600000})
"""
TRACE = "0af7651916cd43dd8448eb211c80319c"


def test_a_backup_brings_back_every_owner_with_their_keys(configured, spare, tmp_path):
    settings = {"embedder": "none", "backup_hours": 24, "backups_kept": 1, "session_retention_days": 30}
    with configured(**settings) as service, Client(service.url, service.admin_key) as admin:
        (first,) = eventually(lambda: list(service.data.glob("backups/*.gz")))
        ana, bob, gone = (admin.create_key(name) for name in ("ana", "bob", "bob"))
        admin.revoke_key(gone.id)
        folder = tmp_path / "shop"
        folder.mkdir()
        admin.register_folder(str(folder), owner="ana", scope="shop")
        clients = {each.owner: Client(service.url, each.key) for each in (ana, bob)}
        for name, client in clients.items():
            client.remember(f"{name} keeps bees.")
            client.add_messages("old", [user("Long ago.", occurred_at="2020-01-01")])
            client.end_session("old")
            client.set_schedule("nightly", "decay", every_hours=24)
        eventually(lambda: all(next(each.schedules()).counts is not None for each in clients.values()))

        def run(*arguments):
            return everwas(*arguments, url=service.url, admin_key=service.admin_key)

        file = tmp_path / "all.jsonl"
        assert run("backup", file).returncode == 0 and ana.key not in file.read_text()
        assert "use `everwas restore`" in everwas("import", file, url=service.url, key=ana.key).stderr
        assert run("erase", "owner", "bob").returncode == 1, "it asks first"
        assert "2 keys" in run("erase", "owner", "bob", "--yes").stdout
        admin.erase_owner("ana")
        eventually(lambda: not admin.health().pending)
        assert spare.read("MATCH (n) WHERE n.owner IN ['ana', 'bob'] RETURN n") == []

        assert "3 keys" in run("restore", file).stdout
        for name, client in clients.items():
            assert (found(client, "bees"), next(client.schedules()).name) == ([f"{name} keeps bees."], "nightly")
        with pytest.raises(Unauthorized):
            Client(service.url, gone.key).status()
        eventually(lambda: next(clients["ana"].repositories()).watched)

        spare.write("MATCH (s:Schedule {owner: ''}) SET s.next_at = s.last_at")
        clients["ana"].set_schedule("weekly", "decay", every_hours=168)
        eventually(lambda: not any(list(each.sessions()) for each in clients.values()) and not first.exists())
        (latest,) = service.data.glob("backups/*")
        assert {"owner": {"name": "bob"}} in content(gzip.decompress(latest.read_bytes()).decode())


@contextmanager
def collector():
    spans = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            spans.extend(span for each in sent.resource_spans for scope in each.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", spans
        server.shutdown()


def refusal(reply):
    return reply if reply.status_code == 429 else None


def test_telemetry_tells_all_but_what_users_wrote_and_limits_are_named(configured, spare, monkeypatch):
    limits = {"rate_limit": 15, "max_backlog": 1, "max_import_bytes": 1000}
    # A memory made of the message would fail too, and be pending for longer.
    settings = {"log_format": "json", "log_requests": True, "extractor": "replacements:Quoting", "distil_after": 0}
    with collector() as (address, spans):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with configured(**settings, **limits) as service, service.http(service.new_key()) as http:
            http.post(f"/v1/sessions/{PRIVATE}/messages", json={"scope": PRIVATE, "messages": [user(PRIVATE)]})
            # The backlog is counted once a second, and the work on that message is pending for three.
            busy = eventually(lambda: refusal(http.post("/v1/sessions/a/messages", json={})))
            assert http.post("/v1/sessions/a/prompt", json={"messages": [user("More.")]}).status_code == 429
            assert busy.headers["Retry-After"] == "1" and "MAX_BACKLOG" in busy.text
            spare.write(REBUILD_UNDER_WAY, {"owner": "bob"})
            assert service.client(owner="bob").remember("Neither others nor a rebuild hold it up.").outcome == "created"
            eventually(lambda: http.get("/health").json()["failed"] == 1)
            assert PRIVATE in http.get("/v1/status", params={"scope": PRIVATE}).json()["errors"][0]
            headers = {"X-Request-Id": "mine-1", "traceparent": f"00-{TRACE}-b7ad6b7169203331-01"}
            assert http.post("/v1/search", json={"query": PRIVATE}, headers=headers).headers["X-Request-Id"] == "mine-1"
            assert len(http.get(f"/{PRIVATE}", headers={"X-Request-Id": "a b"}).headers["X-Request-Id"]) == 16
            for body in (b"x" * 1001, iter([b"x" * 1001])):
                assert "EVERWAS_MAX_IMPORT_BYTES" in http.post("/v1/import", content=body).json()["detail"]
            hasty = eventually(lambda: next(filter(refusal, (http.get("/v1/rules?x") for _ in range(99))), None))
            assert "EVERWAS_RATE_LIMIT" in hasty.text and service.client().status().records == 0
            with service.http(service.admin_key) as admin:
                metrics = admin.get("/metrics").text

    assert 'everwas_steps{state="failed"} 1.0' in metrics and 'route="/v1/search",status="200"} 1.0' in metrics
    traced = {each.name for each in spans if each.trace_id.hex() == TRACE}
    assert traced >= {"POST /v1/search", "search", "search.rank", "embed.query"}
    assert {"step.index", "step.link", "judge"} <= {each.name for each in spans}
    logged = [json.loads(line) for line in service.log.read_text().splitlines() if line.startswith("{")]
    assert [(each["route"], each["status"]) for each in logged if each.get("request_id") == "mine-1"] == [
        ("/v1/search", 200)
    ]
    assert any("Could not link" in each["message"] for each in logged)
    assert "Quillberry" not in metrics + str(spans) + service.log.read_text()


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=300m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("filling a disk needs the right to mount a small one")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_loses_nothing_and_needs_only_room(small_disk, tmp_path):
    service = Service(small_disk, extractor="none", judge="none")
    service.log = tmp_path / "log"
    with service, service.client(owner="ana") as client, service.http(service.new_key(owner="ana")) as http:
        client.remember("Before it filled.")
        subprocess.run(["dd", "if=/dev/zero", f"of={small_disk}/filler", "bs=4096"], capture_output=True)
        assert "64 MiB free" in http.post("/v1/memories", json={"text": "Refused."}).json()["detail"]
        assert "16 MiB free" in http.post("/v1/working-memory", json={"text": "Refused."}).json()["detail"]
        assert found(client, "before") == ["Before it filled."]

        # A write that was already on its way meets the full disk.
        with closing(service.database()) as database, pytest.raises(Unavailable):
            for _ in range(100):
                database.write("MERGE (n:Filler) SET n.text = randomUUID() + $text", {"text": "x" * 3000})
        eventually(lambda: "full disk" in http.get("/health").text)
        (small_disk / "filler").unlink()
        eventually(lambda: http.get("/health").json().get("status") == "ok")
        client.remember("After it was freed.")
        assert sorted(found(client, "before after")) == ["After it was freed.", "Before it filled."]
        assert client.wait().indexed == 2
