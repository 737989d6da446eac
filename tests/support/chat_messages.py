"""Messages in each format, for the tests of `everwas_pipelines.chat`."""

import json

from everwas_pipelines.chat import Entry, View, build, check
from everwas_pipelines.text.tokens import estimate_tokens
from provider_rules import problems

FORMATS = ["openai", "ai-sdk", "anthropic", "bedrock"]
PNG = "iVBORw0KGgo" + "A" * 40_001


def text_part(format, text):
    return {"text": text} if format == "bedrock" else {"type": "text", "text": text}


def say(format, role, text):
    is_string = format in ("openai", "anthropic") or (format, role) == ("ai-sdk", "system")
    return {"role": role, "content": text if is_string else [text_part(format, text)]}


def calls(format, *ids, name="stock", arguments=None):
    arguments = arguments or {"shelf": 3, "hall": "north"}
    if format == "openai":
        function = {"name": name, "arguments": json.dumps(arguments)}
        made = [{"id": id, "type": "function", "function": function} for id in ids]
        return {"role": "assistant", "content": None, "tool_calls": made}
    part = {
        "ai-sdk": lambda id: {"type": "tool-call", "toolCallId": id, "toolName": name, "input": arguments},
        "anthropic": lambda id: {"type": "tool_use", "id": id, "name": name, "input": arguments},
        "bedrock": lambda id: {"toolUse": {"toolUseId": id, "name": name, "input": arguments}},
    }[format]
    return {"role": "assistant", "content": [part(id) for id in ids]}


def result(format, id, text="21 crates", error=False):
    if format == "openai":
        return {"role": "tool", "tool_call_id": id, "content": text}
    output = {"type": "error-text" if error else "text", "value": text}
    status = "error" if error else "success"
    part = {
        "ai-sdk": {"type": "tool-result", "toolCallId": id, "toolName": "stock", "output": output},
        "anthropic": {"type": "tool_result", "tool_use_id": id, "content": text, "is_error": error},
        "bedrock": {"toolResult": {"toolUseId": id, "content": [{"text": text}], "status": status}},
    }[format]
    return {"role": "tool" if format == "ai-sdk" else "user", "content": [part]}


def image(format, data=PNG):
    part = {
        "openai": {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
        "ai-sdk": {"type": "file", "mediaType": "image/png", "data": data},
        "anthropic": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}},
        "bedrock": {"image": {"format": "png", "source": {"bytes": data}}},
    }[format]
    return {"role": "user", "content": [part]}


def pdf(format, data="JVBERi0x"):
    source = {"type": "base64", "media_type": "application/pdf", "data": data}
    part = {
        "openai": {"type": "file", "file": {"filename": "q3.pdf", "file_data": f"data:application/pdf;base64,{data}"}},
        "ai-sdk": {"type": "file", "mediaType": "application/pdf", "filename": "q3.pdf", "data": data},
        "anthropic": {"type": "document", "title": "q3.pdf", "source": source},
        "bedrock": {"document": {"format": "pdf", "name": "q3", "source": {"bytes": data}}},
    }[format]
    return {"role": "user", "content": [part]}


def thinking(format, message, text="Let me look.", signature="c2ln"):
    if format == "openai":
        return message | {"reasoning_details": [{"text": text, "signature": signature}]}
    part = {
        "ai-sdk": {"type": "reasoning", "text": text, "providerOptions": {"anthropic": {"signature": signature}}},
        "anthropic": {"type": "thinking", "thinking": text, "signature": signature},
        "bedrock": {"reasoningContent": {"reasoningText": {"text": text, "signature": signature}}},
    }[format]
    return message | {"content": [part, *parts_of(format, message)]}


def parts_of(format, message):
    content = message["content"]
    return [text_part(format, content)] if isinstance(content, str) else content


def joined(format, *messages):
    return {"role": messages[0]["role"], "content": [part for m in messages for part in parts_of(format, m)]}


def view_of(format, messages, summary=None):
    """A message in another format is given as a pair of that format and the message."""
    leading, inline, tail = [], [], []
    for position, given in enumerate(messages):
        its_format, message = given if isinstance(given, tuple) else (format, given)
        check(message, its_format)
        entry = Entry(f"m{position}", position, message, its_format)
        (tail if entry.reading.role != "instructions" else inline if tail else leading).append(entry)
    return View(leading, inline, summary, None, tail)


def prompt(format, history, max_tokens=100_000, **options):
    view = history if isinstance(history, View) else view_of(format, history)
    built = build(view, format, max_tokens, estimate_tokens, **options)
    assert problems(format, built.messages, built.system) == []
    assert built.tokens <= max_tokens
    return built


def chat(format, turns):
    history = []
    for n in range(turns):
        history += [
            say(format, "user", f"How many crates are left on shelf {n} of the north warehouse?"),
            calls(format, f"c{n}"),
            result(format, f"c{n}"),
            say(format, "assistant", f"Shelf {n} holds {n * 7} crates."),
        ]
    return history
