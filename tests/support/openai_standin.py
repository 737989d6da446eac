"""A local server that speaks OpenAI's embeddings protocol.

    with OpenAIStandIn(key="secret") as endpoint:
        ...  # endpoint.base_url, endpoint.model, endpoint.requests

Texts that share words get similar vectors, so dense search over them means something.
"""

import json
import re
import threading
import zlib
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def embedding(text, dimensions=64):
    vector = [0.01] * dimensions
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32(word.encode()) % dimensions] += 1
    return vector


def error(status, message):
    return status, {"error": {"message": message, "type": "invalid_request_error"}}


@dataclass
class Received:
    authorization: str | None
    body: dict


class OpenAIStandIn:
    """Set `reply` to `(status, JSON value or bytes)` to answer with that, and `stalled` to not answer.

    Whole sentences wait for the event in `gate`, if there is one, while probes and short queries do not.
    """

    model = "stand-in-embedding"
    longest_text = 30_000

    def __init__(self, key=None):
        self.key = key
        self.reply = None
        self.stalled = False
        self.gate = None
        self.requests = []
        self._stopping = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.standin = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.base_url = f"{self.url}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def texts(self):
        """Every text that has been sent."""
        return [text for request in self.requests for text in request.body["input"]]

    def answer(self, path, request):
        self.requests.append(request)
        if self.gate and any(text.endswith(".") for text in request.body["input"]):
            self.gate.wait(120)
        if self.stalled:
            self._stopping.wait()
            return None
        return self.reply or self._refusal(path, request) or (200, self._embeddings(request.body))

    def _refusal(self, path, request):
        if path != "/v1/embeddings":
            return error(404, f"Invalid URL (POST {path})")
        if self.key and request.authorization != f"Bearer {self.key}":
            return error(401, f"Incorrect API key provided: {request.authorization}.")
        if request.body["model"] != self.model:
            return error(404, f"The model `{request.body['model']}` does not exist.")
        if not all(0 < len(text) <= self.longest_text for text in request.body["input"]):
            return error(400, "An input is empty or exceeds the model's maximum context length.")
        return None

    def _embeddings(self, body):
        data = [
            {"object": "embedding", "index": index, "embedding": embedding(text, body.get("dimensions", 64))}
            for index, text in enumerate(body["input"])
        ]
        # The protocol promises an index on each item, not an order.
        return {"object": "list", "model": self.model, "data": data[::-1]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.standin.answer(self.path, Received(self.headers["Authorization"], body))
        if answer is None:
            return
        status, reply = answer
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
