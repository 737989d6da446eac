"""Redacting a message without breaking what is not text: file bytes, signatures and tool call ids."""

import re
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy

from pydantic import JsonValue

from everwas_pipelines.chat.parts import JSON, as_object, as_string
from everwas_pipelines.redaction import redact_base64, redact_json

_Path = tuple[str | int, ...]

# `*` is each item of a list. Only these places are spared, so a tool's argument of the same name is not.
_SEALS = "providerOptions.*.signature providerOptions.*.thoughtSignature providerOptions.*.itemId"
_IN_MESSAGE = """tool_call_id tool_calls.*.id tool_calls.*.extra_content.google.thought_signature audio.id audio.data
    extra_content.google.thought_signature reasoning_details.*.signature reasoning_details.*.data
    reasoning_details.*.id thinking_blocks.*.signature thinking_blocks.*.data"""
_IN_ITEM = "id call_id approval_request_id encrypted_content fingerprint output.image_url"
_IN_UNTYPED_PART = """toolUse.toolUseId toolResult.toolUseId image.source.bytes document.source.bytes
    video.source.bytes audio.source.bytes guardContent.image.source.bytes reasoningContent.redactedContent
    reasoningContent.reasoningText.signature"""
_IN_PART = {
    "text": "citations.*.encrypted_index",
    "image_url": "image_url image_url.url",
    "input_audio": "input_audio.data audio_url",
    "input_image": "image_url",
    "input_file": "file_data",
    "file": "file.file_data data data.data data.url",
    "image": "source.data image",
    "document": "source.data",
    "thinking": "signature",
    "redacted_thinking": "data",
    "reasoning": "providerOptions.*.redactedData providerOptions.*.redactedContent "
    "providerOptions.*.reasoningEncryptedContent",
    "reasoning-file": "data data.data",
    "file-data": "data",
    "image-data": "data",
    "media": "data",
    "file-url": "url",
    "image-url": "url",
    "tool-call": "toolCallId",
    "tool-result": "toolCallId output.value.*.encryptedContent",
    "tool-approval-request": "toolCallId approvalId",
    "tool-approval-response": "approvalId",
    "web_search_result": "encrypted_content",
    "web_fetch_result": "content.source.data",
}
_IDS = {"id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "approvalId", "call_id", "approval_request_id"}
# The same fields can hold a link or plain text, and those may have a secret in them.
_ENCODED = re.compile(r"(?:data:[\w/+.;=*-]{0,200};base64,)?[A-Za-z0-9+/=_\r\n-]++")


def redact_message(message: JSON) -> tuple[JSON, Counter[str]]:
    """A copy with each secret replaced, and how many there were of each kind."""
    spared = list(_spared(message))
    blanked = deepcopy(message) if spared else message
    for path, _ in spared:
        _put(blanked, path, "")
    redacted, counts = redact_json(blanked)
    for path, value in spared:
        # A file may be text. An id stays, as its call and its result must agree.
        kept, found = (value, Counter[str]()) if path[-1] in _IDS else redact_base64(value)
        _put(redacted, path, kept)
        counts += found
    return as_object(redacted), counts


def _spared(message: JSON) -> Iterator[tuple[_Path, str]]:
    yield from _opaque(message, (), _IN_MESSAGE)
    yield from _in_parts(message.get("content"), ("content",))
    if kind := message.get("type"):
        yield from _opaque(message, (), _IN_ITEM + " result" * (kind == "image_generation_call"))
        yield from _in_parts(message.get("output"), ("output",))


def _in_parts(content: JsonValue, path: _Path) -> Iterator[tuple[_Path, str]]:
    for index, block in enumerate(content if isinstance(content, list) else []):
        yield from _in_part(as_object(block), (*path, index))


def _in_part(block: JSON, path: _Path) -> Iterator[tuple[_Path, str]]:
    kind = as_string(block.get("type"))
    content = block.get("content")
    if not kind:
        yield from _opaque(block, path, _IN_UNTYPED_PART)
        yield from _in_parts(as_object(block.get("toolResult")).get("content"), (*path, "toolResult", "content"))
    elif kind.endswith("tool_use"):
        yield from _opaque(block, path, "id")
    elif kind.endswith("tool_result"):
        yield from _opaque(block, path, "tool_use_id")
        if isinstance(content, dict):
            yield from _in_part(content, (*path, "content"))
        else:
            yield from _in_parts(content, (*path, "content"))
    elif as_object(block.get("source")).get("type") != "text":
        yield from _opaque(block, path, f"{_IN_PART.get(kind, '')} {_SEALS}")
    output = as_object(block.get("output"))
    if kind == "tool-result" and output.get("type") == "content":
        yield from _in_parts(output.get("value"), (*path, "output", "value"))


def _opaque(holder: JSON, path: _Path, places: str) -> Iterator[tuple[_Path, str]]:
    for place in places.split():
        for found, value in _find(holder, path, place.split(".")):
            if found[-1] in _IDS or _ENCODED.fullmatch(value):
                yield found, value


def _find(value: JsonValue, path: _Path, steps: list[str]) -> Iterator[tuple[_Path, str]]:
    if not steps:
        if isinstance(value, str):
            yield path, value
    elif isinstance(value, list) and steps[0] == "*":
        for index, item in enumerate(value):
            yield from _find(item, (*path, index), steps[1:])
    elif isinstance(value, dict):
        # A key that is itself redacted could not be found again.
        keys = [key for key in value if redact_json(key)[0] == key] if steps[0] == "*" else value.keys() & steps[:1]
        for key in keys:
            yield from _find(value[key], (*path, key), steps[1:])


def _put(holder: JsonValue, path: _Path, value: str) -> None:
    for step in path[:-1]:
        holder = holder[step] if isinstance(holder, list) and isinstance(step, int) else as_object(holder)[str(step)]
    as_object(holder)[str(path[-1])] = value
