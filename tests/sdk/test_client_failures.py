"""What the clients do with bad arguments, and with the answers that a gateway in front of the service gives."""

import json
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from everwas import EverwasError, InvalidInput, Unavailable

STATUS = {"pending": 0, "failed": 0, "records": 7, "indexed": 7, "entities": 0, "facts": 0, "new_field": 1}


class Scripted(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.server.keys.append(self.headers["Idempotency-Key"])
        status, body, headers = self.server.answers[min(len(self.server.asked), len(self.server.answers)) - 1]
        if status is None:
            return
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def gateway():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.url, server.asked, server.answers = f"http://127.0.0.1:{server.server_port}", [], [(200, STATUS, {})]
        server.keys = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def busy(status, seconds):
    return status, {"detail": "Busy now."}, {"Retry-After": seconds}


def test_a_busy_service_is_asked_again(connect, gateway):
    gateway.answers[:0] = [busy(429, 0), busy(503, 0)]
    assert connect(gateway.url + "/under/a/path", "key").status().records == 7
    assert gateway.asked == ["/under/a/path/v1/status"] * 3


@pytest.mark.parametrize(("seconds", "tries"), [(0, 4), (3600, 1)])
def test_but_only_briefly(connect, gateway, seconds, tries):
    gateway.answers = [busy(503, seconds)]
    with pytest.raises(Unavailable, match=r"^Busy now\.$"):
        connect(gateway.url, "key").status()
    assert len(gateway.asked) == tries


@pytest.mark.parametrize(
    ("answer", "kind", "message"),
    [
        ((502, "<html>", {"Retry-After": 60}), Unavailable, "502 Bad Gateway"),
        ((413, "<html>", {}), InvalidInput, "413"),
        ((500, {"detail": "It broke."}, {}), EverwasError, "It broke."),
        ((301, "", {"Location": "/moved"}), EverwasError, "points to /moved"),
        ((200, "<html>", {}), EverwasError, "not a valid Status"),
    ],
)
def test_other_answers_are_explained(connect, gateway, answer, kind, message):
    gateway.answers = [answer]
    with pytest.raises(EverwasError, match=message) as caught:
        connect(gateway.url, "key").status()
    assert (caught.type, len(gateway.asked)) == (kind, 1)


def test_waiting_polls_and_can_time_out(connect, gateway):
    gateway.answers[:0] = [(200, STATUS | {"pending": 3}, {})] * 3
    client = connect(gateway.url, "key")
    with pytest.raises(Unavailable, match="3 steps are still pending"):
        client.wait(timeout=0)
    assert client.wait().pending == 0
    assert len(gateway.asked) == 4


def test_a_closed_port_and_a_silent_one(connect):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(Unavailable, match=f"Cannot reach Everwas at {url}"):
            connect(url, "key", timeout=1).status()
        held.listen()
        with pytest.raises(Unavailable, match="did not answer"):
            connect(url, "key", timeout=0.3).status()


def test_only_loopback_bypasses_a_proxy(connect, gateway, monkeypatch):
    monkeypatch.setenv("http_proxy", gateway.url)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.delenv("NO_PROXY", raising=False)
    connect(gateway.url, "key").status()
    connect("http://everwas.invalid", "key").status()
    assert gateway.asked == ["/v1/status", "http://everwas.invalid/v1/status"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda client: client.remember(" "), "text: must not be blank"),
        (lambda client: client.remember("a", occurred_at="soon"), "occurred_at: use an ISO 8601"),
        (lambda client: client.remember("a", tags="one"), "tags: .* list"),
        (lambda client: client.remember("a", metadata={"x": float("nan")}), "JSON"),
        (lambda client: client.remember("a", metadata={"x": object()}), "JSON"),
        (lambda client: client.remember("\ud800"), "surrogates"),
        (lambda client: client.search("a", limit=0), "limit"),
        (lambda client: client.search("a", format="index"), "search_index"),
        (lambda client: client.add_documents([{"source_id": "a", "txt": "b"}]), "documents.0.txt"),
        (lambda client: client.add_messages("s", [{"role": "robot"}]), "messages.0.role"),
        (lambda client: client.memory(""), "cannot be an id"),
        (lambda client: list(client.messages("\ud800")), "surrogates"),
        (lambda client: client.status("x" * 100_000), "URL"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_sent(connect, gateway, call, message):
    with pytest.raises(InvalidInput, match=message):
        call(connect(gateway.url, "key"))
    assert gateway.asked == []


@pytest.mark.parametrize("url", ["everwas.invalid:8000", "ftp://everwas.invalid", "http://", "http://[::1"])
def test_a_bad_address_is_named(connect, url):
    with pytest.raises(InvalidInput, match="not a service's address"):
        connect(url, "key").status()


def test_a_bad_key_is_not_repeated(connect, gateway):
    with pytest.raises(InvalidInput, match="Copy it again") as caught:
        connect(gateway.url, "first\nsecond").status()
    assert "second" not in str(caught.value)


@pytest.mark.parametrize("status", [429, 502, 503])
@pytest.mark.parametrize(
    "write",
    [
        lambda client: client.add_messages("s", [{"role": "user", "content": "Hi"}]),
        lambda client: client.create_key("ana"),
        lambda client: client.remember("a"),
        lambda client: client.merge(["a", "b"]),
    ],
)
def test_a_write_is_sent_again_with_the_same_key_and_the_next_has_another(connect, gateway, write, status):
    gateway.answers, client = [busy(status, 0)], connect(gateway.url, "key")
    for _ in range(2):
        with pytest.raises(Unavailable, match="Busy now"):
            write(client)
    first, second = gateway.keys[0], gateway.keys[-1]
    assert gateway.keys == [first] * 4 + [second] * 4 and first != second


def test_a_write_whose_answer_is_lost_is_sent_again_with_the_callers_key(connect, gateway):
    gateway.answers = [(None, "", {}), (202, {"ids": ["a"], "appended": 1}, {})]
    reply = connect(gateway.url, "key").add_messages("s", [{"role": "user", "content": "Hi"}], idempotency_key="tür\n1")
    assert (reply.appended, gateway.keys) == (1, ["t%C3%BCr%0A1"] * 2)


def test_a_search_has_no_key(connect, gateway):
    gateway.answers = [busy(503, 0)]
    with pytest.raises(Unavailable):
        connect(gateway.url, "key").search("a")
    assert gateway.keys == [None] * 4


def test_lists_ask_for_the_largest_pages(connect, gateway):
    gateway.answers = [(200, {"scopes": [], "next_cursor": "c"}, {}), (200, {"scopes": []}, {})]
    assert list(connect(gateway.url, "key").scopes()) == []
    assert gateway.asked == ["/v1/scopes?limit=1000", "/v1/scopes?limit=1000&cursor=c"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda client: client.search("a", scope=" "), "scope: must not be blank"),
        (lambda client: client.search("a", scope=["a", " "]), "scope.1: must not be blank"),
        (lambda client: client.search("a", scope=["a", 2]), "scope.1: Input should be a valid string"),
        (lambda client: client.search("a", session=5), "session: Input should be a valid string or a valid list"),
        (
            lambda client: client.add_messages("s", [{"role": "user", "content": ["Hi"]}]),
            "messages.0.content.0: Input should be a valid dictionary",
        ),
        (
            lambda client: client.add_documents([{"source_id": "a", "txt[0]": "b"}]),
            "documents.0.text: Field required; documents.0.txt[0]: there is no such field",
        ),
    ],
)
def test_a_fault_is_named_by_the_callers_own_fields(connect, gateway, call, message):
    with pytest.raises(InvalidInput) as caught:
        call(connect(gateway.url, "key"))
    assert str(caught.value) == message


@pytest.mark.parametrize("key", ["key", None])
@pytest.mark.parametrize("form", ["{host}", "{host}/v1", "{url}/v1/", "{url}/docs", "{url}/docs#/search"])
def test_a_nearly_right_address_is_put_right(connect, gateway, monkeypatch, form, key):
    monkeypatch.setenv("EVERWAS_URL", form.format(url=gateway.url, host=gateway.url.removeprefix("http://")))
    monkeypatch.delenv("EVERWAS_KEY", raising=False)
    with pytest.raises(InvalidInput, match=rf"^EVERWAS_URL.* as in {re.escape(gateway.url)}$"):
        connect(key=key).status()
    assert gateway.asked == []
