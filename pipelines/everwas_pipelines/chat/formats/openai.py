"""OpenAI chat completions."""

import re

from pydantic import JsonValue

from everwas_pipelines.chat.parts import (
    JSON,
    Call,
    File,
    Message,
    Other,
    Part,
    Reasoning,
    Result,
    Text,
    as_object,
    as_objects,
    as_string,
    dump,
    file_from,
    without_base64,
)

CALL_ID = re.compile(r".{1,40}", re.DOTALL)
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]+")

_SPEAKER = re.compile(r"[^\s<|\\/>]{1,64}")
_AUDIO = {"audio/wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}
# Compatible servers add these to their replies, and some refuse a history that lacks them.
_REASONING = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks")
_REPLY_FIELDS = {"refusal", "audio", "annotations", "parsed", "extra_content", "provider_specific_fields"}


def parts(message: JSON) -> list[Part]:
    content = message.get("content")
    role = message.get("role")
    name = as_string(message.get("name"))
    said: list[Text | File | Other] = (
        [Text(content)] if isinstance(content, str) else [*map(_part, as_objects(content))]
    )
    if role == "tool":
        return [Result(as_string(message.get("tool_call_id")), tuple(said), name, raw=message)]
    if role == "function":
        return [Result(f"function:{name}", tuple(said), name, hosted=True, raw=message)]
    if role != "assistant":
        return [*said]
    if not content and (refusal := as_string(message.get("refusal"))):
        said = [Text(refusal)]
    if audio := as_string(as_object(message.get("audio")).get("id")):
        said.append(File("audio/*", link=audio))
    return [*(_reasoning(key, message[key]) for key in _REASONING if message.get(key)), *said, *_calls(message)]


def _part(block: JSON) -> Text | File | Other:
    kind = as_string(block.get("type"))
    body = as_object(block.get(kind))
    match kind:
        case "text" | "refusal":
            return Text(as_string(block.get(kind)), block)
        case "image_url":
            return file_from(as_string(body.get("url") or block.get(kind)), "image/*", "", block)
        case "input_audio":
            return File(f"audio/{as_string(body.get('format'))}", data=as_string(body.get("data")), raw=block)
        case "file" if body.get("file_data"):
            return file_from(as_string(body["file_data"]), "application/pdf", as_string(body.get("filename")), block)
        case "file":
            return File("", as_string(body.get("filename")), link=as_string(body.get("file_id")), raw=block)
    return Other(block)


def _reasoning(key: str, value: JsonValue) -> Reasoning:
    text, hidden = (value, 0) if isinstance(value, str) else without_base64(value)
    bound = key == "thinking_blocks" or is_claudes(value)
    return Reasoning(text, signed=not isinstance(value, str), hidden=hidden, raw={key: value}, bound=bound)


def is_claudes(details: JsonValue) -> bool:
    """Whether a gateway's `reasoning_details` carry Claude's signed thinking."""
    formats = (each.get("format") or (each.get("signature") and "anthropic") for each in as_objects(details))
    return any(as_string(each).startswith("anthropic") for each in formats)


def _calls(message: JSON) -> list[Call]:
    calls = []
    for call in as_objects(message.get("tool_calls")):
        body = as_object(call.get(_kind(call)))
        calls.append(Call(as_string(call.get("id")), as_string(body.get("name")), _arguments(body), raw=call))
    if old := as_object(message.get("function_call")):
        name = as_string(old.get("name"))
        calls.append(Call(f"function:{name}", name, _arguments(old), hosted=True, raw=old))
    return calls


def _kind(call: JSON) -> str:
    return "custom" if call.get("type") == "custom" else "function"


def _arguments(body: JSON) -> str:
    given = body.get("arguments", body.get("input"))
    return given if isinstance(given, str) else dump({} if given is None else given)


def file_block(file: File, *, in_result: bool) -> JSON | None:
    inline = f"data:{file.media_type};base64,{file.data}"
    if in_result or not (file.data or file.url):
        return None
    if file.is_image:
        return {"type": "image_url", "image_url": {"url": file.url or inline}}
    if file.data and file.media_type in _AUDIO:
        return {"type": "input_audio", "input_audio": {"data": file.data, "format": _AUDIO[file.media_type]}}
    if file.data and file.media_type == "application/pdf":
        return {"type": "file", "file": {"filename": file.name or "document.pdf", "file_data": inline}}
    return None


def write(message: Message) -> list[JSON]:
    if message.role == "tool":
        return [_result(part) for part in message.parts if isinstance(part, Result)]
    role = message.raw.get("role", "system") if message.role == "instructions" else message.role
    written: JSON = {"role": role, **_content(message), **_shared_fields(message.raw, message.name)}
    return [written | _reply_fields(message) if role == "assistant" else written]


def _shared_fields(raw: JSON, name: str) -> JSON:
    kept: JSON = {"name": name} if _SPEAKER.fullmatch(name) else {}
    return kept | {key: raw[key] for key in raw.keys() & {"cache_control"}}


def _content(message: Message) -> JSON:
    said = [part for part in message.parts if isinstance(part, Text | File | Other)]
    sent = message.raw.get("content")
    if any(part.raw for part in said):
        blocks = (p.raw or ({"type": "text", "text": p.text} if isinstance(p, Text) else None) for p in said)
        return {"content": [block for block in blocks if block]}
    # Where nothing was sent as content, the text is that of the `refusal` field.
    if (sent or not message.raw) and (text := "\n".join(part.text for part in said if isinstance(part, Text))):
        return {"content": text}
    if message.raw and "content" not in message.raw:
        return {}
    return {"content": sent if isinstance(sent, str) else None}


def _reply_fields(message: Message) -> JSON:
    blank = {key for key in _REASONING if not message.raw.get(key)}
    blank |= {key for key in ("tool_calls", "function_call") if message.raw.get(key) is None}
    written = {key: value for key, value in message.raw.items() if key in _REPLY_FIELDS or key in blank}
    calls: list[JsonValue] = []
    for part in message.parts:
        if isinstance(part, Reasoning):
            written |= part.raw or {}
        elif isinstance(part, Call) and part.hosted:
            written["function_call"] = part.raw
        elif isinstance(part, Call):
            calls.append(_call(part))
    return written | {"tool_calls": calls} if calls else written


def _call(call: Call) -> JSON:
    raw = call.raw or {}
    kind = _kind(raw)
    body = as_object(raw.get(kind)) | {"name": call.name, "input" if kind == "custom" else "arguments": call.arguments}
    return raw | {"id": call.id, "type": kind, kind: body}


def _result(result: Result) -> JSON:
    raw = result.raw or {}
    content = raw["content"] if raw.get("content") and not result.edited else result.text
    if result.hosted:
        return {"role": "function", "name": result.name, "content": content}
    shared = _shared_fields(raw, as_string(raw.get("name")))
    return {"role": "tool", "tool_call_id": result.id, "content": content, **shared}
