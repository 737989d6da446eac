"""A local server that speaks OpenAI's chat protocol, and refuses the histories that OpenAI refuses.

    with ChatStandIn() as provider:
        ...  # provider.base_url, provider.script, provider.requests

Unscripted, it calls the first tool when `tool_choice` demands it, and otherwise answers with a new sentence.
A model's name asks for a fault, so that tests in another process can too:
`refusing` answers 400, `busy-once` answers 429 to every other request,
and a stream of `cut-off` ends halfway, as does one of `failing`, with an error.
"""

import itertools
import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from provider_rules import problems

USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}


class ChatStandIn:
    """`script` holds the next replies, as `(message, finish_reason)`. A stream pauses halfway unless `flowing`."""

    model = "stand-in"

    def __init__(self):
        self.script = deque()
        self.requests = []
        self.flowing = threading.Event()
        self.flowing.set()
        self.busy = itertools.cycle([True, False])
        self._numbers = itertools.count(1)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.standin = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.base_url = f"{self.url}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.flowing.set()
        self._server.shutdown()
        self._server.server_close()

    def reply(self, request):
        if self.script:
            return self.script.popleft()
        number = next(self._numbers)
        if request.get("tool_choice", "auto") in ("auto", "none"):
            return {"content": f"This is reply number {number}."}, "stop"
        function = {"name": request["tools"][0]["function"]["name"], "arguments": '{"city": "Oslo"}'}
        call = {"id": f"call_{number:024}", "type": "function", "function": function}
        return {"content": None, "tool_calls": [call]}, "tool_calls"


def _pieces(text):
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def _deltas(message):
    yield {"role": "assistant", "content": ""}
    for name, text in message.items():
        if isinstance(text, str):
            yield from ({name: piece} for piece in _pieces(text))
    for index, call in enumerate(message.get("tool_calls", [])):
        yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        for piece in _pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _faults(request):
    if request.get("model") == "refusing":
        return ["This model refuses everything."]
    if "everwas" in request:
        return ["Unrecognized request argument supplied: everwas"]
    return problems("openai", request["messages"]) if "messages" in request else ["There are no messages."]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        standin = self.server.standin
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        standin.requests.append(request)
        if faults := _faults(request):
            return self._send(400, {"error": {"message": " ".join(faults), "type": "invalid_request_error"}})
        if request["model"] == "busy-once" and next(standin.busy):
            return self._send(429, {"error": {"message": "Try again.", "type": "rate_limit_error"}})
        message, reason = standin.reply(request)
        head = {"id": "chatcmpl-1", "created": 1, "model": request["model"]}
        if request.get("stream"):
            return self._stream(head | {"object": "chat.completion.chunk"}, message, reason)
        message = {"role": "assistant", "refusal": None, "annotations": []} | message
        choices = [{"index": 0, "message": message, "finish_reason": reason}]
        return self._send(200, head | {"object": "chat.completion", "choices": choices, "usage": USAGE})

    def _send(self, status, value):
        content = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(content)

    def _stream(self, head, message, reason):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        chunks = [head | {"choices": [{"index": 0, "delta": delta}]} for delta in _deltas(message)]
        self._events(*chunks[:2])
        self.server.standin.flowing.wait()
        if head["model"] == "failing":
            self._events({"error": {"message": "The model broke down.", "type": "server_error"}}, "[DONE]")
        elif head["model"] != "cut-off":
            last = head | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}
            self._events(*chunks[2:], last, head | {"choices": [], "usage": USAGE}, "[DONE]")

    def _events(self, *values):
        lines = [f"data: {value if isinstance(value, str) else json.dumps(value)}\n\n" for value in values]
        try:
            self.wfile.write("".join(lines).encode())
        except ConnectionError:
            self.close_connection = True

    def log_message(self, *_):
        pass
