"""Bedrock Converse, as it goes over the wire: bytes are in base64."""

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

CALL_ID = re.compile(r"[a-zA-Z0-9_.:-]{1,64}")
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")

_IMAGES = {f"image/{format}": format for format in ("png", "jpeg", "gif", "webp")}
_DOCUMENTS = {
    "application/pdf": "pdf",
    "application/msword": "doc",
    "application/vnd.ms-excel": "xls",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
    "text/csv": "csv",
    "text/html": "html",
    "text/markdown": "md",
    "text/plain": "txt",
}
_MEDIA_TYPES = {format: media_type for media_type, format in _DOCUMENTS.items()}


def parts(message: JSON) -> list[Part]:
    content = message.get("content")
    replying = message.get("role") == "assistant"
    return [Text(content)] if isinstance(content, str) else [_part(block, replying) for block in as_objects(content)]


def _part(block: JSON, replying: bool) -> Part:
    if use := as_object(block.get("toolUse")):
        given = use.get("input")
        hosted = use.get("type") == "server_tool_use"
        arguments = given if isinstance(given, str) else dump({} if given is None else given)
        return Call(as_string(use.get("toolUseId")), as_string(use.get("name")), arguments, hosted, block)
    if result := as_object(block.get("toolResult")):
        content = tuple(map(_content_part, as_objects(result.get("content"))))
        error = result.get("status") == "error"
        return Result(as_string(result.get("toolUseId")), content, error=error, hosted=replying, raw=block)
    if reasoning := as_object(block.get("reasoningContent")):
        shown = as_object(reasoning.get("reasoningText"))
        hidden = as_string(reasoning.get("redactedContent"))
        signed = bool(shown.get("signature") or hidden)
        return Reasoning(as_string(shown.get("text")), signed, len(hidden), block, bound=signed)
    return _content_part(block)


def _content_part(block: JSON) -> Text | File | Other:
    if "text" in block:
        return Text(as_string(block["text"]), block)
    if "json" in block:
        return Text(dump(block["json"]), block)
    if guarded := as_string(as_object(as_object(block.get("guardContent")).get("text")).get("text")):
        return Text(guarded, block)
    if cited := as_objects(as_object(block.get("citationsContent")).get("content")):
        return Text("".join(as_string(piece.get("text")) for piece in cited), block)
    kind = next((kind for kind in ("image", "document", "video", "audio") if kind in block), None)
    return _file(kind, block) if kind else Other(block)


def _file(kind: str, block: JSON) -> File:
    body = as_object(block[kind])
    source = as_object(body.get("source"))
    name = as_string(body.get("name"))
    format = as_string(body.get("format"))
    if source.get("text") or source.get("content"):
        return text_file(as_string(source.get("text")) or dump(source.get("content")), name, block)
    media_type = _MEDIA_TYPES.get(format, "") if kind == "document" else f"{kind}/{format}"
    link = as_string(as_object(source.get("s3Location")).get("uri"))
    return File(media_type, name, as_string(source.get("bytes")), link, block)


def file_block(file: File, *, in_result: bool) -> JSON | None:
    if file.data and file.media_type in _IMAGES:
        return {"image": {"format": _IMAGES[file.media_type], "source": {"bytes": file.data}}}
    if file.data and file.media_type in _DOCUMENTS:
        name = " ".join(re.findall(r"[a-zA-Z0-9()\[\]-]+", file.name[:150])) or "document"
        return {"document": {"format": _DOCUMENTS[file.media_type], "name": name, "source": {"bytes": file.data}}}
    return None


def write(message: Message) -> list[JSON]:
    role = "assistant" if message.role == "assistant" else "user"
    return [{"role": role, "content": [_block(part) for part in message.parts]}]


def _block(part: Part) -> JsonValue:
    raw = part.raw or {}
    if isinstance(part, Call):
        use = as_object(raw.get("toolUse"))
        given = use["input"] if isinstance(use.get("input"), dict) else part.input
        return {"toolUse": use | {"toolUseId": part.id, "name": part.name, "input": given}}
    if isinstance(part, Result):
        answer: JSON = {"toolUseId": part.id, "content": [*map(_block, part.content)]}
        result = as_object(raw.get("toolResult")) | answer
        return {"toolResult": result | {"status": "error"} if part.error else result}
    return {"text": part.text} if isinstance(part, Text) and not raw else raw
