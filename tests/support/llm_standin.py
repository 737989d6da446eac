"""A local server that speaks OpenAI's chat, Anthropic's Messages and Bedrock's Converse protocols.

    with LlmStandIn() as llm, Service(folder, **llm.settings()) as service:
        llm.script({"verdict": "replaces"}, Status(429, retry_after=30))  # for the next two calls
        llm.always["extract"] = lambda request: {"entities": [], "facts": []}  # once the script has run out
        ...  # llm.requests, each with its task and data

A reply is a dict, a str that the model says in its place, one of the classes below, or a function from the
request to any of these. A call that nothing answers gets 500. For Bedrock, use `aws_environment` too.
"""

import json
import os
import threading
from collections import deque
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROVIDERS = ("openai", "anthropic", "bedrock")
TOKENS = (120, 30)
"""The input and output tokens that each of the model's replies reports."""

_TASKS = {"said_on": "extract", "older": "settle", "categories": "categorise", "question": "answer"}
_TASKS |= {"max_words": "summarise", "texts": "read"}
_AWS_ERRORS = {400: "Validation", 403: "AccessDenied", 404: "ResourceNotFound", 429: "Throttling"}


@dataclass
class Status:
    """An HTTP error. Like some real ones, its message echoes the key and the prompt."""

    code: int
    retry_after: object = None
    headers: dict = field(default_factory=dict)


@dataclass
class Truncated:
    """A reply that hit the limit on tokens. What there is of it may well be valid."""

    reply: object


@dataclass
class Raw:
    """200, with this body in place of the protocol's."""

    body: bytes


@dataclass
class Slow:
    """A reply that waits for `release()`. With `trickle`, it sends spaces meanwhile, so that no read times out."""

    reply: object
    trickle: bool = False


class HangUp:
    """The connection closes with no reply."""


@dataclass
class Request:
    path: str
    headers: Message
    body: dict

    @property
    def provider(self):
        return {"completions": "openai", "messages": "anthropic", "converse": "bedrock"}[self.path.rpartition("/")[2]]

    @property
    def instructions(self):
        return _text(self.body.get("system") or self.body["messages"][0]["content"])

    @property
    def data(self):
        """What Everwas sent as data, such as `text`, or `older` and `newer`."""
        content = next(message["content"] for message in self.body["messages"] if message["role"] == "user")
        return json.JSONDecoder().raw_decode(_text(content).lstrip())[0]

    @property
    def task(self):
        return next(task for key, task in _TASKS.items() if key in self.data)

    @property
    def tool(self):
        """The name of the tool that the model is to call, if any."""
        tools = self.body.get("toolConfig", self.body).get("tools")
        return tools and (tools[0].get("function") or tools[0].get("toolSpec") or tools[0])["name"]

    @property
    def forces_a_tool(self):
        forced = {"tool", "any"}
        if self.provider == "anthropic":
            return self.body.get("tool_choice", {}).get("type") in forced
        return bool(forced & set(self.body.get("toolConfig", {}).get("toolChoice", ())))

    @property
    def schema(self):
        """That of Anthropic's or Bedrock's structured output, if it is asked for."""
        if config := self.body.get("outputConfig"):
            return json.loads(config["textFormat"]["structure"]["jsonSchema"]["schema"])
        return self.body.get("output_config", {}).get("format", {}).get("schema")


def _is_supported(schema):
    """Whether it keeps to the part of JSON Schema that structured output takes."""
    if schema is None:
        return True
    known = {"type", "properties", "required", "additionalProperties", "items", "enum", "const", "anyOf", "$ref"}
    known |= {"$defs", "title", "description", "default"}
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    is_closed = schema.get("type") != "object" or schema.get("additionalProperties") is False
    return is_closed and schema.keys() <= known and all(map(_is_supported, [*inner, schema.get("items")]))


def aws_environment():
    """Variables that give boto3 dummy credentials and keep it from looking anywhere else."""
    return {
        "AWS_ACCESS_KEY_ID": "STANDINKEYID",
        "AWS_SECRET_ACCESS_KEY": "stand-in-secret",
        "AWS_REGION": "eu-central-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
    }


class LlmStandIn:
    model = "stand-in-model"

    def __init__(self):
        self.requests = []
        self.always = {}
        """The reply for each task: extract, settle, categorise, answer, summarise or read."""
        self.forced_tools = False
        """Whether Anthropic and Bedrock let a call force a tool, as only older models do."""
        self._script = deque()
        self._arrived = threading.Condition()
        self._released = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.standin = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release()
        self._server.shutdown()
        self._server.server_close()

    def settings(self, provider="openai", role="llm"):
        """The settings that make this server the `llm` or the `categoriser`."""
        base_url = f"{self.url}/v1" if provider == "openai" else self.url
        return {role: provider, f"{role}_model": self.model, f"{role}_base_url": base_url}

    def script(self, *replies):
        self._script.extend(replies)

    def release(self):
        """Let every `Slow` reply go, now and from now on."""
        self._released.set()

    def wait_for(self, requests):
        """Return once this many requests have arrived."""
        with self._arrived:
            assert self._arrived.wait_for(lambda: len(self.requests) >= requests, 60), len(self.requests)

    def reply_to(self, request):
        with self._arrived:
            self.requests.append(request)
            self._arrived.notify_all()
            if (request.forces_a_tool and not self.forced_tools) or not _is_supported(request.schema):
                return Status(400)
            reply = self._script.popleft() if self._script else self.always.get(request.task, Status(500))
        return reply(request) if callable(reply) else reply


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = Request(self.path, self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if self.path not in ("/v1/chat/completions", "/v1/messages", f"/model/{LlmStandIn.model}/converse"):
            return self.send_error(404)
        try:
            return self._send(request, self.server.standin.reply_to(request))
        except ConnectionError:
            return None

    def _send(self, request, reply):
        released = self.server.standin._released
        match reply:
            case HangUp():
                pass
            case Slow(later, trickle=False):
                released.wait()
                self._send(request, later)
            case Slow(later):
                self._begin(200)
                while not released.wait(0.02):
                    self.wfile.write(b" ")
                self.wfile.write(_completion(request, later))
            case Status(code, retry_after, headers):
                kind = {"x-amzn-ErrorType": f"{_AWS_ERRORS.get(code, 'InternalServer')}Exception"}
                self._begin(code, kind | headers | ({} if retry_after is None else {"Retry-After": retry_after}))
                message = f"{request.headers['Authorization']} may not ask {request.data}"
                error = {"type": "error", "error": {"type": "api_error", "message": message}}
                self.wfile.write(json.dumps({"message": message} if request.provider == "bedrock" else error).encode())
            case _:
                self._begin(200)
                self.wfile.write(reply.body if isinstance(reply, Raw) else _completion(request, reply))

    def _begin(self, status, headers=None):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


def _text(content):
    return content if isinstance(content, str) else "\n".join(block["text"] for block in content)


def _completion(request, reply):
    cut = isinstance(reply, Truncated)
    reply = reply.reply if cut else reply
    tool = request.tool if isinstance(reply, dict) else None
    said = reply if tool or isinstance(reply, str) else json.dumps(reply)
    write = {"openai": _openai, "anthropic": _anthropic, "bedrock": _bedrock}[request.provider]
    return json.dumps(write(said, tool, cut)).encode()


def _openai(said, tool, cut):
    call = {"id": "call_1", "type": "function", "function": {"name": tool, "arguments": json.dumps(said)}}
    message = {"role": "assistant"} | ({"content": None, "tool_calls": [call]} if tool else {"content": said})
    reason = "length" if cut else "tool_calls" if tool else "stop"
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": LlmStandIn.model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": TOKENS[0], "completion_tokens": TOKENS[1], "total_tokens": sum(TOKENS)},
    }


def _anthropic(said, tool, cut):
    call = {"type": "tool_use", "id": "toolu_1", "name": tool, "input": said}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": LlmStandIn.model,
        "content": [call if tool else {"type": "text", "text": said}],
        "stop_reason": "max_tokens" if cut else "tool_use" if tool else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": TOKENS[0], "output_tokens": TOKENS[1]},
    }


def _bedrock(said, tool, cut):
    block = {"toolUse": {"toolUseId": "tooluse_1", "name": tool, "input": said}} if tool else {"text": said}
    return {
        "output": {"message": {"role": "assistant", "content": [block]}},
        "stopReason": "max_tokens" if cut else "tool_use" if tool else "end_turn",
        "usage": {"inputTokens": TOKENS[0], "outputTokens": TOKENS[1], "totalTokens": sum(TOKENS)},
        "metrics": {"latencyMs": 1},
    }
