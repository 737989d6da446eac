"""Anthropic Messages."""

import base64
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
    text_file,
)

CALL_ID = re.compile(r"[a-zA-Z0-9_-]+")
TOOL_NAME = re.compile(r".{1,200}", re.DOTALL)

_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")


def parts(message: JSON) -> list[Part]:
    content = message.get("content")
    replying = message.get("role") == "assistant"
    return [Text(content)] if isinstance(content, str) else [_part(block, replying) for block in as_objects(content)]


def _part(block: JSON, replying: bool) -> Part:
    kind = as_string(block.get("type"))
    if kind in ("thinking", "redacted_thinking"):
        return Reasoning(as_string(block.get("thinking")), True, len(as_string(block.get("data"))), block, bound=True)
    if kind == "tool_use" or (replying and kind.endswith("_tool_use")):
        given = block.get("input")
        arguments = given if isinstance(given, str) else dump({} if given is None else given)
        return Call(as_string(block.get("id")), as_string(block.get("name")), arguments, kind != "tool_use", block)
    if kind == "tool_result" or (replying and kind.endswith("_tool_result")):
        call = as_string(block.get("tool_use_id"))
        error = bool(block.get("is_error"))
        return Result(call, _content(block.get("content")), error=error, hosted=kind != "tool_result", raw=block)
    return _content_part(block)


def _content(content: JsonValue) -> tuple[Text | File | Other, ...]:
    if isinstance(content, str):
        return (Text(content),)
    return tuple(map(_content_part, [content] if isinstance(content, dict) else as_objects(content)))


def _content_part(block: JSON) -> Text | File | Other:
    kind = block.get("type")
    source = as_object(block.get("source"))
    name = as_string(block.get("title"))
    if kind == "text":
        return Text(as_string(block.get("text")), block)
    if kind not in ("image", "document"):
        return Other(block)
    if source.get("type") in ("text", "content"):
        return text_file(as_string(source.get("data")) or dump(source.get("content")), name, block)
    media_type = as_string(source.get("media_type")) or ("image/*" if kind == "image" else "application/pdf")
    return File(
        media_type, name, as_string(source.get("data")), as_string(source.get("url") or source.get("file_id")), block
    )


def file_block(file: File, *, in_result: bool) -> JSON | None:
    source: JSON = {"type": "base64", "media_type": file.media_type, "data": file.data}
    if file.url:
        source = {"type": "url", "url": file.url}
    elif not file.data:
        return None
    if file.media_type in _IMAGES or (file.is_image and file.url):
        return {"type": "image", "source": source}
    if file.media_type.startswith("text/") and (text := _decoded(file.data)):
        source = {"type": "text", "media_type": "text/plain", "data": text}
    elif file.media_type != "application/pdf":
        return None
    return {"type": "document", "source": source, **({"title": file.name} if file.name else {})}


def _decoded(data: str) -> str:
    try:
        return base64.b64decode(data).decode()
    except ValueError:
        return ""


def write(message: Message) -> list[JSON]:
    role = "assistant" if message.role == "assistant" else "user"
    return [{"role": role, "content": _written(message.parts)}]


def _written(content: tuple[Part, ...]) -> JsonValue:
    match content:
        case (Text(text, None),):
            return text
    return [_block(part) for part in content]


def _block(part: Part) -> JSON:
    raw = part.raw or {}
    if isinstance(part, Call) and not part.hosted:
        given = raw["input"] if isinstance(raw.get("input"), dict) else part.input
        return raw | {"type": "tool_use", "id": part.id, "name": part.name, "input": given}
    if isinstance(part, Result) and not part.hosted:
        block = raw | {"type": "tool_result", "tool_use_id": part.id} | ({"is_error": True} if part.error else {})
        return block if raw and not part.edited else block | {"content": _written(part.content)}
    return {"type": "text", "text": part.text} if isinstance(part, Text) and not raw else raw
